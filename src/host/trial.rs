//! One question to a model, to see which tools it picks. Nothing is saved, shown or asked.

use super::Servers;
use crate::config::Config;
use crate::conversation::Conversation;
use crate::llm::Model;
use crate::protocol::{Attendance, Cancelled, Reporter, ToolCall, Usage};
use crate::session::{Agent, Input, Setup};

/// What the model did.
pub struct Rehearsal {
    /// All that it asked for, whether or not they were made.
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
    pub failure: Option<String>,
}

impl Rehearsal {
    /// The turn ends before a call for which `stop_at` holds. A call that needs approval is refused, even
    /// under `--yes`: a test of wording must change nothing.
    pub(super) async fn run(
        question: &str,
        stop_at: &dyn Fn(&ToolCall) -> bool,
        model: &Model,
        servers: &Servers,
    ) -> Self {
        let mut config = Config::clone(&servers.config());
        config.options.policy.allows_all = false;
        config.options.policy.allow.clear();
        let (reporter, _) = Reporter::channel(Attendance::Unattended);
        let setup = Setup {
            reporter: &reporter,
            stop_at: Some(stop_at),
            ..servers.setup(&config)
        };
        let mut agent = Agent::new(Conversation::unlogged(&config, &reporter));
        let outcome = agent.ask(Input::plain(question), model, setup).await;
        let history = agent.conversation().history();
        Self {
            calls: history
                .whole()
                .flat_map(|message| message.calls())
                .cloned()
                .collect(),
            usage: history.usage(),
            failure: outcome
                .err()
                .filter(|error| !error.is::<Cancelled>())
                .map(|error| format!("{error:#}")),
        }
    }
}
