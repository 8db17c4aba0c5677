//! Servers that misbehave cost only themselves.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

#[cfg(unix)]
#[test]
fn servers_that_do_not_start_are_named_to_user_and_model() {
    let mut desk = Desk::new();
    let mut stuck = desk.server(json!({"delay": 60}));
    stuck["startupTimeout"] = 1.into();
    let dying = json!({"command": "sh", "args": ["-c", "echo 'set FOO first' $MY_KEY >&2; exit 4"], "env": {"MY_KEY": "${OPENAI_API_KEY}"}});
    desk.servers(json!({"good": desk.server(json!({})), "absent": {"command": "uvx", "env": {"PATH": ""}}, "dying": dying, "stuck": stuck}));
    let model = desk.script([
        call(&[("noisy", json!({})), ("junk", json!({}))]),
        say("Done."),
    ]);
    let run = desk
        .run(&["ask", "go"])
        .exits(3)
        .says("comes with uv")
        .says("set FOO first [masked]")
        .says("Waiting for stuck")
        .says("startupTimeout");
    assert!(run.out == "Done.\n" && run.err.len() < 2000, "{run:?}");
    assert_eq!(model.contents("tool"), ["noisy {}", "junk {}"]);
    has(
        &model.contents("system")[0],
        "unavailable, and so are their tools: absent, dying, stuck.",
    );
}

#[test]
fn a_lost_call_is_reported_and_never_repeated() {
    for (tool, arguments, cause) in [
        ("crash", json!({}), "exited"),
        ("hang", json!({}), "timed out"),
        ("big", json!({"n": 1_500_000}), "16 MiB"),
        ("sleep", json!({"pester": true}), "unread"),
    ] {
        let mut desk = Desk::new();
        let mut server = desk.server(json!({}));
        server["toolTimeout"] = if tool == "hang" { 2 } else { 60 }.into();
        let model = desk.servers(json!({"a": server})).script([
            call(&[(tool, arguments)]),
            call(&[("echo", json!({}))]),
            say("Done."),
        ]);
        desk.ok(&["ask", "go"]);
        assert_eq!(desk.called(), [tool, "echo"]);
        let results = model.contents("tool");
        assert!(
            results[0].contains("unknown")
                && results[0].contains(cause)
                && results[1].ends_with("echo {}"),
            "{results:?}"
        );
        let is_told_of_restart = results[1].starts_with("[The session with the server a had ended");
        assert_eq!(is_told_of_restart, !cause.contains("timed out"));
    }
}

#[test]
fn restarts_are_bounded() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([vec![call(&[("crash", json!({}))]); 8], vec![say("Done.")]].concat());
    desk.run(&["ask", "go"]).exits(3).says("keeps crashing");
    assert_eq!(desk.called().len(), 4);
}

#[test]
fn servers_are_switched_and_reloaded_without_losing_the_chat() {
    let mut desk = Desk::with_server(json!({"label": "old "}));
    let echo = || call(&[("echo", json!({}))]);
    let model = desk.script([say("Off."), echo(), say("On."), echo(), say("New.")]);
    let mut chat = desk.start(&["--quiet"]);
    chat.send("/servers off a\none\n/servers on a\ntwo");
    assert!(eventually(|| model.requests().len() == 3));
    desk.servers(json!({"a": desk.server(json!({"label": "new "}))}));
    chat.send("/reload\nthree");
    assert!(eventually(|| model.requests().len() == 5));
    assert!(offered(&model.requests()[0]).is_empty());
    assert_eq!(model.contents("tool"), ["old echo {}", "new echo {}"]);
}

#[cfg(target_os = "linux")]
#[test]
fn nothing_outlives_the_host() {
    use rustix::process::Signal;
    let is_alive = |pid: &str| {
        std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| !stat.contains(") Z "))
    };
    std::thread::scope(|scope| {
        for ending in [
            None,
            Some(Signal::INT),
            Some(Signal::TERM),
            Some(Signal::HUP),
            Some(Signal::KILL),
        ] {
            scope.spawn(move || {
                let desk = Desk::with_server(json!({"stubborn": "pids"}));
                let mut chat = desk.start(&[]);
                assert!(eventually(|| !desk.received("tools/list").is_empty()));
                let pids = desk.read("pids");
                assert_eq!(
                    pids.split_whitespace().filter(|pid| is_alive(pid)).count(),
                    3
                );
                match ending {
                    Some(signal) => chat.signal(signal),
                    None => chat.send("exit"),
                }
                // By themselves the children would live for 60 s.
                let began = std::time::Instant::now();
                assert!(
                    eventually(|| !pids.split_whitespace().any(is_alive))
                        && began.elapsed().as_secs() < 30,
                    "{ending:?}"
                );
            });
        }
    });
}

#[cfg(unix)]
#[test]
fn a_server_gets_time_to_flush_after_the_host_is_killed() {
    let mut desk = Desk::new();
    let script = "touch started; cat >/dev/null; trap 'echo flushed >flushed; exit' TERM; while :; do sleep 0.05; done 2>/dev/null";
    desk.servers(json!({"a": {"command": "sh", "args": ["-c", script]}}));
    let chat = desk.start(&[]);
    assert!(eventually(|| desk.folder.join("started").exists()));
    drop(chat);
    assert!(eventually(|| desk.read("flushed") == "flushed\n"));
}

#[test]
fn a_sandbox_that_cannot_be_made_starts_nothing() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["sandbox"] = json!({});
    desk.servers(json!({"a": server}))
        .set("PATH", "")
        .run(&["tools"])
        .exits(3)
        .says("\"sandbox\"");
    assert!(desk.frames().is_empty());
}

#[test]
fn a_reply_that_is_not_quite_json_is_kept_or_fails_at_once() {
    let text = |text: &str| {
        format!(
            r#"{{"jsonrpc":"2.0","id":ID,"result":{{"content":[{{"type":"text","text":"{text}"}}]"#
        )
    };
    for (frame, status, words) in [
        (text(r"half \ud83d") + "}}", 1, "half \u{fffd}"),
        (
            text("mean") + r#","structuredContent":{"mean":NaN}}}"#,
            1,
            r#""mean":"NaN""#,
        ),
        (
            r#"{"jsonrpc":"2.0","id":ID,"error":{"message":"boom"}}"#.into(),
            1,
            "boom",
        ),
        (text("cut"), 1, "JSON"),
    ] {
        let desk = Desk::with_server(json!({"tools": [tool("raw", json!({}))]}));
        let arguments = json!({"text": frame}).to_string();
        let run = desk
            .run(&["call", "raw", "--args", &arguments])
            .exits(status);
        has(&(run.out + &run.err), words);
    }
}

#[cfg(unix)]
#[test]
fn a_signal_is_obeyed_while_nobody_reads_the_output() {
    let desk = Desk::with_server(json!({}));
    let mut running = desk.start(&["call", "big", "n=100000"]);
    std::io::Read::read_exact(running.0.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    running.signal(rustix::process::Signal::TERM);
    assert!(eventually(|| running.0.try_wait().unwrap().is_some()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_structured_result_takes_at_most_six_times_its_size() {
    let rows = format!("[{}1]", "[1,[2],{},3000],".repeat(900_000));
    let mut desk = Desk::with_server(json!({"tools": [tool("file", json!({}))]}));
    desk.write(
        "result.json",
        format!(r#"{{"content":[],"structuredContent":{{"rows":{rows}}}}}"#),
    );
    // A debug build's own tables take several MB, whatever the result.
    let at_rest = {
        let model = desk.script([say("Hi.")]);
        let mut chat = desk.start(&["--quiet", "--no-save"]);
        chat.send("hello");
        assert!(eventually(|| !model.posts().is_empty()));
        own_peak_kilobytes(&chat)
    };
    for (arguments, steps) in [
        (
            &[][..],
            vec![
                call(&[("file", json!({"text": "result.json"}))]),
                say("Done."),
            ],
        ),
        (&["--continue"], vec![say("Done.")]),
    ] {
        let requests = steps.len();
        let model = desk.script(steps);
        let mut chat = desk.start(&[arguments, &["--quiet"]].concat());
        chat.send("go");
        assert!(eventually(|| model.posts().len() == requests));
        has(&model.contents("tool")[0], "[1,[2],{},3000]");
        let peak = own_peak_kilobytes(&chat) - at_rest;
        assert!(peak * 1024 < rows.len() * 6, "{peak} KB");
    }
}

/// How many pages of the binary itself count depends on the state of the page cache, so they are left out.
#[cfg(target_os = "linux")]
fn own_peak_kilobytes(process: &desk::Running) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id())).unwrap();
    let kilobytes = |name: &str| -> usize {
        let (_, rest) = status.split_once(name).unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    };
    kilobytes("VmHWM:") - kilobytes("RssFile:")
}

/// What the model is told when the server answers its call with these lines. `ID` is the request's id.
fn told_of(lines: &[&str]) -> (Run, String) {
    let mut desk = Desk::with_server(json!({"tools": [tool("raw", json!({}))]}));
    let model = desk.script([
        call(&[("raw", json!({"text": lines.join("\n")}))]),
        say("Done."),
    ]);
    (desk.run(&["ask", "go"]), model.contents("tool").remove(0))
}

#[test]
fn a_call_gets_only_its_own_reply() {
    let reply =
        r#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"type":"text","text":"right"}]}}"#;
    let nameless = r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"stray"}}"#;
    let (run, result) = told_of(&[nameless, reply]);
    run.says("names no request: error -32601: stray");
    assert_eq!(result, "right");
    for lines in [
        [r#"{"jsonrpc":"2.0","id":null,"result":{}}"#, reply],
        [r#"{"level":"info","id":ID,"result":"started"}"#, reply],
        [
            "got {'jsonrpc': '2.0', 'id': ID, 'method': 'last_error'}",
            reply,
        ],
        [reply, &reply.replace("right", "second")],
    ] {
        assert_eq!(told_of(&lines).1, "right", "{lines:?}");
    }
}

#[test]
fn an_odd_result_reaches_the_model_without_loss() {
    for (result, words) in [
        (
            r#"{"content":[],"structuredContent":{"mean":NaN}}"#,
            r#"{"mean":"NaN"}"#,
        ),
        (r#"{"content":[{"type":"text","text":4711}]}"#, "4711"),
        (r#"{"content":["bare"]}"#, "bare"),
        (r#"{"toolResult":"old style"}"#, "old style"),
    ] {
        let frame = format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#);
        has(&told_of(&[&frame]).1, words);
    }
}

#[test]
fn a_call_that_may_have_run_is_not_sent_again() {
    for body in [
        r#""error":{"code":-32020,"message":"the server's own code"}"#,
        r#""result":{"resultType":"input_required"}"#,
    ] {
        let desk = Desk::with_server(json!({"tools": [tool("raw", json!({}))]}));
        let arguments = json!({"text": format!(r#"{{"jsonrpc":"2.0","id":ID,{body}}}"#)});
        desk.run(&["call", "raw", "--args", &arguments.to_string()])
            .exits(1);
        assert_eq!(desk.called(), ["raw"]);
    }
}

/// What a remote server with the one tool `pay` answers.
fn legacy_answer(message: &Value) -> Response {
    let result = match message["method"].as_str().unwrap_or_default() {
        "initialize" => {
            json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}})
        }
        "tools/list" => json!({"tools": [tool("pay", json!({}))]}),
        "tools/call" => json!({"content": []}),
        "" => return refuse(405, ""),
        _ => return Response::json(202, Value::Null),
    };
    Response::json(
        200,
        json!({"jsonrpc": "2.0", "id": message["id"], "result": result}),
    )
}

#[test]
fn a_remote_call_is_neither_sent_twice_nor_given_anothers_result() {
    let answers: [fn(&Value) -> Response; 3] = [
        |id| {
            Response::json(
                200,
                json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32603, "message": "Oops"}}),
            )
        },
        |_| refuse(303, "").with_header("location", "/done"),
        |_| {
            Response::json(
                200,
                json!({"jsonrpc": "2.0", "id": 4711, "result": {"content": []}}),
            )
        },
    ];
    for answer in answers {
        let server = Http::serve(move |request| {
            let message = request.json();
            match message["method"].as_str() {
                Some("tools/call" | "ping") => answer(&message["id"]),
                _ => legacy_answer(&message),
            }
        });
        Desk::new()
            .servers(json!({"s": {"url": server.url, "protocol": "legacy"}}))
            .run(&["call", "pay"])
            .exits(1);
        let requests = server.requests();
        let calls = requests
            .iter()
            .filter(|request| request.json()["method"] == "tools/call");
        assert_eq!(calls.count(), 1);
    }
}

#[test]
fn a_call_that_a_restarted_server_turned_away_is_sent_again() {
    let sessions = AtomicUsize::new(0);
    let server = Http::serve(move |request| {
        let message = request.json();
        let error = json!({"code": -32000, "message": "Bad Request: No valid session ID provided"});
        match message["method"].as_str() {
            Some("initialize") => {
                sessions.fetch_add(1, Relaxed);
            }
            Some("tools/call" | "ping") if sessions.load(Relaxed) == 1 => {
                return Response::json(400, json!({"jsonrpc": "2.0", "id": null, "error": error}));
            }
            _ => {}
        }
        legacy_answer(&message)
    });
    Desk::new()
        .servers(json!({"s": {"url": server.url, "protocol": "legacy"}}))
        .ok(&["call", "pay"]);
}

#[cfg(unix)]
#[test]
fn an_answer_that_came_while_suspended_is_no_timeout() {
    use rustix::process::Signal;
    const LIMIT: u64 = 3;
    let (mut desk, gate) = (Desk::new(), Gate::closed());
    let mut server = desk.server(json!({"lists_after": "start"}));
    server["toolTimeout"] = LIMIT.into();
    server["startupTimeout"] = LIMIT.into();
    let model = desk.servers(json!({"a": server})).script([
        call(&[("echo", json!({"after": "call"}))]),
        say("Done.").behind(&gate),
    ]);
    let mut host = desk.start(&["ask", "--stall-timeout", &LIMIT.to_string(), "go"]);
    host.0.stdin.take();
    let suspend = |is_waiting: &dyn Fn() -> bool, answer: &dyn Fn()| {
        assert!(eventually(is_waiting));
        host.signal(Signal::STOP);
        std::thread::sleep(std::time::Duration::from_secs(LIMIT));
        answer();
        host.signal(Signal::CONT);
    };
    suspend(&|| !desk.received("tools/list").is_empty(), &|| {
        desk.release("start")
    });
    suspend(&|| !desk.called().is_empty(), &|| desk.release("call"));
    suspend(&|| model.posts().len() == 2, &|| gate.open());
    assert!(host.0.wait().unwrap().success());
    assert_eq!(model.contents("tool"), [r#"echo {"after":"call"}"#]);
}
