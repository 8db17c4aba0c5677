//! What one job of many large results costs, in one window, with notes, and with helpers.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use itertools::Itertools;

use super::stage;
use crate::support::cache::{Bill, reply_in};
use crate::support::*;

const RESULTS: usize = 40;
/// The scripted server's rows have 12 bytes each.
const ROWS: usize = 1_700;
const HELPERS: usize = 8;
/// What the model writes about each result, in its notes or in a helper's answer.
const GIST_BYTES: usize = 400;

pub fn compare() {
    println!("| {RESULTS} results of 20 KB | Requests | The parent's largest | Paid |");
    println!("| --- | ---: | ---: | ---: |");
    for (way, options) in [
        ("In one window", &["--delegate", "never"][..]),
        (
            "With notes, in a window of 200,000 tokens",
            &["--delegate", "never", "--context-tokens", "200000"],
        ),
        ("With 8 helpers", &["--delegate", "always"]),
    ] {
        let mut desk = Desk::new();
        let tools = [tool(
            "big",
            json!({"properties": {"n": {"type": "number"}}}),
        )];
        desk.servers(json!({"a": stage::server(json!({"only": true, "tools": tools}))}));
        let read = AtomicUsize::new(0);
        let model = desk.talk_to(Model::answering(move |request| reply_to(request, &read)));
        desk.set("HOBNOB_API", "messages")
            .set("HOBNOB_MODEL", "claude-sonnet-5-6");
        desk.ok(&[&["ask", "Read them all."], options].concat());
        let requests = model.requests();
        let parents = requests.iter().filter(|request| !is_helpers(request));
        let largest = parents
            .map(|request| request.to_string().len())
            .max()
            .unwrap_or(0);
        let (count, paid) = (requests.len(), Bill::of(&requests).paid);
        println!("| {way} | {count} | {} KB | ${paid:.2} |", largest / 1_000);
    }
}

fn is_helpers(request: &Value) -> bool {
    request["messages"][0]
        .to_string()
        .contains("You are a helper")
}

/// The model reads one result in each step. It hands out all the work if it can.
fn reply_to(request: &Value, read: &AtomicUsize) -> Response {
    let steps = request["messages"].as_array().unwrap().len() / 2;
    let has_tool = |name: &str| {
        request["tools"]
            .as_array()
            .is_some_and(|all| all.iter().any(|tool| tool["name"] == name))
    };
    let reply = |content: Value, stop| {
        Response::json(
            200,
            json!({"type": "message", "content": content, "stop_reason": stop}),
        )
    };
    let gist = |results: usize| {
        reply(
            json!([{"type": "text", "text": "word ".repeat(results * GIST_BYTES / 5)}]),
            "end_turn",
        )
    };
    if !has_tool("big") {
        return gist(request.to_string().matches("<result>").count());
    }
    if has_tool("delegate") && steps == 0 {
        let call = |n| json!({"type": "tool_use", "name": "delegate", "input": {"task": format!("Read part {n}.")}});
        return reply((0..HELPERS).map(call).collect_vec().into(), "tool_use");
    }
    match is_helpers(request) {
        true if steps == RESULTS / HELPERS => gist(steps),
        false if read.load(Relaxed) == RESULTS => gist(RESULTS),
        _ => reply_in(
            "messages",
            Some(("big", json!({"n": ROWS + read.fetch_add(1, Relaxed)}))),
        ),
    }
}
