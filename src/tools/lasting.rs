//! The approvals that last for one conversation. Each is a digest of what it covers, so that it lapses when a
//! resume finds another tool, or a server that leads elsewhere, under the same name.

use serde_json::json;

use super::Remembered;
use super::remembered::surroundings_of;
use crate::conversation::Conversation;
use crate::mcp::{CatalogTool, Server};
use crate::text::digest;

/// What one such approval covers.
#[derive(Clone, Copy)]
pub enum Lasting<'a> {
    Tool(&'a CatalogTool),
    Server(&'a Server),
}

impl Lasting<'_> {
    fn digest(self) -> String {
        let (server, tool) = match self {
            Self::Tool(tool) => (&*tool.server, Some(Remembered::fingerprint(tool))),
            Self::Server(server) => (server, None),
        };
        let folder = server.folder().map(|folder| folder.display().to_string());
        let subject = json!([
            server.name(),
            server.spec.identity,
            folder,
            surroundings_of(server),
            tool
        ]);
        digest(subject.to_string())
    }

    pub fn holds_in(self, conversation: &Conversation) -> bool {
        let approved = conversation.approved();
        !approved.is_empty() && approved.contains(&self.digest())
    }

    pub fn give(self, conversation: &Conversation) {
        conversation.change_approved(|all| _ = all.insert(self.digest()));
    }

    /// Returns whether it had been given.
    pub fn revoke(self, conversation: &Conversation) -> bool {
        conversation.change_approved(|all| _ = all.remove(&self.digest()))
    }
}
