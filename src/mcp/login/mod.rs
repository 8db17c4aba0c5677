//! What a [`Server`] does when it is refused: offering a login, or else naming the remedy.
//!
//! [`oauth`] logs a person in, and keeps the tokens in [`credentials`], under a [`seal`]. [`machine_login`] needs no
//! person. Both check the [`issuer`] before they send it a client's secret. Their requests go through the [`client`],
//! which allows for the [`quirks`] of real issuers.

mod client;
mod credentials;
mod issuer;
mod machine_login;
pub mod oauth;
mod quirks;
mod seal;

use anyhow::{Result, bail};
use reqwest::header::AUTHORIZATION;

use super::failure::Challenge;
use super::{Server, ServerState};
use crate::config::{Launch, Remote};
use crate::platform::files;
use crate::protocol::{Hint, Problem};

impl Server {
    pub async fn login(&self) -> Result<()> {
        let remote = self.oauth_remote()?;
        self.connect().await;
        // Another account may be offered other things.
        self.forget();
        // A machine logs in with each connection, so connecting has shown whether it can.
        if remote.oauth.grant.is_some() {
            return self.problem().map_or(Ok(()), |problem| bail!(problem));
        }
        match self.state() {
            ServerState::NeedsLogin(asked) => oauth::login(remote, &asked.0, &self.shared).await,
            _ => oauth::login(remote, "", &self.shared).await,
        }
    }

    /// Forgets the tokens, and the issuer of the client. Returns whether there was either.
    pub async fn logout(&self) -> Result<bool> {
        let remote = self.oauth_remote()?;
        let vault = credentials::Vault::new(remote, &self.shared);
        self.forget();
        let had_tokens = vault.forget().await?;
        let had_issuer = files::remove(&issuer::file(remote, &self.shared))?;
        Ok(had_tokens || had_issuer)
    }

    /// The address to log in to. A server whose entry carries its own credentials is not offered OAuth.
    fn oauth_remote(&self) -> Result<&Remote> {
        let name = &self.spec.name;
        match &self.spec.launch {
            Ok(Launch::Remote(remote)) if !remote.headers.contains_key(AUTHORIZATION) => Ok(remote),
            Ok(Launch::Remote(_)) => {
                bail!("{name} has an Authorization header. Remove it to use OAuth.")
            }
            Ok(Launch::Stdio(_)) => bail!("{name} runs on this computer, and needs no login."),
            Err(fault) => bail!(fault.clone()),
        }
    }

    /// What the user can do about the refusal, followed by the server's own words.
    pub(super) fn remedy(&self) -> Problem {
        let mut problem: Problem = match self.oauth_remote() {
            Ok(remote) if remote.oauth.grant.is_some() => {
                "it refused the token for its client credentials. Check \"scopes\".".into()
            }
            Ok(_) => Hint::LogIn(self.spec.login_name.clone()).after("it asks for a login."),
            Err(_) => "it refused the Authorization header. Check the token.".into(),
        };
        if !self.spec.unread_keys.is_empty() {
            let keys = self.spec.unread_keys.join(", ");
            problem.cause += &format!(" hobnob does not use these keys of its entry: {keys}.");
        }
        if let Some(refusal) = &*self.wire.refusal.lock() {
            problem.cause += &format!("\nIn full, {refusal}");
        }
        problem
    }

    /// Returns whether a new connection is worth trying.
    pub(super) async fn offer_login(&self, challenge: &Challenge) -> bool {
        let Ok(remote) = self.oauth_remote() else {
            return false;
        };
        // A machine gets a new token with its next connection.
        if remote.oauth.grant.is_some() {
            return true;
        }
        let name = &self.spec.name;
        let reporter = &self.shared.reporter;
        let wish = if challenge.0.contains("insufficient_scope") {
            "more permissions"
        } else {
            "a login"
        };
        let question = format!("Server {name} asks for {wish}. Log in now?");
        if !reporter.confirm(question).await {
            return false;
        }
        let outcome = Box::pin(oauth::login(remote, &challenge.0, &self.shared)).await;
        if let Err(error) = &outcome {
            reporter.warn(format!("The login to {name} failed: {error:#}"));
        }
        outcome.is_ok()
    }
}
