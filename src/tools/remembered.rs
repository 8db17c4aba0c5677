//! The approvals that the user has given with "always", in `approvals.json`.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::Config;
use crate::config::launch::{Launch, Surroundings};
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
    /// A digest of what the server's program takes from the environment. Approvals of 0.2.0 and before have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    surroundings: Option<String>,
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
            surroundings: Some(digest(json!(surroundings_of(tool)).to_string())),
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
        let all = Self::all(config).unwrap_or_default();
        if all.is_empty() {
            return false;
        }
        let present = Self::of(tool);
        let older = Self {
            surroundings: None,
            ..present.clone()
        };
        all.contains(&present)
            || (all.contains(&older) && surroundings_of(tool).variables.is_empty())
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

fn surroundings_of(tool: &CatalogTool) -> Surroundings {
    match &tool.server.spec.launch {
        Ok(Launch::Stdio(program)) => program.surroundings(),
        _ => Surroundings::default(),
    }
}
