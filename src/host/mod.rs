//! The application without a terminal. It tells through events, and asks only through questions.
//!
//! A [`Host`] has what all sessions share: the config, the [`servers`], the user's [`consent`] and the [`models`].
//! It opens a [`Chat`], which is a session together with the order of things: a front end says "ask this", and the
//! chat sees to the model, the servers and the turn. The user's own [`requests`] to servers, the [`rules`], the [`listing`]s
//! and the [`transcript`] are methods of the chat too, so that a front end needs nothing below this layer.

mod agents;
mod chat;
mod consent;
mod first_run;
mod keys;
mod listing;
mod models;
mod onlooker;
mod output;
mod own_commands;
mod recorded_model;
mod requests;
mod rewinding;
mod rules;
mod saved;
mod servers;
mod shortcuts;
mod suggestions;
mod transcript;
mod watch;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use crate::config::{Config, LiveConfig, Retention, SessionOptions};
use crate::llm::Model;
use crate::mcp::{Hub, Server};
use crate::platform::Supervisor;
use crate::protocol::Reporter;
use crate::session::Session;
use crate::tools::{BUILTINS, Builtin};

pub use crate::conversation::log::flush_all;
pub use crate::session::Inbox;
pub use chat::{Chat, UserRequest};
pub use listing::{List, Row};
pub use onlooker::{Gauge, Onlooker};
pub use output::OutputWatch;
pub use requests::{ServerRequest, ToolView};
pub use servers::ServerLog;
pub use shortcuts::Shortcut;
pub use suggestions::{Effort, Named};
pub use watch::Snapshot;

/// What the sessions of one process share. Clones are the same host.
#[derive(Clone)]
pub struct Host {
    /// For what concerns no one session.
    pub reporter: Reporter,
    pub(crate) hub: Hub,
    config: LiveConfig,
    supervisor: Supervisor,
    /// The names of the front end's own commands, which no prompt or skill can have.
    commands: Rc<[&'static str]>,
    /// The model that a new session starts with, once one session has chosen it.
    first_model: Rc<RefCell<Option<Model>>>,
    /// The servers that the user has chosen not to wait for.
    skipped: Rc<RefCell<Vec<Arc<Server>>>>,
    /// The watched files as the running servers saw them.
    code: Rc<RefCell<Snapshot>>,
}

impl Host {
    /// A host with nothing started.
    pub fn new(config: Config, reporter: Reporter, commands: &[&'static str]) -> Self {
        for warning in config.variables.warnings() {
            reporter.warn(warning.as_str());
        }
        let supervisor = Supervisor::default();
        let reserved = BUILTINS.map(Builtin::name).into();
        Self {
            hub: Hub::new(&config, reporter.clone(), supervisor.clone(), reserved),
            code: RefCell::new(Snapshot::of(&config.options.watched)).into(),
            config: LiveConfig::new(config),
            reporter,
            supervisor,
            commands: commands.into(),
            first_model: Rc::default(),
            skipped: Rc::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.get()
    }

    /// Opens a session with a new conversation.
    pub fn open(&self, options: SessionOptions) -> Chat {
        let (config, hub) = (self.config.clone(), self.hub.clone());
        let session = Session::new(
            options,
            config,
            hub,
            Rc::new(self.clone()),
            self.reporter.clone(),
        );
        Chat::new(self.clone(), session)
    }

    /// Opens a session for requests that belong to no conversation.
    pub fn open_unlogged(&self) -> Chat {
        let mut options = self.config().options.session.clone();
        options.retention = Retention::Unlogged;
        self.open(options)
    }

    /// Reads the `.env` files again.
    fn reread_variables(&self) {
        let earlier = self.config();
        let config = earlier.reload();
        for warning in config.variables.warnings() {
            if earlier.variables.warnings().all(|known| known != warning) {
                self.reporter.warn(warning.as_str());
            }
        }
        config.note_secrets_of_servers();
        self.config.set(config);
    }

    /// Ends the sessions at remote servers. Children are ended by the supervisor.
    pub async fn close(&self) {
        self.hub.close().await;
    }
}
