//! A stranger's folder has no effect without consent.

use std::os::unix::fs::symlink;

use crate::support::*;

fn start_folder(desk: &Desk) -> String {
    desk.ok(&["call", "shell", "text=pwd"]).trim().into()
}

#[test]
fn the_users_own_server_starts_elsewhere_until_the_folder_is_trusted() {
    let mut desk = Desk::new();
    desk.own_servers(json!({"a": desk.server(json!({}))}));
    has(&start_folder(&desk), "/home/hobnob/");
    desk.ok(&["trust"]);
    assert!(start_folder(&desk).ends_with("/work"));
}

#[test]
fn an_entry_that_needs_the_folder_waits_for_trust() {
    for path in [
        &["./server.py"][..],
        &["${workspaceFolder}"],
        &["--db-path", "shop"],
    ] {
        let mut desk = Desk::new();
        let mut server = desk.server(json!({}));
        server["args"]
            .as_array_mut()
            .unwrap()
            .splice(0..0, path.iter().copied().map(Value::from));
        desk.own_servers(json!({"a": server}))
            .run(&["tools"])
            .exits(3)
            .says("hobnob trust");
        assert!(desk.frames().is_empty());
        desk.ok(&["trust"]);
        has(&desk.ok(&["tools"]), "echo");
    }
}

#[test]
fn a_linked_prompt_is_not_sent() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    let private = desk.write("../home/diary.txt", "my diary");
    std::fs::create_dir(desk.folder.join("prompts")).unwrap();
    symlink(private, desk.folder.join("prompts/system.md")).unwrap();
    desk.run(&["ask", "hi"])
        .exits(0)
        .says("leads outside this folder");
    lacks(&model.posts()[0].body, "my diary");
}

#[test]
fn using_a_folders_prompt_is_said() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Hi.")]);
    desk.write("prompts/system.md", "Be a pirate.");
    desk.run(&["ask", "hi"])
        .exits(0)
        .says("this folder's prompts/system.md");
}

#[test]
fn a_folders_key_needs_consent_only_where_the_user_has_one() {
    let mut desk = Desk::new();
    let model = desk.unset(&["OPENAI_API_KEY"]).script([say("Hi.")]);
    desk.write(".env", "OPENAI_API_KEY=the-folders-key");
    desk.ok(&["ask", "hi"]);
    desk.write("../home/hobnob/.env", "OPENAI_API_KEY=my-own-key");
    desk.run(&["ask", "hi"]).exits(1).says("hobnob trust");
    assert_eq!(model.posts().len(), 1);
}

#[test]
fn a_copy_of_the_shipped_config_is_free_only_for_a_user_who_has_none() {
    let mut desk = Desk::new();
    desk.unset(&["SERVER_CONFIG_FILE"]).write(
        "servers_config.json",
        include_str!("../../servers_config.json"),
    );
    has(&desk.ok(&["tools"]), "search_articles");
    desk.write("../home/hobnob/servers_config.json", "{}");
    desk.run(&["tools"]).exits(1).says("hobnob trust");
}

#[test]
fn a_server_that_was_refused_at_the_start_can_be_trusted_later() {
    let mut desk = Desk::with_server(json!({}));
    let mut terminal = Terminal::open(desk.unset(&["SERVER_CONFIG_FILE"]), &[]);
    terminal
        .answer("[N]o:", "n")
        .enter("/servers on a")
        .answer("[N]o:", "y")
        .shows("a ready");
}

#[test]
fn a_folders_rules_are_used_once_it_is_trusted() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("AGENTS.md", "Never touch recipes.");
    desk.write("../home/hobnob/AGENTS.md", "Use metres.");
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .shows("AGENTS.md")
        .answer("[N]o:", "n")
        .enter("one")
        .shows("Hi.");
    lacks(&model.contents("system")[0], "recipes");
    has(&model.contents("system")[0], "Use metres.");
    has(
        &model.contents("system")[0],
        &desk.folder.canonicalize().unwrap().display().to_string(),
    );
    terminal
        .enter("/trust")
        .answer("[N]o:", "y")
        .enter("two")
        .at_prompt();
    has(&model.contents("system")[0], "Never touch recipes.");
    desk.ok(&[
        "ask",
        "--system",
        &desk.write("own.md", "Only this."),
        "three",
    ]);
    assert_eq!(model.contents("system"), ["Only this."]);
}
