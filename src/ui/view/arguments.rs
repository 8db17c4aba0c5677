//! A call's arguments, laid out for the person who has to approve it.
//!
//! Everything is shown, with nothing masked or cut, but the lines that a file keeps.
//! Hidden characters are spelled out, and each line of a
//! text has a mark before it, so that no value can pass for another argument or for our own words.

use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde_json::{Map, Value};
use similar::{ChangeTag, TextDiff};

use crate::config::Secrets;
use crate::json::Lenient;
use crate::protocol::FileChange;
use crate::text::foreign::escape;
use crate::ui::screen::{DIM, Layout};
use crate::ui::{ERROR, PLAIN};

/// How many of a file's unchanged lines are shown on each side of a change.
const AROUND_CHANGE: usize = 3;
const ADDED: Style = AnsiColor::Green.on_default();
/// The words by which tools tell the text that goes from the text that comes.
const PAIRS: [(&str, &str); 5] = [
    ("old", "new"),
    ("Old", "New"),
    ("search", "replace"),
    ("find", "replace"),
    ("before", "after"),
];

/// The lines for a call's arguments. Those that make a `change` to a file are shown as its diff.
pub fn lines(arguments: &Value, change: Option<&FileChange>, layout: Layout) -> Vec<String> {
    let lines = Vec::new();
    let mut writer = ArgumentLines { layout, lines };
    let Some(fields) = arguments.as_object() else {
        return writer.lines;
    };
    let Some(FileChange {
        old,
        new,
        arguments: shown,
    }) = change
    else {
        writer.fields(fields, 1);
        return writer.lines;
    };
    let mut others = fields.clone();
    others.retain(|name, _| !shown.contains(name));
    writer.fields(&others, 1);
    writer.named("the change", "", 1);
    writer.diff(old, new, AROUND_CHANGE, 1);
    writer.lines
}

/// The lines for a call that is only reported, and so need not show a secret.
pub fn masked_lines(arguments: &Value, secrets: &Secrets, layout: Layout) -> Vec<String> {
    let masked =
        serde_json::from_str(&secrets.mask_json(arguments.to_string())).unwrap_or_default();
    // Keys and numbers are masked only as text.
    let lines = lines(&masked, None, layout).into_iter();
    lines.map(|line| secrets.mask(&line).into()).collect()
}

struct ArgumentLines {
    layout: Layout,
    lines: Vec<String>,
}

impl ArgumentLines {
    fn fields(&mut self, fields: &Map<String, Value>, depth: usize) {
        let edits: Vec<_> = fields
            .keys()
            .map(|name| replacement(name, fields))
            .collect();
        for ((name, value), edit) in fields.iter().zip(&edits) {
            match edit {
                Some(new_name) => {
                    self.named(&format!("{} → {}", label(name), label(new_name)), "", depth);
                    self.diff(value.text(), fields[new_name].text(), usize::MAX, depth);
                }
                None if edits.iter().flatten().any(|new_name| new_name == name) => {}
                None => self.value(&label(name), value, depth),
            }
        }
    }

    fn value(&mut self, name: &str, value: &Value, depth: usize) {
        let is_nested = |item: &Value| item.is_object() || item.to_string().contains('\\');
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
            Value::String(text)
                if text.contains('\n') || (!is_plain(text) && text.contains(['"', '\\', '\t'])) =>
            {
                self.named(name, "", depth);
                for line in text.split('\n') {
                    self.marked(PLAIN, '│', line, depth);
                }
            }
            Value::String(text) if is_plain(text) => self.named(name, text, depth),
            other => self.named(name, &other.to_string(), depth),
        }
    }

    /// Of the lines that stay, `around` are shown on each side of a change.
    fn diff(&mut self, old: &str, new: &str, around: usize, depth: usize) {
        // A last line break is worth a row only where it comes or goes.
        let ended = old.strip_suffix('\n').zip(new.strip_suffix('\n'));
        let (old, new) = ended.unwrap_or((old, new));
        let old: Vec<&str> = old.split('\n').collect();
        let new: Vec<&str> = new.split('\n').collect();
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(200))
            .diff_slices(&old, &new);
        for (index, operation) in diff.ops().iter().enumerate() {
            let length = operation.old_range().len();
            let after_change = if index == 0 { 0 } else { around };
            let before_change = if index + 1 == diff.ops().len() {
                0
            } else {
                around
            };
            let folded = after_change..length.saturating_sub(before_change);
            let folds = around != usize::MAX && folded.len() > 1;
            for (at, change) in diff.iter_changes(operation).enumerate() {
                match change.tag() {
                    ChangeTag::Equal if folds && at == folded.start => self.marked(
                        DIM,
                        '┊',
                        &format!("{} unchanged lines", folded.len()),
                        depth,
                    ),
                    ChangeTag::Equal if folds && folded.contains(&at) => {}
                    ChangeTag::Equal => self.marked(PLAIN, '│', change.value(), depth),
                    ChangeTag::Delete => self.marked(ERROR, '-', change.value(), depth),
                    ChangeTag::Insert => self.marked(ADDED, '+', change.value(), depth),
                }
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
        let width = self.layout.width.unwrap_or(usize::MAX);
        let room = width.saturating_sub(indent + 1).max(8);
        let (mut rows, mut row, mut used) = (Vec::new(), String::new(), 0);
        for word in line.split_inclusive(' ') {
            let width = textwrap::core::display_width(word);
            if used > 0 && used + width > room {
                rows.push(std::mem::take(&mut row) + "\\");
                used = 0;
            }
            row += word;
            used += width;
        }
        rows.push(row);
        rows
    }
}

/// If the argument `name` is a text that is to be replaced, the name of the one that takes its place.
fn replacement(name: &str, fields: &Map<String, Value>) -> Option<String> {
    let is_text = |name: &str| fields.get(name).is_some_and(Value::is_string);
    let pairs = PAIRS.iter().filter(|(old, _)| name.contains(old));
    let mut new_names = pairs.map(|(old, new)| name.replacen(old, new, 1));
    new_names.find(|new_name| is_text(name) && is_text(new_name))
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
            None,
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
