//! All the tools that can be called at one moment, by name.

use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;

use super::{BUILTINS, Builtin, Narrowing, Tool};
use crate::config::{Config, Offering, SessionOptions, ToolNames};
use crate::llm::text::names::{bare_name, meant_name};
use crate::mcp::{Catalog, CatalogTool, Hub, Offer, Server};
use crate::protocol::{DELEGATE, RUN_SCRIPT};

/// The servers' tools, and what the host's own are made from.
#[derive(Clone)]
pub struct Toolset {
    pub hub: Hub,
    pub catalog: Arc<Catalog>,
    pub config: Arc<Config>,
    pub options: Rc<SessionOptions>,
    pub narrowing: Rc<Narrowing>,
    /// The model's, which sets how much a host tool returns at once.
    pub window: Option<usize>,
    /// The names that the model was given for tools which their servers no longer offer under them.
    pub withdrawn: Vec<String>,
}

impl Toolset {
    /// The tool that goes by this name. The error says what may have been meant.
    pub fn find(&self, name: &str) -> Result<&dyn Tool> {
        ensure!(
            !self.is_withdrawn(name),
            "{name} is no longer the tool that you were told of."
        );
        match self.builtins().find(|builtin| builtin.name() == name) {
            Some(builtin) => Ok(builtin),
            None => Ok(self.catalog.tool(name)?),
        }
    }

    fn is_withdrawn(&self, name: &str) -> bool {
        self.withdrawn.iter().any(|withdrawn| withdrawn == name)
    }

    /// Takes the catalog as it is now. A name that would then reach another tool than before reaches none.
    pub fn catch_up(&mut self) {
        let live = self.narrowing.applied_to(self.hub.catalog());
        let earlier = mem::replace(&mut self.catalog, live);
        for tool in &earlier.tools {
            let live = self.catalog.offered_as(&tool.name);
            if live.is_none_or(|live| live.names() != tool.names()) {
                self.withdrawn.push(tool.name.clone());
            }
        }
    }

    /// The name of the tool that a model means. A name that any tool has, offered or not, stays as it is.
    pub fn meant<'a>(&'a self, written: &'a str) -> &'a str {
        let is_known = |name: &&str| {
            let mut withheld = self.catalog.withheld();
            self.find(name).is_ok()
                || self.is_withdrawn(name)
                || self.catalog.loser_of(name).is_some()
                || self.catalog.namesakes(name).next().is_some()
                || withheld.any(|(_, tool, _)| tool.name == *name)
        };
        let bare = bare_name(written);
        let exact = [written, bare].into_iter().find(is_known);
        let near = || meant_name(bare, self.names().map(|names| names.offered));
        exact.or_else(near).unwrap_or(bare)
    }

    /// As [`Self::find`], with the real names in the error where they are few enough.
    pub fn find_for_model(&self, name: &str) -> Result<&dyn Tool> {
        const MOST: usize = 30;
        self.find(name).map_err(|error| {
            let failed = self.catalog.servers().find(|one| one.problem().is_some());
            let mut names = self.catalog.tools.iter().map(|tool| &tool.name);
            match (failed, names.len()) {
                (Some(server), _) => anyhow!(
                    "{error} The server {} is unavailable, and may have it.",
                    server.name()
                ),
                (None, 1..=MOST) => {
                    anyhow!("{error} Call one of these instead: {}.", names.join(", "))
                }
                (None, _) => error,
            }
        })
    }

    pub fn builtins(&self) -> impl Iterator<Item = &'static dyn Builtin> + Clone {
        let turn = self.options.turn;
        BUILTINS.into_iter().filter(move |builtin| {
            let offering = match builtin.name() {
                RUN_SCRIPT => turn.scripts,
                DELEGATE => turn.delegate,
                _ => Offering::Auto,
            };
            offering != Offering::Never && self.narrowing.has(ToolNames::of_host(builtin.name()))
        })
    }

    /// The names of everything that a pattern could match.
    pub fn names(&self) -> impl Iterator<Item = ToolNames<'_>> + Clone {
        let ours = self.builtins().map(|tool| ToolNames::of_host(tool.name()));
        self.catalog
            .tools
            .iter()
            .map(CatalogTool::names)
            .chain(ours)
    }

    /// The offers of the servers that are not denied.
    pub fn permitted_offers(&self) -> impl Iterator<Item = &(Arc<Server>, Arc<Offer>)> {
        let offers = self.catalog.offers.iter();
        offers.filter(|(server, _)| !self.options.policy.denies_server(server.name()))
    }
}
