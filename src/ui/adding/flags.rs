//! What `hobnob add` and `/add` take.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser};

use crate::config::{EntryOptions, Scope};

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
    /// One of our own options that was taken for the server's, only because an argument stands before it.
    pub(super) fn stray_option(&self) -> Option<&String> {
        const OWN: [&str; 6] = ["--as", "--user", "--project", "--env", "--header", "--root"];
        let (first, rest) = self.target.split_first()?;
        let stray = rest.iter().find(|word| OWN.contains(&word.as_str()));
        stray.filter(|_| !first.starts_with('-'))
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
