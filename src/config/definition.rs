//! One server's entry, from any host's dialect into ours. Variables are not yet expanded.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::launch::consider_arguments;
use super::secrets::{has_variable, is_connection};
use super::{Protocol, Secrets};
use crate::json::Lenient;
use crate::platform::sandbox::Sandbox;
use crate::text::prefix;

/// It serialises as an entry of `servers_config.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    #[serde(rename = "type")]
    pub http_kind: Option<HttpKind>,
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub disabled: bool,
    pub auto_approve: Vec<String>,
    pub auto_approve_until_local_data: Vec<String>,
    pub include_tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub startup_timeout: Option<f64>,
    pub tool_timeout: Option<f64>,
    pub context: Vec<String>,
    pub roots: Vec<String>,
    pub protocol: Option<Protocol>,
    pub oauth: Option<OAuth>,
    pub sandbox: Option<Sandbox>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum HttpKind {
    Http,
    Sse,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuth {
    #[serde(alias = "client_id", alias = "CLIENT_ID")]
    pub client_id: Option<String>,
    #[serde(alias = "client_secret", alias = "CLIENT_SECRET")]
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    #[serde(alias = "scope", deserialize_with = "list_or_words")]
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
    /// A consent holds this struct's JSON, so a field that is newer than 0.1.0 is left out unless it is set.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redirects_to_localhost: bool,
    pub allow_private_addresses: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// In PEM, to sign with in place of a secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_algorithm: Option<String>,
}

/// A way to log in other than by a browser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    ClientCredentials,
}

/// What is wrong with an entry, and under which key.
#[derive(Debug)]
pub struct Fault {
    pub key: String,
    pub message: String,
}

const OUR_KEYS: &str = "command args env cwd url type headers disabled enabled autoApprove includeTools excludeTools \
    autoApproveUntilLocalData envFile disabledTools startupTimeout toolTimeout context roots protocol oauth sandbox";

impl Definition {
    pub fn read(entry: &Map<String, Value>) -> Result<Self, Fault> {
        let mut definition = Self::default();
        for (key, value) in entry.iter().filter(|(_, value)| !value.is_null()) {
            definition.set(key, value).map_err(|cause| Fault {
                key: key.clone(),
                message: format!("\"{key}\" {cause}"),
            })?;
        }
        definition.keep_narrowing(entry).map_err(|cause| Fault {
            key: "scopes".into(),
            message: format!("\"scopes\" {cause}"),
        })?;
        let message = match (&definition.command, &definition.url) {
            (Some(_), Some(_)) => "it has both \"command\" and \"url\". Keep one.",
            (None, None) if !definition.disabled => {
                "it needs a \"command\" to start or a \"url\" to reach."
            }
            (None, Some(_)) if definition.sandbox.is_some() => {
                "\"sandbox\" cannot confine a remote server. Remove it."
            }
            _ => return Ok(definition),
        };
        Err(Fault {
            key: String::new(),
            message: message.into(),
        })
    }

    /// Other hosts' keys that narrow a server, and that depend on the rest of its entry.
    fn keep_narrowing(&mut self, entry: &Map<String, Value>) -> Result<(), String> {
        // Codex has them beside the URL.
        if let Some(scopes) = entry.get("scopes").filter(|_| self.url.is_some()) {
            self.oauth.get_or_insert_default().scopes =
                list_or_words(scopes).map_err(|error| error.to_string())?;
        }
        // VS Code's own rules for it are elsewhere in its file, so this is the narrowest one.
        if entry
            .get("sandboxEnabled")
            .is_some_and(|flag| *flag == true)
            && self.command.is_some()
        {
            self.sandbox.get_or_insert_default();
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<(), String> {
        match key {
            "command" => self.set_command(value)?,
            "args" => self.args.extend(list(value)?),
            "env" | "environment" => self.env.extend(table(value)?),
            "env_vars" => self.env.extend(
                list(value)?
                    .into_iter()
                    .map(|name| (name.clone(), format!("${{{name}:-}}"))),
            ),
            "envFile" => self.env_file = Some(scalar(value)?),
            "cwd" => self.cwd = Some(scalar(value)?),
            "url" | "serverUrl" => self.url = Some(scalar(value)?),
            "httpUrl" => (self.url, self.http_kind) = (Some(scalar(value)?), Some(HttpKind::Http)),
            "type" | "transportType" => self.http_kind = http_kind(value)?,
            "headers" | "http_headers" => self.headers.extend(table(value)?),
            "env_http_headers" => {
                self.headers.extend(
                    table(value)?
                        .into_iter()
                        .map(|(header, name)| (header, format!("${{{name}}}"))),
                );
            }
            "bearer_token_env_var" => {
                self.headers.insert(
                    "Authorization".into(),
                    format!("Bearer ${{{}}}", scalar(value)?),
                );
            }
            "disabled" => self.disabled |= flag(value)?,
            "enabled" => self.disabled |= !flag(value)?,
            "autoApprove" => self.auto_approve = list(value)?,
            "autoApproveUntilLocalData" => self.auto_approve_until_local_data = list(value)?,
            "includeTools" | "enabled_tools" => self.include_tools = Some(list(value)?),
            // GitHub Copilot's key. Other hosts have a table of settings, or of definitions, under it.
            "tools" if let Ok(names) = list(value) => drop(self.include_tools.get_or_insert(names)),
            "excludeTools" | "disabledTools" | "disabled_tools" => {
                self.exclude_tools.extend(list(value)?)
            }
            "startupTimeout" | "startup_timeout_sec" => {
                self.startup_timeout = Some(seconds(value)?)
            }
            "startup_timeout_ms" => self.startup_timeout = Some(seconds(value)? / 1000.0),
            "toolTimeout" | "tool_timeout_sec" => self.tool_timeout = Some(seconds(value)?),
            "roots" => self.roots = list(value)?,
            "context" => self.context = list(value)?,
            "protocol" if value == "legacy" => self.protocol = Some(Protocol::Legacy),
            "protocol" if value == "auto" => {}
            "protocol" => return Err("can only be \"legacy\". Leave it out to negotiate.".into()),
            "oauth" if value.is_boolean() => {}
            "oauth" => self.oauth = Some(OAuth::deserialize(value).map_err(|_| OAUTH_SHAPE)?),
            // Cursor's key. Other hosts have other things under it.
            "auth" if value.get("CLIENT_ID").is_some() => self.set("oauth", value)?,
            "sandbox" if *value == false => {}
            "sandbox" if *value == true => self.sandbox = Some(Sandbox::default()),
            "sandbox" => {
                self.sandbox = Some(
                    Sandbox::deserialize(value).map_err(|error| format!("is wrong: {error}."))?,
                )
            }
            // Other hosts' files hold many keys that mean nothing here. `timeout` has no common unit, and
            // `trust` and `alwaysAllow` are approvals given to another program.
            _ => {
                if let Some(meant) = near_miss(key, OUR_KEYS.split(' ')) {
                    return Err(format!("is not a known key. Did you mean \"{meant}\"?"));
                }
            }
        }
        Ok(())
    }

    fn set_command(&mut self, value: &Value) -> Result<(), String> {
        match value {
            Value::Array(_) => {
                let mut words = list(value)?.into_iter();
                self.command = words.next();
                self.args.splice(0..0, words);
            }
            Value::Object(fields) => {
                for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    self.set(if key == "path" { "command" } else { key }, value)?;
                }
            }
            _ => {
                self.command =
                    Some(scalar(value)?.trim().to_owned()).filter(|command| !command.is_empty())
            }
        }
        Ok(())
    }

    /// The entry as a user would write it, without the keys that are at their default.
    pub fn to_entry(&self) -> Value {
        let defaults = json!(Self::default());
        let mut entry = json!(self);
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|key, value| *value != defaults[key]);
        }
        entry
    }

    /// As [`Self::to_entry`], without the defaults inside `oauth`, which stored consents hold.
    pub fn to_short_entry(&self) -> Value {
        let defaults = json!(OAuth::default());
        let mut entry = self.to_entry();
        if let Some(Value::Object(fields)) = entry.get_mut("oauth") {
            fields.retain(|key, value| *value != defaults[key]);
        }
        entry
    }

    /// An approval was given to another program, and does not carry over.
    pub fn without_approvals(self) -> Self {
        Self {
            auto_approve: Vec::new(),
            auto_approve_until_local_data: Vec::new(),
            ..self
        }
    }

    /// The secrets that stand in it as they are, and not as a reference to a variable.
    pub fn written_secrets(&self) -> Secrets {
        let secrets = Secrets::default();
        let is_literal = |value: &&String| !has_variable(value) || is_connection(value);
        let oauth = self
            .oauth
            .iter()
            .flat_map(|oauth| [&oauth.client_secret, &oauth.private_key]);
        let unnamed = oauth.flatten().map(|value| ("SECRET", value));
        let named = self
            .env
            .iter()
            .chain(&self.headers)
            .map(|(name, value)| (name.as_str(), value));
        let url = self.url.iter().map(|url| ("URL", url));
        for (name, value) in named
            .chain(unnamed)
            .chain(url)
            .filter(|(_, value)| is_literal(value))
        {
            secrets.consider(name, name, value);
        }
        let arguments: Vec<String> = self.args.iter().filter(is_literal).cloned().collect();
        consider_arguments(&secrets, "", &arguments);
        secrets
    }

    /// The command line or the URL.
    pub fn target(&self) -> String {
        let quote = |word: &String| {
            let is_plain = !word.is_empty()
                && !word.contains(|c: char| c.is_whitespace() || "\"'".contains(c));
            if is_plain {
                word.clone()
            } else {
                Value::from(word.as_str()).to_string()
            }
        };
        self.command
            .iter()
            .chain(&self.url)
            .chain(&self.args)
            .map(quote)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

/// The keys of an entry that are set, and that have no effect here.
pub fn unread_keys(entry: &Value) -> Vec<String> {
    /// These only describe a server, approve its tools, or are read together with the rest.
    const HARMLESS: &str = "description name title version source gallery metadata comment trust alwaysAllow \
        transportType scopes sandboxEnabled";
    let is_unread = |key: &str, value: &Value| {
        let is_known = OUR_KEYS
            .split_whitespace()
            .chain(HARMLESS.split_whitespace())
            .any(|known| known == key);
        let is_unset =
            value.is_null() || *value == false || *value == json!([]) || *value == json!({});
        let mut definition = Definition::default();
        let has_no_effect =
            definition.set(key, value).is_ok() && definition == Definition::default();
        has_no_effect && !is_known && !is_unset && !key.starts_with(['_', '/', '#', '$'])
    };
    let is_unread_in_oauth = |key: &String, value: &Value| {
        key != "enabled"
            && *value != false
            && OAuth::deserialize(json!({key: value})).is_ok_and(|read| read == OAuth::default())
    };
    let own = entry.entries().filter(|(key, value)| is_unread(key, value));
    let in_oauth = entry["oauth"]
        .entries()
        .filter(|(key, value)| is_unread_in_oauth(key, value));
    own.map(|(key, _)| key.clone())
        .chain(in_oauth.map(|(key, _)| format!("oauth.{key}")))
        .collect()
}

const OAUTH_SHAPE: &str =
    "should be like {\"clientId\": \"...\", \"scopes\": [\"...\"], \"callbackPort\": 8765}.";

/// The known key that `key` is probably a slip for.
pub fn near_miss<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-', ' '], "");
    // A leading mark is how people comment a key out.
    if key.starts_with(['_', '/', '#', '$'])
        || ["comment", "comments", "content", "contact", "auth"].contains(&key)
    {
        return None;
    }
    let key = plain(if key == "arguments" {
        "args"
    } else {
        prefix(key, 40)
    });
    known.into_iter().find(|known| {
        strsim::damerau_levenshtein(&key, &plain(known)) <= if known.len() > 6 { 2 } else { 1 }
    })
}

fn scalar(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err("has a list, an object or a null where text in quotes belongs.".into()),
    }
}

fn list(value: &Value) -> Result<Vec<String>, String> {
    value
        .as_array()
        .ok_or("should be a list, like [\"first\", \"second\"].")?
        .iter()
        .map(scalar)
        .collect()
}

/// Claude Code writes its scopes as one string.
fn list_or_words<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(words) => Ok(words.split_whitespace().map(String::from).collect()),
        other => list(&other).map_err(serde::de::Error::custom),
    }
}

fn table(value: &Value) -> Result<Vec<(String, String)>, String> {
    let fields = value
        .as_object()
        .ok_or("should be an object, like {\"NAME\": \"value\"}.")?;
    fields
        .iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| Ok((name.clone(), scalar(value)?)))
        .collect()
}

fn flag(value: &Value) -> Result<bool, String> {
    scalar(value)?
        .to_lowercase()
        .parse()
        .map_err(|_| "should be true or false.".into())
}

fn seconds(value: &Value) -> Result<f64, String> {
    let number = scalar(value)?
        .parse()
        .ok()
        .filter(|seconds| (0.001..=1e8).contains(seconds));
    number.ok_or_else(|| "should be a number of seconds above 0.".into())
}

fn http_kind(value: &Value) -> Result<Option<HttpKind>, String> {
    match scalar(value)?
        .to_lowercase()
        .replace(['-', '_'], "")
        .as_str()
    {
        "http" | "streamablehttp" | "streamable" => Ok(Some(HttpKind::Http)),
        "sse" => Ok(Some(HttpKind::Sse)),
        "stdio" | "local" | "remote" => Ok(None),
        _ => Err("should be \"stdio\", \"http\" or \"sse\".".into()),
    }
}
