//! Talking to models. Providers' JSON and providers' errors stay in this folder.
//!
//! [`Model`] is the one entry. For each request it has [`encoder`] make the body, by way of [`arrange`] and
//! one of the three wire formats, and has [`client`] send it. The reply comes back through [`stream`] and
//! the format's decoder, and then [`reply`] makes sense of what the model wrote. If that cannot be used,
//! [`correction`] asks again. When the endpoint refuses, [`refusal`] finds a change of profile and the request
//! goes again with it, on [`trial`]. [`discovery`] asks an endpoint for what no refusal would reveal.

mod arrange;
mod chat;
mod client;
mod correction;
mod discovery;
mod encoder;
mod images;
pub mod local;
pub mod loose_json;
mod messages;
mod model;
pub mod portable;
mod refusal;
mod reply;
mod responses;
mod retry;
pub mod schema;
mod stream;
pub mod text;
mod trial;
pub mod wire;

pub use client::Client;
pub use discovery::Need;
pub use local::{DEFAULT_MODEL, DEFAULT_MODEL_SIZE};
pub use model::{Model, Step};
pub use refusal::ModelError;
pub use refusal::kind::Remedy;
pub use reply::{Reply, TextCall, WantedCall};
pub use wire::{Delta, Request, Stop, TurnFacts};
