//! What the core asks the user.

use serde_json::Value;
use tokio::sync::oneshot;

use super::ToolCall;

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
    /// The reply is the index of a label.
    Choose {
        choice: Choices,
        reply: Responder<usize>,
    },
    /// A key, which must not be shown.
    Secret {
        prompt: String,
        reply: Responder<String>,
    },
    Form {
        form: ServerForm,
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
#[derive(Debug, Default)]
pub struct ApprovalRequest {
    pub server: String,
    pub call: ToolCall,
    /// Why it is asked for, where that would surprise the user.
    pub reason: Option<String>,
    /// What its server says that it would do.
    pub remark: Option<String>,
    pub change: Option<FileChange>,
    pub is_destructive: bool,
    /// The later calls of the same reply that need approval too.
    pub waiting: Vec<ToolCall>,
    /// Whether the answers include those that outlast this reply.
    pub can_remember: bool,
    pub can_edit: bool,
    /// The pattern that [`Approval::Rule`] would allow.
    pub rule: Option<String>,
}

/// A file's text before and after a call.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct FileChange {
    pub old: String,
    pub new: String,
    /// The call's arguments that this shows in full.
    pub arguments: Vec<String>,
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Approval {
    Once,
    /// This call, and those that are waiting.
    Batch,
    /// The calls that match the rule on offer, for the rest of the session.
    Rule,
    /// The tool, for the rest of the conversation.
    Conversation,
    /// All that its server has, for the rest of the conversation.
    Server,
    Always,
    /// This call with other arguments.
    Edited(serde_json::Map<String, Value>),
    No {
        reason: Option<String>,
    },
    /// Neither this call nor those that are waiting.
    NoneOfBatch,
}

/// The answer to a server's form, or to its wish that a page be opened.
#[derive(Debug)]
pub enum FormAnswer {
    Accept(Option<Value>),
    Decline,
    Cancel,
}

/// A list from which the user picks one.
#[derive(Debug)]
pub struct Choices {
    pub prompt: String,
    pub labels: Vec<String>,
    pub length: ListLength,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListLength {
    Short,
    /// There may be hundreds, so a front end should let the user search them.
    Long,
}

/// What a server asks of the user.
#[derive(Debug)]
pub struct ServerForm {
    pub server: String,
    pub message: String,
    pub wish: FormWish,
}

#[derive(Debug)]
pub enum FormWish {
    /// Values that fit this schema.
    Fill(Value),
    Open(url::Url),
}

/// One argument of a prompt.
#[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct PromptArgument {
    pub name: String,
    pub description: String,
    pub required: bool,
}
