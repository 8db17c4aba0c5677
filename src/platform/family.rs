//! The processes that one server has started, which are ended together.

use serde::{Deserialize, Serialize};

/// A child and its descendants.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Family {
    pub leader: u32,
    pub tag: String,
}

impl Family {
    pub const TAG_VARIABLE: &str = "HOBNOB_CHILD";
}

/// How a family is told to end.
#[derive(Clone, Copy, PartialEq)]
pub enum Force {
    Ask,
    Kill,
}
