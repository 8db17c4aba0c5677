//! The folder of saved conversations.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::Value;

use super::{Contents, References, record};
use crate::json::Lenient;
use crate::platform::files;
use crate::protocol::Hint;
use crate::text::random_token;

/// A conversation's file.
#[derive(Clone)]
pub struct Saved {
    pub id: String,
    pub path: PathBuf,
    pub modified: SystemTime,
}

/// What the first lines of a conversation say.
#[derive(Default)]
pub struct Beginning {
    pub folder: String,
    pub question: String,
    pub is_scripted: bool,
}

/// The id and the file for a new conversation.
pub fn new_place(folder: &Path) -> (String, PathBuf) {
    let date = jiff::Timestamp::now().strftime("%Y%m%d");
    let id = format!("{date}-{}", &random_token()[..8]);
    let path = folder.join(format!("{id}.jsonl"));
    (id, path)
}

/// Newest first.
pub fn list(folder: &Path) -> Vec<Saved> {
    let saved = |path: PathBuf| {
        let id = path.file_name()?.to_str()?.strip_suffix(".jsonl")?.into();
        let modified = path.symlink_metadata().ok()?.modified().ok()?;
        Some(Saved { id, path, modified })
    };
    let mut all = files::entries(folder)
        .into_iter()
        .filter_map(saved)
        .collect_vec();
    all.sort_by(|a, b| (b.modified, &b.id).cmp(&(a.modified, &a.id)));
    all
}

/// By its id, or by a start or an end of it that fits only one.
pub fn find(folder: &Path, id: &str) -> Result<Saved> {
    let mut matching = list(folder);
    matching.retain(|saved| !id.is_empty() && (saved.id.starts_with(id) || saved.id.ends_with(id)));
    match (matching.iter().find(|saved| saved.id == id), &matching[..]) {
        (Some(saved), _) | (None, [saved]) => Ok(saved.clone()),
        (None, []) => {
            bail!(Hint::ListConversations.after(format!("there is no conversation {id}.")))
        }
        (None, several) => {
            let number = several.len();
            bail!("{number} conversations match {id}. Give more of the id.")
        }
    }
}

/// The latest conversation that was started in the folder `working`.
pub fn latest_in(folder: &Path, working: &Path) -> Option<Saved> {
    list(folder)
        .into_iter()
        .find(|saved| saved.beginning().folder == working.to_string_lossy())
}

/// As [`latest_in`], but one that a script began is taken only if the folder has no chat.
pub fn latest_chat_in(folder: &Path, working: &Path) -> Option<Saved> {
    let is_chat_here = |saved: &Saved| {
        let beginning = saved.beginning();
        !beginning.is_scripted && beginning.folder == working.to_string_lossy()
    };
    list(folder)
        .into_iter()
        .find(is_chat_here)
        .or_else(|| latest_in(folder, working))
}

/// The title is beside the log, so that a list need not read any log to its end.
pub fn title_file(log: &Path) -> PathBuf {
    log.with_extension("title")
}

pub fn title_of(log: &Path) -> Option<String> {
    fs::read_to_string(title_file(log)).ok()
}

/// Where the images and other files from a conversation's results are kept.
pub fn files_folder(log: &Path) -> PathBuf {
    log.with_extension("files")
}

impl Saved {
    /// Reads no further than the first question, and loosely, so that a newer format is listed too.
    pub fn beginning(&self) -> Beginning {
        let lines = File::open(&self.path)
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        let mut beginning = Beginning::default();
        for record in lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok()) {
            beginning.folder.push_str(record["folder"].text());
            beginning.is_scripted |= record["scripted"] == true;
            if record["type"] == "turn" {
                beginning.question = record["question"].text().into();
                break;
            }
        }
        beginning
    }

    /// The question of each turn, as it is stored.
    pub fn questions(&self) -> Vec<String> {
        let bytes = fs::read(&self.path).unwrap_or_default();
        bytes
            .split(|byte| *byte == b'\n')
            .filter(|line| line.starts_with(br#"{"type":"turn""#))
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok())
            .filter(|turn| turn["helper"].is_null())
            .map(|turn| turn["question"].text().into())
            .collect()
    }

    /// What the user has named it.
    pub fn title(&self) -> Option<String> {
        title_of(&self.path)
    }

    /// When it was last written to, in local time.
    pub fn time(&self) -> jiff::ZonedDateTime {
        self.modified.try_into().unwrap_or_default()
    }

    /// The file's whole lines, each with its line break, and what they hold.
    pub fn read_whole(&self, references: References) -> Result<(Vec<u8>, Contents)> {
        let name = self.path.display().to_string();
        let mut bytes = fs::read(&self.path).with_context(|| format!("cannot read {name}"))?;
        let contents = record::parse(&bytes, &name, references)?;
        bytes.truncate(contents.intact_bytes);
        if bytes.last().is_some_and(|last| *last != b'\n') {
            bytes.push(b'\n');
        }
        Ok((bytes, contents))
    }

    pub fn delete(&self) -> Result<()> {
        let _unused_by_others = super::log::lock(&self.path)?;
        let _ = fs::remove_file(title_file(&self.path));
        let _ = fs::remove_file(super::log::draft_file(&self.path));
        let files = files_folder(&self.path);
        if files.exists() {
            fs::remove_dir_all(files)?;
        }
        fs::remove_file(&self.path)
            .with_context(|| format!("cannot delete {}", self.path.display()))
    }
}
