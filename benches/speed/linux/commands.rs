//! What else a user calls, each as a whole run of the program, at a usual size and at ten times it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::stage::{self, base_url, median_time};
use super::{set_ups, work};
use crate::support::*;

/// What was timed, and its milliseconds.
pub type Times = Vec<(&'static str, f64)>;

/// What there is more of, its usual number, and the commands that depend on it.
type Subject = (&'static str, usize, fn(usize) -> Times);

const SUBJECTS: [Subject; 11] = [
    ("saved conversations", 1_000, saved_conversations),
    ("messages", 1_000, long_conversation),
    ("tools", 500, large_catalog),
    ("KB of data", 800, large_data),
    ("skills", 100, many_skills),
    ("files of each kind in a project", 20, set_ups::project),
    ("settings of a server", 20, set_ups::registry),
    ("servers", 10, many_servers),
    ("KB in a file", 200, work::one_file),
    ("pages of a PDF", 30, work::pdf_pages),
    ("megapixels", 12, work::photo),
];

pub fn time_all() {
    println!("| With | Command | Usual, ms | Ten times, ms |\n| --- | --- | ---: | ---: |");
    for (subject, usual, time) in SUBJECTS {
        for ((command, small), (_, large)) in time(usual).into_iter().zip(time(usual * 10)) {
            println!("| {usual} {subject} | {command} | {small:.0} | {large:.0} |");
        }
    }
}

pub fn command(desk: &Desk, arguments: &[&str]) -> f64 {
    median_time(5, || desk.ok(arguments))
}

/// A chat that is given these lines.
pub fn chat(desk: &Desk, arguments: &[&str], lines: &str) -> f64 {
    median_time(5, || desk.pipe(arguments, lines).exits(0))
}

/// A desk whose model calls `echo` once for each question, and then answers.
pub fn talkative_desk() -> (Desk, Http) {
    let requests = AtomicUsize::new(0);
    let model = stage::model(move |_| match requests.fetch_add(1, Relaxed) {
        number if number % 2 == 0 => call(&[("echo", json!({"text": format!("item {number}")}))]),
        _ => say(&"That is noted, and **nothing** else has changed since. ".repeat(4)),
    });
    let mut desk = Desk::new();
    desk.servers(json!({"a": stage::server(json!({}))}))
        .set("OPENAI_BASE_URL", &base_url(&model));
    (desk, model)
}

fn questions(count: usize) -> String {
    (0..count)
        .map(|turn| format!("Please look up item {turn} for me.\n"))
        .collect()
}

/// Each has ten turns with a call, in about 35 KB.
fn saved_conversations(count: usize) -> Times {
    let (desk, _model) = talkative_desk();
    desk.pipe(&[], questions(10)).exits(0);
    let original = &desk.conversations()[0];
    let log = std::fs::read(original).unwrap();
    for copy in 1..count {
        std::fs::write(
            original.with_file_name(format!("20270101-{copy:08}.jsonl")),
            &log,
        )
        .unwrap();
    }
    vec![
        ("`history`", command(&desk, &["history"])),
        (
            "`history WORD`, found in none",
            command(&desk, &["history", "absent"]),
        ),
        (
            "`history WORD`, found in all",
            command(&desk, &["history", "noted"]),
        ),
        ("`--continue`", command(&desk, &["--continue"])),
    ]
}

fn long_conversation(messages: usize) -> Times {
    let (desk, _model) = talkative_desk();
    desk.pipe(&[], questions(messages / 4)).exits(0);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    let save = || {
        desk.pipe(&["--continue"], "/save saved.md\n").exits(0);
        std::fs::remove_file(desk.folder.join("saved.md")).unwrap();
    };
    vec![
        ("`--continue`", command(&desk, &["--continue"])),
        (
            "`--continue`, and one more turn",
            chat(&desk, &["--continue"], &questions(1)),
        ),
        ("`/messages`", chat(&desk, &["--continue"], "/messages\n")),
        (
            "`/context`, `/usage` and `/trace`",
            chat(&desk, &["--continue"], "/context\n/usage\n/trace\n"),
        ),
        ("`/save`", median_time(5, save)),
        ("`trace`", command(&desk, &["trace"])),
        (
            "`trace --format html`",
            command(&desk, &["trace", "--format", "html"]),
        ),
        ("`replay`", command(&desk, &["replay", "run.jsonl"])),
    ]
}

fn large_catalog(count: usize) -> Times {
    let names: Vec<String> = (0..count)
        .map(|number| format!("get_report_{number}"))
        .collect();
    let definition = |name: &String| {
        let about =
            format!("Fetches the report {name} for one region and one year, with its totals.");
        let properties = json!({"region": {"type": "string", "description": about}, "year": {"type": "integer"}});
        let mut definition = tool(name, json!({"type": "object", "properties": properties}));
        definition["description"] = about.into();
        definition
    };
    let model = stage::model(|request| {
        if request.body.contains("\"role\":\"tool\"") {
            say("Found.")
        } else {
            call(&[("find_tools", json!({"query": "report 7"}))])
        }
    });
    let mut desk = Desk::new();
    let file = desk.write(
        "tools.json",
        names.iter().map(definition).collect::<Value>().to_string(),
    );
    desk.servers(json!({"a": stage::server(json!({"only": true, "tools_file": file}))}));
    desk.set("OPENAI_BASE_URL", &base_url(&model));

    let for_each_tool = |line: fn(&String) -> String| names.iter().map(line).collect::<String>();
    desk.write(
        "tests.toml",
        for_each_tool(|name| format!("[[test]]\ncall = \"{name}\"\ncontains = \"{name}\"\n")),
    );
    desk.pipe(
        &[],
        for_each_tool(|name| format!("/call {name} year=2027\n")),
    )
    .exits(0);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    vec![
        ("`tools`", command(&desk, &["tools"])),
        ("`call`", command(&desk, &["call", &names[7]])),
        ("`ask`, with one search", command(&desk, &["ask", "go"])),
        ("`check`", command(&desk, &["check"])),
        (
            "`check --host codex`",
            command(&desk, &["check", "--host", "codex"]),
        ),
        (
            "`test`, calling each",
            command(&desk, &["test", "tests.toml"]),
        ),
        (
            "`replay`, calling each",
            command(&desk, &["replay", "run.jsonl"]),
        ),
    ]
}

fn large_data(kilobytes: usize) -> Times {
    /// The scripted server's rows have 12 bytes each.
    const ROW_BYTES: usize = 12;
    let rows = kilobytes * 1_000 / ROW_BYTES;
    let model = stage::model(move |request| {
        let wants_call = request.body.len() < 20_000;
        if wants_call {
            call(&[("big", json!({"n": rows}))])
        } else {
            say("Read.")
        }
    });
    let mut desk = Desk::new();
    desk.servers(json!({"a": stage::server(json!({}))}))
        .set("OPENAI_BASE_URL", &base_url(&model));
    desk.write("data.txt", "a line here\n".repeat(rows));
    vec![
        (
            "`call` that returns it",
            command(&desk, &["call", "big", &format!("n={rows}")]),
        ),
        (
            "`ask`, with a call that returns it",
            command(&desk, &["ask", "go"]),
        ),
        (
            "`ask`, with it attached",
            command(&desk, &["ask", "Read @data.txt"]),
        ),
    ]
}

fn many_skills(count: usize) -> Times {
    let (desk, _model) = talkative_desk();
    for number in 0..count {
        let steps = "Take the next step, and check it.\n".repeat(100);
        let text = format!(
            "---\nname: task-{number}\ndescription: Use it for task {number}.\n---\n{steps}"
        );
        desk.write(
            &format!("../home/.agents/skills/task-{number}/SKILL.md"),
            text,
        );
    }
    vec![
        ("`skills`", command(&desk, &["skills"])),
        ("`call`", command(&desk, &["call", "echo"])),
        ("`ask`, with one call", command(&desk, &["ask", "go"])),
    ]
}

fn many_servers(count: usize) -> Times {
    let mut desk = Desk::new();
    desk.servers(
        (0..count)
            .map(|number| (format!("s{number}"), stage::server(json!({}))))
            .collect(),
    );
    vec![("`servers`", command(&desk, &["servers"]))]
}
