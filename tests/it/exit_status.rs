//! Status 0 means that all of it was done, and an answer says what it lacks.

use crate::support::*;

#[test]
fn results_as_the_answer_are_incomplete_if_one_call_failed() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([call(&[("echo", json!({})), ("fail", json!({}))])]);
    let run = desk.run(&["ask", "--answer", "tools", "go"]).exits(4);
    assert_eq!(run.says("no such column").out, "echo {}\n");
}

#[test]
fn a_piped_chat_with_a_cut_answer_is_incomplete_though_it_goes_on() {
    let mut desk = Desk::new();
    let cut = Response::events(chunk(json!({"content": "Half"}), Some("length")));
    let _model = desk.script([cut, say("Whole.")]);
    assert_eq!(desk.pipe(&[], "one\ntwo\n").exits(4).out, "Half\nWhole.\n");
}

#[test]
fn an_answer_after_only_failed_calls_says_so() {
    let mut desk = Desk::with_server(json!({}));
    let turn = [call(&[("fail", json!({}))]), say("It is 4.")];
    let _model = desk.script([turn.clone(), turn].concat());
    desk.run(&["ask", "-q", "go"])
        .says("Every call of this turn failed");
    let events = desk.ok(&["ask", "--json", "go"]);
    assert_eq!(
        parse(events.lines().last().unwrap())["all_calls_failed"],
        true
    );
}

#[test]
fn a_change_that_cannot_be_saved_is_incomplete() {
    let mut desk = Desk::with_server(json!({}));
    desk.write(
        "../home/hobnob/conversations",
        "a file in the folder's place",
    );
    let turn = |tool| [call(&[(tool, json!({}))]), say("Done.")];
    let _model = desk.script([turn("echo"), turn("erase")].concat());
    desk.run(&["ask", "go"]).exits(0);
    desk.run(&["ask", "--yes", "go"])
        .exits(4)
        .says("file lacks it");
    desk.pipe(&[], "/call erase\n").exits(4);
}

#[test]
fn every_kind_of_answer_shows_what_is_for_the_user() {
    let code = json!({"type": "text", "text": "code 4711", "annotations": {"audience": ["user"]}});
    for kind in ["both", "model", "tools"] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([returning(json!({"content": [code]})), say("Done.")]);
        let run = desk.run(&["ask", "-q", "--answer", kind, "go"]).exits(0);
        assert_eq!((run.out + &run.err).matches("4711").count(), 1, "{kind}");
    }
}
