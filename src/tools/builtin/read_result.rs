//! `read_result`, by which a model pages through or searches a result that was cut.

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::conversation::History;
use crate::json::Lenient;
use crate::protocol::ToolSpec;
use crate::text::prefix;
use crate::tools::context::CallContext;
use crate::tools::{Builtin, Outcome, Output, Situation, Tool, Toolset};

pub const READ_RESULT: &str = "read_result";
const LARGEST_PAGE: usize = 20_000;
const SMALLEST_PAGE: usize = 200;
/// A page has a byte for every three tokens of the window, which makes it about a tenth of the window.
const TOKENS_PER_PAGE_BYTE: usize = 3;
/// Of a very long line, only this much on each side of a match is returned.
const AROUND_MATCH: usize = 300;

pub struct ReadResult;

impl Builtin for ReadResult {
    fn name(&self) -> &'static str {
        READ_RESULT
    }

    fn is_of_use(&self, situation: Situation, _: &Toolset) -> bool {
        situation.has_cut_results
    }
}

#[async_trait(?Send)]
impl Tool for ReadResult {
    fn spec(&self, _: &Toolset) -> ToolSpec {
        let about = "Read on in a tool result that was cut, or search it.";
        let properties = json!({
            "id": {"type": "string", "description": "The tool call's id"},
            "find": {"type": "string", "description": "Return the lines that contain this"},
            "offset": {"type": "integer", "description": "The byte to start at"},
        });
        self.described(about, properties, &["id"])
    }

    async fn call(&self, arguments: &Value, context: &CallContext) -> Outcome {
        let window = context.executor.tools.window;
        let fitting = window.map_or(LARGEST_PAGE, |tokens| tokens / TOKENS_PER_PAGE_BYTE);
        let page_bytes = fitting.clamp(SMALLEST_PAGE, LARGEST_PAGE);
        let history = context.executor.conversation.history();
        Ok(Output::Text(read(arguments, page_bytes, &history)?))
    }
}

fn read(arguments: &Value, page_bytes: usize, history: &History) -> Result<String> {
    let id = arguments["id"].text();
    let Some(whole) = history.whole_result(id).map(|result| result.text()) else {
        bail!("there is no result with the id {id}.");
    };
    let offset = arguments["offset"].as_f64().unwrap_or(0.0) as usize;
    ensure!(
        offset <= whole.len(),
        "the result has only {} bytes.",
        whole.len()
    );
    let start = whole.floor_char_boundary(offset);
    let page = prefix(&whole[start..], page_bytes);
    let (text, end) = match arguments["find"].nonempty() {
        Some(words) => matching_lines(&whole, start, words, page_bytes)?,
        None => (page.into(), start + page.len()),
    };
    if end < whole.len() {
        return Ok(format!("{text}\n[There is more: go on with offset {end}.]"));
    }
    Ok(text + "\n[End of the result.]")
}

/// A page of the lines from `end` on that hold `words`, and the offset at which the rest starts.
fn matching_lines(
    whole: &str,
    mut end: usize,
    words: &str,
    page_bytes: usize,
) -> Result<(String, usize)> {
    let pattern = regex::Regex::new(&format!("(?i){}", regex::escape(words)))?;
    let mut page = String::new();
    while let Some(found) = pattern.find_at(whole, end) {
        if page.len() >= page_bytes {
            return Ok((page, end));
        }
        let earliest = whole
            .floor_char_boundary(found.start().saturating_sub(AROUND_MATCH))
            .max(end);
        let before = &whole[earliest..found.start()];
        let line_start = earliest + before.rfind('\n').map_or(0, |at| at + 1);
        let after = prefix(&whole[found.end()..], AROUND_MATCH);
        end = found.end() + after.find('\n').unwrap_or(after.len());
        page += &format!("offset {line_start}: {}\n", &whole[line_start..end]);
    }
    if page.is_empty() {
        page = "No line contains that.".into();
    }
    Ok((page, whole.len()))
}
