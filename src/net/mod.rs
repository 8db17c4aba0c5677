//! The one way that HTTP clients are made, with what their users share: URLs, bounded bodies, [`sse`] streams and
//! the wording of errors.

mod cookies;
pub mod sse;

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, COOKIE, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use url::{Host, Url};

use crate::text::byte_size;

pub use sse::MAX_EVENT;

pub const USER_AGENT: &str = concat!("hobnob/", env!("CARGO_PKG_VERSION"));

/// A client for one origin. It follows redirects only within that origin, so that credentials stay there.
pub fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let origin = url.origin();
    let redirects = Policy::custom(move |attempt| {
        if attempt.url().origin() == origin && attempt.previous().len() < 5 {
            attempt.follow()
        } else {
            attempt.stop()
        }
    });
    // Without this a gateway may choose any compression, and would hold back the events of a stream for it.
    let uncompressed = (ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    let mut builder = reqwest::Client::builder()
        .default_headers(HeaderMap::from_iter([uncompressed]))
        .user_agent(USER_AGENT)
        .connect_timeout(Duration::from_secs(10))
        .redirect(redirects);
    if is_loopback(url) {
        builder = builder.no_proxy();
    }
    // Loading the system's certificates is the slowest part of starting up.
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// A client for the origin of an MCP server, which sends `headers` and keeps cookies. It follows no redirect.
pub fn client_with_session(url: &Url, mut headers: HeaderMap) -> reqwest::ClientBuilder {
    let cookies = cookies::Cookies::beside(headers.remove(COOKIE));
    client_for(url)
        .default_headers(headers)
        .cookie_provider(Arc::new(cookies))
        .redirect(Policy::none())
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The error does not quote the text, which may hold a token.
pub fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text.trim()) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => bail!("not a URL that starts with http:// or https://"),
    }
}

/// `url` with more path segments, each of them escaped.
pub fn join<'a>(url: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// A URL without the parts where people put credentials.
pub fn display(url: &Url) -> String {
    url.origin().ascii_serialization() + url.path().trim_end_matches('/')
}

/// The innermost error is the one that says what happened, such as "Connection refused".
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| (*error).source());
    let causes: Vec<String> = chain.map(ToString::to_string).collect();
    let cause = causes.last().cloned().unwrap_or_default();
    // The first of the chain holds the URL, which may have any words in it.
    let names_proxy =
        |cause: &String| cause.contains("tunnel error") || cause.contains("socks proxy");
    let is_proxys = causes.iter().skip(1).any(names_proxy);
    match certificate_fault(&cause) {
        Some(fault) => format!("{cause}: {fault}"),
        None if is_proxys => {
            format!("the proxy that HTTPS_PROXY or ALL_PROXY names did not connect: {cause}")
        }
        None => cause,
    }
}

/// rustls's errors reach us only as text, inside an `io::Error`.
fn certificate_fault(cause: &str) -> Option<&'static str> {
    let cause = cause.to_lowercase();
    if cause.contains("no ca certificates") {
        return Some(
            "this computer has no trusted certificates, or SSL_CERT_FILE names a file that holds none",
        );
    }
    let detail = cause.split_once("invalid peer certificate")?.1;
    let fault = if detail.contains("expired") || detail.contains("not valid yet") {
        "its certificate is out of date, or this computer's clock is wrong"
    } else if detail.contains("not valid for") {
        "its certificate is for another name"
    } else if detail.contains("causedasendentity") {
        "its certificate is self-signed as an authority, which cannot also be a server's"
    } else {
        "its certificate is not signed by an authority that this computer trusts. To trust a private one, as a \
        company's proxy may need, set SSL_CERT_FILE to a file that holds its certificate"
    };
    Some(fault)
}

pub async fn read_body(mut response: reqwest::Response, limit: usize) -> Result<Vec<u8>> {
    if let Some(coding) = response.headers().get(CONTENT_ENCODING)
        && let Ok(coding @ ("gzip" | "deflate" | "br" | "zstd")) = coding.to_str()
    {
        bail!("the response is compressed with {coding}, though it was asked not to be");
    }
    let mut body = Vec::new();
    let without_url = reqwest::Error::without_url;
    while let Some(chunk) = response.chunk().await.map_err(without_url)? {
        if body.len() + chunk.len() > limit {
            let limit = byte_size(limit);
            bail!("the response is larger than the limit of {limit}");
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// The wait that a response asks for, in milliseconds, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name| header(name)?.parse::<f64>().ok();
    let seconds = if let Some(milliseconds) = number("retry-after-ms") {
        milliseconds / 1000.0
    } else if let Some(seconds) = number("retry-after") {
        seconds
    } else {
        let date = jiff::fmt::rfc2822::parse(header("retry-after")?).ok()?;
        let wait = date.timestamp().duration_since(jiff::Timestamp::now());
        wait.as_secs_f64().max(0.0)
    };
    Duration::try_from_secs_f64(seconds).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_headers(pairs: &[(&'static str, &str)]) -> Option<Duration> {
        let pairs = pairs
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        retry_after(&pairs.collect())
    }

    #[test]
    fn a_header_takes_each_form() {
        let both = [("retry-after-ms", "250"), ("retry-after", "9")];
        assert_eq!(from_headers(&both), Some(Duration::from_millis(250)));
        assert_eq!(
            from_headers(&[("retry-after", "2")]),
            Some(Duration::from_secs(2))
        );
        let by_date = from_headers(&[("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT")]);
        assert!(by_date > Some(Duration::from_secs(1000)));
        assert_eq!(from_headers(&[("retry-after", "-1")]), None);
    }

    #[test]
    fn only_an_unknown_authority_gets_the_advice_to_trust_one() {
        let explain = |cause: &str| root_cause(&std::io::Error::other(cause));
        assert!(explain("invalid peer certificate: UnknownIssuer").contains("SSL_CERT_FILE"));
        assert!(
            !explain("invalid peer certificate: certificate not valid for name")
                .contains("SSL_CERT_FILE")
        );
    }
}
