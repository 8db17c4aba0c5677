//! Carrying frames to and from one server.
//!
//! [`connect`] opens a [`connection`] over [`stdio`] or to a [`remote`] server. Each frame passes the [`tap`], which
//! keeps results as the server sent them. What is remembered across connections is on the [`wire`].

pub mod connect;
pub mod connection;
pub mod frame;
mod lines;
pub mod moved;
mod remote;
pub mod stdio;
mod streamable;
mod tap;
pub mod wire;
