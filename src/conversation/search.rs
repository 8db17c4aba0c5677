//! Finding words in saved conversations.
//!
//! Most files lack some word, and most lines lack all of them. So the bytes are searched first, and a line is
//! parsed only to see whether the word is in what was said, and not in a key or a request.

use anyhow::Result;
use regex::bytes::{Regex, RegexBuilder};

use super::{Line, Record, Saved};
use crate::json;
use crate::text::foreign::one_line;

/// The bytes that are shown on each side of a word.
const SURROUNDINGS: usize = 50;
const SPOKEN: [&[u8]; 3] = [
    br#"{"type":"turn""#,
    br#"{"type":"message""#,
    br#"{"type":"call""#,
];

/// Some words, all of which have to be found.
pub struct Query(Vec<Word>);

struct Word {
    in_text: Regex,
    in_json: Regex,
}

impl Query {
    pub fn new(phrases: &[String]) -> Result<Self> {
        let pattern = |text: &str| {
            RegexBuilder::new(&regex::escape(text))
                .case_insensitive(true)
                .build()
        };
        let word = |word: &str| {
            Ok(Word {
                in_text: pattern(word)?,
                in_json: pattern(&json::escaped(word))?,
            })
        };
        let words = phrases.iter().flat_map(|phrase| phrase.split_whitespace());
        words.map(word).collect::<Result<_>>().map(Self)
    }

    /// A passage around each word, if the title, the questions, the messages and the calls hold them all.
    pub fn passages(&self, saved: &Saved) -> Option<Vec<String>> {
        let mut passages: Vec<String> = Vec::new();
        if self.0.is_empty() {
            return Some(passages);
        }
        let file = std::fs::read(&saved.path).ok()?;
        let title = saved.title().unwrap_or_default();
        for word in &self.0 {
            let holds_it = |passage: &String| word.in_text.is_match(passage.as_bytes());
            if !passages.iter().any(holds_it) {
                let in_title = word.passage_in(&title);
                passages.push(in_title.or_else(|| word.passage_in_file(&file))?);
            }
        }
        Some(passages)
    }
}

impl Word {
    fn passage_in_file(&self, mut file: &[u8]) -> Option<String> {
        loop {
            let at = self.in_json.find(file)?.start();
            let is_break = |byte: &u8| *byte == b'\n';
            let start = at - file[..at].rsplit(is_break).next()?.len();
            let end = at + file[at..].split(is_break).next()?.len();
            let text = spoken_text(&file[start..end]).unwrap_or_default();
            if let Some(passage) = self.passage_in(&text) {
                return Some(passage);
            }
            file = &file[end..];
        }
    }

    fn passage_in(&self, text: &str) -> Option<String> {
        let found = self.in_text.find(text.as_bytes())?;
        let start = text.floor_char_boundary(found.start().saturating_sub(SURROUNDINGS));
        let end = text.ceil_char_boundary(found.end() + SURROUNDINGS);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        let (before, after) = (mark(start > 0), mark(end < text.len()));
        Some(format!("{before}{}{after}", one_line(&text[start..end])))
    }
}

fn spoken_text(line: &[u8]) -> Option<String> {
    SPOKEN.iter().find(|start| line.starts_with(start))?;
    match serde_json::from_slice::<Line>(line).ok()?.record {
        Record::Turn { question, .. } => Some(question),
        Record::Message { message } => Some(message.text()),
        Record::Call(call) => Some(format!("{} {}", call.name, call.arguments)),
        _ => None,
    }
}
