//! A test that puts a question to a model, and sees which tool it picks.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Map, Value};

use super::file::ToolChoice;
use crate::host::Chat;
use crate::protocol::{Attendance, Message, Reporter, ToolCall, Usage};
use crate::session::{Input, Session};
use crate::text::shorten;
use crate::ui::hints::worded;
use crate::workbench::Verdict;
use crate::workbench::answer::sorted;

/// Asks as often as the test says. The text has the rate, the tokens and what the model did instead.
pub async fn run(
    question: &ToolChoice,
    arguments: &Map<String, Value>,
    chat: &Chat,
) -> Result<(Verdict, String)> {
    let catalog = chat.host.hub.catalog();
    let tool = question.tool.as_deref().map(|name| catalog.tool(name));
    let tool = tool.transpose()?;
    let is_expected = |call: &ToolCall| {
        let has_argument = |(name, value): (&String, &Value)| {
            sorted(call.arguments[name].clone()) == sorted(value.clone())
        };
        tool.is_some_and(|tool| tool.name == call.name) && arguments.iter().all(has_argument)
    };
    // Where no call is wanted, the first one decides the run.
    let is_decisive = |call: &ToolCall| tool.is_none() || is_expected(call);
    let (runs, mut passed) = (question.runs, 0);
    let mut usage = Usage::default();
    let mut instead: BTreeMap<String, usize> = BTreeMap::new();
    for run in 1..=runs {
        let status = format!("Asking, run {run} of {runs}");
        chat.host.reporter.detailed_status(status, &question.text);
        let mut session = rehearsal(&chat.session);
        let outcome = session
            .ask_until(Input::plain(&question.text), &is_decisive)
            .await;
        let history = session.conversation.history();
        usage += history.usage();
        let calls = history.whole().flat_map(Message::calls).collect_vec();
        let choice = match (calls.first(), outcome) {
            _ if calls.iter().any(|call| is_expected(call)) => None,
            (Some(call), _) => {
                let arguments = call.arguments.to_string();
                Some(format!("called {} {}", call.name, shorten(&arguments, 200)))
            }
            (None, Err(error)) => Some(format!("failed: {}", worded(error))),
            (None, Ok(_)) => tool.map(|_| "called no tool".into()),
        };
        match choice {
            Some(choice) => *instead.entry(choice).or_default() += 1,
            None => passed += 1,
        }
    }
    let mut detail = format!("     {passed} of {runs} runs passed; {usage}");
    for (choice, times) in instead {
        detail += &format!("\n     {times}× it {choice}");
    }
    if passed as f64 / runs as f64 >= question.pass {
        return Ok((Verdict::Passed, detail));
    }
    Ok((Verdict::Failed, detail))
}

/// A session that shows nothing. It makes the calls that a rule names, but `--yes` lets a test of wording change nothing.
fn rehearsal(parent: &Session) -> Session {
    let mut session = parent.child(|options| options.policy.allows_all = false);
    (session.reporter, _) = Reporter::channel(Attendance::Unattended);
    session
}
