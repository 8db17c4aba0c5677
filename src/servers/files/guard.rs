//! What a call of one file would do, and whether the user has to be asked whatever their rules say.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use super::edit;
use super::folders::{FilePlace, ServedFolders};
use crate::documents::MAX_FILE;
use crate::mcp::inspection::{Caution, Inspection};
use crate::platform::files::{self, MIB};
use crate::protocol::FileChange;
use crate::text::{byte_size, digest, keys};

/// Files that give orders to hobnob or another host, in lower case. A `HEAD` makes its folder a repository.
const ORDERS: [&str; 7] = [
    "agents.md",
    "claude.md",
    "gemini.md",
    "skill.md",
    "opencode.json",
    "opencode.jsonc",
    "head",
];
/// Any other hidden file is taken for some program's config.
const HARMLESS: [&str; 2] = [".gitignore", ".gitkeep"];
/// A larger file is not shown as a diff.
const MAX_DIFF: usize = MIB;

/// What is to be done with a file.
#[derive(Clone, Copy)]
pub enum FileAction<'a> {
    Read,
    Write { content: &'a str },
    Edit { old: &'a str, new: &'a str },
}

/// A file as it is now, with what is to be done to it.
pub struct Examined<'a> {
    pub place: FilePlace<'a>,
    /// None if there is no file, or one too large to read that is only to be replaced.
    pub content: Option<Vec<u8>>,
    action: FileAction<'a>,
    caution: Option<Caution>,
}

impl ServedFolders {
    pub fn examine<'a>(&'a self, name: &'a str, action: FileAction<'a>) -> Result<Examined<'a>> {
        let place = self.locate(name)?;
        let content = match action {
            FileAction::Read => Some(place.read()?),
            FileAction::Edit { .. } => Some(place.writable().and_then(|_| place.read())?),
            FileAction::Write { .. } => match place.writable()? {
                Some(old) if old.len() <= MAX_FILE as u64 => Some(place.read()?),
                _ => None,
            },
        };
        let has_keys = keys::is_named_for_keys(Path::new(name))
            || keys::is_named_for_keys(&place.real())
            || content.as_deref().is_some_and(keys::has_private_key);
        let caution = match action {
            FileAction::Read => has_keys.then_some(Caution::ReadsKeys),
            _ => (has_keys || self.steers(&place)).then_some(Caution::Steers),
        };
        Ok(Examined {
            place,
            content,
            action,
            caution,
        })
    }

    /// Both names count: a link called `AGENTS.md` may lead to any file, and a link of any name to that one.
    fn steers(&self, place: &FilePlace) -> bool {
        let real = place.real();
        let written = self.first().join(self.ours.expand_tilde(place.name));
        let resolved =
            |folder: &PathBuf| files::real_path(folder).unwrap_or_else(|_| folder.clone());
        // A hidden folder above the project says nothing about the work in it.
        let project = resolved(self.ours.top());
        let top = if real.starts_with(&project) {
            project
        } else {
            resolved(&self.ours.home)
        };
        let tops = self.all.iter().map(|folder| &folder.path).chain([&top]);
        let mut readings = tops
            .flat_map(|top| [real.strip_prefix(top), written.strip_prefix(top)])
            .flatten();
        let ours = [&self.ours.config, &self.ours.data, &self.ours.cache];
        readings.any(gives_orders)
            || real.iter().any(|part| part.eq_ignore_ascii_case(".git"))
            || ours
                .into_iter()
                .any(|folder| real.starts_with(resolved(folder)))
    }
}

fn gives_orders(path: &Path) -> bool {
    let name = |part| match part {
        Component::Normal(name) => Some(name.to_string_lossy().to_lowercase()),
        _ => None,
    };
    let parts: Vec<String> = path.components().filter_map(name).collect();
    let is_config = |part: &String| part.starts_with('.') && !HARMLESS.contains(&&**part);
    match &parts[..] {
        [.., folder, file] if folder == "prompts" && file.ends_with(".md") => true,
        [.., file] if ORDERS.contains(&&**file) => true,
        _ => parts.iter().any(is_config),
    }
}

impl Examined<'_> {
    /// An edit checks its own match, but a write replaces whatever is there, so its stamp covers that too.
    fn stamp(&self) -> String {
        let replaced = match self.action {
            FileAction::Write { .. } => self.content.as_ref().map(digest),
            FileAction::Read | FileAction::Edit { .. } => None,
        };
        digest(json!([self.place.real().to_string_lossy(), self.caution, replaced]).to_string())
    }

    /// A host that has no stamp has not inspected the call. It asks about a write by itself, but not about a read.
    pub fn check(&self, stamp: Option<&str>) -> Result<()> {
        let name = self.place.name;
        match stamp {
            Some(stamp) if stamp != self.stamp() => {
                bail!(
                    "{name} has changed since this call was approved, so nothing was done. Read it again."
                )
            }
            None if self.caution == Some(Caution::ReadsKeys) => {
                bail!("{name} may hold keys, and this host has no way to ask the user about that.")
            }
            _ => Ok(()),
        }
    }

    pub fn inspection(&self, folders: &ServedFolders) -> Inspection {
        let (real, name) = (self.place.real(), self.place.name);
        let mut inspection = Inspection {
            stamp: Some(self.stamp()),
            caution: self.caution,
            ..Inspection::default()
        };
        let mut remarks = Vec::new();
        if folders.first().join(name) != real {
            remarks.push(format!("The path leads to {}.", folders.shown(&real)));
        }
        let old = self.content.as_deref().and_then(diffable);
        match (self.action, &self.content) {
            (FileAction::Write { content }, _) if let Some(old) = old => {
                if old.contains('\r') != content.contains('\r') {
                    remarks.push("It changes the file's kind of line break.".into());
                }
                inspection.change = Some(change(old, content, &["content"]));
            }
            (FileAction::Write { .. }, _) if let Ok(Some(old)) = self.place.metadata() => {
                let size = byte_size(old.len() as usize);
                remarks.push(format!(
                    "It replaces a file of {size}, which cannot be shown."
                ));
            }
            (FileAction::Edit { old: from, new: to }, Some(content)) => {
                match edit::replace_once(content, from, to) {
                    Ok(edited) => {
                        let both = old.zip(diffable(&edited.content));
                        inspection.change =
                            both.map(|(old, new)| change(old, new, &["old", "new"]));
                    }
                    Err(error) => inspection.failure = Some(format!("{error:#}")),
                }
            }
            _ => {}
        }
        inspection.remark = (!remarks.is_empty()).then(|| remarks.join(" "));
        inspection.file = real.to_str().map(Into::into);
        inspection
    }
}

fn diffable(content: &[u8]) -> Option<&str> {
    let text = str::from_utf8(content).ok()?;
    (text.len() <= MAX_DIFF && !text.contains('\0')).then_some(text)
}

/// A CR LF would be spelled out on every line.
fn change(old: &str, new: &str, arguments: &[&str]) -> FileChange {
    FileChange {
        old: old.replace("\r\n", "\n"),
        new: new.replace("\r\n", "\n"),
        arguments: arguments.iter().map(ToString::to_string).collect(),
    }
}
