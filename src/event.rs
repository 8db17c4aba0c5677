//! How the core speaks to the user without printing: events and questions, down one ordered channel.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::message::Usage;

/// These are also the lines of `ask --json`.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// What is being waited for just now.
    Status {
        text: String,
    },
    Attached {
        name: String,
        bytes: usize,
    },
    Reasoning {
        text: String,
    },
    Text {
        text: String,
    },
    /// The reply's text so far, which is given here whole, has turned out to be reasoning.
    Retract {
        text: String,
    },
    /// The model's reply is complete.
    Reply {
        tool_calls: usize,
        usage: Usage,
    },
    ToolCall {
        id: String,
        name: String,
        server: Option<String>,
        arguments: Value,
        auto_approved: bool,
    },
    Progress {
        tool: String,
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    ToolResult {
        id: String,
        name: String,
        text: String,
        is_error: bool,
    },
    Frame {
        server: String,
        text: String,
    },
    Notice {
        text: String,
    },
    Warning {
        text: String,
    },
    Error {
        message: String,
    },
    Answer {
        text: String,
        usage: Usage,
    },
}

/// Dropping `reply` means no.
#[derive(Debug)]
pub enum Question {
    Approve {
        server: String,
        tool: String,
        arguments: Value,
        can_remember: bool,
        reply: Reply<Approval>,
    },
    Confirm {
        text: String,
        reply: Reply<bool>,
    },
    Form {
        server: String,
        message: String,
        schema: Value,
        reply: Reply<FormAnswer>,
    },
    OpenUrl {
        server: String,
        message: String,
        url: url::Url,
        reply: Reply<FormAnswer>,
    },
    /// The user is to log in at `url`. The reply is the redirect, where it has to be pasted.
    Authorize {
        url: String,
        reply: Reply<String>,
    },
}

pub type Reply<T> = oneshot::Sender<T>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Approval {
    Once,
    Always,
    No,
}

#[derive(Debug)]
pub enum FormAnswer {
    Accept(Option<Value>),
    Decline,
    Cancel,
}

#[derive(Debug)]
pub enum Update {
    Event(Event),
    Question(Question),
}

#[derive(Clone)]
pub struct Reporter {
    updates: mpsc::UnboundedSender<Update>,
    open_questions: watch::Sender<usize>,
    /// Whether anybody is there to answer a question.
    pub attended: bool,
}

impl Reporter {
    pub fn channel(attended: bool) -> (Self, mpsc::UnboundedReceiver<Update>) {
        let (updates, receiver) = mpsc::unbounded_channel();
        (Self { updates, open_questions: watch::Sender::new(0), attended }, receiver)
    }

    pub fn emit(&self, event: Event) {
        // With no listener the program is on its way out.
        let _ = self.updates.send(Update::Event(event));
    }

    pub fn status(&self, text: impl Into<String>) {
        self.emit(Event::Status { text: text.into() });
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice { text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Warning { text: text.into() });
    }

    pub async fn ask<T>(&self, question: impl FnOnce(Reply<T>) -> Question) -> Option<T> {
        struct Open<'a>(&'a watch::Sender<usize>);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.send_modify(|open| *open -= 1);
            }
        }
        self.open_questions.send_modify(|open| *open += 1);
        let _open = Open(&self.open_questions);
        let (reply, answer) = oneshot::channel();
        self.updates.send(Update::Question(question(reply))).ok()?;
        answer.await.ok()
    }

    pub async fn confirm(&self, text: String) -> bool {
        self.attended && self.ask(|reply| Question::Confirm { text, reply }).await == Some(true)
    }

    /// A timeout whose clock stands still while the user is answering a question.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut open = self.open_questions.subscribe();
        let expiry = async {
            let mut left = limit;
            loop {
                let _ = open.wait_for(|open| *open == 0).await;
                let resumed = Instant::now();
                if tokio::time::timeout(left, open.wait_for(|open| *open > 0)).await.is_err() {
                    return;
                }
                left = left.saturating_sub(resumed.elapsed());
            }
        };
        tokio::select! {
            biased;
            output = work => Some(output),
            () = expiry => None,
        }
    }
}
