//! What of a tool's definition is searched, and how much each part counts.

use crate::json::Lenient;
use crate::mcp::CatalogTool;
use crate::text::{Index, Weighting, first_sentence, prefix};

/// A long description is mostly a thorough one, so its length counts little against it.
const WEIGHTING: Weighting = Weighting {
    saturation: 2.0,
    length_penalty: 0.3,
};

pub fn build(tools: &[CatalogTool]) -> Index {
    Index::new(tools.iter().map(searchable_text).collect(), WEIGHTING)
}

/// The name and the first sentence count most, since they say what the tool is for. Its parameters count least.
fn searchable_text(entry: &CatalogTool) -> String {
    let (server, tool) = (entry.server.name(), &entry.definition);
    let description = prefix(tool.description(), 2_000);
    let (name, summary) = (&tool.name, first_sentence(description));
    let mut text = format!("{name} {name} {name} {server} {summary} {description} ").repeat(2);
    for (name, parameter) in tool.schema()["properties"].entries().take(100) {
        text.extend([" ", name, " ", prefix(parameter["description"].text(), 300)]);
    }
    text
}
