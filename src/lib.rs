//! hobnob: a terminal chatbot and MCP host. docs/architecture.md is the map.
//!
//! The library exists for the binary, its tests and its examples, and promises no stable interface.

pub mod app;
pub mod config;
mod conversation;
mod documents;
pub mod host;
mod json;
mod llm;
pub mod mcp;
mod net;
pub mod platform;
pub mod protocol;
mod servers;
pub mod session;
mod text;
mod tools;
mod ui;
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
