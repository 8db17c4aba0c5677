//! What the user has typed at the prompt in earlier runs.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rustyline::history::{FileHistory, History};

use crate::config::{Config, MASK, Saving, Unfilled, consider_arguments};
use crate::platform::files;
use crate::text::words;

const FILE: &str = "input_history";
/// Stands between an entry and the id of the conversation that it was typed in. Those of 0.2.0 have no id.
const BEFORE_ID: char = '\u{1f}';

/// The file of earlier input, in which secrets are stored as references.
pub struct InputHistory {
    /// None if nothing is saved.
    file: Option<PathBuf>,
    config: Config,
    stored: FileHistory,
}

/// The history is a convenience, so no failure to read or write it is an error.
impl InputHistory {
    pub fn new(config: &Config, editor: &rustyline::Config) -> Self {
        let is_saved = config.options.saving == Saving::On;
        Self {
            file: is_saved.then(|| config.folders.data.join(FILE)),
            config: config.clone(),
            stored: FileHistory::with_config(editor),
        }
    }

    /// The lines as they were typed. One whose secret is not known now is left out, so that its placeholder
    /// cannot be sent by mistake.
    pub fn load(&mut self) -> Vec<String> {
        if let Some(file) = &self.file {
            let _ = self.stored.load(file);
        }
        let as_typed = |entry: &String| {
            let (stored, _id) = entry.rsplit_once(BEFORE_ID).unwrap_or((entry, ""));
            let mut unfilled = Unfilled::default();
            let revealed = self.config.secrets.reveal(stored, &[], &mut unfilled);
            let line = revealed.unwrap_or_else(|| stored.into());
            (unfilled.iter().next().is_none() && !line.contains(MASK)).then_some(line)
        };
        self.stored.iter().filter_map(as_typed).collect()
    }

    pub fn save(&mut self, line: &str, conversation: &str) {
        let Some(file) = &self.file else { return };
        let Ok(_lock) = lock(file) else { return };
        self.config.note_new_secrets();
        // A command line may have a secret that is in no file yet.
        if line.starts_with("/add ") || line.starts_with('!') {
            consider_arguments(
                &self.config.secrets,
                "typed",
                &words::split(line).unwrap_or_default(),
            );
        }
        let concealed = self.config.secrets.conceal(line);
        let line = concealed.as_deref().unwrap_or(line);
        let _ = self.stored.add(&format!("{line}{BEFORE_ID}{conversation}"));
        let _ = self.stored.append(file);
    }
}

/// Whether anything has ever been typed at the prompt.
pub fn exists(config: &Config) -> bool {
    config.folders.data.join(FILE).exists()
}

/// The conversations whose input is to be deleted.
#[derive(Default)]
pub struct Forgotten {
    ids: HashSet<String>,
    /// An entry that has no id is known only by its text.
    questions: HashSet<String>,
}

impl Forgotten {
    pub fn add(&mut self, id: &str, questions: &[String]) {
        // This is how rustyline keeps an entry on one line.
        let escaped = |text: &str| text.replace('\\', r"\\").replace('\n', r"\n");
        self.ids.insert(escaped(id));
        let stored = questions.iter().map(|text| escaped(text.trim()));
        self.questions.extend(stored.map(|text| gist(&text).into()));
    }

    /// A chat that is open brings none of it back, since it only adds to the file as it finds it.
    pub fn erase(&self, config: &Config) -> Result<()> {
        let file = config.folders.data.join(FILE);
        if self.ids.is_empty() || !file.exists() {
            return Ok(());
        }
        let _lock = lock(&file)?;
        let bytes = std::fs::read(&file)?;
        let text = String::from_utf8_lossy(&bytes);
        let entries: Vec<&str> = text.split_inclusive('\n').collect();
        let is_kept = |index: &usize| !self.holds(&entries, *index);
        let kept = (0..entries.len()).filter(is_kept);
        files::replace(&file, kept.map(|index| entries[index]).collect::<String>())
    }

    fn holds(&self, entries: &[&str], index: usize) -> bool {
        let entry = entries[index];
        if let Some((_, id)) = entry.rsplit_once(BEFORE_ID) {
            return self.ids.contains(id.trim_end());
        }
        let is_question = |entry: &&str| self.questions.contains(gist(entry));
        let is_no_command = |entry: &&&str| !entry.starts_with('/') || is_question(entry);
        // A command that has no id goes with the nearest message on either side.
        let before = entries[..=index].iter().rfind(is_no_command);
        let after = entries[index..].iter().find(is_no_command);
        before.into_iter().chain(after).any(is_question)
    }
}

/// What a typed line and its question have in common. A doubled slash, for one, is sent as a single one.
fn gist(line: &str) -> &str {
    line.trim().trim_end_matches(r"\n").trim_start_matches('/')
}

fn lock(file: &Path) -> Result<File> {
    files::lock(&file.with_extension("lock"))
}
