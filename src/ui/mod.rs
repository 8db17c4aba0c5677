//! Keys in, text out. No other code touches the terminal.
//!
//! [`chat`] reads lines from the [`editor`] or from a pipe, and gives each to the host or to one of the
//! [`commands`]. While the host works, the [`console`] shows its events through the [`view`] or as [`json`],
//! and puts its questions through [`ask`]. Everything that is written goes through the [`screen`].

mod ask;
pub mod call;
pub mod chat;
mod commands;
mod completion;
pub mod console;
mod editor;
mod exit;
mod form;
mod json;
pub mod lists;
mod markdown;
mod picker;
mod piped;
mod prompts;
pub mod screen;
mod view;
mod words;
