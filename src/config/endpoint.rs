//! Which model is meant, at which address, with which key.

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use url::{Host, Url};

use super::providers::{self, BasePath, KeyVariable};
use super::{ANTHROPIC, Api, Config, Consent, KeyRank, OPENAI, PROVIDERS, Profile, Provider};
use crate::net;
use crate::protocol::Hint;

/// The header by which a key for several of Anthropic's workspaces names one.
pub const WORKSPACE_HEADER: &str = "anthropic-workspace-id";
pub const WORKSPACE_VARIABLE: &str = "ANTHROPIC_WORKSPACE_ID";

#[derive(Clone, Debug)]
pub struct Endpoint {
    /// Whose variables it was made from.
    pub provider: &'static Provider,
    /// Whose quirks it has. That differs where a base URL replaces OpenAI's.
    pub quirks: &'static Provider,
    pub url: Url,
    pub key: Option<Key>,
    /// Those that the user has asked for, which go with every request.
    pub headers: HeaderMap,
    /// The wire format that the user named.
    pub api: Option<Api>,
    /// What the user has to accept before it is contacted.
    pub consents: Vec<Consent>,
}

/// A key, and the variable that it came from.
#[derive(Clone, Debug)]
pub struct Key {
    pub secret: String,
    pub variable: KeyVariable,
}

impl Key {
    /// Refuses what cannot go into a header, without quoting it.
    pub fn new(variable: KeyVariable, secret: &str) -> Result<Self> {
        let secret = secret.trim();
        if !secret.chars().all(|c| c.is_ascii_graphic()) {
            let name = variable.name;
            bail!("{name} holds a space or a character that no key has. Copy the key again.");
        }
        let secret = secret.into();
        Ok(Self { secret, variable })
    }
}

/// A model as the user names it.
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
    pub fn new(provider: &'static Provider, url: Url, key: Option<Key>) -> Self {
        let quirks = if *provider == OPENAI {
            providers::recognise(&url)
        } else {
            provider
        };
        Self {
            provider,
            quirks,
            url,
            key,
            headers: HeaderMap::new(),
            api: None,
            consents: Vec::new(),
        }
    }

    /// The profile that a model starts with here.
    pub fn profile(&self, model: &str) -> Profile {
        let mut profile = (self.quirks.profile)();
        profile.api = self.api.unwrap_or(profile.api);
        profile.for_model(model)
    }

    /// The model to use when none is named. OpenAI's is known only at OpenAI's own address.
    pub fn default_model(&self) -> Option<&'static str> {
        if self.key.is_none() || self.provider != self.quirks {
            return None;
        }
        self.provider.default_model
    }

    /// Where no address was given, also those at which older versions of the provider listen.
    pub fn usual_addresses(self) -> Vec<Self> {
        let urls = Vec::from_iter(self.provider.urls.iter().flat_map(|url| Url::parse(url)));
        if urls.first() != Some(&self.url) {
            return vec![self];
        }
        let at = |url| Self {
            url,
            ..self.clone()
        };
        urls.into_iter().map(at).collect()
    }
}

impl Config {
    /// The model that the options or `HOBNOB_MODEL` name.
    pub fn named_model(&self) -> Result<Option<ModelName>> {
        if let Some(option) = &self.options.model.name {
            return Ok(Some(ModelName::parse(option)));
        }
        let variable = self.variables.get("HOBNOB_MODEL")?;
        Ok(variable.map(|variable| ModelName::parse(variable.value.trim())))
    }

    /// The provider to use when no model is named: the first that has a key, or else a given base URL.
    pub fn default_provider(&self) -> Result<Option<&'static Provider>> {
        if self.options.model.base_url.is_some() {
            return Ok(Some(&OPENAI));
        }
        if let Some(provider) = self.provider_with_key(KeyRank::First)? {
            return Ok(Some(provider));
        }
        Ok(self.variables.get(OPENAI.url_variable)?.map(|_| &OPENAI))
    }

    /// The first hosted provider that has a key of this rank.
    pub fn provider_with_key(&self, rank: KeyRank) -> Result<Option<&'static Provider>> {
        for provider in PROVIDERS.iter().filter(|provider| !provider.is_local) {
            for key in provider.keys.iter().filter(|key| key.rank == rank) {
                if self.variables.get(key.name)?.is_some() {
                    return Ok(Some(provider));
                }
            }
        }
        Ok(None)
    }

    pub fn key(&self, provider: &Provider) -> Result<Option<Key>> {
        for variable in provider.keys {
            if let Some(found) = self.variables.get(variable.name)? {
                return Key::new(*variable, &found.value).map(Some);
            }
        }
        Ok(None)
    }

    /// The address and the format in the options describe the provider that we start with, not one that a chat moves to.
    fn is_initial(&self, provider: &Provider) -> Result<bool> {
        Ok(match self.named_model()? {
            Some(ModelName::Served(named, _)) => named == provider,
            Some(ModelName::Local(_)) => false,
            None => self.default_provider()?.unwrap_or(provider) == provider,
        })
    }

    pub fn endpoint(&self, provider: &'static Provider) -> Result<Endpoint> {
        let is_initial = self.is_initial(provider)?;
        let key = self.key(provider)?;
        let (name, url_variable) = (provider.name, provider.url_variable);
        let (url, set_by) = if is_initial && let Some(url) = &self.options.model.base_url {
            (url.clone(), None)
        } else if let Some(variable) = self.variables.get(url_variable)? {
            let url = base_url(provider, &variable.value).context(url_variable)?;
            (url, Some(url_variable))
        } else if provider.urls.is_empty() {
            bail!("{name} needs its address. Set {url_variable}.");
        } else if key.is_none() && !provider.is_local {
            let variable = provider.key_variable().unwrap_or_default();
            let cause =
                format!("{name} needs a key. Set {variable} in the environment or in .env.");
            bail!(Hint::ChooseModel.after(cause));
        } else {
            (Url::parse(provider.urls[0])?, None)
        };
        self.secrets.consider_url(url_variable, &url);
        let mut endpoint = Endpoint::new(provider, url, key);
        endpoint.headers = self.headers_for(provider)?;
        endpoint.consents = self.consents_to(&endpoint, set_by)?;
        if is_initial {
            endpoint.api = self.named_api()?;
        }
        Ok(endpoint)
    }

    fn headers_for(&self, provider: &Provider) -> Result<HeaderMap> {
        let mut lines = Vec::new();
        for &variable in header_variables(provider) {
            match self.variables.get(variable)? {
                Some(id) if variable == WORKSPACE_VARIABLE => {
                    lines.push((variable, format!("{WORKSPACE_HEADER}: {}", id.value)));
                }
                Some(all) => {
                    let written = all.value.lines().filter(|line| !line.trim().is_empty());
                    lines.extend(written.map(|line| (variable, line.to_owned())));
                }
                None => {}
            }
        }
        let mut headers = HeaderMap::new();
        for (variable, line) in lines {
            let header = line.split_once(':').and_then(|(name, value)| {
                self.secrets
                    .consider(&format!("{variable}/{name}"), name.trim(), value);
                HeaderName::try_from(name.trim())
                    .ok()
                    .zip(HeaderValue::try_from(value.trim()).ok())
            });
            let fault = || {
                format!(
                    "{variable} is not usable as a header. Write each as `Name: value`, on a line of its own."
                )
            };
            let (name, mut value) = header.with_context(fault)?;
            value.set_sensitive(true);
            // Anthropic refuses a blank workspace.
            if !value.is_empty() {
                headers.insert(name, value);
            }
        }
        Ok(headers)
    }

    pub fn named_api(&self) -> Result<Option<Api>> {
        if self.options.model.api.is_some() {
            return Ok(self.options.model.api);
        }
        let Some(variable) = self.variables.get("HOBNOB_API")? else {
            return Ok(None);
        };
        let api = Api::from_str(&variable.value, true).ok();
        api.context("HOBNOB_API should be chat, responses or messages.")
            .map(Some)
    }
}

/// The variables from which the provider's own tools take headers.
pub fn header_variables(provider: &Provider) -> &'static [&'static str] {
    match provider {
        _ if *provider == ANTHROPIC => &[WORKSPACE_VARIABLE, "ANTHROPIC_CUSTOM_HEADERS"],
        _ if *provider == OPENAI => &["OPENAI_CUSTOM_HEADERS"],
        _ => &[],
    }
}

/// Takes an address variable as the provider's own tools do.
fn base_url(provider: &Provider, value: &str) -> Result<Url> {
    let value = value.trim();
    let is_bare_host = provider.is_local && !value.contains("://");
    let mut url = if is_bare_host {
        bare_host(provider, value)?
    } else {
        net::parse_url(value)?
    };
    // A server is told to listen on every address by the same variable that tells its clients where it is.
    match url.host() {
        Some(Host::Ipv4(address)) if address.is_unspecified() => url.set_host(Some("127.0.0.1"))?,
        Some(Host::Ipv6(address)) if address.is_unspecified() => url.set_host(Some("[::1]"))?,
        _ => {}
    }
    let path = url.path().trim_end_matches('/').to_owned();
    match provider.base_path {
        BasePath::AfterBareHost(base) if path.is_empty() => url.set_path(base),
        BasePath::Always(base) if !path.ends_with(base) => url.set_path(&format!("{path}{base}")),
        BasePath::Azure => {
            url.set_path(&azure_base(&path));
            // That is the version of the older API, in which each deployment has an address.
            if url
                .query()
                .is_some_and(|query| query.starts_with("api-version=20"))
            {
                url.set_query(None);
            }
        }
        _ => {}
    }
    Ok(url)
}

/// Azure's portal shows the address of a resource, of a project, of a deployment or of one kind of request.
fn azure_base(path: &str) -> String {
    let folders = format!("{path}/");
    let root = folders.rsplit_once("/openai/").map(|(root, _)| root);
    let root = root.or(folders.starts_with("/models/").then_some(""));
    let is_project = path.starts_with("/api/projects/") && root.is_none();
    match root {
        Some(root) => format!("{root}/openai/v1"),
        None if path.is_empty() || is_project => format!("{path}/openai/v1"),
        None => path
            .trim_end_matches("/responses")
            .trim_end_matches("/chat/completions")
            .into(),
    }
}

/// `OLLAMA_HOST` is often just `HOST`, `HOST:PORT` or `:PORT`.
fn bare_host(provider: &Provider, value: &str) -> Result<Url> {
    let mut url = match value.strip_prefix(':') {
        Some(port) => net::parse_url(&format!("http://127.0.0.1:{port}"))?,
        None => net::parse_url(&format!("http://{value}"))?,
    };
    if url.port().is_none() && !value.ends_with(":80") {
        let _ = url.set_port(Url::parse(provider.urls[0])?.port());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_the_providers_own_tools_read_it() {
        for (name, value, expected) in [
            ("ollama", "0.0.0.0", "http://127.0.0.1:11434/v1"),
            ("ollama", "http://0.0.0.0:99", "http://127.0.0.1:99/v1"),
            ("ollama", ":99", "http://127.0.0.1:99/v1"),
            ("ollama", "[::]:99", "http://[::1]:99/v1"),
            ("ollama", "box", "http://box:11434/v1"),
            (
                "azure",
                "https://r.example/openai",
                "https://r.example/openai/v1",
            ),
            (
                "azure",
                "https://r.example/openai/v1/responses",
                "https://r.example/openai/v1",
            ),
            (
                "azure",
                "https://r.example/openai/deployments/d/chat/completions?api-version=2025-01-01",
                "https://r.example/openai/v1",
            ),
            (
                "azure",
                "https://r.example/models/chat/completions",
                "https://r.example/openai/v1",
            ),
            (
                "azure",
                "https://r.example/api/projects/p",
                "https://r.example/api/projects/p/openai/v1",
            ),
            (
                "anthropic",
                "https://gate.example/anthropic/",
                "https://gate.example/anthropic/v1",
            ),
            (
                "anthropic",
                "https://gate.example/anthropic/v1",
                "https://gate.example/anthropic/v1",
            ),
            (
                "groq",
                "https://gate.example",
                "https://gate.example/openai/v1",
            ),
            (
                "openai",
                "https://gate.example/api",
                "https://gate.example/api",
            ),
        ] {
            let provider = PROVIDERS
                .iter()
                .find(|provider| provider.name == name)
                .unwrap();
            assert_eq!(base_url(provider, value).unwrap().as_str(), expected);
        }
    }
}
