//! OpenAI's Responses format. The history is ours: nothing is stored at the provider.

use serde_json::{Value, json};

use super::Error;
use super::wire::{
    Decoder, Output, Progress, RawCall, Reply, Request, Stop, Target, arguments_text, portable_id, tokens,
    unless_empty, without_nulls,
};
use crate::message::{Message, Role, ToolCall, Usage};
use crate::text::Lenient;

pub fn encode(request: Request, target: &Target) -> Value {
    // Without `strict: false` the API tries to make each schema strict, and optional parameters required.
    let tools = request.tools.iter().map(|tool| {
        json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": false})
    });
    let mut body = json!({
        "model": target.name,
        "stream": true,
        "store": false,
        "include": ["reasoning.encrypted_content"],
        "temperature": target.tuning.temperature,
        "max_output_tokens": target.tuning.max_tokens,
        "reasoning": target.tuning.reasoning.as_deref().map(|effort| match effort {
            "none" => json!({"effort": effort}),
            _ => json!({"effort": effort, "summary": "auto"}),
        }),
        "instructions": Some(request.system).filter(|system| !system.is_empty()),
    });
    body["tools"] = unless_empty(tools);
    body["input"] = request.messages.iter().flat_map(|message| items(message, target)).collect();
    without_nulls(body)
}

fn items(message: &Message, target: &Target) -> Vec<Value> {
    match message.role {
        Role::User => vec![json!({"role": "user", "content": content(message, target)})],
        Role::Tool => {
            let id = portable_id(message.call_id.as_deref().unwrap_or_default());
            vec![json!({"type": "function_call_output", "call_id": id, "output": content(message, target)})]
        }
        Role::Assistant => {
            let mut calls = message.calls();
            let Some(native) = message.native_for(target.identity) else {
                let text = Some(message.text()).filter(|text| !text.is_empty());
                let said = text.map(|text| json!({"type": "message", "role": "assistant", "content": text}));
                return said.into_iter().chain(calls.map(|call| call_item(json!({}), call))).collect();
            };
            // Our record of a call has the mended id and arguments.
            let replay = |item: &Value| match item["type"].text() {
                "function_call" => calls.next().map(|call| call_item(item.clone(), call)),
                _ => Some(item.clone()),
            };
            native.items().iter().filter_map(replay).collect()
        }
    }
}

fn call_item(mut item: Value, call: &ToolCall) -> Value {
    item["type"] = "function_call".into();
    item["call_id"] = portable_id(&call.id).into();
    item["name"] = call.name.as_str().into();
    item["arguments"] = call.arguments.to_string().into();
    item
}

fn content(message: &Message, target: &Target) -> Value {
    let images = target.images(message);
    if images.is_empty() {
        return message.text().into();
    }
    let images = images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}));
    [json!({"type": "input_text", "text": message.text()})].into_iter().chain(images).collect()
}

#[derive(Default)]
pub struct ResponsesDecoder {
    streamed_text: String,
    /// From the `done` events, since an `added` one may hold only part of the encrypted reasoning.
    items: Vec<Value>,
    response: Option<Value>,
}

impl Decoder for ResponsesDecoder {
    fn feed(&mut self, event: &Value, output: &mut Output) -> Result<(), Error> {
        match event["type"].text() {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.streamed_text.push_str(event["delta"].text());
                output.text(event["delta"].text());
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                output.reasoning(event["delta"].text());
            }
            "response.reasoning_summary_part.done" => output.reasoning("\n\n"),
            "response.function_call_arguments.delta" => output.keep(&event["delta"]),
            "response.output_item.done" if event["item"].is_object() => {
                // Text and arguments were counted as they streamed.
                output.keep(&event["item"]["encrypted_content"]);
                output.kept_bytes += 1024;
                self.items.push(event["item"].clone());
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.end(&event["response"])?
            }
            "error" => return Err(Error::in_stream(event)),
            "" if event["output"].is_array() || !event["error"].is_null() => self.end(event)?,
            _ => {}
        }
        Ok(())
    }

    fn progress(&self) -> Progress {
        if self.response.is_some() { Progress::Closed } else { Progress::Open }
    }

    fn finish(self: Box<Self>, output: &mut Output) -> Reply {
        let mut response = self.response.unwrap_or_else(|| json!({}));
        let mut items = self.items;
        if items.len() < response["output"].items().len() {
            items = response["output"].items().to_vec();
        }
        let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
        let parts = || of_type("message").flat_map(|item| item["content"].items());
        let mut text: String =
            parts().flat_map(|part| [part["text"].text(), part["refusal"].text()]).collect();
        let is_replayable = !text.is_empty() || self.streamed_text.is_empty();
        if self.streamed_text.is_empty() {
            output.text(&text);
        } else {
            text = self.streamed_text;
        }
        let calls = of_type("function_call").map(|item| RawCall {
            id: item["call_id"].text().into(),
            name: item["name"].text().into(),
            arguments: arguments_text(&item["arguments"]).into(),
        });
        let stop = match response["incomplete_details"]["reason"].text() {
            "content_filter" => Stop::Refused,
            _ if parts().any(|part| part["type"] == "refusal") => Stop::Refused,
            reason if !reason.is_empty() || response["status"] == "incomplete" => Stop::TokenLimit,
            _ => Stop::Finished,
        };
        let usage = Usage {
            input_tokens: tokens(&response["usage"]["input_tokens"]),
            cached_tokens: tokens(&response["usage"]["input_tokens_details"]["cached_tokens"]),
            output_tokens: tokens(&response["usage"]["output_tokens"]),
        };
        let calls = calls.collect();
        if let Some(fields) = response.as_object_mut() {
            // The response repeats these from the request, which the trace already has.
            fields.retain(|key, _| key != "tools" && key != "instructions");
            fields.insert("output".into(), items.clone().into());
        }
        let native = if is_replayable { items.into() } else { Value::Null };
        Reply { text, calls, native, stop, usage, assembled: response }
    }
}

impl ResponsesDecoder {
    fn end(&mut self, response: &Value) -> Result<(), Error> {
        if response["status"] == "failed" || !response["error"].is_null() {
            return Err(Error::in_stream(response));
        }
        self.response = Some(response.clone());
        Ok(())
    }
}
