//! `run_script`, by which a model makes many calls, or digests a large result, in one step.
//!
//! The [`engine`] runs the script in a [`process`] of its own, which sends us [`messages`], and each call that it
//! makes goes through the executor. `values.js` and [`traces`] keep a value from being sent changed, and
//! `faults.js` says where a script went wrong.

mod engine;
mod messages;
mod process;
mod traces;

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use itertools::Itertools;
use serde_json::{Value, json};

use super::builtin::load_skill::LOAD_SKILL;
use super::context::CallContext;
use super::executor::PendingCall;
use super::{
    Builtin, CallError, Effect, Executor, Listener, Outcome, Output, Situation, Tool, Toolset,
};
use crate::conversation::{Conversation, Record};
use crate::json::{Faults, Lenient};
use crate::llm::WantedCall;
use crate::mcp::FileStore;
use crate::platform::files::MIB;
use crate::protocol::message::text_of;
use crate::protocol::{DELEGATE, Event, RUN_SCRIPT, ToolCall, ToolSpec};
use crate::text::count;
use engine::BOUNDS;
use messages::{ScriptCall, ScriptEnd, ScriptReply, ScriptRequest};
use process::Process;

pub use process::{COMMAND, serve};

const DESCRIPTION: &str = "Run JavaScript, as the body of an async function, to make many tool calls or to digest a large \
    result. `await tools.NAME({...})` or `tools[\"a-name\"]` gives a tool's structured content, or else its text, uncut, \
    and throws if the call fails. `result(id)` gives the uncut text of an earlier call. You get only what it returns or \
    passes to console.log. setTimeout can pause it for 120 s in all. It has no files, network, imports or other web APIs. Integers past 2^53 are BigInt.";

pub struct RunScript;

impl Builtin for RunScript {
    fn name(&self) -> &'static str {
        RUN_SCRIPT
    }

    fn is_of_use(&self, situation: Situation, _: &Toolset) -> bool {
        situation.wants_scripts
    }
}

#[async_trait(?Send)]
impl Tool for RunScript {
    fn spec(&self, _: &Toolset) -> ToolSpec {
        self.described(DESCRIPTION, json!({"code": {"type": "string"}}), &["code"])
    }

    fn effect(&self, _: &Value, _: &Toolset) -> Result<Effect> {
        Ok(Effect::MakesCalls)
    }

    async fn call(&self, arguments: &Value, context: &CallContext) -> Outcome {
        let (id, mut executor) = (&context.call.id, context.child());
        executor.script = Some(id.clone());
        run(arguments["code"].text(), id, &executor).await
    }
}

/// Runs the script of the call `id` to its end.
async fn run(code: &str, id: &str, executor: &Executor) -> Outcome {
    let mut process = Process::start(code)
        .await
        .context("its process did not start")?;
    let mut replies = Replies::default();
    let mut asked = 0;
    let error = loop {
        executor.reporter.status("Running the script");
        let answers = match process.next_request().await {
            Ok(ScriptRequest::Calls(calls)) => {
                let numbered = (asked + 1..).zip(calls);
                let calls = numbered
                    .map(|(number, call)| read(call, &format!("{id}.{number}")))
                    .collect_vec();
                asked += calls.len();
                let executor = executor.ready_for(&calls).await;
                let pending = calls
                    .into_iter()
                    .map(|call| prepare(call, &executor))
                    .collect_vec();
                let ids = pending.iter().map(|one| one.call.id.clone()).collect_vec();
                executor.run(pending, &mut replies).await;
                if replies.is_full() {
                    break out_of_memory();
                }
                replies.take(&ids)
            }
            Ok(ScriptRequest::EarlierResult(id)) => {
                vec![earlier_result(&id, &executor.conversation)]
            }
            Ok(ScriptRequest::Pause(time)) => {
                executor.reporter.status("The script is pausing");
                tokio::time::sleep(time).await;
                Vec::new()
            }
            Ok(ScriptRequest::End(ScriptEnd { output, error })) => {
                return outcome(&output, error, asked);
            }
            Err(error) => break format!("Its process ended: {error}."),
        };
        if let Err(error) = process.answer(answers).await {
            break format!("Its process ended: {error}.");
        }
    };
    outcome("", Some(error), asked - replies.withheld)
}

fn out_of_memory() -> String {
    format!(
        "The results of the calls that it started together passed the limit of {} MiB of memory.",
        BOUNDS.memory / MIB
    )
}

fn earlier_result(id: &str, conversation: &Conversation) -> ScriptReply {
    match conversation.history().whole_result(id) {
        Some(result) => ScriptReply::Text(result.text()),
        None => ScriptReply::Error(format!("There is no result with the id {id}.")),
    }
}

fn read(ScriptCall { name, arguments }: ScriptCall, id: &str) -> WantedCall {
    let unreadable = |error| Faults(format!("have to be one object: {error}."));
    WantedCall::new(
        id,
        &name,
        serde_json::from_str(&arguments).map_err(unreadable),
    )
}

fn prepare(call: WantedCall, executor: &Executor) -> PendingCall<'_> {
    let tool = match &*call.name {
        // These act on the conversation itself.
        name @ (RUN_SCRIPT | LOAD_SKILL | DELEGATE) => Err(anyhow!("a script cannot call {name}.")),
        name => executor.tools.find(name),
    };
    executor.pending(call, tool)
}

fn outcome(output: &str, error: Option<String>, calls: usize) -> Outcome {
    let (output, calls) = (output.trim_end(), count(calls, "call"));
    if let Some(error) = error {
        // The failure comes first, since the end of a long result is cut.
        let words = format!("The script failed after {calls}. {error}\n{output}");
        return Err(CallError::Midway(words.trim_end().into()));
    }
    Ok(Output::Text(match output {
        "" => format!("[The script made {calls}, and neither returned nor logged anything.]"),
        _ => format!("{output}\n[The script made {calls}.]"),
    }))
}

/// Turns the outcomes of a script's calls into what the script gets.
#[derive(Default)]
struct Replies {
    by_id: HashMap<String, ScriptReply>,
    /// Of the replies that the script has not been sent yet.
    bytes: usize,
    /// How many calls were not made, because there was no room for their results.
    withheld: usize,
}

impl Replies {
    fn is_full(&self) -> bool {
        self.bytes > BOUNDS.memory
    }

    /// One reply for each id, since the script matches them to its calls by their order.
    fn take(&mut self, ids: &[String]) -> Vec<ScriptReply> {
        self.bytes = 0;
        let missing = || ScriptReply::Error("The call gave no result.".into());
        ids.iter()
            .map(|id| self.by_id.remove(id).unwrap_or_else(missing))
            .collect()
    }
}

impl Listener for Replies {
    fn admit(&mut self, _: &ToolCall, _: &Effect) -> Result<(), CallError> {
        if self.is_full() {
            self.withheld += 1;
            return Err(CallError::Midway(out_of_memory()));
        }
        Ok(())
    }

    fn finish(&mut self, call: &ToolCall, outcome: Outcome, executor: &Executor) {
        let reply = match outcome {
            Ok(output) => reply_with(output, &executor.files()),
            Err(refusal) => {
                let reason = if self.is_full() {
                    out_of_memory()
                } else {
                    executor.explain(&refusal)
                };
                let script = executor.script.clone();
                executor.conversation.stage(Record::ScriptFault {
                    script: script.unwrap_or_default(),
                    name: call.name.clone(),
                    reason: reason.clone(),
                });
                ScriptReply::Error(reason)
            }
        };
        executor.reporter.emit(Event::ScriptResult {
            script: executor.script.clone().unwrap_or_default(),
            id: call.id.clone(),
            name: call.name.clone(),
            text: reply.text().into(),
            is_error: matches!(reply, ScriptReply::Error(_)),
        });
        self.bytes += reply.text().len();
        if !self.is_full() {
            self.by_id.insert(call.id.clone(), reply);
        }
    }
}

fn reply_with(output: Output, files: &FileStore) -> ScriptReply {
    let is_error = output.is_error();
    // What is meant for the user alone must not reach the model by way of a script.
    let output = match output {
        Output::Tool(result) => Output::Tool(result.for_model().unwrap_or(result)),
        other => other,
    };
    match &output {
        _ if is_error => ScriptReply::Error(text_of(&output.parts(files))),
        Output::Tool(result) if let Some(json) = result.structured() => {
            ScriptReply::Json(json.into())
        }
        _ => ScriptReply::Text(text_of(&output.parts(files))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_more_calls_are_made_once_their_results_fill_the_memory() {
        let executor = Executor::for_tests(Default::default());
        let mut replies = Replies {
            bytes: BOUNDS.memory - 1,
            ..Replies::default()
        };
        let call = ToolCall::default();
        assert!(replies.admit(&call, &Effect::None).is_ok());
        replies.finish(&call, Ok(Output::Text("ab".into())), &executor);
        assert!(replies.admit(&call, &Effect::None).is_err() && replies.by_id.is_empty());
    }
}
