//! Finding the server entries in a file, ours or another host's, and saying where it is wrong.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use jsonc_parser::ast::{self, ObjectProp};
use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions};
use serde_json::Value;

use super::Definition;
use super::definition::near_miss;
use crate::json::Lenient;
use crate::platform::files::{self, MIB, line_at};
use crate::protocol::{Hint, Problem};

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
    /// The entry as its file has it.
    pub written: Value,
    /// A faulty entry costs only its own server.
    pub definition: Result<Definition, Problem>,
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
    for entry in &mut entries {
        if content.damage.is_some()
            && let Ok(definition) = &entry.definition
            && definition.to_entry().to_string().contains('\u{FFFD}')
        {
            let cause = "this entry is not UTF-8 text. Save the file as UTF-8.";
            entry.definition = Err(format!("{}: {cause}", entry.place).into());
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
    let (text, file) = (text.as_str(), file.as_str());
    let root = JsonFile { text, file }.parse()?;
    Ok(root.map(Value::from).unwrap_or_default())
}

/// Lays `upper` over `lower`, by name.
pub fn overlay<T>(lower: &mut Vec<T>, upper: Vec<T>, name: fn(&T) -> &String) {
    lower.retain(|item| upper.iter().all(|other| name(other) != name(item)));
    lower.extend(upper);
}

pub fn is_toml(path: &Path) -> bool {
    path.extension() == Some("toml".as_ref())
}

pub fn parse(text: &str, file: &str) -> Result<Vec<Entry>> {
    let source = JsonFile { text, file };
    let root = match source.parse()? {
        None => return Ok(Vec::new()),
        Some(ast::Value::Object(root)) => root,
        Some(other) => {
            let cause = r#"the file should hold one object, like {"mcpServers": {}}."#;
            return source.refuse(&other, cause);
        }
    };
    let found = source.find_servers(&root)?;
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
        let written = server.value.clone().into();
        entries.push(Entry {
            name: name.into(),
            place,
            root,
            definition: source.definition(server, &written).map_err(Problem::from),
            written,
        });
    }
    Ok(entries)
}

/// Codex's `config.toml`.
fn parse_toml(text: &str, file: &str) -> Result<Vec<Entry>> {
    let root: Value = files::parse_toml(text, file)?;
    let mut entries = Vec::new();
    for (name, written) in root["mcp_servers"].entries() {
        let is_heading = |line: &str| line.contains("mcp_servers") && line.contains(name);
        let line = text.lines().position(is_heading).unwrap_or(0) + 1;
        let place = format!("{file}:{line}");
        if written.is_object() {
            entries.push(Entry {
                name: name.clone(),
                definition: Definition::read(written, |_| place.clone()).map_err(Problem::from),
                place,
                root: &["mcp_servers"],
                written: written.clone(),
            });
        }
    }
    Ok(entries)
}

struct JsonFile<'a> {
    text: &'a str,
    file: &'a str,
}

type FoundEntries<'a> = Vec<(&'static [&'static str], &'a ObjectProp<'a>)>;

impl<'t> JsonFile<'t> {
    /// `None` for a file that holds no value.
    fn parse(&self) -> Result<Option<ast::Value<'t>>> {
        let parsed = jsonc_parser::parse_to_ast(self.text, &CollectOptions::default(), &SYNTAX);
        Ok(parsed.map_err(|error| self.syntax_error(&error))?.value)
    }

    fn refuse<T>(&self, node: &impl Ranged, cause: impl Display) -> Result<T> {
        bail!("{}: {cause}", self.place(node))
    }

    fn place(&self, node: &impl Ranged) -> String {
        format!("{}:{}", self.file, line_at(self.text, node.start()))
    }

    /// The line itself is not shown, because it may hold a token.
    fn syntax_error(&self, error: &ParseError) -> anyhow::Error {
        let (row, column) = (error.line_display(), error.column_display());
        let line = self.text.lines().nth(row - 1).unwrap_or_default();
        let cause = match error.kind() {
            ParseErrorKind::String(_) if line.contains('\\') => BACKSLASHES,
            _ if let Some(fault) = files::fault_of_pasting(line) => fault,
            ParseErrorKind::ExpectedComma => "a comma is missing. Put one between the two items.",
            ParseErrorKind::SingleQuotedStringsNotAllowed => "JSON needs double quotes (\") here.",
            ParseErrorKind::UnexpectedWord | ParseErrorKind::ExpectedStringObjectProperty => {
                "this word is not JSON. Put text and keys in double quotes; true and false are in lower case."
            }
            ParseErrorKind::MultipleRootJsonValues => {
                "there is text after the end. Check the braces."
            }
            kind => {
                &format!("this is not valid JSON: {kind}. Check the quotes, commas and brackets.")
            }
        };
        anyhow!("{}:{row}:{column}: {cause}", self.file)
    }

    fn find_servers<'a>(&self, root: &'a ast::Object<'a>) -> Result<FoundEntries<'a>> {
        let mut found = FoundEntries::new();
        let mut has_wrapper = false;
        for &path in ROOTS {
            let wrappers = descend(&root.properties, path).into_iter();
            for wrapper in wrappers.filter(|wrapper| !is_server(wrapper)) {
                has_wrapper = true;
                if wrapper.value.as_object().is_none() {
                    let key = path.join(".");
                    let cause = format!("\"{key}\" should be an object of servers by name.");
                    return self.refuse(wrapper, cause);
                }
                for server in children(wrapper) {
                    let looks_like_comment = server.name.as_str().starts_with(['_', '/', '$']);
                    if !looks_like_comment || is_server(server) {
                        found.push((path, server));
                    }
                }
            }
        }
        // opencode's `mcp` holds servers, where VS Code's holds settings.
        for wrapper in descend(&root.properties, &["mcp"]) {
            let servers = children(wrapper).iter().filter(|child| is_server(child));
            found.extend(servers.map(|server| (&["mcp"][..], server)));
        }
        if has_wrapper || !found.is_empty() {
            return Ok(found);
        }
        // Such a file has a `repository` with a `url`, which is no server.
        if let Some(name) = root.get_string("name")
            && root.get_string("version").is_some()
        {
            let place = self.place(name);
            let cause = format!(
                "{place}: this describes one package, as a server.json does, and is no list of servers."
            );
            bail!(Hint::ImportFile.after(cause));
        }
        for property in &root.properties {
            let key = property.name.as_str();
            if is_server(property) {
                found.push((&[], property));
            } else if is_target(property) {
                let cause = r#"a server needs a name: {"mcpServers": {"NAME": {...}}}."#;
                return self.refuse(property, cause);
            } else if near_miss(key, ["mcpServers", "servers"]).is_some()
                || children(property).iter().any(is_server)
            {
                let cause = format!("\"{key}\" is not a known key. Did you mean \"mcpServers\"?");
                return self.refuse(property, cause);
            }
        }
        Ok(found)
    }

    fn definition(&self, server: &ObjectProp, written: &Value) -> Result<Definition> {
        let keys = children(server);
        let mut names = HashSet::new();
        for key in keys.iter().take(1000) {
            let name = key.name.as_str();
            if !names.insert(name) {
                return self.refuse(key, format!("\"{name}\" is given twice. Keep one."));
            }
            if let Some(path) = misread_path(&key.value) {
                return self.refuse(path, BACKSLASHES);
            }
        }
        if !written.is_object() {
            let cause = r#"it should be an object, like {"command": "..."}."#;
            return self.refuse(server, cause);
        }
        Definition::read(written, |name| {
            let key = keys.iter().find(|key| key.name.as_str() == name);
            self.place(key.unwrap_or(server))
        })
    }
}

/// `"C:\tools\new"` is valid JSON, holding a tab and a line break.
fn misread_path<'a>(value: &'a ast::Value<'a>) -> Option<&'a ast::StringLit<'a>> {
    match value {
        ast::Value::StringLit(text) => {
            let rest = match text.value.rsplit('=').next()?.as_bytes() {
                [drive, b':', rest @ ..] if drive.is_ascii_alphabetic() => rest,
                [b'.', b'.', rest @ ..] | [b'.' | b'~', rest @ ..] => rest,
                _ => return None,
            };
            let is_path = rest.starts_with(b"\\") || rest.first()?.is_ascii_control();
            (is_path && rest.iter().any(u8::is_ascii_control)).then_some(text)
        }
        ast::Value::Array(array) => array.elements.iter().find_map(misread_path),
        ast::Value::Object(object) => {
            let mut fields = object.properties.iter();
            fields.find_map(|field| misread_path(&field.value))
        }
        _ => None,
    }
}

fn children<'a>(property: &'a ObjectProp<'a>) -> &'a [ObjectProp<'a>] {
    let object = property.value.as_object();
    object.map_or(&[], |object| &object.properties)
}

fn is_target(key: &ObjectProp) -> bool {
    TARGET_KEYS.contains(&key.name.as_str())
}

/// A key that holds a target itself is a server that happens to be called `command` or `url`.
fn is_server(property: &ObjectProp) -> bool {
    let mut keys = children(property).iter();
    keys.any(|key| is_target(key) && !children(key).iter().any(is_target))
}

/// Every property at `path`: a key may be repeated, after one file was pasted into another.
fn descend<'a>(properties: &'a [ObjectProp<'a>], path: &[&str]) -> Vec<&'a ObjectProp<'a>> {
    let mut found = Vec::new();
    for property in properties {
        match path {
            [key, ..] if *key != property.name.as_str() => {}
            [] | [_] => found.push(property),
            [_, rest @ ..] => found.extend(descend(children(property), rest)),
        }
    }
    found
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
            .map_err(|fault| fault.cause)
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
