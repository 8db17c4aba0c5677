//! Turning any JSON Schema into one that model APIs accept.
//!
//! The result only guides the model. Arguments are checked against the server's own schema.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::config::Dialect;
use crate::json::{Lenient, LenientSchema};
use crate::text::shorten;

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
            let names = schema["properties"]
                .entries()
                .map(|(name, _)| name)
                .join(", ");
            let about = format!(
                "Too large to show. Its parameters: {}",
                shorten(&names, 8000)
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
            if adapted.contains_key("properties") {
                adapted.insert("type".into(), "object".into());
            } else if adapted.contains_key("items") {
                adapted.insert("type".into(), "array".into());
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
                    let adapt = |branch| self.branch(branch, depth);
                    Some(branches.iter().map(adapt).collect())
                }
                ("required", Value::Array(names)) => {
                    Some(names.iter().filter_map(Value::as_str).collect())
                }
                ("enum", Value::Array(values)) if !values.is_empty() => self.spend_on(value),
                ("const", _) => self.spend_on(value),
                // The boolean form is from draft 4, which APIs refuse.
                ("exclusiveMinimum" | "exclusiveMaximum", Value::Bool(_)) => None,
                (key, _) if CONSTRAINTS.split(' ').any(|known| known == key) => {
                    self.spend_on(value)
                }
                _ => None,
            };
            if let Some(value) = value {
                self.budget = self.budget.saturating_sub(value.text().len());
                adapted.insert(key.clone(), value);
            }
        }
        if schema["nullable"] == true
            && let Some(kind) = adapted.get_mut("type")
            && !matches!(kind.text(), "" | "null")
        {
            *kind = json!([kind, "null"]);
        }
        let tuple = match schema["prefixItems"].items() {
            [] => schema["items"].items(),
            items => items,
        };
        if can_descend && !tuple.is_empty() {
            let branches = tuple.iter().map(|item| self.node(item, depth + 1));
            adapted.insert("items".into(), json!({"anyOf": branches.collect_vec()}));
        }
        for part in schema["allOf"].items() {
            merge(&mut adapted, self.inline("allOf", part, depth));
        }
        if let Some(reference) = schema["$ref"].as_str() {
            match self.root.resolve(reference) {
                Some(target) => merge(&mut adapted, self.inline(reference, target, depth)),
                None => {
                    let reference = shorten(reference, 200);
                    note(&mut adapted, &format!("as defined at {reference}"));
                }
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
        let unfoldings = self.path.iter().filter(|seen| **seen == reference).count();
        if (unfoldings >= MAX_UNFOLDINGS && reference != "allOf") || self.path.len() >= 64 {
            let kind = known_types(&target["type"]);
            return Schema::from_iter(kind.map(|kind| ("type".into(), kind)));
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
            .find(|one| kind.text().eq_ignore_ascii_case(one))
    };
    let named = kind.items().iter().chain([kind]);
    match named.filter_map(known).at_most_one() {
        Ok(only) => only.map(Value::from),
        Err(several) => Some(several.collect()),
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
    let noted = format!("{description} ({remark})");
    schema.insert("description".into(), noted.trim_start().into());
}

fn required_in(schema: &Schema) -> impl Iterator<Item = &str> {
    let names = schema.get("required").map(Lenient::items);
    names.into_iter().flatten().map(Lenient::text)
}

/// Gemini refuses a required name that is not a property, and everyone refuses one that is repeated.
fn keep_known_required(schema: &mut Schema, wait_for_branches: bool) {
    let properties = schema.get("properties").unwrap_or(&Value::Null);
    let is_kept = |name: &&str| wait_for_branches || properties.get(name).is_some();
    let kept = required_in(schema).filter(is_kept).unique();
    let required = kept.map(Value::from).collect_vec();
    if required.is_empty() {
        schema.shift_remove("required");
    } else {
        schema.insert("required".into(), required.into());
    }
}

/// The root must be a plain object. Its alternatives become optional properties, and a remark.
fn flatten_root(mut root: Schema) -> Schema {
    let own = root.shift_remove("properties").unwrap_or_default();
    let mut properties = own.as_object().cloned().unwrap_or_default();
    for key in COMBINATORS {
        let branches = root.shift_remove(key).unwrap_or_default();
        let mut choices = Vec::new();
        for branch in branches.items().iter().filter_map(Value::as_object) {
            let names = required_in(branch).join(" and ");
            choices.extend((!names.is_empty()).then_some(names));
            for (name, property) in flatten_root(branch.clone())["properties"].entries() {
                let known = properties.entry(name).or_insert_with(|| property.clone());
                if known != property && !known["anyOf"].items().contains(property) {
                    if !known["anyOf"].is_array() {
                        *known = json!({"anyOf": [known]});
                    }
                    let earlier = known["anyOf"].items().iter();
                    *known = json!({"anyOf": earlier.chain([property]).collect_vec()});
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
        let kind = kinds.iter().find(|kind| *kind != "null");
        let kind = kind.cloned().unwrap_or("string".into());
        let others = kinds.iter().filter(|other| **other != kind);
        let remark = format!("or {}", others.map(Lenient::text).join(", "));
        note(&mut schema, &remark);
        schema.insert("type".into(), kind);
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf") {
        branches.retain(|branch| branch["type"] != "null");
        if branches.len() < 2 {
            let only = branches.pop().unwrap_or_default();
            schema.shift_remove("anyOf");
            merge(&mut schema, only.as_object().cloned().unwrap_or_default());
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
