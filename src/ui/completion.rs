//! What Tab offers at the prompt.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::runtime::Handle;

use super::editor::{Hint, Suggest};
use super::form;
use super::session::commands::{self, COMMANDS};
use super::session::find_prompt;
use crate::config::folders::Folders;
use crate::config::providers::PROVIDERS;
use crate::conversation::store;
use crate::llm::Client;
use crate::mcp::catalog::Catalog;
use crate::mcp::offer::escape_variable;
use crate::mcp::{Hub, Server};

/// It runs on the editor's thread, and waits there for what servers suggest.
pub struct Completions {
    pub hub: Hub,
    pub client: Option<Client>,
    pub folders: Folders,
    pub runtime: Handle,
}

#[derive(Clone, Copy, PartialEq)]
enum Effort {
    KnownOnly,
    AskServers,
}

impl Suggest for Completions {
    fn complete(&self, typed: &str) -> (usize, Vec<String>) {
        self.candidates(typed, Effort::AskServers)
    }

    fn hint(&self, typed: &str) -> Option<Hint> {
        let (start, candidates) = self.candidates(typed, Effort::KnownOnly);
        if let [only] = &candidates[..]
            && let Some(rest) = only
                .strip_prefix(&typed[start..])
                .filter(|rest| start < typed.len() && !rest.trim().is_empty())
        {
            return Some(Hint::Completion(rest.into()));
        }
        let name = typed.strip_prefix('/')?.trim_end();
        let catalog = self.hub.catalog();
        let usage = match (COMMANDS.iter().find(|command| command.name == name), name.strip_prefix("call ")) {
            (Some(command), _) => command.usage.into(),
            (None, Some(tool)) => super::lists::parameters(&catalog.tool(tool).ok()?.tool),
            (None, None) => super::lists::arguments(find_prompt(&catalog, name)?.1),
        };
        Some(Hint::Usage(if typed.ends_with(' ') { usage } else { format!(" {usage}") }))
    }
}

impl Completions {
    fn candidates(&self, typed: &str, effort: Effort) -> (usize, Vec<String>) {
        let is_command = typed.starts_with('/') && !typed.starts_with("//");
        let start = last_word(typed, is_command);
        let (before, word) = typed.split_at(start);
        let catalog = self.hub.catalog();
        let mut candidates = match (
            word.strip_prefix('@'),
            super::words::split(before).ok().filter(|words| !words.is_empty()),
        ) {
            (Some(name), _) if !is_command => self.mentions(name, &catalog, effort),
            _ if is_command && start == 0 => {
                let prompts = catalog.prompts(commands::is_built_in).into_iter().map(|(name, ..)| name);
                COMMANDS
                    .iter()
                    .map(|command| command.name.to_owned())
                    .chain(prompts)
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
        let spaced = |names: Vec<String>| names.iter().map(|name| quote(name) + " ").collect();
        let servers = || spaced(self.hub.servers().iter().map(|server| server.name().into()).collect());
        let is_unused = |name: &String| !earlier.iter().any(|given| given.starts_with(name));
        match (command, earlier) {
            ("call", []) => spaced(catalog.tools.iter().map(|entry| entry.name.clone()).collect()),
            ("call", [tool, ..]) => {
                let fields =
                    catalog.tool(tool).into_iter().flat_map(|entry| form::fields(entry.tool.schema()));
                let forms = fields.flat_map(|field| {
                    let is_chosen = word.starts_with(&format!("{}=", field.name));
                    let values = form::choices(field.schema)
                        .into_iter()
                        .map(|(value, _)| quote(&form::plain(value)) + " ");
                    let values: Vec<String> = if is_chosen { values.collect() } else { vec![String::new()] };
                    values.into_iter().map(move |value| format!("{}={value}", field.name))
                });
                forms.filter(is_unused).collect()
            }
            ("logs" | "reload" | "login", []) | ("servers", [_]) => servers(),
            ("logs", [_]) => vec!["--frames".into()],
            ("servers", []) => vec!["on ".into(), "off ".into()],
            ("system", []) => vec!["edit".into()],
            ("resources", []) => self.uris(word, catalog, effort),
            ("resume", []) => store::list(&self.folders.conversations())
                .into_iter()
                .take(30)
                .map(|saved| saved.id)
                .collect(),
            ("model", []) => self.models(effort),
            _ => {
                let Some((server, prompt)) = find_prompt(catalog, command) else {
                    return Vec::new();
                };
                let Some((name, value)) = word.split_once('=').filter(|_| effort == Effort::AskServers)
                else {
                    return prompt
                        .arguments
                        .iter()
                        .map(|argument| format!("{}=", argument.name))
                        .filter(is_unused)
                        .collect();
                };
                let known = earlier
                    .iter()
                    .filter_map(|given| given.split_once('='))
                    .map(|(name, value)| (name.into(), value.into()));
                let argument =
                    PromptArgument::new(server, &prompt.name, name, known.collect(), &self.runtime);
                argument
                    .complete(value.trim_start_matches(['"', '\'']))
                    .1
                    .iter()
                    .map(|value| format!("{name}={} ", quote(value)))
                    .collect()
            }
        }
    }

    fn models(&self, effort: Effort) -> Vec<String> {
        let listed = self.client.as_ref().filter(|_| effort == Effort::AskServers).and_then(|client| {
            self.runtime
                .block_on(async { tokio::time::timeout(Duration::from_secs(3), client.models()).await })
                .ok()?
                .ok()
        });
        let providers = PROVIDERS
            .iter()
            .map(|provider| format!("{}:{}", provider.name, provider.default_model.unwrap_or_default()));
        listed.into_iter().flatten().chain(providers).chain(["local:".into()]).collect()
    }

    fn mentions(&self, name: &str, catalog: &Catalog, effort: Effort) -> Vec<String> {
        let name = name.trim_start_matches('"');
        let (folder, start) = name.split_at(name.rfind(std::path::is_separator).map_or(0, |end| end + 1));
        let entries = std::fs::read_dir(self.folders.working.join(self.folders.expand_tilde(folder)))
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
        self.uris(name, catalog, effort).into_iter().chain(paths).map(|name| format!("@{name}")).collect()
    }

    fn uris(&self, typed: &str, catalog: &Catalog, effort: Effort) -> Vec<String> {
        let mut uris = Vec::new();
        for (server, resource) in catalog.resources() {
            match resource.open_variable(typed).filter(|_| resource.is_template) {
                Some(open) if effort == Effort::AskServers => {
                    let value = percent_encoding::percent_decode_str(open.value).decode_utf8_lossy();
                    let reference = json!({"type": "ref/resource", "uri": resource.uri});
                    let values =
                        self.runtime.block_on(server.complete(reference, open.name, &value, open.earlier));
                    let head = &typed[..typed.len() - open.value.len()];
                    uris.extend(values.iter().map(|value| format!("{head}{}", escape_variable(value))));
                }
                Some(_) => {}
                None => uris.extend(resource.uri.split('{').next().map(String::from)),
            }
        }
        uris
    }
}

/// The value of one argument of a prompt, as its server suggests it.
pub struct PromptArgument {
    server: Arc<Server>,
    prompt: String,
    name: String,
    known: Vec<(String, String)>,
    runtime: Handle,
}

impl PromptArgument {
    pub fn new(
        server: &Arc<Server>,
        prompt: &str,
        name: &str,
        known: Vec<(String, String)>,
        runtime: &Handle,
    ) -> Self {
        Self {
            server: server.clone(),
            prompt: prompt.into(),
            name: name.into(),
            known,
            runtime: runtime.clone(),
        }
    }
}

impl Suggest for PromptArgument {
    fn complete(&self, typed: &str) -> (usize, Vec<String>) {
        let reference = json!({"type": "ref/prompt", "name": self.prompt});
        (0, self.runtime.block_on(self.server.complete(reference, &self.name, typed, self.known.clone())))
    }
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
            None if matches!(c, '"' | '\'') && (is_command || &typed[start..at] == "@") => quote = Some(c),
            None if c.is_whitespace() => start = at + c.len_utf8(),
            None => {}
        }
    }
    start
}
