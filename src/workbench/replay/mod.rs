//! Running a recording's calls against today's servers, and comparing what they return.
//!
//! A [`recording`] names servers, and never what to launch. Its calls go through the executor like a model's,
//! and [`definitions`] judges what has changed in the tools themselves.

mod definitions;
mod recording;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};

use super::answer::{Prober, ServerAnswer, difference, prompt_arguments, sorted};
use super::{Case, Report, Verdict};
use crate::config::{Config, Launch, ServerSource};
use crate::conversation::{Call, Conversation, Record, Source};
use crate::host::Servers;
use crate::json::Lenient;
use crate::mcp::Server;
use crate::text::digest;
use crate::tools::{Caller, READ_RESOURCE};
use crate::ui::hints::worded;
use recording::Recording;

const SIDES: [&str; 2] = ["recorded", "today"];

/// How to replay.
pub struct ReplayOptions {
    pub files: Vec<PathBuf>,
    /// What matches these is left out of the comparison.
    pub ignore: Vec<Regex>,
    /// What a change that breaks nothing counts as.
    pub harmless_change: Verdict,
    /// Whether today's answers are written into the files, and so accepted.
    pub updates: bool,
}

/// Replays each file in turn. The number is of the calls that were made.
pub async fn run(options: &ReplayOptions, servers: &mut Servers) -> Result<(Report, usize)> {
    let config = servers.config();
    let recordings: Result<Vec<_>> = options
        .files
        .iter()
        .map(|file| Recording::read(file, &config))
        .collect();
    let recordings = recordings?;
    servers.start().await?;
    servers.settle().await;
    let mut report = Report::default();
    let mut calls = 0;
    for (path, recording) in options.files.iter().zip(&recordings) {
        let mut replay = Replay::new(path, recording, options, servers, &config);
        replay.run().await;
        // Half an update would leave a recording that no server has ever matched.
        if options.updates
            && replay
                .cases
                .iter()
                .all(|case| case.verdict != Verdict::Failed)
        {
            recording.update(replay.changed, &config)?;
        }
        calls += replay.calls;
        report.0.extend(replay.cases);
    }
    Ok((report, calls))
}

/// The replay of one file.
struct Replay<'a> {
    file: String,
    recording: &'a Recording,
    options: &'a ReplayOptions,
    config: &'a Config,
    prober: Prober<'a>,
    /// The digests of the definitions that have been compared.
    compared: HashSet<String>,
    /// Each ignored value of the recording, such as an id, with the one that has taken its place today.
    renewed: HashMap<String, String>,
    /// Today's form of the records that differ, by their index.
    changed: HashMap<usize, Record>,
    cases: Vec<Case>,
    calls: usize,
}

impl<'a> Replay<'a> {
    fn new(
        path: &Path,
        recording: &'a Recording,
        options: &'a ReplayOptions,
        servers: &'a Servers,
        config: &'a Config,
    ) -> Self {
        let conversation = Conversation::unlogged(config, servers.reporter());
        Self {
            file: path.display().to_string(),
            recording,
            options,
            config,
            prober: Prober {
                servers,
                caller: Caller::Replay,
                conversation,
            },
            compared: HashSet::new(),
            renewed: HashMap::new(),
            changed: HashMap::new(),
            cases: Vec::new(),
            calls: 0,
        }
    }

    async fn run(&mut self) {
        let mut has_checked = false;
        let lines = &self.recording.contents.lines;
        let total = lines
            .iter()
            .filter(|line| matches!(line.record, Record::Call(_)))
            .count();
        let mut begun = 0;
        for (index, line) in lines.iter().enumerate() {
            match &line.record {
                Record::Tools { server, .. } => self.compare_tools(index, server).await,
                Record::Call(call) => {
                    begun += 1;
                    let reporter = self.prober.servers.reporter();
                    reporter.detailed_status(
                        format!("Replaying {}", self.file),
                        format!("call {begun} of {total}, {}", call.name),
                    );
                    has_checked |= self.compare_call(index, call).await;
                }
                Record::LocalData { source } => {
                    self.prober.conversation.add_local_data(source.clone())
                }
                _ => {}
            }
        }
        if !has_checked {
            self.add(
                self.file.clone(),
                Verdict::Failed,
                "It has no call, resource or prompt with a result, so nothing was checked.",
            );
        }
    }

    fn add(&mut self, name: String, verdict: Verdict, detail: &str) {
        let mask = |text| self.config.secrets.mask(text);
        self.cases
            .push(Case::new(&self.file, mask(&name), verdict, mask(detail)));
    }

    /// What a difference counts as. One that is being written into the file has been accepted.
    fn verdict_on(&self, usual: Verdict) -> Verdict {
        if self.options.updates {
            Verdict::Note
        } else {
            usual
        }
    }

    /// The recorded server. One that is given alone on the command line stands for it, whatever its name.
    fn server(&self, name: &str) -> Result<Arc<Server>, String> {
        let hub = self.prober.servers.hub();
        let server = match (&self.config.options.servers, &hub.servers()[..]) {
            (ServerSource::Given { .. }, [only]) => only.clone(),
            _ => hub.server(name).map_err(|error| error.to_string())?,
        };
        match server.problem() {
            Some(problem) => Err(format!(
                "the server {name} is unavailable: {}",
                worded(problem)
            )),
            None => Ok(server),
        }
    }

    /// What the user has given to the recorded server. Only that can fill a reference that was made elsewhere.
    fn given_to(&self, name: &str) -> Vec<String> {
        let launch =
            |server: Arc<Server>| server.spec.launch.as_ref().ok().map(Launch::given_values);
        self.server(name).ok().and_then(launch).unwrap_or_default()
    }

    /// Notes today's form of a record. One that is the same keeps its line, whoever's digests that has.
    fn renew(&mut self, index: usize, today: Record, given: &[String]) {
        if self
            .recording
            .record_for(index, given, self.config)
            .as_ref()
            != Some(&today)
        {
            self.changed.insert(index, today);
        }
    }

    /// Returns whether there was anything to compare.
    async fn compare_call(&mut self, index: usize, recorded_call: &Call) -> bool {
        let Some(server) = &recorded_call.server else {
            return false;
        };
        let given = self.given_to(server);
        let Some(Record::Call(filled)) = self.recording.record_for(index, &given, self.config)
        else {
            return false;
        };
        let call = Call {
            arguments: self.with_renewed_values(&filled.arguments),
            ..recorded_call.clone()
        };
        let title = format!(
            "{server}: {} {}",
            call.tool.as_ref().unwrap_or(&call.name),
            call.arguments
        );
        let Some((result_index, recorded, forms)) =
            self.recording.answer_to(&call, &given, self.config)
        else {
            self.add(
                title,
                Verdict::Note,
                "It was skipped, because it has no recorded result.",
            );
            return false;
        };
        let began = Instant::now();
        match self.repeat(server, &call, forms.clone()).await {
            Err(reason) => self.add(
                title,
                Verdict::Failed,
                &format!("It was not replayed: {reason}"),
            ),
            Ok(today) => {
                self.calls += 1;
                match self.difference(&recorded.comparable(), &today.comparable()) {
                    // That is more likely a stale id, for want of `--ignore`, than a change to accept.
                    Some(diff) if today.is_error() && !recorded.is_error() => {
                        self.add(title, Verdict::Failed, &diff)
                    }
                    Some(diff) => self.add(title, self.verdict_on(Verdict::Failed), &diff),
                    None => self.add(title, Verdict::Passed, ""),
                }
                let result = today.raw().cloned().unwrap_or_default();
                let error = today.raw().is_none().then(|| today.text());
                let id = call.id.clone();
                self.renew(
                    result_index,
                    Record::Result {
                        id,
                        result,
                        error,
                        forms,
                    },
                    &given,
                );
                self.renew(index, Record::Call(call), &given);
            }
        }
        if let Some(case) = self.cases.last_mut() {
            case.seconds = began.elapsed().as_secs_f64();
        }
        true
    }

    async fn repeat(
        &mut self,
        server: &str,
        call: &Call,
        forms: Vec<Value>,
    ) -> Result<ServerAnswer, String> {
        let server = self.server(server)?;
        let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
        let sent = json!([call.arguments, forms]);
        if let Some(placeholder) = self.recording.contents.unfilled.find_in(&sent) {
            return Err(format!(
                "it holds {placeholder}, which stands for a secret that has changed, or that this server is not given."
            ));
        }
        // Anybody can copy a reference out of a recording that the user has shared.
        let has_secret = self.config.secrets.are_in(&sent.to_string());
        if has_secret {
            self.prober.conversation.add_local_data(Source::Imported);
        }
        if let Some(prompt) = &call.prompt {
            if has_secret || self.config.options.policy.denies_server(server.name()) {
                return Err(
                    "a prompt is not sent a secret, nor sent to a server that is denied.".into(),
                );
            }
            return ServerAnswer::of_prompt(
                server.prompt(prompt, prompt_arguments(&arguments)).await,
            );
        }
        let Some(own_name) = &call.tool else {
            arguments.insert("server".into(), server.name().into());
            return self.prober.call(READ_RESOURCE, arguments, forms).await;
        };
        let catalog = self.prober.servers.hub().refresh().await;
        let tool = catalog
            .tool_of(server.name(), own_name)
            .ok_or("the tool is gone.")?;
        self.prober.call(&tool.name, arguments, forms).await
    }

    async fn compare_tools(&mut self, index: usize, server_name: &str) {
        let given = self.given_to(server_name);
        let Some(Record::Tools {
            definitions: recorded,
            ..
        }) = self.recording.record_for(index, &given, self.config)
        else {
            return;
        };
        let Ok(server) = self.server(server_name) else {
            return;
        };
        server.refresh().await;
        let today: Vec<Value> = server
            .offer()
            .tools
            .iter()
            .map(|tool| tool.json.clone())
            .collect();
        let mut new_tools: HashMap<&str, &Value> = today
            .iter()
            .map(|tool| (tool["name"].text(), tool))
            .collect();
        for old in &recorded {
            let name = old["name"].text();
            let new = new_tools.remove(name);
            if new != Some(old) && self.compared.insert(digest(format!("{server_name}{old}"))) {
                self.compare_tool(format!("{server_name}: the definition of {name}"), old, new);
            }
        }
        for tool in today
            .iter()
            .filter(|tool| new_tools.contains_key(tool["name"].text()))
        {
            if self
                .compared
                .insert(digest(format!("new {server_name}{tool}")))
            {
                let title = format!(
                    "{server_name}: {} is new since the recording",
                    tool["name"].text()
                );
                self.add(title, self.verdict_on(self.options.harmless_change), "");
            }
        }
        self.renew(
            index,
            Record::Tools {
                server: server_name.into(),
                definitions: today,
            },
            &given,
        );
    }

    fn compare_tool(&mut self, title: String, old: &Value, new: Option<&Value>) {
        let Some(new) = new else {
            return self.add(title, self.verdict_on(Verdict::Failed), "The tool is gone.");
        };
        let Some(diff) = self.difference(&sorted(old.clone()), &sorted(new.clone())) else {
            return;
        };
        match definitions::breaking_change(old, new) {
            Some(change) => self.add(
                title,
                self.verdict_on(Verdict::Failed),
                &format!("This breaks its callers: {change}.\n{diff}"),
            ),
            None => self.add(title, self.verdict_on(self.options.harmless_change), &diff),
        }
    }

    /// Where two texts differ only in ignored values, today's are noted for the calls that follow.
    fn difference(&mut self, recorded: &str, today: &str) -> Option<String> {
        let without_ignored = |text: &str| {
            let text = self.recording.contents.unfilled.mask(text);
            let text = self.config.secrets.mask(&text).into_owned();
            self.options.ignore.iter().fold(text, |text, pattern| {
                pattern.replace_all(&text, "[ignored]").into_owned()
            })
        };
        let diff = difference(&without_ignored(recorded), &without_ignored(today), SIDES);
        for pattern in &self.options.ignore {
            let pairs = pattern.find_iter(recorded).zip(pattern.find_iter(today));
            self.renewed
                .extend(pairs.map(|(old, new)| (old.as_str().into(), new.as_str().into())));
        }
        diff
    }

    fn with_renewed_values(&self, arguments: &Value) -> Value {
        let renew = |found: &regex::Captures| {
            self.renewed
                .get(&found[0])
                .cloned()
                .unwrap_or_else(|| found[0].into())
        };
        // Laid out as results are, so that a pattern such as `"id": \d+` finds the same text in both.
        let text = self
            .options
            .ignore
            .iter()
            .fold(format!("{arguments:#}"), |text, pattern| {
                pattern.replace_all(&text, renew).into_owned()
            });
        serde_json::from_str(&text).unwrap_or_else(|_| arguments.clone())
    }
}
