//! A conversation is an append-only log. The history, its compaction and the trace are all computed from it.

pub mod history;
mod log;
mod pieces;
pub mod record;
pub mod store;
pub mod trace;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::body::Body;
use crate::config::Settings;
use crate::config::secrets::Secrets;
use crate::event::Reporter;
use crate::message::Message;
use history::History;
use log::Log;
use pieces::Packer;
use record::{FORMAT, Line, Record};
use store::Saved;

pub struct Conversation {
    pub id: String,
    history: History,
    /// With `--no-save` it is never flushed, and serves only `/trace`.
    log: Log,
    saves: bool,
    is_failing: bool,
    packer: Packer,
    secrets: Secrets,
    reporter: Reporter,
}

impl Conversation {
    pub fn new(settings: &Settings, reporter: &Reporter) -> Self {
        let id =
            format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d"), &crate::text::random_token()[..8]);
        let log = Log::new(settings.folders.conversations().join(format!("{id}.jsonl")));
        let mut conversation = Self::over(log, id, settings, reporter);
        conversation.write_header(settings);
        conversation
    }

    pub fn resume(saved: &Saved, settings: &Settings, reporter: &Reporter) -> Result<Self> {
        let (log, contents) = if settings.options.no_save {
            let (mut log, contents) = (Log::new(saved.path.clone()), saved.read()?);
            for line in &contents.lines {
                log.push(&serde_json::to_string(line)?);
            }
            (log, contents)
        } else {
            Log::open(&saved.path)?
        };
        if let Some(line) = contents.damaged.first() {
            reporter.warn(format!("{}:{line} is damaged, and is passed over.", saved.path.display()));
        }
        let mut conversation = Self::over(log, saved.id.clone(), settings, reporter);
        if contents.lines.is_empty() {
            conversation.write_header(settings);
        }
        for Line { record, .. } in contents.lines {
            if let Record::Request { body, .. } = &record {
                conversation.packer.restore(body);
            }
            conversation.history.apply(&record);
        }
        conversation.history.close_calls();
        Ok(conversation)
    }

    fn over(log: Log, id: String, settings: &Settings, reporter: &Reporter) -> Self {
        Self {
            id,
            history: History::default(),
            log,
            saves: !settings.options.no_save,
            is_failing: false,
            packer: Packer::default(),
            secrets: settings.secrets.clone(),
            reporter: reporter.clone(),
        }
    }

    fn write_header(&mut self, settings: &Settings) {
        let folder = settings.folders.working.to_string_lossy().into();
        let header = Line::now(Record::Conversation { format: FORMAT, id: self.id.clone(), folder });
        self.log.push(&serde_json::json!(header).to_string());
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn files_folder(&self) -> Option<PathBuf> {
        self.saves.then(|| store::files_folder(&self.log.path))
    }

    /// Adds a record, which reaches the file with the next one that is appended.
    pub fn stage(&mut self, record: Record) {
        self.history.apply(&record);
        let line = serde_json::to_string(&Line::now(record)).expect("records have only string keys");
        self.log.push(&self.secrets.mask_json(line));
    }

    pub fn append(&mut self, record: Record) {
        self.stage(record);
        self.save(Log::flush);
    }

    pub fn add(&mut self, message: Message) {
        self.append(Record::Message { message: message.into() });
    }

    pub fn add_request(&mut self, model: &str, url: &str, is_summary: bool, body: &Body) {
        let body = self.packer.pack(body);
        self.append(Record::Request { model: model.into(), url: url.into(), is_summary, body });
    }

    /// Makes what is written survive a loss of power too.
    pub fn sync(&mut self) {
        self.save(Log::sync);
    }

    fn save(&mut self, write: fn(&mut Log) -> std::io::Result<()>) {
        if !self.saves {
            return;
        }
        let outcome = write(&mut self.log);
        match (&outcome, self.is_failing) {
            (Err(error), false) => self.reporter.warn(format!(
                "The conversation cannot be saved to {}: {error}. The chat goes on, and is saved once that is mended.",
                self.log.path.display()
            )),
            (Ok(()), true) => self.reporter.notice("The conversation is being saved again, and nothing is missing."),
            _ => {}
        }
        self.is_failing = outcome.is_err();
    }

    pub fn lines(&mut self) -> Result<Vec<Line>> {
        let bytes = self.log.read_back().context("cannot read the conversation")?;
        Ok(record::parse(&bytes, &self.id)?.lines)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Role;

    const VERSION_1: &[u8] = include_bytes!("../../tests/fixtures/conversation-v1.jsonl");

    #[test]
    fn a_log_cut_at_any_byte_opens_with_all_that_was_complete() {
        let whole = record::parse(VERSION_1, "fixture").unwrap().lines;
        for cut in 0..=VERSION_1.len() {
            let contents = record::parse(&VERSION_1[..cut], "fixture").unwrap();
            let complete =
                VERSION_1[..(cut + 1).min(VERSION_1.len())].iter().filter(|byte| **byte == b'\n').count();
            assert_eq!(contents.lines, whole[..complete], "at {cut}");
            assert!(contents.damaged.is_empty(), "at {cut}");

            let mut history = History::default();
            contents.lines.iter().for_each(|line| history.apply(&line.record));
            history.close_calls();
            for round in history.messages().chunk_by(|_, next| next.role == Role::Tool) {
                let answered: Vec<_> = round.iter().filter_map(|message| message.call_id.as_ref()).collect();
                assert_eq!(round[0].calls().map(|call| &call.id).collect::<Vec<_>>(), answered, "at {cut}");
            }
        }
    }
}
