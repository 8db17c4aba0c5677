//! `load_skill`, by which a model reads a skill's instructions, and then its other files.

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Builtin, Materials};
use crate::config::SKILL_FILE;
use crate::conversation::History;
use crate::json::Lenient;
use crate::llm::ToolSpec;
use crate::protocol::ToolCall;
use crate::text::foreign::one_line;
use crate::text::{shorten, suggestion};
use crate::tools::{CallError, Effect, Home, Outcome, Output, Situation, Skill, Tool};

pub const LOAD_SKILL: &str = "load_skill";
/// The most bytes of the list of skills. Descriptions are shortened to share them.
const MAX_LIST: usize = 7_500;
const SHORTEST_DESCRIPTION: usize = 40;
const LONGEST_DESCRIPTION: usize = 1_024;

/// It knows every skill, since the files of one that the user has run can be read too.
pub struct LoadSkill {
    skills: Vec<Skill>,
    window: Option<usize>,
}

impl LoadSkill {
    pub fn new(surroundings: &Materials) -> Self {
        Self {
            skills: Skill::all(surroundings.config, &surroundings.catalog),
            window: surroundings.window,
        }
    }

    fn description(&self) -> String {
        let skills: Vec<&Skill> = self
            .skills
            .iter()
            .filter(|skill| skill.is_for_model())
            .collect();
        let label = |skill: &Skill| match skill.server() {
            Some(server) => format!("\n- {} (from the server {}): ", skill.name, server.name()),
            None => format!("\n- {}: ", skill.name),
        };
        let labels: usize = skills
            .iter()
            .map(|skill| label(skill).len() + '…'.len_utf8())
            .sum();
        let share = (MAX_LIST.saturating_sub(labels) / skills.len().max(1))
            .clamp(SHORTEST_DESCRIPTION, LONGEST_DESCRIPTION);
        let mut list = String::new();
        for (listed, skill) in skills.iter().enumerate() {
            let line = label(skill) + &shorten(&one_line(skill.description()), share);
            if list.len() + line.len() > MAX_LIST {
                list += &format!("\n- and {} more", skills.len() - listed);
                break;
            }
            list += &line;
        }
        format!("Load a skill's instructions before a task that it fits.{list}")
    }

    fn skill(&self, arguments: &Value) -> Result<&Skill, String> {
        let name = arguments["name"].text();
        self.skills
            .iter()
            .find(|skill| skill.name == name)
            .ok_or_else(|| {
                let known = self
                    .skills
                    .iter()
                    .filter(|skill| skill.is_for_model())
                    .map(|skill| &skill.name);
                format!("there is no skill named {name}.{}", suggestion(name, known))
            })
    }
}

fn file_in(arguments: &Value) -> &str {
    arguments["file"].nonempty().unwrap_or(SKILL_FILE)
}

impl Builtin for LoadSkill {
    fn name(&self) -> &'static str {
        LOAD_SKILL
    }

    fn is_of_use(&self, situation: Situation) -> bool {
        situation.has_loaded_skills || self.skills.iter().any(Skill::is_for_model)
    }
}

impl Tool for LoadSkill {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "name": {"type": "string"},
            "file": {"type": "string", "description": "Another of its files, once it is loaded"},
        });
        ToolSpec {
            name: LOAD_SKILL.into(),
            description: self.description(),
            schema: json!({"type": "object", "properties": properties, "required": ["name"]}),
        }
    }

    fn effect(&self, arguments: &Value) -> Result<Effect, String> {
        match &self.skill(arguments)?.home {
            Home::Folder(_) => Ok(Effect::ReadsSkill),
            Home::Server(server, skill) => Ok(Effect::ReadsResource {
                server: server.clone(),
                uri: skill
                    .uri_of(file_in(arguments))
                    .map_err(|error| error.to_string())?,
            }),
        }
    }

    fn call(&self, call: &ToolCall, history: &History) -> LocalBoxFuture<'static, Outcome> {
        let skill = self.skill(&call.arguments).cloned();
        let file = file_in(&call.arguments).to_owned();
        let is_loaded = history.loaded_skills().has(call.arguments["name"].text());
        let window = self.window;
        async move {
            let skill = skill.map_err(CallError::Impossible)?;
            let output = if !is_loaded && !skill.is_for_model() {
                Err(anyhow::anyhow!(
                    "only the user can run the skill {}.",
                    skill.name
                ))
            } else if file != SKILL_FILE {
                skill.read_file(&file).await.map(Output::Text)
            } else if is_loaded {
                Ok(Output::Text(
                    "This skill is loaded already, earlier in the conversation.".into(),
                ))
            } else {
                skill.instructions(window).await.map(|text| Output::Skill {
                    name: skill.name,
                    text,
                })
            };
            output.map_err(|error| CallError::Impossible(format!("{error:#}")))
        }
        .boxed_local()
    }
}
