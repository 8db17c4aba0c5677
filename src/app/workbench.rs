//! Running `call`, `check`, `test` and `replay`, and printing what they find.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::cli::CallOptions;
use super::status::Status;
use crate::config::{Config, Detail, Form};
use crate::host::{Chat, Host, Snapshot};
use crate::platform::files;
use crate::protocol::Cancelled;
use crate::text::count;
use crate::ui::hints::worded;
use crate::ui::{Console, ERROR, PLAIN, PrintTo, Screen, Stream, TypedCall, WARNING, commands};
use crate::workbench::hosts::OtherHost;
use crate::workbench::{
    Case, CheckOptions, Checkup, Finding, ReplayOptions, Report, Severity, Verdict, check, replay,
    test,
};

/// How many of a server's tools have their size shown without `-v`.
const LARGEST_TOOLS: usize = 5;

/// An answer is recorded even if it is an error, since a replay can expect that too.
pub async fn call(console: &mut Console, chat: &Chat, options: CallOptions) -> Result<()> {
    let typed = TypedCall {
        tool: options.tool,
        values: options.values,
        json: options.args.unwrap_or_default(),
        is_raw: options.raw,
    };
    let config = chat.config();
    let recorder = options
        .record
        .as_deref()
        .map(|path| replay::Recorder::open(path, &config));
    let recorder = recorder.transpose()?;
    console.drive(chat.start_servers()).await?;
    let outcome = match &options.host {
        Some(other) => call_as(other, console, chat, typed).await,
        None => commands::call::tool(console, chat, typed, PrintTo::Stdout).await,
    };
    recorder.map_or(Ok(()), |recorder| recorder.add_calls_of(chat))?;
    outcome
}

async fn call_as(
    other: &OtherHost,
    console: &mut Console,
    chat: &Chat,
    typed: TypedCall,
) -> Result<()> {
    let (tool, request, arguments) = commands::call::prepare(console, chat, typed).await?;
    if let Some(reason) = other.why_dropped(&tool.server, &tool.definition) {
        bail!("{} was not called. {reason}", tool.name);
    }
    let served = console.drive(chat.request(request, arguments)).await?;
    let (text, losses) = served
        .tool_result()
        .map(|result| other.result_for_model(result))
        .unwrap_or_default();
    console.screen.print(&text);
    for loss in losses {
        console.screen.hint(&loss);
    }
    served.fault.map_or(Ok(()), |fault| bail!(fault))
}

/// An error fails the run, and so does a warning with `--strict`.
pub async fn check(console: &mut Console, chat: &Chat, options: &CheckOptions) -> Result<Status> {
    let checkup = console.drive(check::run(options, chat)).await?;
    let config = chat.config();
    let is_error = |finding: &&Finding| finding.severity == Severity::Error;
    let errors = checkup.findings.iter().filter(is_error).count();
    let warnings = checkup.findings.len() - errors;
    let screen = &mut console.screen;
    if config.options.output.form == Form::Json {
        let json = serde_json::to_string_pretty(&checkup)?;
        screen.json_text(&config.secrets.mask_json(json));
    } else {
        print_checkup(&checkup, config.options.output.detail, screen);
        let counts = [count(errors, "error"), count(warnings, "warning")];
        screen.say(&(counts.join(", ") + "."));
    }
    Ok(Status::failed_if(
        errors > 0 || (options.strict && warnings > 0),
    ))
}

fn print_checkup(checkup: &Checkup, detail: Detail, screen: &mut Screen) {
    for server in &checkup.servers {
        let tools = count(server.tools.len(), "tool");
        screen.say(&format!(
            "{} started in {} ms, and has {tools} of about {} tokens.",
            server.name, server.startup_ms, server.tokens
        ));
        for (rank, tool) in server.tools.iter().enumerate() {
            if rank < LARGEST_TOOLS || detail >= Detail::WholeResults {
                let size = format!("{:>7} ", tool.tokens);
                screen.show(Stream::Out, PLAIN, &size, &tool.name);
            }
        }
    }
    let findings = match detail >= Detail::WholeResults {
        true => checkup.findings.clone(),
        false => check::finding::folded(&checkup.findings),
    };
    for finding in findings {
        let style = match finding.severity {
            Severity::Error => ERROR,
            Severity::Warning => WARNING,
        };
        screen.show(Stream::Out, style, "", &finding.to_string());
    }
}

/// With `--watch`, the tests run again after each change, until Ctrl-C.
pub async fn test(
    console: &mut Console,
    chat: &mut Chat,
    files: &[PathBuf],
    junit: Option<&Path>,
) -> Result<Status> {
    let config = chat.config();
    loop {
        let report = match console.drive(test::run(files, chat)).await {
            Err(error) if !error.is::<Cancelled>() => {
                let name = "the tests can be run";
                Report(vec![Case::new("", name, Verdict::Failed, &worded(error))])
            }
            outcome => outcome?,
        };
        let (passed, failed) = (report.count(Verdict::Passed), report.count(Verdict::Failed));
        let summary = format!("{passed} passed, {failed} failed.");
        let status = finish(&report, &summary, junit, &config, &mut console.screen)?;
        if config.options.watched.is_empty() {
            return Ok(status);
        }
        console.reporter.status("Waiting for a change");
        let paths = [&config.options.watched, files].concat();
        console.wait_for(next_change(&paths)).await?;
    }
}

async fn next_change(paths: &[PathBuf]) {
    let before = Snapshot::of(paths);
    while Snapshot::of(paths) == before {
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

pub async fn replay(console: &mut Console, host: &Host, options: &ReplayOptions) -> Result<Status> {
    let (report, calls) = console.drive(replay::run(options, host)).await?;
    let differences = count(report.count(Verdict::Failed), "difference");
    let mut summary = format!("Replayed {}: {differences}.", count(calls, "call"));
    if options.update {
        summary += " Each file with no failure now has today's answers.";
    }
    let (junit, config) = (options.junit.as_deref(), host.config());
    finish(&report, &summary, junit, &config, &mut console.screen)
}

fn finish(
    report: &Report,
    summary: &str,
    junit: Option<&Path>,
    config: &Config,
    screen: &mut Screen,
) -> Result<Status> {
    if config.options.output.form == Form::Json {
        screen.json(&report.to_json());
    } else {
        for case in &report.0 {
            screen.print(&case.to_string());
        }
        screen.say(summary);
    }
    if let Some(path) = junit {
        files::replace(path, report.to_junit())?;
    }
    Ok(Status::failed_if(report.count(Verdict::Failed) > 0))
}
