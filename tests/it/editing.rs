//! Writing a message at the prompt: pasting it, or using an editor.

use crate::support::*;

#[test]
fn a_paste_without_brackets_is_one_message() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    Terminal::open(&desk, &[])
        .at_prompt()
        .press("one\r\n\r\ntwo\r\tthree")
        .answer("three", "")
        .shows("Hi.");
    assert_eq!(model.contents("user"), ["one\n\ntwo\n\tthree"]);
}

#[test]
fn a_long_paste_without_brackets_is_whole_and_is_not_drawn_for_each_line() {
    let lines: Vec<String> = (0..1_000)
        .map(|number| format!("línea\t{number}"))
        .collect();
    for line_break in ["\r", "\r\n", "\n"] {
        let mut desk = Desk::new();
        let model = desk.script([say("Hi.")]);
        let paste = lines.join(line_break);
        let mut terminal = Terminal::open(&desk, &[]);
        terminal
            .at_prompt()
            .press(&paste)
            .answer("999", "")
            .shows("Hi.");
        let sent = &model.contents("user")[0];
        assert_eq!(sent.lines().count(), lines.len());
        for (sent, pasted) in sent.lines().zip(&lines) {
            assert_eq!(sent, pasted);
        }
        // Drawing it for each line would write 500 times its size.
        assert!(terminal.bytes().len() < 20 * paste.len());
    }
}

#[test]
fn a_message_can_be_written_in_an_editor() {
    let mut desk = Desk::new();
    let model = desk
        .set("EDITOR", "sh -c 'echo more >> \"$0\"'")
        .script([say("One."), say("Two.")]);
    let mut terminal = Terminal::open(&desk, &[]);
    terminal
        .at_prompt()
        .press("some \x18\x05")
        .shows("One.")
        .enter("/edit")
        .shows("Two.");
    assert_eq!(model.contents("user"), ["some more", "more"]);
}

/// Each is a series of keys, and the text that they leave.
const EDITS: [(&str, &str); 12] = [
    ("Aa\x1b[Dd", "Ada"),
    ("one two-three\x17\x01\x19 ", "two-three one"),
    ("one two-three\x1b\x7f\x1bbX\x05Y", "one Xtwo-Y"),
    ("one two\x01\x1bd\x1b[3~\x1bu", "TWO"),
    ("ab cd\x1b[1;5D\x0b\x08\x14", "ba"),
    ("e\u{301}x\x02\x7fy", "yx"),
    ("one\x1b[13;2u13\x1b[27;2;13~three", "one\n13\nthree"),
    ("abc\x1b\rde\x1b[A\x05X\x1b[BY\x15Z", "abcX\nZ"),
    ("keep this\x15\x1f!", "keep this!"),
    ("a junk\x1bb\x0b\x1f\x14", "a jukn"),
    ("one two\x17\x1b[27;2;13~\x19", "one \ntwo"),
    ("name\tage\t42", "name\tage\t42"),
];

#[test]
fn editing_is_the_same_at_the_prompt_in_a_turn_at_an_approval_and_in_a_form() {
    let form = json!({"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}});
    for (keys, text) in EDITS {
        let mut desk = Desk::with_server(json!({}));
        let model = desk.script([
            call(&[("echo", json!({"after": "go"}))]),
            call(&[
                ("erase", json!({})),
                ("form", json!({"text": form.to_string()})),
            ]),
            say("Fine."),
        ]);
        let mut terminal = Terminal::open(&desk, &[]);
        terminal
            .enter(keys)
            .shows("Running echo")
            .press(keys)
            .press("\r")
            .shows("queued");
        desk.release("go");
        terminal.answer(APPROVAL, keys);
        terminal.wait(|screen| screen.contains("could mean yes") || screen.contains("Who?"));
        if !terminal.screen().contains("Who?") {
            terminal.answer(APPROVAL, "n");
        }
        terminal.answer("[C]ancel:", "a").answer("optional):", keys);
        terminal.answer("[C]ancel:", "s").shows("Fine.");
        assert_eq!(model.contents("user"), [text, text]);
        let results = model.contents("tool");
        assert!(
            results[1].ends_with(&format!("They said: {text}")),
            "{results:?}"
        );
        assert_eq!(parse(&results[2])["content"]["name"], text);
    }
}

#[test]
fn a_paste_goes_in_at_the_cursor_and_is_drawn_once() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    let mut terminal = Terminal::open(&desk, &["-q"]);
    terminal
        .at_prompt()
        .press("<>\x02")
        .shows("<>")
        .press("one\rtwo");
    terminal
        .wait(|screen| screen == "You: <one\ntwo>")
        .press("\x05")
        .answer("two>", "");
    terminal
        .shows("Hi.")
        .at_prompt()
        .press("three\rfour\r")
        .shows("You: three\nfour\nHi.");
    assert_eq!(model.contents("user"), ["<one\ntwo>", "three\nfour"]);
}
