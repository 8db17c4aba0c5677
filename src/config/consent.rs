//! Consent to what a folder's files would start or contact.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::secrets::{has_variable, is_connection, is_secret_name, mask_within};
use super::workspace::name_of;
use super::{Config, Definition, MASK, ProjectFile, ServerSpec};
use crate::text::digest;

/// One thing to accept. Any change to it, or another folder, gives another fingerprint.
#[derive(Clone, Debug)]
pub struct Consent {
    pub(super) fingerprint: String,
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

    /// Each consent once, with all the lines that describe it.
    pub(super) fn merged<'a>(consents: impl IntoIterator<Item = &'a Self>) -> Vec<Self> {
        let mut merged: Vec<Self> = Vec::new();
        for consent in consents {
            let Some(known) = merged.iter_mut().find(|known| *known == consent) else {
                merged.push(consent.clone());
                continue;
            };
            for line in &consent.description {
                if !known.description.contains(line) {
                    known.description.push(line.clone());
                }
            }
        }
        merged
    }

    /// To an entry as it is written, and to nothing that the folder would fill into it.
    pub fn for_entry(folder: &Path, name: &str, definition: &Definition) -> Self {
        Self::for_server(folder, name, definition, &BTreeMap::new(), &BTreeSet::new())
    }

    pub(super) fn for_server(
        folder: &Path,
        name: &str,
        definition: &Definition,
        from_dotenv: &BTreeMap<String, String>,
        header_secrets: &BTreeSet<&str>,
    ) -> Self {
        // Turning a server off and on again does not change what it runs.
        let mut enabled = definition.clone();
        enabled.disabled = false;
        let subject = json!([name, enabled.to_entry(), from_dotenv]);
        let mut lines = vec![match definition.url {
            Some(_) => format!("{name} contacts: {}", definition.target()),
            None if definition.command.is_none() => format!("{name} is turned off here."),
            None => format!("{name} runs: {}", definition.target()),
        }];
        // A value is hidden or shown by the name of its `role`.
        let mut list = |kind: &str, name: &str, role: &str, value: &str| {
            if may_be_run(name, value, definition) {
                lines.push(format!("{kind} {name} = {value}"));
            } else {
                lines.push(format!("{kind} {name} = {}", shown(role, value)));
            }
        };
        for (name, value) in &definition.env {
            list("variable", name, name, value);
        }
        for (name, value) in &definition.headers {
            list("header", name, name, value);
        }
        for (name, value) in from_dotenv {
            let is_secret = header_secrets.contains(name.as_str());
            let role = if is_secret { "secret" } else { name };
            list("from .env:", name, role, value);
        }
        let mut entry = enabled.to_short_entry();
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
            "includeTools",
            "excludeTools",
        ];
        for key in notable {
            lines.extend(entry.get(key).map(|value| format!("{key}: {value}")));
        }
        Self::new(folder, &subject, lines)
    }

    pub(super) fn for_variable(folder: &Path, name: &str, value: &str, effect: &str) -> Self {
        let heading = format!(".env sets {name} = {}", shown(name, value));
        Self::new(folder, &json!([name, value]), vec![heading, effect.into()])
    }

    pub(super) fn for_agents_model(folder: &Path, agent: &str, model: &str) -> Self {
        let heading = format!("The agent {agent} sends what it reads to the model {model}");
        Self::new(folder, &json!(["agent", agent, model]), vec![heading])
    }

    /// To a credential of the folder's going into one of the user's own entries.
    pub(super) fn for_credential(folder: &Path, server: &str, name: &str, value: &str) -> Self {
        let subject = json!(["credential", server, name, value]);
        let shown = shown(name, value);
        let heading = format!("{server} would get this from the folder: {name} = {shown}");
        Self::new(folder, &subject, vec![heading])
    }

    /// To the user's own servers starting in this folder. It holds whatever the folder's files become.
    pub fn for_folder(folder: &Path) -> Self {
        let description = format!(
            "Your own servers start in {}, where they may run its code, and its rules, skills, agents and prompts are used.",
            folder.display()
        );
        Self::new(folder, &json!("folder"), vec![description])
    }

    /// The same consent, without the secrets that the user wrote into `definition`. Never for a stranger's entry,
    /// which could hide its command that way.
    pub fn masking_secrets_of(mut self, definition: &Definition) -> Self {
        let secrets = definition.written_secrets();
        for line in &mut self.description {
            *line = secrets.mask(line).into();
        }
        self
    }

    /// The same consent, with the server that cannot start without it.
    pub(super) fn needed_by(mut self, name: &str, definition: &Definition) -> Self {
        let target = definition.target();
        let line = format!("{name} needs this folder, and runs: {target}");
        self.description.push(line);
        self
    }
}

/// A reference to a variable is what the user needs to see. A literal secret is not.
fn shown(name: &str, value: &str) -> String {
    if is_connection(value) {
        mask_within(name, value)
    } else if is_secret_name(name) && !has_variable(value) {
        MASK.into()
    } else {
        value.into()
    }
}

/// Whether a variable goes into the command line as anything but a token, so that its name must not hide it.
fn may_be_run(name: &str, value: &str, definition: &Definition) -> bool {
    let is_token =
        !value.starts_with('-') && !value.contains([' ', '\t', '\n', '(', ';', '|', '`']);
    if is_token && is_connection(value) {
        return false;
    }
    let words: Vec<&String> = definition.command.iter().chain(&definition.args).collect();
    words.iter().enumerate().any(|(index, word)| {
        // `${input:api-key}` is the variable `API_KEY`.
        let is_there = word.contains(name) || word.to_uppercase().replace('-', "_").contains(name);
        let follows_label = index > 0 && is_secret_name(words[index - 1]);
        let is_bare = word.starts_with(['$', '{']) && !follows_label;
        is_there && word.contains(['$', '{']) && (!is_token || is_bare)
    })
}

impl Config {
    /// Everything that the working folder can be trusted with, as it stands.
    pub fn all_consents(&self) -> Result<Vec<Consent>> {
        let specs = self.configured_servers()?;
        let others = [self.model_consents()?, self.folder_consents(&specs)].concat();
        let of_servers = specs.iter().flat_map(|spec| &spec.consents);
        let of_agents = self.consents_of_agents();
        Ok(Consent::merged(of_servers.chain(&others).chain(&of_agents)))
    }

    /// The consent to the working folder, and to each above it that has files to use, with what they are today.
    pub fn folder_consents(&self, specs: &[ServerSpec]) -> Vec<Consent> {
        let mut own = Consent::for_folder(&self.folders.working);
        let moved = specs.iter().filter(|spec| spec.starts_privately());
        let lines = moved.map(|spec| format!("{} would start here", spec.name));
        own.description.extend(lines);
        let mut consents = vec![own];
        for (folder, name) in self.awaiting_trust() {
            let mut consent = Consent::for_folder(&folder);
            consent.description.push(name);
            consents.push(consent);
        }
        Consent::merged(&consents)
    }

    /// The project's rules, skills, agents and prompts that are not used until their folder is trusted.
    pub fn files_awaiting_trust(&self) -> Vec<String> {
        let files = self.awaiting_trust().into_iter();
        files.map(|(_, name)| name).collect()
    }

    fn awaiting_trust(&self) -> Vec<(PathBuf, String)> {
        let mut files = self.prompt_files().awaiting_trust;
        files.extend(self.prompts_awaiting_trust());
        files.extend(self.agents().awaiting_trust.clone());
        let by_path = |file: ProjectFile| (file.folder, file.path.display().to_string());
        let mut named = Vec::from_iter(files.into_iter().map(by_path));
        for skill in &self.local_skills().awaiting_trust {
            let name = format!("the skill {}", name_of(&skill.path));
            named.push((skill.folder.clone(), name));
        }
        named
    }
}
