//! A log read back as turns and their steps, for the report, the page and the timeline.

mod diagram;
pub mod html;
pub mod markdown;

use std::collections::HashMap;
use std::mem;

use anyhow::{Result, bail};
use serde_json::Value;

use super::pieces::{Packed, Unpacker};
use super::{Call, Line, Record, Sample};
use crate::json::RawJson;
use crate::protocol::{Message, Role, Usage};
use crate::text::foreign::{self, one_line};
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
    /// The work of each helper, by the id of its call, until it has joined the steps.
    helpers: HashMap<&'a str, TracedTurn<'a>>,
}

struct TracedStep<'a> {
    kind: StepKind<'a>,
    started: i64,
    ended: Option<i64>,
    end: StepEnd<'a>,
    /// The reply or the result, as the history has it.
    message: Option<&'a Message>,
    /// The number of the helper that took it, which is that of its call.
    helper: Option<usize>,
    frames: Vec<&'a str>,
}

enum StepKind<'a> {
    /// With its title, its address and its body.
    Request(String, &'a str, &'a Packed),
    Call(&'a Call),
    Sample(&'a Sample),
    Note(String),
    /// JSON-RPC messages that belong to no call.
    Exchange(&'a [String]),
}

/// What came back, as it was received.
enum StepEnd<'a> {
    None,
    Response(&'a Value, Usage),
    Failure(&'a str),
    Result(&'a RawJson),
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
        let mut undone = Vec::new();
        let mut call_numbers = HashMap::new();
        for Line { record, helper, at } in lines {
            if let Record::Request { body, .. } = record {
                trace.pieces.add(body);
            }
            if let (Record::Message { message }, None) = (record, helper) {
                for call in message.calls() {
                    let next = call_numbers.len() + 1;
                    call_numbers.entry(&*call.id).or_insert(next);
                }
            }
            let turns = &mut trace.turns;
            match record {
                _ if let (Some(call_id), Some(turn)) = (helper, turns.last_mut()) => {
                    turn.add_for_helper(call_id, record, *at)
                }
                Record::Conversation { id, .. } => trace.id = id,
                Record::Turn { question, .. } => turns.push(TracedTurn {
                    question,
                    started: *at,
                    ..TracedTurn::default()
                }),
                Record::Undo if let Some(last) = turns.iter().rposition(|turn| !turn.is_undone) => {
                    turns[last].is_undone = true;
                    undone.push(last);
                }
                Record::Redo if let Some(last) = undone.pop() => turns[last].is_undone = false,
                _ if let Some(turn) = turns.last_mut() => turn.add(record, *at),
                _ => {}
            }
        }
        for turn in &mut trace.turns {
            turn.put_helpers_beneath_their_calls(&call_numbers);
        }
        trace
    }

    pub fn limited_to(self, extent: Extent) -> Result<Self> {
        if matches!(extent, Extent::Turn(number) if number > self.turns.len()) {
            let turns = count(self.turns.len(), "turn");
            bail!("this conversation has only {turns}.");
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
        for (number, turn) in self.shown_turns() {
            let question = one_line(turn.question);
            lines.push(format!("Turn {number}: {}", shorten(&question, 200)));
            for step in &turn.steps {
                let offset = format!("+{}", duration(step.started - turn.started));
                lines.push(format!("{offset:>9}  {}", step.heading()));
            }
            lines.push(format!("{:>9}  {}", "=", turn.facts()));
        }
        lines
    }

    fn bodies(&self, step: &TracedStep<'a>) -> Vec<Exhibit> {
        let exhibit = |title, language, text: &str| Exhibit {
            title,
            language,
            text: foreign::escape(text),
        };
        let json = |title, value: &Value| exhibit(title, "json", &format!("{value:#}"));
        let text = |title, text: &str| exhibit(title, "text", text);
        let mut bodies = match &step.kind {
            StepKind::Request(_, url, body) => {
                vec![text("Sent to", url), json("Request", &self.request(body))]
            }
            StepKind::Call(call) => vec![json("Arguments", &call.arguments)],
            StepKind::Sample(sample) => vec![
                text("Sent to", &sample.url),
                json("Request", &sample.request),
                json("Response", &sample.response),
            ],
            StepKind::Note(_) => Vec::new(),
            StepKind::Exchange(frames) => vec![text("JSON-RPC", &frames.join("\n"))],
        };
        bodies.extend(match step.end {
            StepEnd::Response(body, _) => Some(json("Response", body)),
            StepEnd::Failure(error) => Some(text("Error", error)),
            StepEnd::Result(raw) => Some(exhibit("Result", "json", &raw.pretty())),
            StepEnd::None => step.result().map(|result| text("Result", &result.text())),
        });
        if !step.frames.is_empty() {
            bodies.push(text("JSON-RPC", &step.frames.join("\n")));
        }
        bodies
    }
}

impl<'a> TracedTurn<'a> {
    fn add(&mut self, record: &'a Record, at: i64) {
        if let Record::Frames {
            id: Some(id),
            frames,
        } = record
        {
            let is_its = |step: &&mut TracedStep| matches!(step.kind, StepKind::Call(call) if call.id == *id);
            if let Some(step) = self.steps.iter_mut().rfind(is_its) {
                step.frames.extend(frames.iter().map(String::as_str));
            }
        } else if let Some(step) = self.step_ended_by(record) {
            match record {
                Record::Result {
                    error: Some(error), ..
                } => step.end = StepEnd::Failure(error),
                Record::Response { body, usage } => step.end = StepEnd::Response(body, *usage),
                Record::Failure { error } => step.end = StepEnd::Failure(error),
                Record::Result { result, .. } => step.end = StepEnd::Result(result),
                Record::Message { message } => step.message = Some(message),
                _ => {}
            }
            // A request ends with its response, however long its reply then takes to reach the history.
            if !matches!(record, Record::Message { message } if message.role == Role::Assistant) {
                step.ended = Some(at);
            }
        } else if let Record::End { error } = record {
            (self.error, self.ended) = (error.as_deref(), Some(at));
        } else if let Some(kind) = StepKind::begun_by(record) {
            self.steps.push(TracedStep {
                kind,
                started: at,
                ended: None,
                end: StepEnd::None,
                message: None,
                helper: None,
                frames: Vec::new(),
            });
        }
        match record {
            Record::Response { usage, .. } => self.usage += *usage,
            Record::Sample(sample) => self.usage += sample.usage,
            Record::Message { message } if message.role == Role::Assistant => {
                self.answer = if message.has_calls() {
                    String::new()
                } else {
                    message.text()
                };
            }
            _ => {}
        }
    }

    fn add_for_helper(&mut self, call_id: &'a str, record: &'a Record, at: i64) {
        let helper = self.helpers.entry(call_id).or_default();
        if let Record::Inherited { .. } = record {
            // The messages before this are only copies.
            helper.steps.clear();
        }
        helper.add(record, at);
    }

    fn put_helpers_beneath_their_calls(&mut self, call_numbers: &HashMap<&str, usize>) {
        for step in mem::take(&mut self.steps) {
            let work = match step.kind {
                StepKind::Call(call) => self.helpers.remove_entry(&*call.id),
                _ => None,
            };
            self.steps.push(step);
            let Some((call_id, work)) = work else {
                continue;
            };
            self.usage += work.usage;
            let helper = call_numbers.get(call_id).copied();
            self.steps.extend(
                work.steps
                    .into_iter()
                    .map(|step| TracedStep { helper, ..step }),
            );
        }
    }

    fn step_ended_by(&mut self, record: &Record) -> Option<&mut TracedStep<'a>> {
        let call_id = match record {
            Record::Message { message } if message.role != Role::User => message.call_id.as_ref(),
            Record::Result { id, .. } => Some(id),
            Record::Response { .. } | Record::Failure { .. } => None,
            _ => return None,
        };
        // The model's call that was refused ends with the message that tells it so.
        let is_refusal = matches!(record, Record::Result { error: Some(_), .. });
        self.steps.iter_mut().rfind(|step| match step.kind {
            StepKind::Call(call) => call_id == Some(&call.id) && (call.by_user || !is_refusal),
            StepKind::Request(..) => call_id.is_none(),
            _ => false,
        })
    }

    fn facts(&self) -> String {
        let started = jiff::Timestamp::from_millisecond(self.started).unwrap_or_default();
        let started = started.strftime("%F %T UTC");
        let took = self.ended.map(|ended| duration(ended - self.started));
        let took = took.as_deref().unwrap_or("not finished");
        let undone = if self.is_undone { ", undone" } else { "" };
        format!("{started}, {took}, {}{undone}", self.usage)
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

impl<'a> StepKind<'a> {
    fn begun_by(record: &'a Record) -> Option<Self> {
        let note = match record {
            Record::Request {
                model,
                url,
                is_summary,
                body,
            } => {
                let what = if *is_summary {
                    "Summary request"
                } else {
                    "Request"
                };
                return Some(Self::Request(format!("{what} to {model}"), url, body));
            }
            Record::Call(call) => return Some(Self::Call(call)),
            Record::Sample(sample) => return Some(Self::Sample(sample)),
            Record::Frames { frames, .. } => return Some(Self::Exchange(frames)),
            Record::Task { task, .. } => format!("the call went on as the task {task}"),
            Record::ScriptFault { name, reason, .. } => {
                format!("the script's call of {name} gave no output: {reason}")
            }
            Record::Shorten { .. } => "results were shortened for the model".into(),
            Record::Summary { messages, .. } => {
                format!("a summary replaced {}", count(*messages, "message"))
            }
            Record::Notes { text, .. } if !text.is_empty() => {
                "the model's notes were brought up to date".into()
            }
            Record::Fork { from, .. } => format!("all up to here is a copy from {from}"),
            Record::Inherited { .. } => "it went on from a helper that had been stopped".into(),
            Record::Agent { name } => format!("the agent is {name}"),
            Record::DropReasoning => "earlier reasoning was dropped".into(),
            Record::Message { message } if message.role == Role::Tool => {
                format!("a call was not run: {}", message.text())
            }
            _ => return None,
        };
        Some(Self::Note(note))
    }
}

impl TracedStep<'_> {
    fn result(&self) -> Option<&Message> {
        self.message.filter(|message| message.role == Role::Tool)
    }

    fn milliseconds(&self) -> u64 {
        let took = self.ended.map(|ended| ended.saturating_sub(self.started));
        took.unwrap_or(0).try_into().unwrap_or(0)
    }

    fn tokens(&self) -> u64 {
        match self.end {
            StepEnd::Response(_, usage) => usage.input_tokens.saturating_add(usage.output_tokens),
            _ => 0,
        }
    }

    fn heading(&self) -> String {
        let took = self.ended.map(|ended| duration(ended - self.started));
        let mut facts = took.unwrap_or("no answer".into());
        match self.end {
            StepEnd::Response(_, usage) => facts += &format!(", {usage}"),
            StepEnd::Failure(_) => facts += ", failed",
            _ if self.result().is_some_and(|result| result.is_error) => facts += ", error",
            _ => {}
        }
        let whose = self.helper.map(|number| format!("↳ Helper {number}: "));
        whose.unwrap_or_default()
            + &one_line(&match &self.kind {
                StepKind::Request(title, ..) => format!("{title}: {facts}"),
                StepKind::Call(call) => {
                    let nesting = if call.script.is_some() { "↳ " } else { "" };
                    let server = call.server.as_deref().unwrap_or("the host");
                    format!("{nesting}Call {} on {server}: {facts}", call.name)
                }
                StepKind::Sample(sample) => {
                    let (server, model) = (&sample.server, &sample.model);
                    format!("Sampling request of {server} to {model}: {}", sample.usage)
                }
                StepKind::Exchange(frames) => heading_of(frames),
                StepKind::Note(text) => format!("Note: {}", shorten(text, 300)),
            })
    }
}

/// The direction and the method of the first of some frames.
fn heading_of(frames: &[String]) -> String {
    let (arrow, frame) = frames
        .first()
        .and_then(|first| first.split_once(' '))
        .unwrap_or_default();
    match serde_json::from_str::<Value>(frame).unwrap_or_default()["method"].as_str() {
        Some(method) => format!("{arrow} {}", shorten(method, 100)),
        None => format!("{arrow} {}", shorten(frame, 100)),
    }
}

fn duration(milliseconds: i64) -> String {
    if milliseconds < 1000 {
        format!("{milliseconds} ms")
    } else {
        format!("{:.1} s", milliseconds as f64 / 1000.0)
    }
}
