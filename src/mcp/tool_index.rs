//! What of a tool's definition is searched, and how much each part counts.

use super::offer::ToolDefinition;
use crate::search::{Index, Weighting};
use crate::text::{first_sentence, prefix};

/// A long description is mostly a thorough one, so its length counts little against it.
const WEIGHTING: Weighting = Weighting {
    saturation: 2.0,
    length_penalty: 0.3,
};

/// Each tool comes with its server's name.
pub fn build<'a>(tools: impl Iterator<Item = (&'a str, &'a ToolDefinition)>) -> Index {
    Index::new(
        tools
            .map(|(server, tool)| searchable_text(server, tool))
            .collect(),
        WEIGHTING,
    )
}

/// The name counts three times and the first sentence twice, since they say what the tool is for.
fn searchable_text(server: &str, tool: &ToolDefinition) -> String {
    let description = prefix(tool.description(), 2_000);
    let properties = tool.schema()["properties"].as_object();
    let parameters: Vec<&str> = properties
        .into_iter()
        .flatten()
        .take(100)
        .map(|(name, _)| name.as_str())
        .collect();
    format!(
        "{0} {0} {0} {server} {1} {description} {2}",
        tool.name,
        first_sentence(description),
        parameters.join(" ")
    )
}
