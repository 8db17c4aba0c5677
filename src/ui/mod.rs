//! Keys in, text out. No other code touches the terminal.
//!
//! [`chat`] reads lines from the [`editor`] or from a pipe, and gives each to the host or to one of the
//! [`commands`]. While the host works, the [`console`] shows its events through the [`view`] or as [`json`],
//! puts its questions through [`ask`] and [`approval`], and keeps the user's [`typing`].
//! Everything that is written goes through the [`screen`].

pub mod chat;
pub mod commands;
mod console;
mod exit;
mod greeting;
pub mod hints;
mod input;
mod questions;
mod screen;
pub mod view;

pub use chat::ChatEnd;
pub use commands::call::{PrintTo, TypedCall};
pub use console::Console;
pub use input::input_history::Forgotten;
pub use screen::{ERROR, LogWriter, PLAIN, Screen, Stream, WARNING};
pub use view::lists::Progress;
