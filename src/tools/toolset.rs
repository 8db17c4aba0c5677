//! All the tools that can be called at one moment, by name.

use std::rc::Rc;
use std::sync::Arc;

use super::builtin::load_skill::LOAD_SKILL;
use super::builtin::read_resource::ReadResource;
use super::builtin::{self, Builtin, Materials};
use super::{RUN_SCRIPT, ServerTool, Tool};
use crate::config::{Config, ToolNames};
use crate::llm::text::names::{bare_name, meant_name};
use crate::mcp::Catalog;

/// The servers' tools and the host's own.
pub struct Toolset {
    pub catalog: Arc<Catalog>,
    builtins: Vec<Rc<dyn Builtin>>,
}

impl Toolset {
    /// `window` is the model's, which sets how much a host tool returns at once.
    pub fn new(catalog: Arc<Catalog>, config: &Config, window: Option<usize>) -> Self {
        let builtins = builtin::all(&Materials {
            catalog: catalog.clone(),
            config,
            window,
        });
        Self { catalog, builtins }
    }

    /// For callers other than the model, who reach only servers. It reads no skill.
    pub fn of_servers(catalog: Arc<Catalog>, config: &Config) -> Self {
        let surroundings = Materials {
            catalog: catalog.clone(),
            config,
            window: None,
        };
        Self {
            catalog,
            builtins: vec![Rc::new(ReadResource::new(&surroundings))],
        }
    }

    /// The tool that goes by this name. The error says what may have been meant.
    pub fn find(&self, name: &str) -> Result<Rc<dyn Tool>, String> {
        if let Some(builtin) = self.builtins.iter().find(|builtin| builtin.name() == name) {
            return Ok(builtin.clone());
        }
        let tool = self.catalog.tool(name).map_err(|error| error.to_string())?;
        Ok(Rc::new(ServerTool(tool.clone())))
    }

    /// The name of the tool that a model means. A name that any tool has, offered or not, stays as it is.
    pub fn meant<'a>(&'a self, written: &'a str) -> &'a str {
        let is_known = |name: &&str| {
            self.find(name).is_ok()
                || self.catalog.namesakes(name).next().is_some()
                || self
                    .catalog
                    .withheld()
                    .any(|(_, tool, _)| tool.name == *name)
        };
        let bare = bare_name(written);
        let servers = self.catalog.tools.iter().map(|tool| tool.name.as_str());
        let names = servers.chain(self.builtins.iter().map(|builtin| builtin.name()));
        let exact = [written, bare].into_iter().find(is_known);
        exact.or_else(|| meant_name(bare, names)).unwrap_or(bare)
    }

    /// As [`Self::find`], with the real names in the error where they are few enough.
    pub fn find_for_model(&self, name: &str) -> Result<Rc<dyn Tool>, String> {
        const MOST: usize = 30;
        self.find(name).map_err(|error| {
            let names: Vec<&str> = self.catalog.tools.iter().map(|tool| &*tool.name).collect();
            match names.len() {
                1..=MOST => format!("{error} Call one of these instead: {}.", names.join(", ")),
                _ => error,
            }
        })
    }

    /// As [`Self::find`], less the host's tools that act on the conversation itself.
    pub fn find_for_script(&self, name: &str) -> Result<Rc<dyn Tool>, String> {
        if [RUN_SCRIPT, LOAD_SKILL].contains(&name) {
            return Err(format!("a script cannot call {name}."));
        }
        self.find(name)
    }

    pub fn builtins(&self) -> impl Iterator<Item = &dyn Builtin> {
        self.builtins.iter().map(Rc::as_ref)
    }

    /// The names of everything that a pattern could match.
    pub fn names(&self) -> impl Iterator<Item = ToolNames<'_>> {
        let ours = self
            .builtins()
            .map(|builtin| ToolNames::of_host(builtin.name()));
        self.catalog
            .tools
            .iter()
            .map(|tool| tool.names())
            .chain(ours)
    }
}
