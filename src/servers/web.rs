//! GET requests to one JSON API.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use reqwest::header::HeaderMap;
use serde_json::Value;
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
    /// Sent with every request.
    pub headers: HeaderMap,
    /// Made at the first call, so that starting the server loads no certificates.
    client: Arc<OnceLock<reqwest::Client>>,
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null where the body is not JSON.
    pub body: Value,
}

impl WebApi {
    pub fn new(url: Url) -> Self {
        Self {
            url,
            contact: None,
            headers: HeaderMap::new(),
            client: Arc::default(),
        }
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Response> {
        let url = match path {
            [] => self.url.clone(),
            _ => net::join(&self.url, path.iter().copied()),
        };
        let request = self.client()?.get(url).headers(self.headers.clone());
        let place = net::display(&self.url);
        let exchange = async {
            let response = request.query(query).send().await.map_err(|error| {
                let cause = net::root_cause(&error.without_url());
                anyhow!("Cannot reach {place}: {cause}")
            })?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let body = net::read_body(response, 8 * files::MIB).await?;
            let body = serde_json::from_slice(&body).unwrap_or_default();
            Ok(Response {
                status,
                headers,
                body,
            })
        };
        let in_time = clock::timeout(TIMEOUT, exchange).await;
        in_time.with_context(|| format!("{place} did not answer within {TIMEOUT:?}."))?
    }

    fn client(&self) -> Result<&reqwest::Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let comment = self.contact.as_deref().unwrap_or(PURPOSE);
        let agent = format!("{} ({comment}) reqwest", net::USER_AGENT);
        let client = net::client_for(&self.url).user_agent(agent).build()?;
        Ok(self.client.get_or_init(|| client))
    }
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
