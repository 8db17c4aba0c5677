//! Keeping requests inside the model's window. Only what the model sees shrinks: the log keeps everything.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::Agent;
use super::request::{Preamble, Purpose};
use crate::conversation::history::MAX_RESULT;
use crate::conversation::record::Record;
use crate::llm::{Kind, Request, ToolSpec};
use crate::message::{Message, Part, Role};
use crate::text::{count, prefix, shorten};

/// What stays of an old result.
const STUB: usize = 300;
const IMAGE_TOKENS: usize = 1500;
/// A very long history has each message clipped, so that summarising it takes about this many requests at most.
const MAX_SUMMARY_REQUESTS: usize = 8;
const SUMMARISE: &str = "Summarise this conversation so that an assistant can carry on from the summary alone. Keep \
    the user's goals and preferences, names, numbers, decisions, what tools found or changed, and what is still to \
    do. Reply with the summary only.";

/// A guess that errs high: digits and punctuation make far more tokens than words do.
fn text_tokens(text: &str) -> usize {
    let weight = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b' ' => 2,
        0x80.. => 3,
        b'0'..=b'9' => 8,
        _ => 5,
    };
    text.bytes().map(weight).sum::<usize>() / 8
}

fn message_tokens(message: &Arc<Message>) -> usize {
    let part = |part: &Part| match part {
        Part::Text(text) => text_tokens(text),
        Part::Image(_) => IMAGE_TOKENS,
        Part::Call(call) => 15 + text_tokens(&call.arguments.to_string()),
    };
    5 + message.parts.iter().map(part).sum::<usize>()
}

pub(super) fn tool_tokens(tools: &[ToolSpec]) -> usize {
    tools.iter().map(|tool| 20 + text_tokens(&tool.description) + text_tokens(&tool.schema.to_string())).sum()
}

/// Corrects our guesses by the endpoint's own count for the latest request.
#[derive(Clone, Copy, Default)]
pub(super) struct Gauge {
    guessed: usize,
    counted: usize,
}

impl Gauge {
    fn correct(self, guess: usize) -> usize {
        let known = guess.min(self.guessed);
        (known as u128 * self.counted as u128 / self.guessed.max(1) as u128) as usize + (guess - known)
    }
}

impl Agent {
    pub(super) fn guess(&self, preamble: &Preamble) -> usize {
        let messages: usize = self.conversation.history().messages().iter().map(message_tokens).sum();
        text_tokens(&preamble.system) + tool_tokens(&preamble.tools) + messages
    }

    fn size(&self, preamble: &Preamble) -> usize {
        self.gauge.correct(self.guess(preamble))
    }

    pub(super) fn window(&self) -> Option<usize> {
        self.model.as_ref()?.profile().window
    }

    /// A count far below our guess is not believed: Ollama counts what is left after it has dropped messages.
    pub(super) fn calibrate(&mut self, preamble: &Preamble, counted: usize) {
        if counted > 0 && self.window().is_some() {
            let guessed = self.guess(preamble);
            self.gauge =
                Gauge { guessed, counted: counted.clamp(guessed * 2 / 3, guessed.max(u32::MAX as usize)) };
        }
    }

    /// The part of a window that a request may take, leaving the rest for the reply.
    fn budget(&self, window: usize) -> usize {
        window - crate::llm::reply_reserve(window, self.settings.options.max_tokens)
    }

    pub(super) async fn stay_within_window(&mut self, preamble: &Preamble) -> Result<()> {
        if let Some(budget) = self.window().map(|window| self.budget(window))
            && self.size(preamble) > budget
        {
            self.compact_to(budget, preamble).await?;
            self.warn_if_over_window(preamble);
        }
        Ok(())
    }

    pub(super) fn warn_if_over_window(&self, preamble: &Preamble) {
        let size = self.size(preamble);
        if let Some(window) = self.window().filter(|window| size > *window) {
            self.reporter.warn(format!(
                "This request, of about {size} tokens, does not fit the window of {window}. The endpoint may drop part of it."
            ));
        }
    }

    /// Returns whether the next request will be smaller.
    pub(super) async fn recover_from_overflow(
        &mut self,
        preamble: &Preamble,
        window: Option<usize>,
        counted: Option<usize>,
    ) -> Result<bool> {
        let (guessed, tools_before) = (self.guess(preamble), preamble.tools.len());
        if let Some(window) = window {
            self.gauge =
                Gauge { guessed, counted: counted.unwrap_or(self.gauge.correct(guessed)).max(window) };
            if self.offered_tools(&self.hub.catalog()).len() < tools_before {
                return Ok(true);
            }
        }
        let size = self.size(preamble);
        let budget = window.map_or(size * 2 / 3, |window| self.budget(window));
        self.compact_to(budget, preamble).await?;
        Ok(self.guess(preamble) < guessed)
    }

    /// Goes well below the budget, so that the start of the request then stays the same for a while.
    async fn compact_to(&mut self, budget: usize, preamble: &Preamble) -> Result<()> {
        let (before, goal) = (self.size(preamble), budget * 3 / 4);
        let mut actions = Vec::new();
        if self.shorten_results(self.conversation.history().last_round(), STUB) {
            actions.push("shortened old results".to_owned());
        }
        if self.size(preamble) > goal {
            let old = self.old_messages(goal / 3);
            let (history, opening) = (self.conversation.history(), self.conversation.history().opening());
            let gain: usize = old
                .clone()
                .zip(history.shown(old.clone()))
                .filter(|(at, _)| !opening.contains(at))
                .map(|(_, message)| message_tokens(message))
                .sum();
            if gain > budget / 10 {
                actions.push(format!("summarised {}", count(old.len(), "message")));
                self.summarise(old, budget).await?;
            }
        }
        let mut max_bytes = MAX_RESULT;
        let mut has_cut_latest = false;
        while self.size(preamble) > budget && max_bytes > STUB {
            max_bytes = max_bytes * 2 / 3;
            has_cut_latest |= self.shorten_results(self.conversation.history().len(), max_bytes);
        }
        actions.extend(has_cut_latest.then(|| "cut the latest results".to_owned()));
        if !actions.is_empty() {
            let after = self.size(preamble);
            self.reporter
                .notice(format!("Compacted from about {before} to {after} tokens: {}.", actions.join(", ")));
        }
        Ok(())
    }

    /// `/compact`: a summary takes the place of everything so far.
    pub async fn compact(&mut self) -> Result<()> {
        let history = self.conversation.history();
        let all = history.summarised()..history.len();
        if all.is_empty() {
            bail!("there is nothing to compact.");
        }
        let budget = self.window().map_or(100_000, |window| self.budget(window));
        self.summarise(all.clone(), budget).await?;
        self.conversation.sync();
        self.reporter.notice(format!("Compacted: summarised {}.", count(all.len(), "message")));
        Ok(())
    }

    fn shorten_results(&mut self, messages: usize, max_bytes: usize) -> bool {
        let is_useful = self.conversation.history().can_shorten(messages, max_bytes);
        if is_useful {
            self.conversation.append(Record::Shorten { messages, max_bytes });
        }
        is_useful
    }

    /// All but the latest messages that fit in `kept_tokens`. The latest round is always kept.
    fn old_messages(&self, kept_tokens: usize) -> Range<usize> {
        let history = self.conversation.history();
        let (all, mut end, mut kept) = (history.summarised()..history.len(), history.last_round(), 0);
        for (at, message) in all.clone().rev().zip(history.shown(all.clone()).rev()) {
            kept += message_tokens(message);
            if self.gauge.correct(kept) > kept_tokens {
                break;
            }
            if message.role != Role::Tool {
                end = at;
            }
        }
        all.start..end.max(all.start)
    }

    /// Works through the messages in parts that fit, each request carrying the summary so far.
    async fn summarise(&mut self, messages: Range<usize>, budget: usize) -> Result<()> {
        let history = self.conversation.history();
        let entries: Vec<String> =
            history.shown(messages.clone()).map(|message| transcript_entry(message)).collect();
        let (bytes, tokens) = entries
            .iter()
            .fold((1, 1), |(bytes, tokens), entry| (bytes + entry.len(), tokens + text_tokens(entry)));
        let mut part_bytes = (budget * 2 / 3 * bytes / self.gauge.correct(tokens).max(1)).max(500);
        let room = part_bytes * MAX_SUMMARY_REQUESTS;
        let clip = if bytes > room { (room / entries.len()).max(80) } else { usize::MAX };
        let transcript: String = entries.iter().map(|entry| shorten(entry, clip) + "\n\n").collect();

        let mut summary = history.summary().unwrap_or_default().to_owned();
        let mut rest = transcript.as_str();
        while !rest.is_empty() {
            let part = prefix(rest, part_bytes);
            let earlier = if summary.is_empty() {
                String::new()
            } else {
                format!("Summary of what came earlier: {}\n\n", shorten(&summary, part_bytes / 2))
            };
            let text = format!("<conversation>\n{earlier}{part}</conversation>\n\n{SUMMARISE}");
            // In a small window a summary that rambles would fill it. In a large one a limit could starve reasoning.
            let max_tokens = self.window().filter(|window| *window < 32_000).map(|_| (budget / 5).max(64));
            let messages = [Message::from_text(Role::User, text).into()];
            let request = Request { system: "", messages: &messages, tools: &Arc::default(), max_tokens };
            let text = match self.send(request, Purpose::Summary).await? {
                Ok(reply) => reply.text,
                Err(error) if matches!(error.kind, Kind::Overflow { .. }) && part_bytes > 250 => {
                    part_bytes = part_bytes.min(part.len()).max(400) / 2;
                    continue;
                }
                Err(error) => {
                    return Err(anyhow::Error::from(error).context("cannot summarise the conversation"));
                }
            };
            // In a small window, reasoning can use up the whole reply. Failing would then block every turn.
            if text.trim().is_empty() {
                self.reporter.warn("The model gave an empty summary, so an excerpt stands in for it.");
                summary = format!("{}\n{}", shorten(&summary, budget / 2), shorten(part, budget / 2));
            } else {
                summary = shorten(text.trim(), budget.max(400)).into();
            }
            rest = &rest[part.len()..];
        }
        self.conversation.append(Record::Summary { messages: messages.end, text: summary });
        Ok(())
    }
}

fn transcript_entry(message: &Message) -> String {
    let calls: String =
        message.calls().map(|call| format!("\n[called {} {}]", call.name, call.arguments)).collect();
    format!("{:?}: {}{calls}", message.role, message.text())
}
