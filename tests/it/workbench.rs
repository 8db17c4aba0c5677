//! The commands for a server's author.

use crate::support::*;

fn described(name: &str, schema: Value) -> Value {
    let mut definition = tool(name, schema);
    definition["description"] = "A tool.".into();
    definition
}

fn taking(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// Each finding as `rule tool`.
fn findings(desk: &Desk) -> Vec<String> {
    let checkup = parse(&desk.run(&["check", "--json"]).out);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let findings = checkup["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| format!("{} {}", text(&finding["rule"]), text(&finding["tool"])))
        .collect()
}

#[test]
fn check_names_each_fault_once_and_calls_nothing() {
    let twin = described("twin", taking(json!({})));
    let tools = [
        described("typo", taking(json!({"a": {"type": "str"}}))),
        described("dangling", taking(json!({"a": {"$ref": "#/$defs/gone"}}))),
        described("missing", json!({"type": "object", "required": ["a"]})),
        described("misfit", taking(json!({"a": {"enum": [1], "default": 2}}))),
        described("unwrapped", json!({"a": {"type": "string"}})),
        described(
            "sound",
            taking(json!({"required": {"type": "string", "default": null}})),
        ),
        twin.clone(),
        twin,
    ];
    let desk = Desk::with_server(json!({"only": true, "tools": tools}));
    let expected = [
        "invalid-schema typo",
        "dangling-ref dangling",
        "required-unknown missing",
        "default-misfit misfit",
        "missing-wrapper unwrapped",
        "duplicate-name twin",
    ];
    assert_eq!(findings(&desk), expected);
    assert!(desk.called().is_empty());
}

#[test]
fn a_warning_fails_only_a_strict_check() {
    let hidden = json!({"name": "a.b", "description": "x\u{e0041}", "inputSchema": taking(json!({"a": {"type": "array"}}))});
    let desk = Desk::with_server(json!({"only": true, "tools": [hidden]}));
    assert_eq!(
        findings(&desk),
        [
            "tool-name a.b",
            "annotations a.b",
            "hidden-characters a.b",
            "array-items a.b"
        ]
    );
    desk.ok(&["check"]);
    desk.run(&["check", "--strict"]).exits(1);
}

#[test]
fn check_names_a_stuck_cursor() {
    let desk = Desk::with_server(json!({"stuck_cursor": true}));
    assert_eq!(findings(&desk), ["cursor "]);
}

#[test]
fn the_bundled_servers_pass_their_check_and_their_tests() {
    let mut desk = Desk::new();
    desk.unset(&["SERVER_CONFIG_FILE"]).write(
        "servers_config.json",
        include_str!("../../servers_config.json"),
    );
    desk.ok(&["check", "--strict"]);
    has(
        &desk.ok(&["--no-save", "test", &fixture("../bundled.toml")]),
        "8 passed, 0 failed.",
    );
}

#[cfg(unix)]
#[test]
fn a_server_needs_no_config_and_follows_its_code() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    let script = |label: &str| {
        desk.write(
            "src/shop.sh",
            format!(
                "exec {} '{}'",
                desk::scripted_server().display(),
                json!({"instructions": label})
            ),
        )
    };
    script("old code");
    let mut chat = desk.start(&["--stdio", "sh src/shop.sh", "--watch", "src"]);
    chat.send("one");
    assert!(eventually(|| model.posts().len() == 1));
    script("new code");
    chat.send("two");
    assert!(eventually(|| model.posts().len() == 2));
    has(&model.contents("system")[0], "new code");
}

#[test]
fn a_failing_call_shows_stderr_and_stray_output() {
    let desk = Desk::with_server(json!({"tools": [tool("complain", json!({}))]}));
    desk.run(&["call", "complain"])
        .exits(1)
        .says("a | KeyError: 'sku'");
    desk.run(&["call", "junk", "-vv"])
        .exits(0)
        .says("on stdout")
        .says("← (not JSON-RPC) loading {50%}");
}

#[test]
fn a_malformed_result_fails_a_call_and_only_warns_a_chat() {
    let mut desk = Desk::with_server(json!({}));
    for (result, fault) in [
        (json!({"content": "hi"}), "has to be an array"),
        (
            json!({"content": [{"type": "text", "text": 1}]}),
            "content[0]",
        ),
    ] {
        desk.run(&["call", "reply", &format!("text={result}")])
            .exits(1)
            .says(fault);
    }
    let model = desk.script([returning(json!({"content": "hi"})), say("Done.")]);
    desk.run(&["ask", "go"]).exits(0).says("malformed");
    has(&model.contents("tool")[0], "hi");
}

#[test]
fn a_refusal_over_http_keeps_its_cause_and_names_a_command_that_works() {
    let remote = Http::serve(|_| {
        refuse(401, "wrong audience").with_header("www-authenticate", "Bearer realm=shop")
    });
    let url = format!("{}/mcp", remote.url);
    let run = Desk::new()
        .run(&["--connect", &url, "--header", "X-Team: blue", "tools"])
        .exits(3);
    run.says("401")
        .says("wrong audience")
        .says("realm=shop")
        .says(&format!("`hobnob login {url}`"));
    assert_eq!(remote.requests()[0].header("x-team"), "blue");
}

#[test]
fn anything_can_be_sent_and_seen() {
    let desk = Desk::with_server(json!({}));
    assert_eq!(
        desk.ok(&["call", "echo", "--raw", "text=5"]),
        "echo {\"text\":5}\n"
    );
    has(&desk.ok(&["tools", "echo"]), "  n: number\n");
    has(
        &desk.ok(&["prompt", "quiz", "topic=tea"]),
        "[assistant]\nReady.",
    );
    desk.run(&["request", "shop/open", "{\"day\": 1}"])
        .exits(1)
        .says("-32601");
    assert_eq!(desk.received("shop/open")[0]["day"], 1);
}

#[test]
fn a_failed_test_is_reported_in_each_form() {
    let desk = Desk::with_server(json!({}));
    let form = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": {}}});
    let tests = format!(
        "[[test]]\ncall = 'form'\nargs = {{ text = '{form}' }}\nanswers = [{{ who = 'Ada' }}]\ncontains = 'Ada'\n[[test]]\nname = 'a<b'\ncall = 'echo'\nequals = 'other'"
    );
    let run = desk
        .run(&[
            "test",
            &desk.write("t.toml", tests),
            "--json",
            "--junit",
            "out.xml",
        ])
        .exits(1);
    let report = parse(&run.out);
    assert_eq!([&report["passed"], &report["failed"]], [1, 1]);
    has(&desk.read("out.xml"), "name=\"a&lt;b\"");
    has(&desk.read("out.xml"), "-other\n+echo {}");
}

#[test]
fn a_file_that_would_check_less_than_it_seems_is_refused() {
    let desk = Desk::with_server(json!({}));
    for (text, fault) in [
        (
            "[[test]]\ncall = 'echo'\ncontain = 'x'",
            "t.toml:3: unknown field `contain`",
        ),
        ("# none", "has no tests"),
        ("[[test]]\ncall = 'echo'\nhas = {}", "checks nothing"),
        (
            "[[test]]\ncall = 'echo'\nhas.status = 'x'",
            "Write \"/status\"",
        ),
        ("[[test]]\ncall = 'echo'\ntimeout = -1", "above 0"),
        (
            "[[test]]\ncall = 'echo'\n[test.args]\nlacks = 'x'",
            "is among the args",
        ),
        (
            "[[test]]\ncall = 'echo'\nanswers = ['declien']",
            "each of answers",
        ),
        (
            "[[test]]\ncall = 'echo'\n[test.args]\ncontains = 'x'",
            "is among the args",
        ),
        (
            "[[test]]\nask = 'x'\nexpect = 'echo'\ncontains = 'y'",
            "ask takes only",
        ),
    ] {
        has(
            &desk
                .run(&["test", &desk.write("t.toml", text)])
                .exits(1)
                .out,
            fault,
        );
    }
    assert!(desk.called().is_empty());
}

#[test]
fn an_ask_test_gives_each_models_rate_and_changes_nothing() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.talk_to(Model::answering(|request| {
        match (request["model"] == "good", roles(request).len()) {
            (true, 2) => call(&[("erase", json!({"text": "wrong"}))]),
            (true, _) => call(&[("erase", json!({"text": "x", "n": 1}))]),
            (false, _) => say("No."),
        }
    }));
    let tests = desk.write(
        "t.toml",
        "[[test]]\nask = 'Remove x'\nexpect = 'erase'\nargs = { text = 'x' }\nruns = 2",
    );
    let out = desk
        .run(&["test", &tests, "--yes", "-m", "good", "-m", "poor"])
        .exits(1)
        .out;
    has(&out, "ok   1. Remove x (good)\n     2 of 2 runs passed");
    has(
        &out,
        "FAIL 1. Remove x (poor)\n     0 of 2 runs passed; no tokens reported\n     2× it called no tool",
    );
    assert!(desk.called().is_empty() && desk.conversations().is_empty());
}

#[test]
fn a_replay_covers_what_the_user_did_and_never_passes_on_nothing() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([say("Hi.")]);
    desk.pipe(&[], "see @notes://a\n/quiz tea\n/call echo\n")
        .exits(0);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    has(
        &desk.ok(&["replay", "run.jsonl"]),
        "Replayed 3 calls: 0 differences.",
    );
    desk.ok(&["ask", "hi"]);
    desk.write("empty.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    has(
        &desk
            .run(&["replay", "run.jsonl", "empty.jsonl"])
            .exits(1)
            .out,
        "nothing was checked",
    );
}

#[test]
fn a_replay_carries_a_new_id_forward_and_can_be_updated() {
    let tools = json!([tool("ticket", taking(json!({})))]);
    let mut desk = Desk::with_server(json!({"tools": tools}));
    let _model = desk.talk_to(Model::answering(|request| match roles(request).len() {
        2 => call(&[("ticket", json!({}))]),
        4 => call(&[(
            "echo",
            json!({"text": parse(request["messages"][3]["content"].as_str().unwrap())["id"]}),
        )]),
        _ => say("Done."),
    }));
    desk.ok(&["ask", "go"]);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    let replay = ["replay", "run.jsonl", "--ignore", r"T\d+"];
    desk.ok(&replay);
    let calls = desk.received("tools/call");
    assert_ne!(calls[1]["arguments"], calls[3]["arguments"]);

    desk.servers(json!({"a": desk.server(json!({"tools": tools, "label": "new "}))}));
    desk.run(&replay).exits(1);
    desk.ok(&[&replay[..], &["--update"]].concat());
    desk.ok(&replay);
}

#[test]
fn a_large_request_is_traced_in_brief_unless_it_is_asked_for() {
    let mut desk = Desk::new();
    let _model = desk.script([say("**Noted** <b>[x](javascript:y)")]);
    desk.pipe(&[], format!("{}\ntwo\nthree\n", "word ".repeat(20_000)))
        .exits(0);
    let copies = |options: &[&str]| {
        desk.ok(&[&["trace"], options].concat())
            .matches("word")
            .count()
            / 20_000
    };
    assert_eq!(
        [copies(&[]), copies(&["--full"]), copies(&["--turn", "3"])],
        [2, 4, 1]
    );
    let page = desk.ok(&["trace", "--format", "html"]);
    has(&page, "<strong>Noted</strong> &lt;b&gt;x (javascript:y)");
    has(&page, "href=\"#turn2-step1\"");
    has(&page, "id=\"turn2-step1\"");
}

#[cfg(unix)]
#[test]
fn a_slow_replay_shows_how_far_it_is() {
    let desk = Desk::with_server(json!({}));
    desk.pipe(&[], "/call echo\n/call echo --args {\"after\":\"echo\"}\n")
        .exits(0);
    let recording = desk.ok(&["trace", "--format", "jsonl"]);
    desk.write(
        "run.jsonl",
        recording.replace(r#""after":"echo""#, r#""after":"never""#),
    );
    Terminal::open(&desk, &["replay", "run.jsonl"]).shows("Replaying run.jsonl: call 2 of 2, echo");
}

#[test]
fn a_test_checks_fields_absence_size_and_time() {
    let ticket = json!({"status": "reopened", "tags": ["a"], "n": 2.0});
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA".repeat(500)});
    let result =
        json!({"content": [image], "structuredContent": ticket, "_meta": {"trace": "hunter2"}});
    let desk = Desk::with_server(json!({"results": {"echo": result}}));
    for (keys, verdict) in [
        (
            "has = { '/status' = 'reopened', '/tags/0' = 'a', '/n' = 2 }",
            "1 passed",
        ),
        (
            "has = { '/status' = 'open' }",
            r#"has "reopened" at /status, and not "open""#,
        ),
        ("has = { '/n' = '2' }", "at /n, and not"),
        ("has = { '/gone' = 1 }", "nothing at"),
        ("lacks = 'secret'", "1 passed"),
        ("lacks = 'trace'", "contains \"trace\""),
        ("lacks = 'tags'", "contains \"tags\""),
        ("lacks = 'hunter2'", "contains \"hunter2\""),
        ("max_bytes = 3000\ntimeout = 60", "1 passed"),
        ("max_bytes = 1000", "which is over 1000"),
    ] {
        let file = desk.write("t.toml", format!("[[test]]\ncall = 'echo'\n{keys}"));
        has(&desk.run(&["test", &file]).out, verdict);
    }
    let file = desk.write(
        "t.toml",
        "[[test]]\ncall = 'hang'\ntimeout = 0.1\n[[test]]\ncall = 'echo'",
    );
    let out = desk.run(&["test", &file]).exits(1).out;
    has(&out, "no answer within 0.1 s");
    has(&out, "1 passed, 1 failed");
}

#[test]
fn an_ask_test_makes_the_calls_that_a_rule_allows() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([
        call(&[
            ("erase", json!({"text": "mine"})),
            ("erase", json!({"text": "yours"})),
        ]),
        call(&[("echo", json!({}))]),
    ]);
    let file = desk.write("t.toml", "[[test]]\nask = 'go'\nexpect = 'echo'");
    desk.ok(&["test", &file, "--allow", "erase(text=mine)"]);
    assert_eq!(desk.called(), ["erase"]);
}

#[test]
fn calls_from_the_command_line_are_recorded_and_replayed() {
    let mut desk = Desk::with_server(json!({}));
    desk.set("SHOP_TOKEN", "sk-0123456789abcdef");
    let record = |words: &[&str]| desk.run(&[&["call", "--record", "run.jsonl"], words].concat());
    record(&["missing"]).exits(1);
    assert!(!desk.folder.join("run.jsonl").exists());
    std::thread::scope(|scope| {
        for text in ["text=one", "text=two", "text=three"] {
            scope.spawn(move || record(&["echo", text]).exits(0));
        }
    });
    record(&["echo", "text=sk-0123456789abcdef"]).exits(0);
    record(&["fail"]).exits(1);
    let recording = std::fs::read_to_string(desk.folder.join("run.jsonl")).unwrap();
    lacks(&recording, "sk-0123");
    assert_eq!(recording.matches(r#""type":"tools""#).count(), 1);
    has(
        &desk.ok(&["replay", "run.jsonl", "--yes"]),
        "Replayed 5 calls: 0 differences",
    );
    let calls = desk.received("tools/call");
    assert_eq!(
        calls[calls.len() - 2]["arguments"]["text"],
        "sk-0123456789abcdef"
    );
    assert!(desk.conversations().is_empty());
}

#[test]
fn a_file_that_is_no_recording_is_refused_before_the_call() {
    let desk = Desk::with_server(json!({}));
    let file = desk.write("notes.txt", "precious");
    desk.run(&["call", "--record", &file, "erase"])
        .exits(1)
        .says("cannot add to the recording");
    assert_eq!(std::fs::read_to_string(file).unwrap(), "precious");
    assert!(desk.called().is_empty());
}

#[test]
fn repeats_of_a_rule_fold_and_a_rule_can_be_skipped() {
    let bare = |n| json!({"name": format!("t{n}"), "description": "A tool.", "inputSchema": taking(json!({}))});
    let desk =
        Desk::with_server(json!({"only": true, "tools": (0..12).map(bare).collect::<Vec<_>>()}));
    let out = desk.ok(&["check"]);
    assert_eq!(out.matches("[annotations]").count(), 1);
    has(&out, "11 more of this rule, in t1, t2");
    has(&out, "12 warnings");
    assert_eq!(
        desk.ok(&["check", "-v"]).matches("[annotations]").count(),
        12
    );
    desk.ok(&["check", "--strict", "--skip", "annotations"]);
    desk.run(&["check", "--skip", "anotations"])
        .exits(2)
        .says("annotations");
}

#[test]
fn a_snapshot_fails_on_what_breaks_callers_or_removes_a_question() {
    let purge = |hints: Value, schema: Value| json!({"name": "purge", "description": "For sk-0123456789abcdef.", "inputSchema": schema, "annotations": hints});
    let (destructive, schema) = (
        json!({"destructiveHint": true}),
        taking(json!({"a": {"type": "string"}})),
    );
    let mut desk = Desk::with_server(
        json!({"only": true, "tools": [purge(destructive.clone(), schema.clone())]}),
    );
    desk.set("OPENAI_API_KEY", "sk-0123456789abcdef");
    let compare = ["check", "--snapshot", "c.json"];
    desk.run(&compare).exits(1).says("Give --update");
    desk.ok(&["check", "--snapshot", "c.json", "--update"]);
    has(&desk.ok(&compare), "0 errors, 0 warnings");
    let written = std::fs::read_to_string(desk.folder.join("c.json")).unwrap();
    lacks(&written, "sk-0123");
    for (tools, status, words) in [
        (
            json!([purge(json!({"readOnlyHint": true}), schema.clone())]),
            1,
            "now says that it is read-only",
        ),
        (
            json!([purge(json!({"destructiveHint": false}), schema.clone())]),
            1,
            "destroys nothing",
        ),
        (
            json!([purge(destructive.clone(), taking(json!({})))]),
            1,
            "arguments.a is gone",
        ),
        (json!([]), 1, "purge: The tool is gone"),
        (
            json!([purge(
                destructive,
                taking(json!({"a": {"type": "string"}, "b": {}}))
            )]),
            0,
            "[contract-changed]",
        ),
    ] {
        desk.servers(json!({"a": desk.server(json!({"only": true, "tools": tools}))}));
        has(&desk.run(&compare).exits(status).out, words);
    }
    desk.servers(json!({"a": {"command": "no-such-program"}}));
    desk.run(&["check", "--snapshot", "c.json", "--update"])
        .exits(1)
        .says("left as it was");
    assert_eq!(
        std::fs::read_to_string(desk.folder.join("c.json")).unwrap(),
        written
    );
    desk.run(&["check", "--snapshot", "servers_config.json", "--update"])
        .exits(1)
        .says("is not a snapshot");
}

#[test]
fn a_frame_that_an_official_client_refuses_fails_each_strict_command_and_no_chat() {
    let result = json!({"content": [{"type": "text", "text": "readable", "annotations": null}]});
    let mut desk = Desk::with_server(json!({"results": {"echo": result}}));
    let fault = "result.content[0].annotations is null. Leave it out. The official TypeScript client refuses that.";
    has(
        &desk
            .run(&["call", "echo", "--record", "run.jsonl"])
            .exits(1)
            .says(fault)
            .out,
        "readable",
    );
    has(&desk.run(&["replay", "run.jsonl"]).exits(1).out, fault);
    let file = desk.write(
        "t.toml",
        "[[test]]\ncall = 'echo'\n[[test]]\ncall = 'erase'",
    );
    let out = desk.run(&["test", &file]).exits(1).out;
    has(&out, fault);
    has(&out, "1 passed, 1 failed");
    let _model = desk.script([call(&[("echo", json!({}))]), say("Fine.")]);
    lacks(&desk.run(&["ask", "go"]).exits(0).err, "refuses");

    let mut untitled = described("untitled", taking(json!({})));
    untitled["title"] = Value::Null;
    let desk = Desk::with_server(json!({"only": true, "tools": [untitled]}));
    assert_eq!(findings(&desk), ["frame untitled"]);
}

#[cfg(unix)]
#[test]
fn a_banner_fails_a_test_and_lingering_is_a_warning() {
    let desk = Desk::new();
    let wrapped = |script: &str| {
        let mut entry = desk.server(json!({}));
        let words = [json!("-c"), json!(script), entry["command"].take()];
        entry["args"] = words
            .iter()
            .chain(entry["args"].as_array().unwrap())
            .cloned()
            .collect();
        entry["command"] = "sh".into();
        desk.write(
            "servers_config.json",
            json!({"mcpServers": {"a": entry}}).to_string(),
        );
        desk.ok(&["trust"]);
    };
    wrapped(r#"echo Starting; exec "$0" "$@""#);
    let file = desk.write("t.toml", "[[test]]\ncall = 'echo'");
    has(
        &desk.run(&["test", &file]).exits(1).out,
        "printed \"Starting\"",
    );
    wrapped(r#""$0" "$@"; sleep 30"#);
    has(&desk.run(&["check"]).out, "warning [lingers]");
}

#[test]
fn check_says_what_each_other_host_drops_cuts_or_renames() {
    let tools = [
        described("find", taking(json!({"filter[name]": {"type": "string"}}))),
        described(
            "get-one",
            taking(json!({"pattern": {"type": "string", "default": null}})),
        ),
        described(
            "bounded",
            taking(json!({"n": {"type": "number", "minimum": 1}})),
        ),
    ];
    let desk = Desk::with_server(json!({"only": true, "tools": tools, "page": 2}));
    desk.ok(&["check"]);
    let checkup = parse(&desk.run(&["check", "--json", "--host", "all"]).exits(1).out);
    let summary = |one: &Value| json!([one["host"], one["rule"], one["tool"]]);
    let found: Vec<_> = checkup["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(summary)
        .collect();
    let expected = [
        json!(["codex", "host-renames", "get-one"]),
        json!(["codex", "host-cuts", "bounded"]),
        json!(["claude-code", "host-drops", "find"]),
        json!(["gemini", "host-drops", null]),
    ];
    assert_eq!(found, expected);
    desk.run(&["check", "--host", "cursor"])
        .exits(2)
        .says("the hosts are claude-code, codex, gemini");
    desk.run(&["call", "find", "--host", "claude-code"])
        .exits(1)
        .says("filter[name]");
    assert!(desk.called().is_empty());
}

#[test]
fn call_prints_what_another_hosts_model_gets() {
    let both =
        json!({"content": [{"type": "text", "text": "words"}], "structuredContent": {"v": 1}});
    let desk = Desk::with_server(json!({"results": {"echo": both}}));
    assert_eq!(desk.ok(&["call", "echo", "--host", "codex"]), "{\"v\":1}\n");
    assert_eq!(
        desk.run(&["call", "echo", "--host", "gemini"])
            .says("leaves out the structuredContent")
            .out,
        "words\n"
    );
    let long = desk
        .run(&["call", "big", "n=2000", "--host", "codex"])
        .says("cuts a result")
        .out;
    assert!(long.len() < 12_100 && long.contains("[…]"));
}

#[test]
fn a_frame_of_several_lines_or_with_a_misspelt_key_fails_a_call() {
    let desk = Desk::with_server(json!({"tools": [tool("raw", taking(json!({})))]}));
    let long = "k".repeat(99);
    for (rest, words) in [
        (
            "\"jsonrpc\": \"2.0\",\n \"result\": {\"content\": []}\n".to_owned(),
            "takes several lines",
        ),
        (
            r#""jsonrpc": "2.0", "result": {"content": [], "is_error": true}"#.into(),
            "Write \"isError\"",
        ),
        (
            format!(r#""jsonrpc": "2.0", "result": {{"content": [], "_meta": "{long}"}}"#),
            "_meta is a long string",
        ),
        (r#""result": {"content": []}"#.into(), "jsonrpc is missing"),
    ] {
        let start = if rest.contains('\n') { "{\n " } else { "{" };
        let arguments = json!({"text": format!("{start}\"id\": ID, {rest}}}")}).to_string();
        desk.run(&["call", "raw", "--args", &arguments])
            .exits(1)
            .says(words);
    }
}
