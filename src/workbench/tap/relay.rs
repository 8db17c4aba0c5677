//! Copying bytes from one side of a tap to the other, with a copy for the record.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

const CHUNK_BYTES: usize = 64 * 1024;
/// A record that has fallen this far behind is given up.
const MAX_UNRECORDED_CHUNKS: usize = 16_384;
/// A server's child may hold its output open after it has exited. After this much silence, nothing more is waited for.
const SILENCE: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Direction {
    ToServer,
    ToHost,
}

/// Bytes, as they were read.
pub type Chunk = (Direction, Vec<u8>);

/// Where the copies go. They end at the first that does not fit, so that the record has no hole.
#[derive(Clone)]
pub struct Copies(Arc<Mutex<Option<SyncSender<Chunk>>>>);

pub fn channel() -> (Copies, Receiver<Chunk>) {
    let (sender, receiver) = mpsc::sync_channel(MAX_UNRECORDED_CHUNKS);
    (Copies(Arc::new(Mutex::new(Some(sender)))), receiver)
}

impl Copies {
    fn send(&self, chunk: Chunk) {
        let mut sender = self.0.lock();
        if let Some(Err(error)) = sender.as_ref().map(|sender| sender.try_send(chunk)) {
            *sender = None;
            if let mpsc::TrySendError::Full(_) = error {
                super::scribe::complain("The recording has fallen too far behind, and ends here.");
            }
        }
    }

    pub fn end(&self) {
        *self.0.lock() = None;
    }
}

/// A thread that copies until either side closes. It then drops both, which ends the server's input.
pub struct Relay {
    /// How often a read has begun or ended, which is odd while it waits for input.
    turns: Arc<AtomicUsize>,
    ended: oneshot::Receiver<()>,
}

impl Relay {
    pub fn start(
        direction: Direction,
        mut from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        copies: Copies,
    ) -> Self {
        let (end, ended) = oneshot::channel();
        let relay = Self {
            turns: Arc::default(),
            ended,
        };
        let turns = relay.turns.clone();
        std::thread::spawn(move || {
            let _end = end;
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                turns.fetch_add(1, Relaxed);
                let read = patiently(|| from.read(&mut buffer));
                turns.fetch_add(1, Relaxed);
                let bytes = match read {
                    Ok(0) | Err(_) => return,
                    Ok(length) => &buffer[..length],
                };
                // The copy goes first, or a reply could be recorded before its request.
                copies.send((direction, bytes.into()));
                if pass_on(bytes, &mut to).is_err() {
                    return;
                }
            }
        });
        relay
    }

    /// Waits until all that has been sent is passed on.
    pub async fn finish(mut self) {
        loop {
            let before = self.turns.load(Relaxed);
            let has_ended = tokio::time::timeout(SILENCE, &mut self.ended).await.is_ok();
            if has_ended || (before % 2 == 1 && self.turns.load(Relaxed) == before) {
                return;
            }
        }
    }
}

fn pass_on(mut bytes: &[u8], to: &mut impl Write) -> io::Result<()> {
    while !bytes.is_empty() {
        match patiently(|| to.write(bytes))? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => bytes = &bytes[written..],
        }
    }
    patiently(|| to.flush())
}

/// Some hosts hand over pipes that do not block.
fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match attempt() {
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(Duration::from_millis(1))
            }
            outcome => return outcome,
        }
    }
}
