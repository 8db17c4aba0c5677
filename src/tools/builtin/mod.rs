//! The tools that the host itself offers, each only while it is of use.
//!
//! To add one, write a [`Builtin`] in a file here, and name it in [`NAMES`] and in [`all`].

mod builtin_tool;
mod find_tools;
mod load_skill;
mod read_resource;
mod read_result;
mod run_script;

use std::rc::Rc;

use crate::config::options::Scripts;

pub use builtin_tool::{Builtin, Situation, Surroundings};
pub use load_skill::NAME as LOAD_SKILL;
pub use read_resource::{NAME as READ_RESOURCE, ReadResource};
pub use run_script::NAME as RUN_SCRIPT;

/// No server's tool is offered under one of these.
pub const NAMES: &[&str] = &[
    find_tools::NAME,
    read_resource::NAME,
    read_result::NAME,
    load_skill::NAME,
    run_script::NAME,
];

/// Every one, whether or not it is of use now.
pub fn all(surroundings: &Surroundings) -> Vec<Rc<dyn Builtin>> {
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
