//! Resources, prompts, content, lists and negotiation.

use crate::support::*;

#[test]
fn resources_reach_the_model_in_three_ways() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["context"] = json!(["notes://index"]);
    desk.write("secret.txt", "hidden");
    desk.write("my notes.txt", "from a file");
    let model = desk.servers(json!({"a": server})).script([
        call(&[("read_resource", json!({"uri": "notes://b"}))]),
        say("Done."),
    ]);
    desk.run(&[
        "ask",
        "See (@notes://a), @\"my notes.txt\", @nobody and me@secret.txt.",
    ])
    .exits(0)
    .says("attached notes://a (");
    lacks(&model.contents("system")[0], "text of notes://index");
    has(&model.contents("user")[0], "text of notes://index");
    has(&model.contents("user")[0], "text of notes://a,");
    has(&model.contents("user")[0], "from a file");
    has(&model.contents("tool")[0], "text of notes://b");
    lacks(&model.posts()[1].body, "hidden");
}

#[test]
fn lists_and_reads_need_no_model() {
    let mut desk = Desk::with_server(json!({}));
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"]);
    for (list, first) in [
        ("servers", "a"),
        ("tools", "echo"),
        ("resources", "index"),
        ("prompts", "quiz"),
    ] {
        assert_eq!(parse(&desk.ok(&[list, "--json"]))[0]["name"], first);
    }
    assert_eq!(
        desk.command(&["read", "notes://blob"])
            .output()
            .unwrap()
            .stdout,
        [0, 255, 10]
    );
    let frames = desk.pipe(&[], "/logs a --frames\n").exits(0).out;
    assert!(
        frames.contains("\"method\":\"initialize\"") && frames.contains("← {"),
        "{frames}"
    );
}

#[test]
fn call_types_its_values_by_the_schema() {
    let desk = Desk::with_server(json!({}));
    let huge = "123456789012345678901234567890";
    assert_eq!(
        desk.ok(&["call", "echo", "text=007", &format!("n={huge}")]),
        format!("echo {{\"text\":\"007\",\"n\":{huge}}}\n")
    );
    assert_eq!(
        desk.ok(&["call", "erase", "--args", r#"{"text": "x"}"#]),
        "erase {\"text\":\"x\"}\n"
    );
    assert_eq!(desk.run(&["call", "fail"]).exits(1).out, "no such column\n");
    desk.run(&["call", "echo", "n=seven"])
        .exits(2)
        .says("not of the type number");
    desk.run(&["call", "echo", "txet=x"])
        .exits(2)
        .says("Did you mean text?");
    desk.run(&["call", "echo", "--deny", "e*"]).exits(1);
    assert_eq!(desk.called(), ["echo", "erase", "fail"]);
}

#[test]
fn a_prompt_keeps_its_roles() {
    let mut desk = Desk::new();
    let model = desk
        .servers(json!({"a": desk.server(json!({})), "b": desk.server(json!({}))}))
        .script([say("Go.")]);
    desk.ok(&["ask", "/b:quiz level=2 \"Ada Lovelace\""]);
    assert_eq!(
        model.contents("user"),
        ["Rules.", r#"{"level":"2","topic":"Ada Lovelace"}"#]
    );
    assert_eq!(model.contents("assistant"), ["Ready."]);
    desk.run(&["ask", "/quiz x"])
        .exits(2)
        .says("/a:quiz or /b:quiz");
    desk.run(&["ask", "/a:quiz"])
        .exits(2)
        .says("topic is required");
}

#[test]
fn every_kind_of_content_is_used() {
    let mut desk = Desk::with_server(json!({}));
    let content = json!([
        {"type": "hologram"},
        {"type": "resource_link", "uri": "notes://linked", "name": "linked"},
        {"type": "resource", "resource": {"uri": "notes://x", "text": "embedded"}},
        {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"},
    ]);
    let model = desk.script([
        returning(
            json!({"content": content, "structuredContent": parse("[18446744073709551617]")}),
        ),
        say("Done."),
    ]);
    desk.ok(&["ask", "go"]);
    for part in [
        "hologram",
        "notes://linked",
        "embedded",
        ".wav]",
        "[18446744073709551617]",
    ] {
        has(&model.contents("tool")[0], part);
    }
}

#[test]
fn names_are_kept_or_made_legal_and_unique() {
    let mut desk = Desk::new();
    let long = "x".repeat(80);
    let server = |label, names: &[&str]| {
        desk.server(json!({"only": true, "label": label, "tools": names.iter().map(|name| tool(name, json!({}))).collect::<Value>()}))
    };
    let servers = json!({"a": server("a:", &["own", "same", "d.e", "d/e", &long, "read_result"]), "2 b": server("b:", &["same", "a__fake"])});
    let model = desk
        .servers(servers)
        .script([call(&[("_2_b__same", json!({}))]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    let request = model.last();
    let names = offered(&request);
    assert_eq!(
        [&names[..3], &names[5..]].concat(),
        [
            "own",
            "a__same",
            "a__d_e",
            "a__read_result",
            "_2_b__same",
            "_2_b__a__fake"
        ]
    );
    assert!(
        names[3].starts_with("a__d_e_") && names[4].len() == 64,
        "{names:?}"
    );
    assert_eq!(model.contents("tool"), ["b:same {}"]);
}

#[test]
fn lists_survive_pages_stuck_cursors_and_bad_tools() {
    let deep = (0..70).fold(json!({}), |inner, _| json!({"items": inner}));
    for mut options in [json!({"page": 1}), json!({"stuck_cursor": true})] {
        options["only"] = true.into();
        options["tools"] = json!([tool("first", json!({})), {"name": "bare"}, 7, tool("deep", deep.clone()), tool("last", json!({}))]);
        let run = Desk::with_server(options)
            .run(&["tools", "--json"])
            .exits(0)
            .says("bare has no inputSchema")
            .says("deeper than");
        let names: Vec<Value> = parse(&run.out)
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].clone())
            .collect();
        assert_eq!(names, ["first", "last"]);
    }
}

#[test]
fn a_changed_list_is_offered_at_the_next_step() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        call(&[("grow", json!({})), ("progress", json!({}))]),
        say("Done."),
    ]);
    desk.run(&["ask", "go"])
        .exits(0)
        .says("1.5/3 progress halfway");
    let grown: Vec<bool> = model
        .requests()
        .iter()
        .map(|request| offered(request).contains(&"grown"))
        .collect();
    assert_eq!(grown, [false, true]);
}

#[test]
fn a_form_is_declined_with_no_terminal() {
    let form = json!({"message": "Name?", "requestedSchema": {"type": "object", "properties": {}}});
    let run = Desk::with_server(json!({}))
        .run(&["call", "form", &format!("text={form}")])
        .exits(0)
        .says("declined");
    assert_eq!(parse(&run.out), json!({"action": "decline"}));
}

#[test]
fn a_server_that_the_probe_upsets_is_probed_once() {
    for reaction in ["exit", "empty", "ignore"] {
        let desk = Desk::with_server(json!({"discover": reaction}));
        has(&desk.ok(&["tools"]), "echo");
        has(&desk.ok(&["servers"]), "MCP 2025-06-18");
        assert_eq!(desk.received("server/discover").len(), 1, "{reaction}");
    }
}

#[test]
fn both_eras_connect_over_stdio_and_http() {
    let mut desk = Desk::new();
    let (_server, url) = desk.serve(&["time"], "0");
    let legacy = |mut entry: Value| {
        entry["protocol"] = "legacy".into();
        entry
    };
    desk.servers(json!({"a": bundled(&["time"]), "b": legacy(bundled(&["time"])), "c": {"url": url}, "d": legacy(json!({"url": url}))}));
    let revisions: Vec<Value> = parse(&desk.ok(&["servers", "--json"]))
        .as_array()
        .unwrap()
        .iter()
        .map(|server| server["revision"].clone())
        .collect();
    assert_eq!(
        revisions,
        ["2026-07-28", "2025-11-25", "2026-07-28", "2025-11-25"]
    );
}

#[test]
fn a_remote_server_that_restarts_is_reconnected() {
    for protocol in ["auto", "legacy"] {
        let (mut desk, port) = (Desk::new(), free_port());
        let (server, url) = desk.serve(&["time"], &port);
        let now = || call(&[("get_current_time", json!({"timezone": "UTC"}))]);
        let model = desk
            .servers(json!({"t": {"url": url, "protocol": protocol}}))
            .script([now(), say("One."), now(), say("Two.")]);
        let mut chat = desk.start(&["--yes"]);
        chat.send("one");
        assert!(eventually(|| model.requests().len() == 2));
        drop(server);
        let _restarted = desk.serve(&["time"], &port);
        chat.send("two");
        assert!(eventually(|| model.requests().len() == 4));
        has(&model.contents("tool")[1], "+00:00");
    }
}

#[test]
fn an_sse_server_cannot_send_our_headers_elsewhere() {
    let elsewhere = Http::serve(|_| refuse(404, ""));
    let endpoint = format!("event: endpoint\ndata: {}/messages\n\n", elsewhere.url);
    let server = Http::serve(move |_| Response::events(endpoint.clone()).stalling());
    Desk::new()
        .servers(json!({"s": {"type": "sse", "url": server.url, "headers": {"X-Key": "k"}}}))
        .run(&["tools"])
        .exits(3)
        .says("another origin");
    assert_eq!(
        (
            server.requests()[0].header("x-key"),
            elsewhere.requests().len()
        ),
        ("k", 0)
    );
}

#[test]
fn a_resource_that_two_servers_have_is_not_read_from_the_first() {
    let mut desk = Desk::new();
    desk.servers(json!({"a": desk.server(json!({})), "b": desk.server(json!({}))}));
    let model = desk.script([
        call(&[("read_resource", json!({"uri": "notes://index"}))]),
        say("Done."),
    ]);
    desk.run(&["ask", "go"]);
    has(
        &model.contents("tool")[0],
        "several servers may have the resource notes://index: a, b.",
    );
    desk.run(&["ask", "See @notes://index"])
        .says("several servers");
    assert!(desk.received("resources/read").is_empty());
}

#[test]
fn a_malformed_error_flag_is_no_success_for_a_script() {
    let mut desk = Desk::with_server(json!({}));
    let code = r#"await tools.reply({text: '{"content": [], "isError": "true"}'})"#;
    let model = desk.script([call(&[("run_script", json!({"code": code}))]), say("Done.")]);
    desk.run(&["ask", "--scripts", "always", "go"]);
    has(&model.contents("tool")[0], "The script failed");
}
