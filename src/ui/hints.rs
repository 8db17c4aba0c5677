//! The words for each hint, which name this front end's options and commands.

use std::borrow::Cow;

use crate::protocol::{Hint, Problem};

/// A cause, with what can be done about it.
pub fn with_hint(cause: &str, hint: Option<&Hint>) -> String {
    let Some(hint) = hint else {
        return cause.into();
    };
    let is_one_sentence = cause.ends_with('.') && !cause.contains('\n');
    let gap = if is_one_sentence { ' ' } else { '\n' };
    format!("{cause}{gap}{}", wording(hint))
}

pub fn worded(problem: impl Into<Problem>) -> String {
    let Problem { cause, hint, .. } = problem.into();
    with_hint(&cause, hint.as_ref())
}

fn wording(hint: &Hint) -> Cow<'_, str> {
    Cow::Borrowed(match hint {
        Hint::Advice(words) => words,
        Hint::Allow(pattern) => return format!("Use --allow {pattern}.").into(),
        Hint::CheckBaseUrl { variable } => {
            return format!("Check --base-url or {variable}.").into();
        }
        Hint::LogIn(name) => return format!("Run `hobnob login {}`.", shell_word(name)).into(),
        Hint::Restart(server) => return format!("`/reload {server}` starts it again.").into(),
        Hint::Resume(id) => return format!("--resume {id} goes on from here.").into(),
        Hint::SwitchModel(Some(name)) => return format!("/model {name} uses it anyway.").into(),
        Hint::SwitchModel(None) => "/model PROVIDER:NAME chooses another.",
        Hint::AllowAll => "Only --yes approves it in advance.",
        Hint::CheckDenials => "--deny forbids it.",
        Hint::ChooseAgent => "Put its file back, or name another with --agent.",
        Hint::ChooseModel => "--model PROVIDER:NAME chooses the model.",
        Hint::ChooseServer => "Choose one with --server NAME.",
        Hint::GiveRoots => {
            "Give its entry \"roots\": [\"PATH\"], or use --root PATH if it has no entry."
        }
        Hint::GiveServer => "Give one with --stdio or --connect.",
        Hint::ImportFile => "Use `hobnob import`.",
        Hint::ListConversations => "`hobnob history` lists the conversations, with their ids.",
        Hint::WriteSnapshot => "Give --update to write it.",
        Hint::ListPrompts => {
            "`hobnob prompts` lists theirs and your own, and `hobnob ask /NAME` runs either."
        }
        Hint::ListTools => "`hobnob tools` lists them.",
        Hint::LogOut => {
            "If that change is right, `hobnob logout` with the server's name accepts it."
        }
        Hint::MakeRecording => "`hobnob trace --format jsonl` writes one.",
        Hint::NameConfig => "A config that is elsewhere has to be named with --config.",
        Hint::NameSystemPrompt => "--system names any file.",
        Hint::RaiseMaxSteps => "--max-steps raises the limit.",
        Hint::RaiseMaxTokens => "The limit is --max-tokens, or the model's window.",
        Hint::RaiseStallTimeout => "--stall-timeout sets how long to wait.",
        Hint::ReadTrace => "`hobnob trace` shows each attempt.",
        Hint::SetUpModel => {
            "Set a key such as OPENAI_API_KEY or ANTHROPIC_API_KEY (in the environment or in .env), or start \
             Ollama or llama.cpp, or use --base-url URL, or --model local:FILE.gguf."
        }
        Hint::Trust => "If you trust this folder, run `hobnob trust` here.",
        Hint::Undo => "/undo takes the last turn back.",
        Hint::WriteStarters => "Check its name, or run `hobnob init`.",
    })
}

/// `text` as a shell takes it for one word.
fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.:/".contains(c);
    if text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
