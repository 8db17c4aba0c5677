//! Finding a command or a file while typing.

use crate::support::*;

#[test]
fn a_slash_shows_the_commands_and_typing_narrows_them() {
    let desk = Desk::new();
    desk.write("prompts/undress.md", "Takes the formatting off.");
    let mut terminal = Terminal::open(&desk, &["-q"]);
    terminal
        .at_prompt()
        .press("/")
        .shows("Show this list")
        .shows("more; type to narrow");
    let narrowed = "You: /und\n  /undo [N]  Take back the last turn, or the last N\n  /undress   Takes the formatting off.";
    terminal.press("und").wait(|screen| screen == narrowed);
    terminal
        .press("o\r")
        .shows("no turn to take back")
        .at_prompt();
    lacks(&terminal.screen(), "Take back the last");
}

#[test]
fn tab_finds_a_path_by_any_part_of_its_name_unless_git_ignores_it() {
    let desk = Desk::new();
    desk.write(".gitignore", "build/\n*.log\n");
    for file in [
        "src/Big Plan.md",
        "build/plan.md",
        "plan.log",
        "src/a/report-1.md",
        "src/b/report-2.md",
    ] {
        desk.write(file, "");
    }
    let mut terminal = Terminal::open(&desk, &["-q"]);
    for (typed, line) in [
        ("@plan\t", "You: @\"src/Big Plan.md\""),
        ("@b/rep\t", "You: @src/b/report-2.md"),
        // What both start with would lose the word.
        (
            "@port\t",
            "@src/a/report-1.md  @src/b/report-2.md\nYou: @port",
        ),
        ("@build/\t", "You: @build/plan.md"),
    ] {
        terminal
            .at_prompt()
            .press(typed)
            .wait(|screen| screen.ends_with(line))
            .press("\x03");
    }
}
