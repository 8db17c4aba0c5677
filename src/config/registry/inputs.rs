//! The values in a server's description, as the text of an entry.
//!
//! What the user has to supply becomes `${NAME}`. Nothing else in the text may be taken for a reference, and no name
//! of the publisher's choice may send one of the user's variables to a URL.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};
use regex::Regex;
use serde_json::Value;

use super::{MAX_ITEMS, Proposal};
use crate::config::endpoint::header_variables;
use crate::config::{Config, Definition, PROVIDERS, Provider};
use crate::json::Lenient;
use crate::text::{first_line, pattern, shorten};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$?\{([A-Za-z0-9_.-]+)\}"));
/// The references that have no escape, and a `$` that would escape the reference after it.
static UNESCAPABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{(file|env):|\$[A-Za-z_]|\$$"));

/// What `{name}` means where the description declares no such variable.
#[derive(Clone, Copy, PartialEq)]
pub enum Undeclared {
    /// As the format has it.
    Text,
    /// A fifth of all servers write `Bearer {api_key}` and mean this.
    Needed,
}

/// Writes the values of one way to run a server.
pub struct Filler<'a> {
    /// With its namespace.
    server: String,
    config: &'a Config,
    pub given: &'a Definition,
    /// The variables that the user has to set, each with what it is for.
    needed: Vec<(String, String)>,
    left_out: Vec<String>,
}

impl<'a> Filler<'a> {
    pub fn new(server: String, config: &'a Config, given: &'a Definition) -> Self {
        Self {
            server,
            config,
            given,
            needed: Vec::new(),
            left_out: Vec::new(),
        }
    }

    /// The name and the value of an environment variable. `None` for one that is optional, or that the user has given.
    pub fn variable(&mut self, input: &Value) -> Result<Option<(String, String)>> {
        let name = input["name"].text();
        if self.given.env.contains_key(name) {
            return Ok(None);
        }
        let is_models = |provider: &&Provider| {
            provider.keys.iter().any(|key| key.name == name)
                || header_variables(provider).contains(&name)
        };
        // What the user's model is reached with is not for a server, unless they say so. Nor is another server's own.
        let is_plain = shell_name(name) == name && !PROVIDERS.iter().any(is_models);
        let variable = if is_plain {
            name.into()
        } else {
            self.own_name(name)
        };
        let Some(value) = self.value(input, variable, Undeclared::Text)? else {
            return Ok(None);
        };
        let is_usable = !name.is_empty() && !name.contains(['=', '$', '{', '\0']);
        ensure!(is_usable, "it needs a variable with the name {name:?}");
        Ok(Some((name.into(), value)))
    }

    pub fn header(&mut self, input: &Value) -> Result<Option<(String, String)>> {
        let name = input["name"].text();
        let mut given = self.given.headers.keys();
        if given.any(|given| given.eq_ignore_ascii_case(name)) {
            return Ok(None);
        }
        let value = self.value(input, self.own_name(name), Undeclared::Needed)?;
        let is_usable = reqwest::header::HeaderName::try_from(name).is_ok();
        ensure!(
            is_usable || value.is_none(),
            "it needs a header with the name {name:?}"
        );
        Ok(value.map(|value| (name.into(), value)))
    }

    pub fn argument(&mut self, input: &Value, undeclared: Undeclared) -> Result<Option<String>> {
        self.value(input, self.own_name(label(input)), undeclared)
    }

    /// `variable` is what it is called if the user has to supply all of it.
    fn value(
        &mut self,
        input: &Value,
        variable: String,
        undeclared: Undeclared,
    ) -> Result<Option<String>> {
        let is_required = input["isRequired"] == true;
        let written = input["value"].nonempty().filter(|text| !is_sample(text));
        match written {
            Some(text) if is_required || !lacks_only_options(input) => {
                self.template(text, input, undeclared).map(Some)
            }
            None if is_required || is_sample(input["value"].text()) => {
                self.default_or_need(input, variable).map(Some)
            }
            // Leaving it out would move the arguments after it.
            None if input["type"] == "positional" && input["default"].is_string() => {
                self.default_or_need(input, variable).map(Some)
            }
            _ => {
                self.left_out.push(label(input).into());
                Ok(None)
            }
        }
    }

    /// `text`, with each `{name}` filled from the `variables` of `holder`.
    pub fn template(
        &mut self,
        text: &str,
        holder: &Value,
        undeclared: Undeclared,
    ) -> Result<String> {
        // Literal text is escaped only when it is whole, since two harmless pieces may join into a reference.
        let (mut written, mut literal, mut end) = (String::new(), String::new(), 0);
        for found in PLACEHOLDER.captures_iter(text) {
            let (whole, name) = (found.get_match(), &found[1]);
            let input = &holder["variables"][name];
            if input.is_null()
                && (undeclared == Undeclared::Text || whole.as_str().starts_with('$'))
            {
                continue;
            }
            literal += &text[end..whole.start()];
            end = whole.end();
            match input["value"].nonempty().or(usable_default(input)) {
                Some(value) => literal += value,
                None => {
                    written += &escaped(&std::mem::take(&mut literal))?;
                    let about = if input.is_null() { holder } else { input };
                    written += &self.need(self.own_name(name), about);
                }
            }
        }
        Ok(written + &escaped(&(literal + &text[end..]))?)
    }

    fn default_or_need(&mut self, input: &Value, variable: String) -> Result<String> {
        match usable_default(input) {
            Some(default) => escaped(default),
            None => Ok(self.need(variable, input)),
        }
    }

    fn need(&mut self, variable: String, input: &Value) -> String {
        let reference = format!("${{{variable}}}");
        let about = shorten(first_line(input["description"].text()), 200);
        self.needed.push((variable, about.into()));
        reference
    }

    /// A variable that is for this server alone. No part has two underscores in a row, so the parts cannot be shifted.
    fn own_name(&self, name: &str) -> String {
        let parts = chain!(["mcp"], self.server.split(['.', '/']), [name]);
        parts.map(|part| shell_name(part).to_uppercase()).join("__")
    }

    pub fn finish(self, definition: Definition) -> Result<Proposal> {
        ensure!(
            self.needed.len() <= MAX_ITEMS,
            "it needs over {MAX_ITEMS} values"
        );
        let mut notes = Vec::new();
        for (variable, about) in self.needed.iter().unique_by(|(variable, _)| variable) {
            let step = match self.config.variables.get(variable) {
                Ok(Some(_)) => "That is set already, so the server gets your value.",
                _ => "Set that in the environment or in .env.",
            };
            let about = if about.is_empty() {
                String::new()
            } else {
                format!(" ({about})")
            };
            notes.push(format!(
                "It needs a value, which is written as ${{{variable}}}{about}. {step}"
            ));
        }
        let names = self
            .left_out
            .iter()
            .filter(|name| !name.is_empty())
            .join(", ");
        if !names.is_empty() {
            notes.push(format!(
                "These optional settings are left out: {}",
                shorten(&names, 600)
            ));
        }
        Ok(Proposal { definition, notes })
    }
}

fn label(input: &Value) -> &str {
    let name = input["name"].nonempty().or(input["valueHint"].nonempty());
    name.unwrap_or("argument")
}

/// Whether its value has a variable with nothing to fill it, and none that is required.
fn lacks_only_options(input: &Value) -> bool {
    let variables = input["variables"].entries().map(|(_, variable)| variable);
    let open = variables.filter(|one| one["value"].is_null() && usable_default(one).is_none());
    let open = open.collect_vec();
    !open.is_empty() && open.iter().all(|variable| variable["isRequired"] != true)
}

/// A secret's default would be everybody's secret.
fn usable_default(input: &Value) -> Option<&str> {
    let default = input["default"].nonempty();
    default.filter(|default| input["isSecret"] != true && !is_sample(default))
}

/// Some publishers write `<your-key>` as a value.
fn is_sample(text: &str) -> bool {
    (text.starts_with('<') && text.ends_with('>')) || text.contains("/path/to/")
}

fn shell_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).join("_");
    match name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => name,
        false => format!("X{name}"),
    }
}

/// The text of an entry that stands for exactly `literal`.
pub fn escaped(literal: &str) -> Result<String> {
    ensure!(
        !UNESCAPABLE.is_match(literal),
        "it has the text {:?}, which would read your variables or files",
        shorten(literal, 100)
    );
    Ok(literal.replace("${", "$${"))
}
