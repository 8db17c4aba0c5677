//! The question before a call runs.

use itertools::Itertools;

use super::Asker;
use super::words::{Meaning, meaning_of};
use crate::protocol::{Approval, ApprovalRequest, ToolCall};
use crate::text::foreign::{escape, one_line};
use crate::ui::screen::{BOLD, DIM};
use crate::ui::view::arguments;
use crate::ui::{ERROR, PLAIN, Stream, WARNING};

/// Arguments of more lines may push the heading off the screen.
const LONG_ARGUMENTS: usize = 18;

/// One answer on offer.
struct Choice {
    /// Each picks it, and so does the first letter of the first.
    words: &'static [&'static str],
    meaning: String,
    reply: ApprovalReply,
}

/// What the user does about a call.
#[derive(Clone)]
pub enum ApprovalReply {
    Given(Approval),
    /// They want its arguments in their editor.
    Edit,
}

/// Shows the call, and asks. `listed` are the waiting calls that have been shown before. `None` on Ctrl-D.
pub async fn ask(
    asker: &mut Asker<'_>,
    request: &ApprovalRequest,
    listed: &mut Vec<ToolCall>,
) -> Option<ApprovalReply> {
    list_waiting(asker, request, listed);
    show(asker, request);
    let choices = choices(request);
    // With no-break spaces, a row never ends inside a choice.
    let help = |choice: &Choice| {
        format!("{} {}", &choice.words[0][..1], choice.meaning).replace(' ', "\u{a0}")
    };
    let help = choices.iter().map(help).join(", ") + ", or\u{a0}say\u{a0}why\u{a0}not";
    asker.tell(DIM, "", &help);
    let mut reason = None;
    loop {
        let answer = asker.line_worth_keeping("Run it?").await?;
        let word = if answer.is_empty() {
            "no".into()
        } else {
            answer.to_lowercase()
        };
        let is_picked =
            |choice: &&Choice| choice.words.contains(&&*word) || word == choice.words[0][..1];
        let approval = match choices.iter().find(is_picked).map(|choice| &choice.reply) {
            Some(ApprovalReply::Given(Approval::No { .. })) => Approval::No { reason },
            Some(reply) => return Some(reply.clone()),
            None => {
                match meaning_of(&answer) {
                    Meaning::Yes => Approval::Once,
                    Meaning::No if !answer.starts_with('/') => Approval::No {
                        reason: Some(answer),
                    },
                    // One letter is a slip, and a command is no reason either.
                    _ if answer.chars().count() == 1
                        || (answer.starts_with('/') && !answer.contains(' ')) =>
                    {
                        asker.tell(DIM, "", &help);
                        continue;
                    }
                    _ => {
                        asker.tell(DIM, "", "That could mean yes. y runs the call, and n declines it with those words.");
                        reason = Some(answer);
                        continue;
                    }
                }
            }
        };
        return Some(ApprovalReply::Given(approval));
    }
}

/// `b` approves the later calls unasked, so nothing of them may be cut. Each is listed only once.
fn list_waiting(asker: &mut Asker, request: &ApprovalRequest, listed: &mut Vec<ToolCall>) {
    let waiting = &request.waiting;
    if waiting.iter().all(|call| listed.contains(call)) {
        return;
    }
    let heading = format!(
        "{} calls are waiting. After the one below come:",
        waiting.len() + 1
    );
    asker.tell(PLAIN, "", &heading);
    for later in waiting {
        asker.tell(PLAIN, "• ", &one_line(&later.name));
        let layout = asker.screen.layout(Stream::Err);
        asker.screen.queue(
            Stream::Err,
            arguments::lines(&later.arguments, None, layout),
        );
    }
    listed.clone_from(waiting);
}

fn show(asker: &mut Asker, request: &ApprovalRequest) {
    let (call, layout) = (&request.call, asker.screen.layout(Stream::Err));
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
    use ApprovalReply::{Edit, Given};
    let mut choices = Vec::new();
    let mut offer = |words, meaning: &str, reply| {
        let meaning = meaning.into();
        choices.push(Choice {
            words,
            meaning,
            reply,
        });
    };
    offer(&["yes"], "yes", Given(Approval::Once));
    offer(&["no"], "no", Given(Approval::No { reason: None }));
    if request.can_edit {
        offer(&["edit"], "edit", Edit);
    }
    if !request.waiting.is_empty() {
        let all = request.waiting.len() + 1;
        offer(
            &["batch", "yes to all"],
            &format!("run all {all}"),
            Given(Approval::Batch),
        );
        let words = &["decline all", "none", "no to all"];
        offer(
            words,
            &format!("decline all {all}"),
            Given(Approval::NoneOfBatch),
        );
    }
    if request.rule.is_some() {
        offer(&["rule"], "by this rule", Given(Approval::Rule));
    }
    if request.can_remember {
        offer(
            &["conversation"],
            "this tool in this conversation",
            Given(Approval::Conversation),
        );
        offer(
            &["server"],
            "this server in this conversation",
            Given(Approval::Server),
        );
        offer(&["always"], "always", Given(Approval::Always));
    }
    choices
}
