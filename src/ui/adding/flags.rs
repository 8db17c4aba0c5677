//! What `hobnob add` and `/add` take.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser};

use crate::config::registry::Published;
use crate::config::{EntryOptions, Scope};
use crate::protocol::Problem;

// On the command line, the flags of an entry are among those that every command takes.
#[derive(Parser)]
#[command(name = "/add", no_binary_name = true, about = None)]
pub struct AddInChat {
    #[command(flatten)]
    pub server: Add,
    #[command(flatten)]
    pub entry: EntryFlags,
}

#[derive(Debug, Args)]
pub struct Add {
    /// A name for it, or its name in the MCP registry, such as io.example/tides[@VERSION]
    pub name: String,
    /// Your own name for a server from the registry
    #[arg(long = "as", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    pub own_name: Option<String>,
    #[command(flatten)]
    pub scope: ScopeFlags,
    /// The server's URL, or its command and arguments. A bundled server needs none, and files takes folders
    #[arg(trailing_var_arg = true, value_name = "URL | COMMAND")]
    pub target: Vec<String>,
}

impl Add {
    /// Refuses one of our own options that a registry's server would get, only because an argument stands before it.
    /// `line` is all that was typed, since the parser drops the `--` that makes the rest the server's.
    pub fn refuse_stray_option(&self, line: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
        const OWN: [&str; 7] = [
            "--as",
            "--user",
            "--project",
            "-e",
            "--env",
            "--header",
            "--root",
        ];
        let dashes_typed = line
            .into_iter()
            .filter(|word| word.as_ref() == "--")
            .count();
        let dashes_kept = self.target.iter().filter(|word| *word == "--").count();
        if dashes_typed > dashes_kept || !Published::is_name(&self.name) {
            return Ok(());
        }
        let mut options = self.target.iter().filter_map(|word| word.split('=').next());
        if let Some(option) = options.find(|option| OWN.contains(option)) {
            bail!(Problem::misuse(format!(
                "give {option} before the server's arguments. If it is the server's own, put -- before all of them."
            )));
        }
        Ok(())
    }
}

// Which list of servers a command changes.
#[derive(Clone, Copy, Debug, Args)]
#[group(multiple = false)]
pub struct ScopeFlags {
    /// Change your own list, which applies in every folder
    #[arg(long)]
    user: bool,
    /// Change this folder's list
    #[arg(long)]
    project: bool,
}

impl From<ScopeFlags> for Scope {
    fn from(flags: ScopeFlags) -> Self {
        match flags {
            ScopeFlags { user: true, .. } => Self::User,
            ScopeFlags { project: true, .. } => Self::Project,
            _ => Self::InUse,
        }
    }
}

#[derive(Debug, Args)]
pub struct EntryFlags {
    /// A variable for --stdio or add; 'NAME=${NAME}' keeps a secret out of sight (repeatable)
    #[arg(short, long, global = true, value_name = "NAME=VALUE", value_parser = assignment)]
    env: Vec<(String, String)>,
    /// A header for --connect or add (repeatable)
    #[arg(long, global = true, value_name = "NAME: VALUE", value_parser = header)]
    header: Vec<(String, String)>,
    /// Tell the stdio servers, and those of --connect, that they may work in this folder (repeatable)
    #[arg(long, global = true, value_name = "PATH", value_parser = existing_path)]
    root: Vec<PathBuf>,
}

impl From<EntryFlags> for EntryOptions {
    fn from(flags: EntryFlags) -> Self {
        Self {
            env: flags.env,
            headers: flags.header,
            roots: flags.root,
            ..Self::default()
        }
    }
}

pub fn existing_path(text: &str) -> std::io::Result<PathBuf> {
    std::fs::metadata(text).map(|_| text.into())
}

pub fn assignment(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

fn header(text: &str) -> Result<(String, String)> {
    let parts = text.split_once([':', '=']);
    let (name, value) = parts.context("expected 'NAME: VALUE'")?;
    Ok((name.trim().into(), value.trim().into()))
}
