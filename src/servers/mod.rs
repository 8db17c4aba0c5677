//! The bundled servers. They are ordinary child processes, which the host treats like any other.

mod github;
mod http;
mod readme;
mod sqlite;
mod time;
mod web;
mod wikipedia;

use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt};

use crate::config::Settings;
use crate::config::cli::Bundled;

/// Serves on stdio, or over HTTP at `address`, whose URL is given to `announce`.
pub async fn run(
    server: Bundled,
    address: Option<&str>,
    settings: &Settings,
    announce: impl FnOnce(&str),
) -> Result<()> {
    let http = address
        .map(|address| http::Binding { address, token: settings.variables.real(http::TOKEN_VARIABLE) });
    match server {
        Bundled::Time => serve(time::Time, http, announce).await,
        Bundled::Sqlite { db_path, read_only } => {
            serve(sqlite::Sqlite::new(db_path, read_only, settings), http, announce).await
        }
        Bundled::Wikipedia { api_url, language } => {
            serve(wikipedia::Wikipedia::new(api_url, &language, settings)?, http, announce).await
        }
        Bundled::Github { api_url } => serve(github::Github::new(api_url, settings)?, http, announce).await,
    }
}

async fn serve(
    server: impl ServerHandler + Clone,
    http: Option<http::Binding<'_>>,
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

fn describe(name: &str, capabilities: ServerCapabilities) -> ServerConfig {
    ServerConfig::new(capabilities)
        .with_server_info(Implementation::new(format!("hobnob-{name}"), env!("CARGO_PKG_VERSION")))
}

/// A failure is a tool error, which the model reads, and not a protocol error.
fn answer(outcome: Result<impl ToString>) -> CallToolResult {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text.to_string())]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

fn default_limit() -> usize {
    5
}
