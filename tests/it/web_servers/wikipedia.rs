//! The Wikipedia server keeps to Wikimedia's access policy, and can leave no search on disk.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crate::support::*;

const SEARCH: &[&str] = &["call", "search_articles", "topic=tea"];

fn found() -> Response {
    Response::json(
        200,
        json!({"query": {"search": [{"title": "Green tea", "snippet": "A drink."}]}}),
    )
}

fn wikipedia_desk(url: &str, options: &[&str], env: Value) -> Desk {
    let mut server = bundled(&[&["wikipedia", "--api-url", url], options].concat());
    server["env"] = env;
    let mut desk = Desk::new();
    desk.servers(json!({"w": server}));
    desk
}

fn refusing_once(refusal: Response) -> Http {
    let has_refused = AtomicBool::new(false);
    Http::serve(move |_| {
        if has_refused.swap(true, Ordering::Relaxed) {
            found()
        } else {
            refusal.clone()
        }
    })
}

#[test]
fn the_contact_comes_from_the_option_or_else_the_variable() {
    let api = Http::serve(|_| found());
    let env = json!({"WIKIPEDIA_CONTACT": "ada@example.org"});
    wikipedia_desk(&api.url, &[], env.clone()).ok(SEARCH);
    wikipedia_desk(&api.url, &["--contact", "https://example.org/hedy"], env).ok(SEARCH);
    has(
        api.requests()[0].header("user-agent"),
        " (ada@example.org) ",
    );
    has(
        api.requests()[1].header("user-agent"),
        " (https://example.org/hedy) ",
    );
}

#[test]
fn a_contact_of_two_lines_is_refused() {
    let api = Http::serve(|_| found());
    Desk::new()
        .run(&[
            "serve",
            "wikipedia",
            "--api-url",
            &api.url,
            "--contact",
            "a\nb",
        ])
        .exits(1)
        .says("one line");
}

#[test]
fn a_request_is_sent_again_after_the_wait() {
    let api = refusing_once(refuse(429, "").with_header("retry-after", "1"));
    let started = Instant::now();
    has(
        &wikipedia_desk(&api.url, &[], json!({})).ok(SEARCH),
        "Green tea",
    );
    assert!(started.elapsed().as_secs() >= 1);
}

#[test]
fn the_wait_may_be_a_date() {
    let api =
        refusing_once(refuse(503, "").with_header("retry-after", "Sat, 01 Jan 2000 00:00:00 GMT"));
    has(
        &wikipedia_desk(&api.url, &[], json!({})).ok(SEARCH),
        "Green tea",
    );
}

#[test]
fn a_second_refusal_is_reported_with_the_remedy() {
    let api = Http::serve(|_| refuse(429, "").with_header("retry-after", "0"));
    has(
        &wikipedia_desk(&api.url, &[], json!({}))
            .run(SEARCH)
            .exits(1)
            .out,
        "WIKIPEDIA_CONTACT",
    );
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn a_fourth_request_waits_for_one_of_three() {
    let wiki = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", wiki.local_addr().unwrap());
    let desk = Desk::new();
    let mut server = desk.start(&["serve", "wikipedia", "--api-url", &url]);
    let mut replies = BufReader::new(server.0.stdout.take().unwrap()).lines();
    let mut send = |id: u32, method: &str, params: Value| {
        server.send(
            &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        );
    };
    let client = json!({"name": "test", "version": "1"});
    send(
        0,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    replies.next().unwrap().unwrap();
    for id in 1..=4 {
        send(
            id,
            "tools/call",
            json!({"name": "search_articles", "arguments": {"topic": "tea"}}),
        );
    }
    let mut open: Vec<TcpStream> = wiki.incoming().take(3).map(Result::unwrap).collect();
    // By the time that it answers a later request, the server has taken up all four calls.
    send(5, "ping", json!({}));
    assert_eq!(parse(&replies.next().unwrap().unwrap())["id"], 5);
    wiki.set_nonblocking(true).unwrap();
    assert!(wiki.accept().is_err());

    open[0]
        .write_all(b"HTTP/1.1 404 Not Found\r\nconnection: close\r\ncontent-length: 0\r\n\r\n")
        .unwrap();
    assert!(eventually(|| wiki.accept().is_ok()));
}

#[test]
fn with_no_save_a_search_lasts_only_as_long_as_the_server() {
    let api = Http::serve(|_| found());
    let desk = wikipedia_desk(&api.url, &[], json!({"HOBNOB_NO_SAVE": "1"}));
    let commands =
        "/call search_articles topic=tea\n/resources wiki://topics\n/resources wiki://Tea\n";
    let out = desk.pipe(&[], commands).exits(0).out;
    has(&out, "- tea: wiki://tea");
    assert_eq!(out.matches("Green tea").count(), 2);
    has(&desk.ok(&["read", "wiki://topics"]), "(empty)");
}
