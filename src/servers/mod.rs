//! The bundled servers. They are ordinary child processes, which the host treats like any other.

mod github;
mod http;
pub mod options;
mod readme;
mod sqlite;
mod time;
mod web;
mod wikipedia;

use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt};

use crate::config::Config;
use options::Bundled;

/// Serves on stdio, or over HTTP at `address`, whose URL is given to `announce`.
pub async fn run(
    server: Bundled,
    address: Option<&str>,
    config: &Config,
    announce: impl FnOnce(&str),
) -> Result<()> {
    let token = config.variables.real(http::TOKEN_VARIABLE);
    let http = address.map(|address| http::HttpOptions { address, token });
    match server {
        Bundled::Time => serve(time::Time, http, announce).await,
        Bundled::Sqlite { db_path, read_only } => {
            let mode = if read_only {
                sqlite::Writability::ReadOnly
            } else {
                sqlite::Writability::ReadWrite
            };
            let server = sqlite::Sqlite::new(db_path, mode, config)?;
            serve(server, http, announce).await
        }
        Bundled::SqliteWorker { db_path } => sqlite::worker::run(&db_path),
        Bundled::Wikipedia {
            api_url,
            language,
            contact,
        } => {
            let server = wikipedia::Wikipedia::new(api_url, &language, contact, config)?;
            serve(server, http, announce).await
        }
        Bundled::Github { api_url } => {
            let server = github::Github::new(api_url, config)?;
            serve(server, http, announce).await
        }
    }
}

async fn serve(
    server: impl ServerHandler + Clone,
    http: Option<http::HttpOptions<'_>>,
    announce: impl FnOnce(&str),
) -> Result<()> {
    if let Some(binding) = http {
        return http::serve(server, binding, announce).await;
    }
    match server.serve(rmcp::transport::stdio_pipes()).await {
        Ok(service) => drop(service.waiting().await?),
        Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// What a server says of itself in the handshake.
pub fn describe(name: &str, capabilities: ServerCapabilities) -> ServerConfig {
    ServerConfig::new(capabilities).with_server_info(Implementation::new(
        format!("hobnob-{name}"),
        env!("CARGO_PKG_VERSION"),
    ))
}

/// A failure is a tool error, which the model reads, and not a protocol error.
pub fn answer(outcome: Result<impl ToString>) -> CallToolResult {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text.to_string())]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

/// How many hits a search gives unless it is told.
pub fn default_limit() -> usize {
    5
}
