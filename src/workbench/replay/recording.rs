//! A recording's file: reading it strictly, and writing today's answers into it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::config::{Config, Secrets, Unfilled};
use crate::conversation::{Call, Contents, FORMAT, Line, Record, References, record, upgrade};
use crate::mcp::{PromptResult, ResourceResult, ToolResult};
use crate::platform::files::{self, MIB};
use crate::tools::Output;
use crate::workbench::answer::ServerAnswer;

const MAX_SIZE: usize = 1024 * MIB;

/// A file that has been read whole.
pub struct Recording<'a> {
    pub path: &'a Path,
    secrets: &'a Secrets,
    /// The text of each of the lines in `contents`.
    stored: Vec<String>,
    pub contents: Contents,
    /// For the index of each call's line, that of the line with its result.
    results: HashMap<usize, usize>,
}

impl<'a> Recording<'a> {
    pub fn read(path: &'a Path, config: &'a Config) -> Result<Self> {
        let name = path.display().to_string();
        let text = files::read_text(path, MAX_SIZE)?.intact()?;
        // With a final newline, a torn last line counts as damage: a test must not pass on half of its calls.
        let text = format!("{}\n", text.trim_start());
        config.note_secrets_of_servers();
        let secrets = &config.secrets;
        let contents = record::parse(text.as_bytes(), &name, References::FilledFrom(secrets))?;
        if let Some(line) = contents.damaged.first() {
            bail!("{name}:{line}: this line is damaged. Record the conversation again.");
        }
        let (mut calls, mut results) = (HashMap::new(), HashMap::new());
        for (index, Line { record, helper, .. }) in contents.lines.iter().enumerate() {
            // Helpers may use the same ids.
            match record {
                Record::Call(call) => _ = calls.insert((helper, &call.id), index),
                Record::Result { id, .. } if let Some(call) = calls.get(&(helper, id)) => {
                    results.insert(*call, index);
                }
                _ => {}
            }
        }
        let stored = text.lines().filter(|line| !line.trim_ascii().is_empty());
        Ok(Self {
            path,
            secrets,
            stored: stored.map(String::from).collect(),
            contents,
            results,
        })
    }

    /// The record at `index`, for a server that has been `given` these values.
    pub fn record_for(&self, index: usize, given: &[String]) -> Option<Record> {
        // Whatever stays unfilled here is among the file's placeholders already.
        let unfilled = &mut Unfilled::default();
        Line::revealed(&self.stored[index], self.secrets, given, unfilled).map(|line| line.record)
    }

    /// What a call was answered, with the index of that line and the answers that the user gave to its forms.
    pub fn answer_to(
        &self,
        (call_index, call): (usize, &Call),
        given: &[String],
    ) -> Option<(usize, ServerAnswer, Vec<Value>)> {
        let index = *self.results.get(&call_index)?;
        let Record::Result {
            result,
            error,
            forms,
            ..
        } = self.record_for(index, given)?
        else {
            return None;
        };
        let output = match (&call.prompt, &call.tool) {
            (Some(_), _) => Output::Prompt(PromptResult(result)),
            (None, Some(_)) => Output::Tool(ToolResult(result)),
            (None, None) => Output::Resource(ResourceResult(result)),
        };
        let answer = error.map_or(ServerAnswer::Given(output), ServerAnswer::Refusal);
        Some((index, answer, forms))
    }

    /// Replaces the records at these indexes, and leaves every other line as it is.
    pub fn update(&self, mut changed: HashMap<usize, Record>) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let id_of_result = |(index, record): (&usize, &Record)| match record {
            Record::Result { id, .. } => Some((&self.contents.lines[*index].helper, id.clone())),
            _ => None,
        };
        let renewed: HashSet<_> = changed.iter().filter_map(id_of_result).collect();
        let mut text = String::new();
        for (index, (stored, line)) in self.stored.iter().zip(&self.contents.lines).enumerate() {
            // Its messages still hold the old answer.
            if matches!(&line.record, Record::Frames { id: Some(id), .. } if renewed.contains(&(&line.helper, id.clone())))
            {
                continue;
            }
            let (helper, at) = (line.helper.clone(), line.at);
            match changed.remove(&index) {
                Some(record) => text += &Line { record, helper, at }.to_stored(self.secrets),
                None => text += stored,
            }
            text.push('\n');
        }
        self.write(text)
    }

    /// Adds lines at the end. A server's tools that are as they were last recorded are left out.
    pub fn extend(&self, lines: &[Line]) -> Result<()> {
        let mut latest_tools = HashMap::new();
        for Line { record, .. } in &self.contents.lines {
            if let Record::Tools { server, .. } = record {
                latest_tools.insert(server, record);
            }
        }
        let is_new = |line: &&Line| !latest_tools.values().any(|tools| **tools == line.record);
        let added = lines
            .iter()
            .filter(is_new)
            .map(|line| line.to_stored(self.secrets));
        self.write(
            self.stored
                .iter()
                .cloned()
                .chain(added)
                .map(|line| line + "\n")
                .collect(),
        )
    }

    fn write(&self, mut text: String) -> Result<()> {
        if self.contents.format < FORMAT {
            for source in upgrade::unnamed_sources(&self.contents) {
                text += &Line::now(Record::LocalData { source }).to_stored(self.secrets);
                text.push('\n');
            }
            let upgraded = upgrade::with_present_header(text.as_bytes(), &self.contents)?;
            return files::replace(self.path, upgraded);
        }
        files::replace(self.path, text)
    }
}
