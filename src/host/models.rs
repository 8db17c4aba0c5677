//! Choosing the model, at the start and when the user names another. docs/models.md has the order of the choices.

use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;

use super::{Host, first_run, keys};
use crate::config::{Endpoint, KeyRank, ModelName, PROVIDERS, Provider};
use crate::llm::{Client, Model, local};
use crate::net;
use crate::platform::clock;
use crate::protocol::{Hint, ListLength};
use crate::text::{near_ones, shorten};

/// A server on this computer answers at once, or is not there.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(2);

/// A name that an endpoint does not list.
pub(super) struct Unlisted {
    cause: String,
    is_near_another: bool,
}

impl Host {
    /// As [`Self::choose_model`], but it is chosen only once for all sessions.
    pub(super) async fn shared_model(&self) -> Result<Model> {
        let known = self.first_model.borrow().clone();
        let model = match known {
            Some(model) => model,
            None => self.choose_model().await?,
        };
        let own = model.for_another_session();
        self.first_model.replace(Some(model));
        Ok(own)
    }

    /// `model` with another key, if `error` is the refusal of its key and the user has one. Otherwise `error`.
    pub(super) async fn with_another_key(
        &self,
        model: &Model,
        error: anyhow::Error,
    ) -> Result<Model> {
        let endpoint = &model.client().endpoint;
        // A new key comes with the address in the settings, which must not move the conversation.
        let may_replace = !model.is_run_by_us() && self.configured_endpoint(endpoint).is_some();
        if !may_replace || !keys::replace_if_refused(self, &error, endpoint.provider).await? {
            return Err(error);
        }
        self.served_model(endpoint.provider, model.name()).await
    }

    /// The model that a run starts with.
    pub(super) async fn choose_model(&self) -> Result<Model> {
        let config = self.config();
        if !config.consents_to_named_model()?.is_empty() {
            self.require_consent(&config.first_model_consents()).await?;
        }
        if let Some(name) = config.named_model()? {
            return self.named_model(name).await;
        }
        let by_key = config.default_provider()?;
        if let Some(provider) = by_key {
            let is_folders_choice = config.without_folder().default_provider()?.is_none();
            if !is_folders_choice || self.is_trusted(&config.endpoint(provider)?) {
                return self.default_model(provider).await;
            }
        }
        if let Some((endpoint, mut names)) = self.running_server().await {
            let address = net::display(&endpoint.url);
            let name = if self.reporter.is_attended() {
                self.pick_model(names).await?
            } else {
                names.remove(0)
            };
            let model = self.model_at(endpoint, &name)?;
            self.reporter.notice(format!(
                "Using {}, because it is running at {address}.",
                model.label()
            ));
            return Ok(model);
        }
        match by_key.or(config.provider_with_key(KeyRank::LastResort)?) {
            Some(provider) => self.default_model(provider).await,
            None => self.set_up_model().await,
        }
    }

    /// The model that the user names in mid-conversation. Only a name that starts with a provider can lead to another one.
    pub(super) async fn switched_model(
        &self,
        name: &str,
        present: Option<&Model>,
    ) -> Result<Model> {
        self.reread_variables();
        let Some(named) = ModelName::with_provider(name) else {
            return self.within_provider(name, present).await;
        };
        // Ollama has a model called `mistral:7b`, which is not Mistral's model `7b`.
        if let Ok(endpoint) = self.present_endpoint(present).await
            && (endpoint.consents.is_empty() || present.is_some())
        {
            let same_provider = self.model_at(endpoint, name)?;
            let listed = same_provider.client().models().await.unwrap_or_default();
            if listed.iter().any(|listed| listed == name) {
                return Ok(same_provider);
            }
        }
        let model = self.named_model(named).await?;
        if let Some(unlisted) = look_up(&model).await {
            self.reporter.warn(unlisted.cause);
        }
        Ok(model)
    }

    /// `endpoint` as the settings have it now, unless they lead to another address. Only that address gets their key.
    fn configured_endpoint(&self, endpoint: &Endpoint) -> Option<Endpoint> {
        let now = self.config().endpoint(endpoint.provider).ok()?;
        (now.url == endpoint.url).then_some(now)
    }

    /// `model` with the key that the settings have for it now, if that is another.
    pub(super) async fn with_renewed_key(&self, model: &Model) -> Result<Model> {
        let endpoint = &model.client().endpoint;
        let secret = |endpoint: &Endpoint| {
            let key = endpoint.key.as_ref().map(|key| key.secret.clone());
            (key, endpoint.headers.clone())
        };
        match self.configured_endpoint(endpoint) {
            Some(now) if !model.is_run_by_us() && secret(&now) != secret(endpoint) => {
                self.require_consent(&now.consents).await?;
                self.model_at(now, model.name())
            }
            _ => Ok(model.clone()),
        }
    }

    pub(super) async fn named_model(&self, name: ModelName) -> Result<Model> {
        match name {
            ModelName::Served(provider, name) => self.served_model(provider, &name).await,
            ModelName::Local(name) => self.local_model(&name).await,
        }
    }

    pub(super) fn model_at(&self, endpoint: Endpoint, name: &str) -> Result<Model> {
        let tuning = self.config().options.model.tuning.clone();
        Model::new(endpoint, name, tuning, None)
    }

    async fn default_model(&self, provider: &'static Provider) -> Result<Model> {
        let model = self.served_model(provider, "").await?;
        let key = model.client().endpoint.key.as_ref();
        let reason = key.map_or("the endpoint lists it".into(), |key| {
            format!("{} is set", key.variable.name)
        });
        self.reporter
            .notice(format!("Using {}, because {reason}.", model.label()));
        Ok(model)
    }

    /// The choice is saved unless a key alone will lead to it again.
    async fn set_up_model(&self) -> Result<Model> {
        let model = self.named_model(first_run::set_up(self).await?).await?;
        if model.is_run_by_us() || model.client().endpoint.default_model().is_none() {
            keys::save(self, "HOBNOB_MODEL", model.label())?;
        }
        Ok(model)
    }

    /// An empty name means the provider's default, or else one from its listing.
    async fn served_model(&self, provider: &'static Provider, name: &str) -> Result<Model> {
        loop {
            let config = self.config();
            let endpoint = config.endpoint(provider)?;
            self.require_consent(&endpoint.consents).await?;
            if let Some(name) = Some(name)
                .filter(|name| !name.is_empty())
                .or(endpoint.default_model())
            {
                return self.model_at(endpoint, name);
            }
            let client = Client::new(endpoint.clone(), config.options.model.tuning.stall_timeout)?;
            match client.models().await {
                Ok(names) => return self.model_at(endpoint, &self.pick_model(names).await?),
                Err(error) if keys::replace_if_refused(self, &error, provider).await? => {}
                Err(error) => {
                    return Err(Hint::ChooseModel
                        .after(error.context("cannot list the models"))
                        .into());
                }
            }
        }
    }

    async fn local_model(&self, name: &str) -> Result<Model> {
        let config = self.config();
        let name = if name.is_empty() {
            first_run::agree_to_download(self).await?
        } else {
            name
        };
        // A wrong name should be said before anything is installed.
        local::model_arguments(name, &config)?;
        let program = first_run::llama_server(self).await?;
        let (supervisor, reporter) = (&self.supervisor, &self.reporter);
        let starting = local::start(&program, name, &config, supervisor, reporter);
        let (mut endpoint, server) = Box::pin(starting).await?;
        endpoint.api = config.named_api()?;
        let tuning = config.options.model.tuning.clone();
        Model::new(endpoint, name, tuning, Some(server))
    }

    async fn pick_model(&self, mut names: Vec<String>) -> Result<String> {
        let reporter = &self.reporter;
        let index = match names.len() {
            0 => bail!(Hint::ChooseModel.after("the endpoint lists no models.")),
            1 => 0,
            _ if reporter.is_attended() => {
                reporter
                    .choose("Model:", names.clone(), ListLength::Long)
                    .await?
            }
            _ => {
                let cause = format!(
                    "choose a model. The endpoint has: {}",
                    shorten(&names.join(", "), 2000)
                );
                bail!(Hint::ChooseModel.after(cause))
            }
        };
        Ok(names.swap_remove(index))
    }

    fn is_trusted(&self, endpoint: &Endpoint) -> bool {
        let missing = self.config().trust().missing(&endpoint.consents);
        missing.is_ok_and(|missing| missing.is_empty())
    }

    /// The first model server on this computer that has a model to chat with, and its models.
    async fn running_server(&self) -> Option<(Endpoint, Vec<String>)> {
        let config = self.config();
        let local = PROVIDERS.iter().filter(|provider| provider.is_local);
        let own = config.without_folder();
        let trusted = local.filter_map(|provider| match config.endpoint(provider) {
            Ok(endpoint) if self.is_trusted(&endpoint) => Some(endpoint),
            _ => own.endpoint(provider).ok(),
        });
        let asked = trusted
            .flat_map(Endpoint::usual_addresses)
            .map(async |endpoint| {
                let client = Client::new(endpoint, LOCAL_TIMEOUT).ok()?;
                let mut names = clock::timeout(LOCAL_TIMEOUT, client.models()).await?.ok()?;
                names.retain(|name| !name.contains("embed"));
                (!names.is_empty()).then_some((client.endpoint, names))
            });
        join_all(asked).await.into_iter().flatten().next()
    }

    /// The endpoint in use or, before the first turn, the one that would be.
    pub(super) async fn present_endpoint(&self, present: Option<&Model>) -> Result<Endpoint> {
        let config = self.config();
        let provider = match (present, config.named_model()?) {
            (Some(model), _) if !model.is_run_by_us() => {
                let renewed = self.with_renewed_key(model).await?;
                return Ok(renewed.client().endpoint.clone());
            }
            (Some(_), _) | (None, Some(ModelName::Local(_))) => {
                bail!("name the provider too, as in local:FILE.gguf or openai:NAME.")
            }
            (None, Some(ModelName::Served(provider, _))) => {
                self.require_consent(&config.consents_to_named_model()?)
                    .await?;
                Some(provider)
            }
            (None, None) => config.default_provider()?,
        };
        if provider.is_none()
            && let Some((endpoint, _)) = self.running_server().await
        {
            return Ok(endpoint);
        }
        let provider = provider.or(config.provider_with_key(KeyRank::LastResort)?);
        config.endpoint(provider.ok_or_else(first_run::no_model)?)
    }

    async fn within_provider(&self, name: &str, present: Option<&Model>) -> Result<Model> {
        let endpoint = self.present_endpoint(present).await?;
        self.require_consent(&endpoint.consents).await?;
        let provider = endpoint.provider.name;
        let model = self.model_at(endpoint, name)?;
        match look_up(&model).await {
            Some(unlisted) if unlisted.is_near_another => {
                let hint = Hint::SwitchModel(Some(format!("{provider}:{name}")));
                bail!(hint.after(unlisted.cause))
            }
            Some(unlisted) => self
                .reporter
                .warn(Hint::SwitchModel(None).after(unlisted.cause)),
            None => {}
        }
        Ok(model)
    }
}

/// `None` if the endpoint lists the model, or cannot be asked.
pub(super) async fn look_up(model: &Model) -> Option<Unlisted> {
    if model.is_run_by_us() {
        return None;
    }
    let name = model.name();
    let listed = model.client().models().await.ok()?;
    if listed.is_empty() || listed.iter().any(|listed| is_name_of(name, listed)) {
        return None;
    }
    let near = near_ones(name, &listed);
    let mut cause = format!("{name} is not among the endpoint's models.");
    if !near.is_empty() {
        cause += &format!(" Did you mean {}?", near.join(", or "));
    }
    Some(Unlisted {
        cause,
        is_near_another: !near.is_empty(),
    })
}

/// Listings leave out some names that work: Ollama's without `:latest`, OpenRouter's variants, and aliases
/// without their date.
fn is_name_of(name: &str, listed: &str) -> bool {
    let is_date = |rest: &str| {
        rest.len() >= "-20270101".len() && rest.chars().all(|c| c.is_ascii_digit() || c == '-')
    };
    let is_short_form = listed
        .strip_prefix(name)
        .is_some_and(|rest| rest == ":latest" || is_date(rest));
    let is_variant = listed.contains('/')
        && name
            .strip_prefix(listed)
            .is_some_and(|rest| rest.starts_with(':'));
    name == listed || is_short_form || is_variant
}
