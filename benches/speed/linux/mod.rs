//! The sections of the benchmark. This program is also the servers that they start, and the bare client.

mod bare_client;
mod bill;
mod commands;
mod contender;
mod growth;
mod hosts;
mod long_job;
mod script;
mod set_ups;
mod stage;
mod tap;
mod tokens;
mod work;

use std::process::Command;

use contender::Contender;

/// Set once the benchmark is in a network namespace of its own.
const ISOLATED: &str = "HOBNOB_BENCH_ISOLATED";

const SECTIONS: [(&str, fn()); 9] = [
    ("hosts", hosts::compare),
    ("prompt", growth::prompt),
    ("rendering", growth::rendering),
    ("commands", commands::time_all),
    ("files", work::beside_ripgrep),
    ("tap", tap::time),
    ("tokens", tokens::compare),
    ("bill", bill::compare),
    ("long-job", long_job::compare),
];

pub fn main() {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    arguments.retain(|argument| argument != "--bench");
    match arguments.first().map(String::as_str) {
        Some(stage::SERVER_COMMAND) => crate::scripted_server::main(),
        Some(bare_client::COMMAND) => bare_client::run(&arguments[1..]),
        _ if Contender::peers().is_empty() || std::env::var_os(ISOLATED).is_some() => {
            run_sections(&arguments)
        }
        _ => run_again_with_only_loopback(&arguments),
    }
}

/// Runs the named sections, or all of them.
fn run_sections(names: &[String]) {
    let known = SECTIONS.map(|(name, _)| name);
    for name in names {
        assert!(
            known.contains(&name.as_str()),
            "{name} is not one of {known:?}"
        );
    }
    for (name, run) in SECTIONS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            run();
            println!();
        }
    }
}

/// The other hosts contact the internet when they start.
fn run_again_with_only_loopback(arguments: &[String]) {
    let status = Command::new("unshare")
        .args(["--map-root-user", "--net"])
        .args(["sh", "-c", "ip link set lo up && exec \"$@\"", "-"])
        .arg(std::env::current_exe().unwrap())
        .args(arguments)
        .env(ISOLATED, "1")
        .status();
    assert!(status.unwrap().success());
}
