//! The prompt, its commands, and all output. No other code touches the terminal.

mod ask;
mod completion;
pub mod console;
mod editor;
mod form;
pub mod lists;
mod markdown;
mod picker;
pub mod screen;
pub mod session;
mod view;
mod words;
