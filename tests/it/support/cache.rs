//! A model of a provider's prompt cache, and replies in each format for the jobs that are billed by it.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use super::Response;

const BYTES_PER_TOKEN: f64 = 3.5;
/// Dollars for a million input tokens of Claude Sonnet 5.6.
const PLAIN: f64 = 2.0;
const WRITTEN: f64 = 2.5;
const READ: f64 = 0.1;

/// A reply that is not streamed, with a call or else with an answer.
pub fn reply_in(api: &str, call: Option<(&str, Value)>) -> Response {
    let body = match (api, call) {
        ("chat", None) => json!({"choices": [{"message": {"content": "Done."}}]}),
        ("chat", Some((name, arguments))) => {
            let call = json!({"function": {"name": name, "arguments": arguments.to_string()}});
            json!({"choices": [{"message": {"tool_calls": [call]}}]})
        }
        ("responses", None) => {
            json!({"output": [{"type": "message", "content": [{"text": "Done."}]}]})
        }
        ("responses", Some((name, arguments))) => {
            json!({"output": [{"type": "function_call", "name": name, "arguments": arguments.to_string()}]})
        }
        (_, None) => {
            json!({"type": "message", "content": [{"type": "text", "text": "Done."}], "stop_reason": "end_turn"})
        }
        (_, Some((name, input))) => {
            json!({"type": "message", "content": [{"type": "tool_use", "name": name, "input": input}], "stop_reason": "tool_use"})
        }
    };
    Response::json(200, body)
}

fn listed(value: &Value) -> Vec<Value> {
    match value {
        Value::Array(items) => items.clone(),
        Value::Null => Vec::new(),
        other => vec![other.clone()],
    }
}

/// The tools that stand at the start of what the model reads.
pub fn front_tools(request: &Value) -> Vec<Value> {
    let mut tools = listed(&request["tools"]);
    tools.retain(|tool| tool["defer_loading"] != true);
    tools
}

/// What the model reads after the tools, in order. The blocks of a message count one by one.
pub fn after_tools(request: &Value) -> Vec<Value> {
    let mut parts = ["system", "instructions", "input"]
        .map(|key| listed(&request[key]))
        .concat();
    for message in listed(&request["messages"]) {
        match &message["content"] {
            Value::Array(blocks) => parts.extend(blocks.clone()),
            _ => parts.push(message),
        }
    }
    parts
}

/// What the input of some requests in the Messages format costs, in dollars.
#[derive(Default)]
pub struct Bill {
    pub paid: f64,
    /// What requests of the same sizes would cost if each started with the one before.
    pub floor: f64,
    pub uncached: f64,
}

impl Bill {
    /// The cache is written only at a mark, and is read up to the longest start that has been written.
    pub fn of(requests: &[Value]) -> Self {
        let (mut bill, mut cached, mut previous) = (Self::default(), HashSet::new(), 0.0);
        for request in requests {
            let (mut start, mut written) = (DefaultHasher::new(), Vec::new());
            let (mut size, mut read, mut marked) = (0.0, 0.0, 0.0);
            let parts = [front_tools(request), after_tools(request)].concat();
            for (number, part) in (1..).zip(&parts) {
                part.to_string().hash(&mut start);
                size += bytes_of(part, request) as f64 / BYTES_PER_TOKEN / 1e6;
                if cached.contains(&start.finish()) {
                    read = size;
                }
                let holder = if number == parts.len() { request } else { part };
                if holder.get("cache_control").is_some() {
                    marked = size;
                    written.push(start.finish());
                }
            }
            cached.extend(written);
            let stored = f64::max(marked, read);
            bill.paid += read * READ + (stored - read) * WRITTEN + (size - stored) * PLAIN;
            let shared = f64::min(previous, size);
            bill.floor += shared * READ + (size - shared) * WRITTEN;
            bill.uncached += size * PLAIN;
            previous = size;
        }
        bill
    }
}

/// A reference counts as the definition that it stands for.
fn bytes_of(part: &Value, request: &Value) -> usize {
    let is_referred_to = |tool: &&Value| {
        let mut blocks = part["content"].as_array().into_iter().flatten();
        blocks.any(|block| block["tool_name"] == tool["name"])
    };
    let tools = request["tools"].as_array().into_iter().flatten();
    let brought_in = tools.filter(is_referred_to).chain([part]);
    brought_in.map(|value| value.to_string().len()).sum()
}
