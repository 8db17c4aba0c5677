//! The lists of servers, tools, resources, prompts and conversations, each for people and as JSON.

use serde_json::{Value, json};

use super::form;
use super::screen::{BOLD, DIM, PLAIN, Screen, Stream};
use super::session::commands;
use crate::agent::approval::{Gate, Standing};
use crate::conversation::store::Saved;
use crate::foreign::one_line;
use crate::mcp::catalog::Catalog;
use crate::mcp::offer::{Prompt, Tool};
use crate::mcp::{Hub, State};
use crate::text::{count, shorten};

pub struct Row {
    pub name: String,
    pub facts: String,
    pub description: String,
    pub json: Value,
}

pub fn print(screen: &mut Screen, rows: Vec<Row>, what: &str, as_json: bool) {
    if as_json {
        return screen.json(&screen.secrets.mask_value(rows.into_iter().map(|row| row.json).collect()));
    }
    if rows.is_empty() {
        return screen.hint(&format!("There are no {what}."));
    }
    let layout = screen.layout(Stream::Out);
    for Row { name, facts, description, .. } in rows {
        let words = |style, text: &str| {
            one_line(text).split(' ').map(|word| layout.style(style, word)).collect::<Vec<_>>().join(" ")
        };
        let heading =
            layout.wrap(&format!("{} {}", words(BOLD, &name), words(DIM, &facts)), 4).join("\n    ");
        screen.queue(Stream::Out, [heading]);
        if !description.trim().is_empty() {
            screen.queue(
                Stream::Out,
                screen.format(Stream::Out, PLAIN, "  ", &shorten(&one_line(&description), 400)),
            );
        }
    }
    screen.paint(Vec::new());
}

fn signature<'a>(parameters: impl Iterator<Item = (&'a str, bool)>) -> String {
    let shown = parameters
        .map(|(name, is_required)| if is_required { format!("{name}=") } else { format!("[{name}=]") });
    shown.collect::<Vec<_>>().join(" ")
}

pub fn parameters(tool: &Tool) -> String {
    signature(form::fields(tool.schema()).take(50).map(|field| (field.name, field.is_required)))
}

pub fn arguments(prompt: &Prompt) -> String {
    signature(prompt.arguments.iter().map(|argument| (&*argument.name, argument.required)))
}

pub fn servers(hub: &Hub) -> Vec<Row> {
    let row = |server: &std::sync::Arc<crate::mcp::Server>| {
        let (offer, target) = (server.offer(), server.spec.definition.target());
        let state = match server.state() {
            State::Off => "off",
            State::Starting => "starting",
            State::Ready if server.has_crashed() => "stopped",
            State::Ready => "ready",
            State::NeedsLogin(_) => "needs login",
            State::Failed(_) => "failed",
        };
        let revision = Some(&offer.revision).filter(|revision| !revision.is_empty());
        let (tools, resources, prompts) = (offer.tools.len(), offer.resources.len(), offer.prompts.len());
        let counts = || {
            format!(
                "{}, {}, {}",
                count(tools, "tool"),
                count(resources, "resource"),
                count(prompts, "prompt")
            )
        };
        Row {
            name: server.name().into(),
            facts: revision.map_or(state.into(), |revision| format!("{state}, MCP {revision}, {}", counts())),
            json: json!({
                "name": server.name(), "state": state, "revision": revision, "target": target, "error": server.problem(),
                "tools": tools, "resources": resources, "prompts": prompts,
            }),
            description: server.problem().unwrap_or(target),
        }
    };
    hub.servers().iter().map(row).collect()
}

pub fn tools(catalog: &Catalog, gate: &Gate) -> Vec<Row> {
    let rows = catalog.tools.iter().map(|entry| {
        let standing = gate.standing(entry);
        let approval = match standing {
            Standing::Denied => "denied",
            Standing::Allowed => "allowed",
            Standing::ReadOnly => "read-only",
            Standing::AutoApproved => "autoApprove",
            Standing::Remembered => "always approved",
            Standing::Asks => "asks first",
        };
        let mut json = entry.tool.definition.clone();
        (json["name"], json["tool"]) = (json!(entry.name), json!(entry.tool.name));
        (json["server"], json["approval"]) = (json!(entry.server.name()), json!(standing));
        let facts = format!("{} ({}, {approval})", parameters(&entry.tool), entry.server.name());
        Row { name: entry.name.clone(), facts, description: entry.tool.description().into(), json }
    });
    rows.collect()
}

pub fn resources(catalog: &Catalog) -> Vec<Row> {
    let rows = catalog.resources().map(|(server, resource)| {
        let key = if resource.is_template { "uriTemplate" } else { "uri" };
        Row {
            name: resource.uri.clone(),
            facts: format!("{} ({})", resource.name, server.name()),
            description: resource.description.clone(),
            json: json!({"name": resource.name, key: resource.uri, "description": resource.description, "server": server.name()}),
        }
    });
    rows.collect()
}

pub fn prompts(catalog: &Catalog) -> Vec<Row> {
    let rows = catalog.prompts(commands::is_built_in).into_iter().map(|(name, server, prompt)| Row {
        facts: format!("{} ({})", arguments(prompt), server.name()),
        description: prompt.description.clone(),
        json: json!({"name": name, "description": prompt.description, "arguments": prompt.arguments, "server": server.name()}),
        name: format!("/{name}"),
    });
    rows.collect()
}

pub fn conversation(saved: &Saved) -> Row {
    let (beginning, modified) =
        (saved.beginning(), jiff::ZonedDateTime::try_from(saved.modified).unwrap_or_default());
    Row {
        name: saved.id.clone(),
        facts: format!("{} {}", modified.strftime("%F %H:%M"), beginning.folder),
        description: shorten(&beginning.question, 160).into(),
        json: json!({
            "id": saved.id, "name": beginning.question, "folder": beginning.folder, "modified": modified.timestamp(),
            "file": saved.path.to_string_lossy(),
        }),
    }
}
