//! The paths that Tab offers after an `@`. What git ignores is left out.

use std::path::{Path, is_separator};
use std::time::{Duration, Instant};

use ignore::{DirEntry, WalkState};
use parking_lot::Mutex;

use crate::config::Folders;
use crate::documents::tree::walker;

const MOST_IN_FOLDER: usize = 5_000;
const MOST_FOUND: usize = 40;
/// A home folder may hold millions of files.
const PATIENCE: Duration = Duration::from_secs(2);

/// The entries of the folder that `typed` names so far. Hidden ones come only after a dot.
pub fn in_folder(typed: &str, folders: &Folders) -> Vec<String> {
    let (folder, start) = typed.split_at(typed.rfind(is_separator).map_or(0, |end| end + 1));
    let place = folders.working.join(folders.expand_tilde(folder));
    let entries = walker(&place, |_| true)
        .max_depth(Some(1))
        .build()
        .flatten()
        .skip(1);
    let written = |entry: DirEntry| {
        let name = entry.file_name().to_str()?;
        let is_wanted = name.to_lowercase().starts_with(&start.to_lowercase())
            && (!name.starts_with('.') || !start.is_empty());
        is_wanted.then(|| as_written(&format!("{folder}{name}"), entry.path().is_dir()))
    };
    entries.filter_map(written).take(MOST_IN_FOLDER).collect()
}

/// The paths beneath `top` that hold `part`. Those that have it in their own name push out all others.
pub fn anywhere(part: &str, top: &Path) -> Vec<String> {
    let (part, began) = (part.to_lowercase(), Instant::now());
    let found = Mutex::new(Vec::new());
    walker(top, |_| true).build_parallel().run(|| {
        Box::new(|entry| {
            if let Ok(entry) = entry
                && let Some(path) = entry.path().strip_prefix(top).ok().and_then(Path::to_str)
                && let Some(rank) = rank(path, &part)
            {
                let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                found
                    .lock()
                    .push((rank, path.len(), path.to_owned(), is_folder));
            }
            match began.elapsed() < PATIENCE {
                true => WalkState::Continue,
                false => WalkState::Quit,
            }
        })
    });
    let mut found = found.into_inner();
    let best = found.iter().map(|(rank, ..)| *rank).min();
    found.retain(|(rank, ..)| Some(*rank) == best);
    found.sort_unstable();
    let written = |(_, _, path, is_folder): (_, _, String, _)| as_written(&path, is_folder);
    found.into_iter().take(MOST_FOUND).map(written).collect()
}

/// How a path has what was typed. The better comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    InName,
    InPath,
}

fn rank(path: &str, part: &str) -> Option<Likeness> {
    let path = path.to_lowercase().replace('\\', "/");
    let start_of_name = path.rfind('/').map_or(0, |end| end + 1);
    match path.rfind(part)? + part.len() > start_of_name {
        true => Some(Likeness::InName),
        false => Some(Likeness::InPath),
    }
}

/// A folder's quote stays open, since more is likely to follow.
fn as_written(path: &str, is_folder: bool) -> String {
    match (path.contains(' '), is_folder) {
        (true, true) => format!("\"{path}/"),
        (true, false) => format!("\"{path}\""),
        (false, true) => format!("{path}/"),
        (false, false) => path.into(),
    }
}
