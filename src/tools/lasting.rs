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
    /// The user has been told that the server's tools could send local data out.
    ServerDespiteLocalData(&'a Server),
}

impl Lasting<'_> {
    /// By which it is listed, and taken back.
    pub fn name(self) -> String {
        match self {
            Self::Tool(tool) => format!("{}:{}", tool.server.name(), tool.definition.name),
            Self::Server(server) | Self::ServerDespiteLocalData(server) => {
                format!("{}:*", server.name())
            }
        }
    }

    fn digest(self) -> String {
        let (server, extent) = match self {
            Self::Tool(tool) => (&*tool.server, Remembered::fingerprint(tool)),
            Self::Server(server) => (server, "all".into()),
            Self::ServerDespiteLocalData(server) => (server, "all, with local data".into()),
        };
        let folder = server.folder().map(|folder| folder.display().to_string());
        let subject = json!([
            server.name(),
            server.spec.identity,
            folder,
            surroundings_of(server),
            extent
        ]);
        digest(subject.to_string())
    }

    /// One that was given in spite of local data holds without it too.
    pub fn holds_in(self, conversation: &Conversation) -> bool {
        let given = conversation.approved().get(&self.name()).cloned();
        given.is_some_and(|digest| match self {
            _ if digest == self.digest() => true,
            Self::Server(server) => digest == Self::ServerDespiteLocalData(server).digest(),
            _ => false,
        })
    }

    pub fn has_lapsed_in(self, conversation: &Conversation) -> bool {
        conversation.approved().contains_key(&self.name()) && !self.holds_in(conversation)
    }

    pub fn give(self, conversation: &Conversation) {
        conversation.change_approved(|all| _ = all.insert(self.name(), self.digest()));
    }
}
