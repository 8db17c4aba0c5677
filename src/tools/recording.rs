//! What goes into the log before and after each call.

use std::sync::Arc;

use super::{CallError, Caller, Effect, Outcome, Output};
use crate::conversation::{Conversation, Record, Source, record};
use crate::json::RawJson;
use crate::mcp::{Failure, Server};
use crate::protocol::ToolCall;

/// A change is synced before it is sent, so that no crash can hide that it may have happened.
pub fn record_call(
    call: &ToolCall,
    effect: &Effect,
    caller: Caller,
    script: Option<&str>,
    conversation: &mut Conversation,
) {
    // What the user calls for themselves is not shown to the model.
    if !caller.is_user()
        && let Some(server) = effect.server()
        && let Some(source) = Source::of_server(&server.spec)
    {
        conversation.add_local_data(source);
    }
    if matches!(effect, Effect::ReadsSkill) {
        conversation.add_local_data(Source::Skill);
    }
    let mut own_name = None;
    if let Effect::CallsTool(tool) = effect {
        let offer = tool.server.offer();
        let definitions = || {
            offer
                .tools
                .iter()
                .map(|definition| definition.json.clone())
                .collect()
        };
        conversation.add_tools(tool.server.name(), offer.version, definitions);
        own_name = Some(tool.definition.name.clone());
    }
    conversation.append(Record::Call(record::Call {
        id: call.id.clone(),
        name: call.name.clone(),
        server: effect.server().map(|server| server.name().into()),
        tool: own_name,
        prompt: None,
        by_user: caller.is_user(),
        script: script.map(String::from),
        arguments: call.arguments.clone(),
        read_only: effect.is_read_only(),
    }));
    if !effect.is_read_only() {
        conversation.sync();
    }
}

/// Records whatever a server answered, even an error.
pub fn record_outcome(
    call: &ToolCall,
    server: Option<&Arc<Server>>,
    outcome: &Outcome,
    conversation: &mut Conversation,
) {
    let id = call.id.clone();
    let forms = server
        .map(|server| server.wire.forms.take_given())
        .unwrap_or_default();
    match outcome {
        Ok(Output::Found { tools, .. }) => conversation.stage(Record::Found {
            tools: tools.clone(),
        }),
        Ok(Output::Skill { name, text }) => conversation.stage(Record::Skill {
            name: name.clone(),
            text: text.clone(),
            id: Some(id),
        }),
        Ok(output) => {
            if let Some(result) = output.raw() {
                conversation.append(Record::Result {
                    id,
                    result: result.clone(),
                    error: None,
                    forms,
                });
            }
        }
        Err(CallError::Failed { failure, .. }) if matches!(**failure, Failure::Refused(_)) => {
            conversation.append(Record::Result {
                id,
                result: RawJson::default(),
                error: Some(failure.to_string()),
                forms,
            });
        }
        Err(_) => {}
    }
}
