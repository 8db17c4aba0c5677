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
        assert!(terminal.bytes().len() < 300 * paste.len());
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
