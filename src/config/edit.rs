//! Changing the user's files: atomically, and keeping their comments and layout.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::definition::Definition;
use super::server_file::{self, Entry, SYNTAX};
use super::{Config, SERVER_FILE, SYSTEM_FILE, shipped, workspace};
use crate::files;
use crate::text::suggestion;

/// The server list, open for editing.
pub struct ServerList {
    pub path: PathBuf,
    pub entries: Vec<Entry>,
    document: CstRootNode,
    /// Another process that edits the file waits, so that neither loses the other's change.
    _lock: fs::File,
}

impl ServerList {
    /// The file in use. Where that is the shipped one, it is copied here, so that its servers stay.
    pub fn open(config: &Config) -> Result<Self> {
        let (path, starter) = match config.server_file()? {
            Some((path, _)) => (path, ""),
            None => {
                workspace::check_inside(Path::new(SERVER_FILE), &config.folders.working)?;
                (SERVER_FILE.into(), shipped::SERVERS)
            }
        };
        let lock = files::lock(&config.folders.lock_for(&path))?;
        if server_file::is_toml(&path) {
            bail!(
                "{} is TOML, which hobnob reads but does not edit. Use `hobnob import`.",
                path.display()
            );
        }
        let text = if path.exists() {
            files::read_text(&path, server_file::MAX_SIZE)?.intact()?
        } else {
            starter.into()
        };
        let entries = server_file::parse(&text, &path.display().to_string())?;
        Ok(Self {
            path,
            entries,
            document: CstRootNode::parse(&text, &SYNTAX)?,
            _lock: lock,
        })
    }

    pub fn contains(&self, name: &str) -> bool {
        self.holder(self.root()).get(name).is_some()
            || self.entries.iter().any(|entry| entry.name == name)
    }

    pub fn add(&mut self, name: &str, definition: &Definition) -> Result<()> {
        if self.contains(name) {
            bail!(
                "{} already has a server named \"{name}\". Remove it first, or pick another name.",
                self.path.display()
            );
        }
        self.holder(self.root())
            .append(name, to_input(definition.to_entry()));
        Ok(())
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        let entry = self.entries.iter().find(|entry| entry.name == name);
        let property = entry
            .and_then(|entry| self.holder(entry.root).get(name))
            .with_context(|| {
                let hint = suggestion(name, self.entries.iter().map(|entry| &entry.name));
                format!(
                    "{} has no server named \"{name}\".{hint}",
                    self.path.display()
                )
            })?;
        property.remove();
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        files::replace(&self.path, self.document.to_string())
    }

    /// New entries go where the file already keeps its servers.
    fn root(&self) -> &'static [&'static str] {
        let top = self.document.object_value();
        let is_present = |root: &&&[&str]| {
            top.clone()
                .and_then(|top| {
                    root.iter()
                        .try_fold(top, |object, key| object.object_value(key))
                })
                .is_some()
        };
        let existing = self.entries.first().map(|entry| entry.root);
        existing
            .or_else(|| server_file::ROOTS.iter().find(is_present).copied())
            .unwrap_or(server_file::ROOTS[0])
    }

    fn holder(&self, root: &[&str]) -> CstObject {
        root.iter()
            .fold(self.document.object_value_or_set(), |object, key| {
                object.object_value_or_set(key)
            })
    }
}

fn to_input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .into_iter()
                .map(|(key, value)| (key, to_input(value)))
                .collect(),
        ),
    }
}

/// Writes the starter files into the working folder. Each comes with whether it was new: none is overwritten.
pub fn write_starters(config: &Config) -> Result<Vec<(&'static str, bool)>> {
    let starters = [
        (SERVER_FILE, shipped::SERVERS),
        (SYSTEM_FILE, shipped::PROMPT),
        (".env.example", shipped::ENV_EXAMPLE),
    ];
    let write = |(name, content)| {
        let is_new = fs::symlink_metadata(name).is_err();
        if is_new {
            workspace::check_inside(Path::new(name), &config.folders.working)?;
            files::replace(Path::new(name), content)?;
        }
        Ok((name, is_new))
    };
    starters.into_iter().map(write).collect()
}

/// Sets a variable in the `.env` of the user's config folder, and returns that file.
pub fn save_variable(config: &Config, name: &str, value: &str) -> Result<PathBuf> {
    if value.contains(['\'', '\n']) {
        bail!("that value holds a quote or a line break, so it was not saved.");
    }
    let path = config.folders.config.join(".env");
    let _lock = files::lock(&config.folders.lock_for(&path))?;
    let old = if path.exists() {
        files::read_text(&path, files::MIB)?.intact()?
    } else {
        String::new()
    };
    let kept = old
        .lines()
        .filter(|line| !line.starts_with(&format!("{name}=")));
    let text: String = kept.map(|line| format!("{line}\n")).collect();
    files::replace(&path, format!("{text}{name}='{value}'\n"))?;
    crate::platform::make_private(&path)?;
    Ok(path)
}

/// The files of other hosts that exist on this computer.
pub fn other_hosts_files(config: &Config) -> Vec<PathBuf> {
    let here = [
        ".mcp.json",
        ".cursor/mcp.json",
        ".vscode/mcp.json",
        ".gemini/config.json",
        "opencode.json",
    ];
    let in_home = [
        ".claude.json",
        ".cursor/mcp.json",
        ".codeium/windsurf/mcp_config.json",
        ".gemini/config.json",
        ".codex/config.toml",
    ];
    let in_app_folder = [
        "Claude/claude_desktop_config.json",
        "Code/User/mcp.json",
        "Code/User/config.json",
        "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        "zed/config.json",
        "opencode/opencode.json",
        "opencode/opencode.jsonc",
    ];
    let home = &config.folders.home;
    let usual = [".config", "Library/Application Support"].map(|folder| home.join(folder));
    let named =
        ["XDG_CONFIG_HOME", "APPDATA"].map(|name| config.variables.real(name).map(PathBuf::from));
    let app_folders = usual.into_iter().chain(named.into_iter().flatten());

    let mut found = Vec::new();
    let candidates = (here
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
