//! The database file as the server sees it: where it is, when it is made, and how many calls use it at once.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, MAIN_DB};
use tempfile::TempDir;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::outline::TableOutline;
use super::plan::Privilege;
use super::statement::{SqlReply, SqlRequest};
use super::worker;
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
    origin: Provenance,
    workers: Semaphore,
}

enum Provenance {
    UsersFile,
    Sample,
    /// A copy of the `saved` sample, which goes with its folder when the server ends.
    TemporarySample {
        saved: PathBuf,
        _folder: TempDir,
    },
}

impl Database {
    /// The file at `path`, or else the sample. Neither is created until the first call.
    pub fn new(path: Option<PathBuf>, config: &Config) -> Result<Self> {
        let working = &config.folders.working;
        let saved = working.join(&config.folders.data).join(SAMPLE_FILE);
        let (name, path, origin) = match (path, config.options.saving) {
            (Some(path), _) => (
                path.display().to_string(),
                working.join(path),
                Provenance::UsersFile,
            ),
            (None, Saving::On) => (SAMPLE_FILE.into(), saved, Provenance::Sample),
            (None, Saving::Off) => {
                let folder =
                    tempfile::tempdir().context("cannot make a folder for the sample database")?;
                let name = format!("{SAMPLE_FILE} (a temporary copy)");
                let path = folder.path().join(SAMPLE_FILE);
                (
                    name,
                    path,
                    Provenance::TemporarySample {
                        saved,
                        _folder: folder,
                    },
                )
            }
        };
        Ok(Self {
            name,
            path,
            origin,
            workers: Semaphore::new(MAX_WORKERS),
        })
    }

    /// Runs one statement in a worker.
    pub async fn run(&self, request: SqlRequest, cancelled: CancellationToken) -> Result<SqlReply> {
        let place = cancelled.run_until_cancelled(self.workers.acquire()).await;
        let _place = place.context("The query was cancelled, and changed nothing.")??;
        if !self.path.exists() {
            self.create_if_sample()
                .context("cannot create the sample database")?;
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
    pub fn outline(&self) -> Option<TableOutline> {
        let outline = match &self.origin {
            _ if self.path.exists() => TableOutline::of_file(&self.path),
            Provenance::UsersFile => return None,
            Provenance::TemporarySample { saved, .. } if saved.exists() => {
                TableOutline::of_file(saved)
            }
            Provenance::Sample | Provenance::TemporarySample { .. } => return sample_outline(),
        };
        outline.ok()
    }

    /// Whether `outline` says anything of the user's own, which that of the shipped tables does not.
    pub fn is_private(&self, outline: &TableOutline) -> bool {
        matches!(self.origin, Provenance::UsersFile) || sample_outline().as_ref() != Some(outline)
    }

    fn create_if_sample(&self) -> Result<()> {
        let source = match &self.origin {
            Provenance::UsersFile => return Ok(()),
            Provenance::TemporarySample { saved, .. } if saved.exists() => Connection::open(saved)?,
            Provenance::Sample | Provenance::TemporarySample { .. } => fresh_sample()?,
        };
        copy(&source, &self.path)
    }
}

fn fresh_sample() -> rusqlite::Result<Connection> {
    let sample = Connection::open_in_memory()?;
    sample.execute_batch(include_str!("sample.sql"))?;
    Ok(sample)
}

fn sample_outline() -> Option<TableOutline> {
    TableOutline::of(&fresh_sample().ok()?).ok()
}

/// The copy is made aside and moved into place, since several servers may start at once.
fn copy(source: &Connection, path: &Path) -> Result<()> {
    let folder = path.parent().context("it has no folder")?;
    crate::platform::create_private_folder(folder)?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    source.backup(MAIN_DB, draft.path(), None::<fn(_)>)?;
    match draft.persist_noclobber(path) {
        Err(error) if !path.exists() => Err(error.into()),
        _ => Ok(()),
    }
}
