//! Reading what the user types: at the prompt with the [`editor`], during a turn as [`typing`], or [`piped`] in.

mod bindings;
pub mod completion;
pub mod draft;
pub mod editor;
pub mod external;
pub mod input_history;
pub mod keys;
mod paths;
mod picker;
pub mod piped;
pub mod suggestions;
pub mod typing;
