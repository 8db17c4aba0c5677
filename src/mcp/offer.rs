//! What a server offers, read one item at a time so that a malformed one costs only itself.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::Value;

use super::check::{Checker, depth};
use super::diagnostic::ToolFault;
use super::results::{ServerInfo, ToolResult};
use crate::json::parse_if_small;
use crate::text::Lenient;

pub const MAX_SCHEMA_DEPTH: usize = 64;

#[derive(Clone, Default)]
pub struct Offer {
    /// Each reading of the lists has a number of its own. Zero means that there has been none.
    pub version: u64,
    pub info: ServerInfo,
    /// How long the start and the first reading took. Zero for a later reading.
    pub startup: std::time::Duration,
    pub tools: Vec<Arc<ToolDefinition>>,
    /// Templates too.
    pub resources: Vec<Resource>,
    pub prompts: Vec<Prompt>,
}

pub struct ToolDefinition {
    pub name: String,
    /// As the server sent it.
    pub json: Value,
    input_checker: Checker,
    output_checker: Checker,
}

#[derive(Clone)]
pub struct Resource {
    /// A URI, or a URI template.
    pub uri: String,
    pub name: String,
    pub description: String,
    pub is_template: bool,
}

#[derive(Clone)]
pub struct Prompt {
    pub name: String,
    pub description: String,
    pub arguments: Vec<PromptArgument>,
}

#[derive(Clone, serde::Serialize)]
pub struct PromptArgument {
    pub name: String,
    pub description: String,
    pub required: bool,
}

impl ToolDefinition {
    pub fn read(definition: Value) -> Result<Self, ToolFault> {
        let name = definition["name"]
            .nonempty()
            .ok_or(ToolFault::NoName)?
            .to_owned();
        if !definition["inputSchema"].is_object() {
            return Err(ToolFault::NoSchema(name));
        }
        if depth(&definition) > MAX_SCHEMA_DEPTH {
            return Err(ToolFault::TooDeep {
                name,
                limit: MAX_SCHEMA_DEPTH,
            });
        }
        Ok(Self {
            name,
            json: definition,
            input_checker: Checker::default(),
            output_checker: Checker::default(),
        })
    }

    pub fn description(&self) -> &str {
        self.json["description"]
            .nonempty()
            .unwrap_or(self.json["title"].text())
    }

    pub fn schema(&self) -> &Value {
        &self.json["inputSchema"]
    }

    pub fn is_read_only(&self) -> bool {
        self.json["annotations"]["readOnlyHint"] == true
    }

    /// Whether it says that it may destroy something.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.json["annotations"]["destructiveHint"] == true
    }

    /// Whether it may reach beyond this computer. By the specification it may, unless it says otherwise.
    pub fn is_open_world(&self) -> bool {
        self.json["annotations"]["openWorldHint"] != false
    }

    /// A schema that cannot be used, as with a remote `$ref`, is replaced by the one from `fallback`.
    pub fn check_arguments(
        &self,
        arguments: &Value,
        fallback: impl FnOnce() -> Value,
    ) -> Result<(), String> {
        let by_fallback = || Checker::default().check(&fallback(), arguments);
        self.input_checker
            .check(self.schema(), arguments)
            .or_else(by_fallback)
            .unwrap_or(Ok(()))
    }

    /// How a result breaks the specification, or what this tool's `outputSchema` promises.
    pub fn fault_in(&self, result: &ToolResult) -> Option<String> {
        let against_schema = || {
            let schema = self
                .json
                .get("outputSchema")
                .filter(|schema| schema.is_object() && !result.is_error())?;
            let Some(structured) = result.structured() else {
                return Some("it has no structuredContent, which its outputSchema promises".into());
            };
            let fault = self
                .output_checker
                .check(schema, &parse_if_small(structured)?)?
                .err()?;
            Some(format!(
                "its structuredContent does not match its outputSchema: {fault}"
            ))
        };
        result.fault().or_else(against_schema)
    }
}

impl Resource {
    pub fn read(listed: &Value) -> Option<Self> {
        let uri = listed["uri"]
            .nonempty()
            .or(listed["uriTemplate"].nonempty())?;
        Some(Self {
            uri: uri.into(),
            name: listed["name"].nonempty().unwrap_or(uri).into(),
            description: listed["description"].text().into(),
            is_template: listed["uri"].nonempty().is_none(),
        })
    }

    /// Whether `uri` is this resource, or fills this template: its literal parts stand in it, in order.
    pub fn matches(&self, uri: &str) -> bool {
        if !self.is_template {
            return self.uri == uri;
        }
        let mut literals = self.uri.split(['{', '}']).step_by(2);
        let rest = uri.strip_prefix(literals.next().unwrap_or_default());
        let last = self.uri.rsplit_once('}').map_or("", |(_, last)| last);
        let found = rest.and_then(|rest| {
            literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1))
        });
        found.is_some() && uri.ends_with(last)
    }

    /// For a URI that is still being typed: the variable at its end, and where that variable's value starts.
    pub fn open_variable<'a>(&'a self, typed: &'a str) -> Option<OpenVariable<'a>> {
        let mut pieces = self.uri.split(['{', '}']);
        let mut rest = typed.strip_prefix(pieces.next()?)?;
        let mut earlier = Vec::new();
        loop {
            let name = pieces
                .next()?
                .trim_matches(|c: char| !c.is_alphanumeric() && c != '_');
            match pieces
                .next()
                .filter(|literal| !literal.is_empty())
                .and_then(|literal| rest.split_once(literal))
            {
                Some((value, after)) => {
                    earlier.push((name.into(), value.into()));
                    rest = after;
                }
                None => {
                    return Some(OpenVariable {
                        name,
                        value: rest,
                        earlier,
                    });
                }
            }
        }
    }
}

pub struct OpenVariable<'a> {
    pub name: &'a str,
    pub value: &'a str,
    pub earlier: Vec<(String, String)>,
}

/// A value as it stands in a URI.
pub fn escape_variable(value: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'_')
        .remove(b'.')
        .remove(b'~');
    percent_encoding::utf8_percent_encode(value, RESERVED).to_string()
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
        Some(Self {
            name: listed["name"].nonempty()?.into(),
            description: listed["description"].text().into(),
            arguments: listed["arguments"]
                .items()
                .iter()
                .filter_map(argument)
                .collect(),
        })
    }
}
