//! Linux, macOS and the BSDs.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, Signal, getpgrp, getpid, getsid, kill_process, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

pub use super::watcher::Supervisor;

/// The watcher gives them their time after we have gone.
pub const WAIT_FOR_CHILDREN: Option<Duration> = None;

pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Opens a file that others may read meanwhile, but that no other hobnob can open in this way.
pub fn open_as_only_writer(options: &mut OpenOptions, path: &Path) -> Result<File, TryLockError> {
    options.read(true).write(true);
    let file = options.open(path).map_err(TryLockError::Error)?;
    file.try_lock()?;
    Ok(file)
}

pub fn make_private(path: &Path) -> io::Result<()> {
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o600))
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes a new file's name as durable as its content.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Whether opening a URL would show it to this user, rather than start a text browser or nothing.
pub fn has_desktop(is_set: impl Fn(&str) -> bool) -> bool {
    let signs = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"];
    !is_set("SSH_CONNECTION") && (cfg!(target_os = "macos") || signs.into_iter().any(is_set))
}

/// Keeps the terminal's Ctrl-C from the child, and lets its descendants be signalled together.
pub fn detach(command: &mut tokio::process::Command) {
    command.process_group(0);
}

/// The command that has the user's own `shell` run a line. Without one it is bash, which models write for, or sh.
pub fn shell_command(shell: Option<&str>, line: &str) -> tokio::process::Command {
    let usual = || which::which("bash").unwrap_or("/bin/sh".into());
    let mut command = tokio::process::Command::new(shell.map_or_else(usual, Into::into));
    command.args(["-c", line]);
    command
}

/// Copies the owner, and the extended attributes, among which is an access list. Some of them only root can set.
pub fn copy_attributes(from: &File, to: &impl AsFd) {
    if let Ok(old) = from.metadata() {
        let _ = fchown(to, None, Some(old.gid()));
        let _ = fchown(to, Some(old.uid()), None);
    }
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};
        const MAX_SIZE: usize = 64 * 1024;
        let [mut names, mut value] = [(); 2].map(|()| vec![0_u8; MAX_SIZE]);
        let length = flistxattr(from, &mut names[..]).unwrap_or(0);
        for name in names[..length].split(|byte| *byte == 0) {
            if let Ok(length) = fgetxattr(from, name, &mut value[..]) {
                let _ = fsetxattr(to, name, &value[..length], XattrFlags::empty());
            }
        }
    }
}

/// The limit on time ends a process whose parent was killed. A crash leaves no core file.
pub fn limit_own_resources(bytes: u64, seconds: u64) {
    for (resource, limit) in [
        (Resource::Data, bytes),
        (Resource::Cpu, seconds),
        (Resource::Core, 0),
    ] {
        let (current, maximum) = (Some(limit), Some(limit));
        let _ = setrlimit(resource, Rlimit { current, maximum });
    }
}

pub struct Interrupts(tokio::signal::unix::Signal);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        signal(SignalKind::interrupt()).map(Self)
    }

    pub async fn next(&mut self) {
        self.0.recv().await;
    }
}

/// Listens from now on, and resolves to the exit status that the signal calls for.
pub fn termination() -> io::Result<impl Future<Output = i32>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => 143,
            _ = hangup.recv() => 129,
        }
    })
}

/// Ctrl-Z. While this exists, and after, only [`Self::stop`] stops the process.
pub struct Suspensions(tokio::signal::unix::Signal);

impl Suspensions {
    pub fn listen() -> io::Result<Self> {
        signal(SignalKind::from_raw(Signal::TSTP.as_raw())).map(Self)
    }

    /// Waits for one that a shell could undo. In the group that leads its session, there is no shell.
    pub async fn next(&mut self) {
        while self.0.recv().await.is_some()
            && getsid(None).is_ok_and(|session| session == getpgrp())
        {}
    }

    /// Returns once the process is continued.
    pub fn stop(&self) {
        let _ = kill_process(getpid(), Signal::STOP);
    }
}

/// The signals that are meant for a program which this one stands in front of.
pub struct PassedSignals(Vec<(rustix::process::Signal, tokio::signal::unix::Signal)>);

impl PassedSignals {
    pub fn listen() -> io::Result<Self> {
        use rustix::process::Signal;
        let kinds = [
            Signal::TERM,
            Signal::INT,
            Signal::HUP,
            Signal::QUIT,
            Signal::USR1,
            Signal::USR2,
        ];
        let listen = |kind: Signal| Ok((kind, signal(SignalKind::from_raw(kind.as_raw()))?));
        kinds
            .into_iter()
            .map(listen)
            .collect::<io::Result<_>>()
            .map(Self)
    }

    pub async fn next(&mut self) -> Option<rustix::process::Signal> {
        let waits = self
            .0
            .iter_mut()
            .map(|(kind, signals)| Box::pin(async { signals.recv().await.map(|()| *kind) }));
        futures::future::select_all(waits).await.0
    }

    /// Returns the child's status, which is 128 and the signal's number if one ended it.
    pub async fn pass_until_exit(&mut self, mut child: std::process::Child) -> io::Result<i32> {
        use std::os::unix::process::ExitStatusExt;
        let mut exits = signal(SignalKind::child())?;
        loop {
            // The child is reaped only here, so its id is still its own when a signal is sent.
            if let Some(status) = child.try_wait()? {
                return Ok(status
                    .code()
                    .unwrap_or(128 + status.signal().unwrap_or_default()));
            }
            tokio::select! {
                _ = exits.recv() => {}
                Some(kind) = self.next() => {
                    rustix::process::kill_process(rustix::process::Pid::from_child(&child), kind)?;
                }
            }
        }
    }
}
