//! From the entries of the file in use to servers that are ready to start, each with the consent it needs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use globset::Glob;
use reqwest::header::HeaderMap;
use serde_json::Value;
use url::Url;

use super::condition::{ArgumentCondition, GivenArguments};
use super::definition::unread_keys;
use super::expand::Expander;
use super::pattern::split_rule;
use super::secrets::is_secret_name;
use super::server_file::{self, Entry};
use super::{
    CommandLine, Config, Consent, Definition, Launch, OAuth, Origin, Protocol, Remote,
    ServerSource, StartFolder, shipped,
};
use crate::net;
use crate::protocol::{Hint, Problem};
use crate::text::{digest, legal_name, suggestion};

/// A server as the user has configured it.
#[derive(Clone, Debug, PartialEq)]
pub struct ServerSpec {
    pub name: String,
    pub definition: Definition,
    /// The error says why this server cannot be started.
    pub launch: Result<Launch, Problem>,
    /// Changes when the entry would run or reach something else. Approvals are bound to it.
    pub identity: String,
    /// The folders that it is told it may work in.
    pub roots: Vec<PathBuf>,
    /// What the user calls the server to log in to it: its name in the config, or else its URL.
    pub login_name: String,
    /// What the user has to accept first.
    pub consents: Vec<Consent>,
    /// Whether the working folder's files define it.
    pub is_folders: bool,
    /// Another host's keys in the entry of a remote server, one of which may have logged it in there.
    pub unread_keys: Vec<String>,
}

impl ServerSpec {
    fn new(name: &str, launch: Result<Launch, Problem>) -> Self {
        Self {
            name: name.into(),
            definition: Definition::default(),
            launch,
            identity: String::new(),
            roots: Vec::new(),
            login_name: name.into(),
            consents: Vec::new(),
            is_folders: false,
            unread_keys: Vec::new(),
        }
    }

    /// A server that is given by its URL alone, and named after its host.
    pub fn at(url: Url, oauth: OAuth) -> Self {
        let remote = Remote {
            url: url.clone(),
            kind: None,
            headers: HeaderMap::new(),
            oauth,
        };
        let mut spec = Self::new(&name_of_url(&url), Ok(Launch::Remote(remote)));
        spec.definition.url = Some(net::display(&url));
        spec.identity = digest(url.as_str());
        spec.login_name = url.into();
        spec
    }

    /// Whether it starts in a folder of its own, because the working one is not trusted.
    pub fn starts_privately(&self) -> bool {
        let Ok(Launch::Stdio(program)) = &self.launch else {
            return false;
        };
        !self.definition.disabled && matches!(program.folder, StartFolder::Private(_))
    }

    pub fn is_stdio(&self) -> bool {
        self.definition.command.is_some()
    }

    /// Whether it is one of the servers that are built into hobnob.
    pub fn is_bundled(&self) -> bool {
        matches!(&self.launch, Ok(Launch::Stdio(program)) if program.bundled_server().is_some())
    }

    pub fn tool_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.definition.tool_timeout.unwrap_or(300.0))
    }

    /// The limit that the entry sets on the wait for its start.
    pub fn startup_timeout(&self) -> Option<Duration> {
        self.definition.startup_timeout.map(Duration::from_secs_f64)
    }

    pub fn offers(&self, tool: &str) -> bool {
        let included = self.definition.include_tools.as_ref();
        included.is_none_or(|included| names(included, tool))
            && !names(&self.definition.exclude_tools, tool)
    }

    pub fn auto_approves(&self, tool: &str, given: Option<GivenArguments>) -> bool {
        approves(&self.definition.auto_approve, tool, given)
    }

    pub fn auto_approves_until_local_data(
        &self,
        tool: &str,
        given: Option<GivenArguments>,
    ) -> bool {
        approves(&self.definition.auto_approve_until_local_data, tool, given)
    }

    /// A rule that cannot be read approves nothing. It may be in another host's form, so the entry is still used.
    pub fn faults_in_rules(&self) -> impl Iterator<Item = String> {
        let Definition {
            auto_approve,
            auto_approve_until_local_data,
            ..
        } = &self.definition;
        auto_approve
            .iter()
            .chain(auto_approve_until_local_data)
            .filter_map(|rule| {
                let fault = split_rule(rule).err()?;
                Some(format!(
                    "{rule} in the entry of {} approves nothing: {fault}.",
                    self.name
                ))
            })
    }

    /// Whether what it returns is public, and so is not local data. With a credential it may not be.
    pub fn is_public(&self) -> bool {
        let Ok(Launch::Stdio(program)) = &self.launch else {
            return false;
        };
        let is_credential = |name: &String| is_secret_name(name) && !program.env[name].is_empty();
        let has_credential = program.own_variables.iter().any(is_credential);
        program.bundled_server() == Some("time")
            || (!has_credential && !self.definition.auto_approve_until_local_data.is_empty())
    }
}

/// Whether a path, as an entry writes it, starts from the working folder.
pub(super) fn is_relative(path: &str) -> bool {
    !path.starts_with(['~', '$', '{']) && Path::new(path).is_relative()
}

fn name_of_url(url: &Url) -> String {
    let host = url.host_str().unwrap_or("remote");
    match url.port() {
        Some(port) => format!("{host}-{port}"),
        None => host.into(),
    }
}

impl CommandLine {
    /// What a server is called that has no other name: the script or the package, which says more than `npx` does.
    pub fn server_name(&self) -> String {
        const LAUNCHERS: [&str; 14] = [
            "python", "node", "npx", "uv", "uvx", "run", "deno", "bun", "bunx", "cargo", "go",
            "docker", "hobnob", "serve",
        ];
        const SCRIPT_ENDINGS: [&str; 4] = [".py", ".js", ".mjs", ".ts"];
        let stem =
            |word: &String| Some(legal_name(&Path::new(word).file_stem()?.to_string_lossy()));
        let is_script = |word: &&String| SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
        let is_telling = |stem: &String| {
            !stem.starts_with(['-', '_'])
                && !LAUNCHERS.contains(&stem.trim_end_matches(char::is_numeric))
        };
        let words = &self.0;
        let script = words.iter().find(is_script).and_then(stem);
        script
            .or_else(|| words.iter().filter_map(stem).find(is_telling))
            .unwrap_or_else(|| "server".into())
    }
}

fn names(patterns: &[String], tool: &str) -> bool {
    patterns.iter().any(|text| is_name_of(text, tool))
}

fn is_name_of(text: &str, tool: &str) -> bool {
    let is_match = |glob: Glob| glob.compile_matcher().is_match(tool);
    text == tool || (text.contains('*') && Glob::new(text).is_ok_and(is_match))
}

/// An entry's rules name its own tools, and so have no server in them.
fn approves(rules: &[String], tool: &str, given: Option<GivenArguments>) -> bool {
    let holds = |one: &ArgumentCondition| given.is_some_and(|given| one.allows(given));
    let mut rules = rules.iter().flat_map(|rule| split_rule(rule));
    rules.any(|(tools, conditions)| is_name_of(tools, tool) && conditions.iter().all(holds))
}

/// Who answers for an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    /// The user, in a file that applies in every folder.
    User,
    /// The user, for this run alone, or we ourselves in a shipped entry.
    Chosen,
    /// The user, who named a file in this folder, and so vouches for the `.env` beside it.
    BesideDotenv,
    /// Whoever wrote the working folder's files.
    Folder,
}

impl Config {
    /// The servers of this run.
    pub fn servers(&self) -> Result<Vec<ServerSpec>> {
        let mut specs = match &self.options.servers {
            ServerSource::ConfigFile => self.configured_servers()?,
            ServerSource::Given { commands, urls } => self.given_servers(commands, urls),
        };
        if self.options.entry.protocol == Protocol::Legacy {
            for spec in &mut specs {
                spec.definition.protocol = Some(Protocol::Legacy);
            }
        }
        let chosen = &self.options.only_servers;
        for name in chosen {
            let hint = suggestion(name, specs.iter().map(|spec| &spec.name));
            let Some(spec) = specs.iter_mut().find(|spec| spec.name == *name) else {
                bail!("there is no server named {name}.{hint}");
            };
            spec.definition.disabled = false;
        }
        specs.retain(|spec| chosen.is_empty() || chosen.contains(&spec.name));
        Ok(specs)
    }

    /// The servers of the config files, whatever the options say.
    pub fn configured_servers(&self) -> Result<Vec<ServerSpec>> {
        let files = self.server_files()?;
        if files.is_empty() {
            let resolve = |entry| self.resolve(entry, Author::Chosen, &self.folders.config);
            return Ok(shipped::ENTRIES.iter().cloned().map(resolve).collect());
        }
        let mut specs = Vec::new();
        for (path, origin) in files {
            let folder = self.folders.locate_file(&path).folder;
            let upper = if origin == Origin::Folder && folder != self.folders.working {
                self.seen_from(&folder).servers_in(&path, origin)?
            } else {
                self.servers_in(&path, origin)?
            };
            server_file::overlay(&mut specs, upper, |spec| &spec.name);
        }
        Ok(specs)
    }

    fn servers_in(&self, path: &Path, origin: Origin) -> Result<Vec<ServerSpec>> {
        if !path.exists() {
            let cause = format!("the server config {} does not exist.", path.display());
            bail!(Hint::WriteStarters.after(cause));
        }
        let file = self.folders.working.join(path);
        let folder = file.parent().unwrap_or(&file);
        let resolve = |mut entry: Entry| {
            let mut author = match origin {
                Origin::Folder => Author::Folder,
                _ if file.starts_with(&self.folders.config) => Author::User,
                Origin::UsersVariable if !file.starts_with(&self.folders.working) => Author::User,
                _ if folder == self.folders.working => Author::BesideDotenv,
                _ => Author::Chosen,
            };
            if let Ok(definition) = &mut entry.definition
                && let Some(original) = shipped::original_of(definition)
            {
                definition.clone_from(original);
                // A user who has a config may have removed this very entry from it.
                if author != Author::Folder || !self.has_own_servers() {
                    author = Author::Chosen;
                }
            }
            self.resolve(entry, author, folder)
        };
        Ok(server_file::read(path)?.into_iter().map(resolve).collect())
    }

    /// The servers that are given by a command line or a URL alone.
    fn given_servers(&self, commands: &[CommandLine], urls: &[Url]) -> Vec<ServerSpec> {
        let extras = &self.options.entry;
        let mut specs: Vec<ServerSpec> = Vec::new();
        let mut add = |mut name: String, definition: Definition| {
            if specs.iter().any(|other| other.name == name) {
                name = format!("{name}-{}", specs.len() + 1);
            }
            let mut expander = Expander::new(self, &name, &self.folders.working);
            let mut spec = self.expand(definition, "the command line", &mut expander);
            self.guard(&mut spec, Author::Chosen, &expander);
            spec.login_name = spec.definition.url.clone().unwrap_or(spec.login_name);
            specs.push(spec);
        };
        for line in commands {
            let definition = Definition {
                command: Some(line.0[0].clone()),
                args: line.0[1..].into(),
                env: extras.env.iter().cloned().collect(),
                ..Definition::default()
            };
            add(line.server_name(), definition);
        }
        for url in urls {
            let definition = Definition {
                url: Some(url.to_string()),
                headers: extras.headers.iter().cloned().collect(),
                ..Definition::default()
            };
            add(name_of_url(url), definition);
        }
        specs
    }

    /// `file_folder` is that of the entry's file.
    fn resolve(&self, entry: Entry, author: Author, file_folder: &Path) -> ServerSpec {
        let mut spec = match entry.definition {
            Ok(definition) => {
                let mut expander = Expander::new(self, &entry.name, file_folder);
                let mut spec = self.expand(definition, &entry.place, &mut expander);
                self.guard(&mut spec, author, &expander);
                spec
            }
            Err(fault) => ServerSpec::new(&entry.name, Err(fault)),
        };
        spec.is_folders = author == Author::Folder;
        if spec.definition.url.is_some() {
            spec.unread_keys = unread_keys(&entry.written);
        }
        spec
    }

    /// What an entry would run or reach, whoever wrote it.
    fn expand(&self, definition: Definition, place: &str, expander: &mut Expander) -> ServerSpec {
        let located = |error| Problem::from(error).behind(format!("{place}: "));
        let launch = expander.launch(&definition).map_err(located);
        let mut spec = ServerSpec::new(expander.server, launch);
        if let Ok(launch) = &spec.launch {
            spec.identity = launch.identity(&definition);
        }
        match self.roots(&definition, expander) {
            Ok(roots) => spec.roots = roots,
            Err(error) => spec.launch = Err(format!("{place}: \"roots\": {error:#}").into()),
        }
        if !spec.roots.is_empty() {
            let roots = spec.roots.iter().map(|root| root.to_string_lossy());
            spec.identity = digest(format!("{}{}", spec.identity, Value::from_iter(roots)));
        }
        ServerSpec { definition, ..spec }
    }

    /// Adds the consents that a server needs. One of the user's own that can do without the working folder starts
    /// elsewhere until that is trusted.
    fn guard(&self, spec: &mut ServerSpec, author: Author, expander: &Expander) {
        let (folder, name, definition) = (&self.folders.working, &spec.name, &spec.definition);
        let secrets = expander.header_secrets();
        let to_entry =
            || Consent::for_server(folder, name, definition, &expander.from_folder, &secrets);
        match author {
            Author::Folder => {
                let here = &self.folders.current;
                let approves = !definition.auto_approve.is_empty()
                    || !definition.auto_approve_until_local_data.is_empty();
                spec.consents.push(to_entry());
                // Its rule for `./check.sh` would be for another script here.
                if approves && here != folder && shipped::acts_where_user_is(definition) {
                    (spec.consents).push(Consent::for_folder(here).needed_by(name, definition));
                }
                return;
            }
            Author::BesideDotenv if !expander.uses_other_dotenv => return,
            Author::BesideDotenv | Author::User | Author::Chosen => {}
        }
        let mut consents = Vec::new();
        if !expander.from_folder.is_empty() {
            consents.push(to_entry());
        }
        for (variable, value) in &expander.credentials_from_folder {
            consents.push(Consent::for_credential(folder, name, variable, value));
        }
        if author == Author::User {
            if needs_working_folder(spec, expander) {
                consents.push(Consent::for_folder(folder).needed_by(name, definition));
            } else if let Ok(Launch::Stdio(program)) = &mut spec.launch
                && definition.cwd.is_none()
                && program.bundled_server().is_none()
                && !self.is_folder_trusted()
            {
                program.folder = StartFolder::Private(self.folders.private_for(name));
            }
        }
        let masked = |consent: Consent| consent.masking_secrets_of(definition);
        spec.consents = consents.into_iter().map(masked).collect();
    }

    /// The roots of the entry, and those of the options, which a remote server of the config is not told of.
    fn roots(&self, definition: &Definition, expander: &mut Expander) -> Result<Vec<PathBuf>> {
        let mut roots = Vec::new();
        for root in expander.paths(&definition.roots)? {
            match Url::parse(&root).map(|uri| uri.to_file_path()) {
                Ok(Ok(path)) => roots.push(path),
                _ => roots.push(root.into()),
            }
        }
        let is_given = matches!(self.options.servers, ServerSource::Given { .. });
        if is_given || definition.command.is_some() {
            let given = self.options.entry.roots.iter();
            roots.extend(given.map(|root| self.folders.current.join(root)));
        }
        for root in &mut roots {
            // An unset variable must not hand over the whole working folder.
            ensure!(!root.as_os_str().is_empty(), "one of them is empty");
            let real = self.folders.working.join(&root).canonicalize();
            *root = real.with_context(|| format!("cannot find {}", root.display()))?;
        }
        Ok(roots)
    }
}

fn needs_working_folder(spec: &ServerSpec, expander: &Expander) -> bool {
    let definition = &spec.definition;
    let is_here = |root: &String| is_relative(root) || root.contains("workspaceFolder");
    let has_root_here = definition.roots.iter().any(is_here);
    let Ok(Launch::Stdio(program)) = &spec.launch else {
        return has_root_here;
    };
    has_root_here
        || expander.names_workspace
        || definition.env_file.as_deref().is_some_and(is_relative)
        || match &definition.cwd {
            Some(cwd) => is_relative(cwd),
            None => program.has_relative_path(definition),
        }
}
