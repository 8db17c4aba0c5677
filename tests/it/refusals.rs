//! An endpoint that objects to a request's form gets another form, and the user is told.

use base64::Engine;

use crate::models::{pixel, plain_answer};
use crate::support::*;

type Fault = fn(&Value) -> bool;

fn messages(request: &Value) -> impl Iterator<Item = &Value> {
    request["messages"].as_array().unwrap().iter()
}

fn has_pair(request: &Value, pair: [&str; 2]) -> bool {
    roles(request).windows(2).any(|found| found == pair)
}

/// A history whose last turn was left after a result, with reasoning and with another provider's id.
fn unfinished_conversation() -> Desk {
    let long = json!({"name": "ponder", "description": "Hm. ".repeat(500), "inputSchema": {}});
    let mut desk = Desk::with_server(json!({"tools": [long]}));
    let function = json!({"name": "echo", "arguments": "{}"});
    let delta = json!({"reasoning_content": "hm", "tool_calls": [{"id": "functions.echo:0", "function": function}]});
    let _model = desk.script([
        Response::events(chunk(delta, Some("stop"))),
        say("One."),
        call(&[("echo", json!({}))]),
        refuse(400, "no"),
    ]);
    desk.pipe(&[], "one\ntwo\nthree\n").exits(1);
    desk
}

#[test]
fn each_objection_is_met_once() {
    let objections: [(Fault, u16, &str); 19] = [
        (
            |request| request["max_tokens"] != 512,
            400,
            "`max_tokens` must be less than or equal to `512`, which is less than the `context_window`",
        ),
        (
            |request| request["max_tokens"] != 512,
            400,
            "Range of max_tokens should be [1, 512]",
        ),
        (
            |request| request["max_tokens"] != 512,
            400,
            "maxOutputTokens is 900 but the range is from 1 (inclusive) to 513 (exclusive)",
        ),
        (
            |request| roles(request)[0] == "system",
            400,
            "This model doesn't support system messages.",
        ),
        (
            |request| request["stream"] == true,
            400,
            "This model doesn't support tool use in streaming mode.",
        ),
        (
            |request| has_pair(request, ["user", "user"]),
            500,
            "Jinja Exception: Conversation roles must alternate",
        ),
        (
            |request| has_pair(request, ["tool", "user"]),
            400,
            "Unexpected role 'user' after role 'tool'",
        ),
        (
            |request| roles(request)[0] == "system",
            400,
            "Developer instruction is not enabled for models/m",
        ),
        (
            |request| {
                messages(request)
                    .filter_map(|message| message["tool_call_id"].as_str())
                    .any(|id| id.len() != 9)
            },
            400,
            "Tool call id was x but must be a-z, A-Z, 0-9, with a length of 9.",
        ),
        (
            |request| request.to_string().contains("functions.echo:0"),
            400,
            "messages.1.content.0.tool_use.id: String should match pattern",
        ),
        (
            |request| request["stream_options"].is_object(),
            422,
            "stream_options: Extra inputs are not permitted",
        ),
        (
            |request| request["temperature"].is_number(),
            400,
            "Unsupported value: 'temperature' does not support 0.5",
        ),
        (
            |request| request["stream"] == true,
            400,
            "Your organization must be verified to stream this model.",
        ),
        (
            |request| request["max_completion_tokens"] != 900,
            400,
            "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        ),
        (
            |request| request["max_tokens"] != 512,
            400,
            "max_tokens is too large: 900. This model supports at most 512",
        ),
        (
            |request| request.to_string().contains("reasoning_content"),
            400,
            "property 'messages.2.assistant.reasoning_content' is unsupported",
        ),
        (
            |request| {
                messages(request).any(|message| {
                    message["role"] == "assistant" && message["reasoning_content"].is_null()
                })
            },
            400,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
        (
            |request| messages(request).any(|message| message["content"].is_null()),
            400,
            "invalid message content type: <nil>",
        ),
        (
            |request| {
                request["tools"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|tool| tool["function"]["description"].as_str().unwrap().len() > 1024)
            },
            400,
            "Invalid 'tools[3].function.description': string too long. Expected a string with maximum length 1024",
        ),
    ];
    for (is_faulty, status, words) in objections {
        let mut desk = unfinished_conversation();
        let model = desk.talk_to(Model::refusing(
            is_faulty,
            refuse(status, words),
            [say("Hi.")],
        ));
        let run = desk
            .pipe(
                &["--continue", "--temperature", "0.5", "--max-tokens", "900"],
                "four\nfive\n",
            )
            .exits(0);
        assert_eq!(run.says(words).out, "Hi.\nHi.\n", "{words}");
        // A 5xx is first tried again as it is.
        let refused = if status >= 500 { 2 } else { 1 };
        let posts = model.posts();
        assert_eq!(posts.len(), refused + 2, "{words}");
        assert_eq!(posts[0].body, posts[refused - 1].body, "{words}");
        for kept in ["helpful assistant", "three", "four", "ponder", "echo {}"] {
            has(&posts[refused + 1].body, kept);
        }
    }
}

const CAN_AFFORD: &str = "This request requires more credits, or fewer max_tokens. You requested 900, but can only afford 300.";
const OVER_BUDGET: &str =
    "Request too large for m on tokens per min (TPM): Limit 600, Requested 1000.";
const NO_IMAGE_INPUT: &str = "image input is not supported";

/// A request without its messages, and whether they hold an image.
fn form(request: &Value) -> Value {
    let mut form = request.clone();
    form["messages"] = request["messages"].to_string().contains("image_url").into();
    form
}

/// Asks two questions. The first gets `replies`, and the second must go in the form that the first began with.
fn leaves_no_trace(replies: &[Response]) -> (Run, Vec<Value>) {
    let mut desk = Desk::with_server(json!({}));
    picture(&desk, "a.png", 1);
    let model = desk.script([replies, &[say("Second.")]].concat());
    let run = desk.pipe(&["--max-tokens", "900"], "See @a.png\ntwo\n");
    has(&run.out, "Second.");
    let requests = model.requests();
    assert_eq!(requests.len(), replies.len() + 1, "{}", run.err);
    assert_eq!(form(&model.last()), form(&requests[0]), "{}", run.err);
    lacks(&run.err, "Compacted");
    (run, requests)
}

#[test]
fn a_change_that_did_not_help_is_undone() {
    for words in [
        "m does not support tools",
        "Your organization must be verified to stream this model.",
        "Could not process image",
        "Range of max_tokens should be [1, 12]",
        NO_IMAGE_INPUT,
    ] {
        let (run, requests) = leaves_no_trace(&[refuse(400, words), refuse(400, "no")]);
        run.says("stays only if the request succeeds");
        assert_ne!(form(&requests[1]), form(&requests[0]), "{words}");
    }
}

#[test]
fn a_limit_of_credit_or_of_a_minute_is_for_one_request() {
    for (status, words) in [(402, CAN_AFFORD), (429, OVER_BUDGET), (413, OVER_BUDGET)] {
        let (run, requests) = leaves_no_trace(&[refuse(status, words), say("First.")]);
        run.exits(0).says(words).says("for this request only");
        assert_eq!(requests[1]["max_tokens"], 300);
    }
}

#[test]
fn an_outage_changes_nothing_though_its_words_repeat() {
    for (status, words) in [
        (
            502,
            "failed to parse upstream response: unexpected end of stream",
        ),
        (500, "streaming is not supported while upstream restarts"),
        (500, "the image worker is in an unsupported state"),
        (500, "the schema store is down, and tools are unavailable"),
        (503, "no replica with a context length of 200 is free"),
        (429, "too many tokens for a context length of 200"),
    ] {
        let outage = refuse(status, words).with_header("retry-after", "0");
        let (_, requests) = leaves_no_trace(&[outage.clone(), outage, say("First.")]);
        assert_eq!(requests[2], requests[0], "{words}");
    }
}

#[test]
fn one_5xx_that_blames_the_request_changes_nothing() {
    let (_, requests) = leaves_no_trace(&[refuse(500, NO_IMAGE_INPUT), say("First.")]);
    assert_eq!(requests[1], requests[0]);
}

#[test]
fn what_a_gateway_objects_to_is_changed_for_one_request() {
    let refusal = refuse(502, NO_IMAGE_INPUT);
    let (_, requests) = leaves_no_trace(&[refusal.clone(), refusal, say("First.")]);
    lacks(&requests[2].to_string(), "image_url");
}

#[cfg(unix)]
#[test]
fn ctrl_c_undoes_a_change_on_trial() {
    let mut desk = Desk::new();
    let image = picture(&desk, "a.png", 1);
    let model = desk.script([
        refuse(400, "Could not process image"),
        refuse(429, "wait").with_header("retry-after", "100"),
        say("Fine."),
    ]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("See @a.png please")
        .shows("Retrying in 100")
        .press("\x03")
        .enter("two")
        .shows("Fine.");
    lacks(&model.posts()[1].body, &image);
    has(&model.posts()[2].body, &image);
}

#[test]
fn a_refused_effort_does_not_ban_the_others() {
    let mut desk = Desk::new();
    let error = json!({"message": "Unsupported value: 'minimal' is not supported with this model.", "param": "reasoning.effort"});
    let model = desk.talk_to(Model::refusing(
        |request| request["reasoning"]["effort"] == "minimal",
        Response::json(400, json!({"error": error})),
        [plain_answer("responses")],
    ));
    let typed = "/reasoning minimal\none\ntwo\n/reasoning high\nthree\n";
    desk.pipe(&["--api", "responses"], typed).exits(0);
    let effort = |request: &Value| request["reasoning"]["effort"].clone();
    let efforts: Value = model.requests().iter().map(effort).collect();
    assert_eq!(efforts, json!(["minimal", "low", "low", "high"]));
}

/// Whether each request of two questions made the model search, when the first is refused with `refusal`.
fn searches_after(refusal: Response, rebuilt: Response) -> Vec<bool> {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.script([refusal, rebuilt, say("Second.")]);
    has(&desk.pipe(&[], "one\ntwo\n").out, "Second.");
    let searches = |request: &Value| offered(request).contains(&"find_tools");
    model.requests().iter().map(searches).collect()
}

#[test]
fn a_limit_is_kept_only_once_the_rebuilt_request_has_succeeded() {
    for words in [
        "'tools' : maximum number of items is 10",
        "This model's maximum context length is 1000 tokens.",
    ] {
        let helped = searches_after(refuse(400, words), say("First."));
        assert_eq!(helped, [false, true, true], "{words}");
        let failed = searches_after(refuse(400, words), refuse(400, "no"));
        assert_eq!(failed, [false, true, false], "{words}");
    }
}

#[test]
fn a_minutes_budget_shrinks_one_request_and_not_the_window() {
    let words = "Request too large for m on tokens per min (TPM): Limit 1000, Requested 1100.";
    let searches = searches_after(refuse(429, words), say("First."));
    assert_eq!(searches, [false, true, false]);
}

#[test]
fn earlier_calls_go_as_text_where_they_need_tools_and_there_are_none() {
    let mut desk = unfinished_conversation();
    let refusal = refuse(
        400,
        "The toolConfig field must be defined when using toolUse blocks.",
    );
    let model = desk.talk_to(Model::refusing(
        |request| roles(request).contains(&"tool"),
        refusal,
        [say("Hi.")],
    ));
    desk.ok(&["ask", "--continue", "--no-servers", "four"]);
    has(&model.contents("user")[1], "The result of echo is");
}

#[test]
fn a_cap_on_tools_leads_to_searching() {
    let mut desk = Desk::with_server(json!({}));
    let refusal = refuse(400, "'tools' : maximum number of items is 10");
    let model = desk.talk_to(Model::refusing(
        |request| offered(request).len() > 10,
        refusal,
        [say("Hi.")],
    ));
    desk.ok(&["ask", "go"]);
    assert!(offered(&model.last()).contains(&"find_tools"));
}

#[test]
fn a_model_that_is_only_on_the_responses_api_is_asked_there() {
    let mut desk = Desk::new();
    let refusal = refuse(
        404,
        "This model is only supported in v1/responses and not in v1/chat/completions.",
    );
    let _model = desk.talk_to(Model::refusing(
        |request| request["messages"].is_array(),
        refusal,
        [plain_answer("responses")],
    ));
    assert_eq!(desk.ok(&["ask", "go"]), "Done.\n");
    desk.run(&["ask", "--api", "chat", "go"]).exits(1);
}

#[test]
fn an_older_claude_gets_a_budget_for_its_thinking() {
    let mut desk = Desk::new();
    let refusal = refuse(400, "adaptive thinking is not supported on this model");
    let is_adaptive = |request: &Value| request["thinking"]["type"] == "adaptive";
    let model = desk.talk_to(Model::refusing(
        is_adaptive,
        refusal,
        [plain_answer("messages")],
    ));
    desk.ok(&["ask", "--api", "messages", "--reasoning", "high", "go"]);
    assert_eq!(
        model.last()["thinking"],
        json!({"type": "enabled", "budget_tokens": 16_000})
    );
}

/// A PNG that claims this width, and its base64.
fn picture(desk: &Desk, name: &str, width: u32) -> String {
    let mut bytes = pixel();
    bytes[16..20].copy_from_slice(&width.to_be_bytes());
    desk.write(name, &bytes);
    base64::prelude::BASE64_STANDARD.encode(bytes)
}

#[test]
fn one_refused_image_does_not_turn_off_the_rest() {
    let mut desk = Desk::new();
    let [bad, good, later] =
        [("a.png", 1), ("b.png", 2), ("c.png", 3)].map(|(name, width)| picture(&desk, name, width));
    let holds_bad = move |request: &Value| request.to_string().contains(&bad);
    let model = desk.talk_to(Model::refusing(
        holds_bad,
        refuse(400, "Could not process image"),
        [say("Hi.")],
    ));
    desk.pipe(&[], "See @a.png and @b.png\nAnd @c.png\n")
        .exits(0);
    for kept in [&good, &later, "This image is left out"] {
        has(&model.last().to_string(), kept);
    }
}

#[test]
fn anthropic_is_never_sent_an_image_beyond_its_limit() {
    let mut desk = Desk::with_server(json!({"tools": [tool("file", json!({}))]}));
    let [huge, small] =
        [("a.png", 8001), ("b.png", 8000)].map(|(name, width)| picture(&desk, name, width));
    // An attached image would be scaled down, and a tool's is not.
    let images =
        [&huge, &small].map(|data| json!({"type": "image", "mimeType": "image/png", "data": data}));
    desk.write("result.json", json!({"content": images}).to_string());
    let file = Some(("file", json!({"text": "result.json"})));
    let model = Model::script([cache::reply_in("messages", file), plain_answer("messages")]);
    desk.set("ANTHROPIC_BASE_URL", &model.0.url)
        .ok(&["ask", "--yes", "-m", "anthropic:m", "Go."]);
    lacks(&model.posts()[1].body, &huge);
    has(&model.posts()[1].body, &small);
}

#[test]
fn a_word_inside_another_is_no_objection() {
    let mut desk = Desk::new();
    let image = picture(&desk, "a.png", 1);
    let model = desk.script([refuse(500, "provisioned capacity is exhausted"), say("Hi.")]);
    desk.run(&["ask", "@a.png"]).exits(0).says("Retrying");
    has(&model.posts()[1].body, &image);
}

#[test]
fn a_wait_in_the_body_is_obeyed() {
    let mut desk = Desk::new();
    let _model = desk.script([
        refuse(429, "Please try again in 120ms."),
        refuse(429, "Please try again in 5m0s."),
    ]);
    desk.run(&["ask", "go"])
        .exits(1)
        .says("Retrying in 0.1 s")
        .says("a wait of 300 s");
}

#[test]
fn a_base_url_without_its_version_is_named() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.run(&["ask", "--base-url", &model.0.url, "go"])
        .exits(1)
        .says(&format!("should probably be {}", model.url()));
}
