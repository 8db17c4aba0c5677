//! `hobnob check`: what is wrong with each server, found without calling a tool.
//!
//! The connection has already noted the faults that it worked around. This adds the rules for each [`tool`],
//! reads what is listed, compares the [`contract`] with a snapshot, and makes a [`finding`] of each fault.

mod contract;
pub mod finding;
mod tool;

use std::cmp::Reverse;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::Map;

use super::hosts::OtherHosts;
use super::{Finding, Severity};
use crate::host::{Chat, OutputWatch};
use crate::mcp::{
    Catalog, CatalogTool, Diagnostic, Prompt, Resource, Server, ServerState, ToolFault,
};
use crate::protocol::Hint;
use crate::session::estimate::tool_tokens;
use crate::text::shorten;
use crate::tools::{CallError, Effect, Executor, Outcome, Tool, Toolset};
use crate::ui::hints::worded;
use contract::Contracts;
use finding::{CheckRule, Findings};

/// A server may list every file that it has, and the first ones show whether it can read them.
const MAX_READS: usize = 100;
const READS_AT_ONCE: usize = 4;
/// The official clients wait this long before they send a signal.
const TIME_TO_EXIT: Duration = Duration::from_secs(2);

// How to check. A doc comment here would become the help of `check`.
#[derive(Debug, Args)]
pub struct CheckOptions {
    /// Fail on a warning too
    #[arg(long)]
    pub strict: bool,
    /// Report what claude-code, codex, gemini or all of them would drop, cut or rename
    #[arg(long, value_name = "NAME", value_parser = OtherHosts::named)]
    host: Vec<OtherHosts>,
    /// Leave out the findings of this rule (repeatable)
    #[arg(
        long,
        value_name = "RULE",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    skip: Vec<CheckRule>,
    /// Compare all that the servers offer with this file
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
    /// Write the snapshot, in place of comparing with it
    #[arg(long, requires = "snapshot")]
    update: bool,
}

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
pub async fn run(options: &CheckOptions, chat: &Chat) -> Result<Checkup> {
    let host = &chat.host;
    let snapshot = match &options.snapshot {
        Some(path) if options.update && !path.exists() => Some((path, Contracts::default())),
        Some(path) => Some((path, Contracts::read(path)?)),
        None => None,
    };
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
    for server in &all {
        host.reporter.status(format!("Checking {}", server.name()));
        let mut findings = Findings {
            all: &mut checkup.findings,
            server: server.name(),
            tool: None,
        };
        if let Some(problem) = server.problem() {
            let message = format!("No host can use it: {}", worded(problem));
            findings.error(CheckRule::Unavailable, message);
        } else {
            check_tools(server, &executor.tools.catalog, &mut findings);
            for other in options.host.iter().flat_map(|hosts| &hosts.0) {
                other.check(&server.offer(), &mut findings);
            }
            let (watch, before) = (OutputWatch::begin(host), findings.all.len());
            read_what_is_listed(server, &executor, &mut findings).await;
            // A traceback has the cause, which the reply often keeps from the client.
            if let Some(last) = findings.all[before..].last_mut() {
                last.message += &watch.stderr().await;
            }
            checkup.servers.push(measure(server, &executor.tools));
        }
        add_diagnostics(server, &mut findings);
    }
    match snapshot {
        Some((path, contracts)) if options.update => {
            let is_partial = |one: &Finding| {
                matches!(
                    one.rule,
                    CheckRule::Unavailable
                        | CheckRule::UnusableTool
                        | CheckRule::ListFailed
                        | CheckRule::Cursor
                )
            };
            if checkup.findings.iter().any(is_partial) {
                host.reporter.warn(
                    "The snapshot is left as it was, since not all that is offered could be read.",
                );
                return Ok(checkup);
            }
            contracts.update(host, path)?;
            host.reporter.notice(format!("Wrote {}.", path.display()));
        }
        Some((_, contracts)) => contracts.compare(host, &mut checkup.findings),
        None => {}
    }
    add_lingering(&all, &mut checkup.findings).await;
    checkup
        .findings
        .retain(|one| !options.skip.contains(&one.rule));
    checkup.findings.sort_by_key(|one| Reverse(one.severity));
    Ok(checkup)
}

/// This ends the servers, and so comes last. One that was slow to start, as on a busy computer, gets that much longer.
async fn add_lingering(servers: &[Arc<Server>], all: &mut Vec<Finding>) {
    let lingering = join_all(
        servers
            .iter()
            .map(|server| server.outlives_its_input(TIME_TO_EXIT + server.offer().startup)),
    )
    .await;
    for (server, _) in servers
        .iter()
        .zip(lingering)
        .filter(|(_, lingers)| *lingers)
    {
        let message = format!(
            "It was still running {} s after its input had ended, so a host that crashes leaves it behind. Exit when stdin closes.",
            TIME_TO_EXIT.as_secs()
        );
        Findings {
            all,
            server: server.name(),
            tool: None,
        }
        .warn(CheckRule::Lingers, message);
    }
}

fn check_tools(server: &Arc<Server>, catalog: &Catalog, findings: &mut Findings) {
    let offer = server.offer();
    if !offer.tools.is_empty() && offer.info.capabilities["tools"].is_null() {
        findings.warn(CheckRule::UndeclaredTools, "It has tools and does not declare them, so some hosts never ask for them. Add \"tools\": {} to its capabilities.");
    }
    for definition in &server.offer().tools {
        let mut findings = findings.about(Some(&definition.name));
        tool::check(definition, &mut findings);
        let mut namesakes = catalog.namesakes(&definition.name);
        if let Some(other) = namesakes.find(|other| !Arc::ptr_eq(&other.server, server)) {
            let other = other.server.name();
            findings.warn(CheckRule::NameClash, format!("The server {other} has a tool of this name too, and some hosts keep only one. Make the name more specific."));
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
        findings.error(CheckRule::UnreadableResource, message);
    }
    let needs_nothing = |prompt: &&Prompt| prompt.arguments.iter().all(|one| !one.required);
    for Prompt { name, .. } in offer.prompts.iter().filter(needs_nothing).take(MAX_READS) {
        let effect = Effect::GetsPrompt(server.clone(), name.clone());
        if let Some(fault) = fault_in(executor.request(effect, Map::new()).await) {
            findings.error(CheckRule::UnreadablePrompt, format!("The prompt {name} requires no argument, and fails with none: {fault}. Mend it, or mark what it requires."));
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
                findings.error(CheckRule::Stdout, format!("It printed \"{text}\" on stdout, which is for JSON-RPC alone. Hosts drop the connection or a reply. Print to stderr."));
                continue;
            }
            Diagnostic::Slip(slip) => {
                // The rules for a schema say more about it.
                let is_its = |one: &Finding| {
                    one.server == server.name()
                        && one.tool == slip.tool
                        && one.severity == Severity::Error
                        && one.rule != CheckRule::Frame
                };
                if !(slip.place.contains("inputSchema") && findings.all.iter().any(is_its)) {
                    findings
                        .about(slip.tool.as_deref())
                        .error(CheckRule::Frame, slip.to_string().replacen("in", "In", 1));
                }
                continue;
            }
            Diagnostic::UnusableTool(ToolFault::Duplicate(_)) => (
                CheckRule::DuplicateName,
                "Model APIs refuse two tools of one name. Rename one.",
            ),
            Diagnostic::UnusableTool(_) => (
                CheckRule::UnusableTool,
                "Some hosts refuse the whole list for it. Mend its definition.",
            ),
            Diagnostic::StuckCursor { .. } | Diagnostic::EndlessList { .. } => (
                CheckRule::Cursor,
                "A host may page for ever. Leave nextCursor out of the last page.",
            ),
            Diagnostic::RepairedJson => (
                CheckRule::InvalidJson,
                "Other hosts drop such a message, and wait for ever. Send valid JSON.",
            ),
            Diagnostic::StrayError(_) => (
                CheckRule::StrayError,
                "Give each error its request's id, and answer no notification.",
            ),
            Diagnostic::ListFailed { .. }
            | Diagnostic::UnusableSkill { .. }
            | Diagnostic::RefreshFailed(_) => (
                CheckRule::ListFailed,
                "Mend it, or do not declare that capability.",
            ),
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
