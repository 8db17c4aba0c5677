//! What an operation works with, and what it works on.

use std::sync::Arc;

use super::estimate::TokenEstimate;
use super::offer::ToolOffer;
use super::system::{self, Preamble};
use crate::config::Config;
use crate::conversation::Conversation;
use crate::llm::Model;
use crate::mcp::{Catalog, Hub};
use crate::protocol::{Reporter, ToolCall};
use crate::tools::{Caller, Gate, Toolset};

/// What the host lends for one operation. Any of it may be another by the next.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub config: &'a Config,
    pub hub: &'a Hub,
    pub reporter: &'a Reporter,
    /// A reply with a call for which this holds ends the turn as cancelled, before any of its calls is made.
    pub stop_at: Option<&'a dyn Fn(&ToolCall) -> bool>,
}

/// All that belongs to one conversation, and is made anew with the next.
pub struct ConversationState {
    pub conversation: Conversation,
    pub estimate: TokenEstimate,
    /// Whether the user has been told that the model searches for its tools.
    pub has_announced_search: bool,
    /// Whether a summary has failed in this turn, so that each step does not pay for another try.
    pub has_summary_failed: bool,
    offer: ToolOffer,
}

impl<'a> Setup<'a> {
    /// What decides on the model's calls.
    pub fn gate(&self) -> Gate<'a> {
        Gate {
            config: self.config,
            reporter: self.reporter,
            caller: Caller::Model,
        }
    }

    /// The tools that can be called while `catalog` holds.
    pub(super) fn toolset(&self, catalog: Arc<Catalog>, model: Option<&Model>) -> Toolset {
        Toolset::new(
            catalog,
            self.config,
            model.and_then(|model| model.profile().window),
        )
    }
}

impl ConversationState {
    pub fn new(conversation: Conversation) -> Self {
        Self {
            conversation,
            estimate: TokenEstimate::default(),
            has_announced_search: false,
            has_summary_failed: false,
            offer: ToolOffer::default(),
        }
    }

    /// The system prompt and the tools of the next request.
    pub fn preamble(
        &mut self,
        template: &str,
        tools: &Toolset,
        model: Option<&Model>,
        config: &Config,
    ) -> Preamble {
        let profile = model.map(Model::profile).unwrap_or_default();
        let offered = self
            .offer
            .choose(tools, self.conversation.history(), &profile, config);
        Preamble {
            system: system::prompt(template, &tools.catalog, &offered, &profile, config),
            tools: offered.tools,
            is_searching: offered.is_searching,
        }
    }
}
