//! MediaWiki's Action API, used as Wikimedia's access policy asks.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;
use url::Url;

use crate::json::Lenient;
use crate::net;
use crate::servers::web::{Response, WebApi};
use crate::text::{count, foreign, pattern};

/// Holds the contact where `--contact` is not given.
pub const CONTACT_VARIABLE: &str = "WIKIPEDIA_CONTACT";
/// Wikimedia allows one client no more.
const MAX_REQUESTS_AT_ONCE: usize = 3;
/// Wikimedia counts requests by the minute. A longer wait is reported, since someone is waiting for the answer.
const MAX_RETRY_WAIT: Duration = Duration::from_secs(60);

/// One wiki. Its clones share the limit on requests at once.
#[derive(Clone)]
pub struct Wiki {
    api: WebApi,
    requests: Arc<Semaphore>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hit {
    pub title: String,
    pub snippet: String,
}

pub struct WikiPage {
    pub title: String,
    pub url: String,
    pub text: String,
    pub redirected_from: Option<String>,
    pub coordinates: Option<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Introduction,
    Whole,
}

impl Wiki {
    /// The wiki whose api.php is at `url`, which is told how to reach the user if there is a `contact`.
    pub fn new(url: Url, contact: Option<&str>) -> Result<Self> {
        let contact = contact.map(str::trim).filter(|contact| !contact.is_empty());
        if contact.is_some_and(|contact| contact.contains(char::is_control)) {
            bail!(
                "The contact (--contact or {CONTACT_VARIABLE}) must be one line: an email address or a URL."
            );
        }
        let mut api = WebApi::new(url);
        api.contact = contact.map(String::from);
        Ok(Self {
            api,
            requests: Arc::new(Semaphore::new(MAX_REQUESTS_AT_ONCE)),
        })
    }

    /// Sends a request, and sends it once more if the wiki names a short enough wait.
    async fn get(&self, query: &[(&str, &str)]) -> Result<Response> {
        // The place is kept through the wait, so that no queued request takes it to ask a wiki that said to wait.
        let _place = self.requests.acquire().await?;
        let response = self.api.get(&[], query).await?;
        if let Some(wait) = net::retry_after(&response.headers)
            && wait <= MAX_RETRY_WAIT
            && (is_rate_limited(&response) || response.status == 503)
        {
            tokio::time::sleep(wait).await;
            return self.api.get(&[], query).await;
        }
        Ok(response)
    }

    fn describe_rate_limit(&self, response: &Response) -> String {
        let wait = match net::retry_after(&response.headers) {
            Some(wait) => count(wait.as_secs() as usize, "second"),
            None => "a minute".into(),
        };
        let mut message = format!("The wiki's rate limit is reached. Try again in {wait}.");
        if self.api.contact.is_none() {
            message += &format!(
                " Wikipedia allows more to a user who sets {CONTACT_VARIABLE} to their email address or URL."
            );
        }
        message
    }

    async fn query(&self, parameters: &[(&str, &str)]) -> Result<Value> {
        let mut query = vec![("action", "query"), ("format", "json")];
        query.push(("formatversion", "2"));
        query.extend(parameters);
        let response = self.get(&query).await?;
        if is_rate_limited(&response) {
            bail!(self.describe_rate_limit(&response));
        }
        let (status, mut body) = (response.status, response.body);
        if let Some(refusal) = body["error"]["info"].nonempty() {
            bail!("The wiki refused the request: {refusal}");
        }
        if status != 200 || !body.is_object() {
            let place = net::display(&self.api.url);
            bail!("{place} answered {status}, and not as MediaWiki's api.php does.");
        }
        Ok(body["query"].take())
    }

    pub async fn search(&self, topic: &str, limit: usize) -> Result<Vec<Hit>> {
        let limit = limit.to_string();
        let parameters = [
            ("list", "search"),
            ("srsearch", topic),
            ("srlimit", &limit),
            ("srwhat", "text"),
        ];
        let found = self.query(&parameters).await?;
        let hit = |hit: &Value| Hit {
            title: hit["title"].text().into(),
            snippet: without_markup(hit["snippet"].text()),
        };
        Ok(found["search"].items().iter().map(hit).collect())
    }

    pub async fn page(&self, title: &str, extent: Length) -> Result<WikiPage> {
        // The API would read either character as separating several titles.
        if title.trim().is_empty() || title.contains(['|', '\u{1f}']) {
            bail!("'{title}' cannot be the title of a page.");
        }
        let mut parameters = vec![
            ("titles", title),
            ("redirects", "1"),
            ("converttitles", "1"),
            ("prop", "extracts|info|pageprops|coordinates"),
            ("inprop", "url"),
            ("explaintext", "1"),
        ];
        if extent == Length::Introduction {
            parameters.push(("exintro", "1"));
        }
        let found = self.query(&parameters).await?;
        let page = &found["pages"][0];
        if let Some(reason) = page["invalidreason"].nonempty() {
            bail!("'{title}' cannot be the title of a page: {reason}");
        }
        if page["pageid"].is_null() {
            let hits = self.search(title, 5).await.unwrap_or_default();
            ensure!(!hits.is_empty(), "There is no page titled '{title}'.");
            let near = hits.iter().map(|hit| &hit.title).join("; ");
            bail!("There is no page titled '{title}'. A search finds: {near}.");
        }
        let title = page["title"].text();
        if page["pageprops"].get("disambiguation").is_some() {
            let parameters = [
                ("titles", title),
                ("prop", "links"),
                ("plnamespace", "0"),
                ("pllimit", "60"),
            ];
            let found = self.query(&parameters).await?;
            let links = found["pages"][0]["links"].items();
            let meanings = links.iter().map(|link| link["title"].text()).join("; ");
            bail!("'{title}' is a disambiguation page. Ask again for one of: {meanings}.");
        }
        let Some(text) = page["extract"].as_str() else {
            bail!("This wiki gives no plain text: it lacks the TextExtracts extension.")
        };
        let place = &page["coordinates"][0];
        Ok(WikiPage {
            title: title.into(),
            url: page["fullurl"].text().into(),
            text: text.trim().into(),
            redirected_from: found["redirects"][0]["from"].nonempty().map(String::from),
            coordinates: place["lat"].as_f64().zip(place["lon"].as_f64()),
        })
    }
}

fn is_rate_limited(response: &Response) -> bool {
    let code = response.body["error"]["code"].text();
    response.status == 429 || matches!(code, "ratelimited" | "maxlag")
}

/// A snippet is escaped text, with a span around each match.
fn without_markup(snippet: &str) -> String {
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern("<[^<>]*>?"));
    let mut text = TAG.replace_all(snippet, "").into_owned();
    let entities = [
        ("&quot;", "\""),
        ("&#039;", "'"),
        ("&#39;", "'"),
        ("&nbsp;", " "),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&amp;", "&"),
    ];
    for (entity, character) in entities {
        text = text.replace(entity, character);
    }
    foreign::one_line(&text)
}
