//! What servers return, each as a typed view over the JSON that the server sent.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::json::{Lenient, RawJson};

/// The result of `tools/call`.
#[derive(Clone, Debug)]
pub struct ToolResult(pub RawJson);

/// The result of `resources/read`.
#[derive(Clone, Debug)]
pub struct ResourceResult(pub RawJson);

/// The result of `prompts/get`.
#[derive(Clone, Debug)]
pub struct PromptResult(pub RawJson);

/// The items of the array under `key`, parsed one at a time, so that a fault costs no more than its item.
fn items<'a>(result: &'a RawJson, key: &str) -> impl Iterator<Item = Value> + use<'a> {
    let unparsed = result.items_of(key).into_iter();
    unparsed.map(|item| serde_json::from_str(item.get()).unwrap_or_default())
}

/// The first fault of the array that a result must have under `key`.
fn fault_in_list(
    result: &RawJson,
    key: &str,
    fault_in_item: fn(&Value) -> Option<String>,
) -> Option<String> {
    let is_array = |text: &str| text.starts_with('[');
    if !result.field(key).is_some_and(is_array) {
        return Some(format!("its \"{key}\" has to be an array"));
    }
    let mut numbered = items(result, key).enumerate();
    numbered.find_map(|(index, item)| Some(format!("{key}[{index}] {}", fault_in_item(&item)?)))
}

fn fault_in_block(block: &Value) -> Option<String> {
    let needed: &[&str] = match block["type"].text() {
        "text" => &["text"],
        "image" | "audio" => &["data", "mimeType"],
        "resource_link" => &["uri", "name"],
        "resource" => return fault_in_contents(&block["resource"]),
        _ => return Some("has no \"type\" that MCP knows".into()),
    };
    let missing = needed.iter().find(|key| !block[key].is_string())?;
    Some(format!("has no string \"{missing}\""))
}

fn fault_in_contents(contents: &Value) -> Option<String> {
    let is_sound = contents["uri"].is_string()
        && (contents["text"].is_string() || contents["blob"].is_string());
    (!is_sound).then(|| "needs a string \"uri\", and \"text\" or \"blob\"".into())
}

fn is_for_model(block: &Value) -> bool {
    let audience = block["annotations"]["audience"].items();
    audience.is_empty() || audience.iter().any(|role| role == "assistant")
}

impl ToolResult {
    /// How it breaks the specification, if it does.
    pub fn fault(&self) -> Option<String> {
        if !matches!(self.0.field("isError"), None | Some("true" | "false")) {
            return Some("its \"isError\" has to be true or false".into());
        }
        for (written, meant) in [
            ("is_error", "isError"),
            ("structured_content", "structuredContent"),
        ] {
            if self.0.field(written).is_some() && self.0.field(meant).is_none() {
                return Some(format!(
                    "it has \"{written}\", which hosts pass over. Write \"{meant}\""
                ));
            }
        }
        fault_in_list(&self.0, "content", fault_in_block)
    }

    /// The task that the server has started, where it has not finished the call yet.
    pub fn task_id(&self) -> Option<String> {
        if self.0.small_field("resultType") != "task" {
            return None;
        }
        self.0.small_field("taskId").as_str().map(String::from)
    }

    /// The same result without the content that is meant for the user alone, if it has any.
    pub fn for_model(&self) -> Option<Self> {
        self.for_user_alone()?;
        let note = json!({"type": "text", "text": "(Some content was shown to the user alone.)"});
        let content: Value = self.blocks().filter(is_for_model).chain([note]).collect();
        let structured = serde_json::from_str::<Value>(self.structured().unwrap_or("null")).ok();
        let result = json!({"content": content, "structuredContent": structured, "isError": self.is_error()});
        Some(Self(RawJson::new(&result)))
    }

    pub fn hint(&self) -> Option<String> {
        let meta = self.0.small_field("_meta");
        meta[HINT].nonempty().map(String::from)
    }

    /// The content that is meant for the user alone, if it has any.
    pub fn for_user_alone(&self) -> Option<Self> {
        if !self.0.text().contains("\"audience\"") {
            return None;
        }
        let content: Vec<Value> = self.blocks().filter(|block| !is_for_model(block)).collect();
        (!content.is_empty()).then(|| Self(RawJson::new(&json!({"content": content}))))
    }

    /// A malformed flag does not pass for success, unless it can only mean false.
    pub fn is_error(&self) -> bool {
        let flag = self.0.field("isError");
        !matches!(flag, None | Some("false" | "0" | "\"false\""))
    }

    /// What stands where the list of content belongs, if that is something else. With no content, it is the
    /// whole result, if that has anything to say.
    pub fn misshapen_content(&self) -> Option<&str> {
        if let Some(content) = self.0.field("content") {
            return (!content.starts_with('[')).then_some(content);
        }
        let is_usual = |name: &String| {
            matches!(
                &**name,
                "content" | "structuredContent" | "isError" | "resultType" | "_meta"
            )
        };
        let whole = self.0.text();
        let fields = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(whole);
        (!fields.is_ok_and(|fields| fields.keys().all(is_usual))).then_some(whole)
    }

    pub fn blocks(&self) -> impl Iterator<Item = Value> {
        items(&self.0, "content")
    }

    /// The text of `structuredContent`.
    pub fn structured(&self) -> Option<&str> {
        self.0.field("structuredContent")
    }
}

impl ResourceResult {
    /// How it breaks the specification, if it does.
    pub fn fault(&self) -> Option<String> {
        fault_in_list(&self.0, "contents", fault_in_contents)
    }

    pub fn contents(&self) -> impl Iterator<Item = Value> {
        items(&self.0, "contents")
    }
}

impl PromptResult {
    /// The messages that are for the model, and those that are for the user alone.
    pub fn by_audience(&self) -> (Self, Self) {
        let (for_model, for_user): (Vec<_>, Vec<_>) = self
            .messages()
            .partition(|message| is_for_model(&message["content"]));
        let result = |messages| Self(RawJson::new(&json!({"messages": messages})));
        (result(for_model), result(for_user))
    }

    /// How it breaks the specification, if it does.
    pub fn fault(&self) -> Option<String> {
        let fault_in_message = |message: &Value| match message["role"].text() {
            "user" | "assistant" => fault_in_block(&message["content"]),
            _ => Some("has a role other than user and assistant".into()),
        };
        fault_in_list(&self.0, "messages", fault_in_message)
    }

    pub fn messages(&self) -> impl Iterator<Item = Value> {
        items(&self.0, "messages")
    }
}

/// The key in a result's `_meta` for advice to a model. As content, it would spoil the data for other callers.
pub const HINT: &str = "hobnob/hint";
/// The experimental capability by which a server says that its instructions hold local data.
pub const PRIVATE_INSTRUCTIONS: &str = "hobnob/privateInstructions";

/// What a server said of itself in the handshake.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ServerInfo {
    pub revision: String,
    pub instructions: String,
    pub capabilities: Value,
    /// Its name and version.
    pub implementation: Value,
}

/// A part of MCP that a server may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    Tools,
    Resources,
    Prompts,
    Completions,
    Logging,
    Skills,
}

impl ServerInfo {
    pub fn has_private_instructions(&self) -> bool {
        self.capabilities["experimental"][PRIVATE_INSTRUCTIONS].is_object()
    }

    pub(super) fn read(mut handshake: Value) -> Self {
        Self {
            revision: handshake["protocolVersion"].text().into(),
            instructions: handshake["instructions"].text().trim().into(),
            capabilities: handshake["capabilities"].take(),
            implementation: handshake["serverInfo"].take(),
        }
    }

    /// Whether it speaks a revision that starts with `initialize` and keeps a session.
    pub fn is_legacy(&self) -> bool {
        self.revision.as_str() < "2026-07-28"
    }

    pub fn has(&self, capability: Capability) -> bool {
        let all = &self.capabilities;
        let declared = match capability {
            Capability::Tools => &all["tools"],
            Capability::Resources => &all["resources"],
            Capability::Prompts => &all["prompts"],
            Capability::Completions => &all["completions"],
            Capability::Logging => &all["logging"],
            Capability::Skills => &all["extensions"][rmcp::model::SKILLS_EXTENSION_ID],
        };
        !declared.is_null()
    }
}
