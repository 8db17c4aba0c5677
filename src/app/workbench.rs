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
use crate::workbench::{Case, Checkup, Report, Severity, Verdict, check, replay, test};

/// How many of a server's tools have their size shown without `-v`.
const LARGEST_TOOLS: usize = 5;

/// `failing` is the mildest severity that fails the run.
pub async fn check(console: &mut Console, chat: &Chat, failing: Severity) -> Result<Status> {
    let checkup = console.drive(check::run(chat)).await?;
    let config = chat.config();
    match config.options.output.form {
        Form::Json => console.screen.json_text(
            &config
                .secrets
                .mask_json(serde_json::to_string_pretty(&checkup)?),
        ),
        Form::Text => print_checkup(&checkup, &config, &mut console.screen),
    }
    let has_failed = checkup
        .findings
        .iter()
        .any(|finding| finding.severity <= failing);
    Ok(if has_failed {
        Status::Failed
    } else {
        Status::Done
    })
}

fn print_checkup(checkup: &Checkup, config: &Config, screen: &mut Screen) {
    for server in &checkup.servers {
        let tools = count(server.tools.len(), "tool");
        screen.say(&format!(
            "{} started in {} ms, and has {tools} of about {} tokens.",
            server.name, server.startup_ms, server.tokens
        ));
        let shown = if config.options.output.detail >= Detail::WholeResults {
            usize::MAX
        } else {
            LARGEST_TOOLS
        };
        for tool in server.tools.iter().take(shown) {
            screen.show(
                Stream::Out,
                PLAIN,
                &format!("{:>7} ", tool.tokens),
                &tool.name,
            );
        }
    }
    for finding in &checkup.findings {
        let style = if finding.severity == Severity::Error {
            ERROR
        } else {
            WARNING
        };
        screen.show(Stream::Out, style, "", &finding.to_string());
    }
    let errors = checkup
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
        .count();
    screen.say(&format!(
        "{}, {}.",
        count(errors, "error"),
        count(checkup.findings.len() - errors, "warning")
    ));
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
            Err(error) if !error.is::<Cancelled>() => Report(vec![Case::new(
                "",
                "the tests can be run",
                Verdict::Failed,
                worded(error),
            )]),
            outcome => outcome?,
        };
        let summary = format!(
            "{} passed, {} failed.",
            report.count(Verdict::Passed),
            report.count(Verdict::Failed)
        );
        let status = finish(&report, &summary, junit, &config, &mut console.screen)?;
        if config.options.watched.is_empty() {
            return Ok(status);
        }
        console.reporter.status("Waiting for a change");
        console
            .wait_for(next_change(&[&config.options.watched, files].concat()))
            .await?;
    }
}

async fn next_change(paths: &[PathBuf]) {
    let before = Snapshot::of(paths);
    while Snapshot::of(paths) == before {
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

pub async fn replay(
    console: &mut Console,
    host: &Host,
    options: &replay::ReplayOptions,
    junit: Option<&Path>,
) -> Result<Status> {
    let (report, calls) = console.drive(replay::run(options, host)).await?;
    let updated = if options.updates {
        " Each file with no failure now has today's answers."
    } else {
        ""
    };
    let summary = format!(
        "Replayed {}: {}.{updated}",
        count(calls, "call"),
        count(report.count(Verdict::Failed), "difference")
    );
    finish(
        &report,
        &summary,
        junit,
        &host.config(),
        &mut console.screen,
    )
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
    Ok(if report.count(Verdict::Failed) == 0 {
        Status::Done
    } else {
        Status::Failed
    })
}
