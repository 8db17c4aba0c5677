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

use super::{Case, Report, Verdict};
use crate::host::Host;
use crate::ui::hints::worded;
use file::{Subject, Test, ToolChoice};
use values::SavedValues;

/// Every file is read before any test runs, so that a slip in the last cannot leave half a run behind.
pub async fn run(paths: &[PathBuf], host: &mut Host) -> Result<Report> {
    let files: Vec<Vec<Test>> = paths
        .iter()
        .map(|path| file::read(path))
        .collect::<Result<_>>()?;
    host.servers_mut().start().await?;
    host.servers_mut().settle().await;
    let mut report = Report::default();
    for server in host.servers().hub().servers() {
        if let Some(problem) = server.problem() {
            report.0.push(Case::new(
                "servers",
                format!("{} is available", server.name()),
                Verdict::Failed,
                worded(problem),
            ));
        }
    }
    for (path, tests) in paths.iter().zip(files) {
        let mut run = FileRun {
            file: path.display().to_string(),
            saved: SavedValues::default(),
            host,
            report: &mut report,
        };
        for (number, test) in (1..).zip(&tests) {
            run.host
                .servers()
                .reporter()
                .detailed_status(format!("Test {number} of {}", tests.len()), &test.name);
            run.test(test).await?;
        }
    }
    Ok(report)
}

/// The run of one file.
struct FileRun<'a> {
    file: String,
    saved: SavedValues,
    host: &'a mut Host,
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
            (Subject::Server(action, expected), Ok(arguments)) => {
                server::run(
                    action,
                    arguments,
                    expected,
                    &mut self.saved,
                    self.host.servers(),
                )
                .await
            }
        };
        match outcome {
            Ok(()) => self.add(test.name.clone(), Verdict::Passed, "", began),
            Err(fault) => self.add(test.name.clone(), Verdict::Failed, &fault, began),
        }
        Ok(())
    }

    async fn ask_each_model(
        &mut self,
        name: &str,
        question: &ToolChoice,
        arguments: &serde_json::Map<String, serde_json::Value>,
    ) -> Result<()> {
        let config = self.host.config();
        let names = &config.options.model.compared;
        for index in 0..names.len().max(1) {
            if names.len() > 1 {
                self.host.use_model(&names[index]).await?;
            }
            let label = self.host.require_model().await?.label().to_owned();
            let began = Instant::now();
            let outcome = model::run(question, arguments, self.host).await;
            let (verdict, detail) =
                outcome.unwrap_or_else(|error| (Verdict::Failed, worded(error)));
            self.add(format!("{name} ({label})"), verdict, &detail, began);
        }
        Ok(())
    }

    fn add(&mut self, name: String, verdict: Verdict, detail: &str, began: Instant) {
        let case = Case::new(
            &self.file,
            name,
            verdict,
            self.host.config().secrets.mask(detail),
        );
        self.report.0.push(Case {
            seconds: began.elapsed().as_secs_f64(),
            ..case
        });
    }
}
