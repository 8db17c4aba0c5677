//! A conversation's file: appended to by one process at a time.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::record::{self, Contents};
use crate::platform;

pub struct Log {
    pub path: PathBuf,
    /// Opened by the first write, so that a chat with no question leaves nothing behind.
    file: Option<File>,
    length: u64,
    /// What a full disk has kept out. It goes in with the next write that succeeds.
    pending: Vec<u8>,
    is_name_synced: bool,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0, pending: Vec::new(), is_name_synced: false }
    }

    pub fn open(path: &Path) -> Result<(Self, Contents)> {
        let name = path.display().to_string();
        let mut file = lock(path)?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
        let contents = record::parse(&bytes, &name)?;
        let intact = &bytes[..contents.intact_bytes];
        if intact.len() < bytes.len() {
            file.set_len(intact.len() as u64)?;
        }
        let pending = if intact.is_empty() || intact.ends_with(b"\n") { Vec::new() } else { vec![b'\n'] };
        Ok((
            Self {
                path: path.into(),
                file: Some(file),
                length: intact.len() as u64,
                pending,
                is_name_synced: true,
            },
            contents,
        ))
    }

    pub fn push(&mut self, line: &str) {
        self.pending.extend_from_slice(line.as_bytes());
        self.pending.push(b'\n');
    }

    pub fn flush(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                let file = platform::open_private(&self.path)?;
                file.try_lock()?;
                unopened.insert(file)
            }
        };
        file.seek(SeekFrom::Start(self.length))?;
        file.write_all(&self.pending)?;
        self.length += std::mem::take(&mut self.pending).len() as u64;
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        self.flush()?;
        self.file.iter().try_for_each(File::sync_data)?;
        if !std::mem::replace(&mut self.is_name_synced, true) {
            self.path.parent().map_or(Ok(()), platform::sync_folder)?;
        }
        Ok(())
    }

    /// All that was pushed, read through our own handle: on Windows the lock keeps any other out.
    pub fn read_back(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if let Some(file) = &mut self.file {
            file.rewind()?;
            file.take(self.length).read_to_end(&mut bytes)?;
        }
        bytes.extend_from_slice(&self.pending);
        Ok(bytes)
    }
}

pub fn lock(path: &Path) -> Result<File> {
    let file = File::options()
        .read(true)
        .write(true)
        .open(path)
        .with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!("{} is in use by another hobnob. Leave that one first.", path.display())
        }
        locked => locked.with_context(|| format!("cannot lock {}", path.display()))?,
    }
    Ok(file)
}
