//! The errors that every layer may raise, and that are treated apart from the rest.

/// The user stopped the work, with Ctrl-C or by giving no answer.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// What a folder's files ask for, when nobody is there to consent.
///
/// It is shown unmasked, since those files could otherwise hide their command by calling it a secret.
#[derive(Debug, thiserror::Error)]
#[error(
    "this folder is not trusted, and its files ask for this:\n{}\nIf you trust the above, run `hobnob trust` here.",
    .0.join("\n")
)]
pub struct Untrusted(pub Vec<String>);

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
