//! The skills of the user's folders and of the servers, under names that are unique.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::{Effect, Outcome, Toolset};
use crate::config::{LocalSkill, MAX_LISTED_FILES};
use crate::json::Lenient;
use crate::mcp::{ResourceResult, ServedSkill, Server};
use crate::text::{byte_size, frontmatter, quoted};

/// Compaction never takes a skill out again, so one may fill about half of the window at most.
const BYTES_PER_WINDOW_TOKEN: usize = 2;

/// Instructions that a model or the user can bring into a conversation.
#[derive(Clone)]
pub struct Skill {
    /// `NAME`, or `SERVER:NAME` for a server's where that is taken.
    pub name: String,
    pub home: Home,
}

/// Where a skill's files are.
#[derive(Clone)]
pub enum Home {
    Folder(Arc<LocalSkill>),
    Server(Arc<Server>, Arc<ServedSkill>),
}

impl Skill {
    /// All but those of a server that is denied.
    pub fn all(tools: &Toolset) -> Vec<Self> {
        let local = tools.config.local_skills();
        let offers = tools.permitted_offers();
        let served: Vec<_> = offers
            .flat_map(|(server, offer)| offer.skills.iter().map(move |skill| (server, skill)))
            .collect();
        let own_names = local.skills.iter().map(|skill| &*skill.name);
        let uses = own_names
            .chain(served.iter().map(|(_, skill)| skill.name()))
            .counts();
        let served = served.iter().map(|&(server, skill)| Self {
            name: if uses[skill.name()] == 1 {
                skill.name().into()
            } else {
                format!("{}:{}", server.name(), skill.name())
            },
            home: Home::Server(server.clone(), skill.clone()),
        });
        let local = local.skills.iter().map(|skill| Self {
            name: skill.name.clone(),
            home: Home::Folder(skill.clone()),
        });
        local.chain(served).collect()
    }

    pub fn description(&self) -> &str {
        match &self.home {
            Home::Folder(skill) => &skill.description,
            Home::Server(_, skill) => skill.description(),
        }
    }

    /// Whether a model may load it. Otherwise only the user can.
    pub fn is_for_model(&self) -> bool {
        const KEY: &str = "disable-model-invocation";
        let stated = match &self.home {
            Home::Folder(skill) => skill.fields.get(KEY),
            Home::Server(_, skill) => skill.listed["frontmatter"].get(KEY),
        };
        // Only a clear no leaves it to the model. Frontmatter that is not YAML keeps a comment in the value.
        stated.is_none_or(|value| {
            let written = value.to_plain().to_lowercase();
            let word = written.split('#').next().unwrap_or_default();
            ["false", "no", "off", "0"].contains(&word.trim_matches([' ', '"', '\'']))
        })
    }

    pub fn server(&self) -> Option<&Arc<Server>> {
        match &self.home {
            Home::Folder(_) => None,
            Home::Server(server, _) => Some(server),
        }
    }

    /// Its instructions as a model is given them, with the names of its other files. `text` is its `SKILL.md`.
    pub fn instructions(&self, text: &str, window: Option<usize>) -> Result<String> {
        let name = &self.name;
        let (origin, mut files) = match &self.home {
            Home::Folder(skill) => (String::new(), skill.other_files()),
            Home::Server(server, skill) => {
                let origin = format!(", from the MCP server \"{}\"", server.name());
                (origin, skill.other_files())
            }
        };
        // These notes come first, since the end of a long result is cut.
        let mut notes =
            String::from("This host runs none of a skill's programs, and has no shell of its own.");
        files.truncate(MAX_LISTED_FILES);
        if !files.is_empty() {
            notes += " load_skill reads this one's other files: ";
            notes += &files.join(", ");
        }
        let (about, body) = (
            format!("The skill {name}{origin}"),
            frontmatter::parse(text)?.body,
        );
        let instructions = format!("{notes}\n{}", quoted(&about, "skill", body));
        if let Some(window) = window
            && instructions.len() > window * BYTES_PER_WINDOW_TOKEN
        {
            let size = byte_size(instructions.len());
            bail!(
                "the skill {name} has {size}, which is too much for a window of {window} tokens."
            );
        }
        Ok(instructions)
    }

    /// What reading one of its files reaches.
    pub fn effect_of_reading(&self, file: &str) -> Result<Effect> {
        Ok(match &self.home {
            Home::Folder(_) => Effect::ReadsSkill,
            Home::Server(server, skill) => {
                Effect::ReadsResource(server.clone(), skill.uri_of(file)?)
            }
        })
    }

    /// The text of one of its files. `request` is made only for a server's, which has to be what the server listed.
    pub async fn read_file(
        &self,
        file: &str,
        request: impl Future<Output = Outcome>,
    ) -> Result<String> {
        let skill = match &self.home {
            Home::Folder(skill) => return skill.read_file(file),
            Home::Server(_, skill) => skill,
        };
        let uri = skill.uri_of(file)?;
        let output = request
            .await
            .map_err(|error| error.behind(&format!("cannot read {uri}")))?;
        let text = skill.verified(&uri, &ResourceResult(output.raw()));
        text.with_context(|| format!("the skill {} is not used", skill.name()))
    }
}
