//! Changing the user's files: atomically, and keeping their comments and layout.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::{Itertools, chain};
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::server::is_relative;
use super::server_file::{self, Entry, ROOTS, SYNTAX};
use super::{Config, Definition, Origin, SERVER_FILE, SYSTEM_FILE, shipped, workspace};
use crate::platform::files;
use crate::protocol::Hint;
use crate::text::suggestion;

/// The server list, open for editing.
pub struct ServerList {
    pub path: PathBuf,
    pub entries: Vec<Entry>,
    /// Where its entries start: the working folder, or the one above it that has the file.
    pub folder: PathBuf,
    origin: Origin,
    document: CstRootNode,
    /// Another process that edits the file waits, so that neither loses the other's change.
    _lock: fs::File,
}

/// Which list a command changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// The topmost of those in use, or else a new one in the working folder.
    InUse,
    User,
    Project,
}

impl ServerList {
    /// The list to add to. One that does not exist yet starts empty.
    pub fn for_adding(config: &Config, scope: Scope) -> Result<Self> {
        Self::open(config, Self::path(config, scope)?, "")
    }

    /// As [`Self::for_adding`]. Where the shipped one is in use, it is copied, so that its servers stay.
    pub fn beside_shipped(config: &Config, scope: Scope) -> Result<Self> {
        let starter = if config.server_files()?.is_empty() {
            shipped::SERVERS
        } else {
            ""
        };
        Self::open(config, Self::path(config, scope)?, starter)
    }

    /// The list to remove `name` from.
    pub fn for_removing(config: &Config, scope: Scope, name: &str) -> Result<Self> {
        let in_use = config.server_files()?;
        let has_it = |path: &&PathBuf| {
            let entries = server_file::read(path).unwrap_or_default();
            entries.iter().any(|entry| entry.name == name)
        };
        match in_use.iter().map(|(path, _)| path).rfind(has_it) {
            Some(path) if scope == Scope::InUse => Self::open(config, path.clone(), ""),
            _ => Self::beside_shipped(config, scope),
        }
    }

    fn path(config: &Config, scope: Scope) -> Result<PathBuf> {
        match (scope, config.server_files()?.pop()) {
            (Scope::User, _) => Ok(config.folders.config.join(SERVER_FILE)),
            (Scope::InUse, Some((path, _))) => Ok(path),
            (Scope::InUse, None) | (Scope::Project, _) => {
                let here = || config.folders.locate_file(Path::new(SERVER_FILE));
                let file = config.folders.nearest(SERVER_FILE).unwrap_or_else(here);
                file.check_inside()?;
                Ok(file.path)
            }
        }
    }

    fn open(config: &Config, path: PathBuf, starter: &str) -> Result<Self> {
        let lock = files::lock(&config.folders.lock_for(&path))?;
        let file = path.display().to_string();
        if server_file::is_toml(&path) {
            let cause = format!("{file} is TOML, which hobnob reads but does not edit.");
            bail!(Hint::ImportFile.after(cause));
        }
        let text = text_or(&path, server_file::MAX_SIZE, starter)?;
        let entries = server_file::parse(&text, &file)?;
        let in_use = config.server_files()?;
        let origin = match in_use.iter().find(|(used, _)| *used == path) {
            Some((_, origin)) => *origin,
            None if path == config.folders.config.join(SERVER_FILE) => Origin::ConfigFolder,
            None => Origin::Folder,
        };
        Ok(Self {
            folder: match origin {
                Origin::Folder => config.folders.locate_file(&path).folder,
                _ => config.folders.working.clone(),
            },
            origin,
            path,
            entries,
            document: CstRootNode::parse(&text, &SYNTAX)?,
            _lock: lock,
        })
    }

    /// Whether it applies in every folder.
    pub fn is_users(&self, config: &Config) -> bool {
        self.path.starts_with(&config.folders.config)
    }

    /// Whether it is the file that the working folder supplies, even if it was named this time.
    pub fn is_folders(&self, config: &Config) -> bool {
        let folder = &config.folders.working;
        self.origin == Origin::Folder || folder.join(&self.path) == folder.join(SERVER_FILE)
    }

    /// Whether its entries start without a question, as they do unless the working folder supplies the file.
    pub fn needs_no_consent(&self) -> bool {
        self.origin != Origin::Folder
    }

    /// Has a program that was named in the working folder start there, though this list is in a folder above.
    pub fn start_here(&self, definition: &mut Definition, config: &Config) {
        let Ok(below) = config.folders.working.strip_prefix(&self.folder) else {
            return;
        };
        if below.as_os_str().is_empty() {
            return;
        }
        // The list is shared, and so names no folder of this computer.
        let here = format!("./{}", below.iter().map(OsStr::display).join("/"));
        let paths = chain!(
            &mut definition.cwd,
            &mut definition.env_file,
            &mut definition.roots
        );
        for path in paths.filter(|path| is_relative(path)) {
            *path = format!("{here}/{path}");
        }
        if definition.command.is_some() {
            definition.cwd.get_or_insert(here);
        }
    }

    pub fn add(&mut self, name: &str, definition: &Definition) -> Result<()> {
        let holder = self.holder(self.root());
        if holder.get(name).is_some() || self.entries.iter().any(|entry| entry.name == name) {
            bail!(
                "{} already has a server named \"{name}\". Remove it first, or pick another name.",
                self.path.display()
            );
        }
        holder.append(name, to_input(definition.to_short_entry()));
        Ok(())
    }

    /// Whether it has the bundled server of this name, under that name.
    pub fn has_bundled(&self, name: &str) -> bool {
        let entry = self.entries.iter().find(|entry| entry.name == name);
        let definition = entry.and_then(|entry| entry.definition.as_ref().ok());
        definition
            .zip(shipped::bundled(name))
            .is_some_and(|(listed, bundled)| {
                listed.command == bundled.command && listed.args.starts_with(&bundled.args)
            })
    }

    /// Returns whether the entry was turned off.
    pub fn enable(&mut self, name: &str) -> bool {
        let is_off = |entry: &&Entry| {
            entry.name == name && entry.definition.as_ref().is_ok_and(|one| one.disabled)
        };
        let entry = self.entries.iter().find(is_off);
        let Some(object) = entry.and_then(|entry| self.holder(entry.root).object_value(name))
        else {
            return false;
        };
        for switch in ["disabled", "enabled"]
            .into_iter()
            .filter_map(|key| object.get(key))
        {
            switch.remove();
        }
        true
    }

    pub fn remove(&mut self, name: &str) -> Result<()> {
        let entry = self.entries.iter().find(|entry| entry.name == name);
        let Some(property) = entry.and_then(|entry| self.holder(entry.root).get(name)) else {
            let file = self.path.display();
            let hint = suggestion(name, self.entries.iter().map(|entry| &entry.name));
            bail!("{file} has no server named \"{name}\".{hint}");
        };
        property.remove();
        Ok(())
    }

    pub fn save(&self) -> Result<()> {
        files::replace(&self.path, self.document.to_string())
    }

    /// New entries go where the file already keeps its servers.
    fn root(&self) -> &'static [&'static str] {
        if let Some(entry) = self.entries.first() {
            return entry.root;
        }
        let object_at = |root: &[&str]| {
            let top = self.document.object_value()?;
            root.iter().try_fold(top, |at, key| at.object_value(key))
        };
        let present = ROOTS.iter().find(|root| object_at(root).is_some());
        present.unwrap_or(&ROOTS[0])
    }

    fn holder(&self, root: &[&str]) -> CstObject {
        let top = self.document.object_value_or_set();
        root.iter().fold(top, |at, key| at.object_value_or_set(key))
    }
}

/// The text of a file that is about to be changed, or `starter` if there is none yet.
fn text_or(path: &Path, limit: usize, starter: &str) -> Result<String> {
    if !path.exists() {
        return Ok(starter.into());
    }
    // A password manager's pipe would be replaced by a file of all its secrets.
    ensure!(
        path.is_file(),
        "{} is not a plain file, so it is not changed.",
        path.display()
    );
    files::read_text(path, limit)?.intact()
}

fn to_input(value: Value) -> CstInputValue {
    let field = |(key, value)| (key, to_input(value));
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_input).collect()),
        Value::Object(fields) => CstInputValue::Object(fields.into_iter().map(field).collect()),
    }
}

/// Makes an entry the same server wherever it is started from, and returns each word that changed with its new form.
pub fn make_paths_absolute(definition: &mut Definition, folder: &Path) -> Vec<(String, String)> {
    /// The paths in their arguments are those of a container or of another computer.
    const RUN_ELSEWHERE: [&str; 6] = ["docker", "podman", "nerdctl", "kubectl", "ssh", "wsl"];
    /// Their options that take a path on this computer after all.
    const LOCAL_OPTIONS: [&str; 3] = ["-v", "--volume", "--env-file"];
    /// The paths after one of these start from its folder.
    const MOVING_OPTIONS: [&str; 3] = ["--directory", "--cwd", "-C"];
    let mut changes = Vec::new();
    let mut change = |word: &mut String, new: String| {
        if new != *word {
            changes.push((std::mem::replace(word, new.clone()), new));
        }
    };
    for root in &mut definition.roots {
        if !root.starts_with(['~', '$']) {
            let absolute: PathBuf = folder.join(&root).components().collect();
            change(root, absolute.display().to_string());
        }
    }
    let Some(command) = &mut definition.command else {
        return changes;
    };
    let program = Path::new(command).file_stem().unwrap_or_default();
    let runs_here = RUN_ELSEWHERE.iter().all(|name| program != *name);
    if command.contains(['/', '\\']) {
        change(command, workspace::with_absolute_path(command, "", folder));
    }
    let mut option = "";
    let mut has_moved = false;
    for word in &mut definition.args {
        let is_for_runner = !runs_here && LOCAL_OPTIONS.contains(&option);
        if (runs_here && !has_moved) || is_for_runner {
            change(word, workspace::with_absolute_path(word, option, folder));
        }
        let name = word.split_once('=').map_or(option, |(name, _)| name);
        has_moved |= MOVING_OPTIONS.contains(&name);
        let is_option = word.starts_with('-') && !word.contains('=');
        option = if is_option { word } else { "" };
    }
    if runs_here {
        for (name, value) in &mut definition.env {
            change(value, workspace::with_absolute_path(value, name, folder));
        }
    }
    changes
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
    let (old, start) = (text_or(&path, files::MIB, "")?, format!("{name}="));
    let kept = old.lines().filter(|line| !line.starts_with(&start));
    let text: String = kept.map(|line| format!("{line}\n")).collect();
    files::replace(&path, format!("{text}{name}='{value}'\n"))?;
    crate::platform::make_private(&path)?;
    Ok(path)
}
