//! The tools that the host itself offers, each only while it is of use.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::conversation::history::History;
use crate::llm::ToolSpec;
use crate::mcp::catalog::{Catalog, Entry, RESERVED};
use crate::text::{Lenient, first_line, prefix, shorten};

const PAGE: usize = 20_000;
const MAX_FOUND: usize = 8;
const MAX_RESOURCE_LIST: usize = 4_000;

/// In the order of [`RESERVED`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum HostTool {
    ReadResource,
    ReadResult,
    FindTools,
}

impl HostTool {
    pub fn named(name: &str) -> Option<Self> {
        [Self::ReadResource, Self::ReadResult, Self::FindTools].into_iter().find(|tool| tool.name() == name)
    }

    pub fn name(self) -> &'static str {
        RESERVED[self as usize]
    }

    pub fn schema(self) -> Value {
        let text = |about: &str| json!({"type": "string", "description": about});
        let (properties, required) = match self {
            Self::ReadResource => (
                json!({"uri": text("With any {variable} filled in"), "server": text("Only where several have it")}),
                "uri",
            ),
            Self::ReadResult => {
                let offset = json!({"type": "integer", "description": "The byte to start at"});
                (
                    json!({"id": text("The tool call's id"), "find": text("Return the lines that contain this"), "offset": offset}),
                    "id",
                )
            }
            Self::FindTools => (json!({"query": text("A few words for what the tool should do")}), "query"),
        };
        json!({"type": "object", "properties": properties, "required": [required]})
    }

    pub fn spec(self, catalog: &Catalog) -> ToolSpec {
        let description = match self {
            Self::ReadResource => resource_list(catalog),
            Self::ReadResult => "Read on in a tool result that was cut, or search it.".into(),
            Self::FindTools => {
                "Search the many available tools by keywords. What is found can then be called.".into()
            }
        };
        ToolSpec { name: self.name().into(), description, schema: self.schema() }
    }
}

fn resource_list(catalog: &Catalog) -> String {
    // Templates first: one stands for many, and must not be crowded out.
    let mut resources: Vec<_> = catalog.resources().collect();
    resources.sort_by_key(|(_, resource)| !resource.is_template);
    let mut list = String::from("Read a resource by its URI:");
    for (listed, (server, resource)) in resources.iter().enumerate() {
        let about =
            if resource.description.is_empty() { &resource.name } else { first_line(&resource.description) };
        let line = format!("\n- {} ({}): {}", resource.uri, server.name(), shorten(about, 100));
        if list.len() + line.len() > MAX_RESOURCE_LIST {
            return format!("{list}\n- and {} more", resources.len() - listed);
        }
        list += &line;
    }
    list
}

/// The names that were found, and the result for the model.
pub(super) fn find_tools(catalog: &Catalog, query: &str) -> (Vec<String>, String) {
    let document = |entry: &Entry| {
        // The name counts twice: it is the best summary that a tool has.
        let mut text = format!(
            "{0} {0} {1} {2}",
            entry.tool.name,
            entry.server.name(),
            prefix(entry.tool.description(), 2_000)
        );
        for (name, parameter) in entry.tool.schema()["properties"].as_object().into_iter().flatten().take(100)
        {
            let _ = write!(text, " {name} {}", prefix(parameter["description"].text(), 300));
        }
        text
    };
    let ranked = crate::search::rank(catalog.tools.iter().map(document).collect(), query, MAX_FOUND);
    let found = || ranked.iter().map(|index| &catalog.tools[*index]);
    let lines: String = found()
        .map(|entry| format!("\n- {}: {}", entry.name, shorten(first_line(entry.tool.description()), 200)))
        .collect();
    let text = if lines.is_empty() {
        "No tool matches. Try other words.".into()
    } else {
        format!("You can now call:{lines}")
    };
    // The best match goes last, as the one to give way last.
    (found().rev().map(|entry| entry.name.clone()).collect(), text)
}

pub(super) fn read_result(
    history: &History,
    arguments: &Value,
    window: Option<usize>,
) -> Result<String, String> {
    let id = arguments["id"].text();
    let whole =
        history.whole_result(id).ok_or_else(|| format!("There is no result with the id {id}."))?.text();
    let offset = arguments["offset"].as_f64().unwrap_or(0.0) as usize;
    if offset > whole.len() {
        return Err(format!("The result has only {} bytes.", whole.len()));
    }
    let (start, page) =
        (whole.floor_char_boundary(offset), window.map_or(PAGE, |tokens| (tokens / 3).clamp(200, PAGE)));
    let (text, end) = match arguments["find"].nonempty() {
        Some(needle) => matching_lines(&whole, start, needle, page)?,
        None => {
            let text = prefix(&whole[start..], page);
            (text.to_owned(), start + text.len())
        }
    };
    Ok(if end < whole.len() {
        format!("{text}\n[There is more: go on with offset {end}.]")
    } else {
        text + "\n[End of the result.]"
    })
}

/// Of a very long line, only what surrounds each match. Returns where the search stopped.
fn matching_lines(whole: &str, mut at: usize, needle: &str, page: usize) -> Result<(String, usize), String> {
    const AROUND: usize = 300;
    let pattern = regex::RegexBuilder::new(&regex::escape(needle))
        .case_insensitive(true)
        .build()
        .map_err(|error| error.to_string())?;
    let mut lines = String::new();
    while let Some(found) = pattern.find_at(whole, at) {
        if lines.len() >= page {
            return Ok((lines, at));
        }
        let earliest = whole.floor_char_boundary(found.start().saturating_sub(AROUND)).max(at);
        let start =
            whole[earliest..found.start()].rfind('\n').map_or(earliest, |newline| earliest + newline + 1);
        at = found.end() + prefix(&whole[found.end()..], AROUND).split('\n').next().map_or(0, str::len);
        let _ = writeln!(lines, "offset {start}: {}", &whole[start..at]);
    }
    Ok((if lines.is_empty() { "No line contains that.".into() } else { lines }, whole.len()))
}
