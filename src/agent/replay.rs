//! Running a recording's calls against today's servers. The recording names servers, and never what to launch.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use regex::Regex;
use serde_json::Value;

use super::approval::Gate;
use crate::conversation::record::{Call, Line, Record};
use crate::mcp::content::Shelf;
use crate::mcp::{Failure, Hub};
use crate::message::text_of;
use crate::text::{Lenient, digest};

pub struct Replay<'a> {
    pub hub: &'a Hub,
    pub gate: Gate<'a>,
    pub ignore: &'a [Regex],
}

#[derive(Default)]
pub struct Report {
    pub text: String,
    pub replayed: usize,
    /// Results and definitions that changed, and calls that could not be made.
    pub differences: usize,
}

impl Report {
    fn differ(&mut self, text: impl std::fmt::Display) {
        self.differences += 1;
        let _ = writeln!(self.text, "{text}");
    }
}

impl Replay<'_> {
    pub async fn run(&self, lines: &[Line]) -> Report {
        let records = || lines.iter().map(|line| &line.record);
        let outcomes: HashMap<&str, Result<&Value, &str>> = (records())
            .filter_map(|record| match record {
                Record::Result { id, result, error } => {
                    Some((id.as_str(), error.as_deref().map_or(Ok(result), Err)))
                }
                _ => None,
            })
            .collect();
        let (mut report, mut compared) = (Report::default(), HashSet::new());
        for record in records() {
            match record {
                Record::Tools { server, definitions } => {
                    self.hub.refresh().await;
                    self.compare_tools(server, definitions, &mut compared, &mut report);
                }
                Record::Call(call @ Call { server: Some(server), .. }) => {
                    let title =
                        format!("{server}: {} {}", call.tool.as_ref().unwrap_or(&call.name), call.arguments);
                    let Some(recorded) = outcomes.get(&*call.id) else {
                        self.gate
                            .reporter
                            .notice(format!("Skipped, because it has no recorded result: {title}"));
                        continue;
                    };
                    self.gate.reporter.status(format!("Replaying {title}"));
                    match self.repeat(server, call).await {
                        Ok(today) => {
                            report.replayed += 1;
                            let today = today.as_ref().map_err(String::as_str);
                            self.compare(
                                &title,
                                &comparable(call, *recorded),
                                &comparable(call, today),
                                &mut report,
                            );
                        }
                        Err(reason) => report.differ(format_args!("Not replayed: {title}\n  {reason}")),
                    }
                }
                _ => {}
            }
        }
        report
    }

    /// The inner error is the server's own, which is an outcome like any other.
    async fn repeat(&self, server: &str, call: &Call) -> Result<Result<Value, String>, String> {
        let server = self.hub.server(server).map_err(|error| error.to_string())?;
        let outcome = match &call.tool {
            Some(tool) => {
                let catalog = self.hub.refresh().await;
                let entry = catalog
                    .tools
                    .iter()
                    .find(|entry| entry.server.name() == server.name() && entry.tool.name == *tool);
                let entry =
                    entry.ok_or_else(|| server.problem().unwrap_or_else(|| "the tool is gone.".into()))?;
                self.gate.approve_afresh(entry, &call.arguments).await?;
                entry.call(&call.arguments).await
            }
            None => {
                self.gate.approve_read(&server, &call.arguments).await?;
                server.read(call.arguments["uri"].text()).await
            }
        };
        match outcome {
            Ok(result) => Ok(Ok(result)),
            Err(failure @ Failure::Refused { .. }) => Ok(Err(failure.to_string())),
            Err(failure) => Err(failure.to_string()),
        }
    }

    /// A tool that was added breaks nothing that was recorded, so it is only mentioned.
    fn compare_tools(
        &self,
        server: &str,
        recorded: &[Value],
        compared: &mut HashSet<String>,
        report: &mut Report,
    ) {
        let Some(offer) = self
            .hub
            .server(server)
            .ok()
            .filter(|server| server.problem().is_none())
            .map(|server| server.offer())
        else {
            return;
        };
        let sorted = |definition: &Value| {
            let mut definition = definition.clone();
            definition.sort_all_objects();
            format!("{definition:#}")
        };
        for definition in
            recorded.iter().filter(|definition| compared.insert(digest(format!("{server}{definition}"))))
        {
            let name = definition["name"].text();
            let today =
                offer.tools.iter().find(|tool| tool.name == name).map(|tool| sorted(&tool.definition));
            self.compare(
                &format!("{server}: the definition of {name}"),
                &sorted(definition),
                &today.unwrap_or_default(),
                report,
            );
        }
        for tool in offer
            .tools
            .iter()
            .filter(|tool| !recorded.iter().any(|definition| definition["name"] == *tool.name))
        {
            let _ = writeln!(report.text, "{server}: {} is new since the recording.", tool.name);
        }
    }

    fn compare(&self, title: &str, recorded: &str, today: &str, report: &mut Report) {
        let [recorded, today] = [recorded, today].map(|text| {
            let text = self.gate.settings.secrets.mask(text).into_owned();
            self.ignore
                .iter()
                .fold(text, |text, pattern| pattern.replace_all(&text, "[ignored]").into_owned())
                + "\n"
        });
        if recorded != today {
            let diff = similar::TextDiff::configure()
                .timeout(std::time::Duration::from_secs(2))
                .diff_lines(&recorded, &today);
            report.differ(format_args!("{title}\n{}", diff.unified_diff().header("recorded", "today")));
        }
    }
}

/// What the model would be given, with a digest in place of each binary content.
fn comparable(call: &Call, outcome: Result<&Value, &str>) -> String {
    let result = match outcome {
        Ok(result) => result,
        Err(error) => return error.into(),
    };
    let mut sorted = result.clone();
    sorted.sort_all_objects();
    let parts =
        if call.tool.is_some() { Shelf(None).tool_result(&sorted) } else { Shelf(None).resource(&sorted) };
    let blocks = result["content"].items().iter().chain(result["contents"].items());
    let binary = blocks.filter_map(|block| {
        [&block["data"], &block["blob"], &block["resource"]["blob"]].into_iter().find_map(Value::as_str)
    });
    let digests: String = binary.map(|data| format!("\n[digest {}]", digest(data))).collect();
    format!("{}{}{digests}", if result["isError"] == true { "[isError]\n" } else { "" }, text_of(&parts))
}
