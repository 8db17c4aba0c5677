//! The folders that are served, and the one way to a file in them.
//!
//! A path is resolved only to find its folder and its true name. The file is then reached through that folder's
//! handle, which no link can lead out of, even one that is made a moment later.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use cap_std::ambient_authority;
use cap_std::fs::{Dir, Metadata};
use cap_tempfile::TempFile;
use itertools::Itertools;

use crate::config::Folders;
use crate::documents::MAX_FILE;
use crate::platform::{self, files};

/// The folders. A relative path starts at the first.
pub struct ServedFolders {
    pub all: Vec<ServedFolder>,
    pub ours: Folders,
}

pub struct ServedFolder {
    /// With no link in it.
    pub path: PathBuf,
    pub handle: Dir,
}

/// Where a path leads. There may be nothing there yet.
pub struct FilePlace<'a> {
    /// The path as it was given.
    pub name: &'a str,
    /// The path from the top of the folder, with no link in it.
    pub inside: PathBuf,
    folder: &'a ServedFolder,
}

impl ServedFolders {
    /// With no paths, it is the working folder.
    pub fn open(mut paths: Vec<PathBuf>, ours: &Folders) -> Result<Self> {
        if paths.is_empty() {
            paths.push(ours.working.clone());
        }
        let mut all: Vec<ServedFolder> = Vec::new();
        for written in paths {
            let cannot = || format!("cannot open the folder {}", written.display());
            let path = written.canonicalize().with_context(cannot)?;
            let handle = Dir::open_ambient_dir(&path, ambient_authority()).with_context(cannot)?;
            if all.iter().all(|other| other.path != path) {
                all.push(ServedFolder { path, handle });
            }
        }
        let ours = ours.clone();
        Ok(Self { all, ours })
    }

    pub fn first(&self) -> &Path {
        &self.all[0].path
    }

    /// A path as the tools give it out.
    pub fn shown(&self, path: &Path) -> String {
        let short = path.strip_prefix(self.first()).unwrap_or(path);
        short.display().to_string()
    }

    pub fn locate<'a>(&'a self, name: &'a str) -> Result<FilePlace<'a>> {
        let written = self.first().join(self.ours.expand_tilde(name));
        let real = files::real_path(&written);
        let real = real.map_err(|_| anyhow!("{name} goes through a link that leads nowhere."))?;
        for folder in &self.all {
            if let Ok(inside) = real.strip_prefix(&folder.path) {
                let inside = Path::new(".").join(inside);
                return Ok(FilePlace {
                    name,
                    inside,
                    folder,
                });
            }
        }
        let served = self.all.iter().map(|folder| folder.path.display());
        bail!(
            "{name} leads outside the folders that are served: {}.",
            served.format(", ")
        )
    }
}

impl FilePlace<'_> {
    pub fn real(&self) -> PathBuf {
        self.folder.path.join(&self.inside).components().collect()
    }

    /// None if there is nothing here. Anything but a file is an error: reading a pipe would never end.
    pub fn metadata(&self) -> Result<Option<Metadata>> {
        let name = self.name;
        match self.folder.handle.metadata(&self.inside) {
            Ok(found) if found.is_dir() => bail!("{name} is a folder. list_files lists one."),
            Ok(found) if found.is_file() => Ok(Some(found)),
            Ok(_) => bail!("{name} is not an ordinary file."),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot reach {name}")),
        }
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let name = self.name;
        ensure!(
            self.metadata()?.is_some(),
            "There is no file {}.",
            self.real().display()
        );
        let file = self.folder.handle.open(&self.inside);
        let file = file.with_context(|| format!("cannot read {name}"))?;
        files::read_bounded(file, MAX_FILE, name)
    }

    /// As [`Self::metadata`], for a file that is to be written. A rename would pass over a read-only mark.
    pub fn writable(&self) -> Result<Option<Metadata>> {
        let name = self.name;
        ensure!(
            !name.ends_with(std::path::is_separator),
            "{name} names a folder, and no file."
        );
        let existing = self.metadata()?;
        let is_read_only = existing
            .as_ref()
            .is_some_and(|old| old.permissions().readonly());
        ensure!(!is_read_only, "{name} is marked as read-only.");
        Ok(existing)
    }

    /// Makes or replaces the file atomically, with any folders that it needs. It keeps its permissions and attributes.
    pub fn write(&self, content: &[u8]) -> Result<()> {
        let existing = self.writable()?;
        let write = || -> io::Result<()> {
            let parts = self.inside.parent().zip(self.inside.file_name());
            let (parent, file_name) = parts.ok_or(io::ErrorKind::InvalidInput)?;
            self.folder.handle.create_dir_all(parent)?;
            let parent = self.folder.handle.open_dir(parent)?;
            let mut draft = TempFile::new(&parent)?;
            if let Some(existing) = existing {
                if let Ok(old) = parent.open(file_name) {
                    platform::copy_attributes(&old.into_std(), draft.as_file());
                }
                draft.as_file().set_permissions(existing.permissions())?;
            }
            draft.write_all(content)?;
            draft.as_file().sync_data()?;
            draft.replace(file_name)
        };
        write().with_context(|| format!("cannot write {}", self.name))
    }
}
