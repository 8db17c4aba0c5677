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
        .press("/messages\r")
        .shows("queued: /messages")
        .press("thi")
        .shows("› thi");
    gate.open();
    terminal
        .shows("Two.")
        .shows(r#""content": "Two.""#)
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

#[test]
fn a_command_that_only_looks_answers_at_once() {
    let (desk, model, mut terminal) = during_a_call(&[say("Fine.")]);
    for (command, answer) in [
        ("/tools echo", "Parameters:"),
        ("/usage", "m: 1 request"),
        ("/show 1", "  after: go"),
        ("/context", "That is about"),
        ("/logs a", "a has printed nothing"),
        ("/show 9", "no such call"),
        ("/logs", "use it as /logs"),
    ] {
        terminal.press(command).press("\r").shows(answer);
    }
    lacks(&terminal.screen(), "queued");
    desk.release("go");
    terminal.shows("Fine.").at_prompt();
    assert_eq!(model.contents("user"), ["start"]);
}

#[test]
fn tab_completes_and_up_takes_a_queued_message_back() {
    let (desk, model, mut terminal) = during_a_call(&[say("Fine.")]);
    desk.write("deep/down/units.txt", "SI only");
    terminal
        .press("/us")
        .shows("Show the tokens and the money")
        .press("\x15");
    terminal
        .press("wrong\r")
        .shows("queued: wrong")
        .press("\x1b[A")
        .shows("› wrong");
    terminal
        .press("\x17see @nits\t")
        .shows("› see @deep/down/units.txt");
    terminal.press("\r").shows("queued: see");
    desk.release("go");
    terminal.shows("Fine.");
    assert_eq!(model.contents("user").len(), 2);
    has(&model.contents("user")[1], "SI only");
}

#[test]
fn the_status_line_has_the_wait_the_time_the_window_and_the_cost() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([crate::budgets::costing(0.25, call(&[("hang", json!({}))]))]);
    for (columns, line) in [
        (100, r"Running hang · \d+ s · \d+% of the window · \$0.25$"),
        (32, r"Runn.*… · \d+ s · \d+% · \$0.25$"),
    ] {
        let line = regex::Regex::new(line).unwrap();
        let mut terminal = Terminal::sized(&desk, &["--context-tokens", "9000"], columns, 20);
        terminal.enter("go").wait(|screen| line.is_match(screen));
    }
}

#[test]
fn a_suspension_in_mid_stream_leaves_nothing_behind() {
    let (mut desk, gate) = (Desk::new(), Gate::closed());
    let first = chunk(json!({"content": "First.\n\nSecond"}), None);
    let rest = chunk(json!({"content": " and last."}), Some("stop"));
    let _model = desk.script([Response::events(first + &rest).behind(&gate)]);
    desk.set("PS1", "shell>").set("HOBNOB", desk::BINARY);
    let mut terminal = Terminal::running("bash", &desk, &["--norc", "-i"], 80, 40);
    gate.let_through(1);
    terminal
        .answer("shell>", "$HOBNOB -q")
        .enter("go")
        .shows("Second")
        .press("\x1a");
    terminal.answer("shell>", "fg").shows("Second");
    gate.open();
    let screen = terminal.shows("Second and last.").at_prompt().screen();
    assert_eq!(screen.matches("Second").count(), 1, "{screen}");
    assert!(
        screen.contains("Stopped") && screen.contains("shell>fg") && !screen.contains(" s ·"),
        "{screen}"
    );
    terminal
        .press("\x1a")
        .answer("shell>", "fg")
        .enter("/help")
        .shows("/exit");
}

#[test]
fn a_message_that_is_taken_back_stops_no_call() {
    let (mut desk, gate) = (Desk::with_server(json!({})), Gate::closed());
    let calls = call(&[("echo", json!({"after": "go"})), ("erase", json!({}))]);
    let _model = desk.script([calls.behind(&gate), say("Fine.")]);
    let mut terminal = Terminal::open(&desk, &["--yes"]);
    terminal
        .enter("start")
        .shows("Waiting")
        .press("wait\r")
        .shows("queued: wait");
    gate.let_through(100);
    terminal
        .shows("Running echo")
        .press("\x1b[A")
        .shows("› wait");
    desk.release("go");
    terminal.shows("Fine.");
    assert_eq!(desk.called(), ["echo", "erase"]);
}

#[test]
fn a_message_behind_a_command_says_that_it_waits() {
    let (_desk, _model, mut terminal) = during_a_call(&[say("Fine.")]);
    terminal.press("/clear\r").shows("queued: /clear");
    terminal.press("next\r").shows("waits for the turn to end");
}
