//! The folder of saved conversations.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde_json::Value;

use super::record::{self, Contents, Record};
use crate::text::Lenient;

#[derive(Clone)]
pub struct Saved {
    pub id: String,
    pub path: PathBuf,
    pub modified: SystemTime,
}

#[derive(Default, Serialize)]
pub struct Beginning {
    pub folder: String,
    pub question: String,
}

/// Newest first.
pub fn list(folder: &Path) -> Vec<Saved> {
    let saved = fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| {
        let id = entry.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned();
        Some(Saved { id, path: entry.path(), modified: entry.metadata().ok()?.modified().ok()? })
    });
    let mut saved: Vec<Saved> = saved.collect();
    saved.sort_by(|a, b| (b.modified, &b.id).cmp(&(a.modified, &a.id)));
    saved
}

/// By its id, or by a start or an end of it that fits only one.
pub fn find(folder: &Path, id: &str) -> Result<Saved> {
    let mut matching = list(folder);
    matching.retain(|saved| !id.is_empty() && (saved.id.starts_with(id) || saved.id.ends_with(id)));
    match (matching.iter().find(|saved| saved.id == id), &matching[..]) {
        (Some(saved), _) | (None, [saved]) => Ok(saved.clone()),
        (None, []) => bail!("there is no conversation {id}. `hobnob history` lists them."),
        (None, several) => bail!("{} conversations match {id}. Give more of the id.", several.len()),
    }
}

pub fn latest_in(folder: &Path, working: &Path) -> Result<Saved> {
    let is_ours = |saved: &Saved| saved.beginning().folder == working.to_string_lossy();
    list(folder)
        .into_iter()
        .find(is_ours)
        .context("this folder has no conversation to continue. `hobnob history` lists all.")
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
            if record["type"] == "turn" {
                beginning.question = record["question"].text().into();
                break;
            }
        }
        beginning
    }

    pub fn read(&self) -> Result<Contents> {
        let name = self.path.display().to_string();
        record::parse(&fs::read(&self.path).with_context(|| format!("cannot read {name}"))?, &name)
    }

    pub fn mentions_all(&self, words: &[String]) -> bool {
        let mut missing: Vec<String> =
            words.iter().flat_map(|text| text.split_whitespace()).map(str::to_lowercase).collect();
        if missing.is_empty() {
            return true;
        }
        for line in self.read().unwrap_or_default().lines {
            let text = match line.record {
                Record::Turn { question, .. } => question,
                Record::Message { message } => message.text(),
                Record::Call(call) => format!("{} {}", call.name, call.arguments),
                _ => continue,
            };
            let text = text.to_lowercase();
            missing.retain(|word| !text.contains(word));
        }
        missing.is_empty()
    }

    pub fn delete(&self) -> Result<()> {
        let _unused_by_others = super::log::lock(&self.path)?;
        let files = files_folder(&self.path);
        if files.exists() {
            fs::remove_dir_all(files)?;
        }
        fs::remove_file(&self.path).with_context(|| format!("cannot delete {}", self.path.display()))
    }
}
