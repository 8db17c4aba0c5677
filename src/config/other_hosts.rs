//! Where other hosts keep their servers, for `hobnob import`.

use std::path::{Path, PathBuf};

use super::Config;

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
pub fn files(config: &Config) -> Vec<PathBuf> {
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
