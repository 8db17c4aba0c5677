//! The commands about servers and what they offer.

use anyhow::{Context, Result, bail};
use serde_json::Map;

use super::{LineSource, Repl, WrongUsage, call, inspect};
use crate::host::{List, ServerLog, ServerRequest};
use crate::text::foreign;
use crate::ui::view::lists;
use crate::ui::{PrintTo, TypedCall};

pub async fn tools(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => repl.list(List::Tools).await,
        [name] => inspect::tool(repl.console, repl.chat, name).await,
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
    call::tool(repl.console, repl.chat, typed, PrintTo::Chat).await
}

pub async fn resources(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    match arguments {
        [] => repl.list(List::Resources).await,
        [uri] => {
            let request = ServerRequest::Read(uri.to_string());
            call::send(repl.console, repl.chat, request, Map::new(), PrintTo::Chat).await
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
            repl.console.drive(repl.chat.host.turn_on(name)).await?;
            List::Server(name)
        }
        ["off", name] | [name, "off"] => {
            repl.chat.host.turn_off(name)?;
            List::Server(name)
        }
        _ => bail!(WrongUsage),
    };
    lists::show(&mut repl.console.screen, repl.chat, list);
    Ok(())
}

pub async fn reload(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let (restarted, list) = match *arguments {
        [] => (None, List::Servers),
        [name] => (Some(name), List::Server(name)),
        _ => bail!(WrongUsage),
    };
    repl.console.drive(repl.chat.host.reload(restarted)).await?;
    if restarted.is_none() {
        repl.console.screen.hint("A server whose entry is unchanged keeps running its old code. /reload NAME restarts it.");
    }
    lists::show(&mut repl.console.screen, repl.chat, list);
    Ok(())
}

pub async fn logs(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let (name, log) = match *arguments {
        [name] => (name, ServerLog::Stderr),
        [name, "--frames"] | ["--frames", name] => (name, ServerLog::Frames),
        _ => bail!(WrongUsage),
    };
    wait_unless_watched(repl).await?;
    let lines = repl.chat.host.log_of(name, log)?.join("\n");
    if lines.is_empty() {
        return repl.hint(&format!(
            "{name} has printed nothing. `/logs {name} --frames` shows its messages."
        ));
    }
    let screen = &mut repl.console.screen;
    let text = screen.secrets.mask(&lines);
    screen.print(&match log {
        ServerLog::Stderr => text.into_owned(),
        ServerLog::Frames => foreign::escape(&text),
    });
    Ok(())
}

pub async fn trust(repl: &mut Repl<'_>, _: &[&str]) -> Result<()> {
    repl.console.drive(repl.chat.host.trust()).await
}

pub async fn login(repl: &mut Repl<'_>, arguments: &[&str]) -> Result<()> {
    let [name] = arguments else { bail!(WrongUsage) };
    repl.console.drive(repl.chat.host.login(name)).await?;
    repl.console.screen.say(&format!("Logged in to {name}."));
    Ok(())
}

/// At the prompt, these commands are how one sees who is still starting, and why.
async fn wait_unless_watched(repl: &mut Repl<'_>) -> Result<()> {
    if repl.input == LineSource::Pipe {
        repl.console.wait_for(repl.chat.host.settle()).await?;
    }
    Ok(())
}
