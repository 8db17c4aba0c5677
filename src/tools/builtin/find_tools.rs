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
use crate::text::suggestion;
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
        let server = arguments["server"].nonempty();
        let mut tools = context.executor.tools.clone();
        // A server that is still starting may have more than is remembered of it.
        if best(&tools.catalog, &queries, server)?.is_empty() {
            tools = context.executor.ready_for_all().await.tools;
        }
        let found = best(&tools.catalog, &queries, server)?;
        // Only the names: some APIs get this text outside the result, where a server's words could pass for the user's.
        let names = found.iter().map(|tool| &tool.name).join(", ");
        let mut text = match found[..] {
            [] => "No tool matches. Try other words.".into(),
            _ => format!("You can now call: {names}"),
        };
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
        let mut found = named(catalog, query);
        found.retain(is_wanted);
        if found.is_empty() {
            found.extend(catalog.search(query).filter(is_wanted).take(MAX_FOUND));
        }
        ranked.extend(found.into_iter().enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    let tools = ranked.into_iter().map(|(_, tool)| tool);
    Ok(tools.unique_by(|tool| &tool.name).collect())
}

/// The tools that `query` is the name of, or a list of names of. The model has been shown those, so they come alone.
fn named<'a>(catalog: &'a Catalog, query: &str) -> Vec<&'a CatalogTool> {
    let words = query.split([' ', ',']).filter(|word| !word.is_empty());
    let mut found = Vec::new();
    for word in words.clone() {
        // Tools may be called `search` and `issues`, and `search issues` still means neither.
        let is_prose = words.clone().count() > 1 && word.chars().all(char::is_lowercase);
        let exact = catalog.tool(word).into_iter();
        let tools = exact.chain(catalog.namesakes(word)).collect_vec();
        if is_prose || tools.is_empty() {
            return Vec::new();
        }
        found.extend(tools);
    }
    found
}
