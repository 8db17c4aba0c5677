//! Typing while a turn runs.

use crate::support::*;

/// A chat whose first call waits until the test releases `go`.
fn during_a_call(later: &[Response]) -> (Desk, Model, Terminal) {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([&[call(&[("echo", json!({"after": "go"}))])], later].concat());
    let mut terminal = Terminal::open(&desk, &[]);
    terminal.enter("start").shows("Running echo");
    (desk, model, terminal)
}

#[test]
fn lines_typed_during_a_turn_reach_its_next_step() {
    let (desk, model, mut terminal) = during_a_call(&[say("Fine.")]);
    desk.write("units.txt", "SI only");
    terminal
        .press("use miles\x17metres")
        .shows("› use metres")
        .press("\r")
        .shows("queued: use metres");
    terminal.press("see @units.txt\r").shows("queued: see");
    desk.release("go");
    terminal.shows("You: use metres").shows("Fine.");
    assert_eq!(model.contents("user")[1], "use metres");
    has(&model.contents("user")[2], "SI only");
    assert_eq!(model.posts().len(), 2);
}

#[test]
fn a_line_typed_during_the_answer_starts_the_next_turn() {
    let (mut desk, gate) = (Desk::new(), Gate::closed());
    let model = desk.script([say("One.").behind(&gate), say("Two.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("first")
        .shows("Waiting for")
        .press("second\r")
        .shows("queued: second");
    terminal
        .press("/usage\r")
        .shows("queued: /usage")
        .press("thi")
        .shows("› thi");
    gate.open();
    terminal
        .shows("Two.")
        .shows("2 requests")
        .wait(|screen| screen.ends_with("You: thi"));
    assert_eq!(model.contents("user"), ["first", "second"]);
}

#[test]
fn cancelling_leaves_unsent_text_at_the_prompt() {
    for key in ["\x1b", "\x03"] {
        let (_desk, model, mut terminal) = during_a_call(&[say("Fine.")]);
        terminal
            .press("one\r")
            .shows("queued: one")
            .press("two")
            .shows("› two");
        terminal
            .press(key)
            .answer("You: one\ntwo", "")
            .shows("Fine.");
        assert_eq!(model.contents("user"), ["start", "one\ntwo"]);
    }
}

#[test]
fn a_question_sets_the_draft_aside_and_brings_it_back() {
    let (desk, _model, mut terminal) =
        during_a_call(&[call(&[("erase", json!({}))]), say("Fine.")]);
    terminal.press("y").shows("› y");
    desk.release("go");
    terminal
        .answer(APPROVAL, "")
        .shows("Fine.")
        .wait(|screen| screen.ends_with("You: y"));
    assert_eq!(desk.called(), ["echo"]);
    has(&terminal.bytes(), "\x07");
}
