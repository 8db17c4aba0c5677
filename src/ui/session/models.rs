//! Choosing the model, at the start and with `/model`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;

use super::Session;
use super::setup::NoModel;
use crate::config::endpoint::{Endpoint, ModelName};
use crate::config::providers::{KeyRank, PROVIDERS, Provider};
use crate::llm::{Client, Model, local};
use crate::text::{near_ones, shorten};
use crate::ui::console::Interrupted;

/// A server on this computer answers at once, or is not there.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);

impl Session {
    pub(super) async fn require_model(&mut self) -> Result<()> {
        if self.agent.model.is_some() {
            return Ok(());
        }
        if self.editor.is_some() {
            // The user may have written a key to `.env` since the last try.
            self.reload_settings()?;
        }
        let settings = self.settings();
        if let Some((name, consent)) = settings.named_model()? {
            self.require(consent.as_ref()).await?;
            return self.use_model(name).await;
        }
        let reason = if let Some(provider) = settings.default_provider()? {
            self.use_provider(provider).await?
        } else if let Some((endpoint, models)) = self.find_running_server().await {
            let address = crate::http::display(&endpoint.url);
            let name = if self.console.reporter.attended {
                self.pick_model(models).await?
            } else {
                models[0].clone()
            };
            self.agent.set_model(Model::new(endpoint, &name, settings.tuning())?);
            format!("it is running at {address}")
        } else if let Some(provider) = settings.provider_with_key(KeyRank::LastResort)? {
            self.use_provider(provider).await?
        } else {
            return self.set_up().await;
        };
        let label = self.agent.model.as_ref().map_or("", Model::label);
        self.console.reporter.notice(format!("Using {label}, because {reason}."));
        Ok(())
    }

    /// Takes one of the provider's models, and returns the reason for that provider.
    async fn use_provider(&mut self, provider: &'static Provider) -> Result<String> {
        self.use_model(ModelName::Served(provider, String::new())).await?;
        let key = self.agent.model.as_ref().and_then(|model| model.client().endpoint.key.as_ref());
        Ok(key.map_or("the endpoint lists it".into(), |key| format!("{} is set", key.variable.name)))
    }

    /// The first model server on this computer that has a model to chat with.
    async fn find_running_server(&self) -> Option<(Endpoint, Vec<String>)> {
        let settings = &self.agent.settings;
        let endpoints = PROVIDERS
            .iter()
            .filter(|provider| provider.is_local)
            .filter_map(|provider| settings.endpoint(provider).ok());
        let trusted = endpoints
            .filter(|endpoint| settings.untrusted(&endpoint.consent).is_ok_and(|missing| missing.is_empty()));
        let asked = trusted.flat_map(Endpoint::usual_addresses).map(async |endpoint| {
            let client = Client::new(endpoint, LOCAL_TIMEOUT).ok()?;
            let mut models = tokio::time::timeout(LOCAL_TIMEOUT, client.models()).await.ok()?.ok()?;
            models.retain(|name| !name.contains("embed"));
            (!models.is_empty()).then_some((client.endpoint, models))
        });
        join_all(asked).await.into_iter().flatten().next()
    }

    pub(super) async fn use_model(&mut self, name: ModelName) -> Result<()> {
        let model = match name {
            ModelName::Served(provider, name) => self.served_model(provider, name).await?,
            ModelName::Local(name) => self.local_model(&name).await?,
        };
        self.agent.set_model(model);
        Ok(())
    }

    async fn served_model(&mut self, provider: &'static Provider, name: String) -> Result<Model> {
        loop {
            let settings = self.settings();
            let endpoint = settings.endpoint(provider)?;
            self.require(endpoint.consent.as_ref()).await?;
            if let Some(name) =
                Some(name.as_str()).filter(|name| !name.is_empty()).or(endpoint.default_model())
            {
                return Model::new(endpoint, name, settings.tuning());
            }
            let client = Client::new(endpoint.clone(), settings.tuning().stall_timeout)?;
            match self.console.drive(client.models()).await {
                Ok(models) => {
                    return Model::new(endpoint, &self.pick_model(models).await?, settings.tuning());
                }
                Err(error) if self.replace_refused_key(&error, provider).await? => {}
                Err(error) => return Err(error.context("cannot list the models; name one with --model")),
            }
        }
    }

    async fn pick_model(&mut self, mut models: Vec<String>) -> Result<String> {
        match models.len() {
            0 => bail!("the endpoint lists no models. Name one with --model."),
            1 => Ok(models.remove(0)),
            _ if self.console.reporter.attended => {
                let index = self.pick("Model:", &models).await?;
                Ok(models.swap_remove(index.ok_or(Interrupted)?))
            }
            _ => bail!(
                "choose a model with --model PROVIDER:NAME. The endpoint has: {}",
                shorten(&models.join(", "), 2000)
            ),
        }
    }

    async fn local_model(&mut self, name: &str) -> Result<Model> {
        let settings = self.settings();
        let name = if name.is_empty() { self.agree_to_download().await? } else { name };
        local::model_arguments(name, &settings)?;
        let program = match local::find_server(&settings) {
            Some(program) => program,
            None => self.install_llama().await?,
        };
        let reporter = self.console.reporter.clone();
        let (mut endpoint, server) =
            self.console.drive(local::start(&program, name, &settings, &self.supervisor, &reporter)).await?;
        endpoint.api = settings.named_api()?;
        Model::local(endpoint, name, settings.tuning(), server)
    }

    pub(super) async fn list_models(&mut self) -> Result<()> {
        self.require_model().await?;
        let Some(model) = &self.agent.model else { return Ok(()) };
        let listed = self.console.drive(model.client().models()).await;
        let models =
            listed.with_context(|| format!("the model is {}, but cannot list others", model.label()))?;
        let lines = models.iter().map(|name| {
            format!("{} {}", if name == model.name() { '*' } else { ' ' }, crate::foreign::one_line(name))
        });
        self.console.screen.print(&lines.collect::<Vec<_>>().join("\n"));
        self.console
            .screen
            .hint(&format!("The model is {}. /model NAME or /model PROVIDER:NAME switches.", model.label()));
        Ok(())
    }

    /// Only a name that starts with a provider can move the conversation to another one.
    pub(super) async fn switch_model(&mut self, name: &str) -> Result<()> {
        self.reload_settings()?;
        match ModelName::with_provider(name) {
            Some(named) => {
                self.use_model(named).await?;
                if let Some(model) = self.agent.model.clone().filter(|model| !model.is_run_by_us())
                    && let Some(unlisted) = self.look_up(&model).await?
                {
                    self.console.reporter.warn(unlisted.to_string());
                }
            }
            None => self.switch_within_provider(name).await?,
        }
        let label = self.agent.model.as_ref().map_or("", Model::label);
        self.console.reporter.notice(format!("The model is now {label}."));
        Ok(())
    }

    /// The provider that the run would have started with.
    async fn first_provider(&self) -> Result<&'static Provider> {
        let settings = self.settings();
        match settings.named_model()? {
            Some((ModelName::Served(provider, _), _)) => return Ok(provider),
            Some((ModelName::Local(_), _)) => bail!("name the provider too, as in /model local:FILE.gguf."),
            None => {}
        }
        if let Some(provider) = settings.default_provider()? {
            return Ok(provider);
        }
        let running = self.find_running_server().await.map(|(endpoint, _)| endpoint.provider);
        running.or(settings.provider_with_key(KeyRank::LastResort)?).context(NoModel)
    }

    async fn switch_within_provider(&mut self, name: &str) -> Result<()> {
        let model = match &self.agent.model {
            Some(present) if present.is_run_by_us() => {
                bail!("name the provider too, as in /model local:{name} or /model openai:{name}.")
            }
            Some(present) => {
                Model::new(present.client().endpoint.clone(), name, self.agent.settings.tuning())?
            }
            None => self.served_model(self.first_provider().await?, name.into()).await?,
        };
        match self.look_up(&model).await? {
            Some(unlisted) if !unlisted.near.is_empty() => {
                bail!("{unlisted} /model {}:{name} uses it anyway.", model.client().endpoint.provider.name)
            }
            Some(unlisted) => {
                self.console
                    .reporter
                    .warn(format!("{unlisted} /model PROVIDER:NAME moves to another provider."));
            }
            None => {}
        }
        self.agent.set_model(model);
        Ok(())
    }

    /// `None` if the endpoint lists the model, or cannot be asked.
    async fn look_up(&mut self, model: &Model) -> Result<Option<Unlisted>> {
        let listed =
            self.console.drive(async { Ok(model.client().models().await) }).await?.unwrap_or_default();
        let is_unlisted = !listed.is_empty() && !listed.iter().any(|listed| is_name_of(model.name(), listed));
        Ok(is_unlisted
            .then(|| Unlisted { name: model.name().into(), near: near_ones(model.name(), &listed) }))
    }
}

/// A name that the endpoint does not list, with the listed ones that it resembles.
struct Unlisted {
    name: String,
    near: Vec<String>,
}

impl std::fmt::Display for Unlisted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is not among the endpoint's models.", self.name)?;
        if self.near.is_empty() { Ok(()) } else { write!(f, " Did you mean {}?", self.near.join(", or ")) }
    }
}

/// Listings leave out some names that work: Ollama's without `:latest`, OpenRouter's variants, and aliases
/// without their date.
fn is_name_of(name: &str, listed: &str) -> bool {
    let is_date =
        |rest: &str| rest.len() >= "-20270101".len() && rest.chars().all(|c| c.is_ascii_digit() || c == '-');
    let is_short_form = listed.strip_prefix(name).is_some_and(|rest| rest == ":latest" || is_date(rest));
    let is_variant =
        listed.contains('/') && name.strip_prefix(listed).is_some_and(|rest| rest.starts_with(':'));
    name == listed || is_short_form || is_variant
}
