//! The one way to a server, and the tools that a model can call.
//!
//! A [`Tool`] is a server's, or one of the host's own in [`builtin`]. The [`Toolset`] finds one by name. The
//! [`Executor`] takes a call through every step: [`mend`] its arguments, check them, get its [`clearance`] by the rules of [`approval`], and make it
//! in its own [`context`], which records it. Reads, prompts and raw requests take the same steps, whoever asks, so
//! no rule can hold for one of them and be forgotten for another.

mod approval;
mod builtin;
mod clearance;
mod context;
mod executor;
mod inspection;
mod lasting;
mod mend;
mod narrowing;
mod outcome;
mod remembered;
pub mod script;
mod skills;
mod tool;
mod toolset;

pub use approval::{Caller, Gate, Permission, SAMPLING};
pub use builtin::delegate::Errand;
pub use builtin::read_resource::READ_RESOURCE;
pub use builtin::{BUILTINS, Builtin, Situation};
pub use executor::{Executor, Listener};
pub use lasting::Lasting;
pub use narrowing::Narrowing;
pub use outcome::{CallError, Outcome, Output};
pub use remembered::Remembered;
pub use skills::{Home, Skill};
pub use tool::{COMPLETE, Company, Effect, Tool};
pub use toolset::Toolset;
