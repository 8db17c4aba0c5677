//! The one question on entering a folder, which lists all of it that would be used.

use anyhow::Result;

use super::Environment;
use super::servers::consents_to_start;
use crate::config::{Consent, FoldersModel, Mode};
use crate::protocol::Hint;

/// Asks whoever is there, and returns the consents that they have not given.
///
/// The folder's servers are asked about at each start. All else can be done without, so one no is enough.
pub async fn ask_on_entering(environment: &Environment) -> Result<Vec<Consent>> {
    if !environment.reporter.is_attended() {
        return Ok(Vec::new());
    }
    let config = environment.config();
    let trust = config.trust();
    let specs = config.servers()?;
    let for_servers = trust.missing(consents_to_start(&specs))?;
    let for_model = trust.missing(&config.first_model_consents())?;
    let files = config.files_awaiting_trust();
    let has_use_for_folder = !files.is_empty() || specs.iter().any(|spec| spec.starts_privately());
    let for_folder = has_use_for_folder.then(|| config.folder_consent(&specs));
    let offered_for_model = trust.never_declined(&for_model)?;
    let offered_for_folder = trust.never_declined(for_folder.as_slice())?;

    // One question of `ask` is not worth an interruption for rules and skills.
    let offers_files =
        !files.is_empty() && !offered_for_folder.is_empty() && config.options.mode == Mode::Chat;
    let mut missing = Vec::new();
    if !for_servers.is_empty() || !offered_for_model.is_empty() || offers_files {
        let all = [for_servers, offered_for_model, offered_for_folder].concat();
        missing = environment.ask_consent(&all).await?;
        trust.note_declined(&missing)?;
        // The folder's skills may now be used.
        environment.reload();
    }
    if !trust.missing(&for_model)?.is_empty() {
        let cause = "This folder's .env does not choose the model until you trust it.";
        environment.reporter.notice(Hint::Trust.after(cause));
        environment.set_config(config.with_folders_model(FoldersModel::Declined));
    }
    Ok(missing)
}
