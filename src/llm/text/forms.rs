//! The forms in which models write calls as text.
//!
//! Each family of models has tags of its own around the same few bodies. So the tags are passed over
//! whatever they are, and only the bodies are told apart: a JSON object that holds the name, an XML element
//! with parameters, or a name followed by its arguments.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use super::names;
use crate::json::Lenient;
use crate::llm::loose_json;
use crate::llm::wire::arguments_text;
use crate::text::pattern;

/// How a tagged call starts.
pub const TAGS: &[&str] = &[
    "<tool_call",
    "<tool_use>",
    "<tools>",
    "<TOOLCALL>",
    "<function=",
    "<function_call",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<start_function_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|python_start|>",
    "<|action_start|>",
    "<|START_ACTION|>",
    "<|channel|>commentary",
    "<|start|>assistant",
    "<｜tool",
    "<｜DSML｜",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
];
/// What stands in a block of code in another language is a program, and no call.
pub const FENCE_LANGUAGES: [&str; 8] = [
    "",
    "text",
    "plaintext",
    "json",
    "xml",
    "tool_call",
    "tool_code",
    "tool",
];
/// All the keys that a call in JSON may have. An object with any other, such as `description`, is not one.
pub const CALL_KEYS: [&str; 14] = [
    "name",
    "tool",
    "tool_name",
    "function",
    "arguments",
    "parameters",
    "args",
    "input",
    "params",
    "id",
    "tool_call_id",
    "type",
    "tool_calls",
    "tool_call",
];
const NAME_KEYS: &[&str] = CALL_KEYS.split_at(4).0;
const ARGUMENT_KEYS: [&str; 5] = ["arguments", "parameters", "args", "input", "params"];

/// Whatever may stand around and between the bodies of calls.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    let token = "<[|｜][^<>=\n]*>|<[a-z_]+\\|>";
    let alternatives = [
        token,
        "</?(?:[a-z]+:)?(?:tool_calls?|tool_use|tools|TOOLCALL|(?:start_|end_)?function_calls?)>",
        "</(?:function|invoke|｜DSML｜[ a-z_]+)>",
        r"\[(?:TOOL_CALLS|TOOL_REQUEST|END_TOOL_REQUEST|ARGS)\]|\[CALL_ID\][a-zA-Z0-9]+",
        "```[a-z_]*|functools|print\\(|call:|to=|[,;}]",
        // The words of Harmony's headers and of DeepSeek's.
        &format!("(?:assistant|commentary(?: json| code)?|json|function|code) ?(?:{token}|to=)"),
    ];
    pattern(&format!("^(?:[ \t\r\n]*(?:{}))*", alternatives.join("|")))
});
static XML_CALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^<(?:｜DSML｜ ?)?(?:function=|(?:invoke|function) name=)"?([^<>"]+)"?>"#)
});
static XML_PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^(?:<parameter=(?<qwen>[^<>]+)>|<(?:｜DSML｜ ?)?parameter name="(?<name>[^<>"]+)"(?: string="(?<is_string>true|false)")? ?>|<arg_key>(?<key>[^<>]+)</arg_key>[ \r\n]*<arg_value>)"#,
    )
});
/// Any tag that opens or closes a value. Nothing is escaped in these forms, so no value can hold one.
static XML_VALUE_TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern("<(?<end>/)?(?:(?:｜DSML｜ ?)?parameter|arg_key|arg_value)(?:>|[= ])")
});
static CLOSING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    pattern("</(?:[a-z]+:)?(?:tool_calls?|tool_use|TOOLCALL|function|invoke|｜DSML｜ ?invoke)>")
});

/// A call as it stands in a text.
#[derive(Clone, Debug, PartialEq)]
pub struct WrittenCall {
    pub name: String,
    /// An object, unless the model wrote something else in its place.
    pub arguments: Value,
    /// The arguments that were written in XML, where the text `1` and the number 1 look the same.
    pub untyped: Vec<String>,
}

impl WrittenCall {
    pub fn new(name: &str, arguments: Value) -> Self {
        Self {
            name: name.trim().into(),
            arguments,
            untyped: Vec::new(),
        }
    }

    /// Whether it has this name and these arguments, in whichever form they were written.
    pub fn is_like(&self, name: &str, arguments: &Value) -> bool {
        let plain = |arguments: &Value| -> BTreeMap<String, String> {
            let fields = loose_json::arguments(&arguments_text(arguments)).unwrap_or_default();
            let plain = |(name, value): (String, Value)| (name, value.to_plain());
            fields.into_iter().map(plain).collect()
        };
        names::bare_name(&self.name) == names::bare_name(name)
            && plain(&self.arguments) == plain(arguments)
    }
}

/// The calls at the start of a text, and what follows them.
pub struct Parsed<'t> {
    pub calls: Vec<WrittenCall>,
    pub rest: &'t str,
}

/// `None` if the text does not start with a whole call, or with an empty list of them.
pub fn parse(text: &str) -> Option<Parsed<'_>> {
    let mut rest = after_markup(text);
    let mut calls = read_body(&mut rest, is_tagged(text))?;
    loop {
        rest = rest.strip_prefix(')').unwrap_or(rest);
        let mut next = after_markup(rest);
        let markup = &rest[..rest.len() - next.len()];
        let opener = last_opening_tag(markup);
        // Once a call is closed, JSON with no tag of its own may be a result that the model has made up.
        let may_be_call =
            opener.is_some() || !markup.contains('>') || next.trim_start().starts_with('<');
        let after_calls = match opener {
            Some(at) if !next.trim().is_empty() => &rest[at..],
            _ => next,
        };
        let (Some(more), true) = (read_body(&mut next, opener.is_some()), may_be_call) else {
            let rest = after_calls;
            return Some(Parsed { calls, rest });
        };
        calls.extend(more);
        rest = next;
    }
}

/// Whether `text` starts with a call, to whichever tool.
pub fn is_written_call(text: &str) -> bool {
    is_tagged(text) || parse(text).is_some_and(|parsed| !parsed.calls.is_empty())
}

pub fn is_tagged(text: &str) -> bool {
    TAGS.iter().any(|tag| text.starts_with(tag))
}

/// The first key of the object that `text` starts with, once it is whole.
pub fn first_key(text: &str) -> Option<&str> {
    let inside = text.strip_prefix('{')?.trim_start();
    let key = inside.trim_start_matches(['"', '\'']);
    Some(&key[..key.find(|c: char| !c.is_alphanumeric() && c != '_')?])
}

/// Whether `text` holds any piece of a tagged call.
pub fn has_markup_of_call(text: &str) -> bool {
    TAGS.iter().any(|tag| text.contains(tag))
        || CLOSING_TAG.is_match(text)
        || XML_VALUE_TAG.is_match(text)
}

/// A call that cannot be read, without what follows its closing tag.
pub fn up_to_closing_tag(text: &str) -> &str {
    CLOSING_TAG
        .find(text)
        .map_or(text, |tag| &text[..tag.end()])
}

fn after_markup(text: &str) -> &str {
    &text[MARKUP.find(text).map_or(0, |markup| markup.end())..]
}

fn last_opening_tag(markup: &str) -> Option<usize> {
    let place_of = |tag: &&str| {
        markup
            .rfind(tag)
            .filter(|at| !markup[*at..].contains("end"))
    };
    TAGS.iter().filter_map(place_of).max()
}

fn read_body(text: &mut &str, is_tagged: bool) -> Option<Vec<WrittenCall>> {
    let start = text.trim_start();
    *text = start;
    if start.starts_with('<') {
        return Some(vec![read_xml_call(text)?]);
    }
    if !start.starts_with(['{', '[']) {
        return Some(vec![read_named_call(text, is_tagged)?]);
    }
    if let Some(json) = loose_json::read_value(text) {
        return json_calls(&json, is_tagged);
    }
    *text = start;
    read_python_list(text)
}

/// Every key has to be accounted for, since one that is not could be an argument.
///
/// Only within a tag may a call leave out its arguments: `{"name": "time"}` alone is just JSON.
fn json_calls(value: &Value, is_tagged: bool) -> Option<Vec<WrittenCall>> {
    if let Some(items) = value.as_array() {
        let nested = items.iter().map(|item| json_calls(item, is_tagged));
        return Some(nested.collect::<Option<Vec<_>>>()?.concat());
    }
    let mut fields = value.as_object()?.clone();
    fields.remove("tool_call_id");
    // An `id` is the call's own only in the APIs' shapes, which say their type. Elsewhere it may be an argument.
    if ["function", "tool_use", "tool_call"].contains(&value["type"].text()) {
        fields.remove("type");
        fields.retain(|key, value| key != "id" || !value.is_string());
    }
    let wrappers = ["tool_calls", "tool_call", "function"];
    let is_wrapped = |key: &&str| value[*key].is_object() || value[*key].is_array();
    if let Some(key) = wrappers.into_iter().find(is_wrapped) {
        return json_calls(&value[key], is_tagged).filter(|_| fields.len() == 1);
    }
    let name = NAME_KEYS.iter().find_map(|key| fields.remove(*key))?;
    let arguments = ARGUMENT_KEYS.iter().find_map(|key| fields.remove(*key));
    let arguments = arguments.or(is_tagged.then(|| Map::new().into()))?;
    let call = WrittenCall::new(name.nonempty()?, arguments);
    fields.is_empty().then(|| vec![call])
}

fn read_xml_call(text: &mut &str) -> Option<WrittenCall> {
    let head = XML_CALL.captures(text)?;
    let name = head.get(1)?.as_str();
    *text = text[head.get(0)?.end()..].trim_start();
    if text.starts_with('{') {
        return Some(WrittenCall::new(name, loose_json::read_value(text)?));
    }
    read_xml_parameters(name, text)
}

/// A value is read as text, unless its tag says otherwise. The tool's schema later says which are numbers or lists.
fn read_xml_parameters(tool: &str, text: &mut &str) -> Option<WrittenCall> {
    let mut arguments = Map::new();
    let mut untyped = Vec::new();
    while let Some(head) = XML_PARAMETER.captures(text) {
        let name = ["qwen", "name", "key"]
            .into_iter()
            .find_map(|group| head.name(group))?;
        let name = name.as_str().trim().trim_matches('"');
        let after_head = &text[head.get(0)?.end()..];
        let tag = XML_VALUE_TAG.captures(after_head)?;
        let end = tag.name("end").and(tag.get(0))?;
        let mut written = &after_head[..end.start()];
        if head.name("qwen").is_some() {
            written = without_line_breaks_around(written)?;
        }
        let value = match head.name("is_string").map(|flag| flag.as_str()) {
            Some("false") => loose_json::parse(written)?,
            Some(_) => written.into(),
            None => {
                untyped.push(name.into());
                written.into()
            }
        };
        if arguments.insert(name.into(), value).is_some() {
            return None;
        }
        *text = after_head[end.end()..].trim_start();
    }
    // Without the call's closing tag, more parameters may have been cut off.
    CLOSING_TAG.find(text).filter(|tag| tag.start() == 0)?;
    Some(WrittenCall {
        untyped,
        ..WrittenCall::new(tool, arguments.into())
    })
}

/// Qwen puts a line break on each side of a value. With one on a single side, there is no telling whose it is.
fn without_line_breaks_around(value: &str) -> Option<&str> {
    match (value.strip_prefix('\n'), value.ends_with('\n')) {
        (Some(rest), true) => Some(rest.strip_suffix('\n').unwrap_or(rest)),
        (None, false) => Some(value),
        _ => None,
    }
}

/// Outside a tag, only Python's form counts: a word before a brace is too common in answers.
fn read_named_call(text: &mut &str, is_tagged: bool) -> Option<WrittenCall> {
    let length = text
        .find(|c: char| !c.is_ascii_alphanumeric() && !"_-.:".contains(c))
        .filter(|length| *length > 0)?;
    let (name, rest) = text.split_at(length);
    *text = rest;
    if text.starts_with('(') {
        let arguments = loose_json::read_keywords(text)?;
        return Some(WrittenCall::new(name, arguments.into()));
    }
    if !is_tagged {
        return None;
    }
    let mut at_json = after_markup(text).trim_start();
    if at_json.starts_with('{') {
        let arguments = loose_json::read_value(&mut at_json)?;
        *text = at_json;
        return Some(WrittenCall::new(name, arguments));
    }
    *text = text.trim_start();
    read_xml_parameters(name, text)
}

fn read_python_list(text: &mut &str) -> Option<Vec<WrittenCall>> {
    *text = text.strip_prefix('[')?;
    let mut calls = Vec::new();
    loop {
        *text = text.trim_start_matches([',', ' ', '\n']);
        if let Some(rest) = text.strip_prefix(']') {
            *text = rest;
            return Some(calls);
        }
        calls.push(read_named_call(text, false)?);
    }
}
