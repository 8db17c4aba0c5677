//! Having the model summarise part of a conversation.
//!
//! The messages are written out as a transcript, which may be far larger than the window. It is then read in
//! parts, each request carrying the summary so far. The user's own words are always read whole, since a rule
//! may stand anywhere in them. Only the rest is clipped, to keep the number of requests down.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;

use super::estimate::text_tokens;
use super::request::{Occasion, Requester};
use crate::llm::text::forms::is_written_call;
use crate::llm::{Remedy, Reply, Stop};
use crate::protocol::{Message, Part, Role};
use crate::text::{prefix, shorten};

/// What the model and the tools said is clipped so as to fill about this many requests at most.
const MAX_CLIPPED_PARTS: usize = 8;
const SHORTEST_CLIP: usize = 80;
const SMALLEST_PART: usize = 200;
pub const CUT_OFF: &str = "[The summary was cut off here, and lacks some of what was said.]";
const INSTRUCTION: &str = "Summarise this conversation so that an assistant can carry on from the summary alone. Keep \
    the user's goals, rules and preferences, names, numbers, decisions, what tools found or changed, and what is \
    still to do. Be brief, and reply with the summary only.";

/// Makes one summary.
pub struct Summariser<'a> {
    pub requester: Requester<'a>,
    /// The most tokens in one request, as they are guessed.
    pub room: usize,
    /// The model's notes, where the summary is to take their place too. It may be empty.
    pub notes: &'a str,
    /// What the user wants kept. It may be empty.
    pub keep: &'a str,
    pub overrun: Overrun,
}

/// What becomes of a summary that runs into the limit on its length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overrun {
    Fails,
    /// The conversation could not go on without one.
    IsKept,
}

impl Summariser<'_> {
    /// A summary of the messages at these positions, and of all that an earlier summary stands for.
    pub async fn summarise(self, positions: Range<usize>) -> Result<String> {
        let history = || self.requester.session.conversation.history();
        let messages = history().said(positions).collect_vec();
        let mut part_bytes = self.part_bytes(&transcript(&messages, usize::MAX));
        let clip = clip_length(&messages, part_bytes * MAX_CLIPPED_PARTS);
        let mut transcript = transcript(&messages, clip);
        if !self.notes.is_empty() {
            let _ = write!(transcript, "Notes on the results: {}\n\n", self.notes);
        }
        let mut summary = history().summary().map(String::from);
        let mut unread = transcript.as_str();
        while !unread.is_empty() {
            self.requester.session.budget.check()?;
            let part = next_part(unread, part_bytes);
            let text = request_text(summary.as_deref(), part, self.keep);
            match self
                .requester
                .aside(Occasion::Summary, vec![Part::Text(text)])
                .await
            {
                Ok(reply) => {
                    summary = Some(self.summary_in(&reply, summary)?);
                    unread = &unread[part.len()..];
                }
                Err(error)
                    if matches!(error.kind, Remedy::Overflow { .. })
                        && part.len() / 2 >= SMALLEST_PART =>
                {
                    part_bytes = part.len() / 2;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(summary.unwrap_or_default())
    }

    /// `earlier` is the summary that the reply was to take in.
    fn summary_in(&self, reply: &Reply, earlier: Option<String>) -> Result<String> {
        let text = reply.text.trim();
        if !reply.calls.is_empty() || is_written_call(text) {
            bail!("the model made a call in place of a summary");
        }
        match reply.stop {
            Stop::Finished | Stop::Unstated => Ok(text.into()),
            Stop::Refused | Stop::Abandoned => bail!("the model refused to write a summary"),
            Stop::TokenLimit if self.overrun == Overrun::Fails => {
                bail!("the summary was cut short by the token limit")
            }
            // A model may spend all its tokens on reasoning.
            Stop::TokenLimit if text.is_empty() => {
                let earlier = earlier.unwrap_or_default();
                Ok(format!("{}{CUT_OFF}", earlier.trim_end_matches(CUT_OFF)))
            }
            Stop::TokenLimit => Ok(format!("{text}\n{CUT_OFF}")),
        }
    }

    /// A part may take two thirds of a request. The rest is for the summary so far.
    fn part_bytes(&self, transcript: &str) -> usize {
        let part_tokens = self.room * 2 / 3;
        (part_tokens * transcript.len() / text_tokens(transcript).max(1)).max(SMALLEST_PART)
    }
}

/// The length to which each message that is not the user's is cut, so that all of them fit in `room` bytes.
fn clip_length(messages: &[Arc<Message>], room: usize) -> usize {
    let others = || messages.iter().filter(|message| message.role != Role::User);
    let lengths = others().map(|message| words_of(message).len());
    if lengths.sum::<usize>() <= room {
        return usize::MAX;
    }
    (room / others().count()).max(SHORTEST_CLIP)
}

fn words_of(message: &Message) -> String {
    let mut text = message.text();
    for call in message.calls() {
        let _ = write!(text, "\n[called {} {}]", call.name, call.arguments);
    }
    text
}

pub fn transcript(messages: &[Arc<Message>], clip: usize) -> String {
    let mut transcript = String::new();
    for message in messages {
        let text = words_of(message);
        let _ = match message.role {
            Role::User => write!(transcript, "User: {text}\n\n"),
            Role::Assistant => write!(transcript, "Assistant: {}\n\n", shorten(&text, clip)),
            Role::Tool => write!(transcript, "Tool: {}\n\n", shorten(&text, clip)),
        };
    }
    transcript
}

/// A part ends after a line or a sentence where it can, so that no rule is split between two requests.
pub fn next_part(unread: &str, max_bytes: usize) -> &str {
    let longest = prefix(unread, max_bytes);
    if longest.len() == unread.len() {
        return unread;
    }
    let end_of = |mark: &str| Some(longest.rfind(mark)? + mark.len());
    let mut ends = ["\n", ". ", " "].into_iter().filter_map(end_of);
    let end = ends.find(|end| *end > longest.len() / 2);
    &longest[..end.unwrap_or(longest.len())]
}

fn request_text(summary: Option<&str>, part: &str, keep: &str) -> String {
    let wish = if keep.is_empty() {
        String::new()
    } else {
        format!(" Above all, keep this: {keep}")
    };
    let earlier = summary
        .map(|summary| format!("Summary of what came earlier: {summary}\n\n"))
        .unwrap_or_default();
    format!("<conversation>\n{earlier}{part}</conversation>\n\n{INSTRUCTION}{wish}")
}
