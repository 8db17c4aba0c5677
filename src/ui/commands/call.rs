//! The user's own requests to a server: from typed words to arguments, and from the result to the screen.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::WrongUsage;
use crate::config::Form;
use crate::host::{Chat, ServerRequest, ToolView};
use crate::json::fill_defaults;
use crate::protocol::Cancelled;
use crate::text::suggestion;
use crate::ui::questions::form::{self, FormField};
use crate::ui::{Console, Stream};

/// A call as the user typed it.
#[derive(Default)]
pub struct TypedCall {
    /// With none, the user picks one and is asked for each parameter.
    pub tool: Option<String>,
    /// Each `NAME=VALUE`. The tool's schema decides the value's type.
    pub values: Vec<(String, String)>,
    /// What `--args` gave.
    pub json: Map<String, Value>,
    /// Whether the arguments go unchecked, and each value as the JSON or else the string that it is.
    pub is_raw: bool,
}

/// Where the output goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PrintTo {
    /// It is text among other text.
    Chat,
    /// It is all that the command prints, and stays exact in a pipe.
    Stdout,
}

/// Reads the words after `/call`.
pub(super) fn parse(words: &[&str]) -> Result<TypedCall> {
    let read = |json| serde_json::from_str(json).context("--args takes one JSON object");
    let mut typed = TypedCall::default();
    let mut words = words.iter().copied();
    while let Some(word) = words.next() {
        match (word, word.split_once('=')) {
            ("--args", _) => typed.json = read(words.next().ok_or(WrongUsage)?)?,
            (_, Some(("--args", json))) => typed.json = read(json)?,
            ("--raw", _) => typed.is_raw = true,
            _ if typed.tool.is_none() => typed.tool = Some(word.into()),
            (_, Some((name, value))) => typed.values.push((name.into(), value.into())),
            (_, None) => bail!("'{word}' is not an argument: expected NAME=VALUE"),
        }
    }
    Ok(typed)
}

/// Calls a tool, and prints its result.
pub async fn tool(
    console: &mut Console,
    chat: &Chat,
    typed: TypedCall,
    print_to: PrintTo,
) -> Result<()> {
    let (_, request, arguments) = prepare(console, chat, typed).await?;
    send(console, chat, request, arguments, print_to).await
}

/// The tool that is meant, with the request for it and its arguments.
pub async fn prepare(
    console: &mut Console,
    chat: &Chat,
    typed: TypedCall,
) -> Result<(ToolView, ServerRequest, Map<String, Value>)> {
    let tool = match &typed.tool {
        Some(name) => console.drive(chat.await_tool(name)).await?,
        None => console.drive(chat.pick_tool()).await?,
    };
    let request = match typed.is_raw {
        true => ServerRequest::CallVerbatim(tool.name.clone()),
        false => ServerRequest::Call(tool.name.clone()),
    };
    let arguments = arguments(console, &tool, typed).await?;
    Ok((tool, request, arguments))
}

/// Makes a request, and prints its result. A binary resource goes into a pipe as its bytes.
pub async fn send(
    console: &mut Console,
    chat: &Chat,
    request: ServerRequest,
    arguments: Map<String, Value>,
    print_to: PrintTo,
) -> Result<()> {
    let wants_json =
        matches!(request, ServerRequest::Raw(_)) || chat.config().options.output.form == Form::Json;
    let served = console.drive(chat.request(request, arguments)).await?;
    let screen = &mut console.screen;
    if wants_json {
        screen.json_text(&served.json());
    } else if print_to == PrintTo::Chat || screen.is_terminal(Stream::Out) {
        screen.print(&served.text());
    } else if let Some(bytes) = served.bytes() {
        screen.write(Stream::Out, &bytes?);
    } else {
        screen.write_line(served.text());
    }
    served.fault.map_or(Ok(()), |fault| bail!(fault))
}

/// A user at a terminal is asked for the required parameters that are missing, and for all if none was given.
async fn arguments(
    console: &mut Console,
    tool: &ToolView,
    typed: TypedCall,
) -> Result<Map<String, Value>> {
    let schema = tool.schema("inputSchema");
    let mut arguments = typed.json;
    for (name, text) in typed.values {
        let value = match typed.is_raw {
            true => text.parse().unwrap_or(Value::String(text)),
            false => typed_value(&name, &text, &schema).map_err(|fault| tool.misuse(fault))?,
        };
        arguments.insert(name, value);
    }
    if typed.is_raw {
        return Ok(arguments);
    }
    let has_none = arguments.is_empty();
    fill_defaults(&mut arguments, &schema);

    let is_lacking = |field: &FormField| field.is_required && !arguments.contains_key(field.name);
    let asks_for_all =
        typed.tool.is_none() || (has_none && form::fields(&schema).any(|field| is_lacking(&field)));
    let is_wanted = |field: &FormField| asks_for_all || is_lacking(field);
    if console.reporter.is_attended() && form::fields(&schema).any(|field| is_wanted(&field)) {
        console.catch_up();
        let asking = console.ask(async |asker| asker.fill(&schema, is_wanted).await);
        let asked = asking.await?.ok_or(Cancelled)?;
        arguments.extend(asked);
    }
    Ok(arguments)
}

fn typed_value(name: &str, text: &str, schema: &Value) -> Result<Value> {
    let others = schema.get("additionalProperties");
    let property = match (schema["properties"].get(name), others) {
        (Some(property), _) => property,
        (None, Some(others)) if *others != false => others,
        _ if form::fields(schema).next().is_none() => &Value::Null,
        _ => {
            let hint = suggestion(name, form::fields(schema).map(|field| field.name));
            bail!("there is no parameter {name}.{hint}");
        }
    };
    form::coerce(text, property).map_err(|fault| anyhow!("{name}: {fault}"))
}
