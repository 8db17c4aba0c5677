//! Logging in with no person and no browser, by OAuth's client credentials. Its token is never stored.

use anyhow::{Context, Result, bail};
use rmcp::transport::AuthorizationManager;
use rmcp::transport::auth::{ClientCredentialsConfig, JwtSigningAlgorithm};

use super::issuer;
use crate::config::Remote;
use crate::mcp::hub::Shared;

/// Returns a manager that holds a new token.
pub async fn login(
    remote: &Remote,
    shared: &Shared,
    mut manager: AuthorizationManager,
) -> Result<AuthorizationManager> {
    let credentials = credentials(remote)?;
    let metadata = manager.resolve_metadata().await?.metadata;
    issuer::check(remote, shared, &metadata)?;
    manager.set_metadata(metadata);
    manager.validate_client_credentials_metadata(&credentials)?;
    manager.configure_client_credentials(&credentials)?;
    // rmcp's future for this is not `Send`, as a server's start has to be, so it runs on a thread of its own.
    let exchange = move || {
        tokio::runtime::Handle::current()
            .block_on(manager.exchange_client_credentials(&credentials))?;
        Ok(manager)
    };
    tokio::task::spawn_blocking(exchange).await?
}

fn credentials(remote: &Remote) -> Result<ClientCredentialsConfig> {
    let oauth = &remote.oauth;
    let client_id = oauth.client_id.clone().context("\"clientId\" is missing")?;
    let scopes = oauth.scopes.clone();
    let resource = Some(remote.url.to_string());
    let is_pem =
        |key: &str| key.contains("BEGIN PRIVATE KEY") || key.contains("BEGIN RSA PRIVATE KEY");
    Ok(match (oauth.client_secret.clone(), &oauth.private_key) {
        (Some(client_secret), None) => ClientCredentialsConfig::ClientSecret {
            client_id,
            client_secret,
            scopes,
            resource,
        },
        (None, Some(key)) if !is_pem(key) => bail!(
            "\"privateKey\" has to be a PEM key, such as \"{{file:job.pem}}\". `openssl pkey -in FILE` prints one in the right form"
        ),
        (None, Some(key)) => ClientCredentialsConfig::PrivateKeyJwt {
            client_id,
            signing_key: key.clone().into_bytes(),
            signing_algorithm: algorithm(oauth.signing_algorithm.as_deref().unwrap_or("RS256"))?,
            token_endpoint_audience: None,
            scopes,
            resource,
        },
        _ => bail!("it needs either \"clientSecret\" or \"privateKey\""),
    })
}

fn algorithm(name: &str) -> Result<JwtSigningAlgorithm> {
    Ok(match name {
        "RS256" => JwtSigningAlgorithm::RS256,
        "RS384" => JwtSigningAlgorithm::RS384,
        "RS512" => JwtSigningAlgorithm::RS512,
        "ES256" => JwtSigningAlgorithm::ES256,
        "ES384" => JwtSigningAlgorithm::ES384,
        _ => bail!("\"signingAlgorithm\" has to be RS256, RS384, RS512, ES256 or ES384"),
    })
}
