//! What a server offered when it last ran, so that a model can be asked while the server starts.
//!
//! It is only for telling the model. Each call waits for its server, and goes by what that offers then.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Launch, Saving};
use crate::json::Lenient;
use crate::mcp::results::ServerInfo;
use crate::mcp::{Offer, Prompt, Resource, ServedSkill, Server, ToolDefinition};
use crate::platform;
use crate::text::digest;

/// A run that ends before a server has started learns nothing of it. So an older memory is not used.
const MAX_AGE: Duration = Duration::from_hours(24);

#[derive(Serialize, Deserialize)]
struct StoredOffer {
    /// A digest of the circumstances in which it holds.
    stamp: String,
    info: ServerInfo,
    tools: Vec<Value>,
    resources: Vec<Resource>,
    prompts: Vec<Prompt>,
    skills: Vec<Value>,
}

impl Server {
    /// What it offered last time, unless that is old or something has changed that could change it.
    pub(in crate::mcp) fn recall(&self) -> Option<Offer> {
        if age_of(&self.catalog_file())? > MAX_AGE {
            return None;
        }
        let stored = self.stored()?;
        let tools = stored.tools.into_iter().flat_map(ToolDefinition::read);
        let skills = stored.skills.iter().flat_map(ServedSkill::read);
        (stored.stamp == self.stamp()).then(|| Offer {
            is_remembered: true,
            info: stored.info,
            tools: tools.map(Arc::new).collect(),
            resources: stored.resources,
            prompts: stored.prompts,
            skills: skills.map(Arc::new).collect(),
            ..Offer::default()
        })
    }

    /// Keeps the offer with which it has just started. A failure costs only a wait, and so is not reported.
    pub(in crate::mcp) fn remember(&self, offer: &Offer) {
        let known = self.offer();
        let is_same =
            known.is_remembered && known.info == offer.info && known.has_same_lists(offer);
        if is_same && age_of(&self.catalog_file()).is_some_and(|age| age < MAX_AGE / 4) {
            return;
        }
        self.forget();
        // A bundled server starts at once, and one with a context is waited for in any case.
        let is_of_use = !self.spec.is_bundled() && self.spec.definition.context.is_empty();
        if is_of_use && self.shared.saving == Saving::On && !offer.info.has_private_instructions() {
            let _ = self.store(offer);
        }
    }

    pub(in crate::mcp) fn forget(&self) {
        let _ = std::fs::remove_file(self.catalog_file());
    }

    /// Has the next start waited for, and keeps the names of its tools.
    pub(in crate::mcp) fn outdate(&self) {
        let file = File::options().write(true).open(self.catalog_file());
        let _ = file.and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH));
    }

    /// The names of the tools that it had when it last ran, however long ago.
    pub(in crate::mcp) fn former_tools(&self) -> Vec<String> {
        let mut tools = self.offer().definitions().cloned().collect_vec();
        if tools.is_empty() {
            tools.extend(self.stored().into_iter().flat_map(|stored| stored.tools));
        }
        tools
            .iter()
            .map(|tool| tool["name"].text().into())
            .collect()
    }

    fn stored(&self) -> Option<StoredOffer> {
        serde_json::from_slice(&std::fs::read(self.catalog_file()).ok()?).ok()
    }

    fn store(&self, offer: &Offer) -> Result<()> {
        let text = serde_json::to_string(&StoredOffer {
            stamp: self.stamp(),
            info: offer.info.clone(),
            tools: offer.definitions().cloned().collect(),
            resources: offer.resources.clone(),
            prompts: offer.prompts.clone(),
            skills: offer
                .skills
                .iter()
                .map(|skill| skill.listed.clone())
                .collect(),
        })?;
        if self.shared.secrets.are_in(&text) {
            return Ok(());
        }
        let file = self.catalog_file();
        let folder = file.parent().context("it has no folder")?;
        platform::create_private_folder(folder)?;
        // A file that a loss of power has torn is only passed over, so it is not synced.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(text.as_bytes())?;
        draft.persist(&file)?;
        Ok(())
    }

    fn catalog_file(&self) -> PathBuf {
        let name = digest(json!([self.name(), self.spec.identity]).to_string());
        self.shared.folders.cache.join("catalogs").join(name)
    }

    /// The entry, the account that its credentials name, where its command leads, and when its files last changed.
    fn stamp(&self) -> String {
        let Ok(launch) = &self.spec.launch else {
            return String::new();
        };
        let mut facts = json!([self.spec.definition.to_entry(), launch.given_values()]).to_string();
        if let Launch::Stdio(program) = launch {
            let changed = |path: PathBuf| {
                let metadata = path.metadata().ok().filter(|one| one.is_file())?;
                Some((metadata.modified().ok()?, metadata.len()))
            };
            let changes = program.named_files().map(changed).collect_vec();
            facts += &format!(
                "{changes:?}{:?}{:?}",
                program.surroundings(),
                program.folder
            );
        }
        // A plain digest would let a password be guessed.
        digest(self.shared.secrets.conceal(&facts).unwrap_or(facts))
    }
}

fn age_of(file: &Path) -> Option<Duration> {
    file.metadata().ok()?.modified().ok()?.elapsed().ok()
}
