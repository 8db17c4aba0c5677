//! A file of tests, read strictly: a key that is mistyped must not make a test that checks nothing.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::platform::files::{self, MIB};

/// One test, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Written {
    name: Option<String>,
    call: Option<String>,
    read: Option<String>,
    prompt: Option<String>,
    ask: Option<String>,
    #[serde(default)]
    pub args: Map<String, Value>,
    /// Names, each with a JSON pointer into the answer.
    pub save: Option<Map<String, Value>>,
    /// What to answer the server's forms, in order.
    pub answers: Option<Vec<Value>>,
    pub contains: Option<String>,
    pub equals: Option<Value>,
    pub matches: Option<String>,
    /// JSON pointers into the answer, each with the value that has to be there.
    pub has: Option<Map<String, Value>>,
    pub lacks: Option<String>,
    pub max_bytes: Option<usize>,
    /// In seconds.
    timeout: Option<f64>,
    pub error: Option<bool>,
    expect: Option<Value>,
    runs: Option<usize>,
    pass: Option<f64>,
}

/// A test whose keys go together.
pub struct Test {
    pub name: String,
    pub kind: Subject,
    pub written: Written,
}

/// What a test is about.
pub enum Subject {
    Server(Probe),
    Model(ToolChoice),
}

/// What a server is asked for.
pub enum Probe {
    Call(String),
    Read(String),
    Prompt(String),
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
    let resolve = |(number, written): (usize, Written)| {
        let test = written.resolve(number);
        test.with_context(|| format!("{name}: test {number}"))
    };
    (1..).zip(file.test).map(resolve).collect()
}

impl Written {
    pub fn timeout(&self) -> Option<Duration> {
        let timeout = Duration::try_from_secs_f64(self.timeout?).ok();
        timeout.filter(|timeout| !timeout.is_zero())
    }

    fn resolve(self, number: usize) -> Result<Test> {
        let keys = [&self.call, &self.read, &self.prompt, &self.ask];
        let (title, probe) = match keys.map(Option::clone) {
            [Some(tool), None, None, None] => (format!("call {tool}"), Some(Probe::Call(tool))),
            [None, Some(uri), None, None] => (format!("read {uri}"), Some(Probe::Read(uri))),
            [None, None, Some(id), None] => (format!("prompt {id}"), Some(Probe::Prompt(id))),
            [None, None, None, Some(question)] => (question, None),
            _ => bail!("it needs exactly one of call, read, prompt and ask."),
        };
        Ok(Test {
            name: self.name.clone().unwrap_or(format!("{number}. {title}")),
            kind: match probe {
                Some(probe) => self.about_server(probe)?,
                None => self.about_model(title)?,
            },
            written: self,
        })
    }

    fn about_server(&self, probe: Probe) -> Result<Subject> {
        ensure!(
            self.expect.is_none() && self.runs.is_none() && self.pass.is_none(),
            "expect, runs and pass go only with ask."
        );
        ensure!(
            self.args.is_empty() || self.read.is_none(),
            "read takes no args."
        );
        if let Some(pattern) = &self.matches
            && !pattern.contains("{{")
        {
            Regex::new(pattern).context("matches")?;
        }
        ensure!(
            self.timeout.is_none() || self.timeout().is_some(),
            "timeout is a number of seconds above 0."
        );
        if let Some(fields) = &self.has {
            ensure!(!fields.is_empty(), "has is empty, so it checks nothing.");
            if let Some(key) = fields
                .keys()
                .find(|key| !key.is_empty() && !key.starts_with('/'))
            {
                bail!("each key of has is a JSON pointer. Write \"/{key}\", with the quotes.");
            }
        }
        let is_answer =
            |answer: &Value| answer.is_object() || answer == "decline" || answer == "cancel";
        ensure!(
            self.answers.iter().flatten().all(is_answer),
            "each of answers is a table of values, \"decline\" or \"cancel\"."
        );
        Ok(Subject::Server(probe))
    }

    fn about_model(&self, text: String) -> Result<Subject> {
        let checks_result = self.contains.is_some()
            || self.equals.is_some()
            || self.matches.is_some()
            || self.has.is_some()
            || self.lacks.is_some()
            || self.max_bytes.is_some()
            || self.timeout.is_some()
            || self.error.is_some();
        ensure!(
            !checks_result && self.save.is_none() && self.answers.is_none(),
            "ask takes only name, expect, args, runs and pass."
        );
        let tool = match self.expect.clone() {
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
