//! Keeping a configured client with the authorization server at which it was first used.
//!
//! A server names its own issuer, so one that has been taken over could name any, and be sent the client's secret.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use rmcp::transport::auth::AuthorizationMetadata;

use crate::config::{Remote, Saving};
use crate::mcp::hub::Shared;
use crate::platform::files;
use crate::protocol::Hint;
use crate::text::digest;

/// One server's issuers, by the client's id.
type Issuers = BTreeMap<String, String>;

/// Where a server's [`Issuers`] are kept.
pub fn file(remote: &Remote, shared: &Shared) -> PathBuf {
    let name = format!("{}.json", digest(remote.url.as_str()));
    shared.folders.data.join("issuers").join(name)
}

/// Fails if the entry's client belongs to another issuer than this one.
pub fn check(remote: &Remote, shared: &Shared, metadata: &AuthorizationMetadata) -> Result<()> {
    let named = metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint);
    let first = bind_if_new(remote, shared, named)?;
    if first != *named {
        bail!(Hint::LogOut.after(format!(
            "it now names the authorization server {named}, but its client was first used at {first}, so nothing was sent."
        )));
    }
    Ok(())
}

/// Returns the issuer that the entry's client belongs to.
pub fn bind_if_new(remote: &Remote, shared: &Shared, issuer: &str) -> Result<String> {
    let Some(client) = &remote.oauth.client_id else {
        return Ok(issuer.into());
    };
    let path = file(remote, shared);
    if let Some(first) = files::load_json::<Issuers>(&path)?.remove(client) {
        return Ok(first);
    }
    if shared.saving == Saving::Off {
        return Ok(issuer.into());
    }
    let bind = |all: &mut Issuers| all.entry(client.clone()).or_insert(issuer.into()).clone();
    // A job may have no folder that it can write to, and needs none to log in.
    files::update_json(&path, bind).or_else(|error| {
        let warning = format!("A change of the client's issuer will go unnoticed: {error:#}");
        shared.reporter.warn(warning);
        Ok(issuer.into())
    })
}
