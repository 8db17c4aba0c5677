//! What the user has typed at the prompt in earlier runs.

use std::path::PathBuf;

use rustyline::history::{FileHistory, History};

use crate::config::Config;
use crate::config::options::Saving;
use crate::config::secrets::{MASK, Secrets, Unfilled};

/// The file of earlier input, in which secrets are stored as references.
pub struct InputHistory {
    /// None if nothing is saved.
    file: Option<PathBuf>,
    secrets: Secrets,
    stored: FileHistory,
}

/// The history is a convenience, so no failure to read or write it is an error.
impl InputHistory {
    pub fn new(config: &Config, editor: &rustyline::Config) -> Self {
        let is_saved = config.options.saving == Saving::On;
        Self {
            file: is_saved.then(|| config.folders.data.join("input_history")),
            secrets: config.secrets.clone(),
            stored: FileHistory::with_config(editor),
        }
    }

    /// The lines as they were typed. One whose secret is not known now is left out, so that its placeholder
    /// cannot be sent by mistake.
    pub fn load(&mut self) -> Vec<String> {
        if let Some(file) = &self.file {
            let _ = self.stored.load(file);
        }
        let as_typed = |stored: &String| {
            let mut unfilled = Unfilled::default();
            let line = self
                .secrets
                .reveal(stored, &mut unfilled)
                .unwrap_or_else(|| stored.clone());
            (unfilled.iter().next().is_none() && !line.contains(MASK)).then_some(line)
        };
        self.stored.iter().filter_map(as_typed).collect()
    }

    pub fn save(&mut self, line: &str) {
        let Some(file) = &self.file else { return };
        if file
            .parent()
            .is_some_and(|folder| crate::platform::create_private_folder(folder).is_ok())
        {
            let _ = self
                .stored
                .add(self.secrets.conceal(line).as_deref().unwrap_or(line));
            let _ = self.stored.append(file);
        }
    }
}
