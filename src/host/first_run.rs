//! The first run on a computer with no key and no model, and getting llama.cpp for a local one.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::{Host, keys};
use crate::config::{ModelName, PROVIDERS, Provider};
use crate::llm::{DEFAULT_MODEL, DEFAULT_MODEL_SIZE, local};
use crate::protocol::{Cancelled, Hint, ListLength, Problem, ProblemKind, Question};

/// There is no model, and the user has not set one up.
pub fn no_model() -> Problem {
    Hint::SetUpModel
        .after("there is no model.")
        .of_kind(ProblemKind::NoModel)
}

/// Asks the user how to get a model, and returns the one to use.
pub async fn set_up(host: &Host) -> Result<ModelName> {
    let reporter = &host.reporter;
    if reporter.is_attended() {
        reporter.notice("No key is set, and no model is running on this computer.");
    }
    let ways = vec![
        "Enter an API key".into(),
        format!("Run a local model (downloads {DEFAULT_MODEL_SIZE})"),
        "Go on with no model".into(),
    ];
    match reporter.choose("Choice:", ways, ListLength::Short).await {
        Ok(0) => Ok(ModelName::Served(take_key(host).await?, "".into())),
        Ok(1) => Ok(ModelName::Local(DEFAULT_MODEL.into())),
        _ => bail!(no_model()),
    }
}

async fn take_key(host: &Host) -> Result<&'static Provider> {
    let has_one_address = |provider: &&Provider| !provider.is_local && !provider.urls.is_empty();
    let hosted: Vec<&'static Provider> =
        PROVIDERS.iter().copied().filter(has_one_address).collect();
    let names = hosted.iter().map(|provider| provider.name.into()).collect();
    let reporter = &host.reporter;
    let provider = hosted[reporter
        .choose("Provider:", names, ListLength::Short)
        .await?];
    ensure!(keys::ask_for(host, provider).await?, Cancelled);
    Ok(provider)
}

/// The default local model, once the user has agreed to its download.
pub async fn agree_to_download(host: &Host) -> Result<&'static str> {
    let question = format!("Use {DEFAULT_MODEL}? The first run downloads {DEFAULT_MODEL_SIZE}.");
    if !host.reporter.confirm(question).await {
        bail!(
            "name the model, as in local:FILE.gguf or local:{DEFAULT_MODEL} ({DEFAULT_MODEL_SIZE})."
        );
    }
    Ok(DEFAULT_MODEL)
}

/// The path of llama-server, which is installed first if it is missing and the user agrees.
pub async fn llama_server(host: &Host) -> Result<PathBuf> {
    const MISSING: &str = "llama.cpp's llama-server is not installed";
    let config = host.config();
    if let Some(program) = local::find_server(&config) {
        return Ok(program);
    }
    let command = local::install_command(&config);
    let command = command
        .with_context(|| format!("{MISSING}. Get it from https://github.com/ggml-org/llama.cpp"))?;
    let line = command.join(" ");
    let reporter = &host.reporter;
    let question = format!("{MISSING}. Install it with `{line}`?");
    ensure!(
        reporter.confirm(question).await,
        "{MISSING}. Install it with `{line}`."
    );
    let installing = reporter.ask(|reply| Question::Run { command, reply });
    installing.await.ok_or(Cancelled)??;
    local::find_server(&config)
        .context("llama-server is installed but not on PATH yet. Start hobnob in a new terminal.")
}
