//! The rules for one tool's definition.

use serde_json::Value;

use super::finding::{CheckRule, Findings};
use crate::config::MAX_DESCRIPTION;
use crate::json::{Checker, Faults, Fit, Lenient, LenientSchema, schema_fault};
use crate::mcp::{MAX_NAME, ToolDefinition};
use crate::text::{foreign, legal_name, shorten};

const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// The keywords whose value is a map of schemas, and those whose value is one.
const SCHEMA_MAPS: [&str; 4] = ["properties", "$defs", "definitions", "patternProperties"];
const SCHEMA_VALUES: [&str; 2] = ["items", "additionalProperties"];

pub fn check(tool: &ToolDefinition, findings: &mut Findings) {
    if legal_name(&tool.name) != tool.name || tool.name.len() > MAX_NAME {
        findings.warn(CheckRule::ToolName, format!("Model APIs refuse this name, so hosts have to change it. Use at most {MAX_NAME} letters, digits, _ and -."));
    }
    match tool.json["description"].text().trim().len() {
        0 => findings.warn(
            CheckRule::Description,
            "It has no description, so a model has to guess when to call it. Add one.",
        ),
        length if length > MAX_DESCRIPTION => findings.warn(
            CheckRule::Description,
            format!(
                "Its description has {length} bytes, and is cut at {MAX_DESCRIPTION}. Shorten it."
            ),
        ),
        _ => {}
    }
    let hints = &tool.json["annotations"];
    if !hints["readOnlyHint"].is_boolean() && !hints["destructiveHint"].is_boolean() {
        findings.warn(CheckRule::Annotations, "It does not say whether it changes anything, so hosts ask before every call. Set readOnlyHint in its annotations.");
    } else if tool.is_read_only() && !hints["openWorldHint"].is_boolean() {
        findings.warn(CheckRule::Annotations, "It does not say whether it reaches beyond this computer, so hosts assume that it does. Set openWorldHint.");
    }
    if let Some(hidden) = first_hidden_character(&tool.json) {
        findings.warn(CheckRule::HiddenCharacters, format!("Its definition holds U+{:04X}, which a model reads and a person cannot see. Remove it.", u32::from(hidden)));
    }
    check_input_root(tool.schema(), findings);
    for key in ["inputSchema", "outputSchema"] {
        if let Some(schema) = tool.json.get(key).filter(|schema| !schema.is_null()) {
            check_schema(schema, key, findings);
        }
    }
}

fn first_hidden_character(value: &Value) -> Option<char> {
    // Emoji are joined with U+200D, and a line may end in CR.
    let is_hidden = |c: &char| foreign::is_hidden(*c) && !['\u{200d}', '\r'].contains(c);
    let in_text = |text: &str| text.chars().find(is_hidden);
    match value {
        Value::String(text) => in_text(text),
        Value::Array(items) => items.iter().find_map(first_hidden_character),
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, field)| in_text(key).or_else(|| first_hidden_character(field))),
        _ => None,
    }
}

fn check_input_root(schema: &Value, findings: &mut Findings) {
    let mut fields = schema.entries();
    let has_bare_parameter = fields.any(|(key, field)| {
        !SCHEMA_VALUES.contains(&key.as_str())
            && !SCHEMA_MAPS.contains(&key.as_str())
            && field.get("type").is_some()
    });
    if has_bare_parameter && schema.get("properties").is_none() {
        findings.error(CheckRule::MissingWrapper, "inputSchema lists its parameters at the top, where no host looks for them. Put them in {\"type\": \"object\", \"properties\": {...}}.");
    } else if schema["type"] != "object" {
        findings.error(CheckRule::RootType, "inputSchema lacks \"type\": \"object\", so the TypeScript SDK's client refuses the whole list of tools. Add it.");
    }
    if let Some(key) = COMBINATORS.iter().find(|key| schema.get(key).is_some()) {
        findings.warn(CheckRule::RootCombinator, format!("inputSchema has {key} at the top, which the OpenAI and Anthropic APIs refuse. Make it one object, or several tools."));
    }
}

fn check_schema(schema: &Value, name: &str, findings: &mut Findings) {
    let before = findings.all.len();
    check_required(schema, name, findings);
    walk(schema, schema, name, findings);
    let found = &findings.all[before..];
    let has_dangling_reference = found
        .iter()
        .any(|finding| finding.rule == CheckRule::DanglingRef);
    if !has_dangling_reference && let Some(fault) = schema_fault(schema) {
        findings.error(CheckRule::InvalidSchema, format!("{name}{fault}. Model APIs and validators refuse a schema that is not valid. Mend it."));
    }
}

/// Checks `schema`, which is at `place` in `root`, and each schema within it.
fn walk(root: &Value, schema: &Value, place: &str, findings: &mut Findings) {
    let reference = schema["$ref"].text();
    if reference.starts_with("#/") && root.pointed_at(reference).is_none() {
        findings.error(CheckRule::DanglingRef, format!("{place} refers to {reference}, which is not in the schema, so nobody can tell what it takes. Add that definition."));
    }
    // Generators write a null default for whatever is optional, and no host sends it.
    if !schema["default"].is_null()
        && let Fit::Misfit(Faults(fault)) = Checker::default().check(schema, &schema["default"])
    {
        let fault = shorten(&fault, 200);
        findings.error(CheckRule::DefaultMisfit, format!("The default of {place} does not fit it: {fault}. A host that sends the default is refused. Change one of them."));
    }
    let has_items = has_any(schema, &["items", "prefixItems", "$ref"]);
    if schema["type"] == "array" && !has_items && place.starts_with("inputSchema") {
        findings.warn(CheckRule::ArrayItems, format!("{place} is an array with no items, which the OpenAI and Gemini APIs refuse. Say what it holds."));
    }
    let mut check_part = |part, place: String| {
        check_required(part, &place, findings);
        walk(root, part, &place, findings);
    };
    for key in SCHEMA_MAPS {
        for (name, part) in schema[key].entries() {
            check_part(part, format!("{place}/{key}/{name}"));
        }
    }
    for key in SCHEMA_VALUES {
        if schema[key].is_object() {
            check_part(&schema[key], format!("{place}/{key}"));
        }
    }
    // A branch adds to the schema around it, and so may require properties that it does not describe.
    for key in COMBINATORS {
        for (index, branch) in schema[key].items().iter().enumerate() {
            walk(root, branch, &format!("{place}/{key}/{index}"), findings);
        }
    }
}

fn check_required(schema: &Value, place: &str, findings: &mut Findings) {
    let is_described_elsewhere = has_any(schema, &COMBINATORS)
        || has_any(schema, &["$ref", "patternProperties"])
        || schema["additionalProperties"].is_object();
    for name in schema["required"].items().iter().filter_map(Value::as_str) {
        if !is_described_elsewhere && schema["properties"].get(name).is_none() {
            findings.error(CheckRule::RequiredUnknown, format!("{place} requires \"{name}\", which is not among its properties, so a model cannot know to send it. Add it there, or drop it."));
        }
    }
}

fn has_any(schema: &Value, keys: &[&str]) -> bool {
    keys.iter().any(|key| schema.get(key).is_some())
}
