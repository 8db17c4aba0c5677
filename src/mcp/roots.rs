//! Roots: the folders that a server is told it may work in. MCP has deprecated them.
//!
//! A server may let roots replace the limits in its own arguments, so it gets none unless its entry lists some.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use url::Url;

use super::{Diagnostic, Wire};

/// A legacy server asks for its roots beside other work, and nothing tells us when it has applied them.
/// A call that came sooner would meet its earlier limits.
pub const TIME_TO_APPLY: Duration = Duration::from_millis(100);

/// The result of `roots/list`.
pub fn list(roots: &[PathBuf], wire: &Wire) -> Result<Value> {
    if roots.is_empty() {
        wire.note(Diagnostic::WantsRoots);
        bail!("it asked for roots, and has been given none");
    }
    let root = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Some(json!({"uri": Url::from_file_path(path).ok()?.as_str(), "name": name}))
    };
    Ok(json!({"roots": roots.iter().filter_map(root).collect::<Value>()}))
}

/// Tells the user if a failure of a server that has no roots seems to be for want of them.
pub fn note_if_wanted(failure: &str, wire: &Wire) {
    let mut words = failure.split(|c: char| !c.is_alphabetic());
    // The reference filesystem server says so only on stderr, when it starts.
    let waits_for_them = wire.stderr.last(20).join("\n").contains("provide roots");
    if waits_for_them || words.any(|word| word == "roots" || word == "Roots") {
        wire.note(Diagnostic::WantsRoots);
    }
}
