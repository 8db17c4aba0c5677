//! A log read back as turns and their steps, for the report, the page and the timeline.

mod diagram;
pub mod html;
pub mod markdown;

use serde_json::Value;

use super::pieces::{Packed, Unpacker};
use super::{Call, Line, Record, Sample};
use crate::json::RawJson;
use crate::protocol::{Message, Role, Usage};
use crate::text::foreign::{self, one_line, pretty_json};
use crate::text::{count, shorten};

#[derive(Default)]
pub struct Trace<'a> {
    id: &'a str,
    turns: Vec<TracedTurn<'a>>,
    pieces: Unpacker<'a>,
    extent: Extent,
}

/// How much of a conversation is shown.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Extent {
    /// A large request shows only what is new in it, so that the trace grows no faster than the log.
    #[default]
    Brief,
    Whole,
    /// Only this turn, counted from 1, and whole.
    Turn(usize),
}

/// A larger request is shown in brief.
const MAX_WHOLE_REQUEST: usize = 64_000;

#[derive(Default)]
struct TracedTurn<'a> {
    question: &'a str,
    answer: String,
    error: Option<&'a str>,
    started: i64,
    ended: Option<i64>,
    is_undone: bool,
    usage: Usage,
    steps: Vec<TracedStep<'a>>,
}

struct TracedStep<'a> {
    kind: StepKind<'a>,
    started: i64,
    ended: Option<i64>,
}

enum StepKind<'a> {
    Request {
        model: &'a str,
        url: &'a str,
        is_summary: bool,
        body: &'a Packed,
        outcome: RequestEnd<'a>,
        calls: Vec<&'a str>,
    },
    Call {
        call: &'a Call,
        raw: Option<&'a RawJson>,
        result: Option<&'a Message>,
    },
    Sample(&'a Sample),
    Note(String),
}

enum RequestEnd<'a> {
    None,
    Response(&'a Value, Usage),
    Failure(&'a str),
}

/// Something that a step shows in full.
struct Exhibit {
    title: &'static str,
    language: &'static str,
    text: String,
}

impl<'a> Trace<'a> {
    pub fn new(lines: &'a [Line]) -> Self {
        let mut trace = Self::default();
        for Line { record, at } in lines {
            match record {
                Record::Conversation { id, .. } => trace.id = id,
                Record::Turn { question, .. } => trace.turns.push(TracedTurn {
                    question,
                    started: *at,
                    ..TracedTurn::default()
                }),
                Record::Undo => {
                    if let Some(turn) = trace.turns.iter_mut().rfind(|turn| !turn.is_undone) {
                        turn.is_undone = true;
                    }
                }
                _ => {
                    if let Record::Request { body, .. } = record {
                        trace.pieces.add(body);
                    }
                    if let Some(turn) = trace.turns.last_mut() {
                        turn.add(record, *at);
                    }
                }
            }
        }
        trace
    }

    pub fn limited_to(self, extent: Extent) -> anyhow::Result<Self> {
        if let Extent::Turn(number) = extent {
            anyhow::ensure!(
                number <= self.turns.len(),
                "this conversation has only {}.",
                count(self.turns.len(), "turn")
            );
        }
        Ok(Self { extent, ..self })
    }

    /// The turns that are shown, each with its number.
    fn shown_turns(&self) -> impl Iterator<Item = (usize, &TracedTurn<'a>)> {
        (1..)
            .zip(&self.turns)
            .filter(|(number, _)| !matches!(self.extent, Extent::Turn(only) if only != *number))
    }

    fn request(&self, body: &'a Packed) -> Value {
        if self.extent == Extent::Brief && self.pieces.is_larger_than(body, MAX_WHOLE_REQUEST) {
            self.pieces.unpack_new(body)
        } else {
            self.pieces.unpack(body)
        }
    }

    /// A line for each turn and each step.
    pub fn timeline(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, turn) in self.turns.iter().enumerate() {
            lines.push(format!(
                "Turn {}: {}",
                index + 1,
                shorten(&one_line(turn.question), 200)
            ));
            for step in &turn.steps {
                lines.push(format!(
                    "{:>9}  {}",
                    format!("+{}", duration(step.started - turn.started)),
                    step.heading()
                ));
            }
            lines.push(format!("{:>9}  {}", "=", turn.facts()));
        }
        lines
    }

    fn bodies(&self, step: &TracedStep<'a>) -> Vec<Exhibit> {
        let json = |title, value: &Value| Exhibit {
            title,
            language: "json",
            text: pretty_json(value),
        };
        let text = |title, text: &str| Exhibit {
            title,
            language: "text",
            text: foreign::escape(text),
        };
        match &step.kind {
            StepKind::Request {
                url, body, outcome, ..
            } => {
                let outcome = match outcome {
                    RequestEnd::Response(body, _) => Some(json("Response", body)),
                    RequestEnd::Failure(error) => Some(text("Error", error)),
                    RequestEnd::None => None,
                };
                [text("Sent to", url), json("Request", &self.request(body))]
                    .into_iter()
                    .chain(outcome)
                    .collect()
            }
            StepKind::Call { call, raw, result } => {
                let result = raw
                    .map(|raw| Exhibit {
                        title: "Result",
                        language: "json",
                        text: foreign::escape(&raw.pretty()),
                    })
                    .or_else(|| result.map(|result| text("Result", &result.text())));
                [json("Arguments", &call.arguments)]
                    .into_iter()
                    .chain(result)
                    .collect()
            }
            StepKind::Sample(sample) => vec![
                text("Sent to", &sample.url),
                json("Request", &sample.request),
                json("Response", &sample.response),
            ],
            StepKind::Note(_) => Vec::new(),
        }
    }
}

impl<'a> TracedTurn<'a> {
    fn add(&mut self, record: &'a Record, at: i64) {
        let kind = match record {
            Record::Request {
                model,
                url,
                is_summary,
                body,
            } => StepKind::Request {
                model,
                url,
                is_summary: *is_summary,
                body,
                outcome: RequestEnd::None,
                calls: Vec::new(),
            },
            Record::Call(call) => StepKind::Call {
                call,
                raw: None,
                result: None,
            },
            Record::Sample(sample) => {
                self.usage += sample.usage;
                StepKind::Sample(sample)
            }
            Record::Task { task, .. } => {
                StepKind::Note(format!("the call went on as the task {task}"))
            }
            Record::ScriptFault { name, reason, .. } => StepKind::Note(format!(
                "the script's call of {name} gave no output: {reason}"
            )),
            Record::Shorten { .. } => StepKind::Note("results were shortened for the model".into()),
            Record::Summary { messages, .. } => StepKind::Note(format!(
                "a summary replaced {}",
                count(*messages, "message")
            )),
            Record::DropReasoning => StepKind::Note("earlier reasoning was dropped".into()),
            Record::Message { message } if message.role == Role::Tool => {
                match self.call(message.call_id.as_deref()) {
                    Some(TracedStep {
                        kind: StepKind::Call { result, .. },
                        ended,
                        ..
                    }) => {
                        return (*result, *ended) = (Some(&**message), Some(at));
                    }
                    _ => StepKind::Note(format!("a call was not run: {}", message.text())),
                }
            }
            _ => return self.complete(record, at),
        };
        self.steps.push(TracedStep {
            kind,
            started: at,
            ended: None,
        });
    }

    /// Takes a record that finishes a step, or the turn.
    fn complete(&mut self, record: &'a Record, at: i64) {
        match (record, self.steps.last_mut()) {
            (
                Record::Response { body, usage },
                Some(TracedStep {
                    kind: StepKind::Request { outcome, .. },
                    ended,
                    ..
                }),
            ) => {
                (*outcome, *ended) = (RequestEnd::Response(body, *usage), Some(at));
                self.usage += *usage;
            }
            (
                Record::Failure { error },
                Some(TracedStep {
                    kind: StepKind::Request { outcome, .. },
                    ended,
                    ..
                }),
            ) => {
                (*outcome, *ended) = (RequestEnd::Failure(error), Some(at));
            }
            (
                Record::Message { message },
                Some(TracedStep {
                    kind: StepKind::Request { calls, .. },
                    ..
                }),
            ) => {
                calls.extend(message.calls().map(|call| call.name.as_str()));
                self.answer = if calls.is_empty() {
                    message.text()
                } else {
                    String::new()
                };
            }
            (
                Record::Result {
                    id,
                    result,
                    error: None,
                    ..
                },
                _,
            ) => {
                if let Some(TracedStep {
                    kind: StepKind::Call { raw, .. },
                    ended,
                    ..
                }) = self.call(Some(id))
                {
                    *raw = Some(result);
                    *ended = Some(at);
                }
            }
            (Record::End { error }, _) => (self.error, self.ended) = (error.as_deref(), Some(at)),
            _ => {}
        }
    }

    fn call(&mut self, id: Option<&str>) -> Option<&mut TracedStep<'a>> {
        self.steps
            .iter_mut()
            .rfind(|step| matches!(step.kind, StepKind::Call { call, .. } if Some(&*call.id) == id))
    }

    fn facts(&self) -> String {
        let started = jiff::Timestamp::from_millisecond(self.started)
            .unwrap_or_default()
            .strftime("%F %T UTC");
        let took = self.ended.map_or_else(
            || "not finished".into(),
            |ended| duration(ended - self.started),
        );
        format!(
            "{started}, {took}, {}{}",
            self.usage,
            if self.is_undone { ", undone" } else { "" }
        )
    }

    /// A heading and a text.
    fn outcome(&self) -> (&'static str, &str) {
        match self.error {
            Some(error) => ("Failed", error),
            None if self.answer.is_empty() => ("Answer", "(none from the model)"),
            None => ("Answer", &self.answer),
        }
    }
}

impl TracedStep<'_> {
    fn milliseconds(&self) -> u64 {
        self.ended.map_or(0, |ended| {
            ended.saturating_sub(self.started).try_into().unwrap_or(0)
        })
    }

    fn tokens(&self) -> u64 {
        match self.kind {
            StepKind::Request {
                outcome: RequestEnd::Response(_, usage),
                ..
            } => usage.input_tokens.saturating_add(usage.output_tokens),
            _ => 0,
        }
    }

    fn heading(&self) -> String {
        let took = self.ended.map_or_else(
            || "no answer".into(),
            |ended| duration(ended - self.started),
        );
        let heading = match &self.kind {
            StepKind::Request {
                model,
                is_summary,
                outcome,
                ..
            } => {
                let what = if *is_summary {
                    "Summary request"
                } else {
                    "Request"
                };
                match outcome {
                    RequestEnd::Response(_, usage) => format!("{what} to {model}: {took}, {usage}"),
                    RequestEnd::Failure(_) => format!("{what} to {model}: {took}, failed"),
                    RequestEnd::None => format!("{what} to {model}: {took}"),
                }
            }
            StepKind::Call { call, result, .. } => {
                let failed = if result.is_some_and(|result| result.is_error) {
                    ", error"
                } else {
                    ""
                };
                let nesting = if call.script.is_some() { "↳ " } else { "" };
                format!(
                    "{nesting}Call {} on {}: {took}{failed}",
                    call.name,
                    call.server.as_deref().unwrap_or("the host")
                )
            }
            StepKind::Sample(Sample {
                server,
                model,
                usage,
                ..
            }) => format!("Sampling request of {server} to {model}: {usage}"),
            StepKind::Note(text) => format!("Note: {}", shorten(text, 300)),
        };
        one_line(&heading)
    }
}

fn duration(milliseconds: i64) -> String {
    if milliseconds < 1000 {
        format!("{milliseconds} ms")
    } else {
        format!("{:.1} s", milliseconds as f64 / 1000.0)
    }
}
