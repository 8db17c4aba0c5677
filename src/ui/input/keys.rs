//! Reading raw keys from the terminal, in the bursts in which they come.

use std::sync::Arc;
use std::time::Duration;

use crate::platform::Terminal;

/// The terminal is polled, so that dropping a read leaves no reader behind.
const POLL_INTERVAL: Duration = Duration::from_millis(15);
/// Keys that come closer together than this were pasted, or are one escape sequence.
const BURST: Duration = Duration::from_millis(4);

/// The keys of one terminal.
pub struct Keys {
    terminal: Arc<Terminal>,
    /// What has been read and not yet handed on.
    unread: Vec<u8>,
}

impl Keys {
    pub fn new(terminal: Arc<Terminal>) -> Self {
        Self {
            terminal,
            unread: Vec::new(),
        }
    }

    /// Takes in what has been typed, and stops the terminal from echoing what follows. Returns whether there was any.
    pub fn listen(&mut self) -> bool {
        let keys = self.terminal.take_keys();
        self.unread.extend(&keys);
        !keys.is_empty()
    }

    /// All that has been typed so far, without waiting.
    pub fn take(&mut self) -> String {
        self.listen();
        String::from_utf8_lossy(&std::mem::take(&mut self.unread)).into()
    }

    /// Waits for the next burst. Dropping the future loses no key.
    pub async fn next(&mut self) -> String {
        loop {
            let has_more = self.listen();
            if !has_more && !self.unread.is_empty() {
                return self.take();
            }
            tokio::time::sleep(if has_more { BURST } else { POLL_INTERVAL }).await;
        }
    }
}
