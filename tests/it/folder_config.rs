//! What a stranger's folder can decide with its config and its `.env`.

use crate::support::*;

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
