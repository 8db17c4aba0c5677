//! The lists of servers, tools, resources, prompts and conversations, each for people and as JSON.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::amount;
use crate::config::Form;
use crate::conversation::Saved;
use crate::host::{Servers, Shortcut};
use crate::mcp::{Catalog, CatalogPrompt, Hub, Prompt, Server, ServerState, ToolDefinition};
use crate::text::foreign::one_line;
use crate::text::{count, shorten};
use crate::tools::{Home, Permission, Skill};
use crate::ui::hints::worded;
use crate::ui::questions::form;
use crate::ui::screen::{BOLD, DIM};
use crate::ui::{PLAIN, Screen, Stream};

/// One item of a list.
pub struct Row {
    pub name: String,
    /// What stands beside the name.
    pub facts: String,
    pub description: String,
    pub json: Value,
}

/// A list of the servers, or of what they offer.
#[derive(Clone, Copy)]
pub enum List<'a> {
    Servers,
    /// Only the server of this name.
    Server(&'a str),
    Tools,
    Resources,
    /// `taken` are the names that no prompt can have as a command.
    Prompts {
        taken: &'a [&'a str],
    },
    Skills {
        taken: &'a [&'a str],
    },
}

/// Prints a list as it stands now.
pub fn show(screen: &mut Screen, servers: &Servers, list: List) {
    let catalog = servers.hub().catalog();
    let (rows, what) = match list {
        List::Servers => (server_rows(servers.hub()), "servers"),
        List::Server(name) => (
            server_rows(servers.hub())
                .into_iter()
                .filter(|row| row.name == name)
                .collect(),
            "servers",
        ),
        List::Tools => (tool_rows(&catalog, servers), "tools"),
        List::Resources => (resource_rows(&catalog), "resources"),
        List::Prompts { taken } => {
            let mut rows = prompt_rows(&catalog, taken);
            rows.extend(own_prompt_rows(&catalog, servers, taken));
            (rows, "prompts")
        }
        List::Skills { taken } => (skill_rows(&catalog, servers, taken), "skills"),
    };
    print(screen, rows, what, servers.config().options.output.form);
}

/// Prints rows. `what` they are is said if there are none.
pub fn print(screen: &mut Screen, rows: Vec<Row>, what: &str, form: Form) {
    if form == Form::Json {
        let array: Value = rows.into_iter().map(|row| row.json).collect();
        return screen.json_text(&screen.secrets.mask_json(format!("{array:#}")));
    }
    if rows.is_empty() {
        return screen.hint(&format!("There are no {what}."));
    }
    let layout = screen.layout(Stream::Out);
    let mut lines = Vec::new();
    for Row {
        name,
        facts,
        description,
        ..
    } in rows
    {
        let words = |style, text: &str| {
            one_line(text)
                .split(' ')
                .map(|word| layout.style(style, word))
                .collect::<Vec<_>>()
                .join(" ")
        };
        let heading = layout
            .wrap(&format!("{} {}", words(BOLD, &name), words(DIM, &facts)), 4)
            .join("\n    ");
        lines.push(heading);
        if !description.trim().is_empty() {
            lines.extend(screen.format(
                Stream::Out,
                PLAIN,
                "  ",
                &shorten(&one_line(&description), 400),
            ));
        }
    }
    screen.queue(Stream::Out, lines);
    screen.paint(Vec::new());
}

fn signature<'a>(parameters: impl Iterator<Item = (&'a str, bool)>) -> String {
    let shown = parameters.map(|(name, is_required)| {
        if is_required {
            format!("{name}=")
        } else {
            format!("[{name}=]")
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}

pub fn parameters(tool: &ToolDefinition) -> String {
    signature(
        form::fields(tool.schema())
            .take(50)
            .map(|field| (field.name, field.is_required)),
    )
}

pub fn arguments(prompt: &Prompt) -> String {
    signature(
        prompt
            .arguments
            .iter()
            .map(|argument| (&*argument.name, argument.required)),
    )
}

fn server_rows(hub: &Hub) -> Vec<Row> {
    let row = |server: &std::sync::Arc<Server>| {
        let (offer, target) = (server.offer(), server.spec.definition.target());
        let state = match server.state() {
            ServerState::Off => "off",
            ServerState::Starting => "starting",
            ServerState::Ready if server.has_crashed() => "stopped",
            ServerState::Ready => "ready",
            ServerState::NeedsLogin(_) => "needs login",
            ServerState::Failed(_) => "failed",
        };
        let revision = Some(&offer.info.revision).filter(|revision| !revision.is_empty());
        let (tools, resources, prompts) = (
            offer.tools.len(),
            offer.resources.len(),
            offer.prompts.len(),
        );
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
            facts: revision.map_or(state.into(), |revision| {
                format!("{state}, MCP {revision}, {}", counts())
            }),
            json: json!({
                "name": server.name(), "state": state, "revision": revision, "target": target, "error": server.problem().map(worded),
                "tools": tools, "resources": resources, "prompts": prompts,
                "version": offer.info.implementation["version"], "capabilities": offer.info.capabilities,
                "instructions": offer.info.instructions,
            }),
            description: server.problem().map(worded).unwrap_or(target),
        }
    };
    hub.servers().iter().map(row).collect()
}

fn tool_rows(catalog: &Catalog, servers: &Servers) -> Vec<Row> {
    let rows = catalog.tools.iter().map(|entry| {
        let permission = servers.permission(entry);
        let approval = match permission {
            Permission::Denied => "denied",
            Permission::Allowed => "allowed",
            Permission::ReadOnly => "read-only",
            Permission::AutoApproved
                if !entry.server.spec.auto_approves(&entry.definition.name) =>
            {
                "approved until local data"
            }
            Permission::AutoApproved => "autoApprove",
            Permission::Remembered => "always approved",
            Permission::Asks => "asks first",
        };
        let mut json = entry.definition.json.clone();
        json["name"] = json!(entry.name);
        json["tool"] = json!(entry.definition.name);
        json["server"] = json!(entry.server.name());
        json["approval"] = json!(permission);
        let facts = format!(
            "{} ({}, {approval})",
            parameters(&entry.definition),
            entry.server.name()
        );
        Row {
            name: entry.name.clone(),
            facts,
            description: entry.definition.description().into(),
            json,
        }
    });
    let withheld = catalog.withheld().map(|(server, tool, reason)| Row {
        name: tool.name.clone(),
        facts: format!("({}, not offered)", server.name()),
        description: format!("It is not offered, because {reason}."),
        json: json!({"name": tool.name, "server": server.name(), "withheld": reason}),
    });
    rows.chain(withheld).collect()
}

fn resource_rows(catalog: &Catalog) -> Vec<Row> {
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

fn prompt_rows(catalog: &Catalog, taken: &[&str]) -> Vec<Row> {
    let rows = catalog.prompts(taken).into_iter().map(|CatalogPrompt { command: name, server, prompt }| Row {
        facts: format!("{} ({})", arguments(prompt), server.name()),
        description: prompt.description.clone(),
        json: json!({"name": name, "description": prompt.description, "arguments": prompt.arguments, "server": server.name()}),
        name: format!("/{name}"),
    });
    rows.collect()
}

fn own_prompt_rows(catalog: &Catalog, servers: &Servers, taken: &[&str]) -> Vec<Row> {
    let row = |shortcut| {
        let Shortcut::Prompt(prompt) = shortcut else {
            return None;
        };
        let (file, description) = (prompt.path.display().to_string(), prompt.description());
        Some(Row {
            name: format!("/{}", prompt.name),
            facts: format!("({file})"),
            json: json!({"name": prompt.name, "description": description, "arguments": [], "file": file}),
            description,
        })
    };
    Shortcut::all(&servers.config(), catalog, taken)
        .into_iter()
        .filter_map(row)
        .collect()
}

/// A skill whose name another command has is shown without a slash.
fn skill_rows(catalog: &Catalog, servers: &Servers, taken: &[&str]) -> Vec<Row> {
    let config = servers.config();
    let shortcuts = Shortcut::all(&config, catalog, taken);
    let skills = shortcuts
        .iter()
        .filter(|shortcut| matches!(shortcut, Shortcut::Skill(_)));
    let commands: HashSet<&str> = skills.map(Shortcut::name).collect();
    let row = |skill: Skill| {
        let (key, place) = match &skill.home {
            Home::Folder(local) => ("folder", local.folder.display().to_string()),
            Home::Server(server, _) => ("server", server.name().into()),
        };
        let is_command = commands.contains(skill.name.as_str());
        let remark = if !is_command {
            ", no command: the name is taken"
        } else if skill.is_for_model() {
            ""
        } else {
            ", not offered to the model"
        };
        Row {
            name: format!("{}{}", if is_command { "/" } else { "" }, skill.name),
            facts: format!("({place}{remark})"),
            description: skill.description().into(),
            json: json!({"name": skill.name, "description": skill.description(), key: place}),
        }
    };
    Skill::all(&config, catalog).into_iter().map(row).collect()
}

/// `passages` are where a search has found its words.
pub fn conversation(saved: &Saved, passages: &[String]) -> Row {
    let beginning = saved.beginning();
    let title = saved.title().unwrap_or(beginning.question);
    let time = saved.time();
    let mut description = shorten(&title, 160).into_owned();
    for passage in passages
        .iter()
        .filter(|passage| **passage != one_line(&title))
    {
        description += &format!(" · {passage}");
    }
    Row {
        name: saved.id.clone(),
        facts: format!("{} {}", time.strftime("%F %H:%M"), beginning.folder),
        description,
        json: json!({
            "id": saved.id, "name": title, "folder": beginning.folder, "modified": time.timestamp(),
            "file": saved.path.to_string_lossy(), "matches": passages,
        }),
    }
}

/// Work that ends sooner is not worth a line.
const NOTICEABLE: Duration = Duration::from_millis(300);

/// Work that has a known number of steps.
pub struct Progress {
    what: &'static str,
    total: usize,
    began: Instant,
}

impl Progress {
    pub fn begin(what: &'static str, total: usize) -> Self {
        Self {
            what,
            total,
            began: Instant::now(),
        }
    }

    /// Paints a live line at a terminal. Whatever is written next takes its place.
    pub fn show(&self, done: usize, screen: &mut Screen) {
        if screen.is_rich(Stream::Err) && self.began.elapsed() > NOTICEABLE {
            let layout = screen.layout(Stream::Err);
            let line = format!(
                "{} {}",
                self.what,
                amount(done as f64, Some(self.total as f64))
            );
            screen.paint(vec![layout.style(DIM, &layout.fit(&line))]);
        }
    }
}
