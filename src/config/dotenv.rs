//! `.env` as Notepad, PowerShell and shells write it.
//!
//! dotenvy expands `$` and backslashes, which would alter a password unseen, and its errors quote the
//! secret. So it gets one quoted value at a time, and what could be read in two ways is refused.

use std::collections::BTreeMap;

use crate::platform::files;

#[derive(Clone, Debug, Default)]
pub struct DotEnv {
    /// A refused value is an error only for whoever needs it: the file may serve other programs too.
    pub values: BTreeMap<String, Result<String, String>>,
    pub warnings: Vec<String>,
    /// Values that are not used and may still be secret: refused, replaced, commented out, or with their escapes.
    unused: Vec<(String, String)>,
}

impl DotEnv {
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
            if value
                .as_ref()
                .is_ok_and(|value| value.contains(char::REPLACEMENT_CHARACTER))
            {
                *value = Err(format!(
                    "{file}: the value of {name} is not UTF-8 text. Save the file as UTF-8."
                ));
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
            parsed.warnings.push(format!(
                "{place}: this line is not NAME=value, so it is skipped."
            ));
            continue;
        };
        let value = value(rest, &lines[next..]).map(|(value, further_lines)| {
            next += further_lines;
            value
        });
        parsed.values.insert(
            name.into(),
            value.map_err(|cause| format!("{place}: the value of {name} {cause}")),
        );
    }
    if parsed.values.values().any(Result::is_err) {
        // Another program may expand what we refuse.
        let expanded = dotenvy::from_read_iter(text.as_bytes()).flatten();
        let is_refused = |name: &String| parsed.values.get(name).is_some_and(Result::is_err);
        parsed
            .unused
            .extend(expanded.filter(|(name, _)| is_refused(name)));
    }
    parsed
}

/// A value's characters as the file has them, without its quotes and its comment.
fn as_written(rest: &str, following: &[&str]) -> String {
    const QUOTES: [char; 6] = ['\'', '"', '“', '”', '‘', '’'];
    let Some(inside) = rest.trim_start().strip_prefix(QUOTES) else {
        return without_comment(rest).into();
    };
    if let Some((value, _)) = without_comment(inside)
        .rsplit_once(QUOTES)
        .or(inside.rsplit_once(QUOTES))
    {
        return value.into();
    }
    let mut further = following.iter().take(MAX_LINES_IN_VALUE);
    match further.position(|line| line.contains(QUOTES)) {
        // A line that sets a variable of its own shows that the quote was never closed.
        Some(last)
            if split(following[last]).is_none_or(|(_, rest)| rest.matches(QUOTES).count() == 1) =>
        {
            let lines = format!("{inside}\n{}", following[..=last].join("\n"));
            lines.split(QUOTES).next().unwrap_or_default().into()
        }
        _ => inside.into(),
    }
}

fn without_comment(rest: &str) -> &str {
    let comment = [" #", "\t#"]
        .iter()
        .filter_map(|mark| rest.find(mark))
        .min();
    rest[..comment.unwrap_or(rest.len())].trim()
}

fn split(line: &str) -> Option<(&str, &str)> {
    let prefixes = ["export ", "export\t", "set ", "SET ", "$env:", "$Env:"];
    let line = prefixes
        .iter()
        .find_map(|prefix| line.strip_prefix(prefix))
        .unwrap_or(line);
    let (name, rest) = line.split_once('=')?;
    let name = name.trim();
    let legal = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    legal.then_some((name, rest))
}

/// The value, and how many of the following lines it took.
fn value(rest: &str, following: &[&str]) -> Result<(String, usize), String> {
    let start = rest.trim_start();
    if start.starts_with(['“', '”', '‘', '’']) {
        return Err("is in curly quotes. Use straight quotes, or none.".into());
    }
    if !start.starts_with(['\'', '"']) {
        let bare = without_comment(rest);
        refuse_variables(bare)?;
        return Ok((bare.into(), 0));
    }
    let mut quoted = start.to_owned();
    for further_lines in 0..=following.len().min(MAX_LINES_IN_VALUE) {
        if further_lines > 0 {
            quoted = format!("{quoted}\n{}", following[further_lines - 1]);
        }
        if let Some(value) = unquote(&quoted)? {
            return Ok((value, further_lines));
        }
    }
    Err("has a quote that is not closed. Close it.".into())
}

/// `None` while the quote is still open.
fn unquote(text: &str) -> Result<Option<String>, String> {
    let quote = if text.starts_with('"') { '"' } else { '\'' };
    let mut escaped = false;
    let closing = text.char_indices().skip(1).find(|&(_, c)| {
        let closes = c == quote && !escaped;
        escaped = quote == '"' && c == '\\' && !escaped;
        closes
    });
    let Some((end, _)) = closing else {
        return Ok(None);
    };
    let (quoted, after) = text.split_at(end + 1);
    if !after.trim().is_empty() && !after.trim_start().starts_with('#') {
        return Err(
            "has text after its closing quote. Put the whole value in one pair of quotes.".into(),
        );
    }
    if quote == '\'' {
        return Ok(Some(quoted[1..end].into()));
    }
    let unescaped = quoted.replace("\\\"", "").replace("\\$", "");
    if unescaped.contains('\\') {
        return Err(format!(
            "has a backslash in double quotes, which could be an escape. {USE_SINGLE_QUOTES}"
        ));
    }
    refuse_variables(&unescaped)?;
    let line = format!("NAME={}\n", quoted.replace("\\$", "$").replace('$', "\\$"));
    match dotenvy::from_read_iter(line.as_bytes()).next() {
        Some(Ok((_, value))) => Ok(Some(value)),
        _ => Err(format!("cannot be read. {USE_SINGLE_QUOTES}")),
    }
}

/// `${NAME}` and `$NAME` may mean a variable. Any other `$` is part of the value.
fn refuse_variables(value: &str) -> Result<(), String> {
    let names_variable = |after: &str| {
        let word = after
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()
            .unwrap_or_default();
        let is_upper_case =
            word.starts_with(|c: char| c.is_ascii_uppercase()) && word == word.to_uppercase();
        after.starts_with(['{', '(']) || (word.len() > 2 && is_upper_case)
    };
    if value.split('$').skip(1).any(names_variable) {
        return Err(format!(
            "has a $ that could mean a variable, and those are not expanded. {USE_SINGLE_QUOTES}"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<String, String> {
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
            let error = read(&format!("\nK={value}\nL=\"x\"")).unwrap_err();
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
