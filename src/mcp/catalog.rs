//! All servers' tools, resources and prompts, under names that are unique and that every API accepts.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::offer::{Offer, Prompt, Resource, Tool};
use super::server::Server;
use super::session::Failure;
use crate::text::{digest, prefix, suggestion};

/// The host's own tools keep these names.
pub const RESERVED: [&str; 3] = ["read_resource", "read_result", "find_tools"];
const MAX_NAME: usize = 64;

#[derive(Default)]
pub struct Catalog {
    pub offers: Vec<(Arc<Server>, Arc<Offer>)>,
    pub tools: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    /// What the model and the user call it.
    pub name: String,
    pub server: Arc<Server>,
    pub tool: Arc<Tool>,
}

impl Entry {
    pub fn qualified_name(&self) -> String {
        format!("{}__{}", self.server.name(), self.tool.name)
    }

    pub async fn call(&self, arguments: &Value) -> Result<Value, Failure> {
        let result = self
            .server
            .request("tools/call", json!({"name": self.tool.name, "arguments": arguments}))
            .await?;
        if let Some(structured) = result.get("structuredContent").filter(|_| result["isError"] != true)
            && let Err(fault) = self.tool.check_output(structured)
        {
            self.server
                .wire
                .reporter
                .warn(format!("The result of {} does not match its outputSchema: {fault}", self.name));
        }
        Ok(result)
    }
}

impl Catalog {
    pub fn new(offers: Vec<(Arc<Server>, Arc<Offer>)>) -> Self {
        let all =
            || offers.iter().flat_map(|(server, offer)| offer.tools.iter().map(move |tool| (server, tool)));
        let mut uses: HashMap<&str, usize> = RESERVED.into_iter().map(|name| (name, 1)).collect();
        all().for_each(|(_, tool)| *uses.entry(&tool.name).or_default() += 1);
        let prefixes: Vec<String> =
            offers.iter().map(|(server, _)| legal(&format!("{}__", server.name()))).collect();
        // A name that looks like another server's would pass for it under `--allow SERVER__*`.
        let keeps_name = |name: &str| {
            uses[name] == 1
                && name.len() <= MAX_NAME
                && legal(name) == name
                && !prefixes.iter().any(|p| name.starts_with(p))
        };
        let mut taken: HashSet<String> =
            all().map(|(_, tool)| tool.name.clone()).filter(|name| keeps_name(name)).collect();
        let entry = |(server, tool): (&Arc<Server>, &Arc<Tool>)| {
            let mut entry = Entry { name: tool.name.clone(), server: server.clone(), tool: tool.clone() };
            if !keeps_name(&tool.name) {
                entry.name = legal(&entry.qualified_name());
                if entry.name.len() > MAX_NAME || !taken.insert(entry.name.clone()) {
                    let mark = digest(json!([server.name(), tool.name]).to_string());
                    entry.name = format!("{}_{}", prefix(&entry.name, MAX_NAME - 9), &mark[..8]);
                }
            }
            entry
        };
        Self { tools: all().map(entry).collect(), offers }
    }

    /// By the name that it is offered under, as `SERVER__TOOL` or `SERVER:TOOL`, or by an own name that is unique.
    pub fn tool(&self, name: &str) -> Result<&Entry> {
        if let Some(entry) = self.tools.iter().find(|entry| entry.name == name) {
            return Ok(entry);
        }
        let is_meant = |entry: &&Entry| {
            entry.tool.name == name
                || entry.qualified_name() == name
                || name.split_once(':') == Some((entry.server.name(), &entry.tool.name))
        };
        match self.tools.iter().filter(is_meant).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => anyhow::bail!(
                "there is no tool named {name}.{}",
                suggestion(name, self.tools.iter().map(|entry| &entry.name))
            ),
            ref several => {
                let names: Vec<&str> = several.iter().map(|entry| &*entry.name).collect();
                anyhow::bail!("several servers have a tool named {name}. Use {}.", names.join(" or "))
            }
        }
    }

    pub fn resources(&self) -> impl Iterator<Item = (&Arc<Server>, &Resource)> {
        self.offers
            .iter()
            .flat_map(|(server, offer)| offer.resources.iter().map(move |resource| (server, resource)))
    }

    /// The server that lists `uri`, or has a template for it, or at least has resources of its scheme.
    pub fn resource_server(&self, uri: &str) -> Option<&Arc<Server>> {
        let scheme = |uri: &str| uri.split_once(':').map(|(scheme, _)| scheme.to_owned());
        let matching = self.resources().filter(|(_, resource)| resource.matches(uri));
        let is_kin = |(_, resource): &(_, &Resource)| {
            scheme(uri).is_some_and(|ours| !ours.starts_with("http") && Some(ours) == scheme(&resource.uri))
        };
        let best = matching.min_by_key(|(_, resource)| resource.is_template);
        best.or_else(|| self.resources().find(is_kin)).map(|(server, _)| server)
    }

    /// As [`Self::resource_server`], unless one is named. A link in a result need not be listed, so where
    /// only one server has resources at all, that one is asked.
    pub fn reader_of(&self, uri: &str, named: Option<&str>) -> Result<&Arc<Server>> {
        if let Some(name) = named {
            let found = self.offers.iter().find(|(server, _)| server.name() == name);
            return found
                .map(|(server, _)| server)
                .with_context(|| format!("there is no server named {name}."));
        }
        let mut readers =
            self.offers.iter().map(|(server, _)| server).filter(|server| server.offer().has_resources);
        let only = readers.next().filter(|_| readers.next().is_none());
        self.resource_server(uri).or(only).with_context(|| {
            format!(
                "no server lists the resource {uri}. Name the server to ask it anyway.{}",
                suggestion(uri, self.resources().map(|(_, r)| &r.uri))
            )
        })
    }

    /// Each prompt with its command: `NAME`, or `SERVER:NAME` where that is taken.
    pub fn prompts(&self, is_taken: impl Fn(&str) -> bool) -> Vec<(String, &Arc<Server>, &Prompt)> {
        let all = || {
            self.offers
                .iter()
                .flat_map(|(server, offer)| offer.prompts.iter().map(move |prompt| (server, prompt)))
        };
        let mut uses: HashMap<&str, usize> = HashMap::new();
        all().for_each(|(_, prompt)| *uses.entry(&prompt.name).or_default() += 1);
        let named = all().map(|(server, prompt)| {
            let clashes = uses[&*prompt.name] > 1 || is_taken(&prompt.name);
            (
                if clashes { format!("{}:{}", server.name(), prompt.name) } else { prompt.name.clone() },
                server,
                prompt,
            )
        });
        named.collect()
    }
}

pub fn legal(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') { name } else { format!("_{name}") }
}
