//! The application without a terminal. It tells through events, and asks only through questions.
//!
//! [`Servers`] is all that a command needs which has no model and no conversation. [`Host`] adds both, and
//! knows the order of things: a caller says "ask this", and the host sees to the model, the servers and the
//! turn. Both share an [`Environment`], which holds the config as it stands and gets the user's consent.

mod chat;
pub mod cost;
mod entering;
mod environment;
mod first_run;
mod keys;
mod models;
mod output;
mod recorded_model;
mod saved;
mod servers;
mod shortcuts;
mod trial;
mod watch;

pub use chat::{Host, UserRequest};
pub use environment::Environment;
pub use servers::Servers;
pub use shortcuts::Shortcut;
pub use watch::Snapshot;
