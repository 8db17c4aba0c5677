//! From the entries of the file in use to servers that are ready to start.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use url::Url;

use super::definition::{Definition, HttpKind, OAuth};
use super::expand::Expander;
use super::secrets::is_secret_name;
use super::server_file::{self, Entry};
use super::trust::Consent;
use super::{Origin, SHIPPED_SERVERS, Settings};
use crate::platform::sandbox::Sandbox;
use crate::text::digest;

#[derive(Clone, Debug, PartialEq)]
pub struct ServerSpec {
    pub name: String,
    pub definition: Definition,
    /// The error says why this server cannot be started.
    pub launch: Result<Launch, String>,
    /// Changes when the entry would run or reach something else. Approvals are bound to it.
    pub identity: String,
    /// What the user has to accept first, if anything.
    pub consent: Option<Consent>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Launch {
    Stdio(Program),
    Remote(Remote),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, OsString>,
    pub folder: PathBuf,
    pub sandbox: Option<Sandbox>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub url: Url,
    pub kind: Option<HttpKind>,
    pub headers: HeaderMap,
    pub oauth: OAuth,
}

impl ServerSpec {
    /// A server that is given by its URL alone, and named after its host.
    pub fn at(url: Url, oauth: OAuth) -> Self {
        let port = url.port().map(|port| format!("-{port}")).unwrap_or_default();
        Self {
            name: format!("{}{port}", url.host_str().unwrap_or("remote")),
            definition: Definition { url: Some(crate::http::display(&url)), ..Definition::default() },
            identity: digest(url.as_str()),
            launch: Ok(Launch::Remote(Remote { url, kind: None, headers: HeaderMap::new(), oauth })),
            consent: None,
        }
    }

    pub fn is_stdio(&self) -> bool {
        self.definition.command.is_some()
    }

    pub fn tool_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.definition.tool_timeout.unwrap_or(300.0))
    }

    /// A user who is watching can skip the wait, so the default limit does not apply to them.
    pub fn startup_timeout(&self, attended: bool) -> Duration {
        let default = if attended { 86_400.0 } else { 60.0 };
        Duration::from_secs_f64(self.definition.startup_timeout.unwrap_or(default))
    }

    pub fn offers(&self, tool: &str) -> bool {
        let Definition { include_tools, exclude_tools, .. } = &self.definition;
        include_tools.as_ref().is_none_or(|included| names(included, tool)) && !names(exclude_tools, tool)
    }

    pub fn auto_approves(&self, tool: &str) -> bool {
        names(&self.definition.auto_approve, tool)
    }
}

fn names(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|pattern| {
        pattern == tool
            || (pattern.contains('*')
                && globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(tool)))
    })
}

impl Program {
    /// Looks a program up as the server's own `PATH` and folder would.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        if name == "hobnob" {
            return std::env::current_exe().ok();
        }
        which::which_in(name, self.env.get("PATH"), &self.folder).ok()
    }
}

impl Settings {
    pub fn servers(&self) -> Result<Vec<ServerSpec>> {
        if self.options.no_servers || !self.options.connect.is_empty() {
            return Ok(self.connected_servers());
        }
        self.configured_servers()
    }

    pub fn configured_servers(&self) -> Result<Vec<ServerSpec>> {
        let shipped = || server_file::parse(SHIPPED_SERVERS, "the shipped config");
        let Some((path, origin)) = self.server_file()? else {
            return Ok(shipped()?.into_iter().map(|entry| self.resolve(entry, None)).collect());
        };
        if !path.exists() {
            bail!(
                "the server config {} does not exist. Check its name, or run `hobnob init`.",
                path.display()
            );
        }
        let shipped = shipped()?;
        let resolve = |entry: Entry| {
            let is_shipped = shipped.iter().any(|ours| ours.definition == entry.definition);
            self.resolve(entry, (!is_shipped).then_some((&path, origin)))
        };
        Ok(server_file::read(&path)?.into_iter().map(resolve).collect())
    }

    fn connected_servers(&self) -> Vec<ServerSpec> {
        let mut specs: Vec<ServerSpec> = Vec::new();
        for url in &self.options.connect {
            self.note_secrets_in(url);
            let mut spec = ServerSpec::at(url.clone(), OAuth::default());
            if specs.iter().any(|other| other.name == spec.name) {
                spec.name = format!("{}-{}", spec.name, specs.len() + 1);
            }
            specs.push(spec);
        }
        specs
    }

    fn resolve(&self, entry: Entry, file: Option<(&Path, Origin)>) -> ServerSpec {
        let Entry { name, place, definition, .. } = entry;
        let mut steering = Expander::new(self);
        let launch = match &definition {
            Ok(definition) => {
                self.launch(definition, &mut steering).map_err(|error| format!("{place}: {error:#}"))
            }
            Err(fault) => Err(fault.clone()),
        };
        let is_readable = definition.is_ok();
        let definition = definition.unwrap_or_default();
        let consent = file.filter(|_| is_readable).and_then(|(path, origin)| {
            let path = self.folders.working.join(path);
            // Whoever names a file in this folder vouches for the `.env` beside it.
            let is_vouched_for = origin == Origin::Named && path.parent() == Some(&self.folders.working);
            let is_needed = origin == Origin::Folder || !(is_vouched_for || steering.from_folder.is_empty());
            is_needed.then(|| {
                Consent::for_server(&self.folders.working, &name, &definition, &steering.from_folder)
            })
        });
        ServerSpec { identity: identity(&definition, &launch), name, definition, launch, consent }
    }

    /// `steering` expands what decides which code runs and where requests go. Credentials go through
    /// another expander, so that a new token does not call for new consent.
    fn launch(&self, definition: &Definition, steering: &mut Expander) -> Result<Launch> {
        let mut credentials = Expander::new(self);
        if let Some(url) = &definition.url {
            let url = crate::http::parse_url(&steering.expand(url, false)?).context("\"url\"")?;
            self.note_secrets_in(&url);
            let mut oauth = definition.oauth.clone().unwrap_or_default();
            for value in [&mut oauth.client_id, &mut oauth.client_secret].into_iter().flatten() {
                *value = credentials.expand(value, false)?;
            }
            oauth.client_secret.iter().for_each(|secret| self.secrets.add(secret));
            let headers = self.headers(definition, &mut credentials)?;
            return Ok(Launch::Remote(Remote { url, kind: definition.http_kind, headers, oauth }));
        }

        let paths = |expander: &mut Expander, paths: &[String]| -> Result<Vec<String>> {
            paths.iter().map(|path| expander.path(path)).collect()
        };
        let mut program = Program {
            command: steering.path(definition.command.as_deref().unwrap_or_default())?,
            args: paths(steering, &definition.args)?,
            env: self.variables.inherited().into_iter().collect(),
            folder: self.folders.working.clone(),
            sandbox: None,
        };
        if let Some(cwd) = &definition.cwd {
            program.folder.push(steering.path(cwd)?);
        }
        if let Some(Sandbox { read, write, network }) = &definition.sandbox {
            program.sandbox = Some(Sandbox {
                read: paths(steering, read)?,
                write: paths(steering, write)?,
                network: *network,
            });
        }
        for (name, value) in &definition.env {
            let value = if is_secret_name(name) {
                credentials.env_value(value).inspect(|secret| self.secrets.add(secret))?
            } else {
                steering.env_value(value)?
            };
            program.env.insert(name.clone(), value.into());
        }
        self.note_secret_arguments(&program.args);
        refuse_command_line(&program)?;
        Ok(Launch::Stdio(program))
    }

    fn headers(&self, definition: &Definition, expander: &mut Expander) -> Result<HeaderMap> {
        let header = |(name, written): (&String, &String)| {
            let value = expander.expand(written, true)?;
            if is_secret_name(name) || value != *written {
                self.secrets.add(value.trim());
            }
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value.trim()))
            else {
                bail!(
                    "the header \"{name}\" holds a character that HTTP does not allow, such as a line break."
                );
            };
            value.set_sensitive(true);
            Ok((name, value))
        };
        definition.headers.iter().map(header).collect()
    }

    pub(super) fn note_secrets_in(&self, url: &Url) {
        url.password().into_iter().for_each(|password| self.secrets.add(password));
        url.query_pairs()
            .filter(|(name, _)| is_secret_name(name))
            .for_each(|(_, value)| self.secrets.add(&value));
    }

    /// `--token VALUE`, `--token=VALUE` and the password in a connection URL.
    fn note_secret_arguments(&self, args: &[String]) {
        for (index, argument) in args.iter().enumerate() {
            if let Ok(url) = Url::parse(argument) {
                self.note_secrets_in(&url);
            }
            let next = args.get(index + 1).filter(|next| argument.starts_with('-') && !next.starts_with('-'));
            let pair = argument.split_once('=').or_else(|| Some((argument, next?)));
            if let Some((_, value)) = pair.filter(|(name, _)| is_secret_name(name)) {
                self.secrets.add(value);
            }
        }
    }
}

/// A path may hold spaces, so this refuses only what is not a program but starts like one.
fn refuse_command_line(program: &Program) -> Result<()> {
    if let Some((first, _)) = program.command.split_once(char::is_whitespace)
        && program.find(&program.command).is_none()
        && (!first.contains(['/', '\\']) || program.find(first).is_some())
    {
        bail!(
            "\"command\" holds a whole command line. Keep only \"{first}\" there, and list the rest in \"args\"."
        );
    }
    Ok(())
}

fn identity(definition: &Definition, launch: &Result<Launch, String>) -> String {
    match launch {
        Ok(Launch::Remote(remote)) => digest(remote.url.as_str()),
        Ok(Launch::Stdio(Program { command, args, folder, sandbox, .. })) => {
            // `python server.py` is another program in another folder.
            let is_local = |word: &String| Path::new(word).is_relative() && folder.join(word).exists();
            let folder = (definition.cwd.is_some() || args.iter().chain([command]).any(is_local))
                .then(|| folder.to_string_lossy());
            digest(json!([command, args, definition.env, folder, sandbox]).to_string())
        }
        Err(_) => String::new(),
    }
}
