//! The commands for the author of a server.

pub mod replay;
