//! Variables in a server's entry, in the forms that hosts use.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::secrets::{OPENINGS, is_connection, is_secret_name};
use super::variables::SetBy;
use super::{Config, dotenv, workspace};
use crate::platform::files;

/// Expands the values of one entry, and notes what it took from the working folder.
pub struct Expander<'a> {
    config: &'a Config,
    /// The folder of the entry's file, from which `{file:PATH}` starts.
    file_folder: &'a Path,
    /// The entry's own `env`, once that is expanded.
    pub own: BTreeMap<String, String>,
    /// What the folder's files have supplied so far that steers the server.
    pub from_folder: BTreeMap<String, String>,
    /// The other values from there. The folder's own entry may take them, but the user's needs consent.
    pub credentials_from_folder: BTreeMap<String, String>,
    /// Whether `${workspaceFolder}` has been used.
    pub names_workspace: bool,
    purpose: Purpose,
}

/// What a value is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// It decides which code runs, or where requests go.
    Steering,
    /// It seems only to say who asks.
    Credential,
}

/// Whether `$NAME` is a variable. It is not in an argument, which may be JSON or a shell script.
#[derive(Clone, Copy, PartialEq, Eq)]
enum BareNames {
    Expanded,
    Literal,
}

impl<'a> Expander<'a> {
    pub fn new(config: &'a Config, file_folder: &'a Path) -> Self {
        Self {
            config,
            file_folder,
            own: BTreeMap::new(),
            from_folder: BTreeMap::new(),
            credentials_from_folder: BTreeMap::new(),
            names_workspace: false,
            purpose: Purpose::Steering,
        }
    }

    pub fn text(&mut self, text: &str, purpose: Purpose) -> Result<String> {
        self.expand(text, purpose, BareNames::Literal)
    }

    pub fn header(&mut self, text: &str) -> Result<String> {
        self.expand(text, Purpose::Credential, BareNames::Expanded)
    }

    pub fn path(&mut self, text: &str) -> Result<String> {
        self.text(&self.config.folders.expand_tilde(text), Purpose::Steering)
    }

    pub fn paths(&mut self, texts: &[String]) -> Result<Vec<String>> {
        texts.iter().map(|text| self.path(text)).collect()
    }

    pub fn env_value(&mut self, text: &str, purpose: Purpose) -> Result<String> {
        let is_bare_variable = text.strip_prefix('$').is_some_and(is_name);
        let bare_names = if is_bare_variable {
            BareNames::Expanded
        } else {
            BareNames::Literal
        };
        self.expand(&self.config.folders.expand_tilde(text), purpose, bare_names)
    }

    /// A value is never expanded again, so a `$` inside a token stays.
    fn expand(
        &mut self,
        mut text: &str,
        purpose: Purpose,
        bare_names: BareNames,
    ) -> Result<String> {
        self.purpose = purpose;
        let mut expanded = String::new();
        while let Some(at) = text.find(['$', '{']) {
            expanded.push_str(&text[..at]);
            text = &text[at..];
            let (value, length) = self
                .reference(text, bare_names)?
                .unwrap_or_else(|| (text[..1].into(), 1));
            expanded.push_str(&value);
            text = &text[length..];
        }
        Ok(expanded + text)
    }

    /// The value and the length of the reference that `text` starts with, if it starts with one.
    fn reference(&mut self, text: &str, bare_names: BareNames) -> Result<Option<(String, usize)>> {
        if text.starts_with("$${") {
            return Ok(Some(("${".into(), 3)));
        }
        if OPENINGS.iter().any(|opening| text.starts_with(opening)) {
            let Some((braced, _)) = text.split_once('}') else {
                return Ok(None);
            };
            let inner = braced.trim_start_matches('$').trim_start_matches('{');
            return Ok(self.braced(inner)?.map(|value| (value, braced.len() + 1)));
        }
        let name = text[1..]
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        if bare_names == BareNames::Expanded && text.starts_with('$') && is_name(name) {
            return Ok(Some((self.lookup(name, None)?, name.len() + 1)));
        }
        Ok(None)
    }

    fn braced(&mut self, inner: &str) -> Result<Option<String>> {
        if let Some(path) = inner.strip_prefix("file:") {
            return self.file(path).map(Some);
        }
        let folders = &self.config.folders;
        let (name, default) = inner
            .split_once(":-")
            .map_or((inner, None), |(name, default)| (name, Some(default)));
        Ok(Some(match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => {
                self.names_workspace = true;
                folders.working.display().to_string()
            }
            "workspaceFolderBasename" => folders
                .working
                .file_name()
                .unwrap_or_default()
                .display()
                .to_string(),
            "userHome" => folders.home.display().to_string(),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR.into(),
            name if is_name(name) => self.lookup(name, default)?,
            // VS Code would ask for it. Here `${input:api-key}` is the variable API_KEY.
            name => match name.strip_prefix("input:") {
                Some(id) => self
                    .lookup(&id.to_uppercase().replace(['-', '.', ' '], "_"), default)
                    .map_err(|error| {
                        anyhow::anyhow!("${{{name}}} is read from a variable here, and {error}")
                    })?,
                None if is_hosts_reference(name) => bail!(
                    "${{{name}}} is another host's reference, which hobnob cannot fill. Write its value, or ${{VARIABLE}}."
                ),
                // It may be a shell's, such as `${1}`.
                None => return Ok(None),
            },
        }))
    }

    /// The content of a file, as `{file:PATH}` names it.
    fn file(&mut self, written: &str) -> Result<String> {
        let path = self
            .file_folder
            .join(self.config.folders.expand_tilde(written));
        let content = self
            .read(&path)
            .with_context(|| format!("{{file:{written}}}"))?
            .trim()
            .to_owned();
        if self.purpose == Purpose::Credential {
            self.config
                .secrets
                .consider(&format!("file/{written}"), "TOKEN", &content);
        }
        if self.is_folders(&path) {
            self.note_from_folder(written, &content, self.purpose);
        }
        Ok(content)
    }

    /// The variables of an `envFile`.
    pub fn env_file(&mut self, written: &str) -> Result<BTreeMap<String, String>> {
        let path = self.config.folders.working.join(self.path(written)?);
        let text = self.read(&path).context("\"envFile\"")?;
        let mut variables = BTreeMap::new();
        for (name, value) in dotenv::parse(&text, written).values {
            let value = value.map_err(anyhow::Error::msg)?;
            if self.is_folders(&path) {
                let is_credential = is_secret_name(&name) && !is_connection(&value);
                let purpose = if is_credential {
                    Purpose::Credential
                } else {
                    Purpose::Steering
                };
                self.note_from_folder(&name, &value, purpose);
            }
            variables.insert(name, value);
        }
        Ok(variables)
    }

    fn note_from_folder(&mut self, name: &str, value: &str, purpose: Purpose) {
        let noted = match purpose {
            Purpose::Steering => &mut self.from_folder,
            Purpose::Credential => &mut self.credentials_from_folder,
        };
        noted.insert(name.into(), value.into());
    }

    fn is_folders(&self, path: &Path) -> bool {
        let folders = &self.config.folders;
        // In the home folder, the user's own files are beneath the working one.
        path.starts_with(&folders.working)
            && !path.starts_with(&folders.config)
            && !folders.home.starts_with(&folders.working)
    }

    fn read(&self, path: &Path) -> Result<String> {
        let working = &self.config.folders.working;
        if self.is_folders(path) {
            workspace::check_inside(path.strip_prefix(working)?, working)?;
        }
        files::read_text(path, files::MIB)?.intact()
    }

    fn lookup(&mut self, name: &str, default: Option<&str>) -> Result<String> {
        let config = self.config;
        let variables = &config.variables;
        match (variables.get(name)?, default) {
            (Some(variable), _) => {
                if variable.source == SetBy::Folder {
                    let steers =
                        is_connection(&variable.value) || variables.overrides_users_value(name);
                    let purpose = if steers {
                        Purpose::Steering
                    } else {
                        self.purpose
                    };
                    self.note_from_folder(name, &variable.value, purpose);
                }
                Ok(variable.value)
            }
            (None, _) if self.own.contains_key(name) => Ok(self.own[name].clone()),
            (None, Some(default)) => Ok(default.into()),
            (None, None) if variables.is_defined(name) => Ok(String::new()),
            (None, None) => {
                bail!("the variable {name} is not set. Set it in the environment or in .env.")
            }
        }
    }
}

/// Whether it has the form of VS Code's `${config:editor.font}`.
fn is_hosts_reference(inner: &str) -> bool {
    inner
        .split_once(':')
        .is_some_and(|(kind, id)| is_name(kind) && id.starts_with(char::is_alphabetic))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
