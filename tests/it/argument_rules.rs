//! Rules that name a call's arguments, wherever they are given.

use crate::support::*;

fn changing(name: &str, argument: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object", "properties": {argument: {"type": "string"}}}})
}

/// A desk whose server has `save(path)` and `run(command)`, and these keys in its entry.
fn desk_with(keys: Value) -> Desk {
    let mut desk = Desk::new();
    let tools = [changing("save", "path"), changing("run", "command")];
    let mut entry = desk.server(json!({"only": true, "tools": tools}));
    for (key, value) in keys.as_object().unwrap() {
        entry[key] = value.clone();
    }
    desk.servers(json!({"a": entry}));
    desk
}

fn runs(commands: &[&str]) -> Response {
    let calls = commands
        .iter()
        .map(|line| ("run", json!({"command": line})));
    call(&calls.collect::<Vec<_>>())
}

fn sent(desk: &Desk, argument: &str) -> Vec<Value> {
    let calls = desk.received("tools/call");
    let value = |params: &Value| params["arguments"][argument].clone();
    calls.iter().map(value).collect()
}

#[test]
fn an_allow_rule_fails_closed_as_an_option_and_in_an_entry() {
    const RULE: &str = "run(command=git status*)";
    let ways = [
        (json!({}), vec!["--allow", RULE]),
        (json!({"autoApprove": [RULE]}), vec![]),
    ];
    for (keys, options) in ways {
        let mut desk = desk_with(keys);
        let commands = [
            "git status -s",
            "git status; rm x",
            "git status > x",
            "git push",
        ];
        let _model = desk.script([runs(&commands), call(&[("run", json!({}))]), say("Done.")]);
        desk.run(&[&options[..], &["ask", "Go."]].concat()).exits(4);
        assert_eq!(sent(&desk, "command"), ["git status -s"]);
    }
}

#[test]
fn a_deny_rule_holds_for_every_caller_and_leaves_the_other_calls() {
    let mut desk = desk_with(json!({}));
    let model = desk.script([runs(&["ls", "ls && sudo rm x"]), say("Done.")]);
    let deny = ["--yes", "--deny", "run(command=rm *)"];
    let run = |args: &[&str]| desk.run(&[&deny, args].concat());
    run(&["ask", "Go."]).exits(4);
    has(
        &model.contents("tool")[1],
        "forbidden run with these arguments",
    );
    run(&["call", "run", "command=rm x"]).exits(1);
    let raw = json!({"name": "run", "arguments": {"command": "rm x"}}).to_string();
    run(&["request", "tools/call", &raw]).exits(1);
    assert_eq!(sent(&desk, "command"), ["ls"]);
}

#[test]
fn a_rule_that_is_wrong_or_idle_is_named() {
    let desk = desk_with(json!({}));
    desk.run(&["--allow", "run(git status)", "tools"])
        .exits(2)
        .says("a rule names its argument");
    desk.run(&["--deny", "run(comand=rm *)", "tools"])
        .says("has no argument comand. Did you mean command?");
    desk.run(&["--deny", "run(cmd=rm *)", "call", "run", "command=rm x"])
        .exits(1);
    let mut desk = desk_with(json!({"autoApprove": ["run(command=ls"]}));
    let _model = desk.script([say("Hi.")]);
    desk.run(&["ask", "Go."])
        .exits(0)
        .says("lacks its closing bracket");
}

#[test]
fn rules_are_added_listed_and_taken_back_in_a_chat() {
    let mut desk = desk_with(json!({"autoApprove": ["save(path=out/*)"]}));
    let both = || runs(&["make test", "make clean"]);
    let _model = desk.script([both(), say("Done."), both(), say("Done.")]);
    let lines = "/allow 'run(command=make *)'\n/deny run(command=make clean)\nGo.\n/approvals\n\
        /approvals revoke run(command=make *)\nAgain.\n";
    let out = desk.pipe(&[], lines).out;
    has(&out, "run(command=make *) (allowed)");
    has(&out, "run(command=make clean) (denied)");
    has(&out, "save(path=out/*) (autoApprove of a)");
    assert_eq!(sent(&desk, "command"), ["make test"]);
}

#[cfg(unix)]
#[test]
fn an_approval_offers_the_rule_that_fits() {
    let mut desk = desk_with(json!({}));
    let commands = ["cargo test lexer", "cargo test", "cargo publish"];
    let _model = desk.script([runs(&commands), say("Done.")]);
    Terminal::open(&desk, &[])
        .enter("Go.")
        .shows("Rule: a:run(command=cargo test *)")
        .answer(APPROVAL, "r")
        .shows("Rule: a:run(command=cargo publish)")
        .answer(APPROVAL, "n")
        .shows("Done.");
    assert_eq!(sent(&desk, "command"), commands[..2]);
}
