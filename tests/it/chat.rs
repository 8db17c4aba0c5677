//! The loop, its commands and `ask`.

use crate::support::*;

#[test]
fn calls_alternate_with_the_model_until_it_answers() {
    let mut desk = Desk::with_server(json!({}));
    let mut remark = call(&[("fail", json!({}))]);
    remark
        .body
        .insert_str(0, &chunk(json!({"content": "Let me look."}), None));
    let model = desk.script([
        remark,
        call(&[("echo", json!({"text": "é"}))]),
        say("Done."),
    ]);
    let run = desk
        .run(&["ask", "go"])
        .exits(0)
        .says("Let me look.")
        .says(r#"→ echo text: é"#)
        .says("✗ no such column");
    assert_eq!(run.out, "Done.\n");
    assert_eq!(
        model.contents("tool"),
        ["no such column", r#"echo {"text":"é"}"#]
    );
}

#[test]
fn bad_calls_go_back_to_the_model_and_never_run() {
    let mut desk = Desk::with_server(json!({}));
    let calls = [
        ("echo", json!("{\"text\": \"cut")),
        ("echo", json!("[1]")),
        ("echo", json!({"n": "seven"})),
        ("ecoh", json!({})),
    ];
    let model = desk.script([call(&calls), say("Sorry.")]);
    desk.ok(&["ask", "go"]);
    assert!(desk.called().is_empty());
    for (result, cause) in model.contents("tool").iter().zip([
        "not valid JSON",
        "not a JSON object",
        "n: \"seven\"",
        "Did you mean echo?",
    ]) {
        has(result, cause);
    }
    assert_eq!(
        model.last()["messages"][2]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
}

#[test]
fn reads_overlap_and_a_change_waits_for_all() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        call(&[
            ("sleep", json!({"after": "echo"})),
            ("echo", json!({})),
            ("erase", json!({"n": 0.2})),
            ("junk", json!({})),
        ]),
        say("Done."),
    ]);
    desk.ok(&["ask", "--yes", "go"]);
    let finished: Vec<Value> = desk
        .frames()
        .iter()
        .filter_map(|frame| frame["finished"].get("name").cloned())
        .collect();
    assert_eq!(finished, ["echo", "sleep", "erase", "junk"]);
    assert!(model.contents("tool")[0].starts_with("sleep"));
}

#[test]
fn the_step_limit_stops_a_loop() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([call(&[("echo", json!({}))])]);
    desk.run(&["--max-steps", "3", "ask", "go"])
        .exits(1)
        .says("--max-steps");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn what_messages_prints_can_be_loaded() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([call(&[("echo", json!({}))]), say("One."), say("Two.")]);
    let run = desk
        .pipe(
            &[],
            "\u{feff}one\r\n\r\n/messages\r\nquit\r\nnever sent\r\n",
        )
        .exits(0);
    let dump = run.out.strip_prefix("One.\n").unwrap();
    desk.write("past.json", dump);
    desk.ok(&["ask", "--messages", "past.json", "two"]);
    assert_eq!(
        model.last()["messages"].as_array().unwrap()[..5],
        parse(dump).as_array().unwrap()[..]
    );

    desk.write(
        "past.json",
        r#"[{"role": "tool", "tool_call_id": "x", "content": ""}]"#,
    );
    desk.run(&["ask", "--messages", "past.json", "hi"])
        .exits(1)
        .says("message 1");
}

#[test]
fn commands_are_never_sent_and_clear_forgets() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.pipe(&[], "first\n/clear\n/hlep\n//etc is a folder\n")
        .exits(1)
        .says("Did you mean /help?");
    assert_eq!(
        (model.requests().len(), model.contents("user")),
        (2, vec!["/etc is a folder".into()])
    );
}

#[test]
fn the_system_prompt_is_read_each_turn() {
    let mut desk = Desk::with_server(
        json!({"only": true, "tools": [tool("echo", json!({}))], "instructions": "Echo twice."}),
    );
    let path = desk.write("prompts/system.md", "\u{feff}Keep {braces}.\r\n{tools}\r\n");
    let model = desk.talk_to(Model::answering(move |_| {
        std::fs::write(&path, "Be brief.")
            .map(|()| say("Hi."))
            .unwrap()
    }));
    desk.pipe(&[], "one\ntwo\n").exits(0);
    has(
        model.requests()[0]["messages"][0]["content"]
            .as_str()
            .unwrap(),
        "Keep {braces}.\n- echo",
    );
    let system = &model.contents("system")[0];
    assert!(
        system.starts_with("Be brief.")
            && system.contains("server \"a\"")
            && system.contains("Echo twice."),
        "{system}"
    );
}

#[test]
fn ask_attaches_its_input_and_prints_events() {
    let mut desk = Desk::with_server(json!({}));
    desk.write("secret.txt", "hidden");
    let usage =
        "data: {\"choices\":[],\"usage\":{\"prompt_tokens\":7,\"completion_tokens\":2}}\n\n";
    let model = desk.script([
        call(&[("echo", json!({}))]),
        Response::events(chunk(json!({"content": "Hi\u{9b}"}), Some("stop")) + usage),
    ]);
    let run = desk
        .pipe(&["ask", "--json", "Read this"], "piped @secret.txt")
        .exits(0);
    let events: Vec<Value> = run.out.lines().map(parse).collect();
    assert!(events.iter().any(|event| event["type"] == "tool_result"));
    let usage = json!({"input_tokens": 7, "cached_tokens": 0, "output_tokens": 2});
    assert_eq!(
        events.last().unwrap(),
        &json!({"type": "answer", "text": "Hi\u{9b}", "usage": usage, "conversation": desk.conversations()[0].file_stem().unwrap().to_str()})
    );
    lacks(&run.out, "\u{9b}");
    has(&model.contents("user")[0], "piped @secret.txt");
    lacks(&model.contents("user")[0], "hidden");
}

#[test]
fn answer_modes_choose_what_is_shown() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        call(&[("echo", json!({}))]),
        call(&[("echo", json!({}))]),
        say("Done."),
    ]);
    assert_eq!(desk.ok(&["ask", "--answer", "tools", "go"]), "echo {}\n");
    assert_eq!(model.requests().len(), 1);
    let run = desk.run(&["ask", "--answer", "model", "go"]).exits(0);
    assert_eq!((&*run.out, &*run.err), ("Done.\n", ""));
}

#[test]
fn a_failure_names_its_cause_and_loses_nothing() {
    let mut desk = Desk::new();
    desk.unset(&["OPENAI_API_KEY"])
        .run(&["ask", "hi"])
        .exits(1)
        .says("OPENAI_API_KEY");
    desk.set("OPENAI_API_KEY", KEY)
        .run(&["ask", "--config", "absent.json", "hi"])
        .exits(1)
        .says("absent.json");
    desk.run(&[
        "ask",
        "--base-url",
        &format!("http://127.0.0.1:{}/v1", free_port()),
        "hi",
    ])
    .exits(1)
    .says("cannot reach");
    desk.run(&["ask", "--max-steps", "0", "hi"]).exits(2);

    let model = desk.script([refuse(401, &format!("Incorrect key {KEY}")), say("Hi.")]);
    desk.pipe(&[], "remember me\n/retry\n")
        .exits(1)
        .says("Incorrect key [masked]")
        .says("Check OPENAI_API_KEY");
    assert_eq!(model.contents("user"), ["remember me"]);
}

#[test]
fn an_empty_folder_works_and_stays_empty() {
    let mut desk = Desk::new();
    std::fs::remove_file(desk.folder.join("servers_config.json")).unwrap();
    let model = desk.unset(&["SERVER_CONFIG_FILE"]).script([
        call(&[("read_query", json!({"query": "SELECT * FROM memes"}))]),
        say("Done."),
    ]);
    desk.ok(&["ask", "memes?"]);
    has(&model.contents("tool")[0], "Boromir");
    has(&model.contents("system")[0], "TABLE memes (id, url");
    assert_eq!(model.contents("user"), ["memes?"]);
    assert_eq!(desk.folder.read_dir().unwrap().count(), 0);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let mut child = Desk::new().command(&["man"]);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = child.current_dir(".").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

#[cfg(unix)]
#[test]
fn an_interrupted_ask_tells_the_server() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([call(&[("hang", json!({}))])]);
    let mut ask = desk.start(&["ask", "go"]);
    ask.0.stdin.take();
    assert!(eventually(|| desk.called() == ["hang"]));
    ask.signal(rustix::process::Signal::INT);
    assert_eq!(ask.0.wait().unwrap().code(), Some(130));
    assert!(eventually(|| desk
        .received("notifications/cancelled")
        .len()
        == 1));
}

#[test]
fn foreign_text_carries_no_control_into_a_pipe() {
    let nasty = "a\x1b]52;c;aGk=\x07\x1b[2J\u{9b}2J\r\u{202e}z";
    let mut desk = Desk::with_server(json!({"about": nasty, "instructions": nasty}));
    let _model = desk.script([
        call(&[("echo", json!({"text": nasty})), (nasty, json!({}))]),
        say(&nasty.repeat(5)),
        refuse(400, nasty),
    ]);
    let run = desk
        .pipe(
            &["-vv"],
            "go\nfail\n/tools\n/messages\n/system\n/trace\n/logs a --frames\n",
        )
        .exits(1);
    let everything = [
        run.out,
        run.err,
        desk.ok(&["trace"]),
        desk.ok(&["trace", "--format", "html"]),
        desk.ok(&["tools", "--json"]),
    ]
    .concat();
    has(&everything, "azazazazaz");
    assert!(!everything.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']));
}

#[cfg(unix)]
#[test]
fn a_remote_call_fits_the_stack_that_windows_gives() {
    let mut desk = Desk::new();
    let (_server, url) = desk.serve(&["sqlite"], "0");
    let _model = desk
        .servers(json!({"db": {"url": url}}))
        .script([call(&[("list_tables", json!({}))]), say("Done.")]);
    let usual = desk.command(&["--yes", "ask", "Look."]);
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -s 1024 && exec "$@""#, "sh"]);
    limited.arg(usual.get_program()).args(usual.get_args());
    limited
        .current_dir(&desk.folder)
        .env_clear()
        .envs(desk.env.clone());
    let output = limited.output().unwrap();
    assert_eq!(output.stdout, b"Done.\n", "{output:?}");
}
