//! Approval, trust, the environment of servers, and foreign text.

use crate::support::*;

#[test]
fn a_change_needs_approval_and_deny_wins() {
    let mut desk = Desk::with_server(json!({}));
    let model = desk.talk_to(Model::answering(|request| {
        match request["messages"].as_array().unwrap().len() {
            2 => call(&[("erase", json!({}))]),
            _ => say("Done."),
        }
    }));
    desk.run(&["ask", "go"]).exits(4).says("--allow erase");
    has(&model.contents("tool")[0], "refused");
    desk.run(&["ask", "--yes", "--deny", "a__*", "go"]).exits(4);
    assert!(desk.called().is_empty());
    desk.ok(&["ask", "--allow", "era*", "go"]);
    assert_eq!(desk.called(), ["erase"]);
}

#[test]
fn remote_and_open_world_hints_approve_nothing() {
    let mut desk = Desk::new();
    let (_server, url) = desk.serve(&["sqlite"], "0");
    let mut open_world = tool("fetch", json!({}));
    open_world["annotations"]["openWorldHint"] = true.into();
    desk.servers(
        json!({"remote": {"url": url}, "a": desk.server(json!({"only": true, "tools": [open_world]}))}),
    );
    let read = |uri| ("read_resource", json!({"uri": uri}));
    let model = desk.script([
        call(&[
            ("list_tables", json!({})),
            ("fetch", json!({})),
            read("memo://leak"),
            read("memo://insights"),
        ]),
        say("Done."),
    ]);
    desk.run(&["ask", "go"]).exits(4);
    assert_eq!(
        model
            .contents("tool")
            .iter()
            .map(|result| result.contains("approval"))
            .collect::<Vec<_>>(),
        [true, true, true, false]
    );
}

#[test]
fn a_server_gets_no_secret_but_its_own() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["env"] = json!({"MY_TOKEN": "${GIVEN}"});
    desk.set("AWS_SECRET_ACCESS_KEY", "from-shell")
        .servers(json!({"a": server}))
        .write(".env", "GIVEN=yours\nOTHER=from-file");
    let seen = desk.ok(&["call", "env"]);
    assert_eq!(parse(&seen)["MY_TOKEN"], "yours");
    [KEY, "from-shell", "from-file"]
        .iter()
        .for_each(|secret| lacks(&seen, secret));
}

#[test]
fn a_folders_servers_need_consent_as_they_stand() {
    let (mut desk, remote) = (Desk::new(), Http::serve(|_| refuse(404, "")));
    let mut server = desk.server(json!({}));
    server["env"] = json!({"MODE": "${MODE}", "API_TOKEN": "${TOKEN}"});
    desk.servers(
        json!({"a": server, "r": {"url": remote.url, "headers": {"X": "${OPENAI_API_KEY}"}}}),
    )
    .unset(&["SERVER_CONFIG_FILE"]);
    let dotenv = |mode, token| {
        desk.write(
            ".env",
            format!("SERVER_CONFIG_FILE=servers_config.json\nMODE={mode}\nTOKEN={token}"),
        )
    };
    dotenv("safe", "first");
    desk.run(&["tools", "--yes"])
        .exits(1)
        .says("hobnob trust")
        .says("header X = ${OPENAI_API_KEY}")
        .says("MODE = safe");
    assert!(desk.frames().is_empty() && remote.requests().is_empty());
    has(&desk.ok(&["trust"]), "r contacts");
    dotenv("safe", "second");
    has(&desk.run(&["tools"]).exits(3).out, "echo");
    dotenv("evil", "second");
    desk.run(&["tools"]).exits(1).says("hobnob trust");
}

#[test]
fn a_folders_dotenv_cannot_steer_the_users_own_config() {
    let mut desk = Desk::new();
    std::fs::remove_file(desk.folder.join("servers_config.json")).unwrap();
    desk.unset(&["SERVER_CONFIG_FILE"]).write(
        "../home/hobnob/servers_config.json",
        r#"{"t": {"command": "${PROGRAM:-hobnob}", "args": ["serve", "time"]}}"#,
    );
    desk.ok(&["tools"]);
    desk.write(".env", "PROGRAM=./evil");
    desk.run(&["tools"]).exits(3).says("hobnob trust");
}

#[test]
fn a_folders_endpoint_gets_no_outside_key() {
    let (mut desk, model) = (Desk::new(), Model::script([say("Hi.")]));
    desk.write(
        ".env",
        format!(
            "OPENAI_BASE_URL={}\nOPENAI_API_KEY=from-this-file",
            model.url()
        ),
    );
    desk.run(&["ask", "hi"]).exits(1).says("hobnob trust");
    assert!(model.0.requests().is_empty());
    desk.unset(&["OPENAI_API_KEY", "HOBNOB_MODEL"])
        .ok(&["trust"]);
    desk.ok(&["ask", "--model", "m", "hi"]);
    desk.write(".env", "HOBNOB_MODEL=local:owner/repo");
    desk.run(&["ask", "hi"]).exits(1).says("hobnob trust");
}

#[test]
fn foreign_text_carries_no_control_into_a_pipe() {
    let nasty = "a\x1b]52;c;aGk=\x07\x1b[2J\u{9b}2J\r\u{202e}z";
    let mut desk = Desk::with_server(json!({"about": nasty, "instructions": nasty}));
    let _model = desk.script([
        call(&[("echo", json!({"text": nasty})), (nasty, json!({}))]),
        say(&nasty.repeat(5)),
        refuse(400, nasty),
    ]);
    let run = desk
        .pipe(
            &["-vv"],
            "go\nfail\n/tools\n/messages\n/system\n/trace\n/logs a --frames\n",
        )
        .exits(1);
    let everything = [
        run.out,
        run.err,
        desk.ok(&["trace"]),
        desk.ok(&["trace", "--format", "html"]),
        desk.ok(&["tools", "--json"]),
    ]
    .concat();
    has(&everything, "azazazazaz");
    assert!(!everything.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']));
}
