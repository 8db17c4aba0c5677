//! `delegate`, by which a model hands a task to a helper that has a window of its own.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::described_list;
use crate::config::Agent;
use crate::json::Lenient;
use crate::protocol::{DELEGATE, ToolCall, ToolSpec};
use crate::tools::context::CallContext;
use crate::tools::{Builtin, Effect, Outcome, Situation, Tool, Toolset};

const DESCRIPTION: &str = "Hand a task to a helper that has your tools and a window of its own, and get only its answer. \
    Use it for work that means much reading. The helper sees nothing of this conversation, so give it all that it needs, \
    the user's rules included, and say what to report. Several calls in one reply run together.";

/// A task on its way to the session, which alone can start a helper.
pub struct Errand {
    pub call: ToolCall,
    pub task: String,
    pub agent: Option<Arc<Agent>>,
    pub reply: oneshot::Sender<Outcome>,
}

pub struct Delegate;

impl Builtin for Delegate {
    fn name(&self) -> &'static str {
        DELEGATE
    }

    fn is_of_use(&self, situation: Situation, _: &Toolset) -> bool {
        situation.wants_helpers
    }
}

#[async_trait(?Send)]
impl Tool for Delegate {
    fn spec(&self, tools: &Toolset) -> ToolSpec {
        let agents = tools.config.agents();
        let mut properties = json!({"task": {"type": "string"}});
        let mut description = DESCRIPTION.to_owned();
        if !agents.all.is_empty() {
            properties["agent"] =
                json!({"type": "string", "description": "Leave it out for a helper like yourself"});
            let items = agents
                .all
                .iter()
                .map(|agent| (agent.name.clone(), &*agent.description));
            description += &format!(" The agents are:{}", described_list(&Vec::from_iter(items)));
        }
        self.described(&description, properties, &["task"])
    }

    fn effect(&self, arguments: &Value, tools: &Toolset) -> Result<Effect> {
        ensure!(
            !arguments["task"].text().trim().is_empty(),
            "the task is empty."
        );
        agent_in(arguments, tools)?;
        Ok(Effect::Delegates)
    }

    async fn call(&self, arguments: &Value, context: &CallContext) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        let errand = Errand {
            call: context.call.clone(),
            task: arguments["task"].text().into(),
            agent: agent_in(arguments, &context.executor.tools)?,
            reply,
        };
        if let Some(errands) = &context.executor.errands {
            let _ = errands.unbounded_send(errand);
        }
        outcome
            .await
            .ok()
            .context("only the model can start a helper, in a turn.")?
    }
}

fn agent_in(arguments: &Value, tools: &Toolset) -> Result<Option<Arc<Agent>>> {
    let named = |name| tools.config.agents().named(name);
    arguments["agent"].nonempty().map(named).transpose()
}
