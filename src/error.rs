//! The two errors that every layer may raise, and that decide the exit status.

/// The user stopped the work, with Ctrl-C or by giving no answer.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// A fault in how a command was typed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

impl Misuse {
    /// The error, ready for `return Err(...)`.
    pub fn error(message: impl Into<String>) -> anyhow::Error {
        Self(message.into()).into()
    }
}
