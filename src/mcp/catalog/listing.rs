//! Reading a server's lists, page by page and item by item, so that a malformed item costs only itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::ServerResult;
use serde_json::{Value, json};

use super::offer::MAX_SCHEMA_DEPTH;
use crate::config::ServerSpec;
use crate::json::{Lenient, RawJson, parse_if_small};
use crate::mcp::failure::RpcError;
use crate::mcp::results::Capability::{self, Prompts, Resources, Skills, Tools};
use crate::mcp::transport::connection::Connection;
use crate::mcp::{
    Diagnostic, Failure, Offer, Prompt, Resource, ServedSkill, ToolDefinition, ToolFault,
};

const MAX_PAGES: usize = 2_000;
const MAX_ITEMS: usize = 50_000;

static READINGS: AtomicU64 = AtomicU64::new(1);

/// One reading of all the lists of a server.
struct ListReader<'a> {
    connection: &'a Connection,
    /// For how long each page says that it holds, in milliseconds.
    lifetimes: Mutex<Vec<u64>>,
    /// Over HTTP: the tools whose arguments rmcp can put in headers, as their schemas ask.
    sendable: Mutex<Option<HashSet<String>>>,
    tools_on_later_pages: AtomicUsize,
}

/// Reads all that the server offers, but for the tools that its entry leaves out.
pub async fn read_offer(connection: &Connection, spec: &ServerSpec) -> Result<Offer, Failure> {
    connection.wire().lists_changed.store(false, Relaxed);
    let reader = ListReader {
        connection,
        lifetimes: Mutex::default(),
        sendable: Mutex::default(),
        tools_on_later_pages: AtomicUsize::new(0),
    };
    let (tools, mut resources, templates, prompts, skills) = tokio::join!(
        reader.tools(spec),
        reader.optional(Resources, "resources/list", "resources"),
        reader.optional(Resources, "resources/templates/list", "resourceTemplates"),
        reader.optional(Prompts, "prompts/list", "prompts"),
        reader.skills(),
    );
    resources.extend(templates);
    let shortest_lifetime = reader.lifetimes.into_inner().into_iter().min();
    Ok(Offer {
        version: READINGS.fetch_add(1, Relaxed),
        is_remembered: false,
        lost_tools: Vec::new(),
        tools_on_later_pages: reader.tools_on_later_pages.into_inner(),
        info: connection.info.clone(),
        startup: Duration::ZERO,
        lifetime: shortest_lifetime.map(Duration::from_millis),
        tools: tools?,
        resources: resources.iter().filter_map(Resource::read).collect(),
        prompts: prompts.iter().filter_map(Prompt::read).collect(),
        skills,
    })
}

impl ListReader<'_> {
    fn note(&self, diagnostic: Diagnostic) {
        self.connection.wire().note(diagnostic);
    }

    async fn tools(&self, spec: &ServerSpec) -> Result<Vec<Arc<ToolDefinition>>, Failure> {
        let info = &self.connection.info;
        // Some servers have tools and forget to say so. Only one that declares other lists is believed.
        if !info.has(Tools) && (info.has(Resources) || info.has(Prompts)) {
            return Ok(Vec::new());
        }
        let listed = self.pages("tools/list", "tools").await?;
        let sendable = self.sendable.lock().take();
        let mut names = HashSet::new();
        let mut read = |definition: &RawJson, name: String| {
            let Ok(definition) = serde_json::from_str(definition.text()) else {
                let limit = MAX_SCHEMA_DEPTH;
                return Err(ToolFault::TooDeep { name, limit });
            };
            let tool = ToolDefinition::read(definition)?;
            if sendable.as_ref().is_some_and(|all| !all.contains(&name)) {
                return Err(ToolFault::InvalidHeader(name));
            }
            if !names.insert(name.clone()) {
                return Err(ToolFault::Duplicate(name));
            }
            Ok(Arc::new(tool))
        };
        let mut tools = Vec::new();
        for definition in listed {
            let name = definition.small_field("name").text().to_owned();
            if spec.offers(&name) {
                match read(&definition, name) {
                    Ok(tool) => tools.push(tool),
                    Err(fault) => self.note(Diagnostic::UnusableTool(fault)),
                }
            }
        }
        Ok(tools)
    }

    async fn skills(&self) -> Vec<Arc<ServedSkill>> {
        let mut skills = Vec::new();
        for listed in self.optional(Skills, "skills/list", "skills").await {
            match ServedSkill::read(&listed) {
                Ok(skill) => skills.push(skill.into()),
                Err(fault) => self.note(Diagnostic::UnusableSkill {
                    uri: listed["uri"].to_string(),
                    fault: fault.to_string(),
                }),
            }
        }
        skills
    }

    /// Reads a list without which a server is still of use.
    async fn optional(&self, needed: Capability, method: &'static str, key: &str) -> Vec<Value> {
        if !self.connection.info.has(needed) {
            return Vec::new();
        }
        let failure = match self.pages(method, key).await {
            Ok(items) => return items.iter().map(RawJson::to_value).collect(),
            Err(failure) => failure,
        };
        // The failure of the whole connection is reported by itself.
        if !self.connection.is_closed() && !matches!(failure, Failure::Unauthorized(_)) {
            let cause = failure.to_string();
            self.note(Diagnostic::ListFailed { method, cause });
        }
        Vec::new()
    }

    /// The items that the pages of `method` have under `key`.
    async fn pages(&self, method: &'static str, key: &str) -> Result<Vec<RawJson>, Failure> {
        let mut all = Vec::new();
        let mut seen = HashSet::new();
        let mut cursors = HashSet::new();
        let mut params = json!({});
        loop {
            let reply = self.connection.send(method, &params, None).await;
            let code = reply.as_ref().err().and_then(Failure::code);
            if code == Some(RpcError::METHOD_NOT_FOUND) && cursors.is_empty() {
                return Ok(all);
            }
            let (page, parsed) = reply?;
            // Null, which is how Go writes an empty list, counts as no field.
            if page.field(key).is_some_and(|items| !items.starts_with('[')) {
                let cause = format!("its \"{key}\" is not an array");
                return Err(Failure::Unfinished(cause));
            }
            if let Some(ServerResult::ListToolsResult(list)) = parsed {
                let names = list.tools.iter().map(|tool| tool.name.to_string());
                self.sendable.lock().get_or_insert_default().extend(names);
            }
            let lifetime = page.small_field("ttlMs").as_u64();
            self.lifetimes.lock().extend(lifetime);

            let mut items = page.copy_items_of(key);
            let had_items = !items.is_empty();
            // Only what an earlier page had is dropped here. Twins on one page are the server's own fault.
            items.retain(|item| seen.is_empty() || !seen.contains(&item.hash()));
            all.extend_from_slice(&items);
            if key == "tools" && !cursors.is_empty() {
                self.tools_on_later_pages.fetch_add(items.len(), Relaxed);
            }
            let Some(cursor) = page.field("nextCursor").and_then(parse_if_small) else {
                return Ok(all);
            };
            seen.extend(items.iter().map(RawJson::hash));
            if (had_items && items.is_empty()) || !cursors.insert(cursor.to_string()) {
                self.note(Diagnostic::StuckCursor { method });
                return Ok(all);
            }
            if cursors.len() >= MAX_PAGES || all.len() >= MAX_ITEMS {
                let items = all.len();
                self.note(Diagnostic::EndlessList { method, items });
                return Ok(all);
            }
            params = json!({"cursor": cursor});
        }
    }
}
