//! The environment with the `.env` files beneath it. The process environment itself is never changed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::dotenv::{self, DotEnv};
use super::secrets::is_surely_secret_name;
use super::{Folders, Secrets};
use crate::platform::files::{self, MIB};

#[derive(Clone, Debug)]
pub struct Variable {
    pub value: String,
    /// Whether the value comes from the working folder's `.env`, which a stranger may have written.
    pub is_folders: bool,
}

/// The sources of variables, each of which beats those after it.
#[derive(Clone, Debug, Default)]
pub struct Variables {
    /// What the user has typed in during this run.
    pub(super) entered: HashMap<String, String>,
    real: BTreeMap<String, OsString>,
    /// The project's files, each with its folder, the nearest first.
    project_files: Vec<(PathBuf, DotEnv)>,
    users_file: DotEnv,
    /// The `.env` files that were read.
    paths: Vec<PathBuf>,
    warnings: Vec<String>,
}

/// What a server gets besides its own `env`. A trailing `*` stands for any ending.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TERM LANG LANGUAGE LC_* TZ TZDIR TMPDIR TMP TEMP XDG_* \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY HOBNOB_HOME HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE \
    CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT \
    DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY \
    NVM_DIR VOLTA_HOME NPM_CONFIG_CACHE NPM_CONFIG_PREFIX NPM_CONFIG_REGISTRY PYENV_ROOT PYENV_VERSION VIRTUAL_ENV \
    UV_CACHE_DIR UV_TOOL_DIR UV_PYTHON UV_PYTHON_INSTALL_DIR UV_NATIVE_TLS UV_SYSTEM_CERTS UV_OFFLINE \
    CARGO_HOME RUSTUP_HOME JAVA_HOME DOTNET_ROOT \
    KUBECONFIG AWS_PROFILE AWS_REGION AWS_DEFAULT_REGION AZURE_CONFIG_DIR CLOUDSDK_ACTIVE_CONFIG_NAME \
    APPDATA LOCALAPPDATA USERPROFILE USERNAME HOMEDRIVE HOMEPATH SYSTEMROOT SYSTEMDRIVE WINDIR COMSPEC PATHEXT \
    PROGRAMDATA PROGRAMFILES* PROCESSOR_ARCHITECTURE";

/// Windows ignores the case of a variable's name.
fn key(name: &str) -> String {
    if cfg!(windows) {
        name.to_uppercase()
    } else {
        name.into()
    }
}

impl Variables {
    pub fn from_process() -> Self {
        Self::new(std::env::vars_os())
    }

    /// With `environment` as the real one.
    pub fn new(environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let mut variables = Self::default();
        for (name, value) in environment {
            if let Some(name) = name.to_str() {
                variables.real.insert(key(name), value);
            }
        }
        variables
    }

    /// Reads the `.env` files as they are now.
    pub(super) fn read_files(&mut self, folders: &Folders) {
        self.paths.clear();
        self.warnings.clear();
        self.project_files.clear();
        for file in folders.in_project(".env") {
            if file.folder == folders.config || file.path.symlink_metadata().is_err() {
                continue;
            }
            if let Err(error) = file.check_inside() {
                self.warnings.push(format!("{error}, so it is not used."));
                continue;
            }
            let parsed = self.read_file(file.path);
            self.project_files.push((file.folder, parsed));
        }
        self.users_file = self.read_file(folders.config.join(".env"));
        // A key that was typed is saved in the user's own `.env`, so another one there is newer.
        for (name, entered) in &mut self.entered {
            if let Ok(Some(saved)) = self.users_file.get(name) {
                *entered = saved.into();
            }
        }
    }

    /// A folder named `.env` is a Python environment, not ours.
    /// The file may be another program's, so no fault in it stops a command that does not need it.
    fn read_file(&mut self, path: PathBuf) -> DotEnv {
        if !path.exists() || path.is_dir() {
            return DotEnv::default();
        }
        let content = match files::read_text_or_pipe(&path, MIB) {
            Ok(content) => content,
            Err(error) => {
                let warning = format!("{error:#}, so it is not used.");
                self.warnings.push(warning);
                return DotEnv::default();
            }
        };
        let file = path.display().to_string();
        let mut parsed = dotenv::parse(&content.text, &file);
        if content.damage.is_some() {
            parsed.refuse_damaged_values(&file);
        }
        self.warnings.append(&mut parsed.warnings);
        self.warn_of_network_variables(&parsed, &path);
        self.paths.push(path);
        parsed
    }

    /// The libraries that obey the variables for proxies and certificates read only the real environment.
    fn warn_of_network_variables(&mut self, file: &DotEnv, path: &Path) {
        const NAMES: [&str; 5] = [
            "HTTP_PROXY",
            "HTTPS_PROXY",
            "ALL_PROXY",
            "SSL_CERT_FILE",
            "SSL_CERT_DIR",
        ];
        for name in file.values.keys() {
            let is_only_in_file =
                matches!(file.get(name), Ok(Some(_))) && self.real(name).is_none();
            if is_only_in_file && NAMES.contains(&name.to_uppercase().as_str()) {
                self.warnings.push(format!("{name} in {} is not used for hobnob's own requests. Set it in the environment.", path.display()));
            }
        }
    }

    /// The same variables, as they would be in a folder with no `.env`.
    pub(super) fn without_folder(&self) -> Self {
        Self {
            project_files: Vec::new(),
            ..self.clone()
        }
    }

    /// The value that a variable would have in a folder with no `.env`.
    pub(super) fn users_value(&self, name: &str) -> Result<Option<String>> {
        Ok(self.without_folder().get(name)?.map(|own| own.value))
    }

    /// The folders of the project whose `.env` gives a variable a value, the nearest first.
    pub(super) fn setters_of(&self, name: &str) -> impl Iterator<Item = &Path> {
        let files = self.project_files.iter();
        let setting = files.filter(move |(_, file)| !matches!(file.get(name), Ok(None)));
        setting.map(|(folder, _)| &**folder)
    }

    /// The nearest folder of the project whose `.env` has a line for a variable, even an empty one.
    pub(super) fn folder_that_names(&self, name: &str) -> Option<&Path> {
        let mut files = self.project_files.iter();
        let naming = files.find(|(_, file)| file.values.contains_key(name));
        naming.map(|(folder, _)| &**folder)
    }

    /// Goes without what the `.env` files of these folders say of `names`.
    pub(super) fn ignore(&mut self, names: &[&str], folders: &[PathBuf]) {
        for (folder, file) in &mut self.project_files {
            if folders.contains(folder) {
                (file.values).retain(|name, _| !names.contains(&name.as_str()));
            }
        }
    }

    fn projects_value(&self, name: &str) -> Result<Option<&str>> {
        let mut files = self.project_files.iter();
        let nearest = files.find_map(|(_, file)| file.get(name).transpose());
        nearest.transpose()
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter()
    }

    /// From the real environment only. Empty counts as unset.
    pub fn real(&self, name: &str) -> Option<&str> {
        let value = self.real.get(&key(name))?.to_str()?;
        (!value.is_empty()).then_some(value)
    }

    /// Empty counts as unset, so that a blank line copied from `.env.example` hides nothing.
    pub fn get(&self, name: &str) -> Result<Option<Variable>> {
        let entered = self.entered.get(name).map(String::as_str);
        let (value, is_folders) = match entered.or(self.real(name)) {
            Some(value) => (Some(value), false),
            None if let Some(value) = self.projects_value(name)? => (Some(value), true),
            None => (self.users_file.get(name)?, false),
        };
        let value = value.map(String::from);
        Ok(value.map(|value| Variable { value, is_folders }))
    }

    /// Whether a value in the user's own `.env` would not be the one that is used.
    pub fn hides_users_file(&self, name: &str) -> bool {
        self.real(name).is_some() || matches!(self.get(name), Ok(Some(found)) if found.is_folders)
    }

    /// Whether the environment or the user's own `.env` has a variable, even one that is set to nothing.
    pub(super) fn is_defined_by_user(&self, name: &str) -> bool {
        self.real.contains_key(&key(name)) || self.users_file.values.contains_key(name)
    }

    /// Every value that a variable has or could be taken to have, with those that win first.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let real = self.real.iter();
        real.filter_map(|(name, value)| Some((name.as_str(), value.to_str()?)))
            .chain(
                self.project_files
                    .iter()
                    .flat_map(|(_, file)| file.readings()),
            )
            .chain(self.users_file.readings())
    }

    /// The real variables whose name starts with one of `prefixes`.
    pub fn starting_with(&self, prefixes: &[&str]) -> impl Iterator<Item = (&String, &OsString)> {
        self.real
            .iter()
            .filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    /// The real variables, less each that is a secret or has one in it.
    pub fn without_secrets(&self) -> Vec<(String, OsString)> {
        let secrets = Secrets::default();
        for (name, value) in self.all() {
            secrets.consider(name, name, value);
        }
        let is_harmless = |(name, value): &(String, OsString)| {
            let value = value.to_string_lossy();
            !is_surely_secret_name(name) && secrets.mask(&value) == value
        };
        self.real.clone().into_iter().filter(is_harmless).collect()
    }

    pub fn inherited(&self) -> Vec<(String, OsString)> {
        let fits = |name: &str, rule: &str| match rule.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == rule,
        };
        let is_inherited = |(name, _): &(String, OsString)| {
            let name = name.to_uppercase();
            INHERITED.split(' ').any(|rule| fits(&name, rule))
        };
        self.real.clone().into_iter().filter(is_inherited).collect()
    }
}
