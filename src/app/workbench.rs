//! Running `check`, `test` and `replay`, and printing what they find.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::status::Status;
use crate::config::{Config, Detail, Form};
use crate::host::{Chat, Host, Snapshot};
use crate::platform::files;
use crate::protocol::Cancelled;
use crate::text::count;
use crate::ui::hints::worded;
use crate::ui::{Console, ERROR, PLAIN, Screen, Stream, WARNING};
use crate::workbench::{
    Case, Checkup, Finding, ReplayOptions, Report, Severity, Verdict, check, replay, test,
};

/// How many of a server's tools have their size shown without `-v`.
const LARGEST_TOOLS: usize = 5;

/// An error fails the run, and so does a warning if it `is_strict`.
pub async fn check(console: &mut Console, chat: &Chat, is_strict: bool) -> Result<Status> {
    let checkup = console.drive(check::run(chat)).await?;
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
    Ok(Status::failed_if(errors > 0 || (is_strict && warnings > 0)))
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
    for finding in &checkup.findings {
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
