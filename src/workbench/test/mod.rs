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
use serde_json::{Map, Value};

use super::{Case, Report, Verdict};
use crate::host::Chat;
use crate::ui::hints::worded;
use file::{Subject, Test, ToolChoice};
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
            let case = Case::new("servers", name, Verdict::Failed, worded(problem));
            report.0.push(case);
        }
    }
    for (path, tests) in paths.iter().zip(files) {
        let mut run = FileRun {
            file: path.display().to_string(),
            saved: SavedValues::default(),
            chat,
            report: &mut report,
        };
        for (number, test) in (1..).zip(&tests) {
            let status = format!("Test {number} of {}", tests.len());
            host.reporter.detailed_status(status, &test.name);
            run.test(test).await?;
        }
    }
    Ok(report)
}

/// The run of one file.
struct FileRun<'a> {
    file: String,
    saved: SavedValues,
    chat: &'a mut Chat,
    report: &'a mut Report,
}

impl FileRun<'_> {
    async fn test(&mut self, test: &Test) -> Result<()> {
        let began = Instant::now();
        let outcome = match (&test.kind, self.saved.fill_fields(&test.arguments)) {
            (_, Err(fault)) => Err(fault),
            (Subject::Model(question), Ok(arguments)) => {
                return self.ask_each_model(&test.name, question, &arguments).await;
            }
            (Subject::Server(probe, expected), Ok(arguments)) => {
                server::run(probe, arguments, expected, &mut self.saved, self.chat).await
            }
        };
        let outcome = outcome.map(|()| (Verdict::Passed, String::new()));
        self.add(test.name.clone(), outcome, began);
        Ok(())
    }

    async fn ask_each_model(
        &mut self,
        name: &str,
        question: &ToolChoice,
        arguments: &Map<String, Value>,
    ) -> Result<()> {
        let config = self.chat.config();
        let names = &config.options.model.compared;
        for index in 0..names.len().max(1) {
            if names.len() > 1 {
                self.chat.use_model(&names[index]).await?;
            }
            let name = format!("{name} ({})", self.chat.require_model().await?);
            let began = Instant::now();
            let outcome = model::run(question, arguments, self.chat).await;
            self.add(name, outcome, began);
        }
        Ok(())
    }

    fn add(&mut self, name: String, outcome: Result<(Verdict, String)>, began: Instant) {
        let (verdict, detail) = outcome.unwrap_or_else(|error| (Verdict::Failed, worded(error)));
        let mut case = Case::new(
            &self.file,
            name,
            verdict,
            self.chat.config().secrets.mask(&detail),
        );
        case.seconds = began.elapsed().as_secs_f64();
        self.report.0.push(case);
    }
}
