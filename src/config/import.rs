//! Another host's servers, each with all that narrowed it there: kept where we can, and otherwise named.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use super::{Config, Definition, Entry, server_file};
use crate::json::Lenient;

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

/// The servers of the file at `path`, with those that Claude Code keeps there for the working folder.
pub fn read(path: &Path, config: &Config) -> Result<Vec<Entry>> {
    let mut entries = server_file::read(path)?;
    let mut settings = vec![server_file::read_settings(path)?];
    if path.ends_with(".claude.json") || path.ends_with(".mcp.json") {
        let own = if path.ends_with(".claude.json") {
            settings[0].clone()
        } else {
            settings_if_any(&config.folders.home.join(".claude.json"))?
        };
        let folder = config.folders.working.to_string_lossy().replace('\\', "/");
        let project = &own["projects"][folder];
        if path.ends_with(".claude.json") {
            let servers = serde_json::json!({"mcpServers": project["mcpServers"].as_object().cloned().unwrap_or_default()});
            let upper = server_file::parse(&servers.to_string(), &path.display().to_string())?;
            server_file::overlay(&mut entries, upper);
        }
        settings.push(project.clone());
        entries.iter_mut().for_each(redirect_as_claude_code_does);
    }
    for (ends, companions) in COMPANIONS {
        if ends.iter().any(|end| path.ends_with(end)) {
            for file in companions {
                settings.push(settings_if_any(config.folders.expand_tilde(file).as_ref())?);
            }
        }
    }
    for entry in &mut entries {
        settings.iter().for_each(|settings| narrow(entry, settings));
        entry.unread_keys.sort();
        entry.unread_keys.dedup();
    }
    Ok(entries)
}

fn settings_if_any(path: &Path) -> Result<Value> {
    if path.is_file() {
        server_file::read_settings(path)
    } else {
        Ok(Value::Null)
    }
}

/// A client that was registered for Claude Code has `localhost` in its redirect.
fn redirect_as_claude_code_does(entry: &mut Entry) {
    if let Ok(Definition {
        oauth: Some(oauth), ..
    }) = &mut entry.definition
    {
        oauth.redirects_to_localhost = oauth.client_id.is_some();
    }
}

fn narrow(entry: &mut Entry, settings: &Value) {
    let Ok(definition) = &mut entry.definition else {
        return;
    };
    let lists = |places: &'static [&str]| {
        let found = places.iter().filter_map(|place| settings.pointer(place));
        found.filter(|list| list.is_array())
    };
    let is_listed = |list: &Value| list.items().iter().any(|name| name.text() == entry.name);
    definition.disabled |= lists(&SWITCHED_OFF).any(is_listed) || !lists(&ONLY_ON).all(is_listed);

    let holders = [settings, &settings["mcp"], &settings["mcp_servers"]];
    definition.disabled |= holders
        .iter()
        .any(|holder| holder[&entry.name]["enabled"] == false);

    let is_set = |place: &&str| settings.pointer(place).is_some();
    let may_name_it = |place: &&str| {
        let text = settings
            .pointer(place)
            .map(Value::to_string)
            .unwrap_or_default();
        text.contains(&entry.name) || text.contains("\"*\"")
    };
    let places = NARROWING_ALL.into_iter().filter(is_set);
    let places = places.chain(NARROWING_BY_NAME.into_iter().filter(may_name_it));
    let unread: Vec<String> = places.map(|place| place[1..].replace('/', ".")).collect();
    entry.unread_keys.extend(unread);
}

/// The files that they keep in a project's folder.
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
    let named =
        ["XDG_CONFIG_HOME", "APPDATA"].map(|name| config.variables.real(name).map(PathBuf::from));
    let app_folders = usual
        .into_iter()
        .chain(named.into_iter().flatten())
        .chain(packaged_app_folders(config));

    let mut found = Vec::new();
    let candidates = (IN_PROJECT
        .iter()
        .map(PathBuf::from)
        .filter(|_| config.folders.working != *home))
    .chain(in_home.iter().map(|name| home.join(name)))
    .chain(app_folders.flat_map(|folder| in_app_folder.map(|name| folder.join(name))));
    for path in candidates {
        if path.is_file() && !found.contains(&path) {
            found.push(path);
        }
    }
    found
}

/// On Windows, Claude Desktop is a packaged app, which has an `%APPDATA%` of its own.
fn packaged_app_folders(config: &Config) -> impl Iterator<Item = PathBuf> {
    let local = config.variables.real("LOCALAPPDATA");
    let packages = local.and_then(|folder| Path::new(folder).join("Packages").read_dir().ok());
    (packages.into_iter().flatten().flatten())
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|package| package.path().join("LocalCache/Roaming"))
}
