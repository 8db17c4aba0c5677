//! The user's own key, which ties a reference to one value and says nothing about that value to anybody else.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::config::Saving;
use crate::platform::{self, files};
use crate::text::{hex, random_token};

const KEY_LENGTH: usize = 64;
/// A digest starts with this many digits that depend on the key alone.
const MARK_DIGITS: usize = 4;
const VALUE_DIGITS: usize = 12;

/// It is read when a reference is first met, and is made when one is first written.
#[derive(Default)]
pub struct DigestKey {
    /// Where the key belongs, until it has been read from there or written there.
    pending_file: Option<(PathBuf, Saving)>,
    bytes: Vec<u8>,
}

impl DigestKey {
    pub fn in_file(path: PathBuf, saving: Saving) -> Self {
        Self {
            pending_file: Some((path, saving)),
            bytes: Vec::new(),
        }
    }

    /// Takes the key that is in the file, or else makes one.
    pub fn require(&mut self) {
        self.load();
        if self.bytes.is_empty() {
            self.bytes = (random_token() + &random_token()).into_bytes();
        }
        self.save();
    }

    pub fn load(&mut self) {
        if let Some((path, _)) = &self.pending_file
            && let Ok(bytes) = fs::read(path)
            && bytes.len() >= KEY_LENGTH
        {
            self.bytes = bytes;
            self.pending_file = None;
        }
    }

    /// A key that cannot be written serves this run, and is tried again with each later reference.
    pub fn save(&mut self) {
        if !self.bytes.is_empty()
            && let Some((path, Saving::On)) = self.pending_file.clone()
        {
            let _ = self.write_unless_beaten(&path);
        }
    }

    fn write_unless_beaten(&mut self, path: &Path) -> Result<()> {
        let _lock = files::lock(&path.with_extension("lock"))?;
        self.load();
        if self.pending_file.is_some() {
            files::replace(path, &self.bytes)?;
            self.pending_file = None;
            platform::sync_folder(path.parent().unwrap_or(path))?;
        }
        Ok(())
    }

    pub fn digest(&self, value: &str) -> String {
        self.digits("", MARK_DIGITS) + &self.digits(value, VALUE_DIGITS)
    }

    /// Whether `digest` was made with this key, of whatever value.
    pub fn has_made(&self, digest: &str) -> bool {
        !self.bytes.is_empty() && digest.starts_with(&self.digits("", MARK_DIGITS))
    }

    fn digits(&self, value: &str, number: usize) -> String {
        let mac = Hmac::<Sha256>::new_from_slice(&self.bytes).expect("HMAC takes any key");
        hex(&mac.chain_update(value).finalize().into_bytes()[..number / 2])
    }
}

pub fn is_digest(text: &str) -> bool {
    text.len() == MARK_DIGITS + VALUE_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_who_race_to_make_the_key_agree_on_one() {
        let folder = tempfile::tempdir().unwrap();
        let digest = || {
            let mut key = DigestKey::in_file(folder.path().join("data/key"), Saving::On);
            key.require();
            key.digest("value")
        };
        let digests = std::thread::scope(|scope| {
            [(); 8]
                .map(|()| scope.spawn(digest))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!(digests.to_vec(), vec![digest(); 8]);
    }
}
