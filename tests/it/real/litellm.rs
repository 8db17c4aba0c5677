//! The LiteLLM proxy, between hobnob and a stand-in for Anthropic.

use super::*;

/// A streamed reply of these blocks. Each is its start and its deltas.
fn claude(blocks: &[(Value, Vec<Value>)], stop: &str) -> Response {
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1});
    let message = json!({"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-5", "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}));
    events.push(json!({"type": "message_stop"}));
    let framed = |event: &Value| {
        format!(
            "event: {}\ndata: {event}\n\n",
            event["type"].as_str().unwrap()
        )
    };
    Response::events(events.iter().map(framed).collect::<String>())
}

fn thought(pieces: &[&str], signature: &str) -> (Value, Vec<Value>) {
    let deltas = pieces
        .iter()
        .map(|piece| json!({"type": "thinking_delta", "thinking": piece}));
    let signed = deltas.chain([json!({"type": "signature_delta", "signature": signature})]);
    (
        json!({"type": "thinking", "thinking": "", "signature": ""}),
        signed.collect(),
    )
}

#[test]
#[ignore = "needs .ci/real"]
fn cache_marks_and_signed_thinking_survive_the_proxy() {
    let uses = json!({"type": "tool_use", "id": "toolu_1", "name": "echo", "input": {}});
    let arguments = json!({"type": "input_json_delta", "partial_json": "{}"});
    let first = [
        thought(&["Let me ", "look."], "ONE"),
        thought(&["Again."], "TWO"),
        (uses, vec![arguments]),
    ];
    let answer = [(
        json!({"type": "text", "text": ""}),
        vec![json!({"type": "text_delta", "text": "Done."})],
    )];
    let anthropic = Model::answering(move |request| match request["messages"][1] {
        Value::Null => claude(&first, "tool_use"),
        _ => claude(&answer, "end_turn"),
    });
    let (mut desk, port) = (Desk::with_server(json!({})), free_port());
    let parameters = json!({"model": "anthropic/claude-sonnet-5-5", "api_base": anthropic.0.url, "api_key": "x"});
    let models = json!([{"model_name": "claude-sonnet-5-5", "litellm_params": parameters}]);
    let config = json!({"model_list": models, "general_settings": {"master_key": KEY}});
    let mut proxy = Command::new(installed("litellm/bin/litellm"));
    proxy.args(["--host", "127.0.0.1", "--port", &port, "--config"]);
    proxy.arg(desk.write("litellm.yaml", config.to_string()));
    // Without these, it tries to download its tables.
    proxy
        .env("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        .env("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True");
    let _proxy = listening(&mut proxy, &port);
    desk.set("OPENAI_BASE_URL", &format!("http://127.0.0.1:{port}/v1"));
    for api in ["chat", "messages"] {
        let run = desk
            .pipe(&["--api", api, "-m", "claude-sonnet-5-5"], "Go.\n/usage\n")
            .exits(0);
        has(
            &run.out,
            "200 tokens in (120 cached = 60%, 60 written to the cache), 10 out",
        );
        let request = anthropic.last();
        let last_of = |list: &Value| list.as_array().unwrap().last().unwrap().clone();
        for marked in [
            &request,
            &last_of(&request["system"]),
            &last_of(&cache::front_tools(&request).into()),
        ] {
            assert_eq!(
                marked["cache_control"]["type"], "ephemeral",
                "{api}: {marked}"
            );
        }
        let signed = |thinking, signature| json!({"type": "thinking", "thinking": thinking, "signature": signature});
        let blocks = request["messages"][1]["content"].as_array().unwrap();
        assert_eq!(
            blocks[..2],
            [signed("Let me look.", "ONE"), signed("Again.", "TWO")],
            "{api}"
        );
    }
}
