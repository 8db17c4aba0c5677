//! `read_result`, by which a model pages through or searches a result that was cut.

use std::fmt::Write;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
use serde_json::{Value, json};

use super::{Builtin, Materials};
use crate::conversation::History;
use crate::json::Lenient;
use crate::llm::ToolSpec;
use crate::protocol::ToolCall;
use crate::text::prefix;
use crate::tools::{CallError, Effect, Outcome, Output, Situation, Tool};

pub const NAME: &str = "read_result";
const LARGEST_PAGE: usize = 20_000;
const SMALLEST_PAGE: usize = 200;
/// A page has a byte for every three tokens of the window, which makes it about a tenth of the window.
const TOKENS_PER_PAGE_BYTE: usize = 3;
/// Of a very long line, only this much on each side of a match is returned.
const AROUND_MATCH: usize = 300;

pub struct ReadResult {
    page_bytes: usize,
}

/// Some of a result, and the offset at which the rest starts.
struct Page {
    text: String,
    end: usize,
}

impl ReadResult {
    pub fn new(surroundings: &Materials) -> Self {
        let fitting = surroundings
            .window
            .map_or(LARGEST_PAGE, |tokens| tokens / TOKENS_PER_PAGE_BYTE);
        Self {
            page_bytes: fitting.clamp(SMALLEST_PAGE, LARGEST_PAGE),
        }
    }

    fn read(&self, arguments: &Value, history: &History) -> Result<String, String> {
        let id = arguments["id"].text();
        let whole = history
            .whole_result(id)
            .ok_or_else(|| format!("there is no result with the id {id}."))?
            .text();
        let offset = arguments["offset"].as_f64().unwrap_or(0.0) as usize;
        if offset > whole.len() {
            return Err(format!("the result has only {} bytes.", whole.len()));
        }
        let start = whole.floor_char_boundary(offset);
        let Page { text, end } = match arguments["find"].nonempty() {
            Some(words) => self.matching_lines(&whole, start, words)?,
            None => {
                let text = prefix(&whole[start..], self.page_bytes);
                Page {
                    text: text.into(),
                    end: start + text.len(),
                }
            }
        };
        if end < whole.len() {
            return Ok(format!("{text}\n[There is more: go on with offset {end}.]"));
        }
        Ok(text + "\n[End of the result.]")
    }

    fn matching_lines(&self, whole: &str, start: usize, words: &str) -> Result<Page, String> {
        let pattern = regex::RegexBuilder::new(&regex::escape(words))
            .case_insensitive(true)
            .build();
        let pattern = pattern.map_err(|error| error.to_string())?;
        let mut page = Page {
            text: String::new(),
            end: start,
        };
        while let Some(found) = pattern.find_at(whole, page.end) {
            if page.text.len() >= self.page_bytes {
                return Ok(page);
            }
            let earliest = whole
                .floor_char_boundary(found.start().saturating_sub(AROUND_MATCH))
                .max(page.end);
            let line_start = whole[earliest..found.start()]
                .rfind('\n')
                .map_or(earliest, |at| earliest + at + 1);
            let rest_of_line = prefix(&whole[found.end()..], AROUND_MATCH)
                .split('\n')
                .next()
                .unwrap_or_default();
            page.end = found.end() + rest_of_line.len();
            let _ = writeln!(
                page.text,
                "offset {line_start}: {}",
                &whole[line_start..page.end]
            );
        }
        let text = if page.text.is_empty() {
            "No line contains that.".into()
        } else {
            page.text
        };
        Ok(Page {
            text,
            end: whole.len(),
        })
    }
}

impl Builtin for ReadResult {
    fn name(&self) -> &'static str {
        NAME
    }

    fn is_of_use(&self, situation: Situation) -> bool {
        situation.has_cut_results
    }
}

impl Tool for ReadResult {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "id": {"type": "string", "description": "The tool call's id"},
            "find": {"type": "string", "description": "Return the lines that contain this"},
            "offset": {"type": "integer", "description": "The byte to start at"},
        });
        ToolSpec {
            name: NAME.into(),
            description: "Read on in a tool result that was cut, or search it.".into(),
            schema: json!({"type": "object", "properties": properties, "required": ["id"]}),
        }
    }

    fn effect(&self, _: &Value) -> Result<Effect, String> {
        Ok(Effect::None)
    }

    fn call(&self, call: &ToolCall, history: &History) -> LocalBoxFuture<'static, Outcome> {
        ready(
            self.read(&call.arguments, history)
                .map(Output::Text)
                .map_err(CallError::Impossible),
        )
        .boxed_local()
    }
}
