//! Whether a call may run.

use std::path::PathBuf;

use anyhow::Result;
use globset::Glob;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Settings;
use crate::config::cli::Options;
use crate::event::{Approval, Question, Reporter};
use crate::files;
use crate::mcp::Server;
use crate::mcp::catalog::Entry;
use crate::text::digest;

/// An "always" that the user has given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub server: String,
    pub name: String,
    /// Of the tool's definition and of what its server runs, so that the approval lapses when either changes.
    fingerprint: String,
}

/// What can be said about a tool before any call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Denied,
    Allowed,
    ReadOnly,
    AutoApproved,
    Remembered,
    Asks,
}

pub struct Gate<'a> {
    pub settings: &'a Settings,
    pub reporter: &'a Reporter,
}

fn matches(globs: &[Glob], names: &[&str]) -> bool {
    globs.iter().map(Glob::compile_matcher).any(|glob| names.iter().any(|name| glob.is_match(name)))
}

pub fn is_denied(options: &Options, names: &[&str]) -> bool {
    matches(&options.deny, names)
}

impl Remembered {
    fn of(entry: &Entry) -> Self {
        let mut subject = json!([entry.server.spec.identity, entry.tool.definition]);
        subject.sort_all_objects();
        Self {
            server: entry.server.name().into(),
            name: entry.tool.name.clone(),
            fingerprint: digest(subject.to_string()),
        }
    }

    fn file(settings: &Settings) -> PathBuf {
        settings.folders.data.join("approvals.json")
    }

    pub fn all(settings: &Settings) -> Result<Vec<Self>> {
        files::load_json(&Self::file(settings))
    }

    /// By the tool's name, or as `SERVER__TOOL`. Returns what was forgotten.
    pub fn revoke(settings: &Settings, tool: &str) -> Result<Vec<Self>> {
        let is_meant = |Self { server, name, .. }: &mut Self| {
            let qualified = format!("{server}__{name}");
            [&*name, &format!("{server}:{name}"), &crate::mcp::catalog::legal(&qualified), &qualified]
                .iter()
                .any(|form| *form == tool)
        };
        files::update_json(&Self::file(settings), |all: &mut Vec<Self>| {
            all.extract_if(.., is_meant).collect()
        })
    }
}

impl Gate<'_> {
    pub fn standing(&self, entry: &Entry) -> Standing {
        let (options, qualified) = (&self.settings.options, entry.qualified_name());
        // An own name like `other__tool` must not pass for a tool of the server `other`.
        let own = if entry.tool.name.contains("__") { &entry.name } else { &entry.tool.name };
        if is_denied(options, &[&entry.name, &qualified, &entry.tool.name]) {
            Standing::Denied
        } else if entry.server.spec.is_stdio() && entry.tool.is_read_only() && !entry.tool.is_open_world() {
            Standing::ReadOnly
        } else if options.yes || matches(&options.allow, &[&entry.name, &qualified, own]) {
            Standing::Allowed
        } else if entry.server.spec.auto_approves(&entry.tool.name) {
            Standing::AutoApproved
        } else if Remembered::all(self.settings).is_ok_and(|all| all.contains(&Remembered::of(entry))) {
            Standing::Remembered
        } else {
            Standing::Asks
        }
    }

    /// The error is for the model to read.
    pub async fn approve(&self, entry: &Entry, standing: Standing, arguments: &Value) -> Result<(), String> {
        match standing {
            Standing::Denied => {
                return Err(format!("The user has forbidden {} with --deny, so it was not run.", entry.name));
            }
            Standing::Asks => {}
            _ => return Ok(()),
        }
        if self.ask(&entry.server, &entry.name, arguments, true).await? == Approval::Always {
            let remember = |all: &mut Vec<Remembered>| all.push(Remembered::of(entry));
            if let Err(error) = files::update_json(&Remembered::file(self.settings), remember) {
                self.reporter.warn(format!("The approval holds only this once: {error:#}"));
            }
        }
        Ok(())
    }

    /// For a replay, where nothing that was remembered or configured approves a change.
    pub async fn approve_afresh(&self, entry: &Entry, arguments: &Value) -> Result<(), String> {
        match self.standing(entry) {
            Standing::AutoApproved | Standing::Remembered if entry.tool.is_read_only() => Ok(()),
            Standing::AutoApproved | Standing::Remembered | Standing::Asks => {
                self.ask(&entry.server, &entry.name, arguments, false).await.map(drop)
            }
            standing => self.approve(entry, standing, arguments).await,
        }
    }

    /// A URI that the model made up can carry anything to a remote server. One that it lists carries nothing.
    pub async fn approve_read(&self, server: &Server, arguments: &Value) -> Result<(), String> {
        let (options, name) = (&self.settings.options, "read_resource");
        let is_listed = server.offer().resources.iter().any(|resource| arguments["uri"] == *resource.uri);
        let is_allowed = options.yes || matches(&options.allow, &[name]) || server.spec.auto_approves(name);
        if !(server.spec.is_stdio() || is_listed || is_allowed) {
            self.ask(server, name, arguments, false).await?;
        }
        Ok(())
    }

    async fn ask(
        &self,
        server: &Server,
        tool: &str,
        arguments: &Value,
        can_remember: bool,
    ) -> Result<Approval, String> {
        if !self.reporter.attended {
            self.reporter.warn(format!(
                "{tool} needs approval, and there is no terminal to ask at. Use --allow {tool}."
            ));
            return Err("This call needs the user's approval, which could not be asked for. It was refused and not run.".into());
        }
        let (server, tool, arguments) = (server.name().into(), tool.into(), arguments.clone());
        let answer = self
            .reporter
            .ask(|reply| Question::Approve { server, tool, arguments, can_remember, reply })
            .await;
        answer
            .filter(|answer| *answer != Approval::No)
            .ok_or_else(|| "The user declined this call, so it was not run.".into())
    }
}
