//! Adding a server to a list, for `hobnob add` and for `/add`, which take the same [`flags`].

mod flags;

use std::path::Path;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::{Screen, Stream};
use crate::config::registry::{Proposal, Published};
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
    /// For a published server, only what the user has typed.
    definition: Definition,
    kind: AddedKind,
}

enum AddedKind {
    Bundled,
    Typed,
    /// From a stranger's description.
    Published(Box<Proposal>),
}

impl Addition {
    /// `entry` has what the options give for it.
    pub async fn of(server: &Add, config: &Config, entry: EntryOptions) -> Result<Self> {
        if Published::is_name(&server.name) {
            let published = Published::fetch(&server.name, config).await?;
            let typed = with_options(Definition::default(), entry);
            let args = server.target.clone();
            let mut addition =
                Self::of_published(&published, config, Definition { args, ..typed })?;
            addition.name = server.own_name.clone().unwrap_or(addition.name);
            return Ok(addition);
        }
        let misuse =
            Problem::misuse("--as is for a name in the MCP registry, such as io.example/tides.");
        ensure!(server.own_name.is_none(), misuse);
        if let Some(word) = server
            .target
            .first()
            .filter(|word| Published::is_name(word))
        {
            bail!(Problem::misuse(format!(
                "there is no program {word}. Start a URL with https://, and a program that is yet to be built with ./. \
                For the MCP registry, use `add {word} --as {}`.",
                server.name
            )));
        }
        let (definition, kind) = match bundled_definition(&server.name, &server.target, config)? {
            Some(bundled) => (with_options(bundled, entry), AddedKind::Bundled),
            None => (
                definition_of(server.target.clone(), entry)?,
                AddedKind::Typed,
            ),
        };
        let misuse = Problem::misuse("--header is for a server with a URL.");
        ensure!(
            definition.url.is_some() || definition.headers.is_empty(),
            misuse
        );
        let name = server.name.clone();
        Ok(Self {
            name,
            definition,
            kind,
        })
    }

    /// `typed` has the user's own variables, headers and arguments for it.
    pub fn of_published(
        server: &Published,
        config: &Config,
        mut typed: Definition,
    ) -> Result<Self> {
        let proposal = server.propose(config, &typed)?;
        // The runner says whether the paths are on this computer.
        typed.command.clone_from(&proposal.definition.command);
        Ok(Self {
            name: server.short_name(),
            definition: typed,
            kind: AddedKind::Published(proposal.into()),
        })
    }

    fn whole(&self) -> Definition {
        let typed = self.definition.clone();
        let AddedKind::Published(proposal) = &self.kind else {
            return typed;
        };
        let mut whole = proposal.definition.clone();
        whole.args.extend(typed.args);
        whole.env.extend(typed.env);
        whole.headers.extend(typed.headers);
        Definition {
            cwd: typed.cwd,
            roots: typed.roots,
            ..whole
        }
    }

    /// Only what the user has typed is masked, since a stranger could hide a command that way.
    fn consent(&self, folder: &Path) -> Consent {
        Consent::for_entry(folder, &self.name, &self.whole()).masking_secrets_of(&self.definition)
    }

    /// What it would run, if the user has not typed that themselves.
    pub fn unseen(&self, config: &Config) -> Option<Vec<String>> {
        let AddedKind::Published(proposal) = &self.kind else {
            return None;
        };
        let consent = self.consent(&config.folders.working);
        Some([consent.description, proposal.notes.clone()].concat())
    }

    fn is_as_shipped(&self) -> bool {
        let has_same_arguments = |shipped: Definition| shipped.args == self.definition.args;
        matches!(self.kind, AddedKind::Bundled)
            && shipped::bundled(&self.name).is_some_and(has_same_arguments)
    }

    /// Whether it may name a path that is meant from the working folder.
    fn may_have_typed_path(&self) -> bool {
        let Definition {
            args, env, roots, ..
        } = &self.definition;
        match self.kind {
            AddedKind::Typed => true,
            _ if !roots.is_empty() => true,
            AddedKind::Bundled => !self.is_as_shipped(),
            AddedKind::Published(_) => !args.is_empty() || !env.is_empty(),
        }
    }

    pub fn write(mut self, scope: Scope, config: &Config, screen: &mut Screen) -> Result<()> {
        let mut list = match self.kind {
            AddedKind::Bundled => ServerList::beside_shipped(config, scope)?,
            _ => ServerList::for_adding(config, scope)?,
        };
        if self.is_as_shipped() && list.has_bundled(&self.name) {
            return turn_on(&self.name, list, screen);
        }
        if !matches!(self.kind, AddedKind::Bundled) {
            note_if_first(config, screen)?;
        }
        let mut changes = Vec::new();
        if list.is_users(config) {
            changes = edit::make_paths_absolute(&mut self.definition, &config.folders.working);
        } else if self.may_have_typed_path() {
            list.start_here(&mut self.definition, config);
        }
        let (name, definition) = (&self.name, self.whole());
        list.add(name, &definition)?;
        list.save()?;
        screen.say(&format!("Added {name} to {}.", list.path.display()));
        for (typed, written) in changes {
            screen.say(&one_line(&format!(
                "{typed} is written as {written}, so that it is found from any folder."
            )));
        }
        show_written(self.consent(&list.folder), &list, config, screen)?;
        if let AddedKind::Published(proposal) = &self.kind {
            for note in &proposal.notes {
                screen.say(&one_line(note));
            }
        }
        warn_of_secrets(name, &definition, &list, config, screen);
        say_what_holds_it_back(name, &list, config, screen)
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
            "Your first list takes the place of the shipped servers. `hobnob add time` adds one of them.",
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
        let misuse = Problem::misuse("a URL takes only --header and --root, given before it.");
        ensure!(target.is_empty() && entry.env.is_empty(), misuse);
        let remote = Definition {
            url: Some(first),
            ..Definition::default()
        };
        return Ok(with_options(remote, entry));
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
    Ok(with_options(program, entry))
}

fn with_options(mut definition: Definition, entry: EntryOptions) -> Definition {
    definition.headers.extend(entry.headers);
    definition.env.extend(entry.env);
    let roots = entry.roots.iter().map(|root| root.display().to_string());
    definition.roots.extend(roots);
    definition
}
