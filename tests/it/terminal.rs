//! The prompt, through a pseudo-terminal.

use crate::support::*;

#[test]
fn markdown_at_forty_columns() {
    let mut desk = Desk::new();
    let _model = desk.script([say(&std::fs::read_to_string(fixture("answer.md")).unwrap())]);
    let mut terminal = Terminal::sized(&desk, &["--quiet"], 40, 12);
    terminal.enter("report").shows("the guide").at_prompt();
    insta::assert_snapshot!(terminal.transcript());
    has(&terminal.bytes(), "\x1b[35mfn");
}

#[test]
fn reasoning_calls_and_an_approval() {
    let mut desk = Desk::with_server(json!({}));
    let mut calls = call(&[
        ("big", json!({"n": 30})),
        ("erase", json!({"text": "all\x1b[2K\r\u{202e}"})),
    ]);
    calls.body.insert_str(
        0,
        &chunk(json!({"reasoning_content": "I should look first."}), None),
    );
    let _model = desk.script([calls, say("Left alone.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("/tools")
        .shows("asks first")
        .at_prompt()
        .press("\x0c")
        .wait(|screen| screen == "You:");
    terminal
        .enter("tidy up")
        .answer(APPROVAL, "")
        .shows("Left alone.")
        .at_prompt();
    insta::assert_snapshot!(terminal.screen());
    assert_eq!(desk.called(), ["big"]);
}

#[test]
fn always_is_remembered_until_the_tool_changes() {
    let mut desk = Desk::new();
    let tools =
        |about| json!([{"name": "wipe", "description": about, "inputSchema": {}}]).to_string();
    let file = desk.write("tools.json", tools("Wipes one."));
    let wipe = || call(&[("wipe", json!({}))]);
    desk.servers(json!({"a": desk.server(json!({"only": true, "tools_file": file}))}));
    let _model = desk.script([wipe(), say("1"), wipe(), say("2"), wipe(), say("3")]);
    assert_eq!(
        Terminal::open(&desk, &["ask", "go"])
            .answer(APPROVAL, "a")
            .status(),
        0
    );
    desk.ok(&["ask", "go"]);
    desk.write("tools.json", tools("Wipes all."));
    desk.run(&["ask", "go"]).says("--allow wipe");
    assert_eq!(desk.called().len(), 2);
    has(&desk.ok(&["approvals"]), "wipe (a)");
    desk.ok(&["approvals", "--revoke", "wipe"]);
    assert_eq!(desk.ok(&["approvals", "--json"]), "[]\n");
}

#[test]
fn keys_typed_ahead_approve_nothing() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([
        call(&[
            ("progress", json!({"after": "typing"})),
            ("erase", json!({})),
        ]),
        say("Done."),
    ]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("go")
        .shows("[██████░░░░░░] 1.5/3")
        .press("y\ry\r");
    desk.release("typing");
    terminal.answer(APPROVAL, "n").shows("Done.");
    assert_eq!(desk.called(), ["progress"]);
}

#[test]
fn ctrl_c_cancels_a_call_a_stream_and_a_retry() {
    let mut desk = Desk::with_server(json!({}));
    let stream = Response::events(chunk(json!({"content": "Half of it"}), None)).stalling();
    let model = desk.script([
        call(&[("hang", json!({})), ("erase", json!({}))]),
        stream,
        refuse(429, "wait").with_header("retry-after", "100"),
        say("Fine."),
    ]);
    let mut terminal = Terminal::open(&desk, &["--yes"]);
    terminal.enter("one");
    assert!(eventually(|| desk.called() == ["hang"]));
    terminal
        .press("\x03")
        .enter("two")
        .shows("Half of it")
        .press("\x03")
        .enter("three")
        .shows("Retrying in 100")
        .press("\x03");
    terminal
        .at_prompt()
        .press("junk")
        .shows("junk")
        .press("\x03")
        .enter("four")
        .shows("Fine.");
    assert_eq!(desk.received("notifications/cancelled").len(), 1);
    assert_eq!(model.contents("user"), ["one", "two", "three", "four"]);
    assert!(
        model.contents("tool")[0].contains("unknown")
            && model.contents("tool")[1].contains("not run")
    );
    assert_eq!(
        terminal
            .at_prompt()
            .press("\x03")
            .shows("Ctrl-C again")
            .at_prompt()
            .press("\x03")
            .status(),
        130
    );
}

#[test]
fn the_prompt_does_not_wait_for_servers_and_the_wait_can_be_skipped() {
    let mut desk = Desk::new();
    let model = desk
        .servers(
            json!({"slow": {"command": "sh", "args": ["-c", "echo pulling layer 3 >&2; exec sleep 100"]}}),
        )
        .script([say("Hi.")]);
    Terminal::open(&desk, &[])
        .enter("hello")
        .shows("Waiting for slow: pulling layer 3")
        .press("\r")
        .shows("Hi.");
    has(&model.contents("system")[0], "slow");
}

#[test]
fn a_paste_is_one_message_and_history_persists() {
    let mut desk = Desk::new();
    let model = desk.script([say("First."), say("Second."), say("Third.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("\x1b[200~pasted\r/clear\x1b[201~")
        .shows("First.")
        .enter("typed\x1b\rmore")
        .shows("Second.");
    assert_eq!(terminal.at_prompt().press("\x04").status(), 0);
    Terminal::open(&desk, &["--continue"])
        .enter("\x12past")
        .shows("Third.");
    assert_eq!(
        model.contents("user"),
        ["pasted\n/clear", "typed\nmore", "pasted\n/clear"]
    );
}

#[test]
fn tab_completes_everything() {
    let mut desk = Desk::with_server(json!({}));
    desk.write("docs/plan.txt", "");
    let _model = desk.script([say("Hi.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal.enter("/prompts").shows("/quiz");
    for (typed, completed) in [
        ("/mess\t", "/messages"),
        ("/qu\tto\tad\t", "/quiz topic=ad-completed"),
        ("/call ec\tte\t", "/call echo text="),
        ("see @do\tp\t", "see @docs/plan.txt"),
        ("@notes://z\t", "@notes://z-completed"),
        ("/model ot\t", "/model other"),
    ] {
        terminal
            .at_prompt()
            .press(typed)
            .shows(&format!("You: {completed}"))
            .press("\x03");
    }
    terminal
        .enter("/quiz")
        .answer("topic:", "x\t")
        .answer("(optional):", "")
        .shows("Hi.");
    assert_eq!(
        desk.received("prompts/get")[0]["arguments"],
        json!({"topic": "x-completed"})
    );
}

#[test]
fn a_guided_call_asks_for_each_parameter() {
    let schema = json!({"properties": {"count": {"type": "integer", "description": "How many", "minimum": 1}, "unit": {"type": "string", "default": "kg"}}, "required": ["count"]});
    let desk = Desk::with_server(json!({"only": true, "tools": [tool("weigh", schema)]}));
    let mut terminal = Terminal::open(&desk, &["call"]);
    terminal
        .answer("Tool:", "1")
        .shows("How many")
        .answer("required):", "0")
        .shows("minimum")
        .answer("required):", "2")
        .answer("default kg):", "");
    assert_eq!(
        terminal.shows(r#"weigh {"count":2,"unit":"kg"}"#).status(),
        0
    );
}

#[test]
fn a_form_is_validated_and_reviewed_while_the_timer_waits() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["toolTimeout"] = 2.into();
    desk.servers(json!({"a": server}));
    let form = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": {"email": {"type": "string", "format": "email"}}}});
    let mut terminal = Terminal::open(&desk, &["call", "form", &format!("text={form}")]);
    terminal
        .shows("The server a asks:")
        .answer("[C]ancel:", "a")
        .answer("optional):", "nobody")
        .shows("is not a");
    std::thread::sleep(std::time::Duration::from_millis(2200));
    terminal
        .answer("optional):", "a@example.org")
        .answer("[C]ancel:", "s")
        .shows(r#"{"action":"accept","content":{"email":"a@example.org"}}"#);

    let url = json!({"mode": "url", "message": "Pay", "url": "http://127.0.0.1/pay?x=1", "elicitationId": "1"});
    for (key, action) in [("o", "accept"), ("d", "decline"), ("", "cancel")] {
        Terminal::open(&desk, &["call", "form", &format!("text={url}")])
            .shows("/pay?x=1")
            .answer("[C]ancel:", key)
            .shows(&format!("\"{action}\""));
    }
}

#[test]
fn the_trust_question_shows_what_would_run() {
    let mut desk = Desk::with_server(json!({}));
    desk.unset(&["SERVER_CONFIG_FILE"]);
    assert_eq!(
        Terminal::open(&desk, &["tools"])
            .shows("scripted-server")
            .answer("[N]o:", "")
            .status(),
        3
    );
    assert!(desk.frames().is_empty());
    assert_eq!(
        Terminal::open(&desk, &["tools"])
            .answer("[N]o:", "y")
            .status(),
        0
    );
    desk.ok(&["tools"]);
}

#[test]
fn set_up_takes_a_key_unseen_or_can_be_passed_over() {
    let mut desk = Desk::with_server(json!({}));
    let claude = Model::script([crate::models::plain_answer("messages")]);
    desk.unset(&["OPENAI_API_KEY", "HOBNOB_MODEL"])
        .set("ANTHROPIC_BASE_URL", &claude.url());
    Terminal::open(&desk, &[])
        .answer("Choice:", "3")
        .enter("/call echo")
        .shows("echo {}");

    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .answer("Choice:", "1")
        .answer("Provider:", "anthropic")
        .answer("Enter for none):", "my-secret-key")
        .enter("hi")
        .shows("Done.");
    lacks(&terminal.bytes(), "my-secret-key");
    assert_eq!(claude.posts()[0].header("x-api-key"), "my-secret-key");
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&desk.home.join("hobnob/.env").metadata().unwrap())
            & 0o777,
        0o600
    );
}

#[test]
fn no_color_and_dumb_terminals_get_plain_output() {
    for (variable, value, forbidden) in [
        ("NO_COLOR", "1", r"\x1b\[[0-9;]*m"),
        ("TERM", "dumb", r"\x1b"),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.set(variable, value).script([
            call(&[("echo", json!({}))]),
            say("# Hi\n```rust\nfn f() {}\n```"),
        ]);
        let bytes = Terminal::open(&desk, &[])
            .enter("go")
            .shows("fn f")
            .at_prompt()
            .bytes();
        assert!(
            !regex::Regex::new(forbidden).unwrap().is_match(&bytes),
            "{bytes:?}"
        );
    }
}

#[test]
fn a_signal_at_the_prompt_restores_the_terminal() {
    let desk = Desk::new();
    let mut terminal = Terminal::open(&desk, &[]);
    let is_cooked = |terminal: &Terminal| {
        format!("{:?}", terminal.master.get_termios().unwrap().local_flags).contains("ICANON")
    };
    assert!(!is_cooked(terminal.at_prompt()));
    let pid = rustix::process::Pid::from_raw(terminal.child.process_id().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert_eq!(terminal.status(), 143);
    assert!(is_cooked(&terminal));
}

#[test]
fn resume_goes_on_with_a_saved_conversation() {
    let mut desk = Desk::new();
    let model = desk.script([say("Teal."), say("Still teal.")]);
    desk.ok(&["ask", "Pick a colour"]);
    let id = parse(&desk.ok(&["history", "--json"]))[0]["id"].take();
    let resume = format!("/resume {}", id.as_str().unwrap());
    Terminal::open(&desk, &[])
        .enter(&resume)
        .enter("And now?")
        .shows("Still teal.");
    assert_eq!(model.contents("user"), ["Pick a colour", "And now?"]);
}

#[test]
fn an_edited_system_prompt_applies_to_the_next_question() {
    let mut desk = Desk::new();
    let model = desk
        .set("EDITOR", "sh -c 'echo Be a pirate. >> \"$0\"'")
        .script([say("Arr.")]);
    Terminal::open(&desk, &[])
        .enter("/system edit")
        .enter("hi")
        .shows("Arr.");
    has(&model.contents("system")[0], "helpful assistant");
    has(&model.contents("system")[0], "Be a pirate.");
}

#[test]
fn a_reply_follows_the_width_of_a_resized_window() {
    let (mut desk, gate) = (Desk::new(), Gate::closed());
    let first = chunk(json!({"content": "First.\n\nSecond"}), None);
    let rest = chunk(json!({"content": " word".repeat(12)}), Some("stop"));
    let _model = desk.script([Response::events(first + &rest).behind(&gate)]);
    let mut terminal = Terminal::open(&desk, &[]);
    gate.let_through(1);
    terminal.enter("go").shows("Second").resize(30);
    gate.open();
    terminal
        .shows("Second word word word word\nword")
        .at_prompt();
}

#[test]
fn the_screens_of_a_working_turn() {
    let edit =
        json!({"name": "edit_file", "inputSchema": {}, "annotations": {"destructiveHint": true}});
    let change = json!({"oldText": "tea\nkitchen tap\nrice", "newText": "tea\nbathroom tap\nrice"});
    for width in [40, 100] {
        let mut desk = Desk::with_server(json!({"tools": [edit]}));
        let _model = desk.script([
            call(&[
                ("big", json!({"n": 12})),
                ("edit_file", json!({"path": "todo.md", "edits": [change]})),
                ("erase", json!({"text": "old\nnotes"})),
            ]),
            say("Done:\n\n```sh\nls\n```\n\n| File | State |\n|-|-|\n| `todo.md` | **new** |"),
        ]);
        desk.write("prompts/system.md", "Be brief.");
        let mut terminal = Terminal::sized(&desk, &[], width, 90);
        terminal
            .enter("/tools")
            .shows("asks first")
            .at_prompt()
            .press("\x0c")
            .wait(|screen| screen == "You:");
        terminal
            .enter("tidy up")
            .answer(APPROVAL, "y")
            .shows("│ notes")
            .answer(APPROVAL, "keep them");
        terminal
            .shows("State")
            .enter("/show 3")
            .enter("/context")
            .shows("That is about")
            .at_prompt();
        insta::assert_snapshot!(format!("working_turn_{width}"), terminal.screen());
        has(&terminal.bytes(), "\x1b[1mnew");
    }
}

#[test]
fn the_spinner_says_when_a_call_is_being_written() {
    let (mut desk, gate) = (Desk::with_server(json!({})), Gate::closed());
    let _model = desk.script([call(&[("echo", json!({}))]).behind(&gate)]);
    gate.let_through(1);
    Terminal::open(&desk, &[])
        .enter("go")
        .shows("writing a call: 2 ");
}

#[test]
fn the_recap_of_a_resumed_chat_has_its_last_calls() {
    let mut desk = Desk::with_server(json!({}));
    let calls = [1, 2, 3, 4, 5, 6, 7, 8].map(|n| ("big", json!({"n": n})));
    let _model = desk.script([call(&calls), say("Done.")]);
    desk.ok(&["ask", "go"]);
    let mut terminal = Terminal::open(&desk, &["--continue"]);
    terminal.shows("You: go\n(2 earlier calls)\n→ [3] big n: 3\n← [3] 3 lines, 35 bytes\n");
    terminal.shows("← [8] 8 lines, 95 bytes\nDone.");
}
