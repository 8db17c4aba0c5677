//! Whether a change to a tool's definition breaks those who call it.

use serde_json::Value;

use crate::config::Dialect;
use crate::json::{Lenient, LenientSchema};
use crate::llm::schema;
use crate::mcp::ToolDefinition;

/// The keywords that may refuse a value which was accepted, when they are added or changed.
const CONSTRAINTS: [&str; 5] = ["pattern", "format", "multipleOf", "uniqueItems", "const"];
const LOWER_BOUNDS: [&str; 4] = ["minimum", "exclusiveMinimum", "minLength", "minItems"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems"];

/// The first breaking change from `old` to `new`, in words.
pub fn breaking_change(old: &Value, new: &Value) -> Option<String> {
    // Adapting inlines the references, so that moving a type into `$defs` changes nothing.
    let schemas = |key: &str| [old, new].map(|tool| schema::adapt(&tool[key], Dialect::Full));
    let is_read_only = |tool: &Value| tool["annotations"]["readOnlyHint"] == true;
    if is_read_only(old) && !is_read_only(new) {
        return Some("it is no longer read-only".into());
    }
    let is_for_app_alone =
        |tool: &Value| ToolDefinition::read(tool.clone()).is_ok_and(|tool| tool.is_for_app_alone());
    if is_for_app_alone(new) && !is_for_app_alone(old) {
        return Some("it is no longer offered to a model".into());
    }
    let [old_input, new_input] = schemas("inputSchema");
    let [old_output, new_output] = schemas("outputSchema");
    narrowing(&old_input, &new_input, "arguments")
        .or_else(|| loss(&old_output, &new_output, "result"))
}

/// How a change from `old` to `new` makes hosts run the tool with less of a question than its users are used to.
pub fn removed_question(old: &Value, new: &Value) -> Option<String> {
    let is_new = |hint: &str, value: bool| {
        old["annotations"][hint] != value && new["annotations"][hint] == value
    };
    let claim = if is_new("readOnlyHint", true) {
        "is read-only"
    } else if is_new("openWorldHint", false) {
        "stays on this computer"
    } else if new["annotations"]["readOnlyHint"] == true {
        return None;
    } else if is_new("destructiveHint", false) {
        "destroys nothing"
    } else if old["annotations"]["destructiveHint"] == true
        && new["annotations"]["destructiveHint"] != true
    {
        return Some(
            "it no longer says that it is destructive, so hosts may stop warning of it".into(),
        );
    } else {
        return None;
    };
    Some(format!(
        "it now says that it {claim}, so hosts may stop asking before they call it"
    ))
}

/// The types that a schema names, also in its branches. An empty list means any.
fn types(schema: &Value) -> Vec<&str> {
    let in_branches = schema.alternatives().flat_map(types);
    schema.type_names().chain(in_branches).collect()
}

/// How `new` refuses a value that `old` accepted.
fn narrowing(old: &Value, new: &Value, place: &str) -> Option<String> {
    let old_types = types(old);
    let new_types = types(new);
    let is_kept = |kind: &&str| {
        new_types.contains(kind) || (*kind == "integer" && new_types.contains(&"number"))
    };
    if !new_types.is_empty() && (old_types.is_empty() || !old_types.iter().all(is_kept)) {
        return Some(format!("the type of {place} has changed"));
    }
    if let Some(name) = first_extra(&new["required"], &old["required"]) {
        return Some(format!("{place}.{} is now required", name.text()));
    }
    let loses_choice = new["enum"].is_array()
        && (old["enum"].is_null() || first_extra(&old["enum"], &new["enum"]).is_some());
    let tightens = |key: &&str, is_tighter: fn(&f64, &f64) -> bool| match (
        new[key].as_f64(),
        old[key].as_f64(),
    ) {
        (Some(bound), Some(before)) => is_tighter(&bound, &before),
        (bound, _) => bound.is_some(),
    };
    let constrains = |key: &&str| !new[key].is_null() && new[key] != old[key];
    if loses_choice
        || CONSTRAINTS.iter().any(constrains)
        || LOWER_BOUNDS.iter().any(|key| tightens(key, f64::gt))
        || UPPER_BOUNDS.iter().any(|key| tightens(key, f64::lt))
    {
        return Some(format!("{place} takes fewer values"));
    }
    in_parts(old, new, place, narrowing)
}

/// The first item of `list` that `other` lacks.
fn first_extra<'a>(list: &'a Value, other: &Value) -> Option<&'a Value> {
    let others = other.items();
    list.items().iter().find(|item| !others.contains(item))
}

/// How `new` lacks something that a reader of `old` may rely on.
fn loss(old: &Value, new: &Value, place: &str) -> Option<String> {
    let old_types = types(old);
    if !old_types.is_empty() && !types(new).iter().all(|kind| old_types.contains(kind)) {
        return Some(format!("the type of {place} has changed"));
    }
    in_parts(old, new, place, loss)
}

fn in_parts(
    old: &Value,
    new: &Value,
    place: &str,
    compare: fn(&Value, &Value, &str) -> Option<String>,
) -> Option<String> {
    let in_property = |(name, before): (&String, &Value)| match new["properties"].get(name) {
        Some(after) => compare(before, after, &format!("{place}.{name}")),
        None => Some(format!("{place}.{name} is gone")),
    };
    let in_items = || compare(old.get("items")?, new.get("items")?, &format!("{place}[]"));
    let in_properties = old["properties"].entries().find_map(in_property);
    in_properties.or_else(in_items)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_refuses_an_old_call_breaks() {
        let tool = |properties: Value, required: Value| json!({"inputSchema": {"type": "object", "properties": properties, "required": required}});
        let old = tool(json!({"n": {"type": "integer", "maximum": 9}}), json!([]));
        for (properties, required, expected) in [
            (
                json!({"n": {"type": "number", "description": "New."}, "m": {}}),
                json!([]),
                None,
            ),
            (
                json!({"n": {"type": "integer"}}),
                json!(["n"]),
                Some("arguments.n is now required"),
            ),
            (
                json!({"n": {"type": "string"}}),
                json!([]),
                Some("the type of arguments.n has changed"),
            ),
            (
                json!({"n": {"type": "integer", "maximum": 5}}),
                json!([]),
                Some("arguments.n takes fewer values"),
            ),
            (json!({}), json!([]), Some("arguments.n is gone")),
        ] {
            assert_eq!(
                breaking_change(&old, &tool(properties, required)).as_deref(),
                expected
            );
        }
    }
}
