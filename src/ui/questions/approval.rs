//! The question before a call runs.

use super::Asker;
use crate::protocol::{Approval, ApprovalRequest};
use crate::text::count;
use crate::text::foreign::{escape, one_line};
use crate::ui::screen::{BOLD, DIM};
use crate::ui::view::arguments;
use crate::ui::{ERROR, PLAIN, Stream};

/// Arguments of more lines may push the heading off the screen.
const LONG_ARGUMENTS: usize = 18;

/// One answer on offer.
struct Choice {
    words: &'static [&'static str],
    meaning: String,
    approval: Approval,
}

/// Shows the call, and asks. `None` on Ctrl-D.
pub async fn ask(asker: &mut Asker<'_>, request: &ApprovalRequest) -> Option<Approval> {
    show(asker, request);
    let choices = choices(request);
    let help: Vec<String> = choices
        .iter()
        .map(|choice| {
            format!(
                "{}\u{a0}{}",
                choice.words[0],
                choice.meaning.replace(' ', "\u{a0}")
            )
        })
        .collect();
    loop {
        asker.tell(DIM, "", &format!("{}, or say why not", help.join(", ")));
        let answer = asker.edited_line("Run it?").await?;
        let word = answer.to_lowercase();
        match choices
            .iter()
            .find(|choice| choice.words.contains(&word.as_str()))
        {
            Some(choice) => return Some(choice.approval.clone()),
            // One letter is a slip, and a command is no reason either.
            None if answer.chars().count() == 1
                || (answer.starts_with('/') && !answer.contains(' ')) => {}
            None => {
                return Some(Approval::No {
                    reason: Some(answer),
                });
            }
        }
    }
}

fn show(asker: &mut Asker, request: &ApprovalRequest) {
    let ApprovalRequest {
        server,
        call,
        waiting,
        ..
    } = request;
    let layout = asker.screen.layout(Stream::Err);
    if !waiting.is_empty() {
        asker.tell(
            PLAIN,
            "",
            &format!("{} calls are waiting:", waiting.len() + 1),
        );
        // `b` approves the later ones unasked, so nothing of them may be cut.
        let later = waiting
            .iter()
            .map(|call| escape(&format!("  • {} {}", call.name, call.arguments)));
        let first = format!("  • {}, which is shown below", one_line(&call.name));
        asker
            .screen
            .queue(Stream::Err, [first].into_iter().chain(later));
    }
    let heading = one_line(&format!("{} on the server {server}", call.name));
    asker.tell(BOLD, "? ", &heading);
    let lines = arguments::lines(&call.arguments, layout);
    let is_long = lines.len() > LONG_ARGUMENTS || lines.concat().len() > LONG_ARGUMENTS * 60;
    asker.screen.queue(Stream::Err, lines);
    if is_long {
        asker.tell(
            BOLD,
            "? ",
            &format!("{heading}. Scroll up for the start of its arguments."),
        );
    }
    if request.is_destructive {
        asker.tell(ERROR, "! ", "This tool says that it is destructive.");
    }
    if let Some(reason) = &request.reason {
        asker.tell(PLAIN, "", reason);
    }
}

fn choices(request: &ApprovalRequest) -> Vec<Choice> {
    let choice = |words, meaning: &str, approval| Choice {
        words,
        meaning: meaning.into(),
        approval,
    };
    let mut choices = vec![
        choice(&["y", "yes"], "yes", Approval::Once),
        choice(&["n", "no", ""], "no", Approval::No { reason: None }),
    ];
    if !request.waiting.is_empty() {
        let meaning = format!("all {}", count(request.waiting.len() + 1, "call"));
        choices.push(choice(&["b", "batch"], &meaning, Approval::Batch));
    }
    if request.can_remember {
        choices.push(choice(
            &["c", "conversation"],
            "in this conversation",
            Approval::Conversation,
        ));
        choices.push(choice(&["a", "always"], "always", Approval::Always));
    }
    choices
}
