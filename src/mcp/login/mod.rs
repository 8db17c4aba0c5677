//! What to do about a remote server that refuses us: offering a login, or else naming the remedy.

mod credentials;
mod issuer;
mod machine_login;
pub mod oauth;

use anyhow::{Result, bail};
use reqwest::header::AUTHORIZATION;

use super::Wire;
use super::failure::Challenge;
use super::hub::Shared;
use crate::config::{Launch, Remote, ServerSpec};
use crate::protocol::{Hint, Problem};

/// Our access to one server.
pub struct Access<'a> {
    pub spec: &'a ServerSpec,
    pub wire: &'a Wire,
    pub shared: &'a Shared,
}

impl<'a> Access<'a> {
    /// The address to log in to. A server whose entry carries its own credentials is not offered OAuth.
    pub fn oauth_remote(&self) -> Result<&'a Remote> {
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
    pub fn remedy(&self) -> Problem {
        let mut problem: Problem = match self.oauth_remote() {
            Ok(remote) if remote.oauth.grant.is_some() => {
                "it refused the token for its client credentials. Check \"scopes\".".into()
            }
            Ok(_) => Hint::LogIn(self.spec.login_name.clone()).after("it asks for a login."),
            Err(_) => "it refused the Authorization header. Check the token.".into(),
        };
        if let Some(refusal) = &*self.wire.refusal.lock() {
            problem.cause += &format!("\nIn full, {refusal}");
        }
        problem
    }

    /// Returns whether a new connection is worth trying.
    pub async fn offer_login(&self, challenge: &Challenge) -> bool {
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
        if !reporter
            .confirm(format!("Server {name} asks for {wish}. Log in now?"))
            .await
        {
            return false;
        }
        let outcome = Box::pin(oauth::login(remote, Some(challenge), self.shared)).await;
        if let Err(error) = &outcome {
            reporter.warn(format!("The login to {name} failed: {error:#}"));
        }
        outcome.is_ok()
    }
}
