//! Finding where a call may start in a stream of text, and holding the text back from there.
//!
//! What follows a call that did not run is often a result that the model has made up, so it is held too.

use super::attempt::{
    ACTION_INPUT, Attempt, CallStart, HEAD, NAME_ENDS, RESULT_TAGS, is_name_character,
    is_tool_as_tag, named_tool, opens_arguments, stands_apart,
};
use super::code::CodeTracker;
use super::forms::{self, CALL_KEYS, FENCE_LANGUAGES, TAGS};
use super::names;
use crate::protocol::ToolSpec;
use crate::text::prefix;

/// Each start is parsed to the end of the reply, so this keeps the work linear.
const MAX_STARTS: usize = 64;

/// Takes a stream of text, and passes on all that cannot be part of a call.
pub struct CallFilter<'a> {
    tools: &'a [ToolSpec],
    text: String,
    released: usize,
    /// How far starts have been searched for.
    searched: usize,
    /// Whether the reply's first characters have shown if it may be a call without a tag.
    is_opening_known: bool,
    starts: Vec<CallStart>,
    code: CodeTracker,
}

/// A whole reply, once no more of it will come.
pub struct Filtered {
    pub text: String,
    /// How much of the text has been passed on.
    pub released: usize,
    pub attempts: Vec<Attempt>,
}

/// Whether more text may still come.
#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    Streaming,
    Ended,
}

impl<'a> CallFilter<'a> {
    pub fn new(tools: &'a [ToolSpec]) -> Self {
        Self {
            tools,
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
        let safe = self.search(Arrival::Streaming);
        let start = self.released;
        self.released = safe.max(start);
        &self.text[start..self.released]
    }

    /// Whether the text that comes now is being held back as part of a call.
    pub fn is_holding_call(&self) -> bool {
        !self.starts.is_empty()
    }

    pub fn finish(&mut self) -> Filtered {
        self.search(Arrival::Ended);
        let mut attempts: Vec<Attempt> = Vec::new();
        for start in &self.starts {
            let is_inside = |last: &Attempt| start.at < last.at + last.written.len();
            if !attempts.last().is_some_and(is_inside) {
                attempts.extend(Attempt::read(&self.text, *start, self.tools));
            }
        }
        Filtered {
            attempts,
            text: std::mem::take(&mut self.text),
            released: self.released,
        }
    }

    /// Notes where calls may start, and returns how much of the text is certainly not one.
    fn search(&mut self, flow: Arrival) -> usize {
        if self.tools.is_empty() {
            return self.text.len();
        }
        if !self.is_opening_known {
            match self.opens_like_call(self.text.trim_start()) {
                None if flow == Arrival::Streaming && self.text.len() < HEAD => return 0,
                Some(true) => self.starts.push(CallStart {
                    at: 0,
                    is_in_code: false,
                }),
                _ => {}
            }
            self.is_opening_known = true;
        }
        while self.starts.len() < MAX_STARTS {
            let Some(offset) = self.text[self.searched..].find(['<', '[', '{', '(']) else {
                self.searched = self.text.len();
                break;
            };
            let mark = self.searched + offset;
            let is_in_code = self.code.is_in_code(&self.text[..mark]);
            let is_whole = flow == Arrival::Ended || self.text.len() - mark >= HEAD;
            match self.start_at(mark, is_in_code) {
                Place::Start(at) if self.text[..at].ends_with("```python\n") => {
                    self.starts.push(CallStart { at, is_in_code })
                }
                _ if self.code.is_in_program() => {}
                Place::Start(at) => self.starts.push(CallStart { at, is_in_code }),
                Place::TooEarly if !is_whole => {
                    self.searched = mark;
                    break;
                }
                Place::TooEarly | Place::Text => {}
            }
            self.searched = mark + 1;
        }
        self.starts.first().map_or(self.searched, |start| start.at)
    }

    /// What the bracket at `mark` is.
    fn start_at(&self, mark: usize, is_in_code: bool) -> Place {
        let (before, rest) = self.text.split_at(mark);
        if rest.starts_with('(') {
            return self.start_of_name(before).map_or(Place::Text, Place::Start);
        }
        let if_named = || match named_tool(rest, self.tools) {
            Some(_) => Place::Start(mark),
            None => Place::TooEarly,
        };
        if forms::is_tagged(rest) {
            let is_apart = !is_in_code && stands_apart(before);
            return if is_apart {
                Place::Start(mark)
            } else {
                if_named()
            };
        }
        let is_result = RESULT_TAGS.iter().any(|tag| rest.starts_with(tag));
        if is_result
            || is_tool_as_tag(rest, self.tools)
            || before.trim_end().ends_with(ACTION_INPUT)
        {
            return Place::Start(mark);
        }
        let is_unfinished_tag =
            rest.starts_with('<') && !prefix(rest, HEAD).contains(['>', '=', '\n']);
        if is_unfinished_tag || TAGS.iter().any(|tag| tag.starts_with(rest)) {
            return Place::TooEarly;
        }
        // The value of a key is part of something else, such as a JSON-RPC message.
        if !rest.starts_with('{') || before.trim_end().ends_with("\":") {
            return Place::Text;
        }
        if let Some(at) = self.start_of_name(before.trim_end_matches(NAME_ENDS)) {
            return Place::Start(at);
        }
        match forms::first_key(rest) {
            None => Place::TooEarly,
            Some("arguments") => Place::Start(mark),
            Some(key) if CALL_KEYS.contains(&key) => if_named(),
            Some(_) => Place::Text,
        }
    }

    /// Where a tool's name starts, if `before` ends with one that starts a line. Within a line, it is a mention.
    fn start_of_name(&self, before: &str) -> Option<usize> {
        let lead = before.trim_end_matches(is_name_character);
        let line = lead.trim_end_matches('[');
        let starts_line = line.is_empty() || line.ends_with('\n');
        (starts_line && self.offers(&before[lead.len()..])).then_some(lead.len())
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
        if is_object || !self.offers(word) {
            return Some(is_object && CALL_KEYS.contains(&word));
        }
        let has_more = !after.trim_start_matches(NAME_ENDS).is_empty();
        has_more.then(|| after.starts_with('(') || opens_arguments(after))
    }

    fn offers(&self, name: &str) -> bool {
        names::offered(name, self.tools).is_some()
    }
}

/// What a place in a growing text is.
enum Place {
    /// A call may start at this offset.
    Start(usize),
    TooEarly,
    Text,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::llm::loose_json;
    use crate::llm::text::attempt::Standing;
    use crate::llm::wire::arguments_text;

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
    /// None of these may run as it stands.
    const EMBEDDED: [&str; 16] = [
        "So:\n```python\necho(text='a')\n```\nIt gives 4.",
        "So:\n```JSON\n{\"name\": \"echo\", \"arguments\": {}}\n```",
        "<tool_response>4</tool_response>\nIt gives 4.",
        "Action: echo\nAction Input: {\"text\": \"a\"}\nObservation: 4",
        "<tool_call>{\"name\": \"echo\"}</tool_call>\nNo, better not.\n</think>\nI will not.",
        "So:\n\n```\n<tool_call>{\"name\": \"echo\", \"arguments\": {}}</tool_call>\n```",
        "So:\n\n    <tool_call>{\"name\": \"echo\", \"arguments\": {}}</tool_call>",
        "So:\n<tool_call>{\"name\": \"echo\", \"arguments\": {}}</tool_call>\nThat is all.",
        r#"Write <tool_call>{"name": "echo", "arguments": {}}</tool_call>"#,
        r#"<tool_call>{"name": "echo", "arguments": {}}</tool_call> is how it looks."#,
        "So:\n```json\n{\"name\": \"echo\", \"arguments\": {}}\n```\nIt gives 4.",
        "So:\necho(text='a')\nIt gives 4.",
        "echo(text='a') repeats its text. [1] < 2",
        "So: <think>Not this.\n<tool_call>{\"name\": \"echo\"}</tool_call>",
        "<tool_call>{\"name\": \"echo\"}</tool_call>\nOr else:\n<tool_call>{\"name\": \"echo\"}</tool_call>",
        "[TOOL_CALLS]echo[ARGS]{\"n\": 1},\n\"text\": \"a\"}",
    ];
    const BROKEN: [&str; 10] = [
        r#"echo {"text": "a"}"#,
        r#"echo "a""#,
        r#"echo("a")"#,
        r#"<tool_call>{"name": "echo", "id": 5}</tool_call>"#,
        r#"<tool_call>{"name": "echo", "id": "5", "arguments": {}}</tool_call>"#,
        r#"<tool_call>{"name": "echo", "type": "old"}</tool_call>"#,
        r#"{"name": "echo", "arguments": {"n": 1}, "parameters": {"text": "a"}}"#,
        "<function=echo><parameter=text>a</parameter><parameter=text>b</parameter></function>",
        "<function=echo><parameter=text>a<parameter=n>1</parameter></function>",
        "<function=echo><parameter=text><a><parameter>b</parameter></a></parameter></function>",
    ];
    const TEXTS: [&str; 7] = [
        "echo(text): repeats its text.",
        r#"{"name": "echo", "description": "A tool.", "parameters": {"type": "object"}}"#,
        r#"{"name": "echo"}"#,
        "```python\nimport notes\necho(text='a')\n```",
        "Use echo(text='a') for that.",
        "The `<tool_call>` tag is how I would reach echo.",
        r#"Send {"method": "tools/call", "params": {"name": "echo", "arguments": {}}} to it."#,
    ];

    /// What is shown as it comes, and the attempt.
    fn read(text: &str, piece_length: usize) -> (String, Option<Attempt>) {
        let tools = [ToolSpec {
            name: "echo".into(),
            description: String::new(),
            schema: Value::Null,
        }];
        let mut filter = CallFilter::new(&tools);
        let characters: Vec<char> = text.chars().collect();
        let shown: String = characters
            .chunks(piece_length)
            .map(|piece| filter.push(&String::from_iter(piece)).to_owned())
            .collect();
        let filtered = filter.finish();
        assert_eq!(filtered.text, text);
        assert_eq!(shown, text[..filtered.released]);
        (shown, filtered.attempts.into_iter().next())
    }

    /// The arguments of each call that could run.
    fn runnable(text: &str, piece_length: usize) -> Vec<Value> {
        let attempt = read(text, piece_length).1.into_iter();
        let calls = attempt
            .filter(|attempt| attempt.standing != Standing::Embedded)
            .flat_map(|attempt| attempt.calls);
        calls
            .filter_map(|call| loose_json::arguments(&arguments_text(&call.arguments)).ok())
            .map(Value::from)
            .collect()
    }

    #[test]
    fn every_form_is_a_call_and_none_of_it_is_shown() {
        for text in CALLS {
            for piece_length in [1, 7, 500] {
                assert_eq!(read(text, piece_length).0.trim(), "", "{text}");
                assert_eq!(
                    runnable(text, piece_length),
                    [json!({"text": "a b"})],
                    "{text}"
                );
            }
        }
    }

    #[test]
    fn what_cannot_run_is_told_from_what_is_no_call() {
        let groups = [
            (&EMBEDDED[..], Some(Standing::Embedded)),
            (&BROKEN, Some(Standing::Broken)),
            (&TEXTS, None),
        ];
        for (texts, standing) in groups {
            for (text, piece_length) in texts.iter().flat_map(|text| [(text, 1), (text, 500)]) {
                let attempt = read(text, piece_length).1;
                assert_eq!(attempt.map(|attempt| attempt.standing), standing, "{text}");
            }
        }
    }

    #[test]
    fn a_remark_may_come_before_several_calls() {
        let text = format!("Let me look.\n{}\n{}", CALLS[0], CALLS[7]);
        assert_eq!(read(&text, 3).0, "Let me look.\n");
        assert_eq!(runnable(&text, 3).len(), 2);
    }

    #[test]
    fn a_made_up_result_is_neither_shown_nor_another_call() {
        let text = format!("{}\n{{\"name\": \"Frodo\"}}", CALLS[0]);
        assert_eq!(runnable(&text, 3).len(), 1);
        assert_eq!(read(EMBEDDED[10], 1).0, "So:\n```json\n");
    }

    /// Text made of the pieces that the forms themselves are made of.
    fn hostile_text() -> impl Strategy<Value = String> {
        let pieces = [
            "a",
            " ",
            "\n",
            "\"",
            "'",
            "\\",
            "{",
            "}",
            ",",
            ")",
            "]",
            "```",
            "é",
            "<b>",
            "</b>",
            "<|end|>",
            "</tool_call>",
            "<tool_call>",
            "</function>",
            "</invoke>",
            "</parameter>",
            "</parameters>",
            "<parameter key=\"k\">",
            "</arg_value>",
            "<|\"|>",
        ];
        let pieces = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..7);
        pieces.prop_map(|pieces| pieces.concat())
    }

    fn in_every_form(a: &str, b: &str) -> Vec<String> {
        let object = json!({"a": a, "b": b});
        let call = json!({"name": "echo", "arguments": object});
        let keywords = format!("a={}, b={}", json!(a), json!(b));
        vec![
            call.to_string(),
            format!("<tool_call>{call}</tool_call>"),
            format!("```json\n{call:#}\n```"),
            format!("<function=echo>{object}</function>"),
            format!("[TOOL_CALLS]echo[ARGS]{object}"),
            format!(
                "<|start|>assistant to=functions.echo<|channel|>commentary json<|message|>{object}<|call|>"
            ),
            format!("[echo({keywords})]"),
            format!("<|tool_call>call:echo{{a:<|\"|>{a}<|\"|>,b:<|\"|>{b}<|\"|>}}<tool_call|>"),
            format!(
                "<tool_call>\n<function=echo>\n<parameter=a>\n{a}\n</parameter>\n<parameter=b>\n{b}\n</parameter>\n</function>\n</tool_call>"
            ),
            format!(
                r#"<invoke name="echo"><parameter name="a">{a}</parameter><parameter name="b">{b}</parameter></invoke>"#
            ),
            format!(
                "<tool_call>echo<arg_key>a</arg_key><arg_value>{a}</arg_value><arg_key>b</arg_key><arg_value>{b}</arg_value></tool_call>"
            ),
        ]
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_tool_gets_exactly_what_was_written_or_nothing(a in hostile_text(), b in hostile_text()) {
            for text in in_every_form(&a, &b) {
                let got = runnable(&text, 9);
                prop_assert!(got.is_empty() || got == [json!({"a": a, "b": b})], "{text} gave {got:?}");
            }
        }

        #[test]
        fn plain_arguments_run_in_every_form(a in "[a-z][a-z \"{}<>,é]{0,9}", b in "[a-z]([a-z\n]{0,5}[a-z])?") {
            for text in in_every_form(&a, &b) {
                prop_assert_eq!(runnable(&text, 9), [json!({"a": a, "b": b})], "{}", text);
            }
        }

        #[test]
        fn a_call_cut_within_its_arguments_never_runs(case in 0..CALLS.len(), cut: prop::sample::Index) {
            let text = CALLS[case];
            let cut = text.floor_char_boundary(cut.index(text.find("a b").unwrap() + 3));
            prop_assert!(runnable(&text[..cut], 5).is_empty(), "{}", &text[..cut]);
        }

        #[test]
        fn text_without_a_call_comes_through_whole(text in "[a-z<>\\[\\]{}`\"|(é \n]{0,60}", piece_length in 1..9_usize) {
            prop_assert_eq!(read(&text, piece_length).1, None);
        }
    }
}
