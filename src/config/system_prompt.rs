//! The user's side of the system prompt: its template, and the rules in `AGENTS.md`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::workspace::check_inside;
use super::{Config, Origin, SYSTEM_FILE, shipped};
use crate::platform::files::{self, MIB};
use crate::protocol::{Hint, Problem};

const RULES_FILE: &str = "AGENTS.md";

/// The files that the system prompt is made of.
#[derive(Default)]
pub struct PromptFiles {
    /// `None` means the shipped one.
    pub template: Option<(PathBuf, Origin)>,
    /// The user's own first.
    pub rules: Vec<PathBuf>,
    /// Why each of the working folder's files that cannot be used was passed over.
    pub passed_over: Vec<Problem>,
    /// The working folder's files that would be used if it were trusted.
    pub awaiting_trust: Vec<PathBuf>,
}

impl Config {
    pub fn prompt_files(&self) -> PromptFiles {
        let mut files = PromptFiles::default();
        if let Some(path) = &self.options.system_file {
            files.template = Some((path.clone(), Origin::Option));
            return files;
        }
        for name in [SYSTEM_FILE, RULES_FILE] {
            for (path, origin) in self.candidates(name) {
                let is_folders = origin == Origin::Folder;
                // A folder's template needs trust only to replace the user's own.
                let needs_trust = is_folders && (name == RULES_FILE || files.template.is_some());
                if is_folders && let Err(error) = check_inside(&path, &self.folders.working) {
                    let cause = format!("{error}, so it is not used.");
                    files.passed_over.push(Hint::NameSystemPrompt.after(cause));
                } else if needs_trust && !self.is_folder_trusted() {
                    files.awaiting_trust.push(path);
                } else if name == RULES_FILE {
                    files.rules.push(path);
                } else {
                    files.template = Some((path, origin));
                }
            }
        }
        files
    }

    pub fn system_template(&self) -> Result<SystemTemplate> {
        let sources = self.prompt_files();
        let mut warnings = Vec::new();
        let mut read = |path: &Path| -> Result<String> {
            let text = files::read_text(path, MIB)?.reporting(|damage| warnings.push(damage));
            Ok(files::unix_newlines(text.trim()))
        };
        let written = match sources.template {
            Some((path, _)) => read(&path)?,
            None => files::unix_newlines(shipped::PROMPT.trim()),
        };
        let mut rules = Vec::new();
        for path in sources.rules {
            rules.push((path.display().to_string(), read(&path)?));
        }
        Ok(SystemTemplate {
            written,
            rules,
            warnings,
        })
    }
}

/// The user's side of the system prompt, as its files have it now.
pub struct SystemTemplate {
    /// With its placeholders.
    pub written: String,
    /// The name and the text of each file of rules.
    pub rules: Vec<(String, String)>,
    pub warnings: Vec<String>,
}
