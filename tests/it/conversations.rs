//! Saving, resuming, tracing and replaying.

use std::time::Duration;

use crate::support::*;

pub fn fences<'a>(report: &'a str, language: &str) -> Vec<&'a str> {
    let opening = format!("\n```{language}\n");
    report
        .split(&opening)
        .skip(1)
        .map(|rest| rest.split_once("\n```\n").unwrap().0)
        .collect()
}

fn install(desk: &Desk, id: &str, content: impl AsRef<[u8]>) -> String {
    desk.write(&format!("../home/hobnob/conversations/{id}.jsonl"), content)
}

#[test]
fn the_version_1_fixture_opens_whole() {
    let mut desk = Desk::new();
    install(
        &desk,
        "v1",
        std::fs::read(fixture("conversation-v1.jsonl")).unwrap(),
    );
    desk.write("prompts/system.md", "Be brief.");
    let model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "--resume", "v1", "next"]);
    let trace = desk.ok(&["trace", "v1"]);
    let old_turns = &trace[..trace.rfind("\n## Turn").unwrap()];
    insta::assert_snapshot!(format!(
        "{:#}\n\n{}",
        model.last()["messages"],
        old_turns
            .lines()
            .filter(|line| line.starts_with('#'))
            .collect::<Vec<_>>()
            .join("\n")
    ));
}

#[test]
fn a_kill_at_any_moment_leaves_a_valid_history() {
    let rounds = |request: &Value| {
        request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == "assistant")
            .count()
    };
    let mut seed = 1_u64;
    for _ in 0..100 {
        seed = seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        let (lines, delay) = (
            3 + (seed >> 33) % 45,
            Duration::from_micros((seed >> 20) % 1500),
        );
        let mut desk = Desk::with_server(json!({}));
        let endless = desk.talk_to(Model::answering(move |request| {
            let round = json!({"text": rounds(request).to_string()});
            call(&[
                ("echo", round.clone()),
                ("sleep", json!({"n": 0.002})),
                ("erase", round),
            ])
        }));
        let mut doomed = desk.start(&["ask", "--yes", "--quiet", "Remember teal."]);
        doomed.0.stdin.take();
        let written = || {
            desk.conversations().first().map_or(0, |log| {
                std::fs::read(log)
                    .unwrap()
                    .split(|byte| *byte == b'\n')
                    .count()
            })
        };
        assert!(eventually(|| written() as u64 > lines));
        std::thread::sleep(delay);
        drop(doomed);

        let model = desk.script([say("Teal.")]);
        desk.ok(&["ask", "--yes", "--continue", "Which colour?"]);
        let resumed = model.last()["messages"].as_array().unwrap().clone();
        let sent = endless
            .requests()
            .pop()
            .filter(Value::is_object)
            .map_or(Vec::new(), |request| {
                request["messages"].as_array().unwrap().clone()
            });
        assert!(resumed.starts_with(&sent) && resumed[1]["content"] == "Remember teal.");
        let erased = desk.called().iter().filter(|name| *name == "erase").count();
        assert!(
            erased <= rounds(&model.last()),
            "a call ran that the history does not have"
        );
        assert!(
            model
                .contents("tool")
                .iter()
                .all(|result| result.contains('{') || result.contains("unknown"))
        );
    }
}

#[test]
fn a_torn_line_is_dropped_and_a_newer_format_is_left_alone() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "one"]);
    let log = desk.conversations().remove(0);
    std::fs::write(
        &log,
        std::fs::read_to_string(&log).unwrap() + "{\"type\":\"mess",
    )
    .unwrap();
    desk.ok(&["ask", "--continue", "two"]);
    assert_eq!(model.contents("user"), ["one", "two"]);
    std::fs::read_to_string(&log)
        .unwrap()
        .lines()
        .for_each(|line| drop(parse(line)));

    let newer = "{\"type\":\"conversation\",\"format\":4}\ntorn";
    let path = install(&desk, "newer", newer);
    desk.run(&["ask", "--resume", "newer", "hi"])
        .exits(1)
        .says("newer.jsonl has format version 4");
    assert_eq!(std::fs::read_to_string(path).unwrap(), newer);
}

#[test]
fn two_processes_cannot_share_a_conversation() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    let mut first = desk.start(&[]);
    first.send("one");
    assert!(eventually(|| model.requests().len() == 1));
    desk.run(&["ask", "--continue", "two"])
        .exits(1)
        .says("in use");
    desk.run(&["history", "--delete-older-than", "0"])
        .exits(1)
        .says("in use");
}

#[test]
fn the_chat_goes_on_when_saving_fails_and_catches_up() {
    let mut desk = Desk::new();
    let obstacle = desk.write(
        "../home/hobnob/conversations",
        "a file where the folder should be",
    );
    let _model = desk.talk_to(Model::answering(move |request| {
        if request["messages"].as_array().unwrap().len() > 2 {
            std::fs::remove_file(&obstacle).unwrap();
        }
        say("Hi.")
    }));
    let run = desk.pipe(&[], "one\ntwo\n").exits(0).says("saved again");
    assert_eq!(
        (run.err.matches("cannot be saved").count(), &*run.out),
        (1, "Hi.\nHi.\n")
    );
    assert_eq!(fences(&desk.ok(&["trace"]), "mermaid").len(), 2);
}

#[test]
fn what_is_stored_is_private_masked_or_nothing() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["env"] = json!({"DB_PASSWORD": "quo\"te-and-more"});
    let _model = desk.servers(json!({"a": server})).script([
        say("Hi."),
        call(&[("env", json!({}))]),
        say("Done."),
    ]);
    has(
        &desk.pipe(&["--no-save"], "one\n/trace\n").exits(0).out,
        "Turn 1: one",
    );
    assert!(!desk.home.join("hobnob").exists());

    desk.ok(&["ask", &format!("my key is {KEY}")]);
    let log = desk.conversations().remove(0);
    [KEY, "te-and-more"]
        .iter()
        .for_each(|secret| lacks(&std::fs::read_to_string(&log).unwrap(), secret));
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&log.metadata().unwrap()) & 0o777,
        0o600
    );
}

#[test]
fn history_lists_searches_and_deletes() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Green tea."), say("Coffee.")]);
    desk.ok(&["ask", "first"]);
    desk.ok(&["ask", "second"]);
    let found = parse(&desk.ok(&["history", "TEA", "green", "--json"]));
    assert_eq!(
        (found.as_array().unwrap().len(), &found[0]["name"]),
        (1, &json!("first"))
    );
    desk.ok(&["history", "--delete", found[0]["id"].as_str().unwrap()]);
    has(
        &desk.ok(&["history", "--delete-older-than", "1"]),
        "Deleted 0",
    );
    assert_eq!(desk.conversations().len(), 1);
}

#[test]
fn undo_names_what_stays_changed_and_survives_a_restart() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        say("Hi."),
        call(&[("echo", json!({})), ("erase", json!({"text": "all"}))]),
        say("Done."),
    ]);
    let run = desk
        .pipe(&["--yes"], "one\ntwo\n/undo\n")
        .exits(0)
        .says("remains in effect: erase {\"text\":\"all\"}");
    lacks(&run.err, "effect: echo");
    desk.ok(&["ask", "--continue", "three"]);
    let said = model.contents("user");
    assert!(said.len() == 2 && said[0] == "one" && said[1].starts_with("three\n"));
    has(&said[1], r#"erase {"text":"all"}"#);
}

#[test]
fn the_trace_has_every_request_as_sent() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        refuse(503, "busy").with_header("retry-after", "0"),
        call(&[("grow", json!({}))]),
        say("One."),
        say("Two."),
    ]);
    desk.ok(&["ask", "--temperature", "0.7", "one"]);
    desk.ok(&["ask", "--continue", "<script>two</script>"]);
    let report = desk.ok(&["trace"]);
    let requests = fences(&report, "json")
        .into_iter()
        .map(parse)
        .filter(|body| body["stream"] == true);
    assert!(
        requests
            .map(|body| body.to_string())
            .eq(model.posts().into_iter().map(|request| request.body))
    );
    has(fences(&report, "mermaid")[0], "participant Server1 as a");
    let page = desk.ok(&["trace", "--format", "html"]);
    assert!(page.contains("&lt;script&gt;two") && !page.contains("<script"));
}

#[test]
fn replay_reports_changed_results_and_definitions() {
    let mut desk = Desk::with_server(json!({"label": "at 10:00 "}));
    let _model = desk.script([
        call(&[("echo", json!({})), ("erase", json!({}))]),
        say("Done."),
    ]);
    desk.ok(&["ask", "--yes", "go"]);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    lacks(&desk.read("run.jsonl"), "scripted-server");
    has(
        &desk.unset(&["OPENAI_API_KEY", "HOBNOB_MODEL"]).ok(&[
            "replay",
            "run.jsonl",
            "--allow",
            "erase",
        ]),
        "2 calls: 0 differences",
    );

    let mut later = desk.server(json!({"label": "at 11:30 "}));
    later["autoApprove"] = json!(["erase"]);
    let run = desk
        .servers(json!({"a": later}))
        .run(&["replay", "run.jsonl"])
        .exits(1)
        .says("--allow erase");
    has(&run.out, "-at 10:00 echo {}\n+at 11:30 echo {}");
    assert_eq!(desk.called(), ["echo", "erase", "echo", "erase", "echo"]);
    desk.ok(&["replay", "run.jsonl", "--yes", "--ignore", r"\d\d:\d\d"]);

    desk.servers(json!({"a": desk.server(json!({"label": "at 10:00 ", "about": "Reworded."}))}));
    has(
        &desk.ok(&["replay", "run.jsonl", "--yes"]),
        "+  \"description\": \"Reworded.\"",
    );
    desk.run(&["replay", "run.jsonl", "--yes", "--strict"])
        .exits(1);
    has(
        &desk
            .servers(json!({}))
            .run(&["replay", "run.jsonl"])
            .exits(1)
            .out,
        "no server named a",
    );
}

#[test]
fn turns_that_could_not_be_saved_are_written_at_exit() {
    let mut desk = Desk::new();
    let obstacle = desk.write(
        "../home/hobnob/conversations",
        "a file where the folder should be",
    );
    let _model = desk.script([say("Hi.")]);
    let mut chat = desk.start(&[]);
    chat.send("one\n/usage");
    let output = std::io::BufReader::new(chat.0.stdout.take().unwrap());
    let mut lines = std::io::BufRead::lines(output);
    assert!(lines.any(|line| line.unwrap().contains("token")));
    std::fs::remove_file(obstacle).unwrap();
    chat.send("exit");
    assert!(eventually(|| chat.0.try_wait().unwrap().is_some()));
    has(&desk.ok(&["trace"]), "User->>Host: one");
}

#[test]
fn a_trace_from_another_folder_says_so() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Hi.")]);
    desk.ok(&["ask", "one"]);
    let first = std::mem::replace(&mut desk.folder, desk.home.clone());
    desk.run(&["trace"])
        .exits(0)
        .says(&first.display().to_string());
}
