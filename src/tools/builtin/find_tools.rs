//! `find_tools`, which stands in for a catalog that is too large to offer whole.

use std::iter::once;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::conversation::Record;
use crate::json::Lenient;
use crate::mcp::{Catalog, CatalogTool};
use crate::protocol::{FIND_TOOLS, ToolSpec};
use crate::text::{first_line, shorten, suggestion};
use crate::tools::context::CallContext;
use crate::tools::{Builtin, Outcome, Output, Situation, Tool, Toolset};

/// For each query.
const MAX_FOUND: usize = 8;
const MAX_QUERIES: usize = 12;

pub struct FindTools;

impl Builtin for FindTools {
    fn name(&self) -> &'static str {
        FIND_TOOLS
    }

    fn is_of_use(&self, situation: Situation, _: &Toolset) -> bool {
        situation.is_searching
    }
}

#[async_trait(?Send)]
impl Tool for FindTools {
    fn spec(&self, _: &Toolset) -> ToolSpec {
        let about =
            "Search the many available tools by keywords. What is found can then be called.";
        let properties = json!({
            "query": {"type": "string", "description": "A tool's name, or a few words for what it should do"},
            "queries": {"type": "array", "items": {"type": "string"}, "description": "Several, one for each step of a task"},
            "server": {"type": "string", "description": "Search only this server's tools"},
        });
        self.described(about, properties, &[])
    }

    async fn call(&self, arguments: &Value, context: &CallContext) -> Outcome {
        let queries = once(&arguments["query"]).chain(arguments["queries"].items());
        let queries: Vec<&str> = queries.filter_map(Lenient::nonempty).collect();
        let catalog = &context.executor.tools.catalog;
        let found = best(catalog, &queries, arguments["server"].nonempty())?;
        let mut text = String::from(match found[..] {
            [] => "No tool matches. Try other words.",
            _ => "You can now call:",
        });
        for tool in &found {
            let about = shorten(first_line(tool.definition.description()), 200);
            text += &format!("\n- {}: {about}", tool.name);
        }
        if queries.is_empty() && found.len() == MAX_FOUND {
            text += "\nThe server may have more. Add a query to find them.";
        }
        // The tools that were found first give way first, so the best match goes last.
        let tools = found.iter().rev().map(|tool| tool.name.clone()).collect();
        context.executor.conversation.stage(Record::Found { tools });
        Ok(Output::Text(text))
    }
}

/// The best matches of each query, with every query's best first. With no query, the first of a server's tools.
fn best<'a>(
    catalog: &'a Catalog,
    queries: &[&str],
    server: Option<&str>,
) -> Result<Vec<&'a CatalogTool>> {
    ensure!(
        queries.len() <= MAX_QUERIES,
        "it takes at most {MAX_QUERIES} queries."
    );
    let servers = || catalog.servers().map(|server| server.name());
    if let Some(name) = server
        && !servers().contains(&name)
    {
        bail!(
            "there is no server named {name}.{}",
            suggestion(name, servers())
        );
    }
    let is_wanted = |tool: &&CatalogTool| server.is_none_or(|name| tool.server.name() == name);
    if queries.is_empty() {
        ensure!(server.is_some(), "it needs a query, queries or a server.");
        let tools = catalog.tools.iter().filter(is_wanted);
        return Ok(tools.take(MAX_FOUND).collect());
    }
    let mut ranked = Vec::new();
    for query in queries {
        // The model has been shown the names, and one that it asks for comes alone.
        let named = |name| {
            catalog
                .offered_as(name)
                .into_iter()
                .chain(catalog.namesakes(name))
                .filter(is_wanted)
                .collect_vec()
        };
        let words = query.split([' ', ',']).filter(|word| !word.is_empty());
        let by_name = words.map(named).collect_vec();
        if by_name.iter().any(Vec::is_empty) {
            let matches = catalog.search(query).into_iter().filter(is_wanted);
            ranked.extend(matches.take(MAX_FOUND).enumerate());
        } else {
            ranked.extend(by_name.concat().into_iter().enumerate());
        }
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let tools = ranked.into_iter().map(|(_, tool)| tool);
    Ok(tools.unique_by(|tool| &tool.name).collect())
}
