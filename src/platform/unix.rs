//! Linux, macOS and the BSDs.

use std::fs::{DirBuilder, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::process::{Pid, Signal, kill_process, kill_process_group, test_kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

use super::family::{Family, Force};

pub fn private_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Opens a file that others may read meanwhile, but that no other hobnob can open in this way.
pub fn open_as_only_writer(options: &mut OpenOptions, path: &Path) -> Result<File, TryLockError> {
    let file = options
        .read(true)
        .write(true)
        .open(path)
        .map_err(TryLockError::Error)?;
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
