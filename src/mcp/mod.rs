//! The MCP client. rmcp's types stay in this folder.
//!
//! The [`Hub`] holds a [`Server`] for each entry of the config, and joins what they offer in a [`catalog`]. A server
//! outlives its connections, which [`transport`] opens, after a [`login`] where one is needed. A request gives one
//! of the [`results`], which [`content`] turns into the parts of a message, or else a [`Failure`] or one of the
//! [`tasks`]. The [`handler`] answers what a server asks meanwhile, such as an [`elicitation`] or its [`roots`],
//! within the request's [`scope`]. What is wrong with a server is a [`Diagnostic`] on its [`Wire`].

pub mod catalog;
pub mod content;
mod diagnostic;
mod elicitation;
mod failure;
mod handler;
mod hub;
pub mod inspection;
mod login;
mod results;
pub mod roots;
mod scope;
mod server;
mod strict;
mod tasks;
mod transport;

pub use catalog::offer::{Offer, Prompt, Resource, ToolDefinition};
pub use catalog::skills::ServedSkill;
pub use catalog::{Catalog, CatalogPrompt, CatalogTool, MAX_NAME};
pub use content::{EMPTY, FileStore};
pub use diagnostic::{Diagnostic, ToolFault};
pub use elicitation::SHARED;
pub use failure::{Failure, RpcError};
pub use hub::Hub;
pub use results::{HINT, PRIVATE_INSTRUCTIONS, PromptResult, ResourceResult, ToolResult};
pub use scope::{FormAnswers, RequestScope, SamplingRequest};
pub use server::{Server, ServerState};
pub use tasks::Task;
pub use transport::frame::{NonFinite, repair};
pub use transport::wire::{Wire, with_plain_escapes, without_bulk};
