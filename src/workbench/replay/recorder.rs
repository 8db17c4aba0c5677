//! `hobnob call --record`: adding a call to a recording.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::recording::Recording;
use crate::config::Config;
use crate::conversation::{Line, Record, References, record};
use crate::host::Chat;
use crate::platform::files;

/// A file that is a recording, or is yet to be made.
pub struct Recorder<'a> {
    path: &'a Path,
    config: &'a Config,
}

impl<'a> Recorder<'a> {
    /// Any other file is refused now, before a call is made that could not be recorded.
    pub fn open(path: &'a Path, config: &'a Config) -> Result<Self> {
        let recorder = Self { path, config };
        recorder.earlier()?;
        let whole_path = std::path::absolute(path)?;
        let folder = whole_path
            .ancestors()
            .skip(1)
            .find(|folder| folder.exists());
        tempfile::tempfile_in(folder.unwrap_or(path))
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(recorder)
    }

    fn earlier(&self) -> Result<Option<Recording<'a>>> {
        let has_content = fs::metadata(self.path).is_ok_and(|file| file.len() > 0);
        let recording = has_content.then(|| Recording::read(self.path, self.config));
        recording.transpose().context("cannot add to the recording")
    }

    /// Nothing is written if no call has been answered.
    pub fn add_calls_of(&self, chat: &Chat) -> Result<()> {
        let stored = chat.session.conversation.stored()?;
        // The references are filled, since these lines are stored anew.
        let references = References::FilledFrom(&self.config.secrets);
        let lines = record::parse(&stored, "the call", references)?.lines;
        if !lines
            .iter()
            .any(|line| matches!(line.record, Record::Result { .. }))
        {
            return Ok(());
        }
        // Calls may be recorded side by side, and the lock must not litter the user's folder.
        let _lock = files::lock(&self.config.folders.cache.join("recording.lock"))?;
        let is_header = |line: &Line| matches!(line.record, Record::Conversation { .. });
        match self.earlier()? {
            Some(recording) => recording.extend(&lines[lines.partition_point(is_header)..]),
            None => files::replace(self.path, stored),
        }
    }
}
