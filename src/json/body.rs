//! A request's JSON body, held as pieces that are each serialised once.
//!
//! Every request of a conversation repeats nearly all of the one before. The model's encoder makes a
//! piece for each message and keeps it. The sender joins the pieces' bytes, and the log stores
//! those that it has not seen, so neither of them serialises or hashes the history again.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::RawJson;

/// The value of one top-level field.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Content {
    One(RawJson),
    Array(Vec<RawJson>),
}

impl Content {
    pub fn pieces(&self) -> &[RawJson] {
        match self {
            Self::One(piece) => std::slice::from_ref(piece),
            Self::Array(pieces) => pieces,
        }
    }
}

/// A JSON object whose fields keep the order in which they were added.
#[derive(Clone, Debug, Default)]
pub struct Body {
    fields: Vec<(&'static str, Content)>,
}

impl Body {
    /// Adds a field unless it is null, since APIs refuse a null where they accept absence.
    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        let value = value.into();
        self.set_piece(name, (!value.is_null()).then(|| RawJson::new(&value)));
    }

    pub fn set_piece(&mut self, name: &'static str, piece: Option<RawJson>) {
        self.fields
            .extend(piece.map(|piece| (name, Content::One(piece))));
    }

    /// Adds an array unless it is empty, since APIs refuse an empty list of tools.
    pub fn set_array(&mut self, name: &'static str, pieces: Vec<RawJson>) {
        if !pieces.is_empty() {
            self.fields.push((name, Content::Array(pieces)));
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.fields.retain(|(field, _)| *field != name);
    }

    /// The pieces of a field, of which there are none if the field is absent.
    pub fn pieces(&self, name: &str) -> &[RawJson] {
        let field = self.fields.iter().find(|(field, _)| *field == name);
        field.map_or(&[], |(_, content)| content.pieces())
    }

    pub fn has(&self, name: &str) -> bool {
        !self.pieces(name).is_empty()
    }

    pub fn fields(&self) -> &[(&'static str, Content)] {
        &self.fields
    }

    pub fn to_json(&self) -> Vec<u8> {
        let pieces = self.fields.iter().flat_map(|(_, content)| content.pieces());
        let room_for_names = 32 * self.fields.len();
        let length: usize = pieces.map(|piece| piece.text().len() + 1).sum();
        let mut json = Vec::with_capacity(length + room_for_names);
        serde_json::to_writer(&mut json, self).expect("its pieces are JSON already");
        json
    }
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, content)| (name, content)))
    }
}
