//! A test that asks a server for something, and checks the answer.

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::file::{Probe, Written};
use super::values::SavedValues;
use crate::host::{Chat, OutputWatch};
use crate::json::Lenient;
use crate::text::shorten;
use crate::tools::{Caller, Effect};
use crate::ui::hints::worded;
use crate::workbench::answer::{ServerAnswer, as_strings, canonical, difference, sorted};

const SHOWN_BYTES: usize = 1_000;

/// The error says why the test failed, with what its server wrote to stderr meanwhile.
pub async fn run(
    probe: &Probe,
    arguments: Map<String, Value>,
    expected: &Written,
    saved: &mut SavedValues,
    chat: &Chat,
) -> Result<()> {
    let watch = OutputWatch::begin(&chat.host);
    let answer = ask(probe, arguments, expected, saved, chat).await;
    let outcome = answer.and_then(|answer| {
        check(&answer, expected, saved)?;
        save(&answer, expected, saved)
    });
    let faults = outcome
        .err()
        .map(worded)
        .into_iter()
        .chain(chat.host.take_refused_frames());
    if let Some(faults) = faults.reduce(|first, second| format!("{first}\n{second}")) {
        bail!(faults + &watch.stderr().await);
    }
    let stray = watch.stray_output().next();
    stray.map_or(Ok(()), |warning| bail!(warning))
}

async fn ask(
    probe: &Probe,
    mut arguments: Map<String, Value>,
    expected: &Written,
    saved: &SavedValues,
    chat: &Chat,
) -> Result<ServerAnswer> {
    let catalog = chat.host.hub.refresh().await;
    let effect = match probe {
        Probe::Call(name) => {
            let tool = catalog.tool(name)?;
            refuse_misplaced_checks(&arguments, tool.definition.schema())?;
            Effect::CallsTool(tool.clone())
        }
        Probe::Read(uri) => {
            let uri = saved.fill_text(uri)?;
            Effect::ReadsResource(catalog.reader_of(&uri, None)?.clone(), uri)
        }
        Probe::Prompt(name) => {
            let found = catalog.prompt(name, &[]);
            let found = found.with_context(|| format!("there is no prompt named {name}."))?;
            arguments = as_strings(arguments);
            Effect::GetsPrompt(found.server, found.prompt.name)
        }
    };
    let executor = chat.session.executor(Caller::Verbatim);
    for answer in expected.answers.iter().flatten() {
        // A table accepts a form with those values. "decline" and "cancel" do as they say.
        let result = match saved.fill(answer)? {
            Value::String(action) => json!({"action": action}),
            content => json!({"action": "accept", "content": content}),
        };
        executor.prepared_answers.lock().push_back(result);
    }
    let request = executor.request(effect.clone(), arguments);
    let outcome = match expected.timeout() {
        None => request.await,
        Some(limit) => match tokio::time::timeout(limit, request).await {
            Ok(outcome) => outcome,
            Err(_) => bail!("There was no answer within {} s.", limit.as_secs_f64()),
        },
    };
    if let Ok(output) = &outcome
        && let Some(fault) = output.fault(effect.tool())
    {
        bail!("The result is malformed: {fault}.");
    }
    let answer = ServerAnswer::of(outcome)?;
    ensure!(
        executor.prepared_answers.lock().is_empty(),
        "The server did not show a form for each of the answers."
    );
    Ok(answer)
}

fn refuse_misplaced_checks(arguments: &Map<String, Value>, schema: &Value) -> Result<()> {
    for key in [
        "contains",
        "equals",
        "matches",
        "has",
        "lacks",
        "max_bytes",
        "timeout",
        "error",
        "save",
    ] {
        if arguments.contains_key(key) && schema["properties"].get(key).is_none() {
            bail!("{key} is among the args, where it checks nothing. Write it above [test.args].");
        }
    }
    Ok(())
}

fn check(answer: &ServerAnswer, expected: &Written, saved: &SavedValues) -> Result<()> {
    let text = answer.text();
    let it_was = format!("It was:\n{}", shorten(&text, SHOWN_BYTES));
    match (answer.is_error(), expected.error == Some(true)) {
        (true, false) => bail!("The result is an error. {it_was}"),
        (false, true) => bail!("The result is not an error. {it_was}"),
        _ => {}
    }
    if let Some(part) = &expected.contains {
        let part = saved.fill_text(part)?;
        ensure!(
            text.contains(&part),
            "The result does not contain {part:?}. {it_was}"
        );
    }
    if let Some(pattern) = &expected.matches {
        let pattern = Regex::new(&saved.fill_text(pattern)?)?;
        ensure!(
            pattern.is_match(&text),
            "The result does not match {pattern}. {it_was}"
        );
    }
    if let Some(part) = &expected.lacks {
        let part = saved.fill_text(part)?;
        ensure!(
            !answer.holds(&part),
            "The result contains {part:?}. {it_was}"
        );
    }
    if let Some(limit) = expected.max_bytes {
        let size = answer.size();
        ensure!(
            size <= limit,
            "The result has {size} bytes, which is over {limit}."
        );
    }
    for (pointer, wanted) in expected.has.iter().flatten() {
        let (wanted, found) = (saved.fill(wanted)?, part_of(answer, pointer)?);
        ensure!(
            sorted(wanted.clone()) == sorted(found.clone()),
            "The result has {} at {pointer}, and not {wanted}.",
            shorten(&found.to_string(), SHOWN_BYTES)
        );
    }
    let Some(wanted) = &expected.equals else {
        return Ok(());
    };
    let (wanted, returned) = match saved.fill(wanted)? {
        Value::String(text) => (canonical(text.trim()), canonical(answer.own_text().trim())),
        wanted if canonical(&answer.own_text()) == sorted(wanted.clone()) => return Ok(()),
        wanted => (sorted(wanted), answer.json().map_or(text, sorted)),
    };
    difference(&wanted, &returned, ["expected", "returned"]).map_or(Ok(()), |diff| bail!(diff))
}

fn save(answer: &ServerAnswer, expected: &Written, saved: &mut SavedValues) -> Result<()> {
    for (name, pointer) in expected.save.iter().flatten() {
        saved
            .0
            .insert(name.clone(), part_of(answer, pointer.text())?);
    }
    Ok(())
}

fn part_of(answer: &ServerAnswer, pointer: &str) -> Result<Value> {
    let whole = answer.json().unwrap_or_else(|| answer.text().into());
    whole.pointer(pointer).cloned().with_context(|| {
        let whole = shorten(&whole.to_string(), SHOWN_BYTES).into_owned();
        format!("The result has nothing at {pointer:?}. It was:\n{whole}")
    })
}
