//! Finding the server entries in a file, ours or another host's, and saying where it is wrong.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use jsonc_parser::ast::{self, ObjectProp};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::ParseErrorKind;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde_json::Value;

use super::Definition;
use super::definition::{near_miss, unread_keys};
use crate::json::Lenient;
use crate::platform::files::{self, MIB, line_at};

pub const MAX_SIZE: usize = 4 * MIB;
const MAX_SERVERS: usize = 256;

/// Where hosts keep their servers, ours first.
pub const ROOTS: &[&[&str]] = &[
    &["mcpServers"],
    &["servers"],
    &["context_servers"],
    &["mcp_servers"],
    &["mcp.servers"],
    &["mcp", "servers"],
];
const TARGET_KEYS: &[&str] = &["command", "url", "serverUrl", "httpUrl"];
const BACKSLASHES: &str =
    "this looks like a Windows path with single backslashes. Write each \\ as \\\\, or as /.";

/// Comments and trailing commas, as editors allow them. The parser's own defaults also accept missing commas.
pub const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    /// `file:line`.
    pub place: String,
    /// The keys that lead from the root to the object that holds this entry.
    pub root: &'static [&'static str],
    /// A faulty entry costs only its own server.
    pub definition: Result<Definition, String>,
    /// Another host's settings for it that mean nothing here.
    pub unread_keys: Vec<String>,
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let content = files::read_text(path, MAX_SIZE)?;
    let file = path.display().to_string();
    let mut entries = if is_toml(path) {
        parse_toml(&content.text, &file)
    } else {
        parse(&content.text, &file)
    }?;
    // A replaced byte in a comment does no harm, but in an entry it would name something else.
    for entry in entries.iter_mut().filter(|_| content.damage.is_some()) {
        let is_damaged = |definition: &Definition| {
            definition
                .to_entry()
                .to_string()
                .contains(char::REPLACEMENT_CHARACTER)
        };
        if entry.definition.as_ref().is_ok_and(is_damaged) {
            entry.definition = Err(format!(
                "{}: this entry is not UTF-8 text. Save the file as UTF-8.",
                entry.place
            ));
        }
    }
    Ok(entries)
}

/// All that another host's file holds, for what it says beside its servers.
pub fn read_settings(path: &Path) -> Result<Value> {
    let text = files::read_text(path, MAX_SIZE)?.text;
    let file = path.display().to_string();
    if is_toml(path) {
        return files::parse_toml(&text, &file);
    }
    let source = JsonFile {
        text: &text,
        file: &file,
    };
    let parsed = jsonc_parser::parse_to_ast(&text, &CollectOptions::default(), &SYNTAX)
        .map_err(|error| source.syntax_error(&error))?;
    Ok(parsed.value.map(Value::from).unwrap_or_default())
}

/// Lays `upper` over `entries`, by name.
pub fn overlay(entries: &mut Vec<Entry>, upper: Vec<Entry>) {
    entries.retain(|entry| upper.iter().all(|other| other.name != entry.name));
    entries.extend(upper);
}

pub fn is_toml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == "toml")
}

pub fn parse(text: &str, file: &str) -> Result<Vec<Entry>> {
    let source = JsonFile { text, file };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
        .map_err(|error| source.syntax_error(&error))?;
    let root = match &parsed.value {
        None => return Ok(Vec::new()),
        Some(ast::Value::Object(root)) => root,
        Some(other) => {
            bail!(
                "{}: the file should hold one object, like {{\"mcpServers\": {{}}}}.",
                source.place(other)
            )
        }
    };
    let found = source.find_servers(root)?;
    if found.len() > MAX_SERVERS {
        bail!("{file} lists more than the limit of {MAX_SERVERS} servers.");
    }
    let mut places = HashMap::new();
    let mut entries = Vec::new();
    for (root, server) in found {
        let (name, place) = (server.name.as_str(), source.place(server));
        if let Some(first) = places.insert(name, place.clone()) {
            bail!(
                "{place}: there are two servers named \"{name}\"; the first is at {first}. Rename or remove one."
            );
        }
        entries.push(Entry {
            name: name.into(),
            place,
            root,
            definition: source.definition(server),
            unread_keys: unread_keys(&server.value.clone().into()),
        });
    }
    Ok(entries)
}

/// Codex's `config.toml`.
fn parse_toml(text: &str, file: &str) -> Result<Vec<Entry>> {
    let root: Value = files::parse_toml(text, file)?;
    let entry = |(name, entry): (&String, &Value)| {
        let line = text
            .lines()
            .position(|line| line.contains("mcp_servers") && line.contains(name.as_str()));
        let place = format!("{file}:{}", line.unwrap_or(0) + 1);
        let definition = Definition::read(entry.as_object()?)
            .map_err(|fault| format!("{place}: {}", fault.message));
        Some(Entry {
            name: name.clone(),
            place,
            root: &["mcp_servers"],
            unread_keys: unread_keys(entry),
            definition,
        })
    };
    Ok(root["mcp_servers"].entries().filter_map(entry).collect())
}

struct JsonFile<'a> {
    text: &'a str,
    file: &'a str,
}

type FoundEntries<'a> = Vec<(&'static [&'static str], &'a ObjectProp<'a>)>;

impl JsonFile<'_> {
    fn place(&self, node: &impl Ranged) -> String {
        format!("{}:{}", self.file, line_at(self.text, node.start()))
    }

    /// The line itself is not shown, because it may hold a token.
    fn syntax_error(&self, error: &jsonc_parser::errors::ParseError) -> anyhow::Error {
        let line = self
            .text
            .lines()
            .nth(error.line_display() - 1)
            .unwrap_or_default();
        let kind = error.kind();
        let cause = match kind {
            ParseErrorKind::String(_) if line.contains('\\') => BACKSLASHES.into(),
            _ if line.contains(['“', '”']) => {
                "this line has curly quotes. Use straight ones (\").".into()
            }
            _ if line.trim_start().starts_with("```") => {
                "this line is Markdown's code fence. Delete it.".into()
            }
            ParseErrorKind::ExpectedComma => "a comma is missing. Put one between the two items.".into(),
            ParseErrorKind::SingleQuotedStringsNotAllowed => "JSON needs double quotes (\") here.".into(),
            ParseErrorKind::UnexpectedWord | ParseErrorKind::ExpectedStringObjectProperty => {
                "this word is not JSON. Put text and keys in double quotes; true and false are in lower case."
                    .into()
            }
            ParseErrorKind::MultipleRootJsonValues => "there is text after the end. Check the braces.".into(),
            _ => format!("this is not valid JSON: {kind}. Check the quotes, commas and brackets."),
        };
        anyhow!(
            "{}:{}:{}: {cause}",
            self.file,
            error.line_display(),
            error.column_display()
        )
    }

    fn find_servers<'a>(&self, root: &'a ast::Object<'a>) -> Result<FoundEntries<'a>> {
        let mut found = FoundEntries::new();
        let mut has_wrapper = false;
        for path in ROOTS {
            for wrapper in descend(root, path)
                .into_iter()
                .filter(|wrapper| !is_server(wrapper))
            {
                has_wrapper = true;
                let ast::Value::Object(servers) = &wrapper.value else {
                    bail!(
                        "{}: \"{}\" should be an object of servers by name.",
                        self.place(wrapper),
                        path.join(".")
                    );
                };
                let is_comment = |server: &&ObjectProp| {
                    server.name.as_str().starts_with(['_', '/', '$']) && !is_server(server)
                };
                found.extend(
                    servers
                        .properties
                        .iter()
                        .filter(|server| !is_comment(server))
                        .map(|server| (*path, server)),
                );
            }
        }
        // opencode's `mcp` holds servers, where VS Code's holds settings.
        let under_mcp = descend(root, &["mcp"])
            .into_iter()
            .flat_map(children)
            .filter(|child| is_server(child));
        found.extend(under_mcp.map(|server| (&["mcp"][..], server)));
        if has_wrapper || !found.is_empty() {
            return Ok(found);
        }
        for property in &root.properties {
            let key = property.name.as_str();
            if is_server(property) {
                found.push((&[], property));
            } else if TARGET_KEYS.contains(&key) {
                bail!(
                    "{}: a server needs a name: {{\"mcpServers\": {{\"NAME\": {{...}}}}}}.",
                    self.place(property)
                );
            } else if near_miss(key, ["mcpServers", "servers"]).is_some()
                || children(property).iter().any(is_server)
            {
                bail!(
                    "{}: \"{key}\" is not a known key. Did you mean \"mcpServers\"?",
                    self.place(property)
                );
            }
        }
        Ok(found)
    }

    fn definition(&self, server: &ObjectProp) -> Result<Definition, String> {
        let keys = children(server);
        for (index, key) in keys.iter().enumerate().take(1000) {
            let name = key.name.as_str();
            if keys[..index]
                .iter()
                .any(|earlier| earlier.name.as_str() == name)
            {
                return Err(format!(
                    "{}: \"{name}\" is given twice. Keep one.",
                    self.place(key)
                ));
            }
            if let Some(path) = self.misread_path(&key.value) {
                return Err(format!("{}: {BACKSLASHES}", self.place(path)));
            }
        }
        let Value::Object(entry) = Value::from(server.value.clone()) else {
            return Err(format!(
                "{}: it should be an object, like {{\"command\": \"...\"}}.",
                self.place(server)
            ));
        };
        Definition::read(&entry).map_err(|fault| {
            let key = keys.iter().find(|key| key.name.as_str() == fault.key);
            format!("{}: {}", self.place(key.unwrap_or(server)), fault.message)
        })
    }

    /// `"C:\tools\new"` is valid JSON, holding a tab and a line break.
    fn misread_path<'a>(&self, value: &'a ast::Value<'a>) -> Option<&'a ast::StringLit<'a>> {
        match value {
            ast::Value::StringLit(text) => {
                let path = text.value.rsplit('=').next().unwrap_or_default();
                let rest = match path.as_bytes() {
                    [drive, b':', rest @ ..] if drive.is_ascii_alphabetic() => rest,
                    [b'.', b'.', rest @ ..] | [b'.' | b'~', rest @ ..] => rest,
                    _ => return None,
                };
                let is_path = rest
                    .first()
                    .is_some_and(|first| *first == b'\\' || first.is_ascii_control());
                (is_path && rest.iter().any(u8::is_ascii_control)).then_some(text)
            }
            ast::Value::Array(array) => array
                .elements
                .iter()
                .find_map(|item| self.misread_path(item)),
            ast::Value::Object(object) => object
                .properties
                .iter()
                .find_map(|field| self.misread_path(&field.value)),
            _ => None,
        }
    }
}

fn children<'a>(property: &'a ObjectProp<'a>) -> &'a [ObjectProp<'a>] {
    property
        .value
        .as_object()
        .map_or(&[], |object| &object.properties)
}

fn is_server(property: &ObjectProp) -> bool {
    children(property).iter().any(|key| {
        let is_nested_server = children(key)
            .iter()
            .any(|inner| TARGET_KEYS.contains(&inner.name.as_str()));
        TARGET_KEYS.contains(&key.name.as_str()) && !is_nested_server
    })
}

/// Every property at `path`: a key may be repeated, after one file was pasted into another.
fn descend<'a>(object: &'a ast::Object<'a>, path: &[&str]) -> Vec<&'a ObjectProp<'a>> {
    let [key, rest @ ..] = path else {
        return Vec::new();
    };
    let matching = object
        .properties
        .iter()
        .filter(|property| property.name.as_str() == *key);
    if rest.is_empty() {
        return matching.collect();
    }
    matching
        .filter_map(|property| property.value.as_object())
        .flat_map(|inner| descend(inner, rest))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn only_entry(text: &str) -> Result<Value, String> {
        let mut entries = parse(text, "f").map_err(|error| error.to_string())?;
        assert_eq!(entries.len(), 1, "{text}");
        entries
            .remove(0)
            .definition
            .map(|definition| definition.to_entry())
    }

    #[test]
    fn every_dialect_gives_the_same_entry() {
        for text in [
            r#"{"mcpServers": {"a": {"command": "x", "args": [1.50], "env": {"K": true}, "description": ""}}}"#,
            r#"/* c */ {"servers": {"a": {"type": "stdio", "command": "x", "args": ["1.50",], "env": {"K": "true"}}}}"#,
            r#"{"a": {"args": ["1.50"], "command": "x", "env": {"K": "true"}, "trust": true, "timeout": 5}}"#,
            r#"{"context_servers": {"a": {"command": {"path": "x", "args": ["1.50"], "env": {"K": "true"}}}}}"#,
            r#"{"mcp": {"a": {"type": "local", "command": ["x", "1.50"], "environment": {"K": "true"}}}}"#,
            r#"{"mcp": {"inputs": [], "servers": {"a": {"command": "x", "args": ["1.50"], "env": {"K": "true"}}}}}"#,
        ] {
            assert_eq!(
                only_entry(text),
                Ok(json!({"command": "x", "args": ["1.50"], "env": {"K": "true"}})),
                "{text}"
            );
        }
    }

    #[test]
    fn faults_are_located_and_explained() {
        for (entry, cause) in [
            (r#""command": "C:\tools\new""#, "single backslashes"),
            (r#""command": "C:\Users\me""#, "single backslashes"),
            ("```json", "code fence"),
            (r#""comand": "x""#, "Did you mean \"command\""),
            (r#""command": "x", "args": "a b""#, "should be a list"),
            (r#""command": "x", "sandbox": {"netwrok": true}"#, "netwrok"),
            (r#""command": "x" "args": []"#, "comma"),
            (r#""command": “x”"#, "curly"),
            (r#""command": "x"}, "a": {"command": "y""#, "two servers"),
        ] {
            let error =
                only_entry(&format!("{{\"mcpServers\": {{\"a\": {{\n{entry}}}}}}}")).unwrap_err();
            assert!(error.starts_with("f:2") && error.contains(cause), "{error}");
        }
        assert!(
            only_entry(r#"{"mcpServer": {}}"#)
                .unwrap_err()
                .contains("mcpServers")
        );
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn damage_gives_entries_or_a_located_error(at in 0..600_usize, removed in 0..20_usize, inserted in "\\PC{0,3}") {
            let mut text = crate::config::shipped::SERVERS.to_owned();
            let at = at.min(text.len());
            text.replace_range(at..(at + removed).min(text.len()), &inserted);
            if let Err(error) = parse(&text, "f") {
                prop_assert!(error.to_string().starts_with("f:"), "{error}");
            }
        }
    }
}
