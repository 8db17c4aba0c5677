//! The tools that the host itself offers, each only while it is of use.
//!
//! To add one, write a [`Builtin`] in a file here, and name it in [`BUILTINS`].

pub mod delegate;
mod find_tools;
pub mod load_skill;
pub mod read_resource;
mod read_result;

use serde_json::{Value, json};

use super::script::RunScript;
use super::{Tool, Toolset};
use crate::protocol::ToolSpec;
use crate::text::foreign::one_line;
use crate::text::shorten;
use delegate::Delegate;
use find_tools::FindTools;
use load_skill::LoadSkill;
use read_resource::ReadResource;
use read_result::ReadResult;

/// No server's tool is offered under the name of one of these.
pub const BUILTINS: [&dyn Builtin; 6] = [
    &FindTools,
    &ReadResource,
    &ReadResult,
    &LoadSkill,
    &RunScript,
    &Delegate,
];

/// One of the host's own tools.
pub trait Builtin: Tool {
    fn name(&self) -> &'static str;

    /// Whether to offer it. Every offered tool makes every request larger.
    fn is_of_use(&self, situation: Situation, tools: &Toolset) -> bool;

    /// Its spec, with a schema of these `properties`.
    fn described(&self, description: &str, properties: Value, required: &[&str]) -> ToolSpec {
        let mut schema = json!({"type": "object", "properties": properties});
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        ToolSpec {
            name: self.name().into(),
            description: description.into(),
            schema,
        }
    }
}

/// The state of a conversation, as far as it makes a tool useful.
#[derive(Clone, Copy)]
pub struct Situation {
    /// Whether there are too many tools to offer them all.
    pub is_searching: bool,
    pub has_cut_results: bool,
    pub has_loaded_skills: bool,
    pub wants_scripts: bool,
    pub wants_helpers: bool,
}

/// A line for each label with its description, in a tool's own description. The descriptions share the room.
fn described_list(items: &[(String, &str)]) -> String {
    const MAX_LIST: usize = 7_500;
    const SHORTEST_DESCRIPTION: usize = 40;
    const LONGEST_DESCRIPTION: usize = 1_024;
    let labels = items.iter().map(|(label, _)| label.len() + "\n- : …".len());
    let share = MAX_LIST.saturating_sub(labels.sum()) / items.len().max(1);
    let share = share.clamp(SHORTEST_DESCRIPTION, LONGEST_DESCRIPTION);
    let line = |(label, about): &(String, &str)| {
        format!("\n- {label}: {}", shorten(&one_line(about), share))
    };
    list_within(items.iter().map(line), MAX_LIST)
}

/// As many of `lines` as fit in `max_bytes`, and the number of the rest.
fn list_within(mut lines: impl ExactSizeIterator<Item = String>, max_bytes: usize) -> String {
    let mut list = String::new();
    while let Some(line) = lines.next() {
        if list.len() + line.len() > max_bytes {
            return format!("{list}\n- and {} more", lines.len() + 1);
        }
        list += &line;
    }
    list
}
