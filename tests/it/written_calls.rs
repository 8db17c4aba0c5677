//! Calls and thinking that arrive as text, arguments that need mending, and models that go round in circles.

use crate::support::*;

const WRITTEN: &str = r#"<tool_call>{"name": "echo", "arguments": {"text": "hi"}}</tool_call>"#;

fn ending(text: &str, finish_reason: &str) -> Response {
    Response::events(chunk(json!({"content": text}), Some(finish_reason)))
}

/// A server that answers `path` with `facts`, and otherwise writes a call once it has been told how.
fn template_without_tools(path: &'static str, facts: Value) -> Model {
    Model(Http::serve(move |request| match request.url.path() {
        "/v1/chat/completions" if request.body.contains("The result of echo") => say("Done."),
        "/v1/chat/completions" if request.body.contains("<tools>") => say(WRITTEN),
        "/v1/chat/completions" => say("I have no tools."),
        asked if asked == path => Response::json(200, facts.clone()),
        _ => refuse(404, "no such path"),
    }))
}

#[test]
fn llama_cpp_behind_any_address_is_asked_whether_it_drops_tools() {
    let mut desk = Desk::with_server(json!({}));
    let facts = json!({"chat_template_caps": {"supports_tools": false}});
    let model = desk.talk_to(template_without_tools("/props", facts));
    let run = desk.pipe(&[], "one\n").exits(0);
    assert_eq!(run.out, "Done.\n");
    assert_eq!(run.err.matches("described in the system prompt").count(), 1);
    assert_eq!(
        roles(&model.last()),
        ["system", "user", "assistant", "user"]
    );
    assert!(offered(&model.last()).is_empty());
}

#[test]
fn ollama_is_asked_whether_its_model_takes_tools() {
    let mut desk = Desk::with_server(json!({"only": true, "tools": [tool("echo", json!({}))]}));
    let model = template_without_tools("/api/show", json!({"capabilities": ["completion"]}));
    assert_eq!(
        desk.set("OLLAMA_HOST", &model.0.url)
            .ok(&["ask", "-m", "ollama:m", "go"]),
        "Done.\n"
    );
    assert_eq!(model.posts().len(), 2);
}

#[test]
fn tools_that_are_refused_go_as_text() {
    let mut desk = Desk::with_server(json!({}));
    let has_tools = |request: &Value| request["tools"].is_array();
    let _model = desk.talk_to(Model::refusing(
        has_tools,
        refuse(400, "m does not support tools"),
        [say(WRITTEN), say("Done.")],
    ));
    assert_eq!(desk.ok(&["ask", "go"]), "Done.\n");
    assert_eq!(desk.called(), ["echo"]);
    desk.run(&["ask", "--tool-calls", "native", "go"])
        .exits(1)
        .says("does not support tools");
}

#[test]
fn text_can_be_chosen_in_every_format() {
    for format in ["chat", "responses", "messages"] {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([
            crate::models::plain_text(format, WRITTEN),
            crate::models::plain_answer(format),
        ]);
        assert_eq!(
            desk.ok(&["ask", "--api", format, "--tool-calls", "text", "go"]),
            "Done.\n"
        );
        assert!(model.last().get("tools").is_none());
        has(&model.posts()[1].body, "The result of echo is");
    }
}

#[test]
fn a_written_call_takes_the_usual_approval() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([say(&WRITTEN.replace("echo", "erase")), say("No.")]);
    let run = desk.pipe(&[], "go\n").says("needs approval");
    assert_eq!(run.out, "No.\n");
    assert!(desk.called().is_empty());
    has(&model.contents("tool")[0], "not run");
}

#[test]
fn a_written_call_that_is_cut_off_neither_runs_nor_shows() {
    let mut desk = Desk::with_server(json!({}));
    for cut in [&WRITTEN[..50], WRITTEN] {
        let _model = desk.script([ending(cut, "length")]);
        assert_eq!(
            desk.run(&["ask", "go"]).exits(1).says("were not run").out,
            ""
        );
    }
    assert!(desk.called().is_empty());
}

#[test]
fn an_unusable_reply_is_asked_for_again_and_leaves_no_trace_in_the_history() {
    let slip = Response::json(
        400,
        json!({"error": {"code": "tool_use_failed", "message": "no match for the schema"}}),
    );
    for (unusable, status) in [
        (say(""), 0),
        (say("<tool_call>[]</tool_call>"), 0),
        (ending(&WRITTEN[..50], "stop"), 4),
        (slip, 4),
    ] {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([unusable, say("Hi.")]);
        assert_eq!(
            desk.pipe(&[], "one\ntwo\n")
                .exits(status)
                .says("Asking again")
                .out,
            "Hi.\nHi.\n"
        );
        assert_eq!(roles(&model.requests()[1]), ["system", "user", "user"]);
        assert_eq!(model.contents("user"), ["one", "two"]);
    }
}

#[test]
fn thinking_before_a_lone_closing_tag_is_neither_the_answer_nor_sent_back() {
    let mut desk = Desk::new();
    let model = desk.script([say("They want a colour.\n</think>\n\nTeal.")]);
    assert_eq!(
        desk.run(&["ask", "one"])
            .exits(0)
            .says("They want a colour.")
            .out,
        "Teal.\n"
    );
    desk.ok(&["ask", "--continue", "two"]);
    assert_eq!(model.contents("assistant"), ["Teal."]);
}

#[test]
fn the_user_sees_a_call_as_it_is_mended() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([
        call(&[(
            "functions.Echo<|channel|>",
            json!("{\"n\": \"12\", \"text\": \"a\nb\"}"),
        )]),
        say("Done."),
    ]);
    desk.run(&["ask", "go"])
        .exits(0)
        .says("→ echo n: 12, text: a … (2 lines)");
    assert_eq!(
        desk.received("tools/call")[0]["arguments"],
        json!({"n": 12, "text": "a\nb"})
    );
}

#[test]
fn a_wrapper_may_stand_for_two_calls() {
    let wrapped = |n| json!({"recipient_name": "functions.echo", "parameters": {"n": n}});
    let mut desk = Desk::with_server(json!({}));
    let wrapper = (
        "multi_tool_use.parallel",
        json!({"tool_uses": [wrapped(1), wrapped(2)]}),
    );
    let model = desk.script([call(&[wrapper]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    assert_eq!(
        model.contents("tool"),
        [r#"echo {"n":1}"#, r#"echo {"n":2}"#]
    );
}

#[test]
fn what_cannot_be_mended_without_loss_is_refused() {
    let properties = json!({"scale": {"type": "string", "default": "css"}, "owner": {"type": ["string", "null"]}});
    let tools = [tool(
        "take_shot",
        json!({"properties": properties, "required": ["scale"]}),
    )];
    for (reply, words) in [
        (
            call(&[("take_shot", json!(r#"{"scale": "a"}{"owner": "b"}"#))]),
            "not valid JSON",
        ),
        (call(&[("take_shot", json!({"scale": null}))]), "do not fit"),
        (call(&[("take_shot", json!({"scael": "a"}))]), "do not fit"),
        (
            call(&[("take_shot(scale='a')", json!({}))]),
            "no tool named",
        ),
        (call(&[("takeShot", json!({}))]), "instead: take_shot."),
        (
            say("<function=take_shot><parameter=owner>null</parameter></function>"),
            "text or a JSON value",
        ),
    ] {
        let mut desk = Desk::with_server(json!({"only": true, "tools": tools}));
        let model = desk.script([reply, say("Done.")]);
        desk.ok(&["ask", "go"]);
        has(&model.contents("tool")[0], words);
        assert!(desk.called().is_empty());
    }
}

#[test]
fn a_null_that_is_nullable_is_sent() {
    let schema = json!({"properties": {"owner": {"type": "integer", "nullable": true}}});
    let mut desk = Desk::with_server(json!({"only": true, "tools": [tool("assign", schema)]}));
    let model = desk.script([call(&[("assign", json!({"owner": null}))]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    assert_eq!(model.contents("tool"), [r#"assign {"owner":null}"#]);
}

#[test]
fn an_exact_name_is_not_mended_into_that_of_a_tool_on_offer() {
    let tools = [tool("get-user", json!({})), tool("get_user", json!({}))];
    let mut desk = Desk::with_server(json!({"only": true, "tools": tools}));
    let find = call(&[("find_tools", json!({"server": "a"}))]);
    let _model = desk.script([
        find,
        call(&[("get_user", json!({})), ("Get_User", json!({}))]),
        say("Done."),
    ]);
    desk.ok(&["ask", "--max-tools", "1", "go"]);
    assert_eq!(desk.called(), ["get_user"]);
}

#[test]
fn call_fills_in_a_required_argument_that_has_a_default() {
    let schema = json!({"properties": {"scale": {"type": "string", "default": "css"}}, "required": ["scale"]});
    let desk = Desk::with_server(json!({"only": true, "tools": [tool("shoot", schema)]}));
    has(&desk.ok(&["call", "shoot"]), r#"{"scale":"css"}"#);
}

#[test]
fn a_model_that_repeats_itself_is_told_and_then_stopped() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([call(&[("echo", json!({}))])]);
    desk.run(&["ask", "go"]).exits(1).says("8 times in a row");
    let is_told: Vec<bool> = model
        .contents("tool")
        .iter()
        .map(|result| result.contains("same call"))
        .collect();
    assert_eq!(is_told, [false, false, true, true, true, true, true]);
    assert_eq!(desk.called().len(), 8);
}
