//! `hobnob serve files`, and the questions that the host asks about its calls.

use super::desk_with;
use crate::support::*;

fn calling(desk: &Desk, tool: &str, arguments: Value) -> desk::Run {
    desk.run(&["call", tool, "--args", &arguments.to_string()])
}

fn writes(paths: &[&str]) -> Response {
    let write = |path| ("write_file", json!({"path": path, "content": "new"}));
    call(&paths.iter().map(write).collect::<Vec<_>>())
}

#[test]
fn files_are_written_edited_and_read() {
    let desk = desk_with(&["files"]);
    desk.ok(&["check", "--strict"]);
    calling(
        &desk,
        "write_file",
        json!({"path": "a/b.md", "content": "one\r\ntwo\r\ntwo"}),
    )
    .exits(0);
    let edit = |old| {
        calling(
            &desk,
            "edit_file",
            json!({"path": "a/b.md", "old": old, "new": "1\n2"}),
        )
    };
    has(&edit("two").exits(1).out, "lines 2 and 3");
    edit("one\ntwo").exits(0);
    assert_eq!(desk.read("a/b.md"), "1\r\n2\r\ntwo");
    assert_eq!(
        desk.ok(&["call", "read_file", "path=a/b.md", "start_line=3"]),
        "two\n"
    );
    desk.write("c.pdf", pdf::with_pages(&[&pdf::showing("Ceylon")]));
    has(&desk.ok(&["call", "read_file", "path=c.pdf"]), "Ceylon");
}

#[test]
fn listing_and_searching_leave_out_what_is_ignored_and_a_search_leaves_out_keys() {
    let desk = desk_with(&["files"]);
    let key = format!("tea -----BEGIN {} KEY-----\nMIIEvQ", "PRIVATE");
    for (name, content) in [
        (".gitignore", "build/"),
        ("build/a.md", "tea"),
        ("docs/b.md", "x\r\ngreen tea\r\n"),
        (".github/c.md", "tea"),
        (".git/d.md", "tea"),
        (".env", "A=tea"),
        ("deploy", &key),
        ("e.bin", "tea\0"),
    ] {
        desk.write(name, content);
    }
    let run = |tool, argument| desk.ok(&["call", tool, argument]).replace('\\', "/");
    assert_eq!(run("list_files", "glob=*.md"), ".github/c.md\ndocs/b.md\n");
    assert_eq!(run("list_files", "glob=docs"), "docs/b.md\n");
    assert_eq!(
        run("search_files", "pattern=tea"),
        ".github/c.md:1:tea\ndocs/b.md:2:green tea\n"
    );
    assert_eq!(
        run("search_files", "pattern=n tea$"),
        "docs/b.md:2:green tea\n"
    );
    desk.write("many.txt", "row\n".repeat(250));
    has(
        &run("search_files", "pattern=^row"),
        "many.txt:200:row\n[These are the first 200 of 250 lines.",
    );
}

#[cfg(unix)]
#[test]
fn no_link_leads_out_and_an_edit_keeps_a_link_and_a_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let desk = desk_with(&["files"]);
    desk.write("../home/diary", "PRIVATE");
    symlink(&desk.home, desk.folder.join("out")).unwrap();
    symlink(desk.home.join("planted"), desk.folder.join("dangling")).unwrap();
    for path in [
        "../home/diary",
        "out/diary",
        "~/diary",
        "out/planted",
        "dangling",
    ] {
        lacks(
            &calling(&desk, "read_file", json!({"path": path}))
                .exits(1)
                .out,
            "PRIVATE",
        );
        calling(&desk, "write_file", json!({"path": path, "content": "x"})).exits(1);
    }
    assert!(!desk.home.join("planted").exists());
    lacks(
        &desk.ok(&["call", "search_files", "pattern=PRIVATE"]),
        "diary",
    );

    let script = desk.write("run.sh", "old");
    std::fs::set_permissions(&script, PermissionsExt::from_mode(0o751)).unwrap();
    symlink(&script, desk.folder.join("alias")).unwrap();
    desk.ok(&["call", "edit_file", "path=alias", "old=old", "new=new"]);
    assert!(desk.folder.join("alias").is_symlink());
    assert_eq!(desk.read("run.sh"), "new");
    assert_eq!(
        std::fs::metadata(script).unwrap().permissions().mode() & 0o777,
        0o751
    );
}

#[test]
fn keys_are_read_only_by_a_rule_that_names_the_tool() {
    for (rule, status) in [
        ("s:*", 4),
        ("read_file(path=*)", 4),
        ("read_file(path=.env)", 0),
    ] {
        let mut desk = desk_with(&["files"]);
        desk.write(".env", "A=PRIVATE");
        desk.write("notes", "public");
        let reads = [".env", "notes"].map(|path| ("read_file", json!({"path": path})));
        let model = desk.script([call(&reads), say("Done.")]);
        desk.run(&["ask", "--allow", rule, "Go."]).exits(status);
        let results = model.contents("tool");
        assert_eq!(
            (results[0].contains("PRIVATE"), &*results[1]),
            (status == 0, "public")
        );
    }
}

#[test]
fn a_host_that_does_not_inspect_gets_no_keys() {
    let desk = desk_with(&["files"]);
    desk.write(".env", "A=PRIVATE");
    let read = json!({"name": "read_file", "arguments": {"path": ".env"}}).to_string();
    has(
        &desk.run(&["request", "tools/call", &read]).out,
        "may hold keys",
    );
}

#[test]
fn no_rule_covers_a_write_that_could_run_code_or_change_the_rules() {
    let mut desk = desk_with(&["files"]);
    desk.write("voice.txt", "Be brief.");
    let guarded = [
        ".git/hooks/pre-commit",
        "docs/agents.md",
        ".claude/skills/a/run.py",
        "prompts/a.md",
        "voice.txt",
    ];
    let _model = desk.script([writes(&guarded), writes(&["src/a.rs"]), say("Done.")]);
    desk.run(&[
        "ask",
        "--system",
        "voice.txt",
        "--allow",
        "write_file",
        "Go.",
    ])
    .exits(4)
    .says("Only --yes approves it");
    let is_written =
        |path: &&str| std::fs::read(desk.folder.join(path)).is_ok_and(|bytes| bytes == b"new");
    assert_eq!(guarded.into_iter().find(is_written), None);
    assert!(is_written(&"src/a.rs"));
}

#[cfg(unix)]
#[test]
fn an_approval_shows_what_a_write_replaces_and_holds_only_for_that() {
    let mut desk = desk_with(&["files"]);
    let old = format!("{}milk", "same\n".repeat(20));
    desk.write("list", &old);
    let failing = (
        "edit_file",
        json!({"path": "list", "old": "absent", "new": "x"}),
    );
    let write = (
        "write_file",
        json!({"path": "list", "content": old.replace("milk", "rice")}),
    );
    let model = desk.script([call(&[failing]), call(&[write]), say("Done.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("Go.")
        .shows("17 unchanged lines")
        .shows("- milk")
        .shows("+ rice");
    desk.write("list", "the user's own change");
    terminal.answer(APPROVAL, "y").shows("Done.");
    assert_eq!(desk.read("list"), "the user's own change");
    has(&model.contents("tool")[0], "old is not in the file");
    has(&model.contents("tool")[1], "has changed since");
}

#[test]
fn a_bundled_server_is_added_by_name_beside_the_shipped_ones() {
    let mut desk = Desk::new();
    desk.unset(&["SERVER_CONFIG_FILE"]);
    std::fs::remove_file(desk.folder.join("servers_config.json")).unwrap();
    desk.write("docs/plan.txt", "Leave at noon.");
    has(&desk.ok(&["add", "time"]), "on already");
    desk.run(&["add", "tides"])
        .exits(2)
        .says("files, shell, time");
    let model = desk.script([
        call(&[("read_file", json!({"path": "plan.txt"}))]),
        say("Done."),
    ]);
    desk.pipe(&[], "/add files docs\nGo.\n").exits(0);
    assert_eq!(model.contents("tool"), ["Leave at noon."]);
    assert!(offered(&model.last()).contains(&"get_current_time"));
}

#[test]
fn a_search_leaves_out_what_could_not_be_read() {
    let mut desk = Desk::new();
    let entry = json!({"command": "hobnob", "args": ["serve", "files"], "env": {"A": "tea"}});
    let list = desk.write("team.json", json!({"mcpServers": {"s": entry}}).to_string());
    desk.set("SERVER_CONFIG_FILE", &list);
    desk.write("private/a", "tea");
    desk.write("b", "tea");
    desk.write("c.pdf", "tea");
    let found = desk.ok(&[
        "--deny",
        "*(path=private/*)",
        "call",
        "search_files",
        "pattern=tea",
    ]);
    assert_eq!(
        found,
        "b:1:tea\n[Not searched: 1 PDF. read_file gives the text of one.]\n"
    );
}
