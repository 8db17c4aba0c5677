//! Reading standard input when it is not a terminal. Each read is on an ordinary thread, so that one which
//! is blocked does not hold up the exit.

use std::io::{self, BufRead, Read};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc;

use crate::platform::files::{self, Text};
use crate::protocol::{MAX_ATTACHMENT, Reporter};

const NAME: &str = "standard input";

/// All of it. A wait is said, since a pipe that nobody closes looks like a hang.
pub async fn bytes(reporter: &Reporter) -> Result<Vec<u8>> {
    const PATIENCE: Duration = Duration::from_secs(3);
    let mut reading =
        tokio::task::spawn_blocking(|| files::read_bounded(io::stdin(), MAX_ATTACHMENT, NAME));
    if let Ok(outcome) = tokio::time::timeout(PATIENCE, &mut reading).await {
        return outcome?;
    }
    reporter
        .warn("Waiting for standard input to end. If there is none to give, run with </dev/null.");
    reading.await?
}

/// Its lines. The next is read only when one has been taken.
pub fn lines() -> mpsc::Receiver<Result<Text>> {
    let (lines, receiver) = mpsc::channel(1);
    std::thread::spawn(move || {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(io::stdin());
        let mut input = io::BufReader::new(decoded);
        while let Some(line) = read_line(&mut input).transpose() {
            let is_fatal = line.is_err();
            if lines.blocking_send(line).is_err() || is_fatal {
                break;
            }
        }
    });
    receiver
}

fn read_line(input: &mut impl BufRead) -> Result<Option<Text>> {
    let mut line = Vec::new();
    let mut bounded = input.take(MAX_ATTACHMENT as u64 + 1);
    let read = bounded.read_until(b'\n', &mut line);
    match read.context("cannot read standard input")? {
        0 => Ok(None),
        length if length > MAX_ATTACHMENT => {
            bail!("a line of standard input is longer than the limit of 8 MiB")
        }
        _ => files::decode(&line, "a line of standard input").map(Some),
    }
}
