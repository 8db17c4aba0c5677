//! JSON as models write it, where that still has one meaning.
//!
//! Valid JSON is read as such. Beyond it this takes raw line breaks in strings, trailing commas, keys without
//! quotes, Python's quotes, constants and keyword arguments, and Gemma's string tokens. It never supplies a
//! missing quote or bracket, because a value that was cut off must not pass for a whole one.

use serde_json::{Map, Value};

use crate::json::Faults;
use crate::text::shorten;

/// A deeper value could not be read back from the log.
const MAX_DEPTH: usize = 100;
/// Between these, every character stands for itself.
const RAW_QUOTES: [&str; 2] = ["<escape>", "<|\"|>"];
const QUOTES: [&str; 4] = ["\"\"\"", "'''", "\"", "'"];

type Object = Map<String, Value>;

/// Reads the whole of `text` as one value.
pub fn parse(text: &str) -> Option<Value> {
    let mut rest = text;
    let value = read_value(&mut rest)?;
    rest.trim().is_empty().then_some(value)
}

/// Reads the value that `text` starts with, and moves `text` past it.
pub fn read_value(text: &mut &str) -> Option<Value> {
    value(text, 0)
}

/// Reads `(name=value, ...)`, and moves `text` past it.
pub fn read_keywords(text: &mut &str) -> Option<Object> {
    *text = text.strip_prefix('(')?;
    fields(text, '=', ')', 0)
}

/// The arguments of a call. The error goes on from "its arguments".
pub fn arguments(text: &str) -> Result<Object, Faults> {
    object(text, 0).ok_or_else(|| {
        let excerpt = shorten(text, 500);
        Faults(match serde_json::from_str::<Value>(text) {
            Ok(_) => format!("are not a JSON object of usual depth, with each key once: {excerpt}"),
            Err(error) => format!("are not valid JSON ({error}): {excerpt}"),
        })
    })
}

/// Streams send `{}` before the real object, or send that twice. Two different ones could be two calls or two
/// halves of one, and are refused.
fn object(text: &str, encodings: usize) -> Option<Object> {
    let mut rest = without_fence(text.trim());
    let mut found = Object::new();
    while !is_only_tokens(rest) {
        let next = match read_value(&mut rest)? {
            Value::Object(next) => next,
            Value::Null => Object::new(),
            Value::Array(items) if items.is_empty() => Object::new(),
            // The arguments were encoded as a string once too often.
            Value::String(inner) if encodings < 2 => object(&inner, encodings + 1)?,
            _ => return None,
        };
        if found.is_empty() {
            found = next;
        } else if !next.is_empty() && next != found {
            return None;
        }
    }
    Some(found)
}

/// Whether nothing is left but a chat template's tokens, such as `<|call|>` or `</tool_call>`.
fn is_only_tokens(text: &str) -> bool {
    text.trim().split_inclusive('>').all(|token| {
        let token = token.trim_start();
        let opens = ["<|", "<｜", "</"]
            .iter()
            .any(|start| token.starts_with(start));
        opens && token.ends_with('>') && !token.contains([' ', '"', '='])
    })
}

/// What a block of code holds, if `text` is one.
pub fn without_fence(text: &str) -> &str {
    let inside = text
        .strip_prefix("```")
        .and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.trim_start_matches("json").trim())
}

fn value(text: &mut &str, depth: usize) -> Option<Value> {
    if depth >= MAX_DEPTH {
        return None;
    }
    if skip(text, '{') {
        return fields(text, ':', '}', depth).map(Value::Object);
    }
    if skip(text, '[') {
        return items(text, depth).map(Value::Array);
    }
    if starts_string(text) {
        return string(text).map(Value::String);
    }
    match word(text)? {
        "true" | "True" => Some(true.into()),
        "false" | "False" => Some(false.into()),
        "null" | "None" => Some(Value::Null),
        number => number.parse().ok().map(Value::Number),
    }
}

fn fields(text: &mut &str, separator: char, end: char, depth: usize) -> Option<Object> {
    let mut object = Object::new();
    while !skip(text, end) {
        let key = if starts_string(text) {
            string(text)?
        } else {
            word(text)?.to_owned()
        };
        if !skip(text, separator) {
            return None;
        }
        let value = value(text, depth + 1)?;
        if object.get(&key).is_some_and(|earlier| *earlier != value) {
            return None;
        }
        object.insert(key, value);
        if !skip(text, ',') {
            return skip(text, end).then_some(object);
        }
    }
    Some(object)
}

fn items(text: &mut &str, depth: usize) -> Option<Vec<Value>> {
    let mut items = Vec::new();
    while !skip(text, ']') {
        items.push(value(text, depth + 1)?);
        if !skip(text, ',') {
            return skip(text, ']').then_some(items);
        }
    }
    Some(items)
}

/// Moves past white space, and then past `mark` if that is next.
fn skip(text: &mut &str, mark: char) -> bool {
    *text = text.trim_start();
    text.strip_prefix(mark).map(|rest| *text = rest).is_some()
}

fn word<'t>(text: &mut &'t str) -> Option<&'t str> {
    let length = text
        .find(|c: char| !c.is_alphanumeric() && !"_-+.".contains(c))
        .unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    *text = rest;
    (!word.is_empty()).then_some(word)
}

fn starts_string(text: &str) -> bool {
    RAW_QUOTES
        .iter()
        .chain(&QUOTES)
        .any(|quote| text.starts_with(quote))
}

fn string(text: &mut &str) -> Option<String> {
    if let Some(quote) = RAW_QUOTES.into_iter().find(|quote| text.starts_with(quote)) {
        let (content, rest) = text[quote.len()..].split_once(quote)?;
        *text = rest;
        return Some(content.into());
    }
    let quote = QUOTES.into_iter().find(|quote| text.starts_with(quote))?;
    let inside = &text[quote.len()..];
    let mut is_escaped = false;
    let (end, _) = inside.char_indices().find(|&(at, character)| {
        let closes = !is_escaped && inside[at..].starts_with(quote);
        is_escaped = !is_escaped && character == '\\';
        closes
    })?;
    *text = &inside[end + quote.len()..];
    unescape(&inside[..end])
}

/// A backslash that starts no escape, as in `\d+`, stands for itself. Beside one that does, as in
/// `C:\new\Data`, the string could mean two things, and is refused.
fn unescape(written: &str) -> Option<String> {
    let mut json = String::from('"');
    let mut has_escape = false;
    let mut has_bare_backslash = false;
    let mut characters = written.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => match characters.next()? {
                '"' => json.push_str("\\\""),
                '\'' => {
                    has_escape = true;
                    json.push('\'');
                }
                // In Python these start a character's code, and in a pattern they stand as they are.
                'x' | 'U' if characters.clone().take(2).all(|c| c.is_ascii_hexdigit()) => {
                    return None;
                }
                escape @ ('\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't' | 'u') => {
                    has_escape = true;
                    json.extend(['\\', escape]);
                }
                other => {
                    has_bare_backslash = true;
                    json.extend(['\\', '\\', other]);
                }
            },
            '"' => json.push_str("\\\""),
            '\0'..' ' => json.push_str(&format!("\\u{:04x}", u32::from(character))),
            _ => json.push(character),
        }
    }
    json.push('"');
    if has_escape && has_bare_backslash {
        return None;
    }
    serde_json::from_str(&json).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn what_has_one_meaning_is_read() {
        for (written, expected) in [
            ("{\"a\": \"one\n\ttwo\"}", json!({"a": "one\n\ttwo"})),
            (
                r#"{'a': 'say "it\'s"', b: [True, None,],}"#,
                json!({"a": "say \"it's\"", "b": [true, null]}),
            ),
            (r#"{"a": "^\d+\.csv$"}"#, json!({"a": r"^\d+\.csv$"})),
            (r#""{\"a\": 1}""#, json!({"a": 1})),
            ("```json\n{\"a\": 1}\n```", json!({"a": 1})),
            (r#"{}{"a": 1}{"a":1}<|call|>"#, json!({"a": 1})),
            (" ", json!({})),
        ] {
            assert_eq!(json!(arguments(written).unwrap()), expected, "{written}");
        }
    }

    #[test]
    fn what_has_two_meanings_or_none_is_refused() {
        let too_deep = format!("{{\"a\": {}{}}}", "[".repeat(200), "]".repeat(200));
        for written in [
            r#"{"a": "C:\bin\app"}"#,
            r#"{"a": 1 "b": 2}"#,
            r#"{"a": 1}{"a"#,
            r#"{"a": 1} {"a": 2}"#,
            r#"{"a": 1, "a": 2}"#,
            r#"{"a": 1}</x>, "b": 2<|call|>"#,
            r"{a: 'caf\xe9'}",
            r"{a: '\d\''}",
            "{a: yes}",
            "[1]",
            &too_deep,
        ] {
            assert!(arguments(written).is_err(), "{written}");
        }
    }

    fn any_object() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<String>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            Just(Value::Null)
        ];
        let value = leaf.prop_recursive(3, 20, 4, |inner| {
            let object = prop::collection::vec(("[\"'a-c\\\\]{0,3}", inner.clone()), 0..4);
            prop_oneof![
                prop::collection::vec(inner, 0..4).prop_map(Value::from),
                object.prop_map(Value::from_iter)
            ]
        });
        value.prop_map(|value| json!({"key": value}))
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn valid_json_keeps_its_meaning(object in any_object()) {
            prop_assert_eq!(parse(&format!("{object:#}")), Some(object));
        }

        #[test]
        fn a_cut_object_is_never_read(object in any_object(), cut: prop::sample::Index) {
            let text = object.to_string();
            let cut = text.floor_char_boundary(1 + cut.index(text.len() - 1));
            prop_assert!(arguments(&text[..cut]).is_err());
        }
    }
}
