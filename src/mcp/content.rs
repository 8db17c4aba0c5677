//! From the content that servers send to the parts of a message.

use std::collections::HashSet;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use itertools::Itertools;
use serde_json::Value;

use super::{PromptResult, ResourceResult, ToolResult};
use crate::documents::MAX_IMAGE;
use crate::json::{self, Lenient, RawJson};
use crate::platform::files;
use crate::protocol::{Image, Message, Part, Role};
use crate::text::{byte_size, digest, shorten};

/// What stands for a resource or a message with nothing in it.
pub const EMPTY: &str = "(empty)";
const GIVEN_APART: &str = "(the binary content of this result)";

/// Where binary content is saved, so that it can be named in place of being spelled out. `None` saves nothing.
#[derive(Clone)]
pub struct FileStore(pub Option<PathBuf>);

impl FileStore {
    pub fn tool_result(&self, result: &ToolResult) -> Vec<Part> {
        let mut parts = Vec::new();
        if let Some(text) = result.misshapen_content() {
            parts.push(Part::Text(text.into()));
        }
        let mut structured = result.structured().map(Structured::new);
        let mut binaries = HashSet::new();
        for block in result.blocks() {
            structured.take_if(|structured| structured.is_repeated_by(block["text"].text()));
            append(&mut parts, self.block(&block));
            let data = block["data"]
                .as_str()
                .or(block["resource"]["blob"].as_str());
            binaries.extend(
                data.filter(|data| data.len() > GIVEN_APART.len())
                    .map(String::from),
            );
        }
        if let Some(structured) = structured {
            append(&mut parts, vec![Part::Text(structured.into_text())]);
        }
        if !binaries.is_empty() {
            leave_out_copies(&mut parts, &binaries);
        }
        or_else_say(parts, "(The tool returned nothing.)")
    }

    pub fn resource(&self, result: &ResourceResult) -> Vec<Part> {
        let mut parts = Vec::new();
        for contents in result.contents() {
            append(&mut parts, self.contents(&contents));
        }
        if parts.is_empty() && result.fault().is_some() {
            parts.push(Part::Text(result.0.text().into()));
        }
        or_else_say(parts, EMPTY)
    }

    pub fn prompt(&self, result: &PromptResult) -> Vec<Message> {
        let message = |entry: Value| {
            let role = match entry["role"].text() {
                "assistant" => Role::Assistant,
                _ => Role::User,
            };
            let mut parts = self.block(&entry["content"]);
            // No API takes an image from the assistant.
            parts.retain(|part| role == Role::User || matches!(part, Part::Text(_)));
            Message::new(role, or_else_say(parts, EMPTY))
        };
        result.messages().map(message).collect()
    }

    fn block(&self, block: &Value) -> Vec<Part> {
        let text = match block["type"].text() {
            "text" if let Some(text) = block["text"].as_str() => text.into(),
            // A malformed block is still readable as JSON.
            "text" => block.to_string(),
            "" if block.is_string() => block.to_plain(),
            "image" | "audio" => return self.binary(&block["data"], &block["mimeType"]),
            "resource" => {
                let label = Part::Text(format!("[Resource {}]", block["resource"]["uri"].text()));
                return [vec![label], self.contents(&block["resource"])].concat();
            }
            "resource_link" => {
                let about = ["name", "mimeType", "description"].map(|key| block[key].nonempty());
                let about = about.iter().flatten().join(", ");
                format!("[Link to the resource {} ({about})]", block["uri"].text())
            }
            other => format!(
                "[Content of the unknown type \"{}\" was left out.]",
                shorten(other, 60)
            ),
        };
        vec![Part::Text(text)]
    }

    fn contents(&self, contents: &Value) -> Vec<Part> {
        match contents["text"].as_str() {
            Some(text) => vec![Part::Text(text.into())],
            None => self.binary(&contents["blob"], &contents["mimeType"]),
        }
    }

    fn binary(&self, data: &Value, media_type: &Value) -> Vec<Part> {
        let media_type = media_type.nonempty().unwrap_or("application/octet-stream");
        let Some(bytes) = decode_base64(data) else {
            return vec![Part::Text(format!(
                "[Content of type {media_type} was left out: it is not valid base64.]"
            ))];
        };
        if (media_type.starts_with("text/") || media_type.ends_with("json"))
            && let Ok(text) = std::str::from_utf8(&bytes)
        {
            return vec![Part::Text(text.into())];
        }
        let (size, place) = (byte_size(bytes.len()), self.save(&bytes, media_type));
        let mut parts = vec![Part::Text(format!("[{media_type}, {size}, {place}]"))];
        if bytes.len() <= MAX_IMAGE {
            parts.extend(Image::from_bytes(&bytes).map(Part::Image));
        }
        parts
    }

    fn save(&self, bytes: &[u8], media_type: &str) -> String {
        let Some(folder) = &self.0 else {
            return "not saved".into();
        };
        let subtype = media_type.rsplit('/').next().unwrap_or_default();
        let name = subtype.split(['+', ';']).next().unwrap_or_default();
        let fits = (1..=5).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric());
        let extension = if fits { name } else { "bin" };
        let path = folder.join(format!("{}.{extension}", &digest(bytes)[..16]));
        match files::replace(&path, bytes) {
            Ok(()) => format!("saved as {}", path.display()),
            Err(error) => format!("not saved: {error:#}"),
        }
    }
}

/// A result's `structuredContent`, which is parsed only if it is small.
struct Structured<'a> {
    json: &'a str,
    value: Option<Value>,
}

impl<'a> Structured<'a> {
    fn new(json: &'a str) -> Self {
        let value = json::parse_if_small(json);
        Self { json, value }
    }

    /// Servers usually repeat the value as text, and wrap a plain value in an object with the one key `result`.
    fn is_repeated_by(&self, text: &str) -> bool {
        let Some(value) = &self.value else {
            let compact = serde_json::from_str(text).map(RawJson::from_raw);
            return compact.is_ok_and(|compact| compact.text() == self.json);
        };
        let parsed = json::parse_if_small(text);
        let is_text = |value: &Value| value == text || Some(value) == parsed.as_ref();
        let wrapper = value.as_object().filter(|fields| fields.len() == 1);
        is_text(value) || wrapper.is_some_and(|fields| fields.values().any(is_text))
    }

    /// Parsing has turned escapes into the characters, which a model reads with fewer tokens.
    fn into_text(self) -> String {
        self.value
            .map_or_else(|| self.json.into(), |value| value.to_string())
    }
}

/// Takes the base64 of a result's binary content out of its JSON, where a model would pay for it as text.
fn leave_out_copies(parts: &mut [Part], binaries: &HashSet<String>) {
    for part in parts {
        let Part::Text(text) = part else { continue };
        for data in binaries {
            for spelling in [json::escaped(data), json::escaped(data).replace('/', "\\/")] {
                *text = text.replace(&spelling, GIVEN_APART);
            }
        }
    }
}

/// Joins text to the text before it, so that a result of very many blocks is still a few parts.
fn append(parts: &mut Vec<Part>, more: Vec<Part>) {
    for part in more {
        match (parts.last_mut(), part) {
            (Some(Part::Text(earlier)), Part::Text(text)) => earlier.extend(["\n", &text]),
            (_, part) => parts.push(part),
        }
    }
}

pub fn decode_base64(data: &Value) -> Option<Vec<u8>> {
    let any_padding =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let unwrapped: String = data.as_str()?.split_ascii_whitespace().collect();
    let engine = GeneralPurpose::new(&base64::alphabet::STANDARD, any_padding);
    engine.decode(unwrapped).ok()
}

/// APIs refuse an empty message.
fn or_else_say(parts: Vec<Part>, words: &str) -> Vec<Part> {
    let is_blank = |part: &Part| matches!(part, Part::Text(text) if text.trim().is_empty());
    if parts.iter().all(is_blank) {
        return vec![Part::Text(words.into())];
    }
    parts
}
