//! Taking a model's thinking out of its text, where the server has left it there.
//!
//! Thinking stands at the start, between a pair of tags. Some chat templates write the opening tag
//! themselves, and then only a lone `</think>` shows, late, that the text before it was thinking. A tag that
//! stands in what the model was given may be a quotation, so it cuts nothing.

use super::code::{CodeTracker, Found, find_tag};
use super::sources::Sources;
use crate::llm::{Delta, Stop};

const PAIRS: [(&str, &str); 10] = [
    (OPEN, CLOSE),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
    // What gpt-oss writes before its answer.
    ("<|start|>assistant<|channel|>final", "<|message|>"),
];
const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// What gpt-oss writes after its answer.
const END_OF_ANSWER: &str = "<|return|>";

/// How a model's replies begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    Plain,
    /// The chat template has opened the thinking already.
    InThought,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Nothing but white space has come since the start, or since the end of some thinking.
    Undecided,
    Thinking {
        close: &'static str,
    },
    /// The text may still turn out to be thinking.
    Watching,
    Answering,
}

/// Sorts a stream of text into reasoning and answer.
pub struct ThinkingFilter<'a> {
    sources: Sources<'a>,
    text: String,
    /// How much of the text has been passed on.
    released: usize,
    phase: Phase,
    expected: Opening,
    has_opening_tag: bool,
    has_thought: bool,
    code: CodeTracker,
}

impl<'a> ThinkingFilter<'a> {
    pub fn new(expected: Opening, sources: Sources<'a>) -> Self {
        Self {
            sources,
            text: String::new(),
            released: 0,
            phase: Phase::Undecided,
            expected,
            has_opening_tag: false,
            has_thought: false,
            code: CodeTracker::default(),
        }
    }

    /// How this reply began, which is what to expect of the next.
    pub fn opening(&self) -> Opening {
        if self.has_thought && !self.has_opening_tag {
            Opening::InThought
        } else {
            Opening::Plain
        }
    }

    /// Whether the reply was expected to close its thinking, and has not.
    pub fn may_all_be_thought(&self) -> bool {
        self.expected == Opening::InThought && !self.has_thought
    }

    /// Takes more text, and returns all that is now certain.
    pub fn push(&mut self, more: &str) -> Vec<Delta> {
        self.text.push_str(more);
        let mut deltas = Vec::new();
        loop {
            let before = (self.phase, self.released);
            match self.phase {
                Phase::Undecided => self.decide(),
                Phase::Thinking { close } => self.think(close, &mut deltas),
                Phase::Watching => self.watch(&mut deltas),
                Phase::Answering => self.answer(&mut deltas),
            }
            if (self.phase, self.released) == before {
                return deltas;
            }
        }
    }

    /// Returns what was held back.
    pub fn finish(&mut self, stop: Stop) -> Vec<Delta> {
        let mut deltas = Vec::new();
        let is_thinking = matches!(self.phase, Phase::Thinking { .. });
        let was_wrongly_expected = is_thinking && !self.has_opening_tag && stop == Stop::Finished;
        if was_wrongly_expected {
            self.released = 0;
        }
        let kind = if is_thinking && !was_wrongly_expected {
            Delta::Reasoning
        } else {
            Delta::Text
        };
        self.release(self.text.len(), kind, &mut deltas);
        deltas
    }

    fn decide(&mut self) {
        let rest = self.text[self.released..].trim_start();
        let start = self.text.len() - rest.len();
        if let Some((open, close)) = PAIRS.into_iter().find(|(open, _)| rest.starts_with(open)) {
            // What follows the tag tells a quotation from thinking that only mentions it.
            let Some(next) = rest[open.len()..].chars().next() else {
                return;
            };
            if self.sources.have_line_starting(open) || self.sources.hold(&format!("{open}{next}"))
            {
                self.phase = Phase::Answering;
                return;
            }
            self.has_opening_tag = true;
            self.released = start + open.len();
            self.phase = Phase::Thinking { close };
            return;
        }
        if self.has_thought {
            self.released = start;
        }
        if PAIRS.iter().any(|(open, _)| open.starts_with(rest)) {
            return;
        }
        self.phase = match self.expected {
            _ if self.has_thought => Phase::Answering,
            Opening::InThought if self.sources.hold(CLOSE) => Phase::Answering,
            Opening::InThought => Phase::Thinking { close: CLOSE },
            Opening::Plain => Phase::Watching,
        };
    }

    fn think(&mut self, close: &'static str, deltas: &mut Vec<Delta>) {
        match find_tag(&self.text, self.released, &[close]) {
            Found::NoneBefore(end) => self.release(end, Delta::Reasoning, deltas),
            Found::Tag { at, .. } if self.text[..at].ends_with(" `") => {
                self.release(at + close.len(), Delta::Reasoning, deltas);
            }
            Found::Tag { at, .. } => {
                self.release(at, Delta::Reasoning, deltas);
                self.end_thought(at + close.len());
            }
        }
    }

    fn watch(&mut self, deltas: &mut Vec<Delta>) {
        match find_tag(&self.text, self.released, &[OPEN, CLOSE]) {
            Found::NoneBefore(end) => self.release(end, Delta::Text, deltas),
            // After an opening tag, a closing one is not alone.
            Found::Tag { at, tag: OPEN } if !self.code.is_in_code(&self.text[..at]) => {
                self.phase = Phase::Answering
            }
            Found::Tag { at, tag } if self.is_quoted(at) => {
                self.release(at + tag.len(), Delta::Text, deltas)
            }
            Found::Tag { .. } if self.sources.hold(CLOSE) => self.phase = Phase::Answering,
            Found::Tag { at, .. } => {
                deltas.push(Delta::Retract(self.text[..at].into()));
                self.end_thought(at + CLOSE.len());
            }
        }
    }

    fn answer(&mut self, deltas: &mut Vec<Delta>) {
        let ends: &[&str] = if self.has_opening_tag {
            &[END_OF_ANSWER]
        } else {
            &[]
        };
        match find_tag(&self.text, self.released, ends) {
            Found::NoneBefore(end) => self.release(end, Delta::Text, deltas),
            Found::Tag { at, tag } if self.is_quoted(at) => {
                self.release(at + tag.len(), Delta::Text, deltas)
            }
            Found::Tag { at, tag } => {
                self.release(at, Delta::Text, deltas);
                self.released = at + tag.len();
            }
        }
    }

    /// Whether the tag at `at` is in code, in quotes or in an argument, or is a word in the middle of a sentence.
    fn is_quoted(&mut self, at: usize) -> bool {
        let before = &self.text[..at];
        let follows_word = before
            .strip_suffix(' ')
            .is_some_and(|word| word.ends_with(char::is_alphanumeric));
        let opens_quote = before
            .strip_suffix(['"', '\'', '“', '('])
            .is_some_and(|rest| rest.is_empty() || rest.ends_with(' '));
        follows_word || opens_quote || is_in_argument(before) || self.code.is_in_code(before)
    }

    fn end_thought(&mut self, end: usize) {
        self.released = end;
        self.has_thought = true;
        self.phase = Phase::Undecided;
    }

    fn release(&mut self, end: usize, kind: fn(String) -> Delta, deltas: &mut Vec<Delta>) {
        if end > self.released {
            deltas.push(kind(self.text[self.released..end].into()));
            self.released = end;
        }
    }
}

/// Users also ask for this pair as a format, so it cuts nothing. What stands in it is no call all the same.
const REASONING: (&str, &str) = ("<reasoning>", "</reasoning>");

/// Whether `text` opens thinking that it does not close.
pub fn is_open(text: &str) -> bool {
    let mut pairs = PAIRS.into_iter().chain([REASONING]);
    pairs.any(|(open, close)| text.rfind(open) > text.rfind(close))
}

pub fn is_closed_in(text: &str) -> bool {
    text.contains(CLOSE)
}

/// Whether the end of `before` is inside the value of an argument, in JSON, in Python or in XML.
fn is_in_argument(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or(before);
    let quotes = line.matches('"').count() - line.matches("\\\"").count();
    let is_in_string =
        quotes % 2 == 1 && ["\":", "=\""].iter().any(|key_end| line.contains(key_end));
    let is_open = |tag: &str| before.rfind(&format!("<{tag}")) > before.rfind(&format!("</{tag}"));
    is_in_string || is_open("parameter") || is_open("arg_value")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Each text with its reasoning and its answer.
    const CASES: [(&str, &str, &str); 15] = [
        ("◁think▷Hm.◁/think▷Teal.", "Hm.", "Teal."),
        (
            "<think>Is it `</think>`?</think>Yes.",
            "Is it `</think>`?",
            "Yes.",
        ),
        ("Use <think>a.</think> so.", "", "Use <think>a.</think> so."),
        (
            r#"{"text": "a.</think>b"}"#,
            "",
            r#"{"text": "a.</think>b"}"#,
        ),
        (
            "<parameter=a>\n</think>\n</parameter>",
            "",
            "<parameter=a>\n</think>\n</parameter>",
        ),
        (
            "<|channel|>analysis<|message|>Hm.<|end|>Teal.<|return|>",
            "Hm.",
            "Teal.",
        ),
        ("<think>Hm.</think>\n\nTeal.", "Hm.", "Teal."),
        (" <|channel>thought\nHm.<channel|>Teal.", "\nHm.", "Teal."),
        ("Hm.\n</think>\n\nTeal.", "Hm.\n", "Teal."),
        ("</think>Teal.", "", "Teal."),
        ("<think>Cut sh", "Cut sh", ""),
        ("Close it with `</think>`.", "", "Close it with `</think>`."),
        (
            "So:\n```\n</think>\n```\nDone.",
            "",
            "So:\n```\n</think>\n```\nDone.",
        ),
        ("The tag </think> ends it.", "", "The tag </think> ends it."),
        (
            "So:\n<think>a</think>\nb <th",
            "",
            "So:\n<think>a</think>\nb <th",
        ),
    ];

    fn sort(text: &str, piece_length: usize, expected: Opening) -> (String, String) {
        let mut filter = ThinkingFilter::new(expected, Sources::default());
        let characters: Vec<char> = text.chars().collect();
        let mut deltas: Vec<Delta> = characters
            .chunks(piece_length)
            .flat_map(|piece| filter.push(&String::from_iter(piece)))
            .collect();
        deltas.extend(filter.finish(Stop::Finished));
        let mut reasoning = String::new();
        let mut answer = String::new();
        for delta in deltas {
            match delta {
                Delta::Call(_) => {}
                Delta::Text(text) => answer += &text,
                Delta::Reasoning(text) => reasoning += &text,
                Delta::Retract(text) => {
                    reasoning = text;
                    answer.clear();
                }
            }
        }
        (reasoning, answer)
    }

    #[test]
    fn a_reply_that_was_expected_to_think_and_does_not_is_still_the_answer() {
        assert_eq!(sort("Teal.", 2, Opening::InThought).1, "Teal.");
        assert_eq!(
            sort("Hm.</think>Teal.", 2, Opening::InThought),
            ("Hm.".into(), "Teal.".into())
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn thinking_is_found_however_the_text_is_split(case in 0..CASES.len(), piece_length in 1..30_usize) {
            let (text, reasoning, answer) = CASES[case];
            prop_assert_eq!(sort(text, piece_length, Opening::Plain), (reasoning.into(), answer.into()));
        }
    }
}
