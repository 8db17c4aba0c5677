//! A job ends cleanly at its limits, and can be resumed.

use crate::support::*;

/// `reply`, from an endpoint that says what it cost.
pub fn costing(dollars: f64, mut reply: Response) -> Response {
    let usage = json!({"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1, "cost": dollars}});
    reply.body = reply
        .body
        .replace("data: [DONE]", &format!("data: {usage}\n\ndata: [DONE]"));
    reply
}

fn last_event(run: &Run) -> Value {
    parse(run.out.lines().last().unwrap())
}

#[test]
fn a_job_stops_at_its_cost_and_its_last_event_resumes_it() {
    let mut desk = Desk::with_server(json!({}));
    let steps = [1, 2, 3, 4].map(|n| costing(0.4, call(&[("erase", json!({"n": n}))])));
    let model = desk.script(steps);
    let run = desk.run(&["ask", "--yes", "--json", "--max-cost", "1", "go"]);
    let last = last_event(&run.exits(4).says("has cost $1.2000"));
    assert_eq!((model.posts().len(), desk.called().len()), (3, 2));
    assert_eq!(last["incomplete"], "max_cost");
    assert_eq!(last["usage"]["input_tokens"], 27);

    let model = desk.script([say("Done.")]);
    desk.ok(&[
        "ask",
        "--resume",
        last["conversation"].as_str().unwrap(),
        "go on",
    ]);
    has(
        &model.contents("tool")[2],
        "was not run: The whole run has cost $1.2000",
    );
}

#[test]
fn a_budget_that_cannot_be_counted_stops_after_the_first_reply() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([call(&[("echo", json!({}))])]);
    let run = desk.run(&["ask", "--max-cost", "5", "go"]).exits(4);
    assert_eq!(run.says("m reports no cost and has no list price").out, "");
    assert_eq!((model.posts().len(), desk.called().len()), (1, 0));
}

#[test]
fn the_cost_counts_over_all_the_lines_of_a_piped_chat() {
    let mut desk = Desk::new();
    let model = desk.script([costing(0.6, say("Yes."))]);
    let run = desk.pipe(&["--max-cost", "1"], "one\n/clear\ntwo\nthree\n/help\n");
    assert_eq!(
        run.exits(4).says("Your message was not sent").out,
        "Yes.\nYes.\n"
    );
    assert_eq!(model.posts().len(), 2);
}

#[test]
fn the_time_limit_cancels_a_call_that_hangs() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([call(&[("hang", json!({}))]), say("Done.")]);
    let run = desk.run(&["ask", "--json", "--max-time", "3", "go"]);
    assert_eq!(last_event(&run.exits(4))["incomplete"], "max_time");
    assert!(eventually(|| desk
        .received("notifications/cancelled")
        .len()
        == 1));
    desk.ok(&["ask", "--continue", "go on"]);
    has(
        &model.contents("tool")[0],
        "limit of 3 s. The outcome of this call is unknown",
    );
}

#[test]
fn an_error_names_the_conversation_only_if_there_is_one_to_resume() {
    let mut desk = Desk::new();
    let _model = desk.script([refuse(400, "no")]);
    let id = &last_event(&desk.run(&["ask", "--json", "go"]).exits(1))["conversation"];
    assert_eq!(
        desk.conversations()[0].file_stem().unwrap().to_str(),
        id.as_str()
    );
    let unsaved = desk.run(&["ask", "--json", "--no-save", "go"]).exits(1);
    assert!(last_event(&unsaved)["conversation"].is_null());
}

#[cfg(unix)]
#[test]
fn a_terminal_asks_at_each_step_limit() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([1, 2, 3, 4, 5].map(|n| call(&[("echo", json!({"n": n}))])));
    let mut terminal = Terminal::open(&desk, &["--max-steps", "2"]);
    terminal.enter("go").shows("after 2 requests. Go on?");
    terminal
        .answer("[N]o:", "y")
        .shows("after 4 requests. Go on?");
    terminal
        .answer("[N]o:", "n")
        .shows("--max-steps raises")
        .at_prompt();
    assert_eq!(model.posts().len(), 4);
}
