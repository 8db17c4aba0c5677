//! `ask` in a script.

use crate::support::*;

const SCHEMA: &str =
    r#"{"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}"#;

#[test]
fn only_json_that_fits_the_schema_is_printed() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([
        say(r#"{"n": "three"}"#),
        say("I do not know. It would be like:\n```json\n{\"n\": 0}\n```"),
        say("```json\n{\"n\": 3}\n```"),
    ]);
    assert_eq!(
        desk.ok(&["ask", "--schema", &desk.write("s.json", SCHEMA), "Count"]),
        "{\"n\":3}\n"
    );
    let enforced: Vec<bool> = model
        .requests()
        .iter()
        .map(|request| request["response_format"].is_object())
        .collect();
    assert_eq!(enforced, [false, true, true]);
}

#[test]
fn an_answer_that_never_fits_prints_nothing() {
    let mut desk = Desk::new();
    let model = desk.script([say("No.")]);
    let run = desk
        .run(&["ask", "--schema", &desk.write("s.json", SCHEMA), "Count"])
        .exits(1);
    assert_eq!((run.out.as_str(), model.posts().len()), ("", 4));
}

#[test]
fn an_endpoint_that_refuses_the_schema_still_gets_it_in_the_question() {
    let mut desk = Desk::new();
    let has_format = |request: &Value| request["response_format"].is_object();
    let model = desk.talk_to(Model::refusing(
        has_format,
        refuse(400, "response_format is unavailable"),
        [say("{\"n\": 1}")],
    ));
    desk.ok(&["ask", "--schema", &desk.write("s.json", SCHEMA), "Count"]);
    has(&model.contents("user")[0], "\"required\":[\"n\"]");
}

#[test]
fn piped_input_alone_is_the_question_and_attaches_nothing() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("secret.txt", "hidden");
    desk.pipe(&["ask"], "see @secret.txt\n").exits(0);
    assert_eq!(model.contents("user"), ["see @secret.txt"]);
    desk.run(&["ask"]).exits(2).says("the question is empty");
}
