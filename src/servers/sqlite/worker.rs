//! Each statement runs in a process of its own, the worker.
//!
//! SQLite looks for an interruption only between its steps, and one step, such as `instr` on two long texts,
//! can take hours. Only a process can be stopped there. SQLite's limit on memory is also for a whole process.
//!
//! The server writes a [`SqlRequest`] as one line, and the worker answers with a [`SqlReply`]. The end of its
//! input tells the worker to stop, so it cannot outlive a server that was killed.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::statement::{self, Decision, SqlReply, SqlRequest};
use crate::platform::{clock, own_program};
use crate::text::byte_size;

pub const CANCELLED: &str = "The query was cancelled, and changed nothing.";
const MAX_TIME: Duration = Duration::from_secs(10);
/// How long a stopped statement has to roll itself back. After that, the next call does it from the journal.
const ROLLBACK_TIME: Duration = Duration::from_secs(1);

/// The server's side: starts a worker, and stops it at the time limit or when the call is cancelled.
pub async fn call(
    path: &Path,
    request: &SqlRequest,
    cancelled: CancellationToken,
) -> Result<String> {
    let mut worker = tokio::process::Command::new(own_program()?)
        .args(["serve", "sqlite-worker"])
        .arg(path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start the process that runs the statement")?;
    let mut input = worker.stdin.take().context("the worker has no input")?;
    let line = serde_json::to_string(request)? + "\n";
    input.write_all(line.as_bytes()).await?;

    let mut ended = std::pin::pin!(worker.wait_with_output());
    let limited = clock::timeout(MAX_TIME, &mut ended);
    let in_time = cancelled.run_until_cancelled(limited).await;
    drop(input);
    let output = match in_time {
        Some(Some(output)) => output?,
        _ => ended.await?,
    };
    match serde_json::from_slice(&output.stdout) {
        Ok(SqlReply::Done(text)) => Ok(text),
        Ok(SqlReply::Failed(text)) => bail!(text),
        Ok(SqlReply::Stopped) if cancelled.is_cancelled() => bail!(CANCELLED),
        Ok(SqlReply::Stopped) => bail!(
            "The query was stopped at the time limit of {} s, and changed nothing.",
            MAX_TIME.as_secs()
        ),
        Err(_) => bail!(
            "The process that ran the query ended without an answer ({}). A write was made whole or not at all.",
            output.status
        ),
    }
}

/// The worker's side. The process must exit when this returns, since the statement may still be running.
pub fn run(path: PathBuf) -> Result<()> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let request =
        serde_json::from_str(&line).context("this command is only for `hobnob serve sqlite`")?;
    // rusqlite panics when SQLite has no memory left to hand over a value, and a release build cannot unwind.
    std::panic::set_hook(Box::new(|panic| {
        let _ = report(&SqlReply::Failed(format!(
            "The query failed, most likely at the memory limit of {}, and changed nothing ({}).",
            byte_size(statement::MAX_MEMORY as usize),
            panic.payload_as_str().unwrap_or("no cause was given")
        )));
        std::process::exit(1);
    }));
    report(&supervise(path, request)?)
}

fn report(reply: &SqlReply) -> Result<()> {
    let mut output = std::io::stdout().lock();
    serde_json::to_writer(&mut output, reply)?;
    Ok(output.flush()?)
}

fn supervise(path: PathBuf, request: SqlRequest) -> Result<SqlReply> {
    let (sender, replies) = mpsc::channel();
    let stopper = sender.clone();
    std::thread::spawn(move || {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        stopper.send(SqlReply::Stopped)
    });
    std::thread::spawn(move || sender.send(statement::run(&path, &request)));
    let first = replies.recv()?;
    if let SqlReply::Stopped = first {
        // A commit that has begun is waited for.
        if statement::propose(Decision::Stop) == Decision::Commit {
            return Ok(replies.recv()?);
        }
        let _ = replies.recv_timeout(ROLLBACK_TIME);
    }
    Ok(first)
}
