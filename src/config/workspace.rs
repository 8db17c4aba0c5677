//! What a server's entry has to do with the working folder.
//!
//! A program that starts in a folder may run that folder's code: `python3 -m` imports its `json.py`, and
//! `npx` obeys its `.npmrc`. So the user's own servers start elsewhere until the folder is trusted, and it
//! has to be known which of them cannot do without it.

use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};

use crate::text::keys;

/// A word with such an ending is a file, even if it does not exist yet.
const FILE_ENDINGS: [&str; 18] = [
    "py", "js", "mjs", "cjs", "ts", "sh", "rb", "jar", "db", "sqlite", "sqlite3", "json", "jsonl",
    "toml", "yaml", "yml", "csv", "txt",
];
/// These run whichever project they find in their folder.
const PROJECT_RUNNERS: [&str; 9] = [
    "npm", "pnpm", "yarn", "cargo", "go", "uv", "poetry", "make", "dotnet",
];

/// The part of an argument or a variable that may be a path: all of it, or what follows `=`.
fn path_in(word: &str) -> &str {
    let value = if word.starts_with('-') {
        word.split_once('=').map_or("", |(_, value)| value)
    } else {
        word
    };
    value.strip_prefix("sqlite:///").unwrap_or(value)
}

/// Whether `word` is, or holds, a path that is relative to `folder`.
pub fn is_relative_path(word: &str, folder: &Path) -> bool {
    let text = path_in(word);
    let path = Path::new(text);
    if text.is_empty() || path.has_root() || text.contains("://") || text.starts_with(['@', '{']) {
        return false;
    }
    starts_with_dots(text) || has_file_ending(text) || folder.join(path).exists()
}

fn starts_with_dots(path: &str) -> bool {
    let first = Path::new(path).components().next();
    matches!(first, Some(Component::CurDir | Component::ParentDir))
}

fn has_file_ending(path: &str) -> bool {
    let ending = Path::new(path).extension().unwrap_or_default();
    FILE_ENDINGS.iter().any(|known| ending == *known) && !path.contains(' ')
}

/// Whether an option or a variable says by its name that it takes paths, and is given a relative one.
pub fn is_relative_by_name(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    let endings = ["path", "dir", "directory", "_file", "-file", "folder"];
    let is_relative = |path: PathBuf| path.is_relative() && !path.as_os_str().is_empty();
    endings.iter().any(|ending| name.ends_with(ending))
        && !value.starts_with(['-', ':'])
        && !value.contains("://")
        && std::env::split_paths(value).any(is_relative)
}

/// `word`, with the local path in it made absolute. `option` is the word before it, if that is one.
///
/// A bare word may be a subcommand, and a name with a dot or a slash may be a host, an image or a package.
pub fn with_absolute_path(word: &str, option: &str, folder: &Path) -> String {
    let text = path_in(word);
    let option = word.split_once('=').map_or(option, |(name, _)| name);
    let path = folder.join(text);
    let is_spelt_as_path = text.contains(['.', '/', '\\']);
    let is_local = if starts_with_dots(text) {
        true
    } else if is_relative_by_name(option, text) {
        path.exists() || (is_spelt_as_path && path.parent().is_some_and(Path::exists))
    } else {
        let is_operand = option.is_empty() && is_spelt_as_path;
        path.exists() && option != "-m" && (is_operand || has_file_ending(text))
    };
    if !is_local || !is_relative_path(word, folder) || text.starts_with(['~', '$']) {
        return word.into();
    }
    let absolute: PathBuf = path.components().collect();
    format!("{}{}", &word[..word.len() - text.len()], absolute.display())
}

/// Whether a command would find its code in `folder` without naming a path.
pub fn finds_code_in(command: &str, arguments: &[String], folder: &Path) -> bool {
    let module = arguments.iter().skip_while(|word| *word != "-m").nth(1);
    let package = module.and_then(|module| module.split('.').next());
    let is_here =
        |name: &str| folder.join(name).is_dir() || folder.join(format!("{name}.py")).exists();
    let is_other_folder = |word: &String| Path::new(path_in(word)).has_root();
    let runs_project = PROJECT_RUNNERS.contains(&command) && !arguments.iter().any(is_other_folder);
    runs_project || package.is_some_and(is_here)
}

/// Where `word` leads, if it is the path of a symbolic link.
pub fn link_target(word: &str, folder: &Path) -> Option<PathBuf> {
    let text = path_in(word);
    let path = folder.join(text);
    (!text.is_empty() && path.is_symlink()).then(|| path.canonicalize().ok())?
}

/// Refuses a file of the working folder that is really somewhere else, or is one of its hidden files.
/// A link can be made to point at any of the user's files, whose content would then be sent or overwritten.
pub fn check_inside(file: &Path, folder: &Path) -> Result<()> {
    let written = folder.join(file);
    // A file that does not exist yet is judged by the folder in which it would be made.
    let exists = |path: &&Path| path.symlink_metadata().is_ok();
    let existing = written.ancestors().find(exists).unwrap_or(&written);
    let inside = || {
        let real = existing.canonicalize().ok()?;
        let folder = folder.canonicalize().ok()?;
        real.strip_prefix(folder).map(Path::to_owned).ok()
    };
    let Some(inside) = inside() else {
        bail!("{} leads outside this folder", file.display());
    };
    // In a hidden folder such as `.claude`, a link may lead to its like, but not to what a tool keeps or to keys.
    let is_private = |path: &Path| {
        name_of(path).starts_with('.')
            || path.iter().any(|part| part == ".git")
            || keys::is_named_for_keys(path)
    };
    let is_link = !existing.ends_with(&inside);
    let is_unlike = (is_private(&inside) && !is_private(file))
        || (is_hidden(&inside) && is_markdown(existing) && !is_markdown(&inside));
    if (is_hidden(&inside) && !is_hidden(file)) || (is_link && is_unlike) {
        bail!("{} leads to a hidden file", file.display());
    }
    Ok(())
}

/// Tools keep their rules in hidden folders, but also their settings and tokens, which are not Markdown.
pub fn is_markdown(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ending == "md" || ending == "mdc"
}

/// The last part of a path.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

/// Whether any part of a path starts with a dot.
pub fn is_hidden(path: &Path) -> bool {
    path.iter()
        .any(|name| name != "." && name.as_encoded_bytes().starts_with(b"."))
}
