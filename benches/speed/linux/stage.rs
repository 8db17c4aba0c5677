//! What all sections measure with: an instant model, an instant server, and a clock.

use std::time::Instant;

use crate::support::http::Request;
use crate::support::*;

/// The argument that makes this program the scripted server.
pub const SERVER_COMMAND: &str = "serve";

/// An endpoint that keeps no requests, and has nothing but chat completions.
pub fn model(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Http {
    Http::unrecorded(move |request| match request.url.path() {
        "/v1/chat/completions" => answer(request),
        _ => refuse(404, "no such path"),
    })
}

pub fn base_url(model: &Http) -> String {
    format!("{}/v1", model.url)
}

/// The entry of a scripted server with these options.
pub fn server(mut options: Value) -> Value {
    options["instant"] = true.into();
    json!({"type": "stdio", "command": std::env::current_exe().unwrap(), "args": [SERVER_COMMAND, options.to_string()]})
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median of the milliseconds that `work` takes.
pub fn median_time<T>(runs: usize, mut work: impl FnMut() -> T) -> f64 {
    let time = |_| {
        let started = Instant::now();
        let _dropped_after_the_clock_stops = work();
        milliseconds(started, Instant::now())
    };
    median((0..runs).map(time).collect())
}

pub fn milliseconds(from: Instant, to: Instant) -> f64 {
    (to - from).as_secs_f64() * 1e3
}
