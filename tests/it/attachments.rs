//! Attaching files with `@`.

use crate::support::*;

#[test]
fn a_large_attachment_can_be_stopped() {
    let mut desk = Desk::new();
    let model = desk.script([say("Hi.")]);
    desk.write("big.txt", "word ".repeat(2000));
    let mut terminal = Terminal::open(&desk, &["--context-tokens", "5000"]);
    terminal
        .enter("see @big.txt")
        .shows("% of the window")
        .answer("[N]o:", "n")
        .wait(|screen| screen.ends_with("You: see @big.txt"));
    assert!(model.posts().is_empty());
}

#[test]
fn a_mention_that_attaches_nothing_is_said_only_if_it_looks_like_a_path() {
    let mut desk = Desk::new();
    let _model = desk.script([say("Hi.")]);
    desk.write("data/prices.csv", "");
    let run = desk
        .pipe(
            &[],
            "/etc/hosts @data/price.csv, @data and @ada or @types/node\n",
        )
        .exits(0);
    lacks(
        &run.says("@data/price.csv names no file")
            .says("@data is a folder")
            .err
            .replace("@data", ""),
        "@",
    );
}
