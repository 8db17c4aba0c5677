//! From the entries of the file in use to servers that are ready to start, each with the consent it needs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use reqwest::header::HeaderMap;
use url::Url;

use super::expand::Expander;
use super::secrets::is_secret_name;
use super::{
    CommandLine, Config, Consent, Definition, Entry, Launch, OAuth, Origin, Program, Protocol,
    Remote, ServerSource, StartFolder, server_file, shipped,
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
    /// What `hobnob login` takes for it: its name in the config, or else its URL.
    pub login_name: String,
    /// What the user has to accept first.
    pub consents: Vec<Consent>,
    /// Whether the working folder's files define it.
    pub is_folders: bool,
}

impl ServerSpec {
    /// A server that is given by its URL alone, and named after its host.
    pub fn at(url: Url, oauth: OAuth) -> Self {
        Self {
            name: name_of_url(&url),
            definition: Definition {
                url: Some(net::display(&url)),
                ..Definition::default()
            },
            identity: digest(url.as_str()),
            login_name: url.to_string(),
            roots: Vec::new(),
            launch: Ok(Launch::Remote(Remote {
                url,
                kind: None,
                headers: HeaderMap::new(),
                oauth,
            })),
            consents: Vec::new(),
            is_folders: false,
        }
    }

    /// Whether it starts in a folder of its own, because the working one is not trusted.
    pub fn starts_privately(&self) -> bool {
        let is_private = |program: &Program| matches!(program.folder, StartFolder::Private(_));
        !self.definition.disabled
            && matches!(&self.launch, Ok(Launch::Stdio(program)) if is_private(program))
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
        let Definition {
            include_tools,
            exclude_tools,
            ..
        } = &self.definition;
        include_tools
            .as_ref()
            .is_none_or(|included| names(included, tool))
            && !names(exclude_tools, tool)
    }

    pub fn auto_approves(&self, tool: &str) -> bool {
        names(&self.definition.auto_approve, tool)
    }

    pub fn auto_approves_until_local_data(&self, tool: &str) -> bool {
        names(&self.definition.auto_approve_until_local_data, tool)
    }

    /// Whether what it returns is public, and so is not local data. With a credential it may not be.
    pub fn is_public(&self) -> bool {
        let has_credential = match &self.launch {
            Ok(Launch::Stdio(program)) if program.bundled_server() == Some("time") => return true,
            Ok(Launch::Stdio(program)) => program
                .own_variables
                .iter()
                .any(|name| is_secret_name(name) && !program.env[name].is_empty()),
            _ => true,
        };
        !has_credential && !self.definition.auto_approve_until_local_data.is_empty()
    }
}

/// Whether a path, as an entry writes it, starts from the working folder.
fn is_relative(path: &str) -> bool {
    !path.starts_with(['~', '$', '{']) && Path::new(path).is_relative()
}

fn name_of_url(url: &Url) -> String {
    let port = url
        .port()
        .map(|port| format!("-{port}"))
        .unwrap_or_default();
    format!("{}{port}", url.host_str().unwrap_or("remote"))
}

/// The script or the package, which says more than `python3` or `npx` does.
fn name_of_command(CommandLine(words): &CommandLine) -> String {
    const LAUNCHERS: [&str; 14] = [
        "python", "node", "npx", "uv", "uvx", "run", "deno", "bun", "bunx", "cargo", "go",
        "docker", "hobnob", "serve",
    ];
    let stem = |word: &String| {
        Path::new(word)
            .file_stem()
            .map(|stem| legal_name(&stem.to_string_lossy()))
    };
    let is_script = |word: &&String| {
        [".py", ".js", ".mjs", ".ts"]
            .iter()
            .any(|ending| word.ends_with(ending))
    };
    let is_telling = |stem: &String| {
        !stem.starts_with(['-', '_'])
            && !LAUNCHERS.contains(&stem.trim_end_matches(char::is_numeric))
    };
    let script = words.iter().find(is_script).and_then(stem);
    script
        .or_else(|| words.iter().filter_map(stem).find(is_telling))
        .unwrap_or_else(|| "server".into())
}

fn names(patterns: &[String], tool: &str) -> bool {
    let is_glob_for_it = |pattern: &str| {
        globset::Glob::new(pattern).is_ok_and(|glob| glob.compile_matcher().is_match(tool))
    };
    patterns
        .iter()
        .any(|pattern| pattern == tool || (pattern.contains('*') && is_glob_for_it(pattern)))
}

/// Who answers for an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    /// It is a shipped entry, for a user who has no config.
    Us,
    /// The user, in a file that applies in every folder.
    User,
    /// The user, in a file that they named for this run. It is `beside_dotenv` if it is in this folder.
    Named { beside_dotenv: bool },
    /// Whoever wrote the working folder's files.
    Folder,
}

impl Config {
    /// The servers of this run.
    pub fn servers(&self) -> Result<Vec<ServerSpec>> {
        let mut specs = match &self.options.servers {
            ServerSource::ConfigFile => self.configured_servers()?,
            ServerSource::Given { commands, urls } => self.given_servers(commands, urls)?,
        };
        if self.options.entry.protocol == Protocol::Legacy {
            for spec in &mut specs {
                spec.definition.protocol = Some(Protocol::Legacy);
            }
        }
        let chosen = &self.options.only_servers;
        for name in chosen {
            let hint = suggestion(name, specs.iter().map(|spec| &spec.name));
            let spec = specs.iter_mut().find(|spec| spec.name == *name);
            spec.with_context(|| format!("there is no server named {name}.{hint}"))?
                .definition
                .disabled = false;
        }
        specs.retain(|spec| chosen.is_empty() || chosen.contains(&spec.name));
        Ok(specs)
    }

    /// The servers of the config files, whatever the options say.
    pub fn configured_servers(&self) -> Result<Vec<ServerSpec>> {
        let files = self.server_files()?;
        if files.is_empty() {
            let resolve = |entry| self.resolve(entry, Author::Us, &self.folders.config);
            return shipped::ENTRIES.iter().cloned().map(resolve).collect();
        }
        let mut specs: Vec<ServerSpec> = Vec::new();
        for (path, origin) in files {
            let upper = self.servers_in(&path, origin)?;
            specs.retain(|spec| upper.iter().all(|other| other.name != spec.name));
            specs.extend(upper);
        }
        Ok(specs)
    }

    fn servers_in(&self, path: &Path, origin: Origin) -> Result<Vec<ServerSpec>> {
        if !path.exists() {
            let cause = format!("the server config {} does not exist.", path.display());
            bail!(Hint::WriteStarters.after(cause));
        }
        let author = self.author_of(path, origin);

        let file = self.folders.working.join(path);
        let folder = file.parent().unwrap_or(&file);
        let resolve = |mut entry: Entry| {
            let original = entry
                .definition
                .as_ref()
                .ok()
                .and_then(shipped::original_of);
            let Some(original) = original else {
                return self.resolve(entry, author, folder);
            };
            entry.definition = Ok(original.clone());
            // A user who has a config may have removed this very entry from it.
            let needs_consent = author == Author::Folder && self.has_own_servers();
            self.resolve(
                entry,
                if needs_consent { author } else { Author::Us },
                folder,
            )
        };
        server_file::read(path)?.into_iter().map(resolve).collect()
    }

    fn author_of(&self, file: &Path, origin: Origin) -> Author {
        let file = self.folders.working.join(file);
        match origin {
            Origin::Folder => Author::Folder,
            _ if file.starts_with(&self.folders.config) => Author::User,
            Origin::UsersVariable if !file.starts_with(&self.folders.working) => Author::User,
            _ => Author::Named {
                beside_dotenv: file.parent() == Some(&self.folders.working),
            },
        }
    }

    /// The servers of `--stdio` and `--connect`.
    fn given_servers(&self, commands: &[CommandLine], urls: &[Url]) -> Result<Vec<ServerSpec>> {
        let extras = &self.options.entry;
        let local = commands.iter().map(|line| {
            let (program, args) = line.0.split_first().expect("a command line is never empty");
            let env = extras.env.iter().cloned().collect();
            (
                name_of_command(line),
                Definition {
                    command: Some(program.clone()),
                    args: args.into(),
                    env,
                    ..Definition::default()
                },
            )
        });
        let remote = urls.iter().map(|url| {
            let headers = extras.headers.iter().cloned().collect();
            (
                name_of_url(url),
                Definition {
                    url: Some(url.to_string()),
                    headers,
                    ..Definition::default()
                },
            )
        });
        let mut specs: Vec<ServerSpec> = Vec::new();
        for (mut name, definition) in local.chain(remote) {
            if specs.iter().any(|other| other.name == name) {
                name = format!("{name}-{}", specs.len() + 1);
            }
            let url = definition.url.clone();
            let entry = Entry {
                name,
                place: "the command line".into(),
                root: &[],
                unread_keys: Vec::new(),
                definition: Ok(definition),
            };
            let mut spec = self.resolve(
                entry,
                Author::Named {
                    beside_dotenv: false,
                },
                &self.folders.working,
            )?;
            spec.login_name = url.unwrap_or(spec.login_name);
            specs.push(spec);
        }
        Ok(specs)
    }

    /// `file_folder` is that of the entry's file.
    fn resolve(&self, entry: Entry, author: Author, file_folder: &Path) -> Result<ServerSpec> {
        let Entry {
            name,
            place,
            definition,
            ..
        } = entry;
        let mut spec = ServerSpec {
            login_name: name.clone(),
            roots: Vec::new(),
            name,
            launch: Err(definition.clone().err().unwrap_or_default().into()),
            definition: Definition::default(),
            identity: String::new(),
            consents: Vec::new(),
            is_folders: author == Author::Folder,
        };
        let Ok(definition) = definition else {
            return Ok(spec);
        };
        let mut expander = Expander::new(self, file_folder);
        spec.launch = self
            .launch(&spec.name, &definition, &mut expander)
            .map_err(|error| Problem::from(error).behind(format!("{place}: ")));
        spec.identity = spec
            .launch
            .as_ref()
            .map(|launch| launch.identity(&definition))
            .unwrap_or_default();

        match self.roots(&definition, &mut expander) {
            Ok(roots) => spec.roots = roots,
            Err(error) => spec.launch = Err(format!("{place}: \"roots\": {error:#}").into()),
        }
        if !spec.roots.is_empty() {
            spec.identity = digest(format!(
                "{}{}",
                spec.identity,
                serde_json::json!(
                    spec.roots
                        .iter()
                        .map(|root| root.to_string_lossy())
                        .collect::<Vec<_>>()
                )
            ));
        }

        let needs_consent = match author {
            Author::Folder => true,
            // Whoever names a file in this folder vouches for the `.env` beside it.
            Author::Named {
                beside_dotenv: true,
            } => false,
            _ => !expander.from_folder.is_empty(),
        };
        if needs_consent {
            let consent = Consent::for_server(
                &self.folders.working,
                &spec.name,
                &definition,
                &expander.from_folder,
            );
            spec.consents.push(consent);
        }
        if !matches!(
            author,
            Author::Folder
                | Author::Named {
                    beside_dotenv: true
                }
        ) {
            let consent = |(name, value): (&String, &String)| {
                Consent::for_credential(&self.folders.working, &spec.name, name, value)
            };
            let consents: Vec<Consent> = expander
                .credentials_from_folder
                .iter()
                .map(consent)
                .collect();
            spec.consents.extend(consents);
        }
        let has_relative_root = definition
            .roots
            .iter()
            .any(|root| is_relative(root) || root.contains("workspaceFolder"));
        if author == Author::User && has_relative_root {
            spec.consents.push(
                Consent::for_folder(&self.folders.working).needed_by(&spec.name, &definition),
            );
        } else if let Ok(Launch::Stdio(program)) = &mut spec.launch
            && author == Author::User
        {
            if expander.names_workspace || self.needs_working_folder(program, &definition) {
                spec.consents.push(
                    Consent::for_folder(&self.folders.working).needed_by(&spec.name, &definition),
                );
            } else if definition.cwd.is_none()
                && program.bundled_server().is_none()
                && !self.is_folder_trusted()
            {
                program.folder = StartFolder::Private(self.folders.private_for(&spec.name));
            }
        }
        if author != Author::Folder {
            let masked = |consent: Consent| consent.masking_secrets_of(&definition);
            spec.consents = spec.consents.into_iter().map(masked).collect();
        }
        spec.definition = definition;
        Ok(spec)
    }

    /// Those of the entry, and those of `--root`, which a remote server of the config is not told of.
    fn roots(&self, definition: &Definition, expander: &mut Expander) -> Result<Vec<PathBuf>> {
        let is_given = matches!(self.options.servers, ServerSource::Given { .. });
        let named = self
            .options
            .entry
            .roots
            .iter()
            .filter(|_| is_given || definition.command.is_some());
        let own = expander.paths(&definition.roots)?.into_iter().map(|root| {
            let from_uri = Url::parse(&root)
                .ok()
                .and_then(|uri| uri.to_file_path().ok());
            from_uri.unwrap_or_else(|| root.into())
        });
        let resolve = |root: PathBuf| {
            // An unset variable must not hand over the whole working folder.
            anyhow::ensure!(!root.as_os_str().is_empty(), "one of them is empty");
            let real = self.folders.working.join(&root).canonicalize();
            real.with_context(|| format!("cannot find {}", root.display()))
        };
        own.chain(named.cloned()).map(resolve).collect()
    }

    fn needs_working_folder(&self, program: &Program, definition: &Definition) -> bool {
        definition.env_file.as_deref().is_some_and(is_relative)
            || match &definition.cwd {
                Some(cwd) => is_relative(cwd),
                None => program.has_relative_path(definition),
            }
    }
}
