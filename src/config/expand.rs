//! Variables in a server's entry, in the forms that hosts use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::secrets::{OPENINGS, is_connection, is_secret_name};
use super::variables::Variable;
use super::{Config, Folders, dotenv, workspace};
use crate::platform::files;

/// Expands the values of one entry, and notes what it took from the working folder.
pub struct Expander<'a> {
    pub config: &'a Config,
    /// The name of the entry.
    pub server: &'a str,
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
    /// Whether a value has come from the `.env` of another of the project's folders.
    pub uses_other_dotenv: bool,
    /// Each variable that has been looked up, with what for.
    uses: Vec<(String, Purpose)>,
}

/// What a value is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The value decides which code runs, or where requests go.
    Steering,
    /// The value seems only to say who asks.
    Credential,
    /// A credential in which `$NAME` is a variable too. An argument may be JSON or a shell script, and a header not.
    Header,
    /// The same, in a header whose name says that it is a secret.
    SecretHeader,
}

impl Purpose {
    fn of_variable(name: &str) -> Self {
        if is_secret_name(name) {
            Self::Credential
        } else {
            Self::Steering
        }
    }

    pub fn of_header(name: &str) -> Self {
        if is_secret_name(name) {
            Self::SecretHeader
        } else {
            Self::Header
        }
    }
}

impl<'a> Expander<'a> {
    pub fn new(config: &'a Config, server: &'a str, file_folder: &'a Path) -> Self {
        Self {
            config,
            server,
            file_folder,
            own: BTreeMap::new(),
            from_folder: BTreeMap::new(),
            credentials_from_folder: BTreeMap::new(),
            names_workspace: false,
            uses_other_dotenv: false,
            uses: Vec::new(),
        }
    }

    /// The variables that have gone into a secret header and nowhere else, so that hiding them hides no setting.
    pub fn header_secrets(&self) -> BTreeSet<&str> {
        let mut names = BTreeSet::from_iter(self.uses.iter().map(|(name, _)| name.as_str()));
        for (name, purpose) in &self.uses {
            if *purpose != Purpose::SecretHeader {
                names.remove(name.as_str());
            }
        }
        names
    }

    pub fn path(&mut self, text: &str) -> Result<String> {
        self.text(&self.config.folders.expand_tilde(text), Purpose::Steering)
    }

    pub fn paths(&mut self, texts: &[String]) -> Result<Vec<String>> {
        texts.iter().map(|text| self.path(text)).collect()
    }

    /// The value of one of the entry's variables, where `$NAME` counts if it is the whole of `text`.
    pub fn env_value(&mut self, name: &str, text: &str) -> Result<String> {
        let purpose = Purpose::of_variable(name);
        match text.strip_prefix('$') {
            Some(other) if is_name(other) => self.lookup(other, None, purpose),
            _ => self.text(&self.config.folders.expand_tilde(text), purpose),
        }
    }

    /// A value is never expanded again, so a `$` inside a token stays.
    pub fn text(&mut self, mut text: &str, purpose: Purpose) -> Result<String> {
        let mut expanded = String::new();
        while let Some(at) = text.find(['$', '{']) {
            let (value, after) = self.reference(&text[at..], purpose)?;
            expanded.extend([&text[..at], &value]);
            text = after;
        }
        Ok(expanded + text)
    }

    /// The value of the reference that `text` starts with, or else its first character, and the text after that.
    fn reference<'t>(&mut self, text: &'t str, purpose: Purpose) -> Result<(String, &'t str)> {
        if let Some(after) = text.strip_prefix("$${") {
            return Ok(("${".into(), after));
        }
        if OPENINGS.iter().any(|opening| text.starts_with(opening))
            && let Some((braced, after)) = split_at_closing_brace(text)
            && let Some(value) = self.braced(braced, purpose)?
        {
            return Ok((value, after));
        }
        let (first, after) = text.split_at(1);
        let name = dotenv::first_word(after);
        let is_header = matches!(purpose, Purpose::Header | Purpose::SecretHeader);
        if is_header && first == "$" && is_name(name) {
            return Ok((self.lookup(name, None, purpose)?, &after[name.len()..]));
        }
        Ok((first.into(), after))
    }

    /// `braced` is a reference without its closing brace.
    fn braced(&mut self, braced: &str, purpose: Purpose) -> Result<Option<String>> {
        let inner = braced.trim_start_matches('$').trim_start_matches('{');
        if let Some(path) = inner.strip_prefix("file:") {
            return self.file(path, purpose).map(Some);
        }
        let Folders { working, home, .. } = &self.config.folders;
        let (name, default) = inner.split_once(":-").unzip();
        let name = name.unwrap_or(inner);
        Ok(Some(match name.strip_prefix("env:").unwrap_or(name) {
            "workspaceFolder" => {
                self.names_workspace = true;
                working.display().to_string()
            }
            "workspaceFolderBasename" => workspace::name_of(working),
            "userHome" => home.display().to_string(),
            "pathSeparator" | "/" => std::path::MAIN_SEPARATOR.into(),
            name if is_name(name) => self.lookup(name, default, purpose)?,
            // VS Code would ask for it. Here `${input:api-key}` is the variable API_KEY.
            name if let Some(id) = name.strip_prefix("input:") => {
                let variable = id.to_uppercase().replace(['-', '.', ' '], "_");
                self.lookup(&variable, default, purpose).map_err(|error| {
                    anyhow!("${{{name}}} is read from a variable here, and {error}")
                })?
            }
            name if is_hosts_reference(name) => bail!(
                "${{{name}}} is another host's reference, which hobnob cannot fill. Write its value, or ${{VARIABLE}}."
            ),
            // It may be a shell's, such as `${1}`.
            _ => return Ok(None),
        }))
    }

    /// The content of a file, as `{file:PATH}` names it.
    fn file(&mut self, written: &str, purpose: Purpose) -> Result<String> {
        let config = self.config;
        let path = self.file_folder.join(config.folders.expand_tilde(written));
        let text = self.read(&path).context(format!("{{file:{written}}}"))?;
        let content = text.trim();
        if purpose != Purpose::Steering {
            let origin = format!("file/{written}");
            config.secrets.consider(&origin, "TOKEN", content);
        }
        if self.is_folders(&path) {
            self.note_from_folder(written, content, purpose);
        }
        Ok(content.into())
    }

    /// The variables of an `envFile`.
    pub fn env_file(&mut self, written: &str) -> Result<BTreeMap<String, String>> {
        let path = self.config.folders.working.join(self.path(written)?);
        let text = self.read(&path).context("\"envFile\"")?;
        let mut variables = BTreeMap::new();
        for (name, value) in dotenv::parse(&text, written).values {
            let value = value?;
            if self.is_folders(&path) {
                let purpose = if is_connection(&value) {
                    Purpose::Steering
                } else {
                    Purpose::of_variable(&name)
                };
                self.note_from_folder(&name, &value, purpose);
            }
            variables.insert(name, value);
        }
        Ok(variables)
    }

    fn note_from_dotenv(&mut self, folder: &Path, name: &str, value: &str, mut purpose: Purpose) {
        // The consent to a project's entry says nothing of what another of its folders fills in.
        if folder != self.config.folders.working {
            self.uses_other_dotenv = true;
            purpose = Purpose::Steering;
        }
        self.note_from_folder(name, value, purpose);
    }

    fn note_from_folder(&mut self, name: &str, value: &str, purpose: Purpose) {
        let noted = match purpose {
            Purpose::Steering => &mut self.from_folder,
            Purpose::Credential | Purpose::Header | Purpose::SecretHeader => {
                &mut self.credentials_from_folder
            }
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
        files::read_text_or_pipe(path, files::MIB)?.intact()
    }

    fn lookup(&mut self, name: &str, default: Option<&str>, purpose: Purpose) -> Result<String> {
        self.uses.push((name.into(), purpose));
        let variables = &self.config.variables;
        let Some(Variable { value, is_folders }) = variables.get(name)? else {
            return match self.own.get(name) {
                Some(value) => Ok(value.clone()),
                None if let Some(default) = default => self.text(default, purpose),
                None if variables.is_defined_by_user(name) => Ok(String::new()),
                // Nothing is a value too: it makes `${DATA}/` the root of the disk.
                None if let Some(folder) = variables.folder_that_names(name) => {
                    self.note_from_dotenv(folder, name, "", purpose);
                    Ok(String::new())
                }
                None => {
                    bail!("the variable {name} is not set. Set it in the environment or in .env.")
                }
            };
        };
        if is_folders {
            let overrides_user =
                matches!(variables.users_value(name), Ok(Some(own)) if own != value);
            let steers = overrides_user || is_connection(&value);
            let purpose = if steers { Purpose::Steering } else { purpose };
            self.note_from_dotenv(self.config.folder_that_sets(name), name, &value, purpose);
        }
        Ok(value)
    }
}

/// What stands before and after the brace that closes a reference, whose default may hold others.
fn split_at_closing_brace(text: &str) -> Option<(&str, &str)> {
    /// Each level takes room on the stack.
    const MAX_DEPTH: usize = 8;
    let mut depth = 0_usize;
    for (at, brace) in text.match_indices(['{', '}']) {
        match brace {
            "{" if depth == MAX_DEPTH => return None,
            "{" => depth += 1,
            _ if depth == 1 => return Some((&text[..at], &text[at + 1..])),
            _ => depth -= 1,
        }
    }
    None
}

/// Whether it has the form of VS Code's `${config:editor.font}`.
fn is_hosts_reference(inner: &str) -> bool {
    let (kind, id) = inner.split_once(':').unwrap_or_default();
    is_name(kind) && id.starts_with(char::is_alphabetic)
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && dotenv::first_word(text) == text
}
