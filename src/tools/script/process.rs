//! The process that a script runs in, from both sides.
//!
//! QuickJS looks for an interruption only between its steps, and one step, such as `includes` on two long
//! texts, can take hours. Only a process can be stopped there. This one exits at the time limit and at the end
//! of its input, so it cannot outlive a host that was killed.

use std::io;
use std::process::Stdio;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use super::engine::{BOUNDS, Engine};
use super::messages::{ScriptReply, ScriptRequest, send};
use crate::platform::isolated_copy;

/// The argument that makes the program run [`serve`].
pub const COMMAND: &str = "__script";

/// The host's side. Dropping it kills the process.
pub struct Process {
    _child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub async fn start(code: &str) -> io::Result<Self> {
        let mut child = isolated_copy()?
            .arg(COMMAND)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let (Some(mut input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        send(&mut input, &code).await?;
        Ok(Self {
            _child: child,
            input,
            output: BufReader::new(output).lines(),
        })
    }

    pub async fn next_request(&mut self) -> io::Result<ScriptRequest> {
        parse(self.output.next_line().await?)
    }

    pub async fn answer(&mut self, replies: Vec<ScriptReply>) -> io::Result<()> {
        for reply in replies {
            send(&mut self.input, &reply).await?;
        }
        Ok(())
    }
}

/// The script's side. The process must exit when this returns, since the engine may still be running.
pub async fn serve() -> io::Result<()> {
    let mut input = watch_input();
    let mut output = tokio::io::stdout();
    let mut engine = Engine::start(parse(input.recv().await)?, BOUNDS)?;
    loop {
        let request = engine.next_request().await;
        send(&mut output, &request).await?;
        if matches!(request, ScriptRequest::End(_)) {
            return Ok(());
        }
        let mut replies = Vec::new();
        for _ in 0..request.replies_wanted() {
            replies.push(parse(input.recv().await)?);
        }
        engine.answer(replies);
    }
}

/// The lines of the input. Its end ends the process, whatever the script is doing.
fn watch_input() -> mpsc::Receiver<String> {
    let (sender, lines) = mpsc::channel(1);
    std::thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            let _ = sender.blocking_send(line);
        }
        std::process::exit(0);
    });
    lines
}

fn parse<T: DeserializeOwned>(line: Option<String>) -> io::Result<T> {
    let line = line.ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok(serde_json::from_str(&line)?)
}
