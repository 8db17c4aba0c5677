//! What must not grow with the number of servers, and what must grow only linearly.

use std::time::{Duration, Instant};

use crate::support::*;
use crate::{median, milliseconds};

fn wait_for_bytes(terminal: &Terminal, text: &str) {
    while !terminal.bytes().contains(text) {
        std::thread::sleep(Duration::from_micros(100));
    }
}

pub fn prompt() {
    println!("| The prompt | |\n| --- | ---: |");
    let mut desk = Desk::new();
    desk.set("OPENAI_BASE_URL", "http://127.0.0.1:1/v1");
    for servers in [0, 10] {
        desk.servers(
            (0..servers)
                .map(|n| (n.to_string(), json!({"command": "sleep", "args": ["30"]})))
                .collect(),
        );
        let shown = median(21, || {
            std::thread::sleep(Duration::from_millis(100));
            let started = Instant::now();
            let terminal = Terminal::open(&desk, &[]);
            wait_for_bytes(&terminal, "You:");
            milliseconds(started, Instant::now())
        });
        println!("| Start to `You:` with {servers} slow servers, ms | {shown:.1} |");
    }

    let mut terminal = Terminal::open(desk.servers(json!({"t": bundled(&["time"])})), &[]);
    let pid = terminal
        .enter("/tools")
        .shows("convert_time")
        .at_prompt()
        .child
        .process_id()
        .unwrap();
    let nanoseconds = || -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
            .unwrap()
            .flatten();
        let run_time = |stat: String| stat.split(' ').next().unwrap().parse::<f64>().unwrap();
        threads
            .map(|thread| {
                run_time(std::fs::read_to_string(thread.path().join("schedstat")).unwrap())
            })
            .sum()
    };
    std::thread::sleep(Duration::from_millis(500));
    let before = nanoseconds();
    std::thread::sleep(Duration::from_secs(5));
    println!(
        "| Processor time in 5 idle seconds, ms | {:.2} |",
        (nanoseconds() - before) / 1e6
    );
}

pub fn rendering() {
    println!(
        "| Streaming to a terminal, ms | 250 KB | 500 KB | 1 MB |\n| --- | ---: | ---: | ---: |"
    );
    let mixed = std::fs::read_to_string(fixture("answer.md")).unwrap() + "\n";
    for (kind, start, unit) in [
        ("Mixed Markdown", "", &*mixed),
        ("One paragraph", "", "some **more** words "),
        ("One list", "", "- an item\n"),
        ("One table", "|a|b|\n|-|-|\n", "| one | two |\n"),
        (
            "One block of Rust",
            "```rust\n",
            "let x = f(\"y\", 1); // z\n",
        ),
    ] {
        let times = [250_000, 500_000, 1_000_000].map(|bytes| {
            let answer = say(&(start.to_owned() + &unit.repeat(bytes / unit.len())));
            let (model, mut desk) = (Http::unrecorded(move |_| answer.clone()), Desk::new());
            desk.set("OPENAI_BASE_URL", &format!("{}/v1", model.url));
            let time = median(3, || {
                let started = Instant::now();
                assert!(
                    Terminal::open(&desk, &["ask", "go"])
                        .child
                        .wait()
                        .unwrap()
                        .success()
                );
                milliseconds(started, Instant::now())
            });
            format!("{time:.0}")
        });
        println!("| {kind} | {} |", times.join(" | "));
    }
}

/// A real conversation, so that every request is in the log.
pub fn storage() {
    println!("| Messages | Log, MB | Resuming, ms |\n| ---: | ---: | ---: |");
    let (model, mut desk) = (Http::unrecorded(|_| say("That is noted.")), Desk::new());
    desk.set("OPENAI_BASE_URL", &format!("{}/v1", model.url))
        .ok(&["ask", "Take notes."]);
    let mut turns = 1;
    for messages in [1_000, 2_000, 5_000, 10_000] {
        desk.pipe(
            &["--continue"],
            (turns..messages / 2)
                .map(|turn| format!("This is note {turn}.\n"))
                .collect::<String>(),
        )
        .exits(0);
        turns = messages / 2;
        let resuming = median(5, || {
            let started = Instant::now();
            desk.ok(&["--continue"]);
            milliseconds(started, Instant::now())
        });
        println!(
            "| {messages} | {:.2} | {resuming:.0} |",
            desk.conversations()[0].metadata().unwrap().len() as f64 / 1e6
        );
    }
}
