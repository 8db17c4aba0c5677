//! Keys in, text out. No other code touches the terminal.
//!
//! [`chat`] reads lines from the [`editor`] or from a pipe, and gives each to the host or to one of the
//! [`commands`]. While the host works, the [`console`] shows its events through the [`view`] or as [`json`],
//! puts its questions through [`ask`] and [`approval`], and keeps the user's [`typing`].
//! Everything that is written goes through the [`screen`].

mod approval;
mod arguments;
mod ask;
mod bindings;
pub mod call;
pub mod chat;
mod commands;
mod completion;
mod console;
mod draft;
mod editor;
mod exit;
mod external;
mod flow;
mod form;
mod greeting;
mod input_history;
pub mod inspect;
mod json;
mod keys;
pub mod lists;
mod markdown;
mod picker;
mod piped;
mod progress;
mod prompts;
mod screen;
mod typing;
mod view;

pub use call::{PrintTo, TypedCall};
pub use console::Console;
pub use input_history::Forgotten;
pub use lists::{List, Row};
pub use progress::Progress;
pub use screen::{ERROR, LogWriter, PLAIN, Screen, Stream, WARNING};
