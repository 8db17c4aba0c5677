//! What a tool of the host's own has, beyond being a [`Tool`].

use std::sync::Arc;

use crate::config::Config;
use crate::mcp::Catalog;
use crate::tools::Tool;

/// One of the host's own tools.
pub trait Builtin: Tool {
    fn name(&self) -> &'static str;

    /// Whether to offer it. Every offered tool makes every request larger.
    fn is_of_use(&self, situation: Situation) -> bool;
}

/// What the host's tools are made from.
pub struct Materials<'a> {
    pub catalog: Arc<Catalog>,
    pub config: &'a Config,
    pub window: Option<usize>,
}

/// The state of a conversation, as far as it makes a tool useful.
#[derive(Clone, Copy)]
pub struct Situation {
    /// Whether there are too many tools to offer them all.
    pub is_searching: bool,
    pub has_cut_results: bool,
    pub has_loaded_skills: bool,
    pub wants_scripts: bool,
}
