//! What the model is told before the conversation: the system prompt, and the servers' `context`.

use std::collections::HashSet;
use std::fmt::Write;
use std::sync::Arc;

use futures::future::join_all;

use super::offer::Offered;
use crate::config::{Config, Profile};
use crate::conversation::{Conversation, Record, Source};
use crate::llm::ToolSpec;
use crate::mcp::{
    Catalog, CatalogTool, EMPTY, Failure, FileStore, Hub, Offer, Server, ServerState,
};
use crate::protocol::Reporter;
use crate::protocol::message::text_of;
use crate::text::{byte_size, count, first_sentence, quoted, shorten};

const MAX_INSTRUCTIONS: usize = 8_000;
/// While the model searches. A small window gets less.
const MAX_TOOL_NAMES: usize = 12_000;
const MAX_CONTEXT: usize = 48_000;

/// What stands in a request before its messages. It stays the same from turn to turn, so that caches hit.
pub struct Preamble {
    pub system: String,
    pub tools: Arc<[ToolSpec]>,
    /// Whether `find_tools` stands in for the catalog.
    pub is_searching: bool,
}

/// The user's template, and then what the servers add.
pub fn prompt(
    template: &str,
    catalog: &Catalog,
    offered: &Offered,
    profile: &Profile,
    config: &Config,
) -> String {
    let tools = if offered.is_searching {
        servers_in_brief(catalog, profile)
    } else {
        tools_in_brief(catalog, profile)
    };
    let mut prompt = template.replace("{tools}", &tools);
    // Nothing else tells a model that searches what there is to find.
    if offered.is_searching && !template.contains("{tools}") {
        let _ = write!(prompt, "\n\nTools:\n{tools}");
    }
    for (server, offer) in instructors(catalog, config) {
        let about = format!(
            "Instructions from the MCP server \"{}\", about its own tools",
            server.name()
        );
        let instructions = shorten(&offer.info.instructions, MAX_INSTRUCTIONS);
        let _ = write!(
            prompt,
            "\n\n{}",
            quoted(&about, "server-instructions", &instructions)
        );
    }
    let servers = catalog.offers.iter().map(|(server, _)| server);
    let unavailable: Vec<&str> = servers
        .filter(|server| server.problem().is_some())
        .map(|server| server.name())
        .collect();
    if !unavailable.is_empty() {
        let _ = write!(
            prompt,
            "\n\nThese servers are unavailable, and so are their tools: {}.",
            unavailable.join(", ")
        );
    }
    prompt.trim_start().into()
}

/// The servers whose instructions the model is given.
fn instructors<'c>(
    catalog: &'c Catalog,
    config: &Config,
) -> impl Iterator<Item = &'c (Arc<Server>, Arc<Offer>)> {
    catalog.offers.iter().filter(|(server, offer)| {
        !offer.info.instructions.is_empty() && !config.options.policy.denies_server(server.name())
    })
}

/// Records the local data that comes in with the servers' instructions, such as the tables of a database.
pub fn note_private_instructions(
    conversation: &mut Conversation,
    catalog: &Catalog,
    config: &Config,
) {
    for (server, offer) in instructors(catalog, config) {
        if offer.info.has_private_instructions() {
            conversation.add_local_data(Source::Server(server.name().into()));
        }
    }
}

/// A line for each tool, with the first sentence of its description.
fn tools_in_brief(catalog: &Catalog, profile: &Profile) -> String {
    let line = |tool: &CatalogTool| {
        format!(
            "- {}: {}",
            tool.name,
            shorten(first_sentence(tool.definition.description()), 120)
        )
    };
    let usable = catalog
        .tools
        .iter()
        .filter(|tool| !profile.withheld_tools.contains(&tool.name));
    let lines: Vec<String> = usable.map(line).collect();
    if lines.is_empty() {
        "(none)".into()
    } else {
        lines.join("\n")
    }
}

/// A line for each server, with the names of all its tools, or with a few of them where that is too long.
fn servers_in_brief(catalog: &Catalog, profile: &Profile) -> String {
    const EXAMPLES: usize = 3;
    let room = profile
        .window
        .map_or(MAX_TOOL_NAMES, |tokens| MAX_TOOL_NAMES.min(tokens / 2));
    let list = |most: usize| {
        let line = |tools: &[CatalogTool]| {
            let names: Vec<&str> = tools
                .iter()
                .take(most)
                .map(|tool| tool.name.as_str())
                .collect();
            let server = tools[0].server.name();
            if names.len() == tools.len() {
                format!("- {server}: {}", names.join(" "))
            } else {
                format!(
                    "- {server}: {}, such as {}",
                    count(tools.len(), "tool"),
                    names.join(", ")
                )
            }
        };
        let by_server = catalog
            .tools
            .chunk_by(|a, b| a.server.name() == b.server.name());
        by_server.map(line).collect::<Vec<_>>().join("\n")
    };
    let names = Some(list(usize::MAX))
        .filter(|all| all.len() <= room)
        .unwrap_or_else(|| list(EXAMPLES));
    format!(
        "{}\nUse find_tools to find the one you need.",
        shorten(&names, room)
    )
}

/// Reads the `context` of each server that is ready, once for a conversation. A server that starts late has
/// its turn at a later step. `tried` holds those that have been asked in this turn.
pub async fn read_contexts(
    conversation: &mut Conversation,
    hub: &Hub,
    config: &Config,
    reporter: &Reporter,
    tried: &mut HashSet<String>,
) {
    let mut servers = hub.servers();
    servers.retain(|server| {
        !server.spec.definition.context.is_empty()
            && matches!(server.state(), ServerState::Ready)
            && !conversation.history().has_context_of(server.name())
            && !config.options.policy.denies_server(server.name())
            && tried.insert(server.name().into())
    });
    let files = FileStore(conversation.files_folder());
    let texts = join_all(
        servers
            .iter()
            .map(|server| read_context(server, &files, reporter)),
    )
    .await;
    for (server, text) in servers.iter().zip(texts) {
        let Some(text) = text else { continue };
        if !text.is_empty()
            && let Some(source) = Source::of_server(&server.spec)
        {
            conversation.add_local_data(source);
        }
        conversation.append(Record::Context {
            text,
            server: Some(server.name().into()),
        });
    }
}

/// `None` if the server gave no answer, and should be asked again.
async fn read_context(server: &Server, files: &FileStore, reporter: &Reporter) -> Option<String> {
    let uris = &server.spec.definition.context;
    let results = join_all(uris.iter().map(|uri| server.read(uri))).await;
    let mut sections = Vec::new();
    for (uri, result) in uris.iter().zip(results) {
        match result {
            Ok(result) => {
                let text = text_of(&files.resource(&result));
                if text == EMPTY {
                    continue;
                }
                if text.len() > MAX_CONTEXT {
                    reporter.warn(format!(
                        "Only the first {} of the context {uri} are given to the model.",
                        byte_size(MAX_CONTEXT)
                    ));
                }
                let about = format!(
                    "The resource {uri} from the MCP server \"{}\", as data",
                    server.name()
                );
                sections.push(quoted(&about, "resource", &shorten(&text, MAX_CONTEXT)));
            }
            Err(failure) => {
                reporter.warn(format!(
                    "Server {}: cannot read the context {uri}: {failure}",
                    server.name()
                ));
                if !matches!(failure, Failure::Refused(_)) {
                    return None;
                }
            }
        }
    }
    Some(sections.join("\n\n"))
}
