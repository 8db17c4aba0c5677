//! The commands about servers and what they offer.

use anyhow::{Context, Result, bail};

use super::{LineSource, Repl, WrongUsage, call, inspect};
use crate::text::foreign;
use crate::ui::view::lists;
use crate::ui::{List, PrintTo, TypedCall};

/// The lines of a server's stderr that `/logs` shows.
const LOG_LINES: usize = 200;

pub async fn tools(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => repl.list(List::Tools).await,
        [name] => inspect::tool(repl.console, repl.host.servers_mut(), name).await,
        _ => bail!(WrongUsage),
    }
}

pub async fn call(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let mut typed = TypedCall::default();
    let mut words = arguments.iter().copied();
    while let Some(word) = words.next() {
        let json = if word == "--args" {
            Some(words.next().ok_or(WrongUsage)?)
        } else {
            word.strip_prefix("--args=")
        };
        match (json, word.split_once('=')) {
            (Some(json), _) => {
                typed.json = serde_json::from_str(json).context("--args takes one JSON object")?
            }
            (None, _) if word == "--raw" => typed.is_raw = true,
            (None, _) if typed.tool.is_none() => typed.tool = Some(word.into()),
            (None, Some((name, value))) => typed.values.push((name.into(), value.into())),
            (None, None) => bail!("'{word}' is not an argument: expected NAME=VALUE"),
        }
    }
    let (servers, conversation) = repl.host.servers_and_conversation();
    call::tool(repl.console, servers, typed, conversation, PrintTo::Chat).await
}

pub async fn resources(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => repl.list(List::Resources).await,
        [uri] => {
            let (servers, conversation) = repl.host.servers_and_conversation();
            call::resource(repl.console, servers, uri, conversation, PrintTo::Chat).await
        }
        _ => bail!(WrongUsage),
    }
}

pub async fn servers(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let list = match *arguments {
        [] => {
            wait_unless_watched(repl).await?;
            List::Servers
        }
        ["on", name] | [name, "on"] => {
            repl.console
                .drive(repl.host.servers_mut().turn_on(name))
                .await?;
            List::Server(name)
        }
        ["off", name] | [name, "off"] => {
            repl.host.servers().turn_off(name)?;
            List::Server(name)
        }
        _ => bail!(WrongUsage),
    };
    lists::show(&mut repl.console.screen, repl.host.servers(), list);
    Ok(())
}

pub async fn reload(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let (restarted, list) = match *arguments {
        [] => (None, List::Servers),
        [name] => (Some(name), List::Server(name)),
        _ => bail!(WrongUsage),
    };
    repl.console
        .drive(repl.host.servers_mut().reload(restarted))
        .await?;
    if restarted.is_none() {
        repl.console.screen.hint("A server whose entry is unchanged keeps running its old code. /reload NAME restarts it.");
    }
    lists::show(&mut repl.console.screen, repl.host.servers(), list);
    Ok(())
}

pub async fn logs(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let (name, wants_frames) = match *arguments {
        [name] => (name, false),
        [name, "--frames"] | ["--frames", name] => (name, true),
        _ => bail!(WrongUsage),
    };
    let server = repl.host.servers().hub().server(name)?;
    wait_unless_watched(repl).await?;
    let lines = if wants_frames {
        server.wire.frames.last(usize::MAX)
    } else {
        server.wire.stderr.last(LOG_LINES)
    };
    let screen = &mut repl.console.screen;
    if lines.is_empty() {
        screen.hint(&format!(
            "{name} has printed nothing. `/logs {name} --frames` shows its messages."
        ));
        return Ok(());
    }
    let text = screen.secrets.mask(&lines.join("\n")).into_owned();
    screen.print(&if wants_frames {
        foreign::escape(&text)
    } else {
        text
    });
    Ok(())
}

pub async fn trust(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    repl.console.drive(repl.host.trust()).await
}

pub async fn login(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let [name] = arguments else { bail!(WrongUsage) };
    repl.console.drive(repl.host.servers().login(name)).await?;
    repl.console.screen.say(&format!("Logged in to {name}."));
    Ok(())
}

/// At the prompt, these commands are how one sees who is still starting, and why.
async fn wait_unless_watched(repl: &mut Repl<'_>) -> Result<()> {
    if repl.input == LineSource::Pipe {
        repl.console
            .wait_for(repl.host.servers_mut().settle())
            .await
    } else {
        Ok(())
    }
}
