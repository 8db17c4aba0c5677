//! The commands that show what was said, or take it elsewhere.

use std::collections::HashSet;
use std::fmt::Write;
use std::io::Write as _;

use anyhow::{Context, Result, bail};
use pulldown_cmark::{Event as Markdown, Parser, Tag};

use super::{Repl, WrongUsage};
use crate::protocol::{Event, Part, Role, Usage};
use crate::text::{byte_size, foreign, shorten};
use crate::ui::Stream;
use crate::ui::input::external;
use crate::ui::screen::{ACCENT, BOLD};
use crate::ui::view::arguments;

/// Shows the end of a conversation that has just been resumed.
pub fn recap(repl: &mut Repl) {
    const TURNS: usize = 2;
    const QUESTION_BYTES: usize = 500;
    const ANSWER_BYTES: usize = 3_000;
    let history = repl.host.conversation().history();
    for (index, turn) in history.turns().iter().enumerate().rev().take(TURNS).rev() {
        repl.console.catch_up();
        repl.console.screen.write(Stream::Err, b"\n");
        repl.console.screen.show(
            Stream::Err,
            BOLD,
            "You: ",
            &shorten(&turn.question, QUESTION_BYTES),
        );
        let answer = history
            .answer_in(index)
            .unwrap_or_else(|| "(This turn ended with no answer.)".into());
        repl.console.reporter.emit(Event::Text {
            text: shorten(&answer, ANSWER_BYTES).into(),
        });
        repl.console.reporter.emit(Event::Reply {
            tool_calls: 0,
            usage: Usage::default(),
        });
    }
    repl.console.catch_up();
    if !history.turns().is_empty() {
        repl.console.screen.write(Stream::Err, b"\n");
    }
}

pub async fn show(repl: &mut Repl<'_>, words: &[&str]) -> Result<()> {
    let wanted = match words {
        [] => None,
        [number] => Some(number.parse::<usize>().map_err(|_| WrongUsage)?),
        _ => bail!(WrongUsage),
    };
    let history = repl.host.conversation().history();
    let calls = history.whole().flat_map(|message| message.calls());
    let call = calls
        .filter(|call| wanted.is_none_or(|number| history.call_number(&call.id) == number))
        .last();
    let call = call.context("this conversation has no such call.")?;
    let screen = &mut repl.console.screen;
    screen.show(
        Stream::Out,
        ACCENT,
        "→ ",
        &format!("[{}] {}", history.call_number(&call.id), call.name),
    );
    screen.queue(
        Stream::Out,
        arguments::lines(&call.arguments, screen.layout(Stream::Out)),
    );
    screen.print(
        &history
            .whole_result(&call.id)
            .map(|result| result.text())
            .unwrap_or_default(),
    );
    Ok(())
}

pub async fn copy(repl: &mut Repl<'_>, words: &[&str]) -> Result<()> {
    let history = repl.host.conversation().history();
    let mut answers = (0..history.turns().len())
        .rev()
        .filter_map(|index| history.answer_in(index));
    let answer = foreign::clean(&answers.next().context("there is no answer to copy yet.")?);
    let text = match words {
        [] => answer,
        ["code"] => last_code_block(&answer).context("the last answer has no block of code.")?,
        _ => bail!(WrongUsage),
    };
    external::copy(&mut repl.console.screen, &repl.host.config(), &text)?;
    repl.console
        .screen
        .hint(&format!("Sent {} to the clipboard.", byte_size(text.len())));
    Ok(())
}

fn last_code_block(markdown: &str) -> Option<String> {
    let mut last = None;
    let mut is_in_block = false;
    for event in Parser::new(markdown) {
        match (event, &mut last) {
            (Markdown::Start(Tag::CodeBlock(_)), _) => {
                last = Some(String::new());
                is_in_block = true;
            }
            (Markdown::Text(text), Some(code)) if is_in_block => code.push_str(&text),
            _ => is_in_block = false,
        }
    }
    last
}

pub async fn save(repl: &mut Repl<'_>, words: &[&str]) -> Result<()> {
    let [name] = words else { bail!(WrongUsage) };
    let config = repl.host.config();
    let mut transcript = String::new();
    let history = repl.host.conversation().history();
    let failures = history.whole().filter(|message| message.is_error);
    let failed_calls: HashSet<&str> = failures
        .filter_map(|result| result.call_id.as_deref())
        .collect();
    let mut speaker = Role::Tool;
    for message in history.whole().filter(|message| message.role != Role::Tool) {
        if std::mem::replace(&mut speaker, message.role) != message.role {
            transcript += if message.role == Role::User {
                "## You\n\n"
            } else {
                "## Assistant\n\n"
            };
        }
        if let Some(Part::Text(text)) = message.parts.first() {
            write!(transcript, "{}\n\n", text.trim())?;
        }
        for call in message.calls() {
            let has_failed = failed_calls.contains(call.id.as_str());
            let mark = if has_failed { '✗' } else { '→' };
            write!(
                transcript,
                "    {mark} {} {}\n\n",
                call.name,
                shorten(&call.arguments.to_string(), 300)
            )?;
        }
    }
    if transcript.is_empty() {
        bail!("there is nothing to save yet.");
    }
    let path = config.folders.expand_tilde(name);
    let mut file = std::fs::File::create_new(&path)
        .with_context(|| format!("cannot make {name}, which has to be a new file"))?;
    writeln!(
        file,
        "{}",
        foreign::clean(&config.secrets.mask(transcript.trim_end()))
    )?;
    repl.console.screen.hint(&format!("Saved to {name}."));
    Ok(())
}
