//! Calling a tool and reading a resource for the user: from typed words to arguments, and from the output to
//! the screen.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use crate::config::{Detail, Form};
use crate::conversation::Conversation;
use crate::host::Servers;
use crate::mcp::content::decode_base64;
use crate::mcp::{Catalog, CatalogTool, Failure};
use crate::protocol::message::text_of;
use crate::protocol::{Cancelled, Problem};
use crate::text::{first_line, suggestion};
use crate::tools::mend::fill_defaults;
use crate::tools::{CallError, Caller, Output, ServerTool, Tool};
use crate::ui::questions::form;
use crate::ui::view::lists;
use crate::ui::{Console, Screen, Stream};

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

/// Calls a tool, and prints its result.
pub async fn tool(
    console: &mut Console,
    servers: &mut Servers,
    typed: TypedCall,
    conversation: &mut Conversation,
    print_to: PrintTo,
) -> Result<()> {
    let has_it = |catalog: &Catalog| {
        typed
            .tool
            .as_ref()
            .is_some_and(|name| catalog.tool(name).is_ok())
    };
    console.wait_for(servers.wait_for(has_it)).await?;
    let catalog = servers.hub().catalog();
    let tool = match &typed.tool {
        Some(name) => catalog.tool(name)?,
        None => pick_tool(console, &catalog).await?,
    };
    let caller = if typed.is_raw {
        Caller::Verbatim
    } else {
        Caller::User
    };
    let arguments = arguments(console, tool, typed).await?;
    let watch = servers.watch_output();
    console.reporter.status(format!("Running {}", tool.name));
    let began = Instant::now();
    let outcome = console
        .wait_for(servers.execute(caller, &tool.name, arguments, conversation))
        .await?;
    if servers.config().options.output.detail >= Detail::WholeResults {
        console.screen.hint(&format!(
            "The call took {} ms.",
            began.elapsed().as_millis()
        ));
    }
    for warning in watch.stray_output() {
        console.screen.warn(&warning);
    }
    let fault = match outcome {
        Err(CallError::Misfit(fault)) => bail!(misuse(tool, &fault)),
        // The words for a lost call already end with its server's last ones.
        Err(CallError::Failed { server, failure }) if matches!(*failure, Failure::Refused(_)) => {
            format!("the server {server} answered with {failure}")
        }
        Err(error) => return Err(error.into()),
        Ok(output) => {
            print(&mut console.screen, servers, &output, print_to);
            let Some(fault) = fault_in(&output, tool) else {
                return Ok(());
            };
            fault
        }
    };
    bail!("{fault}{}", watch.stderr().await)
}

fn fault_in(output: &Output, tool: &CatalogTool) -> Option<String> {
    let Output::Tool(result) = output else {
        return None;
    };
    match tool.definition.fault_in(result) {
        Some(fault) => Some(format!(
            "the result of {} is malformed: {fault}.",
            tool.name
        )),
        None => result
            .is_error()
            .then(|| format!("{} returned an error.", tool.name)),
    }
}

/// Reads a resource, and prints it. Binary content goes into a pipe as its bytes.
pub async fn resource(
    console: &mut Console,
    servers: &mut Servers,
    uri: &str,
    conversation: &mut Conversation,
    print_to: PrintTo,
) -> Result<()> {
    console
        .wait_for(servers.wait_for(|catalog| catalog.has_resource(uri)))
        .await?;
    let watch = servers.watch_output();
    console.reporter.status(format!("Reading {uri}"));
    let output = match console.wait_for(servers.read(uri, conversation)).await? {
        Ok(output) => output,
        Err(error) => bail!("cannot read {uri}: {error}{}", watch.stderr().await),
    };
    let screen = &mut console.screen;
    let wants_bytes = print_to == PrintTo::Stdout
        && servers.config().options.output.form == Form::Text
        && !screen.is_terminal(Stream::Out);
    if wants_bytes
        && let Output::Resource(result) = &output
        && let [only] = &result.contents().collect::<Vec<_>>()[..]
        && only["blob"].is_string()
    {
        screen.write(
            Stream::Out,
            &decode_base64(&only["blob"]).context("the resource is not valid base64")?,
        );
    } else {
        print(screen, servers, &output, print_to);
    }
    if let Output::Resource(result) = &output
        && let Some(fault) = result.fault()
    {
        bail!("the result is malformed: {fault}.");
    }
    Ok(())
}

fn print(screen: &mut Screen, servers: &Servers, output: &Output, print_to: PrintTo) {
    if let Some(raw) = output
        .raw()
        .filter(|_| servers.config().options.output.form == Form::Json)
    {
        return screen.json_text(&raw.pretty());
    }
    let text = text_of(&output.parts(&servers.file_store()));
    match print_to {
        PrintTo::Chat => screen.print(&text),
        PrintTo::Stdout => screen.data(&text),
    }
}

fn misuse(tool: &CatalogTool, fault: &str) -> Problem {
    Problem::misuse(format!(
        "{fault}\nUse it as: {} {}",
        tool.name,
        lists::parameters(&tool.definition)
    ))
}

async fn pick_tool<'a>(console: &mut Console, catalog: &'a Catalog) -> Result<&'a CatalogTool> {
    if !console.reporter.is_attended() || catalog.tools.is_empty() {
        bail!(Problem::misuse(
            "name a tool to call. `hobnob tools` lists them.",
        ));
    }
    let label = |tool: &CatalogTool| {
        format!(
            "{} {}",
            tool.name,
            first_line(tool.definition.description())
        )
    };
    let labels: Vec<String> = catalog.tools.iter().map(label).collect();
    let index = console
        .ask(async |asker| asker.pick("Tool:", &labels).await)
        .await?;
    Ok(&catalog.tools[index.ok_or(Cancelled)?])
}

/// A user at a terminal is asked for the required parameters that are missing, and for all if none was given.
async fn arguments(
    console: &mut Console,
    tool: &CatalogTool,
    typed: TypedCall,
) -> Result<Map<String, Value>> {
    let schema = ServerTool(tool.clone()).spec().schema;
    let mut arguments = typed.json;
    if typed.is_raw {
        let as_typed =
            |(name, text): (String, String)| (name, text.parse().unwrap_or(Value::String(text)));
        arguments.extend(typed.values.into_iter().map(as_typed));
        return Ok(arguments);
    }
    for (name, text) in typed.values {
        let value = typed_value(&name, &text, &schema).map_err(|fault| misuse(tool, &fault))?;
        arguments.insert(name, value);
    }
    let has_none = arguments.is_empty();
    fill_defaults(&mut arguments, &schema);

    let is_lacking =
        |field: &form::FormField| field.is_required && !arguments.contains_key(field.name);
    let asks_for_all =
        typed.tool.is_none() || (has_none && form::fields(&schema).any(|field| is_lacking(&field)));
    let is_wanted = |field: &form::FormField| asks_for_all || is_lacking(field);
    if console.reporter.is_attended() && form::fields(&schema).any(|field| is_wanted(&field)) {
        let asked = console
            .ask(async |asker| asker.fill(&schema, is_wanted).await)
            .await?;
        arguments.extend(asked.ok_or(Cancelled)?);
    }
    Ok(arguments)
}

fn typed_value(name: &str, text: &str, schema: &Value) -> Result<Value, String> {
    let takes_others = schema
        .get("additionalProperties")
        .is_some_and(|others| *others != false);
    let property = match schema["properties"].get(name) {
        Some(property) => property,
        None if takes_others || form::fields(schema).next().is_none() => {
            &schema["additionalProperties"]
        }
        None => {
            let hint = suggestion(name, form::fields(schema).map(|field| field.name));
            return Err(format!("there is no parameter {name}.{hint}"));
        }
    };
    form::coerce(text, property).map_err(|fault| format!("{name}: {fault}"))
}
