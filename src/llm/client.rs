//! HTTP to one model endpoint.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::{Method, RequestBuilder, Response};
use serde_json::{Value, json};
use url::Url;

use super::error::{Error, Kind};
use crate::config::cli::Api;
use crate::config::endpoint::Endpoint;
use crate::config::providers::WindowSource;
use crate::files::MIB;
use crate::http;
use crate::text::Lenient;

#[derive(Clone)]
pub struct Client {
    pub endpoint: Endpoint,
    http: reqwest::Client,
}

impl Client {
    pub fn new(endpoint: Endpoint, stall_timeout: Duration) -> Result<Self> {
        let http = http::client_for(&endpoint.url).read_timeout(stall_timeout).build()?;
        Ok(Self { endpoint, http })
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.http.request(method, url);
        match (&self.endpoint.key, self.endpoint.api) {
            (Some(key), Api::Messages) => {
                request.header("x-api-key", key).header("anthropic-version", super::messages::VERSION)
            }
            (None, Api::Messages) => request.header("anthropic-version", super::messages::VERSION),
            (Some(key), _) => request.bearer_auth(key),
            (None, _) => request,
        }
    }

    pub fn completion_url(&self) -> Url {
        let path = match self.endpoint.api {
            Api::Chat => "chat/completions",
            Api::Responses => "responses",
            Api::Messages => "messages",
        };
        http::join(&self.endpoint.url, path.split('/'))
    }

    pub async fn post(&self, body: &Value) -> Result<Response, Error> {
        self.send(self.request(Method::POST, self.completion_url()).json(body)).await
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let (address, provider) = (http::display(&self.endpoint.url), self.endpoint.provider);
        let response = request.send().await.map_err(|error| {
            let (is_connect, is_timeout) = (error.is_connect(), error.is_timeout());
            let cause = http::root_cause(&error.without_url());
            if is_connect {
                let is_hosted = !provider.is_local && self.endpoint.url.scheme() == "https";
                let suspect = if is_hosted { "your network" } else { "that it is running" };
                Error::rejected(format!(
                    "cannot reach {address}: {cause}. Check {suspect}, and --base-url or {}.",
                    provider.url_variable
                ))
            } else if is_timeout {
                Error::rejected(format!(
                    "{address} stalled before answering. --stall-timeout sets how long to wait."
                ))
            } else {
                Error::transient(format!("the connection to {address} broke: {cause}"))
            }
        })?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = http::read_body(response, MIB).await.unwrap_or_default();
        let mut error = Error::from_response(status, &headers, &String::from_utf8_lossy(&body));
        let key = provider.key_variable.unwrap_or("a key");
        error.message += &match (&error.kind, status) {
            (Kind::Authentication, _) if self.endpoint.key.is_some() => format!("\nCheck {key}."),
            (Kind::Authentication, _) => format!("\nSet {key} in the environment or in .env."),
            (Kind::Rejected, 404) => {
                format!("\nCheck the model's name, and that the base URL is right: {address}")
            }
            (_, 300..400) => {
                "\nRedirects to another origin are not followed. Use the final URL as the base URL.".into()
            }
            _ => String::new(),
        };
        Err(error)
    }

    async fn json(&self, request: RequestBuilder) -> Result<Value> {
        let body = http::read_body(self.send(request).await?, 32 * MIB).await?;
        serde_json::from_slice(&body).context("the endpoint's answer is not JSON")
    }

    pub async fn models(&self) -> Result<Vec<String>> {
        let mut request = self.request(Method::GET, http::join(&self.endpoint.url, ["models"]));
        if self.endpoint.api == Api::Messages {
            request = request.query(&[("limit", 1000)]);
        }
        let listing = self.json(request.timeout(Duration::from_secs(20))).await?;
        if listing.get("data").is_none() {
            bail!("{} does not list its models", http::display(&self.endpoint.url));
        }
        let names = listing["data"].items().iter().filter_map(|model| model["id"].nonempty());
        // Gemini lists `models/NAME`, and takes `NAME`.
        let prefix = if self.endpoint.quirks.name == "gemini" { "models/" } else { "" };
        Ok(names.map(|name| name.strip_prefix(prefix).unwrap_or(name).to_owned()).collect())
    }

    /// The window that the server really runs `model` with, which may be far less than the model's own.
    pub async fn window(&self, source: WindowSource, model: &str) -> Option<usize> {
        let native = |path: &str| {
            let mut root = self.endpoint.url.clone();
            root.set_path(self.endpoint.url.path().trim_end_matches('/').trim_end_matches("/v1"));
            http::join(&root, path.split('/'))
        };
        let tokens = match source {
            WindowSource::None => return None,
            WindowSource::LlamaCpp => {
                let properties = self.json(self.request(Method::GET, native("props"))).await.ok()?;
                properties["default_generation_settings"]["n_ctx"].as_u64()
            }
            WindowSource::Ollama => {
                // Only a loaded model has a window. A request with no prompt loads it.
                let load = self.request(Method::POST, native("api/generate")).json(&json!({"model": model}));
                let _ = self.json(load).await;
                let running = self.json(self.request(Method::GET, native("api/ps"))).await.ok()?;
                let is_ours = |entry: &&Value| {
                    let name = entry["name"].text();
                    name.eq_ignore_ascii_case(model) || name.eq_ignore_ascii_case(&format!("{model}:latest"))
                };
                running["models"].items().iter().find(is_ours)?["context_length"].as_u64()
            }
        };
        tokens.filter(|tokens| *tokens > 0).map(|tokens| tokens as usize)
    }
}
