//! The servers of one run, and the catalog of what they offer together.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::join_all;
use parking_lot::Mutex;

use super::{Catalog, Server};
use crate::config::{Config, Detail, Folders, Saving, Secrets, ServerSpec};
use crate::platform::Supervisor;
use crate::protocol::Reporter;
use crate::text::suggestion;

/// The servers of this run. Clones share them.
#[derive(Clone)]
pub struct Hub {
    shared: Arc<Shared>,
    reserved: Rc<[&'static str]>,
    servers: Arc<Mutex<Vec<Arc<Server>>>>,
    catalog: Arc<Mutex<Arc<Catalog>>>,
}

impl Hub {
    /// No tool is offered under one of the `reserved` names.
    pub fn new(
        config: &Config,
        reporter: Reporter,
        supervisor: Supervisor,
        reserved: Rc<[&'static str]>,
    ) -> Self {
        let shared = Shared {
            reporter,
            supervisor,
            folders: config.folders.clone(),
            secrets: config.secrets.clone(),
            saving: config.options.saving,
            detail: config.options.output.detail,
        };
        Self {
            shared: shared.into(),
            reserved,
            servers: Arc::default(),
            catalog: Arc::default(),
        }
    }

    /// A server that is not among ours and has not been started, for logging in and out.
    pub fn detached(&self, spec: ServerSpec) -> Arc<Server> {
        Server::new(spec, self.shared.clone())
    }

    /// Makes `specs` the servers, starting them in the background. One that is unchanged and well keeps running.
    pub fn apply(&self, specs: Vec<ServerSpec>) {
        let mut servers = self.servers.lock();
        let mut old = std::mem::take(&mut *servers);
        for spec in specs {
            let kept = old
                .iter()
                .position(|server| server.spec == spec && server.problem().is_none());
            servers.push(kept.map(|at| old.remove(at)).unwrap_or_else(|| {
                let server = self.detached(spec);
                if !server.spec.definition.disabled {
                    server.start();
                }
                server
            }));
        }
        old.iter().for_each(|server| server.stop());
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.servers.lock().clone()
    }

    pub fn server(&self, name: &str) -> Result<Arc<Server>> {
        let servers = self.servers();
        servers
            .iter()
            .find(|server| server.name() == name)
            .cloned()
            .with_context(|| {
                format!(
                    "there is no server named {name}.{}",
                    suggestion(name, servers.iter().map(|server| server.name()))
                )
            })
    }

    pub fn has_starting(&self) -> bool {
        self.servers().iter().any(|server| server.is_starting())
    }

    pub fn has_unavailable(&self) -> bool {
        self.servers()
            .iter()
            .any(|server| server.problem().is_some())
    }

    /// The catalog after changed lists have been read again and failures reported.
    pub async fn refresh(&self) -> Arc<Catalog> {
        for server in self.servers() {
            server.refresh().await;
        }
        self.catalog()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        let offers: Vec<_> = self
            .servers()
            .into_iter()
            .map(|server| (server.clone(), server.offer()))
            .collect();
        let mut catalog = self.catalog.lock();
        if !catalog
            .offers
            .iter()
            .map(|(_, offer)| Arc::as_ptr(offer))
            .eq(offers.iter().map(|(_, offer)| Arc::as_ptr(offer)))
        {
            *catalog = Catalog::new(offers, &self.reserved).into();
        }
        catalog.clone()
    }

    pub async fn close(&self) {
        join_all(self.servers().iter().map(|server| server.close())).await;
    }
}

/// Made once, by the hub.
pub struct Shared {
    pub reporter: Reporter,
    pub supervisor: Supervisor,
    pub folders: Folders,
    pub secrets: Secrets,
    pub saving: Saving,
    pub detail: Detail,
}
