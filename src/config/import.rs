//! Another host's servers, each with all that narrowed it there: kept where we can, and otherwise named.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::{Itertools, chain};
use serde_json::{Value, json};

use super::definition::unread_keys;
use super::server_file::{self, Entry};
use super::{Config, Definition};
use crate::json::Lenient;
use crate::protocol::Problem;

/// Lists of the servers that are off, in the settings of Claude Code and of Gemini CLI.
const SWITCHED_OFF: [&str; 4] = [
    "/disabledMcpServers",
    "/disabledMcpjsonServers",
    "/excludeMCPServers",
    "/mcp/excluded",
];
/// Lists of the only servers that are on.
const ONLY_ON: [&str; 2] = ["/allowMCPServers", "/mcp/allowed"];
/// Settings beside the servers that narrow any of them.
const NARROWING_ALL: [&str; 3] = ["/sandbox", "/excludeTools", "/tools/exclude"];
/// Settings beside the servers that narrow those which they name.
const NARROWING_BY_NAME: [&str; 5] = [
    "/tools",
    "/permission",
    "/permissions/deny",
    "/permissions/ask",
    "/agent",
];

/// For a host's file, by the end of its path, the others in which that host can turn a server off or narrow it.
const COMPANIONS: [(&[&str], &[&str]); 4] = [
    (
        &[".claude.json", ".mcp.json"],
        &[
            "~/.claude/settings.json",
            ".claude/settings.json",
            ".claude/settings.local.json",
        ],
    ),
    (
        &[".gemini/settings.json"],
        &[
            "~/.gemini/mcp-server-enablement.json",
            "~/.gemini/settings.json",
            ".gemini/settings.json",
        ],
    ),
    (
        &["opencode.json", "opencode.jsonc"],
        &["opencode.json", "opencode.jsonc"],
    ),
    (&[".codex/config.toml"], &[".codex/config.toml"]),
];

/// A server of another host.
pub struct ForeignEntry {
    pub name: String,
    pub definition: Result<Definition, Problem>,
    /// That host's settings for the server that mean nothing here.
    pub unread_keys: Vec<String>,
}

/// The servers of the file at `path`, with those that Claude Code keeps there for the working folder.
pub fn read(path: &Path, config: &Config) -> Result<Vec<ForeignEntry>> {
    let mut entries = server_file::read(path)?;
    let mut settings = vec![server_file::read_settings(path)?];
    let project_in = |settings: &Value| {
        // On Windows, its versions differ in their slashes.
        let mut projects = settings["projects"].entries();
        let own = projects.find(|(path, _)| Path::new(path) == config.folders.working);
        own.map(|(_, project)| project.clone()).unwrap_or_default()
    };
    if path.ends_with(".claude.json") {
        let project = project_in(&settings[0]);
        if project["mcpServers"].is_object() {
            let servers = json!({"mcpServers": project["mcpServers"]}).to_string();
            let upper = server_file::parse(&servers, &path.display().to_string())?;
            server_file::overlay(&mut entries, upper, |entry| &entry.name);
        }
        settings.push(project);
    } else if path.ends_with(".mcp.json") {
        let own = settings_if_any(&config.folders.home.join(".claude.json"))?;
        settings.push(project_in(&own));
    }
    for (ends, companions) in COMPANIONS {
        if ends.iter().any(|end| path.ends_with(end)) {
            for file in companions {
                settings.push(settings_if_any(config.folders.expand_tilde(file).as_ref())?);
            }
        }
    }
    let is_claude_codes = path.ends_with(".claude.json") || path.ends_with(".mcp.json");
    let narrowed = |mut entry: Entry| {
        let name = entry.name;
        if let Ok(definition) = &mut entry.definition {
            definition.disabled |= settings.iter().any(|settings| turns_off(settings, &name));
            // A client that was registered for Claude Code has `localhost` in its redirect.
            if is_claude_codes && let Some(oauth) = &mut definition.oauth {
                oauth.redirects_to_localhost = oauth.client_id.is_some();
            }
        }
        let beside = settings.iter().flat_map(|file| narrowing_keys(file, &name));
        let unread = chain(unread_keys(&entry.written), beside);
        ForeignEntry {
            unread_keys: unread.sorted().dedup().collect(),
            name,
            definition: entry.definition,
        }
    };
    Ok(entries.into_iter().map(narrowed).collect())
}

fn settings_if_any(path: &Path) -> Result<Value> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    server_file::read_settings(path)
}

fn turns_off(settings: &Value, server: &str) -> bool {
    let is_listed = |place: &str| {
        let names = settings.pointer(place)?.as_array()?;
        Some(names.iter().any(|name| name.text() == server))
    };
    let holders = [settings, &settings["mcp"], &settings["mcp_servers"]];
    let is_disabled = |holder: &Value| holder[server]["enabled"] == false;
    SWITCHED_OFF.map(is_listed).contains(&Some(true))
        || ONLY_ON.map(is_listed).contains(&Some(false))
        || holders.into_iter().any(is_disabled)
}

/// The keys of the settings that may narrow a server.
fn narrowing_keys(settings: &Value, server: &str) -> Vec<String> {
    let key = |place: &str| {
        let text = settings.pointer(place)?.to_string();
        let may_name_it = text.contains(server) || text.contains("\"*\"");
        (may_name_it || NARROWING_ALL.contains(&place)).then(|| place[1..].replace('/', "."))
    };
    let places = chain(NARROWING_ALL, NARROWING_BY_NAME);
    places.filter_map(key).collect()
}

/// The files that other hosts keep in a project's folder.
pub const IN_PROJECT: [&str; 8] = [
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
    ".zed/settings.json",
    "opencode.json",
    "opencode.jsonc",
];

/// The files of other hosts that exist on this computer.
pub fn other_hosts_files(config: &Config) -> Vec<PathBuf> {
    let in_home = [
        ".claude.json",
        ".cursor/mcp.json",
        ".codeium/windsurf/mcp_config.json",
        ".gemini/settings.json",
        ".codex/config.toml",
    ];
    let in_app_folder = [
        "Claude/claude_desktop_config.json",
        "Code/User/mcp.json",
        "Code/User/settings.json",
        "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        "zed/settings.json",
        "opencode/opencode.json",
        "opencode/opencode.jsonc",
    ];
    let home = &config.folders.home;
    let usual = [".config", "Library/Application Support"].map(|folder| home.join(folder));
    let named = ["XDG_CONFIG_HOME", "APPDATA"].into_iter();
    let named = named.filter_map(|name| config.variables.real(name).map(PathBuf::from));
    let mut found = Vec::new();
    if config.folders.working != *home {
        found.extend(IN_PROJECT.map(PathBuf::from));
    }
    found.extend(in_home.map(|name| home.join(name)));
    for folder in chain!(usual, named, packaged_app_folders(config)) {
        found.extend(in_app_folder.map(|name| folder.join(name)));
    }
    found.retain(|path| path.is_file());
    found.into_iter().unique().collect()
}

/// On Windows, Claude Desktop is a packaged app, which has an `%APPDATA%` of its own.
fn packaged_app_folders(config: &Config) -> impl Iterator<Item = PathBuf> {
    let local = config.variables.real("LOCALAPPDATA");
    let packages = local.and_then(|folder| Path::new(folder).join("Packages").read_dir().ok());
    (packages.into_iter().flatten().flatten())
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|package| package.path().join("LocalCache/Roaming"))
}
