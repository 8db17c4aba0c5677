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

/// The tie between one entry's client and its issuer.
pub struct Binding<'a> {
    client: Option<&'a String>,
    path: PathBuf,
    shared: &'a Shared,
}

impl<'a> Binding<'a> {
    pub fn new(remote: &'a Remote, shared: &'a Shared) -> Self {
        let name = format!("{}.json", digest(remote.url.as_str()));
        Self {
            client: remote.oauth.client_id.as_ref(),
            path: shared.folders.data.join("issuers").join(name),
            shared,
        }
    }

    /// Fails if the client belongs to another issuer than this one.
    pub fn check(&self, metadata: &AuthorizationMetadata) -> Result<()> {
        let named = metadata.issuer.as_ref().unwrap_or(&metadata.token_endpoint);
        let first = self.bind_if_new(named)?;
        if first != *named {
            bail!(Hint::LogOut.after(format!(
"it now names the authorization server {named}, but its client was first used at {first}, so nothing was sent."
)));
        }
        Ok(())
    }

    /// Returns the issuer that the client belongs to.
    pub fn bind_if_new(&self, issuer: &str) -> Result<String> {
        let Some(client) = self.client else {
            return Ok(issuer.into());
        };
        if let Some(first) = files::load_json::<Issuers>(&self.path)?.remove(client) {
            return Ok(first);
        }
        if self.shared.saving == Saving::Off {
            return Ok(issuer.into());
        }
        let bind = |all: &mut Issuers| all.entry(client.clone()).or_insert(issuer.into()).clone();
        // A job may have no folder that it can write to, and needs none to log in.
        Ok(
            files::update_json(&self.path, bind).unwrap_or_else(|error| {
                let warning =
                    format!("A change of the client's issuer will go unnoticed: {error:#}");
                self.shared.reporter.warn(warning);
                issuer.into()
            }),
        )
    }

    /// Returns whether there was anything to forget.
    pub fn forget(&self) -> Result<bool> {
        let exists = self.path.exists();
        if exists {
            std::fs::remove_file(&self.path)?;
        }
        Ok(exists)
    }
}
