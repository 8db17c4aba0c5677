//! An HTTP server on loopback that answers as a test tells it to, and can stall or break a response.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::HeaderMap;
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::Semaphore;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    pub url: url::Url,
    pub headers: HeaderMap,
    pub body: String,
}

#[derive(Clone, Default)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// The body never ends.
    pub stalls: bool,
    /// Each event of the body waits for the test to let it through.
    pub gate: Option<Gate>,
}

/// Lets a stream through, chunk by chunk.
#[derive(Clone)]
pub struct Gate(Arc<Semaphore>);

impl Gate {
    pub fn closed() -> Self {
        Self(Semaphore::new(0).into())
    }

    pub fn let_through(&self, chunks: usize) {
        self.0.add_permits(chunks);
    }

    #[cfg(unix)]
    pub fn open(&self) {
        self.0.close();
    }

    fn stream(self, body: &str) -> Body {
        let chunks: Vec<String> = body.split_inclusive("\n\n").map(String::from).collect();
        Body::from_stream(stream::iter(chunks).then(move |chunk| {
            let permits = self.0.clone();
            async move {
                if let Ok(permit) = permits.acquire().await {
                    permit.forget();
                }
                Ok::<_, std::io::Error>(chunk)
            }
        }))
    }
}

pub struct Http {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    /// From the query, or from a form in the body.
    pub fn parameter(&self, name: &str) -> String {
        let mut pairs = self
            .url
            .query_pairs()
            .chain(url::form_urlencoded::parse(self.body.as_bytes()));
        pairs
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into())
            .unwrap_or_default()
    }
}

impl Response {
    pub fn json(status: u16, body: Value) -> Self {
        Self {
            status,
            body: body.to_string(),
            ..Self::default()
        }
        .with_header("content-type", "application/json")
    }

    pub fn events(body: impl Into<String>) -> Self {
        Self {
            status: 200,
            body: body.into(),
            ..Self::default()
        }
        .with_header("content-type", "text/event-stream")
    }

    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn behind(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }

    pub fn stalling(self) -> Self {
        Self {
            stalls: true,
            ..self
        }
    }
}

impl Http {
    pub fn serve(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let server = Self::unrecorded(move |request| {
            log.lock().unwrap().push(request.clone());
            answer(request)
        });
        Self { seen, ..server }
    }

    pub fn unrecorded(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (base, answer) = (url.clone(), Arc::new(answer));
        let handler = async move |request: axum::extract::Request| {
            let (head, body) = request.into_parts();
            let bytes = axum::body::to_bytes(body, usize::MAX).await;
            let body = String::from_utf8(bytes.unwrap_or_default().into()).unwrap();
            let url = format!("{base}{}", head.uri).parse().unwrap();
            let request = Request {
                method: head.method.to_string(),
                url,
                headers: head.headers,
                body,
            };
            let Response {
                status,
                headers,
                body,
                stalls,
                gate,
            } = answer(&request);
            let head = headers.into_iter().fold(
                axum::http::Response::builder().status(status),
                |head, (name, value)| head.header(name, value),
            );
            let endless = |body| {
                Body::from_stream(
                    stream::iter([Ok::<_, std::io::Error>(body)]).chain(stream::pending()),
                )
            };
            let body = match gate {
                Some(gate) => gate.stream(&body),
                None if stalls => endless(body),
                None => body.into(),
            };
            head.body(body).unwrap()
        };
        let (stop, stopped) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(async {
                    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                    let listener = axum::serve::ListenerExt::tap_io(listener, |connection| {
                        drop(connection.set_nodelay(true))
                    });
                    tokio::spawn(
                        axum::serve(listener, axum::Router::new().fallback(handler)).into_future(),
                    );
                    let _ = stopped.await;
                });
        });
        Self {
            url,
            seen: Arc::default(),
            _stop: stop,
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}
