//! `.env` as Notepad, PowerShell and shells write it.
//!
//! dotenvy expands `$` and backslashes, which would alter a password unseen, and its errors quote the
//! secret. So the values are read here, and what could be read in two ways is refused.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use itertools::chain;

use crate::platform::files;
use crate::protocol::Problem;

#[derive(Clone, Debug, Default)]
pub struct DotEnv {
    /// A refused value is an error only for whoever needs it: the file may serve other programs too.
    pub values: BTreeMap<String, Result<String, Problem>>,
    pub warnings: Vec<String>,
    /// Values that are not used and may still be secret: refused, replaced, commented out, or with their escapes.
    unused: Vec<(String, String)>,
}

impl DotEnv {
    /// Empty counts as unset.
    pub fn get(&self, name: &str) -> Result<Option<&str>> {
        match self.values.get(name) {
            Some(Err(refusal)) => bail!("{refusal}"),
            Some(Ok(value)) if !value.is_empty() => Ok(Some(value)),
            _ => Ok(None),
        }
    }

    /// Each name with its value, and then with whatever else the file could be taken to say.
    pub fn readings(&self) -> impl Iterator<Item = (&str, &str)> {
        let values = self.values.iter();
        let used = values.filter_map(|(name, value)| Some((name, value.as_ref().ok()?)));
        let unused = self.unused.iter().map(|(name, value)| (name, value));
        used.chain(unused)
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// For a file that was not all UTF-8. A replaced byte in a comment or in another value does no harm.
    pub fn refuse_damaged_values(&mut self, file: &str) {
        for (name, value) in &mut self.values {
            if matches!(value, Ok(text) if text.contains(char::REPLACEMENT_CHARACTER)) {
                let cause = "is not UTF-8 text. Save the file as UTF-8.";
                *value = Err(format!("{file}: the value of {name} {cause}").into());
            }
        }
    }
}

const MAX_LINES_IN_VALUE: usize = 200;
const USE_SINGLE_QUOTES: &str = "Write the value out in 'single quotes', which keep it exactly.";

pub fn parse(text: &str, file: &str) -> DotEnv {
    let text = files::unix_newlines(text);
    let lines: Vec<&str> = text.lines().collect();
    let mut parsed = DotEnv::default();
    let mut next = 0;
    while let Some(line) = lines.get(next) {
        next += 1;
        let line = line.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
        if let Some((name, rest)) = split(line.trim_start_matches(['#', ' '])) {
            let written = as_written(rest, &lines[next..]);
            parsed.unused.push((name.into(), written));
        }
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let place = format!("{file}:{next}");
        let Some((name, rest)) = split(line) else {
            let warning = format!("{place}: this line is not NAME=value, so it is skipped.");
            parsed.warnings.push(warning);
            continue;
        };
        let value = match value(rest, &lines[next..]) {
            Ok(value) => {
                next += value.matches('\n').count();
                Ok(value)
            }
            Err(cause) => Err(format!("{place}: the value of {name} {cause}").into()),
        };
        parsed.values.insert(name.into(), value);
    }
    if parsed.values.values().any(Result::is_err) {
        // Another program may expand what we refuse.
        for (name, expanded) in dotenvy::from_read_iter(text.as_bytes()).flatten() {
            if parsed.get(&name).is_err() {
                parsed.unused.push((name, expanded));
            }
        }
    }
    parsed
}

/// A value's characters as the file has them, without its quotes and its comment.
fn as_written(rest: &str, following: &[&str]) -> String {
    const QUOTES: [char; 6] = ['\'', '"', '“', '”', '‘', '’'];
    let Some(inside) = rest.trim_start().strip_prefix(QUOTES) else {
        return without_comment(rest).into();
    };
    let before_comment = without_comment(inside).rsplit_once(QUOTES);
    if let Some((value, _)) = before_comment.or(inside.rsplit_once(QUOTES)) {
        return value.into();
    }
    let mut further = following.iter().take(MAX_LINES_IN_VALUE);
    // A line that sets a variable of its own shows that the quote was never closed.
    if let Some(last) = further.position(|line| line.contains(QUOTES))
        && split(following[last]).is_none_or(|(_, rest)| rest.matches(QUOTES).count() == 1)
    {
        let lines = format!("{inside}\n{}", following[..=last].join("\n"));
        return lines.split(QUOTES).next().unwrap_or_default().into();
    }
    inside.into()
}

fn without_comment(rest: &str) -> &str {
    let comment = rest.find(" #").into_iter().chain(rest.find("\t#")).min();
    rest[..comment.unwrap_or(rest.len())].trim()
}

fn split(line: &str) -> Option<(&str, &str)> {
    let prefixes = ["export ", "export\t", "set ", "SET ", "$env:", "$Env:"];
    let unprefixed = prefixes.iter().find_map(|prefix| line.strip_prefix(prefix));
    let (name, rest) = unprefixed.unwrap_or(line).split_once('=')?;
    let name = name.trim();
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    (!name.is_empty() && name.chars().all(is_legal)).then_some((name, rest))
}

/// The value that starts in `rest`. It has a line break for each of the following lines that it took.
fn value(rest: &str, following: &[&str]) -> Result<String> {
    let start = rest.trim_start();
    if start.starts_with(['“', '”', '‘', '’']) {
        bail!("is in curly quotes. Use straight quotes, or none.");
    }
    if !start.starts_with(['\'', '"']) {
        let bare = without_comment(rest);
        refuse_variables(bare)?;
        return Ok(bare.into());
    }
    let mut text = String::new();
    for line in chain([&start], following.iter().take(MAX_LINES_IN_VALUE)) {
        text.push_str(line);
        if let Some(end) = closing_quote(&text) {
            return unquote(&text[..=end], text[end + 1..].trim());
        }
        text.push('\n');
    }
    bail!("has a quote that is not closed. Close it.")
}

/// Where the quote that `text` starts with is closed.
fn closing_quote(text: &str) -> Option<usize> {
    let quote = text.chars().next()?;
    let mut escaped = false;
    let closes = |c: char| {
        let closes = c == quote && !escaped;
        escaped = quote == '"' && c == '\\' && !escaped;
        closes
    };
    Some(1 + text[1..].find(closes)?)
}

fn unquote(quoted: &str, after: &str) -> Result<String> {
    if !after.is_empty() && !after.starts_with('#') {
        bail!("has text after its closing quote. Put the whole value in one pair of quotes.");
    }
    let inside = &quoted[1..quoted.len() - 1];
    if quoted.starts_with('\'') {
        return Ok(inside.into());
    }
    let unescaped = inside.replace("\\\"", "").replace("\\$", "");
    if unescaped.contains('\\') {
        bail!("has a backslash in double quotes, which could be an escape. {USE_SINGLE_QUOTES}");
    }
    refuse_variables(&unescaped)?;
    Ok(inside.replace('\\', ""))
}

/// `${NAME}` and `$NAME` may mean a variable. Any other `$` is part of the value.
fn refuse_variables(value: &str) -> Result<()> {
    for after in value.split('$').skip(1) {
        let word = first_word(after);
        let is_upper_case =
            word.starts_with(|c: char| c.is_ascii_uppercase()) && word == word.to_uppercase();
        if after.starts_with(['{', '(']) || (word.len() > 2 && is_upper_case) {
            bail!(
                "has a $ that could mean a variable, and those are not expanded. {USE_SINGLE_QUOTES}"
            );
        }
    }
    Ok(())
}

/// As much of the start of `text` as the name of a variable could take.
pub fn first_word(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    &text[..end.unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<String, Problem> {
        parse(text, ".env").values.remove("K").expect("K is set")
    }

    #[test]
    fn reads_what_people_write() {
        for (text, expected) in [
            ("K=v", "v"),
            ("export K = v # note\r\n", "v"),
            ("$env:K=\"v\"", "v"),
            ("set K=two words ", "two words"),
            ("K=pa$$w0rd#1", "pa$$w0rd#1"),
            ("K=\"pa$sw \\\"x\\\"\" # note", "pa$sw \"x\""),
            ("K=C:\\new\\table", "C:\\new\\table"),
            ("K=it's", "it's"),
            ("K='${A}\n\\'\nL=1", "${A}\n\\"),
            ("K= # unset", ""),
            ("K=1\nK=2", "2"),
        ] {
            assert_eq!(read(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn refuses_the_ambiguous_without_quoting_it() {
        for value in [
            "hunter${X}",
            "\"hunter$HOME\"",
            "\"hunter\\n\"",
            "\"hunter",
            "“hunter”",
            "'hunter'2",
        ] {
            let error = read(&format!("\nK={value}\nL=\"x\"")).unwrap_err().cause;
            assert!(
                error.starts_with(".env:2: ") && !error.contains("hunter"),
                "{error}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_secret_is_kept_or_refused(secret in "[a-zA-Z0-9][!#-&(-~]{0,20}", quote in "['\"]?") {
            prop_assume!(quote != "\"" || !secret.contains("\\$"));
            if let Ok(value) = read(&format!("K={quote}{secret}{quote}\n")) {
                prop_assert_eq!(value, secret);
            }
        }
    }
}
