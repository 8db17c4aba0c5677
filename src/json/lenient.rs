//! Forgiving reads of JSON that another program wrote, where absent, null and mistyped all mean empty.

use serde_json::Value;

/// Reads of any value.
pub trait Lenient {
    fn text(&self) -> &str;

    fn items(&self) -> &[Value];

    /// The fields of an object.
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;

    /// The value as a person would type it: a string without its quotes, and anything else as JSON.
    fn to_plain(&self) -> String;

    fn nonempty(&self) -> Option<&str> {
        Some(self.text()).filter(|text| !text.is_empty())
    }
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Self] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Self)> {
        self.as_object().into_iter().flatten()
    }

    fn to_plain(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), String::from)
    }
}

/// Reads of a JSON Schema.
pub trait LenientSchema {
    /// The schemas in its `anyOf` and its `oneOf`.
    fn alternatives(&self) -> impl Iterator<Item = &Value>;

    /// The names in its own `type`, which may be one name or a list.
    fn type_names(&self) -> impl Iterator<Item = &str>;

    fn requires(&self, property: &str) -> bool;

    /// Its alternatives at any depth. It is its own only one if it has none.
    fn branches(&self) -> Vec<&Value>;

    /// Whether it allows values of the type that `value` has.
    fn allows_type_of(&self, value: &Value) -> bool;

    /// What a `$ref` such as `#/$defs/Item` leads to. A URL or a file is never fetched.
    fn pointed_at(&self, reference: &str) -> Option<&Value>;

    /// The same, or else the definition that an anchor such as `#item` most likely means.
    fn resolve(&self, reference: &str) -> Option<&Value>;
}

impl LenientSchema for Value {
    fn alternatives(&self) -> impl Iterator<Item = &Self> {
        self["anyOf"].items().iter().chain(self["oneOf"].items())
    }

    fn type_names(&self) -> impl Iterator<Item = &str> {
        let listed = self["type"].items().iter().filter_map(Self::as_str);
        listed.chain(self["type"].as_str())
    }

    fn requires(&self, property: &str) -> bool {
        self["required"].items().iter().any(|name| name == property)
    }

    fn branches(&self) -> Vec<&Self> {
        let nested: Vec<&Self> = self.alternatives().flat_map(Self::branches).collect();
        if nested.is_empty() || self.get("type").is_some() {
            vec![self]
        } else {
            nested
        }
    }

    fn allows_type_of(&self, value: &Self) -> bool {
        let mut branches = self.branches().into_iter();
        branches.any(|branch| branch_allows(branch, value))
    }

    fn pointed_at(&self, reference: &str) -> Option<&Self> {
        let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
        self.pointer(&pointer.decode_utf8().ok()?)
    }

    fn resolve(&self, reference: &str) -> Option<&Self> {
        let anchor = reference.strip_prefix('#')?;
        let mut definitions = self["$defs"].entries().map(|(_, definition)| definition);
        self.pointed_at(reference)
            .or_else(|| definitions.find(|definition| definition["$anchor"] == anchor))
    }
}

fn branch_allows(branch: &Value, value: &Value) -> bool {
    let is_named = |name: &Value| match name.text() {
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        name => name == type_name(value),
    };
    let choices = Vec::from_iter(branch["enum"].items().iter().chain(branch.get("const")));
    let has_its_type = |choice: &Value| type_name(choice) == type_name(value);
    match &branch["type"] {
        Value::Array(names) => names.iter().any(is_named),
        Value::Null => choices.is_empty() || choices.into_iter().any(has_its_type),
        name => is_named(name),
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}
