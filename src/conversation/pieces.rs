//! Storing every request whole without storing the history again each time.
//!
//! A body's fields, and the items of those that are arrays, are numbered pieces. A request stores the pieces
//! that are new, and refers to the rest by ranges of numbers.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::{Body, Content, RawJson};
use crate::text::count;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packed(pub Vec<PackedField>);

/// Each field numbers its pieces by itself, so that the messages stay one unbroken range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackedField {
    pub name: String,
    pub pieces: Pieces,
    /// The number of the first new piece, and the new pieces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub new: Option<(usize, Vec<RawJson>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Pieces {
    One(usize),
    /// Half-open ranges.
    Array(Vec<(usize, usize)>),
}

impl PackedField {
    /// Its name, and the value that `items` make.
    fn with(&self, mut items: Vec<Value>) -> (String, Value) {
        let value = match self.pieces {
            Pieces::One(_) => items.pop().unwrap_or_default(),
            Pieces::Array(_) => items.into(),
        };
        (self.name.clone(), value)
    }

    fn ranges(&self) -> Vec<(usize, usize)> {
        match &self.pieces {
            Pieces::One(number) => vec![(*number, number.saturating_add(1))],
            Pieces::Array(ranges) => ranges.clone(),
        }
    }
}

/// Numbers the pieces of one conversation's requests.
#[derive(Default)]
pub struct Packer(HashMap<String, Numbering>);

/// The numbers of one field's pieces.
#[derive(Default)]
struct Numbering {
    /// By hash. Equal items of one array each get a number of their own. Sharing one would break up the
    /// ranges, and their count would then grow with the history.
    numbers: HashMap<[u8; 32], Vec<usize>>,
    count: usize,
    latest: Packing,
}

/// The field as the latest request had it. The next usually only adds to it.
#[derive(Default)]
struct Packing {
    pieces: Vec<RawJson>,
    ranges: Vec<(usize, usize)>,
    /// How often each hash stands among the pieces.
    occurrences: HashMap<[u8; 32], usize>,
}

impl Packer {
    /// Takes note of a request that is already stored.
    pub fn restore(&mut self, packed: &Packed) {
        for PackedField { name, new, .. } in &packed.0 {
            let Some((first, pieces)) = new else { continue };
            let numbering = self.0.entry(name.clone()).or_default();
            for (number, piece) in (*first..).zip(pieces) {
                let numbers = numbering.numbers.entry(piece.hash()).or_default();
                numbers.push(number);
                numbering.count = number + 1;
            }
        }
    }

    pub fn pack(&mut self, body: &Body) -> Packed {
        let pack_field = |(name, content): &(&str, Content)| {
            let numbering = self.0.entry((*name).into()).or_default();
            numbering.pack(name, content)
        };
        Packed(body.fields().iter().map(pack_field).collect())
    }
}

impl Numbering {
    fn pack(&mut self, name: &str, content: &Content) -> PackedField {
        if !content.pieces().starts_with(&self.latest.pieces) {
            self.latest = Packing::default();
        }
        let first_new = self.count;
        let mut new = Vec::new();
        for piece in &content.pieces()[self.latest.pieces.len()..] {
            let earlier = self.latest.occurrences.entry(piece.hash()).or_default();
            let numbers = self.numbers.entry(piece.hash()).or_default();
            if *earlier == numbers.len() {
                numbers.push(self.count);
                self.count += 1;
                new.push(piece.clone());
            }
            let number = numbers[*earlier];
            *earlier += 1;
            self.latest.add(piece, number);
        }
        let pieces = match content {
            Content::One(_) => Pieces::One(self.latest.ranges[0].0),
            Content::Array(_) => Pieces::Array(self.latest.ranges.clone()),
        };
        PackedField {
            name: name.into(),
            pieces,
            new: (!new.is_empty()).then_some((first_new, new)),
        }
    }
}

impl Packing {
    fn add(&mut self, piece: &RawJson, number: usize) {
        self.pieces.push(piece.clone());
        match self.ranges.last_mut() {
            Some((_, end)) if *end == number => *end += 1,
            _ => self.ranges.push((number, number + 1)),
        }
    }
}

/// Puts stored requests together again.
#[derive(Default)]
pub struct Unpacker<'a>(BTreeMap<(&'a str, usize), &'a RawJson>);

impl<'a> Unpacker<'a> {
    pub fn add(&mut self, packed: &'a Packed) {
        for PackedField { name, new, .. } in &packed.0 {
            let Some((first, pieces)) = new else { continue };
            for (number, piece) in (*first..).zip(pieces) {
                self.0.insert((name, number), piece);
            }
        }
    }

    /// The pieces of a field that have these numbers. One that was on a damaged line is left out.
    fn range(&self, name: &'a str, start: usize, end: usize) -> impl Iterator<Item = &RawJson> {
        self.0
            .range((name, start)..(name, end.max(start)))
            .map(|(_, piece)| *piece)
    }

    pub fn is_larger_than(&self, packed: &'a Packed, max_bytes: usize) -> bool {
        let mut bytes = 0;
        let mut pieces = packed.0.iter().flat_map(|field| self.pieces_of(field));
        pieces.any(|piece| {
            bytes += piece.text().len();
            bytes > max_bytes
        })
    }

    fn pieces_of(&self, field: &'a PackedField) -> impl Iterator<Item = &RawJson> {
        let ranges = field.ranges().into_iter();
        ranges.flat_map(|(start, end)| self.range(&field.name, start, end))
    }

    /// The request with only what is new in it. Words stand for what an earlier request had.
    pub fn unpack_new(&self, packed: &'a Packed) -> Value {
        /// A shorter value takes less room than the words for it.
        const SHORT: usize = 200;
        let field = |field: &'a PackedField| {
            let first_new = field.new.as_ref().map_or(usize::MAX, |(first, _)| *first);
            let mut items = Vec::new();
            for (start, end) in field.ranges() {
                let old_end = end.min(first_new).max(start);
                let mut old = self.range(&field.name, start, old_end);
                match (old_end - start, old.next()) {
                    (1, Some(piece)) if piece.text().len() <= SHORT => items.push(piece.to_value()),
                    (0, _) => {}
                    (number, _) => {
                        let old = count(number, "item");
                        items.push(
                            format!("[{old} as in earlier requests; a full trace has all]").into(),
                        );
                    }
                }
                items.extend(self.range(&field.name, old_end, end).map(RawJson::to_value));
            }
            field.with(items)
        };
        packed.0.iter().map(field).collect()
    }

    /// The request as it was sent.
    pub fn unpack(&self, packed: &'a Packed) -> Value {
        let items = |field| self.pieces_of(field).map(RawJson::to_value).collect();
        let fields = packed.0.iter();
        fields.map(|field| field.with(items(field))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn body(model: &str, messages: &[impl AsRef<str>]) -> Body {
        let mut body = Body::default();
        body.set("model", model);
        body.set_array(
            "messages",
            messages
                .iter()
                .map(|message| RawJson::new(&message.as_ref().into()))
                .collect(),
        );
        body
    }

    #[test]
    fn a_repetitive_history_costs_the_same_each_request() {
        let mut packer = Packer::default();
        let mut size = |turns: usize| {
            let messages = ["go", "ok"].repeat(turns);
            json!(packer.pack(&body(&turns.to_string(), &messages)))
                .to_string()
                .len()
        };
        let sizes: Vec<usize> = (1..300).map(&mut size).collect();
        assert!(sizes[298] < sizes[10] + 20, "{sizes:?}");
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn every_body_comes_back_exactly(bodies in prop::collection::vec(("[ab]", prop::collection::vec("[a-d]", 0..12)), 1..8), resumed_at in 0..8_usize) {
            let bodies: Vec<Body> = bodies.iter().map(|(model, messages)| body(model, messages)).collect();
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
                prop_assert_eq!(unpacker.unpack(packed).to_string().into_bytes(), body.to_json());
            }
        }
    }
}
