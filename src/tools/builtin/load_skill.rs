//! `load_skill`, by which a model reads a skill's instructions, and then its other files.

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::described_list;
use crate::config::SKILL_FILE;
use crate::conversation::Record;
use crate::json::Lenient;
use crate::protocol::ToolSpec;
use crate::text::suggestion;
use crate::tools::context::CallContext;
use crate::tools::{Builtin, Effect, Executor, Outcome, Output, Situation, Skill, Tool, Toolset};

pub const LOAD_SKILL: &str = "load_skill";

pub struct LoadSkill;

impl Builtin for LoadSkill {
    fn name(&self) -> &'static str {
        LOAD_SKILL
    }

    /// The files of a skill that the user has run can be read too.
    fn is_of_use(&self, situation: Situation, tools: &Toolset) -> bool {
        situation.has_loaded_skills || !offered(tools).is_empty()
    }
}

#[async_trait(?Send)]
impl Tool for LoadSkill {
    fn spec(&self, tools: &Toolset) -> ToolSpec {
        let properties = json!({
            "name": {"type": "string"},
            "file": {"type": "string", "description": "Another of its files, once it is loaded"},
        });
        self.described(&description(&offered(tools)), properties, &["name"])
    }

    fn effect(&self, arguments: &Value, tools: &Toolset) -> Result<Effect> {
        skill_in(arguments, tools)?.effect_of_reading(file_in(arguments))
    }

    async fn call(&self, arguments: &Value, context: &CallContext) -> Outcome {
        let Executor {
            tools,
            conversation,
            ..
        } = context.executor;
        let (skill, file) = (skill_in(arguments, tools)?, file_in(arguments));
        let name = skill.name.clone();
        let is_loaded = conversation.history().loaded_skills().has(&name);
        if !is_loaded && !skill.is_for_model() {
            return Err(anyhow!("only the user can run the skill {name}.").into());
        }
        if is_loaded && file == SKILL_FILE {
            let text = "This skill is loaded already, earlier in the conversation.";
            return Ok(Output::Text(text.into()));
        }
        let mut text = skill.read_file(file, context.send()).await?;
        if file == SKILL_FILE {
            text = skill.instructions(&text, tools.window)?;
            let (text, id) = (text.clone(), Some(context.call.id.clone()));
            conversation.stage(Record::Skill { name, text, id });
        }
        Ok(Output::Text(text))
    }
}

fn offered(tools: &Toolset) -> Vec<Skill> {
    let mut skills = Skill::all(tools);
    skills.retain(Skill::is_for_model);
    skills
}

fn description(skills: &[Skill]) -> String {
    let label = |skill: &Skill| match skill.server() {
        Some(server) => format!("{} (from the server {})", skill.name, server.name()),
        None => skill.name.clone(),
    };
    let items = skills
        .iter()
        .map(|skill| (label(skill), skill.description()));
    let list = described_list(&Vec::from_iter(items));
    format!("Load a skill's instructions before a task that it fits.{list}")
}

fn skill_in(arguments: &Value, tools: &Toolset) -> Result<Skill> {
    let name = arguments["name"].text();
    let mut all = Skill::all(tools).into_iter();
    all.find(|skill| skill.name == name).with_context(|| {
        let known = offered(tools).into_iter().map(|skill| skill.name);
        format!("there is no skill named {name}.{}", suggestion(name, known))
    })
}

fn file_in(arguments: &Value) -> &str {
    arguments["file"].nonempty().unwrap_or(SKILL_FILE)
}
