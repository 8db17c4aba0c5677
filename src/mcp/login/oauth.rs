//! Logging in to a remote server. rmcp does the protocol; this supplies the user and the loopback callback.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::extract::RawQuery;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{
    AuthorizationManager, AuthorizationRequest, AuthorizationSession, WWWAuthenticateParams,
};
use tokio::net::TcpListener;
use url::Url;

use super::credentials::Vault;
use super::issuer::Binding;
use super::machine_login;
use crate::config::Remote;
use crate::mcp::failure::Challenge;
use crate::mcp::hub::Shared;
use crate::net;
use crate::protocol::{Question, Reporter};

const PATIENCE: Duration = Duration::from_secs(600);

async fn manager(remote: &Remote) -> Result<AuthorizationManager> {
    Ok(if remote.oauth.allow_private_addresses {
        AuthorizationManager::new_allowing_private_addresses(remote.url.clone()).await?
    } else {
        AuthorizationManager::new(remote.url.clone()).await?
    })
}

/// A machine's new login, or else the stored one, if there is one and the server still names the issuer that gave it.
pub async fn restore(remote: &Remote, shared: &Shared) -> Result<Option<AuthorizationManager>> {
    let binding = Binding::new(remote, shared);
    if remote.oauth.grant.is_some() {
        let manager = machine_login::login(manager(remote).await?, remote, &binding)
            .await
            .context("cannot log in with its client credentials")?;
        shared.secrets.add_token(&manager.get_access_token().await?);
        return Ok(Some(manager));
    }
    let mut vault = Vault::new(remote, shared);
    let Some(login) = vault.read().await? else {
        return Ok(None);
    };
    let is_configured_client =
        remote.oauth.client_id.as_ref() == Some(&login.credentials.client_id);
    // A login of 0.2.0 has no binding, and rmcp is about to forget it if the issuer has changed.
    if is_configured_client && let Some(issuer) = &login.credentials.issuer {
        binding.bind_if_new(issuer)?;
    }
    vault.client_secret.clone_from(&login.client_secret);
    let mut manager = manager(remote).await?;
    manager.set_credential_store(vault);
    if !manager
        .initialize_from_store()
        .await
        .context("cannot use the stored login")?
    {
        return Ok(None);
    }
    // The entry may name another client by now, whose secret is not for this login's issuer.
    let configured = remote.oauth.client_secret.clone();
    if let Some(secret) = configured
        .filter(|_| is_configured_client)
        .or(login.client_secret)
    {
        let client = OAuthClientConfig::new(login.credentials.client_id, remote.url.as_str());
        manager.configure_client(client.with_client_secret(secret))?;
    }
    Ok(Some(manager))
}

pub async fn login(remote: &Remote, challenge: Option<&Challenge>, shared: &Shared) -> Result<()> {
    if !shared.reporter.is_attended() {
        bail!("a login needs a terminal, to show its address and to take the answer.");
    }
    let port = remote.oauth.callback_port.unwrap_or(0);
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let host = if remote.oauth.redirects_to_localhost {
        "localhost"
    } else {
        "127.0.0.1"
    };
    let redirect = format!("http://{host}:{}/callback", listener.local_addr()?.port());

    let challenge = challenge
        .map(|challenge| challenge.0.as_str())
        .filter(|header| !header.is_empty());
    let mut manager = manager(remote).await?;
    let metadata = manager
        .resolve_metadata_from_challenge(challenge)
        .await?
        .metadata;
    if metadata.code_challenge_methods_supported.is_none() {
        bail!("its authorization server does not declare PKCE support, which MCP requires");
    }
    net::parse_url(&metadata.authorization_endpoint).context("its authorization endpoint")?;
    Binding::new(remote, shared).check(&metadata)?;
    manager.set_metadata(metadata.clone());

    let mut vault = Vault::new(remote, shared);
    let mut request = AuthorizationRequest::new(&redirect).with_client_name("hobnob");
    request.scopes = scopes(remote, challenge, &manager, &vault).await?;
    request.client_id.clone_from(&remote.oauth.client_id);
    request
        .client_secret
        .clone_from(&remote.oauth.client_secret);
    request
        .client_metadata_url
        .clone_from(&remote.oauth.client_metadata_url);
    if needs_registration(&request, &metadata) {
        let scopes: Vec<&str> = request.scopes.iter().map(String::as_str).collect();
        let client = manager.register_client("hobnob", &redirect, &scopes).await.context(
            "cannot register as a client. Register one with the provider, and put its id under \"oauth\": {\"clientId\": ...}",
        )?;
        vault.client_secret.clone_from(&client.client_secret);
        (request.client_id, request.client_secret) = (Some(client.client_id), client.client_secret);
    }
    manager.set_credential_store(vault);

    let session = AuthorizationSession::new(manager, request)
        .await
        .map_err(|(_, error)| error)?;
    let returned = tokio::time::timeout(
        PATIENCE,
        await_redirect(listener, &session.auth_url, &shared.reporter),
    )
    .await;
    let returned = returned.context("nobody logged in within 10 minutes")??;
    if let Some(refusal) =
        query_value(&returned, "error_description").or_else(|| query_value(&returned, "error"))
    {
        check_issuer(&returned, &metadata)?;
        bail!("the authorization server refused: {refusal}");
    }
    session.handle_callback_url(&returned).await?;
    Ok(())
}

/// Forgets the tokens, and the issuer of the client. Returns whether there was either.
pub async fn logout(remote: &Remote, shared: &Shared) -> Result<bool> {
    let had_tokens = Vault::new(remote, shared).forget().await?;
    let had_issuer = Binding::new(remote, shared).forget()?;
    Ok(had_tokens || had_issuer)
}

/// rmcp checks this for a code, but not for an error, whose text could then be another server's.
fn check_issuer(redirect: &str, metadata: &AuthorizationMetadata) -> Result<()> {
    let promises_it = metadata
        .additional_fields
        .get("authorization_response_iss_parameter_supported")
        == Some(&true.into());
    let issuer = query_value(redirect, "iss");
    if (promises_it || issuer.is_some()) && issuer != metadata.issuer {
        bail!("the answer did not come from the authorization server that was asked");
    }
    Ok(())
}

fn needs_registration(request: &AuthorizationRequest, metadata: &AuthorizationMetadata) -> bool {
    let takes_documents = metadata
        .additional_fields
        .get("client_id_metadata_document_supported")
        == Some(&true.into());
    request.client_id.is_none() && !(takes_documents && request.client_metadata_url.is_some())
}

/// A step-up asks for the old scopes too, or it would trade one permission for another.
async fn scopes(
    remote: &Remote,
    challenge: Option<&str>,
    manager: &AuthorizationManager,
    vault: &Vault,
) -> Result<Vec<String>> {
    let demand = challenge.map(|header| WWWAuthenticateParams::parse(header, &remote.url));
    let mut scopes = remote.oauth.scopes.clone();
    if let Some(demand) = demand.filter(WWWAuthenticateParams::is_insufficient_scope) {
        scopes.extend(
            vault
                .read()
                .await?
                .into_iter()
                .flat_map(|login| login.credentials.granted_scopes),
        );
        scopes.extend(
            demand
                .scope
                .unwrap_or_default()
                .split_whitespace()
                .map(String::from),
        );
    }
    if scopes.is_empty() {
        scopes = manager.select_initial_scopes(&[]).await;
    }
    scopes.sort();
    scopes.dedup();
    Ok(scopes)
}

/// The redirect comes to our listener or, where the browser is on another computer, is pasted.
async fn await_redirect(listener: TcpListener, url: &str, reporter: &Reporter) -> Result<String> {
    let (found, mut redirects) = tokio::sync::mpsc::channel(1);
    let state = query_value(url, "state");
    let callback = async move |RawQuery(query): RawQuery| {
        let redirect = format!("http://127.0.0.1/callback?{}", query.unwrap_or_default());
        // Any page in the browser can send a request here, and must not be able to end the login.
        if query_value(&redirect, "state") != state {
            return "This is not the login that hobnob is waiting for.";
        }
        let _ = found.try_send(redirect);
        "You can close this tab and return to hobnob."
    };
    let serving = axum::serve(
        listener,
        axum::Router::new().route("/callback", axum::routing::get(callback)),
    );
    tokio::select! {
        Some(redirect) = redirects.recv() => Ok(redirect),
        Some(pasted) = reporter.ask(|reply| Question::Authorize { url: url.into(), reply }) => Ok(pasted),
        stopped = serving.into_future() => bail!("the callback listener stopped: {stopped:?}"),
    }
}

fn query_value(url: &str, name: &str) -> Option<String> {
    Url::parse(url)
        .ok()?
        .query_pairs()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into())
}
