//! What the core tells a front end while it works.

use serde::Serialize;
use serde_json::Value;

use super::{Hint, Usage};

/// Something that has happened. As JSON, each is a line that scripts read.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// What is being waited for just now. The detail may change while the wait goes on.
    Status {
        text: String,
        detail: String,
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
    /// The reply's text so far, which is given here whole, is not part of the answer.
    Retract {
        text: String,
        cause: Retraction,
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
        /// By which the user knows the call.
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
    /// What such a call has given the script.
    ScriptResult {
        script: String,
        id: String,
        name: String,
        text: String,
        is_error: bool,
    },
    Progress {
        id: String,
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
    /// Lines that the user's own command has printed.
    Output {
        text: String,
    },
    Frame {
        server: String,
        text: String,
    },
    Notice {
        text: String,
        #[serde(skip)]
        hint: Option<Hint>,
    },
    Warning {
        text: String,
        #[serde(skip)]
        hint: Option<Hint>,
    },
    Error {
        message: String,
        /// As in [`Answer::conversation`].
        conversation: Option<String>,
    },
    Answer(Answer),
}

impl Event {
    /// Whether a front end has to mask the secrets in it. What the model and the tools said stays exact.
    pub fn is_diagnostic(&self) -> bool {
        matches!(
            self,
            Self::Notice { .. } | Self::Warning { .. } | Self::Error { .. } | Self::Frame { .. }
        )
    }
}

/// Why the text of a reply is taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Retraction {
    Reasoning,
    /// The reply is asked for again.
    BrokenOff,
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
    /// The id that resumes it, if it is saved.
    pub conversation: Option<String>,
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
    /// Results left the window, and the model gave no notes on them.
    NotNoted,
    /// A helper gave no answer.
    HelperFailed,
    TokenLimit,
    /// The budget ended the turn, so that there is no answer at all.
    MaxCost,
    MaxTime,
}

/// Whose words an answer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AnswerSource {
    /// They have already come as [`Event::Text`].
    Model,
    Tools,
    /// The turn was stopped before anybody answered.
    Nobody,
}

/// The tool whose argument `code` is a script, and whose calls come as [`Event::ScriptCall`].
pub const RUN_SCRIPT: &str = "run_script";

/// The tool whose result brings other tools.
pub const FIND_TOOLS: &str = "find_tools";

/// The tool that starts a helper, whose updates have a [`super::HelperName`].
pub const DELEGATE: &str = "delegate";
