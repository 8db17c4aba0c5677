//! Options, variables and files become settings here. Nothing else reads the environment.

pub mod cli;
pub mod definition;
mod dotenv;
pub mod edit;
pub mod endpoint;
mod expand;
pub mod folders;
pub mod profile;
pub mod providers;
pub mod secrets;
pub mod server;
pub mod server_file;
pub mod trust;
pub mod variables;

use std::path::PathBuf;

use anyhow::Result;

use crate::files;
use cli::Options;
use folders::Folders;
use secrets::Secrets;
use variables::{Source, Variables};

pub const SERVER_FILE: &str = "servers_config.json";
pub const SYSTEM_FILE: &str = "prompts/system.md";

// Not the top-level copies, which users edit: that would cause a rebuild, and could bake a token in.
pub const SHIPPED_SERVERS: &str = include_str!("../defaults/servers_config.json");
pub const SHIPPED_PROMPT: &str = include_str!("../defaults/system.md");
const SHIPPED_ENV: &str = include_str!("../defaults/env.example");

#[derive(Debug)]
pub struct Settings {
    pub options: Options,
    pub variables: Variables,
    pub folders: Folders,
    pub secrets: Secrets,
}

/// How a file came to be used, which decides whether it needs consent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// By an option, the real environment or the user's own `.env`.
    Named,
    ConfigFolder,
    Folder,
}

impl Settings {
    /// For the bundled servers, which must see only what their host passes them.
    pub fn without_dotenv(options: Options) -> Result<Self> {
        let variables = Variables::from_process();
        Ok(Self { options, folders: Folders::locate(&variables)?, variables, secrets: Secrets::default() })
    }

    pub fn load(options: Options, secrets: Secrets) -> Result<Self> {
        let mut settings = Self { secrets, ..Self::without_dotenv(options)? };
        let Self { variables, folders, secrets, .. } = &mut settings;
        if folders.working != folders.config {
            variables.add_file(".env".into(), Source::Folder)?;
        }
        variables.add_file(folders.config.join(".env"), Source::User)?;
        variables.secrets_in_files().for_each(|secret| secrets.add(secret));
        let keys = providers::PROVIDERS.iter().flat_map(|provider| provider.keys);
        keys.filter_map(|key| variables.real(key.name)).for_each(|key| secrets.add(key.trim()));
        Ok(settings)
    }

    /// The same options, with the `.env` files as they are now.
    pub fn reload(&self) -> Result<Self> {
        let mut settings = Self::load(self.options.clone(), self.secrets.clone())?;
        settings.variables.entered = self.variables.entered.clone();
        Ok(settings)
    }

    /// The same settings, with a key that the user has just typed.
    pub fn with_entered(&self, variable: &str, key: &str) -> Result<Self> {
        let mut settings = self.reload()?;
        settings.secrets.add(key);
        settings.variables.entered.insert(variable.into(), key.into());
        Ok(settings)
    }

    /// `None` means the shipped one.
    pub fn server_file(&self) -> Result<Option<(PathBuf, Origin)>> {
        if let Some(path) = &self.options.config {
            return Ok(Some((path.clone(), Origin::Named)));
        }
        Ok(match self.variables.get("SERVER_CONFIG_FILE")? {
            Some(named) => {
                let origin = if named.source == Source::Folder { Origin::Folder } else { Origin::Named };
                let path = PathBuf::from(self.folders.expand_tilde(&named.value));
                // In the user's own `.env`, a relative name would pick a file out of any folder they visit.
                let is_any_folder = path.is_relative() && self.variables.real("SERVER_CONFIG_FILE").is_none();
                Some((path, if is_any_folder { Origin::Folder } else { origin }))
            }
            None => self.look_up(SERVER_FILE),
        })
    }

    /// `None` means the shipped one.
    pub fn system_file(&self) -> Option<PathBuf> {
        self.options.system.clone().or_else(|| self.look_up(SYSTEM_FILE).map(|(path, _)| path))
    }

    pub fn system_template(&self) -> Result<String> {
        let text = match self.system_file() {
            Some(path) => files::read_text(&path, files::MIB)?,
            None => SHIPPED_PROMPT.into(),
        };
        Ok(files::unix_newlines(&text).trim().into())
    }

    fn look_up(&self, name: &str) -> Option<(PathBuf, Origin)> {
        let here =
            (self.folders.working != self.folders.config).then(|| (PathBuf::from(name), Origin::Folder));
        here.into_iter()
            .chain([(self.folders.config.join(name), Origin::ConfigFolder)])
            .find(|(path, _)| path.exists())
    }
}
