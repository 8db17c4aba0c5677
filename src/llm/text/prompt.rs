//! Tools, calls and results as text, for an endpoint that has no place for them.
//!
//! The wording is chosen for small models, which are the usual case. They copy any tag that they are shown,
//! so results come in a code block. They also call on for ever if the last words mention tools.

use itertools::Itertools;
use serde_json::json;

use crate::config::{CallStyle, Profile};
use crate::protocol::{Message, Part, Role, ToolCall, ToolSpec};
use crate::text::fence_around;

const HOW_TO_CALL: &str = "To call a tool, reply with only this:\n\
    <tool_call>{\"name\": \"TOOL_NAME\", \"arguments\": {\"ARGUMENT\": \"value\"}}</tool_call>\n\
    You will then be given its result, and can call another tool if you must. As soon as you know the answer, \
    or when no tool fits the request, reply in plain words instead.";
const AFTER_RESULTS: &str = "Tell me the answer in plain words, if you now know it.";

/// The system prompt, with the tools' definitions after it where they are offered as text.
pub fn system_as_sent(system: &str, tools: &[ToolSpec], profile: &Profile) -> String {
    if tools.is_empty() || profile.tool_calls == CallStyle::Native {
        return system.into();
    }
    let usable = ToolSpec::usable(tools, profile);
    let definitions = definitions(usable.map(|tool| tool.fit(profile)));
    let section =
        format!("You have access to the following tools:\n{definitions}\n\n{HOW_TO_CALL}");
    if system.is_empty() {
        section
    } else {
        format!("{system}\n\n{section}")
    }
}

/// For tools that join in mid-conversation.
pub fn more_tools(tools: &[ToolSpec]) -> String {
    format!(
        "You now have these tools too:\n{}",
        definitions(tools.iter().cloned())
    )
}

fn definitions(tools: impl Iterator<Item = ToolSpec>) -> String {
    let definition = |tool: ToolSpec| json!({"name": tool.name, "description": tool.description, "parameters": tool.schema});
    format!("<tools>\n{}\n</tools>", tools.map(definition).join("\n"))
}

/// Rewrites one exchange so that its calls are in the assistant's text, and its results are the user's.
pub fn calls_as_text(exchange: Vec<Message>) -> Vec<Message> {
    let calls: Vec<ToolCall> = exchange.iter().flat_map(Message::calls).cloned().collect();
    // Where the user has spoken after the results, those words say what comes next.
    let ends_with_results = exchange.last().is_some_and(|last| last.role == Role::Tool);
    let rewrite = |message: Message| match calls.iter().find(|call| message.answers(call)) {
        Some(call) => result_as_text(&message, &call.name),
        None if message.has_calls() => Message::new(
            Role::Assistant,
            message.parts.into_iter().map(call_as_text).collect(),
        ),
        None => message,
    };
    let mut rewritten: Vec<Message> = exchange.into_iter().map(rewrite).collect();
    if let Some(last) = rewritten.last_mut().filter(|_| ends_with_results) {
        last.parts.push(Part::Text(AFTER_RESULTS.into()));
    }
    rewritten
}

fn call_as_text(part: Part) -> Part {
    let Part::Call(call) = part else { return part };
    Part::Text(format!(
        "<tool_call>{{\"name\": {}, \"arguments\": {}}}</tool_call>",
        json!(call.name),
        call.arguments
    ))
}

/// The fence is longer than any in the result, so the result cannot close it and pass for the user's words.
fn result_as_text(result: &Message, tool: &str) -> Message {
    let text = result.text();
    let fence = fence_around(&text);
    let heading = if result.is_error {
        format!("The call of {tool} failed:")
    } else {
        format!("The result of {tool} is:")
    };
    let mut parts = vec![Part::Text(format!("{heading}\n{fence}\n{text}\n{fence}"))];
    parts.extend(result.images().cloned().map(Part::Image));
    Message::new(Role::User, parts)
}
