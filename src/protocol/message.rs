//! A conversation's messages, in a shape that belongs to no provider.

use std::ops::AddAssign;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub parts: Vec<Part>,
    /// For a tool message, the call that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call_id: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Image(Image),
    Call(ToolCall),
    /// Tools that the model has from here on.
    Tools(Vec<ToolSpec>),
}

/// A tool as it is offered to a model.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// With its references inlined.
    pub schema: Value,
}

const PDF: &str = "application/pdf";

/// A picture, or a scan: a PDF whose pages are pictures.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

#[derive(Clone, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// Always an object.
    pub arguments: Value,
}

/// A provider's own JSON, such as signed reasoning. It goes back only to the model that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Native {
    pub model: String,
    pub data: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes those that were read from the cache, and those that were written to it.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    pub output_tokens: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Message {
    pub fn new(role: Role, parts: Vec<Part>) -> Self {
        Self {
            role,
            parts,
            call_id: None,
            is_error: false,
            native: None,
        }
    }

    pub fn from_text(role: Role, text: impl Into<String>) -> Self {
        Self::new(role, vec![Part::Text(text.into())])
    }

    pub fn result(call_id: &str, parts: Vec<Part>, is_error: bool) -> Self {
        Self {
            call_id: Some(call_id.into()),
            is_error,
            ..Self::new(Role::Tool, parts)
        }
    }

    pub fn failure(call_id: &str, text: impl Into<String>) -> Self {
        Self::result(call_id, vec![Part::Text(text.into())], true)
    }

    pub fn text(&self) -> String {
        text_of(&self.parts)
    }

    /// About the length of [`Self::text`], without the work of joining it.
    pub fn text_length(&self) -> usize {
        self.parts.iter().filter_map(Part::text).map(str::len).sum()
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.parts.iter().filter_map(|part| match part {
            Part::Image(image) => Some(image),
            _ => None,
        })
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn added_tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.parts.iter().flat_map(|part| match part {
            Part::Tools(tools) => &tools[..],
            _ => &[],
        })
    }

    pub fn has_calls(&self) -> bool {
        self.calls().next().is_some()
    }

    /// Whether this is the result of `call`.
    pub fn answers(&self, call: &ToolCall) -> bool {
        self.call_id.as_ref() == Some(&call.id)
    }

    pub fn native_for(&self, model: &str) -> Option<&Value> {
        let native = self.native.as_ref()?;
        (native.model == model).then_some(&native.data)
    }
}

impl Part {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

pub fn text_of(parts: &[Part]) -> String {
    let texts: Vec<&str> = parts.iter().filter_map(Part::text).collect();
    texts.join("\n")
}

impl Image {
    /// The formats that every model API takes, recognised by content: APIs refuse a wrong media type.
    pub fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
        match bytes {
            [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
            [0xFF, 0xD8, 0xFF, ..] => Some("image/jpeg"),
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
            [b'R', b'I', b'F', b'F', ..] if bytes.get(8..12) == Some(b"WEBP") => Some("image/webp"),
            _ => None,
        }
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self::new(Self::media_type_of(bytes)?, bytes))
    }

    pub fn from_scan(pdf: &[u8]) -> Self {
        Self::new(PDF, pdf)
    }

    fn new(media_type: &str, bytes: &[u8]) -> Self {
        Self {
            media_type: media_type.into(),
            base64: BASE64_STANDARD.encode(bytes),
        }
    }

    pub fn is_scan(&self) -> bool {
        self.media_type == PDF
    }

    /// The size of the image's file.
    pub fn byte_length(&self) -> usize {
        self.base64.len() * 3 / 4
    }

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

impl Usage {
    /// What has been added since the total was `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens - earlier.input_tokens,
            cached_tokens: self.cached_tokens - earlier.cached_tokens,
            cache_write_tokens: self.cache_write_tokens - earlier.cache_write_tokens,
            output_tokens: self.output_tokens - earlier.output_tokens,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if *self == Self::default() {
            return f.write_str("no tokens reported");
        }
        let (input, cached) = (self.input_tokens, self.cached_tokens);
        write!(f, "{input} tokens in ({cached} cached")?;
        if cached > 0 {
            write!(f, " = {}%", cached.saturating_mul(100) / input.max(cached))?;
        }
        if self.cache_write_tokens > 0 {
            write!(f, ", {} written to the cache", self.cache_write_tokens)?;
        }
        write!(f, "), {} out", self.output_tokens)
    }
}

/// The most bytes of one file, or of piped input.
pub const MAX_ATTACHMENT: usize = 8 << 20;
