//! A resumed conversation stays with its model, unless the user moves it.

use crate::support::*;

/// Makes the conversation `old`, which had `model` at `address`.
fn install(desk: &Desk, model: &str, address: &str) {
    let lines = [
        json!({"type": "conversation", "format": 3, "id": "old", "folder": "/notes", "at": 1}),
        json!({"type": "turn", "question": "private", "opening": 1, "at": 1}),
        json!({"type": "message", "message": {"role": "user", "parts": [{"text": "private"}]}, "at": 1}),
        json!({"type": "request", "model": model, "url": format!("{address}/chat/completions"), "is_summary": false, "body": [], "at": 1}),
        json!({"type": "message", "message": {"role": "assistant", "parts": [{"text": "Noted."}]}, "at": 1}),
        json!({"type": "end", "error": null, "at": 1}),
    ];
    let text = lines.map(|line| line.to_string() + "\n").concat();
    desk.write("../home/hobnob/conversations/old.jsonl", text);
}

/// An address that is not on this computer. The desk's proxy takes whatever is sent there.
const HOSTED: &str = "https://models.invalid/v1";

#[test]
fn a_local_conversation_goes_on_at_its_endpoint_with_no_key() {
    for first_act in [
        "next",
        "/retry",
        "/compact",
        "/retry other",
        "/model other\nnext",
    ] {
        let mut desk = Desk::new();
        let (local, usual) = (Model::script([say("Hi.")]), desk.script([say("Hi.")]));
        install(&desk, "mine", &local.url());
        desk.pipe(&[], format!("hello\n/resume old\n{first_act}\n"));
        assert_eq!(usual.requests().len(), 1, "{first_act}");
        has(&local.last().to_string(), "private");
        assert_eq!(local.posts()[0].header("authorization"), "");
    }
}

#[test]
fn the_same_model_at_a_hosted_address_does_not_take_a_conversation_off_the_computer() {
    let mut desk = Desk::new();
    let local = Model::script([say("Hi.")]);
    install(&desk, "m", &local.url());
    desk.set("OPENAI_BASE_URL", HOSTED);
    desk.ok(&["ask", "--resume", "old", "next"]);
    desk.pipe(&["--model", "m"], "/resume old\nnext\n").exits(0);
    assert_eq!(local.requests().len(), 2);
}

#[test]
fn a_model_that_cannot_be_had_stops_the_conversation_until_the_user_names_another() {
    for (label, address) in [
        ("other", HOSTED),
        ("anthropic:m", HOSTED),
        ("local:gone.gguf", HOSTED),
    ] {
        let mut desk = Desk::new();
        let usual = desk.script([say("Hi.")]);
        install(&desk, label, address);
        desk.run(&["ask", "--resume", "old", "next"])
            .exits(1)
            .says("Nothing was sent");
        desk.pipe(
            &["--resume", "old"],
            "one\ntwo\n/retry\n/compact\n/retry m\n",
        );
        assert!(usual.requests().is_empty());
        desk.ok(&["ask", "--resume", "old", "--model", "m", "next"]);
        assert_eq!(usual.contents("user"), ["private", "next"]);
    }
}

#[test]
fn a_changed_address_of_the_same_model_is_followed_and_another_folder_is_said() {
    let mut desk = Desk::new();
    let usual = desk.script([say("Hi.")]);
    install(&desk, "m", HOSTED);
    desk.run(&["ask", "--resume", "old", "next"])
        .exits(0)
        .says("is now at")
        .says("began in the folder /notes");
    assert_eq!(usual.requests().len(), 1);
}

#[cfg(unix)]
#[test]
fn at_a_terminal_the_user_is_asked_before_a_conversation_moves() {
    let mut desk = Desk::new();
    let usual = desk.script([say("Moved.")]);
    install(&desk, "other", HOSTED);
    let mut terminal = Terminal::open(&desk, &["--resume", "old"]);
    terminal
        .answer("[N]o:", "n")
        .shows("nothing was sent")
        .enter("next");
    assert!(usual.requests().is_empty());
    terminal.answer("[N]o:", "y").shows("Moved.");
}

#[test]
fn a_conversation_goes_on_with_the_model_that_was_chosen_last() {
    let mut desk = Desk::new();
    let (other, usual) = (Model::script([say("Hi.")]), desk.script([say("Hi.")]));
    desk.set("GROQ_BASE_URL", &other.url())
        .set("GROQ_API_KEY", "groq-key");
    desk.pipe(&[], "/model groq:g\nhello\n/model openai:m\n")
        .exits(0);
    desk.pipe(&["--continue"], "private\n").exits(0);
    assert_eq!((other.requests().len(), usual.requests().len()), (1, 1));
}

#[test]
fn leaving_out_an_address_does_not_send_a_conversation_to_the_provider() {
    let desk = Desk::new();
    install(&desk, "m", HOSTED);
    desk.run(&["ask", "--resume", "old", "next"])
        .exits(1)
        .says("Nothing was sent");
}

#[test]
fn a_folders_key_for_another_provider_than_the_users_needs_consent() {
    let mut desk = Desk::new();
    let hosted = Model::script([say("Hi.")]);
    desk.set("GROQ_BASE_URL", &hosted.url())
        .write(".env", "GROQ_API_KEY=the-folders-key");
    install(&desk, "groq:g", &hosted.url());
    desk.run(&["ask", "--resume", "old", "next"])
        .exits(1)
        .says("hobnob trust");
    assert!(hosted.requests().is_empty());
}
