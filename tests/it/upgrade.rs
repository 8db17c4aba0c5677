//! What earlier releases stored still holds.
//!
//! Each release wrote its own fixture, by `trust`, `login` and a chat in which `write_note` got the answer "always".
//! 0.1.0 also ran `init` and `add`, and 0.2.0 `trace --format jsonl`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::oauth::protected_server;
use crate::support::*;

/// Trust is bound to a folder's path, so this has to be the one that they ran in.
const PROJECT: &str = "/tmp/hobnob-upgrade-test";

fn copy_tree(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()));
        } else {
            std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// There is only one such folder, so the result also has a lock on it.
fn desk_of(release: &str) -> (Desk, std::fs::File) {
    let turn = std::fs::File::create(format!("{PROJECT}.lock")).unwrap();
    turn.lock().unwrap();
    let mut desk = Desk::new();
    desk.folder = PROJECT.into();
    let _ = std::fs::remove_dir_all(PROJECT);
    let stored = PathBuf::from(fixture(&format!("release-{release}")));
    copy_tree(&stored.join("project"), &desk.folder);
    copy_tree(&stored.join("data"), &desk.home.join("hobnob"));
    std::fs::rename(desk.folder.join("dotenv"), desk.folder.join(".env")).unwrap();
    let programs = desk::scripted_server().parent().unwrap();
    desk.set("PATH", programs.to_str().unwrap())
        .unset(&["SERVER_CONFIG_FILE"]);
    (desk, turn)
}

#[test]
fn the_config_trust_approvals_and_history_of_the_first_release_hold() {
    let (mut desk, _turn) = desk_of("0.1.0");
    let calls = ["write_note", "count", "drop_note"].map(|tool| (tool, json!({})));
    let model = desk.script([call(&calls), say("Done.")]);

    // A folder that was no longer trusted would stop the run. Only the remote server is not there.
    let servers = parse(&desk.run(&["servers", "--json"]).exits(3).out);
    let states: Vec<&Value> = servers
        .as_array()
        .unwrap()
        .iter()
        .map(|server| &server["state"])
        .collect();
    assert_eq!(
        states,
        [
            "ready", "ready", "ready", "ready", "ready", "ready", "failed"
        ]
    );
    has(servers[6]["error"].as_str().unwrap(), "cannot reach it");

    desk.run(&["ask", "--continue", "Go on."])
        .exits(4)
        .says("drop_note needs approval");
    let questions = model.contents("user");
    assert!(questions[0].ends_with("</resource>\n\n1 note, please"));
    assert_eq!(questions[1..], ["Go on."]);
    let results = model.contents("tool");
    assert_eq!(
        results[..3],
        [
            r#"write_note {"n":1,"text":"0"}"#,
            "write_note {}",
            "count {}"
        ]
    );

    Terminal::open(&desk, &[])
        .at_prompt()
        .press("\x12note")
        .shows("1 note, please");
    std::fs::remove_dir_all(PROJECT).unwrap();
}

#[test]
fn the_trust_approvals_recording_and_history_of_the_second_release_hold() {
    let (mut desk, _turn) = desk_of("0.2.0");
    let token = "note-0123456789abcdef";
    let calls = [
        ("write_note", json!({})),
        ("write_note", json!({"text": "[secret:NOTES_TOKEN]"})),
        ("drop_note", json!({})),
    ];
    let model = desk.script([call(&calls), say("Done.")]);
    desk.run(&["ask", "--continue", "Go on."])
        .exits(4)
        .says("drop_note needs approval");
    assert_eq!(
        model.contents("user"),
        ["Note [secret:NOTES_TOKEN]", "Go on."]
    );
    let results = model.contents("tool");
    assert_eq!(
        results[..2],
        [
            r#"write_note {"text":"[secret:NOTES_TOKEN]"}"#,
            "write_note {}"
        ]
    );
    has(&results[2], "was not run");
    lacks(&model.last().to_string(), token);

    // The server is given that token, so the recording gets it.
    has(
        &desk.ok(&["replay", "recording.jsonl", "--yes"]),
        "write_note",
    );
    let recording = desk.read("recording.jsonl");
    desk.write(
        "recording.jsonl",
        recording.replace("write_note {", "wrote {"),
    );
    desk.ok(&["replay", "recording.jsonl", "--yes", "--update"]);
    has(&desk.read("recording.jsonl"), "\"format\":3");
    desk.ok(&["replay", "recording.jsonl", "--yes"]);

    Terminal::open(&desk, &[])
        .at_prompt()
        .press("\x12/ti")
        .shows("/title Notes");
    std::fs::remove_dir_all(PROJECT).unwrap();
}

#[test]
fn earlier_trust_does_not_cover_a_model_that_it_never_showed() {
    let (mut desk, _turn) = desk_of("0.2.0");
    let _model = desk.unset(&["HOBNOB_MODEL"]).script([say("Hi.")]);
    let refused = desk.run(&["ask", "hi"]).exits(1).says("HOBNOB_MODEL = m");
    lacks(&refused.err, "runs:");
    std::fs::remove_dir_all(PROJECT).unwrap();
}

#[test]
fn a_file_of_version_1_is_upgraded_whole_and_means_the_same_afterwards() {
    let mut desk = Desk::with_server(json!({}));
    let lines = r#"{"type":"turn","question":"use [masked]","opening":1,"at":1}
{"type":"message","message":{"role":"user","parts":[{"text":"use [masked]"},{"text":"a file"}]},"at":1}
a damaged line
{"type":"end","error":null,"at":1}"#;
    let header = r#"{"type":"conversation","format":1,"id":"old","folder":"/notes","at":1}"#;
    let (file, old) = (
        "../home/hobnob/conversations/old.jsonl",
        format!("{header}\n{lines}"),
    );
    desk.write(file, &old);
    // This is what a crash in the middle of an upgrade leaves.
    let draft = desk.write(
        "../home/hobnob/conversations/old.upgrade",
        "half".repeat(9999),
    );
    let masked = || call(&[("echo", json!({"text": "[masked]"}))]);
    let model = desk.script([masked(), say("One."), masked(), say("Two.")]);

    desk.pipe(&["--resume", "old"], "").exits(0);
    assert_eq!(desk.read(file), old);

    let mut first = desk.start(&["--resume", "old"]);
    first.send("one");
    assert!(eventually(|| model.requests().len() == 2));
    desk.run(&["ask", "--resume", "old", "two"])
        .exits(1)
        .says("in use");
    first.0.stdin.take();
    first.0.wait().unwrap();
    desk.run(&["ask", "--resume", "old", "two"]);

    let upgraded = desk.read(file);
    let (header, rest) = upgraded.split_once('\n').unwrap();
    assert_eq!(parse(header)["format"], 3);
    assert!(rest.starts_with(&format!("{lines}\n")));
    assert_eq!(
        rest.matches(r#""local_data","source":"attachment""#)
            .count(),
        1
    );
    lacks(rest, "half");
    assert!(!Path::new(&draft).exists());
    assert_eq!((model.requests().len(), desk.called().len()), (4, 0));
}

#[test]
fn updating_a_recording_of_version_1_keeps_its_local_data() {
    let mut desk = Desk::new();
    let tools = [tool("look", json!({"type": "object"}))];
    desk.servers(json!({"notes": desk.server(json!({"tools": tools}))}));
    let old = std::fs::read_to_string(fixture("conversation-v1.jsonl")).unwrap();
    desk.write("old.jsonl", old);
    desk.run(&["replay", "old.jsonl", "--update", "--yes"]);
    has(&desk.read("old.jsonl"), r#""format":3"#);
    has(&desk.read("old.jsonl"), r#""type":"local_data""#);
}

#[test]
fn a_login_of_the_first_release_is_refreshed() {
    refresh_login_of("0.1.0");
}

#[test]
fn a_login_of_the_second_release_is_refreshed() {
    refresh_login_of("0.2.0");
}

fn refresh_login_of(release: &str) {
    let valid = Arc::new(Mutex::new("expired".to_owned()));
    let server = protected_server(valid.clone());
    let url = format!("{}/mcp", server.url);
    let mut desk = Desk::new();
    desk.servers(json!({"s": {"url": url}}));

    // The file names its server, which has another port now.
    let login = std::fs::read_to_string(fixture(&format!("release-{release}/login.json"))).unwrap();
    let login = login.replace("http://127.0.0.1:18091", &server.url);
    let digest = Sha256::digest(&url);
    let name: String = digest[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    desk.write(&format!("../home/hobnob/logins/{name}.json"), login);

    has(&desk.ok(&["tools"]), "private_tool");
    assert_eq!(*valid.lock().unwrap(), "token-from-refresh_token");
}
