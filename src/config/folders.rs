//! Where our own files live.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use super::{Variables, project};
use crate::text::{digest, legal_name, prefix};

#[derive(Clone, Debug)]
pub struct Folders {
    pub working: PathBuf,
    /// The working folder, and those above it up to the top of its repository.
    pub(super) project: Vec<PathBuf>,
    /// Where the user is. That is `working` too, unless it has been moved.
    pub(super) current: PathBuf,
    pub home: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Folders {
    pub fn locate(variables: &Variables) -> Result<Self> {
        let working = std::env::current_dir().context("the working folder is gone")?;
        let base =
            etcetera::choose_base_strategy().context("cannot find your home folder; set HOME")?;
        let [config, data, cache] = match variables.real("HOBNOB_HOME") {
            Some(root) => [(); 3].map(|()| working.join(root)),
            None => [base.config_dir(), base.data_dir(), base.cache_dir()]
                .map(|folder| folder.join("hobnob")),
        };
        Ok(Self {
            project: project::folders_from(&working, base.home_dir()),
            current: working.clone(),
            home: base.home_dir().into(),
            working,
            config,
            data,
            cache,
        })
    }

    /// Takes another folder for the working one. The process stays where it is.
    pub fn move_to(&mut self, folder: &Path) {
        self.working = folder.into();
        self.project = project::folders_from(folder, &self.home);
    }

    pub fn conversations(&self) -> PathBuf {
        self.data.join("conversations")
    }

    pub fn logins(&self) -> PathBuf {
        self.data.join("logins")
    }

    /// Where a server of the user's own starts while the working folder is not trusted. What it writes
    /// there is kept, since it may be the server's only copy.
    pub fn private_for(&self, server: &str) -> PathBuf {
        let (legal, digest) = (legal_name(server), digest(server));
        let name = format!("{}-{}", prefix(&legal, 40), &digest[..8]);
        self.data.join("servers").join(name)
    }

    /// The lock that is held while `file` is being edited. It is not beside the file, which is the user's.
    pub fn lock_for(&self, file: &Path) -> PathBuf {
        let file = self.working.join(file);
        let real = file.canonicalize().unwrap_or(file);
        let name = digest(real.as_os_str().as_encoded_bytes());
        self.data.join("locks").join(name)
    }

    pub fn expand_tilde(&self, text: &str) -> String {
        match text.strip_prefix('~') {
            Some(rest) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
                format!("{}{rest}", self.home.display())
            }
            _ => text.into(),
        }
    }
}
