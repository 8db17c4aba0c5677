//! Starting programs that must not outlive us.

use std::io::{self, PipeWriter, Write};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::family::Family;
use super::watcher::{self, Order};
use super::{os, own_program};
use crate::text::random_token;

/// The host's end of the pipe to the watcher, which starts with the first child.
#[derive(Clone, Default)]
pub struct Supervisor(Arc<Mutex<Option<PipeWriter>>>);

/// Dropping it stops the program and its descendants.
pub struct Child {
    status: watch::Receiver<Option<ExitStatus>>,
    _stop: DropGuard,
}

impl Supervisor {
    pub fn spawn(
        &self,
        mut command: Command,
    ) -> io::Result<(Child, ChildStdin, ChildStdout, ChildStderr)> {
        self.start_watcher()?;
        let tag = random_token();
        os::detach(&mut command);
        command.env(Family::TAG_VARIABLE, &tag);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(leader), Some(stdin), Some(stdout), Some(stderr)) = (
            process.id(),
            process.stdin.take(),
            process.stdout.take(),
            process.stderr.take(),
        ) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let family = Family { leader, tag };
        self.send(&Order::Watch(family.clone()));

        let (report, status) = watch::channel(None);
        let dropped = CancellationToken::new();
        let child = Child {
            status,
            _stop: dropped.clone().drop_guard(),
        };
        let supervisor = self.clone();
        tokio::spawn(async move {
            dropped.run_until_cancelled(process.wait()).await;
            supervisor.send(&Order::Stop(family));
            report.send_replace(process.wait().await.ok());
        });
        Ok((child, stdin, stdout, stderr))
    }

    fn start_watcher(&self) -> io::Result<()> {
        let mut pipe = self.0.lock();
        if pipe.is_none() {
            let (orders, writer) = io::pipe()?;
            let mut command = Command::new(own_program()?);
            os::detach(&mut command);
            // An enclosing host must not take our watcher for a stray.
            command.env_remove(Family::TAG_VARIABLE);
            command
                .arg(watcher::COMMAND)
                .stdin(orders)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            *pipe = Some(writer);
        }
        Ok(())
    }

    fn send(&self, order: &Order) {
        let mut pipe = self.0.lock();
        if let (Some(pipe), Ok(line)) = (pipe.as_mut(), serde_json::to_string(order))
            && let Err(error) = pipe.write_all(format!("{line}\n").as_bytes())
        {
            tracing::warn!("the watcher is gone: {error}");
        }
    }
}

impl Child {
    pub fn has_exited(&self) -> bool {
        self.status.borrow().is_some()
    }

    pub fn exited(&self) -> impl Future<Output = Option<ExitStatus>> + Send + use<> {
        let mut status = self.status.clone();
        async move { *status.wait_for(Option::is_some).await.ok()? }
    }
}
