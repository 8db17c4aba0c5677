//! The reference is what the program says of itself.

use crate::support::*;

fn commands(help: &str) -> Vec<&str> {
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect()
}

fn describe(desk: &Desk, path: &[&str]) -> String {
    let help = desk
        .ok(&[path, &["-h"]].concat())
        .replace("hobnob.exe", "hobnob");
    // The options that every command takes are listed once, at the top.
    let own = help.split("\n\n").filter(|section| {
        path.is_empty()
            || ![
                "Model:",
                "Servers and tools:",
                "Long jobs:",
                "Conversation:",
                "Output:",
            ]
            .iter()
            .any(|heading| section.starts_with(heading))
    });
    let own = own.collect::<Vec<_>>().join("\n\n");
    let lines = own
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.contains("Print help"))
        .collect::<Vec<_>>()
        .join("\n");
    let section = format!(
        "\n## {}\n\n```text\n{}\n```\n",
        [&["hobnob"], path].concat().join(" "),
        lines.trim_end().trim_end_matches("Options:").trim_end()
    );
    commands(&help).iter().fold(section, |text, command| {
        text + &describe(desk, &[path, &[command]].concat())
    })
}

#[test]
fn the_reference_matches_the_help() {
    let desk = Desk::new();
    let head = "# Reference\n\nThis page is made from the program's own help, by `UPDATE_REFERENCE=1 cargo test reference`.\n";
    let expected = format!(
        "{head}\n## At the prompt\n\n```text\n{}```\n{}",
        desk.pipe(&[], "/help\n").out,
        describe(&desk, &[])
    );
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md");
    if std::env::var_os("UPDATE_REFERENCE").is_some() {
        std::fs::write(path, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == expected,
        "run UPDATE_REFERENCE=1 cargo test reference"
    );
}

#[test]
fn completions_and_the_man_page_know_the_options() {
    let desk = Desk::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        has(&desk.ok(&["completions", shell]), "max-steps");
    }
    has(&desk.ok(&["man"]), "max\\-steps");
}
