//! Which model is meant, at which address, with which key.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use url::Url;

use super::Settings;
use super::cli::Api;
use super::providers::{self, OPENAI, PROVIDERS, Provider};
use super::trust::Consent;
use super::variables::{Source, Variable};
use crate::http;

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Whose variables it was made from.
    pub provider: &'static Provider,
    /// Whose quirks it has. That differs where a base URL replaces OpenAI's.
    pub quirks: &'static Provider,
    pub url: Url,
    pub key: Option<String>,
    pub api: Api,
    pub consent: Option<Consent>,
}

/// What is sent with each request, where it is set.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    pub temperature: Option<f64>,
    pub max_tokens: Option<usize>,
    pub reasoning: Option<String>,
    pub stall_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModelName {
    /// An empty name leaves the choice of model open.
    Served(&'static Provider, String),
    /// A GGUF file or a Hugging Face repository, for llama-server.
    Local(String),
}

impl ModelName {
    /// `None` for a bare name, which may itself hold a colon, as in `qwen3:4b`.
    pub fn with_provider(text: &str) -> Option<Self> {
        let (prefix, name) = text.split_once(':')?;
        if prefix == "local" {
            return Some(Self::Local(name.into()));
        }
        let provider = PROVIDERS.iter().find(|provider| provider.name == prefix)?;
        Some(Self::Served(provider, name.into()))
    }

    pub fn parse(text: &str) -> Self {
        Self::with_provider(text).unwrap_or_else(|| Self::Served(&OPENAI, text.into()))
    }
}

impl Endpoint {
    pub fn new(provider: &'static Provider, url: Url, key: Option<String>) -> Self {
        let quirks = if *provider == OPENAI { providers::recognise(&url) } else { provider };
        Self { provider, quirks, url, key, api: quirks.api, consent: None }
    }

    /// Where no address was given, also those at which older versions of the provider listen.
    pub fn usual_addresses(self) -> Vec<Self> {
        let urls: Vec<Url> = self.provider.urls.iter().filter_map(|url| Url::parse(url).ok()).collect();
        if urls.first() != Some(&self.url) {
            return vec![self];
        }
        urls.into_iter().map(|url| Self { url, ..self.clone() }).collect()
    }
}

impl Settings {
    pub fn tuning(&self) -> Tuning {
        Tuning {
            temperature: self.options.temperature,
            max_tokens: self.options.max_tokens,
            reasoning: self.options.reasoning.clone(),
            stall_timeout: Duration::from_secs(self.options.stall_timeout as u64),
        }
    }

    /// The model that the user named, and the consent that it needs where `.env` would have us run it.
    pub fn named_model(&self) -> Result<Option<(ModelName, Option<Consent>)>> {
        if let Some(option) = &self.options.model {
            return Ok(Some((ModelName::parse(option), None)));
        }
        Ok(self.variables.get("HOBNOB_MODEL")?.map(|Variable { value, source }| {
            let name = ModelName::parse(value.trim());
            let consent = (source == Source::Folder && matches!(name, ModelName::Local(_))).then(|| {
                let effect = "llama-server would be started with it".into();
                Consent::for_variable(&self.folders.working, "HOBNOB_MODEL", &value, effect)
            });
            (name, consent)
        }))
    }

    /// The provider to use when no model is named: the first that has a key, or else a given base URL.
    pub fn default_provider(&self) -> Result<Option<&'static Provider>> {
        if self.options.base_url.is_some() {
            return Ok(Some(&OPENAI));
        }
        for provider in PROVIDERS.iter().filter(|provider| !provider.is_local) {
            if self.key(provider)?.is_some() {
                return Ok(Some(provider));
            }
        }
        Ok(self.variables.get(OPENAI.url_variable)?.map(|_| &OPENAI))
    }

    fn key(&self, provider: &Provider) -> Result<Option<Variable>> {
        provider.key_variable.map_or(Ok(None), |name| self.variables.get(name))
    }

    /// `--base-url` and `--api` describe the provider that we start with, not one that `/model` moves to.
    fn is_initial(&self, provider: &Provider) -> Result<bool> {
        Ok(match self.named_model()? {
            Some((ModelName::Served(named, _), _)) => named == provider,
            Some((ModelName::Local(_), _)) => false,
            None => self.default_provider()?.is_none_or(|default| default == provider),
        })
    }

    pub fn endpoint(&self, provider: &'static Provider) -> Result<Endpoint> {
        let is_initial = self.is_initial(provider)?;
        let key = self.key(provider)?;
        let option = self.options.base_url.clone().filter(|_| is_initial);
        let variable = if option.is_some() { None } else { self.variables.get(provider.url_variable)? };
        let (name, key_name) = (provider.name, provider.key_variable.unwrap_or_default());
        let url = match (option, &variable, provider.urls.first()) {
            (Some(url), ..) => url,
            (None, Some(variable), _) => {
                base_url(provider, &variable.value).context(provider.url_variable)?
            }
            (None, None, None) => bail!("{name} needs its address. Set {}.", provider.url_variable),
            (None, None, Some(_)) if key.is_none() && !provider.is_local => bail!(
                "{name} needs a key. Set {key_name} in the environment or in .env, or choose another model \
                 with --model PROVIDER:NAME."
            ),
            (None, None, Some(usual)) => Url::parse(usual)?,
        };
        self.note_secrets_in(&url);
        let secret = key.as_ref().map(|key| key.value.trim().to_owned());
        if secret.as_ref().is_some_and(|secret| !secret.chars().all(|c| c.is_ascii_graphic())) {
            bail!("{key_name} holds a space or a character that no key has. Copy the key again.");
        }
        let mut endpoint = Endpoint::new(provider, url, secret);
        endpoint.consent =
            variable.and_then(|variable| self.consent_to(provider, &endpoint.url, &variable, key));
        if is_initial && let Some(api) = self.named_api()? {
            endpoint.api = api;
        }
        Ok(endpoint)
    }

    fn consent_to(
        &self,
        provider: &Provider,
        url: &Url,
        named: &Variable,
        key: Option<Variable>,
    ) -> Option<Consent> {
        let is_harmless = http::is_loopback(url) && key.is_none_or(|key| key.source == Source::Folder);
        (named.source == Source::Folder && !is_harmless).then(|| {
            let key = provider.key_variable.map(|name| format!(" and {name}")).unwrap_or_default();
            let effect = format!("your conversations{key} would go there");
            Consent::for_variable(&self.folders.working, provider.url_variable, &named.value, effect)
        })
    }

    pub fn named_api(&self) -> Result<Option<Api>> {
        if self.options.api.is_some() {
            return Ok(self.options.api);
        }
        let parse = |api: Variable| {
            Api::from_str(&api.value, true)
                .map_err(|_| anyhow!("HOBNOB_API should be chat, responses or messages."))
        };
        self.variables.get("HOBNOB_API")?.map(parse).transpose()
    }

    /// Everything about models in this folder's `.env` that needs consent.
    pub fn model_consents(&self) -> Result<Vec<Consent>> {
        let endpoints = PROVIDERS.iter().filter_map(|provider| self.endpoint(provider).ok()?.consent);
        Ok(endpoints.chain(self.named_model()?.and_then(|(_, consent)| consent)).collect())
    }
}

/// Takes the variable as the provider's own tools do: `OLLAMA_HOST` is often just `HOST` or `HOST:PORT`.
pub fn base_url(provider: &Provider, value: &str) -> Result<Url> {
    let is_bare_host = provider.is_local && !value.contains("://");
    let mut url =
        http::parse_url(&if is_bare_host { format!("http://{}", value.trim()) } else { value.into() })?;
    if is_bare_host && url.port().is_none() {
        let _ = url.set_port(provider.urls.first().and_then(|usual| Url::parse(usual).ok()?.port()));
    }
    if url.path() == "/" {
        url.set_path(provider.base_path);
    }
    Ok(url)
}
