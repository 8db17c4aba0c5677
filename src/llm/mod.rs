//! Talking to models. Providers' JSON and providers' errors stay in this folder.
//!
//! [`Model`] is the one entry. For each request it has [`encoder`] make the body, by way of [`arrange`] and
//! one of the three wire formats, and has [`client`] send it. The reply comes back through [`stream`] and
//! the format's decoder, and then [`reply`] makes sense of what the model wrote. When the endpoint refuses,
//! [`refusal`] amends the model's profile and the request goes again. [`discovery`] asks an endpoint for
//! what no refusal would reveal.

mod arrange;
pub mod chat;
mod client;
mod discovery;
mod encoder;
mod images;
pub mod local;
mod loose_json;
mod messages;
mod model;
mod refusal;
mod reply;
mod responses;
mod retry;
pub mod schema;
mod stream;
mod text;
mod wire;

pub use client::Client;
pub use discovery::Need;
pub use loose_json::parse as parse_loosely;
pub use model::{Model, Step};
pub use refusal::{Error, Kind};
pub use reply::{Call, Reply};
pub use wire::{Delta, Request, Stop, ToolSpec};

use crate::config::cli::Api;

fn format_of(api: Api) -> &'static dyn wire::Format {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
    }
}

/// The part of a window that is kept free for the reply: a fifth, or up to half where `max_tokens` asks.
pub fn reply_reserve(window: usize, max_tokens: Option<usize>) -> usize {
    max_tokens.unwrap_or(0).clamp(window / 5, window / 2)
}
