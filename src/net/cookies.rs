//! Sending back the cookies by which a load balancer keeps a session on one node.

use itertools::{Itertools, chain};
use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::HeaderValue;
use url::Url;

/// The cookies of one client. A jar does not tell ports apart, so that client has to stay with one origin.
pub struct Cookies {
    /// The user's own `Cookie` header, beside which reqwest would send none of the jar's.
    fixed: String,
    jar: Jar,
}

impl Cookies {
    pub fn beside(fixed: Option<HeaderValue>) -> Self {
        Self {
            fixed: text_of(fixed),
            jar: Jar::default(),
        }
    }
}

impl CookieStore for Cookies {
    fn set_cookies(&self, headers: &mut dyn Iterator<Item = &HeaderValue>, url: &Url) {
        self.jar.set_cookies(headers, url);
    }

    fn cookies(&self, url: &Url) -> Option<HeaderValue> {
        let received = text_of(self.jar.cookies(url));
        let is_free = |pair: &&str| pairs(&self.fixed).all(|own| name_of(own) != name_of(pair));
        let all = chain(pairs(&self.fixed), pairs(&received).filter(is_free)).join("; ");
        let mut header = HeaderValue::try_from(all).ok()?;
        header.set_sensitive(true);
        (!header.is_empty()).then_some(header)
    }
}

fn text_of(header: Option<HeaderValue>) -> String {
    let bytes = header.as_ref().map(HeaderValue::as_bytes);
    String::from_utf8_lossy(bytes.unwrap_or_default()).into()
}

fn pairs(header: &str) -> impl Iterator<Item = &str> {
    let pairs = header.split(';').map(str::trim);
    pairs.filter(|pair| !pair.is_empty())
}

fn name_of(pair: &str) -> &str {
    pair.split_once('=').map_or(pair, |(name, _)| name)
}
