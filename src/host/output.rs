//! What the servers print while something is being done, for an author who needs to see it.

use std::sync::Arc;
use std::time::Duration;

use super::Host;
use crate::mcp::{Server, Wire};
use crate::text::shorten;

/// A server's last words may reach its stderr a moment after its reply.
const STDERR_DELAY: Duration = Duration::from_millis(60);
const MAX_LINES: usize = 40;

/// The servers, each with how much it had printed at the start.
pub struct OutputWatch(Vec<OutputMark>);

struct OutputMark {
    wire: Arc<Wire>,
    stderr_lines: usize,
    stray_lines: usize,
}

impl Host {
    /// Why an official client would have refused frames, since this was last asked. Only a strict host finds any.
    pub fn take_refused_frames(&self) -> Option<String> {
        const MOST: usize = 10;
        let of_server = |server: Arc<Server>| {
            let refusals = server.wire.take_refused_frames().into_iter();
            refusals.map(move |refusal| format!("Server {}: {}", server.name(), refusal.words))
        };
        let mut lines: Vec<String> = self.hub.servers().into_iter().flat_map(of_server).collect();
        if lines.len() > MOST {
            let more = lines.drain(MOST..).len();
            lines.push(format!("There are {more} more."));
        }
        (!lines.is_empty()).then(|| lines.join("\n"))
    }
}

impl OutputWatch {
    /// One that takes in all that the servers have printed so far.
    pub fn from_start(host: &Host) -> Self {
        let from_start = |mark| OutputMark {
            stderr_lines: 0,
            stray_lines: 0,
            ..mark
        };
        Self(Self::begin(host).0.into_iter().map(from_start).collect())
    }

    pub fn begin(host: &Host) -> Self {
        let mark = |server: Arc<Server>| OutputMark {
            wire: server.wire.clone(),
            stderr_lines: server.wire.stderr.count(),
            stray_lines: server.wire.stray.count(),
        };
        Self(host.hub.servers().into_iter().map(mark).collect())
    }

    /// A sentence for each server that has printed something other than JSON-RPC on stdout.
    pub fn stray_output(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|mark| {
            let first = mark.wire.stray.since(mark.stray_lines).into_iter().next()?;
            let (server, first) = (&mark.wire.server, shorten(&first, 200));
            Some(format!(
                "{server} printed \"{first}\" on stdout, which breaks other hosts. Print to stderr."
            ))
        })
    }

    /// What the servers have written to stderr, as lines to follow a message.
    pub async fn stderr(&self) -> String {
        tokio::time::sleep(STDERR_DELAY).await;
        let mut text = String::new();
        for mark in &self.0 {
            let lines = mark.wire.stderr.since(mark.stderr_lines);
            for line in &lines[lines.len().saturating_sub(MAX_LINES)..] {
                text += &format!("\n{} | {line}", mark.wire.server);
            }
        }
        text
    }
}
