//! The one ordered channel by which the core speaks to the user.
//!
//! The core holds a [`Reporter`], and a front end holds the other end. Nothing below the front end knows
//! whether that is a terminal, a JSON stream or a test.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};

use super::{Cancelled, Choices, Event, ListLength, Problem, Question, Responder};
use crate::platform::clock::Countdown;

/// What comes down the channel.
#[derive(Debug)]
pub struct Update {
    pub speaker: Speaker,
    pub news: News,
}

#[derive(Debug)]
pub enum News {
    Event(Event),
    Question(Question),
}

/// Whose work an update is about. What concerns all sessions, such as a server's start, has no part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Speaker {
    pub session: Option<SessionId>,
    /// The call on whose behalf the work is done, such as a script.
    pub parent_call: Option<String>,
    pub helper: Option<HelperName>,
}

/// Which helper speaks.
#[derive(Clone, Debug, PartialEq)]
pub struct HelperName {
    /// Of the `delegate` call that started it.
    pub call_id: String,
    /// What the user knows it as.
    pub label: String,
    pub task: String,
}

/// Tells the sessions of one process apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub usize);

/// Whether anybody is there to answer a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attendance {
    Attended,
    Unattended,
}

/// The core's end of the channel.
#[derive(Clone)]
pub struct Reporter {
    pub speaker: Speaker,
    updates: mpsc::UnboundedSender<Update>,
    open_questions: watch::Sender<usize>,
    attendance: Attendance,
}

impl Reporter {
    /// A reporter, and the front end's end of its channel.
    pub fn channel(attendance: Attendance) -> (Self, mpsc::UnboundedReceiver<Update>) {
        let (updates, receiver) = mpsc::unbounded_channel();
        let reporter = Self {
            speaker: Speaker::default(),
            updates,
            open_questions: watch::Sender::new(0),
            attendance,
        };
        (reporter, receiver)
    }

    pub fn is_attended(&self) -> bool {
        self.attendance == Attendance::Attended
    }

    fn send(&self, news: News) {
        let speaker = self.speaker.clone();
        // With no listener the program is on its way out.
        let _ = self.updates.send(Update { speaker, news });
    }

    pub fn emit(&self, event: Event) {
        self.send(News::Event(event));
    }

    pub fn status(&self, text: impl Into<String>) {
        self.detailed_status(text, "");
    }

    pub fn detailed_status(&self, text: impl Into<String>, detail: impl Into<String>) {
        let (text, detail) = (text.into(), detail.into());
        self.emit(Event::Status { text, detail });
    }

    pub fn notice(&self, words: impl Into<Problem>) {
        let Problem { cause, hint, .. } = words.into();
        self.emit(Event::Notice { text: cause, hint });
    }

    pub fn warn(&self, problem: impl Into<Problem>) {
        let Problem { cause, hint, .. } = problem.into();
        self.emit(Event::Warning { text: cause, hint });
    }

    /// Puts a question, and waits. `None` means that the user gave no answer, or that nobody is there.
    pub async fn ask<T>(&self, question: impl FnOnce(Responder<T>) -> Question) -> Option<T> {
        if !self.is_attended() {
            return None;
        }
        let (reply, answer) = oneshot::channel();
        self.send(News::Question(question(reply)));
        self.with_clock_stopped(answer).await.ok()
    }

    pub async fn confirm(&self, text: impl Into<String>) -> bool {
        let text = text.into();
        self.ask(|reply| Question::Confirm { text, reply }).await == Some(true)
    }

    /// The index of the label that the user picks.
    pub async fn choose(
        &self,
        prompt: &str,
        labels: Vec<String>,
        length: ListLength,
    ) -> Result<usize, Cancelled> {
        let prompt = prompt.into();
        let choice = Choices {
            prompt,
            labels,
            length,
        };
        let answer = self.ask(|reply| Question::Choose { choice, reply }).await;
        answer.ok_or(Cancelled)
    }

    /// Runs work during which the clock of each [`Self::timeout`] stands still.
    pub async fn with_clock_stopped<T>(&self, work: impl Future<Output = T>) -> T {
        self.open_questions.send_modify(|open| *open += 1);
        let _open = OpenQuestion(&self.open_questions);
        work.await
    }

    /// A timeout whose clock stands still while the user is answering a question, or we are suspended.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut open = self.open_questions.subscribe();
        let expiry = async {
            let mut countdown = Countdown::new(limit);
            loop {
                let _ = open.wait_for(|open| *open == 0).await;
                let next_question = open.wait_for(|open| *open > 0);
                if countdown.run(next_question).await.is_none() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            output = work => Some(output),
            () = expiry => None,
        }
    }
}

/// Counts a question as closed when it is dropped.
struct OpenQuestion<'a>(&'a watch::Sender<usize>);

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|open| *open -= 1);
    }
}
