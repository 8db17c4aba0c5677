//! The terminal's modes and keys, on Linux, macOS and the BSDs.

use std::fs::File;
use std::io::ErrorKind::{Interrupted, WouldBlock};
use std::io::{self, Read};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{
    self, InputModes, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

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
        let open = |path| rustix::fs::open(path, flags, Mode::empty());
        let device = open(name.as_c_str()).or_else(|_| open(c"/dev/tty")).ok()?;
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

    /// A background job that changed the modes, or read, would be stopped.
    pub fn is_ours(&self) -> bool {
        let foreground = termios::tcgetpgrp(&self.device).ok();
        foreground.is_none_or(|group| group == getpgrp())
    }

    fn set(&self, modes: &Termios) {
        if self.is_ours() {
            let _ = termios::tcsetattr(&self.device, OptionalActions::Now, modes);
        }
    }

    /// The keys that have been pressed, without waiting. From now on they are neither echoed nor held for Enter.
    pub fn take_keys(&self) -> Vec<u8> {
        // A shell that has had the terminal meanwhile has changed its modes.
        let mut modes = self.original.clone();
        modes.local_modes -= LocalModes::ECHO | LocalModes::ICANON;
        // Ctrl-C must not throw away what was typed just before it.
        modes.local_modes.insert(LocalModes::NOFLSH);
        modes.input_modes.remove(InputModes::ICRNL);
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        self.set(&modes);
        let mut keys = Vec::new();
        if self.is_ours() {
            // The read ends in `WouldBlock`, with all that was there.
            let _ = (&self.device).read_to_end(&mut keys);
        }
        keys
    }

    /// Makes the line editor's reads end after `patience` with no key, until its line ends. Returns whether that can be done.
    pub fn wait_for_keys_at_most(&self, patience: Duration) -> bool {
        let Ok(mut modes) = termios::tcgetattr(&self.device) else {
            return false;
        };
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = (patience.as_millis() / 100) as u8;
        self.set(&modes);
        true
    }

    /// How much input waits that the line editor has not read.
    pub fn unread_bytes(&self) -> u64 {
        rustix::io::ioctl_fionread(&self.device).unwrap_or(0)
    }

    /// Stops the process as Ctrl-Z does, and returns once it is in the foreground again, with the same modes.
    pub async fn suspend(&self) {
        /// With no shell to go back to, the system ignores the signal.
        const IGNORED_AFTER: Duration = Duration::from_secs(1);
        let continued = signal(SignalKind::from_raw(Signal::CONT.as_raw()));
        let (Ok(modes), Ok(mut continued)) = (termios::tcgetattr(&self.device), continued) else {
            return;
        };
        self.restore();
        let _ = kill_current_process_group(Signal::TSTP);
        // Another thread takes the signal, so this one would otherwise run on for a moment.
        let _ = timeout(IGNORED_AFTER, continued.recv()).await;
        while !self.is_ours() {
            sleep(POLL_INTERVAL).await;
        }
        self.set(&modes);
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
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => {
                    sleep(POLL_INTERVAL).await;
                }
                Err(_) => return None,
            }
        }
        Some(String::from_utf8_lossy(&line).trim().to_owned())
    }
}
