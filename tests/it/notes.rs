//! What a model has read outlasts the window.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use itertools::Itertools;

use crate::support::*;

const PAPERS: usize = 20;
const WINDOW: [&str; 2] = ["--context-tokens", "8000"];

fn facts_in(text: &str) -> Vec<&str> {
    let after_marks = text.split("FACT-").skip(1);
    let numbers = after_marks.filter_map(|rest| Some(rest.split_once('.')?.0));
    numbers.sorted().dedup().collect()
}

fn asks_for_notes(request: &Value) -> bool {
    request.to_string().contains("with the notes only")
}

fn all_it_sees(request: &Value) -> Response {
    let text = request.to_string();
    say(&facts_in(&text)
        .iter()
        .map(|n| format!("FACT-{n}."))
        .join(" "))
}

/// It reads the papers, so many in a reply. `note` is its reply when it is asked for notes.
fn reader(desk: &mut Desk, at_once: usize, note: fn(&Value) -> Response) -> Model {
    let filler = "Little is new here. ".repeat(120);
    let papers = (0..PAPERS).map(|n| {
        desk.write(&format!("{n}.txt"), format!("{filler}FACT-{n}. {filler}"));
        ("read_file", json!({"path": format!("{n}.txt")}))
    });
    let (papers, replies) = (papers.collect_vec(), AtomicUsize::new(0));
    desk.servers(json!({"files": bundled(&["files"])}));
    desk.talk_to(Model::answering(move |request| {
        if asks_for_notes(request) {
            return note(request);
        }
        if request["tools"].is_null() {
            return say("A summary with no facts in it.");
        }
        match papers.chunks(at_once).nth(replies.fetch_add(1, Relaxed)) {
            Some(calls) => call(calls),
            None => all_it_sees(request),
        }
    }))
}

fn ask(desk: &Desk, more: &[&str]) -> Run {
    desk.run(&[&["ask"], &WINDOW[..], more].concat())
}

#[test]
fn every_fact_is_in_the_answer_however_many_results_come_at_once() {
    for at_once in [1, 3, PAPERS] {
        let mut desk = Desk::new();
        let model = reader(&mut desk, at_once, all_it_sees);
        let run = ask(&desk, &["Give the main facts."])
            .exits(0)
            .says("took notes");
        assert_eq!(facts_in(&run.out).len(), PAPERS, "{at_once} at once");
        assert!(model.posts().iter().all(|post| post.body.len() < 32_000));
        let first = model.requests().into_iter().find(asks_for_notes).unwrap();
        has(&first.to_string(), "Give the main facts.");
    }
}

#[test]
fn a_job_that_is_stopped_and_resumed_loses_nothing() {
    let mut desk = Desk::new();
    let _model = reader(&mut desk, 1, all_it_sees);
    ask(&desk, &["--max-steps", "9", "Give the main facts."]).exits(1);
    let run = ask(&desk, &["--continue", "Go on."]).exits(0);
    assert_eq!(facts_in(&run.out).len(), PAPERS);
}

#[test]
fn notes_that_are_cut_short_are_taken_again_on_less() {
    let mut desk = Desk::new();
    let _model = reader(&mut desk, 2, |request| {
        match facts_in(&request.to_string()).len() {
            ..=2 => all_it_sees(request),
            _ => Response::events(chunk(json!({"content": "The first"}), Some("length"))),
        }
    });
    assert_eq!(facts_in(&ask(&desk, &["Go."]).exits(0).out).len(), PAPERS);
}

#[test]
fn an_answer_is_incomplete_if_the_model_would_take_no_notes() {
    let mut desk = Desk::new();
    let model = reader(&mut desk, 2, |_| call(&[("read_file", json!({}))]));
    has(
        &ask(&desk, &["--json", "Go."]).exits(4).says("no notes").out,
        "not_noted",
    );
    has(
        &model.contents("user")[0],
        "has no notes. Read it again with read_result.",
    );
}

#[test]
fn nothing_is_shortened_while_the_endpoint_cannot_take_notes() {
    let mut desk = Desk::new();
    let _model = reader(&mut desk, 2, |_| refuse(400, "that is not allowed"));
    ask(&desk, &["Go."]).exits(1).says("that is not allowed");
    lacks(
        &desk.ok(&["trace", "--format", "jsonl"]),
        r#""type":"shorten""#,
    );
}

#[test]
fn notes_that_outgrow_their_share_are_condensed() {
    let mut desk = Desk::new();
    let _model = reader(&mut desk, 1, |request| {
        let text = request.to_string();
        let padding = if text.contains("grown too long") {
            0
        } else {
            200
        };
        let note = |n| format!("FACT-{n}. {}", "so ".repeat(padding));
        say(&facts_in(&text).iter().map(note).join(""))
    });
    let run = ask(&desk, &["Go."]).exits(0).says("condensed the notes");
    assert_eq!(facts_in(&run.out).len(), PAPERS);
}
