//! The file that a fork starts with.

use anyhow::Result;
use serde_json::Value;

use super::{Line, Record};

/// The lines of `file` that come before its `turn` record of this ordinal, or all of them, under a new `id`.
///
/// They are copied as they are stored, so that a reference to a secret that is not known now stays whole.
pub fn start_of(file: &[u8], ordinal: Option<usize>, id: &str) -> Result<Vec<u8>> {
    let mut lines = file.split_inclusive(|byte| *byte == b'\n');
    let mut header: Value = serde_json::from_slice(lines.next().unwrap_or_default())?;
    header["id"] = id.into();
    let mut copy = format!("{header}\n").into_bytes();
    let mut turns = 0;
    for line in lines {
        if begins_turn(line) {
            if ordinal == Some(turns) {
                break;
            }
            turns += 1;
        }
        copy.extend_from_slice(line);
    }
    Ok(copy)
}

fn begins_turn(line: &[u8]) -> bool {
    let parsed = || serde_json::from_slice::<Line>(line).ok();
    line.starts_with(br#"{"type":"turn""#)
        && parsed()
            .is_some_and(|line| matches!(line.record, Record::Turn { .. }) && line.helper.is_none())
}
