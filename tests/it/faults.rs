//! Servers that misbehave cost only themselves.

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
            results[0].contains("unknown") && results[0].contains(cause) && results[1] == "echo {}",
            "{results:?}"
        );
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
        (text(r"half \ud83d") + "}}", 0, "half \u{fffd}"),
        (
            text("mean") + r#","structuredContent":{"mean":NaN}}}"#,
            0,
            "NaN",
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
fn a_large_structured_result_takes_at_most_ten_times_its_size() {
    let rows = format!("[{}1]", "[1,[2],{},3000],".repeat(900_000));
    let mut desk = Desk::with_server(json!({"tools": [tool("file", json!({}))]}));
    desk.write(
        "result.json",
        format!(r#"{{"content":[],"structuredContent":{{"rows":{rows}}}}}"#),
    );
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
        let status = std::fs::read_to_string(format!("/proc/{}/status", chat.0.id())).unwrap();
        let peak = status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap();
        assert!(
            peak.parse::<usize>().unwrap() * 1024 < rows.len() * 10,
            "{peak} KB"
        );
    }
}
