//! Agent files: Markdown whose body is a system prompt, and whose frontmatter narrows the tools and chooses a model.
//!
//! Other hosts have more fields, some of which approve calls or start programs. None of those has any effect here.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use serde_json::Value;

use super::workspace::name_of;
use super::{AgentTools, Config, Consent, Folders, ModelName, ProjectFile};
use crate::json::Lenient;
use crate::platform::files::{self, MIB};
use crate::text::{first_line, frontmatter, suggestion};

/// Where agents are by convention, beneath the home folder and beneath a project.
const SHARED_PLACES: [&str; 2] = [".agents/agents", ".claude/agents"];
/// Collections sort their agents into folders.
const MAX_DEPTH: usize = 3;
/// Claude Code's words for a size of model, which no endpoint knows.
const SIZES: [&str; 5] = ["haiku", "sonnet", "opus", "opusplan", "fable"];

/// The agents that were found, of which the first of each name counts.
#[derive(Default)]
pub struct Agents {
    pub all: Vec<Arc<Agent>>,
    /// Why each file that is skipped is so.
    pub warnings: Vec<String>,
    /// The files of a folder that is not trusted.
    pub awaiting_trust: Vec<ProjectFile>,
}

pub struct Agent {
    pub name: String,
    pub description: String,
    pub path: PathBuf,
    /// If it is empty, the usual system prompt stays.
    pub prompt: String,
    pub tools: AgentTools,
    pub model: Option<String>,
    /// Needed where a folder's file would send the conversation to a provider of its own choice.
    pub consent: Option<Consent>,
    /// What its frontmatter has that has no effect.
    pub ignored: Vec<String>,
}

impl Agents {
    pub fn named(&self, name: &str) -> Result<Arc<Agent>> {
        self.named_exactly(name).cloned().with_context(|| {
            let near = suggestion(name, self.all.iter().map(|agent| &agent.name));
            format!("there is no agent named {name}.{near}")
        })
    }

    fn add(&mut self, path: &Path, agent: Result<Agent>) {
        let reason = match agent {
            Ok(agent) => match self.named_exactly(&agent.name) {
                // Tools for dotfiles link one file into several places.
                Some(first) if same_file::is_same_file(&first.path, path).unwrap_or(false) => {
                    return;
                }
                Some(first) => format!("{} has the same name.", first.path.display()),
                None => return self.all.push(agent.into()),
            },
            Err(error) => format!("{error:#}"),
        };
        let warning = format!("The agent in {} is skipped: {reason}", path.display());
        self.warnings.push(warning);
    }

    fn named_exactly(&self, name: &str) -> Option<&Arc<Agent>> {
        self.all.iter().find(|agent| agent.name == name)
    }
}

impl Agent {
    fn read(path: &Path) -> Result<Self> {
        let text = files::unix_newlines(&files::read_text(path, MIB)?.intact()?);
        let frontmatter::Document { mut fields, body } = frontmatter::parse(&text)?;
        // Taken for the prompt, its list of tools would narrow nothing.
        let is_unclosed =
            fields.is_empty() && text.trim_start().starts_with("---") && body == text.trim();
        ensure!(!is_unclosed, "its frontmatter has no closing line of ---.");
        let mut take = |keys: &[&str]| {
            let is_meant =
                |key: &&String| keys.contains(&&*key.to_lowercase().replace(['-', '_'], ""));
            let present = fields.keys().filter(is_meant).cloned().collect_vec();
            let values = present.iter().filter_map(|key| fields.shift_remove(key));
            values.filter(|value| !value.is_null()).collect_vec()
        };
        let [name, description, model] =
            ["name", "description", "model"].map(|key| text_in(&take(&[key])));
        let tools = AgentTools::new(
            &take(&["tools", "allowedtools"]),
            &take(&["disallowedtools"]),
        );
        let mut ignored = fields.keys().cloned().collect_vec();
        let mut model = model.filter(|model| model != "inherit");
        let size = model.take_if(|model| SIZES.contains(&&*model.to_lowercase()));
        ignored.extend(size.map(|size| format!("model: {size}")));
        let stem = name_of(&path.with_extension(""));
        let name = name.unwrap_or(stem.trim_end_matches(".agent").into());
        Ok(Self {
            name: name.replace(|c: char| c.is_whitespace() || c.is_control(), "-"),
            description: description.unwrap_or(first_line(body).into()),
            path: path.into(),
            prompt: body.into(),
            tools,
            model,
            consent: None,
            ignored,
        })
    }

    fn read_in_project(file: &ProjectFile) -> Result<Self> {
        file.check_inside()?;
        let folder = &file.folder;
        let mut agent = Self::read(&folder.join(&file.path))?;
        let elsewhere = agent
            .model
            .as_ref()
            .filter(|model| ModelName::with_provider(model).is_some());
        agent.consent =
            elsewhere.map(|model| Consent::for_agents_model(folder, &agent.name, model));
        Ok(agent)
    }
}

fn text_in(values: &[Value]) -> Option<String> {
    let text = values.first()?.to_plain();
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl Config {
    /// The agents are looked for once, and again after a reload.
    pub fn agents(&self) -> Arc<Agents> {
        self.agents
            .get_or_init(|| self.find_agents().into())
            .clone()
    }

    /// What the working folder's agents need beyond trust in the folder, whether or not it has that yet.
    pub(super) fn consents_of_agents(&self) -> Vec<Consent> {
        let agents = self.agents();
        let awaiting = agents.awaiting_trust.iter();
        let awaiting = awaiting.filter_map(|file| Agent::read_in_project(file).ok()?.consent);
        let in_use = agents.all.iter().filter_map(|agent| agent.consent.clone());
        in_use.chain(awaiting).collect()
    }

    fn find_agents(&self) -> Agents {
        let mut found = Agents::default();
        for place in self.folders.shared_places(&SHARED_PLACES) {
            let is_trusted = LazyCell::new(|| self.trusts(&place.folder));
            for path in agent_files(&place.path) {
                let file = place.beside(path);
                if *is_trusted {
                    found.add(&file.path, Agent::read_in_project(&file));
                } else {
                    found.awaiting_trust.push(file);
                }
            }
        }
        let Folders { config, home, .. } = &self.folders;
        let shared = SHARED_PLACES.map(|place| home.join(place));
        for place in chain([config.join("agents")], shared) {
            for path in agent_files(&place) {
                found.add(&path, Agent::read(&path));
            }
        }
        found
    }
}

fn agent_files(place: &Path) -> Vec<PathBuf> {
    let mut level = vec![place.to_owned()];
    let mut found = Vec::new();
    for _ in 0..MAX_DEPTH {
        level = level
            .iter()
            // Links may lead in a ring.
            .unique_by(|folder| folder.canonicalize().ok())
            .flat_map(|folder| files::entries(folder))
            .collect();
        level.retain(|path| !name_of(path).starts_with('.'));
        found.extend(level.extract_if(.., |path| path.is_file()));
    }
    found.retain(|path| {
        let name = name_of(path).to_lowercase();
        name.ends_with(".md") && name != "readme.md"
    });
    found
}
