//! The user's own requests to a server, of which the model is not told.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::{Map, Value};

use super::listing::parameters;
use super::{Chat, OutputWatch};
use crate::config::{Detail, Dialect, Saving};
use crate::llm::schema;
use crate::mcp::content::decode_base64;
use crate::mcp::{Catalog, CatalogTool, FileStore, Server, ServerState, ToolResult};
use crate::protocol::message::text_of;
use crate::protocol::{Hint, ListLength, Message, Problem, Role};
use crate::text::{count, first_line};
use crate::tools::{CallError, Caller, Effect, Output};

/// What the user wants of a server.
pub enum ServerRequest {
    /// The arguments are mended and checked.
    Call(String),
    /// The arguments go as they are, even if they do not fit.
    CallVerbatim(String),
    Read(String),
    Prompt(String),
    /// Any method, for the only server.
    Raw(String),
}

/// A server's tool.
pub struct ToolView {
    pub name: String,
    pub server: String,
    pub description: String,
    /// As the server sent it.
    pub definition: Value,
}

/// What a server has answered.
pub struct Served {
    output: Output,
    files: FileStore,
    /// Why the request counts as failed although it has a result.
    pub fault: Option<String>,
}

impl ToolView {
    /// One of its schemas, with the references inlined.
    pub fn schema(&self, key: &str) -> Value {
        schema::adapt(&self.definition[key], Dialect::Full)
    }

    pub fn usage(&self) -> String {
        parameters(&self.definition["inputSchema"])
    }

    /// The error for arguments that are wrong.
    pub fn misuse(&self, fault: impl std::fmt::Display) -> Problem {
        Problem::misuse(format!(
            "{fault}\nUse it as: {} {}",
            self.name,
            self.usage()
        ))
    }
}

impl Served {
    pub fn json(&self) -> String {
        self.output.raw().pretty().into()
    }

    /// What a model would read. Binary content is saved, and named.
    pub fn text(&self) -> String {
        let Output::Prompt(prompt) = &self.output else {
            return text_of(&self.output.parts(&self.files));
        };
        let with_role = |message: &Message| match message.role {
            Role::User => format!("[user]\n{}", message.text()),
            _ => format!("[assistant]\n{}", message.text()),
        };
        self.files.prompt(prompt).iter().map(with_role).join("\n")
    }

    pub fn tool_result(&self) -> Option<&ToolResult> {
        match &self.output {
            Output::Tool(result) => Some(result),
            _ => None,
        }
    }

    /// The bytes of a resource that is one binary item.
    pub fn bytes(&self) -> Option<Result<Vec<u8>>> {
        let Output::Resource(result) = &self.output else {
            return None;
        };
        let only = result.contents().exactly_one().ok()?;
        let decode = || decode_base64(&only["blob"]).context("the resource is not valid base64");
        only["blob"].is_string().then(decode)
    }
}

impl Chat {
    /// A tool as it is listed now.
    pub fn tool(&self, name: &str) -> Result<ToolView> {
        let catalog = self.host.hub.catalog();
        let tool = catalog.tool(name)?;
        Ok(ToolView {
            name: tool.name.clone(),
            server: tool.server.name().into(),
            description: tool.definition.description().into(),
            definition: tool.definition.json.clone(),
        })
    }

    /// As [`Self::tool`], once the servers are ready.
    pub async fn await_tool(&self, name: &str) -> Result<ToolView> {
        let server_of = |catalog: &Catalog| Some(catalog.tool(name).ok()?.server.clone());
        self.host.wait_for(server_of).await;
        self.tool(name)
    }

    /// The tool that the user picks from a list.
    pub async fn pick_tool(&self) -> Result<ToolView> {
        let catalog = self.host.wait_for(|_| None).await;
        let reporter = &self.session.reporter;
        if !reporter.is_attended() || catalog.tools.is_empty() {
            bail!(Hint::ListTools.after(Problem::misuse("name a tool to call.")));
        }
        let label = |tool: &CatalogTool| {
            format!(
                "{} {}",
                tool.name,
                first_line(tool.definition.description())
            )
        };
        let labels = catalog.tools.iter().map(label).collect();
        let index = reporter.choose("Tool:", labels, ListLength::Short).await?;
        self.tool(&catalog.tools[index].name)
    }

    /// Makes a request, which is recorded in the conversation. An error ends with what the server has printed.
    pub async fn request(
        &self,
        request: ServerRequest,
        arguments: Map<String, Value>,
    ) -> Result<Served> {
        let (effect, purpose) = self.effect_of(&request).await?;
        let config = self.config();
        config.note_new_secrets();
        let executor = self.session.executor(match request {
            ServerRequest::CallVerbatim(_) => Caller::Verbatim,
            _ => Caller::User,
        });
        let (tool, server) = (effect.tool().cloned(), effect.server().cloned());
        let watch = OutputWatch::begin(&self.host);
        let began = Instant::now();
        let outcome = executor.request(effect, arguments).await;
        if config.options.output.detail >= Detail::WholeResults {
            let notice = format!("The call took {} ms.", began.elapsed().as_millis());
            executor.reporter.notice(notice);
        }
        for warning in watch.stray_output() {
            executor.reporter.warn(warning);
        }
        let output = match (outcome, &tool) {
            (Ok(output), _) => output,
            (Err(CallError::Misfit(faults)), Some(tool)) => {
                bail!(self.tool(&tool.name)?.misuse(faults))
            }
            // The words for a lost call already end with its server's last ones.
            (Err(error), Some(_)) if error.refusal().is_none() => bail!(Problem {
                hint: error.hint(),
                ..error.to_string().into()
            }),
            (Err(error), _) => {
                let mut problem = error.behind(&purpose);
                problem.cause += &watch.stderr().await;
                bail!(problem);
            }
        };
        let name = tool.as_ref().map_or("the request", |tool| &tool.name);
        let fault = match output.fault(tool.as_ref()) {
            Some(fault) => Some(format!("the result of {name} is malformed: {fault}.")),
            None => output
                .is_error()
                .then(|| format!("{name} returned an error.")),
        };
        // A list's faults are no reason to fail a call of a sound tool. `check` has them all.
        let refused = server
            .iter()
            .flat_map(|server| server.wire.take_refused_frames());
        let (in_lists, others): (Vec<_>, Vec<_>) = refused.partition(|frame| frame.is_list);
        if let Some(first) = in_lists.first() {
            executor.reporter.warn(format!(
                "Other hosts may not get as far as this call: {}",
                first.words
            ));
        }
        let faults = fault
            .into_iter()
            .chain(others.into_iter().map(|frame| frame.words));
        let mut fault = faults.reduce(|first, second| format!("{first}\n{second}"));
        if let Some(fault) = &mut fault {
            *fault += &watch.stderr().await;
        }
        let is_saving = config.options.saving == Saving::On;
        let files = FileStore(is_saving.then(|| config.folders.cache.join("files")));
        Ok(Served {
            output,
            files,
            fault,
        })
    }

    /// Also returns the words that start an error of the request.
    async fn effect_of(&self, request: &ServerRequest) -> Result<(Effect, String)> {
        let (host, reporter) = (&self.host, &self.session.reporter);
        Ok(match request {
            ServerRequest::Call(name) | ServerRequest::CallVerbatim(name) => {
                let tool = host.hub.catalog().tool(name)?.clone();
                reporter.status(format!("Running {name}"));
                let purpose = format!("the server {} answered", tool.server.name());
                (Effect::CallsTool(tool), purpose)
            }
            ServerRequest::Read(uri) => {
                let chosen = &host.config().options.only_servers;
                let named = chosen.iter().exactly_one().ok().map(String::as_str);
                let reader = |catalog: &Catalog| {
                    let server = catalog.reader_of(uri, named).ok()?;
                    catalog.has_resource(uri).then(|| server.clone())
                };
                let catalog = host.wait_for(reader).await;
                let purpose = format!("cannot read {uri}");
                let server = catalog.reader_of(uri, named).context(purpose.clone())?;
                reporter.status(format!("Reading {uri}"));
                (Effect::ReadsResource(server.clone(), uri.clone()), purpose)
            }
            ServerRequest::Prompt(name) => {
                let find = |catalog: &Catalog| catalog.prompt(name.trim_start_matches('/'), &[]);
                let catalog = host.wait_for(|catalog| Some(find(catalog)?.server)).await;
                let missing =
                    || Hint::ListPrompts.after(format!("no server has a prompt named {name}."));
                let found = find(&catalog).ok_or_else(missing)?;
                (
                    Effect::GetsPrompt(found.server, found.prompt.name),
                    format!("the prompt {name} failed"),
                )
            }
            ServerRequest::Raw(method) => {
                host.wait().await;
                (
                    Effect::Requests(self.only_server()?, method.clone()),
                    format!("{method} failed"),
                )
            }
        })
    }

    fn only_server(&self) -> Result<Arc<Server>> {
        let mut on = self.host.hub.servers();
        on.retain(|server| !matches!(server.state(), ServerState::Off));
        let cause = Problem::misuse(format!("there are {}.", count(on.len(), "server")));
        ensure!(on.len() == 1, Hint::ChooseServer.after(cause));
        Ok(on.remove(0))
    }
}
