//! Mending arguments by a tool's schema, where what was written can mean only one thing.
//!
//! A value that the schema allows as it stands is never changed. The schema is the adapted one, in which
//! references are already inlined.

use serde_json::{Map, Value};

use crate::json::{LenientSchema, fill_defaults};
use crate::llm::loose_json;

/// `fits` goes by the tool's own schema, which may allow more than the adapted one says.
pub fn mend_arguments(
    arguments: &mut Map<String, Value>,
    schema: &Value,
    fits: impl Fn(&Value) -> bool,
) {
    unwrap_arguments(arguments, schema);
    let mut mended = arguments.clone();
    mend_object(&mut mended, schema);
    if mended != *arguments && !fits(&arguments.clone().into()) {
        *arguments = mended;
    }
}

/// Some models put the arguments inside one more object, named as in the form of a call.
fn unwrap_arguments(arguments: &mut Map<String, Value>, schema: &Value) {
    let is_parameter = |name: &str| schema["properties"].get(name).is_some();
    let Some((name, Value::Object(inner))) =
        arguments.iter().next().filter(|_| arguments.len() == 1)
    else {
        return;
    };
    let is_wrapper = ["arguments", "parameters", "properties", "input"].contains(&name.as_str())
        && !is_parameter(name);
    if is_wrapper && !inner.is_empty() && inner.keys().all(|name| is_parameter(name)) {
        *arguments = inner.clone();
    }
}

fn mend_object(object: &mut Map<String, Value>, schema: &Value) {
    object.retain(|name, value| {
        let Some(property) = schema["properties"].get(name) else {
            mend(value, &schema["additionalProperties"]);
            return true;
        };
        mend(value, property);
        let means_nothing = value.is_null() || *value == "";
        // A required one stays, and is refused, or its default would take the place of what the model wrote.
        !means_nothing || schema.requires(name) || property.allows_type_of(value)
    });
    // An argument that the tool does not have may be the missing one, misspelt.
    if object
        .keys()
        .all(|name| schema["properties"].get(name).is_some())
    {
        fill_defaults(object, schema);
    }
}

fn mend(value: &mut Value, schema: &Value) {
    if !schema.allows_type_of(value)
        && let Some(meant) = other_reading(value).filter(|meant| schema.allows_type_of(meant))
    {
        *value = meant;
    }
    // With two branches of one type, there is no telling whose parts to follow.
    let mut fitting = schema
        .branches()
        .into_iter()
        .filter(|branch| branch.allows_type_of(value));
    let (Some(branch), None) = (fitting.next(), fitting.next()) else {
        return;
    };
    match value {
        Value::Object(object) => mend_object(object, branch),
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| mend(item, &branch["items"])),
        _ => {}
    }
}

/// The value inside a string, or the text of a number or a truth value.
fn other_reading(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => {
            // A server in a typed language refuses 3.0 for an integer.
            let whole = text
                .strip_suffix(".0")
                .filter(|digits| digits.parse::<i64>().is_ok());
            loose_json::parse(whole.unwrap_or(text)).filter(|inner| !inner.is_string())
        }
        // An exponent is not kept as it was written, and may be a part of a hash such as 12e45.
        Value::Number(number) if number.as_str().contains(['e', 'E']) => None,
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mended(schema: Value, arguments: Value) -> Value {
        let mut arguments = arguments.as_object().unwrap().clone();
        mend_arguments(&mut arguments, &schema, |_| false);
        arguments.into()
    }

    fn mended_value(property: &Value, value: &Value) -> Value {
        mended(
            json!({"properties": {"a": property}, "required": ["a"]}),
            json!({"a": value}),
        )["a"]
            .take()
    }

    #[test]
    fn a_value_with_one_meaning_gets_its_type() {
        let rows = json!({"type": "array", "items": {"type": "object", "properties": {"n": {"type": "number"}}}});
        for (property, written, meant) in [
            (json!({"type": "integer"}), json!("12"), json!(12)),
            (json!({"type": "integer"}), json!("3.0"), json!(3)),
            (
                json!({"anyOf": [{"type": "boolean"}, {"type": "null"}]}),
                json!("True"),
                json!(true),
            ),
            (json!({"enum": [1, 2]}), json!("2"), json!(2)),
            (json!({"type": "string"}), json!(90210), json!("90210")),
            (rows, json!(r#"[{"n": "1.5"}]"#), json!([{"n": 1.5}])),
        ] {
            assert_eq!(mended_value(&property, &written), meant);
        }
    }

    #[test]
    fn a_value_that_fits_or_is_unclear_stays() {
        for (property, written) in [
            (json!({"type": "string"}), json!("[1]")),
            (json!({"type": "string"}), json!("null")),
            (json!({"type": ["string", "integer"]}), json!("12")),
            (json!({}), json!("12")),
            (json!({"type": "integer"}), json!("007")),
            (json!({"type": "integer"}), json!("1.5")),
            (json!({"type": "array"}), json!("a, b")),
            (json!({"type": "array"}), json!("[1, 2")),
            (json!({"type": "string"}), json!(null)),
        ] {
            assert_eq!(mended_value(&property, &written), written);
        }
    }

    #[test]
    fn nothing_is_left_out_only_where_it_is_not_a_value() {
        let properties = json!({
            "text": {"type": "string"},
            "count": {"type": "integer"},
            "parent": {"type": ["string", "null"]},
            "note": {"type": "string"},
            "scale": {"type": "string", "default": "css"},
        });
        let written = json!({"text": null, "count": "", "parent": null, "note": "", "scale": null});
        let meant = json!({"parent": null, "note": "", "scale": null});
        assert_eq!(
            mended(
                json!({"properties": properties, "required": ["scale"]}),
                written
            ),
            meant
        );
    }

    #[test]
    fn a_wrapper_is_removed_unless_it_is_a_parameter() {
        let written = json!({"arguments": {"a": 1}});
        assert_eq!(
            mended(json!({"properties": {"a": {}}}), written.clone()),
            json!({"a": 1})
        );
        assert_eq!(
            mended(
                json!({"properties": {"a": {}, "arguments": {}}}),
                written.clone()
            ),
            written
        );
    }
}
