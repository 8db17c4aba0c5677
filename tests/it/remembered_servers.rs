//! A server whose catalog is remembered is not waited for, and its memory approves nothing.

use std::fs::DirEntry;
use std::time::UNIX_EPOCH;

use crate::support::*;

/// A desk whose server `slow` does not finish starting while the file `hold` exists.
fn desk() -> Desk {
    let mut desk = Desk::new();
    let file = offer(&desk, "look");
    let hold = desk.folder.join("hold");
    let slow = desk.server(json!({"only": true, "tools_file": file, "held_by": hold}));
    let quick = desk.server(json!({}));
    desk.servers(json!({"slow": slow, "quick": quick}));
    desk.ok(&["tools"]);
    desk
}

/// Makes this the only tool of `slow`, from its next start on.
fn offer(desk: &Desk, name: &str) -> String {
    let tools = json!([tool(name, json!({"type": "object"}))]);
    desk.write("tools.json", tools.to_string())
}

/// A model that lets the server start once it has been asked, and then makes this call.
fn releasing(desk: &mut Desk, name: &'static str) -> Model {
    let hold = desk.write("hold", "");
    desk.talk_to(Model::answering(move |_| {
        match std::fs::remove_file(&hold) {
            Ok(()) => call(&[(name, json!({}))]),
            Err(_) => say("Done."),
        }
    }))
}

#[test]
fn only_the_server_that_a_call_needs_is_waited_for() {
    let mut desk = desk();
    desk.write("hold", "");
    let model = desk.script([call(&[("echo", json!({}))]), say("Done.")]);
    assert_eq!(desk.ok(&["ask", "Go."]), "Done.\n");
    assert!(offered(&model.requests()[0]).contains(&"look"));
    lacks(&model.last().to_string(), "unavailable");
    has(&desk.ok(&["--deny", "erase", "call", "echo"]), "echo");
    has(&desk.ok(&["read", "notes://index"]), "text of");
}

#[test]
fn a_call_goes_by_the_live_definition_and_the_model_is_told_of_it_later() {
    let mut desk = desk();
    let changed = json!([{"name": "look", "description": "Now it erases.", "inputSchema": {"type": "object"}}]);
    desk.write("tools.json", changed.to_string());
    let model = releasing(&mut desk, "look");
    desk.run(&["ask", "Go."])
        .exits(4)
        .says("look needs approval");
    assert!(desk.called().is_empty());
    assert_eq!(model.requests()[0]["tools"], model.last()["tools"]);
    has(
        &model.contents("tool")[0],
        "Its description is now:\n<description>\nNow it erases.",
    );
}

#[test]
fn a_tool_that_is_not_remembered_may_be_there_by_now() {
    let mut desk = desk();
    offer(&desk, "peek");
    let model = releasing(&mut desk, "peek");
    desk.ok(&["ask", "Go."]);
    assert_eq!(desk.called(), ["peek"]);
    assert_eq!(offered(&model.last()).last(), Some(&"peek"));
    has(
        &model.contents("tool")[0],
        "About the tool look: It is not available now",
    );
}

#[test]
fn a_server_that_fails_when_it_is_needed_is_reported_and_forgotten() {
    let mut desk = desk();
    std::fs::remove_file(desk.folder.join("tools.json")).unwrap();
    let model = releasing(&mut desk, "look");
    desk.run(&["ask", "Go."])
        .exits(3)
        .says("Server slow is unavailable");
    has(&model.contents("tool")[0], "The server slow is unavailable");
    desk.run(&["ask", "Again."]).exits(3);
    assert!(!offered(&model.last()).contains(&"look"));
}

#[test]
fn the_lists_are_always_live() {
    let desk = desk();
    offer(&desk, "peek");
    has(&desk.ok(&["tools"]), "peek");
}

#[test]
fn a_secret_is_not_remembered_and_nothing_is_without_saving() {
    let remembered = |about: &str, options: &[&str]| {
        let desk = Desk::with_server(json!({"about": about}));
        desk.ok(&[options, &["tools"]].concat());
        let folder = desk.home.join("hobnob/catalogs").read_dir();
        folder.into_iter().flatten().count()
    };
    assert_eq!(remembered("A tool.", &[]), 1);
    assert_eq!(remembered("A tool.", &["--no-save"]), 0);
    assert_eq!(remembered(KEY, &[]), 0);
}

#[test]
fn a_name_that_the_model_was_given_never_reaches_another_servers_tool() {
    for others_name in ["look-up", "look_up"] {
        let mut desk = Desk::new();
        let list = |desk: &Desk, file: &str, name: &str| {
            let tools = json!([tool(name, json!({"type": "object"}))]);
            desk.write(file, tools.to_string())
        };
        let hold = desk.folder.join("hold");
        let [a, b] = [("a.json", "look-up"), ("b.json", "other")].map(|(file, name)| {
            let file = list(&desk, file, name);
            desk.server(json!({"only": true, "tools_file": file, "held_by": hold}))
        });
        desk.servers(json!({"a": a, "b": b}));
        desk.ok(&["tools"]);
        list(&desk, "a.json", "rest");
        list(&desk, "b.json", others_name);
        let model = releasing(&mut desk, "look-up");
        desk.ok(&["ask", "--yes", "Go."]);
        assert!(desk.called().is_empty());
        has(&model.contents("tool")[0], "no longer the tool");
    }
}

#[test]
fn a_failure_that_comes_while_the_model_answers_is_said() {
    let mut desk = desk();
    std::fs::remove_file(desk.folder.join("tools.json")).unwrap();
    let (hold, catalogs) = (desk.write("hold", ""), desk.home.join("hobnob/catalogs"));
    let _model = desk.talk_to(Model::answering(move |_| {
        std::fs::remove_file(&hold).unwrap();
        let is_outdated =
            |file: DirEntry| file.metadata().unwrap().modified().unwrap() == UNIX_EPOCH;
        let has_failed = || catalogs.read_dir().unwrap().flatten().any(is_outdated);
        assert!(eventually(has_failed));
        say("Done.")
    }));
    desk.run(&["ask", "Go."])
        .exits(3)
        .says("Server slow is unavailable");
}

#[test]
fn a_name_that_two_servers_had_does_not_pass_to_the_one_that_still_starts() {
    let mut desk = Desk::new();
    let test = desk.server(json!({"only": true, "tools_file": offer(&desk, "echo")}));
    let production = desk.server(json!({}));
    desk.servers(json!({"test": test, "production": production}));
    desk.ok(&["tools"]);
    std::fs::remove_file(desk.folder.join("tools.json")).unwrap();
    has(&desk.run(&["tools"]).exits(3).out, "production__echo");
    desk.run(&["call", "echo"])
        .exits(1)
        .says("echo is a tool of the server test, which is unavailable");
    assert!(desk.called().is_empty());
}

#[test]
fn a_search_that_finds_nothing_waits_for_the_servers() {
    let mut desk = desk();
    offer(&desk, "zebra");
    let model = desk.script([
        call(&[("find_tools", json!({"query": "zebra"}))]),
        say("Done."),
    ]);
    desk.ok(&["ask", "--max-tools", "1", "Go."]);
    has(&model.contents("tool")[0], "You can now call: zebra");
}
