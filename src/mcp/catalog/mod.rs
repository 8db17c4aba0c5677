//! All servers' tools, resources and prompts, under names that are unique and that every API accepts.
//!
//! [`listing`] reads one server's [`offer`], with its [`skills`]. The [`Catalog`] joins the offers, searches their
//! tools by a [`tool_index`], and finds a resource's server by its [`uri_template`].
//! Until a server has started, its offer may come from the [`memory`] of an earlier run.

pub mod listing;
mod memory;
pub mod offer;
pub mod skills;
mod tool_index;
pub mod uri_template;

use std::collections::{HashMap, HashSet};
use std::iter::repeat;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::json;

use super::results::Capability;
use super::{Offer, Prompt, Resource, Server, ToolDefinition};
use crate::config::ToolNames;
use crate::protocol::Hint;
use crate::text::{Index, digest, legal_name, prefix, suggestion};

/// The longest name that every model API takes.
pub const MAX_NAME: usize = 64;

/// What all the servers offer at one moment.
#[derive(Default)]
pub struct Catalog {
    pub offers: Vec<(Arc<Server>, Arc<Offer>)>,
    pub tools: Vec<CatalogTool>,
    /// The positions in `tools`, by the name that each is offered under.
    by_name: HashMap<String, usize>,
    /// The positions in `tools`, by their servers' names for them, which several may share.
    by_own_name: HashMap<String, Vec<usize>>,
    /// Built by the first search.
    index: OnceLock<Index>,
}

/// A server's tool, with the name that it is offered under.
#[derive(Clone)]
pub struct CatalogTool {
    /// What the model and the user call it.
    pub name: String,
    pub server: Arc<Server>,
    pub definition: Arc<ToolDefinition>,
}

impl CatalogTool {
    pub fn names(&self) -> ToolNames<'_> {
        ToolNames {
            server: Some(self.server.name()),
            own: &self.definition.name,
            offered: &self.name,
        }
    }
}

fn qualified_name(server: &Server, tool: &ToolDefinition) -> String {
    format!("{}__{}", server.name(), tool.name)
}

fn all_tools(
    offers: &[(Arc<Server>, Arc<Offer>)],
) -> impl Iterator<Item = (&Arc<Server>, &Arc<ToolDefinition>)> {
    offers
        .iter()
        .flat_map(|(server, offer)| repeat(server).zip(&offer.tools))
}

impl Catalog {
    /// A tool keeps its own name unless that is illegal, another server's too, or one of `reserved`.
    pub fn new(offers: Vec<(Arc<Server>, Arc<Offer>)>, reserved: &[&'static str]) -> Self {
        let all = || all_tools(&offers).filter(|(_, tool)| tool.why_withheld().is_none());
        let own_names = || all().map(|(_, tool)| tool.name.as_str());
        let lost = offers.iter().flat_map(|(_, offer)| &offer.lost_tools);
        let others = lost.map(String::as_str).chain(reserved.iter().copied());
        let uses = own_names().chain(others).counts();
        let prefixes: Vec<String> = offers
            .iter()
            .map(|(server, _)| legal_name(&format!("{}__", server.name())))
            .collect();
        // A name that looks like another server's would pass for it under an approval of `SERVER__*`.
        let keeps_name = |name: &str| {
            uses[name] == 1
                && name.len() <= MAX_NAME
                && legal_name(name) == name
                && !prefixes.iter().any(|p| name.starts_with(p))
        };
        let kept = own_names().filter(|name| keeps_name(name));
        let mut taken: HashSet<String> = kept.map(String::from).collect();
        let qualified: HashSet<String> = all()
            .map(|(server, tool)| qualified_name(server, tool))
            .collect();
        let mut catalog = Self::default();
        for (server, tool) in all() {
            let mut name = tool.name.clone();
            if !keeps_name(&name) {
                let exact = qualified_name(server, tool);
                name = legal_name(&exact);
                // Made legal, `d.e` must not take the name by which `d_e` is called.
                let is_anothers = name != exact && qualified.contains(&name);
                if name.len() > MAX_NAME || is_anothers || !taken.insert(name.clone()) {
                    let mark = digest(json!([server.name(), tool.name]).to_string());
                    name = format!("{}_{}", prefix(&name, MAX_NAME - 9), &mark[..8]);
                }
            }
            catalog.push(CatalogTool {
                name,
                server: server.clone(),
                definition: tool.clone(),
            });
        }
        Self { offers, ..catalog }
    }

    /// The same catalog with only some of the tools, under the same names.
    pub fn narrowed(&self, is_kept: impl Fn(&CatalogTool) -> bool) -> Self {
        let mut catalog = Self {
            offers: self.offers.clone(),
            ..Self::default()
        };
        for tool in self.tools.iter().filter(|tool| is_kept(tool)) {
            catalog.push(tool.clone());
        }
        catalog
    }

    fn push(&mut self, tool: CatalogTool) {
        let position = self.tools.len();
        self.by_name.entry(tool.name.clone()).or_insert(position);
        let namesakes = self.by_own_name.entry(tool.definition.name.clone());
        namesakes.or_default().push(position);
        self.tools.push(tool);
    }

    /// The tool that is offered under exactly this name.
    pub fn offered_as(&self, name: &str) -> Option<&CatalogTool> {
        Some(&self.tools[*self.by_name.get(name)?])
    }

    /// The tools that their own servers call `own_name`.
    pub fn namesakes(&self, own_name: &str) -> impl Iterator<Item = &CatalogTool> {
        let positions = self.by_own_name.get(own_name).into_iter().flatten();
        positions.map(|position| &self.tools[*position])
    }

    /// By the name that it is offered under, as `SERVER__TOOL` or `SERVER:TOOL`, or by an own name that is unique.
    pub fn tool(&self, name: &str) -> Result<&CatalogTool> {
        if let Some(entry) = self.offered_as(name) {
            return Ok(entry);
        }
        if let Some(server) = self.loser_of(name) {
            bail!("{name} is a tool of the server {server}, which is unavailable.");
        }
        // A server's name may itself hold the separator, or end in a part of it.
        let qualified = self.servers().filter_map(|server| {
            let rest = name.strip_prefix(server.name())?;
            let own_name = rest.strip_prefix(':').or(rest.strip_prefix("__"))?;
            self.tool_of(server.name(), own_name)
        });
        // A name that starts with a server's own never reaches a tool of another server.
        let mut names = self.servers().map(|server| server.name());
        let named_server = names.find(|server| name.starts_with(&format!("{server}__")));
        let namesakes = self
            .namesakes(name)
            .filter(|tool| named_server.is_none_or(|server| server == tool.server.name()));
        let found: Vec<_> = namesakes.chain(qualified).collect();
        if let [only] = found[..] {
            return Ok(only);
        }
        if !found.is_empty() {
            let names = found.iter().map(|tool| &tool.name).join(" or ");
            bail!("several servers have a tool named {name}. Use {names}.");
        }
        if let Some((.., reason)) = self.withheld().find(|(_, tool, _)| tool.name == name) {
            bail!("{name} is not offered, because {reason}.");
        }
        let near = suggestion(name, self.tools.iter().map(|tool| &tool.name));
        bail!("there is no tool named {name}.{near}")
    }

    /// The unavailable server that had a tool of this name.
    pub fn loser_of(&self, name: &str) -> Option<&str> {
        let had_it = |offer: &Offer| offer.lost_tools.iter().any(|lost| lost == name);
        let (server, _) = self.offers.iter().find(|(_, offer)| had_it(offer))?;
        Some(server.name())
    }

    /// The tools that match some words, best first.
    pub fn search(&self, query: &str) -> impl Iterator<Item = &CatalogTool> {
        let index = self.index.get_or_init(|| tool_index::build(&self.tools));
        index.rank(query).map(|position| &self.tools[position])
    }

    /// The tools that cannot be offered, each with the reason.
    pub fn withheld(&self) -> impl Iterator<Item = (&Server, &ToolDefinition, &'static str)> {
        all_tools(&self.offers)
            .filter_map(|(server, tool)| Some((&**server, &**tool, tool.why_withheld()?)))
    }

    /// A tool by the names that its server has for itself and for it.
    pub fn tool_of(&self, server: &str, own_name: &str) -> Option<&CatalogTool> {
        self.namesakes(own_name)
            .find(|tool| tool.server.name() == server)
    }

    pub fn resources(&self) -> impl Iterator<Item = (&Arc<Server>, &Resource)> {
        let offers = self.offers.iter();
        offers.flat_map(|(server, offer)| repeat(server).zip(&offer.resources))
    }

    /// The servers that list `uri`, or else have a template for it, or else have resources of its scheme.
    fn resource_servers(&self, uri: &str) -> Vec<&Arc<Server>> {
        let scheme = |uri: &str| uri.split_once(':').map(|(scheme, _)| scheme.to_owned());
        let own_scheme = scheme(uri).filter(|scheme| !scheme.starts_with("http"));
        let claims: [&dyn Fn(&Resource) -> bool; 3] = [
            &|resource| !resource.is_template && resource.matches(uri),
            &|resource| resource.matches(uri),
            &|resource| own_scheme.is_some() && own_scheme == scheme(&resource.uri),
        ];
        for claim in claims {
            let offers = self.offers.iter();
            let claimants = offers.filter(|(_, offer)| offer.resources.iter().any(claim));
            let servers: Vec<_> = claimants.map(|(server, _)| server).collect();
            if !servers.is_empty() {
                return servers;
            }
        }
        Vec::new()
    }

    /// Whether any server has a claim to `uri`.
    pub fn has_resource(&self, uri: &str) -> bool {
        !self.resource_servers(uri).is_empty()
    }

    /// The one server with the best claim to `uri`, unless one is named. A link in a result need not be listed, so where
    /// only one server has resources at all, that one is asked.
    pub fn reader_of(&self, uri: &str, named: Option<&str>) -> Result<&Arc<Server>> {
        if let Some(name) = named {
            let found = self.servers().find(|server| server.name() == name);
            return found.with_context(|| format!("there is no server named {name}."));
        }
        match &self.resource_servers(uri)[..] {
            [] => {}
            [only] => return Ok(only),
            several => {
                let names = several.iter().map(|server| server.name()).join(", ");
                let cause = format!("several servers may have the resource {uri}: {names}.");
                bail!(Hint::ChooseServer.after(cause));
            }
        }
        let has_resources = |server: &&Arc<Server>| server.offer().info.has(Capability::Resources);
        let only = self.servers().filter(has_resources).exactly_one().ok();
        only.with_context(|| {
            let near = suggestion(uri, self.resources().map(|(_, resource)| &resource.uri));
            Hint::ChooseServer.after(format!("no server lists the resource {uri}.{near}"))
        })
    }

    /// All the prompts. None has a command that is in `taken`.
    pub fn prompts(&self, taken: &[&str]) -> Vec<CatalogPrompt> {
        let prompts = self.offers.iter().flat_map(|(_, offer)| &offer.prompts);
        let names = prompts.map(|prompt| &*prompt.name);
        let uses = names.chain(taken.iter().copied()).counts();
        let mut all = Vec::new();
        for (server, offer) in &self.offers {
            for prompt in offer.prompts.iter().cloned() {
                let command = match uses[&*prompt.name] {
                    1 => prompt.name.clone(),
                    _ => format!("{}:{}", server.name(), prompt.name),
                };
                all.push(CatalogPrompt {
                    command,
                    server: server.clone(),
                    prompt,
                });
            }
        }
        all
    }

    /// The prompt that has this command, or that `SERVER:NAME` names.
    pub fn prompt(&self, name: &str, taken: &[&str]) -> Option<CatalogPrompt> {
        let is_named = |listed: &CatalogPrompt| {
            listed.command == name
                || name.split_once(':') == Some((listed.server.name(), &listed.prompt.name))
        };
        self.prompts(taken).into_iter().find(is_named)
    }

    /// The servers whose offers here are from an earlier run.
    pub fn remembered(&self) -> impl Iterator<Item = &Arc<Server>> {
        let offers = self.offers.iter().filter(|(_, offer)| offer.is_remembered);
        offers.map(|(server, _)| server)
    }

    pub fn servers(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.offers.iter().map(|(server, _)| server)
    }
}

/// A server's prompt, with the command that calls for it.
pub struct CatalogPrompt {
    /// `NAME`, or `SERVER:NAME` where that is taken.
    pub command: String,
    pub server: Arc<Server>,
    pub prompt: Prompt,
}
