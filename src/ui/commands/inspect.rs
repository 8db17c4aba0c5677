//! Printing one tool's definition.

use anyhow::Result;
use serde_json::Value;

use crate::config::Form;
use crate::host::Chat;
use crate::json::{Lenient, LenientSchema};
use crate::text::foreign::one_line;
use crate::ui::screen::{BOLD, DIM};
use crate::ui::{Console, PLAIN, Screen, Stream};

/// Prints one tool, with the type of each parameter.
pub async fn tool(console: &mut Console, chat: &Chat, name: &str) -> Result<()> {
    console.drive(chat.await_tool(name)).await?;
    show_tool(&mut console.screen, chat, name)
}

pub fn show_tool(screen: &mut Screen, chat: &Chat, name: &str) -> Result<()> {
    let tool = chat.tool(name)?;
    let definition = &tool.definition;
    if chat.config().options.output.form == Form::Json {
        screen.json(definition);
        return Ok(());
    }
    let heading = format!("{} ({})", tool.name, tool.server);
    screen.show(Stream::Out, BOLD, "", &heading);
    screen.say(tool.description.trim());
    if let Some(hints) = definition.get("annotations") {
        screen.show(Stream::Out, DIM, "", &hints.to_string());
    }
    for (heading, key) in [("Parameters:", "inputSchema"), ("Returns:", "outputSchema")] {
        if definition[key].is_object() {
            screen.show(Stream::Out, BOLD, "", heading);
            print_properties(&tool.schema(key), 1, screen);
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
    let listed = schema["type"].items().iter().map(|name| name.text().into());
    let alternatives: Vec<String> = choices.chain(branches).chain(listed).collect();
    match schema["type"].as_str() {
        _ if !alternatives.is_empty() => alternatives.join(" | "),
        Some("array") => format!("array of {}", type_of(&schema["items"])),
        name => name.unwrap_or("any").into(),
    }
}
