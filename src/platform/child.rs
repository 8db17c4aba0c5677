//! Starting programs that must not outlive us.

use std::io;
use std::process::{ExitStatus, Stdio};

use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;

use super::Supervisor;

/// Dropping it stops the program and its descendants.
pub struct Child(watch::Receiver<Option<ExitStatus>>);

/// Takes a program's exit status to its [`Child`], and closes when that is dropped.
pub type ExitReport = watch::Sender<Option<ExitStatus>>;
pub type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

impl Supervisor {
    pub fn spawn(
        &self,
        mut command: Command,
    ) -> io::Result<(Child, ChildStdin, ChildStdout, ChildStderr)> {
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let (report, status) = watch::channel(None);
        let (Some(stdin), Some(stdout), Some(stderr)) = self.start(command, report)? else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        Ok((Child(status), stdin, stdout, stderr))
    }
}

impl Child {
    pub fn has_exited(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn exited(&self) -> impl Future<Output = Option<ExitStatus>> + Send + use<> {
        let mut status = self.0.clone();
        async move { *status.wait_for(Option::is_some).await.ok()? }
    }
}
