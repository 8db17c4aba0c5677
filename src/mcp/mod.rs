//! The MCP client: connections, their processes, and the catalog of names. rmcp's types stay in this folder.

pub mod catalog;
pub mod check;
mod connect;
pub mod content;
mod credentials;
mod elicitation;
mod oauth;
pub mod offer;
mod remote;
mod server;
mod session;
mod stdio;
mod text_transport;
mod wire;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use futures::future::join_all;

use crate::config::Settings;
use crate::config::folders::Folders;
use crate::config::secrets::Secrets;
use crate::config::server::ServerSpec;
use crate::event::Reporter;
use crate::platform::Supervisor;
use crate::text::suggestion;
use catalog::Catalog;
pub use server::{Server, State};
pub use session::Failure;

/// What all connections share.
pub struct Host {
    reporter: Reporter,
    supervisor: Supervisor,
    folders: Folders,
    secrets: Secrets,
    shows_frames: bool,
}

/// The servers of this run. Clones share them.
#[derive(Clone)]
pub struct Hub {
    host: Arc<Host>,
    servers: Arc<Mutex<Vec<Arc<Server>>>>,
    catalog: Arc<Mutex<Arc<Catalog>>>,
}

impl Hub {
    pub fn new(settings: &Settings, reporter: Reporter, supervisor: Supervisor) -> Self {
        let (folders, secrets) = (settings.folders.clone(), settings.secrets.clone());
        let host =
            Host { reporter, supervisor, folders, secrets, shows_frames: settings.options.verbose > 1 };
        Self { host: host.into(), servers: Arc::default(), catalog: Arc::default() }
    }

    /// A server that is not among ours and has not been started, for logging in and out.
    pub fn detached(&self, spec: ServerSpec) -> Arc<Server> {
        Server::new(spec, self.host.clone())
    }

    /// Makes `specs` the servers, starting them in the background. One that is unchanged and well keeps running.
    pub fn apply(&self, specs: Vec<ServerSpec>) {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        let mut old = std::mem::take(&mut *servers);
        for spec in specs {
            let kept = old.iter().position(|server| server.spec == spec && server.problem().is_none());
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
        self.servers.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn server(&self, name: &str) -> Result<Arc<Server>> {
        let servers = self.servers();
        servers.iter().find(|server| server.name() == name).cloned().with_context(|| {
            format!(
                "there is no server named {name}.{}",
                suggestion(name, servers.iter().map(|server| server.name()))
            )
        })
    }

    pub fn has_unavailable(&self) -> bool {
        self.servers().iter().any(|server| server.problem().is_some())
    }

    /// The catalog after changed lists have been read again and failures reported.
    pub async fn refresh(&self) -> Arc<Catalog> {
        for server in self.servers() {
            server.attend().await;
        }
        self.catalog()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        let offers: Vec<_> =
            self.servers().into_iter().map(|server| (server.clone(), server.offer())).collect();
        let mut catalog = self.catalog.lock().unwrap_or_else(PoisonError::into_inner);
        if !catalog
            .offers
            .iter()
            .map(|(_, offer)| Arc::as_ptr(offer))
            .eq(offers.iter().map(|(_, offer)| Arc::as_ptr(offer)))
        {
            *catalog = Catalog::new(offers).into();
        }
        catalog.clone()
    }

    pub async fn close(&self) {
        join_all(self.servers().iter().map(|server| server.close())).await;
    }
}
