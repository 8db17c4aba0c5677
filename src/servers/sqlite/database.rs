//! The database file as the server sees it: where it is, when it is made, and how many calls use it at once.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, MAIN_DB};
use tempfile::TempDir;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::plan::Privilege;
use super::statement::SqlRequest;
use super::{outline, worker};
use crate::config::{Config, Saving};

const SAMPLE_FILE: &str = "sample.db";
/// Each worker has its own limit on memory, so their number bounds the whole.
const MAX_WORKERS: usize = 4;

/// The one database that a server offers.
pub struct Database {
    /// What the tools' descriptions call it.
    pub name: String,
    /// Absolute, so that it cannot be read as a `file:` URI or as `:memory:`.
    path: PathBuf,
    /// Where the sample is saved, if the database is the sample or a temporary copy of it.
    saved_sample: Option<PathBuf>,
    /// The folder of a temporary copy, which goes when the server ends.
    _temporary: Option<TempDir>,
    workers: Semaphore,
}

impl Database {
    /// The file at `path`, or else the sample. Neither is created until the first call.
    pub fn new(path: Option<PathBuf>, config: &Config) -> Result<Self> {
        let working = &config.folders.working;
        let saved = working.join(&config.folders.data).join(SAMPLE_FILE);
        let saved_sample = path.is_none().then(|| saved.clone());
        let (name, path, _temporary) = match (path, config.options.saving) {
            (Some(path), _) => (path.display().to_string(), working.join(path), None),
            (None, Saving::On) => (SAMPLE_FILE.into(), saved, None),
            (None, Saving::Off) => {
                let folder =
                    tempfile::tempdir().context("cannot make a folder for the sample database")?;
                let name = format!("{SAMPLE_FILE} (a temporary copy)");
                (name, folder.path().join(SAMPLE_FILE), Some(folder))
            }
        };
        Ok(Self {
            name,
            path,
            saved_sample,
            _temporary,
            workers: Semaphore::new(MAX_WORKERS),
        })
    }

    /// Runs one statement in a worker.
    pub async fn run(&self, request: SqlRequest, cancelled: CancellationToken) -> Result<String> {
        let place = cancelled.run_until_cancelled(self.workers.acquire()).await;
        let _place = place.context(worker::CANCELLED)??;
        if let Some(saved) = &self.saved_sample
            && !self.path.exists()
        {
            create_sample(saved, &self.path).context("cannot create the sample database")?;
        }
        let is_new = !self.path.exists();
        if is_new && request.access == Privilege::Read {
            bail!(
                "The database file {} is missing. Check --db-path. Only a write creates it.",
                self.path.display()
            );
        }
        let outcome = worker::call(&self.path, &request, cancelled).await;
        // A write that failed must not leave an empty database where a typo should show.
        if is_new && self.path.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = std::fs::remove_file(&self.path);
        }
        outcome
    }

    /// The tables as they are now, if the file can be read. It creates nothing.
    pub fn outline(&self) -> Option<String> {
        if self.path.exists() {
            return outline::of_file(&self.path).ok();
        }
        match self.saved_sample.as_ref()? {
            saved if saved.exists() => outline::of_file(saved).ok(),
            _ => sample_outline(),
        }
    }

    /// Whether `outline` says anything of the user's own, which that of the shipped tables does not.
    pub fn is_private(&self, outline: &str) -> bool {
        self.saved_sample.is_none() || sample_outline().as_deref() != Some(outline)
    }
}

fn fresh_sample() -> rusqlite::Result<Connection> {
    let sample = Connection::open_in_memory()?;
    sample.execute_batch(include_str!("sample.sql"))?;
    Ok(sample)
}

fn sample_outline() -> Option<String> {
    outline::of(&fresh_sample().ok()?).ok()
}

/// Copies the `saved` sample, or else the shipped one, to `path`. The copy is made aside and moved into place,
/// since several servers may start at once.
fn create_sample(saved: &Path, path: &Path) -> Result<()> {
    let source = match saved.exists() {
        true => Connection::open(saved)?,
        false => fresh_sample()?,
    };
    let folder = path.parent().context("it has no folder")?;
    crate::platform::create_private_folder(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    source.backup(MAIN_DB, draft.path(), None::<fn(_)>)?;
    match draft.persist_noclobber(path) {
        Err(error) if !path.exists() => Err(error.into()),
        _ => Ok(()),
    }
}
