//! Walking a folder as git sees it.

use std::path::Path;

use ignore::WalkBuilder;

/// It has hidden files, but neither `.git` nor what a `.gitignore` names. It follows no link, and enters only the
/// folders that `may_enter`.
pub fn walker(
    folder: &Path,
    may_enter: impl Fn(&Path) -> bool + Send + Sync + 'static,
) -> WalkBuilder {
    // Outside a repository its own `.gitignore` still counts, and that of a folder above it does not.
    let is_in_repository = folder.ancestors().any(|above| above.join(".git").exists());
    let mut walker = WalkBuilder::new(folder);
    walker
        .hidden(false)
        .ignore(false)
        .require_git(is_in_repository)
        .parents(is_in_repository);
    walker.filter_entry(move |entry| {
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        entry.file_name() != ".git" && (!is_folder || may_enter(entry.path()))
    });
    walker
}
