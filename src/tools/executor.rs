//! Taking calls through every step, in order: mend, check, approve, record, call.

use std::collections::{HashSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde_json::{Map, Value};

use super::approval::Reach;
use super::listener::OnlyOutcome;
use super::mend::mend_arguments;
use super::recording::{record_call, record_outcome};
use super::{
    CallError, Caller, Effect, Gate, Listener, Outcome, Output, Permission, Tool, Toolset, script,
};
use crate::conversation::{Conversation, History, Record};
use crate::llm::WantedCall;
use crate::mcp::{CatalogTool, Diagnostic, FileStore, MAX_NAME, Server, Task, roots};
use crate::protocol::message::text_of;
use crate::protocol::{Event, ToolCall};
use crate::text::{legal_name, prefix, random_token};

/// The most read-only calls that run together.
const MAX_TOGETHER: usize = 32;

/// Runs the calls of one caller.
pub struct Executor<'a> {
    pub gate: Gate<'a>,
    pub tools: &'a Toolset,
}

/// A call that has been mended, and has not yet run.
pub struct PendingCall {
    /// In a form that any API takes back in the history, whatever was wrong with it.
    pub call: ToolCall,
    target: Result<Callee, CallError>,
    /// Whether the user has approved it together with an earlier one.
    is_approved: bool,
    /// The id of the script that makes it.
    script: Option<String>,
}

/// A call that may run.
struct ClearedCall {
    call: ToolCall,
    target: Callee,
    script: Option<String>,
}

/// A call's tool, and what the call would reach.
struct Callee {
    tool: Rc<dyn Tool>,
    effect: Effect,
}

impl Executor<'_> {
    /// Mends the calls of one reply, and gives each an id that the history does not have yet.
    pub fn prepare(&self, calls: Vec<WantedCall>, history: &History) -> Vec<PendingCall> {
        let mut ids = HashSet::new();
        let prepare = |mut call: WantedCall| {
            if call.id.is_empty() || history.knows_call(&call.id) || !ids.insert(call.id.clone()) {
                call.id = new_id();
            }
            call.name = self.tools.meant(&call.name).into();
            let tool = self.tools.find_for_model(&call.name);
            self.pending(call, tool)
        };
        calls.into_iter().map(prepare).collect()
    }

    /// Makes one call, and returns how it ended.
    pub async fn run_one(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        conversation: &mut Conversation,
    ) -> Outcome {
        let call = WantedCall {
            id: new_id(),
            name: name.into(),
            arguments: Ok(arguments),
        };
        let pending = self.pending(call, self.tools.find(name));
        let mut only = OnlyOutcome(Err(CallError::Declined));
        self.run(vec![pending], conversation, &mut only).await;
        only.0
    }

    /// Read-only calls run together. Any other waits for all before it, and all after it wait for it.
    pub async fn run(
        &self,
        calls: Vec<PendingCall>,
        conversation: &mut Conversation,
        listener: &mut dyn Listener,
    ) {
        let mut batch = Vec::new();
        let mut calls = VecDeque::from(calls);
        while let Some(mut pending) = calls.pop_front() {
            let call = pending.call.clone();
            let runs_alone = pending
                .target
                .as_ref()
                .is_ok_and(|target| target.effect.runs_alone());
            let script = pending.script.clone();
            if runs_alone || batch.len() == MAX_TOGETHER {
                self.dispatch(std::mem::take(&mut batch), conversation, listener)
                    .await;
            }
            if let Ok(target) = &pending.target
                && let Err(refusal) = listener.admit(&call, &target.effect)
            {
                pending.target = Err(refusal);
            }
            match self
                .clear(pending, calls.make_contiguous(), conversation)
                .await
            {
                Ok(Callee {
                    effect: Effect::RunsScript,
                    ..
                }) => {
                    let outcome = self.run_script(&call, conversation, listener).await;
                    listener.finish(&call, outcome, conversation);
                }
                Ok(target) => batch.push(ClearedCall {
                    call,
                    target,
                    script,
                }),
                Err(refusal) => listener.finish(&call, Err(refusal), conversation),
            }
            if runs_alone {
                self.dispatch(std::mem::take(&mut batch), conversation, listener)
                    .await;
            }
        }
        self.dispatch(batch, conversation, listener).await;
    }

    async fn run_script(
        &self,
        call: &ToolCall,
        conversation: &mut Conversation,
        listener: &mut dyn Listener,
    ) -> Outcome {
        record_call(
            call,
            &Effect::RunsScript,
            self.gate.caller,
            None,
            conversation,
        );
        self.gate.reporter.status("Running the script");
        let make_calls = async |calls: Vec<WantedCall>,
                                conversation: &mut Conversation,
                                replies: &mut dyn Listener| {
            let pending = calls.into_iter().map(|inner| {
                let tool = self.tools.find_for_script(&inner.name);
                PendingCall {
                    script: Some(call.id.clone()),
                    ..self.pending(inner, tool)
                }
            });
            Box::pin(self.run(pending.collect(), conversation, replies)).await;
            self.gate.reporter.status("Running the script");
        };
        script::run(call, conversation, listener, make_calls).await
    }

    fn pending(&self, call: WantedCall, tool: Result<Rc<dyn Tool>, String>) -> PendingCall {
        let WantedCall {
            id,
            name,
            mut arguments,
        } = call;
        if let (Ok(arguments), Ok(tool)) = (&mut arguments, &tool)
            && self.gate.caller.is_checked()
        {
            mend_arguments(arguments, &tool.spec().schema, |written| {
                tool.check(written).is_ok()
            });
        }
        let fault = arguments.as_ref().err().cloned();
        let arguments = Value::Object(arguments.unwrap_or_default());
        let target = tool.map_err(CallError::Impossible).and_then(|tool| {
            if let Some(fault) = fault {
                return Err(CallError::Unreadable(fault));
            }
            if self.gate.caller.is_checked() {
                tool.check(&arguments).map_err(CallError::Misfit)?;
            }
            Ok(Callee {
                effect: tool.effect(&arguments).map_err(CallError::Impossible)?,
                tool,
            })
        });
        let name = match &target {
            Ok(Callee {
                effect: Effect::CallsTool(tool),
                ..
            }) => tool.name.clone(),
            _ => prefix(&legal_name(&name), MAX_NAME).into(),
        };
        PendingCall {
            call: ToolCall {
                id,
                name,
                arguments,
            },
            target,
            is_approved: false,
            script: None,
        }
    }

    fn permission(&self, pending: &PendingCall, conversation: &Conversation) -> Permission {
        let Ok(target) = &pending.target else {
            return Permission::Denied;
        };
        match self
            .gate
            .permission(&pending.call.name, &target.effect, conversation)
        {
            Permission::Asks if pending.is_approved => Permission::Allowed,
            Permission::ReadOnly | Permission::AutoApproved | Permission::Remembered
                if self.gate.replays_provider_key(&pending.call) =>
            {
                Permission::Asks
            }
            permission => permission,
        }
    }

    /// Shows a call, and gets its approval. That may cover the `later` calls of its reply too.
    async fn clear(
        &self,
        mut pending: PendingCall,
        later: &mut [PendingCall],
        conversation: &mut Conversation,
    ) -> Result<Callee, CallError> {
        let reaches_server = pending
            .target
            .as_ref()
            .is_ok_and(|target| target.effect.server().is_some());
        if reaches_server
            && let Some(placeholder) = conversation.unfilled().find_in(&pending.call.arguments)
        {
            pending.target = Err(CallError::Placeholder(placeholder.into()));
        }
        let permission = self.permission(&pending, conversation);
        let PendingCall {
            call,
            target,
            script,
            ..
        } = pending;
        if let Some(script) = script {
            self.gate.reporter.emit(Event::ScriptCall {
                script,
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: call.arguments.clone(),
            });
        } else if self.gate.caller == Caller::Model {
            self.announce(&call, permission, conversation.history());
        }
        let target = target?;
        match permission {
            Permission::Denied => return Err(CallError::Denied(call.name)),
            Permission::Asks => {}
            _ => return Ok(target),
        }
        let mut waiting: Vec<&mut PendingCall> = later.iter_mut().collect();
        waiting.retain(|pending| self.permission(pending, conversation) == Permission::Asks);
        let listed = waiting.iter().map(|pending| pending.call.clone()).collect();
        let reach = self
            .gate
            .ask(&call, &target.effect, listed, conversation)
            .await;
        let reach = reach
            .map_err(|refusal| self.with_alternatives(refusal, &target.effect, conversation))?;
        if reach == Reach::WaitingCallsToo {
            for pending in waiting {
                pending.is_approved = true;
            }
        }
        Ok(target)
    }

    fn announce(&self, call: &ToolCall, permission: Permission, history: &History) {
        let tool = self.tools.catalog.offered_as(&call.name);
        self.gate.reporter.emit(Event::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            server: tool.map(|tool| tool.server.name().into()),
            arguments: call.arguments.clone(),
            auto_approved: permission == Permission::AutoApproved,
            number: history.call_number(&call.id),
            is_asked_about: permission == Permission::Asks && self.gate.reporter.is_attended(),
        });
    }

    async fn dispatch(
        &self,
        batch: Vec<ClearedCall>,
        conversation: &mut Conversation,
        listener: &mut dyn Listener,
    ) {
        if batch.is_empty() {
            return;
        }
        // Other callers say for themselves what is going on, such as which test it is.
        if self.gate.caller == Caller::Model {
            let mut names: Vec<&str> = batch
                .iter()
                .map(|cleared| cleared.call.name.as_str())
                .collect();
            names.dedup();
            self.gate
                .reporter
                .status(format!("Running {}", names.join(", ")));
        }
        let mut running = FuturesUnordered::new();
        for ClearedCall {
            call,
            target,
            script,
        } in batch
        {
            record_call(
                &call,
                &target.effect,
                self.gate.caller,
                script.as_deref(),
                conversation,
            );
            running.push(
                target
                    .tool
                    .call(&call, conversation.history())
                    .map(|outcome| (call, target.effect, outcome))
                    .boxed_local(),
            );
        }
        while let Some((call, effect, outcome)) = running.next().await {
            if let (Effect::CallsTool(tool), Ok(Output::Tool(result))) = (&effect, &outcome)
                && let Some(task) = result.task_id()
            {
                conversation.stage(Record::Task {
                    id: call.id.clone(),
                    task: task.clone(),
                });
                conversation.sync();
                let following = follow_task(tool.server.clone(), task, &call);
                running.push(
                    following
                        .map(|outcome| (call, effect, outcome))
                        .boxed_local(),
                );
                continue;
            }
            record_outcome(&call, effect.server(), &outcome, conversation);
            self.show_users_part(&call, &outcome, conversation);
            self.note_faults(&effect, &outcome);
            listener.finish(&call, outcome, conversation);
        }
    }

    /// Collects the results of the tasks that a crash has left running. No call is made again.
    pub async fn collect_tasks(
        &self,
        conversation: &mut Conversation,
        listener: &mut dyn Listener,
    ) -> anyhow::Result<()> {
        for (recorded, task) in conversation.history().open_tasks() {
            let mut servers = self.tools.catalog.offers.iter().map(|(server, _)| server);
            let name = recorded.server.unwrap_or_default();
            let Some(server) =
                servers.find(|server| server.name() == name && server.problem().is_none())
            else {
                // Once the conversation has gone on, there is no place for the result any more.
                let fact = format!(
                    "{} was left running on the server {name}, which is unavailable.",
                    recorded.name
                );
                anyhow::ensure!(
                    self.gate
                        .reporter
                        .confirm(format!("{fact} Go on without its result?"))
                        .await,
                    "{fact} Try again once it is back, or use /undo to take that turn back."
                );
                continue;
            };
            let call = ToolCall {
                id: recorded.id,
                name: recorded.name,
                arguments: recorded.arguments,
            };
            self.gate.reporter.notice(format!(
                "Collecting the result of {}, which was left running.",
                call.name
            ));
            let outcome = follow_task(server.clone(), task, &call).await;
            record_outcome(&call, Some(server), &outcome, conversation);
            self.show_users_part(&call, &outcome, conversation);
            listener.finish(&call, outcome, conversation);
        }
        Ok(())
    }

    /// The model is not given this part of a result, so the user has to see it however little else is shown.
    fn show_users_part(&self, call: &ToolCall, outcome: &Outcome, conversation: &Conversation) {
        if self.gate.caller == Caller::Model
            && let Ok(Output::Tool(result)) = outcome
            && let Some(part) = result.for_user_alone()
        {
            self.gate.reporter.emit(Event::ForUser {
                id: Some(call.id.clone()),
                text: text_of(&FileStore(conversation.files_folder()).tool_result(&part)),
            });
        }
    }

    /// Names the tools of the same server that need no approval, since a model may have picked the wrong one.
    fn with_alternatives(
        &self,
        refusal: CallError,
        effect: &Effect,
        conversation: &Conversation,
    ) -> CallError {
        const MOST: usize = 8;
        let (CallError::Unattended { .. }, Some(server)) = (&refusal, effect.server()) else {
            return refusal;
        };
        let is_alternative = |tool: &&CatalogTool| {
            let effect = Effect::CallsTool(CatalogTool::clone(tool));
            tool.server.name() == server.name()
                && self.gate.permission(&tool.name, &effect, conversation) == Permission::ReadOnly
        };
        let tools = self.tools.catalog.tools.iter().filter(is_alternative);
        CallError::Unattended {
            read_only_tools: tools.take(MOST).map(|tool| tool.name.clone()).collect(),
        }
    }

    fn note_faults(&self, effect: &Effect, outcome: &Outcome) {
        let Effect::CallsTool(tool) = effect else {
            return;
        };
        let wire = &tool.server.wire;
        let failure = match outcome {
            Ok(Output::Tool(result)) => {
                // A model can make do with a malformed result. For other callers it is an error of their own.
                if self.gate.caller == Caller::Model
                    && let Some(fault) = tool.definition.fault_in(result)
                {
                    wire.note(Diagnostic::MalformedResult {
                        tool: tool.name.clone(),
                        fault,
                    });
                }
                result
                    .is_error()
                    .then(|| prefix(result.0.text(), 2_000).to_owned())
            }
            Err(error @ CallError::Failed { .. }) => Some(error.to_string()),
            _ => None,
        };
        if let Some(failure) = failure.filter(|_| tool.server.spec.roots.is_empty()) {
            roots::note_if_wanted(&failure, wire);
        }
    }
}

fn follow_task(
    server: Arc<Server>,
    task: String,
    call: &ToolCall,
) -> impl Future<Output = Outcome> + use<> {
    let ToolCall { id, name, .. } = call.clone();
    let task = Task::new(server.clone(), task);
    async move {
        let result = task.follow(&id, &name).await;
        result
            .map(Output::Tool)
            .map_err(|failure| CallError::failed(&server, failure))
    }
}

fn new_id() -> String {
    format!("call_{}", &random_token()[..24])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;
    use crate::config::options::Options;
    use crate::config::pattern::Patterns;
    use crate::protocol::{Attendance, Reporter};
    use crate::protocol::{Message, Part, Role};

    /// Runs `test` with an executor that has only the host's own tools.
    fn with_executor<T>(
        options: Options,
        test: impl FnOnce(Executor, &mut Conversation) -> T,
    ) -> T {
        let config = Config::for_tests(options);
        let (reporter, _updates) = Reporter::channel(Attendance::Unattended);
        let tools = Toolset::new(Default::default(), &config, None);
        let gate = Gate {
            config: &config,
            reporter: &reporter,
            caller: Caller::Model,
        };
        test(
            Executor {
                gate,
                tools: &tools,
            },
            &mut Conversation::new(&config, &reporter),
        )
    }

    fn outcome(options: Options, name: &str, arguments: Value) -> (Outcome, usize) {
        with_executor(options, |executor, conversation| {
            let arguments = arguments.as_object().unwrap().clone();
            let outcome = executor
                .run_one(name, arguments, conversation)
                .now_or_never()
                .unwrap();
            let lines = conversation.lines().unwrap();
            let calls = lines
                .iter()
                .filter(|line| matches!(line.record, Record::Call(_)));
            (outcome, calls.count())
        })
    }

    #[test]
    fn a_call_is_mended_before_it_is_checked_and_recorded() {
        let outcome = outcome(Options::default(), "find_tools", json!({"query": 7}));
        assert!(matches!(outcome, (Ok(Output::Found { .. }), 1)));
    }

    #[test]
    fn a_call_that_does_not_fit_is_not_recorded_as_sent() {
        let outcome = outcome(Options::default(), "find_tools", json!({"query": {}}));
        assert!(matches!(outcome, (Err(CallError::Misfit(_)), 0)));
    }

    #[test]
    fn a_denial_beats_yes_even_for_the_hosts_own_tools() {
        let mut options = Options::default();
        options.policy.allows_all = true;
        options.policy.deny = "find*".parse::<Patterns>().unwrap().0;
        let outcome = outcome(options, "find_tools", json!({"query": "tea"}));
        assert!(matches!(outcome, (Err(CallError::Denied(_)), 0)));
    }

    #[test]
    fn every_call_gets_a_legal_name_and_an_id_of_its_own() {
        with_executor(Options::default(), |executor, conversation| {
            let earlier = ToolCall {
                id: "old".into(),
                name: "f".into(),
                arguments: json!({}),
            };
            conversation.add_message(Message::new(Role::Assistant, vec![Part::Call(earlier)]));
            let call = |id: &str| WantedCall {
                id: id.into(),
                name: "no such!".into(),
                arguments: Ok(Map::new()),
            };
            let pending = executor.prepare(
                ["new", "new", "old", ""].map(call).into(),
                conversation.history(),
            );
            let ids: HashSet<&str> = pending
                .iter()
                .map(|pending| pending.call.id.as_str())
                .collect();
            assert!(
                ids.len() == 4 && ids.contains("new") && !ids.contains("old") && !ids.contains("")
            );
            assert_eq!(pending[0].call.name, "no_such_");
        });
    }
}
