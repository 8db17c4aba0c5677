//! The consents that the user has given, in `trusted.json`.
//!
//! There is one way in: [`Trust::grant`] takes only [`Shown`], and only showing consents makes one of those.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Config, Consent};
use crate::platform::files;

/// What stands before the fingerprint of a consent that was refused, so that it is not offered at every start.
const DECLINED: &str = "declined:";

/// The stored consents.
pub struct Trust {
    file: PathBuf,
}

/// Consents whose descriptions have been put before the user.
pub struct Shown(Vec<Consent>);

impl Shown {
    /// `show` gets a heading with its details for each consent. What it returns is passed on.
    pub fn by<T>(consents: Vec<Consent>, show: impl FnOnce(Vec<Vec<String>>) -> T) -> (Self, T) {
        let items = consents.iter().map(|consent| consent.description.clone());
        let outcome = show(items.collect());
        (Self(consents), outcome)
    }
}

impl Trust {
    /// Those of `consents` that have not been given, each once, with all the reasons for it.
    pub fn missing<'a>(
        &self,
        consents: impl IntoIterator<Item = &'a Consent>,
    ) -> Result<Vec<Consent>> {
        self.unless_stored(Consent::merged(consents), "")
    }

    pub fn grant(&self, Shown(consents): Shown) -> Result<()> {
        self.add(&consents, "")
    }

    pub fn note_declined(&self, consents: &[Consent]) -> Result<()> {
        self.add(consents, DECLINED)
    }

    pub fn never_declined(&self, consents: &[Consent]) -> Result<Vec<Consent>> {
        self.unless_stored(consents.into(), DECLINED)
    }

    fn unless_stored(&self, mut consents: Vec<Consent>, mark: &str) -> Result<Vec<Consent>> {
        if !consents.is_empty() {
            let stored: BTreeSet<String> = files::load_json(&self.file)?;
            consents.retain(|consent| !stored.contains(&format!("{mark}{}", consent.fingerprint)));
        }
        Ok(consents)
    }

    fn add(&self, consents: &[Consent], mark: &str) -> Result<()> {
        if consents.is_empty() {
            return Ok(());
        }
        files::update_json(&self.file, |stored: &mut BTreeSet<String>| {
            let marked = |consent: &Consent| format!("{mark}{}", consent.fingerprint);
            stored.extend(consents.iter().map(marked));
        })
    }
}

impl Config {
    pub fn trust(&self) -> Trust {
        Trust {
            file: self.folders.data.join("trusted.json"),
        }
    }

    pub fn is_folder_trusted(&self) -> bool {
        self.trusts(&self.folders.working)
    }

    /// A file of consents that cannot be read gives none.
    pub(super) fn trusts(&self, folder: &Path) -> bool {
        let consent = Consent::for_folder(folder);
        folder == self.folders.config
            || matches!(self.trust().missing([&consent]).as_deref(), Ok([]))
    }
}
