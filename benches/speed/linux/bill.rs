//! What whole jobs cost in input tokens, under a model of Anthropic's prompt cache.

use std::collections::HashSet;

use super::stage;
use super::tokens::catalog;
use crate::support::cache::{Bill, reply_in};
use crate::support::*;

/// Each job is the size of the catalog, the number of tools that it uses, and its number of calls.
const JOBS: [(usize, usize, usize); 4] = [(150, 2, 4), (150, 6, 42), (30, 6, 42), (1_000, 40, 200)];
/// Each call's argument has this size, and the server repeats it.
const PADDING_BYTES: usize = 3_000;

pub fn compare() {
    println!("| Job | Paid | Floor | With no cache | Paid / floor |");
    println!("| --- | ---: | ---: | ---: | ---: |");
    for (size, used, calls) in JOBS {
        let Bill {
            paid,
            floor,
            uncached,
        } = Bill::of(&requests(size, used, calls));
        let job = format!("{calls} calls of {used} tools, among {size}");
        println!(
            "| {job} | ${paid:.3} | ${floor:.3} | ${uncached:.3} | {:.2} |",
            paid / floor
        );
    }
}

/// The model takes up one tool after another. In a large catalog, it first searches for each by its name.
fn requests(size: usize, used: usize, calls: usize) -> Vec<Value> {
    let (mut replies, mut found) = (Vec::new(), HashSet::new());
    for number in 0..calls {
        let name = format!("look_up_kind{}", number * used / calls);
        if size > 64 && found.insert(name.clone()) {
            replies.push(reply_in(
                "messages",
                Some(("find_tools", json!({"query": name}))),
            ));
        }
        let arguments = json!({"a": format!("{number} {}", "x".repeat(PADDING_BYTES))});
        replies.push(reply_in("messages", Some((&name, arguments))));
    }
    replies.push(reply_in("messages", None));
    let mut desk = Desk::new();
    let file = desk.write("tools.json", Value::from(catalog(size)).to_string());
    desk.servers(json!({"a": stage::server(json!({"only": true, "tools_file": file}))}));
    let model = desk.script(replies);
    desk.set("HOBNOB_API", "messages")
        .set("HOBNOB_MODEL", "claude-sonnet-5-6");
    desk.ok(&["ask", "--yes", "--max-steps", "999", "go"]);
    model.requests()
}
