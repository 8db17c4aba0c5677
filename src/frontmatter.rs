//! The YAML that stands between two lines of `---` at the top of a Markdown file.

use anyhow::{Context, Result};
use serde_json::{Map, Value};

/// Aliases let a little YAML stand for a great deal, and no real file needs more than this.
const MAX_YAML: usize = 64_000;

/// A Markdown file in its two parts.
pub struct Document<'a> {
    /// Empty if there is no frontmatter.
    pub fields: Map<String, Value>,
    pub body: &'a str,
}

pub fn parse(text: &str) -> Result<Document<'_>> {
    let Some((yaml, body)) = split(text) else {
        return Ok(Document {
            fields: Map::new(),
            body: text.trim(),
        });
    };
    anyhow::ensure!(yaml.len() <= MAX_YAML, "its frontmatter is over 64 KB");
    let fields = read(yaml).or_else(|error| read(&with_colons_quoted(yaml)).map_err(|_| error));
    Ok(Document {
        fields: fields.context("its frontmatter is not YAML with names and values")?,
        body: body.trim(),
    })
}

fn read(yaml: &str) -> Result<Map<String, Value>, yaml_serde::Error> {
    yaml_serde::from_str::<Option<_>>(yaml).map(Option::unwrap_or_default)
}

fn split(text: &str) -> Option<(&str, &str)> {
    let (opening, rest) = text.trim_start().split_once('\n')?;
    if opening.trim_end() != "---" {
        return None;
    }
    let mut offset = 0;
    for line in rest.split_inclusive('\n') {
        if line.trim_end() == "---" {
            return Some((&rest[..offset], &rest[offset + line.len()..]));
        }
        offset += line.len();
    }
    None
}

/// People write `description: Use when: ...`, which YAML forbids and other hosts accept.
fn with_colons_quoted(yaml: &str) -> String {
    let quote = |line: &str| match line.split_once(": ") {
        Some((key, value))
            if !key.starts_with(' ')
                && !value.trim_start().starts_with(['"', '\'', '{', '['])
                && (value.contains(": ") || value.ends_with(':')) =>
        {
            format!("{key}: {}\n", Value::from(value.trim()))
        }
        _ => format!("{line}\n"),
    };
    yaml.lines().map(quote).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_rule_in_the_body_is_no_frontmatter() {
        let document = parse("Title\n---\nname: x\n---\n").unwrap();
        assert!(document.fields.is_empty() && document.body.starts_with("Title"));
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn a_description_is_read_as_it_was_typed(
            description in "Use [a-zé ]{0,9}[a-z](: [a-z\"']{1,9}){0,2}",
            newline in "\r?\n",
            body in "[a-z](\n---\n[a-z])?",
        ) {
            let text = ["---", "name: n", &format!("description: {description}"), "--- ", &body].join(&newline);
            let document = parse(&text).unwrap();
            prop_assert_eq!(&document.fields["description"], &Value::from(description));
            prop_assert_eq!(document.body, body);
        }
    }
}
