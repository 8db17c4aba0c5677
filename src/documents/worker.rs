//! The process that decodes a PDF or a photo.
//!
//! A decoder may panic, loop or fill the memory on a bad file, and only a process can be stopped from that.
//! It gets the file on stdin, and writes what it makes to stdout.

use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{MAX_FILE, pdf, photo};
use crate::platform::clock::Countdown;
use crate::platform::files::{self, MIB};
use crate::platform::{self, isolated_copy};

/// The argument that makes the program run [`serve`].
pub const COMMAND: &str = "__decode";
const MAX_SECONDS: u64 = 30;
const MAX_MEMORY: usize = 2_048 * MIB;
const MAX_OUTPUT: usize = 16 * MIB;

/// Decodes one file, in as many workers as that takes.
pub(super) struct Workers<'a> {
    bytes: &'a [u8],
    time: Countdown,
}

/// What one worker wrote.
pub(super) struct WorkerOutput {
    pub output: Vec<u8>,
    /// Why it stopped early, if it did.
    pub fault: Option<String>,
}

impl<'a> Workers<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        let time = Countdown::new(Duration::from_secs(MAX_SECONDS));
        Self { bytes, time }
    }

    /// A PDF is read from the page after the first `skipped_pages`.
    pub async fn run(&mut self, skipped_pages: usize) -> Result<WorkerOutput> {
        let mut command = isolated_copy()?;
        command.args([COMMAND, &skipped_pages.to_string()]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut worker = command.stderr(Stdio::piped()).spawn()?;
        let pipes = worker.stdin.take().zip(worker.stdout.take());
        let (mut stdin, stdout) = pipes.context("the decoder has no pipes")?;
        let work = async {
            // It reads all before it writes anything. If it dies first, its status says so.
            let _ = stdin.write_all(self.bytes).await;
            drop(stdin);
            let mut output = Vec::new();
            let mut bounded = stdout.take(MAX_OUTPUT as u64 + 1);
            bounded.read_to_end(&mut output).await?;
            let limit = MAX_OUTPUT / MIB;
            ensure!(
                output.len() <= MAX_OUTPUT,
                "it holds over {limit} MiB of text."
            );
            let ended = worker.wait_with_output().await?;
            let fault = match ended.status.code() {
                Some(0) => None,
                Some(1) => Some(String::from_utf8_lossy(&ended.stderr).into()),
                _ => Some("it is damaged, or takes too much memory to decode.".into()),
            };
            Ok(WorkerOutput { output, fault })
        };
        match self.time.run(work).await {
            Some(decoded) => decoded,
            None => bail!("it takes over {MAX_SECONDS} s to decode."),
        }
    }
}

/// The worker's side. It does not return.
pub fn serve(skipped_pages: usize) -> ! {
    platform::limit_own_resources(MAX_MEMORY as u64, MAX_SECONDS + 1);
    let decode = || {
        let bytes = files::read_bounded(io::stdin(), MAX_FILE, "the file")?;
        let mut output = io::stdout().lock();
        if pdf::is_pdf(&bytes) {
            pdf::write_pages(&bytes, skipped_pages, &mut output)?;
        } else {
            output.write_all(&photo::scale_down(&bytes)?)?;
        }
        anyhow::Ok(output.flush()?)
    };
    let outcome = decode().inspect_err(|error| drop(write!(io::stderr(), "{error:#}")));
    std::process::exit(outcome.is_err().into())
}
