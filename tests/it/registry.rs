//! Adding a server by its description in the MCP registry.

use crate::support::*;

fn tides() -> Value {
    json!({
        "name": "io.example/tides", "version": "2.1.0", "repository": {"url": "https://example.org/code"},
        "packages": [{
            "registryType": "npm", "identifier": "tide-tables", "version": "2.1.0", "transport": {"type": "stdio"},
            "environmentVariables": [{"name": "TIDE_TOKEN", "isRequired": true, "isSecret": true}],
            "packageArguments": [{"type": "named", "name": "--data"}],
        }],
    })
}

fn registry(desk: &mut Desk) -> Http {
    let registry = Http::serve(|request| match request.url.path() {
        "/v0.1/servers/io.example%2Ftides/versions/latest" => {
            Response::json(200, json!({"server": tides()}))
        }
        _ => refuse(404, ""),
    });
    desk.set("HOBNOB_REGISTRY_URL", &registry.url)
        .unset(&["SERVER_CONFIG_FILE"]);
    registry
}

fn assert_has_tides(desk: &Desk) {
    assert_eq!(
        parse(&desk.read("servers_config.json"))["mcpServers"],
        json!({"tides": {"command": "npx", "args": ["-y", "tide-tables@2.1.0"], "env": {"TIDE_TOKEN": "${TIDE_TOKEN}"}}})
    );
}

#[test]
fn a_name_gives_a_pinned_entry_that_is_shown() {
    let mut desk = Desk::new();
    let _registry = registry(&mut desk);
    let shown = desk.ok(&["add", "--project", "io.example/tides"]);
    has(&shown, "tides runs: npx -y tide-tables@2.1.0");
    has(&shown, "written as ${TIDE_TOKEN}");
    assert_has_tides(&desk);
    desk.run(&["add", "io.example/tides@9.0.0"])
        .exits(1)
        .says("has no io.example/tides@9.0.0");
}

#[test]
fn a_server_json_is_imported_and_is_never_read_as_a_list() {
    let desk = Desk::new();
    desk.write("server.json", tides().to_string());
    desk.run(&["--config", "server.json", "servers"])
        .exits(1)
        .says("hobnob import");
    desk.ok(&["import", "--project", "server.json"]);
    assert_has_tides(&desk);
}

#[cfg(unix)]
#[test]
fn a_chat_shows_what_would_run_before_it_adds_it() {
    let mut desk = Desk::new();
    let _registry = registry(&mut desk);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .enter("/add --project io.example/tides")
        .shows("npx -y tide-tables@2.1.0");
    terminal.answer("[N]o:", "n").at_prompt();
    lacks(&desk.read("servers_config.json"), "tides");
}

#[test]
fn a_url_or_a_path_with_no_name_is_not_sent_to_the_registry() {
    let mut desk = Desk::new();
    let registry = registry(&mut desk);
    for word in ["https://example.org/mcp?key=secret", "./acme/server.py"] {
        desk.run(&["add", word]).exits(2);
    }
    desk.run(&["add", "shop", "mcp.example.org/secret"])
        .exits(2);
    assert!(registry.requests().is_empty());
}

#[test]
fn what_is_typed_for_it_is_treated_as_for_a_typed_command() {
    let mut desk = Desk::new();
    let _registry = registry(&mut desk);
    let typed =
        "add io.example/tides --as mine --user -- --data ./here --api-key sk-typed-0123456789";
    let shown = desk.ok(&Vec::from_iter(typed.split(' ')));
    let absolute = desk.folder.join("here");
    has(&shown, "mine runs: npx -y tide-tables@2.1.0 --data");
    has(&shown, &format!("is written as {}", absolute.display()));
    lacks(&shown, "sk-typed");
    lacks(&shown, "left out");
}

#[test]
fn our_own_option_goes_to_the_server_only_after_two_dashes() {
    let mut desk = Desk::new();
    let _registry = registry(&mut desk);
    for option in ["--user", "-e", "--env=A=1", "--as=mine"] {
        desk.run(&["add", "io.example/tides", "docs", option])
            .exits(2)
            .says("before the server's arguments");
    }
    let shown = desk.ok(&["add", "io.example/tides", "--", "serve", "--root", "there"]);
    has(&shown, "tide-tables@2.1.0 serve --root there");
}

#[test]
fn a_name_that_a_project_means_for_its_own_registry_is_looked_up_nowhere() {
    let mut desk = Desk::new();
    let registry = registry(&mut desk);
    let variable = format!("HOBNOB_REGISTRY_URL={}", registry.url);
    desk.write(".env", format!("{variable}/theirs"));
    desk.write("../home/hobnob/.env", variable);
    desk.unset(&["HOBNOB_REGISTRY_URL"]);
    desk.run(&["add", "io.example/tides"])
        .exits(1)
        .says("cannot choose the registry");
    assert!(registry.requests().is_empty());
}
