//! A day at the prompt: steering, approvals, pasting, and coming back.

use crate::support::*;
use crate::terminal::APPROVAL;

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

#[test]
fn a_paste_without_brackets_is_one_message() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    Terminal::open(&desk, &[])
        .at_prompt()
        .press("one\r\n\r\ntwo\r\tthree")
        .answer("three", "")
        .shows("Hi.");
    assert_eq!(model.contents("user"), ["one\n\ntwo\n\tthree"]);
}

#[test]
fn a_long_paste_without_brackets_is_whole_and_is_not_drawn_for_each_line() {
    let lines: Vec<String> = (0..1_000)
        .map(|number| format!("línea\t{number}"))
        .collect();
    for line_break in ["\r", "\r\n", "\n"] {
        let mut desk = Desk::new();
        let model = desk.script([say("Hi.")]);
        let paste = lines.join(line_break);
        let mut terminal = Terminal::open(&desk, &[]);
        terminal
            .at_prompt()
            .press(&paste)
            .answer("999", "")
            .shows("Hi.");
        let sent = &model.contents("user")[0];
        assert_eq!(sent.lines().count(), lines.len());
        for (sent, pasted) in sent.lines().zip(&lines) {
            assert_eq!(sent, pasted);
        }
        // Drawing it for each line would write 500 times its size.
        assert!(terminal.bytes().len() < 300 * paste.len());
    }
}

#[test]
fn a_message_can_be_written_in_an_editor() {
    let mut desk = Desk::new();
    let model = desk
        .set("EDITOR", "sh -c 'echo more >> \"$0\"'")
        .script([say("One."), say("Two.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .at_prompt()
        .press("some \x18\x05")
        .shows("One.")
        .enter("/edit")
        .shows("Two.");
    assert_eq!(model.contents("user"), ["some more", "more"]);
}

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
        .shows("2 calls are waiting")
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
fn the_screens_of_a_working_turn() {
    let edit =
        json!({"name": "edit_file", "inputSchema": {}, "annotations": {"destructiveHint": true}});
    let change = json!({"oldText": "tea\nkitchen tap\nrice", "newText": "tea\nbathroom tap\nrice"});
    for width in [40, 100] {
        let mut desk = Desk::with_server(json!({"tools": [edit]}));
        let _model = desk.script([
            call(&[
                ("big", json!({"n": 12})),
                ("edit_file", json!({"path": "todo.md", "edits": [change]})),
                ("erase", json!({"text": "old\nnotes"})),
            ]),
            say("Done:\n\n```sh\nls\n```\n\n| File | State |\n|-|-|\n| `todo.md` | **new** |"),
        ]);
        desk.write("prompts/system.md", "Be brief.");
        let mut terminal = Terminal::sized(&desk, &[], width, 90);
        terminal
            .enter("/tools")
            .shows("asks first")
            .at_prompt()
            .press("\x0c")
            .wait(|screen| screen == "You:");
        terminal
            .enter("tidy up")
            .answer(APPROVAL, "y")
            .shows("│ notes")
            .answer(APPROVAL, "keep them");
        terminal
            .shows("State")
            .enter("/show 3")
            .enter("/context")
            .shows("That is about")
            .at_prompt();
        insta::assert_snapshot!(format!("working_turn_{width}"), terminal.screen());
        has(&terminal.bytes(), "\x1b[1mnew");
    }
}

#[test]
fn the_spinner_says_when_a_call_is_being_written() {
    let (mut desk, gate) = (Desk::with_server(json!({})), Gate::closed());
    let _model = desk.script([call(&[("echo", json!({}))]).behind(&gate)]);
    gate.let_through(1);
    Terminal::open(&desk, &[])
        .enter("go")
        .shows("writing a call: 2 ");
}

#[test]
fn a_chat_is_picked_by_its_title_and_keeps_its_model() {
    let mut desk = Desk::new();
    let model = desk.script([say("Teal it is."), say("Other."), say("Still teal.")]);
    desk.pipe(&["--model", "chosen"], "Pick one\n/title Ada's \"colours\n")
        .exits(0);
    desk.pipe(&[], "Something else\n").exits(0);
    let mut terminal = Terminal::open(&desk, &["--resume"]);
    terminal
        .shows("work/ Ada's \"colours")
        .press("colo\r")
        .shows("You: Pick one\nTeal it is.");
    terminal.enter("And now?").shows("Still teal.");
    assert_eq!(model.last()["model"], "chosen");
}

#[test]
fn continuing_a_chat_passes_over_a_later_script() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.pipe(&[], "chat\n").exits(0);
    desk.ok(&["ask", "script"]);
    desk.pipe(&["--continue"], "more\n").exits(0);
    assert_eq!(model.contents("user"), ["chat", "more"]);
}

#[test]
fn a_search_shows_where_its_words_stand() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Try the \"Émile\" blend.")]);
    desk.ok(&["ask", "Which tea?"]);
    has(
        &desk.ok(&["history", "\"émile\""]),
        "Which tea? · Try the \"Émile\" blend.",
    );
    assert_eq!(desk.ok(&["history", "assistant", "--json"]), "[]\n");
}

#[test]
fn commands_take_their_arguments() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.pipe(
        &[],
        "1\n2\n3\n/undo 2\n/reasoning high\n/retry other\n/compact the names\n",
    )
    .exits(0);
    let retried = &model.requests()[3];
    assert_eq!(
        [
            &retried["model"],
            &retried["reasoning_effort"],
            &retried["messages"][1]["content"]
        ],
        ["other", "high", "1"]
    );
    has(&model.contents("user")[0], "keep this: the names");
}

#[test]
fn an_answer_is_copied_and_a_transcript_overwrites_nothing() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Run:\n```sh\nls\n```")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("how?")
        .shows("ls")
        .enter("/copy code")
        .enter("/save t.md")
        .enter("/save t.md")
        .shows("cannot make");
    has(&terminal.bytes(), "\x1b]52;c;bHMK\x07");
    assert_eq!(
        desk.read("t.md"),
        "## You\n\nhow?\n\n## Assistant\n\nRun:\n```sh\nls\n```\n"
    );
}

#[test]
fn usage_adds_up_what_the_endpoint_charges() {
    let mut desk = Desk::new();
    let usage =
        json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5, "cost": 0.25}});
    let paid = Response::events(
        chunk(json!({"content": "Hi."}), Some("stop"))
            + &format!("data: {usage}\n\ndata: [DONE]\n\n"),
    );
    let _model = desk.script([paid.clone(), paid, say("Hi.")]);
    let out = desk
        .pipe(&[], "1\n2\n/model other\n3\n/usage\n")
        .exits(0)
        .out;
    has(
        &out,
        "m: 2 requests, 18 tokens in (0 cached), 10 out; $0.5000\n",
    );
    has(&out, "other: 1 request, no tokens reported; cost unknown\n");
}

#[test]
fn a_large_attachment_can_be_stopped() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("big.txt", "word ".repeat(2000));
    let mut terminal = Terminal::open(&desk, &["--context-tokens", "5000"]);
    terminal
        .enter("see @big.txt")
        .shows("% of the window")
        .answer("[N]o:", "n")
        .wait(|screen| screen.ends_with("You: see @big.txt"));
    assert!(model.posts().is_empty());
}

#[test]
fn a_mention_that_attaches_nothing_is_said_only_if_it_looks_like_a_path() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Hi.")]);
    desk.write("data/prices.csv", "");
    let run = desk
        .pipe(
            &[],
            "/etc/hosts @data/price.csv, @data and @ada or @types/node\n",
        )
        .exits(0);
    lacks(
        &run.says("@data/price.csv names no file")
            .says("@data is a folder")
            .err
            .replace("@data", ""),
        "@",
    );
}

#[test]
fn a_folders_rules_are_used_once_it_is_trusted() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("AGENTS.md", "Never touch recipes.");
    desk.write("../home/hobnob/AGENTS.md", "Use metres.");
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .shows("AGENTS.md")
        .answer("[N]o:", "n")
        .enter("one")
        .shows("Hi.");
    lacks(&model.contents("system")[0], "recipes");
    has(&model.contents("system")[0], "Use metres.");
    has(
        &model.contents("system")[0],
        &desk.folder.canonicalize().unwrap().display().to_string(),
    );
    terminal
        .enter("/trust")
        .answer("[N]o:", "y")
        .enter("two")
        .at_prompt();
    has(&model.contents("system")[0], "Never touch recipes.");
    desk.ok(&[
        "ask",
        "--system",
        &desk.write("own.md", "Only this."),
        "three",
    ]);
    assert_eq!(model.contents("system"), ["Only this."]);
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
