//! An error's body as a list of words, so that it can be searched for whole words and their numbers.
//!
//! Providers spell one thing as `max_tokens`, `maxTokens` and "max tokens". All three become the same
//! two words here, and "vision" is never found inside "provisioned".

use serde_json::Value;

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
            Value::String(text) => self.add_text(crate::text::prefix(text, MAX_BYTES)),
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

    /// Whether it has these words in a row. `phrase` is in lower case, with spaces or underscores.
    pub fn has(&self, phrase: &str) -> bool {
        self.0.contains(&padded(phrase))
    }

    pub fn has_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.has(phrase))
    }

    /// The number that follows the first of `phrases` that has one after it.
    pub fn number_after(&self, phrases: &[&str]) -> Option<usize> {
        phrases.iter().find_map(|phrase| {
            let phrase = padded(phrase);
            let mut followers = self.0.split(&phrase).skip(1);
            followers.find_map(|rest| rest.split(' ').next()?.parse().ok())
        })
    }

    /// The numbers that stand before `phrase`.
    pub fn numbers_before(&self, phrase: &str) -> Vec<usize> {
        let phrase = padded(phrase);
        let befores = self.0.match_indices(&phrase).map(|(at, _)| &self.0[..at]);
        befores
            .filter_map(|before| before.rsplit(' ').next()?.parse().ok())
            .collect()
    }

    pub fn number_before(&self, phrase: &str) -> Option<usize> {
        self.numbers_before(phrase).first().copied()
    }

    pub fn numbers(&self) -> impl Iterator<Item = usize> {
        self.0.split(' ').filter_map(|word| word.parse().ok())
    }
}

fn padded(phrase: &str) -> String {
    format!(" {} ", phrase.replace('_', " "))
}

/// Whether `text` starts with exactly three digits, as after the comma in 32,768.
fn starts_group(text: &str) -> bool {
    text.bytes().take_while(u8::is_ascii_digit).count() == 3
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_whole_words_are_found() {
        let wording =
            Wording::of(&json!({"message": "Provisioned reasoningEffort", "input": "vision"}));
        assert!(wording.has("reasoning_effort"));
        assert!(!wording.has("vision"));
    }

    #[test]
    fn numbers_are_read_with_their_separators() {
        let wording = Wording::of(&json!(
            "The limit is unclear. Its limit is 32,768 tokens, in [1, 8192]."
        ));
        assert_eq!(wording.number_after(&["limit is"]), Some(32_768));
        assert_eq!(wording.numbers().collect::<Vec<_>>(), [32_768, 1, 8192]);
    }
}
