//! The first run on a machine with no key and no model.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::Session;
use crate::config::edit::save_variable;
use crate::config::endpoint::ModelName;
use crate::config::providers::{PROVIDERS, Provider};
use crate::llm::local::{self, DEFAULT_MODEL, DEFAULT_MODEL_SIZE};
use crate::llm::{self, Client};
use crate::ui::console::Interrupted;

#[derive(Debug)]
pub struct NoModel;

impl std::fmt::Display for NoModel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(
            "there is no model. Set a key such as OPENAI_API_KEY or ANTHROPIC_API_KEY (in the environment or in \
             .env), or start Ollama or llama.cpp, or use --base-url URL, or --model local:FILE.gguf.",
        )
    }
}

fn is_refused_key(error: &anyhow::Error) -> bool {
    error.downcast_ref::<llm::Error>().is_some_and(|error| error.kind == llm::Kind::Authentication)
}

impl Session {
    pub(super) async fn set_up(&mut self) -> Result<()> {
        if !self.console.reporter.attended {
            bail!(NoModel);
        }
        self.console.screen.hint("No key is set, and no model is running on this computer.");
        let ways = [
            "Enter an API key".into(),
            format!("Run a local model (downloads {DEFAULT_MODEL_SIZE})"),
            "Go on with no model".into(),
        ];
        match self.console.ask(async |asker| asker.pick("Choice:", &ways).await).await? {
            Some(0) => self.take_key().await,
            Some(1) => {
                self.use_model(ModelName::Local(DEFAULT_MODEL.into())).await?;
                self.remember("HOBNOB_MODEL", &format!("local:{DEFAULT_MODEL}"))
            }
            _ => bail!(NoModel),
        }
    }

    async fn take_key(&mut self) -> Result<()> {
        let hosted: Vec<&'static Provider> = PROVIDERS
            .iter()
            .copied()
            .filter(|provider| !provider.is_local && !provider.urls.is_empty())
            .collect();
        let names: Vec<String> = hosted.iter().map(|provider| provider.name.into()).collect();
        let provider = hosted[self
            .console
            .ask(async |asker| asker.pick("Provider:", &names).await)
            .await?
            .ok_or(Interrupted)?];
        if !self.ask_for_key(provider).await? {
            bail!(Interrupted);
        }
        self.use_model(ModelName::Served(provider, String::new())).await?;
        match self.agent.model.clone().filter(|_| provider.default_model.is_none()) {
            Some(model) => self.remember("HOBNOB_MODEL", model.label()),
            None => Ok(()),
        }
    }

    /// Where `error` is the refusal of a key, offers to take another. Returns whether the user gave one.
    pub(super) async fn replace_refused_key(
        &mut self,
        error: &anyhow::Error,
        provider: &'static Provider,
    ) -> Result<bool> {
        if !is_refused_key(error) || !self.console.reporter.attended || provider.keys.is_empty() {
            return Ok(false);
        }
        self.console
            .reporter
            .warn(format!("The key was refused: {}", crate::text::first_line(&error.to_string())));
        self.ask_for_key(provider).await
    }

    /// Asks until the endpoint accepts a key, and then saves it. Returns false if the user gives none.
    async fn ask_for_key(&mut self, provider: &'static Provider) -> Result<bool> {
        let before = self.settings();
        let variable = provider.key_variable().unwrap_or_default();
        loop {
            let prompt = format!("{variable} (not shown; Enter for none):");
            let key = self.console.ask(async |asker| asker.secret(&prompt).await).await?;
            let Some(key) = key.filter(|key| !key.is_empty()) else {
                self.agent.settings = before;
                return Ok(false);
            };
            self.agent.settings = before.with_entered(variable, &key)?.into();
            match self.try_key(provider).await? {
                Some(refusal) => self.console.reporter.warn(crate::text::first_line(&refusal.to_string())),
                None => {
                    self.remember(variable, &key)?;
                    if before.variables.hides_users_file(variable) {
                        self.console.reporter.warn(format!(
                            "The old {variable} is still in the environment or in this folder's .env, and will win at the next start."
                        ));
                    }
                    return Ok(true);
                }
            }
        }
    }

    /// Why the provider's key cannot be used, if it cannot. Any other failure says nothing about the key.
    async fn try_key(&mut self, provider: &'static Provider) -> Result<Option<anyhow::Error>> {
        let endpoint = match self.agent.settings.endpoint(provider) {
            Ok(endpoint) => endpoint,
            Err(error) => return Ok(Some(error)),
        };
        self.require(endpoint.consent.as_ref()).await?;
        let client = Client::new(endpoint, self.agent.settings.tuning().stall_timeout)?;
        let listed = self.console.drive(async { Ok(client.models().await) }).await?;
        Ok(listed.err().filter(is_refused_key))
    }

    fn remember(&mut self, variable: &str, value: &str) -> Result<()> {
        let file = save_variable(&self.agent.settings, variable, value)?;
        self.console.reporter.notice(format!("Saved {variable} in {}.", file.display()));
        self.reload_settings()
    }

    pub(super) async fn agree_to_download(&mut self) -> Result<&'static str> {
        if !self
            .console
            .confirm(&format!("Use {DEFAULT_MODEL}? The first run downloads {DEFAULT_MODEL_SIZE}."))
            .await?
        {
            bail!("name the model, as in local:FILE.gguf or local:{DEFAULT_MODEL} ({DEFAULT_MODEL_SIZE}).");
        }
        Ok(DEFAULT_MODEL)
    }

    pub(super) async fn install_llama(&mut self) -> Result<PathBuf> {
        let settings = self.settings();
        let missing = "llama.cpp's llama-server is not installed";
        let command = local::install_command(&settings)
            .with_context(|| format!("{missing}. Get it from https://github.com/ggml-org/llama.cpp"))?;
        let line = command.join(" ");
        if !self.console.confirm(&format!("{missing}. Install it with `{line}`?")).await? {
            bail!("{missing}. Install it with `{line}`.");
        }
        self.console.hand_over(&command).await?;
        local::find_server(&settings)
            .context("llama-server is installed but not on PATH yet. Start hobnob in a new terminal.")
    }
}
