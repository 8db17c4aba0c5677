//! What fills the window.

use anyhow::Result;

use super::Session;
use super::estimate::{message_tokens, text_tokens, tool_tokens};
use crate::protocol::{Part, Role};

impl Session {
    /// The tokens of the next request, unless its front is yet to be written.
    pub fn tokens(&self) -> Option<usize> {
        let (history, mut estimate) = (self.conversation.history(), self.estimate.borrow_mut());
        let briefing = history.briefing()?;
        let guess = estimate.guess(&briefing.system, &briefing.tools, &history.for_model());
        Some(estimate.correct(guess, self.model.as_ref()?.label()))
    }

    /// The guessed tokens of each kind of thing in the next request, in the order in which they stand.
    pub fn breakdown(&self) -> Result<Vec<(String, usize)>> {
        let mut sums: Vec<(String, usize)> = Vec::new();
        let mut add = |kind: &str, tokens| match sums.iter_mut().find(|(known, _)| known == kind) {
            Some((_, sum)) => *sum += tokens,
            None => sums.push((kind.into(), tokens)),
        };
        let tools = self.tools();
        let briefing = self.next_briefing()?;
        add("System prompt", text_tokens(&briefing.system));
        for spec in briefing.tools.iter() {
            let tool = tools.catalog.offered_as(&spec.name);
            let owner = tool.map_or("hobnob", |tool| tool.server.name());
            add(&format!("Tools of {owner}"), tool_tokens(spec));
        }
        for message in self.conversation.history().for_model() {
            let tokens = message_tokens(&message);
            match (message.role, &message.parts[..]) {
                (Role::Tool, _) => add("Results", tokens),
                (Role::User, [Part::Text(typed), _, ..]) => {
                    add("Messages", text_tokens(typed));
                    add("Attachments", tokens - text_tokens(typed));
                }
                _ => add("Messages", tokens),
            }
        }
        Ok(sums)
    }
}
