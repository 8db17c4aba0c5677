//! Getting the user's consent to what a folder's files ask for.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::Host;
use super::servers::consents_to_start;
use crate::config::{Consent, FoldersModel, Mode, Shown};
use crate::protocol::{Hint, ProblemKind, Question};
use crate::text::foreign;

impl Host {
    /// Asks for all that the folder can be trusted with, and applies it.
    pub async fn trust(&self) -> Result<()> {
        let config = self.config().with_folders_model(FoldersModel::Considered);
        self.require_consent(&config.all_consents()?).await?;
        self.config.set(config);
        self.reporter.notice("This folder is trusted.");
        self.reload(None).await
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

/// The one question on entering a folder, which lists all of it that would be used. Returns what is not given.
///
/// The folder's servers are asked about at each start. All else can be done without, so one no is enough.
pub async fn ask_on_entering(host: &Host) -> Result<Vec<Consent>> {
    if !host.reporter.is_attended() {
        return Ok(Vec::new());
    }
    let config = host.config();
    let trust = config.trust();
    let specs = config.servers()?;
    let for_servers = trust.missing(consents_to_start(&specs))?;
    let for_model = trust.missing(&config.first_model_consents())?;
    let files = config.files_awaiting_trust();
    let has_use_for_folder = !files.is_empty() || specs.iter().any(|spec| spec.starts_privately());
    let for_folder = match has_use_for_folder {
        true => trust.missing(&config.folder_consents(&specs))?,
        false => Vec::new(),
    };
    let offered_for_model = trust.never_declined(&for_model)?;
    let offered_for_folder = trust.never_declined(&for_folder)?;

    // One question of `ask` is not worth an interruption for rules and skills.
    let offers_files =
        !files.is_empty() && !offered_for_folder.is_empty() && config.options.mode == Mode::Chat;
    let mut missing = Vec::new();
    if !for_servers.is_empty() || !offered_for_model.is_empty() || offers_files {
        let all = [for_servers, offered_for_model, offered_for_folder].concat();
        missing = host.ask_consent(&all).await?;
        trust.note_declined(&missing)?;
        // The folder's skills may now be used.
        host.reread_variables();
    }
    if !trust.missing(&for_model)?.is_empty() {
        let cause = "This folder's .env does not choose the model until you trust it.";
        host.reporter.notice(Hint::Trust.after(cause));
        host.config.set(config.without_untrusted_model()?);
    }
    Ok(missing)
}
