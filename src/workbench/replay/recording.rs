//! A recording's file: reading it strictly, and writing today's answers into it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::config::{Config, Unfilled};
use crate::conversation::{Call, Contents, FORMAT, Line, Record, References, record, upgrade};
use crate::mcp::{PromptResult, ResourceResult, ToolResult};
use crate::platform::files::{self, MIB};
use crate::tools::Output;
use crate::workbench::answer::ServerAnswer;

const MAX_SIZE: usize = 1024 * MIB;

/// A file that has been read whole.
pub struct Recording {
    path: PathBuf,
    /// The text of each of the lines in `contents`.
    stored: Vec<String>,
    pub contents: Contents,
    /// For each call's id, the index of the line that has its result.
    results: HashMap<String, usize>,
}

impl Recording {
    pub fn read(path: &Path, config: &Config) -> Result<Self> {
        let name = path.display().to_string();
        // With a final newline, a torn last line counts as damage: a test must not pass on half of its calls.
        let text = files::read_text(path, MAX_SIZE)?
            .intact()?
            .trim_start()
            .to_owned()
            + "\n";
        config.note_secrets_of_servers();
        let contents = record::parse(
            text.as_bytes(),
            &name,
            References::FilledFrom(&config.secrets),
        )?;
        if let Some(line) = contents.damaged.first() {
            bail!("{name}:{line}: this line is damaged. Record the conversation again.");
        }
        let results = contents
            .lines
            .iter()
            .enumerate()
            .filter_map(|(index, line)| match &line.record {
                Record::Result { id, .. } => Some((id.clone(), index)),
                _ => None,
            });
        Ok(Self {
            path: path.into(),
            results: results.collect(),
            stored: text
                .lines()
                .filter(|line| !line.trim_ascii().is_empty())
                .map(String::from)
                .collect(),
            contents,
        })
    }

    /// The record at `index`, for a server that has been `given` these values.
    pub fn record_for(&self, index: usize, given: &[String], config: &Config) -> Option<Record> {
        // Whatever stays unfilled here is among the file's placeholders already.
        let unfilled = &mut Unfilled::default();
        Line::revealed(&self.stored[index], &config.secrets, given, unfilled)
            .map(|line| line.record)
    }

    /// What a call was answered, with the index of that line and the answers that the user gave to its forms.
    pub fn answer_to(
        &self,
        call: &Call,
        given: &[String],
        config: &Config,
    ) -> Option<(usize, ServerAnswer, Vec<Value>)> {
        let index = *self.results.get(&call.id)?;
        let Record::Result {
            result,
            error,
            forms,
            ..
        } = self.record_for(index, given, config)?
        else {
            return None;
        };
        let answer = match error {
            Some(words) => ServerAnswer::Refusal(words),
            None if call.prompt.is_some() => {
                ServerAnswer::Given(Output::Prompt(PromptResult(result)))
            }
            None if call.tool.is_some() => ServerAnswer::Given(Output::Tool(ToolResult(result))),
            None => ServerAnswer::Given(Output::Resource(ResourceResult(result))),
        };
        Some((index, answer, forms))
    }

    /// Replaces the records at these indexes, and leaves every other line as it is.
    pub fn update(&self, mut changed: HashMap<usize, Record>, config: &Config) -> Result<()> {
        if changed.is_empty() {
            return Ok(());
        }
        let mut text = String::new();
        for (index, (stored, line)) in self.stored.iter().zip(&self.contents.lines).enumerate() {
            match changed.remove(&index) {
                Some(record) => {
                    text += &Line {
                        record,
                        at: line.at,
                    }
                    .to_stored(&config.secrets)
                }
                None => text += stored,
            }
            text.push('\n');
        }
        if self.contents.format < FORMAT {
            for source in upgrade::unnamed_sources(&self.contents) {
                text += &Line::now(Record::LocalData { source }).to_stored(&config.secrets);
                text.push('\n');
            }
            let upgraded = upgrade::with_present_header(text.as_bytes(), &self.contents)?;
            return files::replace(&self.path, upgraded);
        }
        files::replace(&self.path, text)
    }
}
