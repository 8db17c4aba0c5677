//! Operations on strings that every layer needs. The small ones are here.
//!
//! [`foreign`] makes text from elsewhere safe to show. [`command`], [`frontmatter`], [`markdown`] and [`words`]
//! each read one syntax. An [`Index`] ranks documents, a [`Tail`] keeps the last lines of a server's output,
//! and an [`Excerpt`] both ends of a command's. [`keys`] knows the files that hold keys.

pub mod command;
mod excerpt;
pub mod foreign;
pub mod frontmatter;
pub mod keys;
pub mod markdown;
mod search;
mod tail;
pub mod words;

use std::borrow::Cow;

use itertools::Itertools;
use regex::Regex;
use sha2::{Digest, Sha256};
use strsim::jaro_winkler;

pub use excerpt::Excerpt;
pub use foreign::Cleaner;
pub use search::{Index, Weighting};
pub use tail::Tail;

/// The longest prefix of at most `max_bytes`.
pub fn prefix(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Like [`prefix`], with an ellipsis where something was left out.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        text.into()
    } else {
        format!("{}…", prefix(text, max_bytes)).into()
    }
}

pub fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default()
}

/// 128 bits of SHA-256, in hexadecimal: safe in a file name, and hard to forge.
pub fn digest(data: impl AsRef<[u8]>) -> String {
    hex(&Sha256::digest(data)[..16])
}

pub fn hex(bytes: &[u8]) -> String {
    format!("{:02x}", bytes.iter().format(""))
}

/// `name` with only the characters that every model API takes in the name of a tool.
pub fn legal_name(name: &str) -> String {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let name = name.replace(|c| !is_legal(c), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        name
    } else {
        format!("_{name}")
    }
}

pub fn random_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// The few candidates that `word` may be a slip for, or a part of, the likeliest first.
pub fn near_ones<S: AsRef<str>>(
    word: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Vec<String> {
    const NEAR: f64 = 0.82;
    const MOST: usize = 3;
    let word = prefix(word, 200).to_lowercase();
    let mut near = Vec::new();
    for candidate in candidates {
        let name = candidate.as_ref().to_lowercase();
        // A model's name is often given without its maker's.
        let own_name = name.rsplit('/').next().unwrap_or_default();
        let similarity = jaro_winkler(&word, &name).max(jaro_winkler(&word, own_name));
        if similarity >= NEAR || (word.len() > 3 && name.contains(&word)) {
            near.push((similarity.max(NEAR), candidate.as_ref().to_owned()));
        }
    }
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().take(MOST).map(|(_, name)| name).collect()
}

/// ` Did you mean X?` when a candidate is close to `word`, and otherwise nothing.
pub fn suggestion<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> String {
    match near_ones(word, candidates).first() {
        Some(nearest) => format!(" Did you mean {nearest}?"),
        None => String::new(),
    }
}

pub fn first_sentence(text: &str) -> &str {
    let line = first_line(text);
    line.find(". ").map_or(line, |stop| &line[..=stop]).trim()
}

/// Marks text from elsewhere as such for a model, in a tag that the text cannot close.
pub fn quoted(about: &str, tag: &str, text: &str) -> String {
    let text = text.replace(&format!("</{tag}"), &format!("<\\/{tag}"));
    format!("{about}:\n<{tag}>\n{text}\n</{tag}>")
}

/// A Markdown fence that `text` cannot close.
pub fn fence_around(text: &str) -> String {
    const USUAL: &str = "```";
    let from_first_fence = &text[text.find(USUAL).unwrap_or(text.len())..];
    let longest_run = from_first_fence.split(|c| c != '`').map(str::len).max();
    "`".repeat(USUAL.len().max(longest_run.unwrap_or(0) + 1))
}

/// Compiles a regular expression that is written in our own source.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// `1 tool`, `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn byte_size(bytes: usize) -> String {
    match bytes {
        0..1_000 => count(bytes, "byte"),
        1_000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
