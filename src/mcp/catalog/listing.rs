//! Reading a server's lists, page by page and item by item, so that a malformed item costs only itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::offer::MAX_SCHEMA_DEPTH;
use crate::json::{RawJson, parse_if_small};
use crate::mcp::failure::RpcError;
use crate::mcp::results::Capability;
use crate::mcp::transport::connection::Connection;
use crate::mcp::{
    Diagnostic, Failure, Offer, Prompt, Resource, ServedSkill, ToolDefinition, ToolFault,
};

const MAX_PAGES: usize = 2_000;
const MAX_ITEMS: usize = 50_000;

static READINGS: AtomicU64 = AtomicU64::new(1);

/// The shortest time for which any page says that it holds.
type ShortestLifetime = Mutex<Option<Duration>>;

/// One of the lists that a server may have.
#[derive(Clone, Copy)]
struct ListKind {
    capability: Capability,
    method: &'static str,
    /// The field of a page that holds the items.
    key: &'static str,
}

const TOOLS: ListKind = ListKind {
    capability: Capability::Tools,
    method: "tools/list",
    key: "tools",
};
const RESOURCES: ListKind = ListKind {
    capability: Capability::Resources,
    method: "resources/list",
    key: "resources",
};
const TEMPLATES: ListKind = ListKind {
    capability: Capability::Resources,
    method: "resources/templates/list",
    key: "resourceTemplates",
};
const PROMPTS: ListKind = ListKind {
    capability: Capability::Prompts,
    method: "prompts/list",
    key: "prompts",
};

const SKILLS: ListKind = ListKind {
    capability: Capability::Skills,
    method: "skills/list",
    key: "skills",
};

/// Reads all that the server offers. `is_wanted` filters the tools by name.
pub async fn read_offer(
    connection: &Connection,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Offer, Failure> {
    connection.wire().lists_changed.store(false, Relaxed);
    let lifetime = ShortestLifetime::default();
    let (tools, resources, templates, prompts, skills) = tokio::join!(
        read_tools(connection, is_wanted, &lifetime),
        read_optional(connection, RESOURCES, &lifetime),
        read_optional(connection, TEMPLATES, &lifetime),
        read_optional(connection, PROMPTS, &lifetime),
        read_skills(connection, &lifetime),
    );
    Ok(Offer {
        version: READINGS.fetch_add(1, Relaxed),
        info: connection.info.clone(),
        startup: Duration::ZERO,
        lifetime: *lifetime.lock(),
        tools: tools?,
        resources: resources
            .iter()
            .chain(&templates)
            .filter_map(Resource::read)
            .collect(),
        prompts: prompts.iter().filter_map(Prompt::read).collect(),
        skills,
    })
}

async fn read_tools(
    connection: &Connection,
    is_wanted: impl Fn(&str) -> bool,
    lifetime: &ShortestLifetime,
) -> Result<Vec<Arc<ToolDefinition>>, Failure> {
    #[derive(Default, Deserialize)]
    struct Named {
        name: String,
    }
    // Some servers have tools and forget to say so.
    let declares_others =
        connection.info.has(Capability::Resources) || connection.info.has(Capability::Prompts);
    if declares_others && !connection.info.has(Capability::Tools) {
        return Ok(Vec::new());
    }
    let listed = read_pages(connection, TOOLS, lifetime).await?;
    let mut names = HashSet::new();
    let mut tools = Vec::new();
    for definition in &listed.items {
        let Named { name } = serde_json::from_str(definition.text()).unwrap_or_default();
        if !is_wanted(&name) {
            continue;
        }
        let tool = match serde_json::from_str(definition.text()) {
            Ok(definition) => ToolDefinition::read(definition),
            Err(_) => Err(ToolFault::TooDeep {
                name: name.clone(),
                limit: MAX_SCHEMA_DEPTH,
            }),
        };
        let fault = match tool {
            Err(fault) => fault,
            Ok(_)
                if listed
                    .sendable
                    .as_ref()
                    .is_some_and(|all| !all.contains(&name)) =>
            {
                ToolFault::InvalidHeader(name)
            }
            Ok(_) if !names.insert(name.clone()) => ToolFault::Duplicate(name),
            Ok(tool) => {
                tools.push(Arc::new(tool));
                continue;
            }
        };
        connection.wire().note(Diagnostic::UnusableTool(fault));
    }
    Ok(tools)
}

async fn read_skills(
    connection: &Connection,
    lifetime: &ShortestLifetime,
) -> Vec<Arc<ServedSkill>> {
    let mut skills = Vec::new();
    for listed in read_optional(connection, SKILLS, lifetime).await {
        match ServedSkill::read(&listed) {
            Ok(skill) => skills.push(skill.into()),
            Err(fault) => connection.wire().note(Diagnostic::UnusableSkill {
                uri: listed["uri"].to_string(),
                fault: fault.to_string(),
            }),
        }
    }
    skills
}

/// A server is still of use without this list.
async fn read_optional(
    connection: &Connection,
    list: ListKind,
    lifetime: &ShortestLifetime,
) -> Vec<Value> {
    if !connection.info.has(list.capability) {
        return Vec::new();
    }
    match read_pages(connection, list, lifetime).await {
        Ok(listed) => listed.items.iter().map(RawJson::to_value).collect(),
        // The failure of the whole connection is reported by itself.
        Err(failure) if connection.is_closed() || matches!(failure, Failure::Unauthorized(_)) => {
            Vec::new()
        }
        Err(failure) => {
            connection.wire().note(Diagnostic::ListFailed {
                method: list.method,
                cause: failure.to_string(),
            });
            Vec::new()
        }
    }
}

#[derive(Default)]
struct Listed {
    items: Vec<RawJson>,
    /// As in [`super::connection::Reply::sendable_tools`], for all the pages.
    sendable: Option<HashSet<String>>,
}

async fn read_pages(
    connection: &Connection,
    list: ListKind,
    lifetime: &ShortestLifetime,
) -> Result<Listed, Failure> {
    let mut listed = Listed::default();
    let mut seen = HashSet::new();
    let mut cursors = HashSet::new();
    let mut params = json!({});
    loop {
        let reply = match connection.send(list.method, &params, None).await {
            Err(failure)
                if failure.code() == Some(RpcError::METHOD_NOT_FOUND) && cursors.is_empty() =>
            {
                return Ok(listed);
            }
            reply => reply?,
        };
        // Null is how Go writes an empty list.
        if reply
            .result
            .field(list.key)
            .is_some_and(|items| !items.starts_with('['))
        {
            return Err(Failure::Unfinished(format!(
                "its \"{}\" is not an array",
                list.key
            )));
        }
        if let Some(names) = reply.sendable_tools {
            listed.sendable.get_or_insert_default().extend(names);
        }
        let (items, cursor) = split_page(&reply.result, list, lifetime);
        let is_empty = items.is_empty();
        let before = listed.items.len();
        // Only what an earlier page had is dropped here. Twins on one page are the server's own fault.
        listed.items.extend(
            items
                .into_iter()
                .filter(|item| seen.is_empty() || !seen.contains(&item.hash())),
        );

        let only_repeats = !is_empty && listed.items.len() == before;
        let Some(cursor) = cursor else {
            return Ok(listed);
        };
        seen.extend(listed.items[before..].iter().map(RawJson::hash));
        if only_repeats || !cursors.insert(cursor.to_string()) {
            connection.wire().note(Diagnostic::StuckCursor {
                method: list.method,
            });
            return Ok(listed);
        }
        if cursors.len() >= MAX_PAGES || listed.items.len() >= MAX_ITEMS {
            connection.wire().note(Diagnostic::EndlessList {
                method: list.method,
                items: listed.items.len(),
            });
            return Ok(listed);
        }
        params = json!({"cursor": cursor});
    }
}

/// A page's items, and the cursor of the next.
fn split_page(
    page: &RawJson,
    list: ListKind,
    lifetime: &ShortestLifetime,
) -> (Vec<RawJson>, Option<Value>) {
    if let Some(stated) = page
        .small_field("ttlMs")
        .as_u64()
        .map(Duration::from_millis)
    {
        let mut shortest = lifetime.lock();
        *shortest = Some(shortest.map_or(stated, |other| other.min(stated)));
    }

    let cursor = page.field("nextCursor").and_then(parse_if_small);
    (page.copy_items_of(list.key), cursor)
}
