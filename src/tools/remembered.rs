//! The approvals that the user has given with "always", in `approvals.json`.

use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{Config, Launch, STEERING, Surroundings};
use crate::mcp::{CatalogTool, Server};
use crate::platform::files;
use crate::text::{digest, legal_name};

/// One such approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub server: String,
    pub name: String,
    /// Of the tool's definition and of what its server reaches, so that the approval lapses when either changes.
    fingerprint: String,
    /// Digests of what the server's program takes from the environment. Approvals of 0.2.0 and before have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    surroundings: Option<Surroundings>,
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
            surroundings: Some(surroundings_of(&tool.server)),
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
        let mut approvals = Self::namesakes(config, tool);
        approvals.any(|approved| approved.difference_from(tool).is_none())
    }

    /// What has changed since a tool of this name and server was last approved, if one was.
    pub fn lapse(config: &Config, tool: &CatalogTool) -> Option<String> {
        Self::namesakes(config, tool).last()?.difference_from(tool)
    }

    fn namesakes(config: &Config, tool: &CatalogTool) -> impl Iterator<Item = Self> {
        let all = Self::all(config).unwrap_or_default().into_iter();
        all.filter(|approved| {
            approved.server == tool.server.name() && approved.name == tool.definition.name
        })
    }

    fn difference_from(&self, tool: &CatalogTool) -> Option<String> {
        if self.fingerprint != Self::fingerprint(tool) {
            return Some("the tool or its server was different then".into());
        }
        let now = surroundings_of(&tool.server);
        let Some(then) = &self.surroundings else {
            let unknown = now.keys().find(|name| STEERING.contains(&name.as_str()))?;
            return Some(format!("{unknown} was not noted then"));
        };
        let mut names = now.keys().chain(then.keys());
        let changed = names.find(|name| now.get(*name) != then.get(*name))?;
        Some(format!("{changed} led elsewhere then"))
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

/// As digests, since an address may hold a password.
pub(super) fn surroundings_of(server: &Server) -> Surroundings {
    let Ok(Launch::Stdio(program)) = &server.spec.launch else {
        return Surroundings::new();
    };
    let all = program.surroundings().into_iter();
    all.map(|(name, value)| (name, digest(value))).collect()
}
