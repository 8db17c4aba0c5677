//! Consent to what a folder's files would start or contact.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::Config;
use super::definition::Definition;
use super::secrets::{MASK, Secrets, is_connection, is_secret_name};
use crate::files;
use crate::text::digest;

/// One thing to accept. Any change to it, or another folder, gives another fingerprint.
#[derive(Clone, Debug)]
pub struct Consent {
    fingerprint: String,
    /// A heading and its details, each of them one line.
    pub description: Vec<String>,
}

/// The description may differ with the reason for which a consent is needed.
impl PartialEq for Consent {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl Consent {
    fn new(folder: &Path, subject: &Value, description: Vec<String>) -> Self {
        Self {
            fingerprint: digest(json!([folder.to_string_lossy(), subject]).to_string()),
            description,
        }
    }

    pub(super) fn for_server(
        folder: &Path,
        name: &str,
        definition: &Definition,
        from_dotenv: &BTreeMap<String, String>,
    ) -> Self {
        // Turning a server off and on again does not change what it runs.
        let mut entry = Definition {
            disabled: false,
            ..definition.clone()
        }
        .to_entry();
        let subject = json!([name, entry, from_dotenv]);
        let verb = if definition.url.is_some() {
            "contacts"
        } else {
            "runs"
        };
        let mut lines = vec![format!("{name} {verb}: {}", definition.target())];
        for (kind, values) in [
            ("variable", &definition.env),
            ("header", &definition.headers),
        ] {
            lines.extend(
                values
                    .iter()
                    .map(|(name, value)| format!("{kind} {name} = {}", shown(name, value))),
            );
        }
        lines.extend(
            from_dotenv
                .iter()
                .map(|(name, value)| format!("from .env: {name} = {}", shown(name, value))),
        );
        for place in ["/oauth/clientSecret", "/oauth/privateKey"] {
            if let Some(Value::String(secret)) = entry.pointer_mut(place) {
                *secret = shown("secret", secret);
            }
        }
        let notable = [
            "cwd",
            "envFile",
            "autoApprove",
            "autoApproveUntilLocalData",
            "context",
            "roots",
            "oauth",
            "sandbox",
        ];
        lines.extend(
            notable
                .iter()
                .filter_map(|key| Some(format!("{key}: {}", entry.get(key)?))),
        );
        Self::new(folder, &subject, lines)
    }

    pub(super) fn for_variable(folder: &Path, name: &str, value: &str, effect: String) -> Self {
        Self::new(
            folder,
            &json!([name, value]),
            vec![format!(".env sets {name} = {}", shown(name, value)), effect],
        )
    }

    /// To the user's own servers starting in this folder. It holds whatever the folder's files become.
    pub fn for_folder(folder: &Path) -> Self {
        let description = format!(
            "Your own servers start in {}, where they may run its code, and its AGENTS.md and skills are used.",
            folder.display()
        );
        Self::new(folder, &json!("folder"), vec![description])
    }

    /// The same consent, with the server that cannot start without it.
    pub(super) fn needed_by(mut self, name: &str, definition: &Definition) -> Self {
        self.description.push(format!(
            "{name} needs this folder, and runs: {}",
            definition.target()
        ));
        self
    }
}

/// A reference to a variable is what the user needs to see. A literal secret is not.
fn shown(name: &str, value: &str) -> String {
    if is_connection(value) {
        let secrets = Secrets::default();
        secrets.consider(name, name, value);
        secrets.mask(value).into()
    } else if is_secret_name(name) && !value.contains(['$', '{']) {
        MASK.into()
    } else {
        value.into()
    }
}

impl Config {
    fn trust_file(&self) -> PathBuf {
        self.folders.data.join("trusted.json")
    }

    /// Those of `consents` that have not been given.
    pub fn untrusted<'a>(
        &self,
        consents: impl IntoIterator<Item = &'a Consent>,
    ) -> Result<Vec<Consent>> {
        let mut consents: Vec<Consent> = consents.into_iter().cloned().collect();
        if !consents.is_empty() {
            let given: BTreeSet<String> = files::load_json(&self.trust_file())?;
            consents.retain(|consent| !given.contains(&consent.fingerprint));
        }
        Ok(consents)
    }

    pub fn is_folder_trusted(&self) -> Result<bool> {
        let is_our_own = self.folders.working == self.folders.config;
        Ok(is_our_own
            || self
                .untrusted([&Consent::for_folder(&self.folders.working)])?
                .is_empty())
    }

    /// Everything that the working folder can be trusted with, as it stands.
    pub fn all_consents(&self) -> Result<Vec<Consent>> {
        let specs = self.configured_servers()?.into_iter();
        let mut consents: Vec<Consent> = specs.flat_map(|spec| spec.consents).collect();
        consents.extend(self.model_consents()?);
        let folder = Consent::for_folder(&self.folders.working);
        if !consents.contains(&folder) {
            consents.push(folder);
        }
        Ok(consents)
    }

    pub fn trust(&self, consents: &[Consent]) -> Result<()> {
        files::update_json(&self.trust_file(), |given: &mut BTreeSet<String>| {
            given.extend(consents.iter().map(|consent| consent.fingerprint.clone()));
        })
    }
}
