//! Splitting a command into its values.

use std::ops::Range;

use anyhow::{Result, ensure};

use crate::protocol::Problem;

/// One value of a command.
pub struct TypedWord {
    pub value: String,
    /// Where it was typed, with its quotes.
    pub place: Range<usize>,
}

pub fn split(line: &str) -> Result<Vec<String>> {
    Ok(locate(line)?.into_iter().map(|word| word.value).collect())
}

/// Only quotes are special: a backslash belongs to a Windows path.
pub fn locate(line: &str) -> Result<Vec<TypedWord>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<TypedWord>, None);
    let mut characters = line.char_indices().peekable();
    while let Some((at, c)) = characters.next() {
        if quote.is_none() && c.is_whitespace() {
            words.extend(word.take());
            continue;
        }
        let is_new = word.is_none();
        let TypedWord { value, place } = word.get_or_insert_with(|| TypedWord {
            value: String::new(),
            place: at..at,
        });
        let starts_value = is_new || (value.ends_with(['=', ':']) && !value.contains('{'));
        match (quote, c) {
            (Some('"'), '\\') => {
                let escaped = characters.next_if(|(_, next)| matches!(next, '"' | '\\'));
                value.push(escaped.map_or(c, |(_, escaped)| escaped));
            }
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') if starts_value => quote = Some(c),
            _ => value.push(c),
        }
        place.end = characters.peek().map_or(line.len(), |(next, _)| *next);
    }
    ensure!(quote.is_none(), Problem::misuse("a quote is not closed."));
    words.extend(word);
    Ok(words)
}

/// `text` without the quotes around all of it, which a user of a shell writes out of habit.
pub fn unquoted(text: &str) -> &str {
    let within = |quote| {
        let inner = text.strip_prefix(quote)?.strip_suffix(quote)?;
        (!inner.contains(quote)).then_some(inner)
    };
    within('"').or(within('\'')).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_quotes_that_start_a_value_are_special() {
        let words =
            super::split(r#"call a="x \"y\"" b='1 2' c=it's d=C:\dir e={"k":"v"} """#).unwrap();
        assert_eq!(
            words,
            [
                "call",
                r#"a=x "y""#,
                "b=1 2",
                "c=it's",
                r"d=C:\dir",
                r#"e={"k":"v"}"#,
                ""
            ]
        );
        assert!(super::split("call a='open").is_err());
    }
}
