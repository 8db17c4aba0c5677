//! Where our own files live.

use std::path::PathBuf;

use anyhow::{Context, Result};
use etcetera::BaseStrategy;

use super::variables::Variables;

#[derive(Clone, Debug)]
pub struct Folders {
    pub working: PathBuf,
    pub home: PathBuf,
    pub config: PathBuf,
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Folders {
    pub fn locate(variables: &Variables) -> Result<Self> {
        let working = std::env::current_dir().context("the working folder is gone")?;
        let base = etcetera::choose_base_strategy().context("cannot find your home folder; set HOME")?;
        let [config, data, cache] = match variables.real("HOBNOB_HOME") {
            Some(root) => [(); 3].map(|()| working.join(root)),
            None => {
                [base.config_dir(), base.data_dir(), base.cache_dir()].map(|folder| folder.join("hobnob"))
            }
        };
        Ok(Self { home: base.home_dir().into(), working, config, data, cache })
    }

    pub fn conversations(&self) -> PathBuf {
        self.data.join("conversations")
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
