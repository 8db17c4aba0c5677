//! A conversation's file: appended to by one process at a time, and never left short of what was said.
//!
//! Lines wait in memory until a write succeeds, so a full disk delays them and loses none. What is still
//! waiting is written when the log is dropped, or by [`flush_all`] when the process is ended by a signal.
//!
//! A file of an earlier version waits in memory too, in its upgraded form. The first write then replaces it whole.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use same_file::Handle;

use super::{Contents, FORMAT, References, record, upgrade};
use crate::platform;

/// The logs that are being saved, for a way out that drops nothing.
static OPEN_LOGS: Mutex<Vec<Weak<Mutex<Log>>>> = Mutex::new(Vec::new());

/// The stored lines of one conversation.
#[derive(Default)]
pub struct Log {
    /// None for a log that is kept only in memory.
    pub path: Option<PathBuf>,
    /// Opened by the first write, so that a chat with no question leaves nothing behind.
    file: Option<File>,
    length: u64,
    /// The lines that are not in the file yet.
    pending: Vec<u8>,
    /// Whether the latest write failed, so that the file lacks some lines.
    pub is_behind: bool,
    standing: FileStanding,
}

#[derive(Default, PartialEq)]
enum FileStanding {
    /// Its name would not yet survive a loss of power.
    #[default]
    New,
    /// It is of an earlier version, so that `pending` holds all of it.
    Outdated,
    Established,
}

/// How far a write has to get.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// It survives a crash of hobnob.
    Written,
    /// It survives a loss of power too.
    Synced,
}

/// Tries once more to write what a full disk has kept out of any log.
pub fn flush_all() {
    for log in OPEN_LOGS.lock().iter().filter_map(Weak::upgrade) {
        let _ = log.lock().catch_up();
    }
}

impl Log {
    /// A log for a file that does not exist yet.
    pub fn create(path: PathBuf) -> Self {
        Self {
            path: Some(path),
            ..Self::default()
        }
    }

    /// A log that is never written, starting with these lines.
    pub fn in_memory(pending: Vec<u8>) -> Self {
        Self {
            pending,
            ..Self::default()
        }
    }

    /// Locks and reads a file, and drops a torn last line from it.
    pub fn open(path: &Path, references: References) -> Result<(Self, Contents)> {
        let name = path.display().to_string();
        let mut file = lock(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)
            .with_context(|| format!("cannot read {name}"))?;
        let contents = record::parse(&bytes, &name, references)?;
        let intact = &bytes[..contents.intact_bytes];
        if intact.len() < bytes.len() {
            file.set_len(intact.len() as u64)?;
            file.seek(SeekFrom::End(0))?;
        }
        let mut log = Self::create(path.into());
        log.file = Some(file);
        if contents.format < FORMAT {
            log.standing = FileStanding::Outdated;
            log.pending = upgrade::with_present_header(intact, &contents)?;
        } else {
            log.standing = FileStanding::Established;
            log.length = intact.len() as u64;
        }
        if !intact.is_empty() && !intact.ends_with(b"\n") {
            log.pending.push(b'\n');
        }
        Ok((log, contents))
    }

    /// Makes it known to [`flush_all`].
    pub fn register(self) -> Arc<Mutex<Self>> {
        let log = Arc::new(Mutex::new(self));
        let mut open_logs = OPEN_LOGS.lock();
        open_logs.retain(|log| log.strong_count() > 0);
        open_logs.push(Arc::downgrade(&log));
        log
    }

    /// Adds a line, which reaches the file with the next write.
    pub fn push(&mut self, line: String) {
        if self.pending.is_empty() {
            self.pending = line.into_bytes();
        } else {
            self.pending.extend_from_slice(line.as_bytes());
        }
        self.pending.push(b'\n');
    }

    /// All that was pushed, whether or not it has been written.
    pub fn read_back(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(mut file) = self.file.as_ref() {
            file.rewind()?;
            let reading = file.take(self.length).read_to_end(&mut bytes);
            // The next write goes where the file's position is.
            file.seek(SeekFrom::Start(self.length))?;
            reading?;
        }
        bytes.extend_from_slice(&self.pending);
        Ok(bytes)
    }

    /// A file system's clock is coarse, and may give this file the time of one that was written just before.
    pub fn mark_as_latest(&self) {
        if let Some(file) = &self.file {
            let _ = file.set_modified(SystemTime::now());
        }
    }

    /// Writes what an earlier failure kept out, if anything.
    pub fn catch_up(&mut self) -> io::Result<()> {
        if self.is_behind {
            self.write(Durability::Synced)?;
        }
        Ok(())
    }

    pub fn write(&mut self, durability: Durability) -> io::Result<()> {
        let outcome = self.try_write(durability);
        self.is_behind = outcome.is_err();
        outcome
    }

    fn try_write(&mut self, durability: Durability) -> io::Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        if let (FileStanding::Outdated, Some(file)) = (&self.standing, &mut self.file) {
            replace(file, path, &self.pending)?;
            self.length = std::mem::take(&mut self.pending).len() as u64;
            self.standing = FileStanding::New;
        }
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                platform::create_private_folder(path.parent().unwrap_or(path))?;
                let file =
                    platform::open_as_only_writer(platform::private_options().create(true), path)?;
                unopened.insert(file)
            }
        };
        if self.is_behind {
            // The write that failed may have got half-way, and is overwritten.
            file.seek(SeekFrom::Start(self.length))?;
        }
        file.write_all(&self.pending)?;
        self.length += std::mem::take(&mut self.pending).len() as u64;
        if durability == Durability::Synced {
            file.sync_data()?;
            if let Some(folder) = path.parent()
                && self.standing == FileStanding::New
            {
                platform::sync_folder(folder)?;
                self.standing = FileStanding::Established;
            }
        }
        Ok(())
    }
}

/// Where the upgraded form of a file is written first. A crash may leave it behind.
pub fn draft_file(log: &Path) -> PathBuf {
    log.with_extension("upgrade")
}

/// Puts a new file in place of one whose lock is held. It is whole and locked before it gets that name.
fn replace(old: &mut File, path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = draft_file(path);
    let mut options = platform::private_options();
    let mut file = platform::open_as_only_writer(options.create(true).truncate(true), &draft)?;
    file.write_all(content)?;
    file.sync_data()?;
    match std::fs::rename(&draft, path) {
        Ok(()) => *old = file,
        // Outside NTFS, Windows cannot replace an open file. The draft stays as its copy until it is whole again.
        Err(error) if cfg!(windows) && error.kind() == io::ErrorKind::PermissionDenied => {
            old.rewind()?;
            old.write_all(content)?;
            old.set_len(content.len() as u64)?;
            old.sync_data()?;
            drop(file);
            let _ = std::fs::remove_file(draft);
        }
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Opens a conversation's file for this process alone.
pub fn lock(path: &Path) -> Result<File> {
    let name = path.display();
    let failure = || format!("cannot open {name}");
    match platform::open_as_only_writer(&mut File::options(), path) {
        Ok(file) if is_at(&file, path).with_context(failure)? => Ok(file),
        Ok(_) | Err(TryLockError::WouldBlock) => {
            bail!("{name} is in use by another hobnob. Leave that one first.")
        }
        Err(error) => Err(error).with_context(failure),
    }
}

/// Another process may have replaced the file after we opened it, and before we locked it.
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    Ok(Handle::from_file(file.try_clone()?)? == Handle::from_path(path)?)
}
