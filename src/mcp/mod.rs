//! The MCP client. rmcp's types stay in this folder.
//!
//! The [`Hub`] holds a [`Server`] for each entry of the config, and joins what they offer in a [`catalog`].
//! A server outlives its connections: [`connect`] opens a [`session`], and opens another after a crash.
//! Beneath a session, each frame passes the [`tap`], which keeps results as the server sent them, so that
//! [`results`] can give typed views of them. What is wrong with a server is a [`diagnostic`] on its [`wire`].

mod access;
pub mod catalog;
pub mod check;
mod connect;
pub mod content;
mod credentials;
pub mod diagnostic;
mod elicitation;
mod failure;
mod forms;
mod frame;
mod handler;
mod hub;
mod issuer;
mod listing;
mod logging;
mod machine_login;
mod moved;
mod oauth;
pub mod offer;
mod remote;
pub mod results;
pub mod roots;
pub mod sampling;
mod server;
mod session;
mod shared;
pub mod skills;
mod stdio;
mod streamable;
mod tap;
pub mod tasks;
mod text_transport;
mod tool_index;
pub mod uri_template;
mod wire;

pub use failure::Failure;
pub use hub::Hub;
pub use server::{Server, State};
