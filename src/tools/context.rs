//! One call that is being made, and what goes into the log before and after it.

use std::sync::Arc;

use anyhow::anyhow;
use serde_json::{Value, json};

use super::{CallError, Caller, Effect, Executor, Outcome, Output};
use crate::conversation::{Call, Record, Source};
use crate::mcp::inspection::{STAMP, WITHHELD};
use crate::mcp::{
    CatalogTool, Diagnostic, PromptResult, RequestScope, ResourceResult, Server, Task, ToolResult,
    roots,
};
use crate::protocol::message::text_of;
use crate::protocol::{Event, ToolCall};
use crate::text::prefix;

/// All that a running call may use. Its events, forms, sampling and records go where its executor says.
pub struct CallContext<'a> {
    pub call: &'a ToolCall,
    pub executor: &'a Executor,
    /// Of the inspection by which it was approved.
    pub(super) stamp: Option<&'a str>,
    effect: &'a Effect,
    scope: Arc<RequestScope>,
}

impl<'a> CallContext<'a> {
    pub(super) fn new(call: &'a ToolCall, effect: &'a Effect, executor: &'a Executor) -> Self {
        let scope = Arc::new(RequestScope {
            sampling: executor.sampling.clone(),
            prepared_answers: executor.prepared_answers.clone(),
            ..RequestScope::new(&call.id, &call.name, &executor.reporter)
        });
        Self {
            call,
            executor,
            stamp: None,
            effect,
            scope,
        }
    }

    /// The executor for the calls that are made on this one's behalf.
    pub fn child(&self) -> Executor {
        let mut child = self.executor.clone();
        child.reporter.speaker.parent_call = Some(self.call.id.clone());
        child
    }

    /// Sends the request that this call was approved for. No other can be sent from here.
    pub async fn send(&self) -> Outcome {
        let arguments = &self.call.arguments;
        let request = async |server: &Server, method: &str, params: Value| {
            let result = Box::pin(server.request(method, &params, &self.scope)).await;
            result.map_err(|failure| CallError::failed(server, failure))
        };
        Ok(match self.effect {
            Effect::CallsTool(tool) => {
                let mut params = json!({"name": tool.definition.name, "arguments": arguments});
                if let Some(stamp) = self.stamp {
                    params["_meta"] = json!({STAMP: stamp});
                } else if let Some(withheld) = self.executor.withheld_from(&tool.server) {
                    params["_meta"] = json!({WITHHELD: withheld});
                }
                let result = ToolResult(request(&tool.server, "tools/call", params).await?);
                let Some(task) = result.task_id() else {
                    return Ok(Output::Tool(result));
                };
                self.executor.record(Record::Task {
                    id: self.call.id.clone(),
                    task: task.clone(),
                });
                self.executor.conversation.sync();
                return self.follow(&tool.server, task).await;
            }
            Effect::ReadsResource(server, uri) => {
                let result = request(server, "resources/read", json!({"uri": uri})).await?;
                Output::Resource(ResourceResult(result))
            }
            Effect::GetsPrompt(server, name) => {
                let params = json!({"name": name, "arguments": arguments});
                Output::Prompt(PromptResult(request(server, "prompts/get", params).await?))
            }
            Effect::Requests(server, method) => {
                Output::Json(request(server, method, arguments.clone()).await?)
            }
            Effect::None | Effect::MakesCalls | Effect::Delegates | Effect::ReadsSkill => {
                return Err(anyhow!("it was approved for no server.").into());
            }
        })
    }

    /// Polls the task that the call has become.
    pub(super) async fn follow(&self, server: &Arc<Server>, task: String) -> Outcome {
        let task = Task::new(server.clone(), task, self.scope.clone());
        let result = Box::pin(task.follow()).await.map(Output::Tool);
        result.map_err(|failure| CallError::failed(server, failure))
    }

    /// A change is synced before it is sent, so that no crash can hide that it may have happened.
    pub(super) fn record_call(&self) {
        let Self {
            call,
            executor,
            effect,
            ..
        } = self;
        let conversation = &executor.conversation;
        let source = match effect {
            Effect::ReadsSkill => Some(Source::Skill),
            // What the user calls for themselves is not shown to the model.
            _ if executor.caller.is_user() => None,
            _ => effect
                .server()
                .and_then(|server| Source::of_server(&server.spec)),
        };
        if let Some(source) = source {
            conversation.add_local_data(source);
        }
        if let Effect::CallsTool(CatalogTool { server, .. }) = effect {
            let offer = server.offer();
            conversation.add_tools(server.name(), offer.version, offer.definitions());
        }
        executor.record(Record::Call(Call {
            id: call.id.clone(),
            name: call.name.clone(),
            server: effect.server().map(|server| server.name().into()),
            tool: effect.tool().map(|tool| tool.definition.name.clone()),
            prompt: match effect {
                Effect::GetsPrompt(_, name) => Some(name.clone()),
                _ => None,
            },
            by_user: executor.caller.is_user(),
            script: executor.script.clone(),
            arguments: call.arguments.clone(),
            read_only: effect.is_read_only(),
        }));
        if !effect.is_read_only() {
            conversation.sync();
        }
    }

    /// Records whatever a server answered, even an error, and tells the user what only they can act on.
    pub(super) fn conclude(&self, outcome: &Outcome) {
        self.scope.take_progress_messages();
        let frames = std::mem::take(&mut *self.scope.frames.lock());
        if !frames.is_empty() {
            let id = Some(self.call.id.clone());
            self.executor.stage(Record::Frames { id, frames });
        }
        let (result, error) = match outcome {
            Ok(Output::Text(_)) => return,
            Ok(output) => (Some(output.raw()), None),
            Err(error) => (None, error.refusal()),
        };
        if result.is_some() || error.is_some() {
            self.executor.record(Record::Result {
                id: self.call.id.clone(),
                result: result.unwrap_or_default(),
                error,
                forms: self.scope.given_answers.lock().drain(..).collect(),
            });
        }
        if self.executor.caller == Caller::Model
            && let Ok(Output::Tool(result)) = outcome
        {
            self.show_what_the_model_lacks(result);
        }
        if let Some(tool) = self.effect.tool()
            && tool.server.spec.roots.is_empty()
        {
            let failure = match outcome {
                Ok(output) if output.is_error() => prefix(output.raw().text(), 2_000).into(),
                Ok(_) => return,
                Err(error) => error.to_string(),
            };
            roots::note_if_wanted(&failure, &tool.server.wire);
        }
    }

    /// A model is not given the content for the user alone, and can make do with a malformed result.
    fn show_what_the_model_lacks(&self, result: &ToolResult) {
        if let Some(part) = result.for_user_alone() {
            self.executor.reporter.emit(Event::ForUser {
                id: Some(self.call.id.clone()),
                text: text_of(&self.executor.files().tool_result(&part)),
            });
        }
        if let Some(CatalogTool {
            name,
            server,
            definition,
        }) = self.effect.tool()
            && let Some(fault) = definition.fault_in(result)
        {
            let tool = name.clone();
            server
                .wire
                .note(Diagnostic::MalformedResult { tool, fault });
        }
    }
}

/// A call that is cancelled has no result, but its progress may say how far it got.
impl Drop for CallContext<'_> {
    fn drop(&mut self) {
        if let Some(messages) = self.scope.take_progress_messages() {
            let id = self.executor.script.as_ref().unwrap_or(&self.call.id);
            let mut progress = self.executor.conversation.last_progress.borrow_mut();
            progress.insert(id.clone(), messages);
        }
    }
}
