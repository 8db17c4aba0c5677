//! The tools that the host itself offers, each only while it is of use.
//!
//! To add one, write a [`Builtin`] in a file here, and name it in [`NAMES`] and in [`all`].

mod find_tools;
pub mod load_skill;
pub mod read_resource;
mod read_result;
pub mod run_script;

use std::rc::Rc;
use std::sync::Arc;

use super::{READ_RESOURCE, RUN_SCRIPT, Tool};
use crate::config::{Config, Scripts};
use crate::mcp::Catalog;
use load_skill::LOAD_SKILL;
use read_resource::ReadResource;

/// No server's tool is offered under one of these.
pub const NAMES: &[&str] = &[
    find_tools::NAME,
    READ_RESOURCE,
    read_result::NAME,
    LOAD_SKILL,
    RUN_SCRIPT,
];

/// Every one, whether or not it is of use now.
pub fn all(surroundings: &Materials) -> Vec<Rc<dyn Builtin>> {
    let mut all: Vec<Rc<dyn Builtin>> = vec![
        Rc::new(find_tools::FindTools::new(surroundings)),
        Rc::new(ReadResource::new(surroundings)),
        Rc::new(read_result::ReadResult::new(surroundings)),
        Rc::new(load_skill::LoadSkill::new(surroundings)),
    ];
    if surroundings.config.options.turn.scripts != Scripts::Never {
        all.push(Rc::new(run_script::RunScript));
    }
    all
}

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
