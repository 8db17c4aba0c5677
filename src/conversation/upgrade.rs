//! Bringing a file of an earlier version to the present one, before anything newer is written to it.
//!
//! Only the first line changes. Every other byte stays, even that of a damaged line.

use anyhow::Result;
use serde_json::Value;

use super::{Contents, FORMAT, Line, Record, Source};
use crate::config::MASK;
use crate::protocol::Role;

/// `file` with a first line that names the present version.
pub fn with_present_header(file: &[u8], contents: &Contents) -> Result<Vec<u8>> {
    let end = file.iter().position(|byte| *byte == b'\n');
    let (header, rest) = file.split_at(end.unwrap_or(file.len()));
    let mut header: Value = serde_json::from_slice(header)?;
    header["format"] = FORMAT.into();
    if contents.format == 1 && contents.unfilled.iter().any(|held| held == MASK) {
        header["masked"] = true.into();
    }
    Ok([header.to_string().as_bytes(), rest].concat())
}

/// The sources of local data that a file holds and does not name, since version 1 named none.
pub fn unnamed_sources(contents: &Contents) -> Vec<Source> {
    if contents.format > 1 {
        return Vec::new();
    }
    let mut sources = Vec::new();
    let mut has_turn = false;
    for Line { record, .. } in &contents.lines {
        has_turn |= matches!(record, Record::Turn { .. });
        let source = match record {
            Record::Message { .. } if !has_turn => Source::Imported,
            Record::Message { message }
                if message.role == Role::User && message.parts.len() > 1 =>
            {
                Source::Attachment
            }
            Record::Context { text, server: None }
                if !text.is_empty() && !text.contains("wiki://") =>
            {
                Source::Imported
            }
            Record::Call(call) => match &call.server {
                Some(server) if server != "time" => Source::Server(server.clone()),
                _ => continue,
            },
            _ => continue,
        };
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    sources
}
