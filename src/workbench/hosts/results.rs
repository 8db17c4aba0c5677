//! What another host's model gets of a result.

use itertools::Itertools;
use serde_json::Value;

use super::{LongResult, OtherHost, StructuredContent};
use crate::json::Lenient;
use crate::mcp::ToolResult;

impl OtherHost {
    /// The text for the model, without the host's own words around it, and a sentence for each loss.
    pub fn result_for_model(&self, result: &ToolResult) -> (String, Vec<String>) {
        let mut losses = Vec::new();
        let text = result.blocks().map(|block| text_of(&block)).join("\n");
        let whole = match (
            result.structured(),
            self.structured_content,
            result.is_error(),
        ) {
            (None, ..) => text,
            (Some(_), StructuredContent::OnlyInError, true) => result.0.text().into(),
            (Some(_), StructuredContent::OnlyInError, false)
            | (Some(_), StructuredContent::AloneUnlessError, true) => {
                losses.push(format!("{self} leaves out the structuredContent."));
                text
            }
            (Some(structured), ..) => {
                if !text.is_empty() {
                    losses.push(format!(
                        "{self} sends the structuredContent in place of the text."
                    ));
                }
                structured.into()
            }
        };
        let (LongResult { over, start, end }, length) = (self.long_result, whole.chars().count());
        if length <= over {
            return (whole, losses);
        }
        losses.push(format!(
            "{self} cuts a result of over about {over} characters, and this has {length}."
        ));
        let start: String = whole.chars().take(start).collect();
        let end: String = whole.chars().skip(length - end).collect();
        (format!("{start}\n[…]\n{end}"), losses)
    }
}

fn text_of(block: &Value) -> String {
    let words = block["text"]
        .as_str()
        .or(block["resource"]["text"].as_str());
    let about = block["uri"].as_str().unwrap_or(block["mimeType"].text());
    words.map_or_else(
        || format!("[{} {about}]", block["type"].text()),
        String::from,
    )
}
