//! The commands that prompts and skills make.

use std::sync::Arc;

use itertools::Itertools;

use super::Chat;
use super::listing::signature;
use crate::config::OwnPrompt;
use crate::mcp::{CatalogPrompt, Server};
use crate::protocol::PromptArgument;
use crate::tools::Skill;

/// Something that the user runs by its name, with any words after it.
pub enum Shortcut {
    Served(CatalogPrompt),
    Prompt(OwnPrompt),
    Skill(Skill),
}

impl Shortcut {
    pub fn name(&self) -> &str {
        match self {
            Self::Served(prompt) => &prompt.command,
            Self::Prompt(prompt) => &prompt.name,
            Self::Skill(skill) => &skill.name,
        }
    }

    pub fn description(&self) -> String {
        match self {
            Self::Served(served) => served.prompt.description.clone(),
            Self::Prompt(prompt) => prompt.description(),
            Self::Skill(skill) => skill.description().into(),
        }
    }

    pub(super) fn server(&self) -> Option<&Arc<Server>> {
        match self {
            Self::Served(prompt) => Some(&prompt.server),
            Self::Prompt(_) => None,
            Self::Skill(skill) => skill.server(),
        }
    }

    /// None for one that takes a sentence.
    pub fn arguments(&self) -> Option<&[PromptArgument]> {
        match self {
            Self::Served(served) => Some(&served.prompt.arguments),
            Self::Prompt(_) | Self::Skill(_) => None,
        }
    }

    pub fn usage(&self) -> String {
        let arguments = self.arguments().unwrap_or_default().iter();
        signature(arguments.map(|argument| (&*argument.name, argument.required)))
    }
}

impl Chat {
    /// All of them, less those whose name is a command's or an earlier one's.
    pub fn shortcuts(&self) -> Vec<Shortcut> {
        let (tools, commands) = (self.session.tools(), &self.host.commands);
        let served = self.served_prompts().into_iter();
        let prompts = tools.config.own_prompts().into_iter().map(Shortcut::Prompt);
        let skills = Skill::all(&tools).into_iter().map(Shortcut::Skill);
        let all = served.chain(prompts).chain(skills);
        let free = all.filter(|shortcut| !commands.contains(&shortcut.name()));
        free.unique_by(|one| one.name().to_owned()).collect()
    }

    pub fn served_prompts(&self) -> Vec<Shortcut> {
        let prompts = self.host.hub.catalog().prompts(&self.host.commands);
        prompts.into_iter().map(Shortcut::Served).collect()
    }

    /// A server's prompt, by its name or as `SERVER:NAME`.
    pub fn served_prompt(&self, name: &str) -> Option<Shortcut> {
        let found = self.host.hub.catalog().prompt(name, &self.host.commands);
        found.map(Shortcut::Served)
    }
}
