//! Noticing that a server's code has changed.
//!
//! The files are looked at when the servers are next needed, so nothing runs while the prompt is idle, and a
//! server is never restarted in the middle of a call or of a save.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use walkdir::{DirEntry, WalkDir};

/// These hold what is built or installed, and are large.
const SKIPPED: [&str; 4] = ["node_modules", "target", "__pycache__", "venv"];
const MAX_FILES: usize = 20_000;

/// When each file beneath some paths was last changed.
#[derive(Default, PartialEq)]
pub struct Snapshot(BTreeMap<PathBuf, SystemTime>);

impl Snapshot {
    pub fn of(paths: &[PathBuf]) -> Self {
        let files = paths
            .iter()
            .flat_map(|path| WalkDir::new(path).into_iter().filter_entry(is_source));
        let stamp = |entry: DirEntry| {
            let metadata = entry.path().metadata().ok()?;
            metadata
                .is_file()
                .then_some((entry.into_path(), metadata.modified().ok()?))
        };
        Self(files.flatten().filter_map(stamp).take(MAX_FILES).collect())
    }
}

fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_skipped = name.starts_with('.') || SKIPPED.contains(&&*name) || entry.path_is_symlink();
    entry.depth() == 0 || !is_skipped
}
