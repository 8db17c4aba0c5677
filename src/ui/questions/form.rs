//! From typed text to the values that a JSON Schema wants, for tool calls and for servers' forms.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use crate::json::{Lenient, LenientSchema, check_value};

/// One property of an object's schema.
pub struct FormField<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub is_required: bool,
}

pub fn fields(schema: &Value) -> impl Iterator<Item = FormField<'_>> {
    let properties = schema["properties"].entries();
    properties.map(|(name, property)| FormField {
        name,
        schema: property,
        is_required: schema.requires(name),
    })
}

impl FormField<'_> {
    fn default(&self) -> Option<&Value> {
        self.schema.get("default").filter(|value| !value.is_null())
    }

    /// Its description and its choices. Either may be empty.
    pub fn help(&self) -> [String; 2] {
        let label = |(value, title): (&Value, _)| match title {
            Some(title) => format!("{} ({title})", value.to_plain()),
            None => value.to_plain(),
        };
        let description = self.schema["description"].nonempty();
        let about = description.unwrap_or(self.schema["title"].text());
        let choices = choices(self.schema).into_iter().map(label).join(", ");
        [about.into(), choices]
    }

    pub fn prompt(&self) -> String {
        let need = match self.default() {
            Some(default) => format!("default {}", default.to_plain()),
            None if self.is_required => "required".into(),
            None => "optional".into(),
        };
        format!("{} ({}, {need}):", self.name, type_name(self.schema))
    }

    /// The value for what was typed. Nothing typed takes the default, or leaves an optional field out.
    pub fn read(&self, typed: &str) -> Result<Option<Value>> {
        if typed.is_empty() {
            let is_lacking = self.is_required && self.default().is_none();
            ensure!(!is_lacking, "This one is required.");
            return Ok(self.default().cloned());
        }
        let value = coerce(typed, self.schema)?;
        check_value(self.schema, &value)?;
        Ok(Some(value))
    }
}

fn with_alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    [schema].into_iter().chain(schema.alternatives())
}

/// The values to choose from, each with its title, in any of the ways that enums are written.
pub fn choices(schema: &Value) -> Vec<(&Value, Option<&str>)> {
    let mut choices = Vec::new();
    for option in with_alternatives(schema.get("items").unwrap_or(schema)) {
        for (index, value) in option["enum"].items().iter().enumerate() {
            choices.push((value, option["enumNames"][index].nonempty()));
        }
        if let Some(value) = option.get("const") {
            choices.push((value, option["title"].nonempty()));
        }
    }
    choices
}

fn types(schema: &Value) -> Vec<&str> {
    with_alternatives(schema)
        .flat_map(Value::type_names)
        .collect()
}

fn type_name(schema: &Value) -> String {
    match &types(schema)[..] {
        [] => "any".into(),
        types => types.iter().dedup().join(" or "),
    }
}

/// Text stays text wherever the schema allows only that, so that `007` is not taken for 7.
pub fn coerce(text: &str, schema: &Value) -> Result<Value> {
    let types = types(schema);
    let allows = |kind: &str| types.is_empty() || types.contains(&kind);
    let is_choice =
        |(value, title): &(&Value, Option<&str>)| value.to_plain() == text || *title == Some(text);
    if !types.contains(&"array")
        && let Some((value, _)) = choices(schema).into_iter().find(is_choice)
    {
        return Ok(value.clone());
    }
    let is_numeric = allows("number") || allows("integer");
    match serde_json::from_str(text) {
        Ok(value @ Value::Number(_)) if is_numeric => Ok(value),
        Ok(value @ Value::Bool(_)) if allows("boolean") => Ok(value),
        Ok(value @ Value::Array(_)) if allows("array") => Ok(value),
        Ok(value @ Value::Object(_)) if allows("object") => Ok(value),
        Ok(Value::Null) if allows("null") => Ok(Value::Null),
        _ if allows("string") => Ok(text.into()),
        _ if allows("array") && !text.trim_start().starts_with(['[', '{']) => text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(|item| coerce(item, &schema["items"]))
            .collect(),
        _ if is_numeric && let Ok(whole) = text.parse::<i64>() => Ok(whole.into()),
        _ if is_numeric && let Ok(number @ f64::MIN..=f64::MAX) = text.parse() => Ok(number.into()),
        _ => match text.to_lowercase().as_str() {
            "true" | "yes" | "y" if allows("boolean") => Ok(true.into()),
            "false" | "no" | "n" if allows("boolean") => Ok(false.into()),
            _ => bail!("'{text}' is not of the type {}.", type_name(schema)),
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::coerce;

    #[test]
    fn the_schema_decides_the_type() {
        for (text, schema, expected) in [
            ("007", json!({"type": "string"}), r#""007""#),
            (
                "true",
                json!({"anyOf": [{"type": "string"}, {"type": "null"}]}),
                r#""true""#,
            ),
            ("007", json!({"type": "integer"}), "7"),
            (
                "123456789012345678901234567890",
                json!({"type": "integer"}),
                "123456789012345678901234567890",
            ),
            ("Yes", json!({"type": "boolean"}), "true"),
            (
                "1, 2",
                json!({"type": "array", "items": {"type": "number"}}),
                "[1,2]",
            ),
            (
                "Red",
                json!({"oneOf": [{"const": "#f00", "title": "Red"}]}),
                r##""#f00""##,
            ),
            (r#"{"a":1}"#, json!({}), r#"{"a":1}"#),
        ] {
            assert_eq!(coerce(text, &schema).unwrap().to_string(), expected);
        }
        assert!(coerce("1,5", &json!({"type": "number"})).is_err());
    }
}
