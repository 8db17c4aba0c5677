//! The tools that are left to a session which runs as an agent.

use std::cell::RefCell;
use std::sync::Arc;

use super::READ_RESOURCE;
use super::builtin::load_skill::LOAD_SKILL;
use crate::config::{Agent, ToolNames};
use crate::mcp::Catalog;

/// The agents that a session runs as. A helper has its parent's too, so that it can do no more than that.
#[derive(Default)]
pub struct Narrowing {
    agents: Vec<Arc<Agent>>,
    /// The latest whole catalog, and what is left of it. An offer is made again for each new catalog.
    latest: RefCell<Option<(Arc<Catalog>, Arc<Catalog>)>>,
}

impl Narrowing {
    pub fn with(&self, agent: Option<Arc<Agent>>) -> Self {
        Self {
            agents: self.agents.iter().cloned().chain(agent).collect(),
            latest: RefCell::default(),
        }
    }

    /// The one whose prompt and model count.
    pub fn agent(&self) -> Option<&Arc<Agent>> {
        self.agents.last()
    }

    pub fn applied_to(&self, whole: Arc<Catalog>) -> Arc<Catalog> {
        if self.agents.is_empty() {
            return whole;
        }
        let mut latest = self.latest.borrow_mut();
        latest.take_if(|(known, _)| !Arc::ptr_eq(known, &whole));
        let (_, narrowed) = latest.get_or_insert_with(|| {
            let narrowed = whole.narrowed(|tool| self.has(tool.names()));
            (whole, narrowed.into())
        });
        narrowed.clone()
    }

    pub fn has(&self, tool: ToolNames) -> bool {
        // The host's other tools reach nothing by themselves, so a list need not name them.
        let must_be_listed =
            tool.server.is_some() || [READ_RESOURCE, LOAD_SKILL].contains(&tool.own);
        self.agents.iter().all(|agent| match must_be_listed {
            true => agent.tools.has(tool),
            false => !agent.tools.refuses(tool),
        })
    }
}
