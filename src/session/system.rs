//! What the model is told before the conversation: the system prompt, and the servers' `context`.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join_all;
use itertools::Itertools;

use super::Session;
use super::offer::Offered;
use crate::config::{Profile, SystemTemplate};
use crate::conversation::{Conversation, Record, Source};
use crate::mcp::{Catalog, CatalogTool, EMPTY, Offer, Server, ServerState};
use crate::platform;
use crate::protocol::message::text_of;
use crate::text::{byte_size, count, first_sentence, quoted, shorten};
use crate::tools::Toolset;

const MAX_INSTRUCTIONS: usize = 8_000;
/// While the model searches. A small window gets less.
const MAX_TOOL_NAMES: usize = 12_000;
const MAX_CONTEXT: usize = 48_000;

/// Something in the system prompt that can change while a conversation goes on.
pub struct PromptTopic {
    /// What it is about, as a part of a sentence.
    pub name: String,
    /// What the model is told once it has changed.
    pub text: String,
}

/// The system prompt as it would be written now.
pub struct SystemText {
    pub text: String,
    pub topics: Vec<PromptTopic>,
}

impl SystemText {
    /// The user's template and rules, and then what the servers add.
    pub fn new(
        template: &SystemTemplate,
        tools: &Toolset,
        offered: &Offered,
        profile: &Profile,
    ) -> Self {
        let (catalog, written) = (&tools.catalog, &template.written);
        let in_brief = match offered.is_searching {
            true => servers_in_brief(catalog, profile),
            false => tools_in_brief(catalog, profile),
        };
        // The date has no time in it, so that conversations of one day share their start in a cache.
        let date = platform::today().to_string();
        let text = written
            .replace("{date}", &date)
            .replace("{os}", std::env::consts::OS)
            .replace("{cwd}", &tools.options.folder.to_string_lossy())
            .replace("{tools}", &in_brief);
        let mut system = Self {
            text,
            topics: Vec::new(),
        };
        if written.contains("{date}") {
            system.note("the date".into(), format!("Today is {date}."));
        }
        for (file, rules) in &template.rules {
            let file = file.display();
            let about = format!("The user's rules, from {file}");
            system.add(
                format!("the rules from {file}"),
                quoted(&about, "rules", rules),
            );
        }
        if offered.is_searching {
            // Nothing else tells a model that searches what there is to find.
            if !written.contains("{tools}") {
                system.text += &format!("\n\nTools:\n{in_brief}");
            }
            for tools in by_server(catalog) {
                let (server, names) = (
                    tools[0].server.name(),
                    tools.iter().map(|tool| &tool.name).join(" "),
                );
                let text = format!(
                    "With find_tools you can find: {}",
                    shorten(&names, MAX_TOOL_NAMES / 4)
                );
                system.note(format!("the tools of the server {server}"), text);
            }
        }
        for (server, offer) in instructors(tools) {
            let name = server.name();
            let about = format!("Instructions from the MCP server \"{name}\", about its own tools");
            let instructions = shorten(&offer.info.instructions, MAX_INSTRUCTIONS);
            let text = quoted(&about, "server-instructions", &instructions);
            system.add(format!("the instructions of the server {name}"), text);
        }
        let failed = catalog.servers().filter(|one| one.problem().is_some());
        let names = failed.map(|server| server.name()).join(", ");
        if !names.is_empty() {
            let text = format!("These servers are unavailable, and so are their tools: {names}.");
            system.add("servers that are unavailable".into(), text);
        }
        system.text = system.text.trim_start().into();
        system
    }

    fn add(&mut self, name: String, text: String) {
        self.text.extend(["\n\n", &text]);
        self.note(name, text);
    }

    fn note(&mut self, name: String, text: String) {
        self.topics.push(PromptTopic { name, text });
    }
}

fn by_server(catalog: &Catalog) -> impl Iterator<Item = &[CatalogTool]> {
    let tools = &catalog.tools;
    tools.chunk_by(|a, b| Arc::ptr_eq(&a.server, &b.server))
}

/// The servers whose instructions the model is given.
fn instructors(tools: &Toolset) -> impl Iterator<Item = &(Arc<Server>, Arc<Offer>)> {
    let offers = tools.permitted_offers();
    offers.filter(|(server, offer)| {
        let is_its = |tool: &CatalogTool| Arc::ptr_eq(&tool.server, server);
        // An agent may have been left none of the tools that they are about.
        let is_of_use = tools.narrowing.agent().is_none() || tools.catalog.tools.iter().any(is_its);
        !offer.info.instructions.is_empty() && is_of_use
    })
}

/// Records the local data that comes in with the servers' instructions, such as the tables of a database.
pub fn note_private_instructions(conversation: &Conversation, tools: &Toolset) {
    for (server, offer) in instructors(tools) {
        if offer.info.has_private_instructions() {
            conversation.add_local_data(Source::Server(server.name().into()));
        }
    }
}

/// A line for each tool, with the first sentence of its description.
fn tools_in_brief(catalog: &Catalog, profile: &Profile) -> String {
    let line = |tool: &CatalogTool| {
        let about = shorten(first_sentence(tool.definition.description()), 120);
        format!("- {}: {about}", tool.name)
    };
    let is_usable = |tool: &&CatalogTool| !profile.withheld_tools.contains(&tool.name);
    let lines = catalog.tools.iter().filter(is_usable).map(line).join("\n");
    if lines.is_empty() {
        "(none)".into()
    } else {
        lines
    }
}

/// A line for each server, with the names of all its tools, or with a few of them where that is too long.
fn servers_in_brief(catalog: &Catalog, profile: &Profile) -> String {
    const EXAMPLES: usize = 3;
    let room = MAX_TOOL_NAMES.min(profile.window.unwrap_or(usize::MAX) / 2);
    let list = |most: usize| {
        let line = |tools: &[CatalogTool]| {
            let server = tools[0].server.name();
            let mut names = tools.iter().take(most).map(|tool| &tool.name);
            if tools.len() <= most {
                return format!("- {server}: {}", names.join(" "));
            }
            let number = count(tools.len(), "tool");
            format!("- {server}: {number}, such as {}", names.join(", "))
        };
        by_server(catalog).map(line).join("\n")
    };
    let mut names = list(usize::MAX);
    if names.len() > room {
        names = shorten(&list(EXAMPLES), room).into();
    }
    format!("{names}\nUse find_tools to find the one you need.")
}

/// Reads the `context` of each server that is ready, once for a conversation. A server that starts late has
/// its turn at a later step. `tried` holds those that have been asked in this turn.
pub async fn read_contexts(session: &Session, tried: &mut HashSet<String>) {
    let conversation = &session.conversation;
    let mut servers = session.hub.servers();
    servers.retain(|server| {
        !server.spec.definition.context.is_empty()
            && matches!(server.state(), ServerState::Ready)
            && !conversation.history().has_context_of(server.name())
            && !session.options.policy.denies_server(server.name())
            && tried.insert(server.name().into())
    });
    let texts = join_all(servers.iter().map(|server| read_context(server, session))).await;
    for (server, text) in servers.iter().zip(texts) {
        let Some(text) = text else { continue };
        if !text.is_empty()
            && let Some(source) = Source::of_server(&server.spec)
        {
            conversation.add_local_data(source);
        }
        let server = Some(server.name().into());
        conversation.append(Record::Context { text, server });
    }
}

/// `None` if the server gave no answer, and should be asked again.
async fn read_context(server: &Arc<Server>, session: &Session) -> Option<String> {
    // The `context` record has the text, so the reads need none of their own.
    let executor = session.holding_executor();
    let (name, uris) = (server.name(), &server.spec.definition.context);
    let outcomes = join_all(uris.iter().map(|uri| executor.read(server, uri))).await;
    let mut sections = Vec::new();
    for (uri, outcome) in uris.iter().zip(outcomes) {
        let text = match outcome {
            Ok(output) => text_of(&output.parts(&executor.files())),
            Err(error) => {
                let is_final = error.refusal().is_some();
                let purpose = format!("Server {name}: cannot read the context {uri}");
                session.reporter.warn(error.behind(&purpose));
                if is_final {
                    continue;
                }
                return None;
            }
        };
        if text.len() > MAX_CONTEXT {
            let size = byte_size(MAX_CONTEXT);
            session.reporter.warn(format!(
                "Only the first {size} of the context {uri} are given to the model."
            ));
        }
        if text != EMPTY {
            let about = format!("The resource {uri} from the MCP server \"{name}\", as data");
            sections.push(quoted(&about, "resource", &shorten(&text, MAX_CONTEXT)));
        }
    }
    Some(sections.join("\n\n"))
}
