//! `find_tools`, which stands in for a catalog that is too large to offer whole.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
use serde_json::{Value, json};

use super::{Builtin, Materials};
use crate::conversation::History;
use crate::json::Lenient;
use crate::llm::ToolSpec;
use crate::mcp::{Catalog, CatalogTool};
use crate::protocol::ToolCall;
use crate::text::{first_line, shorten, suggestion};
use crate::tools::{CallError, Effect, Outcome, Output, Situation, Tool};

pub const NAME: &str = "find_tools";
/// For each query.
const MAX_FOUND: usize = 8;
const MAX_QUERIES: usize = 12;

pub struct FindTools(Arc<Catalog>);

impl FindTools {
    pub fn new(surroundings: &Materials) -> Self {
        Self(surroundings.catalog.clone())
    }

    /// The best matches of each query, with every query's best first. With no query, the first of a server's tools.
    fn best(&self, queries: &[&str], server: Option<&str>) -> Vec<&CatalogTool> {
        let is_wanted = |tool: &&CatalogTool| server.is_none_or(|name| tool.server.name() == name);
        if queries.is_empty() {
            return self
                .0
                .tools
                .iter()
                .filter(is_wanted)
                .take(MAX_FOUND)
                .collect();
        }
        let mut ranked = Vec::new();
        for query in queries {
            // The model has been shown the names, so it may ask for one.
            let named = self.0.tool(query.trim()).into_iter();
            ranked.extend(
                named
                    .chain(self.0.search(query))
                    .filter(is_wanted)
                    .take(MAX_FOUND)
                    .enumerate(),
            );
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        let mut names = HashSet::new();
        ranked
            .into_iter()
            .map(|(_, tool)| tool)
            .filter(|tool| names.insert(&tool.name))
            .collect()
    }

    fn search(&self, arguments: &Value) -> Result<Output, String> {
        let queries = [&arguments["query"]]
            .into_iter()
            .chain(arguments["queries"].items());
        let queries: Vec<&str> = queries.filter_map(Lenient::nonempty).collect();
        let server = arguments["server"].nonempty();
        let servers = || self.0.offers.iter().map(|(server, _)| server.name());
        match server {
            _ if queries.len() > MAX_QUERIES => {
                return Err(format!("it takes at most {MAX_QUERIES} queries."));
            }
            None if queries.is_empty() => {
                return Err("it needs a query, queries or a server.".into());
            }
            Some(name) if servers().all(|known| known != name) => {
                return Err(format!(
                    "there is no server named {name}.{}",
                    suggestion(name, servers())
                ));
            }
            _ => {}
        }
        let found = self.best(&queries, server);
        let mut text = String::from(if found.is_empty() {
            "No tool matches. Try other words."
        } else {
            "You can now call:"
        });
        for tool in &found {
            let _ = write!(
                text,
                "\n- {}: {}",
                tool.name,
                shorten(first_line(tool.definition.description()), 200)
            );
        }
        if queries.is_empty() && found.len() == MAX_FOUND {
            text += "\nThe server may have more. Add a query to find them.";
        }
        // The tools that were found first give way first, so the best match goes last.
        Ok(Output::Found {
            tools: found.iter().rev().map(|tool| tool.name.clone()).collect(),
            text,
        })
    }
}

impl Builtin for FindTools {
    fn name(&self) -> &'static str {
        NAME
    }

    fn is_of_use(&self, situation: Situation) -> bool {
        situation.is_searching
    }
}

impl Tool for FindTools {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "query": {"type": "string", "description": "A tool's name, or a few words for what it should do"},
            "queries": {"type": "array", "items": {"type": "string"}, "description": "Several, one for each step of a task"},
            "server": {"type": "string", "description": "Search only this server's tools"},
        });
        ToolSpec {
            name: NAME.into(),
            description:
                "Search the many available tools by keywords. What is found can then be called."
                    .into(),
            schema: json!({"type": "object", "properties": properties}),
        }
    }

    fn effect(&self, _: &Value) -> Result<Effect, String> {
        Ok(Effect::None)
    }

    fn call(&self, call: &ToolCall, _: &History) -> LocalBoxFuture<'static, Outcome> {
        ready(self.search(&call.arguments).map_err(CallError::Impossible)).boxed_local()
    }
}
