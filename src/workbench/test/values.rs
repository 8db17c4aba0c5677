//! The values that tests have saved, and that later ones use as `{{name}}`.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::{Map, Value};

use crate::json::Lenient;
use crate::text::pattern;

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{\{ *([A-Za-z0-9_-]+) *\}\}"));

/// The values that the tests of one file have saved.
#[derive(Default)]
pub struct SavedValues(pub HashMap<String, Value>);

impl SavedValues {
    fn get(&self, name: &str) -> Result<&Value> {
        let value = self.0.get(name);
        value.with_context(|| format!("No earlier test has saved {name}."))
    }

    pub fn fill_text(&self, text: &str) -> Result<String> {
        let mut filled = String::new();
        let mut copied = 0;
        for found in PLACEHOLDER.captures_iter(text) {
            let value = self.get(&found[1])?;
            filled += &text[copied..found.get_match().start()];
            filled += &value.to_plain();
            copied = found.get_match().end();
        }
        Ok(filled + &text[copied..])
    }

    /// A string that is only a placeholder becomes the value, with its type.
    pub fn fill(&self, value: &Value) -> Result<Value> {
        match value {
            Value::String(text) => match PLACEHOLDER.captures(text) {
                Some(found) if found[0] == *text => self.get(&found[1]).cloned(),
                _ => self.fill_text(text).map(Value::from),
            },
            Value::Array(items) => items.iter().map(|item| self.fill(item)).collect(),
            // The TOML reader gives a date as a table with this one key.
            Value::Object(fields) if let Some(date) = fields.get("$__toml_private_datetime") => {
                Ok(date.clone())
            }
            Value::Object(fields) => self.fill_fields(fields).map(Value::from),
            other => Ok(other.clone()),
        }
    }

    pub fn fill_fields(&self, fields: &Map<String, Value>) -> Result<Map<String, Value>> {
        let fill = |(name, value): (&String, _)| Ok((name.clone(), self.fill(value)?));
        fields.iter().map(fill).collect()
    }
}
