//! Wire formats, providers, and the ways that endpoints misbehave.

use base64::Engine;

use crate::support::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// It reasons, says a few words and calls `echo`.
pub fn recorded(format: &str) -> Response {
    Response::events(std::fs::read_to_string(fixture(&format!("{format}.sse"))).unwrap())
}

/// A whole answer as plain JSON, as from an endpoint that does not stream.
pub fn plain_answer(format: &str) -> Response {
    plain_text(format, "Done.")
}

pub fn plain_text(format: &str, text: &str) -> Response {
    let body = match format {
        "chat" => json!({"choices": [{"message": {"content": text}}]}),
        "responses" => {
            json!({"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}]})
        }
        _ => {
            json!({"type": "message", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"})
        }
    };
    Response::json(200, body)
}

pub fn pixel() -> Vec<u8> {
    base64::prelude::BASE64_STANDARD.decode(PIXEL).unwrap()
}

#[test]
fn each_format_replays_its_own_reasoning() {
    for (format, kept) in [
        ("chat", "Café"),
        ("responses", r#""encrypted_content":"SEALED""#),
        ("messages", r#""signature":"SIGNED""#),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([recorded(format), plain_answer(format)]);
        let run = desk
            .pipe(&["--api", format], "go\n/usage\n")
            .exits(0)
            .says("hm");
        let written = if format == "messages" {
            ", 1 written to the cache"
        } else {
            ""
        };
        let usage = format!("10 tokens in (4 cached = 40%{written}), 5 out");
        assert_eq!(
            run.out,
            format!("Café ☕\nDone.\nm: 2 requests, {usage}; cost unknown\n")
        );
        has(&model.posts()[1].body, kept);
        has(&model.posts()[1].body, r#"echo {\"text\":\"é\"}"#);
    }
}

#[test]
fn a_switch_of_provider_carries_the_history_but_no_key_or_reasoning() {
    let mut desk = Desk::with_server(json!({}));
    let claude = Model::script([recorded("messages"), plain_answer("messages")]);
    let gemini = Model::script([say("Hello.")]);
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"])
        .set("ANTHROPIC_BASE_URL", &claude.0.url)
        .set("ANTHROPIC_API_KEY", "key-of-claude");
    desk.set("GEMINI_BASE_URL", &gemini.url())
        .set("GEMINI_API_KEY", "key-of-gemini");
    let run = desk
        .pipe(&[], "one\n/model gemini:m\n/model other\ntwo\n/model\n")
        .exits(0);
    has(
        &run.says("Using anthropic:claude-sonnet-5-6, because ANTHROPIC_API_KEY is set")
            .out,
        "* other",
    );
    assert_eq!(claude.posts()[0].header("x-api-key"), "key-of-claude");
    let request = &gemini.posts()[0];
    assert_eq!(
        (request.header("authorization"), request.header("x-api-key")),
        ("Bearer key-of-gemini", "")
    );
    assert_eq!(gemini.contents("user"), ["one", "two"]);
    has(&request.body, "skip_thought_signature_validator");
    lacks(&request.body, "SIGNED");
}

#[test]
fn unbound_thinking_is_dropped_for_good() {
    let mut desk = Desk::with_server(json!({}));
    let unbound = refuse(
        400,
        "messages.1.content.0: thinking block is bound to a different conversation",
    );
    let model = desk.script([recorded("messages"), unbound, plain_answer("messages")]);
    desk.ok(&["--api", "messages", "ask", "go"]);
    desk.ok(&["--api", "messages", "--continue", "ask", "again"]);
    let signed: Vec<bool> = model
        .posts()
        .iter()
        .map(|request| request.body.contains("SIGNED"))
        .collect();
    assert_eq!(signed, [false, true, false, false]);
}

#[test]
fn opaque_fields_come_back_unchanged() {
    let mut desk = Desk::with_server(json!({}));
    let extra = json!({"google": {"thought_signature": "SIG"}});
    let detail = |text, signature| json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
    let sealed = json!({"type": "reasoning.encrypted", "data": "x"});
    let deltas = [
        json!({"reasoning_content": "let ", "reasoning_details": [detail("let ", "")]}),
        json!({"reasoning_content": "me", "reasoning_details": [detail("me", "S"), sealed]}),
        json!({"tool_calls": [{"function": {"name": "echo", "arguments": {"n": 1}}, "extra_content": extra}]}),
    ];
    let model = desk.script([
        Response::events(
            deltas.map(|delta| chunk(delta, None)).concat() + &chunk(json!({}), Some("stop")),
        ),
        say("Done."),
    ]);
    desk.ok(&["ask", "go"]);
    let echoed = &model.last()["messages"][2];
    assert_eq!(
        (
            &echoed["reasoning_content"],
            &echoed["tool_calls"][0]["extra_content"]
        ),
        (&json!("let me"), &extra)
    );
    assert_eq!(
        echoed["reasoning_details"],
        json!([detail("let me", "S"), sealed])
    );
}

#[test]
fn a_call_from_an_unfinished_reply_never_runs() {
    let whole_call = chunk(
        json!({"content": "Hm", "tool_calls": [{"id": "c", "function": {"name": "echo", "arguments": "{}"}}]}),
        None,
    );
    let ending = |end: &str| Response::events(whole_call.clone() + end);
    for (reply, cause) in [
        (ending(""), "cut off"),
        (ending("").stalling(), "stalled"),
        (ending(&chunk(json!({}), Some("length"))), "token limit"),
        (ending(&chunk(json!({}), Some("content_filter"))), "refused"),
        (
            ending("data: {\"error\": {\"message\": \"upstream broke\"}}\n\n"),
            "upstream broke",
        ),
        (say(""), "empty"),
        (
            Response::events(chunk(json!({"content": "x".repeat(9 << 20)}), None).repeat(2)),
            "limit of 16 MiB",
        ),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([reply]);
        let run = desk
            .run(&["ask", "--stall-timeout", "2", "--quiet", "go"])
            .exits(1)
            .says(cause);
        assert!(desk.called().is_empty() && run.out.is_empty(), "{cause}");
    }
}

#[test]
fn a_finished_reply_needs_no_done() {
    let mut desk = Desk::new();
    let _model =
        desk.script([
            Response::events(chunk(json!({"content": "Most of"}), Some("length"))).stalling(),
        ]);
    assert_eq!(
        desk.run(&["ask", "go"]).exits(4).says("token limit").out,
        "Most of\n"
    );
}

#[test]
fn only_what_may_pass_is_retried() {
    let mut desk = Desk::new();
    let soon = |status| refuse(status, "busy").with_header("retry-after-ms", "1");
    let model = desk.script([soon(408), soon(409), soon(429), soon(529), say("Hi.")]);
    desk.run(&["ask", "hi"]).exits(0).says("Retrying in 0.0 s");
    assert_eq!(model.requests().len(), 5);

    let quota = Response::json(
        429,
        json!({"error": {"message": "no credit", "type": "insufficient_quota"}}),
    );
    for (reply, requests) in [
        (quota, 1),
        (refuse(400, "bad"), 1),
        (refuse(429, "later").with_header("retry-after", "3600"), 1),
        (soon(500), 5),
    ] {
        let model = desk.script([reply]);
        desk.run(&["ask", "hi"]).exits(1);
        assert_eq!(model.requests().len(), requests);
    }
}

#[test]
fn a_key_does_not_follow_a_redirect() {
    let (mut desk, elsewhere) = (Desk::new(), Model::script([say("Hi.")]));
    let _model =
        desk.script([refuse(307, "").with_header("location", elsewhere.url() + "/messages")]);
    desk.run(&["--api", "messages", "ask", "hi"])
        .exits(1)
        .says("not followed");
    assert!(elsewhere.0.requests().is_empty());
}

#[test]
fn a_tool_that_the_endpoint_refuses_costs_only_itself() {
    let mut desk = Desk::with_server(
        json!({"only": true, "tools": [tool("odd", json!({})), tool("fine", json!({}))]}),
    );
    let picky = |request: &Value| {
        if offered(request).contains(&"odd") {
            refuse(400, "Invalid schema for function 'odd'")
        } else {
            say("Hi.")
        }
    };
    let model = desk.talk_to(Model::answering(picky));
    desk.run(&["ask", "hi"])
        .exits(0)
        .says("The tool odd is no longer offered");
    assert_eq!(offered(&model.last()), ["fine"]);
}

#[test]
fn images_go_as_images_or_else_by_name() {
    let mut desk = Desk::with_server(json!({}));
    desk.write("dot.png", pixel());
    for (format, part) in [
        ("chat", "image_url"),
        ("responses", "input_image"),
        ("messages", "\"media_type\":\"image/png\""),
    ] {
        let model = desk.script([plain_answer(format)]);
        desk.run(&["--api", format, "ask", "What is @dot.png?"])
            .exits(0)
            .says("attached dot.png");
        has(&model.posts()[0].body, part);
    }
    let image =
        returning(json!({"content": [{"type": "image", "mimeType": "image/png", "data": PIXEL}]}));
    let model = desk.script([
        image,
        refuse(400, "this model does not support image input"),
        say("Done."),
    ]);
    desk.ok(&["ask", "go"]);
    has(&model.posts()[1].body, "image_url");
    lacks(&model.posts()[2].body, "image_url");
    let result = model.contents("tool").remove(0);
    assert_eq!(
        std::fs::read(
            result
                .split_once("saved as ")
                .unwrap()
                .1
                .split(']')
                .next()
                .unwrap()
        )
        .unwrap(),
        pixel()
    );
}

#[test]
fn with_no_key_a_running_server_is_found() {
    let mut desk = Desk::new();
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"])
        .run(&["ask", "hi"])
        .exits(1)
        .says("OPENAI_API_KEY")
        .says("local:");
    let model = Model::script([say("Hi.")]);
    desk.set("LMSTUDIO_BASE_URL", &model.0.url)
        .run(&["ask", "hi"])
        .exits(0)
        .says("Using lmstudio:m");
    desk.set("DEEPSEEK_API_KEY", "key-of-deepseek")
        .set("DEEPSEEK_BASE_URL", &model.url())
        .run(&["ask", "hi"])
        .exits(1)
        .says("m, other");
}

#[test]
fn a_colon_splits_only_after_a_provider() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "--model", "qwen3:4b", "hi"]);
    desk.ok(&["ask", "--model", "openai:ft:x", "--temperature", "0", "hi"]);
    let [bare, prefixed] = &model.requests()[..] else {
        panic!()
    };
    assert_eq!(
        (&bare["model"], bare.get("temperature")),
        (&json!("qwen3:4b"), None)
    );
    assert_eq!(
        (&prefixed["model"], prefixed["temperature"].as_f64()),
        (&json!("ft:x"), Some(0.0))
    );
}
