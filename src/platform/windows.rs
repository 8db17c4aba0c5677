//! Windows.

use std::fs::OpenOptions;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEventKind};
use tokio::signal::windows;

use super::family::{Family, Force};

/// The user's profile folder is already private.
pub fn private_options() -> OpenOptions {
    OpenOptions::new()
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

/// The console. Its keys are read as events, which it does not echo by itself.
pub struct Terminal {
    is_muted: AtomicBool,
}

impl Terminal {
    pub fn open() -> Option<Self> {
        io::stderr().is_terminal().then(|| {
            crossterm::ansi_support::supports_ansi();
            Self {
                is_muted: AtomicBool::new(false),
            }
        })
    }

    pub fn mute_echo(&self) {
        self.is_muted.store(true, Relaxed);
    }

    pub fn restore(&self) {
        self.is_muted.store(false, Relaxed);
        let _ = crossterm::terminal::disable_raw_mode();
    }

    pub fn discard_typed_ahead(&self) {
        while event::poll(Duration::ZERO).unwrap_or(false) && event::read().is_ok() {}
    }

    pub async fn read_line(&self) -> Option<String> {
        use std::io::Write;
        let mut line = String::new();
        loop {
            if !event::poll(Duration::ZERO).ok()? {
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            }
            let Event::Key(key) = event::read().ok()? else {
                continue;
            };
            let echo = match key.code {
                _ if key.kind == KeyEventKind::Release => continue,
                KeyCode::Enter => "\n".into(),
                KeyCode::Backspace if line.pop().is_some() => "\x08 \x08".into(),
                KeyCode::Char(c) => {
                    line.push(c);
                    c.to_string()
                }
                _ => continue,
            };
            if !self.is_muted.load(Relaxed) {
                let _ = io::stderr().write_all(echo.as_bytes());
            }
            if key.code == KeyCode::Enter {
                return Some(line.trim().to_owned());
            }
        }
    }
}
