//! The user's side of the system prompt: its template, and the rules in `AGENTS.md`.

use std::path::PathBuf;

use anyhow::Result;

use super::rules::{RULES_FILES, RulesReader};
use super::{Config, Origin, ProjectFile, SYSTEM_FILE, shipped};
use crate::platform::files;
use crate::protocol::{Hint, Problem};

/// The files that the system prompt is made of.
#[derive(Default)]
pub struct PromptFiles {
    /// `None` means the shipped one.
    pub template: Option<(PathBuf, Origin)>,
    /// The user's own first, and the working folder's last.
    pub rules: Vec<(PathBuf, Origin)>,
    /// Why each of the project's files that cannot be used was passed over.
    pub passed_over: Vec<Problem>,
    /// The project's files that would be used if their folder were trusted.
    pub awaiting_trust: Vec<ProjectFile>,
}

impl PromptFiles {
    /// Notes why not, if the file cannot be used. One that `is_free` needs no trust.
    fn admits(&mut self, file: &ProjectFile, config: &Config, is_free: bool) -> bool {
        if let Err(error) = config.check_in_project(file) {
            let cause = format!("{error}, so it is not used.");
            self.passed_over.push(Hint::NameSystemPrompt.after(cause));
            return false;
        }
        let is_trusted = is_free || config.trusts(&file.folder);
        if !is_trusted {
            self.awaiting_trust.push(file.clone());
        }
        is_trusted
    }
}

impl Config {
    pub fn prompt_files(&self) -> PromptFiles {
        let mut files = PromptFiles::default();
        if let Some(path) = &self.options.system_file {
            files.template = Some((path.clone(), Origin::Option));
            return files;
        }
        let own = |name| Some(self.folders.config.join(name)).filter(|path| path.is_file());
        files.template = own(SYSTEM_FILE).map(|path| (path, Origin::ConfigFolder));
        // From the top down, so that the nearest wins.
        for file in self.folders.in_project(SYSTEM_FILE).rev() {
            // The working folder's template needs trust only to replace one that the user vouches for.
            let is_free = files.template.is_none()
                && file.folder == self.folders.working
                && file.check_inside().is_ok();
            let is_there = file.folder != self.folders.config && file.path.is_file();
            if is_there && files.admits(&file, self, is_free) {
                files.template = Some((file.path, Origin::Folder));
            }
        }
        let own_rules = RULES_FILES.into_iter().find_map(own);
        let own_rules = own_rules.map(|path| (path, Origin::ConfigFolder));
        files.rules.extend(own_rules);
        for file in self.folders.project_rules() {
            if files.admits(&file, self, false) {
                files.rules.push((file.path, Origin::Folder));
            }
        }
        files
    }

    pub fn system_template(&self) -> Result<SystemTemplate> {
        let sources = self.prompt_files();
        let mut reader = RulesReader::new(self);
        let written = match sources.template {
            Some((path, _)) => reader.text_of(&path)?,
            None => files::unix_newlines(shipped::PROMPT.trim()),
        };
        for (path, origin) in sources.rules {
            reader.read(path, origin)?;
        }
        Ok(SystemTemplate {
            written,
            rules: reader.rules,
            warnings: reader.warnings,
        })
    }
}

/// The user's side of the system prompt, as its files have it now.
pub struct SystemTemplate {
    /// With its placeholders.
    pub written: String,
    /// Each file of rules with its text, followed by those that it imports.
    pub rules: Vec<(PathBuf, String)>,
    pub warnings: Vec<String>,
}
