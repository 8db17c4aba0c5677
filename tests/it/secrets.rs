//! Secrets stay out of files, and come back when a conversation goes on.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::support::*;

const TOKEN: &str = "tok_9fQ2xL7vB4nZ8cW1";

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
    has(
        &saved(&desk),
        "postgres://app:[secret:DATABASE_URL/password]@db/shop",
    );
    lacks(&saved(&desk), "s3cr3t");
}

#[test]
fn a_reference_that_cannot_be_filled_is_never_sent() {
    let mut desk = Desk::with_server(json!({}));
    desk.write(".env", format!("SHOP_TOKEN={TOKEN}"));
    record_call_with(&mut desk, TOKEN);
    desk.write(".env", "");
    let run = desk.run(&["replay", "run.jsonl", "--yes"]).exits(1);
    has(&run.out, "[secret:SHOP_TOKEN]");
    assert_eq!(desk.called().len(), 1);
}

#[test]
fn the_mask_of_version_1_is_never_sent() {
    let mut desk = Desk::with_server(json!({}));
    record_call_with(&mut desk, "[masked]");
    let version_1 = desk
        .read("run.jsonl")
        .replacen("\"format\":2", "\"format\":1", 1);
    desk.write("run.jsonl", version_1);
    desk.run(&["replay", "run.jsonl", "--yes"]).exits(1);
    assert_eq!(desk.called().len(), 1);
}

#[test]
fn the_version_2_fixture_opens_with_its_secret() {
    let mut desk = Desk::new();
    let content = std::fs::read(fixture("conversation-v2.jsonl")).unwrap();
    desk.write("../home/hobnob/conversations/v2.jsonl", content);
    let model = desk.set("SHOP_TOKEN", TOKEN).script([say("Hi.")]);
    desk.ok(&["ask", "--resume", "v2", "next"]);
    let users = model.contents("user");
    has(&users[0], "text of notes://index");
    assert!(users[0].ends_with(&format!("\n\nuse {TOKEN}, not [secret:SHOP_TOKEN]")));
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
