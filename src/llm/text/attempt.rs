//! What looks like a call in a reply's text, and where it stands there. Whether it runs is decided in
//! [`super::verdict`].

use super::forms::{self, Parsed, TAGS, WrittenCall};
use super::{names, thinking};
use crate::llm::loose_json;
use crate::protocol::ToolSpec;
use crate::text::prefix;

/// Within this many bytes a call has named its tool, or shown that it is no call.
pub const HEAD: usize = 200;
/// What may stand between a tool's name and its arguments.
pub const NAME_ENDS: [char; 3] = [' ', ':', '\n'];

/// What chat templates put around a result, and models imitate.
pub const RESULT_TAGS: [&str; 2] = ["<tool_response>", "<tool_result>"];
/// What stands before the arguments in the ReAct style, which names its tool on another line.
pub const ACTION_INPUT: &str = "Action Input:";

/// A place at which a call may start.
#[derive(Clone, Copy)]
pub struct CallStart {
    pub at: usize,
    pub is_in_code: bool,
}

/// A stretch of a reply that is, or tries to be, a call.
#[derive(Debug, PartialEq)]
pub struct Attempt {
    pub at: usize,
    /// As it was written, without what follows it where its end is known.
    pub written: String,
    /// There are none if it cannot be read.
    pub calls: Vec<WrittenCall>,
    /// The offered tool that it names first.
    pub tool: Option<String>,
    pub standing: Standing,
    pub is_in_code: bool,
    /// Whether it is no call, but a result that the model has written itself.
    pub is_result: bool,
}

/// Where an attempt stands in its reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The reply holds nothing else.
    Alone,
    /// The reply is one block of code that holds nothing else.
    AloneInCode,
    /// It is tagged, and the reply ends with it.
    AfterRemark,
    /// It is tagged, and the reply starts with it. Small models go on with a result that they have made up.
    BeforeRamble,
    /// In the middle of a text, in code, or in thinking.
    Embedded,
    /// It is cut off or malformed, and nothing but a remark stands before it.
    Broken,
}

impl Attempt {
    /// A model that has no call to make may still write the tags.
    pub fn is_empty_list(&self) -> bool {
        forms::parse(&self.written).is_some_and(|parsed| parsed.calls.is_empty())
    }

    /// `None` if what stands at `start` is no call after all.
    pub fn read(text: &str, start: CallStart, tools: &[ToolSpec]) -> Option<Self> {
        let (before, written) = text.split_at(start.at);
        let written = written.trim();
        let is_apart = !start.is_in_code && stands_apart(before) && !thinking::is_open(before);
        let is_first = before.trim().is_empty();
        let is_tagged = forms::is_tagged(written);
        let is_in_code = start.is_in_code || written.starts_with("```");
        let is_bare_call = is_first && !is_in_code && has_usual_keys(written);
        let mut attempt = Self {
            at: start.at,
            written: String::new(),
            calls: Vec::new(),
            tool: None,
            standing: Standing::Embedded,
            is_in_code,
            is_result: false,
        };
        let Some(Parsed { calls, rest }) = forms::parse(written) else {
            if !is_in_code && RESULT_TAGS.iter().any(|tag| written.starts_with(tag)) {
                // A result that was made up is not sent back.
                attempt.written = "A tool's result".into();
                attempt.is_result = true;
                return Some(attempt);
            }
            attempt.written = forms::up_to_closing_tag(written).into();
            attempt.tool = named_tool(written, tools);
            if is_apart {
                attempt.standing = Standing::Broken;
            }
            return (is_bare_call || is_broken_call(before, written, tools)).then_some(attempt);
        };
        let tool = calls
            .iter()
            .find_map(|call| names::offered(&call.name, tools));
        if !is_tagged && tool.is_none() && !is_bare_call {
            return None;
        }
        let written = &written[..written.len() - rest.len()];
        attempt.standing = match rest.trim() {
            _ if !is_apart => Standing::Embedded,
            "" if calls.is_empty() => Standing::Broken,
            "" if is_first && written.starts_with("```") => Standing::AloneInCode,
            "" if is_first => Standing::Alone,
            "" if is_tagged => Standing::AfterRemark,
            _ if is_first && is_tagged && is_ramble(written, rest) => Standing::BeforeRamble,
            _ => Standing::Embedded,
        };
        attempt.written = written.trim_end().into();
        attempt.tool = tool.map(String::from);
        Some(Self { calls, ..attempt })
    }
}

/// Whether `written` has the usual keys of a call. A model that has made up a tool's name should hear of that.
fn has_usual_keys(written: &str) -> bool {
    let head = prefix(written, HEAD);
    head.contains("\"name\"") && head.contains("\"arguments\"")
}

/// Whether `rest` can be dropped, since it is certainly no part of `call` and holds no other call.
fn is_ramble(call: &str, rest: &str) -> bool {
    call.trim_end().ends_with('>')
        && rest.trim_start_matches(' ').starts_with(['\n', '<'])
        && !forms::has_markup_of_call(rest)
        && !thinking::is_closed_in(rest)
}

/// The first offered tool that the start of `written` names.
pub fn named_tool(written: &str, tools: &[ToolSpec]) -> Option<String> {
    let mut words = prefix(written, HEAD).split(|c: char| !is_name_character(c));
    let tool = words.find_map(|word| names::offered(word, tools));
    tool.map(String::from)
}

pub fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '-'
}

/// Whether text that does not parse is a call that was cut off or malformed.
fn is_broken_call(before: &str, written: &str, tools: &[ToolSpec]) -> bool {
    if before.trim_end().ends_with(ACTION_INPUT) || is_tool_as_tag(written, tools) {
        return true;
    }
    let head = prefix(written, HEAD);
    let names_tool = named_tool(written, tools).is_some();
    if let Some(after_tag) = TAGS.iter().find_map(|tag| head.strip_prefix(tag)) {
        let is_only_tag = !written.contains([' ', '\n']);
        let opens_body = after_tag
            .trim_start_matches(['>', '|', ' ', '\n'])
            .starts_with(['{', '[']);
        let has_structure = head.contains(['{', '=']) || head.contains("<arg_");
        return is_only_tag || opens_body || (names_tool && has_structure);
    }
    let after_name = written.trim_start_matches(is_name_character);
    if names::offered(&written[..written.len() - after_name.len()], tools).is_some() {
        return opens_arguments(after_name);
    }
    let is_json = written
        .trim_start_matches(['[', ' ', '\n'])
        .starts_with('{');
    // A tool's definition has parameters too, and a description beside them.
    let is_definition = loose_json::read_value(&mut { written })
        .is_some_and(|_| written.contains("\"description\""));
    let has_arguments =
        head.contains("\"arguments\"") || (head.contains("\"parameters\"") && !is_definition);
    is_json && names_tool && has_arguments
}

/// Whether `written` starts as `<tool argument=`.
pub fn is_tool_as_tag(written: &str, tools: &[ToolSpec]) -> bool {
    let inside = prefix(written, HEAD).strip_prefix('<').unwrap_or_default();
    let Some((name, rest)) = inside.split_once(' ') else {
        return false;
    };
    let argument = rest.split('=').next().unwrap_or_default();
    let has_it = |tool: &ToolSpec| tool.schema["properties"].get(argument).is_some();
    tools.iter().any(|tool| tool.name == name && has_it(tool))
}

/// Whether what follows a tool's name is an attempt at its arguments, and not a sentence or a signature.
pub fn opens_arguments(after_name: &str) -> bool {
    match after_name.strip_prefix('(') {
        Some(inside) => inside
            .trim_start_matches(is_name_character)
            .starts_with(['"', '\'', '{', '=']),
        None => after_name
            .trim_start_matches(NAME_ENDS)
            .starts_with(['{', '"']),
    }
}

/// Whether what follows `before` starts a line, or follows a sentence, rather than being a word in one.
pub fn stands_apart(before: &str) -> bool {
    let line = before.trim_end_matches(' ');
    let indentation = before.len() - line.len();
    if line.is_empty() || line.ends_with('\n') {
        // Four spaces make a block of code.
        return indentation < 4;
    }
    line.ends_with(['.', '!', '。', '…']) || (indentation == 0 && line.ends_with([':', '：']))
}
