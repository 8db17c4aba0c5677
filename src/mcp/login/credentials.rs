//! Where OAuth tokens are kept: the system keyring, or else a private file. Each set belongs to one URL.

use std::path::PathBuf;

use anyhow::Result;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{Remote, Secrets};
use crate::json::Lenient;
use crate::mcp::hub::Shared;
use crate::platform::files;
use crate::text::digest;

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub credentials: StoredCredentials,
    /// From dynamic registration. rmcp does not keep it, and a refresh needs it.
    pub client_secret: Option<String>,
}

/// The file exists in both cases, so that a server with no login never waits for a keyring.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredLogin {
    InKeyring,
    Here(Box<Login>),
}

#[derive(Clone)]
pub struct Vault {
    path: PathBuf,
    secrets: Secrets,
    pub client_secret: Option<String>,
}

impl Vault {
    pub fn new(remote: &Remote, shared: &Shared) -> Self {
        let name = format!("{}.json", digest(remote.url.as_str()));
        Self {
            path: shared.folders.logins().join(name),
            secrets: shared.secrets.clone(),
            client_secret: None,
        }
    }

    /// Named after the file, so that each `HOBNOB_HOME` has its own.
    fn keyring_entry(&self) -> keyring::Result<keyring::Entry> {
        keyring::Entry::new("hobnob", &digest(self.path.as_os_str().as_encoded_bytes()))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let vault = self.clone();
        tokio::task::spawn_blocking(|| work(vault)).await?
    }

    pub async fn read(&self) -> Result<Option<Login>> {
        let login = match files::load_json(&self.path)? {
            None => None,
            Some(StoredLogin::Here(login)) => Some(*login),
            Some(StoredLogin::InKeyring) => {
                let secret = self.blocking(|vault| Ok(vault.keyring_entry()?.get_password()?));
                serde_json::from_str(&secret.await.unwrap_or_default()).ok()
            }
        };
        Ok(login.inspect(|login| self.note_secrets(login)))
    }

    async fn write(&self, login: Login) -> Result<()> {
        self.note_secrets(&login);
        self.blocking(move |vault| {
            let secret = serde_json::to_string(&login)?;
            let entry = vault.keyring_entry();
            let stored = match entry.and_then(|entry| entry.set_password(&secret)) {
                Ok(()) => StoredLogin::InKeyring,
                Err(_) => StoredLogin::Here(login.into()),
            };
            files::replace(&vault.path, serde_json::to_vec(&stored)?)
        })
        .await
    }

    pub async fn forget(&self) -> Result<bool> {
        self.blocking(|vault| {
            if let Ok(Some(StoredLogin::InKeyring)) = files::load_json(&vault.path) {
                match vault.keyring_entry()?.delete_credential() {
                    Ok(()) | Err(keyring::Error::NoEntry) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            files::remove(&vault.path)
        })
        .await
    }

    fn note_secrets(&self, login: &Login) {
        let tokens = json!(login.credentials.token_response);
        self.secrets.add_token(tokens["access_token"].text());
        self.secrets.add_token(tokens["refresh_token"].text());
        if let Some(secret) = &login.client_secret {
            self.secrets.add_token(secret);
        }
    }
}

fn store_error(error: anyhow::Error) -> AuthError {
    AuthError::CredentialStoreError(format!("{error:#}"))
}

#[async_trait::async_trait]
impl CredentialStore for Vault {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let login = self.read().await.map_err(store_error)?;
        Ok(login.map(|login| login.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let login = Login {
            credentials,
            client_secret: self.client_secret.clone(),
        };
        self.write(login).await.map_err(store_error)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.forget().await.map(drop).map_err(store_error)
    }

    /// A refresh token may work only once, so two processes must not both spend it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let locked = self.blocking(|vault| files::lock(&vault.path.with_extension("lock")));
        let lock = locked.await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }
}
