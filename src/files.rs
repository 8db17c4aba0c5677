//! Reading the files that users write, and writing ours so that they are private and never half there.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::platform;

pub const MIB: usize = 1 << 20;

/// Reads to the end, but refuses as soon as `limit` is passed.
pub fn read_bounded(source: impl Read, limit: usize, name: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    if bytes.len() > limit {
        bail!("{name} is larger than the limit of {} MiB", limit / MIB);
    }
    Ok(bytes)
}

pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    read_bounded(File::open(path).with_context(|| format!("cannot read {name}"))?, limit, &name)
}

pub fn decode(bytes: &[u8], name: &str) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if let Some(at) = text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        bail!("{name}:{}: this is not UTF-8 text. Save it with the UTF-8 encoding.", line_at(&text, at));
    }
    Ok(text.into_owned())
}

pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    decode(&read_bytes(path, limit)?, &path.display().to_string())
}

pub fn unix_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn line_at(text: &str, offset: usize) -> usize {
    text.as_bytes()[..offset].iter().filter(|byte| **byte == b'\n').count() + 1
}

/// Replaces a file atomically. A new file is private; an existing one keeps its permissions, and a link
/// stays a link.
pub fn replace(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let write = || -> io::Result<()> {
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = target.parent().ok_or(io::ErrorKind::InvalidInput)?;
        platform::create_private_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content.as_ref())?;
        if let Ok(existing) = fs::metadata(&target) {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.as_file().sync_data()?;
        draft.persist(&target)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Reads one of our own JSON files. A missing one is the default.
pub fn load_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if !path.exists() {
        return Ok(T::default());
    }
    serde_json::from_str(&read_text(path, 64 * MIB)?)
        .with_context(|| format!("{} is damaged; mend or delete it", path.display()))
}

/// Changes one of our own JSON files under a lock, so that two processes keep each other's changes.
pub fn update_json<T, R>(path: &Path, change: impl FnOnce(&mut T) -> R) -> Result<R>
where
    T: Serialize + DeserializeOwned + Default,
{
    let lock = platform::open_private(&path.with_extension("lock"))
        .with_context(|| format!("cannot write {}", path.display()))?;
    lock.lock()?;
    let mut stored = load_json(path)?;
    let outcome = change(&mut stored);
    replace(path, serde_json::to_vec_pretty(&stored)?)?;
    Ok(outcome)
}
