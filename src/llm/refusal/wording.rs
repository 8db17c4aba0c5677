//! An error's body as a list of words, so that it can be searched for whole words and their numbers.
//!
//! Providers spell one thing as `max_tokens`, `maxTokens` and "max tokens". All three become the same
//! two words here, and "vision" is never found inside "provisioned".

use serde_json::Value;

use crate::text::prefix;

/// These fields repeat what we or the model wrote, which may hold any words at all.
const ECHOES: [&str; 2] = ["failed_generation", "input"];
/// An error's cause stands near its start.
const MAX_BYTES: usize = 4_000;

/// Lower-case words, with one space before and after each.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wording(String);

impl Wording {
    pub fn of(body: &Value) -> Self {
        let mut wording = Self(" ".into());
        wording.add_value(body);
        wording
    }

    fn add_value(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(prefix(text, MAX_BYTES)),
            Value::Array(items) => items.iter().for_each(|item| self.add_value(item)),
            Value::Object(fields) => {
                for (_, field) in fields
                    .iter()
                    .filter(|(key, _)| !ECHOES.contains(&key.as_str()))
                {
                    self.add_value(field);
                }
            }
            // A position, as in pydantic's `loc`.
            Value::Number(number) if number.as_u64().is_some_and(|number| number < 200) => {
                self.add_text(&number.to_string());
            }
            _ => {}
        }
    }

    fn add_text(&mut self, text: &str) {
        let text = text.replace("n't", " not");
        let mut previous = ' ';
        for (at, character) in text.char_indices() {
            let groups_digits =
                character == ',' && previous.is_ascii_digit() && starts_group(&text[at + 1..]);
            if character.is_alphanumeric() {
                if previous.is_lowercase() && character.is_uppercase() {
                    self.end_word();
                }
                self.0.extend(character.to_lowercase());
            } else if character == '>' {
                self.end_word();
                self.0.push_str("> ");
            } else if !groups_digits {
                self.end_word();
            }
            previous = character;
        }
        self.end_word();
    }

    fn end_word(&mut self) {
        if !self.0.ends_with(' ') {
            self.0.push(' ');
        }
    }

    /// Whether it has the words of any of `phrases` in a row.
    pub fn has(&self, phrases: &[&str]) -> bool {
        sought(phrases).any(|phrase| self.0.contains(&padded(phrase)))
    }

    /// The numbers that follow any of `phrases`, in the order of the phrases.
    pub fn numbers_after(&self, phrases: &[&str]) -> Vec<usize> {
        let mut numbers = Vec::new();
        for phrase in sought(phrases).map(padded) {
            for rest in self.0.split(&phrase).skip(1) {
                numbers.extend(rest.split(' ').next().and_then(number));
            }
        }
        numbers
    }

    pub fn number_before(&self, phrases: &[&str]) -> Option<usize> {
        sought(phrases).find_map(|phrase| {
            let (before, _) = self.0.split_once(&padded(phrase))?;
            number(before.rsplit(' ').next()?)
        })
    }

    /// Whether the words are the same, but for those with digits, such as a request's id.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_plain = |word: &&str| !word.contains(|character: char| character.is_ascii_digit());
        let [own, others] = [self, other].map(|wording| wording.0.split(' ').filter(is_plain));
        own.eq(others)
    }
}

/// Every search goes through this, so that a test can see the phrases and leave each out in turn.
pub fn sought<'p>(phrases: &'p [&'p str]) -> impl Iterator<Item = &'p str> {
    #[cfg(test)]
    let phrases = audit::in_force(phrases);
    #[cfg(not(test))]
    let phrases = phrases.iter().copied();
    phrases.into_iter()
}

/// `phrase` is in lower case, with spaces or underscores.
fn padded(phrase: &str) -> String {
    format!(" {} ", phrase.replace('_', " "))
}

fn number(word: &str) -> Option<usize> {
    word.parse().ok()
}

/// Whether `text` starts with exactly three digits, as after the comma in 32,768.
fn starts_group(text: &str) -> bool {
    text.bytes().take_while(u8::is_ascii_digit).count() == 3
}

#[cfg(test)]
pub mod audit {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    /// The same words in another list are another phrase.
    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Phrase {
        pub words: String,
        list: String,
    }

    thread_local! {
        pub static SOUGHT: RefCell<BTreeSet<Phrase>> = RefCell::default();
        pub static LEFT_OUT: RefCell<Option<Phrase>> = RefCell::default();
    }

    pub fn in_force<'p>(phrases: &[&'p str]) -> Vec<&'p str> {
        let list = phrases.join(", ");
        let mut phrases = phrases.to_vec();
        LEFT_OUT.with_borrow(|left_out| match left_out {
            Some(left_out) if left_out.list == list => {
                phrases.retain(|words| *words != left_out.words)
            }
            Some(_) => {}
            None => SOUGHT.with_borrow_mut(|sought| {
                sought.extend(phrases.iter().map(|words| Phrase {
                    words: words.to_string(),
                    list: list.clone(),
                }))
            }),
        });
        phrases
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_whole_words_are_found() {
        let wording =
            Wording::of(&json!({"message": "Provisioned reasoningEffort", "input": "vision"}));
        assert!(wording.has(&["reasoning_effort"]));
        assert!(!wording.has(&["vision"]));
    }

    #[test]
    fn numbers_are_read_with_their_separators() {
        let wording = Wording::of(&json!(
            "The limit is unclear. Its limit is 32,768 tokens, in [1, 8192]."
        ));
        assert_eq!(wording.numbers_after(&["limit is"]), [32_768]);
        assert_eq!(wording.numbers_after(&["in", "in 1"]), [1, 8192]);
    }
}
