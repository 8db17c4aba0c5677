//! What all parts of the host share: the config as it stands now, and the way to the user.

use std::sync::Arc;

use anyhow::{Result, bail};
use itertools::Itertools;
use parking_lot::Mutex;

use crate::config::{Config, Consent, Shown};
use crate::platform::Supervisor;
use crate::protocol::{Hint, ProblemKind, Question, Reporter};
use crate::text::foreign;

/// Clones share one config, so that a reload reaches them all.
#[derive(Clone)]
pub struct Environment {
    config: Arc<Mutex<Arc<Config>>>,
    pub reporter: Reporter,
    pub(super) supervisor: Supervisor,
}

impl Environment {
    pub fn new(config: Config, reporter: Reporter) -> Self {
        for warning in config.variables.warnings() {
            reporter.warn(warning.as_str());
        }
        Self {
            config: Arc::new(Mutex::new(config.into())),
            reporter,
            supervisor: Supervisor::default(),
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.config.lock().clone()
    }

    pub(super) fn set_config(&self, config: impl Into<Arc<Config>>) {
        *self.config.lock() = config.into();
    }

    /// Reads the `.env` files again.
    pub(super) fn reload(&self) {
        let config = self.config().reload();
        config.note_secrets_of_servers();
        self.set_config(config);
    }

    /// Asks for those of `consents` that are not yet given. Returns the ones that are still missing.
    pub(super) async fn ask_consent<'a>(
        &self,
        consents: impl IntoIterator<Item = &'a Consent>,
    ) -> Result<Vec<Consent>> {
        let trust = self.config().trust();
        let missing = trust.missing(consents)?;
        if missing.is_empty() {
            return Ok(missing);
        }
        let ask = |items| self.reporter.ask(|reply| Question::Trust { items, reply });
        let (shown, answer) = Shown::by(missing.clone(), ask);
        if answer.await != Some(true) {
            return Ok(missing);
        }
        trust.grant(shown)?;
        Ok(Vec::new())
    }

    /// Fails unless all of `consents` are given, now or before.
    pub(super) async fn require_consent<'a>(
        &self,
        consents: impl IntoIterator<Item = &'a Consent>,
    ) -> Result<()> {
        let missing = self.ask_consent(consents).await?;
        match (missing.is_empty(), self.reporter.is_attended()) {
            (true, _) => Ok(()),
            (false, true) => bail!(Hint::Trust.after("that is not trusted.")),
            (false, false) => Err(untrusted(&missing)),
        }
    }
}

/// The error for consents that nobody is there to give.
pub(super) fn untrusted(missing: &[Consent]) -> anyhow::Error {
    let mut lines = missing
        .iter()
        .flat_map(|consent| foreign::outline(&consent.description));
    let cause = format!(
        "this folder is not trusted, and its files ask for this:\n{}",
        lines.join("\n")
    );
    Hint::Trust
        .after(cause)
        .of_kind(ProblemKind::Untrusted)
        .into()
}
