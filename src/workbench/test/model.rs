//! A test that puts a question to a model, and sees which tool it picks.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use serde_json::{Map, Value};

use super::file::ToolChoice;
use crate::host::Host;
use crate::protocol::{ToolCall, Usage};
use crate::text::shorten;
use crate::workbench::Verdict;
use crate::workbench::answer::sorted;

/// Asks as often as the test says. The text has the rate, the tokens and what the model did instead.
pub async fn run(
    question: &ToolChoice,
    arguments: &Map<String, Value>,
    host: &mut Host,
) -> Result<(Verdict, String)> {
    let catalog = host.servers().hub().catalog();
    let tool = question
        .tool
        .as_ref()
        .map(|name| catalog.tool(name))
        .transpose()?;
    let is_expected = |call: &ToolCall| {
        let has_argument = |(name, value): (&String, &Value)| {
            sorted(call.arguments[name].clone()) == sorted(value.clone())
        };
        tool.is_some_and(|tool| tool.name == call.name) && arguments.iter().all(has_argument)
    };
    // Where no call is wanted, the first one decides the run.
    let is_decisive = |call: &ToolCall| tool.is_none() || is_expected(call);
    let mut passed = 0;
    let mut usage = Usage::default();
    let mut instead: BTreeMap<String, usize> = BTreeMap::new();
    for run in 1..=question.runs {
        host.servers().reporter().detailed_status(
            format!("Asking, run {run} of {}", question.runs),
            &question.text,
        );
        let trial = host.trial(&question.text, &is_decisive).await?;
        usage += trial.usage;
        let is_rightly_silent = tool.is_none() && trial.calls.is_empty() && trial.failure.is_none();
        if is_rightly_silent || trial.calls.iter().any(is_expected) {
            passed += 1;
            continue;
        }
        let choice = match (trial.calls.first(), trial.failure) {
            (Some(call), _) => format!(
                "called {} {}",
                call.name,
                shorten(&call.arguments.to_string(), 200)
            ),
            (None, Some(failure)) => format!("failed: {failure}"),
            (None, None) => "called no tool".into(),
        };
        *instead.entry(choice).or_default() += 1;
    }
    let mut detail = format!("     {passed} of {} runs passed; {usage}", question.runs);
    for (choice, times) in instead {
        let _ = write!(detail, "\n     {times}× it {choice}");
    }
    let is_enough = passed as f64 / question.runs as f64 >= question.pass;
    Ok((
        if is_enough {
            Verdict::Passed
        } else {
            Verdict::Failed
        },
        detail,
    ))
}
