//! From a server's entry to what is really started or reached: its variables expanded, and its secrets noted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use url::Url;

use super::expand::{Expander, Purpose};
use super::secrets::{is_connection, is_secret_name};
use super::{Config, Definition, HttpKind, NO_SAVE_VARIABLE, OAuth, Saving, Secrets, workspace};
use crate::net;
use crate::platform::sandbox::Sandbox;
use crate::text::digest;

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
pub const STEERING: [&str; 8] = [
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

    /// Where its command leads besides what its entry says. A bundled server is always the running program.
    pub fn surroundings(&self) -> Surroundings {
        if self.bundled_server().is_some() {
            return Surroundings::new();
        }
        let mut surroundings = Surroundings::new();
        for (name, value) in &self.env {
            let upper = name.to_uppercase();
            let leads = STEERING.contains(&&*upper) || HOMES.contains(&&*upper);
            if leads && !self.own_variables.contains(name) && !value.is_empty() {
                surroundings.insert(upper, value.to_string_lossy().into());
            }
        }
        // The file's own link is not followed, since every virtual environment's `python` leads to the same one.
        let folder = self
            .find(&self.command)
            .and_then(|path| path.parent()?.canonicalize().ok());
        surroundings.extend(folder.map(|folder| ("PATH".into(), folder.display().to_string())));
        surroundings
    }

    /// Whether it names a path that is relative to the folder in which it starts.
    pub(super) fn has_relative_path(&self, definition: &Definition) -> bool {
        let folder = self.folder.path();
        let is_path_of_program =
            self.command.contains(['/', '\\']) && PathBuf::from(&self.command).is_relative();
        let arguments = self.args.iter().skip(if self.bundled_server().is_some() {
            2
        } else {
            0
        });
        let variables = self.settings(definition);
        let options = self
            .args
            .iter()
            .zip(self.args.iter().skip(1))
            .filter(|(option, _)| option.starts_with("--"));
        let mut named_values = variables.iter().chain(options);
        let mut mounts = self
            .sandbox
            .iter()
            .flat_map(|sandbox| sandbox.read.iter().chain(&sandbox.write));
        is_path_of_program
            || arguments
                .chain(variables.values())
                .any(|word| workspace::is_relative_path(word, folder))
            || named_values.any(|(name, value)| workspace::is_relative_by_name(name, value))
            || mounts.any(|path| PathBuf::from(path).is_relative())
    }

    /// The entry's variables with their values. A credential is left as it is written, and the password of a
    /// connection is left out, so that renewing either changes nothing here.
    fn settings(&self, definition: &Definition) -> BTreeMap<String, String> {
        let setting = |name: &String| {
            let value = self.env[name].to_string_lossy();
            let written = definition.env.get(name).cloned().unwrap_or_default();
            if value == written || (is_secret_name(name) && !is_connection(&value)) {
                return written;
            }
            let secrets = Secrets::default();
            secrets.consider(name, "", &value);
            secrets.mask(&value).into_owned()
        };
        self.own_variables
            .iter()
            .map(|name| (name.clone(), setting(name)))
            .collect()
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
    let is_variable_setting = |(name, written): &(&String, &String)| {
        !is_secret_name(name) && written.contains(['$', '{'])
    };
    let names = definition
        .headers
        .iter()
        .filter(is_variable_setting)
        .map(|(name, _)| name);
    let values = names
        .filter_map(|name| remote.headers.get(name))
        .map(HeaderValue::as_bytes);
    digest(
        [remote.url.as_str().as_bytes()]
            .into_iter()
            .chain(values)
            .collect::<Vec<_>>()
            .join(&b'\n'),
    )
}

fn program_identity(program: &Program, definition: &Definition) -> String {
    let Program {
        command,
        args,
        sandbox,
        ..
    } = program;
    let folder = program.folder.path();
    let settings = program.settings(definition);
    // `python server.py` is another program in another folder.
    let depends_on_folder = definition.cwd.is_some()
        || program.has_relative_path(definition)
        || workspace::finds_code_in(command, args, folder);
    let mut subject = vec![
        json!(command),
        json!(args),
        json!(settings),
        json!(depends_on_folder.then(|| folder.to_string_lossy())),
        json!(sandbox),
    ];
    let link_targets = args
        .iter()
        .chain(settings.values())
        .filter_map(|word| workspace::link_target(word, folder));
    subject.extend(link_targets.map(|target| json!(target.to_string_lossy())));
    digest(json!(subject).to_string())
}

impl Config {
    pub(super) fn launch(
        &self,
        name: &str,
        definition: &Definition,
        expander: &mut Expander,
    ) -> Result<Launch> {
        match &definition.url {
            Some(url) => self
                .remote(name, url, definition, expander)
                .map(Launch::Remote),
            None => self.program(name, definition, expander).map(Launch::Stdio),
        }
    }

    fn remote(
        &self,
        server: &str,
        url: &str,
        definition: &Definition,
        expander: &mut Expander,
    ) -> Result<Remote> {
        let url = net::parse_url(&expander.text(url, Purpose::Steering)?).context("\"url\"")?;
        self.secrets.consider_url(&format!("{server}/url"), &url);
        let mut oauth = definition.oauth.clone().unwrap_or_default();
        for value in [
            &mut oauth.client_id,
            &mut oauth.client_secret,
            &mut oauth.private_key,
        ]
        .into_iter()
        .flatten()
        {
            *value = expander.text(value, Purpose::Credential)?;
        }
        if let Some(secret) = &oauth.client_secret {
            self.secrets
                .consider(&format!("{server}/clientSecret"), "SECRET", secret);
        }
        let mut headers = HeaderMap::new();
        for (name, written) in &definition.headers {
            let value = expander.header(written)?;
            self.secrets
                .consider(&format!("{server}/{name}"), name, &value);
            let (Ok(name), Ok(mut value)) = (
                HeaderName::try_from(name),
                HeaderValue::try_from(value.trim()),
            ) else {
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

    fn program(
        &self,
        server: &str,
        definition: &Definition,
        expander: &mut Expander,
    ) -> Result<Program> {
        expander.own = self.own_variables(server, definition, expander)?;
        let own = expander
            .own
            .clone()
            .into_iter()
            .map(|(name, value)| (name, value.into()));
        let cwd = definition
            .cwd
            .as_ref()
            .map(|cwd| expander.path(cwd))
            .transpose()?;
        let folder = cwd.map_or_else(
            || self.folders.working.clone(),
            |cwd| self.folders.working.join(cwd),
        );
        let mut program = Program {
            command: expander.path(definition.command.as_deref().unwrap_or_default())?,
            args: expander.paths(&definition.args)?,
            env: self.variables.inherited().into_iter().chain(own).collect(),
            own_variables: expander.own.keys().cloned().collect(),
            folder: StartFolder::Existing(folder),
            sandbox: None,
        };
        if let Some(Sandbox {
            read,
            write,
            network,
        }) = &definition.sandbox
        {
            let read = expander.paths(read)?;
            program.sandbox = Some(Sandbox {
                read,
                write: expander.paths(write)?,
                network: *network,
            });
        }
        // Python would hold a stray `print` back until it exits, and so hide it from its author.
        program
            .env
            .entry("PYTHONUNBUFFERED".into())
            .or_insert("1".into());
        if self.options.saving == Saving::Off && program.bundled_server().is_some() {
            program.env.insert(NO_SAVE_VARIABLE.into(), "1".into());
        }
        consider_arguments(&self.secrets, server, &program.args);
        refuse_command_line(&program)?;
        Ok(program)
    }

    /// The entry's `env`, laid over its `envFile`.
    fn own_variables(
        &self,
        server: &str,
        definition: &Definition,
        expander: &mut Expander,
    ) -> Result<BTreeMap<String, String>> {
        let from_file = definition
            .env_file
            .as_ref()
            .map(|file| expander.env_file(file));
        let mut own = from_file.transpose()?.unwrap_or_default();
        for (name, written) in &definition.env {
            let purpose = if is_secret_name(name) {
                Purpose::Credential
            } else {
                Purpose::Steering
            };
            own.insert(name.clone(), expander.env_value(written, purpose)?);
        }
        for (name, value) in &own {
            self.secrets
                .consider(&format!("{server}/{name}"), name, value);
        }
        Ok(own)
    }
}

/// Notes the secrets in `--token VALUE`, in `--token=VALUE` and in a connection URL.
pub(super) fn consider_arguments(secrets: &Secrets, server: &str, arguments: &[String]) {
    let mut option = "";
    for argument in arguments {
        let assignment = argument
            .split_once('=')
            .filter(|(name, _)| !name.contains(':'));
        let (name, value) = assignment.unwrap_or((option, argument));
        // A reference must mean the same secret when the arguments are put in another order.
        let address = value.rsplit_once('@').map_or("", |(_, address)| {
            address.split('?').next().unwrap_or(address)
        });
        let place = if name.is_empty() && is_connection(value) {
            address
        } else {
            name
        };
        secrets.consider(&format!("{server}/{place}"), name, value);
        option = if argument.starts_with('-') && assignment.is_none() {
            argument
        } else {
            ""
        };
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
