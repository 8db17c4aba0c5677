//! The answers that a user can give when a call is asked about.

use crate::support::*;

fn erasing(texts: &[&str]) -> Response {
    call(
        &texts
            .iter()
            .map(|text| ("erase", json!({"text": text})))
            .collect::<Vec<_>>(),
    )
}

#[test]
fn words_decline_a_call_and_reach_the_model() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([erasing(&["all"]), say("Fine.")]);
    Terminal::open(&desk, &[])
        .enter("go")
        .answer(APPROVAL, "archive it instead")
        .shows("Fine.");
    has(&model.contents("tool")[0], "They said: archive it instead");
    assert!(desk.called().is_empty());
}

#[test]
fn a_batch_covers_the_listed_calls_and_no_later_one() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([erasing(&["1", "2", "3"]), erasing(&["4"]), say("Fine.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("go")
        .answer(APPROVAL, "n")
        .shows("b\u{a0}run\u{a0}all\u{a0}2")
        .answer(APPROVAL, "b");
    terminal
        .shows("text: \"4\"")
        .answer(APPROVAL, "n")
        .shows("Fine.");
    assert_eq!(desk.called().len(), 2);
}

#[test]
fn an_approval_for_a_conversation_ends_with_it() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([
        erasing(&["1"]),
        erasing(&["2"]),
        say("Fine."),
        erasing(&["3"]),
    ]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("go")
        .answer(APPROVAL, "c")
        .shows("Fine.")
        .enter("/clear")
        .enter("again");
    terminal.wait(|screen| screen.ends_with(APPROVAL));
    assert_eq!(desk.called().len(), 2);
}

#[test]
fn a_reason_can_be_edited_and_survives_a_cancellation() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([erasing(&["all"])]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("go")
        .shows(APPROVAL)
        .press("a\rbranh\x1b[Dc")
        .shows("Run it? a↵branch");
    terminal
        .press("\x1b")
        .wait(|screen| screen.ends_with("You: a\nbranch"));
    assert!(desk.called().is_empty());
}
