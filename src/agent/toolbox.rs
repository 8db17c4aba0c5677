//! Which tools the model is offered.

use std::sync::Arc;

use super::Agent;
use super::approval::is_denied;
use super::compaction::tool_tokens;
use super::host_tools::HostTool;
use crate::config::profile::{MAX_DESCRIPTION, MAX_TOOLS};
use crate::llm::ToolSpec;
use crate::llm::schema::{self, Dialect};
use crate::mcp::catalog::{Catalog, Entry, RESERVED};
use crate::text::shorten;

#[derive(Default)]
pub(super) struct Toolbox {
    /// Whether `find_tools` stands in for the catalog.
    pub is_searching: bool,
    /// Adapting schemas is too slow to repeat for each request.
    cached: Option<(Arc<Catalog>, Inputs, Arc<[ToolSpec]>)>,
}

#[derive(PartialEq)]
struct Inputs {
    max_tools: usize,
    window: Option<usize>,
    found: Vec<String>,
    has_cut_results: bool,
}

impl Agent {
    pub(super) fn offered_tools(&mut self, catalog: &Arc<Catalog>) -> Arc<[ToolSpec]> {
        let history = self.conversation.history();
        let inputs = Inputs {
            max_tools: self.model.as_ref().map_or(MAX_TOOLS, |model| model.profile().max_tools),
            window: self.window(),
            found: history.found.clone(),
            has_cut_results: history.has_cut_results,
        };
        if let Some((known, same, tools)) = &self.toolbox.cached
            && Arc::ptr_eq(known, catalog)
            && *same == inputs
        {
            return tools.clone();
        }

        let spec = |entry: &Entry| ToolSpec {
            name: entry.name.clone(),
            description: shorten(entry.tool.description(), MAX_DESCRIPTION).into(),
            schema: schema::adapt(entry.tool.schema(), Dialect::Full),
        };
        let room = inputs.max_tools.saturating_sub(RESERVED.len()).max(1);
        let fits = |tools: &Vec<ToolSpec>| {
            inputs.window.is_none_or(|window| tools.len() < 2 || tool_tokens(tools) <= window / 2)
        };
        let is_few = catalog.tools.len() <= self.settings.options.max_tools.min(room);
        let all = is_few.then(|| catalog.tools.iter().map(spec).collect::<Vec<_>>()).filter(fits);
        self.toolbox.is_searching = all.is_none();
        let mut tools = all.unwrap_or_else(|| {
            // The tools that were found longest ago give way.
            let found = inputs.found.iter().skip(inputs.found.len().saturating_sub(room));
            let mut found: Vec<ToolSpec> =
                found.filter_map(|name| catalog.tool(name).ok()).map(spec).collect();
            while !fits(&found) {
                found.remove(0);
            }
            found
        });

        let ours = [
            (HostTool::FindTools, self.toolbox.is_searching),
            (HostTool::ReadResource, catalog.offers.iter().any(|(_, offer)| !offer.resources.is_empty())),
            (HostTool::ReadResult, inputs.has_cut_results),
        ];
        let ours = ours
            .into_iter()
            .filter(|(tool, is_of_use)| *is_of_use && !is_denied(&self.settings.options, &[tool.name()]));
        tools.extend(ours.map(|(tool, _)| tool.spec(catalog)));
        let tools: Arc<[ToolSpec]> = tools.into();
        self.toolbox.cached = Some((catalog.clone(), inputs, tools.clone()));
        tools
    }
}
