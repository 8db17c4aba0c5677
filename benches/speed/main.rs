//! `cargo bench` prints the figures of docs/performance.md. With `CRUSH=path` it measures Crush beside hobnob.
//! Linux only: it reads `/proc`.
#![allow(clippy::print_stdout, reason = "the figures are the output")]

#[cfg(target_os = "linux")]
mod growth;
#[cfg(target_os = "linux")]
mod hosts;
#[path = "../../tests/it/support/scripted_server.rs"]
mod scripted_server;
#[allow(dead_code, unused_imports, reason = "it serves the tests too")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod tokens;

fn main() {
    let arguments: Vec<String> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if arguments.first().is_some_and(|first| first == "serve") {
        scripted_server::main();
    } else {
        #[cfg(target_os = "linux")]
        measure(&arguments);
    }
}

/// Runs the named sections, or all of them.
#[cfg(target_os = "linux")]
fn measure(names: &[String]) {
    const ISOLATED: &str = "HOBNOB_BENCH_ISOLATED";
    let crush = std::env::var("CRUSH").ok();
    if crush.is_some() && std::env::var_os(ISOLATED).is_none() {
        // Crush contacts the internet when it starts, so it gets a network that has only loopback.
        let mut again = std::process::Command::new("unshare");
        again.args([
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            "ip link set lo up && exec \"$@\"",
            "-",
        ]);
        again
            .arg(std::env::current_exe().unwrap())
            .args(names)
            .env(ISOLATED, "1");
        return assert!(again.status().unwrap().success());
    }
    let sections: [(&str, &dyn Fn()); 5] = [
        ("hosts", &|| hosts::compare(crush.as_deref())),
        ("prompt", &growth::prompt),
        ("rendering", &growth::rendering),
        ("storage", &growth::storage),
        ("tokens", &tokens::compare),
    ];
    for (_, run) in sections
        .iter()
        .filter(|(name, _)| names.is_empty() || names.contains(&name.to_string()))
    {
        run();
        println!();
    }
}

/// An endpoint that keeps no requests, and has nothing but chat completions. hobnob asks a local one what it is.
#[cfg(target_os = "linux")]
fn model(
    answer: impl Fn(&support::http::Request) -> support::Response + Send + Sync + 'static,
) -> support::Http {
    support::Http::unrecorded(move |request| match request.url.path() {
        "/v1/chat/completions" => answer(request),
        _ => support::refuse(404, "no such path"),
    })
}

#[cfg(target_os = "linux")]
fn median(runs: usize, measure: impl FnMut() -> f64) -> f64 {
    let mut values: Vec<f64> = std::iter::repeat_with(measure).take(runs).collect();
    values.sort_by(f64::total_cmp);
    values[runs / 2]
}

#[cfg(target_os = "linux")]
fn milliseconds(from: std::time::Instant, to: std::time::Instant) -> f64 {
    (to - from).as_secs_f64() * 1e3
}
