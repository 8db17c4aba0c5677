//! Noticing that a server's code has changed, for `--watch`.
//!
//! The files are looked at when the servers are next needed, so nothing runs while the prompt is idle, and a
//! server is never restarted in the middle of a call or of a save.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// These hold what is built or installed, and are large.
const SKIPPED: [&str; 4] = ["node_modules", "target", "__pycache__", "venv"];
const MAX_FILES: usize = 20_000;

/// When each file beneath some paths was last changed.
#[derive(Default, PartialEq)]
pub struct Snapshot(BTreeMap<PathBuf, SystemTime>);

impl Snapshot {
    pub fn of(paths: &[PathBuf]) -> Self {
        let mut snapshot = Self::default();
        for path in paths {
            snapshot.add(path);
        }
        snapshot
    }

    fn add(&mut self, path: &Path) {
        let Ok(entries) = path.read_dir() else {
            self.0.extend(
                path.metadata()
                    .and_then(|file| file.modified())
                    .map(|time| (path.into(), time)),
            );
            return;
        };
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            if !name.starts_with('.')
                && !SKIPPED.contains(&name.as_str())
                && !is_link
                && self.0.len() < MAX_FILES
            {
                self.add(&entry.path());
            }
        }
    }
}
