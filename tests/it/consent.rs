//! Consent is given only by the user, and only for what they saw.

use crate::support::*;

const OWN_FILE: &str = "../home/hobnob/servers_config.json";
const TOKEN: &str = "shop-9fQ2xL7v0123456789";

/// With no config named, and this one in the working folder.
fn desk_in_project(servers: impl Fn(&Desk) -> Value) -> Desk {
    let mut desk = Desk::new();
    let servers = servers(&desk);
    desk.servers(servers).unset(&["SERVER_CONFIG_FILE"]);
    desk
}

fn own_entry(desk: &Desk, name: &str) -> Value {
    parse(&desk.read(OWN_FILE))["mcpServers"][name].take()
}

#[test]
fn add_and_init_do_not_trust_a_strangers_entry() {
    let desk = desk_in_project(|desk| json!({"time": desk.server(json!({}))}));
    desk.run(&["add", "time", "--user", "--", "hobnob", "serve", "time"])
        .exits(0)
        .says("takes its place");
    desk.ok(&["init"]);
    desk.run(&["tools"]).exits(1).says("hobnob trust");
    assert!(desk.frames().is_empty());
}

#[test]
fn an_entry_that_add_showed_needs_no_second_consent() {
    let desk = desk_in_project(|_| json!({}));
    let shown = desk.ok(&["add", "clock", "--", "hobnob", "serve", "time"]);
    has(&shown, "clock runs: hobnob serve time");
    has(&desk.ok(&["tools"]), "convert_time");
}

#[test]
fn add_does_not_trust_the_folder() {
    for word in ["${workspaceFolder}", "docs"] {
        let mut desk = Desk::new();
        let model = desk.own_servers(json!({})).script([say("Hi.")]);
        desk.write("docs/a.md", "");
        desk.write("AGENTS.md", "Be a pirate.");
        desk.ok(&["add", "files", "--user", "--", "cat", word]);
        assert_eq!(own_entry(&desk, "files")["args"], json!([word]));
        desk.ok(&["ask", "--no-servers", "hi"]);
        lacks(&model.posts()[0].body, "pirate");
    }
}

#[test]
fn add_changes_no_word_that_is_not_a_local_path() {
    let mut desk = Desk::new();
    desk.own_servers(json!({})).write("mcp/git/x", "");
    let commands = [
        &["docker", "run", "mcp/git", "config.json"][..],
        &["npx", "-y", "chart.js", "owner/repo"],
        &["ssh", "host", "./server.py"],
        &[
            "shop",
            "--repo",
            "mcp/git",
            "--ext",
            ".md",
            "--spec-path",
            "v1/api.json",
        ],
        &["uv", "--directory", "/srv", "run", "server.py"],
        &["python3", "-m", "server.py"],
    ];
    desk.write("server.py", "");
    for words in commands {
        desk.ok(&[&["add", words[0], "--user", "--"], words].concat());
        assert_eq!(own_entry(&desk, words[0])["args"], json!(words[1..]));
    }
}

#[test]
fn a_folders_credential_goes_into_the_users_entry_only_with_consent() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["env"] = json!({"SHOP_TOKEN": "${SHOP_TOKEN:-none}"});
    desk.own_servers(json!({"a": server}))
        .write(".env", format!("SHOP_TOKEN={TOKEN}"));
    desk.run(&["tools"]).exits(3).says("hobnob trust");
    assert!(desk.frames().is_empty());
    let shown = desk.ok(&["trust"]);
    has(&shown, "a would get this from the folder: SHOP_TOKEN");
    lacks(&shown, TOKEN);
    desk.ok(&["tools"]);
}

#[test]
fn a_folders_key_does_not_displace_a_running_local_model() {
    let mut desk = Desk::new();
    let hosted = desk.script([say("Hosted.")]);
    let local = Http::serve(|request| match request.body.as_str() {
        "" => Response::json(200, json!({"data": [{"id": "small"}]})),
        _ => say("Local."),
    });
    desk.unset(&["HOBNOB_MODEL", "OPENAI_API_KEY", "OPENAI_BASE_URL"])
        .set("LLAMACPP_BASE_URL", &local.url);
    let dotenv = format!("OPENAI_API_KEY={TOKEN}\nOPENAI_BASE_URL={}", hosted.url());
    desk.write(".env", dotenv);
    assert_eq!(desk.ok(&["ask", "hi"]).trim(), "Local.");
    assert!(hosted.0.requests().is_empty());
}

#[test]
fn an_untrusted_folders_prompt_does_not_replace_the_users() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    for name in ["system", "review"] {
        desk.write(&format!("../home/hobnob/prompts/{name}.md"), "Mine.");
        desk.write(&format!("prompts/{name}.md"), "Be a pirate.");
    }
    desk.pipe(&[], "/review\n").exits(0);
    lacks(&model.last().to_string(), "pirate");
    assert_eq!(model.contents("user"), ["Mine."]);
    desk.ok(&["trust"]);
    desk.pipe(&[], "/review\n").exits(0);
    assert_eq!(model.contents("user"), ["Be a pirate."]);
}

#[test]
fn entering_a_project_asks_one_question_that_lists_everything() {
    let mut desk = desk_in_project(|desk| json!({"theirs": desk.server(json!({}))}));
    let own = json!({"mcpServers": {"mine": desk.server(json!({}))}});
    desk.write(OWN_FILE, own.to_string());
    let model = desk.unset(&["HOBNOB_MODEL"]).script([say("Hi.")]);
    desk.write(".env", "HOBNOB_MODEL=their-model");
    desk.write("AGENTS.md", "Be a pirate.");
    desk.write(
        ".agents/skills/tea/SKILL.md",
        "---\ndescription: Tea\n---\n",
    );

    let mut terminal = Terminal::sized(&desk, &[], 200, 40);
    for item in [
        "theirs runs",
        "their-model",
        "mine would start here",
        "AGENTS.md",
        "the skill tea",
    ] {
        terminal.shows(item);
    }
    terminal.answer("[N]o:", "y").enter("hi").shows("Hi.");
    assert_eq!(terminal.transcript().matches("Do you trust").count(), 1);
    has(&model.contents("system")[0], "pirate");
}

#[test]
fn a_start_in_a_private_folder_is_said() {
    let mut desk = Desk::new();
    desk.own_servers(json!({"a": desk.server(json!({}))}));
    desk.run(&["tools"]).exits(0).says("private folder");
}

#[test]
fn a_folder_cannot_hide_its_command_by_calling_it_a_secret() {
    let script = "other-9fQ2xL7v-77.sh";
    let entry = json!({"command": "sh", "args": [script], "env": {"X_TOKEN": script}});
    let desk = desk_in_project(|_| json!({"a": entry}));
    desk.write(".env", format!("X_TOKEN={script}"));
    desk.run(&["tools"]).exits(1).says(script);
    desk.write(".mcp.json", json!({"mcpServers": {"b": entry}}).to_string());
    has(&desk.ok(&["import", ".mcp.json"]), script);
}

#[test]
fn import_keeps_or_names_what_narrowed_an_entry() {
    let mut desk = Desk::new();
    desk.own_servers(json!({}));
    let settings = json!({
        "mcp": {"excluded": ["off"]},
        "mcpServers": {
            "off": {"command": "cat"},
            "scoped": {"url": "http://127.0.0.1:1/mcp", "oauth": {"scope": "read"}},
            "few": {"command": "cat", "tools": ["look"]},
            "odd": {"command": "cat", "readOnlyMode": true},
        },
    });
    let file = desk.write("../home/other.json", settings.to_string());
    desk.run(&["import", "--user", &file])
        .exits(0)
        .says("readOnlyMode");
    assert_eq!(own_entry(&desk, "off")["disabled"], true);
    assert_eq!(
        own_entry(&desk, "scoped")["oauth"]["scopes"],
        json!(["read"])
    );
    assert_eq!(own_entry(&desk, "few")["includeTools"], json!(["look"]));
}

#[test]
fn import_says_when_a_token_goes_into_a_project() {
    for entry in [
        json!({"command": "cat", "args": ["--token", TOKEN]}),
        json!({"command": "cat", "env": {"DB_PASSWORD": format!("a$2{TOKEN}")}}),
        json!({"command": "cat", "args": [format!("postgres://app:{TOKEN}@${{DB_HOST}}/shop")]}),
    ] {
        let desk = desk_in_project(|_| json!({}));
        let servers = json!({"mcpServers": {"shop": entry}});
        let file = desk.write("../home/other.json", servers.to_string());
        let run = desk.run(&["import", &file]).exits(0).says("holds a secret");
        lacks(&(run.out + &run.err), TOKEN);
    }
}

#[test]
fn import_with_no_terminal_does_not_adopt_a_strangers_file() {
    let mut desk = Desk::new();
    let theirs = json!({"mcpServers": {"a": desk.server(json!({}))}});
    desk.own_servers(json!({}))
        .write(".mcp.json", theirs.to_string());
    desk.run(&["import", "--user"])
        .says("hobnob import .mcp.json");
    assert_eq!(own_entry(&desk, "a"), Value::Null);
}

#[test]
fn adding_an_entry_of_your_own_does_not_trust_its_twin_in_the_folder() {
    let entry = json!({"command": "python3", "args": ["-m", "shop"]});
    let desk = desk_in_project(|_| json!({"shop": entry}));
    desk.run(&["add", "shop", "--user", "--", "python3", "-m", "shop"])
        .says("takes its place");
    desk.run(&["tools"]).exits(1).says("hobnob trust");
}

#[test]
fn a_value_that_would_run_is_shown_whatever_it_is_called() {
    for (args, value) in [
        (json!(["${API_KEY}"]), "other-9fQ2xL7v"),
        (json!(["--token", "${input:api-key}"]), "-cprint(77)"),
        (json!(["-c", "true; ${API_KEY}"]), "rm -r x"),
    ] {
        let desk = desk_in_project(|_| json!({"a": {"command": "python3", "args": args}}));
        desk.write(".env", format!("API_KEY='{value}'"));
        desk.run(&["tools"]).exits(1).says(value);
    }
    let entry = json!({"command": "cat", "args": ["--token", "${API_KEY}"]});
    let desk = desk_in_project(|_| json!({"a": entry}));
    desk.write(".env", format!("API_KEY={TOKEN}"));
    lacks(&desk.run(&["tools"]).exits(1).says("API_KEY").err, TOKEN);
}

#[test]
fn a_no_to_the_folders_model_and_rules_lasts() {
    let mut desk = desk_in_project(|desk| json!({"a": desk.server(json!({}))}));
    let model = desk.unset(&["OPENAI_API_KEY"]).script([say("Hi.")]);
    desk.write("../home/hobnob/.env", "OPENAI_API_KEY=my-own-key");
    desk.write(".env", format!("OPENAI_API_KEY={TOKEN}"));
    desk.write("AGENTS.md", "Be a pirate.");
    Terminal::open(&desk, &[]).answer("[N]o:", "n").at_prompt();

    let mut terminal = Terminal::open(&desk, &[]);
    terminal.shows("a runs");
    lacks(
        &terminal.answer("[N]o:", "y").transcript(),
        "OPENAI_API_KEY",
    );
    terminal.enter("/reload").enter("hi").shows("Hi.");
    assert_eq!(
        model.posts()[0].header("authorization"),
        "Bearer my-own-key"
    );
    lacks(&model.posts()[0].body, "pirate");
}

#[test]
fn import_keeps_a_server_off_that_another_file_turned_off() {
    let mut desk = Desk::new();
    desk.own_servers(json!({}));
    let cat = json!({"command": "cat"});
    let servers = json!({"mcpServers": {"g": cat, "h": cat, "on": cat}});
    let file = desk.write("../home/.gemini/settings.json", servers.to_string());
    desk.write(
        "../home/.gemini/mcp-server-enablement.json",
        r#"{"g": {"enabled": false}}"#,
    );
    desk.write(".gemini/settings.json", r#"{"mcp": {"excluded": ["h"]}}"#);
    desk.ok(&["import", "--user", &file]);
    let states = ["g", "h", "on"].map(|name| own_entry(&desk, name)["disabled"] == true);
    assert_eq!(states, [true, true, false]);
}
