//! Keys in, text out. No other code touches the terminal.
//!
//! [`chat`] takes lines from [`input`], and gives each to the host or to one of the [`commands`]. While the
//! host works, the [`console`] shows its events through the [`view`] or as JSON, puts its [`questions`], and keeps
//! what the user types meanwhile. [`hints`] words the core's hints, and [`greeting`] opens a chat.
//! All output goes through the [`screen`], and [`exit`] restores the terminal where no destructor will.

pub mod adding;
pub mod chat;
pub mod commands;
mod console;
mod exit;
mod greeting;
pub mod hints;
mod input;
mod live;
mod questions;
mod screen;
pub mod view;

pub use chat::ChatEnd;
pub use commands::call::{PrintTo, TypedCall};
pub use console::Console;
pub use input::input_history::Forgotten;
pub use screen::{ERROR, LogWriter, PLAIN, Screen, Stream, WARNING};
pub use view::lists::Progress;
