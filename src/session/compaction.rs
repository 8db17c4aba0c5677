//! Keeping requests inside the model's window. Only what the model sees shrinks: the log keeps everything.
//!
//! A request may fill the *room*, which is the window less the room for a reply. Past it, three steps are
//! taken in turn, each only if the one before was not enough:
//!
//! 1. Old results are shortened to a stub, which the model can expand with `read_result`.
//! 2. Old messages are replaced by a summary.
//! 3. The results of the latest round are cut.
//!
//! Before a result of the job in hand is shortened or cut, the model takes notes on it.
//! The first two steps aim well below the room, so that the start of the request then stays the same for a while.

use std::cell::Ref;
use std::mem;
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::estimate::{message_tokens, text_tokens};
use super::notes::{NoteTaker, Notes};
use super::own_words::word_for_word;
use super::request::Requester;
use super::summary::{CUT_OFF, Overrun, Summariser};
use super::{Session, Spent};
use crate::conversation::{Briefing, History, MAX_RESULT, Record};
use crate::llm::Model;
use crate::llm::wire::reply_reserve;
use crate::protocol::Role;
use crate::text::count;

/// What stays of an old result.
const STUB_BYTES: usize = 300;
/// The room for a summary's request while the window is unknown. An overflow corrects it.
const ASSUMED_ROOM: usize = 100_000;

/// The tokens that a request may have, and the shares of them that compaction aims for.
#[derive(Clone, Copy)]
struct Room(usize);

impl Room {
    /// The size to get down to.
    fn goal(self) -> usize {
        self.0 * 3 / 4
    }

    /// How much of the latest messages is kept out of a summary.
    fn kept_verbatim(self) -> usize {
        self.0 / 4
    }

    /// How much of the user's earlier messages stays word for word beside a summary.
    fn own_words(self) -> usize {
        (self.0 / 8).min(20_000)
    }

    /// Longer notes are condensed.
    fn notes(self) -> usize {
        self.0 / 3
    }

    /// A summary that would gain less is not worth its request.
    fn least_gain(self) -> usize {
        self.0 / 10
    }
}

/// Measures and shrinks the requests of one turn.
pub struct Compactor<'a> {
    session: &'a Session,
    model: &'a Model,
    /// Once one has, each later step does not pay for another try.
    has_summary_failed: bool,
    /// Whether a result has left the window with no notes on it.
    pub lacks_notes: bool,
}

impl<'a> Compactor<'a> {
    pub fn new(session: &'a Session, model: &'a Model) -> Self {
        Self {
            session,
            model,
            has_summary_failed: false,
            lacks_notes: false,
        }
    }

    /// The uncorrected guess at the next request's tokens.
    pub fn guess(&self, briefing: &Briefing) -> usize {
        let messages = self.history().for_model();
        let mut estimate = self.session.estimate.borrow_mut();
        estimate.guess(&briefing.system, &briefing.tools, &messages)
    }

    /// Takes the endpoint's count for the request that has just been made.
    pub fn calibrate(&self, briefing: &Briefing, counted: usize) {
        let guessed = self.guess(briefing);
        let mut estimate = self.session.estimate.borrow_mut();
        estimate.calibrate(guessed, counted, self.model.label());
    }

    /// Takes what an overflow says about the request that caused it, which was at least the window's size.
    pub fn note_overflow(&self, briefing: &Briefing, window: usize, counted: Option<usize>) {
        let counted = counted.unwrap_or_else(|| self.size(briefing));
        self.calibrate(briefing, counted.max(window));
    }

    /// Compacts if the next request is over its room.
    pub async fn fit(&mut self, briefing: &Briefing) -> Result<()> {
        let room = self.session.window().map(|window| self.room(window));
        let Some(room) = room.filter(|room| self.size(briefing) > room.0) else {
            return Ok(());
        };
        Box::pin(self.compact(room, briefing)).await?;
        self.warn_if_over_window(briefing);
        Ok(())
    }

    /// Compacts after an overflow. Returns whether the next request will be smaller.
    pub async fn shrink(&mut self, briefing: &Briefing, window: Option<usize>) -> Result<bool> {
        let before = self.guess(briefing);
        let room = match window {
            Some(window) => self.room(window),
            // With no number to go by, each overflow takes off a third.
            None => Room(self.corrected(before) * 2 / 3),
        };
        Box::pin(self.compact(room, briefing)).await?;
        Ok(self.guess(briefing) < before)
    }

    pub fn warn_if_over_window(&self, briefing: &Briefing) {
        let size = self.size(briefing);
        if let Some(window) = self.session.window().filter(|window| size > *window) {
            self.session.reporter.warn(format!(
                "This request, of about {size} tokens, does not fit the window of {window}. The endpoint may drop part of it."
            ));
        }
    }

    /// A summary takes the place of everything so far.
    pub async fn summarise_all(&mut self, keep: &str) -> Result<()> {
        let all = self.history().summarised()..self.history().len();
        ensure!(!all.is_empty(), "there is nothing to compact.");
        let notice = format!("Compacted: summarised {}.", count(all.len(), "message"));
        let room = self.session.window().map(|window| self.room(window));
        let room = room.unwrap_or(Room(ASSUMED_ROOM));
        self.summarise(all, room, keep, Overrun::Fails).await?;
        self.session.conversation.sync();
        self.session.reporter.notice(notice);
        Ok(())
    }

    async fn compact(&mut self, room: Room, briefing: &Briefing) -> Result<()> {
        let before = self.size(briefing);
        let mut steps = Vec::new();
        let (old_messages, all_messages) = (self.history().last_round(), self.history().len());
        if self.take_notes(old_messages, room).await? {
            steps.push("took notes".to_owned());
        }
        if self.shorten_results(old_messages, STUB_BYTES) {
            steps.push("shortened old results".to_owned());
        }
        if self.size(briefing) > room.goal()
            && !self.has_summary_failed
            && let Some(old) = self.worth_summarising(room)
        {
            let step = format!("summarised {}", count(old.len(), "message"));
            match Box::pin(self.summarise(old, room, "", Overrun::IsKept)).await {
                Ok(()) => steps.push(step),
                Err(error) if error.is::<Spent>() => return Err(error),
                // The request may still get through, and failing here would block every later turn too.
                Err(error) => {
                    self.has_summary_failed = true;
                    self.session.reporter.warn(error);
                }
            }
        }
        if self.size(briefing) > room.0 && self.take_notes(all_messages, room).await? {
            steps.push("took notes on the latest results".to_owned());
        }
        if self.condense_notes(room).await? {
            steps.push("condensed the notes".to_owned());
        }
        if self.cut_latest_results(room, briefing) {
            steps.push("cut the latest results".to_owned());
        }
        // An endpoint may drop the start of a request that does not fit, which is where the notes are.
        let is_over = self
            .session
            .window()
            .is_some_and(|window| self.size(briefing) > window);
        self.lacks_notes |= is_over && self.history().notes().is_some();
        if !steps.is_empty() {
            let (after, steps) = (self.size(briefing), steps.join(", "));
            let notice = format!("Compacted from about {before} to {after} tokens: {steps}.");
            self.session.reporter.notice(notice);
        }
        Ok(())
    }

    fn note_taker(&self, room: Room) -> NoteTaker<'a> {
        let Self { session, model, .. } = *self;
        NoteTaker {
            requester: Requester { session, model },
            room: self.uncorrected(room.0),
        }
    }

    /// Adds notes on the job's results among the first `messages`. Returns whether the model wrote any.
    async fn take_notes(&mut self, messages: usize, room: Room) -> Result<bool> {
        let start = self.history().start_of_job();
        let start = start
            .max(self.history().noted())
            .max(self.history().summarised());
        let taker = self.note_taker(room);
        let Notes { text, missed } = taker.take(start..messages, STUB_BYTES).await?;
        if text.is_empty() && missed.is_empty() {
            return Ok(false);
        }
        let earlier = self.history().notes().unwrap_or_default().to_owned();
        let mut all = format!("{earlier}\n\n{text}");
        for title in &missed {
            all += &format!("[{title} has no notes. Read it again with read_result.]\n");
        }
        if !missed.is_empty() && !mem::replace(&mut self.lacks_notes, true) {
            let warning = "The model gave no notes on some results that no longer fit, so its answer may lack them.";
            self.session.reporter.warn(warning);
        }
        self.keep_notes(messages, &all);
        Ok(!text.is_empty())
    }

    /// Returns whether the notes were too long, and are now shorter.
    async fn condense_notes(&self, room: Room) -> Result<bool> {
        let notes = self.history().notes().unwrap_or_default().to_owned();
        if self.corrected(text_tokens(&notes)) <= room.notes() {
            return Ok(false);
        }
        let shorter = self.note_taker(room).condense(&notes).await?;
        let is_gain = shorter.missed.is_empty() && shorter.text.len() < notes.len();
        if is_gain {
            let noted = self.history().noted();
            self.keep_notes(noted, &shorter.text);
        }
        Ok(is_gain)
    }

    fn keep_notes(&self, messages: usize, text: &str) {
        let text = text.trim().into();
        let record = Record::Notes { messages, text };
        self.session.conversation.append(record);
    }

    /// Shortens the results among the first `messages`. Returns whether any was longer than `max_bytes`.
    fn shorten_results(&self, messages: usize, max_bytes: usize) -> bool {
        let is_useful = self.history().can_shorten(messages, max_bytes);
        if is_useful {
            self.session.conversation.append(Record::Shorten {
                messages,
                max_bytes,
            });
        }
        is_useful
    }

    /// Cuts all results by a third at a time until the request fits. Returns whether it cut any.
    fn cut_latest_results(&self, room: Room, briefing: &Briefing) -> bool {
        let all_messages = self.history().len();
        let mut has_cut = false;
        let mut max_bytes = MAX_RESULT;
        while self.size(briefing) > room.0 && max_bytes > STUB_BYTES {
            max_bytes = max_bytes * 2 / 3;
            has_cut |= self.shorten_results(all_messages, max_bytes);
        }
        has_cut
    }

    /// The positions of the old messages, if summarising them would gain enough.
    fn worth_summarising(&self, room: Room) -> Option<Range<usize>> {
        let history = self.history();
        let old = history.summarised()..self.start_of_recent(room.kept_verbatim());
        // The question in hand stays word for word, so summarising it gains nothing.
        let question = history.opening();
        let numbered = old.clone().zip(history.shown(old.clone()));
        let replaced = numbered.filter(|(position, _)| !question.contains(position));
        let gain: usize = replaced.map(|(_, message)| message_tokens(message)).sum();
        (gain > room.least_gain()).then_some(old)
    }

    /// Where the latest rounds that fit in `tokens` start. The very latest counts whatever its size.
    fn start_of_recent(&self, tokens: usize) -> usize {
        let history = self.history();
        let unsummarised = history.summarised()..history.len();
        let latest_first = history.shown(unsummarised.clone()).rev();
        let mut start = history.last_round();
        let mut guessed = 0;
        for (position, message) in unsummarised.clone().rev().zip(latest_first) {
            guessed += message_tokens(message);
            if self.corrected(guessed) > tokens {
                break;
            }
            if message.role != Role::Tool {
                start = position;
            }
        }
        start.max(unsummarised.start)
    }

    /// Nothing changes unless the whole summary succeeds.
    async fn summarise(
        &self,
        messages: Range<usize>,
        room: Room,
        keep: &str,
        overrun: Overrun,
    ) -> Result<()> {
        let Self { session, model, .. } = *self;
        // The notes of the job in hand stay word for word, and older ones go into the summary.
        let are_old = self.history().noted() <= self.history().start_of_job().min(messages.end);
        let old_notes = self.history().notes().filter(|_| are_old).map(String::from);
        let summariser = Summariser {
            requester: Requester { session, model },
            room: self.uncorrected(room.0),
            notes: old_notes.as_deref().unwrap_or_default(),
            keep,
            overrun,
        };
        let text = summariser.summarise(messages.clone()).await;
        let text = text.context("the conversation could not be summarised, and stays as it was")?;
        if text.ends_with(CUT_OFF) {
            session.reporter.warn(
                "The model's summary ran into the token limit, so it lacks some of what was said.",
            );
        }
        let said = self.history();
        let own_words = word_for_word(said.whole().take(messages.end), room.own_words());
        drop(said);
        if own_words.left_out > 0 {
            session.reporter.warn(format!(
                "{} of yours did not fit beside the summary word for word. Repeat any rule that still holds.",
                count(own_words.left_out, "longer message")
            ));
        }
        session.conversation.append(Record::Summary {
            messages: messages.end,
            text: format!("{text}\n\n{}", own_words.text).trim_end().into(),
        });
        if old_notes.is_some() {
            self.keep_notes(messages.end, "");
        }
        Ok(())
    }

    fn history(&self) -> Ref<'a, History> {
        self.session.conversation.history()
    }

    fn room(&self, window: usize) -> Room {
        Room(window - reply_reserve(window, self.model.tuning().max_tokens))
    }

    fn corrected(&self, guess: usize) -> usize {
        let estimate = self.session.estimate.borrow();
        estimate.correct(guess, self.model.label())
    }

    /// The guess that stands for so many real tokens.
    fn uncorrected(&self, tokens: usize) -> usize {
        const SAMPLE: usize = 1_000;
        tokens * SAMPLE / self.corrected(SAMPLE).max(1)
    }

    fn size(&self, briefing: &Briefing) -> usize {
        self.corrected(self.guess(briefing))
    }
}
