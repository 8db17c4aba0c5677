//! The keys and tokens that we know of, so that they can be kept out of files and messages.
//!
//! On the screen a secret reads `[masked]`. In a file it is stored as a reference to where it came from,
//! such as `[secret:SHOP_TOKEN]`, so that it can be put back. Text that merely looks like a reference is
//! escaped, which makes storing and restoring exact. [`judge`] decides what counts as a secret.

mod judge;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::json;
pub use judge::{is_connection, is_secret_name};

/// What is shown in place of a secret. Version 1 files also stored it, with no way back.
pub const MASK: &str = "[masked]";
const OPENING: &str = "[secret:";
/// A reference to nothing stands for the characters of [`OPENING`] themselves.
const ESCAPED_OPENING: &str = "[secret:]";

/// Clones share one list, because OAuth tokens arrive while the program runs.
#[derive(Clone, Default)]
pub struct Secrets(Arc<RwLock<Vec<Secret>>>);

struct Secret {
    value: String,
    /// The value as it stands in a JSON string.
    in_json: String,
    /// With its brackets.
    reference: String,
}

/// The placeholders in some stored text whose value is not known now. None may be sent to a server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unfilled(BTreeSet<String>);

impl Secrets {
    fn known(&self) -> RwLockReadGuard<'_, Vec<Secret>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a variable, a header or an option, and keeps whatever in it is secret.
    /// `origin` is what references to it say, and `name` is what it is called there.
    pub fn consider(&self, origin: &str, name: &str, value: &str) {
        let value = value.trim();
        let token = ["Bearer ", "Basic ", "token "]
            .iter()
            .find_map(|scheme| value.strip_prefix(scheme));
        let header = value
            .split_once(": ")
            .filter(|(name, _)| is_secret_name(name) && !name.contains([' ', '"']));
        if let Some((name, value)) = header {
            self.consider(&format!("{origin}/{name}"), name, value);
        } else if let Ok(Value::Object(fields)) = serde_json::from_str(value) {
            for (name, value) in &fields {
                self.consider(
                    &format!("{origin}/{name}"),
                    name,
                    value.as_str().unwrap_or_default(),
                );
            }
        } else if judge::is_secret(
            if token.is_some() { "TOKEN" } else { name },
            token.unwrap_or(value),
        ) {
            self.add(origin, token.unwrap_or(value));
        } else if value.contains("://")
            && let Ok(url) = Url::parse(value.trim_start_matches("jdbc:"))
        {
            self.consider_url(origin, &url);
            // Whoever knows the end of a webhook's address can use it.
            if name.to_uppercase().contains("WEBHOOK") {
                self.consider(
                    &format!("{origin}/end"),
                    "KEY",
                    url.path().rsplit('/').next().unwrap_or_default(),
                );
            }
        } else if value.contains('=') {
            // A connection string, such as `Server=db;Password=...`.
            let pairs = value
                .split([';', ' '])
                .filter_map(|pair| pair.split_once('='));
            self.consider_pairs(origin, pairs);
        }
    }

    /// Keeps the password of an address, and any secret in its query.
    pub fn consider_url(&self, origin: &str, url: &Url) {
        if let Some(password) = url
            .password()
            .filter(|password| !judge::is_plain_word(password))
        {
            if password.len() < judge::MIN_LENGTH {
                // A short password is recognised only in its place.
                self.add(
                    &format!("{origin}/login"),
                    &format!("{}:{password}@", url.username()),
                );
            }
            self.add(&format!("{origin}/password"), password);
            self.add(
                &format!("{origin}/password/decoded"),
                &percent_decode_str(password).decode_utf8_lossy(),
            );
        }
        let pairs = url
            .query()
            .unwrap_or_default()
            .split('&')
            .filter_map(|pair| pair.split_once('='));
        self.consider_pairs(origin, pairs);
    }

    fn consider_pairs<'a>(&self, origin: &str, pairs: impl Iterator<Item = (&'a str, &'a str)>) {
        for (name, value) in pairs.filter(|(name, value)| judge::is_secret(name, value)) {
            self.add(&format!("{origin}/{name}"), value);
        }
    }

    /// Keeps a token that has no variable. Its reference is its own, and is never filled with another.
    pub fn add_token(&self, token: &str) {
        self.add(
            &format!("token/{}", &crate::text::digest(token)[..6]),
            token,
        );
    }

    fn add(&self, origin: &str, value: &str) {
        if value.len() < judge::MIN_LENGTH {
            return;
        }
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let mut origin = origin.replace(['[', ']'], "_");
        let mut value = value.to_owned();
        // A result is often JSON inside a string, and sometimes inside two. The secret is then escaped.
        for _ in 0..3 {
            let reference = format!("{OPENING}{origin}]");
            let is_known = |secret: &Secret| {
                secret.value == value
                    && secret
                        .reference
                        .starts_with(&reference[..reference.len() - 1])
            };
            if !known.iter().any(is_known) {
                let secret = Secret::distinct_from(&known, reference, &value);
                known.push(secret);
            }
            let escaped = json::escaped(&value);
            if escaped == value {
                break;
            }
            value = escaped;
            origin += "/json";
        }
    }

    /// For the screen.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self.known();
        let pairs: Vec<(&str, &str)> = known
            .iter()
            .map(|secret| (secret.value.as_str(), MASK))
            .collect();
        replace_all(text, &pairs).map_or(text.into(), Cow::Owned)
    }

    /// For JSON on the screen. It stays JSON, and its keys stay as they are.
    pub fn mask_json(&self, json: String) -> String {
        json::map_strings(&json, |text| match self.mask(text) {
            Cow::Owned(masked) => Some(masked),
            Cow::Borrowed(_) => None,
        })
        .unwrap_or(json)
    }

    /// For a file: the text with references in place of secrets, or `None` if it can be stored as it is.
    pub fn conceal(&self, text: &str) -> Option<String> {
        let known = self.known();
        if !text.contains(OPENING) && !known.iter().any(|secret| text.contains(&secret.value)) {
            return None;
        }
        let secrets = known
            .iter()
            .map(|secret| (secret.value.as_str(), secret.reference.as_str()));
        replace_all(
            text,
            &secrets
                .chain([(OPENING, ESCAPED_OPENING)])
                .collect::<Vec<_>>(),
        )
    }

    /// As [`Self::conceal`], for each string that is a value in `json`.
    pub fn conceal_json(&self, json: &str) -> Option<String> {
        // Most lines hold no secret, which their text shows unless an escape could spell one in another way.
        let may_hide = [OPENING, "\\u", "\\/"]
            .iter()
            .any(|mark| json.contains(mark));
        if !may_hide
            && !self
                .known()
                .iter()
                .any(|secret| json.contains(&secret.in_json))
        {
            return None;
        }
        json::map_strings(json, |text| self.conceal(text))
    }

    /// Undoes [`Self::conceal`]. A reference whose secret is not known stays, and is added to `unfilled`.
    pub fn reveal(&self, text: &str, unfilled: &mut Unfilled) -> Option<String> {
        let known = self.known();
        let mut revealed = String::new();
        let mut rest = text;
        while let Some(start) = rest.find(OPENING)
            && let Some(length) = rest[start..].find(']')
        {
            let reference = &rest[start..=start + length];
            revealed.push_str(&rest[..start]);
            revealed.push_str(
                match known.iter().find(|secret| secret.reference == reference) {
                    Some(secret) => &secret.value,
                    None if reference == ESCAPED_OPENING => OPENING,
                    None => unfilled.add(reference),
                },
            );
            rest = &rest[start + length + 1..];
        }
        (rest.len() < text.len()).then(|| revealed + rest)
    }
}

impl Secret {
    /// A variable may have two values in one run: after `/reload`, or in two `.env` files. The plain
    /// reference stays with the first, and a later one gets a reference of its own.
    fn distinct_from(known: &[Self], mut reference: String, value: &str) -> Self {
        if known.iter().any(|secret| secret.reference == reference) {
            reference.insert_str(
                reference.len() - 1,
                &format!("/{}", &crate::text::digest(value)[..6]),
            );
        }
        Self {
            value: value.into(),
            in_json: json::escaped(value),
            reference,
        }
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
fn replace_all(text: &str, pairs: &[(&str, &str)]) -> Option<String> {
    let mut found: Vec<(usize, &str, &str)> = Vec::new();
    for (old, new) in pairs {
        found.extend(text.match_indices(old).map(|(at, _)| (at, *old, *new)));
    }
    found.sort_by_key(|(at, old, _)| (*at, std::cmp::Reverse(old.len())));
    let mut replaced = String::new();
    let mut copied = 0;
    for (at, old, new) in &found {
        if *at >= copied {
            replaced.extend([&text[copied..*at], new]);
            copied = at + old.len();
        }
    }
    (!found.is_empty()).then(|| replaced + &text[copied..])
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(secrets.conceal(value).unwrap_or(value.into()), stored);
        }
    }

    #[test]
    fn a_reference_to_what_is_no_longer_known_is_reported() {
        let mut unfilled = Unfilled::default();
        let text = Secrets::default()
            .reveal("[secret:GONE] [secret:]MINE]", &mut unfilled)
            .unwrap();
        assert_eq!(text, "[secret:GONE] [secret:MINE]");
        assert_eq!(unfilled.iter().collect::<Vec<_>>(), ["[secret:GONE]"]);
    }

    #[test]
    fn a_secret_in_json_is_concealed_however_it_is_spelled() {
        let secrets = Secrets::default();
        secrets.consider("SHOP_TOKEN", "SHOP_TOKEN", r#"ab/12"cd34"#);
        for spelling in [
            r#"["ab/12\"cd34"]"#,
            r#"["ab\/12\"cd34"]"#,
            r#"["\u0061b/12\"cd34"]"#,
        ] {
            assert_eq!(
                secrets.conceal_json(spelling).unwrap(),
                r#"["[secret:SHOP_TOKEN]"]"#
            );
        }
        assert_eq!(secrets.conceal_json(r#"["ab/12"]"#), None);
    }
}
