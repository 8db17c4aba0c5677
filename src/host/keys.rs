//! Taking a key from the user, and saving it once its endpoint has accepted it.

use anyhow::Result;

use super::Host;
use crate::config::Provider;
use crate::config::edit::save_variable;
use crate::llm::Client;
use crate::protocol::{Problem, ProblemKind, Question};

fn is_refused_key(error: &anyhow::Error) -> bool {
    Problem::of(error).kind == ProblemKind::RefusedKey
}

/// Where `error` is the refusal of a key, offers to take another. Returns whether the user gave one.
pub async fn replace_if_refused(
    host: &Host,
    error: &anyhow::Error,
    provider: &'static Provider,
) -> Result<bool> {
    if !is_refused_key(error) || !host.reporter.is_attended() || provider.keys.is_empty() {
        return Ok(false);
    }
    host.reporter.warn(format!("The key was refused: {error}"));
    ask_for(host, provider).await
}

/// Asks until the endpoint accepts a key, and then saves it. Returns false if the user gives none.
pub async fn ask_for(host: &Host, provider: &'static Provider) -> Result<bool> {
    let reporter = &host.reporter;
    let before = host.config();
    let variable = provider.key_variable().unwrap_or_default();
    loop {
        let prompt = format!("{variable} (not shown; Enter for none):");
        let key = reporter
            .ask(|reply| Question::Secret { prompt, reply })
            .await;
        let Some(key) = key.filter(|key| !key.is_empty()) else {
            return Ok(false);
        };
        let with_key = before.with_entered(variable, &key);
        let endpoint = match with_key.endpoint(provider) {
            Ok(endpoint) => endpoint,
            Err(error) => {
                reporter.warn(error.to_string());
                continue;
            }
        };
        host.require_consent(&endpoint.consents).await?;
        // Any other failure of the listing says nothing about the key.
        let listed = Client::new(endpoint, before.options.model.tuning.stall_timeout)?
            .models()
            .await;
        if let Some(refusal) = listed.err().filter(is_refused_key) {
            reporter.warn(refusal.to_string());
            continue;
        }
        host.config.set(with_key);
        save(host, variable, &key)?;
        if before.variables.hides_users_file(variable) {
            reporter.warn(format!(
                "The old {variable} is still in the environment or in this folder's .env, and will win at the next start."
            ));
        }
        return Ok(true);
    }
}

/// Saves a variable in the user's own `.env`, and says so.
pub fn save(host: &Host, variable: &str, value: &str) -> Result<()> {
    let file = save_variable(&host.config(), variable, value)?;
    host.reporter
        .notice(format!("Saved {variable} in {}.", file.display()));
    host.reread_variables();
    Ok(())
}
