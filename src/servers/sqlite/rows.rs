//! A statement's rows as JSON of a bounded size.
//!
//! A whole result is an array of objects. One that was cut is an object that says so and holds the array, so
//! that it is still JSON and cannot be taken for the whole.

use std::collections::HashSet;

use rusqlite::types::ValueRef;
use rusqlite::{Result, Row, Statement};
use serde_json::Value;

use crate::text::{byte_size, count, prefix, shorten};

const MAX_ROWS: usize = 1_000;
const MAX_OUTPUT: usize = 1_000_000;
const MAX_VALUE: usize = 100_000;
/// Even a row that is over the limit keeps its short values, which say what row it is.
const MIN_VALUE: usize = 100;
/// A column with no alias is named by its whole expression.
const MAX_NAME: usize = 1_000;

/// As many rows as fit.
#[derive(Default)]
pub struct Rows {
    /// Whether the statement only reads.
    pub is_query: bool,
    /// One JSON object each.
    lines: Vec<String>,
    bytes: usize,
    has_more: bool,
    cut_values: usize,
}

impl Rows {
    /// Runs the statement, whose result has these `columns`.
    pub fn collect(
        statement: &mut Statement,
        columns: &[String],
        parameters: &[String],
    ) -> Result<Self> {
        let keys = keys(columns);
        let mut rows = Self {
            is_query: statement.readonly(),
            ..Self::default()
        };
        let mut source = statement.query(rusqlite::params_from_iter(parameters))?;
        while let Some(row) = source.next()? {
            rows.has_more = rows.has_more || !rows.add(&keys, row)?;
            // A write with RETURNING is run to its end, where it may still fail.
            if rows.has_more && rows.is_query {
                break;
            }
        }
        Ok(rows)
    }

    /// Returns whether there was room for the row.
    fn add(&mut self, keys: &[String], row: &Row) -> Result<bool> {
        if self.lines.len() == MAX_ROWS {
            return Ok(false);
        }
        let (json, cut_values) = encode_row(keys, row)?;
        // The first row is always given, or no OFFSET could reach a large one.
        if !self.lines.is_empty() && self.bytes + json.len() > MAX_OUTPUT {
            return Ok(false);
        }
        self.bytes += json.len();
        self.cut_values += cut_values;
        self.lines.push(json);
        Ok(true)
    }

    /// Whether a row, or a part of a value, was left out.
    pub fn is_cut(&self) -> bool {
        self.has_more || self.cut_values > 0
    }

    /// The rows alone.
    pub fn array(&self) -> String {
        format!("[{}]", self.lines.join(",\n"))
    }

    /// The rows, after what was cut and what was changed. Those come first for a reader who sees only the start.
    pub fn object(&self, changes: Option<&str>) -> String {
        let mut fields = Vec::new();
        if let Some(changes) = changes {
            fields.push(format!("\"changes\":{}", Value::from(changes)));
        }
        if self.is_cut() {
            fields.push(format!("\"cut\":{}", Value::from(self.describe_cut())));
        }
        fields.push(format!("\"rows\":{}", self.array()));
        format!("{{{}}}", fields.join(",\n"))
    }

    fn describe_cut(&self) -> String {
        let mut sentences = Vec::new();
        if self.has_more {
            let rows = count(self.lines.len(), "row");
            sentences.push(format!(
                "The result is cut to its first {rows}. SELECT the rest with LIMIT and OFFSET."
            ));
        }
        if self.cut_values > 0 {
            let values = count(self.cut_values, "long value");
            sentences.push(format!(
                "The result has {values} cut short. SELECT the rest with substr()."
            ));
        }
        sentences.join(" ")
    }
}

/// The columns' names as JSON strings. A join often has two of one name, and an object can hold only one.
fn keys(columns: &[String]) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut keys = Vec::new();
    for (index, column) in columns.iter().enumerate() {
        let mut name = shorten(column, MAX_NAME).into_owned();
        while !taken.insert(name.clone()) {
            name = format!("{name}:{}", index + 1);
        }
        keys.push(Value::from(name).to_string());
    }
    keys
}

/// A row as a JSON object, with the number of its values that were cut.
fn encode_row(keys: &[String], row: &Row) -> Result<(String, usize)> {
    let mut json = String::from("{");
    let mut cut_values = 0;
    for (index, key) in keys.iter().enumerate() {
        let value = match row.get_ref(index)? {
            ValueRef::Null => Value::Null,
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) if number.is_finite() => number.into(),
            ValueRef::Real(number) => number.to_string().into(),
            ValueRef::Blob(bytes) => format!("[blob of {}]", byte_size(bytes.len())).into(),
            ValueRef::Text(bytes) => {
                let room = MAX_OUTPUT.saturating_sub(json.len());
                match start_that_fits(bytes, room) {
                    None => String::from_utf8_lossy(bytes).into(),
                    Some(start) => {
                        cut_values += 1;
                        format!("{start}… [cut: the whole is {}]", byte_size(bytes.len())).into()
                    }
                }
            }
        };
        let separator = if index == 0 { "" } else { "," };
        json += &format!("{separator}{key}:{value}");
    }
    Ok((json + "}", cut_values))
}

/// The start of a text that is too long for one value, or for `room` bytes of JSON. `None` if it all fits.
fn start_that_fits(bytes: &[u8], room: usize) -> Option<String> {
    if bytes.len() <= MIN_VALUE {
        return None;
    }
    let limit = room.clamp(MIN_VALUE, MAX_VALUE);
    // Decoding a little more than the limit keeps a character that lies across it from looking damaged.
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(limit + char::MAX.len_utf8())]);
    let mut start = if bytes.len() > limit {
        prefix(&text, limit)
    } else {
        &text
    };
    // JSON's escapes can make a text six times as long.
    while start.len() > MIN_VALUE && Value::from(start).to_string().len() > room {
        start = prefix(start, start.len() / 2);
    }
    (start.len() < text.len()).then(|| start.into())
}
