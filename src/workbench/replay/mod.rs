//! Running a recording's calls against today's servers, and comparing what they return.
//!
//! A [`recording`] names servers, and never what to launch. Its calls go through the executor like a model's,
//! and [`definitions`] judges what has changed in the tools themselves. [`forms`] finds the answers that a call was given.
//! The [`recorder`] adds the calls of the command line to a recording.

mod forms;
mod recorder;
mod recording;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::answer::{ServerAnswer, as_strings, difference, sorted};
use super::{Case, Report, Verdict, definitions};
use crate::config::{Config, Launch, ServerSource};
use crate::conversation::{Call, Line, Record, Source};
use crate::host::{Chat, Host};
use crate::json::{Lenient, RawJson};
use crate::mcp::Server;
use crate::text::digest;
use crate::tools::{Caller, Effect};
use crate::ui::hints::worded;
use forms::AnswerChoices;
pub use recorder::Recorder;
use recording::Recording;

const SIDES: [&str; 2] = ["recorded", "today"];

// How to replay. A doc comment here would become the help of `replay`.
#[derive(Debug, Args)]
pub struct ReplayOptions {
    /// Recordings from `hobnob call --record` or `hobnob trace --format jsonl`
    #[arg(required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Mask what matches this regular expression before comparing (repeatable)
    #[arg(long, value_name = "REGEX")]
    pub ignore: Vec<Regex>,
    /// Fail also on a change that breaks nothing, such as new wording
    #[arg(long)]
    pub strict: bool,
    /// Write today's answers into the recordings
    #[arg(long)]
    pub update: bool,
    /// Write a JUnit report too
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
}

/// How today's server differs from the recorded one.
enum Drift {
    Harmless,
    Breaking,
}

/// Replays each file in turn. The number is of the calls that were made.
pub async fn run(options: &ReplayOptions, host: &Host) -> Result<(Report, usize)> {
    let config = host.config();
    let files = options.files.iter();
    let recordings: Vec<_> = files
        .map(|file| Recording::read(file, &config))
        .try_collect()?;
    host.start().await?;
    host.settle().await;
    let mut report = Report::default();
    let mut calls = 0;
    for recording in &recordings {
        let mut replay = Replay {
            file: recording.path.display().to_string(),
            recording,
            options,
            config: &config,
            chat: host.open_unlogged(),
            compared: HashSet::new(),
            renewed: HashMap::new(),
            changed: HashMap::new(),
            cases: Vec::new(),
            calls: 0,
        };
        replay.run().await;
        let mut cases = Report(replay.cases);
        cases.add_refused_frames(host);
        // Half an update would leave a recording that no server has ever matched.
        if options.update && !cases.0.iter().any(Case::has_failed) {
            recording.update(replay.changed)?;
        }
        calls += replay.calls;
        report.0.extend(cases.0);
    }
    Ok((report, calls))
}

/// The replay of one file.
struct Replay<'a> {
    file: String,
    recording: &'a Recording<'a>,
    options: &'a ReplayOptions,
    config: &'a Config,
    chat: Chat,
    /// The digests of the definitions that have been compared.
    compared: HashSet<String>,
    /// Each ignored value of the recording, such as an id, with the one that has taken its place today.
    renewed: HashMap<String, String>,
    /// Today's form of the records that differ, by their index.
    changed: HashMap<usize, Record>,
    cases: Vec<Case>,
    calls: usize,
}

impl Replay<'_> {
    async fn run(&mut self) {
        let mut has_checked = false;
        let lines = &self.recording.contents.lines;
        let is_call = |line: &&Line| matches!(line.record, Record::Call(_));
        let (mut begun, total) = (0, lines.iter().filter(is_call).count());
        for (index, line) in lines.iter().enumerate() {
            match &line.record {
                Record::Tools { server, .. } => self.compare_tools(index, server).await,
                Record::Call(call) => {
                    begun += 1;
                    let status = format!("Replaying {}", self.file);
                    let detail = format!("call {begun} of {total}, {}", call.name);
                    self.chat.host.reporter.detailed_status(status, detail);
                    has_checked |= self.compare_call(index, call).await;
                }
                Record::LocalData { source } => self.add_local_data(source.clone()),
                _ => {}
            }
        }
        if !has_checked {
            let fault = "It has no call, resource or prompt with a result, so nothing was checked.";
            self.add(&self.file.clone(), Verdict::Failed, fault);
        }
    }

    fn add_local_data(&self, source: Source) {
        self.chat.session.conversation.add_local_data(source);
    }

    fn add(&mut self, name: &str, verdict: Verdict, detail: &str) {
        let mask = |text| self.config.secrets.mask(text);
        let case = Case::new(&self.file, &mask(name), verdict, &mask(detail));
        self.cases.push(case);
    }

    /// What a difference counts as. One that is being written into the file has been accepted.
    fn verdict_on(&self, drift: Drift) -> Verdict {
        match drift {
            _ if self.options.update => Verdict::Note,
            Drift::Harmless if !self.options.strict => Verdict::Note,
            _ => Verdict::Failed,
        }
    }

    /// The recorded server. One that is given alone on the command line stands for it, whatever its name.
    fn server(&self, name: &str) -> Result<Arc<Server>> {
        let hub = &self.chat.host.hub;
        let server = match (&self.config.options.servers, &hub.servers()[..]) {
            (ServerSource::Given { .. }, [only]) => only.clone(),
            _ => hub.server(name)?,
        };
        if let Some(problem) = server.problem() {
            bail!(problem.behind(format!("the server {name} is unavailable: ")));
        }
        Ok(server)
    }

    /// What the user has given to the recorded server. Only that can fill a reference that was made elsewhere.
    fn given_to(&self, name: &str) -> Vec<String> {
        let launch =
            |server: Arc<Server>| server.spec.launch.as_ref().ok().map(Launch::given_values);
        self.server(name).ok().and_then(launch).unwrap_or_default()
    }

    /// Notes today's form of a record. One that is the same keeps its line, whoever's digests that has.
    fn renew(&mut self, index: usize, today: Record, given: &[String]) {
        let recorded = self.recording.record_for(index, given);
        if recorded.as_ref() != Some(&today) {
            self.changed.insert(index, today);
        }
    }

    /// Returns whether there was anything to compare.
    async fn compare_call(&mut self, index: usize, recorded_call: &Call) -> bool {
        let Some(server) = &recorded_call.server else {
            return false;
        };
        let given = self.given_to(server);
        let Some(Record::Call(filled)) = self.recording.record_for(index, &given) else {
            return false;
        };
        let mut call = recorded_call.clone();
        call.arguments = self.with_renewed_values(&filled.arguments);
        let name = call.tool.as_ref().unwrap_or(&call.name);
        let title = format!("{server}: {name} {}", call.arguments);
        let Some((result_index, recorded, forms)) =
            self.recording.answer_to((index, &call), &given)
        else {
            let note = "It was skipped, because it has no recorded result.";
            self.add(&title, Verdict::Note, note);
            return false;
        };
        let began = Instant::now();
        let (verdict, detail) = match self.repeat(server, &call, &forms, &recorded).await {
            Err(error) => {
                let reason = worded(error);
                (Verdict::Failed, format!("It was not replayed: {reason}"))
            }
            Ok((today, forms)) => {
                self.calls += 1;
                let judgement = self.judge(&recorded, &today);
                let (result, error) = match today {
                    ServerAnswer::Given(output) => (output.raw(), None),
                    ServerAnswer::Refusal(words) => (RawJson::default(), Some(words)),
                };
                let id = call.id.clone();
                let today = Record::Result {
                    id,
                    result,
                    error,
                    forms,
                };
                self.renew(result_index, today, &given);
                self.renew(index, Record::Call(call), &given);
                judgement
            }
        };
        self.add(&title, verdict, &detail);
        if let Some(case) = self.cases.last_mut() {
            case.seconds = began.elapsed().as_secs_f64();
        }
        true
    }

    fn judge(&mut self, recorded: &ServerAnswer, today: &ServerAnswer) -> (Verdict, String) {
        match self.difference(&recorded.comparable(), &today.comparable()) {
            // A new error is more likely a stale id, for want of an ignored pattern, than a change to accept.
            Some(diff) if today.is_error() && !recorded.is_error() => (Verdict::Failed, diff),
            Some(diff) => (self.verdict_on(Drift::Breaking), diff),
            None => (Verdict::Passed, String::new()),
        }
    }

    /// Makes a call again, and returns its answer with the answers that its forms took.
    async fn repeat(
        &mut self,
        server: &str,
        call: &Call,
        forms: &[Value],
        recorded: &ServerAnswer,
    ) -> Result<(ServerAnswer, Vec<Value>)> {
        let (effect, arguments) = self.request_for(server, call, forms).await?;
        let executor = self.chat.session.executor(Caller::Replay);
        let mut choices = AnswerChoices::new(forms);
        let mut results = HashSet::new();
        loop {
            let mut answers = choices.answers();
            executor.prepared_answers.lock().clone_from(&answers);
            let today =
                ServerAnswer::of(executor.request(effect.clone(), arguments.clone()).await)?;
            answers.truncate(answers.len() - executor.prepared_answers.lock().len());
            if self.judge(recorded, &today).0 == Verdict::Passed {
                return Ok((today, answers.into()));
            }
            results.insert(today.comparable());
            let has_other_choice = choices.advance(answers.len());
            // A call that changes something is made only once.
            if !has_other_choice || !effect.is_read_only() {
                ensure!(
                    results.len() == 1 && !has_other_choice,
                    "its result has changed, and the recording does not say which answers to forms were its own. Record it again."
                );
                return Ok((today, answers.into()));
            }
        }
    }

    async fn request_for(
        &self,
        server: &str,
        call: &Call,
        forms: &[Value],
    ) -> Result<(Effect, Map<String, Value>)> {
        let server = self.server(server)?;
        let mut arguments = call.arguments.as_object().cloned().unwrap_or_default();
        let sent = json!([call.arguments, forms]);
        if let Some(placeholder) = self.recording.contents.unfilled.find_in(&sent) {
            bail!(
                "it holds {placeholder}, which stands for a secret that has changed, or that this server is not given."
            );
        }
        // Anybody can copy a reference out of a recording that the user has shared.
        if self.config.secrets.are_in(&sent.to_string()) {
            ensure!(call.prompt.is_none(), "a prompt is not sent a secret.");
            self.add_local_data(Source::Imported);
        }
        let catalog = self.chat.host.hub.refresh().await;
        let effect = if let Some(prompt) = &call.prompt {
            arguments = as_strings(arguments);
            Effect::GetsPrompt(server, prompt.clone())
        } else if let Some(name) = &call.tool {
            let tool = catalog.tool_of(server.name(), name);
            Effect::CallsTool(tool.context("the tool is gone.")?.clone())
        } else {
            Effect::ReadsResource(server, call.arguments["uri"].text().into())
        };
        Ok((effect, arguments))
    }

    async fn compare_tools(&mut self, index: usize, name: &str) {
        let given = self.given_to(name);
        let recorded = self.recording.record_for(index, &given);
        let (Some(Record::Tools { definitions, .. }), Ok(server)) = (recorded, self.server(name))
        else {
            return;
        };
        server.refresh().await;
        let offer = server.offer();
        let today: Vec<Value> = offer.tools.iter().map(|tool| tool.json.clone()).collect();
        let by_name = today.iter().map(|tool| (tool["name"].text(), tool));
        let mut new_tools: HashMap<&str, &Value> = by_name.collect();
        for old in &definitions {
            let tool = old["name"].text();
            let new = new_tools.remove(tool);
            if new != Some(old) && self.compared.insert(digest(format!("{name}{old}"))) {
                self.compare_tool(&format!("{name}: the definition of {tool}"), old, new);
            }
        }
        for new in &today {
            let tool = new["name"].text();
            if new_tools.contains_key(tool)
                && self.compared.insert(digest(format!("new {name}{new}")))
            {
                let title = format!("{name}: {tool} is new since the recording");
                self.add(&title, self.verdict_on(Drift::Harmless), "");
            }
        }
        let record = Record::Tools {
            server: name.into(),
            definitions: today,
        };
        self.renew(index, record, &given);
    }

    fn compare_tool(&mut self, title: &str, old: &Value, new: Option<&Value>) {
        let Some(new) = new else {
            return self.add(title, self.verdict_on(Drift::Breaking), "The tool is gone.");
        };
        let Some(diff) = self.difference(&sorted(old.clone()), &sorted(new.clone())) else {
            return;
        };
        match definitions::breaking_change(old, new) {
            Some(change) => {
                let detail = format!("This breaks its callers: {change}.\n{diff}");
                self.add(title, self.verdict_on(Drift::Breaking), &detail);
            }
            None => self.add(title, self.verdict_on(Drift::Harmless), &diff),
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
        let renew = |found: &regex::Captures| match self.renewed.get(&found[0]) {
            Some(today) => today.clone(),
            None => found[0].into(),
        };
        // The arguments are laid out as results are, so that a pattern such as `"id": \d+` finds the same text in both.
        let mut text = format!("{arguments:#}");
        for pattern in &self.options.ignore {
            text = pattern.replace_all(&text, renew).into_owned();
        }
        serde_json::from_str(&text).unwrap_or_else(|_| arguments.clone())
    }
}
