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

impl OutputWatch {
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
