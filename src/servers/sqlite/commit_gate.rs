//! Deciding between a statement's commit and the order to stop it.

use std::sync::{Arc, OnceLock};

/// Settles the race between a statement's commit and the order to stop, so that the reply is true either way.
#[derive(Clone, Default)]
pub struct CommitGate(Arc<OnceLock<Decision>>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Commit,
    Stop,
}

impl CommitGate {
    /// The first proposal wins, and every caller is told which that was.
    pub fn propose(&self, decision: Decision) -> Decision {
        *self.0.get_or_init(|| decision)
    }

    /// Whether the order to stop came first.
    pub fn is_stopped(&self) -> bool {
        self.0.get() == Some(&Decision::Stop)
    }
}
