//! The forms in which models write calls as text.
//!
//! Each family of models has tags of its own around the same few bodies. So the tags are passed over
//! whatever they are, and only the bodies are told apart: a JSON object that holds the name, an XML element
//! with parameters, or a name followed by its arguments.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::lenient::Lenient;
use crate::llm::loose_json;
use crate::llm::wire::{RawCall, arguments_text};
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
/// A reply that is one block of code in another language is an answer.
pub const FENCE_LANGUAGES: [&str; 6] = ["", "json", "xml", "tool_call", "tool_code", "tool"];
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
        r#"^(?:<(?:｜DSML｜ ?)?parameter(?:=| name=)"?([^<>"]+)"?[^<>]*>|<arg_key>([^<>]+)</arg_key>[ \r\n]*<arg_value>)"#,
    )
});
/// A value may itself hold such a tag, so the one that ends it is followed by more markup.
static XML_VALUE_END: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(</(?:(?:｜DSML｜ ?)?parameter|arg_value)>)[ \t\r\n]*<(?:/|parameter|arg_key|｜DSML)")
});

/// The calls at the start of a text, and what follows them.
pub struct Parsed<'t> {
    pub calls: Vec<RawCall>,
    pub rest: &'t str,
}

/// `None` if the text does not start with a whole call, or with an empty list of them.
pub fn parse(text: &str) -> Option<Parsed<'_>> {
    let is_tagged = TAGS.iter().any(|tag| text.starts_with(tag));
    let mut rest = after_markup(text);
    let mut calls = read_body(&mut rest, is_tagged)?;
    loop {
        rest = rest.strip_prefix(')').unwrap_or(rest);
        let mut next = after_markup(rest);
        // Without a tag of its own, a word after a call is prose, and not the name of another.
        let markup = &rest[..rest.len() - next.len()];
        let is_prose = next.trim_start().starts_with(char::is_alphabetic)
            && !TAGS.iter().any(|tag| markup.contains(tag));
        match read_body(&mut next, is_tagged && !is_prose) {
            Some(more) => calls.extend(more),
            None => {
                let rest = after_closing_markup(rest);
                next = after_markup(after_remark(rest).filter(|_| is_tagged).unwrap_or_default());
                match read_body(&mut next, is_tagged) {
                    Some(more) => calls.extend(more),
                    None => return Some(Parsed { calls, rest }),
                }
            }
        }
        rest = next;
    }
}

/// The tagged call that follows a few plain words. Code or markup before it may be a result that the model
/// has made up, and a call that builds on that must not run.
fn after_remark(text: &str) -> Option<&str> {
    const LONGEST_REMARK: usize = 200;
    let at = text
        .find(['<', '[', '{', '`'])
        .filter(|at| *at <= LONGEST_REMARK)?;
    Some(&text[at..]).filter(|call| TAGS.iter().any(|tag| call.starts_with(tag)))
}

/// Whether a tagged call has its closing tag.
pub fn is_closed(text: &str) -> bool {
    ["</tool_call", "</function", "</invoke"]
        .iter()
        .any(|tag| text.contains(tag))
}

fn after_markup(text: &str) -> &str {
    &text[MARKUP.find(text).map_or(0, |markup| markup.end())..]
}

/// Stops before a tag that opens another call, so that a broken call is seen to be one.
fn after_closing_markup(text: &str) -> &str {
    let rest = after_markup(text);
    let markup = &text[..text.len() - rest.len()];
    let opens_another = |tag: &&str| {
        markup
            .rfind(tag)
            .filter(|at| !markup[*at..].contains("end"))
    };
    match TAGS.iter().filter_map(opens_another).max() {
        Some(at) if !rest.trim().is_empty() => &text[at..],
        _ => rest,
    }
}

fn read_body(text: &mut &str, is_tagged: bool) -> Option<Vec<RawCall>> {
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

fn call(name: &str, arguments: &Value) -> RawCall {
    RawCall {
        id: String::new(),
        name: name.trim().into(),
        arguments: arguments_text(arguments).into(),
    }
}

/// Only within a tag may a call leave out its arguments: `{"name": "time"}` alone is just JSON.
fn json_calls(value: &Value, is_tagged: bool) -> Option<Vec<RawCall>> {
    if let Some(items) = value.as_array() {
        let nested: Option<Vec<_>> = items
            .iter()
            .map(|item| json_calls(item, is_tagged))
            .collect();
        return Some(nested?.into_iter().flatten().collect());
    }
    if !value
        .as_object()?
        .keys()
        .all(|key| CALL_KEYS.contains(&key.as_str()))
    {
        return None;
    }
    let mut wrapped = ["tool_calls", "tool_call", "function"]
        .into_iter()
        .map(|key| &value[key]);
    if let Some(inner) = wrapped.find(|inner| inner.is_object() || inner.is_array()) {
        return json_calls(inner, is_tagged);
    }
    let name = NAME_KEYS.iter().find_map(|key| value[key].nonempty())?;
    let arguments = ARGUMENT_KEYS.iter().find_map(|key| value.get(key));
    Some(vec![call(
        name,
        arguments.or(is_tagged.then_some(&Value::Null))?,
    )])
}

fn read_xml_call(text: &mut &str) -> Option<RawCall> {
    let head = XML_CALL.captures(text)?;
    let name = head.get(1)?.as_str();
    *text = text[head.get(0)?.end()..].trim_start();
    let arguments = if text.starts_with('{') {
        loose_json::read_value(text)?
    } else {
        read_xml_parameters(text)?
    };
    Some(call(name, &arguments))
}

/// Every value is read as text. The tool's schema later says which are numbers or lists.
fn read_xml_parameters(text: &mut &str) -> Option<Value> {
    let mut arguments = Map::new();
    while let Some(head) = XML_PARAMETER.captures(text) {
        let name = head.get(1).or(head.get(2))?.as_str();
        let after_head = &text[head.get(0)?.end()..];
        let end = XML_VALUE_END.captures(after_head)?.get(1)?;
        // Qwen puts a line break on each side of the value.
        let value = &after_head[..end.start()];
        let value = value
            .strip_prefix('\n')
            .map_or(value, |inner| inner.strip_suffix('\n').unwrap_or(inner));
        arguments.insert(name.trim().into(), value.into());
        *text = after_head[end.end()..].trim_start();
    }
    // Without a closing tag, more parameters may have been cut off.
    (text.starts_with("</") && text.contains('>')).then_some(arguments.into())
}

/// Outside a tag, only Python's form counts: a word before a brace is too common in answers.
fn read_named_call(text: &mut &str, is_tagged: bool) -> Option<RawCall> {
    let length = text
        .find(|c: char| !c.is_ascii_alphanumeric() && !"_-.:".contains(c))
        .filter(|length| *length > 0)?;
    let (name, rest) = text.split_at(length);
    *text = rest;
    if text.starts_with('(') {
        return Some(call(name, &loose_json::read_keywords(text)?.into()));
    }
    if !is_tagged {
        return None;
    }
    let mut at_json = after_markup(text).trim_start();
    if at_json.starts_with('{') {
        let arguments = loose_json::read_value(&mut at_json)?;
        *text = at_json;
        return Some(call(name, &arguments));
    }
    *text = text.trim_start();
    Some(call(name, &read_xml_parameters(text)?))
}

fn read_python_list(text: &mut &str) -> Option<Vec<RawCall>> {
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
