//! Linux, macOS and the BSDs.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};
use tokio::signal::unix::{SignalKind, signal};

use super::family::{Family, Force};

pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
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
    !is_set("SSH_CONNECTION")
        && (cfg!(target_os = "macos")
            || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"]
                .into_iter()
                .any(is_set))
}

/// Keeps the terminal's Ctrl-C from the child, and lets its descendants be signalled together.
pub fn detach(command: &mut tokio::process::Command) {
    command.process_group(0);
}

pub fn is_alive(family: &Family) -> bool {
    pid(family.leader).is_some_and(|group| test_kill_process_group(group).is_ok())
        || strays(family).next().is_some()
}

pub fn end(family: &Family, force: Force) {
    let signal = if force == Force::Kill {
        Signal::KILL
    } else {
        Signal::TERM
    };
    let group = pid(family.leader);
    if let Some(group) = group {
        let _ = kill_process_group(group, signal);
    }
    for stray in strays(family).filter(|stray| rustix::process::getpgid(Some(*stray)).ok() != group)
    {
        let _ = kill_process(stray, signal);
    }
}

fn pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok().filter(|number| *number > 1)?)
}

/// Descendants that left the process group still carry the family's tag in their environment.
/// Only Linux shows it.
fn strays(family: &Family) -> impl Iterator<Item = Pid> {
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| {
            let process = pid(entry.file_name().to_str()?.parse().ok()?)?;
            let environment = std::fs::read(entry.path().join("environ")).ok()?;
            let tag = format!("{}={}", Family::TAG_VARIABLE, family.tag);
            environment
                .split(|byte| *byte == 0)
                .any(|variable| variable == tag.as_bytes())
                .then_some(process)
        })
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
    let (mut terminate, mut hangup) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => 143,
            _ = hangup.recv() => 129,
        }
    })
}

/// The terminal that stderr goes to. Questions are read from it, because stdin may be a pipe.
pub struct Terminal {
    device: File,
    original: Termios,
}

impl Terminal {
    pub fn open() -> Option<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let name = termios::ttyname(io::stderr(), Vec::new()).ok()?;
        // After `su` the device belongs to another user, and only /dev/tty opens.
        let device = [name.as_c_str(), c"/dev/tty"]
            .into_iter()
            .find_map(|path| rustix::fs::open(path, flags, Mode::empty()).ok())?;
        Some(Self {
            original: termios::tcgetattr(&device).ok()?,
            device: device.into(),
        })
    }

    /// Keys echoed during a turn would push the repainted lines out of place.
    pub fn mute_echo(&self) {
        let mut muted = self.original.clone();
        muted.local_modes.remove(LocalModes::ECHO);
        self.set(&muted);
    }

    pub fn restore(&self) {
        self.set(&self.original);
    }

    /// A background job that changed the modes would be stopped.
    fn set(&self, modes: &Termios) {
        if termios::tcgetpgrp(&self.device)
            .ok()
            .is_none_or(|group| group == rustix::process::getpgrp())
        {
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, modes);
        }
    }

    pub fn discard_typed_ahead(&self) {
        let _ = termios::tcflush(&self.device, QueueSelector::IFlush);
    }

    /// `None` at end of input. It polls, so that dropping the future leaves no reader behind: macOS cannot
    /// wait on a terminal with kqueue.
    pub async fn read_line(&self) -> Option<String> {
        let mut line = Vec::new();
        let mut buffer = [0; 4096];
        while line.last() != Some(&b'\n') {
            match (&self.device).read(&mut buffer) {
                Ok(0) => return None,
                Ok(length) => line.extend_from_slice(&buffer[..length]),
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted
                    ) =>
                {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Err(_) => return None,
            }
        }
        Some(String::from_utf8_lossy(&line).trim().to_owned())
    }
}
