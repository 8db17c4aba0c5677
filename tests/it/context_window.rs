//! Large results, many tools and long conversations all fit.

use crate::support::*;

fn last_message(request: &Value) -> &Value {
    request["messages"].as_array().unwrap().last().unwrap()
}

fn is_summary(request: &Value) -> bool {
    request["messages"][0]["role"] == "user"
}

#[test]
fn a_cut_result_can_be_paged_and_searched_after_a_restart() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([call(&[("big", json!({"n": 100_000}))]), say("Long.")]);
    desk.ok(&["ask", "go"]);
    assert!(
        !offered(&model.requests()[0]).contains(&"read_result")
            && offered(&model.last()).contains(&"read_result")
    );
    has(
        &model.contents("tool")[0],
        "row 0003999\n\n[Cut: the whole is 1.2 MB.",
    );
    has(&model.contents("tool")[0], "offset 48000");

    let id = last_message(&model.last())["tool_call_id"].clone();
    let model = desk.script([
        call(&[
            ("read_result", json!({"id": id, "offset": 48_000})),
            ("read_result", json!({"id": id, "find": "0099999"})),
        ]),
        say("Found."),
    ]);
    desk.ok(&["ask", "--continue", "more"]);
    assert!(model.contents("tool")[1].starts_with("row 0004000\n"));
    has(&model.contents("tool")[2], "offset 1199988: row 0099999\n");
}

#[test]
fn a_thousand_tools_are_searched_and_never_all_offered() {
    let mut desk = Desk::new();
    let mut tools: Vec<Value> = (0..1000)
        .map(|n| tool(&format!("get_kind{}_{n}", n / 8), json!({})))
        .collect();
    tools.push(tool(
        "lookUp",
        json!({"properties": {"city": {"description": "Where to forecast rain"}}}),
    ));
    let file = desk.write("tools.json", json!(tools).to_string());
    desk.servers(json!({"a": desk.server(json!({"only": true, "tools_file": file}))}));
    let find = |query: String| ("find_tools", json!({"query": query}));
    let searches: Vec<_> = (0..30).map(|kind| find(format!("kind{kind}"))).collect();
    let model = desk.script([
        call(&searches),
        call(&[
            find("rain forecasts".into()),
            ("get_kind124_999", json!({})),
        ]),
        say("Done."),
    ]);
    desk.ok(&["ask", "--max-tools", "5000", "go"]);
    assert!(model.posts()[0].body.len() < 2_000);
    assert!(offered(&model.last()).contains(&"lookUp") && offered(&model.last()).len() <= 128);
    assert_eq!(desk.called(), ["get_kind124_999"]);
}

#[test]
fn a_long_tool_loop_is_compacted_before_it_overflows() {
    let mut desk = Desk::new();
    desk.servers(
        json!({"a": desk.server(json!({"only": true, "tools": [tool("big", json!({}))]}))}),
    );
    let steps: Vec<_> = (200..230)
        .map(|rows| call(&[("big", json!({"n": rows}))]))
        .collect();
    let model = desk.talk_to(Model::refusing(is_summary, say("So far, rows."), steps));
    desk.run(&[
        "ask",
        "--context-tokens",
        "4000",
        "--max-steps",
        "30",
        "Count the rows.",
    ])
    .exits(1)
    .says("shortened old results")
    .says("summarised");
    assert!(
        model
            .posts()
            .iter()
            .all(|request| request.body.len() < 16_000)
    );
    assert!(model.contents("user")[0].ends_with("\n\nCount the rows."));
    assert_eq!(
        std::fs::read_to_string(&desk.conversations()[0])
            .unwrap()
            .matches(r#""type":"result""#)
            .count(),
        30
    );
}

#[test]
fn an_overflow_that_names_no_window_is_recovered_from() {
    let mut desk = Desk::new();
    let model = desk.talk_to(Model::answering(|request| match request {
        _ if request.to_string().len() > 9_000 => {
            Response::json(400, json!({"error": {"code": "context_length_exceeded"}}))
        }
        _ if is_summary(request) => say("A summary."),
        _ => say("Yes."),
    }));
    let past: Value = (0..60).map(|n| json!({"role": if n % 2 == 0 { "user" } else { "assistant" }, "content": "word ".repeat(150)})).collect();
    desk.write("past.json", past.to_string());
    assert_eq!(
        desk.run(&["ask", "--messages", "past.json", "Still there?"])
            .exits(0)
            .says("Compacted")
            .out,
        "Yes.\n"
    );
    assert_eq!(last_message(&model.last())["content"], "Still there?");
    desk.run(&["ask", &"word ".repeat(3000)])
        .exits(1)
        .says("too large even when compacted");
}

#[test]
fn requests_share_their_start_until_compacted_by_hand() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        call(&[("echo", json!({}))]),
        say("One."),
        say("Two."),
        say("The gist."),
        say("Three."),
    ]);
    desk.pipe(&[], "one\ntwo\n/compact\nthree\n").exits(0);
    let posts = model.posts();
    assert!(posts[..3].windows(2).all(|pair| {
        pair[1]
            .body
            .starts_with(pair[0].body.trim_end_matches("]}"))
    }));
    assert_eq!(
        model.contents("user"),
        [
            "A summary of our conversation so far:\n\nThe gist.\n\nThe user's own earlier messages, word for word:\n\
            <messages>\none\n\ntwo\n</messages>\n\nthree"
        ]
    );
}

#[test]
fn a_cut_or_refused_summary_changes_nothing() {
    for (text, reason) in [
        ("We", "length"),
        ("We", "content_filter"),
        ("", "stop"),
        (r#"<tool_call>{"name": "look"}</tool_call>"#, "stop"),
    ] {
        let mut desk = Desk::new();
        let summary = Response::events(chunk(json!({"content": text}), Some(reason)));
        let model = desk.script([say("Noted."), summary, say("Teal.")]);
        desk.pipe(&[], "Remember teal.\n/compact\nWhich?\n")
            .exits(1)
            .says("stays as it was");
        assert_eq!(model.contents("user"), ["Remember teal.", "Which?"]);
    }
}

#[test]
fn a_model_that_always_overruns_its_summary_can_go_on_with_the_users_rules() {
    let mut desk = Desk::new();
    let model = desk.talk_to(Model::answering(|request| {
        if request.to_string().contains("<conversation>") {
            return Response::events(chunk(json!({"content": "Tea, tea"}), Some("length")));
        }
        say(&"words ".repeat(300))
    }));
    let lines = "Never touch payroll.\n".to_owned() + &"More about tea.\n".repeat(12);
    desk.pipe(&["--context-tokens", "2000"], lines)
        .exits(0)
        .says("ran into the token limit");
    has(&model.contents("user")[0], "Never touch payroll.");
    assert!(model.last().to_string().len() < 8_000);
}

#[test]
fn the_response_of_a_failed_summary_is_saved() {
    let mut desk = Desk::new();
    let refusal = chunk(
        json!({"content": "I'm sorry, I cannot."}),
        Some("content_filter"),
    );
    let _model = desk.script([say("Noted."), Response::events(refusal)]);
    desk.pipe(&[], "Remember teal.\n/compact\n").exits(1);
    has(
        &desk.ok(&["trace", "--format", "jsonl"]),
        "I'm sorry, I cannot.",
    );
}

#[test]
fn the_summariser_reads_all_of_the_users_words() {
    let mut desk = Desk::new();
    let model = desk.script([say("Noted.")]);
    desk.pipe(&[], "Some filler. ".repeat(3000) + "Never touch recipes.")
        .exits(0);
    desk.pipe(&["--continue", "--context-tokens", "2000"], "/compact\n")
        .exits(0);
    let summaries = &model.posts()[1..];
    assert!(summaries.len() > 2);
    has(&summaries.last().unwrap().body, "Never touch recipes.");
}
