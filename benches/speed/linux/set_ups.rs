//! A project seen from one of its subfolders, and a server from the registry.

use super::commands::{Times, chat, command, talkative_desk};
use super::stage::median_time;
use crate::support::*;

/// It has this many prompts, skills and agents each, and its rules import as many files.
pub fn project(count: usize) -> Times {
    let (mut desk, _model) = talkative_desk();
    let mut rules = String::new();
    for number in 0..count {
        let text = format!("---\ndescription: For task {number}.\n---\nDo task {number} well.\n");
        desk.write(&format!("prompts/prompt-{number}.md"), &text);
        desk.write(&format!(".agents/agents/agent-{number}.md"), &text);
        let group = number % 10;
        desk.write(
            &format!(".agents/skills/{group}/skill-{number}/SKILL.md"),
            &text,
        );
        desk.write(&format!("rules/{number}.md"), &text);
        rules += &format!("@rules/{number}.md\n");
    }
    desk.write("AGENTS.md", rules);
    desk.write(".git", "");
    desk.unset(&["SERVER_CONFIG_FILE"]);
    desk.folder.push("a/b/c/d");
    desk.write("main.rs", "");
    desk.ok(&["trust"]);
    vec![
        (
            "`ask` from a subfolder, with one call",
            command(&desk, &["ask", "go"]),
        ),
        (
            "A prompt in a chat there",
            chat(&desk, &[], "/prompt-7 now\n"),
        ),
    ]
}

pub fn registry(settings: usize) -> Times {
    let variable =
        |number| json!({"name": format!("SETTING_{number}"), "isRequired": number % 2 == 0});
    let variables = Value::from_iter((0..settings).map(variable));
    let package = json!({"registryType": "npm", "identifier": "tides", "version": "1.0.0", "environmentVariables": variables});
    let server = json!({"name": "io.example/tides", "version": "1.0.0", "packages": [package]});
    let registry = Http::unrecorded(move |_| Response::json(200, json!({"server": server})));
    let mut desk = Desk::new();
    desk.set("HOBNOB_REGISTRY_URL", &registry.url);
    let afresh = |arguments: &[&str], lines: &str| {
        median_time(5, || {
            desk.write("servers_config.json", "");
            desk.pipe(arguments, lines)
        })
    };
    let times = vec![
        (
            "`add`, from the registry",
            afresh(&["add", "io.example/tides"], ""),
        ),
        ("`/add`", afresh(&[], "/add io.example/tides\n")),
    ];
    has(&desk.read("servers_config.json"), "tides@1.0.0");
    times
}
