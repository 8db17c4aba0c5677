//! The commands that show what was said, or take it elsewhere.

use std::io::Write as _;

use anyhow::{Context, Result, bail};
use pulldown_cmark::{Event as Markdown, Parser, Tag};

use super::{Repl, WrongUsage};
use crate::protocol::{Event, Usage};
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
    let (console, exchanges) = (&mut *repl.console, repl.chat.exchanges());
    for (question, answer) in &exchanges[exchanges.len().saturating_sub(TURNS)..] {
        console.catch_up();
        console.screen.write(Stream::Err, b"\n");
        let question = shorten(question, QUESTION_BYTES);
        console.screen.show(Stream::Err, BOLD, "You: ", &question);
        let answer = answer
            .as_deref()
            .unwrap_or("(This turn ended with no answer.)");
        let text = shorten(answer, ANSWER_BYTES).into();
        console.reporter.emit(Event::Text { text });
        console.reporter.emit(Event::Reply {
            tool_calls: 0,
            usage: Usage::default(),
        });
    }
    console.catch_up();
    if !exchanges.is_empty() {
        console.screen.write(Stream::Err, b"\n");
    }
}

pub async fn show(repl: &mut Repl<'_>, words: &[&str]) -> Result<()> {
    let wanted = match words {
        [] => None,
        [number] => Some(number.parse::<usize>().map_err(|_| WrongUsage)?),
        _ => bail!(WrongUsage),
    };
    let (number, call, result) = repl.chat.call(wanted)?;
    let (screen, heading) = (
        &mut repl.console.screen,
        format!("[{number}] {}", call.name),
    );
    screen.show(Stream::Out, ACCENT, "→ ", &heading);
    let lines = arguments::lines(&call.arguments, screen.layout(Stream::Out));
    screen.queue(Stream::Out, lines);
    screen.print(&result);
    Ok(())
}

pub async fn copy(repl: &mut Repl<'_>, words: &[&str]) -> Result<()> {
    let mut latest_first = repl.chat.exchanges().into_iter().rev();
    let answer = latest_first.find_map(|(_, answer)| answer);
    let answer = foreign::clean(&answer.context("there is no answer to copy yet.")?);
    let text = match words {
        [] => answer,
        ["code"] => last_code_block(&answer).context("the last answer has no block of code.")?,
        _ => bail!(WrongUsage),
    };
    external::copy(&mut repl.console.screen, &repl.chat.config(), &text)?;
    repl.hint(&format!("Sent {} to the clipboard.", byte_size(text.len())))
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
    let config = repl.chat.config();
    let transcript = repl.chat.transcript();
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
    repl.hint(&format!("Saved to {name}."))
}
