//! The commands that show, add or restart servers.

use anyhow::Result;
use clap::Parser;

use crate::host::{Chat, List, ServerLog};
use crate::protocol::Problem;
use crate::text::foreign;
use crate::ui::adding::{AddInChat, Addition, describe};
use crate::ui::view::lists;
use crate::ui::{Console, Screen};

pub async fn add(console: &mut Console, chat: &Chat, words: &[&str]) -> Result<()> {
    let AddInChat { server, entry } = AddInChat::try_parse_from(words).map_err(|error| {
        Problem::misuse(
            error
                .to_string()
                .trim_start_matches("error: ")
                .trim_end()
                .to_owned(),
        )
    })?;
    server.refuse_stray_option(words)?;
    let config = chat.config();
    let addition = console
        .drive(Box::pin(Addition::of(&server, &config, entry.into())))
        .await?;
    let name = addition.name.clone();
    if let Some(description) = addition.unseen(&config)
        && console.reporter.is_attended()
    {
        describe(&[description], &mut console.screen);
        let reporter = console.reporter.clone();
        let question = reporter.confirm(format!("Add {name}, and start it?"));
        if !console.wait_for(question).await? {
            return Ok(());
        }
    }
    addition.write(server.scope.into(), &config, &mut console.screen)?;
    console.drive(chat.host.reload(None)).await?;
    if chat.enabled_servers().iter().all(|spec| spec.name != name) {
        console.screen.warn(&format!(
            "{name} does not start in this chat, whose options or folder choose other servers."
        ));
        return Ok(());
    }
    lists::show(&mut console.screen, chat, List::Server(&name));
    Ok(())
}

pub async fn reload(console: &mut Console, chat: &Chat, restarted: Option<&str>) -> Result<()> {
    console.drive(chat.host.reload(restarted)).await?;
    if restarted.is_none() {
        console.screen.hint("A server whose entry is unchanged keeps running its old code. /reload NAME restarts it.");
    }
    let list = restarted.map_or(List::Servers, List::Server);
    lists::show(&mut console.screen, chat, list);
    Ok(())
}

pub fn logs(screen: &mut Screen, chat: &Chat, name: &str, log: ServerLog) -> Result<()> {
    let lines = chat.host.log_of(name, log)?.join("\n");
    let text = screen.secrets.mask(&lines);
    match log {
        _ if lines.is_empty() => screen.hint(&format!(
            "{name} has printed nothing. `/logs {name} --frames` shows its messages."
        )),
        ServerLog::Stderr => screen.print(&text),
        ServerLog::Frames => screen.print(&foreign::escape(&text)),
    }
    Ok(())
}
