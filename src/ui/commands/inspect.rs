//! Looking at one thing that a server offers: a tool's definition, a rendered prompt, or any request's result.

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use crate::config::{Dialect, Form};
use crate::host::Servers;
use crate::json::{Lenient, LenientSchema};
use crate::llm::schema;
use crate::protocol::Role;
use crate::text::foreign::one_line;
use crate::ui::screen::{BOLD, DIM};
use crate::ui::{Console, PLAIN, Screen, Stream};

/// Prints one tool, with the type of each parameter.
pub async fn tool(console: &mut Console, servers: &mut Servers, name: &str) -> Result<()> {
    console
        .wait_for(servers.wait_for(|catalog| catalog.tool(name).is_ok()))
        .await?;
    let catalog = servers.hub().catalog();
    let tool = catalog.tool(name)?;
    let definition = &tool.definition.json;
    let screen = &mut console.screen;
    if servers.config().options.output.form == Form::Json {
        screen.json(definition);
        return Ok(());
    }
    screen.show(
        Stream::Out,
        BOLD,
        "",
        &format!("{} ({})", tool.name, tool.server.name()),
    );
    screen.say(tool.definition.description().trim());
    if let Some(hints) = definition.get("annotations") {
        screen.show(Stream::Out, DIM, "", &hints.to_string());
    }
    for (heading, key) in [("Parameters:", "inputSchema"), ("Returns:", "outputSchema")] {
        if definition[key].is_object() {
            screen.show(Stream::Out, BOLD, "", heading);
            print_properties(&schema::adapt(&definition[key], Dialect::Full), 1, screen);
        }
    }
    Ok(())
}

fn print_properties(schema: &Value, depth: usize, screen: &mut Screen) {
    for (name, property) in schema["properties"].entries() {
        let mut line = format!("{name}: {}", type_of(property));
        if schema.requires(name) {
            line += ", required";
        }
        if let Some(default) = property.get("default") {
            line += &format!(", default {default}");
        }
        screen.show(Stream::Out, PLAIN, &"  ".repeat(depth), &one_line(&line));
        if let Some(about) = property["description"].nonempty() {
            screen.show(Stream::Out, DIM, &"  ".repeat(depth + 2), about);
        }
        print_properties(property.get("items").unwrap_or(property), depth + 1, screen);
    }
}

fn type_of(schema: &Value) -> String {
    let choices = schema["enum"].items().iter().map(Value::to_string);
    let branches = schema.alternatives().map(type_of);
    let listed = schema["type"]
        .items()
        .iter()
        .map(|name| name.text().to_owned());
    let alternatives: Vec<String> = choices.chain(branches).chain(listed).collect();
    match schema["type"].as_str() {
        _ if !alternatives.is_empty() => alternatives.join(" | "),
        Some("array") => format!("array of {}", type_of(&schema["items"])),
        name => name.unwrap_or("any").into(),
    }
}

/// Prints the messages that a prompt gives for these arguments.
pub async fn prompt(
    console: &mut Console,
    servers: &mut Servers,
    name: &str,
    arguments: Vec<(String, String)>,
) -> Result<()> {
    console
        .wait_for(servers.wait_for(|catalog| catalog.prompt(name, &[]).is_some()))
        .await?;
    let catalog = servers.hub().catalog();
    let found = catalog.prompt(name.trim_start_matches('/'), &[]);
    let (server, prompt) = found.with_context(|| {
        format!("no server has a prompt named {name}. `hobnob prompts` lists theirs and your own, and `hobnob ask /NAME` runs either.")
    })?;
    servers.config().options.policy.check(server.name(), None)?;
    let watch = servers.watch_output();
    let result = match console
        .wait_for(server.prompt(&prompt.name, arguments))
        .await?
    {
        Ok(result) => result,
        Err(failure) => bail!(
            "the prompt {name} failed: {failure}{}",
            watch.stderr().await
        ),
    };
    if servers.config().options.output.form == Form::Json {
        console.screen.json_text(&result.0.pretty());
    } else {
        for message in servers.file_store().prompt(&result) {
            let role = if message.role == Role::User {
                "user"
            } else {
                "assistant"
            };
            console
                .screen
                .print(&format!("[{role}]\n{}", message.text()));
        }
    }
    result
        .fault()
        .map_or(Ok(()), |fault| bail!("the result is malformed: {fault}."))
}

/// Sends any request to the only server, and prints its result.
pub async fn request(
    console: &mut Console,
    servers: &mut Servers,
    method: &str,
    params: Map<String, Value>,
) -> Result<()> {
    console.wait_for(servers.wait()).await?;
    let server = servers.only_server()?;
    let tool = params.get("name").filter(|_| method == "tools/call");
    let policy = &servers.config().options.policy;
    policy.check(server.name(), tool.and_then(Value::as_str))?;
    let watch = servers.watch_output();
    match console
        .wait_for(server.request(method, &params.into(), None))
        .await?
    {
        Ok(result) => console.screen.json_text(&result.pretty()),
        Err(failure) => bail!("{method} failed: {failure}{}", watch.stderr().await),
    }
    Ok(())
}
