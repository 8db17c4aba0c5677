//! The one way to call a tool.
//!
//! A [`Tool`] is anything that a model can call: a server's tool, or one of the host's own in [`builtin`].
//! The [`Toolset`] finds one by name. The [`Executor`] takes a call through every step: [`mend`] its
//! arguments, check them, get [`approval`], record the call, and make it. The model, `call` and `replay` all
//! go through it, so no rule can hold for one of them and be forgotten for another.

mod approval;
pub mod builtin;
mod executor;
mod listener;
pub mod mend;
mod outcome;
mod recording;
mod remembered;
pub mod script;
mod server_tool;
mod skills;
mod tool;
mod toolset;

pub use approval::{Caller, Gate, Permission, SAMPLING};
pub use builtin::Situation;
pub use builtin::read_resource::READ_RESOURCE;
pub use builtin::run_script::RUN_SCRIPT;
pub use executor::Executor;
pub use listener::Listener;
pub use outcome::{CallError, Outcome, Output};
pub use remembered::Remembered;
pub use server_tool::ServerTool;
pub use skills::{Home, Skill};
pub use tool::{Effect, Tool};
pub use toolset::Toolset;
