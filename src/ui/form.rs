//! From typed text to the values that a JSON Schema wants, for tool calls and for servers' forms.

use serde_json::{Map, Value};

use super::ask::Asker;
use super::screen::{DIM, ERROR};
use crate::mcp::check::check_value;
use crate::text::Lenient;

pub struct Field<'a> {
    pub name: &'a str,
    pub schema: &'a Value,
    pub is_required: bool,
}

pub fn fields(schema: &Value) -> impl Iterator<Item = Field<'_>> {
    schema["properties"].as_object().into_iter().flatten().map(|(name, property)| Field {
        name,
        schema: property,
        is_required: schema["required"].items().iter().any(|required| required == name),
    })
}

/// Asks for each wanted field until its answer fits. Enter takes the default, or leaves an optional one out.
pub async fn fill(
    asker: &mut Asker<'_>,
    schema: &Value,
    is_wanted: impl Fn(&Field) -> bool,
) -> Option<Map<String, Value>> {
    let mut values = Map::new();
    for field in fields(schema).filter(is_wanted) {
        let Field { name, schema, is_required } = field;
        let default = schema.get("default").filter(|default| !default.is_null());
        let choices = choices(schema)
            .into_iter()
            .map(|(value, title)| title.map_or(plain(value), |title| format!("{} ({title})", plain(value))));
        let choices = Some(choices.collect::<Vec<_>>().join(", ")).filter(|choices| !choices.is_empty());
        let about = [schema["description"].nonempty().or(schema["title"].nonempty()), choices.as_deref()];
        about.into_iter().flatten().for_each(|line| asker.tell(DIM, "  ", line));
        let need = default.map_or(if is_required { "required" } else { "optional" }.into(), |default| {
            format!("default {}", plain(default))
        });
        let value = loop {
            let text = asker.line(&format!("{name} ({}, {need}):", type_name(schema))).await?;
            let typed = match default {
                _ if !text.is_empty() => {
                    coerce(&text, schema).and_then(|value| check_value(schema, &value).map(|()| value))
                }
                None if is_required => Err("This one is required.".into()),
                default => break default.cloned(),
            };
            match typed {
                Ok(value) => break Some(value),
                Err(fault) => asker.tell(ERROR, "  ", &fault),
            }
        };
        values.extend(value.map(|value| (name.to_owned(), value)));
    }
    Some(values)
}

pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    [schema].into_iter().chain(schema["anyOf"].items()).chain(schema["oneOf"].items())
}

/// The values to choose from, each with its title, in any of the ways that enums are written.
pub fn choices(schema: &Value) -> Vec<(&Value, Option<&str>)> {
    let listed = alternatives(schema.get("items").unwrap_or(schema)).flat_map(|option| {
        let named = option["enum"]
            .items()
            .iter()
            .enumerate()
            .map(|(index, value)| (value, option["enumNames"][index].nonempty()));
        named.chain(option.get("const").map(|value| (value, option["title"].nonempty())))
    });
    listed.collect()
}

fn types(schema: &Value) -> Vec<&str> {
    alternatives(schema)
        .flat_map(|option| option["type"].items().iter().chain([&option["type"]]))
        .filter_map(Value::as_str)
        .collect()
}

pub fn type_name(schema: &Value) -> String {
    let mut types = types(schema);
    types.dedup();
    if types.is_empty() { "any".into() } else { types.join(" or ") }
}

/// Text stays text wherever the schema allows only that, so that `007` is not taken for 7.
pub fn coerce(text: &str, schema: &Value) -> Result<Value, String> {
    let types = types(schema);
    let allows = |kind: &str| types.is_empty() || types.contains(&kind);
    let is_choice = |(value, title): &(&Value, Option<&str>)| plain(value) == text || *title == Some(text);
    if let Some((value, _)) =
        choices(schema).into_iter().find(is_choice).filter(|_| !types.contains(&"array"))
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
        _ => {
            let number = text
                .parse::<i64>()
                .map(Value::from)
                .ok()
                .or_else(|| Some(text.parse::<f64>().ok().filter(|n| n.is_finite())?.into()));
            let flag = match text.to_lowercase().as_str() {
                "true" | "yes" | "y" => Some(true.into()),
                "false" | "no" | "n" => Some(false.into()),
                _ => None,
            };
            let value = number.filter(|_| is_numeric).or(flag.filter(|_| allows("boolean")));
            value.ok_or_else(|| format!("'{text}' is not of the type {}.", type_name(schema)))
        }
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
            ("true", json!({"anyOf": [{"type": "string"}, {"type": "null"}]}), r#""true""#),
            ("007", json!({"type": "integer"}), "7"),
            ("123456789012345678901234567890", json!({"type": "integer"}), "123456789012345678901234567890"),
            ("Yes", json!({"type": "boolean"}), "true"),
            ("1, 2", json!({"type": "array", "items": {"type": "number"}}), "[1,2]"),
            ("Red", json!({"oneOf": [{"const": "#f00", "title": "Red"}]}), r##""#f00""##),
            (r#"{"a":1}"#, json!({}), r#"{"a":1}"#),
        ] {
            assert_eq!(coerce(text, &schema).unwrap().to_string(), expected);
        }
        assert!(coerce("1,5", &json!({"type": "number"})).is_err());
    }
}
