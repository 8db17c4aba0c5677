//! Splitting a command into its values.

use anyhow::{Result, ensure};

use crate::protocol::Problem;

/// Only quotes are special: a backslash belongs to a Windows path.
pub fn split(line: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars().peekable();
    while let Some(c) = characters.next() {
        let starts_value = |word: &String| word.ends_with(['=', ':']) && !word.contains('{');
        match (quote, c) {
            (Some('"'), '\\') => {
                let escaped = characters.next_if(|next| matches!(next, '"' | '\\'));
                word.get_or_insert_default().push(escaped.unwrap_or(c));
            }
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') if word.as_ref().is_none_or(starts_value) => {
                quote = Some(c);
                word.get_or_insert_default();
            }
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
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
