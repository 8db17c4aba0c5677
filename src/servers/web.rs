//! GET requests to one JSON API.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::header::HeaderMap;
use url::Url;

use crate::net;
use crate::platform::{clock, files};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Wikimedia and GitHub both refuse requests that do not say what is calling.
const PURPOSE: &str = "an MCP server that looks things up for one person's chat";

#[derive(Clone)]
pub struct WebApi {
    pub url: Url,
    /// How the API's operator can reach the user. It goes in the User-Agent.
    pub contact: Option<String>,
    /// Made at the first call, so that starting the server loads no certificates.
    client: Arc<OnceLock<reqwest::Client>>,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl WebApi {
    pub fn new(url: Url) -> Self {
        Self {
            url,
            contact: None,
            client: Arc::default(),
        }
    }

    pub async fn get(
        &self,
        path: &[&str],
        query: &[(&str, &str)],
        headers: HeaderMap,
    ) -> Result<Response> {
        let client = match self.client.get() {
            Some(client) => client,
            None => {
                let comment = self.contact.as_deref().unwrap_or(PURPOSE);
                let agent = format!("{} ({comment}) reqwest", net::USER_AGENT);
                let client = net::client_for(&self.url).user_agent(agent).build()?;
                self.client.get_or_init(|| client)
            }
        };
        let url = if path.is_empty() {
            self.url.clone()
        } else {
            net::join(&self.url, path.iter().copied())
        };
        let request = client.get(url).query(query).headers(headers);
        clock::timeout(TIMEOUT, self.send(request))
            .await
            .with_context(|| {
                format!(
                    "{} did not answer within {TIMEOUT:?}.",
                    net::display(&self.url)
                )
            })?
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| {
            anyhow!(
                "Cannot reach {}: {}",
                net::display(&self.url),
                net::root_cause(&error.without_url())
            )
        })?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Ok(Response {
            status,
            headers,
            body: net::read_body(response, 8 * files::MIB).await?,
        })
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        net::retry_after(&self.headers)
    }

    /// Null where the body is not JSON.
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}
