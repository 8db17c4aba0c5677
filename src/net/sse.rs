//! Server-sent events with a bound on each, for model replies and the HTTP+SSE transport alike.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use sse_stream::{Sse, SseStream};
use tokio_util::bytes::Bytes;

use crate::net;
use crate::platform::clock;
use crate::platform::files::MIB;

pub const MAX_EVENT: usize = 16 * MIB;

/// An event over the bound is an error of the kind `FileTooLarge`.
pub fn events(body: impl Stream<Item = io::Result<Bytes>>) -> impl Stream<Item = io::Result<Sse>> {
    let unfinished = Arc::new(AtomicUsize::new(0));
    let counter = unfinished.clone();
    let bounded = body.map(move |chunk| -> io::Result<Bytes> {
        let chunk = chunk?;
        if counter.fetch_add(chunk.len(), Relaxed) > MAX_EVENT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(chunk)
    });
    // The parser drops a last event that has no blank line after it.
    let terminated = bounded.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    SseStream::from_bytes_stream(terminated).map(move |event| {
        unfinished.store(0, Relaxed);
        event.map_err(|error| match error {
            sse_stream::Error::Body(cause) => cause
                .downcast()
                .map_or_else(io::Error::other, |cause| *cause),
            other => io::Error::new(io::ErrorKind::InvalidData, other.to_string()),
        })
    })
}

pub fn body(response: reqwest::Response) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
    response.bytes_stream().map(|chunk| {
        chunk.map_err(|error| {
            let kind = if error.is_timeout() {
                io::ErrorKind::TimedOut
            } else {
                io::ErrorKind::Other
            };
            io::Error::new(kind, net::root_cause(&error.without_url()))
        })
    })
}

/// As [`body`]. A wait of `limit` for the next bytes is an error of the kind `TimedOut`.
pub fn body_until_stalled(
    response: reqwest::Response,
    limit: Duration,
) -> impl Stream<Item = io::Result<Bytes>> + Send + use<> {
    stream::try_unfold(body(response).boxed(), move |mut chunks| async move {
        let next = clock::timeout(limit, chunks.next()).await;
        let next = next.ok_or(io::ErrorKind::TimedOut)?;
        Ok(next.transpose()?.map(|chunk| (chunk, chunks)))
    })
    .fuse()
}
