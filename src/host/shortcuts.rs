//! The commands that the user's own prompts and the skills make.

use crate::config::{Config, OwnPrompt};
use crate::mcp::Catalog;
use crate::tools::Skill;

/// Something that is run as `/NAME`, with any words after it.
pub enum Shortcut {
    Prompt(OwnPrompt),
    Skill(Skill),
}

impl Shortcut {
    /// All of them, less those whose name is in `taken`, is a server's prompt's, or is an earlier one's.
    pub fn all(config: &Config, catalog: &Catalog, taken: &[&str]) -> Vec<Self> {
        let prompts = config.own_prompts().into_iter().map(Self::Prompt);
        let skills = Skill::all(config, catalog).into_iter().map(Self::Skill);
        let served = catalog
            .prompts(taken)
            .into_iter()
            .map(|listed| listed.command);
        let mut names: std::collections::HashSet<String> = taken
            .iter()
            .map(|name| (*name).into())
            .chain(served)
            .collect();
        prompts
            .chain(skills)
            .filter(|shortcut| names.insert(shortcut.name().into()))
            .collect()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Prompt(prompt) => &prompt.name,
            Self::Skill(skill) => &skill.name,
        }
    }
}
