//! The lists of servers, tools, resources, prompts, skills, agents and conversations, each for people and as JSON.

use std::collections::HashSet;
use std::iter::once;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Chat, Shortcut};
use crate::config::{Agent, ServerSpec};
use crate::conversation::{Beginning, Saved, store};
use crate::json::{Lenient, LenientSchema};
use crate::mcp::{Resource, Server, ServerState};
use crate::protocol::Problem;
use crate::text::foreign::one_line;
use crate::text::{count, shorten};
use crate::tools::{Caller, Executor, Gate, Home, Permission, Skill};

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
    Prompts,
    Skills,
    Agents,
}

impl Row {
    fn new(name: &str, facts: String, description: &str, json: Value) -> Self {
        Self {
            name: name.into(),
            facts,
            description: description.into(),
            json,
        }
    }

    /// `passages` are where a search has found its words.
    pub(crate) fn of_conversation(saved: &Saved, passages: &[String]) -> Self {
        let Beginning {
            folder, question, ..
        } = saved.beginning();
        let (title, time) = (saved.title().unwrap_or(question), saved.time());
        let others = passages.iter().filter(|one| **one != one_line(&title));
        let description = once(&shorten(&title, 160).into_owned())
            .chain(others)
            .join(" · ");
        let json = json!({
            "id": saved.id, "name": title, "folder": folder, "modified": time.timestamp(),
            "file": saved.path.to_string_lossy(), "matches": passages,
        });
        let facts = format!("{} {folder}", time.strftime("%F %H:%M"));
        Self::new(&saved.id, facts, &description, json)
    }
}

impl Chat {
    /// A list as it stands now. `word` puts a server's problem into the front end's words.
    pub fn list(&self, list: List, word: fn(Problem) -> String) -> Vec<Row> {
        let catalog = self.host.hub.catalog();
        let servers = catalog.servers().map(|server| server_row(server, word));
        match list {
            List::Servers => servers.collect(),
            List::Server(name) => servers.filter(|row| row.name == name).collect(),
            List::Tools => tool_rows(&self.session.executor(Caller::Model)),
            List::Resources => self.marking_denied(catalog.resources().map(resource_row)),
            List::Prompts => self.marking_denied(self.shortcuts().iter().filter_map(prompt_row)),
            List::Skills => self.skill_rows(),
            List::Agents => self.agent_rows(),
        }
    }

    fn marking_denied(&self, rows: impl Iterator<Item = Row>) -> Vec<Row> {
        let policy = &self.session.options.policy;
        let mut rows = rows.collect_vec();
        for row in &mut rows {
            if row.json["server"]
                .as_str()
                .is_some_and(|server| policy.denies_server(server))
            {
                row.facts += ", denied";
            }
        }
        rows
    }

    /// The latest saved conversations.
    pub fn recent_conversations(&self, most: usize) -> Vec<Row> {
        let all = store::list(&self.config().folders.conversations());
        let row = |saved| Row::of_conversation(saved, &[]);
        all.iter().take(most).map(row).collect()
    }

    pub fn tool_count(&self) -> usize {
        self.session.tools().catalog.tools.len()
    }

    /// The entries of the servers that are turned on.
    pub fn enabled_servers(&self) -> Vec<ServerSpec> {
        let servers = self.host.hub.servers();
        let specs = servers.iter().map(|server| server.spec.clone());
        specs.filter(|spec| !spec.definition.disabled).collect()
    }

    fn agent_rows(&self) -> Vec<Row> {
        let row = |agent: &Arc<Agent>| {
            let (file, ignored) = (
                agent.path.display().to_string(),
                self.session.ignored_in(agent),
            );
            let remark = ignored
                .iter()
                .map(|words| format!("; ignored: {words}"))
                .join("");
            let json = json!({"name": agent.name, "description": agent.description, "file": file, "model": agent.model, "ignored": ignored});
            Row::new(
                &agent.name,
                format!("({file}{remark})"),
                &agent.description,
                json,
            )
        };
        self.config().agents().all.iter().map(row).collect()
    }

    /// A skill whose name another command has is shown without a slash.
    fn skill_rows(&self) -> Vec<Row> {
        let mut shortcuts = self.shortcuts();
        shortcuts.retain(|shortcut| matches!(shortcut, Shortcut::Skill(_)));
        let commands: HashSet<&str> = shortcuts.iter().map(Shortcut::name).collect();
        let row = |skill: &Skill| {
            let (key, place) = match &skill.home {
                Home::Folder(local) => ("folder", local.folder.display().to_string()),
                Home::Server(server, _) => ("server", server.name().into()),
            };
            let (slash, remark) = match commands.contains(&*skill.name) {
                false => ("", ", no command: the name is taken"),
                true if skill.is_for_model() => ("/", ""),
                true => ("/", ", not offered to the model"),
            };
            let json = json!({"name": skill.name, "description": skill.description(), key: place});
            let name = format!("{slash}{}", skill.name);
            let facts = format!("({place}{remark})");
            Row::new(&name, facts, skill.description(), json)
        };
        Skill::all(&self.session.tools()).iter().map(row).collect()
    }
}

/// Names, each with whether it is required, as they are typed.
pub fn signature<'a>(parameters: impl Iterator<Item = (&'a str, bool)>) -> String {
    let shown = |(name, is_required)| match is_required {
        true => format!("{name}="),
        false => format!("[{name}=]"),
    };
    parameters.map(shown).join(" ")
}

/// The signature of a tool that has this input schema.
pub fn parameters(schema: &Value) -> String {
    let names = schema["properties"].entries().take(50);
    signature(names.map(|(name, _)| (&**name, schema.requires(name))))
}

fn server_row(server: &Server, word: fn(Problem) -> String) -> Row {
    let (offer, target) = (server.offer(), server.spec.definition.target());
    let (info, problem) = (&offer.info, server.problem().map(word));
    let state = match server.state() {
        ServerState::Off => "off",
        ServerState::Starting => "starting",
        ServerState::Ready if server.has_crashed() => "stopped",
        ServerState::Ready => "ready",
        ServerState::NeedsLogin(_) => "needs login",
        ServerState::Failed(_) => "failed",
    };
    let revision = Some(&info.revision).filter(|revision| !revision.is_empty());
    let [tools, resources, prompts] = [
        offer.tools.len(),
        offer.resources.len(),
        offer.prompts.len(),
    ];
    let mut facts = vec![state.to_owned()];
    if let Some(revision) = revision {
        facts.extend([format!("MCP {revision}"), count(tools, "tool")]);
        facts.extend([count(resources, "resource"), count(prompts, "prompt")]);
    }
    let json = json!({
        "name": server.name(), "state": state, "revision": revision, "target": target, "error": problem,
        "tools": tools, "resources": resources, "prompts": prompts, "version": info.implementation["version"],
        "capabilities": info.capabilities, "instructions": info.instructions,
    });
    let about = problem.unwrap_or(target);
    Row::new(server.name(), facts.join(", "), &about, json)
}

/// Each with what holds for its call by the `executor`.
fn tool_rows(executor: &Executor) -> Vec<Row> {
    let catalog = &executor.tools.catalog;
    let offered = catalog.tools.iter().map(|tool| {
        let (server, definition) = (&tool.server, &tool.definition);
        let permission = Gate(executor).permission_of_tool(tool);
        let approval = match permission {
            Permission::Denied => "denied",
            Permission::Allowed => "allowed",
            Permission::ReadOnly => "read-only",
            Permission::AutoApproved if server.spec.auto_approves(&definition.name, None) => {
                "autoApprove"
            }
            Permission::AutoApproved => "approved until local data",
            Permission::Remembered => "always approved",
            Permission::ForConversation => "approved for this conversation",
            Permission::Asks => "asks first",
        };
        let mut json = definition.json.clone();
        json["name"] = json!(tool.name);
        json["tool"] = json!(definition.name);
        json["server"] = json!(server.name());
        json["approval"] = json!(permission);
        let usage = parameters(definition.schema());
        let facts = format!("{usage} ({}, {approval})", server.name());
        Row::new(&tool.name, facts, definition.description(), json)
    });
    let withheld = catalog.withheld().map(|(server, tool, reason)| Row {
        name: tool.name.clone(),
        facts: format!("({}, not offered)", server.name()),
        description: format!("It is not offered, because {reason}."),
        json: json!({"name": tool.name, "server": server.name(), "withheld": reason}),
    });
    offered.chain(withheld).collect()
}

fn resource_row((server, resource): (&Arc<Server>, &Resource)) -> Row {
    let key = match resource.is_template {
        true => "uriTemplate",
        false => "uri",
    };
    let json = json!({"name": resource.name, key: resource.uri, "description": resource.description, "server": server.name()});
    let facts = format!("{} ({})", resource.name, server.name());
    Row::new(&resource.uri, facts, &resource.description, json)
}

fn prompt_row(shortcut: &Shortcut) -> Option<Row> {
    let (key, place) = match shortcut {
        Shortcut::Served(served) => ("server", served.server.name().into()),
        Shortcut::Prompt(own) => ("file", own.path.display().to_string()),
        Shortcut::Skill(_) => return None,
    };
    let description = shortcut.description();
    let (name, arguments) = (shortcut.name(), shortcut.arguments().unwrap_or_default());
    let json =
        json!({"name": name, "description": description, "arguments": arguments, key: place});
    let facts = format!("{} ({place})", shortcut.usage());
    Some(Row::new(&format!("/{name}"), facts, &description, json))
}
