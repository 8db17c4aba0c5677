//! hobnob: a terminal chatbot and MCP host. docs/architecture.md is the map.
//!
//! The library exists for the binary, its tests and its examples, and promises no stable interface.

pub mod agent;
pub mod app;
mod body;
pub mod config;
mod conversation;
pub mod error;
pub mod event;
mod files;
mod foreign;
mod frontmatter;
pub mod host;
mod http;
mod json;
mod lenient;
mod llm;
mod markdown;
pub mod mcp;
mod message;
pub mod platform;
mod search;
mod servers;
mod sse;
mod tail;
mod text;
mod tools;
mod ui;
mod words;
mod workbench;

/// Property tests are seeded, so that a failure is the same on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        cases: 256,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
