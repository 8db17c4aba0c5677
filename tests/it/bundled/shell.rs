//! `hobnob serve shell`, and the user's own commands at the prompt.

use super::desk_with;
use crate::support::*;

/// It starts a process that leaves the group and ignores SIGTERM, and writes its id to `pid`.
const STUBBORN: &str =
    "set -m; sh -c 'trap \"\" TERM; echo $$ > pid; exec sleep 100' & until [ -s pid ]; do :; done";

fn running(desk: &Desk, command: &str, timeout: f64) -> desk::Run {
    let arguments = json!({"command": command, "timeout": timeout});
    desk.run(&["call", "run_command", "--args", &arguments.to_string()])
}

fn has_ended(desk: &Desk) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", desk.read("pid").trim()));
    stat.ok().is_none_or(|stat| stat.contains(") Z"))
}

#[test]
fn a_command_gets_no_input_and_no_keys_and_its_output_is_bounded() {
    let mut desk = Desk::new();
    let mut entry = bundled(&["shell"]);
    entry["env"] =
        json!({"SHOP_TOKEN": "short", "DB": "postgres://a:s3cr3t-w0rd@db/x", "COLOUR": "teal"});
    desk.servers(json!({"s": entry}));
    desk.ok(&["check", "--strict"]);
    let out = running(
        &desk,
        "cat; echo $SHOP_TOKEN$DB$OPENAI_API_KEY$COLOUR; echo oops >&2; exit 7",
        60.0,
    );
    assert_eq!(
        out.exits(1).out,
        "Exit status 7.\n[stdout]\nteal\n[stderr]\noops\n"
    );
    let out = running(&desk, "seq 500000", 60.0).exits(0).out;
    assert!(out.len() < 22_000 && out.contains("left out here") && out.ends_with("\n500000\n"));
    desk.run(&["serve", "shell", "--http", "0"])
        .exits(1)
        .says("needs a bearer token");
}

#[test]
fn nothing_is_left_running_after_an_exit_or_a_timeout() {
    let desk = desk_with(&["shell"]);
    has(
        &running(&desk, STUBBORN, 60.0).exits(0).out,
        "background was ended",
    );
    assert!(eventually(|| has_ended(&desk)));
    let out = running(
        &desk,
        &format!("rm pid; {STUBBORN}; echo so far; wait"),
        2.0,
    )
    .exits(1)
    .out;
    has(
        &out,
        "timed out after 2 s, and was stopped.\n[stdout]\nso far",
    );
    assert!(eventually(|| has_ended(&desk)));
}

#[test]
fn a_cancel_gives_the_model_what_was_printed() {
    let mut desk = desk_with(&["shell"]);
    let command = format!("{STUBBORN}; echo step $((6 * 7)); wait");
    let model = desk.script([
        call(&[("run_command", json!({"command": command}))]),
        say("Fine."),
    ]);
    let mut terminal = Terminal::open(&desk, &["--yes"]);
    terminal
        .enter("Go.")
        .shows("step 42")
        .press("\x03")
        .shows("Cancelled.");
    terminal.enter("And?").shows("Fine.");
    has(&model.contents("tool")[0], "had reported:\nstep 42");
    assert!(eventually(|| has_ended(&desk)));
}

#[test]
fn my_own_command_goes_with_my_next_message_and_never_runs_from_a_pipe() {
    let mut desk = Desk::new();
    let model = desk.script([say("Fine."), say("Again."), say("Piped.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("!echo $((6 * 7))nd $OPENAI_API_KEY; false")
        .shows("42nd")
        .shows("Exit status 1.");
    assert!(model.posts().is_empty());
    terminal
        .enter("Why?")
        .shows("Fine.")
        .enter("!!important")
        .shows("Again.");
    let messages = model.contents("user");
    has(&messages[0], "42nd [masked]\nExit status 1.");
    assert_eq!(messages[1], "!important");
    desk.pipe(&[], "!touch piped\n").exits(0);
    assert!(!desk.folder.join("piped").exists());
}
