//! A turn as a sequence diagram, written for Mermaid or drawn as SVG.

use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

use super::{RequestEnd, StepKind, TracedTurn};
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
    is_reply: bool,
    /// The index of the step that it belongs to. The question and the answer have none.
    step: Option<usize>,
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
        let mut diagram = Self {
            participants: ["User", "Host", "Model"].map(String::from).into(),
            arrows: Vec::new(),
        };
        diagram.arrow(USER, HOST, turn.question, false);
        let mut servers = Vec::new();
        for (index, step) in turn.steps.iter().enumerate() {
            let first_arrow = diagram.arrows.len();
            match &step.kind {
                StepKind::Request {
                    model,
                    is_summary,
                    outcome,
                    calls,
                    ..
                } => {
                    diagram.arrow(
                        HOST,
                        MODEL,
                        &format!(
                            "{} to {model}",
                            if *is_summary {
                                "summary request"
                            } else {
                                "request"
                            }
                        ),
                        false,
                    );
                    match outcome {
                        RequestEnd::Response(..) if calls.is_empty() => {
                            diagram.arrow(MODEL, HOST, "text", true)
                        }
                        RequestEnd::Response(..) => {
                            diagram.arrow(MODEL, HOST, &format!("call {}", calls.join(", ")), true)
                        }
                        RequestEnd::Failure(error) => diagram.arrow(MODEL, HOST, error, true),
                        RequestEnd::None => {}
                    }
                }
                StepKind::Call { call, result, .. } => {
                    let server = call.server.as_ref().map_or(HOST, |name| {
                        if !servers.contains(&name) {
                            servers.push(name);
                            diagram.participants.push(label(name, 20));
                        }
                        MODEL + 1 + servers.iter().take_while(|other| **other != name).count()
                    });
                    diagram.arrow(
                        HOST,
                        server,
                        &format!("{} {}", call.name, call.arguments),
                        false,
                    );
                    if let Some(result) = result.filter(|_| server != HOST) {
                        diagram.arrow(server, HOST, &result.text(), true);
                    }
                }
                StepKind::Sample(sample) => diagram.arrow(
                    HOST,
                    MODEL,
                    &format!("sampling for {}", sample.server),
                    false,
                ),
                StepKind::Note(text) => diagram.arrow(HOST, HOST, text, false),
            }
            for arrow in &mut diagram.arrows[first_arrow..] {
                arrow.step = Some(index);
            }
        }
        diagram.arrow(HOST, USER, turn.outcome().1, true);
        diagram
    }

    fn arrow(&mut self, from: usize, to: usize, text: &str, is_reply: bool) {
        self.arrows.push(Arrow {
            from,
            to,
            label: label(text, 60),
            is_reply,
            step: None,
        });
    }

    pub fn mermaid(&self) -> String {
        // Mermaid gives meaning to most punctuation, so nearly all of it is written as an entity code.
        let escape = |text: &str| -> String {
            let is_plain = |c: char| c.is_alphanumeric() || " .,_?…".contains(c);
            text.chars()
                .map(|c| {
                    if is_plain(c) {
                        c.into()
                    } else {
                        format!("#{};", u32::from(c))
                    }
                })
                .collect()
        };
        let id = |index: usize| {
            if index <= MODEL {
                self.participants[index].clone()
            } else {
                format!("Server{}", index - MODEL)
            }
        };
        let mut text = String::from("sequenceDiagram");
        for (index, name) in self.participants.iter().enumerate() {
            let alias = if index <= MODEL {
                String::new()
            } else {
                format!(" as {}", escape(name))
            };
            let _ = write!(text, "\n    participant {}{alias}", id(index));
        }
        for Arrow {
            from,
            to,
            label,
            is_reply,
            ..
        } in &self.arrows
        {
            let _ = write!(
                text,
                "\n    {}{}{}: {}",
                id(*from),
                if *is_reply { "-->>" } else { "->>" },
                id(*to),
                escape(label)
            );
        }
        text
    }

    /// `anchor` gives the id that the arrows of a step link to.
    pub fn svg(&self, anchor: impl Fn(usize) -> String) -> String {
        const COLUMN: usize = 270;
        const ROW: usize = 36;
        const GLYPH: usize = 7;
        let x = |participant: usize| 85 + participant * COLUMN;
        let (width, height) = (
            x(self.participants.len() - 1) + 85,
            (self.arrows.len() + 2) * ROW,
        );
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
        for (
            row,
            Arrow {
                from,
                to,
                label,
                is_reply,
                step,
            },
        ) in self.arrows.iter().enumerate()
        {
            let (start, end, y) = (x(*from), x(*to), (row + 2) * ROW - 6);
            let room = (start.abs_diff(end).max(COLUMN) - 14) / GLYPH;
            let fitting = (0..=label.len())
                .rev()
                .map(|bytes| shorten(label, bytes))
                .find(|text| text.width() <= room);
            let (line, tip, middle) = if from == to {
                (
                    format!("M{start} {}h14v8H{end}", y - 2),
                    y + 6,
                    start + COLUMN / 2,
                )
            } else {
                (format!("M{start} {y}H{end}"), y, start.midpoint(end))
            };
            let head = if end > start {
                "m-8 -4l8 4l-8 4"
            } else {
                "m8 -4l-8 4l8 4"
            };
            let link = step
                .map(|step| format!(" href=\"#{}\"", anchor(step)))
                .unwrap_or_default();
            let _ = write!(
                svg,
                r#"<a{link}><path class="{}" d="{line}"/><path d="M{end} {tip}{head}"/><text x="{middle}" y="{}"><title>{}</title>{}</text></a>"#,
                if *is_reply { "reply" } else { "sent" },
                y - 7,
                escape_html(label),
                escape_html(&fitting.unwrap_or_default())
            );
        }
        svg + "</svg>"
    }
}
