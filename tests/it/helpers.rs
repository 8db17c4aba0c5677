//! `delegate`: a child session with a window of its own, whose answer alone comes back.

use std::time::Duration;

use itertools::Itertools;

use crate::budgets::costing;
use crate::support::*;

/// A model that delegates each of `tasks`. As a helper, it replies by its task and the number of its replies so far.
pub fn delegating(
    tasks: Vec<Value>,
    helper: impl Fn(&str, usize) -> Response + Send + Sync + 'static,
) -> Model {
    Model::answering(move |request| {
        let messages = request["messages"].as_array().unwrap();
        let first = messages[1]["content"].as_str().unwrap();
        if first.contains("You are a helper") {
            let replies = messages.iter().filter(|one| one["role"] == "assistant");
            return helper(first.lines().next().unwrap(), replies.count());
        }
        match messages.last().unwrap()["role"] == "user" {
            true => call(
                &tasks
                    .iter()
                    .map(|task| ("delegate", task.clone()))
                    .collect_vec(),
            ),
            false => say("All done."),
        }
    })
}

fn tasks(all: &[&str]) -> Vec<Value> {
    all.iter().map(|task| json!({"task": task})).collect()
}

/// Each helper calls the tool that its task starts with, and then answers.
fn obeying(desk: &mut Desk, all: &[&str]) -> Model {
    desk.talk_to(delegating(tasks(all), |task, replies| match replies {
        0 => call(&[(
            task.split(' ').next().unwrap(),
            json!({"text": format!("BULK of {task}")}),
        )]),
        _ => costing(0.25, say(&format!("Did {task}."))),
    }))
}

#[test]
fn only_the_answers_come_back_and_all_the_work_is_on_record() {
    let mut desk = Desk::with_server(json!({}));
    let model = obeying(&mut desk, &["echo a", "echo b"]);
    let run = desk
        .pipe(&["--delegate", "always"], "go\n/usage\n/trace\n")
        .exits(0);
    assert_eq!(model.contents("tool"), ["Did echo a.", "Did echo b."]);
    lacks(&model.last().to_string(), "BULK");
    let requests = model.requests();
    assert!(
        offered(&requests[0]).contains(&"delegate") && !offered(&requests[1]).contains(&"delegate")
    );
    has(&run.err, "↳ Helper 2: echo text: BULK of echo b");
    has(&run.out, "m: 6 requests, 18 tokens in");
    let calls = run
        .out
        .lines()
        .filter_map(|line| line.split_once("s  ")?.1.split_once(" on "));
    assert_eq!(
        calls.map(|(what, _)| what).collect_vec(),
        [
            "Call delegate",
            "↳ Helper 1: Call echo",
            "Call delegate",
            "↳ Helper 2: Call echo"
        ]
    );
    has(&desk.pipe(&["--continue"], "/usage\n").out, "m: 6 requests");
    assert_eq!(desk.conversations().len(), 1);
    desk.write("job.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    has(
        &desk.ok(&["replay", "job.jsonl"]),
        "Replayed 2 calls: 0 differences",
    );
}

#[test]
fn helpers_run_together_and_may_use_the_same_ids() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.talk_to(delegating(tasks(&["first", "second"]), |task, replies| {
        let (name, arguments) = match (task, replies) {
            ("first", 0) => ("echo", json!({"after": "echo"})),
            (_, 0) => ("echo", json!({})),
            _ => return say("Done."),
        };
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let call = json!({"tool_calls": [{"index": 0, "id": "same", "function": function}]});
        Response::events(chunk(call, Some("tool_calls")))
    }));
    desk.ok(&["ask", "--delegate", "always", "go"]);
    desk.write("job.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    has(
        &desk.ok(&["replay", "job.jsonl"]),
        "Replayed 2 calls: 0 differences",
    );
}

#[test]
fn a_helper_has_the_policy_and_cannot_delegate_or_attach() {
    let mut desk = Desk::with_server(json!({}));
    desk.write("private.txt", "PRIVATE");
    let model = obeying(
        &mut desk,
        &["erase it", "echo @private.txt", "delegate more"],
    );
    let run = desk.run(&[
        "ask",
        "--json",
        "--deny",
        "echo",
        "--delegate",
        "always",
        "go",
    ]);
    let run = run.exits(4).says("Helper 1: erase needs approval");
    assert!(desk.called().is_empty());
    let sent = json!(model.requests()).to_string();
    has(&sent, "no tool named delegate");
    lacks(&sent, "PRIVATE");
    let events = run.out.lines().map(parse).collect_vec();
    let of_type = |name: &'static str| events.iter().filter(move |event| event["type"] == name);
    assert_eq!(
        of_type("text").map(|one| &one["text"]).collect_vec(),
        ["All done."]
    );
    assert_eq!(
        of_type("helper")
            .filter(|one| one["event"]["type"] == "answer")
            .count(),
        3
    );
}

#[test]
fn the_tool_is_offered_only_once_it_is_of_use() {
    for (when, is_offered) in [("auto", [false, true]), ("never", [false, false])] {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([call(&[("big", json!({"n": 100_000}))]), say("Long.")]);
        desk.ok(&["ask", "--delegate", when, "go"]);
        let has_it = |request: &Value| offered(request).contains(&"delegate");
        assert_eq!(
            model.requests().iter().map(has_it).collect_vec(),
            is_offered
        );
    }
}

#[test]
fn what_a_helper_has_read_or_changed_counts_for_its_parent() {
    let mut desk = Desk::with_server(json!({}));
    let _model = obeying(&mut desk, &["erase it"]);
    let run = desk.pipe(&["--yes", "--delegate", "always"], "go\n/undo\n");
    run.exits(0).says("remains in effect: erase");
    let log = desk.ok(&["trace", "--format", "jsonl"]);
    has(
        &log,
        r#"{"type":"local_data","source":{"server":"a"},"helper":"#,
    );

    // The guard of another server now asks, although the parent has seen only the helper's answer.
    let mut guarded =
        desk.server(json!({"only": true, "tools": [{"name": "post", "inputSchema": {}}]}));
    guarded["autoApproveUntilLocalData"] = json!(["post"]);
    desk.servers(json!({"b": guarded}));
    let _model = desk.script([call(&[("post", json!({}))]), say("No.")]);
    desk.run(&["ask", "--continue", "go"])
        .exits(4)
        .says("holds local data");
}

#[test]
fn helpers_share_the_budget() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::answering(|request| {
        let calls = match offered(request).contains(&"delegate") {
            true => vec![
                ("delegate", json!({"task": "a"})),
                ("delegate", json!({"task": "b"})),
            ],
            false => vec![("echo", json!({"n": request.to_string().len()}))],
        };
        costing(0.125, call(&calls))
    }));
    desk.run(&["ask", "--delegate", "always", "--max-cost", "1", "go"])
        .exits(4);
    // The other helper's request may be under way when the budget ends.
    assert!((8..=9).contains(&model.posts().len()));
}

/// Each helper makes three changes, and never repeats one that it has asked for.
fn workers(desk: &mut Desk, all: &[&str]) -> Model {
    desk.talk_to(delegating(tasks(all), |task, replies| {
        std::thread::sleep(Duration::from_millis(2));
        match replies {
            0..3 => call(&[("erase", json!({"text": task, "n": replies}))]),
            _ => say("Done."),
        }
    }))
}

#[test]
fn a_job_that_is_killed_at_any_moment_resumes_with_no_change_made_twice() {
    const TASKS: [&str; 3] = ["a", "b", "c"];
    const ARGUMENTS: [&str; 5] = ["ask", "--yes", "--delegate", "always", "go"];
    let length_of_log = |desk: &Desk| {
        let logs = desk.conversations().into_iter();
        logs.map(|log| {
            std::fs::read_to_string(log)
                .unwrap_or_default()
                .lines()
                .count()
        })
        .sum::<usize>()
    };
    let mut whole = Desk::with_server(json!({}));
    let _model = workers(&mut whole, &TASKS);
    whole.ok(&ARGUMENTS);
    for moment in 1..=30 {
        let mut desk = Desk::with_server(json!({}));
        let _model = workers(&mut desk, &TASKS);
        let mut running = desk.start(&ARGUMENTS);
        drop(running.0.stdin.take());
        let lines = length_of_log(&whole) * moment / 31;
        assert!(eventually(|| length_of_log(&desk) >= lines));
        drop(running);

        // This parent hands out again only the tasks that it has no answer to.
        let history = parse(&desk.pipe(&["--continue"], "/messages\n").exits(0).out);
        let results = history
            .as_array()
            .unwrap()
            .iter()
            .filter(|one| one["role"] == "tool");
        let done = results.map(|one| one["content"] == "Done.").collect_vec();
        let open = TASKS.into_iter().enumerate();
        let open = open
            .filter(|(n, _)| done.get(*n) != Some(&true))
            .map(|(_, task)| task)
            .collect_vec();
        if !open.is_empty() {
            let _model = workers(&mut desk, &open);
            assert_eq!(
                desk.ok(&[&ARGUMENTS[..], &["--continue"]].concat()),
                "All done.\n"
            );
        }
        let made = desk.received("tools/call");
        let made = made
            .iter()
            .map(|call| call["arguments"].to_string())
            .collect_vec();
        // A call of each helper may have been recorded, and not yet sent.
        assert!(
            made.iter().all_unique() && made.len() >= 6,
            "{moment}: {made:?}"
        );
    }
}

#[cfg(unix)]
#[test]
fn a_question_says_whose_it_is_and_one_answer_can_settle_all() {
    let mut desk = Desk::with_server(json!({}));
    let _model = obeying(&mut desk, &["erase a", "erase b", "erase c"]);
    let mut terminal = Terminal::open(&desk, &["--delegate", "always"]);
    terminal.enter("go").shows(" asks. Its task: erase ");
    terminal
        .answer(APPROVAL, "c")
        .shows("All done.")
        .at_prompt();
    assert_eq!(desk.called().len(), 3);
    assert_eq!(terminal.screen().matches(APPROVAL).count(), 1);
}

#[cfg(unix)]
#[test]
fn each_helper_has_a_live_row_and_is_cancelled_with_the_turn() {
    let mut desk = Desk::with_server(json!({}));
    let _model = obeying(&mut desk, &["hang a", "hang b"]);
    let mut terminal = Terminal::open(&desk, &["--delegate", "always"]);
    let rows = "  Helper 1 · 1 call · Running hang\n  Helper 2 · 1 call · Running hang";
    terminal
        .enter("go")
        .shows(rows)
        .press("\x03")
        .shows("Cancelled.")
        .at_prompt();
    lacks(&terminal.screen(), "Running hang");
    assert!(eventually(|| desk
        .received("notifications/cancelled")
        .len()
        == 2));
    terminal.enter("/show").shows("Nothing has been changed.");
}

#[test]
fn a_stopped_script_or_helper_is_reported_with_the_changes_that_it_made() {
    let code = "await tools.erase({n: 1}); await new Promise((go) => setTimeout(go, 100000))";
    let script = move || call(&[("run_script", json!({"code": code}))]);
    for is_delegated in [false, true] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.talk_to(match is_delegated {
            true => delegating(tasks(&["a"]), move |_, _| script()),
            false => Model::script([script()]),
        });
        let mut running = desk.start(&["ask", "--yes", "go"]);
        drop(running.0.stdin.take());
        let has_result = |log: &std::path::PathBuf| {
            std::fs::read_to_string(log)
                .unwrap()
                .contains(r#"{"type":"result""#)
        };
        assert!(eventually(|| desk.conversations().iter().any(has_result)));
        drop(running);
        let model = desk.script([say("Fine.")]);
        desk.ok(&["ask", "--continue", "go on"]);
        has(&model.contents("tool")[0], r#"erase {"n":1} (done)"#);
        assert_eq!(offered(&model.last()).contains(&"delegate"), is_delegated);
    }
}

fn endless_eraser(desk: &mut Desk) -> Model {
    desk.talk_to(delegating(tasks(&["a"]), |_, replies| {
        call(&[("erase", json!({"n": replies}))])
    }))
}

#[test]
fn a_helper_that_fails_leaves_the_answer_incomplete() {
    let mut desk = Desk::with_server(json!({}));
    let _model = endless_eraser(&mut desk);
    desk.run(&["ask", "--yes", "--max-steps", "3", "go"])
        .exits(4)
        .says("A helper did not finish");
}

#[test]
fn no_call_is_made_once_a_helper_has_spent_the_budget() {
    let mut desk = Desk::with_server(json!({}));
    let calls = call(&[("delegate", json!({"task": "a"})), ("erase", json!({}))]);
    let _model = desk.script([costing(0.1, calls), costing(2.0, say("Done."))]);
    desk.run(&["ask", "--yes", "--max-cost", "1", "go"])
        .exits(4);
    assert!(desk.called().is_empty());
}

#[cfg(unix)]
#[test]
fn a_no_to_a_helpers_going_on_ends_the_turn() {
    let mut desk = Desk::with_server(json!({}));
    let model = endless_eraser(&mut desk);
    let mut terminal = Terminal::open(&desk, &["--yes", "--max-steps", "3"]);
    terminal
        .enter("go")
        .answer("[N]o:", "n")
        .shows("Cancelled.")
        .at_prompt();
    assert_eq!(model.posts().len(), 4);
}

#[cfg(unix)]
#[test]
fn a_message_reaches_the_parent_before_a_helper_changes_anything() {
    let (mut desk, gate) = (Desk::with_server(json!({})), Gate::closed());
    let erasing = call(&[("erase", json!({}))]).behind(&gate);
    let model = desk.script([
        call(&[("delegate", json!({"task": "a"}))]),
        erasing,
        say("Stopped."),
    ]);
    let mut terminal = Terminal::open(&desk, &["--yes"]);
    terminal
        .enter("go")
        .shows("Helper 1 ·")
        .press("erase nothing\r")
        .shows("queued:");
    gate.open();
    terminal.shows("Stopped.");
    assert!(desk.called().is_empty());
    assert_eq!(model.contents("user"), ["go", "erase nothing"]);
}
