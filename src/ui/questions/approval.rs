//! The question before a call runs.

use itertools::Itertools;

use super::{Asker, picks};
use crate::protocol::{Approval, ApprovalRequest};
use crate::text::foreign::{escape, one_line};
use crate::ui::screen::{BOLD, DIM};
use crate::ui::view::arguments;
use crate::ui::{ERROR, PLAIN, Stream, WARNING};

/// Arguments of more lines may push the heading off the screen.
const LONG_ARGUMENTS: usize = 18;

/// One answer on offer.
struct Choice {
    word: &'static str,
    meaning: String,
    approval: Approval,
}

/// Shows the call, and asks. `None` on Ctrl-D.
pub async fn ask(asker: &mut Asker<'_>, request: &ApprovalRequest) -> Option<Approval> {
    show(asker, request);
    let choices = choices(request);
    // With no-break spaces, a row never ends inside a choice.
    let help = |choice: &Choice| {
        format!("{} {}", &choice.word[..1], choice.meaning).replace(' ', "\u{a0}")
    };
    let help = choices.iter().map(help).join(", ") + ", or say why not";
    loop {
        asker.tell(DIM, "", &help);
        let answer = asker.edited_line("Run it?").await?;
        let word = if answer.is_empty() { "no" } else { &answer };
        if let Some(choice) = choices.iter().find(|choice| picks(word, choice.word)) {
            return Some(choice.approval.clone());
        }
        // One letter is a slip, and a command is no reason either.
        let is_command = answer.starts_with('/') && !answer.contains(' ');
        if answer.chars().count() > 1 && !is_command {
            let reason = Some(answer);
            return Some(Approval::No { reason });
        }
    }
}

fn show(asker: &mut Asker, request: &ApprovalRequest) {
    let (call, waiting) = (&request.call, &request.waiting);
    let layout = asker.screen.layout(Stream::Err);
    if !waiting.is_empty() {
        let heading = format!("{} calls are waiting:", waiting.len() + 1);
        asker.tell(PLAIN, "", &heading);
        let mut lines = vec![format!(
            "  • {}, which is shown below",
            one_line(&call.name)
        )];
        // `b` approves the later ones unasked, so nothing of them may be cut.
        for later in waiting {
            lines.push(escape(&format!("  • {} {}", later.name, later.arguments)));
        }
        asker.screen.queue(Stream::Err, lines);
    }
    let heading = one_line(&format!("{} on the server {}", call.name, request.server));
    asker.tell(BOLD, "? ", &heading);
    let lines = arguments::lines(&call.arguments, request.change.as_ref(), layout);
    let is_long = lines.len() > LONG_ARGUMENTS || lines.concat().len() > LONG_ARGUMENTS * 60;
    asker.screen.queue(Stream::Err, lines);
    if is_long {
        let reminder = format!("{heading}. Scroll up for the start of its arguments.");
        asker.tell(BOLD, "? ", &reminder);
    }
    if request.is_destructive {
        asker.tell(ERROR, "! ", "This tool says that it is destructive.");
    }
    if let Some(remark) = &request.remark {
        asker.tell(WARNING, "! ", &escape(remark));
    }
    if let Some(reason) = &request.reason {
        asker.tell(PLAIN, "", reason);
    }
    if let Some(rule) = &request.rule {
        asker.tell(DIM, "Rule: ", &escape(rule));
    }
}

fn choices(request: &ApprovalRequest) -> Vec<Choice> {
    let mut choices = Vec::new();
    let mut offer = |word, meaning: &str, approval| {
        choices.push(Choice {
            word,
            meaning: meaning.into(),
            approval,
        })
    };
    offer("yes", "yes", Approval::Once);
    offer("no", "no", Approval::No { reason: None });
    if !request.waiting.is_empty() {
        let meaning = format!("all {} calls", request.waiting.len() + 1);
        offer("batch", &meaning, Approval::Batch);
    }
    if request.rule.is_some() {
        offer("rule", "by this rule until you leave", Approval::Rule);
    }
    if request.can_remember {
        offer(
            "conversation",
            "in this conversation",
            Approval::Conversation,
        );
        offer("always", "always", Approval::Always);
    }
    choices
}
