//! Our own addition to MCP, by which a host learns what a call would do before it is approved.
//!
//! A rule sees only a call's arguments. The server knows where a path really leads, and what is there now.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The name of the experimental capability, and of the request, whose parameters are those of `tools/call`.
pub const INSPECT: &str = "hobnob/inspect";
/// The key in a call's `_meta` that hands an inspection's stamp back.
pub const STAMP: &str = "hobnob/stamp";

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
    /// The text that the argument `content` would take the place of.
    pub replaces: Option<String>,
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
