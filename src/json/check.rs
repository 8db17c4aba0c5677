//! Checking a value against a server's JSON Schema.
//!
//! References let a small schema overflow the validator's stack or keep it busy for ever, and it has no limits
//! of its own. So the work is measured first, and a schema that asks for too much is not used.

use std::borrow::Cow;
use std::sync::{Once, OnceLock};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{Lenient, LenientSchema};
use crate::text::shorten;

/// Of the values that hold a `$ref` at any depth. Compiling may descend through all of them at once.
const MAX_LINKS: usize = 1_500;
const MAX_STEPS: usize = 1_000_000;
const MAX_NESTING: usize = 400;

/// What checking a value has found.
#[derive(Debug, PartialEq)]
pub enum Fit {
    Fits,
    Misfit(Faults),
    /// The schema is invalid, refers outside itself, or asks for too much work.
    Uncheckable,
}

/// The ways in which a value is not what it should be.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Faults(pub String);

impl Fit {
    /// A value that cannot be checked passes.
    pub fn unless_misfit(self) -> Result<(), Faults> {
        match self {
            Self::Misfit(faults) => Err(faults),
            Self::Fits | Self::Uncheckable => Ok(()),
        }
    }
}

/// Keeps the compiled form of one schema.
#[derive(Default)]
pub struct Checker(OnceLock<Option<jsonschema::Validator>>);

impl Checker {
    pub fn check(&self, schema: &Value, value: &Value) -> Fit {
        self.fit(schema, value, SchemaReading::Plain)
    }

    /// Also takes a null where the schema has OpenAPI's `nullable`, since the server that wrote it does.
    pub fn check_arguments(&self, schema: &Value, value: &Value) -> Fit {
        self.fit(schema, value, SchemaReading::WithNullable)
    }

    fn fit(&self, schema: &Value, value: &Value, reading: SchemaReading) -> Fit {
        let mut work = WorkMeter {
            root: schema,
            steps_left: MAX_STEPS,
        };
        let compiled = || self.0.get_or_init(|| compile(schema, reading));
        let Some(Some(validator)) = work.apply(schema, value, 0).map(|()| compiled()) else {
            return Fit::Uncheckable;
        };
        let describe = |error: jsonschema::ValidationError| {
            let message = shorten(&error.to_string(), 400).into_owned();
            match error.instance_path().to_string().strip_prefix('/') {
                Some(path) => format!("{path}: {message}"),
                None => message,
            }
        };
        let mut faults = validator.iter_errors(value).take(5).map(describe);
        match faults.join("; ") {
            none if none.is_empty() => Fit::Fits,
            faults => Fit::Misfit(Faults(faults)),
        }
    }
}

/// What a schema is taken to ask for.
enum SchemaReading {
    Plain,
    WithNullable,
    WithFormats,
}

fn compile(schema: &Value, reading: SchemaReading) -> Option<jsonschema::Validator> {
    if !is_measurable(schema) {
        return None;
    }
    let mut schema = Cow::Borrowed(schema);
    if matches!(reading, SchemaReading::WithNullable) {
        allow_nullable(schema.to_mut());
    }
    let checks_formats = matches!(reading, SchemaReading::WithFormats);
    let options = jsonschema::options().should_validate_formats(checks_formats);
    options.build(&schema).ok()
}

fn allow_nullable(schema: &mut Value) {
    if schema["nullable"] == true && schema["type"].is_string() && schema["type"] != "null" {
        schema["type"] = json!([schema["type"], "null"]);
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
            choices.push(Value::Null);
        }
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(allow_nullable),
        Value::Array(items) => items.iter_mut().for_each(allow_nullable),
        _ => {}
    }
}

/// The first check of a run also compiles a meta-schema, which takes longer than all the rest of a call.
/// This has that done on another thread.
pub fn prepare_first_check() {
    static PREPARED: Once = Once::new();
    PREPARED.call_once(|| {
        std::thread::spawn(|| Checker::default().check(&json!({}), &Value::Null));
    });
}

/// Where and why a schema is not valid, as words to follow its name. One that is too large to compile passes.
pub fn schema_fault(schema: &Value) -> Option<String> {
    if links(schema) > MAX_LINKS {
        return None;
    }
    let error = jsonschema::validator_for(schema).err()?;
    let (path, message) = (error.instance_path(), error.to_string());
    Some(format!("{path}: {}", shorten(&message, 300)))
}

/// Checks a value that the user typed, formats included.
pub fn check_value(schema: &Value, value: &Value) -> Result<(), Faults> {
    let fit = Checker::default().fit(schema, value, SchemaReading::WithFormats);
    fit.unless_misfit()
}

pub fn depth(value: &Value) -> usize {
    let depths = children(value).map(|child| depth(child) + 1);
    depths.max().unwrap_or(0)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    value.entries().map(|(_, field)| field).chain(value.items())
}

fn links(schema: &Value) -> usize {
    let below: usize = children(schema).map(links).sum();
    below + usize::from(below > 0 || schema["$ref"].is_string())
}

/// Whether [`WorkMeter`] follows this schema's references to where the validator does, and they are few enough.
fn is_measurable(schema: &Value) -> bool {
    let is_draft_4 = schema["$schema"].text().contains("draft-04");
    let id_keyword = if is_draft_4 { "id" } else { "$id" };
    match links(schema) {
        0 => true,
        links => links <= MAX_LINKS && !has_inner_root(schema, id_keyword),
    }
}

/// Below an id, or another draft's name, `#` no longer means the whole schema.
fn has_inner_root(schema: &Value, id_keyword: &str) -> bool {
    children(schema).any(|inner| {
        inner[id_keyword].is_string()
            || inner["$schema"].is_string()
            || has_inner_root(inner, id_keyword)
    })
}

/// Follows every branch that a validator might take.
struct WorkMeter<'a> {
    root: &'a Value,
    steps_left: usize,
}

impl WorkMeter<'_> {
    /// `schema` may also be a list of them.
    fn apply(&mut self, schema: &Value, value: &Value, nesting: usize) -> Option<()> {
        if self.steps_left == 0 || nesting >= MAX_NESTING {
            return None;
        }
        self.steps_left -= 1;
        let root = self.root;
        let mut apply = |schema: &Value, value: &Value| self.apply(schema, value, nesting + 1);
        for one in schema.items() {
            apply(one, value)?;
        }
        for (keyword, inner) in schema.entries() {
            match keyword.as_str() {
                "$ref" => apply(root.pointed_at(inner.text())?, value)?,
                "$dynamicRef" | "$recursiveRef" => return None,
                "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => {
                    apply(inner, value)?
                }
                "dependentSchemas" | "dependencies" => {
                    children(inner).try_for_each(|one| apply(one, value))?
                }
                "properties" => {
                    let mut fields = value.entries();
                    fields.try_for_each(|(name, field)| apply(&inner[name], field))?
                }
                "patternProperties" => children(inner)
                    .try_for_each(|one| children(value).try_for_each(|field| apply(one, field)))?,
                "items"
                | "prefixItems"
                | "additionalItems"
                | "unevaluatedItems"
                | "contains"
                | "additionalProperties"
                | "unevaluatedProperties"
                | "propertyNames" => children(value).try_for_each(|child| apply(inner, child))?,
                _ => {}
            }
        }
        Some(())
    }
}

/// Gives each required argument that is missing its default, where it has one.
pub fn fill_defaults(object: &mut Map<String, Value>, schema: &Value) {
    for name in schema["required"].items().iter().map(Lenient::text) {
        if let Some(default) = schema["properties"][name].get("default") {
            object.entry(name).or_insert_with(|| default.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
        let definition = |n: usize| {
            (
                n.to_string(),
                link(json!({"$ref": format!("#/$defs/{}", n + 1)})),
            )
        };
        let last = (length.to_string(), json!({"type": "string"}));
        json!({"$ref": "#/$defs/0", "$defs": (0..length).map(definition).chain([last]).collect::<Value>()})
    }

    #[test]
    fn a_recursive_type_is_checked_to_its_leaves() {
        let tree = json!({"type": "object", "properties": {"kids": {"items": {"$ref": "#"}}}});
        let value = (0..20).fold(json!(1), |leaf, _| json!({"kids": [leaf]}));
        let fit = Checker::default().check(&tree, &value);
        assert!(matches!(fit, Fit::Misfit(Faults(faults)) if faults.contains("not of type")));
    }

    #[test]
    fn a_schema_that_asks_for_too_much_is_not_used() {
        let doubling =
            json!({"anyOf": [{"items": {"$ref": "#"}, "maxItems": 0}, {"items": {"$ref": "#"}}]});
        for (schema, value) in [
            (json!({"$ref": "#"}), json!(1)),
            (chain(20_000, |next| next), json!(1)),
            (
                chain(20_000, |next| json!({"properties": {"a": next}})),
                json!(1),
            ),
            (chain(40, |next| json!({"allOf": [next, next]})), json!(1)),
            (doubling, (0..60).fold(json!(1), |inner, _| json!([inner]))),
        ] {
            assert_eq!(Checker::default().check(&schema, &value), Fit::Uncheckable);
        }
    }

    #[test]
    fn a_reference_that_could_lead_elsewhere_is_not_followed() {
        let anchored = json!({
            "$ref": "#a",
            "$defs": {"other": {"$id": "urn:other", "$anchor": "a"}, "real": {"$anchor": "a", "type": "string"}},
        });
        let below_an_id = json!({
            "$ref": "#/$defs/inner/$defs/start",
            "$defs": {
                "end": {},
                "inner": {"$id": "urn:inner", "$defs": {"start": {"$ref": "#/$defs/end"}, "end": {"type": "string"}}},
            },
        });
        for schema in [anchored, below_an_id] {
            assert_eq!(
                Checker::default().check(&schema, &json!(1)),
                Fit::Uncheckable
            );
        }
    }

    #[test]
    fn an_invalid_schema_is_not_used() {
        let schema = json!({"multipleOf": 0});
        assert_eq!(
            Checker::default().check(&schema, &json!(1)),
            Fit::Uncheckable
        );
    }
}
