//! One server's entry, from any host's dialect into ours. Variables are not yet expanded.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, anyhow, bail};
use itertools::{Itertools, chain};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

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
    /// Whether the issuer is known to do PKCE, though it does not say so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub assume_pkce: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_uri: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: LoginParameters,
}

/// More for the address that the browser opens. One with no value is left out of it.
pub type LoginParameters = BTreeMap<String, Option<String>>;

/// A way to log in other than by a browser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    ClientCredentials,
}

const OUR_KEYS: &str = "command args env cwd url type headers disabled enabled autoApprove includeTools excludeTools \
    autoApproveUntilLocalData envFile disabledTools startupTimeout toolTimeout context roots protocol oauth sandbox";

impl Definition {
    /// `place_of` says where a key stands in the file, or else where the entry does.
    pub fn read(entry: &Value, place_of: impl Fn(&str) -> String) -> Result<Self> {
        let fault = |key: &str, cause: Error| anyhow!("{}: \"{key}\" {cause}", place_of(key));
        let mut definition = Self::default();
        for (key, value) in given_fields(entry) {
            definition
                .set(key, value)
                .map_err(|cause| fault(key, cause))?;
        }
        // Codex has the scopes beside the URL.
        if definition.url.is_some()
            && let Some(scopes) = entry.get("scopes")
        {
            let scopes = list_or_words(scopes).map_err(|cause| fault("scopes", cause.into()))?;
            definition.oauth.get_or_insert_default().scopes = scopes;
        }
        // VS Code's own rules for its sandbox are elsewhere in its file, so this is the narrowest one.
        if definition.command.is_some() && entry["sandboxEnabled"] == true {
            definition.sandbox.get_or_insert_default();
        }
        let cause = match (&definition.command, &definition.url) {
            (Some(_), Some(_)) => "it has both \"command\" and \"url\". Keep one.",
            (None, None) if !definition.disabled => {
                "it needs a \"command\" to start or a \"url\" to reach."
            }
            (None, Some(_)) if definition.sandbox.is_some() => {
                "\"sandbox\" cannot confine a remote server. Remove it."
            }
            _ => return Ok(definition),
        };
        bail!("{}: {cause}", place_of(""))
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            "command" => self.set_command(value)?,
            "args" => self.args.extend(list(value)?),
            "env" | "environment" => self.env.extend(table(value)?),
            "env_vars" => {
                for name in list(value)? {
                    self.env.insert(name.clone(), format!("${{{name}:-}}"));
                }
            }
            "envFile" => self.env_file = Some(scalar(value)?),
            "cwd" => self.cwd = Some(scalar(value)?),
            "url" | "serverUrl" => self.url = Some(scalar(value)?),
            "httpUrl" => (self.url, self.http_kind) = (Some(scalar(value)?), Some(HttpKind::Http)),
            "type" | "transportType" => self.http_kind = http_kind(value)?,
            "headers" | "http_headers" => self.headers.extend(table(value)?),
            "env_http_headers" => {
                for (header, name) in table(value)? {
                    self.headers.insert(header, format!("${{{name}}}"));
                }
            }
            "bearer_token_env_var" => {
                let bearer = format!("Bearer ${{{}}}", scalar(value)?);
                self.headers.insert("Authorization".into(), bearer);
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
            "protocol" => bail!("can only be \"legacy\". Leave it out to negotiate."),
            "oauth" if value.is_boolean() => {}
            "oauth" => self.oauth = Some(OAuth::deserialize(value).context(OAUTH_SHAPE)?),
            // Cursor's key. Other hosts have other things under it.
            "auth" if value.get("CLIENT_ID").is_some() => self.set("oauth", value)?,
            "sandbox" if *value == false => {}
            "sandbox" if *value == true => self.sandbox = Some(Sandbox::default()),
            "sandbox" => match Sandbox::deserialize(value) {
                Ok(sandbox) => self.sandbox = Some(sandbox),
                Err(error) => bail!("is wrong: {error}."),
            },
            _ if let Some(meant) = near_miss(key, OUR_KEYS.split(' ')) => {
                bail!("is not a known key. Did you mean \"{meant}\"?")
            }
            // Other hosts' files hold many keys that mean nothing here. `timeout` has no common unit, and
            // `trust` and `alwaysAllow` are approvals given to another program.
            _ => {}
        }
        Ok(())
    }

    fn set_command(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::Array(_) => {
                let mut words = list(value)?.into_iter();
                self.command = words.next();
                self.args.splice(0..0, words);
            }
            Value::Object(_) => {
                for (key, value) in given_fields(value) {
                    self.set(if key == "path" { "command" } else { key }, value)?;
                }
            }
            _ => {
                let command = scalar(value)?.trim().to_owned();
                self.command = (!command.is_empty()).then_some(command);
            }
        }
        Ok(())
    }

    /// The entry as a user would write it, without the keys that are at their default.
    pub fn to_entry(&self) -> Value {
        without_defaults(self)
    }

    /// As [`Self::to_entry`], without the defaults inside `oauth`, which stored consents hold.
    pub fn to_short_entry(&self) -> Value {
        let mut entry = self.to_entry();
        if let Some(oauth) = &self.oauth {
            entry["oauth"] = without_defaults(oauth);
        }
        entry
    }

    /// An approval was given to another program, and does not carry over.
    pub fn without_approvals(mut self) -> Self {
        self.auto_approve.clear();
        self.auto_approve_until_local_data.clear();
        self
    }

    /// The secrets that stand in it as they are, and not as a reference to a variable.
    pub fn written_secrets(&self) -> Secrets {
        let secrets = Secrets::default();
        let is_literal = |value: &&String| !has_variable(value) || is_connection(value);
        let oauth = self.oauth.clone().unwrap_or_default();
        let named = chain(&self.env, &self.headers).map(|(name, value)| (name.as_str(), value));
        let keys = chain(&oauth.client_secret, &oauth.private_key).map(|key| ("SECRET", key));
        let url = self.url.as_ref().map(|url| ("URL", url));
        for (name, value) in chain!(named, keys, url).filter(|(_, value)| is_literal(value)) {
            secrets.consider(name, name, value);
        }
        let arguments: Vec<String> = self.args.iter().filter(is_literal).cloned().collect();
        consider_arguments(&secrets, "", &arguments);
        secrets
    }

    /// The command line or the URL.
    pub fn target(&self) -> String {
        let needs_quotes = |c: char| c.is_whitespace() || "\"'<>|;".contains(c);
        let quote = |word: &String| {
            if word.is_empty() || word.contains(needs_quotes) {
                json!(word).to_string()
            } else {
                word.clone()
            }
        };
        let words = chain!(&self.command, &self.url, &self.args);
        words.map(quote).join(" ")
    }
}

fn without_defaults<T: Serialize + Default>(settings: &T) -> Value {
    let (mut settings, defaults) = (json!(settings), json!(T::default()));
    if let Some(fields) = settings.as_object_mut() {
        fields.retain(|key, value| *value != defaults[key]);
    }
    settings
}

/// The fields of an object that are not null.
fn given_fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.entries().filter(|(_, value)| !value.is_null())
}

/// The keys of an entry that are set, and that have no effect here.
pub fn unread_keys(entry: &Value) -> Vec<String> {
    /// These only describe a server, approve its tools, or are read together with the rest.
    const HARMLESS: &str = "description name title version source gallery metadata comment trust alwaysAllow \
        transportType scopes sandboxEnabled";
    let mut unread = Vec::new();
    for (key, value) in given_fields(entry) {
        let is_known = chain(OUR_KEYS.split(' '), HARMLESS.split(' ')).contains(key.as_str());
        let is_unset = [json!(false), json!([]), json!({})].contains(value);
        let mut definition = Definition::default();
        let has_no_effect =
            definition.set(key, value).is_ok() && definition == Definition::default();
        if has_no_effect && !is_known && !is_unset && !key.starts_with(COMMENT_MARKS) {
            unread.push(key.clone());
        }
    }
    for (key, value) in entry["oauth"].entries() {
        let read = OAuth::deserialize(json!({key: value}));
        if key != "enabled" && *value != false && read.is_ok_and(|read| read == OAuth::default()) {
            unread.push(format!("oauth.{key}"));
        }
    }
    unread
}

/// People comment a key out by starting it with one of these.
const COMMENT_MARKS: [char; 4] = ['_', '/', '#', '$'];
const OAUTH_SHAPE: &str =
    "should be like {\"clientId\": \"...\", \"scopes\": [\"...\"], \"callbackPort\": 8765}.";

/// The known key that `key` is probably a slip for.
pub fn near_miss<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let plain = |key: &str| key.to_lowercase().replace(['_', '-', ' '], "");
    let ordinary_words = ["comment", "comments", "content", "contact", "auth"];
    if key.starts_with(COMMENT_MARKS) || ordinary_words.contains(&key) {
        return None;
    }
    let key = if key == "arguments" { "args" } else { key };
    let key = plain(prefix(key, 40));
    known.into_iter().find(|known| {
        strsim::damerau_levenshtein(&key, &plain(known)) <= if known.len() > 6 { 2 } else { 1 }
    })
}

fn scalar(value: &Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => bail!("has a list, an object or a null where text in quotes belongs."),
    }
}

fn list(value: &Value) -> Result<Vec<String>> {
    let Value::Array(items) = value else {
        bail!("should be a list, like [\"first\", \"second\"].");
    };
    items.iter().map(scalar).collect()
}

/// Claude Code writes its scopes as one string.
fn list_or_words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::String(words) => Ok(words.split_whitespace().map(String::from).collect()),
        other => list(&other).map_err(serde::de::Error::custom),
    }
}

fn table(value: &Value) -> Result<Vec<(String, String)>> {
    if !value.is_object() {
        bail!("should be an object, like {{\"NAME\": \"value\"}}.");
    }
    let pair = |(name, value): (&String, _)| Ok((name.clone(), scalar(value)?));
    given_fields(value).map(pair).collect()
}

fn flag(value: &Value) -> Result<bool> {
    let word = scalar(value)?.to_lowercase();
    word.parse().context("should be true or false.")
}

fn seconds(value: &Value) -> Result<f64> {
    match scalar(value)?.parse() {
        Ok(seconds @ 0.001..=1e8) => Ok(seconds),
        _ => bail!("should be a number of seconds above 0."),
    }
}

fn http_kind(value: &Value) -> Result<Option<HttpKind>> {
    let word = scalar(value)?.to_lowercase().replace(['-', '_'], "");
    match word.as_str() {
        "http" | "streamablehttp" | "streamable" => Ok(Some(HttpKind::Http)),
        "sse" => Ok(Some(HttpKind::Sse)),
        "stdio" | "local" | "remote" => Ok(None),
        _ => bail!("should be \"stdio\", \"http\" or \"sse\"."),
    }
}
