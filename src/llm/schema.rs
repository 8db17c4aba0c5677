//! Turning any JSON Schema into one that model APIs accept.
//!
//! The result only guides the model. Arguments are checked against the server's own schema.

use serde_json::{Map, Value, json};

use crate::json::{Lenient, LenientSchema};
use crate::text::shorten;

pub use crate::config::profile::Dialect;

const MAX_BYTES: usize = 90_000;
/// Tried in turn until the result is small enough.
const DEPTHS: [usize; 6] = [24, 12, 6, 3, 2, 1];
/// How often a recursive type is unfolded along one path.
const MAX_UNFOLDINGS: usize = 2;
const COMBINATORS: [&str; 2] = ["anyOf", "oneOf"];
const TYPES: [&str; 7] = [
    "object", "array", "string", "number", "integer", "boolean", "null",
];
const CONSTRAINTS: &str = "default format pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf \
    minLength maxLength minItems maxItems uniqueItems";

type Schema = Map<String, Value>;

pub fn adapt(schema: &Value, dialect: Dialect) -> Value {
    let within_bounds = |max_depth| {
        let mut adapter = Adapter {
            root: schema,
            dialect,
            max_depth,
            path: Vec::new(),
            budget: MAX_BYTES * 4,
        };
        let adapted = Value::Object(flatten_root(adapter.node(schema, 0)));
        (adapter.budget > 0 && adapted.to_string().len() <= MAX_BYTES).then_some(adapted)
    };
    DEPTHS
        .into_iter()
        .find_map(within_bounds)
        .unwrap_or_else(|| {
            let names: Vec<&str> = schema["properties"]
                .entries()
                .map(|(name, _)| &**name)
                .collect();
            let about = format!(
                "Too large to show. Its parameters: {}",
                shorten(&names.join(", "), 8000)
            );
            json!({"type": "object", "properties": {}, "description": about})
        })
}

struct Adapter<'a> {
    root: &'a Value,
    dialect: Dialect,
    max_depth: usize,
    /// The references being inlined.
    path: Vec<&'a str>,
    /// Bounds the work, which references can make exponential.
    budget: usize,
}

impl<'a> Adapter<'a> {
    fn node(&mut self, schema: &'a Value, depth: usize) -> Schema {
        let mut adapted = self.keywords(schema, depth);
        if !adapted.contains_key("type")
            && !COMBINATORS.iter().any(|key| adapted.contains_key(*key))
        {
            let implied = [("properties", "object"), ("items", "array")];
            if let Some((_, kind)) = implied
                .into_iter()
                .find(|(key, _)| adapted.contains_key(*key))
            {
                adapted.insert("type".into(), kind.into());
            }
        }
        let kind = adapted.get("type").cloned().unwrap_or_default();
        if kind == "array" || kind.items().contains(&"array".into()) {
            adapted.entry("items").or_insert(json!({}));
        }
        keep_known_required(&mut adapted, depth == 0);
        if self.dialect == Dialect::Plain {
            simplify(adapted)
        } else {
            adapted
        }
    }

    fn keywords(&mut self, schema: &'a Value, depth: usize) -> Schema {
        let mut adapted = Schema::new();
        self.budget = self.budget.saturating_sub(16);
        let Some(fields) = schema.as_object().filter(|_| self.budget > 0) else {
            return adapted;
        };
        let can_descend = depth < self.max_depth;
        for (key, value) in fields {
            let value = match (key.as_str(), value) {
                ("type", _) => known_types(value),
                ("description", Value::String(text)) => {
                    Some(shorten(text, if can_descend { 4000 } else { 200 }).into())
                }
                ("properties", Value::Object(properties)) if can_descend => {
                    let child = |(name, child): (&String, &'a Value)| {
                        (name.clone(), Value::from(self.node(child, depth + 1)))
                    };
                    Some(properties.iter().map(child).collect())
                }
                ("items" | "additionalProperties", Value::Object(_)) if can_descend => {
                    Some(self.node(value, depth + 1).into())
                }
                ("additionalProperties", Value::Bool(_)) => Some(value.clone()),
                ("anyOf" | "oneOf", Value::Array(branches))
                    if can_descend && !branches.is_empty() =>
                {
                    Some(
                        branches
                            .iter()
                            .map(|branch| self.branch(branch, depth))
                            .collect(),
                    )
                }
                ("required", Value::Array(names)) => Some(
                    names
                        .iter()
                        .filter(|name| name.is_string())
                        .cloned()
                        .collect(),
                ),
                ("enum", Value::Array(values)) if !values.is_empty() => self.spend_on(value),
                ("const", _) => self.spend_on(value),
                // The boolean form is from draft 4, which APIs refuse.
                ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => None,
                (key, _) if CONSTRAINTS.split(' ').any(|known| known == key) => {
                    self.spend_on(value)
                }
                _ => None,
            };
            self.budget = self
                .budget
                .saturating_sub(value.as_ref().map_or(0, |value| value.text().len()));
            adapted.extend(value.map(|value| (key.clone(), value)));
        }
        if schema["nullable"] == true
            && let Some(kind) = adapted
                .get_mut("type")
                .filter(|kind| kind.is_string() && *kind != "null")
        {
            *kind = json!([kind, "null"]);
        }
        let tuple = [&schema["prefixItems"], &schema["items"]]
            .into_iter()
            .find(|tuple| !tuple.items().is_empty());
        if let Some(tuple) = tuple.filter(|_| can_descend) {
            let branches: Value = tuple
                .items()
                .iter()
                .map(|item| self.node(item, depth + 1))
                .collect();
            adapted.insert("items".into(), json!({"anyOf": branches}));
        }
        for part in schema["allOf"].items() {
            merge(&mut adapted, self.inline("allOf", part, depth));
        }
        if let Some(reference) = schema["$ref"].as_str() {
            match self.root.resolve(reference) {
                Some(target) => merge(&mut adapted, self.inline(reference, target, depth)),
                None => note(
                    &mut adapted,
                    &format!("as defined at {}", shorten(reference, 200)),
                ),
            }
        }
        adapted
    }

    /// A branch at the root may require a property that the root defines.
    fn branch(&mut self, branch: &'a Value, depth: usize) -> Schema {
        if depth == 0 {
            self.inline("allOf", branch, 0)
        } else {
            self.node(branch, depth + 1)
        }
    }

    fn inline(&mut self, reference: &'a str, target: &'a Value, depth: usize) -> Schema {
        let unfoldings = self
            .path
            .iter()
            .filter(|seen| **seen == reference && reference != "allOf")
            .count();
        if unfoldings >= MAX_UNFOLDINGS || self.path.len() >= 64 {
            return known_types(&target["type"])
                .map(|kind| ("type".to_owned(), kind))
                .into_iter()
                .collect();
        }
        self.path.push(reference);
        let inlined = self.keywords(target, depth);
        self.path.pop();
        inlined
    }

    fn spend_on(&mut self, value: &Value) -> Option<Value> {
        let size = value.to_string().len();
        // One huge enum is dropped rather than let it cost the rest of the schema.
        (size < MAX_BYTES / 4).then(|| {
            self.budget = self.budget.saturating_sub(size);
            value.clone()
        })
    }
}

fn known_types(kind: &Value) -> Option<Value> {
    let known = |kind: &Value| {
        TYPES
            .into_iter()
            .find(|known| kind.text().eq_ignore_ascii_case(known))
    };
    let mut kinds: Vec<&str> = kind
        .items()
        .iter()
        .chain([kind])
        .filter_map(known)
        .collect();
    if kinds.len() > 1 {
        Some(kinds.into())
    } else {
        kinds.pop().map(Value::from)
    }
}

fn merge(into: &mut Schema, other: Schema) {
    for (key, value) in other {
        match (into.get_mut(&key), value) {
            (Some(Value::Object(ours)), Value::Object(theirs)) if key == "properties" => {
                for (name, property) in theirs {
                    ours.entry(name).or_insert(property);
                }
            }
            (Some(Value::Array(ours)), Value::Array(theirs)) if key == "required" => {
                ours.extend(theirs)
            }
            (Some(_), _) => {}
            (None, value) => drop(into.insert(key, value)),
        }
    }
}

fn note(schema: &mut Schema, remark: &str) {
    let description = schema.get("description").map_or("", Lenient::text);
    schema.insert(
        "description".into(),
        format!("{description} ({remark})").trim_start().into(),
    );
}

/// Gemini refuses a required name that is not a property, and everyone refuses one that is repeated.
fn keep_known_required(schema: &mut Schema, wait_for_branches: bool) {
    let properties = schema.get("properties").and_then(Value::as_object);
    let mut seen = std::collections::HashSet::new();
    let is_kept = |name: &&Value| {
        (wait_for_branches
            || properties.is_some_and(|properties| properties.contains_key(name.text())))
            && seen.insert(name.text().to_owned())
    };
    let required: Vec<Value> = schema
        .get("required")
        .map_or(&[][..], Lenient::items)
        .iter()
        .filter(is_kept)
        .cloned()
        .collect();
    if required.is_empty() {
        schema.shift_remove("required");
    } else {
        schema.insert("required".into(), required.into());
    }
}

/// The root must be a plain object. Its alternatives become optional properties, and a remark.
fn flatten_root(mut root: Schema) -> Schema {
    let mut properties = root
        .shift_remove("properties")
        .and_then(|p| p.as_object().cloned())
        .unwrap_or_default();
    for key in COMBINATORS {
        let branches = root.shift_remove(key).unwrap_or_default();
        let mut choices = Vec::new();
        for branch in branches.items().iter().filter_map(Value::as_object) {
            let names: Vec<&str> = branch
                .get("required")
                .map_or(&[][..], Lenient::items)
                .iter()
                .map(Lenient::text)
                .collect();
            choices.extend((!names.is_empty()).then(|| names.join(" and ")));
            for (name, property) in flatten_root(branch.clone())["properties"].entries() {
                let known = properties.entry(name).or_insert_with(|| property.clone());
                if known != property && !known["anyOf"].items().contains(property) {
                    let mut alternatives = known["anyOf"]
                        .as_array()
                        .cloned()
                        .unwrap_or_else(|| vec![known.clone()]);
                    alternatives.push(property.clone());
                    *known = json!({"anyOf": alternatives});
                }
            }
        }
        if !choices.is_empty() {
            note(&mut root, &format!("give {}", choices.join(", or ")));
        }
    }
    root.retain(|key, _| {
        ["description", "required", "additionalProperties"].contains(&key.as_str())
    });
    let mut flat = Schema::from_iter([
        ("type".into(), "object".into()),
        ("properties".into(), properties.into()),
    ]);
    flat.extend(root);
    keep_known_required(&mut flat, false);
    flat
}

/// Rewrites one node in [`Dialect::Plain`]. What cannot stay as a keyword stays as a remark.
fn simplify(mut schema: Schema) -> Schema {
    if let Some(branches) = schema.shift_remove("oneOf") {
        schema.entry("anyOf").or_insert(branches);
    }
    if let Some(only) = schema.shift_remove("const") {
        schema.insert("enum".into(), json!([only]));
    }
    if let Some(Value::Array(kinds)) = schema.get("type") {
        let kind = kinds
            .iter()
            .find(|kind| *kind != "null")
            .cloned()
            .unwrap_or_else(|| "string".into());
        let others: Vec<&str> = kinds
            .iter()
            .filter(|other| **other != kind)
            .map(Lenient::text)
            .collect();
        let remark = format!("or {}", others.join(", "));
        note(&mut schema, &remark);
        schema.insert("type".into(), kind);
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if branches.len() < 2 {
            let only = branches
                .pop()
                .and_then(|branch| branch.as_object().cloned())
                .unwrap_or_default();
            schema.shift_remove("anyOf");
            merge(&mut schema, only);
        }
    }
    let is_text_enum = schema
        .get("enum")
        .is_some_and(|values| values.items().iter().all(Value::is_string));
    if is_text_enum {
        schema.insert("type".into(), "string".into());
    }
    let mut remarks = Vec::new();
    schema.retain(|key, value| {
        let is_kept = matches!(
            &**key,
            "type" | "description" | "properties" | "required" | "items" | "anyOf"
        ) || (key == "enum" && is_text_enum);
        if !is_kept && key != "additionalProperties" && !value.is_null() {
            remarks.push(format!("{key}: {value}"));
        }
        is_kept
    });
    if !remarks.is_empty() {
        note(&mut schema, &remarks.join(", "));
    }
    schema
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn alternatives_at_the_root_become_properties() {
        let branch = |kind: &str, name: &str| json!({"properties": {"kind": {"const": kind}, name: {"type": "string"}}, "required": [name]});
        let adapted = adapt(
            &json!({"oneOf": [branch("a", "id"), {"$ref": "#/$defs/b"}], "$defs": {"b": branch("b", "url")}}),
            Dialect::Full,
        );
        assert_eq!(adapted["description"], "(give id, or url)");
        assert_eq!(
            adapted["properties"],
            json!({"kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "id": {"type": "string"}, "url": {"type": "string"}})
        );
    }

    #[test]
    fn the_plain_dialect_keeps_constraints_as_remarks() {
        let pattern = json!({"anyOf": [{"type": "string", "pattern": "\\d+"}, {"type": "null"}], "default": null});
        let schema = json!({"properties": {"pattern": pattern, "n": {"type": ["integer", "null"], "enum": [1]}}, "required": ["gone"]});
        let expected = json!({"type": "object", "properties": {
            "pattern": {"type": "string", "description": "(pattern: \"\\\\d+\")"},
            "n": {"type": "integer", "description": "(or null) (enum: [1])"},
        }});
        assert_eq!(adapt(&schema, Dialect::Plain), expected);
    }

    #[test]
    fn references_that_explode_stay_bounded() {
        let level = |n: usize| {
            (0..10)
                .map(|i| {
                    (
                        format!("p{i}"),
                        json!({"$ref": format!("#/$defs/{}", n + 1)}),
                    )
                })
                .collect::<Value>()
        };
        let definitions: Value = (0..40)
            .map(|n| {
                (
                    n.to_string(),
                    json!({"type": "object", "properties": level(n)}),
                )
            })
            .collect();
        let adapted = adapt(
            &json!({"$ref": "#/$defs/0", "$defs": definitions}),
            Dialect::Full,
        );
        assert!(adapted.to_string().len() <= MAX_BYTES);
        assert_eq!(
            adapted["properties"]["p9"]["properties"]["p9"]["type"],
            "object"
        );
    }

    fn any_schema() -> impl Strategy<Value = Value> {
        let leaves = ["#", "#/properties/a", "https://example.org/s", "#/nowhere"]
            .map(|to| json!({"$ref": to}));
        let odd = [
            json!(true),
            json!(null),
            json!({"type": "array"}),
            json!({"type": ["array", "null"]}),
            json!({"const": 1}),
        ];
        prop::sample::select([&leaves[..], &odd[..]].concat()).prop_recursive(4, 40, 4, |inner| {
            let key = prop::sample::select(vec![
                "items",
                "properties",
                "anyOf",
                "oneOf",
                "allOf",
                "prefixItems",
                "type",
            ]);
            prop::collection::vec((key, inner.clone(), inner, 0..3), 0..4).prop_map(|fields| {
                let shaped = |a: Value, b: Value, shape| {
                    [json!([a, b]), json!({"a": a, "b": b}), a][shape as usize].clone()
                };
                fields
                    .into_iter()
                    .map(|(key, a, b, shape)| (key, shaped(a, b, shape)))
                    .collect()
            })
        })
    }

    fn is_acceptable(node: &Value) -> bool {
        let properties = node["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::values);
        let mut children = properties
            .chain(node.get("items"))
            .chain(node["anyOf"].items())
            .chain(node["oneOf"].items());
        node.is_object()
            && node.get("$ref").is_none()
            && (node["type"] != "array" || node["items"].is_object())
            && children.all(is_acceptable)
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn any_schema_becomes_an_acceptable_one(schema in any_schema(), plain: bool) {
            let adapted = adapt(&schema, if plain { Dialect::Plain } else { Dialect::Full });
            prop_assert!(adapted["type"] == "object" && adapted["properties"].is_object());
            prop_assert!(["anyOf", "oneOf", "allOf"].iter().all(|key| adapted.get(key).is_none()));
            prop_assert!(is_acceptable(&adapted), "{adapted}");
        }
    }
}
