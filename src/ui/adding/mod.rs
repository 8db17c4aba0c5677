//! Adding a server to a list, for `hobnob add` and for `/add`, which take the same [`flags`].

mod flags;

use std::iter::once;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{Screen, Stream};
use crate::config::registry::Published;
use crate::config::{
    Config, Consent, Definition, EntryOptions, Scope, ServerList, Shown, edit, shipped,
};
use crate::protocol::Problem;
use crate::text::foreign::{self, one_line};

pub use flags::{Add, AddInChat, EntryFlags, ScopeFlags, assignment, existing_path};

/// Shows an entry that has just been written to `list`. One in any other file than the folder's needs no consent,
/// and a consent would cover its twin in the folder, which runs the folder's code.
pub fn show_written(
    entry: Consent,
    list: &ServerList,
    config: &Config,
    screen: &mut Screen,
) -> Result<()> {
    if list.is_folders(config) {
        return show_and_trust(vec![entry], config, screen);
    }
    describe(&[entry.description], screen);
    Ok(())
}

/// Grants what the user has asked for by a command. The consent to an entry covers nothing that the folder's
/// `.env` steers it with, and not the folder itself.
pub fn show_and_trust(consents: Vec<Consent>, config: &Config, screen: &mut Screen) -> Result<()> {
    let (shown, ()) = Shown::by(consents, |items| describe(&items, screen));
    config.trust().grant(shown)
}

pub fn describe(items: &[Vec<String>], screen: &mut Screen) {
    let lines = items.iter().flat_map(|item| foreign::outline(item));
    screen.queue(Stream::Out, lines);
    screen.paint(Vec::new());
}

/// Warns of a secret in an entry of a project's list, since such a file is often committed.
pub fn warn_of_secrets(
    name: &str,
    definition: &Definition,
    list: &ServerList,
    config: &Config,
    screen: &mut Screen,
) {
    let entry = definition.to_entry().to_string();
    if !list.is_users(config) && definition.written_secrets().mask_json(entry.clone()) != entry {
        screen.warn(&format!(
            "{} holds a secret, which is now in {}. Before you commit that file, move the secret to .env and write ${{NAME}} in its place.",
            one_line(name),
            list.path.display()
        ));
    }
}

/// A server that is about to be added.
pub struct Addition {
    pub name: String,
    definition: Definition,
    kind: AddedKind,
}

enum AddedKind {
    Bundled,
    Typed,
    /// From a stranger's description, with what the user has to be told of it.
    Published(Vec<String>),
}

impl Addition {
    /// `entry` has what the options give for it.
    pub async fn of(server: &Add, config: &Config, entry: EntryOptions) -> Result<Self> {
        // The words are `REGISTRY-NAME [ARGUMENT...]`, perhaps after a name of the user's own.
        let words = Vec::from_iter(once(&server.name).chain(&server.target));
        if let Some(at) = words
            .iter()
            .take(2)
            .position(|word| Published::is_name(word))
        {
            let published = Published::fetch(words[at], config).await?;
            let mut addition = Self::of_published(&published, config, entry)?;
            let arguments = &server.target[at..];
            let misuse =
                Problem::misuse("this server is reached by a URL, and so takes no arguments.");
            ensure!(
                arguments.is_empty() || addition.definition.url.is_none(),
                misuse
            );
            addition.definition.args.extend_from_slice(arguments);
            if at > 0 {
                addition.name.clone_from(&server.name);
            }
            return Ok(addition);
        }
        let (definition, kind) = match bundled_definition(&server.name, &server.target, config)? {
            Some(bundled) => (with_options(bundled, entry)?, AddedKind::Bundled),
            None => (
                definition_of(server.target.clone(), entry)?,
                AddedKind::Typed,
            ),
        };
        let name = server.name.clone();
        Ok(Self {
            name,
            definition,
            kind,
        })
    }

    pub fn of_published(server: &Published, config: &Config, entry: EntryOptions) -> Result<Self> {
        let proposal = server.propose(config, &entry)?;
        let mut definition = proposal.definition;
        if definition.url.is_some() {
            definition.headers.extend(entry.headers);
        } else {
            definition = with_options(definition, entry)?;
        }
        Ok(Self {
            name: server.short_name(),
            definition,
            kind: AddedKind::Published(proposal.notes),
        })
    }

    /// What it would run, if the user has not typed that themselves.
    pub fn unseen(&self, config: &Config) -> Option<Vec<String>> {
        let consent = Consent::for_entry(&config.folders.working, &self.name, &self.definition);
        match &self.kind {
            AddedKind::Published(notes) => Some([consent.description, notes.clone()].concat()),
            _ => None,
        }
    }

    pub fn write(self, scope: Scope, config: &Config, screen: &mut Screen) -> Result<()> {
        let Self {
            name,
            mut definition,
            kind,
        } = self;
        let mut list = match kind {
            AddedKind::Bundled => ServerList::beside_shipped(config, scope)?,
            _ => ServerList::for_adding(config, scope)?,
        };
        let is_as_shipped = |shipped: Definition| shipped.args == definition.args;
        if matches!(kind, AddedKind::Bundled) {
            if shipped::bundled(&name).is_some_and(is_as_shipped) && list.has_bundled(&name) {
                return turn_on(&name, list, screen);
            }
        } else {
            note_if_first(config, screen)?;
        }
        let changes = match kind {
            AddedKind::Published(_) => Vec::new(),
            _ if list.is_users(config) => {
                edit::make_paths_absolute(&mut definition, &config.folders.working)
            }
            _ => {
                list.start_here(&mut definition, config);
                Vec::new()
            }
        };
        list.add(&name, &definition)?;
        list.save()?;
        screen.say(&format!("Added {name} to {}.", list.path.display()));
        for (typed, written) in changes {
            screen.say(&one_line(&format!(
                "{typed} is written as {written}, so that it is found from any folder."
            )));
        }
        let consent = Consent::for_entry(&list.folder, &name, &definition);
        if let AddedKind::Published(notes) = kind {
            show_written(consent, &list, config, screen)?;
            for note in notes {
                screen.say(&one_line(&note));
            }
        } else {
            let consent = consent.masking_secrets_of(&definition);
            show_written(consent, &list, config, screen)?;
        }
        warn_of_secrets(&name, &definition, &list, config, screen);
        say_what_holds_it_back(&name, &list, config, screen)
    }
}

fn say_what_holds_it_back(
    name: &str,
    list: &ServerList,
    config: &Config,
    screen: &mut Screen,
) -> Result<()> {
    let in_use = config.configured_servers()?;
    match in_use.iter().find(|spec| spec.name == name) {
        Some(spec) if spec.is_folders && !list.is_folders(config) => {
            screen.warn(&format!(
                "In this folder, the folder's own entry named {name} takes its place."
            ));
        }
        Some(spec) if let Err(fault) = &spec.launch => {
            screen.hint(&format!("It cannot start yet: {fault}"))
        }
        Some(spec) if !config.trust().missing(&spec.consents)?.is_empty() => {
            screen.hint("It uses this folder's files, which hobnob asks about when it starts. `hobnob trust` accepts them.");
        }
        _ => {}
    }
    Ok(())
}

fn turn_on(name: &str, mut list: ServerList, screen: &mut Screen) -> Result<()> {
    if !list.enable(name) {
        screen.say(&format!("{name} is on already."));
        return Ok(());
    }
    list.save()?;
    screen.say(&format!("Turned {name} on in {}.", list.path.display()));
    Ok(())
}

/// The user's first list takes the place of the shipped one, and that is said.
pub fn note_if_first(config: &Config, screen: &mut Screen) -> Result<()> {
    if config.server_files()?.is_empty() {
        screen.hint(
            "This list takes the place of the shipped servers. `hobnob add time` adds one of them.",
        );
    }
    Ok(())
}

/// None unless `target` leaves the server to its name. A folder is no command, so `files` can be given some.
fn bundled_definition(
    name: &str,
    target: &[String],
    config: &Config,
) -> Result<Option<Definition>> {
    let is_folder = |word: &String| Path::new(&config.folders.expand_tilde(word)).is_dir();
    let names_folders = name == "files"
        && target.first().is_some_and(is_folder)
        && which::which(&target[0]).is_err();
    if !target.is_empty() && !names_folders {
        return Ok(None);
    }
    let Some(mut definition) = shipped::bundled(name) else {
        let names = shipped::bundled_names().join(", ");
        bail!(Problem::misuse(format!(
            "give the URL or the command of {name}. Only the bundled servers need none: {names}. Nor does a name in the MCP registry, such as io.example/tides."
        )));
    };
    for folder in target {
        ensure!(
            is_folder(folder),
            Problem::misuse(format!("{folder} is not a folder."))
        );
        // As a bare word, it would not be known for a path.
        let is_bare = Path::new(folder).is_relative() && !folder.starts_with(['.', '~']);
        definition.args.push(if is_bare {
            format!("./{folder}")
        } else {
            folder.clone()
        });
    }
    Ok(Some(definition))
}

fn definition_of(mut target: Vec<String>, entry: EntryOptions) -> Result<Definition> {
    let first = target.remove(0);
    if first.starts_with("http://") || first.starts_with("https://") {
        let misuse = Problem::misuse("a URL takes only --header, given before it.");
        ensure!(target.is_empty() && entry.env.is_empty(), misuse);
        return Ok(Definition {
            url: Some(first),
            headers: entry.headers.into_iter().collect(),
            ..Definition::default()
        });
    }
    if first.contains(' ') && !first.contains(['/', '\\']) {
        let advice = "give the command and its arguments as separate words.";
        bail!(Problem::misuse(advice));
    }
    let program = Definition {
        command: Some(first),
        args: target,
        ..Definition::default()
    };
    with_options(program, entry)
}

fn with_options(mut program: Definition, entry: EntryOptions) -> Result<Definition> {
    ensure!(
        entry.headers.is_empty(),
        Problem::misuse("--header is for a server with a URL.")
    );
    program.env.extend(entry.env);
    program
        .roots
        .extend(entry.roots.iter().map(|root| root.display().to_string()));
    Ok(program)
}
