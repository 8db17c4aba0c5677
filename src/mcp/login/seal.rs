//! Encrypting a login with a key that is in the system keyring.
//!
//! The login itself would not fit there: Windows takes 2,560 bytes, and one token of Entra ID is longer.

use anyhow::{Context, Result};
use aws_lc_rs::aead::{AES_256_GCM, Aad, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    nonce: String,
    content: String,
}

impl Sealed {
    /// Makes the key if `entry` has none yet.
    pub fn new(mut content: Vec<u8>, entry: &keyring::Entry) -> Result<Self> {
        if let Err(keyring::Error::NoEntry) = entry.get_password() {
            let mut key = [0; 32];
            aws_lc_rs::rand::fill(&mut key)?;
            entry.set_password(&BASE64.encode(key))?;
        }
        let nonce = key_in(entry)?.seal_in_place_append_tag(Aad::empty(), &mut content)?;
        Ok(Self {
            nonce: BASE64.encode(nonce.as_ref()),
            content: BASE64.encode(content),
        })
    }

    pub fn open(&self, entry: &keyring::Entry) -> Result<Vec<u8>> {
        let nonce = Nonce::try_assume_unique_for_key(&BASE64.decode(&self.nonce)?)?;
        let mut content = BASE64.decode(&self.content)?;
        let opened = key_in(entry)?.open_in_place(nonce, Aad::empty(), &mut content);
        Ok(opened.context("the keyring has another key")?.to_vec())
    }
}

fn key_in(entry: &keyring::Entry) -> Result<RandomizedNonceKey> {
    let key = BASE64.decode(entry.get_password()?)?;
    Ok(RandomizedNonceKey::new(&AES_256_GCM, &key)?)
}
