//! The user's side of the system prompt: its template, and the rules in `AGENTS.md`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Config, Origin, SYSTEM_FILE, shipped, workspace};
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
        let is_untrusted = |origin| origin == Origin::Folder && !self.is_folder_trusted();
        let has_own_template = self.folders.config.join(SYSTEM_FILE).is_file();
        for (path, origin) in self.candidates(SYSTEM_FILE) {
            match self.check_prompt_file(&path, origin) {
                Ok(()) if has_own_template && is_untrusted(origin) => {
                    files.awaiting_trust.push(path)
                }
                Ok(()) => files.template = files.template.or(Some((path, origin))),
                Err(reason) => files.passed_over.push(reason),
            }
        }
        for (path, origin) in self.candidates(RULES_FILE).rev() {
            match self.check_prompt_file(&path, origin) {
                Ok(()) if is_untrusted(origin) => files.awaiting_trust.push(path),
                Ok(()) => files.rules.push(path),
                Err(reason) => files.passed_over.push(reason),
            }
        }
        files
    }

    fn check_prompt_file(&self, path: &Path, origin: Origin) -> Result<(), Problem> {
        if origin != Origin::Folder {
            return Ok(());
        }
        workspace::check_inside(path, &self.folders.working)
            .map_err(|error| Hint::NameSystemPrompt.after(format!("{error}, so it is not used.")))
    }

    /// The system prompt, with only `{tools}` still to be filled in.
    pub fn system_template(&self, folder: &Path) -> Result<Text> {
        let PromptFiles {
            template, rules, ..
        } = self.prompt_files();
        let mut prompt = match template {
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
        for path in rules {
            let content = files::read_text(&path, MIB)?;
            let about = format!("The user's rules, from {}", path.display());
            prompt.text = format!(
                "{}\n\n{}",
                prompt.text,
                quoted(&about, "rules", content.text.trim())
            );
            prompt.damage = prompt.damage.or(content.damage);
        }
        prompt.text = files::unix_newlines(&prompt.text);
        Ok(prompt)
    }
}
