//! The keys and tokens that we know of, so that they can be kept out of files and messages.
//!
//! On the screen a secret reads `[masked]`. In a file it is stored as a reference, such as
//! `[secret:SHOP_TOKEN#1f0c9a7be2d4c583]`, which says where it came from and has its digest under the user's
//! [`key`]. Text that merely looks like a reference is escaped, which makes storing and restoring exact.
//! [`judge`] decides what counts as a secret, and [`spellings`] how it may be written.

mod judge;
mod key;
mod spellings;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use super::Saving;
use crate::json::{self, Lenient};
use crate::text::foreign;
use key::DigestKey;

pub use judge::{OPENINGS, has_variable, is_connection, is_secret_name, is_surely_secret_name};

/// What is shown in place of a secret. Version 1 files also stored it, with no way back.
pub const MASK: &str = "[masked]";
const OPENING: &str = "[secret:";
/// A reference to nothing stands for the characters of [`OPENING`] themselves.
const ESCAPED_OPENING: &str = "[secret:]";

/// Clones share one list, because OAuth tokens arrive while the program runs.
#[derive(Clone, Default)]
pub struct Secrets {
    known: Arc<RwLock<Vec<Secret>>>,
    key: Arc<Mutex<DigestKey>>,
}

/// One spelling of a secret.
struct Secret {
    value: String,
    /// The value as it stands in a JSON string.
    in_json: String,
    /// Where it was found. References say the first.
    names: Vec<String>,
    /// The secret as it stood there.
    source: String,
}

/// The placeholders in some stored text whose value is not known now. None may be sent to a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unfilled(BTreeSet<String>);

impl Secrets {
    /// With the key for their digests in the file at `path`.
    pub fn with_key_file(path: PathBuf, saving: Saving) -> Self {
        Self {
            known: Arc::default(),
            key: Arc::new(Mutex::new(DigestKey::in_file(path, saving))),
        }
    }

    /// Writes the key, if a full disk has kept it out of its file.
    pub fn save_key(&self) {
        self.key.lock().save();
    }

    /// Takes a variable, a header or an option, and keeps whatever in it is secret.
    /// `origin` is what references to it say, and `name` is what it is called there.
    pub fn consider(&self, origin: &str, name: &str, value: &str) {
        let value = value.trim();
        let schemes = ["Bearer ", "Basic ", "token "];
        let token = schemes.iter().find_map(|scheme| value.strip_prefix(scheme));
        let (kind, secret) = token.map_or((name, value), |token| ("TOKEN", token));
        if let Some((header, value)) = value.split_once(": ")
            && is_secret_name(header)
            && !header.contains([' ', '"'])
        {
            self.consider(&format!("{origin}/{header}"), header, value);
        } else if let Ok(Value::Object(fields)) = serde_json::from_str(value) {
            for (name, value) in &fields {
                self.consider(&format!("{origin}/{name}"), name, value.text());
            }
        } else if judge::is_secret(kind, secret) {
            self.add(origin, secret);
        } else if value.contains("://")
            && let Ok(url) = Url::parse(value.trim_start_matches("jdbc:"))
        {
            self.consider_url(origin, &url);
            // Whoever knows the end of a webhook's address can use it.
            if name.to_uppercase().contains("WEBHOOK") {
                let end = url.path().rsplit('/').next().unwrap_or_default();
                self.consider(&format!("{origin}/end"), "KEY", end);
            }
        } else {
            // A connection string, such as `Server=db;Password=...`.
            self.consider_pairs(origin, value, &[';', ' ']);
        }
    }

    /// As [`Self::consider`], for a value as a file has it, with any variables unexpanded.
    pub fn consider_written(&self, name: &str, value: &str) {
        if let Some((variable, default)) = value.split_once(":-")
            && judge::is_variable(value)
        {
            let default = default.trim_end_matches('}');
            self.consider_written(variable.trim_start_matches(['$', '{']), default);
            self.consider_written(name, default);
        }
        self.consider(format!("written/{name}").trim_end_matches('/'), name, value);
    }

    /// Keeps the password of an address, and any secret in its query.
    pub fn consider_url(&self, origin: &str, url: &Url) {
        if let Some(password) = url.password()
            && !judge::is_plain_word(password)
        {
            if password.len() < judge::MIN_LENGTH {
                // A short password is recognised only in its place.
                let login = format!("{}:{password}@", url.username());
                self.add(&format!("{origin}/login"), &login);
            }
            self.add(&format!("{origin}/password"), password);
            let decoded = percent_decode_str(password).decode_utf8_lossy();
            self.add_form(&format!("{origin}/password/decoded"), &decoded, password);
        }
        self.consider_pairs(origin, url.query().unwrap_or_default(), &['&']);
    }

    fn consider_pairs(&self, origin: &str, pairs: &str, separators: &[char]) {
        for pair in pairs.split(separators) {
            if let Some((name, value)) = pair.split_once('=')
                && judge::is_secret(name, value)
            {
                self.add(&format!("{origin}/{name}"), value);
            }
        }
    }

    /// Keeps a token that has no variable.
    pub fn add_token(&self, token: &str) {
        self.add("token", token);
    }

    fn add(&self, origin: &str, value: &str) {
        self.add_form(origin, value, value);
    }

    fn add_form(&self, origin: &str, value: &str, source: &str) {
        if value.len() < judge::MIN_LENGTH || judge::is_variable(value) {
            return;
        }
        let mut known = self.known.write();
        for (suffix, text) in spellings::of(value) {
            let name = origin.replace(['[', ']'], "_") + &suffix;
            let is_same = |secret: &&mut Secret| secret.value == text && secret.source == source;
            match known.iter_mut().find(is_same) {
                Some(secret) if secret.names.contains(&name) => {}
                Some(secret) => secret.names.push(name),
                None => known.push(Secret {
                    in_json: json::escaped(&text),
                    value: text,
                    names: vec![name],
                    source: source.into(),
                }),
            }
        }
    }

    /// For the screen.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known.read();
        replace_all(text, known.iter().map(|secret| (&*secret.value, MASK)))
    }

    /// As [`Self::mask`], and cleaned of a terminal's codes. Those may have split a secret, as `grep --color` does.
    pub fn mask_and_clean(&self, text: &str) -> String {
        let masked = self.mask(text);
        match foreign::clean(&masked) {
            clean if clean.len() == masked.len() => clean,
            clean => self.mask(&clean).into(),
        }
    }

    /// For JSON on the screen. It stays JSON, and its keys stay as they are.
    pub fn mask_json(&self, json: String) -> String {
        json::map_strings(&json, |text| if_changed(self.mask(text))).unwrap_or(json)
    }

    /// For a file: the text with references in place of secrets, or `None` if it can be stored as it is.
    pub fn conceal(&self, text: &str) -> Option<String> {
        let known = self.known.read();
        let mut references = Vec::new();
        for secret in known.iter().filter(|secret| text.contains(&secret.value)) {
            let mut key = self.key.lock();
            key.require();
            let (name, digest) = (&secret.names[0], key.digest(&secret.value));
            references.push((&secret.value, format!("{OPENING}{name}#{digest}]")));
        }
        let pairs = references
            .iter()
            .map(|(old, new)| (old.as_str(), new.as_str()));
        let pairs = pairs.chain([(OPENING, ESCAPED_OPENING)]);
        if_changed(replace_all(text, pairs))
    }

    /// Whether [`Self::conceal`] could change a string in `json`. For most, that shows without decoding them.
    pub fn may_be_in(&self, json: &str) -> bool {
        let marks = [OPENING, "\\u", "\\/"];
        marks.iter().any(|mark| json.contains(mark)) || self.are_in(json)
    }

    /// Whether JSON that we wrote holds a secret.
    pub fn are_in(&self, json: &str) -> bool {
        let known = self.known.read();
        known.iter().any(|secret| json.contains(&secret.in_json))
    }

    /// Undoes [`Self::conceal`]. A reference whose value is not known stays, and is added to `unfilled`.
    ///
    /// One that the user's key cannot check is filled by its name, but only with a secret that stands in `given`.
    pub fn reveal(&self, text: &str, given: &[String], unfilled: &mut Unfilled) -> Option<String> {
        let mut revealed = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(OPENING)
            && let Some(length) = rest[start..].find(']')
        {
            let reference = &rest[start..=start + length];
            revealed.push_str(&rest[..start]);
            if reference == ESCAPED_OPENING {
                revealed.push_str(OPENING);
            } else if let Some(value) = self.value_of(&reference[OPENING.len()..length], given) {
                revealed.push_str(&value);
            } else {
                revealed.push_str(unfilled.add(reference));
            }
            rest = &rest[start + length + 1..];
        }
        (rest.len() < text.len()).then(|| revealed + rest)
    }

    /// `label` is what a reference has between its opening and its bracket.
    fn value_of(&self, label: &str, given: &[String]) -> Option<String> {
        let (name, digest) = match label.rsplit_once('#') {
            Some((name, digest)) if key::is_digest(digest) => (name, digest),
            _ => (label, ""),
        };
        let known = self.known.read();
        let mut key = self.key.lock();
        key.load();
        if key.has_made(digest) {
            let mut values = known.iter().map(|secret| &secret.value);
            return values.find(|value| key.digest(value) == digest).cloned();
        }
        let is_meant = |secret: &&Secret| {
            secret.names.iter().any(|known| known == name)
                && given.iter().any(|text| text.contains(&secret.source))
        };
        let mut values = known.iter().filter(is_meant).map(|secret| &secret.value);
        values.all_equal_value().ok().cloned()
    }
}

impl Unfilled {
    pub fn add<'a>(&mut self, placeholder: &'a str) -> &'a str {
        self.0.insert(placeholder.into());
        placeholder
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// The text with each of the placeholders as a known secret is shown.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        replace_all(text, self.iter().map(|placeholder| (placeholder, MASK)))
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The first of the placeholders that stands anywhere in `value`.
    pub fn find_in(&self, value: &Value) -> Option<&str> {
        let json = (!self.0.is_empty()).then(|| value.to_string())?;
        self.iter()
            .find(|placeholder| json.contains(&json::escaped(placeholder)))
    }
}

/// Replaces in one pass, so that no replacement is searched again. Of two that start at one place, the
/// longer wins.
fn replace_all<'a, 'p>(
    text: &'a str,
    pairs: impl Iterator<Item = (&'p str, &'p str)>,
) -> Cow<'a, str> {
    let mut found = Vec::new();
    for (old, new) in pairs {
        found.extend(text.match_indices(old).map(|(at, _)| (at, old, new)));
    }
    if found.is_empty() {
        return text.into();
    }
    found.sort_by_key(|(at, old, _)| (*at, std::cmp::Reverse(old.len())));
    let mut replaced = String::new();
    let mut copied = 0;
    for (at, old, new) in found {
        if at >= copied {
            replaced.extend([&text[copied..at], new]);
            copied = at + old.len();
        }
    }
    (replaced + &text[copied..]).into()
}

fn if_changed(text: Cow<str>) -> Option<String> {
    matches!(text, Cow::Owned(_)).then(|| text.into_owned())
}

/// A value, with whatever in it is secret masked.
pub fn mask_within(name: &str, value: &str) -> String {
    let secrets = Secrets::default();
    secrets.consider(name, name, value);
    secrets.mask(value).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_digests(text: &str) -> String {
        let digest = regex::Regex::new(r"#[0-9a-f]{16}\]").unwrap();
        digest.replace_all(text, "]").into()
    }

    #[test]
    fn a_password_is_found_inside_an_address_or_a_connection_string() {
        for (value, stored) in [
            (
                "postgres://app:Sup3r%40Secret@db/app",
                "postgres://app:[secret:DB/password]@db/app",
            ),
            ("redis://app:s3cr3t@db", "redis://[secret:DB/login]db"),
            (
                "https://db/?user=me&token=9fQ2xL7vB4",
                "https://db/?user=me&token=[secret:DB/token]",
            ),
            (
                "Server=db;Password=9fQ2xL7vB4;",
                "Server=db;Password=[secret:DB/Password];",
            ),
            (
                "postgres://postgres:postgres@db",
                "postgres://postgres:postgres@db",
            ),
        ] {
            let secrets = Secrets::default();
            secrets.consider("DB", "DB", value);
            let concealed = secrets.conceal(value).unwrap_or(value.into());
            assert_eq!(without_digests(&concealed), stored);
        }
    }

    #[test]
    fn a_reference_to_what_is_no_longer_known_is_reported() {
        let mut unfilled = Unfilled::default();
        let text = Secrets::default()
            .reveal("[secret:GONE] [secret:]MINE]", &[], &mut unfilled)
            .unwrap();
        assert_eq!(text, "[secret:GONE] [secret:MINE]");
        assert_eq!(unfilled.iter().collect::<Vec<_>>(), ["[secret:GONE]"]);
    }

    #[test]
    fn a_secret_in_json_is_concealed_however_it_is_spelled() {
        let secrets = Secrets::default();
        secrets.consider("SHOP_TOKEN", "SHOP_TOKEN", r#"ab/12"cd34"#);
        let conceal = |json| {
            assert!(secrets.may_be_in(json));
            json::map_keys_and_strings(json, |text| secrets.conceal(text))
        };
        for spelling in [
            r#"["ab/12\"cd34"]"#,
            r#"["ab\/12\"cd34"]"#,
            r#"["\u0061b/12\"cd34"]"#,
        ] {
            assert_eq!(
                without_digests(&conceal(spelling).unwrap()),
                r#"["[secret:SHOP_TOKEN]"]"#
            );
        }
        assert!(!secrets.may_be_in(r#"["ab/12"]"#));
    }

    #[test]
    fn a_secret_is_concealed_as_other_programs_escape_it() {
        let secrets = Secrets::default();
        secrets.consider("SHOP_TOKEN", "SHOP_TOKEN", "é/&9fQ2xL7v");
        for spelling in [
            r"\u00e9/&9fQ2xL7v",
            r"\u00e9\/&9fQ2xL7v",
            r"\\u00e9\\/&9fQ2xL7v",
            r"é/\u00269fQ2xL7v",
            "%C3%A9%2F%269fQ2xL7v",
        ] {
            let stored = secrets.conceal(spelling).unwrap();
            assert!(!stored.contains("9fQ2"));
            let revealed = secrets.reveal(&stored, &[], &mut Unfilled::default());
            assert_eq!(revealed.unwrap(), spelling);
        }
    }
}
