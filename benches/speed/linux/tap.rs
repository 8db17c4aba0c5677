//! What a tap adds to a call.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use super::stage::{self, median_time};
use crate::support::*;

const CALLS: usize = 2_001;

pub fn time() {
    println!(
        "| A call that repeats | Direct, ms | Through a tap, ms | Added, ms |\n| --- | ---: | ---: | ---: |"
    );
    let (desk, server) = (Desk::new(), stage::server(json!({})));
    let words = std::iter::once(&server["command"]).chain(server["args"].as_array().unwrap());
    let words: Vec<&str> = words.filter_map(Value::as_str).collect();
    for bytes in [100, 10_000, 100_000] {
        let direct = call_time(Command::new(words[0]).args(&words[1..]), bytes);
        let tapped = call_time(
            &mut desk.command(&[&["tap", "--"], &words[..]].concat()),
            bytes,
        );
        println!(
            "| {bytes} bytes | {direct:.3} | {tapped:.3} | {:.3} |",
            tapped - direct
        );
    }
}

fn call_time(server: &mut Command, bytes: usize) -> f64 {
    let mut child = server
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, mut output) = (
        child.stdin.take().unwrap(),
        BufReader::new(child.stdout.take().unwrap()),
    );
    let params = json!({"name": "echo", "arguments": {"text": "x".repeat(bytes)}});
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        .to_string()
        + "\n";
    let time = median_time(CALLS, || {
        input.write_all(request.as_bytes()).unwrap();
        assert!(output.read_line(&mut String::new()).unwrap() > bytes);
    });
    drop(input);
    child.wait().unwrap();
    time
}
