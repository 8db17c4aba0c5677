//! `/fork` and `/redo`, and what the model is told of turns that it no longer has.

use crate::support::*;

const REMAINS: &str = "remains in effect:\n<calls>\nerase {\"text\":\"table\"}\n</calls>";

/// The question `erase` makes a change.
fn desk() -> (Desk, Model) {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::answering(|request| {
        match request["messages"].as_array().unwrap().last().unwrap()["content"] == "erase" {
            true => call(&[("erase", json!({"text": "table"}))]),
            false => say("Fine."),
        }
    }));
    (desk, model)
}

#[test]
fn a_fork_has_the_first_turns_and_both_can_be_resumed() {
    let (desk, model) = desk();
    let lines = "trunk\ndropped\n/undo\nold\n/fork 1\nnew\n";
    desk.pipe(&[], lines).exits(0);
    let mut branches = Vec::new();
    for entry in parse(&desk.ok(&["history", "--json"])).as_array().unwrap() {
        desk.ok(&["ask", "--resume", entry["id"].as_str().unwrap(), "?"]);
        branches.push(format!(
            "{} {}",
            entry["name"],
            model.contents("user").join(" ")
        ));
    }
    branches.sort();
    assert_eq!(
        branches,
        [r#""(fork) trunk" trunk new ?"#, r#""trunk" trunk old ?"#]
    );
    assert_eq!(desk.ok(&["history", "old"]).matches("trunk").count(), 1);
}

#[test]
fn a_fork_that_cannot_be_made_changes_nothing() {
    let (desk, model) = desk();
    let run = desk.pipe(&[], "/fork\none\n/fork 2\ntwo\n").exits(1);
    run.says("no turn to fork from").says("has only 1 turn");
    assert_eq!(model.contents("user"), ["one", "two"]);
    desk.pipe(&["--no-save"], "one\n/fork\n")
        .exits(1)
        .says("would lose it");
    assert_eq!(desk.conversations().len(), 1);
}

#[test]
fn the_model_is_told_once_of_the_changes_that_remain() {
    for way_back in [
        "/undo",
        "/fork 1",
        "/undo\nother\n/undo",
        "/undo\nother\n/fork 1",
        "/undo\n/fork",
    ] {
        let (desk, model) = desk();
        let run = desk.pipe(&["--yes"], format!("one\nerase\n{way_back}\n"));
        run.exits(0).says("remains in effect: erase");
        desk.pipe(&["--continue"], "two\nthree\n").exits(0);
        let said = model.contents("user");
        assert!(
            said[1].starts_with("two\n") && said[1].ends_with(REMAINS),
            "{way_back}: {said:?}"
        );
        assert_eq!([&said[0], &said[2]], ["one", "three"]);
    }
}

#[test]
fn a_redo_gives_the_request_that_there_would_have_been() {
    let requests = ["", "/undo 3\n/redo\n/undo\n/redo 3\n"].map(|detour| {
        let (desk, model) = desk();
        desk.pipe(&["--yes"], format!("one\n/compact\ntwo\nerase\n{detour}"))
            .exits(0);
        desk.ok(&["ask", "--continue", "four"]);
        lacks(&desk.ok(&["trace"]), "undone");
        assert_eq!(desk.called(), ["erase"]);
        ["user", "assistant", "tool"].map(|role| model.contents(role))
    });
    assert_eq!(requests[0], requests[1]);
}

#[test]
fn a_new_message_ends_what_can_be_redone() {
    let (desk, _model) = desk();
    let run = desk.pipe(&[], "one\n/undo\ntwo\n/redo\n");
    run.exits(1).says("no turn has been taken back");
}
