//! What a server offers, read one item at a time so that a malformed one costs only itself.

use std::sync::{Arc, OnceLock};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::Value;

use crate::text::{Lenient, shorten};

const MAX_SCHEMA_DEPTH: usize = 64;

#[derive(Clone, Default)]
pub struct Offer {
    pub revision: String,
    pub instructions: String,
    pub tools: Vec<Arc<Tool>>,
    /// It may have some that it does not list.
    pub has_resources: bool,
    /// Templates too.
    pub resources: Vec<Resource>,
    pub prompts: Vec<Prompt>,
}

pub struct Tool {
    pub name: String,
    /// As the server sent it.
    pub definition: Value,
    input_check: OnceLock<Option<jsonschema::Validator>>,
    output_check: OnceLock<Option<jsonschema::Validator>>,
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

impl Tool {
    pub fn read(definition: Value) -> Result<Self, String> {
        let name = definition["name"].nonempty().ok_or("a tool has no name")?.to_owned();
        if !definition["inputSchema"].is_object() {
            return Err(format!("the tool {} has no inputSchema object", shorten(&name, 100)));
        }
        if depth(&definition) > MAX_SCHEMA_DEPTH {
            return Err(format!(
                "the schema of {} is deeper than the limit of {MAX_SCHEMA_DEPTH}",
                shorten(&name, 100)
            ));
        }
        Ok(Self { name, definition, input_check: OnceLock::new(), output_check: OnceLock::new() })
    }

    pub fn description(&self) -> &str {
        self.definition["description"].nonempty().unwrap_or(self.definition["title"].text())
    }

    pub fn schema(&self) -> &Value {
        &self.definition["inputSchema"]
    }

    pub fn is_read_only(&self) -> bool {
        self.definition["annotations"]["readOnlyHint"] == true
    }

    pub fn is_open_world(&self) -> bool {
        self.definition["annotations"]["openWorldHint"] == true
    }

    /// A schema that does not compile, as with a remote `$ref`, is replaced by what `fallback` makes of it.
    pub fn check_arguments(
        &self,
        arguments: &Value,
        fallback: impl FnOnce(&Value) -> Value,
    ) -> Result<(), String> {
        let compiled = self
            .input_check
            .get_or_init(|| compile(self.schema()).or_else(|| compile(&fallback(self.schema()))));
        check(compiled.as_ref(), arguments)
    }

    pub fn check_output(&self, structured: &Value) -> Result<(), String> {
        check(
            self.output_check.get_or_init(|| compile(self.definition.get("outputSchema")?)).as_ref(),
            structured,
        )
    }
}

fn compile(schema: &Value) -> Option<jsonschema::Validator> {
    jsonschema::options().should_validate_formats(false).build(schema).ok()
}

/// Checks a value that the user typed, formats included.
pub fn check_value(schema: &Value, value: &Value) -> Result<(), String> {
    check(jsonschema::options().should_validate_formats(true).build(schema).ok().as_ref(), value)
}

fn check(validator: Option<&jsonschema::Validator>, value: &Value) -> Result<(), String> {
    let errors =
        validator.into_iter().flat_map(|validator| validator.iter_errors(value)).take(5).map(|error| {
            let (path, message) = (error.instance_path().to_string(), error.to_string());
            let message = shorten(&message, 400);
            if path.is_empty() { message.into() } else { format!("{}: {message}", &path[1..]) }
        });
    let errors: Vec<String> = errors.collect();
    if errors.is_empty() { Ok(()) } else { Err(errors.join("; ")) }
}

pub fn depth(value: &Value) -> usize {
    let fields = value.as_object().into_iter().flat_map(serde_json::Map::values);
    fields.chain(value.items()).map(|child| depth(child) + 1).max().unwrap_or(0)
}

impl Resource {
    pub fn read(listed: &Value) -> Option<Self> {
        let uri = listed["uri"].nonempty().or(listed["uriTemplate"].nonempty())?;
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
        let found =
            rest.and_then(|rest| literals.try_fold(rest, |rest, literal| Some(rest.split_once(literal)?.1)));
        found.is_some() && uri.ends_with(last)
    }

    /// For a URI that is still being typed: the variable at its end, and where that variable's value starts.
    pub fn open_variable<'a>(&'a self, typed: &'a str) -> Option<OpenVariable<'a>> {
        let mut pieces = self.uri.split(['{', '}']);
        let mut rest = typed.strip_prefix(pieces.next()?)?;
        let mut earlier = Vec::new();
        loop {
            let name = pieces.next()?.trim_matches(|c: char| !c.is_alphanumeric() && c != '_');
            match pieces
                .next()
                .filter(|literal| !literal.is_empty())
                .and_then(|literal| rest.split_once(literal))
            {
                Some((value, after)) => {
                    earlier.push((name.into(), value.into()));
                    rest = after;
                }
                None => return Some(OpenVariable { name, value: rest, earlier }),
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
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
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
            arguments: listed["arguments"].items().iter().filter_map(argument).collect(),
        })
    }
}
