//! The bundled servers. They are ordinary child processes, which the host treats like any other.
//!
//! [`options`] names them: [`files`], [`shell`], [`time`], [`sqlite`], [`wikipedia`] and [`github`]. Each is served
//! on stdio or over [`http`]. The last two share a client in [`web`], and [`readme`] searches what GitHub returns.

mod files;
mod github;
mod http;
pub mod options;
mod readme;
mod shell;
mod sqlite;
mod time;
mod web;
mod wikipedia;

use anyhow::{Result, ensure};
use rmcp::model::{CallToolResult, ContentBlock, Implementation, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt};

use crate::config::Config;
use http::HttpOptions;
use options::Bundled;

/// Serves on stdio, or over HTTP at `address`, whose URL is given to `announce`.
pub async fn run(
    server: Bundled,
    address: Option<&str>,
    config: &Config,
    announce: fn(&str),
) -> Result<()> {
    let token = config.variables.real(http::TOKEN_VARIABLE);
    let http = address.map(|address| HttpOptions {
        address,
        token,
        announce,
    });
    // Any user of this computer can reach a loopback port.
    if matches!(server, Bundled::Files { .. } | Bundled::Shell) && http.is_some() {
        let variable = http::TOKEN_VARIABLE;
        ensure!(
            token.is_some(),
            "this server acts as you, so it needs a bearer token. Set {variable} to a long random one."
        );
    }
    match server {
        Bundled::Files { folders } => serve(files::Files::new(folders, config)?, http).await,
        Bundled::Shell => serve(shell::Shell::new(config), http).await,
        Bundled::Time => serve(time::Time, http).await,
        Bundled::Sqlite(options) => serve(sqlite::Sqlite::new(options, config)?, http).await,
        Bundled::SqliteWorker { db_path } => sqlite::worker::run(db_path),
        Bundled::Wikipedia(wiki) => serve(wikipedia::Wikipedia::new(wiki, config)?, http).await,
        Bundled::Github { api_url } => serve(github::Github::new(api_url, config)?, http).await,
    }
}

async fn serve(server: impl ServerHandler + Clone, http: Option<HttpOptions<'_>>) -> Result<()> {
    if let Some(options) = http {
        return http::serve(server, options).await;
    }
    match server.serve(rmcp::transport::stdio_pipes()).await {
        Ok(service) => drop(service.waiting().await?),
        Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

/// What a server says of itself in the handshake.
fn describe(name: &str, capabilities: ServerCapabilities) -> ServerConfig {
    let program = Implementation::new(name, env!("CARGO_PKG_VERSION"));
    ServerConfig::new(capabilities).with_server_info(program)
}

/// A failure is a tool error, which the model reads, and not a protocol error.
fn answer(outcome: Result<impl ToString>) -> CallToolResult {
    match outcome {
        Ok(text) => CallToolResult::success(vec![ContentBlock::text(text.to_string())]),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
    }
}

/// How many hits a search gives unless it is told.
fn default_limit() -> usize {
    5
}
