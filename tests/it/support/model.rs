//! A scripted model, which refuses a history that real providers refuse.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use super::http::{Http, Request, Response};

pub struct Model(pub Http);

pub fn chunk(delta: Value, finish_reason: Option<&str>) -> String {
    let choice = json!({"index": 0, "delta": delta, "finish_reason": finish_reason});
    format!(
        "data: {}\n\n",
        json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]})
    )
}

pub fn say(text: &str) -> Response {
    let characters: Vec<char> = text.chars().collect();
    let pieces: String = characters
        .chunks(16)
        .map(|piece| chunk(json!({"content": String::from_iter(piece)}), None))
        .collect();
    Response::events(pieces + &chunk(json!({}), Some("stop")) + "data: [DONE]\n\n")
}

/// Arguments that are a string are sent as they are, broken or not.
pub fn call(calls: &[(&str, Value)]) -> Response {
    static IDS: AtomicUsize = AtomicUsize::new(0);
    let chunks = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let function = json!({"name": name, "arguments": arguments.as_str().map_or_else(|| arguments.to_string(), String::from)});
        let id = format!("call_{}", IDS.fetch_add(1, Relaxed));
        chunk(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]}), None)
    });
    Response::events(
        chunks.collect::<String>() + &chunk(json!({}), Some("tool_calls")) + "data: [DONE]\n\n",
    )
}

pub fn refuse(status: u16, message: &str) -> Response {
    Response::json(status, json!({"error": {"message": message}}))
}

fn is_valid(messages: &[Value]) -> bool {
    messages
        .chunk_by(|_, next| next["role"] == "tool")
        .all(|round| {
            let calls = round[0]["tool_calls"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            let is_json = |call: &Value| {
                serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap())
                    .is_ok()
            };
            let answers = round
                .iter()
                .filter(|message| message["role"] == "tool")
                .map(|message| &message["tool_call_id"]);
            calls.iter().map(|call| &call["id"]).eq(answers)
                && calls.iter().all(is_json)
                && !(calls.is_empty() && round[0]["content"].is_null())
        })
}

impl Model {
    /// The last step repeats.
    pub fn script(steps: impl Into<Vec<Response>>) -> Self {
        Self::refusing(|_| false, Response::default(), steps)
    }

    /// Gives `refusal` to each faulty request, and takes the next step for any other.
    pub fn refusing(
        is_faulty: impl Fn(&Value) -> bool + Send + Sync + 'static,
        refusal: Response,
        steps: impl Into<Vec<Response>>,
    ) -> Self {
        let steps = steps.into();
        let next = AtomicUsize::new(0);
        Self::answering(move |request| {
            if is_faulty(request) {
                return refusal.clone();
            }
            steps[next.fetch_add(1, Relaxed).min(steps.len() - 1)].clone()
        })
    }

    pub fn answering(answer: impl Fn(&Value) -> Response + Send + Sync + 'static) -> Self {
        Self(Http::serve(move |request| {
            let body = request.json();
            match request.url.path() {
                "/v1/models" => {
                    Response::json(200, json!({"data": [{"id": "m"}, {"id": "other"}]}))
                }
                "/v1/chat/completions" if !is_valid(body["messages"].as_array().unwrap()) => {
                    refuse(400, "the history is not valid")
                }
                "/v1/chat/completions" | "/v1/responses" | "/v1/messages" => answer(&body),
                _ => refuse(404, "no such path"),
            }
        }))
    }

    pub fn url(&self) -> String {
        format!("{}/v1", self.0.url)
    }

    pub fn posts(&self) -> Vec<Request> {
        self.0
            .requests()
            .into_iter()
            .filter(|request| request.method == "POST" && request.url.path().starts_with("/v1"))
            .collect()
    }

    pub fn requests(&self) -> Vec<Value> {
        self.posts().iter().map(Request::json).collect()
    }

    pub fn last(&self) -> Value {
        self.posts().last().expect("a request was made").json()
    }

    /// The contents of the latest request's messages that have this role.
    pub fn contents(&self, role: &str) -> Vec<String> {
        let request = self.last();
        let messages = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|message| message["role"] == role);
        messages
            .map(|message| message["content"].as_str().unwrap_or_default().into())
            .collect()
    }
}

pub fn offered(request: &Value) -> Vec<&str> {
    request["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|tool| tool["function"]["name"].as_str().unwrap())
        .collect()
}

pub fn roles(request: &Value) -> Vec<&str> {
    let messages = request["messages"].as_array().unwrap();
    messages
        .iter()
        .map(|message| message["role"].as_str().unwrap())
        .collect()
}
