//! The commands that show what was said, or take it elsewhere.

use std::io::Write as _;

use anyhow::{Context, Result, bail, ensure};
use pulldown_cmark::{Event as Markdown, Parser, Tag};

use super::WrongUsage;
use crate::config::Saving;
use crate::host::Chat;
use crate::protocol::{Event, Usage};
use crate::text::{byte_size, count, foreign, shorten};
use crate::ui::input::external;
use crate::ui::screen::{ACCENT, BOLD};
use crate::ui::view::arguments;
use crate::ui::{Console, Screen, Stream};

/// Shows the end of a conversation that has just been resumed.
pub fn recap(console: &mut Console, chat: &Chat) {
    const TURNS: usize = 2;
    const CALLS: usize = 6;
    const QUESTION_BYTES: usize = 500;
    const ANSWER_BYTES: usize = 3_000;
    const NO_ANSWER: &str = "(This turn ended with no answer.)";
    let exchanges = chat.exchanges();
    for (index, (question, answer)) in exchanges
        .iter()
        .enumerate()
        .skip(exchanges.len().saturating_sub(TURNS))
    {
        console.catch_up();
        console.screen.write(Stream::Err, b"\n");
        let question = shorten(question, QUESTION_BYTES);
        console.screen.show(Stream::Err, BOLD, "You: ", &question);
        let (earlier, calls) = chat.calls_in(index, CALLS);
        if earlier > 0 {
            console
                .reporter
                .notice(format!("({})", count(earlier, "earlier call")));
        }
        for event in calls {
            console.reporter.emit(event);
        }
        let text = shorten(answer.as_deref().unwrap_or(NO_ANSWER), ANSWER_BYTES).into();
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

pub fn show(screen: &mut Screen, chat: &Chat, wanted: Option<usize>) -> Result<()> {
    let (number, call, result) = chat.call(wanted)?;
    let heading = format!("[{number}] {}", call.name);
    screen.show(Stream::Out, ACCENT, "→ ", &heading);
    let lines =
        arguments::masked_lines(&call.arguments, &screen.secrets, screen.layout(Stream::Out));
    screen.queue(Stream::Out, lines);
    screen.write_line(screen.secrets.mask_and_clean(&result));
    Ok(())
}

pub fn trace(screen: &mut Screen, chat: &Chat) -> Result<()> {
    let lines = chat.timeline()?;
    ensure!(!lines.is_empty(), "there is no turn to trace yet.");
    screen.print(&lines.join("\n"));
    if chat.config().options.saving == Saving::On {
        let id = chat.id();
        screen.hint(&format!("`hobnob trace {id}` shows every request in full."));
    }
    Ok(())
}

pub fn copy(screen: &mut Screen, chat: &Chat, words: &[&str]) -> Result<()> {
    let mut latest_first = chat.exchanges().into_iter().rev();
    let answer = latest_first.find_map(|(_, answer)| answer);
    let answer = foreign::clean(&answer.context("there is no answer to copy yet.")?);
    let text = match words {
        [] => answer,
        ["code"] => last_code_block(&answer).context("the last answer has no block of code.")?,
        _ => bail!(WrongUsage),
    };
    external::copy(screen, &chat.config(), &text)?;
    screen.hint(&format!("Sent {} to the clipboard.", byte_size(text.len())));
    Ok(())
}

fn last_code_block(markdown: &str) -> Option<String> {
    let events: Vec<_> = Parser::new(markdown).collect();
    let opens = |event: &Markdown| matches!(event, Markdown::Start(Tag::CodeBlock(_)));
    let inside = &events[events.iter().rposition(opens)? + 1..];
    let code = inside.iter().map_while(|event| match event {
        Markdown::Text(text) => Some(&**text),
        _ => None,
    });
    Some(code.collect())
}

pub fn save(screen: &mut Screen, chat: &Chat, name: &str) -> Result<()> {
    let (config, transcript) = (chat.config(), chat.transcript());
    ensure!(!transcript.is_empty(), "there is nothing to save yet.");
    let mut file = std::fs::File::create_new(config.folders.expand_tilde(name))
        .with_context(|| format!("cannot make {name}, which has to be a new file"))?;
    let text = config.secrets.mask_and_clean(transcript.trim_end());
    writeln!(file, "{text}")?;
    screen.hint(&format!("Saved to {name}."));
    Ok(())
}
