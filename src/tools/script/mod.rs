//! A model's script: the [`engine`] runs it, and each call that it makes goes through the executor.

mod engine;

use std::collections::HashMap;

use engine::{BOUNDS, Ending, Reply, Request, ScriptCall};

use super::listener::Listener;
use super::outcome::{CallError, Outcome, Output};
use crate::conversation::Conversation;
use crate::conversation::record::Record;
use crate::lenient::Lenient;
use crate::llm;
use crate::mcp::content::FileStore;
use crate::message::{ToolCall, text_of};
use crate::text::count;

/// Runs a script to its end. `make_calls` takes some of its calls through every step.
pub async fn run(
    script: &ToolCall,
    conversation: &mut Conversation,
    outer: &mut dyn Listener,
    make_calls: impl AsyncFn(Vec<llm::Call>, &mut Conversation, &mut dyn Listener),
) -> Outcome {
    let mut requests = engine::start(script.arguments["code"].text().into(), BOUNDS)
        .map_err(|error| CallError::Impossible(error.to_string()))?;
    let mut replies = Replies {
        script: &script.id,
        outer,
        by_id: HashMap::new(),
    };
    let mut made = 0;
    while let Some(request) = requests.recv().await {
        match request {
            Request::Calls(calls, answer) => {
                let numbered = calls.into_iter().zip(made + 1..);
                let calls: Vec<_> = numbered
                    .map(|(call, number)| read_call(call, format!("{}.{number}", script.id)))
                    .collect();
                let ids: Vec<String> = calls.iter().map(|call| call.id.clone()).collect();
                made += calls.len();
                make_calls(calls, conversation, &mut replies).await;
                let _ = answer.send(
                    ids.iter()
                        .filter_map(|id| replies.by_id.remove(id))
                        .collect(),
                );
            }
            Request::EarlierResult(id, answer) => {
                let _ = answer.send(
                    conversation
                        .history()
                        .whole_result(&id)
                        .map(|result| result.text()),
                );
            }
            Request::End(ending) => return outcome(ending, made),
        }
    }
    Err(CallError::Script(
        "The script stopped with no result.".into(),
    ))
}

fn read_call(call: ScriptCall, id: String) -> llm::Call {
    let arguments =
        serde_json::from_str(&call.arguments).map_err(|_| "have to be one object.".into());
    llm::Call {
        id,
        name: call.name,
        arguments,
    }
}

fn outcome(Ending { output, error }: Ending, calls: usize) -> Outcome {
    let (output, calls) = (output.trim_end(), count(calls, "call"));
    match error {
        // The failure comes first, since the end of a long result is cut.
        Some(error) => Err(CallError::Script(
            format!("The script failed after {calls}. {error}\n{output}")
                .trim_end()
                .into(),
        )),
        None if output.is_empty() => Ok(Output::Text(format!(
            "[The script made {calls}, and neither returned nor logged anything.]"
        ))),
        None => Ok(Output::Text(format!(
            "{output}\n[The script made {calls}.]"
        ))),
    }
}

/// Turns the outcomes of a script's calls into what the script gets.
struct Replies<'a> {
    script: &'a str,
    outer: &'a mut dyn Listener,
    by_id: HashMap<String, Reply>,
}

impl Listener for Replies<'_> {
    fn finish(&mut self, call: &ToolCall, outcome: Outcome, conversation: &mut Conversation) {
        let reply = match outcome {
            Ok(output) => reply_with(output, &FileStore(conversation.files_folder())),
            Err(refusal) => {
                let reason = self.outer.explain(&refusal, conversation);
                conversation.stage(Record::ScriptFault {
                    script: self.script.into(),
                    name: call.name.clone(),
                    reason: reason.clone(),
                });
                Reply::Error(reason)
            }
        };
        self.by_id.insert(call.id.clone(), reply);
    }
}

fn reply_with(output: Output, files: &FileStore) -> Reply {
    let is_error = output.is_error();
    // What is meant for the user alone must not reach the model by way of a script.
    let output = match output {
        Output::Tool(result) => Output::Tool(result.for_model().unwrap_or(result)),
        other => other,
    };
    match &output {
        _ if is_error => Reply::Error(text_of(&output.parts(files))),
        Output::Tool(result) if let Some(json) = result.structured() => Reply::Json(json.into()),
        _ => Reply::Text(text_of(&output.parts(files))),
    }
}
