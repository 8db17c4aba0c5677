//! `find_tools`, which stands in for a catalog that is too large to offer whole.

use std::fmt::Write;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
use serde_json::{Value, json};

use super::builtin_tool::{Builtin, Situation, Surroundings};
use crate::conversation::history::History;
use crate::llm::ToolSpec;
use crate::mcp::catalog::{Catalog, CatalogTool};
use crate::message::ToolCall;
use crate::text::{Lenient, first_line, prefix, shorten};
use crate::tools::outcome::{Outcome, Output};
use crate::tools::tool::{Effect, Tool};

pub const NAME: &str = "find_tools";
const MAX_FOUND: usize = 8;

pub struct FindTools(Arc<Catalog>);

impl FindTools {
    pub fn new(surroundings: &Surroundings) -> Self {
        Self(surroundings.catalog.clone())
    }

    fn search(&self, query: &str) -> Output {
        let tools = &self.0.tools;
        let ranked = crate::search::rank(
            tools.iter().map(searchable_text).collect(),
            query,
            MAX_FOUND,
        );
        let found: Vec<&CatalogTool> = ranked.iter().map(|index| &tools[*index]).collect();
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
        // The tools that were found first give way first, so the best match goes last.
        Output::Found {
            tools: found.iter().rev().map(|tool| tool.name.clone()).collect(),
            text,
        }
    }
}

fn searchable_text(tool: &CatalogTool) -> String {
    let definition = &tool.definition;
    // The name counts twice: it is the best summary that a tool has.
    let mut text = format!(
        "{0} {0} {1} {2}",
        definition.name,
        tool.server.name(),
        prefix(definition.description(), 2_000)
    );
    for (name, parameter) in definition.schema()["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .take(100)
    {
        let _ = write!(
            text,
            " {name} {}",
            prefix(parameter["description"].text(), 300)
        );
    }
    text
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
        let query =
            json!({"type": "string", "description": "A few words for what the tool should do"});
        ToolSpec {
            name: NAME.into(),
            description:
                "Search the many available tools by keywords. What is found can then be called."
                    .into(),
            schema: json!({"type": "object", "properties": {"query": query}, "required": ["query"]}),
        }
    }

    fn effect(&self, _: &Value) -> Result<Effect, String> {
        Ok(Effect::None)
    }

    fn call(&self, call: &ToolCall, _: &History) -> LocalBoxFuture<'static, Outcome> {
        ready(Ok(self.search(call.arguments["query"].text()))).boxed_local()
    }
}
