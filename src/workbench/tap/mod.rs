//! `hobnob tap`: standing between another host and a stdio server, and recording what passes.
//!
//! A [`relay`] for each direction copies bytes, and never waits for the record. The [`scribe`] has a thread of its
//! own, so that neither a full disk nor a slow one can hold up the host.

mod relay;
mod scribe;

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use crate::config::Options;
use crate::platform;
use relay::{Direction, Relay};

/// For how long the last lines may take to reach the disk.
const TIME_TO_SAVE: Duration = Duration::from_secs(2);

// What to tap. A doc comment here would become the help of `tap`.
#[derive(Debug, Args)]
pub struct TapOptions {
    /// The server's name in the recording, by which `replay` finds it in a config
    #[arg(long)]
    name: Option<String>,
    /// The server's program and its arguments, after --
    #[arg(required = true, last = true)]
    command: Vec<String>,
}

/// Returns the server's exit status.
pub async fn run(tap: TapOptions, options: Options) -> Result<i32> {
    let mut signals = platform::PassedSignals::listen()?;
    let (program, arguments) = tap.command.split_first().context("the command is empty")?;
    let start = || -> Result<_> {
        let mut command = Command::new(which::which(program)?);
        Ok(command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?)
    };
    let mut child = start().with_context(|| format!("cannot start {program}"))?;
    let (input, output) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .context("the server has no pipes")?;

    let (copies, received) = relay::channel();
    let scribe = tokio::task::spawn_blocking(move || scribe::record(tap, options, received));
    Relay::start(Direction::ToServer, io::stdin(), input, copies.clone());
    let replies = Relay::start(Direction::ToHost, output, io::stdout(), copies.clone());
    let status = signals.pass_until_exit(child).await?;
    tokio::select! {
        () = replies.finish() => {}
        _ = signals.next() => {}
    }
    copies.end();
    let _ = tokio::time::timeout(TIME_TO_SAVE, scribe).await;
    Ok(status)
}
