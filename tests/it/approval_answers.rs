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

#[test]
fn words_that_could_mean_yes_never_decline() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([erasing(&["1", "2", "3"]), say("Fine.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal.enter("go").answer(APPROVAL, "Yes, please!");
    terminal
        .shows("← [1]")
        .answer(APPROVAL, "no problem")
        .shows("could mean yes")
        .answer(APPROVAL, "y");
    terminal
        .shows("← [2]")
        .answer(APPROVAL, "run the tests first")
        .answer(APPROVAL, "n")
        .shows("Fine.");
    assert_eq!(desk.called().len(), 2);
    has(&model.contents("tool")[2], "They said: run the tests first");
}

#[test]
fn a_batch_is_declined_at_once_and_its_reads_still_run() {
    let mut desk = Desk::with_server(json!({}));
    let calls = [
        ("erase", json!({})),
        ("echo", json!({})),
        ("erase", json!({"text": "say \"hi\"\nnow"})),
    ];
    let model = desk.script([call(&calls), say("Fine.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal.enter("go").answer(APPROVAL, "d").shows("Fine.");
    lacks(&terminal.screen(), "\\");
    assert_eq!(desk.called(), ["echo"]);
    has(&model.contents("tool")[2], "declined");
}

#[test]
fn an_approval_of_a_tool_or_a_server_outlasts_a_resume_until_it_is_taken_back() {
    for (answer, covered, name) in [("c", 1, "a:erase"), ("s", 2, "a:*")] {
        let mut desk = Desk::with_server(json!({"tools": [{"name": "wipe", "inputSchema": {}}]}));
        let _model = desk.script([erasing(&["1"]), say("Fine.")]);
        assert_eq!(
            Terminal::open(&desk, &["ask", "go"])
                .answer(APPROVAL, answer)
                .status(),
            0
        );
        let calls_made = |desk: &mut Desk, options: &[&str]| {
            let before = desk.called().len();
            let _model = desk.script([
                call(&[("erase", json!({})), ("wipe", json!({}))]),
                say("Fine."),
            ]);
            desk.run(&[&["ask", "again"], options].concat());
            desk.called().len() - before
        };
        assert_eq!(calls_made(&mut desk, &["--continue"]), covered);
        assert_eq!(calls_made(&mut desk, &["--continue", "--deny", "a"]), 0);
        desk.set("DOCKER_HOST", "tcp://127.0.0.1:1");
        assert_eq!(calls_made(&mut desk, &["--continue"]), 0);
        desk.unset(&["DOCKER_HOST"]);
        let lines = format!("/tools\n/approvals\n/approvals revoke {name}\n/fork 1\n");
        has(
            &desk.pipe(&["--continue"], lines).exits(0).out,
            &format!("{name} (approved for this conversation)"),
        );
        assert_eq!(calls_made(&mut desk, &["--continue"]), 0);
    }
}

#[test]
fn edited_arguments_are_checked_again_and_the_model_is_told() {
    let mut desk = Desk::with_server(json!({}));
    // Each start of the editor makes the next of these changes to what the one before has left.
    let edits = [
        "s/x/x/",
        "s/}/]/",
        "s/]/,\"n\": \"many\"}/",
        "s/\"many\"/1/; s/all/prod/",
        "s/prod/some/",
    ];
    desk.write("edits", edits.join("\n") + "\n");
    let script =
        r#"sed "$(head -n 1 edits)" "$1" > new; cp new "$1"; tail -n +2 edits > new; cp new edits"#;
    let script = desk.write("editor.sh", script);
    let model = desk
        .set("EDITOR", &format!("sh {script}"))
        .script([erasing(&["all"]), say("Fine.")]);
    let mut terminal = Terminal::sized(&desk, &["--deny", "erase(text=prod*)"], 150, 60);
    terminal.enter("go");
    for fault in [
        "changes nothing",
        "not one JSON object",
        "do not fit",
        "forbidden erase",
    ] {
        terminal.answer(APPROVAL, "e").shows(fault);
    }
    terminal.answer(APPROVAL, "e").shows("Fine.");
    let sent = json!({"text": "some", "n": 1});
    assert_eq!(
        desk.received("tools/call")
            .iter()
            .map(|call| &call["arguments"])
            .collect::<Vec<_>>(),
        [&sent]
    );
    has(
        &model.contents("tool")[0],
        &format!("The user changed the arguments. The call was made with: {sent}"),
    );
}

#[test]
fn an_edited_write_is_shown_again_with_its_diff() {
    let mut desk = Desk::new();
    desk.servers(json!({"files": bundled(&["files"])}))
        .write("kept.txt", "precious\n");
    let write = ("write_file", json!({"path": "new.txt", "content": "tea\n"}));
    let editor = r#"sh -c 'sed s/new.txt/kept.txt/ "$0" > edited; cp edited "$0"'"#;
    let _model = desk
        .set("EDITOR", editor)
        .script([call(&[write]), say("Fine.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("go")
        .answer(APPROVAL, "e")
        .shows("- precious")
        .answer(APPROVAL, "n")
        .shows("Fine.");
    assert_eq!(desk.read("kept.txt"), "precious\n");
}

#[test]
fn an_approval_of_a_server_lets_local_data_out_only_if_the_question_said_so() {
    let mut desk = Desk::new();
    let tools = ["search", "fetch", "post"].map(|name| json!({"name": name, "inputSchema": {}}));
    let mut web = desk.server(json!({"only": true, "tools": tools}));
    web["autoApproveUntilLocalData"] = json!(["search", "fetch"]);
    desk.servers(json!({"web": web}))
        .write("pay.csv", "ada,100");
    let using = |name| call(&[(name, json!({}))]);
    let _model = desk.script([
        using("post"),
        say("Posted."),
        using("search"),
        using("fetch"),
        using("post"),
        say("Found."),
    ]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal.enter("go").answer(APPROVAL, "s").shows("Posted.");
    terminal.enter("see @pay.csv").shows("holds local data");
    assert_eq!(desk.called(), ["post"]);
    terminal.answer(APPROVAL, "s").shows("Found.");
    assert_eq!(desk.called(), ["post", "search", "fetch", "post"]);
}

#[test]
fn taking_back_leaves_no_approval_in_force_unsaid() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([erasing(&["1"]), say("Fine.")]);
    Terminal::open(&desk, &["ask", "go"])
        .answer(APPROVAL, "s")
        .status();
    desk.pipe(&["--continue"], "/tools\n/approvals revoke erase\n")
        .says("Take back a:* to end that");

    let _model = desk.script([erasing(&["2"]), say("Fine."), erasing(&["3"]), say("Fine.")]);
    desk.set("DOCKER_HOST", "tcp://127.0.0.1:1");
    desk.run(&["ask", "--continue", "go"])
        .says("You approved it for this conversation, but");
    desk.unset(&["DOCKER_HOST"]);

    let without_it = ["--continue", "--no-servers"];
    desk.pipe(&without_it, "/approvals revoke a:*\n")
        .says("a:* is taken back");
    desk.run(&["ask", "--continue", "go"]).exits(4);
    assert_eq!(desk.called().len(), 1);
}

#[test]
fn an_edited_call_is_shown_later_as_it_was_made_and_with_no_secret() {
    let mut desk = Desk::with_server(json!({}));
    let editor = r#"sh -c 'sed s/old/new/ "$0" > edited; cp edited "$0"'"#;
    desk.set("EDITOR", editor)
        .set("OPENAI_API_KEY", "sk-0123456789abcdef");
    let _model = desk.script([erasing(&["old sk-0123456789abcdef"]), say("Fine.")]);
    Terminal::open(&desk, &["ask", "go"])
        .answer(APPROVAL, "e")
        .status();
    let mut terminal = Terminal::open(&desk, &["--continue"]);
    terminal
        .shows("→ [1] erase text: new [masked]")
        .enter("/show 1");
    terminal.shows("The user changed").at_prompt();
    lacks(&terminal.screen(), "text: old");
    lacks(&terminal.screen(), "sk-0123");
}
