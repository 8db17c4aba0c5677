//! The environment with the `.env` files beneath it. The process environment itself is never changed.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::dotenv::{self, DotEnv};
use crate::platform::files::{self, MIB};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetBy {
    /// The real environment, or the user's own config folder.
    User,
    /// The working folder's `.env`, which a stranger may have written.
    Folder,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub value: String,
    pub source: SetBy,
}

#[derive(Clone, Debug)]
pub struct Variables {
    real: BTreeMap<String, OsString>,
    files: Vec<(PathBuf, SetBy, DotEnv)>,
    warnings: Vec<String>,
    /// What the user has typed in during this run, which beats all else.
    pub(super) entered: HashMap<String, String>,
}

/// What a server gets besides its own `env`. A trailing `*` stands for any ending.
const INHERITED: &str = "PATH HOME USER LOGNAME SHELL TERM LANG LANGUAGE LC_* TZ TZDIR TMPDIR TMP TEMP XDG_* \
    DISPLAY WAYLAND_DISPLAY XAUTHORITY HOBNOB_HOME HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE \
    CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS PIP_CERT \
    DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG DOCKER_CERT_PATH DOCKER_TLS_VERIFY \
    NVM_DIR VOLTA_HOME NPM_CONFIG_CACHE NPM_CONFIG_PREFIX NPM_CONFIG_REGISTRY PYENV_ROOT PYENV_VERSION VIRTUAL_ENV \
    UV_CACHE_DIR UV_TOOL_DIR UV_PYTHON UV_PYTHON_INSTALL_DIR UV_NATIVE_TLS UV_SYSTEM_CERTS UV_OFFLINE \
    CARGO_HOME RUSTUP_HOME \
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
        let real = environment
            .into_iter()
            .filter_map(|(name, value)| Some((key(&name.into_string().ok()?), value)));
        Self {
            real: real.collect(),
            files: Vec::new(),
            warnings: Vec::new(),
            entered: HashMap::new(),
        }
    }

    /// Adds a file beneath those already added. A folder named `.env` is a Python environment, not ours.
    /// The file may be another program's, so no fault in it stops a command that does not need it.
    pub fn add_file(&mut self, path: PathBuf, source: SetBy) {
        if !path.is_file() {
            return;
        }
        match files::read_text(&path, MIB) {
            Ok(text) => {
                let mut parsed = dotenv::parse(&text.text, &path.display().to_string());
                if text.damage.is_some() {
                    parsed.refuse_damaged_values(&path.display().to_string());
                }
                self.warnings.append(&mut parsed.warnings);
                self.warn_of_network_variables(&parsed, &path);
                self.files.push((path, source, parsed));
            }
            Err(error) => self.warn(format!("{error:#}, so it is not used.")),
        }
    }

    /// The libraries that obey these read only the real environment.
    fn warn_of_network_variables(&mut self, file: &DotEnv, path: &Path) {
        const NAMES: [&str; 5] = [
            "HTTP_PROXY",
            "HTTPS_PROXY",
            "ALL_PROXY",
            "SSL_CERT_FILE",
            "SSL_CERT_DIR",
        ];
        for (name, value) in &file.values {
            let is_set = value.as_ref().is_ok_and(|value| !value.is_empty());
            if is_set && NAMES.contains(&name.to_uppercase().as_str()) && self.real(name).is_none()
            {
                self.warn(format!("{name} in {} is not used for hobnob's own requests. Set it in the environment.", path.display()));
            }
        }
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// The same variables, before any file was added.
    pub(super) fn without_files(&self) -> Self {
        Self {
            files: Vec::new(),
            warnings: Vec::new(),
            ..self.clone()
        }
    }

    /// The same variables, as they would be in a folder with no `.env`.
    pub(super) fn without_folder(&self) -> Self {
        let mut own = self.clone();
        own.files.retain(|(_, source, _)| *source == SetBy::User);
        own
    }

    /// Takes a variable out of the folder's `.env`.
    pub(super) fn forget_folders(&mut self, name: &str) {
        for (_, source, parsed) in &mut self.files {
            if *source == SetBy::Folder {
                parsed.values.remove(name);
            }
        }
    }

    /// Whether the user's own `.env` has another value than the one in use.
    pub(super) fn overrides_users_value(&self, name: &str) -> bool {
        let value_in = |variables: &Self| {
            variables
                .get(name)
                .ok()
                .flatten()
                .map(|variable| variable.value)
        };
        value_in(&self.without_folder()).is_some_and(|own| Some(own) != value_in(self))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, ..)| path.as_path())
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings.iter()
    }

    /// From the real environment only. Empty counts as unset.
    pub fn real(&self, name: &str) -> Option<&str> {
        self.real
            .get(&key(name))?
            .to_str()
            .filter(|value| !value.is_empty())
    }

    /// Empty counts as unset, so that a blank line copied from `.env.example` hides nothing.
    pub fn get(&self, name: &str) -> Result<Option<Variable>> {
        if let Some(value) = self
            .entered
            .get(name)
            .map(String::as_str)
            .or(self.real(name))
        {
            return Ok(Some(Variable {
                value: value.into(),
                source: SetBy::User,
            }));
        }
        for (_, source, parsed) in &self.files {
            match parsed.values.get(name) {
                Some(Err(refusal)) => return Err(anyhow!("{refusal}")),
                Some(Ok(value)) if !value.is_empty() => {
                    return Ok(Some(Variable {
                        value: value.clone(),
                        source: *source,
                    }));
                }
                _ => {}
            }
        }
        Ok(None)
    }

    /// Whether a value in the user's own `.env` would not be the one that is used.
    pub fn hides_users_file(&self, name: &str) -> bool {
        let is_from_folder = self
            .get(name)
            .is_ok_and(|found| found.is_some_and(|found| found.source == SetBy::Folder));
        self.real(name).is_some() || is_from_folder
    }

    /// True also of a variable that is set to nothing.
    pub fn is_defined(&self, name: &str) -> bool {
        self.real.contains_key(&key(name))
            || self
                .files
                .iter()
                .any(|(.., parsed)| parsed.values.contains_key(name))
    }

    /// A key that was typed is saved in the user's own `.env`, so another one there is newer.
    pub(super) fn renew_entered(&mut self) {
        for (_, source, parsed) in &self.files {
            for (name, entered) in &mut self.entered {
                if *source == SetBy::User
                    && let Some(Ok(saved)) = parsed.values.get(name)
                    && !saved.is_empty()
                {
                    entered.clone_from(saved);
                }
            }
        }
    }

    /// Every value that a variable has or could be taken to have, with those that win first.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        let real = self
            .real
            .iter()
            .filter_map(|(name, value)| Some((name.as_str(), value.to_str()?)));
        real.chain(self.files.iter().flat_map(|(.., parsed)| parsed.readings()))
    }

    /// The real variables whose name starts with one of `prefixes`.
    pub fn starting_with(&self, prefixes: &[&str]) -> impl Iterator<Item = (&String, &OsString)> {
        self.real
            .iter()
            .filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    pub fn inherited(&self) -> Vec<(String, OsString)> {
        let allowed = |name: &str| {
            let name = name.to_uppercase();
            INHERITED.split(' ').any(|rule| {
                rule.strip_suffix('*')
                    .map_or(name == rule, |start| name.starts_with(start))
            })
        };
        self.real
            .iter()
            .filter(|(name, _)| allowed(name))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }
}
