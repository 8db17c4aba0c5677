//! Logging in to a remote server. rmcp does the protocol; this supplies the user and the loopback callback.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::extract::RawQuery;
use rmcp::transport::auth::{AuthorizationMetadata, OAuthClientConfig};
use rmcp::transport::{
    AuthorizationManager, AuthorizationRequest, AuthorizationSession, WWWAuthenticateParams,
};
use serde_json::json;
use tokio::net::TcpListener;
use url::Url;

use super::client::LoginClient;
use super::credentials::Vault;
use super::{issuer, machine_login, quirks};
use crate::config::{OAuth, Remote};
use crate::mcp::hub::Shared;
use crate::net;
use crate::protocol::{Question, Reporter};
use crate::text::count;

const PATIENCE: Duration = Duration::from_secs(600);

/// A machine's new login, or else the stored one, if there is one and the server still names the issuer that gave it.
pub async fn restore(remote: &Remote, shared: &Shared) -> Result<Option<AuthorizationManager>> {
    let http = LoginClient::new(remote);
    if remote.oauth.grant.is_some() {
        let manager = machine_login::login(remote, shared, http.manager().await?)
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
    // A login of 0.2.0 has no binding.
    if is_configured_client && let Some(issuer) = &login.credentials.issuer {
        issuer::bind_if_new(remote, shared, issuer)?;
    }
    vault.client_secret.clone_from(&login.client_secret);
    let mut manager = http.manager().await?;
    manager.set_credential_store(vault);
    let restored = manager.initialize_from_store().await;
    if !restored.context("cannot use the stored login")? {
        return Ok(None);
    }
    let secret = match &remote.oauth.client_secret {
        // The entry may name another client by now, whose secret is not for this login's issuer.
        Some(secret) if is_configured_client => Some(secret.clone()),
        _ => login.client_secret,
    };
    if let Some(secret) = secret {
        let client = OAuthClientConfig::new(login.credentials.client_id, remote.url.as_str());
        manager.configure_client(client.with_client_secret(secret))?;
    }
    Ok(Some(manager))
}

/// `challenge` is the server's `WWW-Authenticate` header, and is empty if it has sent none.
pub async fn login(remote: &Remote, challenge: &str, shared: &Shared) -> Result<()> {
    if !shared.reporter.is_attended() {
        bail!("a login needs a terminal, to show its address and to take the answer.");
    }
    let (listener, redirect) = listen(&remote.oauth).await?;
    let challenge = (!challenge.is_empty()).then_some(challenge);
    let http = LoginClient::new(remote);
    let mut manager = http.manager().await?;
    let resolved = manager.resolve_metadata_from_challenge(challenge).await?;
    if !resolved.source.is_discovered() {
        let obstacle = http.obstacle.lock().take();
        let cause = obstacle.unwrap_or("it publishes no OAuth metadata".into());
        bail!("cannot find its authorization server: {cause}");
    }
    let mut metadata = resolved.metadata;
    (metadata.code_challenge_methods_supported).take_if(|methods| methods.is_empty());
    if metadata.code_challenge_methods_supported.is_none() && !remote.oauth.assume_pkce {
        bail!(
            "its authorization server does not declare PKCE support, which MCP requires. If you know that it does PKCE, \
            as Entra ID and Cognito do, put \"assumePkce\": true under \"oauth\" in its entry."
        );
    }
    net::parse_url(&metadata.authorization_endpoint).context("its authorization endpoint")?;
    issuer::check(remote, shared, &metadata)?;
    manager.set_metadata(metadata.clone());

    let mut vault = Vault::new(remote, shared);
    let mut request = AuthorizationRequest::new(&redirect).with_client_name("hobnob");
    request.scopes = scopes(remote, challenge, &manager, &vault).await?;
    request.client_id = remote.oauth.client_id.clone();
    request.client_secret = remote.oauth.client_secret.clone();
    request.client_metadata_url = remote.oauth.client_metadata_url.clone();
    let has_document = request.client_metadata_url.is_some()
        && declares(&metadata, "client_id_metadata_document_supported");
    if request.client_id.is_none() && !has_document {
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
    let address = quirks::with_parameters(&session.auth_url, &remote.oauth.parameters)?;
    let waiting = await_redirect(listener, &address, &shared.reporter);
    let returned = tokio::time::timeout(PATIENCE, waiting).await;
    let returned = returned.context("nobody logged in within 10 minutes")??;
    if let Some(refusal) =
        query_value(&returned, "error_description").or_else(|| query_value(&returned, "error"))
    {
        check_issuer(&returned, &metadata)?;
        if query_value(&returned, "error").is_some_and(|code| code == "invalid_target") {
            bail!(
                "the authorization server refused the resource: {refusal}\n\
                To name none, put \"parameters\": {{\"resource\": null}} under \"oauth\" in its entry."
            );
        }
        bail!("the authorization server refused: {refusal}");
    }
    http.obstacle.lock().take();
    let token = match session.handle_callback_url(&returned).await {
        Ok(token) => json!(token),
        Err(error) if let Some(obstacle) = http.obstacle.lock().take() => {
            bail!("{error}: {obstacle}")
        }
        Err(error) => bail!(error),
    };
    if let Some(seconds) = token["expires_in"].as_u64()
        && token["refresh_token"].is_null()
    {
        shared.reporter.warn(format!(
            "This login ends in {}, since it came with no refresh token. For one, some issuers need the scope \
            offline_access, and Google needs \"parameters\": {{\"access_type\": \"offline\"}} under \"oauth\".",
            count(seconds.div_ceil(60) as usize, "minute")
        ));
    }
    Ok(())
}

/// Returns the address that the browser is to be sent back to. One that is not ours is pasted by the user.
async fn listen(oauth: &OAuth) -> Result<(TcpListener, String)> {
    let given = oauth.redirect_uri.as_deref().map(Url::parse).transpose();
    let own = given.context("\"redirectUri\"")?.filter(net::is_loopback);
    let port = own.and_then(|url| url.port()).or(oauth.callback_port);
    let port = port.unwrap_or(0);
    let listener = TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}"))?;
    let host = if oauth.redirects_to_localhost {
        "localhost"
    } else {
        "127.0.0.1"
    };
    let usual = format!("http://{host}:{}/callback", listener.local_addr()?.port());
    Ok((listener, oauth.redirect_uri.clone().unwrap_or(usual)))
}

fn declares(metadata: &AuthorizationMetadata, feature: &str) -> bool {
    metadata.additional_fields.get(feature) == Some(&true.into())
}

/// rmcp checks the issuer of a code, but not that of an error, whose text could then be another server's.
fn check_issuer(redirect: &str, metadata: &AuthorizationMetadata) -> Result<()> {
    let promises_it = declares(metadata, "authorization_response_iss_parameter_supported");
    let issuer = query_value(redirect, "iss");
    if (promises_it || issuer.is_some()) && issuer != metadata.issuer {
        bail!("the answer did not come from the authorization server that was asked");
    }
    Ok(())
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
        if let Some(login) = vault.read().await? {
            scopes.extend(login.credentials.granted_scopes);
        }
        let demanded = demand.scope.unwrap_or_default();
        scopes.extend(demanded.split_whitespace().map(String::from));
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
    let router = axum::Router::new().fallback(axum::routing::get(callback));
    let serving = axum::serve(listener, router);
    tokio::select! {
        Some(redirect) = redirects.recv() => Ok(redirect),
        Some(pasted) = reporter.ask(|reply| Question::Authorize { url: url.into(), reply }) => Ok(pasted),
        stopped = serving.into_future() => bail!("the callback listener stopped: {stopped:?}"),
    }
}

fn query_value(url: &str, name: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let (_, value) = url.query_pairs().find(|(key, _)| key == name)?;
    Some(value.into())
}
