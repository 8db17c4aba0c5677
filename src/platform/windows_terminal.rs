//! The console's modes and keys, on Windows.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers};

/// The console. Its keys are read as events, which it does not echo by itself.
#[derive(Default)]
pub struct Terminal {
    is_muted: AtomicBool,
}

impl Terminal {
    pub fn open() -> Option<Self> {
        io::stderr().is_terminal().then(|| {
            crossterm::ansi_support::supports_ansi();
            Self::default()
        })
    }

    pub fn mute_echo(&self) {
        self.is_muted.store(true, Relaxed);
    }

    pub fn restore(&self) {
        self.is_muted.store(false, Relaxed);
        let _ = crossterm::terminal::disable_raw_mode();
    }

    /// The keys that have been pressed, as the bytes that a Unix terminal would send for them.
    pub fn take_keys(&self) -> Vec<u8> {
        let mut keys = String::new();
        while event::poll(Duration::ZERO).unwrap_or(false) {
            let Ok(event) = event::read() else { break };
            keys.extend(event.as_key_press_event().and_then(as_on_unix));
        }
        keys.into_bytes()
    }

    /// The console's reads always wait. The later lines of a paste then reach the turn as steering.
    pub fn wait_for_keys_at_most(&self, _: Duration) -> bool {
        false
    }

    pub fn is_ours(&self) -> bool {
        true
    }

    /// The console counts events, of which many are not keys.
    pub fn unread_bytes(&self) -> u64 {
        0
    }

    /// Windows has no job control.
    pub async fn suspend(&self) {}

    pub fn discard_typed_ahead(&self) {
        self.take_keys();
    }

    pub async fn read_line(&self) -> Option<String> {
        let mut line = String::new();
        loop {
            if !event::poll(Duration::ZERO).ok()? {
                tokio::time::sleep(Duration::from_millis(20)).await;
                continue;
            }
            let Some(key) = event::read().ok()?.as_key_press_event() else {
                continue;
            };
            let echo = match key.code {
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

fn as_on_unix(key: KeyEvent) -> Option<String> {
    // AltGr reports both, with the character that it types.
    let [has_control, has_alt] =
        [KeyModifiers::CONTROL, KeyModifiers::ALT].map(|one| key.modifiers.contains(one));
    Some(match key.code {
        KeyCode::Char(c) if has_control && !has_alt && c.is_ascii() => {
            char::from(c as u8 & 0x1f).into()
        }
        KeyCode::Char(c) if has_alt && !has_control => format!("\x1b{c}"),
        KeyCode::Char(c) => c.into(),
        KeyCode::Enter if key.modifiers.is_empty() => "\r".into(),
        KeyCode::Enter => "\x1b\r".into(),
        KeyCode::Left if has_control => "\x1bb".into(),
        KeyCode::Right if has_control => "\x1bf".into(),
        KeyCode::Backspace => "\x7f".into(),
        KeyCode::Tab => "\t".into(),
        KeyCode::Esc => "\x1b".into(),
        KeyCode::Up => "\x1b[A".into(),
        KeyCode::Down => "\x1b[B".into(),
        KeyCode::Right => "\x1b[C".into(),
        KeyCode::Left => "\x1b[D".into(),
        KeyCode::Home => "\x1b[H".into(),
        KeyCode::End => "\x1b[F".into(),
        KeyCode::Delete => "\x1b[3~".into(),
        _ => return None,
    })
}
