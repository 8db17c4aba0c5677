//! A reply that breaks off is asked for again.

use crate::support::*;

/// It has text and a whole call, and no end.
fn broken() -> Response {
    let function = json!({"name": "erase", "arguments": "{}"});
    let call = json!({"tool_calls": [{"index": 0, "id": "c", "function": function}]});
    Response::events(
        chunk(json!({"content": "The tide was\n\n"}), None)
            + &chunk(json!({"reasoning": "Hm."}), None)
            + &chunk(call, None),
    )
}

#[test]
fn none_of_it_is_run_or_reaches_a_pipe() {
    for (arguments, input) in [(&["ask", "--yes", "go"][..], ""), (&["--yes"], "go\n")] {
        let mut desk = Desk::with_server(json!({}));
        let gate = Gate::closed();
        let model = desk.script([broken().behind(&gate), say("The tide is out.")]);
        // The text has long been there to paint when the stream ends.
        gate.let_through(1);
        std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            gate.let_through(10);
        });
        let run = desk.pipe(arguments, input).exits(0).says("cut off");
        assert_eq!(run.out, "The tide is out.\n");
        assert_eq!(model.posts()[0].body, model.posts()[1].body);
        assert!(desk.called().is_empty());
    }
}

#[test]
fn a_json_stream_retracts_its_text() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([broken(), say("Out.")]);
    has(
        &desk.ok(&["ask", "--json", "go"]),
        r#"{"type":"retract","text":"The tide was\n\n","cause":"broken_off"}"#,
    );
}

#[test]
fn what_it_has_cost_counts_against_the_budget() {
    let mut desk = Desk::with_server(json!({}));
    let mut reply = broken();
    reply.body += "data: {\"choices\": [], \"usage\": {\"prompt_tokens\": 9, \"cost\": 2}}\n\n";
    let model = desk.script([reply]);
    desk.run(&["ask", "--max-cost", "1", "go"])
        .exits(4)
        .says("has cost $2");
    assert_eq!(model.posts().len(), 1);
}
