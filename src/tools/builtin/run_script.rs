//! `run_script`, by which a model makes many calls, or digests a large result, in one step.

use futures::FutureExt;
use futures::future::{LocalBoxFuture, ready};
use serde_json::{Value, json};

use super::Builtin;
use crate::conversation::History;
use crate::llm::ToolSpec;
use crate::protocol::ToolCall;
use crate::tools::{CallError, Effect, Outcome, Situation, Tool};

pub const RUN_SCRIPT: &str = "run_script";

const DESCRIPTION: &str = "Run JavaScript, as the body of an async function, to make many tool calls or to digest a large \
    result. `await tools.RUN_SCRIPT({...})` or `tools[\"a-name\"]` gives a tool's structured content, or else its text, uncut, \
    and throws if the call fails. `result(id)` gives the uncut text of an earlier call. You get only what it returns or \
    passes to console.log. It has no files, network, imports, timers or web APIs. Integers past 2^53 are BigInt.";

pub struct RunScript;

impl Builtin for RunScript {
    fn name(&self) -> &'static str {
        RUN_SCRIPT
    }

    fn is_of_use(&self, situation: Situation) -> bool {
        situation.wants_scripts
    }
}

impl Tool for RunScript {
    fn spec(&self) -> ToolSpec {
        ToolSpec {
            name: RUN_SCRIPT.into(),
            description: DESCRIPTION.into(),
            schema: json!({"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}),
        }
    }

    fn effect(&self, _: &Value) -> Result<Effect, String> {
        Ok(Effect::RunsScript)
    }

    /// A script makes calls, so only the executor can run one. It does so for [`Effect::RunsScript`].
    fn call(&self, _: &ToolCall, _: &History) -> LocalBoxFuture<'static, Outcome> {
        ready(Err(CallError::Impossible(
            "a script cannot run here.".into(),
        )))
        .boxed_local()
    }
}
