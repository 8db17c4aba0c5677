//! From what the user typed to the messages that open a turn.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::Session;
use super::attachments::Attacher;
use super::estimate::message_tokens;
use crate::config::{SKILL_FILE, shell_lines};
use crate::conversation::{Conversation, Record, Source};
use crate::documents::MAX_FILE;
use crate::mcp::{CatalogPrompt, PromptResult};
use crate::platform::files;
use crate::protocol::{Event, Message, Part, Role};
use crate::text::prefix;
use crate::tools::{Effect, Executor, Skill};

/// No path or URI is longer.
const MAX_MENTION: usize = 4_096;

/// What a turn starts with.
#[derive(Default)]
pub struct Input {
    /// As typed, for the trace and the list of conversations.
    pub question: String,
    pub messages: Vec<Message>,
    /// Where anything in the messages that may be private came from.
    pub local_data: Vec<Source>,
    /// What servers were asked for on the way, with their answers, so that a replay can ask again.
    pub records: Vec<Record>,
}

impl Input {
    /// A message with nothing attached.
    pub fn plain(text: &str) -> Self {
        Self {
            question: text.into(),
            messages: vec![Message::from_text(Role::User, text)],
            ..Self::default()
        }
    }

    /// A guess at the tokens of what is attached, or 0 if nothing is.
    pub fn attached_tokens(&self) -> usize {
        if self.local_data.is_empty() {
            0
        } else {
            self.messages.iter().map(message_tokens).sum()
        }
    }

    /// Adds to the last message.
    pub fn attach(&mut self, parts: Vec<Part>, source: Source) {
        match self.messages.last_mut() {
            Some(message) if message.role == Role::User => message.parts.extend(parts),
            _ => self.messages.push(Message::new(Role::User, parts)),
        }
        self.local_data.push(source);
    }

    pub(super) fn add_to(self, conversation: &Conversation) {
        for record in self.records {
            conversation.stage(record);
        }
        for source in self.local_data {
            conversation.add_local_data(source);
        }
        for message in self.messages {
            conversation.add_message(message);
        }
    }
}

/// Makes one input.
pub struct InputReader {
    /// It holds its records back, since they belong to a turn that has not begun.
    executor: Executor,
    attacher: Attacher,
}

impl InputReader {
    pub fn new(session: &Session) -> Self {
        Self {
            executor: session.holding_executor(),
            attacher: Attacher::new(session),
        }
    }

    fn warn(&self, warning: String) {
        self.executor.reporter.warn(warning);
    }

    fn take_records(&self) -> Vec<Record> {
        let held = self.executor.held_records.as_ref();
        held.map(|held| held.take()).unwrap_or_default()
    }

    /// The user's own message, with what its `@` mentions name.
    pub async fn question(&self, text: &str) -> Result<Input> {
        let is_unknown_uri =
            |mention: &str| mention.contains("://") && self.resolve(mention).is_none();
        // A server that is still starting may have more than is remembered of it.
        if mentions(text).any(is_unknown_uri) {
            let executor = self.executor.ready_for_all().await;
            let attacher = self.attacher.clone();
            return Self { executor, attacher }.with_attachments(text).await;
        }
        self.with_attachments(text).await
    }

    async fn with_attachments(&self, text: &str) -> Result<Input> {
        let mut input = Input::plain(text);
        let mut attached = Vec::new();
        for mention in mentions(text) {
            match self.resolve(mention) {
                None => self.warn_if_path(mention),
                Some(name) if attached.contains(&name) => {}
                Some(name) => {
                    let parts = Box::pin(self.read(name)).await?;
                    input.messages[0].parts.extend(parts);
                    input.local_data = vec![Source::Attachment];
                    attached.push(name);
                }
            }
        }
        input.records = self.take_records();
        Ok(input)
    }

    /// A skill that the user runs, with the words that they typed after it.
    pub async fn skill(&self, skill: &Skill, words: &str) -> Result<Input> {
        let request = self
            .executor
            .request(skill.effect_of_reading(SKILL_FILE)?, Map::new());
        let text = skill.read_file(SKILL_FILE, request).await?;
        let text = skill.instructions(&text, self.executor.tools.window)?;
        for (_, command) in shell_lines(&text) {
            self.warn(format!("The skill's shell line `{command}` is not run."));
        }
        // The `skill` record has the text, so the read needs none of its own.
        self.take_records();
        let task = match words {
            "" => "Follow this skill.",
            _ => words,
        };
        let mut input = self.in_place_of(words, format!("{text}\n\n{task}")).await?;
        let (name, id) = (skill.name.clone(), None);
        input.records.push(Record::Skill { name, text, id });
        if let Some(server) = skill.server() {
            input.local_data.extend(Source::of_server(&server.spec));
        }
        Ok(input)
    }

    /// A message that says `text`. Only the `words` that the user typed can attach anything.
    pub async fn in_place_of(&self, words: &str, text: String) -> Result<Input> {
        let mut input = self.question(words).await?;
        input.messages[0].parts[0] = Part::Text(text);
        Ok(input)
    }

    /// The messages of a server's prompt, and then any `words` of the user's. Only what they `typed` can attach anything.
    pub async fn prompt(
        &self,
        prompt: &CatalogPrompt,
        arguments: Map<String, Value>,
        words: &str,
        typed: &str,
    ) -> Result<Input> {
        let (server, name) = (&prompt.server, &prompt.prompt.name);
        let effect = Effect::GetsPrompt(server.clone(), name.clone());
        let outcome = self.executor.request(effect, arguments).await;
        let output = outcome.map_err(|error| error.behind(&format!("the prompt {name} failed")))?;
        let (for_model, for_user) = PromptResult(output.raw()).by_audience();
        let files = self.executor.files();
        for text in files.prompt(&for_user).iter().map(Message::text) {
            let event = Event::ForUser { id: None, text };
            self.executor.reporter.emit(event);
        }
        let mut messages = files.prompt(&for_model);
        let Some(last) = messages.last().map(|last| last.role) else {
            bail!("the prompt {name} has no messages.");
        };
        // Some models refuse a history that ends with their own words.
        let ending = match (words, last) {
            ("", Role::Assistant) => "Go on.",
            _ => words,
        };
        let mut input = self.in_place_of(typed, ending.into()).await?;
        if ending.is_empty() {
            let attached = input.messages.remove(0).parts.into_iter().skip(1);
            let index = messages.len() - 1;
            messages[index].parts.extend(attached);
        }
        input.messages.splice(0..0, messages);
        input.local_data.extend(Source::of_server(&server.spec));
        input.records.extend(self.take_records());
        Ok(input)
    }

    fn path_of(&self, name: &str) -> PathBuf {
        let tools = &self.executor.tools;
        let expanded = tools.config.folders.expand_tilde(name);
        tools.options.folder.join(expanded)
    }

    /// Piped input as the question. It is data, so nothing that it mentions is attached.
    pub fn piped_question(&self, bytes: &[u8]) -> Result<Input> {
        let text = files::decode(bytes, "standard input")?.reporting(|damage| self.warn(damage));
        Ok(Input {
            local_data: vec![Source::PipedInput],
            ..Input::plain(text.trim())
        })
    }

    /// A mention that names nothing may be a person or a package. One that looks like a path is a slip.
    fn warn_if_path(&self, mention: &str) {
        let name =
            std::iter::successors(Some(mention), |name| without_last_punctuation(name)).last();
        let name = name.filter(|name| !name.is_empty()).unwrap_or(mention);
        let path = self.path_of(name);
        let is_in_a_folder =
            name.contains(std::path::is_separator) && path.parent().is_some_and(Path::is_dir);
        let looks_like_path = name.starts_with(['.', '/', '~'])
            || name.contains("://")
            || path.extension().is_some()
            || is_in_a_folder;
        if path.is_dir() {
            self.warn(format!(
                "@{name} is a folder. With a slash at its end, @{name}/ attaches its files."
            ));
        } else if looks_like_path {
            self.warn(format!(
                "@{name} names no file or resource, so nothing is attached for it."
            ));
        }
    }

    /// Adds piped input to the last message.
    pub async fn attach_piped(&self, input: &mut Input, bytes: &[u8]) -> Result<()> {
        let parts = self.attacher.file(bytes, "standard input").await?;
        input.attach(parts, Source::PipedInput);
        Ok(())
    }

    /// What a mention names, if anything. The punctuation of the sentence around it is not part of it.
    fn resolve<'t>(&self, mention: &'t str) -> Option<&'t str> {
        let catalog = &self.executor.tools.catalog;
        let is_listed = |name: &str| catalog.resources().any(|(_, listed)| listed.uri == name);
        let mut name = mention;
        while !self.path_of(name).is_file() && !self.is_folder(name) && !is_listed(name) {
            match without_last_punctuation(name) {
                Some(shorter) => name = shorter,
                None => return catalog.has_resource(name).then_some(name),
            }
        }
        Some(name)
    }

    /// Without its slash, `@docs` may as well be a team. A slash alone is punctuation.
    fn is_folder(&self, name: &str) -> bool {
        name.len() > 1 && name.ends_with(std::path::is_separator) && self.path_of(name).is_dir()
    }

    async fn read(&self, name: &str) -> Result<Vec<Part>> {
        let (catalog, path) = (&self.executor.tools.catalog, self.path_of(name));
        if !catalog.has_resource(name) {
            return match self.is_folder(name) {
                true => self.attacher.folder(&path, name).await,
                false => {
                    self.attacher
                        .file(&files::read_bytes(&path, MAX_FILE)?, name)
                        .await
                }
            };
        }
        let server = catalog.reader_of(name, None)?;
        match self.executor.attach(server, name).await {
            Ok(output) => Ok(self
                .attacher
                .announced(name, output.parts(&self.executor.files()))),
            Err(error) => bail!(error.behind(&format!("cannot attach {name}"))),
        }
    }
}

/// `None` if the last character belongs to the name, as the bracket does in `notes://Rust_(language)`.
fn without_last_punctuation(name: &str) -> Option<&str> {
    let closes_its_own =
        name.ends_with(')') && name.matches('(').count() >= name.matches(')').count();
    name.strip_suffix(['.', ',', ';', ':', '!', '?', ')', '"', '\''])
        .filter(|_| !closes_its_own)
}

/// What follows each `@` that starts a word. Quotes hold a name with spaces together.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let mention_at = |(at, _): (usize, &str)| {
        let starts_word = at == 0 || text[..at].ends_with(|c: char| c.is_whitespace() || c == '(');
        let rest = prefix(&text[at + 1..], MAX_MENTION);
        match rest.chars().next()? {
            _ if !starts_word => None,
            quote @ ('"' | '\'') => Some(rest[1..].split_once(quote)?.0),
            _ => rest.split(char::is_whitespace).next(),
        }
    };
    let mentions = text.match_indices('@').filter_map(mention_at);
    mentions.filter(|mention| !mention.is_empty())
}
