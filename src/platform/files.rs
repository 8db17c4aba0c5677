//! Reading the files that users write, and writing ours so that they are private and never half there.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::platform;

pub const MIB: usize = 1 << 20;

/// Reads to the end, but refuses as soon as `limit` is passed.
pub fn read_bounded(source: impl Read, limit: usize, name: &str) -> Result<Vec<u8>> {
    // Most files fit, and are then read in one go.
    let mut bytes = Vec::with_capacity(8 * 1024);
    source
        .take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(|| format!("cannot read {name}"))?;
    if bytes.len() > limit {
        bail!("{name} is larger than the limit of {} MiB", limit / MIB);
    }
    Ok(bytes)
}

pub fn read_bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let file = File::open(path).with_context(|| format!("cannot read {name}"))?;
    read_bounded(file, limit, &name)
}

/// Where an absolute path leads, with every link followed, though its end need not exist.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            Component::Prefix(_) => real.push(part),
            Component::RootDir | Component::Normal(_) => {
                real.push(part);
                if real.symlink_metadata().is_ok() {
                    real = real.canonicalize()?;
                }
            }
        }
    }
    Ok(real)
}

/// What a folder holds, in the order of the names. One that cannot be read holds nothing.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The content of a text file.
pub struct Text {
    pub text: String,
    /// Set where some bytes were not UTF-8, and now read as U+FFFD.
    pub damage: Option<Damage>,
}

/// Where a text first has bytes that are not UTF-8.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name}:{line} is not UTF-8 text, so some of its bytes were replaced by \u{fffd}.")]
pub struct Damage {
    name: String,
    line: usize,
}

/// Reads UTF-8, or UTF-16 that has a byte-order mark.
pub fn decode(bytes: &[u8], name: &str) -> Result<Text> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        bail!("{name} is a binary file, or UTF-16 without a byte-order mark, and not UTF-8 text");
    }
    let damage = match text.find(char::REPLACEMENT_CHARACTER) {
        Some(at) if is_damaged => Some(Damage {
            name: name.into(),
            line: line_at(&text, at),
        }),
        _ => None,
    };
    let text = text.into_owned();
    Ok(Text { text, damage })
}

pub fn read_text(path: &Path, limit: usize) -> Result<Text> {
    decode(&read_bytes(path, limit)?, &path.display().to_string())
}

/// As [`read_text`], for a file that may be a named pipe, which is how a password manager serves a `.env`.
pub fn read_text_or_pipe(path: &Path, limit: usize) -> Result<Text> {
    const TO_OPEN: Duration = Duration::from_secs(2);
    /// The manager may first ask for its password.
    const TO_WRITE: Duration = Duration::from_secs(60);
    if path.is_file() || !path.exists() {
        return read_text(path, limit);
    }
    let name = path.display().to_string();
    // The terminal, and our own input, are not a config's to read.
    let is_elsewhere = path
        .canonicalize()
        .is_ok_and(|real| !real.starts_with("/dev"));
    ensure!(
        is_elsewhere && !path.is_dir(),
        "{name} is neither a file nor a named pipe"
    );
    let (owned, named) = (path.to_owned(), name.clone());
    let file = within(TO_OPEN, move || File::open(owned))
        .with_context(|| format!("{name} is a pipe that no program writes to"))?
        .with_context(|| format!("cannot read {name}"))?;
    let bytes = within(TO_WRITE, move || read_bounded(file, limit, &named))
        .with_context(|| format!("{name} is a pipe whose writer did not finish in a minute"))??;
    decode(&bytes, &name)
}

/// A blocked call cannot be given up, so it is left to a thread.
fn within<T: Send + 'static>(
    limit: Duration,
    work: impl FnOnce() -> T + Send + 'static,
) -> Option<T> {
    let (sender, outcome) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    outcome.recv_timeout(limit).ok()
}

impl Text {
    /// For a file that is to be written back or acted on, where a replaced byte would be lost or sent.
    pub fn intact(self) -> Result<String> {
        match self.damage {
            Some(Damage { name, line }) => {
                bail!("{name}:{line}: this is not UTF-8 text. Save it with the UTF-8 encoding.")
            }
            None => Ok(self.text),
        }
    }

    /// The text, after any damage has been passed to `warn`.
    pub fn reporting(self, warn: impl FnOnce(String)) -> String {
        if let Some(damage) = self.damage {
            warn(damage.to_string());
        }
        self.text
    }
}

/// The error names the line in the file `name`, and does not quote it, since it may hold a token.
pub fn parse_toml<T: DeserializeOwned>(text: &str, name: &str) -> Result<T> {
    let text = unix_newlines(text);
    toml::from_str(&text).map_err(|error| {
        let row = line_at(&text, error.span().map_or(0, |span| span.start));
        let pasted = text.lines().nth(row - 1).and_then(fault_of_pasting);
        anyhow!("{name}:{row}: {}", pasted.unwrap_or(error.message()))
    })
}

/// What a web page or a chat has left in a line that cannot be read.
pub fn fault_of_pasting(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”']) {
        Some("this line has curly quotes. Use straight ones (\").")
    } else if line.trim_start().starts_with("```") {
        Some("this line is Markdown's code fence. Delete it.")
    } else if line.contains('\u{a0}') {
        Some("this line has a no-break space. Type a plain one in its place.")
    } else {
        None
    }
}

pub fn unix_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

pub fn line_at(text: &str, offset: usize) -> usize {
    let before = &text.as_bytes()[..offset];
    before.split(|byte| *byte == b'\n').count()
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

/// Returns whether there was a file to remove.
pub fn remove(path: &Path) -> Result<bool> {
    let exists = path.exists();
    if exists {
        fs::remove_file(path)?;
    }
    Ok(exists)
}

/// Reads one of our own JSON files. A missing one is the default.
pub fn load_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if !path.exists() {
        return Ok(T::default());
    }
    serde_json::from_str(&read_text(path, 64 * MIB)?.intact()?)
        .with_context(|| format!("{} is damaged; mend or delete it", path.display()))
}

/// Waits until no other process holds the lock file at `path`, and holds it until the result is dropped.
pub fn lock(path: &Path) -> Result<File> {
    let open = || {
        platform::create_private_folder(path.parent().ok_or(io::ErrorKind::InvalidInput)?)?;
        let mut options = platform::private_options();
        options.read(true).write(true).create(true).open(path)
    };
    let file = open().with_context(|| format!("cannot write {}", path.display()))?;
    file.lock()
        .with_context(|| format!("cannot lock {}", path.display()))?;
    Ok(file)
}

/// Changes one of our own JSON files under a lock, so that two processes keep each other's changes.
pub fn update_json<T, R>(path: &Path, change: impl FnOnce(&mut T) -> R) -> Result<R>
where
    T: Serialize + DeserializeOwned + Default,
{
    let _lock = lock(&path.with_extension("lock"))?;
    let mut stored = load_json(path)?;
    let outcome = change(&mut stored);
    replace(path, serde_json::to_vec_pretty(&stored)?)?;
    Ok(outcome)
}

#[cfg(test)]
mod tests {
    #[test]
    fn toml_takes_any_line_ending_and_names_what_was_pasted() {
        let read = |text| super::parse_toml::<serde_json::Value>(text, "f");
        assert_eq!(read("a = 1\rb = 2\r").unwrap()["b"], 2);
        for (text, cause) in [
            ("```toml\na = 1", "f:1: this line is Markdown"),
            ("a = 1\nb =\u{a0}2", "f:2: this line has a no-break"),
        ] {
            assert!(read(text).unwrap_err().to_string().starts_with(cause));
        }
    }
}
