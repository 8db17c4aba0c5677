//! The user's own prompts: `prompts/NAME.md`, in the project or the config folder.

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};
use regex::{NoExpand, Regex};
use serde_json::Value;

use super::{Config, ProjectFile, SYSTEM_FILE};
use crate::platform::files::{self, MIB};
use crate::text::{first_line, frontmatter, pattern};

const FOLDER: &str = "prompts";
/// The second is Claude Code's.
static INPUT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{input\}|\$ARGUMENTS"));
/// `$100` and `$1.50` are prices.
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$1[.,]?(?:[^0-9.,]|$)"));
/// The mark starts a word, unlike that of `` `panic!` `` or of "Stop!".
static SHELL_LINE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:^|[ \t\n(:])(!`([^`\n]+)`)"));

#[derive(Clone)]
pub struct OwnPrompt {
    pub name: String,
    pub path: PathBuf,
}

impl Config {
    /// Of two with one name, the project's nearest counts once its folder is trusted.
    pub fn own_prompts(&self) -> Vec<OwnPrompt> {
        let held_back = self.prompts_awaiting_trust();
        let mut files = self.project_prompts();
        files.retain(|file| !held_back.contains(file));
        let in_project = files
            .into_iter()
            .filter_map(|file| OwnPrompt::at(file.path));
        let mut prompts = Vec::from_iter(in_project);
        prompts.extend(prompts_in(&self.folders.config.join(FOLDER)));
        prompts.sort_by(|a, b| a.name.cmp(&b.name));
        prompts.dedup_by(|later, earlier| later.name == earlier.name);
        prompts
    }

    /// Those of an untrusted folder that would take the command of a skill, or of a prompt that the user vouches for.
    pub(super) fn prompts_awaiting_trust(&self) -> Vec<ProjectFile> {
        let mut files = self.project_prompts();
        let folders = files.iter().map(|file| file.folder.clone()).unique();
        let untrusted = folders.filter(|folder| !self.trusts(folder)).collect_vec();
        if untrusted.is_empty() {
            return Vec::new();
        }
        let trusted = files.extract_if(.., |file| !untrusted.contains(&file.folder));
        let trusted = trusted.filter_map(|file| OwnPrompt::at(file.path));
        let own = prompts_in(&self.folders.config.join(FOLDER));
        let mut taken: HashSet<String> = chain(trusted, own).map(|prompt| prompt.name).collect();
        taken.extend(
            self.local_skills()
                .skills
                .iter()
                .map(|skill| skill.name.clone()),
        );
        files.retain(|file| {
            OwnPrompt::at(file.path.clone()).is_some_and(|prompt| taken.contains(&prompt.name))
        });
        files
    }

    fn project_prompts(&self) -> Vec<ProjectFile> {
        let mut files = Vec::new();
        for place in self.folders.in_project(FOLDER) {
            let prompts = prompts_in(&place.path).into_iter();
            files.extend(prompts.map(|prompt| place.beside(prompt.path)));
        }
        files.retain(|file| file.check_inside().is_ok());
        files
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

    /// The message that it makes of the words after the command. With no place for them, they follow its text.
    pub fn filled(&self, words: &str, warn: impl Fn(String)) -> Result<Vec<PromptPiece>> {
        let text = files::unix_newlines(&files::read_text(&self.path, MIB)?.reporting(&warn));
        // What only looks like frontmatter is part of the prompt.
        let body = frontmatter::parse(&text).map_or(&*text, |document| document.body);
        let is_empty = INPUT.replace_all(body, "").trim().is_empty() && words.is_empty();
        ensure!(!is_empty, "{} is empty.", self.path.display());
        if !words.is_empty() && NUMBERED.is_match(body) && !INPUT.is_match(body) {
            warn("A prompt's $1 and $2 are not filled, so your words follow its text.".into());
        }
        // The commands are found first, so that none comes from the user's words.
        let filled = |text| PromptPiece::Text(INPUT.replace_all(text, NoExpand(words)).into());
        let (mut pieces, mut end) = (Vec::new(), 0);
        for (place, command) in shell_lines(body) {
            pieces.push(filled(&body[end..place.start]));
            pieces.push(match INPUT.is_match(command) {
                true => PromptPiece::CommandWithInput(command.into()),
                false => PromptPiece::Command(command.into()),
            });
            end = place.end;
        }
        pieces.push(filled(&body[end..]));
        if !INPUT.is_match(&SHELL_LINE.replace_all(body, "")) {
            pieces.push(PromptPiece::Text(format!("\n\n{words}")));
        }
        Ok(pieces)
    }
}

/// A part of a prompt's message.
pub enum PromptPiece {
    Text(String),
    /// Its output belongs here.
    Command(String),
    /// It is never run, since the user's words would be read by a shell.
    CommandWithInput(String),
}

/// Where each of Claude Code's ``!`command` `` stands, and its command.
pub fn shell_lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    SHELL_LINE.captures_iter(text).filter_map(|found| {
        let (whole, command) = (found.get(1)?, found.get(2)?);
        Some((whole.range(), command.as_str()))
    })
}
