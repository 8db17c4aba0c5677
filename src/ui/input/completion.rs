//! What Tab and the menu offer for a message or a command.

use itertools::Itertools;

use super::paths;
use super::suggestions::{MenuItem, Suggestions, is_printable, plain};
use crate::host::{Chat, Effort, Named, Shortcut, ToolView};
use crate::json::Lenient;
use crate::text::words;
use crate::ui::commands::{self, Argument, COMMANDS};
use crate::ui::questions::form;

/// What one prompt offers.
pub struct Completions<'a> {
    chat: &'a Chat,
    /// Listing them reads folders, which each key should not.
    shortcuts: Vec<Shortcut>,
}

impl<'a> Completions<'a> {
    pub fn new(chat: &'a Chat) -> Self {
        let shortcuts = chat.shortcuts();
        Self { chat, shortcuts }
    }

    pub async fn suggest(&self, typed: &str, effort: Effort) -> Suggestions {
        let is_command = typed.starts_with('/') && !typed.starts_with("//");
        let start = last_word(typed, is_command);
        let (before, word) = typed.split_at(start);
        let mut candidates = match (is_command, word.strip_prefix('@')) {
            (false, Some(name)) => self.mentions(name, effort).await,
            (false, None) => Vec::new(),
            (true, _) if start == 0 => self.commands(),
            (true, _) => match words::split(&before[1..]).unwrap_or_default().split_first() {
                Some((command, earlier)) => self.arguments(command, earlier, word, effort).await,
                None => Vec::new(),
            },
        };
        candidates.retain(|candidate| plain(candidate).starts_with(&plain(word)));
        candidates.sort();
        candidates.dedup();
        if let Some(part) = word.strip_prefix('@').map(plain)
            && !is_command
            && candidates.is_empty()
            && effort > Effort::Instant
        {
            let found = paths::anywhere(&part, &self.chat.config().folders.working);
            candidates.extend(found.iter().map(|path| format!("@{path}")));
        }
        candidates.retain(|candidate| is_printable(candidate));
        Suggestions {
            start,
            candidates,
            usage: self.usage(typed),
            menu: if is_command && start == 0 {
                self.menu(&word[1..])
            } else {
                Vec::new()
            },
        }
    }

    /// The commands that start with what is `typed`, and then those that hold it.
    fn menu(&self, typed: &str) -> Vec<MenuItem> {
        let typed = typed.to_lowercase();
        let is_meant = |name: &str| name.to_lowercase().contains(&typed);
        let item = |name: &str, usage: String, about: String| MenuItem {
            name: format!("/{name}"),
            usage,
            about,
        };
        let ours = COMMANDS.iter().filter(|command| is_meant(command.name));
        let ours =
            ours.map(|command| item(command.name, command.usage.into(), command.about.into()));
        let served = self.chat.served_prompts();
        let others = self
            .shortcuts
            .iter()
            .chain(&served)
            .unique_by(|one| one.name());
        let others = others.filter(|one| is_meant(one.name()));
        let mut menu = ours
            .chain(others.map(|one| item(one.name(), one.usage(), one.description())))
            .collect_vec();
        menu.sort_by_key(|item| !item.name[1..].to_lowercase().starts_with(&typed));
        menu
    }

    /// A server may have become ready since the prompt was shown.
    fn commands(&self) -> Vec<String> {
        let served = self.chat.served_prompts();
        let shortcuts = self.shortcuts.iter().chain(&served).map(Shortcut::name);
        let names = COMMANDS.iter().map(|command| command.name).chain(shortcuts);
        names.map(|name| format!("/{name} ")).collect()
    }

    fn usage(&self, typed: &str) -> Option<String> {
        let name = typed.strip_prefix('/')?.trim_end();
        Some(match (commands::find(name), name.strip_prefix("call ")) {
            (Some(command), _) => command.usage.into(),
            (None, Some(tool)) => self.chat.tool(tool).ok()?.usage(),
            (None, None) => self.chat.served_prompt(name)?.usage(),
        })
    }

    async fn arguments(
        &self,
        command: &str,
        earlier: &[String],
        word: &str,
        effort: Effort,
    ) -> Vec<String> {
        let Some(command) = commands::find(command) else {
            return match self.chat.served_prompt(command) {
                Some(prompt) => self.prompt_arguments(&prompt, earlier, word, effort).await,
                None => Vec::new(),
            };
        };
        if let ([Argument::Name(Named::Tool)], [tool, given @ ..]) = (command.arguments, earlier) {
            let tool = self.chat.tool(tool);
            return tool.map_or(Vec::new(), |tool| parameters(&tool, given, word));
        }
        let whole_word = |name: &str| quote(name) + " ";
        match command.arguments.get(earlier.len()) {
            None => Vec::new(),
            Some(Argument::OneOf(choices)) => choices.iter().copied().map(whole_word).collect(),
            Some(Argument::Name(kind @ (Named::Server | Named::Tool))) => {
                let names = self.chat.names(*kind, word, effort).await;
                names.iter().map(|name| whole_word(name)).collect()
            }
            Some(Argument::Name(kind)) => self.chat.names(*kind, word, effort).await,
        }
    }

    /// The names of a prompt's arguments or, after `NAME=`, the values that its server suggests.
    async fn prompt_arguments(
        &self,
        prompt: &Shortcut,
        earlier: &[String],
        word: &str,
        effort: Effort,
    ) -> Vec<String> {
        let (Some((name, typed)), Effort::Full) = (word.split_once('='), effort) else {
            let arguments = prompt.arguments().unwrap_or_default().iter();
            let names = arguments.map(|argument| format!("{}=", argument.name));
            return names.filter(|name| is_unused(name, earlier)).collect();
        };
        let pairs = earlier.iter().filter_map(|given| given.split_once('='));
        let known = pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        let argument = (name, typed.trim_start_matches(['"', '\'']));
        let values = self.chat.values(prompt, argument, &known).await;
        let assignment = |value: &String| format!("{name}={} ", quote(value));
        values.iter().map(assignment).collect()
    }

    async fn mentions(&self, name: &str, effort: Effort) -> Vec<String> {
        let name = name.trim_start_matches('"');
        let mut names = self.chat.names(Named::Resource, name, effort).await;
        names.extend(paths::in_folder(name, &self.chat.config().folders));
        names.iter().map(|name| format!("@{name}")).collect()
    }
}

/// The names of a tool's parameters or, after `NAME=`, that parameter's choices.
fn parameters(tool: &ToolView, given: &[String], word: &str) -> Vec<String> {
    let mut candidates = Vec::new();
    for field in form::fields(&tool.definition["inputSchema"]) {
        let name = format!("{}=", field.name);
        if word.starts_with(&name) {
            for (value, _) in form::choices(field.schema) {
                candidates.push(format!("{name}{} ", quote(&value.to_plain())));
            }
        } else if is_unused(&name, given) {
            candidates.push(name);
        }
    }
    candidates
}

/// `name` ends with its `=`.
fn is_unused(name: &str, given: &[String]) -> bool {
    !given.iter().any(|word| word.starts_with(name))
}

fn quote(word: &str) -> String {
    if word.contains([' ', '"', '\'', '\\', '#']) {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        word.into()
    }
}

/// Whether Tab could complete what is `typed`. Elsewhere, one that comes amid other keys is pasted text.
pub fn can_complete(typed: &str) -> bool {
    typed.starts_with('/') || typed[last_word(typed, false)..].starts_with('@')
}

/// Where the last word starts. In a sentence, only a quote after `@` holds words together.
fn last_word(typed: &str, is_command: bool) -> usize {
    let (mut start, mut quote) = (0, None);
    for (at, c) in typed.char_indices() {
        match quote {
            Some(open) if open == c => quote = None,
            None if matches!(c, '"' | '\'') && (is_command || &typed[start..at] == "@") => {
                quote = Some(c)
            }
            None if c.is_whitespace() => start = at + c.len_utf8(),
            _ => {}
        }
    }
    start
}
