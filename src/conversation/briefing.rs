//! What a model has been told besides the messages.
//!
//! A provider caches the start of a request, and bills a changed start at up to 25 times the price. So the system
//! prompt and the tools stay as they were first sent, and whatever changes is said in an [`Addendum`].

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::protocol::{Part, ToolSpec};

/// For each thing that can change, a digest of what the model was last told about it.
pub type Topics = BTreeMap<String, String>;

/// The front of a request, with the tools that have been added since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Briefing {
    /// A digest of the user's own choices. With other ones, the front is written again.
    pub basis: String,
    pub system: String,
    pub tools: Arc<[ToolSpec]>,
    /// How many of the tools, counted from the end, came in an addendum.
    #[serde(skip)]
    pub added_tools: usize,
    /// Whether the front leaves the servers' tools to be found.
    pub is_searching: bool,
    pub topics: Topics,
}

/// What has changed since the model was last told. It goes at the end of the latest message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addendum {
    pub text: String,
    pub tools: Vec<ToolSpec>,
    /// All of them, as they stand after this.
    pub topics: Topics,
}

impl Briefing {
    /// The tools of the front itself.
    pub fn first_tools(&self) -> &[ToolSpec] {
        &self.tools[..self.tools.len() - self.added_tools]
    }

    pub fn add(&mut self, addendum: &Addendum) {
        if !addendum.tools.is_empty() {
            self.tools = [&self.tools, &addendum.tools[..]].concat().into();
            self.added_tools += addendum.tools.len();
        }
        self.topics.clone_from(&addendum.topics);
    }
}

impl Addendum {
    pub(super) fn parts(&self) -> impl Iterator<Item = Part> {
        let text = (!self.text.is_empty()).then(|| Part::Text(format!("\n{}", self.text)));
        let tools = (!self.tools.is_empty()).then(|| Part::Tools(self.tools.clone()));
        text.into_iter().chain(tools)
    }
}
