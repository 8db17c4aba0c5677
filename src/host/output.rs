//! What the servers print while something is being done, for an author who needs to see it.

use std::sync::Arc;
use std::time::Duration;

use crate::mcp::Server;
use crate::text::shorten;

/// A server's last words may reach its stderr a moment after its reply.
const STDERR_DELAY: Duration = Duration::from_millis(60);
const MAX_LINES: usize = 40;

/// The servers, each with how much it had printed at the start.
pub struct OutputWatch(Vec<OutputMark>);

struct OutputMark {
    server: Arc<Server>,
    stderr_lines: usize,
    stray_lines: usize,
}

impl OutputWatch {
    pub(super) fn begin(servers: Vec<Arc<Server>>) -> Self {
        let start = |server: Arc<Server>| OutputMark {
            stderr_lines: server.wire.stderr.count(),
            stray_lines: server.wire.stray.count(),
            server,
        };
        Self(servers.into_iter().map(start).collect())
    }

    /// A sentence for each server that has printed something other than JSON-RPC on stdout.
    pub fn stray_output(&self) -> Vec<String> {
        let sentence = |OutputMark {
                            server,
                            stray_lines,
                            ..
                        }: &OutputMark| {
            let first = server.wire.stray.since(*stray_lines).into_iter().next()?;
            Some(format!(
                "{} printed \"{}\" on stdout, which breaks other hosts. Print to stderr.",
                server.name(),
                shorten(&first, 200)
            ))
        };
        self.0.iter().filter_map(sentence).collect()
    }

    /// What the servers have written to stderr, as lines to follow a message.
    pub async fn stderr(&self) -> String {
        tokio::time::sleep(STDERR_DELAY).await;
        let mut text = String::new();
        for OutputMark {
            server,
            stderr_lines,
            ..
        } in &self.0
        {
            let lines = server.wire.stderr.since(*stderr_lines);
            for line in &lines[lines.len().saturating_sub(MAX_LINES)..] {
                text += &format!("\n{} | {line}", server.name());
            }
        }
        text
    }
}
