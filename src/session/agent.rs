//! A session that runs as one of the user's agents.

use std::sync::Arc;

use anyhow::Result;
use itertools::{Itertools, chain};

use super::Session;
use crate::config::{Agent, SystemTemplate, ToolNames};
use crate::conversation::{Conversation, Record};
use crate::mcp::CatalogTool;
use crate::protocol::Hint;
use crate::tools::{BUILTINS, Narrowing};

impl Session {
    pub fn agent(&self) -> Option<&Arc<Agent>> {
        self.narrowing.agent()
    }

    /// Takes the agent that the options name, or else the one that `conversation` has had, as its file is now.
    pub fn take_agent_for(&mut self, conversation: &Conversation) -> Result<()> {
        let recorded = conversation.history().agent().map(String::from);
        let name = self.options.agent.as_ref().or(recorded.as_ref());
        let agent = name
            .map(|name| self.config.get().agents().named(name))
            .transpose();
        let agent = agent.map_err(|error| match self.options.agent {
            Some(_) => error,
            None => Hint::ChooseAgent
                .after(error)
                .behind("this conversation ran as an agent, but ")
                .into(),
        })?;
        if let Some(name) = name
            .filter(|name| Some(*name) != recorded.as_ref())
            .cloned()
        {
            conversation.stage(Record::Agent { name });
        }
        self.narrowing = Narrowing::default().with(agent).into();
        Ok(())
    }

    /// The user's side of the system prompt. An agent's body takes the place of the template, and the rules stay.
    pub(super) fn template(&self) -> Result<SystemTemplate> {
        let mut template = self.config.get().system_template()?;
        if let Some(agent) = self.agent().filter(|agent| !agent.prompt.is_empty())
            && self.config.get().options.system_file.is_none()
        {
            template.written.clone_from(&agent.prompt);
        }
        Ok(template)
    }

    /// What an agent's file has that has no effect with today's servers, in words, if anything.
    pub fn ignored_in(&self, agent: &Agent) -> Option<String> {
        let catalog = self.hub.catalog();
        let ours = BUILTINS.map(|tool| ToolNames::of_host(tool.name()));
        let idle = agent
            .tools
            .idle(chain(catalog.tools.iter().map(CatalogTool::names), ours));
        let idle =
            (!idle.is_empty()).then(|| format!("tools that are not here ({})", idle.join(", ")));
        Some(chain(&agent.ignored, &idle).join(", ")).filter(|words| !words.is_empty())
    }

    pub fn name_what_is_ignored(&self, agent: &Agent) {
        if let Some(ignored) = self.ignored_in(agent) {
            self.reporter
                .warn(format!("Ignored in the agent {}: {ignored}.", agent.name));
        }
    }
}
