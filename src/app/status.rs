//! The exit statuses, which docs/scripting.md promises to scripts.

use std::process::ExitCode;

use crate::protocol::{Cancelled, Problem, ProblemKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    Misused = 2,
    ServerUnavailable = 3,
    /// There is an answer, but not all that it took was done.
    Incomplete = 4,
    Interrupted = 130,
}

impl Status {
    pub fn of(error: &anyhow::Error) -> Self {
        match Problem::of(error).kind {
            _ if error.is::<Cancelled>() => Self::Interrupted,
            ProblemKind::Misuse => Self::Misused,
            _ => Self::Failed,
        }
    }

    pub fn failed_if(has_failed: bool) -> Self {
        if has_failed { Self::Failed } else { Self::Done }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}
