//! How the core speaks to the user without printing: events and questions, down one ordered channel.
//!
//! The core holds a [`Reporter`], and a front end holds the other end. Nothing below the front end knows
//! whether that is a terminal, a JSON stream or a test.

use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

use super::{ToolCall, Usage};
use crate::platform::clock::Countdown;

/// Something that has happened. These are also the lines of `ask --json`.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// What is being waited for just now. The detail may change while the wait goes on.
    Status {
        text: String,
        detail: Option<String>,
    },
    Attached {
        name: String,
        bytes: usize,
    },
    /// A message that the user sent during the turn has gone into it.
    Steered {
        text: String,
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
        /// What `/show` takes.
        number: usize,
        /// Whether a question follows, which shows the call itself.
        #[serde(skip)]
        is_asked_about: bool,
    },
    /// A call that a script makes. `script` is the id of the `run_script` call.
    ScriptCall {
        script: String,
        id: String,
        name: String,
        arguments: Value,
    },
    Progress {
        /// The call that it belongs to. Reading a resource or a prompt has none.
        id: Option<String>,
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
        number: usize,
    },
    /// Content that a server has marked for the user alone, which the model is not given.
    ForUser {
        /// The call that it came from. A prompt has none.
        id: Option<String>,
        text: String,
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
    Answer(Answer),
}

/// How a turn ended that did not fail.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Answer {
    pub text: String,
    /// Of the whole turn.
    pub usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<Shortfall>,
    /// Whether the model made calls and none succeeded, so that the answer rests on no result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all_calls_failed: bool,
    #[serde(skip)]
    pub source: AnswerSource,
}

/// Why an answer may not be what was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortfall {
    /// A call was refused because nobody was there to approve it.
    ApprovalNeeded,
    /// The user declined a call, or has forbidden it.
    CallRefused,
    /// The model wrote a call that could not run, and then answered without it.
    CallNotMade,
    /// The answer is the results of calls, and lacks that of one which failed.
    CallFailed,
    /// A call that may have changed something is missing from the conversation's file.
    NotSaved,
    TokenLimit,
}

/// Whose words an answer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnswerSource {
    /// They have already come as [`Event::Text`].
    Model,
    Tools,
}

/// Something that only the user can decide. Dropping `reply` means no.
#[derive(Debug)]
pub enum Question {
    Approve {
        request: ApprovalRequest,
        reply: Responder<Approval>,
    },
    Confirm {
        text: String,
        reply: Responder<bool>,
    },
    /// Whether to trust what a folder's files ask for. Each item is a heading with its details.
    Trust {
        items: Vec<Vec<String>>,
        reply: Responder<bool>,
    },
    /// One of a few choices. The reply is its index.
    Choose {
        prompt: String,
        labels: Vec<String>,
        reply: Responder<usize>,
    },
    /// One of what may be hundreds. The reply is its index.
    Search {
        prompt: String,
        labels: Vec<String>,
        reply: Responder<usize>,
    },
    /// A key, which must not be shown.
    Secret {
        prompt: String,
        reply: Responder<String>,
    },
    Form {
        server: String,
        message: String,
        schema: Value,
        reply: Responder<FormAnswer>,
    },
    OpenUrl {
        server: String,
        message: String,
        url: url::Url,
        reply: Responder<FormAnswer>,
    },
    /// The user is to log in at `url`. The reply is the redirect, where it has to be pasted.
    Authorize {
        url: String,
        reply: Responder<String>,
    },
    /// A program that the user has agreed to is to run where they can see it and answer it.
    Run {
        command: Vec<String>,
        reply: Responder<anyhow::Result<()>>,
    },
    /// A wait goes on, with its events, until the user says to skip it.
    Skip { reply: Responder<()> },
}

/// Where the answer to a question goes.
pub type Responder<T> = oneshot::Sender<T>;

/// A call that needs the user's approval.
#[derive(Debug)]
pub struct ApprovalRequest {
    pub server: String,
    pub call: ToolCall,
    /// Why it is asked for, where that would surprise the user.
    pub reason: Option<String>,
    pub is_destructive: bool,
    /// The later calls of the same reply that need approval too.
    pub waiting: Vec<ToolCall>,
    /// Whether the answers include those that outlast this reply.
    pub can_remember: bool,
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Once,
    /// This call, and those that are waiting.
    Batch,
    Conversation,
    Always,
    No {
        reason: Option<String>,
    },
}

/// The answer to a server's form, or to its wish that a page be opened.
#[derive(Debug)]
pub enum FormAnswer {
    Accept(Option<Value>),
    Decline,
    Cancel,
}

/// What comes down the channel.
#[derive(Debug)]
pub enum Update {
    Event(Event),
    Question(Question),
}

/// Whether anybody is there to answer a question.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attendance {
    Attended,
    Unattended,
}

/// The core's end of the channel.
#[derive(Clone)]
pub struct Reporter {
    updates: mpsc::UnboundedSender<Update>,
    open_questions: watch::Sender<usize>,
    attendance: Attendance,
}

impl Reporter {
    /// A reporter, and the front end's end of its channel.
    pub fn channel(attendance: Attendance) -> (Self, mpsc::UnboundedReceiver<Update>) {
        let (updates, receiver) = mpsc::unbounded_channel();
        (
            Self {
                updates,
                open_questions: watch::Sender::new(0),
                attendance,
            },
            receiver,
        )
    }

    pub fn is_attended(&self) -> bool {
        self.attendance == Attendance::Attended
    }

    pub fn emit(&self, event: Event) {
        // With no listener the program is on its way out.
        let _ = self.updates.send(Update::Event(event));
    }

    pub fn status(&self, text: impl Into<String>) {
        self.emit(Event::Status {
            text: text.into(),
            detail: None,
        });
    }

    pub fn detailed_status(&self, text: impl Into<String>, detail: impl Into<String>) {
        self.emit(Event::Status {
            text: text.into(),
            detail: Some(detail.into()),
        });
    }

    pub fn notice(&self, text: impl Into<String>) {
        self.emit(Event::Notice { text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Warning { text: text.into() });
    }

    /// Puts a question, and waits. `None` means that the user gave no answer, or that nobody is there.
    pub async fn ask<T>(&self, question: impl FnOnce(Responder<T>) -> Question) -> Option<T> {
        if !self.is_attended() {
            return None;
        }
        let _open = OpenQuestion::count(&self.open_questions);
        let (reply, answer) = oneshot::channel();
        self.updates.send(Update::Question(question(reply))).ok()?;
        answer.await.ok()
    }

    pub async fn confirm(&self, text: impl Into<String>) -> bool {
        self.ask(|reply| Question::Confirm {
            text: text.into(),
            reply,
        })
        .await
            == Some(true)
    }

    /// Runs work during which the clock of each [`Self::timeout`] stands still.
    pub async fn with_clock_stopped<T>(&self, work: impl Future<Output = T>) -> T {
        let _open = OpenQuestion::count(&self.open_questions);
        work.await
    }

    /// A timeout whose clock stands still while the user is answering a question, or we are suspended.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let mut open = self.open_questions.subscribe();
        let expiry = async {
            let mut countdown = Countdown::new(limit);
            loop {
                let _ = open.wait_for(|open| *open == 0).await;
                if countdown
                    .run(open.wait_for(|open| *open > 0))
                    .await
                    .is_none()
                {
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

/// Counts a question as open for as long as it lives.
struct OpenQuestion<'a>(&'a watch::Sender<usize>);

impl<'a> OpenQuestion<'a> {
    fn count(open_questions: &'a watch::Sender<usize>) -> Self {
        open_questions.send_modify(|open| *open += 1);
        Self(open_questions)
    }
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|open| *open -= 1);
    }
}
