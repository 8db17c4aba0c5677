//! The trace as Markdown. Foreign text stands only in fences that it cannot close, or with its punctuation escaped.

use std::collections::HashMap;

use super::TracedStep;
use super::diagram::Diagram;
use crate::conversation::Trace;
use crate::text::{fence_around, foreign};

/// Writes in parts, because all requests spelled out are far larger than the log.
pub fn write(trace: &Trace, mut out: impl FnMut(&str)) {
    out(&format!("# Conversation {}\n", inline(trace.id)));
    for (number, turn) in trace.shown_turns() {
        let (outcome, text) = turn.outcome();
        out(&format!("\n## Turn {number}\n\n{}\n", turn.facts()));
        out(&fenced("Question", "text", &foreign::escape(turn.question)));
        out(&fenced(outcome, "text", &foreign::escape(text)));
        let diagram = Diagram::new(turn).mermaid();
        out(&fenced("Sequence", "mermaid", &diagram));
        for (number, step) in (1..).zip(&turn.steps) {
            write_step(trace, number, step, &mut out);
        }
    }
}

fn write_step<'a>(
    trace: &Trace<'a>,
    number: usize,
    step: &TracedStep<'a>,
    mut out: impl FnMut(&str),
) {
    out(&format!("\n### {number}. {}\n", inline(&step.heading())));
    for body in trace.bodies(step) {
        out(&fenced(body.title, body.language, &body.text));
    }
}

/// Writes the steps of a conversation that is going on. Each comes when it begins, and again when it has ended.
#[derive(Default)]
pub struct Follower {
    /// Whether each step had ended when it was written, by its turn, its helper and its place among that helper's.
    written: HashMap<(usize, Option<usize>, usize), bool>,
    turns: usize,
}

impl Follower {
    pub fn write_news(&mut self, trace: &Trace, mut out: impl FnMut(&str)) {
        for (turn_number, turn) in trace.shown_turns() {
            if turn_number > self.turns {
                self.turns = turn_number;
                out(&format!("\n## Turn {turn_number}\n"));
                out(&fenced("Question", "text", &foreign::escape(turn.question)));
            }
            let mut places = HashMap::new();
            for step in &turn.steps {
                let place = *places
                    .entry(step.helper)
                    .and_modify(|place| *place += 1)
                    .or_insert(1);
                let has_ended = step.ended.is_some();
                if self
                    .written
                    .insert((turn_number, step.helper, place), has_ended)
                    != Some(has_ended)
                {
                    write_step(trace, place, step, &mut out);
                }
            }
        }
    }
}

fn fenced(title: &str, language: &str, text: &str) -> String {
    let fence = fence_around(text);
    format!("\n**{title}**\n\n{fence}{language}\n{text}\n{fence}\n")
}

fn inline(text: &str) -> String {
    let characters: Vec<char> = foreign::one_line(text).chars().collect();
    let is_letter = |at: usize| characters.get(at).is_some_and(|c| c.is_alphanumeric());
    let is_inside_word = |at: usize| at > 0 && is_letter(at - 1) && is_letter(at + 1);
    let escaped = characters.iter().enumerate().map(|(at, &c)| match c {
        '<' => "&lt;".into(),
        '_' if is_inside_word(at) => c.into(),
        _ if "\\`*_[]>&~|#$/@".contains(c) => format!("\\{c}"),
        _ => c.into(),
    });
    escaped.collect::<Vec<String>>().concat()
}
