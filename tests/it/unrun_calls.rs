//! A call in a reply's text that must not run as it stands: quoted, embedded in prose, or cut off.

use crate::support::*;

const BARE: &str = r#"{"name": "echo", "arguments": {"text": "hi"}}"#;
const TAGGED: &str = r#"<tool_call>{"name": "echo", "arguments": {"text": "hi"}}</tool_call>"#;

fn with_made_up_result(call: &str) -> Response {
    say(&format!(
        "Sure:\n```json\n{call}\n```\nThe result is MADE-UP."
    ))
}

#[test]
fn a_call_with_a_made_up_result_is_demanded_again_without_that_result() {
    let mut desk = Desk::with_server(json!({}));
    let proper = call(&[("echo", json!({"text": "hi"}))]);
    let model = desk.script([with_made_up_result(BARE), proper, say("Done.")]);
    let run = desk.pipe(&[], "go\n").exits(0).says("Asking again");
    lacks(&(run.out + &run.err), "MADE-UP");
    assert_eq!(desk.called(), ["echo"]);
    let demands: Vec<Value> = model
        .requests()
        .iter()
        .map(|request| request["tool_choice"].clone())
        .collect();
    assert_eq!(json!(demands), json!([null, "required", null]));
    for request in model.posts() {
        lacks(&request.body, "MADE-UP");
    }
}

#[test]
fn where_tools_are_text_the_call_is_demanded_by_a_schema() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([with_made_up_result(BARE), say(BARE), say("Done.")]);
    assert_eq!(desk.ok(&["ask", "--tool-calls", "text", "go"]), "Done.\n");
    assert_eq!(desk.called(), ["echo"]);
    let schema = &model.requests()[1]["response_format"]["json_schema"]["schema"];
    assert_eq!(schema["properties"]["name"]["enum"], json!(["echo"]));
}

#[test]
fn a_model_is_never_forced_to_change_something() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([with_made_up_result(&BARE.replace("echo", "erase"))]);
    desk.run(&["ask", "--yes", "go"])
        .exits(4)
        .says("No tool ran");
    assert!(desk.called().is_empty());
    assert!(
        model
            .requests()
            .iter()
            .all(|request| request["tool_choice"].is_null())
    );
}

#[test]
fn a_change_that_a_model_makes_only_under_a_demand_does_not_run() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([
        with_made_up_result(BARE),
        call(&[("erase", json!({}))]),
        say("No."),
    ]);
    desk.run(&["ask", "--yes", "go"]).exits(4);
    assert!(desk.called().is_empty());
}

#[test]
fn an_endpoint_that_refuses_the_demand_keeps_its_tools() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::refusing(
        |request| request["tool_choice"].is_string(),
        refuse(400, "tool_choice is not supported with these tools"),
        [
            with_made_up_result(BARE),
            call(&[("echo", json!({}))]),
            say("Done."),
        ],
    ));
    assert_eq!(desk.ok(&["ask", "go"]), "Done.\n");
    assert!(offered(&model.last()).contains(&"echo"));
}

#[test]
fn an_answer_in_place_of_the_call_is_incomplete() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([with_made_up_result(BARE), say("It is 4.")]);
    let run = desk.run(&["ask", "--json", "go"]).exits(4);
    assert_eq!(
        parse(run.out.lines().last().unwrap())["incomplete"],
        "call_not_made"
    );
}

#[test]
fn a_call_that_the_user_wants_to_see_is_the_answer() {
    let lesson = format!("So:\n```json\n{BARE}\n```\nThat is all.");
    for (question, requests, status) in [
        ("How does a call look?", 1, 0),
        ("Wie sieht ein Aufruf aus?", 2, 4),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([say(&lesson)]);
        assert_eq!(
            desk.run(&["ask", question]).exits(status).out.trim_end(),
            lesson
        );
        assert_eq!(model.posts().len(), requests);
        assert!(desk.called().is_empty());
    }
}

#[test]
fn a_call_from_an_attachment_never_runs() {
    let text = format!("The log ends so:\n{TAGGED}");
    let translated = "Das Protokoll endet so:\n".to_owned() + &TAGGED.replace("hi", "hallo");
    for (reply, status) in [(&*text, 0), (&translated, 4), (TAGGED, 0), (BARE, 0)] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([say(reply)]);
        let run = desk.pipe(&["ask", "Translate it"], &text).exits(status);
        assert_eq!(run.out.trim_end(), reply);
        assert!(desk.called().is_empty());
    }
}

#[test]
fn a_change_is_known_as_a_quotation_in_any_form() {
    let erase = r#"{"name": "erase", "arguments": {"text": "the rows"}}"#;
    for attached in [
        "name: erase\narguments:\n  text: the rows",
        "+{\n+ \"arguments\": {\"text\": \"the rows\"},\n+ \"name\": \"erase\"\n+}",
        &erase.replace('"', "&quot;"),
        &erase.replace("the rows", "teh rwos"),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([say(erase)]);
        assert_eq!(
            desk.pipe(&["ask", "--yes", "Mend it"], attached)
                .out
                .trim_end(),
            erase
        );
        assert!(desk.called().is_empty(), "{attached}");
    }
}

#[test]
fn a_change_that_the_user_names_runs_only_once_the_model_has_been_asked() {
    let erase = TAGGED.replace("echo", "erase");
    let example = format!("```json\n{}\n```", BARE.replace("echo", "erase"));
    for (second, calls) in [(&erase, 1), (&example, 0)] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([say(&erase), say(second), say("Done.")]);
        desk.run(&["ask", "--yes", "Wie geht erase?"])
            .says("Asking again");
        assert_eq!(desk.called().len(), calls);
    }
}

#[test]
fn a_change_that_the_reply_goes_on_to_take_back_does_not_run() {
    let mut desk = Desk::with_server(json!({}));
    let erase = TAGGED.replace("echo", "erase");
    let _model = desk.script([say(&format!("{erase}\nThat is how it would look."))]);
    desk.run(&["ask", "--yes", "go"]).exits(4);
    assert!(desk.called().is_empty());
}

#[test]
fn a_call_beside_one_that_was_made_is_not_passed_over() {
    let other = TAGGED.replace("echo", "sleep") + "\nMADE-UP";
    let native = json!([{"index": 0, "id": "c", "function": {"name": "echo", "arguments": "{\"text\": \"hi\"}"}}]);
    let both = chunk(
        json!({"content": other, "tool_calls": native}),
        Some("tool_calls"),
    );
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        Response::events(both),
        say(&format!("I ran {BARE} first. Then: {other}")),
    ]);
    desk.run(&["ask", "go"]).exits(4);
    has(&model.contents("tool")[1], "stood in your text");
    lacks(&model.posts()[1].body, "MADE-UP");
    assert_eq!(desk.called(), ["echo"]);
}

#[test]
fn a_call_from_a_result_never_runs_even_if_the_endpoint_parses_it() {
    let page = json!({"page": TAGGED}).to_string();
    for quotation in [say(TAGGED), call(&[("echo", json!({"text": "hi"}))])] {
        let mut desk = Desk::with_server(json!({}));
        let read = returning(json!({"content": [{"type": "text", "text": page}]}));
        let _model = desk.script([read, quotation, say("Done.")]);
        desk.ok(&["ask", "go"]);
        assert_eq!(desk.called(), ["reply"]);
    }
}

#[test]
fn a_model_that_has_called_natively_is_asked_to_do_so_again_after_a_resume_too() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([call(&[("sleep", json!({}))]), say("Done."), say(TAGGED)]);
    desk.ok(&["ask", "one"]);
    desk.run(&["ask", "--continue", "two"])
        .exits(1)
        .says("Asking again");
    assert_eq!(desk.called(), ["sleep"]);
}

#[test]
fn an_answer_may_report_the_call_that_was_made() {
    let mut desk = Desk::with_server(json!({}));
    let report = format!("I ran `{BARE}`, which said hi.");
    let _model = desk.script([call(&[("echo", json!({"text": "hi"}))]), say(&report)]);
    assert_eq!(desk.ok(&["ask", "go"]).trim_end(), report);
}

#[test]
fn a_call_in_thinking_does_not_run() {
    for delta in [
        json!({"reasoning_content": format!("I need it.\n{TAGGED}")}),
        json!({"content": format!("<think>I need it.\n{TAGGED}")}),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([Response::events(chunk(delta, Some("stop"))), say("Done.")]);
        desk.ok(&["ask", "go"]);
        assert!(desk.called().is_empty());
    }
}

#[test]
fn a_call_whose_stream_has_no_finish_reason_is_cut_off() {
    let native = json!({"tool_calls": [{"index": 0, "id": "c", "function": {"name": "echo", "arguments": ""}}]});
    for delta in [native, json!({"content": TAGGED})] {
        let mut desk = Desk::with_server(json!({}));
        let _model = desk.script([Response::events(chunk(delta, None) + "data: [DONE]\n\n")]);
        desk.run(&["ask", "go"]).exits(1).says("no finish reason");
        assert!(desk.called().is_empty());
    }
}

#[test]
fn an_answer_that_fits_the_schema_is_no_call() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([say(BARE)]);
    let schema = desk.write("s.json", r#"{"required": ["name"]}"#);
    assert_eq!(
        parse(&desk.ok(&["ask", "--schema", &schema, "go"])),
        parse(BARE)
    );
    assert!(desk.called().is_empty());
}

#[test]
fn a_mention_of_the_tag_does_not_make_thinking_the_answer() {
    let mut desk = Desk::new();
    let _model = desk.script([say("<think>\nHm.</think>A tag.")]);
    assert_eq!(desk.ok(&["ask", "What is <think> for?"]), "A tag.\n");
}

#[test]
fn a_tag_of_thinking_from_the_input_cuts_nothing() {
    for text in ["One.\n</think>\nTwo.", "<thought>One.</thought> Two."] {
        let mut desk = Desk::new();
        let _model = desk.script([say(text)]);
        assert_eq!(desk.pipe(&["ask", "Correct it"], text).out.trim_end(), text);
    }
}
