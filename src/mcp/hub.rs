//! The servers of one run, and the catalog of what they offer together.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::future::join_all;
use parking_lot::Mutex;

use super::{Catalog, Offer, Server};
use crate::config::{Config, Detail, Folders, Saving, Secrets, ServerSpec, Strictness};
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
            strictness: config.options.strictness,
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
            let server = kept.map_or_else(|| self.detached(spec), |at| old.remove(at));
            if kept.is_none() && !server.spec.definition.disabled {
                server.start();
            }
            servers.push(server);
        }
        for server in old {
            server.stop();
        }
    }

    pub fn servers(&self) -> Vec<Arc<Server>> {
        self.servers.lock().clone()
    }

    pub fn server(&self, name: &str) -> Result<Arc<Server>> {
        let servers = self.servers();
        if let Some(server) = servers.iter().find(|server| server.name() == name) {
            return Ok(server.clone());
        }
        let near = suggestion(name, servers.iter().map(|server| server.name()));
        bail!("there is no server named {name}.{near}")
    }

    /// Whether any server is starting of which nothing is known.
    pub fn has_unknown(&self) -> bool {
        self.servers()
            .iter()
            .any(|server| server.is_starting() && !server.is_remembered())
    }

    pub fn has_unavailable(&self) -> bool {
        let servers = self.servers();
        servers.iter().any(|server| server.problem().is_some())
    }

    /// The catalog after changed lists have been read again and failures reported.
    pub async fn refresh(&self) -> Arc<Catalog> {
        for server in self.servers() {
            server.refresh().await;
        }
        self.catalog()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        let with_offer = |server: &Arc<Server>| (server.clone(), server.offer());
        let offers: Vec<_> = self.servers().iter().map(with_offer).collect();
        let identity = |(_, offer): &(_, Arc<Offer>)| Arc::as_ptr(offer);
        let mut catalog = self.catalog.lock();
        let known = catalog.offers.iter().map(identity);
        if known.ne(offers.iter().map(identity)) {
            *catalog = Catalog::new(offers, &self.reserved).into();
        }
        catalog.clone()
    }

    pub async fn close(&self) {
        join_all(self.servers().iter().map(|server| server.close())).await;
    }
}

/// What all the servers of a hub have in common.
pub struct Shared {
    pub reporter: Reporter,
    pub supervisor: Supervisor,
    pub folders: Folders,
    pub secrets: Secrets,
    pub saving: Saving,
    pub detail: Detail,
    pub strictness: Strictness,
}
