//! The skills that a conversation has loaded. Compaction takes none of them from the model.

use itertools::Itertools;

use crate::protocol::Message;

#[derive(Default)]
pub struct LoadedSkills(Vec<LoadedSkill>);

struct LoadedSkill {
    name: String,
    text: String,
    /// The call whose result it is. One that the user has run has none.
    call_id: Option<String>,
    /// The position of the message that holds it, or of another result of that round.
    position: usize,
}

impl LoadedSkills {
    pub(super) fn add(&mut self, name: &str, text: &str, call_id: Option<&str>, position: usize) {
        self.0.push(LoadedSkill {
            name: name.into(),
            text: text.into(),
            call_id: call_id.map(String::from),
            position,
        });
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|skill| skill.name == name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a message is the result that loaded one.
    pub(super) fn are_in(&self, message: &Message) -> bool {
        message.call_id.is_some() && self.0.iter().any(|skill| skill.call_id == message.call_id)
    }

    /// The instructions among the first `messages`, each skill's only once.
    pub(super) fn among_first(&self, messages: usize) -> impl Iterator<Item = &str> {
        let mut latest = self.0.iter().rev().unique_by(|one| &one.name).collect_vec();
        latest.retain(|skill| skill.position < messages);
        latest.into_iter().rev().map(|skill| &*skill.text)
    }

    /// Takes out those that are not among the first `messages`.
    pub(super) fn split_off(&mut self, messages: usize) -> Self {
        let is_later = |skill: &mut LoadedSkill| skill.position >= messages;
        Self(self.0.extract_if(.., is_later).collect())
    }

    pub(super) fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }
}
