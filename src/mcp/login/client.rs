//! The HTTP requests of a login. rmcp's own client sends no User-Agent and none of the entry's headers, and it takes
//! even loopback through a proxy.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{AUTHORIZATION, CONTENT_LENGTH};
use reqwest::redirect::Policy;
use reqwest::{Client, Request, RequestBuilder, StatusCode};
use rmcp::transport::auth::{
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use rmcp::transport::{AuthorizationManager, OAuthAddressPolicy};
use url::{Origin, Url};

use super::quirks;
use crate::config::Remote;
use crate::mcp::transport::moved;
use crate::net;
use crate::platform::files::MIB;

const TIMEOUT: Duration = Duration::from_secs(30);

type IssuerAnswer = http::Response<Vec<u8>>;

/// Makes the requests for one server's login.
pub struct LoginClient {
    remote: Remote,
    /// The addresses that a server may send us to.
    policy: OAuthAddressPolicy,
    clients: Mutex<HashMap<Origin, Client>>,
    /// The latest answer that may be why a login cannot be found. rmcp passes over these in silence.
    pub obstacle: Mutex<Option<String>>,
}

impl LoginClient {
    pub fn new(remote: &Remote) -> Arc<Self> {
        let mut policy = OAuthAddressPolicy::new(&remote.url);
        if remote.oauth.allow_private_addresses {
            policy = policy.allowing_private_addresses();
        }
        Arc::new(Self {
            remote: remote.clone(),
            policy,
            clients: Mutex::default(),
            obstacle: Mutex::default(),
        })
    }

    pub async fn manager(self: &Arc<Self>) -> Result<AuthorizationManager> {
        let url = self.remote.url.clone();
        let manager =
            AuthorizationManager::new_with_oauth_http_client(url.clone(), self.clone()).await?;
        // rmcp goes to an issuer that is named by a private IP address only with a client of its own.
        if self.remote.oauth.allow_private_addresses && !net::is_loopback(&url) {
            let found = manager.resolve_metadata().await;
            if !found.is_ok_and(|found| found.source.is_discovered()) {
                return Ok(AuthorizationManager::new_allowing_private_addresses(url).await?);
            }
        }
        Ok(manager)
    }

    fn client_for(&self, url: &Url) -> reqwest::Result<Client> {
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&url.origin()) {
            return Ok(client.clone());
        }
        let builder = if url.origin() == self.remote.url.origin() {
            let mut headers = self.remote.headers.clone();
            headers.remove(AUTHORIZATION);
            net::client_with_session(url, headers)
        } else {
            let resolver = GuardedResolver {
                host: url.host_str().unwrap_or_default().into(),
                policy: self.policy,
            };
            let builder = net::client_for(url).redirect(Policy::none());
            builder.dns_resolver(resolver)
        };
        let client = builder.timeout(TIMEOUT).build()?;
        clients.insert(url.origin(), client.clone());
        Ok(client)
    }

    async fn send(
        &self,
        request: http::Request<Vec<u8>>,
        redirects: OAuthHttpRedirectPolicy,
    ) -> Result<IssuerAnswer> {
        let request = Request::try_from(request)?;
        let url = request.url().clone();
        let place = net::display(&url);
        ensure!(
            self.policy.allows_url(&url),
            "{place} is not a public address. {ALLOWING}"
        );
        let client = self.client_for(&url)?;
        let sent = match redirects {
            OAuthHttpRedirectPolicy::Follow => {
                moved::send(&client, RequestBuilder::from_parts(client.clone(), request)).await
            }
            _ => client.execute(request).await,
        };
        let unreached = |error| anyhow!("cannot reach {place}: {}", net::root_cause(&error));
        let response = sent.map_err(unreached)?;
        let (status, mut headers) = (response.status(), response.headers().clone());
        if status == StatusCode::FORBIDDEN || status.is_server_error() {
            *self.obstacle.lock() = Some(format!("{place} answered HTTP {status}"));
        }
        // The body may yet be mended.
        headers.remove(CONTENT_LENGTH);
        let mut answer = IssuerAnswer::new(net::read_body(response, MIB).await?);
        (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
        Ok(answer)
    }

    async fn ask_for_token(&self, mut request: http::Request<Vec<u8>>) -> Result<IssuerAnswer> {
        let stop = OAuthHttpRedirectPolicy::Stop;
        quirks::set_resource(request.body_mut(), &self.remote.oauth.parameters);
        let is_renewal = quirks::renews_login(&request);
        let mut answer = self.send(request.clone(), stop).await?;
        if quirks::refuses_client(&answer)
            && let Some(request) = quirks::with_secret_in_form(request)
        {
            let second = self.send(request, stop).await?;
            if second.status().is_success() {
                answer = second;
            }
        }
        let mended = quirks::mend_token(&mut answer);
        if is_renewal && quirks::is_refusal(&answer) {
            return Ok(quirks::end_of_login());
        }
        mended.map(|()| answer)
    }
}

const ALLOWING: &str =
    "If it is on your own network, put \"allowPrivateAddresses\": true under \"oauth\".";

impl OAuthHttpClient for LoginClient {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let answer = if quirks::asks_for_token(&asked.request) {
                self.ask_for_token(asked.request).await
            } else {
                self.send(asked.request, asked.redirect_policy).await
            };
            if let Err(error) = &answer {
                *self.obstacle.lock() = Some(error.to_string());
            }
            Ok(answer?)
        })
    }
}

/// Gives only those addresses of `host` that the policy allows. Any other name that it is asked for is a proxy's.
struct GuardedResolver {
    host: String,
    policy: OAuthAddressPolicy,
}

impl Resolve for GuardedResolver {
    fn resolve(&self, name: Name) -> Resolving {
        let is_proxy = !name.as_str().eq_ignore_ascii_case(&self.host);
        let policy = self.policy;
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let allowed = found.filter(|one| is_proxy || policy.allows_resolved_ip(one.ip()));
            let allowed = Vec::from_iter(allowed);
            if allowed.is_empty() {
                return Err(format!("it has no public address. {ALLOWING}").into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_public_server_cannot_send_a_login_to_this_computer() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        let client = LoginClient::new(&Remote {
            url: "https://example.org/mcp".parse().unwrap(),
            kind: None,
            headers: Default::default(),
            oauth: Default::default(),
        });
        for host in ["127.0.0.1", "localhost"] {
            let request = http::Request::get(format!("http://{host}:{port}/token"));
            let request = request.body(Vec::new()).unwrap();
            let answer = client.send(request, OAuthHttpRedirectPolicy::Follow).await;
            let error = answer.unwrap_err().to_string();
            assert!(error.contains("public address"), "{error}");
        }
        assert!(listener.accept().is_err());
    }
}
