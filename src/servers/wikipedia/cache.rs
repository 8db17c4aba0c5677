//! Search results on disk, one file a topic. A file is named by a digest, so no topic can become a path.
//!
//! While saving is off, earlier searches are still read, and new ones are kept in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::api::Hit;
use crate::config::Saving;
use crate::platform::files;
use crate::text::digest;

/// The searches made on one wiki.
#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    saving: Saving,
    /// By normalised topic.
    unsaved: Arc<Mutex<BTreeMap<String, Topic>>>,
}

/// One search, and what it found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Topic {
    pub topic: String,
    pub articles: Vec<Hit>,
}

/// `Ada Lovelace` and `ada_lovelace` are one topic.
pub fn normalise(topic: &str) -> String {
    let spaced = topic.to_lowercase().replace('_', " ");
    spaced.split_whitespace().join(" ")
}

impl Cache {
    /// The folder is made when the first search is saved.
    pub fn new(folder: PathBuf, saving: Saving) -> Self {
        Self {
            folder,
            saving,
            unsaved: Arc::default(),
        }
    }

    /// Replaces any earlier search for the topic.
    pub fn store(&self, topic: &Topic) -> Result<()> {
        if let Saving::On = self.saving {
            return files::replace(&self.path(&topic.topic), serde_json::to_vec(topic)?);
        }
        let key = normalise(&topic.topic);
        self.unsaved.lock().insert(key, topic.clone());
        Ok(())
    }

    /// The latest search for `topic`, in any spelling.
    pub fn load(&self, topic: &str) -> Option<Topic> {
        let unsaved = self.unsaved.lock().get(&normalise(topic)).cloned();
        unsaved.or_else(|| files::load_json(&self.path(topic)).ok()?)
    }

    /// Every topic once, sorted.
    pub fn topics(&self) -> Vec<String> {
        let unsaved = self.unsaved.lock();
        let paths = files::entries(&self.folder).into_iter();
        let mut topics: Vec<String> = paths
            .filter_map(|path| files::load_json::<Option<Topic>>(&path).ok()?)
            .map(|saved| saved.topic)
            .filter(|topic| !unsaved.contains_key(&normalise(topic)))
            .collect();
        topics.extend(unsaved.values().map(|search| search.topic.clone()));
        topics.sort();
        topics
    }

    fn path(&self, topic: &str) -> PathBuf {
        let name = digest(normalise(topic));
        self.folder.join(name + ".json")
    }
}
