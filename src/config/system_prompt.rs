//! The user's side of the system prompt: its template, and the rules in `AGENTS.md`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::workspace::check_inside;
use super::{Config, Origin, SYSTEM_FILE, shipped};
use crate::platform::files::{self, MIB, Text};
use crate::protocol::{Hint, Problem};
use crate::text::quoted;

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

    /// The system prompt, with only `{tools}` still to be filled in.
    pub fn system_template(&self, folder: &Path) -> Result<Text> {
        let sources = self.prompt_files();
        let mut prompt = match sources.template {
            Some((path, _)) => files::read_text(&path, MIB)?,
            None => Text {
                text: shipped::PROMPT.into(),
                damage: None,
            },
        };
        // The date has no time in it, so that the prompt stays the same all day and caches hit.
        prompt.text = (prompt.text.trim())
            .replace("{date}", &jiff::ZonedDateTime::now().date().to_string())
            .replace("{os}", std::env::consts::OS)
            .replace("{cwd}", &folder.to_string_lossy());
        for path in sources.rules {
            let content = files::read_text(&path, MIB)?;
            let about = format!("The user's rules, from {}", path.display());
            let rules = quoted(&about, "rules", content.text.trim());
            prompt.text.extend(["\n\n", &rules]);
            prompt.damage = prompt.damage.or(content.damage);
        }
        prompt.text = files::unix_newlines(&prompt.text);
        Ok(prompt)
    }
}
