//! Deciding whether text that looks like a call is one, and holding it back until that is known.
//!
//! A reply is a call if it holds nothing else, or if it ends with a tagged call outside code. What stands
//! before such a call is a remark. A call in a code block, or in the middle of a text, is being quoted.

use super::code::{CodeTracker, Found, find_tag};
use super::forms::{self, CALL_KEYS, FENCE_LANGUAGES, Parsed, TAGS};
use super::names;
use crate::config::profile::CallStyle;
use crate::llm::wire::{RawCall, ToolSpec};
use crate::text::prefix;

/// Each start is parsed to the end of the reply, so this keeps the work linear.
const MAX_STARTS: usize = 16;
/// Within this many bytes a call has named its tool, or shown that it is no call.
const HEAD: usize = 200;

/// The calls that a reply holds as text.
#[derive(Debug, PartialEq)]
pub enum Written {
    Nothing,
    Calls(Vec<RawCall>),
    /// A call that is cut off or malformed, as it was written.
    Unreadable(String),
}

/// Takes a stream of text, and passes on all that cannot be part of a call.
pub struct CallFilter<'a> {
    tools: &'a [ToolSpec],
    style: CallStyle,
    text: String,
    released: usize,
    /// How far tags have been searched for.
    searched: usize,
    /// Whether the reply's first characters have shown if it may be a call without a tag.
    is_opening_known: bool,
    /// The places at which a call may start.
    starts: Vec<usize>,
    code: CodeTracker,
}

impl<'a> CallFilter<'a> {
    pub fn new(tools: &'a [ToolSpec], style: CallStyle) -> Self {
        Self {
            tools,
            style,
            text: String::new(),
            released: 0,
            searched: 0,
            is_opening_known: false,
            starts: Vec::new(),
            code: CodeTracker::default(),
        }
    }

    /// Takes more text, and returns what can now be shown.
    pub fn push(&mut self, more: &str) -> &str {
        self.text.push_str(more);
        let safe = if self.tools.is_empty() {
            self.text.len()
        } else {
            self.search()
        };
        let start = self.released;
        self.released = safe.max(start);
        &self.text[start..self.released]
    }

    /// Whether the text that comes now is being held back as part of a call.
    pub fn is_holding_call(&self) -> bool {
        !self.starts.is_empty()
    }

    /// Returns the text without its calls, the end of that text that is not yet shown, and the calls.
    pub fn finish(&mut self) -> (String, String, Written) {
        let found = self
            .starts
            .iter()
            .find_map(|start| Some((*start, self.read_at(*start)?)));
        let (end, written) = found.unwrap_or((self.text.len(), Written::Nothing));
        let mut text = std::mem::take(&mut self.text);
        text.truncate(end.max(self.released));
        let unshown = text[self.released..].to_owned();
        (text, unshown, written)
    }

    /// Notes where calls may start, and returns how much of the text is certainly not one.
    fn search(&mut self) -> usize {
        if !self.is_opening_known {
            match self.opens_like_call(self.text.trim_start()) {
                None if self.text.len() < HEAD => return 0,
                Some(true) => self.starts.push(0),
                _ => {}
            }
            self.is_opening_known = true;
        }
        while self.starts.len() < MAX_STARTS {
            match find_tag(&self.text, self.searched, TAGS) {
                Found::Tag { at, tag } => {
                    let before = &self.text[..at];
                    if stands_apart(before) && !self.code.is_in_code(before) {
                        self.starts.push(at);
                    }
                    self.searched = at + tag.len();
                }
                Found::NoneBefore(end) => {
                    self.searched = end;
                    break;
                }
            }
        }
        self.starts.first().copied().unwrap_or(self.searched)
    }

    /// Whether a reply that starts so may be a call with no tag before it. `None` means too early to say.
    fn opens_like_call(&self, opening: &str) -> Option<bool> {
        let mut rest = opening;
        if "```".starts_with(rest) {
            return None;
        }
        if let Some(fenced) = rest.strip_prefix("```") {
            let (language, code) = fenced.split_once('\n')?;
            if !FENCE_LANGUAGES.contains(&language.trim()) {
                return Some(false);
            }
            rest = code.trim_start();
            if rest.starts_with('<') {
                return Some(true);
            }
        }
        for lead in ["functools", "print("] {
            if lead.starts_with(rest) {
                return None;
            }
            rest = rest.strip_prefix(lead).unwrap_or(rest);
        }
        rest = rest.trim_start_matches('[').trim_start();
        let is_object = rest.starts_with('{');
        if is_object {
            rest = rest[1..].trim_start().trim_start_matches(['"', '\'']);
        }
        let (word, after) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && !"_-.".contains(c))?);
        Some(if is_object {
            CALL_KEYS.contains(&word)
        } else {
            after.starts_with('(') && self.offers(word)
        })
    }

    fn offers(&self, name: &str) -> bool {
        names::offered(name, self.tools).is_some()
    }

    fn read_at(&self, start: usize) -> Option<Written> {
        let written = self.text[start..].trim();
        let is_tagged = TAGS.iter().any(|tag| written.starts_with(tag));
        let Some(Parsed { calls, rest }) = forms::parse(written) else {
            return self
                .is_broken_call(written)
                .then(|| Written::Unreadable(written.into()));
        };
        if self.is_broken_call(rest.trim()) {
            return Some(Written::Unreadable(written.into()));
        }
        // Small models go on after their call, often with a result that they have made up.
        let may_ramble = is_tagged
            && self.text[..start].trim().is_empty()
            && rest.trim_start_matches(' ').starts_with(['\n', '<']);
        if !rest.trim().is_empty() && !may_ramble {
            return None;
        }
        // A model that was asked for this very tag has meant a call, and should hear that the name is wrong.
        let was_asked_for = is_tagged && self.style == CallStyle::Text;
        if calls.is_empty() {
            return is_tagged.then(|| Written::Unreadable(written.into()));
        }
        (was_asked_for || calls.iter().any(|call| self.offers(&call.name)))
            .then_some(Written::Calls(calls))
    }

    /// Whether text that does not parse is a call that was cut off or malformed, with nothing after it.
    fn is_broken_call(&self, written: &str) -> bool {
        let head = prefix(written, HEAD);
        let names_tool = head
            .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .any(|word| self.offers(word));
        if TAGS.iter().any(|tag| written.starts_with(tag)) {
            let has_text_after =
                written.contains("</") && !written.ends_with('>') && forms::is_closed(written);
            let is_only_tag =
                !written.contains([' ', '\n']) || written.len() < 40 && written.contains('{');
            return (names_tool || is_only_tag) && !has_text_after;
        }
        let is_json = written
            .trim_start_matches(['[', ' ', '\n'])
            .starts_with('{');
        let has_arguments = ["\"arguments\"", "\"parameters\""]
            .iter()
            .any(|key| head.contains(key));
        is_json
            && names_tool
            && has_arguments
            && crate::llm::loose_json::read_value(&mut { written }).is_none()
    }
}

/// Whether a tag after `before` starts a line, or follows a sentence, rather than being a word in one.
fn stands_apart(before: &str) -> bool {
    let line = before.trim_end_matches(' ');
    let indentation = before.len() - line.len();
    if line.is_empty() || line.ends_with('\n') {
        // Four spaces make a block of code.
        return indentation < 4;
    }
    line.ends_with(['.', '!', '。', '…']) || (indentation == 0 && line.ends_with([':', '：']))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    /// Each calls `echo` with the text `a b`.
    const CALLS: [&str; 28] = [
        r#"<tool_call>{"name": "echo", "arguments": {"text": "a b"}}</tool_call>"#,
        r#" <tool_call>[{"name": "echo", "arguments": {"text": "a b"}}]</tool_call>"#,
        r#"<tool_call>{"arguments": "{\"text\": \"a b\"}", "name": "echo"}"#,
        "<tool_call>{'name': 'echo', 'arguments': {'text': 'a b'}}</tool_call>\n<tool_response>12</tool_response>",
        r#"{"name": "echo", "parameters": {"text": "a b"}}"#,
        r#"{"tool_calls": [{"id": "1", "type": "function", "function": {"name": "echo", "arguments": {"text": "a b"}}}]}"#,
        "```json\n{\"name\": \"echo\", \"arguments\": {\"text\": \"a b\"}}\n```",
        "<tool_call>\n<function=echo>\n<parameter=text>\na b\n</parameter>\n</function>\n</tool_call>",
        r#"<function=echo>{"text": "a b"}</function>"#,
        r#"<minimax:tool_call><invoke name="echo"><parameter name="text">a b</parameter></invoke></minimax:tool_call>"#,
        r#"<｜DSML｜function_calls><｜DSML｜invoke name="echo"><｜DSML｜parameter name="text" string="true">a b</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜function_calls>"#,
        "<tool_call>echo\n<arg_key>text</arg_key>\n<arg_value>a b</arg_value>\n</tool_call>",
        r#"[TOOL_CALLS] [{"name": "echo", "arguments": {"text": "a b"}}]"#,
        r#"[TOOL_CALLS]echo[CALL_ID]abc123[ARGS]{"text": "a b"}"#,
        r#"<|python_tag|>{"type": "function", "name": "echo", "parameters": {"text": "a b"}}<|eom_id|>"#,
        r#"<|tool_calls_section_begin|><|tool_call_begin|>functions.echo:0<|tool_call_argument_begin|>{"text": "a b"}<|tool_call_end|><|tool_calls_section_end|>"#,
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>echo\n```json\n{\"text\": \"a b\"}\n```<｜tool▁call▁end｜>",
        r#"<|start|>assistant<|channel|>commentary to=functions.echo <|constrain|>json<|message|>{"text": "a b"}<|call|>"#,
        r#"<|tool_call>call:echo{text:<|"|>a b<|"|>}<tool_call|>"#,
        r#"functools[{"name": "echo", "arguments": {"text": "a b"}}]"#,
        "[echo(text='a b')]",
        r#"<tool_call>{"name": "echo", "arguments": {"text": "a b"}}}</tool_call>"#,
        r#"<|python_start|>[echo(text="a b")]<|python_end|>"#,
        r#"<|python_tag|>echo.call(text="a b")"#,
        r#"<|action_start|><|plugin|>{"name": "echo", "parameters": {"text": "a b"}}<|action_end|>"#,
        r#"<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "echo", "parameters": {"text": "a b"}}]<|END_ACTION|>"#,
        r#"<|start|>assistant to=functions.echo<|channel|>commentary json<|message|>{"text": "a b"}<|call|>"#,
        "```tool_code\nprint(default_api.echo(text=\"a b\"))\n```",
    ];
    const TEXTS: [&str; 11] = [
        "So:\n\n```\n<tool_call>{\"name\": \"echo\", \"arguments\": {}}</tool_call>\n```",
        "So:\n\n    <tool_call>{\"name\": \"echo\", \"arguments\": {}}</tool_call>",
        "So:\n<tool_call>{\"name\": \"echo\", \"arguments\": {}}</tool_call>\nThat is all.",
        "So:\n<tool_call>{\"name\": \"echo\", \"arguments\": {...}}</tool_call>\nThat is all.",
        r#"Write <tool_call>{"name": "echo", "arguments": {}}</tool_call>"#,
        r#"<tool_call>{"name": "echo", "arguments": {}}</tool_call> is how it looks."#,
        r#"<tool_call>{"name": "other", "arguments": {}}</tool_call>"#,
        r#"{"name": "echo", "description": "A tool.", "parameters": {"type": "object"}}"#,
        r#"{"name": "echo"}"#,
        "```python\necho(text='a')\n```",
        "echo(text='a') repeats its text. [1] < 2",
    ];

    fn read(text: &str, piece_length: usize) -> (String, Written) {
        let tools = [ToolSpec {
            name: "echo".into(),
            description: String::new(),
            schema: Value::Null,
        }];
        let mut filter = CallFilter::new(&tools, CallStyle::Native);
        let characters: Vec<char> = text.chars().collect();
        let shown: String = characters
            .chunks(piece_length)
            .map(|piece| filter.push(&String::from_iter(piece)).to_owned())
            .collect();
        let (text, unshown, written) = filter.finish();
        assert_eq!(shown + &unshown, text);
        (text, written)
    }

    #[test]
    fn every_form_is_a_call_and_none_of_it_is_shown() {
        for (text, piece_length) in CALLS
            .into_iter()
            .flat_map(|text| [(text, 1), (text, 7), (text, 500)])
        {
            let (shown, Written::Calls(calls)) = read(text, piece_length) else {
                panic!("no call in {text}")
            };
            assert_eq!(shown.trim(), "", "{text}");
            assert!(calls[0].name.contains("echo") && calls.len() == 1, "{text}");
            assert_eq!(
                json!(crate::llm::loose_json::arguments(&calls[0].arguments)),
                json!({"Ok": [{"text": "a b"}]})
            );
        }
    }

    #[test]
    fn a_quoted_call_stays_text() {
        for (text, piece_length) in TEXTS.into_iter().flat_map(|text| [(text, 1), (text, 500)]) {
            assert_eq!(read(text, piece_length), (text.into(), Written::Nothing));
        }
    }

    #[test]
    fn a_remark_may_come_before_several_calls() {
        let (shown, written) = read(&format!("Let me look.\n{}\n{}", CALLS[0], CALLS[7]), 3);
        assert_eq!(shown, "Let me look.\n");
        assert!(matches!(written, Written::Calls(calls) if calls.len() == 2));
    }

    #[test]
    fn words_between_two_calls_lose_neither() {
        for words in [" and ", "\nAnd then:\n"] {
            let (_, written) = read(&[CALLS[0], words, CALLS[0]].concat(), 3);
            let Written::Calls(calls) = written else {
                panic!("{written:?}")
            };
            assert!(calls.iter().map(|call| &call.name).eq(["echo", "echo"]));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_call_cut_within_its_arguments_never_runs(case in 0..CALLS.len(), cut: prop::sample::Index) {
            let text = CALLS[case];
            let cut = text.floor_char_boundary(cut.index(text.find("a b").unwrap() + 3));
            prop_assert!(!matches!(read(&text[..cut], 5).1, Written::Calls(_)), "{}", &text[..cut]);
        }

        #[test]
        fn text_without_a_call_comes_through_whole(text in "[a-z<>\\[\\]{}`\"|(é \n]{0,60}", piece_length in 1..9_usize) {
            prop_assert_eq!(read(&text, piece_length), (text.clone(), Written::Nothing));
        }
    }
}
