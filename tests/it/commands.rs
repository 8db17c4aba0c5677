//! The commands that find, name, copy and count a chat.

use crate::support::*;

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
