//! The approvals that the user has given with "always", in `approvals.json`.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::Config;
use crate::files;
use crate::mcp::catalog::CatalogTool;
use crate::text::{digest, legal_name};

/// One such approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub server: String,
    pub name: String,
    /// Of the tool's definition and of what its server reaches, so that the approval lapses when either changes.
    fingerprint: String,
}

impl Remembered {
    pub fn fingerprint(tool: &CatalogTool) -> String {
        let mut subject = json!([tool.server.spec.identity, tool.definition.json]);
        subject.sort_all_objects();
        digest(subject.to_string())
    }

    fn of(tool: &CatalogTool) -> Self {
        Self {
            server: tool.server.name().into(),
            name: tool.definition.name.clone(),
            fingerprint: Self::fingerprint(tool),
        }
    }

    fn file(config: &Config) -> PathBuf {
        config.folders.data.join("approvals.json")
    }

    pub fn all(config: &Config) -> Result<Vec<Self>> {
        files::load_json(&Self::file(config))
    }

    /// Whether the tool, as it is now, has been approved for always.
    pub fn covers(config: &Config, tool: &CatalogTool) -> bool {
        Self::all(config).is_ok_and(|all| !all.is_empty() && all.contains(&Self::of(tool)))
    }

    /// Whether a tool of this name and server was approved, whatever it was like then.
    pub fn names(config: &Config, tool: &CatalogTool) -> bool {
        let is_namesake = |approved: &Self| {
            approved.server == tool.server.name() && approved.name == tool.definition.name
        };
        Self::all(config).is_ok_and(|all| all.iter().any(is_namesake))
    }

    pub fn add(config: &Config, tool: &CatalogTool) -> Result<()> {
        files::update_json(&Self::file(config), |all: &mut Vec<Self>| {
            all.push(Self::of(tool))
        })
    }

    /// Forgets the approvals of `TOOL`, `SERVER:TOOL` or `SERVER__TOOL`, and returns them.
    pub fn revoke(config: &Config, tool: &str) -> Result<Vec<Self>> {
        let is_meant = |Self { server, name, .. }: &mut Self| {
            let qualified = format!("{server}__{name}");
            [
                name.clone(),
                format!("{server}:{name}"),
                legal_name(&qualified),
                qualified,
            ]
            .contains(&tool.into())
        };
        files::update_json(&Self::file(config), |all: &mut Vec<Self>| {
            all.extract_if(.., is_meant).collect()
        })
    }
}
