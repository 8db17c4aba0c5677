//! The options, the variables and the files become one [`Config`] here. Nothing else reads the environment.
//!
//! A front end fills in the [`options`]. [`variables`] lays the `.env` files, which [`dotenv`] reads, beneath the
//! environment. From those, [`endpoint`] works out the model's address and key by the rows in [`providers`].
//!
//! [`server_file`] finds the entries of a list of servers, and reads each as a [`definition`]. [`server`] resolves
//! them: [`expand`] fills in the variables, and [`launch`] says what is started or reached. [`edit`] changes such a
//! list, [`import`] reads another host's, and [`registry`] makes an entry from a server's published description.
//!
//! Whatever a stranger's folder would decide comes with a [`consent`], which [`trust`] stores once it is given.
//! That also holds for its [`system_prompt`], [`rules`], [`own_prompts`], [`skills`] and [`agents`], and for those of the
//! [`project`] around it. Each key or token that is met on the way is noted in [`secrets`].
//!
//! A session's [`policy`] is a list of rules. Each has a [`pattern`] for tools, and perhaps a [`condition`] on each of
//! some arguments. An approval offers the [`fitting_rule`].

mod agent_tools;
mod agents;
mod condition;
mod consent;
mod definition;
mod dotenv;
pub mod edit;
mod endpoint;
mod expand;
mod fitting_rule;
mod folders;
pub mod import;
mod launch;
mod model_consent;
pub mod options;
mod own_prompts;
mod pattern;
mod policy;
pub mod profile;
mod project;
mod providers;
pub mod registry;
mod rules;
mod secrets;
mod server;
mod server_file;
mod server_secrets;
pub mod shipped;
mod skills;
mod system_prompt;
mod trust;
mod variables;
pub mod workspace;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use parking_lot::Mutex;

use crate::protocol::Hint;

pub use agent_tools::AgentTools;
pub use agents::Agent;
pub use condition::{ArgumentCondition, GivenArguments};
pub use consent::Consent;
pub use definition::{Definition, Grant, HttpKind, LoginParameters, OAuth};
pub use edit::{Scope, ServerList};
pub use endpoint::{Endpoint, Key, ModelName, WORKSPACE_HEADER, WORKSPACE_VARIABLE};
pub use folders::Folders;
pub use launch::{
    Launch, Program, Remote, STEERING, StartFolder, Surroundings, consider_arguments,
};
pub use model_consent::FoldersModel;
pub use options::{
    Allowance, AnswerMode, Api, CommandLine, Detail, EntryOptions, Form, Mode, ModelOptions,
    Offering, Options, OutputOptions, Protocol, Retention, Saving, ServerSource, SessionOptions,
    Start, Strictness, ToolCalls, Tuning, TurnOptions,
};
pub use own_prompts::{OwnPrompt, PromptPiece, shell_lines};
pub use pattern::{Pattern, Patterns, ToolNames};
pub use policy::{Policy, PolicyRule, Ruling};
pub use profile::{
    Caching, CallIds, CallStyle, Dialect, EmptyContent, Field, ImageLimits, LaterTools,
    MAX_DESCRIPTION, NoThinking, Profile, ReasoningReplay, RoleOrder, Setting, SystemPrompt,
    Thinking,
};
pub use project::ProjectFile;
pub use providers::{
    ANTHROPIC, FactSource, KeyHeader, KeyRank, LLAMACPP, Listing, OPENAI, PROVIDERS, Provider,
};
pub use secrets::{MASK, Secrets, Unfilled};
pub use server::ServerSpec;
pub use skills::{LocalSkill, LocalSkills, MAX_LISTED_FILES, SKILL_FILE};
pub use system_prompt::SystemTemplate;
pub use trust::Shown;
pub use variables::Variables;

pub const SERVER_FILE: &str = "servers_config.json";
const SERVER_FILE_VARIABLE: &str = "SERVER_CONFIG_FILE";
/// The variable that turns saving off. A host passes that option on to its bundled servers in this way.
const NO_SAVE_VARIABLE: &str = "HOBNOB_NO_SAVE";
pub const SYSTEM_FILE: &str = "prompts/system.md";

#[derive(Clone)]
pub struct Config {
    pub options: Options,
    pub variables: Variables,
    pub folders: Folders,
    pub secrets: Secrets,
    folders_model: FoldersModel,
    /// The files as they were when their secrets were last noted.
    noted_files: Arc<Mutex<server_secrets::Stamps>>,
    skills: OnceLock<Arc<skills::LocalSkills>>,
    agents: OnceLock<Arc<agents::Agents>>,
}

/// How a file came to be used, which decides whether it needs consent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Option,
    /// By the real environment or the user's own `.env`.
    UsersVariable,
    ConfigFolder,
    Folder,
}

impl Config {
    /// For the bundled servers, which must see only what their host passes them.
    pub fn without_dotenv(mut options: Options, variables: Variables) -> Result<Self> {
        if variables.real(NO_SAVE_VARIABLE).unwrap_or("0") != "0" {
            options.saving = Saving::Off;
        }
        let folders = Folders::locate(&variables)?;
        Ok(Self {
            secrets: Secrets::with_key_file(folders.data.join("digest_key"), options.saving),
            options,
            folders,
            variables,
            folders_model: FoldersModel::Considered,
            noted_files: Arc::default(),
            skills: OnceLock::new(),
            agents: OnceLock::new(),
        })
    }

    /// With the process's environment, and the `.env` files beneath it.
    pub fn load(options: Options) -> Result<Self> {
        Ok(Self::without_dotenv(options, Variables::from_process())?.reload())
    }

    /// The same options, with the `.env` files as they are now.
    pub fn reload(&self) -> Self {
        let mut config = self.clone();
        config.skills.take();
        config.agents.take();
        config.variables.read_files(&self.folders);
        for (name, value) in config.variables.all() {
            config.secrets.consider(name, name, value);
        }
        if let FoldersModel::Declined { nearest } = self.folders_model {
            config.drop_folders_model(nearest);
        }
        config
    }

    /// The same config, with a key that the user has just typed.
    pub fn with_entered(&self, variable: &str, key: &str) -> Self {
        let mut config = self.reload();
        config.secrets.consider(variable, variable, key);
        config.variables.entered.insert(variable.into(), key.into());
        config
    }

    /// A config that saves nothing and reads none of the developer's files.
    #[cfg(test)]
    pub(crate) fn for_tests(options: Options) -> Self {
        let variables = Variables::new([
            ("HOBNOB_HOME".into(), "/nonexistent".into()),
            (NO_SAVE_VARIABLE.into(), "1".into()),
        ]);
        Self::without_dotenv(options, variables).unwrap()
    }

    /// The config as it would be in a folder with no `.env`.
    pub fn without_folder(&self) -> Self {
        Self {
            variables: self.variables.without_folder(),
            ..self.clone()
        }
    }

    /// The lists of servers in use, each laid over those before it. With none, the shipped one is used.
    pub fn server_files(&self) -> Result<Vec<(PathBuf, Origin)>> {
        if !self.options.server_files.is_empty() {
            let named = self.options.server_files.iter();
            return Ok(named.map(|path| (path.clone(), Origin::Option)).collect());
        }
        let naming_folder = self.folder_that_sets(SERVER_FILE_VARIABLE);
        let has_nearer_list = || {
            let nearest = self.folders.nearest(SERVER_FILE);
            nearest.is_some_and(|list| !naming_folder.starts_with(list.folder))
        };
        let found = match self.variables.get(SERVER_FILE_VARIABLE)? {
            Some(named) if named.is_folders && has_nearer_list() => self.candidates(SERVER_FILE),
            Some(named) => {
                let path = PathBuf::from(self.folders.expand_tilde(&named.value));
                // In the user's own `.env`, a relative name would pick a file out of any folder they visit.
                let is_in_dotenv = self.variables.real(SERVER_FILE_VARIABLE).is_none();
                if named.is_folders && naming_folder != self.folders.working {
                    vec![(naming_folder.join(path), Origin::Folder)]
                } else if named.is_folders || (is_in_dotenv && path.is_relative()) {
                    vec![(path, Origin::Folder)]
                } else {
                    vec![(path, Origin::UsersVariable)]
                }
            }
            None => self.candidates(SERVER_FILE),
        };
        for (path, _) in found.iter().filter(|(_, origin)| *origin == Origin::Folder) {
            let file = self.folders.locate_file(path);
            file.check_inside()
                .map_err(|error| Hint::NameConfig.after(error))?;
        }
        Ok(found)
    }

    /// The real paths of the `.env` files and the lists of servers in use, whose names need not say that they hold keys.
    pub fn key_files(&self) -> Vec<PathBuf> {
        let lists = self.server_files().unwrap_or_default();
        let paths = lists
            .iter()
            .map(|(path, _)| &**path)
            .chain(self.variables.files());
        paths.flat_map(|path| path.canonicalize()).collect()
    }

    /// Whether the user has a list of servers that applies in every folder.
    fn has_own_servers(&self) -> bool {
        let named = self.variables.users_value(SERVER_FILE_VARIABLE);
        matches!(named, Ok(Some(_))) || self.folders.config.join(SERVER_FILE).exists()
    }

    /// The files of this name that exist, first in the config folder and then the project's nearest.
    fn candidates(&self, name: &str) -> Vec<(PathBuf, Origin)> {
        let mut files = vec![(self.folders.config.join(name), Origin::ConfigFolder)];
        let nearest = self.folders.nearest(name);
        files.extend(nearest.map(|file| (file.path, Origin::Folder)));
        files.retain(|(path, _)| path.is_file());
        files
    }

    /// The folder whose `.env` gives a variable that `is_folders`.
    fn folder_that_sets(&self, name: &str) -> &Path {
        let nearest = self.variables.setters_of(name).next();
        nearest.unwrap_or(&self.folders.working)
    }

    /// The config for the entries of a folder above, which then run and are trusted as they are there.
    fn seen_from(&self, folder: &Path) -> Self {
        let mut config = self.clone();
        config.folders.move_to(folder);
        config
    }
}

/// The config as it stands now. Clones share it, so that a reload reaches them all.
#[derive(Clone)]
pub struct LiveConfig {
    config: Rc<RefCell<Arc<Config>>>,
    reloads: Rc<Cell<usize>>,
}

impl LiveConfig {
    pub fn new(config: Config) -> Self {
        Self {
            config: Rc::new(RefCell::new(config.into())),
            reloads: Rc::default(),
        }
    }

    pub fn get(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn set(&self, config: impl Into<Arc<Config>>) {
        self.config.replace(config.into());
    }

    /// How often the user has had the config or a server's code read again.
    pub fn reloads(&self) -> usize {
        self.reloads.get()
    }

    pub fn count_reload(&self) {
        self.reloads.update(|count| count + 1);
    }
}
