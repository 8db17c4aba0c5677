//! A model's script. The [`engine`] runs it in a [`process`] of its own, which sends us [`messages`], and each
//! call that it makes goes through the executor. `values.js` and [`traces`] keep a value from being sent changed.

mod engine;
mod messages;
mod process;
mod traces;

use std::collections::HashMap;

use super::{CallError, Effect, Listener, Outcome, Output};
use crate::conversation::{Conversation, Record};
use crate::json::Lenient;
use crate::llm::WantedCall;
use crate::mcp::FileStore;
use crate::platform::files::MIB;
use crate::protocol::ToolCall;
use crate::protocol::message::text_of;
use crate::text::count;
use engine::BOUNDS;
use messages::{ScriptCall, ScriptEnd, ScriptReply, ScriptRequest};
use process::Process;

pub use process::{COMMAND, serve};

/// Runs a script to its end. `make_calls` takes some of its calls through every step.
pub(super) async fn run(
    script: &ToolCall,
    conversation: &mut Conversation,
    outer: &mut dyn Listener,
    make_calls: impl AsyncFn(Vec<WantedCall>, &mut Conversation, &mut dyn Listener),
) -> Outcome {
    let mut process = Process::start(script.arguments["code"].text())
        .await
        .map_err(|error| CallError::Impossible(format!("its process did not start: {error}")))?;
    let mut replies = Replies {
        script: &script.id,
        outer,
        by_id: HashMap::new(),
        bytes: 0,
        withheld: 0,
    };
    let mut asked = 0;
    let error = loop {
        let answers = match process.next_request().await {
            Ok(ScriptRequest::Calls(calls)) => {
                let numbered = calls.into_iter().zip(asked + 1..);
                let calls: Vec<_> = numbered
                    .map(|(call, number)| read_call(call, format!("{}.{number}", script.id)))
                    .collect();
                let ids: Vec<String> = calls.iter().map(|call| call.id.clone()).collect();
                asked += calls.len();
                make_calls(calls, conversation, &mut replies).await;
                if replies.is_full() {
                    break out_of_memory();
                }
                replies.take(&ids)
            }
            Ok(ScriptRequest::EarlierResult(id)) => vec![earlier_result(&id, conversation)],
            Ok(ScriptRequest::End(ending)) => return outcome(ending, asked),
            Err(error) => break format!("Its process ended: {error}."),
        };
        if let Err(error) = process.answer(answers).await {
            break format!("Its process ended: {error}.");
        }
    };
    let ending = ScriptEnd {
        output: String::new(),
        error: Some(error),
    };
    outcome(ending, asked - replies.withheld)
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

fn read_call(call: ScriptCall, id: String) -> WantedCall {
    let arguments = serde_json::from_str(&call.arguments)
        .map_err(|error| format!("have to be one object: {error}."));
    WantedCall {
        id,
        name: call.name,
        arguments,
    }
}

fn outcome(ScriptEnd { output, error }: ScriptEnd, calls: usize) -> Outcome {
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
    by_id: HashMap<String, ScriptReply>,
    /// Of the replies that the script has not been sent yet.
    bytes: usize,
    /// How many calls were not made, because there was no room for their results.
    withheld: usize,
}

impl Replies<'_> {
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

impl Listener for Replies<'_> {
    fn admit(&mut self, _: &ToolCall, _: &Effect) -> Result<(), CallError> {
        if self.is_full() {
            self.withheld += 1;
            return Err(CallError::Script(out_of_memory()));
        }
        Ok(())
    }

    fn finish(&mut self, call: &ToolCall, outcome: Outcome, conversation: &mut Conversation) {
        let reply = match outcome {
            Ok(output) => reply_with(output, &FileStore(conversation.files_folder())),
            Err(refusal) => {
                let reason = if self.is_full() {
                    out_of_memory()
                } else {
                    self.outer.explain(&refusal, conversation)
                };
                conversation.stage(Record::ScriptFault {
                    script: self.script.into(),
                    name: call.name.clone(),
                    reason: reason.clone(),
                });
                ScriptReply::Error(reason)
            }
        };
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
    use crate::config::Config;
    use crate::protocol::{Attendance, Reporter};
    use crate::tools::listener::OnlyOutcome;

    #[test]
    fn no_more_calls_are_made_once_their_results_fill_the_memory() {
        let (reporter, _updates) = Reporter::channel(Attendance::Unattended);
        let mut conversation = Conversation::new(&Config::for_tests(Default::default()), &reporter);
        let mut replies = Replies {
            script: "s",
            outer: &mut OnlyOutcome(Err(CallError::Declined)),
            by_id: HashMap::new(),
            bytes: BOUNDS.memory - 1,
            withheld: 0,
        };
        let call = ToolCall {
            id: "s.1".into(),
            name: "f".into(),
            arguments: Default::default(),
        };
        assert!(replies.admit(&call, &Effect::None).is_ok());
        replies.finish(&call, Ok(Output::Text("ab".into())), &mut conversation);
        assert!(replies.admit(&call, &Effect::None).is_err() && replies.by_id.is_empty());
    }
}
