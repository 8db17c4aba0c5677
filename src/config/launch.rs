//! From a server's entry to what is really started or reached: its variables expanded, and its secrets noted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use itertools::{Itertools, chain};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use url::Url;

use super::expand::{Expander, Purpose};
use super::secrets::{is_connection, is_secret_name, mask_within};
use super::{Definition, HttpKind, NO_SAVE_VARIABLE, OAuth, Saving, Secrets, shipped, workspace};
use crate::net;
use crate::platform::sandbox::Sandbox;
use crate::text::digest;

const SSH_AGENT: &str = "SSH_AUTH_SOCK";
/// The command that stands for the running program.
pub(super) const OURSELVES: &str = "hobnob";

#[derive(Clone, Debug, PartialEq)]
pub enum Launch {
    Stdio(Program),
    Remote(Remote),
}

/// A server that runs as our child.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    pub env: BTreeMap<String, OsString>,
    /// The names in `env` that its entry gives.
    pub own_variables: Vec<String>,
    pub folder: StartFolder,
    pub sandbox: Option<Sandbox>,
}

/// What a program takes from the environment that it is started in, by the variable that decides it.
pub type Surroundings = BTreeMap<String, String>;

/// The inherited variables that choose which code runs, or on which computer.
pub const STEERING: [&str; 12] = [
    "KUBECONFIG",
    "AWS_PROFILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_ACTIVE_CONFIG_NAME",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "NPM_CONFIG_REGISTRY",
    "NPM_CONFIG_PREFIX",
    "VIRTUAL_ENV",
    "PYENV_VERSION",
    "UV_PYTHON",
];
/// Those that say where a program finds its own settings.
const HOMES: [&str; 2] = ["HOME", "XDG_CONFIG_HOME"];

/// Where a program starts.
#[derive(Clone, Debug, PartialEq)]
pub enum StartFolder {
    /// The working folder, or the entry's `cwd`.
    Existing(PathBuf),
    /// One of the server's own, which is made when it first starts.
    Private(PathBuf),
}

/// A server that is reached by its URL.
#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub url: Url,
    pub kind: Option<HttpKind>,
    pub headers: HeaderMap,
    pub oauth: OAuth,
}

impl StartFolder {
    pub fn path(&self) -> &PathBuf {
        let (Self::Existing(path) | Self::Private(path)) = self;
        path
    }
}

impl Program {
    /// Looks a program up as the server's own `PATH` and folder would.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        if name == OURSELVES {
            return std::env::current_exe().ok();
        }
        which::which_in(name, self.env.get("PATH"), self.folder.path()).ok()
    }

    /// The bundled server that it is, if it is one.
    pub fn bundled_server(&self) -> Option<&str> {
        match &self.args[..] {
            [serve, server, ..] if self.command == OURSELVES && serve == "serve" => Some(server),
            _ => None,
        }
    }

    /// Its executable, and each argument as a path. Those that are files hold its code or its settings.
    pub fn named_files(&self) -> impl Iterator<Item = PathBuf> {
        let arguments = self.args.iter().map(|word| self.folder.path().join(word));
        self.find(&self.command).into_iter().chain(arguments)
    }

    /// Where its command leads besides what its entry says. A bundled server is always the running program.
    pub fn surroundings(&self) -> Surroundings {
        let mut surroundings = Surroundings::new();
        if self.bundled_server().is_some() {
            return surroundings;
        }
        for (name, value) in &self.env {
            let upper = name.to_uppercase();
            let leads = STEERING.contains(&&*upper) || HOMES.contains(&&*upper);
            if leads && !self.own_variables.contains(name) && !value.is_empty() {
                surroundings.insert(upper, value.to_string_lossy().into());
            }
        }
        // The file's own link is not followed, since every virtual environment's `python` leads to the same one.
        if let Some(path) = self.find(&self.command)
            && let Some(Ok(folder)) = path.parent().map(Path::canonicalize)
        {
            surroundings.insert("PATH".into(), folder.display().to_string());
        }
        surroundings
    }

    /// Whether it names a path that is relative to the folder in which it starts.
    pub(super) fn has_relative_path(&self, definition: &Definition) -> bool {
        let is_relative = |path: &String| Path::new(path).is_relative();
        let subcommands = self.bundled_server().map_or(0, |_| 2);
        let variables = self.settings(definition);
        let mut words = chain(&self.args[subcommands..], variables.values());
        let pairs = self.args.iter().tuple_windows::<(_, _)>();
        let options = pairs.filter(|(option, _)| option.starts_with("--"));
        let mut named_values = chain(&variables, options);
        let Sandbox { read, write, .. } = self.sandbox.clone().unwrap_or_default();
        (self.command.contains(['/', '\\']) && is_relative(&self.command))
            || words.any(|word| workspace::is_relative_path(word, self.folder.path()))
            || named_values.any(|(name, value)| workspace::is_relative_by_name(name, value))
            || chain(&read, &write).any(is_relative)
    }

    /// The entry's variables with their values. A credential is left as it is written, and the password of a
    /// connection is left out, so that renewing either changes nothing here.
    fn settings(&self, definition: &Definition) -> BTreeMap<String, String> {
        let mut settings = BTreeMap::new();
        for name in &self.own_variables {
            let value = self.env[name].to_string_lossy();
            let mut setting = definition.env.get(name).cloned().unwrap_or_default();
            if value != setting && (is_connection(&value) || !is_secret_name(name)) {
                setting = mask_within("", &value);
            }
            settings.insert(name.clone(), setting);
        }
        settings
    }
}

impl Launch {
    /// A digest that changes when the entry would run or reach something else. Approvals are bound to it.
    pub(super) fn identity(&self, definition: &Definition) -> String {
        match self {
            Self::Remote(remote) => remote_identity(remote, definition),
            Self::Stdio(program) => program_identity(program, definition),
        }
    }
}

// Stored approvals hold these digests, so what was in them stays in them, in the same form.

fn remote_identity(remote: &Remote, definition: &Definition) -> String {
    let mut parts = vec![remote.url.as_str().as_bytes()];
    for (name, written) in &definition.headers {
        if !is_secret_name(name) && written.contains(['$', '{']) {
            parts.extend(remote.headers.get(name).map(HeaderValue::as_bytes));
        }
    }
    digest(parts.join(&b'\n'))
}

fn program_identity(program: &Program, definition: &Definition) -> String {
    let Program { command, args, .. } = program;
    let folder = program.folder.path();
    let settings = program.settings(definition);
    // `python server.py` is another program in another folder.
    let depends_on_folder = definition.cwd.is_some()
        || matches!(program.bundled_server(), Some("files" | "shell"))
        || program.has_relative_path(definition)
        || workspace::finds_code_in(command, args, folder);
    let mut subject = vec![
        json!(command),
        json!(args),
        json!(settings),
        json!(depends_on_folder.then(|| folder.to_string_lossy())),
        json!(program.sandbox),
    ];
    let words = chain(args, settings.values());
    let link_targets = words.filter_map(|word| workspace::link_target(word, folder));
    subject.extend(link_targets.map(|target| json!(target.to_string_lossy())));
    digest(json!(subject).to_string())
}

impl Expander<'_> {
    pub fn launch(&mut self, definition: &Definition) -> Result<Launch> {
        match &definition.url {
            Some(url) => self.remote(url, definition).map(Launch::Remote),
            None => self.program(definition).map(Launch::Stdio),
        }
    }

    fn remote(&mut self, url: &str, definition: &Definition) -> Result<Remote> {
        let (server, secrets) = (self.server, &self.config.secrets);
        let url = net::parse_url(&self.text(url, Purpose::Steering)?).context("\"url\"")?;
        secrets.consider_url(&format!("{server}/url"), &url);
        let mut oauth = definition.oauth.clone().unwrap_or_default();
        let keys = chain(&mut oauth.client_secret, &mut oauth.private_key);
        for value in chain(&mut oauth.client_id, keys) {
            *value = self.text(value, Purpose::Credential)?;
        }
        if let Some(secret) = &oauth.client_secret {
            secrets.consider(&format!("{server}/clientSecret"), "SECRET", secret);
        }
        let mut headers = HeaderMap::new();
        for (name, written) in &definition.headers {
            let value = self.text(written, Purpose::of_header(name))?;
            secrets.consider(&format!("{server}/{name}"), name, &value);
            let value = HeaderValue::try_from(value.trim());
            let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), value) else {
                bail!(
                    "the header \"{name}\" holds a character that HTTP does not allow, such as a line break."
                );
            };
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        Ok(Remote {
            url,
            kind: definition.http_kind,
            headers,
            oauth,
        })
    }

    fn program(&mut self, definition: &Definition) -> Result<Program> {
        let config = self.config;
        self.own = self.own_variables(definition)?;
        let mut env = BTreeMap::from_iter(config.variables.inherited());
        // Python would hold a stray `print` back until it exits, and so hide it from its author.
        env.insert("PYTHONUNBUFFERED".into(), "1".into());
        // The agent signs for whoever can reach it, so no other program is told where it is.
        if definition.command.as_deref() == Some("ssh")
            && let Some(agent) = config.variables.real(SSH_AGENT)
        {
            env.insert(SSH_AGENT.into(), agent.into());
        }
        for (name, value) in &self.own {
            env.insert(name.clone(), value.into());
        }
        let mut folder = config.folders.working.clone();
        if let Some(cwd) = &definition.cwd {
            folder.push(self.path(cwd)?);
        }
        if shipped::acts_where_user_is(definition) {
            folder.clone_from(&config.folders.current);
        }
        let mut program = Program {
            command: self.path(definition.command.as_deref().unwrap_or_default())?,
            args: self.paths(&definition.args)?,
            env,
            own_variables: self.own.keys().cloned().collect(),
            folder: StartFolder::Existing(folder),
            sandbox: definition.sandbox.clone(),
        };
        if let Some(sandbox) = &mut program.sandbox {
            sandbox.read = self.paths(&sandbox.read)?;
            sandbox.write = self.paths(&sandbox.write)?;
        }
        if config.options.saving == Saving::Off && program.bundled_server().is_some() {
            program.env.insert(NO_SAVE_VARIABLE.into(), "1".into());
        }
        consider_arguments(&config.secrets, self.server, &program.args);
        refuse_command_line(&program)?;
        Ok(program)
    }

    /// The entry's `env`, laid over its `envFile`.
    fn own_variables(&mut self, definition: &Definition) -> Result<BTreeMap<String, String>> {
        let mut own = match &definition.env_file {
            Some(file) => self.env_file(file)?,
            None => BTreeMap::new(),
        };
        for (name, written) in &definition.env {
            own.insert(name.clone(), self.env_value(name, written)?);
        }
        for (name, value) in &own {
            let origin = format!("{}/{name}", self.server);
            self.config.secrets.consider(&origin, name, value);
        }
        Ok(own)
    }
}

/// Notes the secrets in `--token VALUE`, in `--token=VALUE` and in a connection URL.
pub fn consider_arguments(secrets: &Secrets, server: &str, arguments: &[String]) {
    let mut next_option = "";
    for argument in arguments {
        let option = std::mem::take(&mut next_option);
        let (name, value) = match argument.split_once('=') {
            Some((name, value)) if !name.contains(':') => (name, value),
            _ if argument.starts_with('-') => {
                next_option = argument;
                (option, argument.as_str())
            }
            _ => (option, argument.as_str()),
        };
        // A reference must mean the same secret when the arguments are put in another order.
        let place = match value.rsplit_once('@') {
            Some((_, address)) if name.is_empty() && is_connection(value) => {
                address.split('?').next().unwrap_or(address)
            }
            _ => name,
        };
        secrets.consider(&format!("{server}/{place}"), name, value);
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
