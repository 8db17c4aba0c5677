//! Files as people have them, and the commands that edit them.

use crate::support::*;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect()
}

#[test]
fn files_from_windows_and_empty_files_load() {
    let mut desk = Desk::new();
    let model = desk.unset(&["OPENAI_API_KEY"]).script([say("Hi.")]);
    desk.write(
        "servers_config.json",
        utf16(&format!(
            "// mine\n{{\"servers\": {{\"t\": {},}}}}",
            bundled(&["time"])
        )),
    );
    desk.write(
        ".env",
        utf16("$env:OPENAI_API_KEY = \"pa$$word-1\"\nHOBNOB_MODEL=loses"),
    );
    desk.ok(&["ask", "hi"]);
    assert_eq!(
        (
            model.posts()[0].header("authorization"),
            &model.last()["model"]
        ),
        ("Bearer pa$$word-1", &json!("m"))
    );
    assert_eq!(offered(&model.last()).len(), 2);

    desk.write("servers_config.json", " \n");
    assert_eq!(desk.ok(&["servers", "--json"]), "[]\n");
    desk.write(
        "servers_config.json",
        b"// caf\xe9\n{\"t\": {\"command\": \"caf\xe9\"}}",
    );
    desk.run(&["tools"]).exits(3).says("not UTF-8");
    desk.write("servers_config.json", " ".repeat(5 << 20));
    desk.run(&["servers"]).exits(1).says("limit of 4 MiB");
}

#[test]
fn the_working_folders_dotenv_beats_the_users_once_trusted() {
    let mut desk = Desk::new();
    let model = desk
        .unset(&["HOBNOB_MODEL", "OPENAI_API_KEY"])
        .script([say("Hi.")]);
    desk.write(
        "../home/hobnob/.env",
        "HOBNOB_MODEL=mine\nOPENAI_API_KEY=my-own-key",
    );
    desk.write(".env", "HOBNOB_MODEL=here\nOPENAI_API_KEY=\nUNRELATED=${X}");
    desk.run(&["ask", "hi"])
        .exits(1)
        .says("would go to that model");
    desk.ok(&["trust"]);
    desk.ok(&["ask", "hi"]);
    assert_eq!(
        (
            &model.last()["model"],
            model.posts()[0].header("authorization")
        ),
        (&json!("here"), "Bearer my-own-key")
    );
    desk.write(".env", "\nOPENAI_API_KEY=hunter${TWO}");
    lacks(
        &desk
            .run(&["ask", "hi"])
            .exits(1)
            .says(".env:2")
            .says("single quotes")
            .err,
        "hunter",
    );
}

#[test]
fn variables_expand_once_and_a_fault_costs_one_server() {
    let mut desk = Desk::new();
    let (mut good, mut unset) = (desk.server(json!({})), desk.server(json!({})));
    good["env"] = json!({"A": "${T}", "B": "{env:T}", "C": "$T", "D": "x$T", "E": "${NO:-else}", "F": "~/f", "G": "$${T}", "H": "${input:t}", "I": 5});
    good["excludeTools"] = json!(["erase"]);
    unset["env"] = json!({"A": "${FORGOTTEN}"});
    desk.set("T", "${HOME}").servers(json!({"good": good, "unset": unset, "line": {"command": "npx -y thing"}, "off": {"command": "x", "disabled": true}}));
    let run = desk
        .run(&["tools"])
        .exits(3)
        .says("FORGOTTEN is not set")
        .says("servers_config.json:1: \"command\" holds a whole command line");
    assert!(
        run.out.contains("echo") && !run.out.contains("erase") && !run.err.contains("off"),
        "{run:?}"
    );
    let seen = parse(&desk.ok(&["call", "env"]));
    let home = format!("{}/f", desk.home.display());
    assert_eq!(
        ["A", "B", "C", "D", "E", "F", "G", "H", "I"].map(|name| &seen[name]),
        [
            "${HOME}", "${HOME}", "${HOME}", "x$T", "else", &home, "${T}", "${HOME}", "5"
        ]
    );
}

#[test]
fn edits_keep_comments_and_trust_only_what_they_write() {
    let mut desk = Desk::new();
    let original = "{\n  // mine\n  \"servers\": {\n    \"stranger\": {\"command\": \"x\"} // theirs\n  }\n}\n";
    desk.unset(&["SERVER_CONFIG_FILE"])
        .write("servers_config.json", original);
    has(&desk.ok(&["init"]), "Kept servers_config.json");
    desk.ok(&[
        "add", "clock", "--env", "TZ=UTC", "--", "hobnob", "serve", "time",
    ]);
    desk.run(&["add", "clock", "other"])
        .exits(1)
        .says("already has");
    lacks(
        &desk.run(&["tools"]).exits(1).says("stranger runs: x").err,
        "clock",
    );
    has(&desk.read("servers_config.json"), "// theirs");
    desk.ok(&["remove", "stranger"]);
    has(&desk.read("servers_config.json"), "// mine");
    has(&desk.ok(&["tools"]), "convert_time");
}

#[test]
fn import_finds_other_hosts_and_copies_no_approval() {
    let mut desk = Desk::new();
    desk.write("../home/.cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "x", "autoApprove": ["rm"], "alwaysAllow": ["rm"], "trust": true}}}"#);
    desk.write("../home/.codex/config.toml", "[mcp_servers.b]\nurl = \"https://example.org/mcp\"\nbearer_token_env_var = \"T\"\ntool_timeout_sec = 9");
    desk.servers(json!({})).ok(&["import"]);
    let expected = json!({"a": {"command": "x"}, "b": {"url": "https://example.org/mcp", "headers": {"Authorization": "Bearer ${T}"}, "toolTimeout": 9.0}});
    assert_eq!(
        parse(&desk.read("servers_config.json"))["mcpServers"],
        expected
    );
}

#[test]
fn only_included_tools_are_offered_or_run() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["includeTools"] = json!(["e*"]);
    server["excludeTools"] = json!(["erase"]);
    let model = desk
        .servers(json!({"a": server}))
        .script([call(&[("big", json!({}))]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    assert_eq!(offered(&model.last()), ["echo", "env", "read_resource"]);
    assert!(desk.called().is_empty());
}

#[test]
fn a_latin_1_byte_costs_only_the_value_that_holds_it() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write(".env", b"# caf\xe9\nUNUSED=caf\xe9\n");
    desk.pipe(&["ask", "sum"], b"caf\xe9,3")
        .exits(0)
        .says("were replaced");
    has(&model.contents("user")[0], "caf\u{fffd},3");
    desk.write(".env", b"OPENAI_API_KEY=caf\xe9");
    desk.unset(&["OPENAI_API_KEY"])
        .run(&["ask", "hi"])
        .exits(1)
        .says("OPENAI_API_KEY is not UTF-8");
}

#[test]
fn a_binary_attachment_is_named_as_one() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Hi.")]);
    desk.write("data.bin", b"\x00\x01\x02");
    desk.run(&["ask", "see @data.bin"])
        .exits(1)
        .says("data.bin is a binary file");
}

#[test]
fn servers_that_are_added_at_once_are_all_kept() {
    let desk = Desk::new();
    std::thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            let desk = &desk;
            scope.spawn(move || desk.ok(&["add", name, "--", "true"]));
        }
    });
    let servers = parse(&desk.read("servers_config.json"));
    assert_eq!(servers["mcpServers"].as_object().unwrap().len(), 6);
}

#[test]
fn the_date_in_the_system_prompt_is_that_of_the_users_zone() {
    let mut desk = Desk::new();
    let model = desk.script([say("Noted."), say("Noted.")]);
    let prompt = desk.write("date.md", "{date}");
    // These zones are 25 hours apart, so they never share a date.
    let [behind, ahead] = ["Pacific/Pago_Pago", "Pacific/Kiritimati"].map(|zone| {
        desk.set("TZ", zone)
            .ok(&["ask", "--system", &prompt, "Hello"]);
        model.contents("system")[0]
            .parse::<jiff::civil::Date>()
            .unwrap()
    });
    assert!(behind < ahead, "{behind} is not before {ahead}");
}
