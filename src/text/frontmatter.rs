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
    let (yaml, body) = split(text).unwrap_or(("", text));
    anyhow::ensure!(yaml.len() <= MAX_YAML, "its frontmatter is over 64 KB");
    let fields = yaml_serde::from_str::<Option<_>>(yaml).map(Option::unwrap_or_default);
    let fields = fields.or_else(|error| read_as_lines(yaml).ok_or(error));
    Ok(Document {
        fields: fields.context("its frontmatter is not YAML with names and values")?,
        body: body.trim(),
    })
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

/// People write `description: Use when: ...` and much else that YAML forbids and other hosts accept.
/// Here each value is the text after its name, with any indented lines that follow.
fn read_as_lines(yaml: &str) -> Option<Map<String, Value>> {
    let mut fields: Vec<(&str, String)> = Vec::new();
    let mut is_in_example = false;
    for line in yaml.lines() {
        // Claude Code writes such blocks into a description, with lines that look like fields.
        let is_example = is_in_example || line.starts_with("<example>");
        is_in_example = is_example && !line.contains("</example>");
        if line.trim().is_empty() || line.starts_with('#') {
            continue;
        }
        if is_example || line.starts_with([' ', '\t', '-']) {
            fields.last_mut()?.1 += &format!(" {}", line.trim());
        } else {
            let (name, value) = line.split_once(':')?;
            let value = value.trim().trim_start_matches(['>', '|', '-', '+']);
            fields.push((name.trim(), value.into()));
        }
    }
    let field = |(name, text): &(&str, String)| (name.to_string(), unquoted(text.trim()).into());
    Some(fields.iter().map(field).collect())
}

fn unquoted(text: &str) -> String {
    match yaml_serde::from_str(text) {
        Ok(inner) if text.starts_with(['"', '\'']) => inner,
        _ => text.into(),
    }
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

    #[test]
    fn what_yaml_forbids_is_read_as_text() {
        let text = "---\nname: 'n'\nargument-hint: [a] [b]\ndescription: >\n  `Ship` it.\n  Triggers: a, b\n---\n";
        let fields = parse(text).unwrap().fields;
        assert_eq!(fields["name"], "n");
        assert_eq!(fields["description"], "`Ship` it. Triggers: a, b");
    }

    #[test]
    fn an_example_stays_in_its_description() {
        let text = "---\ndescription: For reviews. Examples:\n<example>\nmodel: A car.\n</example>\ntools: Read\n---\n";
        let fields = Value::from(parse(text).unwrap().fields);
        let description = "For reviews. Examples: <example> model: A car. </example>";
        assert_eq!(
            fields,
            serde_json::json!({"description": description, "tools": "Read"})
        );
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
