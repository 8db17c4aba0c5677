//! Remote servers and model endpoints behind balancers and gateways.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::support::http::Request;
use crate::support::*;

/// A server of 2025 whose tool `look` tells the session. `gateway` may answer in its place.
fn behind(gateway: impl Fn(&Request) -> Option<Response> + Send + Sync + 'static) -> (Http, Desk) {
    let sessions = AtomicUsize::new(0);
    let server = Http::serve(move |request| {
        if let Some(response) = gateway(request) {
            return response;
        }
        let body = request.json();
        let answer = |result| {
            Response::json(
                200,
                json!({"jsonrpc": "2.0", "id": body["id"], "result": result}),
            )
        };
        match body["method"].as_str() {
            Some("initialize") => answer(json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}))
                .with_header("mcp-session-id", format!("s{}", sessions.fetch_add(1, Relaxed)))
                .with_header("set-cookie", "node=b; Path=/"),
            Some("tools/list") => answer(json!({"tools": [tool("look", json!({}))]})),
            Some("tools/call") => answer(json!({"content": [{"type": "text", "text": request.header("mcp-session-id")}]})),
            Some("notifications/initialized") => refuse(202, ""),
            _ => refuse(404, "Cannot GET /mcp"),
        }
    });
    let mut desk = Desk::new();
    desk.servers(json!({"r": {"url": server.url}}));
    (server, desk)
}

fn look_twice(desk: &mut Desk) -> (String, Vec<String>) {
    let look = |number| call(&[("look", json!({"n": number}))]);
    let model = desk.script([look(1), look(2), say("Done.")]);
    let run = desk.run(&["ask", "--yes", "go"]).exits(0);
    (run.err, model.contents("tool"))
}

#[test]
fn a_balancers_cookie_goes_back_beside_the_users_and_to_no_other_origin() {
    let (server, mut desk) = behind(|_| None);
    let (other, _) = behind(|request| {
        let list = json!({"jsonrpc": "2.0", "id": request.json()["id"], "result": {"tools": []}});
        (request.json()["method"] == "tools/list").then(|| Response::json(200, list))
    });
    desk.servers(json!({"r": {"url": server.url, "headers": {"Cookie": "user=me"}}, "o": {"url": other.url}}));
    look_twice(&mut desk);
    let requests = server.requests();
    let call = requests
        .iter()
        .find(|request| request.json()["method"] == "tools/call");
    assert_eq!(call.unwrap().header("cookie"), "user=me; node=b");
    assert!(
        other
            .requests()
            .iter()
            .all(|request| !request.header("cookie").contains("user"))
    );
    assert_eq!(other.requests()[0].header("cookie"), "");
}

#[test]
fn a_404_to_the_optional_get_keeps_the_session() {
    let (server, mut desk) = behind(|_| None);
    assert_eq!(look_twice(&mut desk).1, ["s0", "s0"]);
    assert!(
        server
            .requests()
            .iter()
            .any(|request| request.method == "GET")
    );
}

#[test]
fn a_session_that_is_replaced_is_said_to_the_user_and_the_model() {
    let (_server, mut desk) = behind(|request| {
        let is_second = request.json()["params"]["arguments"]["n"] == 2;
        (is_second && request.header("mcp-session-id") == "s0").then(|| refuse(404, ""))
    });
    let (told, results) = look_twice(&mut desk);
    has(&told, "new session");
    assert_eq!(results[0], "s0");
    assert!(
        results[1].starts_with("[The session with the server r had ended")
            && results[1].ends_with("s1"),
        "{results:?}"
    );
}

#[cfg(unix)]
#[test]
fn a_server_that_is_down_at_the_start_joins_when_it_is_back() {
    let is_up = Arc::new(AtomicBool::new(false));
    let seen = is_up.clone();
    let (server, desk) = behind(move |_| (!seen.load(Relaxed)).then(|| refuse(502, "Bad Gateway")));
    let mut terminal = Terminal::open(&desk, &[]);
    terminal.enter("/tools").shows("502");
    is_up.store(true, Relaxed);
    let has_listed = || {
        server
            .requests()
            .iter()
            .any(|request| request.json()["method"] == "tools/list")
    };
    assert!(eventually(has_listed));
    terminal.enter("/tools").shows("look");
}

#[test]
fn a_compressed_reply_is_asked_against_and_named() {
    let is_asked_against = Arc::new(AtomicBool::new(false));
    let seen = is_asked_against.clone();
    let (_server, desk) = behind(move |request| {
        seen.store(request.header("accept-encoding") == "identity", Relaxed);
        let is_list = request.json()["method"] == "tools/list";
        is_list.then(|| Response::json(200, json!("x")).with_header("content-encoding", "br"))
    });
    desk.run(&["tools"]).says("compressed with br");
    assert!(is_asked_against.load(Relaxed));
}

#[test]
fn a_models_gateway_gets_its_own_header_and_one_authorization_and_may_keep_the_stream_alive() {
    let mut desk = Desk::new();
    let model = desk.script([Response::events(format!(
        "data: : keepalive\n\n{}",
        say("Ahoy.").body
    ))]);
    desk.set("OPENAI_CUSTOM_HEADERS", "X-Gate: open");
    let url = model.url().replace("://", "://me:password@");
    assert_eq!(desk.ok(&["--base-url", &url, "ask", "hi"]), "Ahoy.\n");
    let request = &model.posts()[0];
    assert_eq!(request.header("x-gate"), "open");
    assert_eq!(request.headers.get_all("authorization").iter().count(), 1);
    has(request.header("authorization"), "Basic");
}

#[test]
fn a_look_alike_of_ollama_is_told_which_api_it_lacks() {
    let mut desk = Desk::new();
    let server = Http::serve(|_| Response::json(404, json!({"error": "not found"})));
    desk.set("OLLAMA_HOST", &server.url);
    desk.run(&["--model", "ollama:m", "ask", "hi"])
        .says("/v1/chat/completions");
}
