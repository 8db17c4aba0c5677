//! The last lines of a child's output, in bounded memory however much it prints.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::JoinHandle;

use super::shorten;

const MAX_LINES: usize = 500;
const MAX_LINE: usize = 8_000;

#[derive(Clone, Default)]
pub struct Tail(Arc<Mutex<Lines>>);

#[derive(Default)]
struct Lines {
    finished: VecDeque<String>,
    /// A progress bar never finishes its line.
    unfinished: Vec<u8>,
    /// Of all the lines that were ever finished.
    count: usize,
}

impl Lines {
    fn push(&mut self, line: &str) {
        if self.finished.len() == MAX_LINES {
            self.finished.pop_front();
        }
        self.count += 1;
        self.finished.push_back(shorten(line, MAX_LINE).into());
    }

    fn last(&self, count: usize) -> Vec<String> {
        let mut lines: Vec<Cow<str>> = self.finished.iter().map(Cow::from).collect();
        if !self.unfinished.is_empty() {
            lines.push(String::from_utf8_lossy(&self.unfinished));
        }
        let earlier = lines.len().saturating_sub(count);
        lines.drain(earlier..).map(String::from).collect()
    }

    fn absorb(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let room = (MAX_LINE + 1).saturating_sub(self.unfinished.len());
            self.unfinished
                .extend_from_slice(&piece[..piece.len().min(room)]);
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                let line = std::mem::take(&mut self.unfinished);
                if !line.trim_ascii().is_empty() {
                    self.push(String::from_utf8_lossy(&line).trim_end());
                }
            }
        }
    }
}

impl Tail {
    pub fn push(&self, line: &str) {
        self.0.lock().push(line);
    }

    /// Drains `pipe` in the background, so that the child never blocks on it.
    pub fn follow(&self, mut pipe: impl AsyncRead + Send + Unpin + 'static) -> JoinHandle<()> {
        let tail = self.clone();
        tokio::spawn(async move {
            let mut buffer = Vec::with_capacity(16 * 1024);
            while let Ok(1..) = pipe.read_buf(&mut buffer).await {
                tail.0.lock().absorb(&buffer);
                buffer.clear();
            }
            tail.0.lock().absorb(b"\n");
        })
    }

    pub fn last(&self, count: usize) -> Vec<String> {
        self.0.lock().last(count)
    }

    /// How many lines there have been, for [`Self::since`].
    pub fn count(&self) -> usize {
        self.0.lock().count
    }

    /// The lines that are still kept of those after the first `count`.
    pub fn since(&self, count: usize) -> Vec<String> {
        let lines = self.0.lock();
        lines.last(lines.count - count + usize::from(!lines.unfinished.is_empty()))
    }

    pub fn clear(&self) {
        let mut lines = self.0.lock();
        lines.finished.clear();
        lines.unfinished.clear();
    }
}
