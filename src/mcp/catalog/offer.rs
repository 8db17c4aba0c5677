//! What a server offers, read one item at a time so that a malformed one costs only itself.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::uri_template;
use crate::json::{Checker, Faults, Fit, Lenient, depth, parse_if_small};
use crate::mcp::results::ServerInfo;
use crate::mcp::{ServedSkill, ToolFault, ToolResult};
use crate::protocol::PromptArgument;

pub const MAX_SCHEMA_DEPTH: usize = 64;

#[derive(Clone, Default)]
pub struct Offer {
    /// Each reading of the lists has a number of its own. Zero means that there has been none.
    pub version: u64,
    /// Whether it is what the server offered in an earlier run, and so approves nothing.
    pub is_remembered: bool,
    pub info: ServerInfo,
    /// How long the start and the first reading took. Zero for a later reading.
    pub startup: std::time::Duration,
    /// For how long the server says that its lists hold.
    pub lifetime: Option<std::time::Duration>,
    pub tools: Vec<Arc<ToolDefinition>>,
    /// How many tools were listed after the first page.
    pub tools_on_later_pages: usize,
    /// The names of the tools that an unavailable server had, which must not pass to another's.
    pub lost_tools: Vec<String>,
    /// Templates too.
    pub resources: Vec<Resource>,
    pub prompts: Vec<Prompt>,
    pub skills: Vec<Arc<ServedSkill>>,
}

pub struct ToolDefinition {
    pub name: String,
    /// As the server sent it.
    pub json: Value,
    adapted_schema: OnceLock<Value>,
    input_checker: Checker,
    output_checker: Checker,
}

/// A resource, or a template of some.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    /// A URI, or a URI template.
    pub uri: String,
    pub name: String,
    pub description: String,
    pub is_template: bool,
}

/// A prompt, as it is listed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    pub arguments: Vec<PromptArgument>,
}

impl Offer {
    pub fn has_same_lists(&self, other: &Self) -> bool {
        self.resources == other.resources
            && self.prompts == other.prompts
            && self.skills == other.skills
            && self.definitions().eq(other.definitions())
    }

    /// Each tool as the server sent it.
    pub fn definitions(&self) -> impl Iterator<Item = &Value> {
        self.tools.iter().map(|tool| &tool.json)
    }
}

impl ToolDefinition {
    pub fn read(definition: Value) -> Result<Self, ToolFault> {
        let name = definition["name"].text().to_owned();
        if name.is_empty() {
            return Err(ToolFault::NoName);
        }
        if !definition["inputSchema"].is_object() {
            return Err(ToolFault::NoSchema(name));
        }
        if depth(&definition) > MAX_SCHEMA_DEPTH {
            let limit = MAX_SCHEMA_DEPTH;
            return Err(ToolFault::TooDeep { name, limit });
        }
        Ok(Self {
            name,
            json: definition,
            adapted_schema: OnceLock::new(),
            input_checker: Checker::default(),
            output_checker: Checker::default(),
        })
    }

    pub fn description(&self) -> &str {
        let title = self.json["title"].text();
        self.json["description"].nonempty().unwrap_or(title)
    }

    pub fn schema(&self) -> &Value {
        &self.json["inputSchema"]
    }

    /// The input schema as a model is shown it. `adapt` runs only the first time.
    pub fn adapted_schema(&self, adapt: fn(&Value) -> Value) -> &Value {
        self.adapted_schema.get_or_init(|| adapt(self.schema()))
    }

    pub fn is_read_only(&self) -> bool {
        self.json["annotations"]["readOnlyHint"] == true
    }

    pub fn is_for_app_alone(&self) -> bool {
        let visibility = self.json["_meta"]["ui"]["visibility"].as_array();
        visibility.is_some_and(|viewers| !viewers.iter().any(|viewer| viewer == "model"))
    }

    /// Why it is not offered to a model, if it is not.
    pub fn why_withheld(&self) -> Option<&'static str> {
        if self.is_for_app_alone() {
            return Some("it is only for its server's own app");
        }
        (self.json["execution"]["taskSupport"] == "required")
            .then_some("it needs the tasks of MCP 2025-11-25, which a later design has replaced")
    }

    /// Whether it says that it may destroy something.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.json["annotations"]["destructiveHint"] == true
    }

    /// Whether it may reach beyond this computer. By the specification it may, unless it says otherwise.
    pub fn is_open_world(&self) -> bool {
        self.json["annotations"]["openWorldHint"] != false
    }

    /// A schema that cannot be used, as with a remote `$ref`, is replaced by `fallback`.
    pub fn check_arguments(&self, arguments: &Value, fallback: &Value) -> Result<(), Faults> {
        let fit = match self.input_checker.check_arguments(self.schema(), arguments) {
            Fit::Uncheckable => Checker::default().check(fallback, arguments),
            fit => fit,
        };
        fit.unless_misfit()
    }

    /// How a result breaks the specification, or what this tool's `outputSchema` promises.
    pub fn fault_in(&self, result: &ToolResult) -> Option<String> {
        let (fault, schema) = (result.fault(), &self.json["outputSchema"]);
        if fault.is_some() || !schema.is_object() || result.is_error() {
            return fault;
        }
        let Some(structured) = result.structured() else {
            return Some("it has no structuredContent, which its outputSchema promises".into());
        };
        let structured = parse_if_small(structured)?;
        let fit = self.output_checker.check(schema, &structured);
        let fault = fit.unless_misfit().err()?;
        Some(format!(
            "its structuredContent does not match its outputSchema: {fault}"
        ))
    }
}

impl Resource {
    pub fn read(listed: &Value) -> Option<Self> {
        let plain = listed["uri"].nonempty();
        let uri = plain.or(listed["uriTemplate"].nonempty())?;
        Some(Self {
            uri: uri.into(),
            name: listed["name"].nonempty().unwrap_or(uri).into(),
            description: listed["description"].text().into(),
            is_template: plain.is_none(),
        })
    }

    /// Whether `uri` is this resource, or fills this template.
    pub fn matches(&self, uri: &str) -> bool {
        if self.is_template {
            uri_template::matches(&self.uri, uri)
        } else {
            self.uri == uri
        }
    }
}

impl Prompt {
    pub fn read(listed: &Value) -> Option<Self> {
        let argument = |argument: &Value| {
            Some(PromptArgument {
                name: argument["name"].nonempty()?.into(),
                description: argument["description"].text().into(),
                required: argument["required"] == true,
            })
        };
        let arguments = listed["arguments"].items().iter().filter_map(argument);
        Some(Self {
            name: listed["name"].nonempty()?.into(),
            description: listed["description"].text().into(),
            arguments: arguments.collect(),
        })
    }
}
