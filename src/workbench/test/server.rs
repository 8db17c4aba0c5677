//! A test that asks a server for something, and checks the answer.

use regex::Regex;
use serde_json::{Map, Value, json};

use super::file::{Expectation, Probe};
use super::values::SavedValues;
use crate::conversation::Conversation;
use crate::host::Servers;
use crate::json::Lenient;
use crate::text::shorten;
use crate::tools::{Caller, READ_RESOURCE};
use crate::workbench::answer::{
    Prober, ServerAnswer, canonical, difference, prompt_arguments, sorted,
};

const SHOWN_BYTES: usize = 1_000;

/// The error says why the test failed, with what its server wrote to stderr meanwhile.
pub async fn run(
    action: &Probe,
    arguments: Map<String, Value>,
    expected: &Expectation,
    saved: &mut SavedValues,
    servers: &Servers,
) -> Result<(), String> {
    let watch = servers.watch_output();
    let answer = ask(action, arguments, expected, saved, servers).await;
    let outcome = answer.and_then(|answer| {
        check(&answer, expected, saved)?;
        save(&answer, expected, saved)
    });
    match (outcome, watch.stray_output().first()) {
        (Err(fault), _) => Err(fault + &watch.stderr().await),
        (Ok(()), Some(warning)) => Err(warning.clone()),
        (Ok(()), None) => Ok(()),
    }
}

async fn ask(
    action: &Probe,
    arguments: Map<String, Value>,
    expected: &Expectation,
    saved: &SavedValues,
    servers: &Servers,
) -> Result<ServerAnswer, String> {
    let conversation = Conversation::unlogged(&servers.config(), servers.reporter());
    let mut prober = Prober {
        servers,
        caller: Caller::Verbatim,
        conversation,
    };
    let forms: Result<Vec<Value>, String> = expected
        .answers
        .iter()
        .map(|answer| saved.fill(answer).map(form_result))
        .collect();
    let catalog = servers.hub().refresh().await;
    let (answer, fault) = match action {
        Probe::Call(name) => {
            let tool = catalog.tool(name).map_err(|error| error.to_string())?;
            let is_misplaced = |key: &&str| {
                arguments.contains_key(*key)
                    && tool.definition.schema()["properties"].get(key).is_none()
            };
            if let Some(key) = ["contains", "equals", "matches", "error", "save"]
                .into_iter()
                .find(is_misplaced)
            {
                return Err(format!(
                    "{key} is among the args, where it checks nothing. Write it above [test.args]."
                ));
            }
            let answer = prober.call(&tool.name, arguments, forms?).await?;
            let fault = if let ServerAnswer::Tool(result) = &answer {
                tool.definition.fault_in(result)
            } else {
                None
            };
            (answer, fault)
        }
        Probe::Read(uri) => {
            let arguments = Map::from_iter([("uri".into(), saved.fill_text(uri)?.into())]);
            let answer = prober.call(READ_RESOURCE, arguments, forms?).await?;
            let fault = if let ServerAnswer::Resource(result) = &answer {
                result.fault()
            } else {
                None
            };
            (answer, fault)
        }
        Probe::Prompt(name) => {
            let (server, prompt) = catalog
                .prompt(name, &[])
                .ok_or_else(|| format!("there is no prompt named {name}."))?;
            let answer = ServerAnswer::of_prompt(
                server
                    .prompt(&prompt.name, prompt_arguments(&arguments))
                    .await,
            )?;
            let fault = if let ServerAnswer::Prompt(result) = &answer {
                result.fault()
            } else {
                None
            };
            (answer, fault)
        }
    };
    fault.map_or(Ok(answer), |fault| {
        Err(format!("The result is malformed: {fault}."))
    })
}

/// A table accepts a form with those values. `"decline"` and `"cancel"` do as they say.
fn form_result(answer: Value) -> Value {
    if answer.is_string() {
        json!({"action": answer})
    } else {
        json!({"action": "accept", "content": answer})
    }
}

fn check(answer: &ServerAnswer, expected: &Expectation, saved: &SavedValues) -> Result<(), String> {
    let text = answer.text();
    let fail = |complaint: &str| {
        Err(format!(
            "{complaint} It was:\n{}",
            shorten(&text, SHOWN_BYTES)
        ))
    };
    match (answer.is_error(), expected.is_error) {
        (true, false) => return fail("The result is an error."),
        (false, true) => return fail("The result is not an error."),
        _ => {}
    }
    if let Some(part) = expected
        .contains
        .as_ref()
        .map(|part| saved.fill_text(part))
        .transpose()?
        && !text.contains(&part)
    {
        return fail(&format!("The result does not contain {part:?}."));
    }
    if let Some(pattern) = expected
        .matches
        .as_ref()
        .map(|pattern| saved.fill_text(pattern))
        .transpose()?
        && !Regex::new(&pattern)
            .map_err(|error| error.to_string())?
            .is_match(&text)
    {
        return fail(&format!("The result does not match {pattern}."));
    }
    let sides = match expected
        .equals
        .as_ref()
        .map(|value| saved.fill(value))
        .transpose()?
    {
        None => return Ok(()),
        Some(Value::String(wanted)) => [
            canonical(wanted.trim()),
            canonical(answer.own_text().trim()),
        ],
        Some(wanted) if canonical(&answer.own_text()) == sorted(wanted.clone()) => return Ok(()),
        Some(wanted) => [sorted(wanted), answer.json().map_or(text, sorted)],
    };
    difference(&sides[0], &sides[1], ["expected", "returned"]).map_or(Ok(()), Err)
}

fn save(
    answer: &ServerAnswer,
    expected: &Expectation,
    saved: &mut SavedValues,
) -> Result<(), String> {
    let whole = answer.json().unwrap_or_else(|| answer.text().into());
    for (name, pointer) in &expected.save {
        let missing = || {
            format!(
                "The result has nothing at {pointer} to save. It was:\n{}",
                shorten(&whole.to_string(), SHOWN_BYTES)
            )
        };
        saved.0.insert(
            name.clone(),
            whole.pointer(pointer.text()).ok_or_else(missing)?.clone(),
        );
    }
    Ok(())
}
