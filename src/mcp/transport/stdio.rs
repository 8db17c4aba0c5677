//! Starting a server as a child process.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdout, Command};

use super::lines::TextTransport;
use super::tap::Tap;
use crate::config::{Program, StartFolder};
use crate::mcp::{Wire, strict};
use crate::net::MAX_EVENT as MAX_MESSAGE;
use crate::platform::{self, Child, Supervisor, files};
use crate::text::shorten;

/// What a shell, sudo, docker and ssh print where they would have asked at the terminal.
const WANTS_TERMINAL: [&str; 6] = [
    "/dev/tty",
    "a terminal is required",
    "not a TTY",
    "Host key verification failed",
    "Permission denied (publickey",
    "Permission denied, please try again",
];

pub fn spawn(
    program: &Program,
    supervisor: &Supervisor,
    tap: &Tap,
) -> Result<(TextTransport, Child)> {
    let folder = program.folder.path();
    match program.folder {
        StartFolder::Private(_) => {
            platform::create_private_folder(folder).context("cannot make its private folder")?
        }
        StartFolder::Existing(_) if !folder.is_dir() => {
            bail!("its \"cwd\", {}, is not a folder.", folder.display())
        }
        StartFolder::Existing(_) => {}
    }
    let Some(path) = program.find(&program.command) else {
        return Err(not_found(program));
    };
    let mut command = match &program.sandbox {
        Some(sandbox) => sandbox.command(&path, folder)?,
        None => Command::new(&path),
    };
    command.args(&program.args).current_dir(folder);
    command.env_clear().envs(&program.env);
    let (child, stdin, stdout, stderr) = supervisor
        .spawn(command)
        .map_err(|error| why_not_started(error, &path))
        .with_context(|| format!("cannot start {}", program.command))?;
    tap.wire.stderr.follow(stderr);

    let lines = futures::stream::try_unfold(BufReader::new(stdout), async |mut stdout| {
        let message = read_message(&mut stdout).await?;
        Ok(message.map(|message| (message, stdout)))
    });
    let judge = tap.clone();
    let lines =
        lines.inspect_ok(move |message: &String| judge.judge(|| strict::judge_layout(message)));
    let stdin = Arc::new(tokio::sync::Mutex::new(stdin));
    let send = move |text: String| {
        let stdin = stdin.clone();
        async move { stdin.lock().await.write_all((text + "\n").as_bytes()).await }.boxed()
    };
    let transport = TextTransport::new(tap.clone(), lines.boxed(), Box::new(send));
    Ok((transport, child))
}

/// Reads a line. A server that indents its JSON, against the rules, has each message read to its last brace.
async fn read_message(stdout: &mut BufReader<ChildStdout>) -> io::Result<Option<String>> {
    let mut message = Vec::new();
    loop {
        let line_start = message.len();
        let room = (MAX_MESSAGE + 1 - line_start) as u64;
        let mut bounded = (&mut *stdout).take(room);
        let length = bounded.read_until(b'\n', &mut message).await?;
        if message.len() > MAX_MESSAGE {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let line = &message[line_start..];
        let goes_on = if line_start == 0 {
            line.trim_ascii_end() == b"{"
        } else {
            line.starts_with(b" ") || line.starts_with(b"\t")
        };
        if length == 0 || !goes_on {
            let text = String::from_utf8_lossy(&message);
            return Ok((!text.is_empty()).then(|| text.into_owned()));
        }
    }
}

/// The system says "no such file" of a script whose interpreter is gone, as after a virtual environment has moved.
fn why_not_started(error: io::Error, program: &Path) -> anyhow::Error {
    let script = files::read_bytes(program, files::MIB).unwrap_or_default();
    let first_line = script.split(|byte| *byte == b'\n').next();
    match first_line.and_then(|line| line.strip_prefix(b"#!")) {
        Some(interpreter) if error.kind() == io::ErrorKind::NotFound => {
            let interpreter = String::from_utf8_lossy(interpreter);
            anyhow!("the interpreter that its first line names was not found: {interpreter:?}")
        }
        _ => error.into(),
    }
}

fn not_found(program: &Program) -> anyhow::Error {
    let name = &program.command;
    if program.folder.path().join(name).is_file() {
        return anyhow!(
            "{name} is not a program on PATH, or is not executable. For a script, make its interpreter the \"command\"."
        );
    }
    let remedy = match name.trim_end_matches(".cmd").trim_end_matches(".exe") {
        "npx" | "npm" | "node" => "It comes with Node.js: https://nodejs.org/",
        "uvx" | "uv" => "It comes with uv: https://docs.astral.sh/uv/",
        "docker" => "Install Docker: https://docs.docker.com/get-docker/",
        "python" => "On many systems it is called python3.",
        _ => "Install it, or give its whole path as \"command\".",
    };
    anyhow!("the program {name} was not found. {remedy}")
}

/// How a child ended, if it has, with the end of its stderr.
pub async fn last_words(child: &Child, wire: &Wire) -> Option<String> {
    let exit = tokio::time::timeout(Duration::from_millis(300), child.exited());
    let status = exit.await.ok()??;
    // Its last lines may still be in the pipe.
    tokio::time::sleep(Duration::from_millis(20)).await;
    Some(format!("it exited ({status}).{}", stderr_excerpt(wire)))
}

pub fn stderr_excerpt(wire: &Wire) -> String {
    let lines = wire.stderr.last(8);
    let quote = |line: &String| format!("\n  | {}", shorten(line, 300));
    let mut excerpt: String = lines.iter().map(quote).collect();
    let shows = |sign| lines.iter().any(|line| line.contains(sign));
    if shows("mcp.server.fastmcp") || shows("'Server' object has no attribute") {
        excerpt += "\nIt was written for version 1 of the Python SDK. Pin that: put \"--with\", \"mcp<2\" in the \
            \"args\" of uv or uvx, or pip install 'mcp<2'.";
    }
    if WANTS_TERMINAL.into_iter().any(shows) {
        excerpt += "\nA server gets no terminal, so it cannot ask for a password. Log in beforehand, as with ssh-add, \
            and give docker no -t.";
    }
    excerpt
}
