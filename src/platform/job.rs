//! Running one command to its end, so that nothing of it is left.

use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures::future::{FusedFuture, FutureExt};
use futures::stream::{self, StreamExt};
use tokio::process::Command;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use super::Supervisor;

/// How long output may still come once the command has ended, as it does from a `tee` that is writing it.
const LAST_OUTPUT: Duration = Duration::from_millis(200);
const PIPE_SIZE: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputPipe {
    Stdout,
    Stderr,
}

/// How a command ended.
pub struct JobEnd {
    /// None if it was stopped.
    pub status: Option<ExitStatus>,
    /// Whether any of its processes were still running, and had to be ended.
    pub left_processes: bool,
}

impl Supervisor {
    /// Runs `command` with no input and no terminal, until it exits or `stop` comes. Its output goes to `take`.
    /// Dropping the future ends the command too.
    pub async fn run_job(
        &self,
        mut command: Command,
        stop: impl Future<Output = ()>,
        mut take: impl FnMut(OutputPipe, &[u8]),
    ) -> io::Result<JobEnd> {
        command.stdin(Stdio::null());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut job = self.start_job(command)?;
        let pipes = job.child.stdout().take().zip(job.child.stderr().take());
        let (stdout, stderr) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let mut chunks = stream::select(
            ReaderStream::with_capacity(stdout, PIPE_SIZE).map(|read| (OutputPipe::Stdout, read)),
            ReaderStream::with_capacity(stderr, PIPE_SIZE).map(|read| (OutputPipe::Stderr, read)),
        );
        let reading = async {
            while let Some((pipe, Ok(bytes))) = chunks.next().await {
                take(pipe, &bytes);
            }
        };
        let (mut reading, mut stop) = (pin!(reading.fuse()), pin!(stop));
        let status = loop {
            tokio::select! {
                status = job.child.inner_mut().wait() => break Some(status?),
                () = &mut stop => break None,
                () = &mut reading => {}
            }
        };
        if status.is_some() && !reading.is_terminated() {
            let _ = timeout(LAST_OUTPUT, &mut reading).await;
        }
        let left_processes = job.end().await;
        if !reading.is_terminated() {
            let _ = timeout(LAST_OUTPUT, reading).await;
        }
        Ok(JobEnd {
            status,
            left_processes,
        })
    }
}

/// `Exit status 7.`, or the signal that ended it.
pub fn describe_status(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("Exit status {code}."),
        None => format!("Ended by {status}."),
    }
}
