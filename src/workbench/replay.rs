//! Running a recording's calls against today's servers, and comparing what they return.
//!
//! A recording names servers, and never what to launch. Its calls go through the executor like a model's.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::Value;

use crate::config::Config;
use crate::conversation::Conversation;
use crate::conversation::record::{self, Call, Contents, Record, References, Source};
use crate::files::{self, MIB};
use crate::host::Servers;
use crate::json::{self, RawJson};
use crate::mcp::Failure;
use crate::mcp::content::FileStore;
use crate::mcp::results::{ResourceResult, ToolResult};
use crate::message::text_of;
use crate::text::{Lenient, count, digest};
use crate::tools::approval::Caller;
use crate::tools::builtin::READ_RESOURCE;
use crate::tools::{CallError, Output};

const MAX_RECORDING: usize = 1024 * MIB;
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// What a server answered: its result, or the words of its JSON-RPC error.
type Answer = Result<RawJson, String>;

/// What a replay found.
#[derive(Default)]
pub struct Report {
    text: String,
    replayed: usize,
    /// Results and definitions that changed, and calls that could not be made.
    pub differences: usize,
}

impl Report {
    fn add_difference(&mut self, text: impl std::fmt::Display) {
        self.differences += 1;
        let _ = writeln!(self.text, "{text}");
    }
}

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}Replayed {}: {}.",
            self.text,
            count(self.replayed, "call"),
            count(self.differences, "difference")
        )
    }
}

/// Replays the recording in `file`. Whatever matches `ignore` is left out of the comparison.
pub async fn run(file: &Path, ignore: &[Regex], servers: &mut Servers) -> Result<Report> {
    let config = servers.config();
    let recording = read(file, &config)?;
    servers.start().await?;
    servers.wait().await;

    let mut conversation = Conversation::unlogged(&config, servers.reporter());
    conversation.add_unfilled(recording.unfilled);
    let mut replay = Replay {
        servers,
        config: &config,
        ignore,
        conversation,
        compared: HashSet::new(),
        report: Report::default(),
    };
    let records = || recording.lines.iter().map(|line| &line.record);
    let answers: HashMap<&str, Answer> = records().filter_map(recorded_answer).collect();
    for record in records() {
        match record {
            Record::Tools {
                server,
                definitions,
            } => replay.compare_tools(server, definitions).await,
            Record::Call(call) => {
                replay
                    .compare_call(call, answers.get(call.id.as_str()))
                    .await
            }
            Record::LocalData { source } => replay.conversation.add_local_data(source.clone()),
            _ => {}
        }
    }
    Ok(replay.report)
}

fn read(file: &Path, config: &Config) -> Result<Contents> {
    let name = file.display().to_string();
    let mut text = files::read_text(file, MAX_RECORDING)?.intact()?;
    // With a final newline, a torn last line counts as damage: a test must not pass on half of its calls.
    text.push('\n');
    config.note_secrets_of_servers();
    let recording = record::parse(
        text.trim_start().as_bytes(),
        &name,
        References::FilledFrom(&config.secrets),
    )?;
    if let Some(line) = recording.damaged.first() {
        bail!("{name}:{line}: this line is damaged. Record the conversation again.");
    }
    Ok(recording)
}

fn recorded_answer(record: &Record) -> Option<(&str, Answer)> {
    let Record::Result { id, result, error } = record else {
        return None;
    };
    Some((id, error.clone().map_or_else(|| Ok(result.clone()), Err)))
}

struct Replay<'a> {
    servers: &'a Servers,
    config: &'a Config,
    ignore: &'a [Regex],
    conversation: Conversation,
    /// The digests of the definitions that have been compared.
    compared: HashSet<String>,
    report: Report,
}

impl Replay<'_> {
    async fn compare_call(&mut self, call: &Call, recorded: Option<&Answer>) {
        let Some(server) = &call.server else { return };
        let title = format!(
            "{server}: {} {}",
            call.tool.as_ref().unwrap_or(&call.name),
            call.arguments
        );
        let title = self.config.secrets.mask(&title).into_owned();
        let Some(recorded) = recorded else {
            return self.servers.reporter().notice(format!(
                "Skipped, because it has no recorded result: {title}"
            ));
        };
        match self.repeat(server, call).await {
            Ok(today) => {
                self.report.replayed += 1;
                self.compare(
                    &title,
                    &comparable(call, recorded),
                    &comparable(call, &today),
                );
            }
            Err(reason) => {
                let reason = self.config.secrets.mask(&reason);
                self.report
                    .add_difference(format_args!("Not replayed: {title}\n  {reason}"));
            }
        }
    }

    async fn repeat(&mut self, server_name: &str, call: &Call) -> Result<Answer, String> {
        let server = self
            .servers
            .hub()
            .server(server_name)
            .map_err(|error| error.to_string())?;
        let catalog = self.servers.hub().refresh().await;
        let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
        let name = match &call.tool {
            Some(tool) => {
                let gone = || {
                    server
                        .problem()
                        .unwrap_or_else(|| "the tool is gone.".into())
                };
                catalog
                    .tool_of(server_name, tool)
                    .ok_or_else(gone)?
                    .name
                    .as_str()
            }
            None => {
                arguments.insert("server".into(), server_name.into());
                READ_RESOURCE
            }
        };
        // Anybody can write a recording that refers to one of the user's secrets.
        if json::map_strings(&call.arguments.to_string(), |text| {
            self.config.secrets.conceal(text)
        })
        .is_some()
        {
            self.conversation.add_local_data(Source::Imported);
        }
        match self
            .servers
            .execute(Caller::Replay, name, arguments, &mut self.conversation)
            .await
        {
            Ok(output) => Ok(Ok(output.raw().cloned().unwrap_or_default())),
            Err(CallError::Failed { failure, .. }) if matches!(*failure, Failure::Refused(_)) => {
                Ok(Err(failure.to_string()))
            }
            Err(refusal) => Err(refusal.to_string()),
        }
    }

    /// A tool that was added breaks nothing that was recorded, so it is only mentioned.
    async fn compare_tools(&mut self, server_name: &str, recorded: &[Value]) {
        self.servers.hub().refresh().await;
        let server = self.servers.hub().server(server_name).ok();
        let Some(offer) = server
            .filter(|server| server.problem().is_none())
            .map(|server| server.offer())
        else {
            return;
        };
        let today: HashMap<&str, &Value> = offer
            .tools
            .iter()
            .map(|tool| (tool.name.as_str(), &tool.json))
            .collect();
        for definition in recorded {
            if self
                .compared
                .insert(digest(format!("{server_name}{definition}")))
            {
                let name = definition["name"].text();
                let now = today
                    .get(name)
                    .map(|definition| sorted(definition))
                    .unwrap_or_default();
                self.compare(
                    &format!("{server_name}: the definition of {name}"),
                    &sorted(definition),
                    &now,
                );
            }
        }
        let recorded_names: HashSet<&str> = recorded
            .iter()
            .map(|definition| definition["name"].text())
            .collect();
        for tool in offer
            .tools
            .iter()
            .filter(|tool| !recorded_names.contains(tool.name.as_str()))
        {
            let _ = writeln!(
                self.report.text,
                "{server_name}: {} is new since the recording.",
                tool.name
            );
        }
    }

    fn compare(&mut self, title: &str, recorded: &str, today: &str) {
        let recorded = self.normalised(recorded);
        let today = self.normalised(today);
        if recorded != today {
            let diff = similar::TextDiff::configure()
                .timeout(DIFF_TIMEOUT)
                .diff_lines(&recorded, &today);
            self.report.add_difference(format_args!(
                "{title}\n{}",
                diff.unified_diff().header("recorded", "today")
            ));
        }
    }

    fn normalised(&self, text: &str) -> String {
        let mut text = self.config.secrets.mask(text).into_owned();
        for pattern in self.ignore {
            text = pattern.replace_all(&text, "[ignored]").into_owned();
        }
        text + "\n"
    }
}

fn sorted(value: &Value) -> String {
    let mut value = value.clone();
    value.sort_all_objects();
    format!("{value:#}")
}

/// What the model would be given, with a digest in place of each binary content.
fn comparable(call: &Call, answer: &Answer) -> String {
    let mut result = match answer {
        Ok(result) => result.clone(),
        Err(error) => return error.clone(),
    };
    if let Some(mut value) = json::parse_if_small(result.text()) {
        value.sort_all_objects();
        result = RawJson::new(&value);
    }
    let tool_result = ToolResult(result.clone());
    let resource = ResourceResult(result);
    let mut digests = String::new();
    for block in tool_result.blocks().chain(resource.contents()) {
        if let Some(data) = [&block["data"], &block["blob"], &block["resource"]["blob"]]
            .into_iter()
            .find_map(Value::as_str)
        {
            let _ = write!(digests, "\n[digest {}]", digest(data));
        }
    }
    let output = if call.tool.is_some() {
        Output::Tool(tool_result)
    } else {
        Output::Resource(resource)
    };
    let mark = if output.is_error() { "[isError]\n" } else { "" };
    format!(
        "{mark}{}{digests}",
        text_of(&output.parts(&FileStore(None)))
    )
}
