//! Windows.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use tokio::signal::windows;

use super::family::{Family, Force};

/// The user's profile folder is already private.
pub fn private_options() -> OpenOptions {
    OpenOptions::new()
}

/// A lock would keep readers out too, so the file is opened without sharing it for writing.
pub fn open_as_only_writer(options: &mut OpenOptions, path: &Path) -> Result<File, TryLockError> {
    const SHARE_READ_AND_DELETE: u32 = 0x1 | 0x4;
    const SHARING_VIOLATION: i32 = 32;
    let opened = options
        .read(true)
        .write(true)
        .share_mode(SHARE_READ_AND_DELETE)
        .open(path);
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

pub fn detach(command: &mut tokio::process::Command) {
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
    const CREATE_NO_WINDOW: u32 = 0x0800_0000;
    command.creation_flags(CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW);
}

pub fn is_alive(family: &Family) -> bool {
    let leader = family.leader;
    let listing = Command::new("tasklist")
        .args(["/NH", "/FO", "CSV", "/FI", &format!("PID eq {leader}")])
        .output();
    listing.is_ok_and(|listing| {
        String::from_utf8_lossy(&listing.stdout).contains(&format!("\"{leader}\""))
    })
}

pub fn end(family: &Family, force: Force) {
    let _ = Command::new("taskkill")
        .args(["/T", "/PID", &family.leader.to_string()])
        .args((force == Force::Kill).then_some("/F"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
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
