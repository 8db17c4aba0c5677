//! Windows.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;
use tokio::signal::windows;

use super::child::{ExitReport, Pipes};

const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
const CREATE_NO_WINDOW: u32 = 0x0800_0000;
const DETACHED: u32 = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
/// How long a child that is stopped has, to end by itself.
const GRACE: Duration = Duration::from_secs(2);
/// They are ended with us, so they need their time to save their work before we go.
pub const WAIT_FOR_CHILDREN: Option<Duration> = Some(GRACE);

/// The user's profile folder is already private.
pub fn private_options() -> OpenOptions {
    OpenOptions::new()
}

/// A lock would keep readers out too, so the file is opened without sharing it for writing.
pub fn open_as_only_writer(options: &mut OpenOptions, path: &Path) -> Result<File, TryLockError> {
    const SHARE_READ_AND_DELETE: u32 = 0x1 | 0x4;
    const SHARING_VIOLATION: i32 = 32;
    options.read(true).write(true);
    let opened = options.share_mode(SHARE_READ_AND_DELETE).open(path);
    opened.map_err(|error| match error.raw_os_error() {
        Some(SHARING_VIOLATION) => TryLockError::WouldBlock,
        _ => TryLockError::Error(error),
    })
}

pub fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

/// NTFS journals a file's name with the file.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn has_desktop(is_set: impl Fn(&str) -> bool) -> bool {
    !is_set("SSH_CONNECTION")
}

pub fn detach(command: &mut Command) {
    command.creation_flags(DETACHED);
}

/// `cmd.exe` reads its line by rules of its own, so that is not quoted for it.
pub fn shell_command(_: Option<&str>, line: &str) -> Command {
    let mut command = Command::new("cmd.exe");
    command.raw_arg(format!("/d /s /c \"{line}\""));
    command
}

/// A new file takes its owner and its access list from its folder.
pub fn copy_attributes(_: &File, _: &cap_std::fs::File) {}

/// A process cannot limit itself here.
pub fn limit_own_resources(_bytes: u64, _seconds: u64) {}

/// Puts each child in a job object. The system ends all in a job when its handle closes, however we end.
#[derive(Clone, Default)]
pub struct Supervisor {}

/// A command that is running. Dropping it ends it.
pub struct Job {
    pub child: Box<dyn ChildWrapper>,
}

impl Job {
    /// Ends all that is left of it. The system does not say whether anything was.
    pub async fn end(mut self) -> bool {
        let _ = Box::into_pin(self.child.kill()).await;
        false
    }
}

impl Supervisor {
    pub(super) fn start_job(&self, command: Command) -> io::Result<Job> {
        let mut command = CommandWrap::from(command);
        command.wrap(CreationFlags(DETACHED)).wrap(KillOnDrop);
        let child = command.wrap(JobObject).spawn()?;
        Ok(Job { child })
    }

    pub(super) fn start(&self, command: Command, report: ExitReport) -> io::Result<Pipes> {
        let mut job = self.start_job(command)?.child;
        let (stdin, stdout) = (job.stdin().take(), job.stdout().take());
        let stderr = job.stderr().take();
        tokio::spawn(async move {
            tokio::select! {
                status = job.inner_mut().wait() => drop(report.send(status.ok())),
                () = report.closed() => {}
            }
            let _ = tokio::time::timeout(GRACE, job.wait()).await;
        });
        Ok((stdin, stdout, stderr))
    }
}

pub struct Interrupts(windows::CtrlC);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        windows::ctrl_c().map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

pub fn termination() -> io::Result<impl Future<Output = i32>> {
    let mut close = windows::ctrl_close()?;
    Ok(async move {
        close.recv().await;
        143
    })
}

/// Windows has no job control.
pub struct Suspensions;

impl Suspensions {
    pub fn listen() -> io::Result<Self> {
        Ok(Self)
    }

    pub async fn next(&mut self) {
        std::future::pending().await
    }

    pub fn stop(&self) {}
}

/// Ctrl-C reaches every program of a console by itself, so it only must not end this one.
pub struct PassedSignals(Interrupts);

impl PassedSignals {
    pub fn listen() -> io::Result<Self> {
        Interrupts::listen().map(Self)
    }

    pub async fn next(&mut self) {
        self.0.next().await
    }

    pub async fn pass_until_exit(&mut self, mut child: std::process::Child) -> io::Result<i32> {
        let status = tokio::task::spawn_blocking(move || child.wait()).await??;
        Ok(status.code().unwrap_or(1))
    }
}
