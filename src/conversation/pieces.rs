//! Storing every request whole without storing the history again each time.
//!
//! A body's fields, and the items of those that are arrays, are numbered pieces. A request stores the pieces
//! that are new, and refers to the rest by ranges of numbers.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packed(pub Vec<Field>);

/// Each field numbers its pieces by itself, so that the messages stay one unbroken range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub pieces: Pieces,
    /// The number of the first new piece, and the new pieces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<(usize, Vec<Value>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Pieces {
    One(usize),
    /// Half-open ranges.
    Array(Vec<(usize, usize)>),
}

#[derive(Default)]
pub struct Packer(HashMap<String, Numbering>);

#[derive(Default)]
struct Numbering {
    /// Equal items of one array each get a number of their own. Sharing one would break up the ranges, and
    /// their count would then grow with the history.
    numbers: HashMap<[u8; 32], Vec<usize>>,
    count: usize,
}

fn key(piece: &Value) -> [u8; 32] {
    Sha256::digest(serde_json::to_vec(piece).unwrap_or_default()).into()
}

impl Packer {
    /// Takes note of a request that is already stored.
    pub fn restore(&mut self, packed: &Packed) {
        for Field { name, new, .. } in &packed.0 {
            let Some((first, pieces)) = new else { continue };
            let numbering = self.0.entry(name.clone()).or_default();
            for (number, piece) in (*first..).zip(pieces) {
                numbering.numbers.entry(key(piece)).or_default().push(number);
                numbering.count = number + 1;
            }
        }
    }

    pub fn pack(&mut self, body: &Value) -> Packed {
        let fields = body.as_object().into_iter().flatten();
        Packed(
            fields.map(|(name, value)| self.0.entry(name.clone()).or_default().pack(name, value)).collect(),
        )
    }
}

impl Numbering {
    fn pack(&mut self, name: &str, value: &Value) -> Field {
        let (first, mut new) = (self.count, Vec::new());
        let mut occurrences: HashMap<[u8; 32], usize> = HashMap::new();
        let mut number = |piece: &Value| {
            let key = key(piece);
            let occurrence = *occurrences.entry(key).and_modify(|seen| *seen += 1).or_default();
            let numbers = self.numbers.entry(key).or_default();
            if occurrence == numbers.len() {
                numbers.push(first + new.len());
                new.push(piece.clone());
            }
            numbers[occurrence]
        };
        let pieces = match value.as_array() {
            None => Pieces::One(number(value)),
            Some(items) => {
                let numbers: Vec<usize> = items.iter().map(number).collect();
                Pieces::Array(
                    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[0] + run.len())).collect(),
                )
            }
        };
        self.count += new.len();
        Field { name: name.into(), pieces, new: (!new.is_empty()).then_some((first, new)) }
    }
}

#[derive(Default)]
pub struct Unpacker<'a>(BTreeMap<(&'a str, usize), &'a Value>);

impl<'a> Unpacker<'a> {
    pub fn add(&mut self, packed: &'a Packed) {
        for Field { name, new, .. } in &packed.0 {
            let numbered = new.iter().flat_map(|(first, pieces)| (*first..).zip(pieces));
            self.0.extend(numbered.map(|(number, piece)| ((name.as_str(), number), piece)));
        }
    }

    /// A piece that was on a damaged line is left out.
    pub fn unpack(&self, packed: &'a Packed) -> Value {
        let field = |Field { name, pieces, .. }: &'a Field| {
            let range = |start, end: usize| {
                self.0.range((&**name, start)..(&**name, end.max(start))).map(|(_, piece)| (*piece).clone())
            };
            let value = match pieces {
                Pieces::One(number) => range(*number, number.saturating_add(1)).next().unwrap_or_default(),
                Pieces::Array(ranges) => ranges.iter().flat_map(|&(start, end)| range(start, end)).collect(),
            };
            (name.clone(), value)
        };
        packed.0.iter().map(field).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_repetitive_history_costs_the_same_each_request() {
        let mut packer = Packer::default();
        let mut size = |turns: usize| {
            let messages = ["go", "ok"].repeat(turns);
            let body = json!({"system": turns, "messages": messages});
            json!(packer.pack(&body)).to_string().len()
        };
        let sizes: Vec<usize> = (1..300).map(&mut size).collect();
        assert!(sizes[298] < sizes[10] + 20, "{sizes:?}");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn every_body_comes_back_exactly(bodies in prop::collection::vec(("[ab]", prop::collection::vec("[a-d]", 0..12)), 1..8), resumed_at in 0..8_usize) {
            let bodies: Vec<Value> = bodies.iter().map(|(model, messages)| json!({"model": model, "messages": messages})).collect();
            let (mut packer, mut stored) = (Packer::default(), Vec::new());
            for (index, body) in bodies.iter().enumerate() {
                if index == resumed_at {
                    packer = Packer::default();
                    stored.iter().for_each(|packed| packer.restore(packed));
                }
                stored.push(packer.pack(body));
            }
            let mut unpacker = Unpacker::default();
            for (packed, body) in stored.iter().zip(&bodies) {
                unpacker.add(packed);
                prop_assert_eq!(unpacker.unpack(packed).to_string(), body.to_string());
            }
        }
    }
}
