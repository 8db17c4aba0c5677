//! Following a server that has moved.
//!
//! reqwest follows a 301 or a 302 as a browser does, by turning a POST into a GET with no body. So those are
//! followed here, with the request intact, and only within the origin that the credentials were given for.

use reqwest::header::LOCATION;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::net;

const MAX_HOPS: usize = 5;

/// Sends a request with a client that follows no redirect by itself.
pub async fn send(client: &Client, request: RequestBuilder) -> reqwest::Result<Response> {
    let mut request = request.build()?;
    for _ in 0..MAX_HOPS {
        let Some(copy) = request.try_clone() else {
            break;
        };
        let response = client.execute(copy).await?;
        // A 303 says that the server has acted, so the same POST again would act twice.
        let has_acted =
            response.status() == StatusCode::SEE_OTHER && request.method() == Method::POST;
        match destination(&response) {
            Some(url) if !has_acted && url.origin() == request.url().origin() => {
                *request.url_mut() = url
            }
            _ => return Ok(response),
        }
    }
    client.execute(request).await
}

fn destination(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?;
    response.url().join(location.to_str().ok()?).ok()
}

/// What to tell the user of a redirect that was not followed.
pub fn advice(response: &Response) -> Option<String> {
    let url = destination(response)?;
    if url.origin() == response.url().origin() {
        let is_followed = response.status() != StatusCode::SEE_OTHER;
        return is_followed.then(|| format!("it still redirects after {MAX_HOPS} redirects."));
    }
    let slash = if url.path().ends_with('/') { "/" } else { "" };
    Some(format!(
        "it has moved to {}{slash}. If you trust that address, use it as the \"url\".",
        net::display(&url)
    ))
}
