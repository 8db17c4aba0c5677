//! A file of tests, read strictly: a key that is mistyped must not make a test that checks nothing.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::platform::files::{self, MIB};

/// One test, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: Option<String>,
    call: Option<String>,
    read: Option<String>,
    prompt: Option<String>,
    ask: Option<String>,
    #[serde(default)]
    args: Map<String, Value>,
    save: Option<Map<String, Value>>,
    answers: Option<Vec<Value>>,
    contains: Option<String>,
    equals: Option<Value>,
    matches: Option<String>,
    error: Option<bool>,
    expect: Option<Value>,
    runs: Option<usize>,
    pass: Option<f64>,
}

/// One test.
pub struct Test {
    pub name: String,
    pub arguments: Map<String, Value>,
    pub kind: Subject,
}

/// What a test is about.
pub enum Subject {
    Server(Probe, Box<Expectation>),
    Model(ToolChoice),
}

/// What a server is asked for.
pub enum Probe {
    Call(String),
    Read(String),
    Prompt(String),
}

impl Probe {
    fn title(&self) -> String {
        match self {
            Self::Call(tool) => format!("call {tool}"),
            Self::Read(uri) => format!("read {uri}"),
            Self::Prompt(name) => format!("prompt {name}"),
        }
    }
}

/// What has to hold for the answer, and what is kept of it.
pub struct Expectation {
    pub is_error: bool,
    pub contains: Option<String>,
    pub equals: Option<Value>,
    pub matches: Option<String>,
    /// Names, each with a JSON pointer.
    pub save: Map<String, Value>,
    /// What to answer the server's forms, in order.
    pub answers: Vec<Value>,
}

/// A question for which a model should pick a tool.
pub struct ToolChoice {
    pub text: String,
    /// `None` where it should call no tool at all.
    pub tool: Option<String>,
    pub runs: usize,
    /// The share of the runs that have to pass.
    pub pass: f64,
}

pub fn read(path: &Path) -> Result<Vec<Test>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        #[serde(default)]
        test: Vec<Written>,
    }
    let name = path.display().to_string();
    let text = files::read_text(path, 16 * MIB)?.intact()?;
    let file: File = files::parse_toml(&text, &name)?;
    ensure!(
        !file.test.is_empty(),
        "{name} has no tests. Each one starts with [[test]]."
    );
    let numbered = (1..).zip(file.test);
    numbered
        .map(|(number, written)| {
            written
                .resolve(number)
                .with_context(|| format!("{name}: test {number}"))
        })
        .collect()
}

impl Written {
    fn resolve(mut self, number: usize) -> Result<Test> {
        let probes = [
            self.call.take().map(Probe::Call),
            self.read.take().map(Probe::Read),
            self.prompt.take().map(Probe::Prompt),
        ];
        let probe = probes.into_iter().flatten().at_most_one();
        let (title, kind) = match (probe, self.ask.take()) {
            (Ok(Some(probe)), None) => (probe.title(), self.about_server(probe)?),
            (Ok(None), Some(text)) => (text.clone(), self.about_model(text)?),
            _ => bail!("it needs exactly one of call, read, prompt and ask."),
        };
        Ok(Test {
            name: self.name.unwrap_or_else(|| format!("{number}. {title}")),
            arguments: self.args,
            kind,
        })
    }

    fn about_server(&mut self, action: Probe) -> Result<Subject> {
        ensure!(
            self.expect.is_none() && self.runs.is_none() && self.pass.is_none(),
            "expect, runs and pass go only with ask."
        );
        ensure!(
            self.args.is_empty() || !matches!(action, Probe::Read(_)),
            "read takes no args."
        );
        if let Some(pattern) = self
            .matches
            .as_ref()
            .filter(|pattern| !pattern.contains("{{"))
        {
            Regex::new(pattern).context("matches")?;
        }
        let is_answer =
            |answer: &Value| answer.is_object() || answer == "decline" || answer == "cancel";
        ensure!(
            self.answers.iter().flatten().all(is_answer),
            "each of answers is a table of values, \"decline\" or \"cancel\"."
        );
        let expectation = Expectation {
            is_error: self.error.unwrap_or(false),
            contains: self.contains.take(),
            equals: self.equals.take(),
            matches: self.matches.take(),
            save: self.save.take().unwrap_or_default(),
            answers: self.answers.take().unwrap_or_default(),
        };
        Ok(Subject::Server(action, expectation.into()))
    }

    fn about_model(&mut self, text: String) -> Result<Subject> {
        let checks_result = self.contains.is_some()
            || self.equals.is_some()
            || self.matches.is_some()
            || self.error.is_some();
        ensure!(
            !checks_result && self.save.is_none() && self.answers.is_none(),
            "ask takes only name, expect, args, runs and pass."
        );
        let tool = match self.expect.take() {
            Some(Value::String(tool)) => Some(tool),
            Some(Value::Bool(false)) => None,
            _ => bail!("ask needs expect, which is a tool's name, or false for no call at all."),
        };
        let question = ToolChoice {
            text,
            tool,
            runs: self.runs.unwrap_or(1),
            pass: self.pass.unwrap_or(1.0),
        };
        ensure!(question.runs > 0, "runs has to be 1 or more.");
        ensure!(
            question.pass > 0.0 && question.pass <= 1.0,
            "pass is a share, above 0 and up to 1."
        );
        Ok(Subject::Model(question))
    }
}
