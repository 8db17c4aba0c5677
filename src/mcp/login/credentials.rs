//! Where OAuth tokens are kept: a private file, which is sealed where there is a system keyring. Each set belongs to one URL.

use std::path::PathBuf;

use anyhow::Result;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::seal::Sealed;
use crate::config::{Remote, Secrets};
use crate::json::Lenient;
use crate::mcp::hub::Shared;
use crate::platform::files;
use crate::text::digest;

/// The endings of the names in the keyring.
const KEY: &str = "-key";
const WHOLE_LOGIN: &str = "";

#[derive(Clone, Serialize, Deserialize)]
pub struct Login {
    pub credentials: StoredCredentials,
    /// From dynamic registration. rmcp does not keep it, and a refresh needs it.
    pub client_secret: Option<String>,
}

/// The file exists in each case, so that a server with no login never waits for a keyring.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredLogin {
    Sealed(Sealed),
    Here(Box<Login>),
    /// As 0.1.0 and 0.2.0 stored it. The next refresh seals it.
    InKeyring,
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
    fn keyring_entry(&self, ending: &str) -> keyring::Result<keyring::Entry> {
        let name = digest(self.path.as_os_str().as_encoded_bytes()) + ending;
        keyring::Entry::new("hobnob", &name)
    }

    fn delete_from_keyring(&self, ending: &str) -> keyring::Result<()> {
        match self.keyring_entry(ending)?.delete_credential() {
            Err(keyring::Error::NoEntry) => Ok(()),
            outcome => outcome,
        }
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
            Some(StoredLogin::Sealed(sealed)) => {
                let opened = self.blocking(move |vault| sealed.open(&vault.keyring_entry(KEY)?));
                serde_json::from_slice(&opened.await.unwrap_or_default()).ok()
            }
            Some(StoredLogin::InKeyring) => {
                let secret =
                    self.blocking(|vault| Ok(vault.keyring_entry(WHOLE_LOGIN)?.get_password()?));
                serde_json::from_str(&secret.await.unwrap_or_default()).ok()
            }
        };
        Ok(login.inspect(|login| self.note_secrets(login)))
    }

    async fn write(&self, login: Login) -> Result<()> {
        self.note_secrets(&login);
        self.blocking(move |vault| {
            let earlier = files::load_json(&vault.path);
            let seal = || Sealed::new(serde_json::to_vec(&login)?, &vault.keyring_entry(KEY)?);
            let stored = match seal() {
                Ok(sealed) => StoredLogin::Sealed(sealed),
                Err(_) => StoredLogin::Here(login.into()),
            };
            files::replace(&vault.path, serde_json::to_vec(&stored)?)?;
            if let Ok(Some(StoredLogin::InKeyring)) = earlier {
                let _ = vault.delete_from_keyring(WHOLE_LOGIN);
            }
            Ok(())
        })
        .await
    }

    pub async fn forget(&self) -> Result<bool> {
        self.blocking(|vault| {
            match files::load_json(&vault.path) {
                Ok(Some(StoredLogin::InKeyring)) => vault.delete_from_keyring(WHOLE_LOGIN)?,
                // A key that cannot be deleted opens nothing once the file is gone.
                Ok(Some(StoredLogin::Sealed(_))) => _ = vault.delete_from_keyring(KEY),
                _ => {}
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
        // This is another form of `clear`.
        if credentials.token_response.is_none() {
            return Ok(());
        }
        let login = Login {
            credentials,
            client_secret: self.client_secret.clone(),
        };
        self.write(login).await.map_err(store_error)
    }

    /// rmcp asks for this when the server does not name the login's issuer, as during an outage. It does not use the
    /// login then, so that is kept for when the server is back.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    /// A refresh token may work only once, so two processes must not both spend it.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let locked = self.blocking(|vault| files::lock(&vault.path.with_extension("lock")));
        let lock = locked.await.map_err(store_error)?;
        Ok(Some(CredentialRefreshGuard::new(lock)))
    }
}

#[cfg(all(test, windows))]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_token_fits_the_credential_store_and_is_not_in_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let vault = Vault {
            path: folder.path().join("login.json"),
            secrets: Secrets::default(),
            client_secret: None,
        };
        let token = json!({"access_token": "long-token".repeat(1_000), "token_type": "bearer"});
        let credentials = json!({"client_id": "c", "token_response": token});
        vault
            .save(serde_json::from_value(credentials).unwrap())
            .await
            .unwrap();
        let stored = std::fs::read_to_string(&vault.path).unwrap();
        let read = vault.load().await.unwrap();
        assert!(vault.forget().await.unwrap());
        assert_eq!(json!(read.unwrap().token_response), token);
        assert!(stored.contains("sealed") && !stored.contains("long-token"));
        assert!(vault.keyring_entry(KEY).unwrap().get_password().is_err());
    }
}
