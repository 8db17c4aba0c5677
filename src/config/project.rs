//! The folders whose files apply in the working folder: itself, and those above it in the same repository.
//!
//! Each of them is trusted by itself, and its files may lead into no other that is not.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Config, Folders, workspace};

/// What the top of a repository has. In a worktree or a submodule, `.git` is a file.
const MARKS: [&str; 3] = [".git", ".jj", ".hg"];

/// A place in one of the project's folders.
#[derive(Clone, Debug, PartialEq)]
pub struct ProjectFile {
    pub folder: PathBuf,
    /// It is relative in the working folder.
    pub path: PathBuf,
}

impl ProjectFile {
    pub fn check_inside(&self) -> Result<()> {
        let name = self.path.strip_prefix(&self.folder).unwrap_or(&self.path);
        workspace::check_inside(name, &self.folder)
    }

    /// Another path that was found from this one.
    pub fn beside(&self, path: PathBuf) -> Self {
        let folder = self.folder.clone();
        Self { folder, path }
    }
}

/// The working folder first. A home folder that is a repository holds dotfiles, and is no project.
pub(super) fn folders_from(working: &Path, home: &Path) -> Vec<PathBuf> {
    let home = dunce::canonicalize(home).unwrap_or(home.into());
    let mut folders = Vec::new();
    for folder in working.ancestors() {
        if home.starts_with(folder) {
            break;
        }
        folders.push(folder.to_owned());
        if MARKS.iter().any(|mark| folder.join(mark).exists()) {
            return folders;
        }
    }
    vec![working.into()]
}

impl Config {
    /// As [`ProjectFile::check_inside`], but a link may also lead into a trusted folder above, as in a monorepo.
    pub(super) fn check_in_project(&self, file: &ProjectFile) -> Result<()> {
        file.check_inside().or_else(|error| {
            let is_inside = |folder: &PathBuf| {
                let (folder, path) = (folder.clone(), file.folder.join(&file.path));
                file.folder.starts_with(&folder)
                    && self.trusts(&folder)
                    && ProjectFile { folder, path }.check_inside().is_ok()
            };
            if self.folders.project.iter().any(is_inside) {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}

impl Folders {
    /// The top of the repository, or else the working folder.
    pub fn top(&self) -> &PathBuf {
        self.project.last().unwrap_or(&self.working)
    }

    /// Where a file of this name would be in each of the project's folders, the nearest first.
    pub fn in_project(&self, name: &str) -> impl DoubleEndedIterator<Item = ProjectFile> {
        self.project.iter().map(move |folder| ProjectFile {
            folder: folder.clone(),
            path: match *folder == self.current {
                true => name.into(),
                false => folder.join(name),
            },
        })
    }

    /// Each of `places` in each of the project's folders, the nearest first. The home folder's are the user's own.
    pub(super) fn shared_places(&self, places: &[&str]) -> Vec<ProjectFile> {
        let mut found = Vec::from_iter(places.iter().flat_map(|place| self.in_project(place)));
        found.retain(|place| place.folder != self.home);
        found.sort_by(|a, b| b.folder.cmp(&a.folder));
        found
    }

    /// The nearest file of this name that is not the user's own.
    pub fn nearest(&self, name: &str) -> Option<ProjectFile> {
        let mut files = self.in_project(name);
        files.find(|file| file.folder != self.config && file.path.is_file())
    }

    /// The nearest of the project's folders that holds `path`, or else the working folder.
    pub fn locate_file(&self, path: &Path) -> ProjectFile {
        let holder = self.project.iter().find(|folder| path.starts_with(folder));
        ProjectFile {
            folder: holder.unwrap_or(&self.working).clone(),
            path: path.into(),
        }
    }
}
