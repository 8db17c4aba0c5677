//! The user's own prompts: `prompts/NAME.md`, in the working folder or the config folder.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::workspace::check_inside;
use super::{Config, SYSTEM_FILE};
use crate::platform::files::{self, MIB};
use crate::text::{first_line, frontmatter};

const FOLDER: &str = "prompts";
const INPUT: &str = "{input}";

#[derive(Clone)]
pub struct OwnPrompt {
    pub name: String,
    pub path: PathBuf,
}

impl Config {
    /// Of two with one name, the working folder's counts once that is trusted.
    pub fn own_prompts(&self) -> Vec<OwnPrompt> {
        let held_back = self.prompts_awaiting_trust();
        let mut prompts = self.folders_prompts();
        prompts.retain(|prompt| !held_back.contains(&prompt.path));
        prompts.extend(prompts_in(&self.folders.config.join(FOLDER)));
        prompts.sort_by(|a, b| a.name.cmp(&b.name));
        prompts.dedup_by(|later, earlier| later.name == earlier.name);
        prompts
    }

    /// Those of an untrusted folder that would take the command of one of the user's prompts or skills.
    pub(super) fn prompts_awaiting_trust(&self) -> Vec<PathBuf> {
        let mut prompts = self.folders_prompts();
        if prompts.is_empty() || self.is_folder_trusted() {
            return Vec::new();
        }
        let own = prompts_in(&self.folders.config.join(FOLDER));
        let skills = self.local_skills();
        prompts.retain(|prompt| {
            own.iter().any(|other| other.name == prompt.name)
                || skills.skills.iter().any(|skill| skill.name == prompt.name)
        });
        prompts.into_iter().map(|prompt| prompt.path).collect()
    }

    fn folders_prompts(&self) -> Vec<OwnPrompt> {
        let mut prompts = prompts_in(Path::new(FOLDER));
        prompts.retain(|prompt| check_inside(&prompt.path, &self.folders.working).is_ok());
        prompts
    }
}

fn prompts_in(folder: &Path) -> Vec<OwnPrompt> {
    let paths = files::entries(folder);
    paths.into_iter().filter_map(OwnPrompt::at).collect()
}

impl OwnPrompt {
    fn at(path: PathBuf) -> Option<Self> {
        let stem = path.file_stem()?.to_str()?;
        let name = stem.replace(char::is_whitespace, "-");
        let is_prompt = path.extension()?.eq_ignore_ascii_case("md")
            && !name.starts_with('.')
            && !path.ends_with(SYSTEM_FILE);
        (is_prompt && path.is_file()).then_some(Self { name, path })
    }

    /// The `description` of its frontmatter, or else its first line.
    pub fn description(&self) -> String {
        let described = || {
            let text = files::unix_newlines(&files::read_text(&self.path, MIB).ok()?.text);
            let document = frontmatter::parse(&text).ok()?;
            let stated = document.fields.get("description").and_then(Value::as_str);
            Some(stated.unwrap_or(first_line(document.body)).to_owned())
        };
        described().unwrap_or_default()
    }

    /// The message that it makes of the words after the command. With no `{input}`, they follow its text.
    pub fn filled(&self, words: &str, warn: impl FnOnce(String)) -> Result<String> {
        let text = files::unix_newlines(&files::read_text(&self.path, MIB)?.reporting(warn));
        // What only looks like frontmatter is part of the prompt.
        let body = frontmatter::parse(&text).map_or(&*text, |document| document.body);
        let message = if body.contains(INPUT) {
            body.replace(INPUT, words)
        } else {
            format!("{body}\n\n{words}")
        };
        let message = message.trim();
        ensure!(!message.is_empty(), "{} is empty.", self.path.display());
        Ok(message.into())
    }
}
