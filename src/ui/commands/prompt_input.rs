//! What is typed after a server's prompt: values with names, values in order, or a sentence.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value};

use crate::protocol::PromptArgument;
use crate::text::near_ones;
use crate::text::words::{self, TypedWord};

#[derive(Default)]
pub struct PromptInput {
    pub values: Map<String, Value>,
    /// A sentence that is for none of the arguments, and so follows the prompt.
    pub words: String,
}

impl PromptInput {
    pub fn after(words: &str) -> Self {
        Self {
            values: Map::new(),
            words: words.into(),
        }
    }

    pub fn read(line: &str, arguments: &[PromptArgument]) -> Result<Self> {
        let mut input = Self::default();
        let unnamed = input.take_named(line, arguments)?;
        let is_open = |argument: &&PromptArgument| !input.values.contains_key(&argument.name);
        let open = arguments.iter().filter(is_open).collect_vec();
        let required = open.iter().filter(|one| one.required).collect_vec();
        // In `topic=history of tea`, the last two words are not for another argument.
        let continues_value = |word: &TypedWord| {
            let before = line[..word.place.start].trim_end();
            !before.is_empty()
                && !before.ends_with(['"', '\''])
                && line[word.place.clone()] == word.value
        };
        ensure!(
            !required.is_empty() || !unnamed.first().is_some_and(continues_value),
            "it is not clear where the named value ends. Put quotes around one with spaces."
        );
        let has_quotes = (unnamed.iter()).any(|word| line[word.place.clone()] != word.value);
        // Two bare words are more likely one value, such as "black holes", than that and an optional one.
        let is_in_order = has_quotes || unnamed.len() <= required.len().max(1);
        if is_in_order && unnamed.len() <= open.len() {
            let is_named = |word: &&TypedWord| {
                let typed = line[word.place.clone()].split_once('=');
                typed.is_some_and(|(name, _)| arguments.iter().any(|one| one.name == name))
            };
            if let Some(word) = unnamed.iter().find(is_named) {
                bail!(
                    "it is not clear what {} is for. Put named values first or last.",
                    word.value
                );
            }
            let takers = match required.len() >= unnamed.len() {
                true => required.into_iter().copied().collect(),
                false => open,
            };
            for (argument, word) in takers.into_iter().zip(unnamed) {
                (input.values).insert(argument.name.clone(), word.value.into());
            }
            return Ok(input);
        }
        // They stand together, and are taken as they were typed, with their quotes and line breaks.
        let sentence =
            line[unnamed[0].place.start..unnamed[unnamed.len() - 1].place.end].to_owned();
        match (&required[..], &open[..]) {
            (&[only], _) | ([], [only]) => {
                input.values.insert(only.name.clone(), sentence.into());
            }
            ([], _) => input.words = sentence,
            (several, _) => bail!(
                "it is not clear which words are for {}. Name the values, or put quotes around one with spaces.",
                several.iter().map(|argument| &argument.name).join(" and ")
            ),
        }
        Ok(input)
    }

    /// Takes each `name=value`, and returns the other words.
    fn take_named(&mut self, line: &str, arguments: &[PromptArgument]) -> Result<Vec<TypedWord>> {
        let names = || arguments.iter().map(|argument| argument.name.as_str());
        let is_name = |word: &str| {
            word.split_once('=')
                .is_some_and(|(name, _)| names().contains(name))
        };
        let all = match words::locate(line) {
            Ok(all) => all,
            Err(error) if line.split_whitespace().any(is_name) => return Err(error),
            // An apostrophe opens no quote, as in 'tis.
            Err(_) => vec![TypedWord {
                value: line.into(),
                place: 0..line.len(),
            }],
        };
        let has_prose = all.iter().any(|word| !word.value.contains('='));
        let is_prose = |word: &TypedWord| !is_name(&word.value);
        let (first, last) = (
            all.iter().position(is_prose),
            all.iter().rposition(is_prose),
        );
        let mut unnamed = Vec::new();
        for (index, word) in all.into_iter().enumerate() {
            let is_within_prose =
                first.is_some_and(|first| first < index) && last.is_some_and(|last| index < last);
            match word.value.split_once('=') {
                _ if is_within_prose => unnamed.push(word),
                Some((name, value)) if names().contains(name) => {
                    self.values.insert(name.into(), value.into());
                }
                Some((name, _))
                    if name
                        .chars()
                        .all(|c| c.is_alphanumeric() || "_-".contains(c)) =>
                {
                    // In a sentence it may be `x=3`.
                    let is_slip =
                        !has_prose || near_ones(name, names()).into_iter().next().is_some();
                    ensure!(!is_slip, "it has no argument {name}.");
                    unnamed.push(word);
                }
                _ => unnamed.push(word),
            }
        }
        Ok(unnamed)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A name that ends in `?` is optional. The words that follow the prompt are under "".
    fn read(names: &str, line: &str) -> Result<Value> {
        let argument = |name: &str| PromptArgument {
            name: name.trim_end_matches('?').into(),
            description: String::new(),
            required: !name.ends_with('?'),
        };
        let arguments = names.split_whitespace().map(argument).collect_vec();
        let PromptInput { mut values, words } = PromptInput::read(line, &arguments)?;
        values.extend((!words.is_empty()).then(|| (String::new(), words.into())));
        Ok(values.into())
    }

    #[test]
    fn a_sentence_goes_whole_to_the_one_place_that_it_can_be_for() {
        let sentence = "why is \"x=3\" or y=4,\n  at http://h/?q=1, wrong";
        for (names, line, expected) in [
            ("topic", sentence, json!({"topic": sentence})),
            ("topic?", "'tis late", json!({"topic": "'tis late"})),
            (
                "topic tone?",
                "black holes",
                json!({"topic": "black holes"}),
            ),
            ("tone? topic", "tides", json!({"topic": "tides"})),
            (
                "topic tone?",
                "tone=dry big holes",
                json!({"tone": "dry", "topic": "big holes"}),
            ),
            (
                "topic tone?",
                "why does tone=dry fail",
                json!({"topic": "why does tone=dry fail"}),
            ),
            (
                "topic tone?",
                "'a b' dry",
                json!({"topic": "a b", "tone": "dry"}),
            ),
            ("from to", "en fr", json!({"from": "en", "to": "fr"})),
            (
                "code? language?",
                "look at this",
                json!({"": "look at this"}),
            ),
            ("", "please", json!({"": "please"})),
        ] {
            assert_eq!(read(names, line).unwrap(), expected, "{line}");
        }
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for (names, line) in [
            ("text language", "good day French"),
            ("topic", "tpoic=black holes"),
            ("text language tone?", "'good day' tone=dry French"),
            ("topic", "other=1"),
            ("topic tone?", "topic=history of tea"),
            ("topic", "topic='open"),
        ] {
            assert!(read(names, line).is_err(), "{line}");
        }
    }
}
