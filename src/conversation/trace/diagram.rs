//! A turn as a sequence diagram, written for Mermaid or drawn as SVG.

use std::collections::HashMap;
use std::fmt::Write;

use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::{StepEnd, StepKind, TracedTurn};
use crate::protocol::Message;
use crate::text::foreign::{escape_html, one_line};
use crate::text::{prefix, shorten};

const USER: usize = 0;
const HOST: usize = 1;
const MODEL: usize = 2;

pub(super) struct Diagram {
    participants: Vec<String>,
    arrows: Vec<Arrow>,
}

struct Arrow {
    from: usize,
    to: usize,
    label: String,
    /// The index of the step that it belongs to. The question and the answer have none.
    step: Option<usize>,
}

impl Arrow {
    fn is_reply(&self) -> bool {
        self.to < self.from
    }
}

fn label(text: &str, max_bytes: usize) -> String {
    let line = one_line(prefix(text, 1000));
    if line.is_empty() {
        "(empty)".into()
    } else {
        shorten(&line, max_bytes).into()
    }
}

impl Diagram {
    pub fn new(turn: &TracedTurn) -> Self {
        let mut participants = Vec::from(["User", "Host", "Model"].map(String::from));
        let mut arrows = Vec::new();
        let mut draw = |from, to, text: &str, step| {
            let label = label(text, 60);
            arrows.push(Arrow {
                from,
                to,
                label,
                step,
            });
        };
        let mut columns = HashMap::new();
        draw(USER, HOST, turn.question, None);
        for (index, step) in turn.steps.iter().enumerate() {
            let (to, sent) = match &step.kind {
                StepKind::Request(title, ..) => (MODEL, title[..1].to_lowercase() + &title[1..]),
                StepKind::Call(call) => {
                    let column = call.server.as_ref().map_or(HOST, |name| {
                        *columns.entry(name).or_insert_with(|| {
                            participants.push(label(name, 20));
                            participants.len() - 1
                        })
                    });
                    (column, format!("{} {}", call.name, call.arguments))
                }
                StepKind::Sample(sample) => (MODEL, format!("sampling for {}", sample.server)),
                StepKind::Note(text) => (HOST, text.clone()),
                StepKind::Exchange(_) => continue,
            };
            let whose = step.helper.map(|number| format!("helper {number}: "));
            draw(HOST, to, &(whose.unwrap_or_default() + &sent), Some(index));
            let calls = step.message.into_iter().flat_map(Message::calls);
            let called = calls.map(|call| &call.name).join(", ");
            let reply = match step.end {
                StepEnd::Response(..) if called.is_empty() => "text".into(),
                StepEnd::Response(..) => format!("call {called}"),
                StepEnd::Failure(error) => error.into(),
                _ if let Some(result) = step.result()
                    && to != HOST =>
                {
                    result.text()
                }
                _ => continue,
            };
            draw(to, HOST, &reply, Some(index));
        }
        draw(HOST, USER, turn.outcome().1, None);
        Self {
            participants,
            arrows,
        }
    }

    pub fn mermaid(&self) -> String {
        // Mermaid gives meaning to most punctuation, so nearly all of it is written as an entity code.
        let coded = |c: char| match c.is_alphanumeric() || " .,_?…".contains(c) {
            true => c.into(),
            false => format!("#{};", u32::from(c)),
        };
        let escape = |text: &str| text.chars().map(coded).join("");
        let id = |index: usize| match index {
            ..=MODEL => self.participants[index].clone(),
            _ => format!("Server{}", index - MODEL),
        };
        let mut text = String::from("sequenceDiagram");
        for (index, name) in self.participants.iter().enumerate() {
            text += &format!("\n    participant {}", id(index));
            if index > MODEL {
                text += &format!(" as {}", escape(name));
            }
        }
        for arrow in &self.arrows {
            let (from, to) = (id(arrow.from), id(arrow.to));
            let line = if arrow.is_reply() { "-->>" } else { "->>" };
            text += &format!("\n    {from}{line}{to}: {}", escape(&arrow.label));
        }
        text
    }

    /// `anchor` gives the id that the arrows of a step link to.
    pub fn svg(&self, anchor: impl Fn(usize) -> String) -> String {
        const COLUMN: usize = 270;
        const ROW: usize = 36;
        const GLYPH: usize = 7;
        let x = |participant: usize| 85 + participant * COLUMN;
        let width = x(self.participants.len() - 1) + 85;
        let height = (self.arrows.len() + 2) * ROW;
        let mut svg = format!(
            r#"<svg role="img" aria-label="Sequence diagram" viewBox="0 0 {width} {height}" width="{width}">"#
        );
        for (index, name) in self.participants.iter().enumerate() {
            let x = x(index);
            let _ = write!(
                svg,
                r#"<path class="life" d="M{x} 30V{height}"/><rect x="{}" y="1" width="160" height="29" rx="5"/><text x="{x}" y="20">{}</text>"#,
                x - 80,
                escape_html(name)
            );
        }
        for (row, arrow) in self.arrows.iter().enumerate() {
            let (start, end, y) = (x(arrow.from), x(arrow.to), (row + 2) * ROW - 6);
            let (label, room) = (&arrow.label, (start.abs_diff(end).max(COLUMN) - 14) / GLYPH);
            let mut ever_shorter = (0..=label.len()).rev().map(|bytes| shorten(label, bytes));
            let fitting = ever_shorter.find(|text| text.width() <= room);
            let (line, tip, middle) = if start == end {
                let line = format!("M{start} {}h14v8H{end}", y - 2);
                (line, y + 6, start + COLUMN / 2)
            } else {
                (format!("M{start} {y}H{end}"), y, start.midpoint(end))
            };
            let head = if end > start {
                "m-8 -4l8 4l-8 4"
            } else {
                "m8 -4l-8 4l8 4"
            };
            let link = arrow
                .step
                .map(|step| format!(" href=\"#{}\"", anchor(step)));
            let link = link.unwrap_or_default();
            let _ = write!(
                svg,
                r#"<a{link}><path class="{}" d="{line}"/><path d="M{end} {tip}{head}"/><text x="{middle}" y="{}"><title>{}</title>{}</text></a>"#,
                if arrow.is_reply() { "reply" } else { "sent" },
                y - 7,
                escape_html(label),
                escape_html(&fitting.unwrap_or_default())
            );
        }
        svg + "</svg>"
    }
}
