//! `hobnob check`: what is wrong with each server, found without calling a tool.
//!
//! The connection has already noted the faults that it worked around. This adds the rules for each [`tool`],
//! reads what is listed, and makes a [`finding`] of each fault.

pub mod finding;
mod tool;

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Map;

use super::Finding;
use crate::host::{Chat, OutputWatch};
use crate::mcp::{
    Catalog, CatalogTool, Diagnostic, Prompt, Resource, Server, ServerState, ToolFault,
};
use crate::protocol::Hint;
use crate::session::estimate::tool_tokens;
use crate::text::shorten;
use crate::tools::{CallError, Effect, Executor, Outcome, Tool, Toolset};
use crate::ui::hints::worded;
use finding::Findings;

/// A server may list every file that it has, and the first ones show whether it can read them.
const MAX_READS: usize = 100;
const READS_AT_ONCE: usize = 4;

/// All that one run found.
#[derive(Default, Serialize)]
pub struct Checkup {
    pub findings: Vec<Finding>,
    pub servers: Vec<Measures>,
}

/// What a server costs.
#[derive(Serialize)]
pub struct Measures {
    pub name: String,
    pub startup_ms: u128,
    /// An estimate of what its tools add to every request.
    pub tokens: usize,
    /// The largest first.
    pub tools: Vec<ToolSize>,
}

/// What one tool's definition adds to every request.
#[derive(Serialize)]
pub struct ToolSize {
    pub name: String,
    pub tokens: usize,
}

/// Checks every server that is turned on.
pub async fn run(chat: &Chat) -> Result<Checkup> {
    let host = &chat.host;
    host.start().await?;
    host.settle().await;
    let executor = chat.session.holding_executor();
    let mut all = host.hub.servers();
    all.retain(|server| !matches!(server.state(), ServerState::Off));
    ensure!(
        !all.is_empty(),
        Hint::GiveServer.after("there is no server to check.")
    );
    let mut checkup = Checkup::default();
    for server in all {
        host.reporter.status(format!("Checking {}", server.name()));
        let mut findings = Findings {
            all: &mut checkup.findings,
            server: server.name(),
            tool: None,
        };
        if let Some(problem) = server.problem() {
            let message = format!("No host can use it: {}", worded(problem));
            findings.error("unavailable", message);
        } else {
            check_tools(&server, &executor.tools.catalog, &mut findings);
            let (watch, before) = (OutputWatch::begin(host), findings.all.len());
            read_what_is_listed(&server, &executor, &mut findings).await;
            // A traceback has the cause, which the reply often keeps from the client.
            if let Some(last) = findings.all[before..].last_mut() {
                last.message += &watch.stderr().await;
            }
            checkup.servers.push(measure(&server, &executor.tools));
        }
        add_diagnostics(&server, &mut findings);
    }
    checkup.findings.sort_by_key(|one| Reverse(one.severity));
    Ok(checkup)
}

fn check_tools(server: &Arc<Server>, catalog: &Catalog, findings: &mut Findings) {
    for definition in &server.offer().tools {
        let mut findings = findings.about(Some(&definition.name));
        tool::check(definition, &mut findings);
        let mut namesakes = catalog.namesakes(&definition.name);
        if let Some(other) = namesakes.find(|other| !Arc::ptr_eq(&other.server, server)) {
            let other = other.server.name();
            findings.warn("name-clash", format!("The server {other} has a tool of this name too, and some hosts keep only one. Make the name more specific."));
        }
    }
}

/// A prompt that requires arguments is left out, since made-up values could be refused with good reason.
async fn read_what_is_listed(
    server: &Arc<Server>,
    executor: &Executor,
    findings: &mut Findings<'_>,
) {
    if executor.tools.options.policy.denies_server(server.name()) {
        let cause = format!(
            "The resources and prompts of {} are not checked, because it is denied.",
            server.name()
        );
        return executor.reporter.warn(Hint::CheckDenials.after(cause));
    }
    let offer = server.offer();
    let resources = offer.resources.iter().filter(|one| !one.is_template);
    let read = async |Resource { uri, .. }: &Resource| {
        let fault = fault_in(executor.read(server, uri).await)?;
        Some(format!(
            "{uri} is listed, and cannot be read: {fault}. Mend its handler, or stop listing it."
        ))
    };
    let reads = stream::iter(resources.take(MAX_READS)).map(read);
    let messages: Vec<_> = reads.buffered(READS_AT_ONCE).collect().await;
    for message in messages.into_iter().flatten() {
        findings.error("unreadable-resource", message);
    }
    let needs_nothing = |prompt: &&Prompt| prompt.arguments.iter().all(|one| !one.required);
    for Prompt { name, .. } in offer.prompts.iter().filter(needs_nothing).take(MAX_READS) {
        let effect = Effect::GetsPrompt(server.clone(), name.clone());
        if let Some(fault) = fault_in(executor.request(effect, Map::new()).await) {
            findings.error("unreadable-prompt", format!("The prompt {name} requires no argument, and fails with none: {fault}. Mend it, or mark what it requires."));
        }
    }
}

fn fault_in(outcome: Outcome) -> Option<String> {
    match outcome {
        Ok(output) => output.fault(None),
        Err(CallError::Failed { failure, .. }) => Some(failure.to_string()),
        Err(error) => Some(error.to_string().trim_end_matches('.').into()),
    }
}

fn add_diagnostics(server: &Server, findings: &mut Findings) {
    let mut has_named_output = false;
    for diagnostic in server.wire.diagnostics.lock().clone() {
        let (rule, remedy) = match &diagnostic {
            Diagnostic::StrayOutput(_) if has_named_output => continue,
            Diagnostic::StrayOutput(text) => {
                has_named_output = true;
                let text = shorten(text, 200);
                findings.error("stdout", format!("It printed \"{text}\" on stdout, which is for JSON-RPC alone. Hosts drop the connection or a reply. Print to stderr."));
                continue;
            }
            Diagnostic::UnusableTool(ToolFault::Duplicate(_)) => (
                "duplicate-name",
                "Model APIs refuse two tools of one name. Rename one.",
            ),
            Diagnostic::UnusableTool(_) => (
                "unusable-tool",
                "Some hosts refuse the whole list for it. Mend its definition.",
            ),
            Diagnostic::StuckCursor { .. } | Diagnostic::EndlessList { .. } => (
                "cursor",
                "A host may page for ever. Leave nextCursor out of the last page.",
            ),
            Diagnostic::RepairedJson => (
                "invalid-json",
                "Other hosts drop such a message, and wait for ever. Send valid JSON.",
            ),
            Diagnostic::StrayError(_) => (
                "stray-error",
                "Give each error its request's id, and answer no notification.",
            ),
            Diagnostic::ListFailed { .. }
            | Diagnostic::UnusableSkill { .. }
            | Diagnostic::RefreshFailed(_) => {
                ("list-failed", "Mend it, or do not declare that capability.")
            }
            Diagnostic::MalformedResult { .. } | Diagnostic::WantsRoots => continue,
        };
        let tool = match &diagnostic {
            Diagnostic::UnusableTool(fault) => fault.tool(),
            _ => None,
        };
        let message = format!("{}. {remedy}", diagnostic.to_string().trim_end_matches('.'));
        findings.about(tool).error(rule, message);
    }
}

fn measure(server: &Arc<Server>, toolset: &Toolset) -> Measures {
    let size = |tool: &CatalogTool| ToolSize {
        name: tool.definition.name.clone(),
        tokens: tool_tokens(&tool.spec(toolset)),
    };
    let all = toolset.catalog.tools.iter();
    let own = all.filter(|tool| Arc::ptr_eq(&tool.server, server));
    let mut tools: Vec<ToolSize> = own.map(size).collect();
    tools.sort_by_key(|tool| Reverse(tool.tokens));
    Measures {
        name: server.name().into(),
        startup_ms: server.offer().startup.as_millis(),
        tokens: tools.iter().map(|tool| tool.tokens).sum(),
        tools,
    }
}
