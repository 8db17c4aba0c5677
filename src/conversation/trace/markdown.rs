//! The trace as Markdown. Foreign text stands only in fences that it cannot close, or with its punctuation escaped.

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
            out(&format!("\n### {number}. {}\n", inline(&step.heading())));
            for body in trace.bodies(step) {
                out(&fenced(body.title, body.language, &body.text));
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
