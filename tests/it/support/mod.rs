//! What the tests and the benchmark are made of.

pub mod cache;
pub mod desk;
pub mod http;
pub mod model;
pub mod pdf;
#[cfg(unix)]
pub mod terminal;

use std::time::{Duration, Instant};

pub use desk::{Desk, KEY, Run, bundled};
pub use http::{Gate, Http, Response};
pub use model::{Model, call, chunk, offered, refuse, roles, say};
pub use serde_json::{Value, json};
#[cfg(unix)]
pub use terminal::Terminal;

/// The limit on every wait, which `TEST_PATIENCE` sets in seconds. It only ends a test that has failed.
pub fn patience() -> Duration {
    Duration::from_secs(
        std::env::var("TEST_PATIENCE").map_or(60, |seconds| seconds.parse().unwrap()),
    )
}

pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience();
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}

#[track_caller]
pub fn has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

#[track_caller]
pub fn lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text}");
}

#[track_caller]
pub fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}:\n{text}"))
}

pub fn tool(name: &str, schema: Value) -> Value {
    json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": true, "openWorldHint": false}})
}

/// A call that makes the scripted server answer with `result`.
pub fn returning(result: Value) -> Response {
    call(&[("reply", json!({"text": result.to_string()}))])
}

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

pub fn free_port() -> String {
    std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
        .to_string()
}

/// The status and the `Location` of a request made as a browser would make it.
pub fn fetch(url: &str, headers: &[(&str, &str)]) -> (u16, String) {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(async {
            let client = reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .build()
                .unwrap();
            let response = headers
                .iter()
                .fold(client.get(url), |request, (name, value)| {
                    request.header(*name, *value)
                })
                .send()
                .await
                .unwrap();
            (
                response.status().as_u16(),
                response
                    .headers()
                    .get("location")
                    .map_or("", |to| to.to_str().unwrap())
                    .into(),
            )
        })
}

/// The line at which a call is asked about.
#[cfg(unix)]
pub const APPROVAL: &str = "Run it?";
