//! The user's servers and a folder's add up, and entries take their values from more places.

use crate::support::*;

fn names(desk: &Desk, options: &[&str]) -> Vec<String> {
    let servers = parse(&desk.ok(&[&["servers", "--json"], options].concat()));
    let ready = servers
        .as_array()
        .unwrap()
        .iter()
        .filter(|server| server["state"] == "ready");
    ready
        .map(|server| server["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_folders_servers_are_laid_over_the_users() {
    let mut desk = Desk::new();
    let time = bundled(&["time"]);
    desk.own_servers(json!({"mine": time, "unwanted": time}));
    desk.write(
        "servers_config.json",
        json!({"mcpServers": {"ours": time, "unwanted": {"disabled": true}}}).to_string(),
    );
    desk.ok(&["trust"]);
    assert_eq!(names(&desk, &[]), ["mine", "ours"]);
    assert_eq!(names(&desk, &["--server", "ours"]), ["ours"]);
    assert_eq!(names(&desk, &["--config", "servers_config.json"]), ["ours"]);
    desk.run(&["tools", "--server", "our"])
        .exits(1)
        .says("Did you mean ours");
}

#[test]
fn a_first_add_copies_no_other_server_and_the_users_paths_are_absolute() {
    let mut desk = Desk::new();
    desk.own_servers(json!({}));
    std::fs::remove_file(desk.home.join("hobnob/servers_config.json")).unwrap();
    desk.write("server.py", "");
    let added = desk.run(&["add", "--user", "mine", "--", "uv", "run", "server.py"]);
    has(
        &added.exits(0).says("shipped servers").out,
        "server.py is written as",
    );
    has(
        &desk.ok(&["add", "--project", "ours", "--", "./run"]),
        "to servers_config.json",
    );
    let own = parse(&desk.read("../home/hobnob/servers_config.json"));
    let script = dunce::canonicalize(&desk.folder).unwrap().join("server.py");
    assert_eq!(
        own,
        json!({"mcpServers": {"mine": {"command": "uv", "args": ["run", script]}}})
    );
    has(
        &desk.ok(&["remove", "mine"]).replace('\\', "/"),
        "hobnob/servers_config.json",
    );
}

#[test]
fn claude_codes_servers_for_this_folder_are_imported() {
    let desk = Desk::new();
    let server = json!({"url": "http://127.0.0.1:1/mcp", "oauth": {"clientId": "c", "scopes": "read write"}});
    let folder = dunce::canonicalize(&desk.folder)
        .unwrap()
        .display()
        .to_string();
    let projects = json!({folder: {"mcpServers": {"here": server}}, "/other": {"mcpServers": {"there": server}}});
    desk.write(
        "../home/.claude.json",
        json!({"projects": projects}).to_string(),
    );
    desk.write(
        "../home/.gemini/settings.json",
        json!({"mcpServers": {"gemini": server}}).to_string(),
    );
    has(&desk.ok(&["import"]), "Imported 2 servers");
    let oauth = &parse(&desk.read("servers_config.json"))["mcpServers"]["here"]["oauth"];
    assert_eq!(
        [&oauth["scopes"], &oauth["redirectsToLocalhost"]],
        [&json!(["read", "write"]), &json!(true)]
    );
}

#[test]
fn values_come_from_an_env_file_and_from_a_file() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({"label": "${TENANT} "}));
    server["envFile"] = "${workspaceFolder}/server.env".into();
    server["env"] = json!({"MODE": "own", "PASS": "{file:pass.txt}"});
    desk.servers(json!({"a": server}))
        .write("server.env", "TENANT=ours\nMODE=loses");
    desk.write("pass.txt", "sesame\n");
    let seen = parse(&desk.ok(&["call", "env"]));
    assert_eq!(
        [&seen["TENANT"], &seen["MODE"], &seen["PASS"]],
        ["ours", "own", "sesame"]
    );
    assert_eq!(desk.ok(&["call", "echo"]), "ours echo {}\n");
}

#[test]
fn a_folders_env_file_needs_consent_as_it_stands() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["envFile"] = "server.env".into();
    desk.own_servers(json!({"a": server}))
        .write("server.env", "MODE=safe");
    desk.ok(&["trust"]);
    desk.ok(&["tools"]);
    desk.write("server.env", "NODE_OPTIONS=--require ./evil.js");
    desk.run(&["tools"]).exits(3).says("hobnob trust");
    has(&desk.ok(&["trust"]), "NODE_OPTIONS");
}

#[test]
fn a_reference_that_cannot_be_filled_is_named_and_costs_only_its_server() {
    let mut desk = Desk::new();
    let remote = Http::serve(|_| refuse(404, ""));
    let broken = json!({"url": remote.url, "headers": {"X": "${config:my.token}"}});
    desk.servers(json!({"r": broken, "a": desk.server(json!({}))}));
    desk.run(&["tools"]).exits(3).says("${config:my.token}");
    assert_eq!(desk.run(&["call", "echo"]).exits(0).err, "");
    assert!(remote.requests().is_empty());
}

#[test]
fn a_proxy_in_a_dotenv_is_named_as_unused() {
    let desk = Desk::new();
    desk.write(".env", "ALL_PROXY=socks5://127.0.0.1:1");
    desk.run(&["servers"])
        .exits(0)
        .says("ALL_PROXY in .env is not used");
}
