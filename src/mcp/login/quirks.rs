//! Where real authorization servers depart from what rmcp sends and expects.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::StatusCode;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use crate::config::LoginParameters;

type FormPost = http::Request<Vec<u8>>;
type TokenAnswer = http::Response<Vec<u8>>;

/// A login's safety rests on these.
const FIXED: [&str; 6] = [
    "client_id",
    "code_challenge",
    "code_challenge_method",
    "redirect_uri",
    "response_type",
    "state",
];

/// The address for the browser, with the entry's own parameters.
pub fn with_parameters(address: &str, parameters: &LoginParameters) -> Result<String> {
    let mut url = Url::parse(address)?;
    for (name, value) in parameters {
        ensure!(
            !FIXED.contains(&name.as_str()),
            "\"parameters\" cannot set {name}, which belongs to the login itself."
        );
        let query = with_field(url.query().unwrap_or_default().as_bytes(), name, value);
        url.set_query(Some(&query));
    }
    Ok(url.into())
}

/// Of the entry's parameters, only `resource` is in the request for a token too.
pub fn set_resource(form: &mut Vec<u8>, parameters: &LoginParameters) {
    if let Some(resource) = parameters.get("resource") {
        *form = with_field(form, "resource", resource).into();
    }
}

/// With no value, the field is left out.
fn with_field(form: &[u8], name: &str, value: &Option<String>) -> String {
    form_urlencoded::Serializer::new(String::new())
        .extend_pairs(form_urlencoded::parse(form).filter(|(other, _)| other != name))
        .extend_pairs(value.iter().map(|value| (name, value)))
        .finish()
}

pub fn asks_for_token(request: &FormPost) -> bool {
    let kind = request.headers().get(CONTENT_TYPE);
    kind.is_some_and(|kind| kind == "application/x-www-form-urlencoded")
}

pub fn renews_login(request: &FormPost) -> bool {
    let mut fields = form_urlencoded::parse(request.body());
    fields.any(|(name, value)| name == "grant_type" && value == "refresh_token")
}

/// Whether asking again later would not help.
pub fn is_refusal(answer: &TokenAnswer) -> bool {
    let status = answer.status();
    let is_passing = matches!(status.as_u16(), 408 | 429)
        || matches!(
            &*error_of(answer),
            "server_error" | "temporarily_unavailable"
        );
    status.is_client_error() && !is_passing
}

/// Issuers refuse a renewal in many words. rmcp asks for a new login only after these, and takes any other for an outage.
pub fn end_of_login() -> TokenAnswer {
    let mut answer = TokenAnswer::new(br#"{"error": "invalid_grant"}"#.into());
    *answer.status_mut() = StatusCode::BAD_REQUEST;
    answer
}

pub fn refuses_client(answer: &TokenAnswer) -> bool {
    error_of(answer) == "invalid_client"
}

fn error_of(answer: &TokenAnswer) -> String {
    let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    body["error"].as_str().unwrap_or_default().into()
}

/// rmcp sends a secret in a header whenever the issuer lists that way, but a client may be registered for the other.
pub fn with_secret_in_form(mut request: FormPost) -> Option<FormPost> {
    let header = request.headers_mut().remove(AUTHORIZATION)?;
    let encoded = header.as_bytes().strip_prefix(b"Basic ")?;
    let both = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    // Each half is already encoded as for a form.
    let (id, secret) = both.split_once(':')?;
    let fields = format!("&client_id={id}&client_secret={secret}");
    request.body_mut().extend(fields.as_bytes());
    Some(request)
}

/// Entra ID and others write `expires_in` in quotes. Some send a form, list the scopes, or give an error the status 200.
pub fn mend_token(answer: &mut TokenAnswer) -> Result<()> {
    let as_form = || {
        let fields = form_urlencoded::parse(answer.body());
        fields
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    };
    let mut token: Map<String, Value> =
        serde_json::from_slice(answer.body()).unwrap_or_else(|_| as_form());
    if !token.contains_key("access_token") {
        ensure!(
            token.contains_key("error"),
            "its token endpoint answered HTTP {} with neither a token nor an error",
            answer.status()
        );
        *answer.status_mut() = answer.status().max(StatusCode::BAD_REQUEST);
    }
    // It would take the place of the good one that is stored.
    if token.get("refresh_token").is_some_and(|it| it == "") {
        token.remove("refresh_token");
    }
    if let Some(lifetime) = token.get_mut("expires_in") {
        let quoted = lifetime.as_str().and_then(|text| text.trim().parse().ok());
        let seconds = lifetime.as_f64().or(quoted);
        // With no lifetime, a token is used until it is refused.
        *lifetime = seconds.filter(|it| *it > 0.0).map(|it| it as u64).into();
    }
    if let Some(Value::Array(scopes)) = token.get("scope") {
        let names = Vec::from_iter(scopes.iter().filter_map(Value::as_str));
        token["scope"] = names.join(" ").into();
    }
    token.entry("token_type").or_insert("Bearer".into());
    *answer.body_mut() = Value::Object(token).to_string().into();
    let json = HeaderValue::from_static("application/json");
    answer.headers_mut().insert(CONTENT_TYPE, json);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_mended_only_where_it_has_one_meaning() {
        let mended = |token: Value| {
            let mut answer = TokenAnswer::new(token.to_string().into());
            mend_token(&mut answer).unwrap();
            serde_json::from_slice::<Value>(answer.body()).unwrap()
        };
        for (written, read) in [
            (json!("3600"), json!(3600)),
            (json!(3599.5), json!(3599)),
            (json!("soon"), Value::Null),
            (json!(-1), Value::Null),
        ] {
            let token = json!({"access_token": "t", "expires_in": written, "scope": ["a", "b"], "refresh_token": ""});
            let expected = json!({"access_token": "t", "expires_in": read, "scope": "a b", "token_type": "Bearer"});
            assert_eq!(mended(token), expected);
        }
        let status_of = |body: &str| {
            let mut answer = TokenAnswer::new(body.into());
            mend_token(&mut answer)
                .map(|()| answer.status().as_u16())
                .ok()
        };
        assert_eq!(status_of(r#"{"error": "no"}"#), Some(400));
        assert_eq!(status_of("access_token=t&scope=a"), Some(200));
        assert_eq!(status_of("<html>Blocked</html>"), None);
    }

    #[test]
    fn parameters_are_added_and_left_out_but_the_logins_own_stay() {
        let with = |parameters: Value| {
            let parameters = serde_json::from_value(parameters).unwrap();
            with_parameters("https://i.example/a?state=s&resource=r", &parameters)
        };
        assert_eq!(
            with(json!({"resource": null, "prompt": "a&b"})).unwrap(),
            "https://i.example/a?state=s&prompt=a%26b"
        );
        assert!(with(json!({"state": null})).is_err());
    }
}
