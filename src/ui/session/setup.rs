//! The first run on a machine with no key and no model.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::Session;
use crate::config::edit::save_variable;
use crate::config::endpoint::ModelName;
use crate::config::providers::{PROVIDERS, Provider};
use crate::llm::local::{self, DEFAULT_MODEL, DEFAULT_MODEL_SIZE};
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
        let variable = provider.key_variable.unwrap_or_default();
        let key =
            self.console.ask(async |asker| asker.secret(&format!("{variable} (not shown):")).await).await?;
        self.remember(variable, &key.filter(|key| !key.is_empty()).ok_or(Interrupted)?)?;
        self.use_model(ModelName::Served(provider, String::new())).await?;
        match self.agent.model.as_ref().filter(|_| provider.default_model.is_none()) {
            Some(model) => self.remember("HOBNOB_MODEL", &model.label.clone()),
            None => Ok(()),
        }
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
