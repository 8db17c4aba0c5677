//! What Tab offers at the prompt.

use std::time::Duration;

use serde_json::json;
use tokio::runtime::Handle;

use super::editor::{GreyHint, Suggest};
use crate::config::{Folders, PROVIDERS};
use crate::conversation::store;
use crate::host::{Host, Shortcut};
use crate::json::Lenient;
use crate::llm::Client;
use crate::mcp::catalog::uri_template::open_variable;
use crate::mcp::{Catalog, Hub};
use crate::text::words;
use crate::ui::commands::prompts::ArgumentValues;
use crate::ui::commands::{self, Argument, COMMANDS};
use crate::ui::questions::form;
use crate::ui::view::lists;

/// How many saved conversations are offered.
const RECENT: usize = 30;

/// It runs on the editor's thread, and waits there for what servers suggest.
pub struct Completions {
    hub: Hub,
    client: Option<Client>,
    folders: Folders,
    /// The names of the user's own prompts and of the skills.
    shortcuts: Vec<String>,
    runtime: Handle,
}

/// Tab may wait for a server or a large folder, and the hint that follows each key may not.
#[derive(Clone, Copy, PartialEq)]
enum Effort {
    Instant,
    Full,
}

impl Suggest for Completions {
    fn complete(&self, typed: &str) -> (usize, Vec<String>) {
        self.candidates(typed, Effort::Full)
    }

    fn hint(&self, typed: &str) -> Option<GreyHint> {
        let (start, candidates) = self.candidates(typed, Effort::Instant);
        if let [only] = &candidates[..]
            && let Some(rest) = only
                .strip_prefix(&typed[start..])
                .filter(|rest| start < typed.len() && !rest.trim().is_empty())
        {
            return Some(GreyHint::Completion(rest.into()));
        }
        let name = typed.strip_prefix('/')?.trim_end();
        let catalog = self.hub.catalog();
        let usage = match (commands::find(name), name.strip_prefix("call ")) {
            (Some(command), _) => command.usage.into(),
            (None, Some(tool)) => lists::parameters(&catalog.tool(tool).ok()?.definition),
            (None, None) => lists::arguments(catalog.prompt(name, &commands::names())?.1),
        };
        Some(GreyHint::Usage(if typed.ends_with(' ') {
            usage
        } else {
            format!(" {usage}")
        }))
    }
}

impl Completions {
    pub fn new(host: &Host) -> Self {
        let shortcuts = Shortcut::all(
            &host.config(),
            &host.servers().hub().catalog(),
            &commands::names(),
        );
        Self {
            hub: host.servers().hub().clone(),
            client: host.model().map(|model| model.client().clone()),
            folders: host.config().folders.clone(),
            shortcuts: shortcuts
                .iter()
                .map(|shortcut| shortcut.name().into())
                .collect(),
            runtime: Handle::current(),
        }
    }

    fn candidates(&self, typed: &str, effort: Effort) -> (usize, Vec<String>) {
        let is_command = typed.starts_with('/') && !typed.starts_with("//");
        let start = last_word(typed, is_command);
        let (before, word) = typed.split_at(start);
        let catalog = self.hub.catalog();
        let mut candidates = match (
            word.strip_prefix('@'),
            words::split(before).ok().filter(|words| !words.is_empty()),
        ) {
            (Some(name), _) if !is_command => self.mentions(name, &catalog, effort),
            _ if is_command && start == 0 => {
                let prompts = catalog
                    .prompts(&commands::names())
                    .into_iter()
                    .map(|listed| listed.command);
                COMMANDS
                    .iter()
                    .map(|command| command.name.to_owned())
                    .chain(prompts)
                    .chain(self.shortcuts.iter().cloned())
                    .map(|name| format!("/{name} "))
                    .collect()
            }
            (_, Some(words)) if is_command => {
                self.arguments(&words[0][1..], &words[1..], word, &catalog, effort)
            }
            _ => Vec::new(),
        };
        let plain = |text: &str| text.replace(['"', '\''], "").to_lowercase();
        candidates.retain(|candidate| plain(candidate).starts_with(&plain(word)));
        candidates.sort();
        candidates.dedup();
        (start, candidates)
    }

    fn arguments(
        &self,
        command: &str,
        earlier: &[String],
        word: &str,
        catalog: &Catalog,
        effort: Effort,
    ) -> Vec<String> {
        let Some(command) = commands::find(command) else {
            return self.prompt_arguments(command, earlier, word, catalog, effort);
        };
        if let ([Argument::ToolCall], [tool, given @ ..]) = (command.arguments, earlier) {
            return parameters(tool, given, word, catalog);
        }
        let whole_word = |name: &str| quote(name) + " ";
        match command.arguments.get(earlier.len()) {
            None => Vec::new(),
            Some(Argument::OneOf(choices)) => {
                choices.iter().map(|choice| whole_word(choice)).collect()
            }
            Some(Argument::Server) => self
                .hub
                .servers()
                .iter()
                .map(|server| whole_word(server.name()))
                .collect(),
            Some(Argument::ToolCall) => catalog
                .tools
                .iter()
                .map(|tool| whole_word(&tool.name))
                .collect(),
            Some(Argument::Resource) => self.uris(word, catalog, effort),
            Some(Argument::Model) => self.models(effort),
            Some(Argument::Conversation) if effort == Effort::Instant => Vec::new(),
            Some(Argument::Conversation) => store::list(&self.folders.conversations())
                .into_iter()
                .take(RECENT)
                .map(|saved| saved.id)
                .collect(),
        }
    }

    /// The names of a prompt's arguments or, after `NAME=`, the values that its server suggests.
    fn prompt_arguments(
        &self,
        command: &str,
        earlier: &[String],
        word: &str,
        catalog: &Catalog,
        effort: Effort,
    ) -> Vec<String> {
        let Some((server, prompt)) = catalog.prompt(command, &commands::names()) else {
            return Vec::new();
        };
        let Some((name, typed)) = word.split_once('=').filter(|_| effort == Effort::Full) else {
            let names = prompt
                .arguments
                .iter()
                .map(|argument| format!("{}=", argument.name));
            return names.filter(|name| is_unused(name, earlier)).collect();
        };
        let known = earlier
            .iter()
            .filter_map(|given| given.split_once('='))
            .map(|(name, value)| (name.into(), value.into()));
        let suggest =
            ArgumentValues::new(server, prompt, name, known.collect(), self.runtime.clone());
        let (_, values) = suggest.complete(typed.trim_start_matches(['"', '\'']));
        values
            .iter()
            .map(|value| format!("{name}={} ", quote(value)))
            .collect()
    }

    fn models(&self, effort: Effort) -> Vec<String> {
        let listed = self
            .client
            .as_ref()
            .filter(|_| effort == Effort::Full)
            .and_then(|client| {
                self.runtime
                    .block_on(async {
                        tokio::time::timeout(Duration::from_secs(3), client.models()).await
                    })
                    .ok()?
                    .ok()
            });
        let providers = PROVIDERS.iter().map(|provider| {
            format!(
                "{}:{}",
                provider.name,
                provider.default_model.unwrap_or_default()
            )
        });
        listed
            .into_iter()
            .flatten()
            .chain(providers)
            .chain(["local:".into()])
            .collect()
    }

    fn mentions(&self, name: &str, catalog: &Catalog, effort: Effort) -> Vec<String> {
        let name = name.trim_start_matches('"');
        let (folder, start) =
            name.split_at(name.rfind(std::path::is_separator).map_or(0, |end| end + 1));
        let entries =
            std::fs::read_dir(self.folders.working.join(self.folders.expand_tilde(folder)))
                .into_iter()
                .flatten()
                .flatten();
        let paths = entries.take(5_000).filter_map(|entry| {
            let file = entry
                .file_name()
                .into_string()
                .ok()
                .filter(|file| !file.starts_with('.') || start.starts_with('.'))?;
            let (path, is_folder) = (format!("{folder}{file}"), entry.path().is_dir());
            Some(match (path.contains(' '), is_folder) {
                (true, true) => format!("\"{path}/"),
                (true, false) => format!("\"{path}\""),
                (false, true) => path + "/",
                (false, false) => path,
            })
        });
        self.uris(name, catalog, effort)
            .into_iter()
            .chain(paths)
            .map(|name| format!("@{name}"))
            .collect()
    }

    fn uris(&self, typed: &str, catalog: &Catalog, effort: Effort) -> Vec<String> {
        let mut uris = Vec::new();
        for (server, resource) in catalog.resources() {
            match open_variable(&resource.uri, typed).filter(|_| resource.is_template) {
                Some(open) if effort == Effort::Full => {
                    let value =
                        percent_encoding::percent_decode_str(open.value).decode_utf8_lossy();
                    let reference = json!({"type": "ref/resource", "uri": resource.uri});
                    let values = self.runtime.block_on(server.complete(
                        reference,
                        open.name,
                        &value,
                        open.earlier.clone(),
                    ));
                    let head = &typed[..typed.len() - open.value.len()];
                    uris.extend(
                        values
                            .iter()
                            .map(|value| format!("{head}{}", open.escape(value))),
                    );
                }
                Some(_) => {}
                None => uris.extend(resource.uri.split('{').next().map(String::from)),
            }
        }
        uris
    }
}

/// The names of a tool's parameters or, after `NAME=`, that parameter's choices.
fn parameters(tool: &str, given: &[String], word: &str, catalog: &Catalog) -> Vec<String> {
    let Ok(tool) = catalog.tool(tool) else {
        return Vec::new();
    };
    let mut candidates = Vec::new();
    for field in form::fields(tool.definition.schema()) {
        let name = format!("{}=", field.name);
        if word.starts_with(&name) {
            let choices = form::choices(field.schema).into_iter();
            candidates
                .extend(choices.map(|(value, _)| format!("{name}{} ", quote(&value.to_plain()))));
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

/// Where the last word starts. In a sentence, only a quote after `@` holds words together.
fn last_word(typed: &str, is_command: bool) -> usize {
    let (mut start, mut quote) = (0, None);
    for (at, c) in typed.char_indices() {
        match quote {
            Some(open) => quote = quote.filter(|_| c != open),
            None if matches!(c, '"' | '\'') && (is_command || &typed[start..at] == "@") => {
                quote = Some(c)
            }
            None if c.is_whitespace() => start = at + c.len_utf8(),
            None => {}
        }
    }
    start
}
