//! From a server's description in the MCP registry, or its `server.json`, to an entry of ours.
//!
//! This file finds the description and chooses among its ways to run. [`package`] makes a command line of a package,
//! and [`inputs`] writes the values. All of it is a stranger's text.

mod inputs;
mod package;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::{Itertools, chain};
use reqwest::StatusCode;
use serde_json::Value;

use super::{Config, Definition, HttpKind, server_file};
use crate::json::Lenient;
use crate::net;
use crate::text::{legal_name, pattern, shorten};
use inputs::{Filler, Undeclared};

const OFFICIAL: &str = "https://registry.modelcontextprotocol.io";
const URL_VARIABLE: &str = "HOBNOB_REGISTRY_URL";
const TIMEOUT: Duration = Duration::from_secs(30);
/// No real description has a tenth of this many packages, or inputs in one.
const MAX_ITEMS: usize = 1_000;

/// One version of a server, as its publisher describes it.
pub struct Published {
    server: Value,
    /// What the registry says of it, such as `deprecated`.
    status: String,
}

/// An entry, with what its user has to know.
pub struct Proposal {
    pub definition: Definition,
    pub notes: Vec<String>,
}

impl Published {
    /// Takes a `server.json`, or the registry's answer that holds one.
    fn read(mut document: Value) -> Option<Self> {
        let official = &document["_meta"]["io.modelcontextprotocol.registry/official"];
        let status = official["status"].text().to_owned();
        let server = match document["server"].is_object() {
            true => document["server"].take(),
            false => document,
        };
        let is_description = server["name"].is_string() && server["version"].is_string();
        is_description.then_some(Self { server, status })
    }

    /// `None` for any other file.
    pub fn in_file(path: &Path) -> Result<Option<Self>> {
        // A pipe can be read only once.
        if !path.is_file() {
            return Ok(None);
        }
        let document = server_file::read_settings(path)?;
        let has_list = (server_file::ROOTS.iter()).any(|root| document[root[0]].is_object());
        Ok(Self::read(document).filter(|_| !has_list))
    }

    /// Whether it is a reversed domain, a slash and a word. A file of that name is not for the registry to see.
    pub fn is_name(text: &str) -> bool {
        let form = r"^[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)+/[A-Za-z0-9_.-]+(@[A-Za-z0-9.+-]+)?$";
        pattern(form).is_match(text) && !Path::new(text).exists()
    }

    /// `wanted` is a name, perhaps with `@VERSION`.
    pub async fn fetch(wanted: &str, config: &Config) -> Result<Self> {
        let (name, version) = wanted.split_once('@').unwrap_or((wanted, "latest"));
        let named = config.variables.users_value(URL_VARIABLE)?;
        // A folder must not choose what a name stands for, and a private name must not be looked up elsewhere.
        ensure!(
            config.variables.get(URL_VARIABLE)?.map(|found| found.value) == named,
            "a project's .env cannot choose the registry. Set {URL_VARIABLE} in the environment or in your own .env."
        );
        let base = net::parse_url(named.as_deref().unwrap_or(OFFICIAL)).context(URL_VARIABLE)?;
        let place = format!("the registry at {}", net::display(&base));
        let url = net::join(&base, ["v0.1", "servers", name, "versions", version]);
        let unreached = |error| anyhow!("cannot reach {place}: {}", net::root_cause(&error));
        let client = net::client_for(&url).timeout(TIMEOUT).build();
        let request = client.map_err(unreached)?.get(url);
        let response = request.send().await.map_err(unreached)?;
        match response.status() {
            StatusCode::NOT_FOUND => {
                bail!("{place} has no {wanted}. A name there is like io.github.OWNER/SERVER.")
            }
            status => ensure!(status.is_success(), "{place} answered HTTP {status}."),
        }
        let body = net::read_body(response, server_file::MAX_SIZE).await?;
        let published = serde_json::from_slice(&body).ok().and_then(Self::read);
        published
            .filter(|published| published.name().eq_ignore_ascii_case(name))
            .with_context(|| format!("{place} did not answer with a description of {name}."))
    }

    fn name(&self) -> &str {
        self.server["name"].text()
    }

    /// The end of its name, or else its publisher's, where the end says only that it is a server.
    pub fn short_name(&self) -> String {
        let (namespace, own) = self.name().rsplit_once('/').unwrap_or(("", self.name()));
        let says_nothing = (own.split(['-', '_'])).all(|word| ["mcp", "server"].contains(&word));
        match namespace.rsplit('.').next() {
            Some(publisher) if says_nothing && !publisher.is_empty() => legal_name(publisher),
            _ => legal_name(own),
        }
    }

    /// The first way to run it that gives a whole entry: a package whose runner is here, a URL, or any other package.
    /// `given` has the variables, headers and arguments that the user has typed, which are not in the proposal.
    pub fn propose(&self, config: &Config, given: &Definition) -> Result<Proposal> {
        let name = self.name();
        ensure!(
            self.status != "deleted",
            "the registry has taken {name} down."
        );
        let filler = || Filler::new(name.into(), config, given);
        let packages = self.server["packages"].items().iter().take(MAX_ITEMS);
        let packages = packages.map(|package| {
            let kind = package["registryType"].text();
            let proposal = package::propose(package, filler());
            proposal.with_context(|| format!("its {kind} package"))
        });
        let remotes = self.server["remotes"].items().iter().take(MAX_ITEMS);
        let remotes = remotes.sorted_by_key(|remote| remote["type"] == "sse");
        let remotes = remotes.map(|remote| propose_remote(remote, filler()).context("its URL"));
        let (mut ways, faults): (Vec<_>, Vec<_>) = chain(packages, remotes).partition_result();
        if ways.is_empty() {
            ensure!(
                !faults.is_empty(),
                "{name} offers nothing to run or to reach."
            );
            let mut reasons = faults.iter().map(|fault| format!("{fault:#}.")).unique();
            bail!(
                "no entry can be made for {name}:\n  {}\nIts own instructions may give a command or a URL to add.",
                shorten(&reasons.join("\n  "), 2_000)
            );
        }
        let search_path = config.variables.real("PATH");
        ways.sort_by_cached_key(|way| {
            let is_missing = |runner| {
                which::which_in_global(runner, search_path)
                    .map_or(true, |mut all| all.next().is_none())
            };
            let misfits = match &way.definition.command {
                Some(_) => !given.headers.is_empty(),
                None => !given.env.is_empty() || !given.args.is_empty(),
            };
            (
                misfits,
                way.definition.command.as_ref().is_some_and(is_missing),
            )
        });
        let mut chosen = ways.remove(0);
        match chosen.definition.url {
            Some(_) => ensure!(
                given.env.is_empty() && given.args.is_empty(),
                "{name} is reached by a URL, and so takes no variables or arguments."
            ),
            None => ensure!(
                given.headers.is_empty(),
                "{name} is a program, and so takes no headers."
            ),
        }
        let mut others = ways.iter().map(|way| way.definition.target()).unique();
        if !ways.is_empty() {
            let others = shorten(&others.join("; "), 600).into_owned();
            chosen
                .notes
                .push(format!("It is also offered as: {others}"));
        }
        if self.status == "deprecated" {
            let note = "Its publisher has marked this version as deprecated.";
            chosen.notes.push(note.into());
        }
        Ok(chosen)
    }
}

fn propose_remote(remote: &Value, mut filler: Filler) -> Result<Proposal> {
    let http_kind = match remote["type"].text() {
        "streamable-http" => HttpKind::Http,
        "sse" => HttpKind::Sse,
        other => bail!("it has the unknown type {other:?}"),
    };
    let written = remote["url"].text();
    let is_web = written.starts_with("https://") || written.starts_with("http://");
    ensure!(is_web, "it does not start with https://");
    let url = filler.template(written, remote, Undeclared::Needed)?;
    let mut definition = Definition {
        url: Some(url),
        http_kind: Some(http_kind),
        ..Definition::default()
    };
    for header in remote["headers"].items() {
        if let Some((name, value)) = filler.header(header)? {
            definition.headers.insert(name, value);
        }
    }
    filler.finish(definition)
}

#[cfg(test)]
mod tests;
