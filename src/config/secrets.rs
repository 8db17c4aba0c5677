//! The keys and tokens that we know of, so that they can be kept out of files and messages.

use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use serde_json::Value;

pub const MASK: &str = "[masked]";
/// Shorter values are placeholders such as `ollama`, and masking them would garble ordinary text.
const MIN_LENGTH: usize = 8;

/// Clones share one list, because OAuth tokens arrive while the program runs.
#[derive(Clone, Debug, Default)]
pub struct Secrets(Arc<RwLock<Vec<String>>>);

pub fn is_secret_name(name: &str) -> bool {
    let endings =
        ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIALS", "AUTH", "AUTHORIZATION", "COOKIE"];
    let name = name.to_uppercase();
    name.split(['_', '-', '.'])
        .any(|word| matches!(word, "PASS" | "PAT") || endings.iter().any(|end| word.ends_with(end)))
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        let secret =
            ["Bearer ", "Basic "].iter().find_map(|scheme| secret.strip_prefix(scheme)).unwrap_or(secret);
        if secret.len() < MIN_LENGTH {
            return;
        }
        // A tool's result is often JSON inside a string, where the secret stands escaped.
        let escaped = json_escaped(secret);
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for form in [secret.to_owned(), escaped] {
            if !known.contains(&form) {
                known.push(form);
            }
        }
        known.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASK).into() } else { text }
        })
    }

    /// Masks inside the strings of serialised JSON, so that it stays JSON.
    pub fn mask_json(&self, json: String) -> String {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let holds_secret = known.iter().any(|secret| json.contains(&json_escaped(secret)));
        drop(known);
        match holds_secret.then(|| serde_json::from_str(&json)) {
            Some(Ok(value)) => self.mask_value(value).to_string(),
            _ => json,
        }
    }

    pub fn mask_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_value(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, value)| (self.mask(&key).into_owned(), self.mask_value(value)))
                .collect(),
            other => other,
        }
    }
}

fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
