//! What of a tool's definition is searched, and how much each part counts.

use std::fmt::Write;

use crate::json::Lenient;
use crate::mcp::ToolDefinition;
use crate::text::{Index, Weighting, first_sentence, prefix};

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

/// The name and the first sentence count most, since they say what the tool is for. Its parameters count least.
fn searchable_text(server: &str, tool: &ToolDefinition) -> String {
    let description = prefix(tool.description(), 2_000);
    let purpose = format!(
        "{0} {0} {0} {server} {1} {description} ",
        tool.name,
        first_sentence(description)
    );
    let mut text = purpose.repeat(2);
    for (name, parameter) in tool.schema()["properties"].entries().take(100) {
        let _ = write!(
            text,
            " {name} {}",
            prefix(parameter["description"].text(), 300)
        );
    }
    text
}
