//! `cargo bench` prints the figures of docs/performance.md. It reads `/proc`, so it runs only on Linux.
#![allow(clippy::print_stdout, reason = "the figures are the output")]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
#[path = "../../tests/it/support/scripted_server.rs"]
mod scripted_server;
#[cfg(target_os = "linux")]
#[allow(dead_code, unused_imports, reason = "it serves the tests too")]
#[path = "../../tests/it/support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("The benchmark runs only on Linux.");
}
