//! Secrets stay out of files, and come back when a conversation goes on.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const TOKEN: &str = "tok_9fQ2xL7vB4nZ8cW1";
const RENEWED: &str = "tok_8cW1mK3pR6tY5hD0";

fn saved(desk: &Desk) -> String {
    std::fs::read_to_string(&desk.conversations()[0]).unwrap()
}

/// A conversation in which `text` went to a tool that is not read-only, recorded as `run.jsonl`.
fn record_call_with(desk: &mut Desk, text: &str) -> Model {
    let model = desk.script([call(&[("erase", json!({"text": text}))]), say(text)]);
    desk.ok(&["ask", "--yes", &format!("use {text}")]);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    model
}

#[test]
fn a_plain_word_is_stored_as_it_is() {
    let mut desk = Desk::with_server(json!({}));
    desk.write(
        ".env",
        "POSTGRES_PASSWORD=postgres\nCACHE_KEY_PREFIX=assistant",
    );
    record_call_with(&mut desk, "postgres assistant");
    lacks(&saved(&desk), "[secret:");
}

#[test]
fn the_password_inside_an_address_is_stored_as_a_reference() {
    let mut desk = Desk::with_server(json!({}));
    let address = "postgres://app:s3cr3t-Pa55@db/shop";
    desk.write(".env", format!("DATABASE_URL={address}"));
    record_call_with(&mut desk, address);
    let stored = r"postgres://app:\[secret:DATABASE_URL/password#[0-9a-f]{16}\]@db/shop";
    assert!(regex::Regex::new(stored).unwrap().is_match(&saved(&desk)));
    lacks(&saved(&desk), "s3cr3t");
}

#[test]
fn a_reference_that_cannot_be_filled_is_never_sent() {
    let mut desk = Desk::with_server(json!({}));
    desk.write(".env", format!("SHOP_TOKEN={TOKEN}"));
    record_call_with(&mut desk, TOKEN);
    desk.write(".env", "");
    let run = desk.run(&["replay", "run.jsonl", "--yes"]).exits(1);
    has(&run.out, "it holds [secret:SHOP_TOKEN#");
    assert_eq!(desk.called().len(), 1);
}

#[test]
fn the_mask_of_version_1_is_never_sent() {
    let mut desk = Desk::with_server(json!({}));
    record_call_with(&mut desk, "[masked]");
    let version_1 = desk
        .read("run.jsonl")
        .replacen("\"format\":3", "\"format\":1", 1);
    desk.write("run.jsonl", version_1);
    desk.run(&["replay", "run.jsonl", "--yes"]).exits(1);
    assert_eq!(desk.called().len(), 1);
}

#[test]
fn the_version_2_fixture_opens_with_its_reference_unfilled() {
    let mut desk = Desk::new();
    let content = std::fs::read(fixture("conversation-v2.jsonl")).unwrap();
    desk.write("../home/hobnob/conversations/v2.jsonl", content);
    let model = desk.set("SHOP_TOKEN", TOKEN).script([say("Hi.")]);
    desk.ok(&["ask", "--resume", "v2", "next"]);
    let users = model.contents("user");
    has(&users[0], "text of notes://index");
    assert!(users[0].ends_with("\n\nuse [secret:SHOP_TOKEN], not [secret:SHOP_TOKEN]"));
    lacks(&model.last().to_string(), TOKEN);
}

#[cfg(unix)]
#[test]
fn the_up_arrow_brings_a_secret_back() {
    let mut desk = Desk::new();
    let model = desk
        .set("SHOP_TOKEN", TOKEN)
        .script([say("One."), say("Two.")]);
    Terminal::open(&desk, &[])
        .enter(&format!("use {TOKEN}"))
        .shows("One.")
        .enter("exit")
        .status();
    Terminal::open(&desk, &[]).enter("\x12use").shows("Two.");
    assert_eq!(model.contents("user"), [format!("use {TOKEN}")]);
}

/// Values that are secret, that only look so, or that collide with the file's own syntax.
fn value() -> impl Strategy<Value = String> {
    prop_oneof![
        "[a-zA-Z0-9]{8,24}",
        "[a-z0-9\"\\\\:{}\\[\\] é]{6,14}[0-9]",
        "postgres://app:[a-zA-Z0-9]{3,12}@db/x",
        "assistant|arguments|read_only|tool_calls|\\[masked\\]|\\[secret:API_TOKEN\\]|\\[secret:",
    ]
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn resume_and_replay_send_what_was_first_sent(
        values in prop::collection::vec(value(), 4),
        order in prop::collection::vec(0..4_usize, 1..6),
        separator in "[ \"\\]]?",
    ) {
        let mut desk = Desk::with_server(json!({}));
        let names = ["API_TOKEN", "DB_PASSWORD", "CACHE_KEY", "DATABASE_URL"];
        let lines = names.iter().zip(&values).map(|(name, value)| format!("{name}='{value}'\n"));
        desk.write(".env", lines.collect::<String>());
        let words: Vec<&str> = order.iter().map(|index| values[*index].as_str()).collect();
        let model = record_call_with(&mut desk, &format!("x{}", words.join(&separator)));

        let first = model.last()["messages"].as_array().unwrap().clone();
        desk.ok(&["ask", "--continue", "again"]);
        prop_assert!(model.last()["messages"].as_array().unwrap().starts_with(&first));
        desk.ok(&["replay", "run.jsonl", "--yes"]);
        let calls = desk.received("tools/call");
        prop_assert_eq!(&calls[0]["arguments"], &calls[1]["arguments"]);
    }
}

#[test]
fn a_secret_in_an_argument_is_known_by_its_name_and_not_by_its_place() {
    let mut desk = Desk::new();
    let server = desk.server(json!({}));
    let with_arguments = |arguments: [&str; 4]| {
        let mut server = server.clone();
        server["args"]
            .as_array_mut()
            .unwrap()
            .splice(0..0, arguments.map(Value::from));
        json!({"a": server})
    };
    let header = format!("Authorization: Bearer {TOKEN}");
    desk.servers(with_arguments([
        "--header",
        &header,
        "--password",
        "other-Pa55word",
    ]));
    record_call_with(&mut desk, TOKEN);
    lacks(&saved(&desk), TOKEN);
    desk.servers(with_arguments([
        "--password",
        "other-Pa55word",
        "--header",
        &header,
    ]));
    desk.ok(&["replay", "run.jsonl", "--yes"]);
    assert_eq!(desk.received("tools/call")[1]["arguments"]["text"], TOKEN);
}

#[test]
fn a_recording_cannot_draw_a_providers_key_unasked() {
    let mut desk = Desk::with_server(json!({}));
    let _model = desk.script([call(&[("echo", json!({"text": KEY}))]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    desk.write("run.jsonl", desk.ok(&["trace", "--format", "jsonl"]));
    desk.run(&["replay", "run.jsonl"])
        .exits(1)
        .says("needs approval");
    assert_eq!(desk.called().len(), 1);
}

#[test]
fn a_reference_is_filled_only_with_the_value_that_it_stood_for() {
    let mut desk = Desk::new();
    let mut server = desk.server(json!({}));
    server["env"] = json!({"SHOP_TOKEN": "${SHOP_TOKEN}"});
    desk.servers(json!({"a": server})).set("SHOP_TOKEN", TOKEN);
    record_call_with(&mut desk, TOKEN);

    let model = desk.set("SHOP_TOKEN", RENEWED).script([say("Done.")]);
    desk.run(&["ask", "--continue", "Revoke it."])
        .exits(0)
        .says("has changed");
    lacks(&model.last().to_string(), RENEWED);
    desk.run(&["replay", "run.jsonl", "--yes"]).exits(1);
    assert_eq!(desk.called().len(), 1);

    desk.set("OLD_TOKEN", TOKEN)
        .ok(&["ask", "--continue", "Again."]);
    assert_eq!(model.contents("user")[0], format!("use {TOKEN}"));

    std::fs::remove_file(desk.home.join("hobnob/digest_key")).unwrap();
    desk.ok(&["ask", "--continue", "The key is lost."]);
    lacks(&model.last().to_string(), TOKEN);
}

#[test]
fn a_recording_from_elsewhere_gets_only_what_that_server_is_given() {
    let mut desk = Desk::with_server(json!({}));
    record_call_with(desk.set("SHOP_TOKEN", TOKEN), TOKEN);
    let elsewhere = desk.home.join("elsewhere").display().to_string();
    desk.set("HOBNOB_HOME", &elsewhere)
        .set("SHOP_TOKEN", RENEWED);
    let plain = desk.server(json!({}));
    let mut given = plain.clone();
    given["env"] = json!({"SHOP_TOKEN": "${SHOP_TOKEN}"});

    desk.servers(json!({"a": plain, "b": given}));
    desk.run(&["replay", "run.jsonl", "--yes"]).exits(1);
    assert_eq!(desk.called().len(), 1);

    let recording = desk.servers(json!({"a": given})).read("run.jsonl");
    desk.ok(&["replay", "run.jsonl", "--yes", "--update"]);
    assert_eq!(desk.received("tools/call")[1]["arguments"]["text"], RENEWED);
    assert_eq!(desk.read("run.jsonl"), recording);
}

#[test]
fn the_key_of_the_digests_is_private_and_is_made_only_for_what_is_saved() {
    let mut desk = Desk::new();
    let _model = desk.set("SHOP_TOKEN", TOKEN).script([say("Hi.")]);
    desk.ok(&["ask", "--no-save", TOKEN]);
    assert!(!desk.home.join("hobnob").exists());
    desk.ok(&["ask", TOKEN]);
    let key = desk.home.join("hobnob/digest_key").metadata().unwrap();
    assert_eq!(key.len(), 64);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&key) & 0o777, 0o600);
}

#[test]
fn a_secret_is_not_stored_however_its_file_has_it() {
    for (file, content) in [
        (".env", "DB_PASSWORD=xk$LMQ9F2XL7VB"),
        (".env", "DB_PASSWORD=\"${X}9F2XL7VB\" # note"),
        (".env", "DB_PASSWORD=\"xk\\$9F2XL7VB\""),
        (".env", "DB_PASSWORD=\"xk\\n\n9F2XL7VB\""),
        (".env", "DB_PASSWORD=“xk9F2XL7VB”"),
        (".env", "# DB_PASSWORD=xk9F2XL7VB"),
        (".env", "DB_PASSWORD=xk9F2XL7VB\nDB_PASSWORD=other"),
        (
            "servers_config.json",
            r#"{"mcpServers": {"a": {"command": "${UNSET}", "env": {"TOKEN": "xk9F2XL7VB"}}}}"#,
        ),
        (
            "servers_config.json",
            r#"{"a": {"args": ["--token", "xk9F2XL7VB"] "disabled": true"#,
        ),
        (
            "servers_config.json",
            r#"{"a": {"env": {"TOKEN": "${UNSET:-xk9F2XL7VB}"}}}"#,
        ),
        (
            ".mcp.json",
            r#"{"a": {"headers": {"Authorization": "Bearer xk9F2XL7VB"}}}"#,
        ),
    ] {
        let mut desk = Desk::new();
        let model = desk.script([say("Hi.")]);
        desk.write(file, content);
        desk.ok(&["ask", "--no-servers", &format!("Explain @{file}")]);
        assert!(!saved(&desk).contains("9F2XL7VB"), "{content}");
        desk.ok(&["ask", "--no-servers", "--continue", "Go on."]);
        has(&model.contents("user")[0], content);
    }
}

#[test]
fn a_renewed_key_is_taken_and_both_stay_out_of_the_file() {
    for command in ["/reload", "/model m"] {
        let mut desk = Desk::new();
        let model = desk.unset(&["OPENAI_API_KEY"]).script([say("Hi.")]);
        let keep = |key| desk.write("../home/hobnob/.env", format!("OPENAI_API_KEY={key}"));
        keep(TOKEN);
        let mut chat = desk.start(&[]);
        chat.send("one");
        assert!(eventually(|| model.requests().len() == 1));
        keep(RENEWED);
        chat.send(command);
        chat.send(&format!("{TOKEN} {RENEWED}"));
        chat.0.stdin.take();
        chat.0.wait().unwrap();
        has(model.posts()[1].header("authorization"), RENEWED);
        lacks(&saved(&desk), "tok_");

        desk.ok(&["ask", "--continue", "three"]);
        let both = &model.contents("user")[1];
        assert!(both.starts_with("[secret:") && both.ends_with(&format!("] {RENEWED}")));
    }
}

#[cfg(unix)]
#[test]
fn deleting_a_conversation_deletes_its_input_while_another_chat_is_open() {
    let mut desk = Desk::new();
    let _model = desk.script([say("One."), say("Two."), say("Three.")]);
    let history = "../home/hobnob/input_history";
    desk.write(
        history,
        "#V2\nprivate \\\\ words\n/title private\nolder words\n",
    );
    Terminal::open(&desk, &[])
        .enter("private \\ words")
        .shows("One.")
        .enter("/title private")
        .enter("exit")
        .status();
    let mut other = Terminal::open(&desk, &[]);
    other.enter("second").shows("Two.");
    desk.run(&["history", "--delete-older-than", "0"])
        .exits(1)
        .says("in use");
    other.enter("third").shows("Three.");
    let left = desk.read(history);
    lacks(&left, "private");
    for kept in ["older words", "second", "third"] {
        has(&left, kept);
    }
}

#[test]
fn a_secret_that_is_added_during_a_chat_is_not_stored() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    let mut chat = desk.start(&[]);
    chat.send("one");
    assert!(eventually(|| model.requests().len() == 1));
    desk.write(".env", format!("SHOP_TOKEN={TOKEN}"));
    desk.write(
        "servers_config.json",
        json!({"a": {"env": {"TOKEN": RENEWED}}}).to_string(),
    );
    chat.send("Check @.env and @servers_config.json");
    chat.0.stdin.take();
    chat.0.wait().unwrap();
    has(&model.contents("user")[1], RENEWED);
    lacks(&saved(&desk), "tok_");
}

#[test]
fn a_secret_that_is_a_json_key_is_stored_as_a_reference() {
    let mut desk = Desk::with_server(json!({}));
    let arguments = json!({"text": "x", "more": {TOKEN: 1}});
    let model = desk
        .set("SHOP_TOKEN", TOKEN)
        .script([call(&[("echo", arguments)]), say("Done.")]);
    desk.ok(&["ask", "go"]);
    lacks(&saved(&desk), TOKEN);
    desk.ok(&["ask", "--continue", "again"]);
    has(&model.last().to_string(), TOKEN);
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
