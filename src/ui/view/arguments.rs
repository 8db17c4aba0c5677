//! A call's arguments, laid out for the person who has to approve it.
//!
//! Everything is shown, with nothing masked or cut. Hidden characters are spelled out, and each line of a
//! text has a mark before it, so that no value can pass for another argument or for our own words.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde_json::{Map, Value};
use similar::{ChangeTag, TextDiff};

use crate::text::foreign::escape;
use crate::ui::screen::{DIM, Layout};
use crate::ui::{ERROR, PLAIN};

const ADDED: Style = AnsiColor::Green.on_default();
/// The words by which tools tell the text that goes from the text that comes.
const PAIRS: [(&str, &str); 5] = [
    ("old", "new"),
    ("Old", "New"),
    ("search", "replace"),
    ("find", "replace"),
    ("before", "after"),
];

/// The lines for a call's arguments.
pub fn lines(arguments: &Value, layout: Layout) -> Vec<String> {
    let mut writer = ArgumentLines {
        layout,
        lines: Vec::new(),
    };
    if let Some(fields) = arguments.as_object() {
        writer.fields(fields, 1);
    }
    writer.lines
}

struct ArgumentLines {
    layout: Layout,
    lines: Vec<String>,
}

impl ArgumentLines {
    fn fields(&mut self, fields: &Map<String, Value>, depth: usize) {
        let edits: Vec<_> = fields
            .keys()
            .filter_map(|name| Edit::starting_at(name, fields))
            .collect();
        for (name, value) in fields {
            match edits.iter().find(|edit| edit.old_name == name) {
                Some(edit) => self.diff(edit, depth),
                None if edits.iter().any(|edit| edit.new_name == *name) => {}
                None => self.value(&label(name), value, depth),
            }
        }
    }

    fn value(&mut self, name: &str, value: &Value, depth: usize) {
        let is_nested = |item: &Value| {
            item.is_object() || item.as_str().is_some_and(|text| text.contains('\n'))
        };
        match value {
            Value::Object(fields) if !fields.is_empty() => {
                self.named(name, "", depth);
                self.fields(fields, depth + 1);
            }
            Value::Array(items) if items.iter().any(is_nested) => {
                for (index, item) in items.iter().enumerate() {
                    self.value(&format!("{name}[{index}]"), item, depth);
                }
            }
            Value::String(text) if text.contains('\n') => {
                self.named(name, "", depth);
                for line in text.split('\n') {
                    self.marked(PLAIN, '│', line, depth);
                }
            }
            Value::String(text) if is_plain(text) => self.named(name, text, depth),
            other => self.named(name, &other.to_string(), depth),
        }
    }

    fn diff(&mut self, edit: &Edit, depth: usize) {
        self.named(
            &format!("{} → {}", label(edit.old_name), label(&edit.new_name)),
            "",
            depth,
        );
        let old: Vec<&str> = edit.old.split('\n').collect();
        let new: Vec<&str> = edit.new.split('\n').collect();
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(200))
            .diff_slices(&old, &new);
        for change in diff.iter_all_changes() {
            match change.tag() {
                ChangeTag::Equal => self.marked(PLAIN, '│', change.value(), depth),
                ChangeTag::Delete => self.marked(ERROR, '-', change.value(), depth),
                ChangeTag::Insert => self.marked(ADDED, '+', change.value(), depth),
            }
        }
    }

    fn named(&mut self, name: &str, text: &str, depth: usize) {
        let name = self.layout.style(DIM, &format!("{name}:"));
        let line = format!("{}{name} {}", "  ".repeat(depth), escape(text));
        self.lines.push(line.trim_end().into());
    }

    fn marked(&mut self, style: Style, mark: char, text: &str, depth: usize) {
        for row in self.rows(&escape(text), depth * 2 + 2) {
            let row = self.layout.style(style, &format!("{mark} {row}"));
            self.lines.push("  ".repeat(depth) + &row);
        }
    }

    /// A line in rows that fit, so that each has its mark. No space is lost, and a row that goes on ends in `\`.
    fn rows(&self, line: &str, indent: usize) -> Vec<String> {
        let room = self
            .layout
            .width
            .map_or(usize::MAX, |width| width.saturating_sub(indent + 1).max(8));
        let mut rows = vec![String::new()];
        let mut used = 0;
        for word in line.split_inclusive(' ') {
            let width = textwrap::core::display_width(word);
            if used > 0 && used + width > room {
                rows.last_mut().expect("there is a row").push('\\');
                rows.push(String::new());
                used = 0;
            }
            rows.last_mut().expect("there is a row").push_str(word);
            used += width;
        }
        rows
    }
}

/// Two arguments that are a text and what is to take its place.
struct Edit<'a> {
    old_name: &'a str,
    new_name: String,
    old: &'a str,
    new: &'a str,
}

impl<'a> Edit<'a> {
    fn starting_at(old_name: &'a str, fields: &'a Map<String, Value>) -> Option<Self> {
        let old = fields[old_name].as_str()?;
        PAIRS
            .iter()
            .filter(|(word, _)| old_name.contains(word))
            .find_map(|(old_word, new_word)| {
                let new_name = old_name.replacen(old_word, new_word, 1);
                let new = fields.get(&new_name)?.as_str()?;
                Some(Self {
                    old_name,
                    new_name,
                    old,
                    new,
                })
            })
    }
}

fn label(name: &str) -> String {
    if is_plain(name) && !name.contains([':', '\n']) {
        escape(name)
    } else {
        escape(&Value::from(name).to_string())
    }
}

/// Whether a string can go without quotes, and not be taken for a number or lose its spaces.
fn is_plain(text: &str) -> bool {
    !text.is_empty()
        && text.trim() == text
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_err()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(arguments: Value) -> Vec<String> {
        lines(
            &arguments,
            Layout {
                width: None,
                has_colour: false,
            },
        )
    }

    #[test]
    fn a_string_is_quoted_only_where_it_could_be_misread() {
        let lines = shown(json!({"a": "tea", "b": "1", "c": 1, "d": " x", "e": ""}));
        assert_eq!(
            lines,
            [
                "  a: tea",
                "  b: \"1\"",
                "  c: 1",
                "  d: \" x\"",
                "  e: \"\""
            ]
        );
    }

    #[test]
    fn no_value_can_pass_for_another_argument() {
        let lines = shown(json!({"text": "x\npath: safe\x1b[2K", "a\nb": 1}));
        assert_eq!(
            lines,
            [
                "  text:",
                "  │ x",
                "  │ path: safe\\u001b[2K",
                "  \"a\\nb\": 1"
            ]
        );
    }
}
