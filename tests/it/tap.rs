//! Standing between another host and a server, and what that records.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use crate::support::desk::{BINARY, Running};
use crate::support::*;

fn tapped(entry: &Value) -> Value {
    let words = [
        json!("tap"),
        json!("--name=a"),
        json!("--"),
        entry["command"].clone(),
    ];
    let arguments = words.iter().chain(entry["args"].as_array().unwrap());
    let mut tapped = entry.clone();
    tapped["args"] = arguments.cloned().collect();
    tapped["command"] = BINARY.into();
    tapped
}

fn start(desk: &Desk, args: &[&str]) -> Running {
    let mut command = desk.command(args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    Running(command.spawn().unwrap())
}

#[test]
fn every_byte_passes_with_the_environment_stderr_and_the_status() {
    let mut desk = Desk::new();
    desk.set("SOME_WORD", "tea");
    let mut bytes = b"{\"id\": 1}\r\n\xff\0 no JSON\n".repeat(20_000);
    bytes.extend(b"and no line break");
    let mut tap = start(&desk, &["tap", "--", "sh", "-c", "cat; exit 7"]);
    let (mut input, sent) = (tap.0.stdin.take().unwrap(), bytes.clone());
    std::thread::spawn(move || input.write_all(&sent));
    let mut passed = Vec::new();
    tap.0
        .stdout
        .take()
        .unwrap()
        .read_to_end(&mut passed)
        .unwrap();
    assert!(passed == bytes);
    assert_eq!(tap.0.wait().unwrap().code(), Some(7));
    desk.run(&["tap", "--", "sh", "-c", "echo $SOME_WORD >&2"])
        .exits(0)
        .says("tea");
}

#[test]
fn a_signal_reaches_the_server_and_its_children_hold_nothing_up() {
    let desk = Desk::new();
    let server = "trap 'exit 9' USR1; exec 3<&0; cat <&3 & echo ready; wait";
    let mut tap = start(&desk, &["tap", "--", "sh", "-c", server]);
    let (_input, mut output) = (
        tap.0.stdin.take(),
        BufReader::new(tap.0.stdout.take().unwrap()),
    );
    output.read_line(&mut String::new()).unwrap();
    let pid = rustix::process::Pid::from_child(&tap.0);
    rustix::process::kill_process(pid, rustix::process::Signal::USR1).unwrap();
    assert_eq!(tap.0.wait().unwrap().code(), Some(9));
}

#[test]
fn a_log_that_cannot_be_written_stops_nothing() {
    let mut desk = Desk::new();
    let file = desk.write("not-a-folder", "");
    desk.set("HOBNOB_HOME", &file);
    let run = desk
        .pipe(&["tap", "--", "cat"], "one\ntwo\n")
        .exits(0)
        .says("hobnob tap: ");
    assert_eq!(run.out, "one\ntwo\n");
}

#[test]
fn what_another_host_did_is_traced_and_replayed_with_no_secret_stored() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["env"]["SHOP_TOKEN"] = "tok-0123456789abcdef".into();
    let mut through_tap = tapped(&server);
    for (name, value) in desk.command(&[]).get_envs() {
        through_tap["env"][name.to_str().unwrap()] = value
            .and_then(|value| value.to_str())
            .unwrap_or_default()
            .into();
    }
    desk.servers(json!({"a": through_tap}));
    let long = "tok-0123456789abcdef ".repeat(50);
    desk.ok(&["call", "echo", &format!("text={long}")]);
    assert!(eventually(|| desk
        .run(&["trace"])
        .out
        .contains("**Result**")));
    let trace = desk.ok(&["trace"]);
    has(&trace, r#""method":"tools/list""#);
    has(&trace, r#""arguments":…"#);
    let recording = desk.ok(&["trace", "--format", "jsonl"]);
    lacks(&recording, "tok-0123");
    desk.servers(json!({"a": server}));
    has(
        &desk.ok(&["replay", &desk.write("run.jsonl", recording)]),
        "Replayed 1 call: 0 differences",
    );
    assert_eq!(desk.received("tools/call")[1]["arguments"]["text"], long);
}

#[test]
fn a_trace_follows_a_call_from_its_start_to_its_end() {
    let desk = Desk::new();
    let reply = r#"{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"No tea"}}"#;
    let mut tap = start(
        &desk,
        &[
            "tap",
            "--",
            "sh",
            "-c",
            &format!("read call; read go; echo '{reply}'"),
        ],
    );
    let mut input = tap.0.stdin.take().unwrap();
    let request =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "brew"}});
    writeln!(input, "{request}").unwrap();
    assert!(eventually(|| desk.run(&["trace"]).out.contains("brew")));
    let mut terminal = Terminal::open(&desk, &["trace", "--follow"]);
    terminal.shows("no answer");
    writeln!(input).unwrap();
    terminal.shows("error 1: No tea");
}

#[test]
fn a_chats_trace_has_the_messages_of_each_call() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([call(&[("echo", json!({"text": "hi"}))]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    let trace = desk.ok(&["trace"]);
    let frames = trace.split("**JSON-RPC**").nth(1).unwrap();
    has(frames, r#""method":"tools/call""#);
    has(frames, "\n← {");
}

#[test]
fn a_call_that_got_no_answer_is_replayed_and_an_escaped_secret_is_not_stored() {
    let mut desk = Desk::with_server(json!({}));
    desk.set("SHOP_TOKEN", "Zq8w+0123456789abcdef");
    let request = r#"{"id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"Zq8w\u002B0123456789abcdef"}}}"#;
    desk.pipe(
        &["tap", "--name=a", "--", "sh", "-c", "read call"],
        format!("{request}\n"),
    );
    let recording = desk.ok(&["trace", "--format", "jsonl"]);
    lacks(&recording, "0123456789abcdef");
    let replay = desk.run(&["replay", "--yes", &desk.write("run.jsonl", recording)]);
    has(&replay.exits(1).out, "The server gave no answer");
}
