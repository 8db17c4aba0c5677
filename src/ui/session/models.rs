//! Choosing the model, at the start and with `/model`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;

use super::Session;
use crate::config::endpoint::{Endpoint, ModelName};
use crate::config::providers::{OPENAI, PROVIDERS, Provider};
use crate::llm::{Client, Model, local};
use crate::text::shorten;
use crate::ui::console::Interrupted;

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
            self.use_model(ModelName::Served(provider, String::new())).await?;
            let has_key = self.agent.model.as_ref().is_some_and(|model| model.client.endpoint.key.is_some());
            provider
                .key_variable
                .filter(|_| has_key)
                .map_or("the endpoint lists it".into(), |name| format!("{name} is set"))
        } else if let Some((endpoint, models)) = self.find_running_server().await {
            let address = crate::http::display(&endpoint.url);
            let name = if self.console.reporter.attended {
                self.pick_model(models).await?
            } else {
                models[0].clone()
            };
            self.agent.set_model(Model::new(endpoint, &name, settings.tuning())?);
            format!("it is running at {address}")
        } else {
            return self.set_up().await;
        };
        let label = self.agent.model.as_ref().map_or("", |model| &model.label);
        self.console.reporter.notice(format!("Using {label}, because {reason}."));
        Ok(())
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
            let client = Client::new(endpoint, Duration::from_secs(2)).ok()?;
            let mut models =
                tokio::time::timeout(Duration::from_secs(2), client.models()).await.ok()?.ok()?;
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

    async fn served_model(&mut self, provider: &'static Provider, mut name: String) -> Result<Model> {
        let settings = self.settings();
        let endpoint = settings.endpoint(provider)?;
        self.require(endpoint.consent.as_ref()).await?;
        let default = provider.default_model.filter(|_| endpoint.key.is_some() && !endpoint.quirks.is_local);
        if name.is_empty() {
            name = match default {
                Some(default) => default.into(),
                None => {
                    let client = Client::new(endpoint.clone(), settings.tuning().stall_timeout)?;
                    let models = self
                        .console
                        .drive(client.models())
                        .await
                        .context("cannot list the models; name one with --model")?;
                    self.pick_model(models).await?
                }
            };
        }
        Model::new(endpoint, &name, settings.tuning())
    }

    async fn pick_model(&mut self, mut models: Vec<String>) -> Result<String> {
        match models.len() {
            0 => bail!("the endpoint lists no models. Name one with --model."),
            1 => Ok(models.remove(0)),
            _ if self.console.reporter.attended => {
                let index = self.console.ask(async |asker| asker.pick("Model:", &models).await).await?;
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
        endpoint.api = settings.named_api()?.unwrap_or(endpoint.api);
        Ok(Model::new(endpoint, name, settings.tuning())?.served_by(server))
    }

    pub(super) async fn list_models(&mut self) -> Result<()> {
        self.require_model().await?;
        let Some(model) = &self.agent.model else { return Ok(()) };
        let models = self
            .console
            .drive(model.client.models())
            .await
            .with_context(|| format!("the model is {}, but cannot list others", model.label))?;
        let lines = models.iter().map(|name| {
            format!("{} {}", if *name == model.name { '*' } else { ' ' }, crate::foreign::one_line(name))
        });
        self.console.screen.print(&lines.collect::<Vec<_>>().join("\n"));
        self.console
            .screen
            .hint(&format!("The model is {}. /model NAME or /model PROVIDER:NAME switches.", model.label));
        Ok(())
    }

    /// A bare name stays with the present endpoint where that lists it, since `/model` has just shown it there.
    pub(super) async fn switch_model(&mut self, name: &str) -> Result<()> {
        let mut present = self
            .agent
            .model
            .as_ref()
            .filter(|model| model.server.is_none() && ModelName::with_provider(name).is_none())
            .map(|model| model.client.clone());
        if let Some(client) = present.clone().filter(|client| *client.endpoint.provider != OPENAI) {
            let listed = self.console.drive(async { Ok(client.models().await) }).await?;
            present = present.filter(|_| {
                listed.map_or(true, |models| {
                    models.iter().any(|model| model == name || *model == format!("{name}:latest"))
                })
            });
        }
        match present {
            Some(client) => {
                self.agent.set_model(Model::new(client.endpoint, name, self.agent.settings.tuning())?)
            }
            None => {
                self.reload_settings()?;
                self.use_model(ModelName::parse(name)).await?;
            }
        }
        let label = self.agent.model.as_ref().map_or("", |model| &model.label);
        self.console.reporter.notice(format!("The model is now {label}."));
        Ok(())
    }
}
