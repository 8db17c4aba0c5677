//! `hobnob test`: the tests that a person has written, in order.
//!
//! [`file`] reads them. A test asks either a [`server`] or a [`model`], and may use the [`values`] that
//! earlier ones have saved.

mod file;
mod model;
mod server;
mod values;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use itertools::Itertools;

use super::{Case, Report, Verdict};
use crate::host::{Chat, OutputWatch};
use crate::ui::hints::worded;
use file::{Subject, Test};
use values::SavedValues;

/// Every file is read before any test runs, so that a slip in the last cannot leave half a run behind.
pub async fn run(paths: &[PathBuf], chat: &mut Chat) -> Result<Report> {
    let files: Vec<Vec<Test>> = paths.iter().map(|path| file::read(path)).try_collect()?;
    let host = chat.host.clone();
    host.start().await?;
    host.settle().await;
    let mut report = Report::default();
    for server in host.hub.servers() {
        if let Some(problem) = server.problem() {
            let name = format!("{} is available", server.name());
            let case = Case::new("servers", &name, Verdict::Failed, &worded(problem));
            report.0.push(case);
        }
    }
    report.add_refused_frames(&host);
    for (path, tests) in paths.iter().zip(files) {
        let file = path.display().to_string();
        let mut saved = SavedValues::default();
        for (number, test) in (1..).zip(&tests) {
            let status = format!("Test {number} of {}", tests.len());
            host.reporter.detailed_status(status, &test.name);
            let cases = run_test(&file, test, &mut saved, chat).await?;
            report.0.extend(cases);
        }
    }
    report.add_refused_frames(&host);
    // A banner, or what came between two tests, has failed none of them.
    for stray in OutputWatch::from_start(&host).stray_output() {
        if !report.0.iter().any(|case| case.detail.contains(&stray)) {
            let stray = host.config().secrets.mask(&stray).into_owned();
            report.0.push(Case::new(
                "servers",
                "stdout has only JSON-RPC",
                Verdict::Failed,
                &stray,
            ));
        }
    }
    Ok(report)
}

/// A test makes one case, or one for each of the models that are compared.
async fn run_test(
    file: &str,
    test: &Test,
    saved: &mut SavedValues,
    chat: &mut Chat,
) -> Result<Vec<Case>> {
    let config = chat.config();
    let case = |name: &str, began: Instant, outcome: Result<(Verdict, String)>| {
        let (verdict, detail) = outcome.unwrap_or_else(|error| (Verdict::Failed, worded(error)));
        let mut case = Case::new(file, name, verdict, &config.secrets.mask(&detail));
        case.seconds = began.elapsed().as_secs_f64();
        case
    };
    let began = Instant::now();
    let outcome = match (&test.kind, saved.fill_fields(&test.written.args)) {
        (_, Err(fault)) => Err(fault),
        (Subject::Server(probe), Ok(arguments)) => {
            server::run(probe, arguments, &test.written, saved, chat).await
        }
        (Subject::Model(question), Ok(arguments)) => {
            let models = &config.options.model.compared;
            let mut cases = Vec::new();
            for index in 0..models.len().max(1) {
                if models.len() > 1 {
                    chat.use_model(&models[index]).await?;
                }
                let name = format!("{} ({})", test.name, chat.require_model().await?);
                let began = Instant::now();
                let outcome = model::run(question, &arguments, chat).await;
                cases.push(case(&name, began, outcome));
            }
            return Ok(cases);
        }
    };
    let outcome = outcome.map(|()| (Verdict::Passed, String::new()));
    Ok(vec![case(&test.name, began, outcome)])
}
