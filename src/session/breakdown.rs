//! What fills the window, for `/context`.

use std::sync::Arc;

use super::estimate::{message_tokens, text_tokens, tool_tokens};
use super::system::Preamble;
use crate::mcp::Catalog;
use crate::protocol::{Message, Part, Role};

/// The guessed tokens of each kind of thing in a request, in the order in which they stand.
#[derive(Default)]
pub struct Breakdown(pub Vec<(String, usize)>);

impl Breakdown {
    pub(super) fn of(preamble: &Preamble, catalog: &Catalog, messages: &[Arc<Message>]) -> Self {
        let mut breakdown = Self::default();
        breakdown.add("System prompt", text_tokens(&preamble.system));
        for tool in preamble.tools.iter() {
            let owner = catalog
                .offered_as(&tool.name)
                .map_or("hobnob", |tool| tool.server.name());
            breakdown.add(&format!("Tools of {owner}"), tool_tokens(tool));
        }
        for message in messages {
            let tokens = message_tokens(message);
            match (message.role, &message.parts[..]) {
                (Role::Tool, _) => breakdown.add("Results", tokens),
                (Role::User, [Part::Text(typed), _, ..]) => {
                    breakdown.add("Messages", text_tokens(typed));
                    breakdown.add("Attachments", tokens - text_tokens(typed));
                }
                _ => breakdown.add("Messages", tokens),
            }
        }
        breakdown
    }

    fn add(&mut self, kind: &str, tokens: usize) {
        match self.0.iter_mut().find(|(known, _)| known == kind) {
            Some((_, sum)) => *sum += tokens,
            None => self.0.push((kind.into(), tokens)),
        }
    }

    pub fn total(&self) -> usize {
        self.0.iter().map(|(_, tokens)| tokens).sum()
    }
}
