//! Running the calls of one reply. Whatever goes wrong with a call is a result for the model to read.

use std::collections::HashSet;
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;

use super::Agent;
use super::approval::{Gate, Standing, is_denied};
use super::host_tools::{self, HostTool};
use super::repeats::TELL_AFTER;
use crate::conversation::history::UNKNOWN_OUTCOME;
use crate::conversation::record::{Call, Record};
use crate::event::Event;
use crate::llm;
use crate::llm::schema::{self, Dialect};
use crate::mcp::catalog::{Catalog, Entry, legal};
use crate::mcp::check::check_value;
use crate::mcp::{Failure, Server};
use crate::message::{Message, Part, ToolCall};
use crate::text::{Lenient, prefix, random_token};
use crate::tools::mend::mend_arguments;

/// A call that any API takes back in the history.
pub(super) struct Mended {
    pub call: ToolCall,
    /// As the model wrote it, which may not be a legal name.
    name: String,
    /// Why its arguments could not be read.
    fault: Option<String>,
}

/// A call that is approved and has to go to a server.
enum Errand {
    Tool(Entry),
    Resource(Arc<Server>),
}

impl Errand {
    fn server(&self) -> &Arc<Server> {
        match self {
            Self::Tool(entry) => &entry.server,
            Self::Resource(server) => server,
        }
    }
}

impl Agent {
    pub(super) fn mend_calls(&self, calls: Vec<llm::Call>, catalog: &Catalog) -> Vec<Mended> {
        let mut ids = HashSet::new();
        let mend = |llm::Call { mut id, name, mut arguments }| {
            if id.is_empty() || self.conversation.history().knows_call(&id) || !ids.insert(id.clone()) {
                id = format!("call_{}", &random_token()[..24]);
            }
            let schema = match HostTool::named(&name) {
                Some(tool) => Some(tool.schema()),
                None => {
                    catalog.tool(&name).ok().map(|entry| schema::adapt(entry.tool.schema(), Dialect::Full))
                }
            };
            if let (Ok(arguments), Some(schema)) = (&mut arguments, &schema) {
                mend_arguments(arguments, schema);
            }
            let fault = arguments.as_ref().err().cloned();
            let arguments = arguments.unwrap_or_default().into();
            Mended { call: ToolCall { id, name: prefix(&legal(&name), 64).into(), arguments }, name, fault }
        };
        calls.into_iter().map(mend).collect()
    }

    /// Read-only calls run together. Any other waits for all before it, and all after it wait for it.
    pub(super) async fn run_calls(&mut self, calls: &[Mended], catalog: &Catalog) {
        if let Some(turn) = &mut self.current {
            turn.repeats.expect(calls.iter().map(|mended| &mended.call));
        }
        let mut batch = Vec::new();
        for mended in calls {
            let is_change = catalog.tool(&mended.name).is_ok_and(|entry| !entry.tool.is_read_only())
                && HostTool::named(&mended.name).is_none();
            if is_change {
                self.dispatch(std::mem::take(&mut batch)).await;
            }
            if self.current.as_ref().is_some_and(|turn| turn.repeats.is_exhausted(&mended.call)) {
                self.conversation.add(Message::failure(&mended.call.id, "This repeated call was not run."));
                continue;
            }
            match self.prepare(mended, catalog).await {
                Ok(Some(errand)) => batch.push((&mended.call, errand)),
                Ok(None) => {}
                Err(refusal) => self.finish_call(&mended.call, vec![Part::Text(refusal)], true),
            }
            if is_change {
                self.dispatch(std::mem::take(&mut batch)).await;
            }
        }
        self.dispatch(batch).await;
    }

    /// Shows, checks and approves a call. `None` means that the host has answered it itself.
    async fn prepare(
        &mut self,
        Mended { call, name, fault }: &Mended,
        catalog: &Catalog,
    ) -> Result<Option<Errand>, String> {
        let gate = Gate { settings: &self.settings, reporter: &self.reporter };
        let host_tool = HostTool::named(name);
        let entry = catalog.tool(name).map(|entry| (entry, gate.standing(entry)));
        let target = entry.as_ref().ok().filter(|_| host_tool.is_none());
        self.reporter.emit(Event::ToolCall {
            id: call.id.clone(),
            name: call.name.clone(),
            server: target.map(|(entry, _)| entry.server.name().into()),
            arguments: call.arguments.clone(),
            auto_approved: target.is_some_and(|(_, standing)| *standing == Standing::AutoApproved),
        });
        let not_run = |why: &str| format!("The call was not run: its arguments {why}");
        let misfit = |fault: String| not_run(&format!("do not fit the tool's schema: {fault}"));
        let check_syntax = || fault.as_deref().map_or(Ok(()), |fault| Err(not_run(fault)));
        let Some(host_tool) = host_tool else {
            let (entry, standing) = entry.map_err(|error| format!("The call was not run: {error}"))?;
            check_syntax()?;
            entry
                .tool
                .check_arguments(&call.arguments, |schema| schema::adapt(schema, Dialect::Full))
                .map_err(misfit)?;
            gate.approve(entry, standing, &call.arguments).await?;
            return Ok(Some(Errand::Tool(entry.clone())));
        };

        check_syntax()?;
        let given = call.arguments.clone();
        check_value(&host_tool.schema(), &given).map_err(misfit)?;
        if is_denied(&self.settings.options, &[name]) {
            return Err(format!("The user has forbidden {name} with --deny, so it was not run."));
        }
        let text = match host_tool {
            HostTool::ReadResource => {
                let server = catalog
                    .reader_of(given["uri"].text(), given["server"].nonempty())
                    .map_err(|error| error.to_string())?;
                gate.approve_read(server, &given).await?;
                return Ok(Some(Errand::Resource(server.clone())));
            }
            HostTool::ReadResult => {
                host_tools::read_result(self.conversation.history(), &given, self.window())?
            }
            HostTool::FindTools => {
                let (tools, text) = host_tools::find_tools(catalog, given["query"].text());
                self.conversation.stage(Record::Found { tools });
                text
            }
        };
        self.record_call(call, None);
        self.finish_call(call, vec![Part::Text(text)], false);
        Ok(None)
    }

    async fn dispatch(&mut self, batch: Vec<(&ToolCall, Errand)>) {
        if batch.is_empty() {
            return;
        }
        let names: Vec<&str> = batch.iter().map(|(call, _)| &*call.name).collect();
        self.reporter.status(format!("Running {}", names.join(", ")));
        let mut running = FuturesUnordered::new();
        for (call, errand) in batch {
            self.record_call(call, Some(&errand));
            running.push(async move {
                let outcome = match &errand {
                    Errand::Tool(entry) => entry.call(&call.arguments).await,
                    Errand::Resource(server) => server.read(call.arguments["uri"].text()).await,
                };
                (call, errand, outcome)
            });
        }
        while let Some((call, errand, outcome)) = running.next().await {
            let (id, server) = (call.id.clone(), errand.server().name());
            let failure = match outcome {
                Ok(result) => {
                    let parts = match errand {
                        Errand::Tool(_) => self.shelf().tool_result(&result),
                        Errand::Resource(_) => self.shelf().resource(&result),
                    };
                    let is_error = result["isError"] == true;
                    self.conversation.stage(Record::Result { id, result, error: None });
                    self.finish_call(call, parts, is_error);
                    continue;
                }
                Err(failure @ Failure::Refused { .. }) => {
                    self.conversation.stage(Record::Result {
                        id,
                        result: Value::Null,
                        error: Some(failure.to_string()),
                    });
                    format!("The server {server} answered with {failure}")
                }
                Err(Failure::Lost(reason)) => {
                    format!("{UNKNOWN_OUTCOME} No answer came from the server {server}: {reason}")
                }
                Err(failure) => {
                    format!("The call was not run, because the server {server} is unavailable: {failure}")
                }
            };
            // A dying server's stderr may hold its token.
            let failure = self.settings.secrets.mask(&failure).into_owned();
            self.finish_call(call, vec![Part::Text(failure)], true);
        }
    }

    fn record_call(&mut self, call: &ToolCall, errand: Option<&Errand>) {
        let entry = if let Some(Errand::Tool(entry)) = errand { Some(entry) } else { None };
        if let Some(Entry { server, .. }) = entry {
            let offer = server.offer();
            if !self.recorded_offers.iter().any(|recorded| Arc::ptr_eq(recorded, &offer)) {
                let definitions = offer.tools.iter().map(|tool| tool.definition.clone()).collect();
                self.conversation.stage(Record::Tools { server: server.name().into(), definitions });
                self.recorded_offers.push(offer);
            }
        }
        let read_only = entry.is_none_or(|entry| entry.tool.is_read_only());
        self.conversation.append(Record::Call(Call {
            id: call.id.clone(),
            name: call.name.clone(),
            server: errand.map(|errand| errand.server().name().into()),
            tool: entry.map(|entry| entry.tool.name.clone()),
            arguments: call.arguments.clone(),
            read_only,
        }));
        if !read_only {
            self.conversation.sync();
        }
    }

    fn finish_call(&mut self, call: &ToolCall, parts: Vec<Part>, is_error: bool) {
        let mut message = Message::result(&call.id, parts, is_error);
        let repeats = self.current.as_mut().map_or(0, |turn| turn.repeats.count(call, &message));
        if repeats >= TELL_AFTER {
            message.parts.insert(0, Part::Text(format!(
                "[You have now made this same call {repeats} times in a row, with the same result. Do not repeat it. \
                 Try something else, or answer the user.]"
            )));
        }
        self.reporter.emit(Event::ToolResult {
            id: call.id.clone(),
            name: call.name.clone(),
            text: message.text(),
            is_error,
        });
        self.conversation.add(message);
    }
}
