//! From the content that servers send to the parts of a message.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

use crate::message::{Image, Message, Part, Role};
use crate::text::{Lenient, byte_size, digest, shorten};

/// APIs refuse a larger image, and would then refuse every later request of the conversation.
pub const MAX_IMAGE: usize = 3_750_000;

/// Where binary content is saved, so that it can be named in place of being spelled out. `None` saves nothing.
pub struct Shelf(pub Option<PathBuf>);

impl Shelf {
    pub fn tool_result(&self, result: &Value) -> Vec<Part> {
        let mut parts: Vec<Part> =
            result["content"].items().iter().flat_map(|block| self.block(block)).collect();
        if let Some(structured) = result.get("structuredContent").filter(|structured| !structured.is_null()) {
            // Servers usually repeat it as text, a plain value under the name `result`.
            let is_repeated = result["content"].items().iter().any(|block| {
                let text = &block["text"];
                let parsed = serde_json::from_str::<Value>(text.text()).ok();
                let wrapped = structured
                    .as_object()
                    .filter(|fields| fields.len() == 1)
                    .and_then(|fields| fields.values().next());
                [Some(structured), wrapped]
                    .into_iter()
                    .flatten()
                    .any(|value| value == text || Some(value) == parsed.as_ref())
            });
            if !is_repeated {
                parts.push(Part::Text(structured.to_string()));
            }
        }
        or_else_say(parts, "(The tool returned nothing.)")
    }

    pub fn resource(&self, result: &Value) -> Vec<Part> {
        or_else_say(
            result["contents"].items().iter().flat_map(|contents| self.contents(contents)).collect(),
            "(empty)",
        )
    }

    pub fn prompt(&self, result: &Value) -> Vec<Message> {
        let message = |entry: &Value| {
            let role = if entry["role"] == "assistant" { Role::Assistant } else { Role::User };
            let mut parts = self.block(&entry["content"]);
            // No API takes an image from the assistant.
            parts.retain(|part| role == Role::User || matches!(part, Part::Text(_)));
            Message::new(role, or_else_say(parts, "(empty)"))
        };
        result["messages"].items().iter().map(message).collect()
    }

    fn block(&self, block: &Value) -> Vec<Part> {
        let text = match block["type"].text() {
            "text" => block["text"].text().into(),
            "image" | "audio" => return self.binary(&block["data"], &block["mimeType"]),
            "resource" => {
                let label = Part::Text(format!("[Resource {}]", block["resource"]["uri"].text()));
                return [label].into_iter().chain(self.contents(&block["resource"])).collect();
            }
            "resource_link" => {
                let about =
                    ["name", "mimeType", "description"].iter().filter_map(|key| block[key].nonempty());
                format!(
                    "[Link to the resource {} ({})]",
                    block["uri"].text(),
                    about.collect::<Vec<_>>().join(", ")
                )
            }
            other => format!("[Content of the unknown type \"{}\" was left out.]", shorten(other, 60)),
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
        let note = format!("[{media_type}, {}, {}]", byte_size(bytes.len()), self.save(&bytes, media_type));
        let image = (bytes.len() <= MAX_IMAGE).then(|| Image::from_bytes(&bytes)).flatten();
        [Part::Text(note)].into_iter().chain(image.map(Part::Image)).collect()
    }

    fn save(&self, bytes: &[u8], media_type: &str) -> String {
        let Some(folder) = &self.0 else { return "not saved".into() };
        let subtype = media_type.rsplit('/').next().unwrap_or_default().split(['+', ';']).next();
        let extension = subtype
            .filter(|name| (1..=5).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric()));
        let path = folder.join(format!("{}.{}", &digest(bytes)[..16], extension.unwrap_or("bin")));
        match crate::files::replace(&path, bytes) {
            Ok(()) => format!("saved as {}", path.display()),
            Err(error) => format!("not saved: {error:#}"),
        }
    }
}

pub fn decode_base64(data: &Value) -> Option<Vec<u8>> {
    let any_padding = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let unwrapped: String = data.as_str()?.split_ascii_whitespace().collect();
    GeneralPurpose::new(&base64::alphabet::STANDARD, any_padding).decode(unwrapped).ok()
}

/// APIs refuse an empty message.
fn or_else_say(parts: Vec<Part>, words: &str) -> Vec<Part> {
    let is_blank = parts.iter().all(|part| matches!(part, Part::Text(text) if text.trim().is_empty()));
    if is_blank { vec![Part::Text(words.into())] } else { parts }
}
