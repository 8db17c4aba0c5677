//! What must not grow with the number of servers, and what must grow only linearly.

use std::time::{Duration, Instant};

use super::stage::{self, base_url, median, median_time, milliseconds};
use crate::support::*;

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
        let time_to_prompt = |_| {
            std::thread::sleep(Duration::from_millis(100));
            let started = Instant::now();
            let terminal = Terminal::open(&desk, &[]);
            wait_for_bytes(&terminal, "You:");
            milliseconds(started, Instant::now())
        };
        let shown = median((0..21).map(time_to_prompt).collect());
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
    typing(desk.servers(json!({})));
}

fn typing(desk: &Desk) {
    let time = |keys: &str, shown: &str| {
        let once = |_| {
            let mut terminal = Terminal::open(desk, &[]);
            terminal.at_prompt();
            let started = Instant::now();
            wait_for_bytes(terminal.press(keys), shown);
            milliseconds(started, Instant::now())
        };
        median((0..7).map(once).collect())
    };
    for kilobytes in [40, 400] {
        let text = "An ordinary line of forty bytes or so. \r".repeat(kilobytes * 25) + "The end.";
        for (kind, keys) in [
            ("bracketed", format!("\x1b[200~{text}\x1b[201~")),
            ("plain", text),
        ] {
            let shown = time(&keys, "The end.");
            println!("| A {kind} paste of {kilobytes} KB, ms | {shown:.0} |");
        }
    }
    for number in 0..50_000 {
        desk.write(
            &format!(
                "part{}/module{}/file{number}.rs",
                number % 20,
                number % 1_000
            ),
            "",
        );
    }
    let shown = time("@le49999\t", "module999/file49999.rs");
    println!("| Tab after `@`, among 50,000 files, ms | {shown:.0} |");
}

pub fn rendering() {
    println!(
        "| Streaming to a terminal, ms | 10 KB | 100 KB | 1 MB |\n| --- | ---: | ---: | ---: |"
    );
    let mixed = std::fs::read_to_string(fixture("answer.md")).unwrap() + "\n";
    for (kind, start, unit) in [
        ("Mixed Markdown", "", &*mixed),
        ("One paragraph", "", "some **more** words "),
        ("One list", "", "- an item\n"),
        ("One table", "|a|b|\n|-|-|\n", "| one | two |\n"),
        ("One block of Rust", "```rust\n", include_str!("hosts.rs")),
    ] {
        let times = [10_000, 100_000, 1_000_000].map(|bytes| {
            let text: String = start
                .chars()
                .chain(unit.chars().cycle())
                .take(bytes)
                .collect();
            format!("{:.0}", time_to_show(&text))
        });
        println!("| {kind} | {} |", times.join(" | "));
    }
}

fn time_to_show(text: &str) -> f64 {
    let answer = say(text);
    let model = stage::model(move |_| answer.clone());
    let mut desk = Desk::new();
    desk.set("OPENAI_BASE_URL", &base_url(&model));
    median_time(3, || {
        let mut terminal = Terminal::open(&desk, &["ask", "go"]);
        assert!(terminal.child.wait().unwrap().success());
        terminal
    })
}
