//! Our own addition to MCP, by which a host learns what a call would do before it is approved.
//!
//! A rule sees only a call's arguments. The server knows where a path really leads, and what is there now.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::protocol::FileChange;

/// The name of the experimental capability, and of the request, whose parameters are those of `tools/call`.
pub const INSPECT: &str = "hobnob/inspect";
/// The key in a call's `_meta` that hands an inspection's stamp back.
pub const STAMP: &str = "hobnob/stamp";

/// The key in a call's `_meta` for [`Withheld`].
pub const WITHHELD: &str = "hobnob/withheld";

/// The files that a search has to leave out, since no rule on its own arguments could stop it.
#[derive(Default, Serialize, Deserialize)]
pub struct Withheld {
    pub key_files: Vec<PathBuf>,
    /// The globs of the rules that deny reading a `path`.
    pub denied_paths: Vec<String>,
    /// Those may be meant from here.
    pub users_folder: Option<PathBuf>,
}

/// What the capability holds.
#[derive(Serialize, Deserialize)]
pub struct Inspectable {
    pub tools: Vec<String>,
    /// Where the relative paths in their arguments start.
    pub folder: PathBuf,
}

/// What one call would do.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    /// The server refuses a call that has this stamp, if the call would by then do something else.
    pub stamp: Option<String>,
    /// The file that it would really reach.
    pub file: Option<PathBuf>,
    pub caution: Option<Caution>,
    /// What the user should know, and cannot see in the arguments.
    pub remark: Option<String>,
    pub change: Option<FileChange>,
    /// Why it would fail, so that nobody need be asked about it.
    pub failure: Option<String>,
}

/// Why a call is asked about, even if a rule covers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caution {
    ReadsKeys,
    /// It writes a file that could later run code, or change what the host does.
    Steers,
}

impl Inspection {
    /// Whether it tells the user more than the arguments do.
    pub fn is_worth_showing(&self) -> bool {
        self.caution.is_some() || self.remark.is_some() || self.change.is_some()
    }
}
