//! Search results on disk, one file a topic. A file is named by a digest, so no topic can become a path.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::api::Hit;
use crate::files;
use crate::text::digest;

#[derive(Clone)]
pub struct Cache(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub struct Topic {
    pub topic: String,
    pub articles: Vec<Hit>,
}

/// `Ada Lovelace` and `ada_lovelace` are one topic.
pub fn normalise(topic: &str) -> String {
    topic.to_lowercase().replace('_', " ").split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Cache {
    fn path(&self, topic: &str) -> PathBuf {
        self.0.join(format!("{}.json", digest(normalise(topic))))
    }

    pub fn store(&self, topic: &Topic) -> Result<()> {
        files::replace(&self.path(&topic.topic), serde_json::to_vec(topic)?)
    }

    pub fn load(&self, topic: &str) -> Option<Topic> {
        files::load_json(&self.path(topic)).ok()?
    }

    pub fn topics(&self) -> Vec<String> {
        let paths = std::fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        let stored = paths.filter_map(|path| files::load_json::<Option<Topic>>(&path).ok()?);
        let mut topics: Vec<String> = stored.map(|stored| stored.topic).collect();
        topics.sort();
        topics
    }
}
