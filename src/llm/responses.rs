//! OpenAI's Responses format. The history is ours: nothing is stored at the provider.

use std::iter::once;

use itertools::chain;
use serde_json::{Value, json};

use super::wire::{
    BodyParts, Decoded, Decoder, Decoding, Format, RawCall, RawReply, Target, arguments_text,
    output_tokens, tokens, unless_empty, without_nulls,
};
use super::{ModelError, Stop};
use crate::config::{Caching, Field};
use crate::json::{Body, Lenient};
use crate::protocol::{Image, Message, Role, ToolCall, ToolSpec, Usage};

/// The API refuses a lower limit on the reply.
const LEAST_LIMIT: usize = 16;

pub struct Responses;

impl Format for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn system(&self, text: &str, _: &Target) -> Value {
        text.into()
    }

    fn tool(&self, tool: &ToolSpec) -> Value {
        without_nulls(json!({
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema,
            // Without this the API tries to make each schema strict, and optional parameters required.
            "strict": false,
        }))
    }

    fn messages(&self, messages: &[Message], target: &Target) -> Vec<Value> {
        let mut encoded = Vec::new();
        for message in messages {
            encoded.extend(items(message, target));
            let tools = unless_empty(message.added_tools().map(|tool| self.tool(tool)));
            if !tools.is_null() {
                encoded
                    .push(json!({"type": "additional_tools", "role": "developer", "tools": tools}));
            }
        }
        encoded
    }

    fn body(&self, target: &Target, parts: BodyParts) -> Body {
        let reasoning = target.tuning.reasoning.as_deref().map(|effort| {
            let wants_summary = effort != "none" && target.profile.takes(Field::Summary);
            without_nulls(json!({"effort": effort, "summary": wants_summary.then_some("auto")}))
        });
        let mut body = target.body();
        body.set("store", false);
        body.set("include", ["reasoning.encrypted_content"]);
        let limit = target.reply_limit().map(|limit| limit.max(LEAST_LIMIT));
        body.set("max_output_tokens", limit);
        if target.profile.caching == Caching::Billed && target.conversation.is_none() {
            body.set("prompt_cache_options", json!({"mode": "explicit"}));
        }
        body.set("reasoning", reasoning);
        let format = |schema| json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        body.set("text", target.answer_schema.map(format));
        body.set("tool_choice", target.requires_call.then_some("required"));
        body.set_piece("instructions", parts.system);
        body.set_array("tools", parts.tools);
        body.set_array("input", parts.messages);
        body
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<ResponsesDecoder>::default()
    }
}

fn items(message: &Message, target: &Target) -> Vec<Value> {
    match message.role {
        Role::User => vec![json!({"type": "message", "role": "user", "content": content(message)})],
        Role::Tool => {
            let (id, output) = (&message.call_id, content(message));
            vec![json!({"type": "function_call_output", "call_id": id, "output": output})]
        }
        Role::Assistant => {
            let mut calls = message.calls();
            let Some(native) = message.native_for(target.identity) else {
                let text = message.text();
                let said = json!({"type": "message", "role": "assistant", "content": text});
                let calls = calls.map(|call| call_item(json!({}), call));
                return chain((!text.is_empty()).then_some(said), calls).collect();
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
    item["call_id"] = call.id.as_str().into();
    item["name"] = call.name.as_str().into();
    item["arguments"] = call.arguments.to_string().into();
    item
}

fn content(message: &Message) -> Value {
    if message.images().next().is_none() {
        return message.text().into();
    }
    let image = |image: &Image| match image.is_scan() {
        true => {
            json!({"type": "input_file", "filename": "scan.pdf", "file_data": image.data_url()})
        }
        false => json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}),
    };
    let text = json!({"type": "input_text", "text": message.text()});
    once(text).chain(message.images().map(image)).collect()
}

#[derive(Default)]
struct ResponsesDecoder {
    streamed_text: String,
    /// From the `done` events, since an `added` one may hold only part of the encrypted reasoning.
    items: Vec<Value>,
    response: Option<Value>,
}

impl Decoder for ResponsesDecoder {
    fn feed(&mut self, event: &Value, output: &mut Decoded) -> Result<(), ModelError> {
        match event["type"].text() {
            "response.output_text.delta" | "response.refusal.delta" => {
                self.streamed_text.push_str(event["delta"].text());
                output.text(event["delta"].text());
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                output.reasoning(event["delta"].text());
            }
            "response.reasoning_summary_part.done" => output.reasoning("\n\n"),
            "response.function_call_arguments.delta" => output.arguments(&event["delta"]),
            "response.output_item.done" if event["item"].is_object() => {
                // Text and arguments were counted as they streamed.
                output.keep(&event["item"]["encrypted_content"]);
                output.kept_bytes += 1024;
                self.items.push(event["item"].clone());
            }
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.end(&event["response"])?
            }
            "error" => return Err(ModelError::in_stream(event)),
            "" if event["output"].is_array() || !event["error"].is_null() => self.end(event)?,
            _ => {}
        }
        Ok(())
    }

    fn progress(&self) -> Decoding {
        match self.response {
            Some(_) => Decoding::Closed,
            None => Decoding::Open,
        }
    }

    fn finish(self: Box<Self>, output: &mut Decoded) -> RawReply {
        let mut response = self.response.unwrap_or_else(|| json!({}));
        let mut items = self.items;
        if items.len() < response["output"].items().len() {
            items = response["output"].items().to_vec();
        }
        // Azure may seal the reasoning only in the last event.
        for whole in response["output"]
            .items()
            .iter()
            .filter(|item| item["encrypted_content"].is_string())
        {
            let is_unsealed = |item: &&mut Value| {
                item["id"] == whole["id"] && item["encrypted_content"].text().is_empty()
            };
            if let Some(item) = items.iter_mut().find(is_unsealed) {
                item["encrypted_content"] = whole["encrypted_content"].clone();
            }
        }
        let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
        let parts = || of_type("message").flat_map(|item| item["content"].items());
        let mut text: String = parts()
            .flat_map(|part| [part["text"].text(), part["refusal"].text()])
            .collect();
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
            _ if items.iter().chain([&response]).any(is_unfinished) => Stop::Unstated,
            _ => Stop::Finished,
        };
        let (used, details) = (
            &response["usage"],
            &response["usage"]["input_tokens_details"],
        );
        let usage = Usage {
            input_tokens: tokens(&used["input_tokens"]),
            cached_tokens: tokens(&details["cached_tokens"]),
            cache_write_tokens: tokens(&details["cache_write_tokens"]),
            output_tokens: output_tokens(used, "input_tokens", "output_tokens"),
        };
        let calls = calls.collect();
        if let Some(fields) = response.as_object_mut() {
            // The response repeats these from the request, which the trace already has.
            fields.retain(|key, _| key != "tools" && key != "instructions");
            fields.insert("output".into(), items.clone().into());
        }
        let native = if is_replayable {
            items.into()
        } else {
            Value::Null
        };
        RawReply {
            text,
            calls,
            native,
            stop,
            usage,
            assembled: response,
        }
    }
}

/// Of a response, or of one of its items.
fn is_unfinished(object: &Value) -> bool {
    !matches!(object["status"].text(), "" | "completed")
}

impl ResponsesDecoder {
    fn end(&mut self, response: &Value) -> Result<(), ModelError> {
        if response["status"] == "failed" || !response["error"].is_null() {
            return Err(ModelError::in_stream(response));
        }
        self.response = Some(response.clone());
        Ok(())
    }
}
