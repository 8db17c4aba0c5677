//! What a front end and the core say to each other. Nothing here does any work.
//!
//! A front end calls a method of a chat, and follows the work through the channel of a [`reporter`], which carries each
//! [`event`] and each [`question`] in order. What goes wrong is a [`problem`], whose hint the front end words.

mod event;
pub mod message;
mod problem;
mod question;
mod reporter;

pub use event::{
    Answer, AnswerSource, DELEGATE, Event, FIND_TOOLS, RUN_SCRIPT, Retraction, Shortfall,
};
pub use message::{Image, MAX_ATTACHMENT, Message, Native, Part, Role, ToolCall, ToolSpec, Usage};
pub use problem::{Cancelled, Hint, Problem, ProblemKind};
pub use question::{
    Approval, ApprovalRequest, Choices, FileChange, FormAnswer, FormWish, ListLength,
    PromptArgument, Question, Responder, ServerForm,
};
pub use reporter::{Attendance, HelperName, News, Reporter, SessionId, Speaker, Update};
