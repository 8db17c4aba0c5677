//! Taking calls through every step, in order: mend, check, approve, record, call.

use std::cell::{Cell, RefCell};
use std::collections::{HashSet, VecDeque};
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use futures::channel::mpsc::UnboundedSender;
use futures::stream::FuturesUnordered;
use itertools::Itertools;
use serde_json::{Map, Value};
use tokio::sync::mpsc;

use super::context::CallContext;
use super::mend::mend_arguments;
use super::{CallError, Caller, Company, Effect, Errand, Outcome, READ_RESOURCE, Tool, Toolset};
use crate::config::MASK;
use crate::conversation::{Call, Conversation, Record};
use crate::llm::WantedCall;
use crate::mcp::inspection::Inspection;
use crate::mcp::{FileStore, FormAnswers, MAX_NAME, SamplingRequest, Server};
use crate::protocol::{Hint, Reporter, Shortfall, ToolCall};
use crate::text::{legal_name, prefix, random_token};

/// The most calls that run together.
const MAX_TOGETHER: usize = 32;

/// Makes the calls of one caller, in one conversation.
#[derive(Clone)]
pub struct Executor {
    pub tools: Rc<Toolset>,
    pub conversation: Rc<Conversation>,
    pub reporter: Reporter,
    pub caller: Caller,
    /// The id of the script whose calls these are.
    pub script: Option<String>,
    /// Where a server's requests for the model go. None refuses them.
    pub sampling: Option<mpsc::Sender<SamplingRequest>>,
    /// Where tasks for helpers go. None refuses them.
    pub errands: Option<UnboundedSender<Errand>>,
    /// What is answered to forms in place of asking the user.
    pub prepared_answers: FormAnswers,
    /// Where records wait that are to go into the log later, or never. With None they go there at once.
    pub held_records: Option<Rc<RefCell<Vec<Record>>>>,
    /// Why the first call that was not allowed was not.
    pub refusal: Rc<Cell<Option<Shortfall>>>,
}

/// Follows the calls of one reply as they run.
pub trait Listener {
    /// Says why a call should not be made after all, now that the calls before it have been.
    fn admit(&mut self, call: &ToolCall, effect: &Effect) -> Result<(), CallError>;

    /// Takes the outcome of a call. Those that run together finish in any order.
    fn finish(&mut self, call: &ToolCall, outcome: Outcome, executor: &Executor);
}

/// A call that has been mended, and has not yet run.
pub struct PendingCall<'a> {
    /// In a form that any API takes back in the history, whatever was wrong with it.
    pub call: ToolCall,
    pub(super) target: Result<Callee<'a>, CallError>,
    /// Whether the user has approved it together with an earlier one.
    pub(super) is_approved: bool,
}

/// What a call would reach, and the tool that makes it. With none, the effect's request is sent as it is.
pub(super) struct Callee<'a> {
    pub tool: Option<&'a dyn Tool>,
    pub effect: Effect,
    /// Empty until its turn has come, since the calls before it may change what it would do.
    pub inspection: Inspection,
}

impl<'a> Callee<'a> {
    fn new(tool: Option<&'a dyn Tool>, effect: Effect) -> Self {
        let inspection = Inspection::default();
        Self {
            tool,
            effect,
            inspection,
        }
    }
}

impl Executor {
    pub fn new(
        tools: Toolset,
        conversation: &Rc<Conversation>,
        reporter: &Reporter,
        caller: Caller,
    ) -> Self {
        Self {
            tools: tools.into(),
            conversation: conversation.clone(),
            reporter: reporter.clone(),
            caller,
            script: None,
            sampling: None,
            errands: None,
            prepared_answers: FormAnswers::default(),
            held_records: None,
            refusal: Rc::default(),
        }
    }

    /// Where the binary content of results goes.
    pub fn files(&self) -> FileStore {
        FileStore(self.conversation.files_folder())
    }

    pub(super) fn record(&self, record: Record) {
        match &self.held_records {
            Some(held) => held.borrow_mut().push(record),
            None => self.conversation.append(record),
        }
    }

    /// As [`Self::record`], for a record that can wait to be written with the next.
    pub(super) fn stage(&self, record: Record) {
        match &self.held_records {
            Some(held) => held.borrow_mut().push(record),
            None => self.conversation.stage(record),
        }
    }

    /// This executor, once the servers that `calls` need have started. What is only remembered of a server
    /// decides nothing about a call.
    pub async fn ready_for(&self, calls: &[WantedCall]) -> Self {
        let mut executor = self.clone();
        loop {
            let tools = &executor.tools;
            let mut awaited = tools.catalog.remembered().collect_vec();
            if awaited.is_empty() {
                return executor;
            }
            let effect = |call: &WantedCall| {
                let arguments = call.arguments.clone().unwrap_or_default().into();
                tools
                    .find(tools.meant(&call.name))?
                    .effect(&arguments, tools)
            };
            // What no server is known to have, any of them may have by now.
            if let Ok(effects) = calls.iter().map(effect).collect::<Result<Vec<_>>>() {
                let needed = || effects.iter().filter_map(Effect::server);
                awaited.retain(|server| needed().any(|one| Arc::ptr_eq(one, server)));
            }
            if awaited.is_empty() {
                return executor;
            }
            executor = self.after_start_of(&awaited).await;
        }
    }

    /// This executor, once every server has started.
    pub async fn ready_for_all(&self) -> Self {
        self.after_start_of(&self.tools.catalog.remembered().collect_vec())
            .await
    }

    async fn after_start_of(&self, servers: &[&Arc<Server>]) -> Self {
        for server in servers {
            self.reporter
                .status(format!("Waiting for {} to start", server.name()));
            server.started().await;
            Box::pin(server.refresh()).await;
        }
        let mut executor = self.clone();
        Rc::make_mut(&mut executor.tools).catch_up();
        executor
    }

    /// Mends the calls of one reply, and gives each an id that the history does not have yet.
    pub fn prepare(&self, calls: Vec<WantedCall>) -> Vec<PendingCall<'_>> {
        let mut ids = HashSet::new();
        let prepare = |mut call: WantedCall| {
            let is_known = self.conversation.history().knows_call(&call.id);
            if call.id.is_empty() || is_known || !ids.insert(call.id.clone()) {
                call.id = new_id();
            }
            // A name that the model was given is no slip, even if its tool has gone since.
            if !self.conversation.history().has_offered(&call.name) {
                call.name = self.tools.meant(&call.name).into();
            }
            let tool = self.tools.find_for_model(&call.name);
            self.pending(call, tool)
        };
        calls.into_iter().map(prepare).collect()
    }

    /// Makes one request to a server, and returns how it ended.
    pub async fn request(&self, mut effect: Effect, arguments: Map<String, Value>) -> Outcome {
        let is_its =
            |server: &&Arc<Server>| effect.server().is_some_and(|one| Arc::ptr_eq(one, server));
        let Some(server) = self.tools.catalog.remembered().find(is_its) else {
            return self.request_of_started(effect, arguments).await;
        };
        let executor = self.after_start_of(&[server]).await;
        if let Effect::CallsTool(tool) = &mut effect {
            let live = executor
                .tools
                .catalog
                .tool_of(server.name(), &tool.definition.name);
            *tool = live
                .with_context(|| format!("there is no tool named {}.", tool.name))?
                .clone();
        }
        executor.request_of_started(effect, arguments).await
    }

    async fn request_of_started(&self, effect: Effect, arguments: Map<String, Value>) -> Outcome {
        let id = new_id();
        let name = match &effect {
            Effect::CallsTool(tool) => {
                let call = WantedCall::new(&id, &tool.name, Ok(arguments));
                return self.run_alone(self.pending(call, Ok(tool))).await;
            }
            Effect::GetsPrompt(_, name) => format!("/{name}"),
            Effect::Requests(_, method) => method.clone(),
            _ => READ_RESOURCE.into(),
        };
        let mut arguments = Value::Object(arguments);
        if let Effect::ReadsResource(_, uri) = &effect {
            arguments["uri"] = uri.as_str().into();
        }
        let call = ToolCall {
            id,
            name,
            arguments,
        };
        let target = Ok(Callee::new(None, effect));
        self.run_alone(PendingCall {
            call,
            target,
            is_approved: false,
        })
        .await
    }

    pub async fn read(&self, server: &Arc<Server>, uri: &str) -> Outcome {
        let effect = Effect::ReadsResource(server.clone(), uri.into());
        self.request(effect, Map::new()).await
    }

    /// As [`Self::read`], and the user is told when the resource changes.
    pub async fn attach(&self, server: &Arc<Server>, uri: &str) -> Outcome {
        let outcome = self.read(server, uri).await;
        outcome.inspect(|_| server.subscribe(uri))
    }

    async fn run_alone(&self, pending: PendingCall<'_>) -> Outcome {
        let (call, callee) = self.clear(pending, &mut []).await?;
        Box::pin(self.make(&call, &callee)).await
    }

    /// Read-only calls run together, and so do helpers. Any other waits for all before it, and all after it wait for it.
    pub async fn run(&self, calls: Vec<PendingCall<'_>>, listener: &mut dyn Listener) {
        let mut batch = Vec::new();
        let mut calls = VecDeque::from(calls);
        while let Some(mut pending) = calls.pop_front() {
            let call = pending.call.clone();
            let company = pending
                .target
                .as_ref()
                .ok()
                .map(|callee| callee.effect.company());
            let is_stranger =
                |(_, other): &(_, Callee)| company.is_some_and(|own| own != other.effect.company());
            if batch.first().is_some_and(is_stranger) || batch.len() == MAX_TOGETHER {
                self.dispatch(mem::take(&mut batch), listener).await;
            }
            if let Ok(callee) = &pending.target
                && let Err(refusal) = listener.admit(&call, &callee.effect)
            {
                pending.target = Err(refusal);
            }
            match self.clear(pending, calls.make_contiguous()).await {
                Ok(cleared) => batch.push(cleared),
                Err(refusal) => listener.finish(&call, Err(refusal), self),
            }
            if company == Some(Company::Alone) {
                self.dispatch(mem::take(&mut batch), listener).await;
            }
        }
        self.dispatch(batch, listener).await;
    }

    /// Mends and checks a call of the `tool` that was found for it.
    pub(super) fn pending<'a>(
        &self,
        wanted: WantedCall,
        tool: Result<&'a dyn Tool>,
    ) -> PendingCall<'a> {
        let WantedCall {
            id,
            name,
            arguments,
        } = wanted;
        let unreadable = arguments.as_ref().err().cloned();
        let mut arguments = Value::Object(arguments.unwrap_or_default());
        let target = match (tool, unreadable) {
            (Err(error), _) => Err(error.into()),
            (Ok(_), Some(fault)) => Err(CallError::Unreadable(fault)),
            (Ok(tool), None) => self.callee(tool, &mut arguments),
        };
        let name = match target.as_ref().ok().and_then(|callee| callee.effect.tool()) {
            Some(tool) => tool.name.clone(),
            None => prefix(&legal_name(&name), MAX_NAME).into(),
        };
        let call = ToolCall {
            id,
            name,
            arguments,
        };
        PendingCall {
            call,
            target,
            is_approved: false,
        }
    }

    fn callee<'a>(
        &self,
        tool: &'a dyn Tool,
        arguments: &mut Value,
    ) -> Result<Callee<'a>, CallError> {
        if self.caller.is_checked() {
            let schema = tool.spec(&self.tools).schema;
            let check = |arguments: &Value| tool.check(arguments, &schema);
            if let Value::Object(fields) = arguments {
                mend_arguments(fields, &schema, |written| check(written).is_ok());
            }
            check(arguments).map_err(CallError::Misfit)?;
        }
        let effect = tool.effect(arguments, &self.tools)?;
        Ok(Callee::new(Some(tool), effect))
    }

    async fn dispatch(&self, batch: Vec<(ToolCall, Callee<'_>)>, listener: &mut dyn Listener) {
        let names = batch.iter().map(|(call, _)| &call.name).dedup().join(", ");
        if !batch.is_empty() {
            self.reporter.status(format!("Running {names}"));
        }
        let mut running = FuturesUnordered::new();
        for (call, callee) in &batch {
            running.push(async move { (call, self.make(call, callee).await) });
        }
        while let Some((call, outcome)) = running.next().await {
            listener.finish(call, outcome, self);
        }
    }

    async fn make(&self, call: &ToolCall, callee: &Callee<'_>) -> Outcome {
        let mut context = CallContext::new(call, &callee.effect, self);
        context.stamp = callee.inspection.stamp.as_deref();
        context.record_call();
        let outcome = match callee.tool {
            Some(tool) => tool.call(&call.arguments, &context).await,
            None => context.send().await,
        };
        context.conclude(&outcome);
        outcome
    }

    /// The words for a call that gave no output. A dying server's stderr may hold its token, so they are masked.
    pub fn explain(&self, error: &CallError) -> String {
        self.refusal.set(self.refusal.get().or(match error {
            CallError::Unattended { .. } => Some(Shortfall::ApprovalNeeded),
            CallError::Denied(_) | CallError::Declined(_) => Some(Shortfall::CallRefused),
            _ => None,
        }));
        let words = error.to_string();
        let masked = self.tools.config.secrets.mask(&words);
        if masked != words {
            self.conversation.unfilled.borrow_mut().add(MASK);
        }
        masked.into_owned()
    }

    /// Collects the results of the tasks that a crash has left running. No call is made again.
    pub async fn collect_tasks(&self, listener: &mut dyn Listener) -> Result<()> {
        let open_tasks = self.conversation.history().open_tasks();
        if !open_tasks.is_empty() {
            self.ready_for_all().await;
        }
        for (recorded, task) in open_tasks {
            let Call {
                id,
                name,
                arguments,
                ..
            } = recorded;
            let server = recorded.server.unwrap_or_default();
            let is_its_own =
                |known: &&Arc<Server>| known.name() == server && known.problem().is_none();
            let Some(server) = self.tools.catalog.servers().find(is_its_own) else {
                // Once the conversation has gone on, there is no place for the result any more.
                let fact = format!(
                    "{name} was left running on the server {server}, which is unavailable."
                );
                let question = format!("{fact} Go on without its result?");
                if !self.reporter.confirm(question).await {
                    bail!(Hint::Undo.after(fact + " Try again once it is back."));
                }
                continue;
            };
            self.reporter.notice(format!(
                "Collecting the result of {name}, which was left running."
            ));
            let call = ToolCall {
                id,
                name,
                arguments,
            };
            let context = CallContext::new(&call, &Effect::None, self);
            let outcome = context.follow(server, task).await;
            context.conclude(&outcome);
            listener.finish(&call, outcome, self);
        }
        Ok(())
    }
}

fn new_id() -> String {
    format!("call_{}", &random_token()[..24])
}

#[cfg(test)]
impl Executor {
    /// One that has only the host's own tools.
    pub fn for_tests(options: crate::config::SessionOptions) -> Self {
        let config = crate::config::Config::for_tests(Default::default());
        let (reporter, _) = Reporter::channel(crate::protocol::Attendance::Unattended);
        let conversation = Conversation::new(".".as_ref(), &config, &reporter).into();
        let tools = Toolset {
            hub: crate::mcp::Hub::new(&config, reporter.clone(), Default::default(), [].into()),
            catalog: Arc::default(),
            config: config.into(),
            options: options.into(),
            narrowing: Rc::default(),
            window: None,
            withdrawn: Vec::new(),
        };
        Self::new(tools, &conversation, &reporter, Caller::Model)
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;
    use crate::config::{Patterns, Ruling, SessionOptions};
    use crate::protocol::{Message, Part, Role};
    use crate::tools::outcome::Output;

    fn wanted(id: &str, name: &str, arguments: Value) -> WantedCall {
        let arguments = Ok(arguments.as_object().unwrap().clone());
        WantedCall {
            id: id.into(),
            name: name.into(),
            arguments,
        }
    }

    /// How a search ended, and how many calls were recorded.
    fn search(options: SessionOptions, query: Value) -> (Outcome, usize) {
        let executor = Executor::for_tests(options);
        let mut pending = executor.prepare(vec![wanted("", "find_tools", json!({"query": query}))]);
        let outcome = executor.run_alone(pending.remove(0)).now_or_never();
        let mut lines = executor.conversation.lines().unwrap();
        lines.retain(|line| matches!(line.record, Record::Call(_)));
        (outcome.unwrap(), lines.len())
    }

    #[test]
    fn a_call_is_mended_before_it_is_checked_and_recorded() {
        let outcome = search(SessionOptions::default(), json!(7));
        assert!(matches!(outcome, (Ok(Output::Text(text)), 1) if text.starts_with("No tool")));
    }

    #[test]
    fn a_call_that_does_not_fit_is_not_recorded_as_sent() {
        let outcome = search(SessionOptions::default(), json!({}));
        assert!(matches!(outcome, (Err(CallError::Misfit(_)), 0)));
    }

    #[test]
    fn a_denial_beats_yes_even_for_the_hosts_own_tools() {
        let mut options = SessionOptions::default();
        options.policy.allows_all = true;
        let patterns = "find*".parse::<Patterns>().unwrap();
        options.policy.add(Ruling::Deny, patterns.0);
        let outcome = search(options, json!("tea"));
        assert!(matches!(outcome, (Err(CallError::Denied(_)), 0)));
    }

    #[test]
    fn every_call_gets_a_legal_name_and_an_id_of_its_own() {
        let executor = Executor::for_tests(SessionOptions::default());
        let earlier = Part::Call(ToolCall {
            id: "old".into(),
            name: "f".into(),
            arguments: json!({}),
        });
        executor
            .conversation
            .add_message(Message::new(Role::Assistant, vec![earlier]));
        let calls = ["new", "new", "old", ""].map(|id| wanted(id, "no such!", json!({})));
        let pending = executor.prepare(calls.into());
        let ids: HashSet<&str> = pending.iter().map(|pending| &*pending.call.id).collect();
        assert!(ids.len() == 4 && ids.contains("new") && !ids.contains("old") && !ids.contains(""));
        assert_eq!(pending[0].call.name, "no_such_");
    }
}
