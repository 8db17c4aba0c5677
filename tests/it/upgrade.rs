//! What 0.1.0 stored still holds.
//!
//! That release wrote the fixture, by `init`, `add`, `trust`, `login` and a chat in which `write_note` got the answer
//! "always".

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::oauth::protected_server;
use crate::support::*;

/// Trust is bound to a folder's path, so this has to be the one that 0.1.0 ran in.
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

fn desk_of_first_release() -> Desk {
    let mut desk = Desk::new();
    desk.folder = PROJECT.into();
    let _ = std::fs::remove_dir_all(PROJECT);
    let stored = PathBuf::from(fixture("release-0.1.0"));
    copy_tree(&stored.join("project"), &desk.folder);
    copy_tree(&stored.join("data"), &desk.home.join("hobnob"));
    std::fs::rename(desk.folder.join("dotenv"), desk.folder.join(".env")).unwrap();
    let programs = desk::scripted_server().parent().unwrap();
    desk.set("PATH", programs.to_str().unwrap())
        .unset(&["SERVER_CONFIG_FILE", "HOBNOB_MODEL"]);
    desk
}

/// One test, since there is only one such folder.
#[test]
fn the_config_trust_approvals_and_history_of_the_first_release_hold() {
    // Another checkout may be running this test too.
    let turn = std::fs::File::create(format!("{PROJECT}.lock")).unwrap();
    turn.lock().unwrap();
    let mut desk = desk_of_first_release();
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
fn a_login_of_the_first_release_is_refreshed() {
    let valid = Arc::new(Mutex::new("expired".to_owned()));
    let server = protected_server(valid.clone());
    let url = format!("{}/mcp", server.url);
    let mut desk = Desk::new();
    desk.servers(json!({"s": {"url": url}}));

    // The file names its server, which has another port now.
    let login = std::fs::read_to_string(fixture("release-0.1.0/login.json")).unwrap();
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
