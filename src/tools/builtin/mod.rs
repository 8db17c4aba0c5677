//! The tools that the host itself offers, each only while it is of use.
//!
//! To add one, write a [`Builtin`] in a file here, and name it in [`NAMES`] and in [`all`].

pub mod builtin_tool;
mod find_tools;
pub mod load_skill;
pub mod read_resource;
mod read_result;
pub mod run_script;

use std::rc::Rc;

use super::{READ_RESOURCE, RUN_SCRIPT};
use crate::config::Scripts;
use builtin_tool::{Builtin, Materials};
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
