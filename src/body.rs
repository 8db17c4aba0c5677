//! A request's JSON body, held as pieces that are each serialised once.
//!
//! Every request of a conversation repeats nearly all of the one before. The model's encoder makes a
//! [`Piece`] for each message and keeps it. The sender joins the pieces' bytes, and the log stores
//! those that it has not seen, so neither of them serialises or hashes the history again.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

/// One serialised JSON value. Clones share the bytes.
#[derive(Clone, Debug)]
pub struct Piece(Arc<Serialised>);

#[derive(Debug)]
struct Serialised {
    json: Box<RawValue>,
    hash: OnceLock<[u8; 32]>,
}

impl Piece {
    pub fn new(value: &Value) -> Self {
        let json = serde_json::value::to_raw_value(value).expect("a JSON value always serialises");
        Self(Arc::new(Serialised { json, hash: OnceLock::new() }))
    }

    pub fn json(&self) -> &str {
        self.0.json.get()
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_str(self.json()).unwrap_or_default()
    }

    /// The SHA-256 of the bytes, which is computed on first use.
    pub fn hash(&self) -> [u8; 32] {
        *self.0.hash.get_or_init(|| Sha256::digest(self.json()).into())
    }
}

impl PartialEq for Piece {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.json() == other.json()
    }
}

impl Serialize for Piece {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Piece {
    /// Goes through a `Value`, because serde cannot read a `RawValue` inside a tagged enum.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self::new(&value))
    }
}

/// The value of one top-level field.
#[derive(Clone, Debug)]
pub enum Content {
    One(Piece),
    Array(Vec<Piece>),
}

impl Content {
    pub fn pieces(&self) -> &[Piece] {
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
        self.set_piece(name, (!value.is_null()).then(|| Piece::new(&value)));
    }

    pub fn set_piece(&mut self, name: &'static str, piece: Option<Piece>) {
        self.fields.extend(piece.map(|piece| (name, Content::One(piece))));
    }

    /// Adds an array unless it is empty, since APIs refuse an empty list of tools.
    pub fn set_array(&mut self, name: &'static str, pieces: Vec<Piece>) {
        if !pieces.is_empty() {
            self.fields.push((name, Content::Array(pieces)));
        }
    }

    pub fn remove(&mut self, name: &str) {
        self.fields.retain(|(field, _)| *field != name);
    }

    /// The pieces of a field, of which there are none if the field is absent.
    pub fn pieces(&self, name: &str) -> &[Piece] {
        let field = self.fields.iter().find(|(field, _)| *field == name);
        field.map_or(&[], |(_, content)| content.pieces())
    }

    pub fn has(&self, name: &str) -> bool {
        !self.pieces(name).is_empty()
    }

    pub fn fields(&self) -> &[(&'static str, Content)] {
        &self.fields
    }

    pub fn to_json(&self) -> String {
        let pieces = self.fields.iter().flat_map(|(_, content)| content.pieces());
        let room_for_names = 32 * self.fields.len();
        let length: usize = pieces.map(|piece| piece.json().len() + 1).sum();
        let mut json = String::with_capacity(length + room_for_names);
        json.push('{');
        for (index, (name, content)) in self.fields.iter().enumerate() {
            if index > 0 {
                json.push(',');
            }
            json.extend(["\"", name, "\":"]);
            match content {
                Content::One(piece) => json.push_str(piece.json()),
                Content::Array(pieces) => write_array(&mut json, pieces),
            }
        }
        json.push('}');
        json
    }
}

fn write_array(json: &mut String, pieces: &[Piece]) {
    json.push('[');
    for (index, piece) in pieces.iter().enumerate() {
        if index > 0 {
            json.push(',');
        }
        json.push_str(piece.json());
    }
    json.push(']');
}
