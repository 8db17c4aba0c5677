//! Making text from a model, a server or a file safe to show.
//!
//! Every control character is dropped wherever it stands, so no way of splitting a sequence lets it through.
//! Recognising whole sequences only serves to drop their harmless remains too.

use std::fmt::Write;

/// Controls, and the characters that reorder text.
fn is_dangerous(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{200E}' | '\u{200F}' | '\u{061C}')
        || matches!(c, '\u{2028}' | '\u{2029}')
}

/// Characters that take no room, so that text could hide in them.
fn is_invisible(c: char) -> bool {
    matches!(c, '\u{AD}' | '\u{200B}'..='\u{200D}' | '\u{2060}'..='\u{2064}' | '\u{FEFF}' | '\u{E0000}'..='\u{E01EF}')
}

/// Whether a person who reads the text would not see this character as a model does.
pub fn is_hidden(c: char) -> bool {
    is_dangerous(c) || is_invisible(c)
}

/// Cleans text that arrives in pieces.
#[derive(Default)]
pub struct Cleaner {
    within: Within,
}

#[derive(Clone, Copy, Default)]
enum Within {
    #[default]
    Text,
    Escape,
    ControlSequence,
    /// With its length so far: one that is never terminated must not swallow the answer.
    ControlString(usize),
}

impl Cleaner {
    pub fn clean(&mut self, text: &str) -> String {
        let plain = match self.within {
            Within::Text => plain_length(text),
            _ => 0,
        };
        let mut clean = String::with_capacity(text.len());
        clean.push_str(&text[..plain]);
        for c in text[plain..].chars() {
            self.within = match (self.within, c) {
                (_, '\x1b') => Within::Escape,
                (_, '\u{9b}') | (Within::Escape, '[') => Within::ControlSequence,
                (_, '\u{9d}') | (Within::Escape, ']') => Within::ControlString(0),
                (Within::ControlSequence, ' '..='?') => Within::ControlSequence,
                (Within::ControlSequence, '@'..='~') | (Within::Escape, '\\') => Within::Text,
                (Within::ControlString(length @ ..2048), _) if !c.is_control() => {
                    Within::ControlString(length + 1)
                }
                _ => {
                    clean.extend((!is_dangerous(c)).then_some(c));
                    Within::Text
                }
            };
        }
        clean
    }
}

pub fn clean(text: &str) -> String {
    Cleaner::default().clean(text)
}

/// For a name or a summary, which must not be able to start a line of its own.
pub fn one_line(text: &str) -> String {
    clean(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Spells out all that could be dangerous or hidden as `\uXXXX`. Serialised JSON keeps its meaning.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut rest = text;
    loop {
        let (plain, after) = rest.split_at(plain_length(rest));
        escaped.push_str(plain);
        let Some(c) = after.chars().next() else {
            return escaped;
        };
        if is_hidden(c) {
            for unit in c.encode_utf16(&mut [0; 2]) {
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        } else {
            escaped.push(c);
        }
        rest = &after[c.len_utf8()..];
    }
}

/// How much of the start of `text` is printable ASCII and line breaks, which need no closer look.
fn plain_length(text: &str) -> usize {
    let is_other = |byte| !matches!(byte, b' '..=b'~' | b'\n');
    text.bytes().position(is_other).unwrap_or(text.len())
}

/// A heading with its details beneath it. They are escaped rather than cleaned, and kept to a line each, so
/// that what the user decides on can neither hide nor fake anything.
pub fn outline(lines: &[String]) -> impl Iterator<Item = String> {
    lines.iter().enumerate().map(|(index, line)| {
        let indent = if index == 0 { "  " } else { "      " };
        format!("{indent}{}", escape(line).replace('\n', "\\n"))
    })
}

/// Text for a web page or an SVG picture.
pub fn escape_html(text: &str) -> String {
    escape(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Indented JSON that is safe to show.
pub fn pretty_json(value: &impl serde::Serialize) -> String {
    escape(&serde_json::to_string_pretty(value).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn sequences_go_and_words_stay() {
        assert_eq!(
            clean("a\x1b[1;31mb\x1b]52;c;aGk=\x07c\u{9b}2Jd\r\u{202E}e\x1b]0;x\x1b\\f\x1b]open\ng"),
            "abcdef\ng"
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn no_split_lets_a_control_through(pieces in prop::collection::vec("[\x00-\x1f\\[\\]0-9;a-z\u{80}-\u{9f}\u{202e}]{0,6}", 0..8)) {
            let mut cleaner = Cleaner::default();
            let streamed: String = pieces.iter().map(|piece| cleaner.clean(piece)).collect();
            prop_assert!(streamed.chars().all(|c| c.is_ascii_graphic() || c == '\n' || c == '\t'));
            prop_assert_eq!(streamed, clean(&pieces.concat()));
        }

        #[test]
        fn escaped_json_means_the_same(text: String) {
            prop_assert_eq!(serde_json::from_str::<String>(&pretty_json(&text)).unwrap(), text);
        }
    }
}
