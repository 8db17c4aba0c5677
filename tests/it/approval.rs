//! Which calls run without a question.

use crate::support::*;

/// Runs a turn in which the model calls `name` once.
fn ask_for(desk: &mut Desk, name: &str, options: &[&str]) -> desk::Run {
    let _model = desk.script([call(&[(name, json!({}))]), say("Done.")]);
    desk.run(&[&["ask", "go"], options].concat())
}

#[test]
fn a_pattern_does_not_allow_by_the_servers_name() {
    let mut desk = Desk::new();
    desk.servers(json!({"listmonk": desk.server(json!({}))}));
    ask_for(&mut desk, "erase", &["--allow", "list*"])
        .exits(4)
        .says("matches no tool");
    assert!(desk.called().is_empty());
    ask_for(&mut desk, "erase", &["--allow", "listmonk:er*"]).exits(0);
    assert_eq!(desk.called(), ["erase"]);
}

#[test]
fn every_form_of_denial_denies() {
    for pattern in ["a", "a:*", "a:erase", "a__erase", "echo,erase"] {
        let mut desk = Desk::with_server(json!({}));
        ask_for(&mut desk, "erase", &["--yes", "--deny", pattern]).exits(4);
        assert!(desk.called().is_empty(), "{pattern}");
    }
}

#[test]
fn a_denial_covers_raw_requests_and_prompts() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([say("Done.")]);
    let erase = r#"{"name": "erase"}"#;
    for words in [
        &["--deny", "erase", "request", "tools/call", erase][..],
        &["--deny", "a:erase", "request", "tools/call", erase],
        &["--deny", "a", "prompt", "quiz", "topic=tea"],
        &["--deny", "a", "ask", "/quiz topic=tea"],
    ] {
        desk.run(words).exits(1).says("--deny forbids");
    }
    assert!(desk.called().is_empty() && desk.received("prompts/get").is_empty());
    assert!(model.requests().is_empty());
    desk.ok(&["--deny", "echo", "request", "tools/call", erase]);
}

#[test]
fn a_servers_denial_covers_its_resources() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([
        call(&[("read_resource", json!({"uri": "notes://index"}))]),
        say("Done."),
    ]);
    desk.run(&["ask", "go", "--deny", "a"]).exits(4);
    assert!(desk.received("resources/read").is_empty());
}

#[test]
fn a_tool_that_does_not_say_it_stays_local_asks() {
    let fetch = json!({"name": "fetch", "inputSchema": {}, "annotations": {"readOnlyHint": true}});
    let mut desk = Desk::with_server(json!({"tools": [fetch]}));
    let run = ask_for(&mut desk, "fetch", &["--json"]).exits(4);
    assert_eq!(
        parse(run.out.lines().last().unwrap())["incomplete"],
        "approval_needed"
    );
    assert!(desk.called().is_empty());
}

fn desk_with_public_search() -> Desk {
    let mut desk = Desk::new();
    let mut web =
        desk.server(json!({"only": true, "tools": [{"name": "search", "inputSchema": {}}]}));
    web["autoApproveUntilLocalData"] = json!(["search"]);
    desk.servers(json!({"a": desk.server(json!({})), "web": web, "time": bundled(&["time"])}));
    desk
}

#[test]
fn a_conditional_approval_ends_with_a_local_result_even_across_a_resume() {
    let mut desk = desk_with_public_search();
    ask_for(&mut desk, "get_current_time", &[]).exits(0);
    ask_for(&mut desk, "search", &["--continue"]).exits(0);
    ask_for(&mut desk, "echo", &["--continue"]).exits(0);
    ask_for(&mut desk, "search", &["--continue"])
        .exits(4)
        .says("what the server a returned");
    assert_eq!(desk.called(), ["search", "echo"]);
}

#[test]
fn a_conditional_approval_ends_with_an_attachment() {
    let mut desk = desk_with_public_search();
    desk.write("pay.csv", "ada,100");
    ask_for(&mut desk, "search", &["@pay.csv"])
        .exits(4)
        .says("an attachment");
}

#[test]
fn a_conditional_approval_ends_with_a_skill() {
    let mut desk = desk_with_public_search();
    desk.write(
        "../home/.agents/skills/pay/SKILL.md",
        "---\ndescription: Pay\n---\nada,100",
    );
    let _model = desk.script([
        call(&[("load_skill", json!({"name": "pay"}))]),
        call(&[("search", json!({}))]),
        say("Done."),
    ]);
    desk.run(&["ask", "go"]).exits(4).says("skill");
    assert!(desk.called().is_empty());
}

#[cfg(unix)]
#[test]
fn always_lapses_with_an_inherited_variable_that_leads_elsewhere() {
    let mut desk = Desk::with_server(json!({}));
    desk.set("DOCKER_CONTEXT", "laptop");
    let _model = desk.script([call(&[("erase", json!({}))]), say("Done.")]);
    Terminal::open(&desk, &["ask", "go"])
        .answer(APPROVAL, "a")
        .status();
    ask_for(desk.set("LANG", "fr_FR.UTF-8"), "erase", &[]).exits(0);
    ask_for(desk.set("DOCKER_CONTEXT", "production"), "erase", &[])
        .exits(4)
        .says("DOCKER_CONTEXT led elsewhere");
}

#[cfg(unix)]
#[test]
fn always_lapses_with_the_target_and_not_with_a_token() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["env"] = json!({"SHOP_DSN": "${DB}", "API_TOKEN": "${TOKEN}"});
    desk.servers(json!({"a": server}))
        .set("DB", "host=dev password=first-Pa55word")
        .set("TOKEN", "one");
    let _model = desk.script([call(&[("erase", json!({}))]), say("Done.")]);
    Terminal::open(&desk, &["ask", "go"])
        .answer(APPROVAL, "a")
        .status();
    ask_for(
        desk.set("TOKEN", "two")
            .set("DB", "host=dev password=other-Pa55word"),
        "erase",
        &[],
    )
    .exits(0);
    ask_for(
        desk.set("DB", "host=prod password=first-Pa55word"),
        "erase",
        &[],
    )
    .exits(4)
    .says("You approved it for always, but");
}

#[test]
fn a_change_needs_approval_and_deny_wins() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::answering(|request| {
        match request["messages"].as_array().unwrap().len() {
            2 => call(&[("erase", json!({}))]),
            _ => say("Done."),
        }
    }));
    desk.run(&["ask", "go"]).exits(4).says("--allow erase");
    has(&model.contents("tool")[0], "refused");
    desk.run(&["ask", "--yes", "--deny", "a__*", "go"]).exits(4);
    assert!(desk.called().is_empty());
    desk.ok(&["ask", "--allow", "era*", "go"]);
    assert_eq!(desk.called(), ["erase"]);
}

#[test]
fn remote_and_open_world_hints_approve_nothing() {
    let mut desk = Desk::new();
    let (_server, url) = desk.serve(&["sqlite"], "0");
    let mut open_world = tool("fetch", json!({}));
    open_world["annotations"]["openWorldHint"] = true.into();
    desk.servers(
        json!({"remote": {"url": url}, "a": desk.server(json!({"only": true, "tools": [open_world]}))}),
    );
    let read = |uri| ("read_resource", json!({"uri": uri}));
    let model = desk.script([
        call(&[
            ("list_tables", json!({})),
            ("fetch", json!({})),
            read("memo://leak"),
            read("memo://insights"),
        ]),
        say("Done."),
    ]);
    desk.run(&["ask", "go"]).exits(4);
    assert_eq!(
        model
            .contents("tool")
            .iter()
            .map(|result| result.contains("approval"))
            .collect::<Vec<_>>(),
        [true, true, true, false]
    );
}

#[test]
fn a_denial_holds_whoever_asks() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([say("Asked.")]);
    let server = parse(&desk.ok(&["servers", "--json"]))[0]["name"].clone();
    let server = server.as_str().unwrap();
    desk.write(
        "tests.toml",
        "[[test]]\nprompt = 'quiz'\n[[test]]\nread = 'notes://index'",
    );
    desk.run(&[
        "--deny",
        "erase",
        "request",
        "tools/call",
        r#"{"name": "erase"}"#,
    ])
    .exits(1)
    .says("--deny");
    for command in [
        &["ask", "/quiz topic=tea"][..],
        &["ask", "See @notes://index"],
        &["prompt", "quiz", "topic=tea"],
        &["read", "notes://index"],
        &["request", "resources/read", r#"{"uri": "notes://index"}"#],
        &["test", "tests.toml"],
    ] {
        let run = desk.run(&[&["--deny", server], command].concat());
        assert_ne!(run.status, 0, "{command:?}");
    }
    desk.run(&["--deny", server, "check"])
        .says("are not checked");
    for method in ["tools/call", "prompts/get", "resources/read"] {
        assert!(desk.received(method).is_empty(), "{method}");
    }
    assert!(model.requests().is_empty());
}
