//! HTTP to one model endpoint: the key's header, and failures in words that name a remedy.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, Response};
use serde_json::Value;
use url::Url;

use super::{ModelError, Remedy};
use crate::config::{Api, Endpoint, KeyHeader, Listing, WORKSPACE_HEADER, WORKSPACE_VARIABLE};
use crate::json::Lenient;
use crate::net;
use crate::platform::clock;
use crate::platform::files::MIB;
use crate::protocol::Hint;

const LISTING_TIMEOUT: Duration = Duration::from_secs(20);

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    pub endpoint: Endpoint,
    /// It decides the headers, which stay the same for the whole run.
    is_anthropic_api: bool,
    http: reqwest::Client,
    /// Once the endpoint has answered, its address is right, and a failure to connect may pass.
    has_answered: Arc<AtomicBool>,
    pub(super) stall_timeout: Duration,
}

impl Client {
    pub fn new(endpoint: Endpoint, stall_timeout: Duration) -> Result<Self> {
        let http = net::client_for(&endpoint.url)
            .build()
            .map_err(|error| anyhow::anyhow!(net::root_cause(&error)))?;
        Ok(Self {
            is_anthropic_api: endpoint.profile("").api == Api::Messages,
            endpoint,
            http,
            has_answered: Arc::default(),
            stall_timeout,
        })
    }

    /// The address of `path` beneath the base URL.
    pub fn url(&self, path: &str) -> Url {
        net::join(&self.endpoint.url, path.split('/'))
    }

    /// The address of `path` in a local server's own API, which stands beside `/v1`.
    pub(super) fn native_url(&self, path: &str) -> Url {
        let mut root = self.endpoint.url.clone();
        let base = self.endpoint.url.path().trim_end_matches('/');
        root.set_path(base.trim_end_matches("/v1"));
        net::join(&root, path.split('/'))
    }

    pub(super) fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let mut request = self.http.request(method, url);
        if self.is_anthropic_api {
            request = request.header("anthropic-version", super::messages::VERSION);
        }
        let with_key = match &self.endpoint.key {
            Some(key) if self.is_anthropic_api && key.variable.header == KeyHeader::Usual => {
                request.header("x-api-key", &key.secret)
            }
            // A password in the URL takes the same header, and was written for this very address.
            Some(key) if self.endpoint.url.password().is_none() => request.bearer_auth(&key.secret),
            _ => request,
        };
        with_key.headers(self.endpoint.headers.clone())
    }

    pub(super) async fn post(&self, url: Url, json: Vec<u8>) -> Result<Response, ModelError> {
        let request = self.request(Method::POST, url).body(json);
        self.send(request.header(CONTENT_TYPE, "application/json"))
            .await
    }

    pub(super) async fn json(&self, request: RequestBuilder) -> Result<Value> {
        let reading = net::read_body(self.send(request).await?, 32 * MIB);
        let body = self.within(self.stall_timeout, reading).await??;
        serde_json::from_slice(&body).context("the endpoint's answer is not JSON")
    }

    async fn within<F: Future>(&self, limit: Duration, work: F) -> Result<F::Output, ModelError> {
        let outcome = clock::timeout(limit, work).await;
        outcome.ok_or_else(|| self.stalled())
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ModelError> {
        let sent = self.within(self.stall_timeout, request.send()).await?;
        let response = sent.map_err(|error| self.connection_error(error))?;
        if response.status().is_success() {
            self.has_answered.store(true, Relaxed);
            return Ok(response);
        }
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = clock::timeout(self.stall_timeout, net::read_body(response, MIB)).await;
        let body = body.and_then(Result::ok).unwrap_or_default();
        let error = ModelError::from_response(status, &headers, &String::from_utf8_lossy(&body));
        let advice = match (error.kind, status) {
            _ if error.message.contains(WORKSPACE_HEADER) => {
                format!("Set {WORKSPACE_VARIABLE} to the id of a workspace.")
            }
            (Remedy::Authentication, _) => self.key_hint(),
            (Remedy::Refused, 404 | 405) => self.address_hint(),
            (_, 300..400) => {
                "Redirects to another origin are not followed. Use the final URL as the base URL."
                    .into()
            }
            _ => return Err(error),
        };
        Err(error.with_hint(Hint::Advice(advice)))
    }

    fn connection_error(&self, error: reqwest::Error) -> ModelError {
        let address = net::display(&self.endpoint.url);
        let provider = self.endpoint.provider;
        let is_connect = error.is_connect();
        let is_timeout = error.is_timeout();
        let cause = net::root_cause(&error.without_url());
        if is_connect && cause.contains("certificate") {
            ModelError::fatal(format!("cannot reach {address}: {cause}."))
        } else if is_connect {
            let is_hosted = !provider.is_local && self.endpoint.url.scheme() == "https";
            let suspect = if is_hosted {
                "your network"
            } else {
                "that it is running"
            };
            let variable = provider.url_variable;
            let message = format!("cannot reach {address}: {cause}. Check {suspect}.");
            if self.has_answered.load(Relaxed) {
                return ModelError::transient(message);
            }
            ModelError::fatal(message).with_hint(Hint::CheckBaseUrl { variable })
        } else if is_timeout {
            self.stalled()
        } else {
            ModelError::transient(format!("the connection to {address} broke: {cause}"))
        }
    }

    fn stalled(&self) -> ModelError {
        let address = net::display(&self.endpoint.url);
        ModelError::fatal(format!("{address} stalled before answering."))
            .with_hint(Hint::RaiseStallTimeout)
    }

    fn key_hint(&self) -> String {
        match (&self.endpoint.key, self.endpoint.provider.key_variable()) {
            (Some(key), _) => format!("Check {}.", key.variable.name),
            (None, Some(variable)) => format!("Set {variable} in the environment or in .env."),
            (None, None) => "To send a key, use OPENAI_BASE_URL with OPENAI_API_KEY.".into(),
        }
    }

    pub(super) fn address_hint(&self) -> String {
        let address = net::display(&self.endpoint.url);
        let likelier = match self.endpoint.url.path().trim_end_matches('/') {
            "" => Some(format!("{address}/v1")),
            _ => {
                let mut endings = ["/chat/completions", "/responses", "/messages"].into_iter();
                endings.find_map(|ending| address.strip_suffix(ending).map(String::from))
            }
        };
        match likelier {
            Some(likelier) => {
                format!("The base URL is {address}. It should probably be {likelier}")
            }
            None if self.endpoint.provider.name == "ollama" => format!(
                "Check the model's name, and that the server has Ollama's OpenAI-compatible API, {address}/chat/completions. \
                Some imitate only its /api/chat, which hobnob does not use."
            ),
            None => format!("Check the model's name, and that the base URL is right: {address}"),
        }
    }

    /// Each entry of the endpoint's listing, with the name that requests use for it.
    pub(super) async fn listing(&self) -> Result<Vec<(String, Value)>> {
        let Endpoint { quirks, url, .. } = &self.endpoint;
        let prefix = match quirks.listing {
            Listing::Names => "",
            Listing::Prefixed(prefix) => prefix,
            Listing::Catalogue => bail!("{} does not list your deployments", quirks.name),
        };
        let mut request = self.request(Method::GET, self.url("models"));
        if self.is_anthropic_api {
            request = request.query(&[("limit", 1000)]);
        }
        let listing = self.within(LISTING_TIMEOUT, self.json(request)).await??;
        // Together's listing is the bare array.
        let Some(entries) = listing["data"].as_array().or(listing.as_array()) else {
            bail!("{} does not list its models", net::display(url));
        };
        let named = entries.iter().filter_map(|entry| {
            let id = entry["id"].nonempty()?;
            Some((id.strip_prefix(prefix).unwrap_or(id).into(), entry.clone()))
        });
        Ok(named.collect())
    }

    /// The names of the models that the endpoint lists.
    pub async fn models(&self) -> Result<Vec<String>> {
        let listing = self.listing().await?;
        Ok(listing.into_iter().map(|(name, _)| name).collect())
    }
}
