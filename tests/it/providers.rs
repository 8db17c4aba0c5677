//! Choosing a provider and a model, and what each provider's row says.

use crate::models::plain_answer;
use crate::support::*;

fn paths(model: &Model) -> Vec<String> {
    model
        .0
        .requests()
        .iter()
        .map(|request| request.url.path().into())
        .collect()
}

fn listing(models: Value) -> Model {
    Model(Http::serve(move |request| match request.url.path() {
        "/v1/models" => Response::json(200, json!({"data": models})),
        "/v1/chat/completions" => say("Hi."),
        _ => refuse(404, "no such path"),
    }))
}

#[test]
fn the_window_is_asked_for_only_once_it_matters() {
    let mut desk = Desk::new();
    let model = desk.talk_to(listing(json!([{"id": "m", "max_model_len": 9000}])));
    desk.ok(&["ask", "hi"]);
    assert_eq!(paths(&model), ["/v1/chat/completions"]);
    has(
        &desk
            .pipe(&[], format!("{}\nagain\n/usage\n", "word ".repeat(3000)))
            .exits(0)
            .out,
        "window is 9000",
    );
    assert_eq!(
        paths(&model)
            .iter()
            .filter(|path| *path == "/v1/models")
            .count(),
        1
    );
}

#[test]
fn a_cloud_model_of_ollama_has_its_full_window() {
    let model = Model(Http::serve(|request| match request.url.path() {
        "/api/show" => Response::json(200, json!({"model_info": {"big.context_length": 131_072}})),
        _ => say("Hi."),
    }));
    let run = Desk::new()
        .set("OLLAMA_HOST", &model.0.url)
        .pipe(&["-m", "ollama:big:cloud"], "hi\n/usage\n");
    has(&run.exits(0).out, "window is 131072");
}

#[test]
fn a_mistyped_model_gets_suggestions_and_changes_nothing() {
    let mut desk = Desk::new();
    let openai = desk.script([say("Hi.")]);
    let router = listing(json!([{"id": "m"}, {"id": "vendor/model"}]));
    desk.set("OPENROUTER_BASE_URL", &router.url());
    desk.pipe(
        &["-m", "openrouter:m"],
        "/model vendor/modl\none\n/model vendor/modl\ntwo\n",
    )
    .exits(1)
    .says("Did you mean vendor/model?");
    assert_eq!(router.last()["model"], "m");
    assert!(openai.0.requests().is_empty());
}

#[test]
fn openais_default_model_is_for_its_own_address() {
    let mut desk = Desk::new();
    let model = desk
        .unset(&["HOBNOB_MODEL"])
        .talk_to(listing(json!([{"id": "theirs"}])));
    desk.ok(&["ask", "hi"]);
    assert_eq!(model.last()["model"], "theirs");
}

#[test]
fn a_key_that_may_be_another_programs_comes_after_a_running_server() {
    let mut desk = Desk::new();
    let hosted = listing(json!([{"id": "models/flash"}]));
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"])
        .set("GOOGLE_API_KEY", "key-of-google")
        .set("GEMINI_BASE_URL", &hosted.url());
    desk.run(&["ask", "hi"])
        .exits(0)
        .says("Using gemini:flash, because GOOGLE_API_KEY is set");
    let local = listing(json!([{"id": "m"}]));
    desk.set("VLLM_BASE_URL", &local.url())
        .run(&["ask", "hi"])
        .exits(0)
        .says("Using vllm:m");
}

#[test]
fn anthropics_token_goes_as_a_bearer() {
    let model = Model::script([plain_answer("messages")]);
    let mut desk = Desk::new();
    desk.set("ANTHROPIC_BASE_URL", &model.0.url)
        .set("ANTHROPIC_AUTH_TOKEN", "token-of-gateway");
    desk.ok(&["ask", "-m", "anthropic:m", "hi"]);
    assert_eq!(
        model.posts()[0].header("authorization"),
        "Bearer token-of-gateway"
    );
    assert_eq!(model.posts()[0].header("x-api-key"), "");
}

#[test]
fn a_row_gets_its_first_request_right() {
    for (provider, pointer, expected) in [
        ("deepseek", "/messages/2/reasoning_content", json!(" ")),
        ("mistral", "/messages/3/tool_call_id", json!("ca978112c")),
        ("gemini", "/messages/3/name", json!("echo")),
        ("openrouter", "/cache_control/type", json!("ephemeral")),
    ] {
        let mut desk = Desk::new();
        let calling =
            json!({"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "echo"}}]});
        let past = json!([{"role": "user", "content": "go"}, calling, {"role": "tool", "tool_call_id": "a", "content": "1"}]);
        desk.write("past.json", past.to_string());
        let model = Model::script([say("Hi.")]);
        desk.set(
            &format!("{}_BASE_URL", provider.to_uppercase()),
            &model.url(),
        );
        desk.ok(&[
            "ask",
            "--messages",
            "past.json",
            "-m",
            &format!("{provider}:claude"),
            "hi",
        ]);
        assert_eq!(model.last().pointer(pointer), Some(&expected), "{provider}");
    }
}

#[test]
fn azure_asks_for_a_deployment_and_lists_nothing() {
    let model = Model::script([say("Hi.")]);
    Desk::new()
        .set("AZURE_OPENAI_ENDPOINT", &model.url())
        .run(&["ask", "-m", "azure:", "hi"])
        .exits(1)
        .says("deployments");
    assert!(model.0.requests().is_empty());
}

#[cfg(unix)]
#[test]
fn the_picker_filters_as_you_type() {
    let mut desk = Desk::new();
    let names: Vec<Value> = (0..300)
        .map(|n| json!({"id": format!("maker/model-{n}")}))
        .collect();
    let model = desk.unset(&["HOBNOB_MODEL"]).talk_to(listing(names.into()));
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .shows("300 of 300")
        .press("mak -25")
        .shows("11 of 300")
        .press("\x1b[B")
        .shows("> maker/model-250");
    terminal.press("\r").enter("hi").shows("Hi.");
    assert_eq!(model.last()["model"], "maker/model-250");
}

#[cfg(unix)]
#[test]
fn a_refused_key_can_be_entered_again() {
    let mut desk = Desk::new();
    let _model = desk.talk_to(Model(Http::serve(|request| {
        match request.header("authorization") {
            "Bearer right-key-12345" => say("Hi."),
            _ => refuse(401, "Incorrect API key"),
        }
    })));
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("hi")
        .answer("Enter for none):", "wrong-key-12345")
        .wait(|screen| screen.matches("not shown").count() == 2);
    terminal
        .answer("Enter for none):", "right-key-12345")
        .shows("Hi.")
        .shows("is still in the environment");
    assert_eq!(
        desk.read("../home/hobnob/.env"),
        "OPENAI_API_KEY='right-key-12345'\n"
    );
    lacks(&terminal.bytes(), "key-12345");
}
