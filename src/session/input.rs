//! From what the user typed to the messages that open a turn.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Setup;
use super::estimate::message_tokens;
use crate::config::OwnPrompt;
use crate::conversation::{Call, Conversation, Record, Source};
use crate::mcp::{Catalog, FileStore, MAX_IMAGE, Server};
use crate::platform::files::{self, MIB};
use crate::protocol::message::text_of;
use crate::protocol::{Event, Image, Message, Part, Role};
use crate::text::{byte_size, prefix, quoted};
use crate::tools::Skill;

/// The most bytes of one file, or of piped input.
pub const MAX_ATTACHMENT: usize = 8 * MIB;
/// No path or URI is longer.
const MAX_MENTION: usize = 4_096;

/// What a turn starts with.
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
            local_data: Vec::new(),
            records: Vec::new(),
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

    pub(super) fn add_to(self, conversation: &mut Conversation) {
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

/// Makes inputs.
pub struct InputReader<'a> {
    pub setup: Setup<'a>,
    pub files: FileStore,
}

impl InputReader<'_> {
    /// The user's own message, with what its `@` mentions name.
    pub async fn question(&self, text: &str) -> Result<Input> {
        let catalog = self.setup.hub.catalog();
        let mut parts = vec![Part::Text(text.into())];
        let mut attached = Vec::new();
        let mut records = Vec::new();
        for mention in mentions(text) {
            let Some(name) = self.resolve(mention, &catalog) else {
                self.warn_if_path(mention);
                continue;
            };
            if !attached.contains(&name) {
                parts.extend(self.attachment(name, self.read(name, &catalog, &mut records).await?));
                attached.push(name);
            }
        }
        let local_data = if attached.is_empty() {
            Vec::new()
        } else {
            vec![Source::Attachment]
        };
        Ok(Input {
            question: text.into(),
            messages: vec![Message::new(Role::User, parts)],
            local_data,
            records,
        })
    }

    /// One of the user's own prompts. Only the words that they typed can attach anything.
    pub async fn own_prompt(&self, prompt: &OwnPrompt, words: &str, typed: &str) -> Result<Input> {
        let text = prompt.filled(words, |damage| self.setup.reporter.warn(damage))?;
        self.setup
            .reporter
            .notice(format!("Using {}.", prompt.path.display()));
        self.in_place_of(words, text, typed).await
    }

    /// A skill that the user runs, with the words that they typed after it.
    pub async fn skill(
        &self,
        skill: &Skill,
        words: &str,
        typed: &str,
        window: Option<usize>,
    ) -> Result<Input> {
        let text = skill.instructions(window).await?;
        let task = if words.is_empty() {
            "Follow this skill."
        } else {
            words
        };
        let mut input = self
            .in_place_of(words, format!("{text}\n\n{task}"), typed)
            .await?;
        input.records.push(Record::Skill {
            name: skill.name.clone(),
            text,
            id: None,
        });
        let source = skill
            .server()
            .and_then(|server| Source::of_server(&server.spec));
        input.local_data.extend(source);
        Ok(input)
    }

    /// A message that says `text`, with what `words` mention attached.
    async fn in_place_of(&self, words: &str, text: String, typed: &str) -> Result<Input> {
        let mut input = self.question(words).await?;
        input.question = typed.into();
        input.messages[0].parts[0] = Part::Text(text);
        Ok(input)
    }

    /// The messages of a server's prompt. Mentions in them are left alone.
    pub async fn prompt(
        &self,
        server: &Server,
        name: &str,
        arguments: Vec<(String, String)>,
        typed: &str,
    ) -> Result<Input> {
        self.setup
            .config
            .options
            .policy
            .check(server.name(), None)?;
        let recorded_arguments = arguments.iter().cloned().collect();
        let result = server
            .prompt(name, arguments)
            .await
            .with_context(|| format!("the prompt {name} failed"))?;
        let (for_model, for_user) = result.by_audience();
        for message in self.files.prompt(&for_user) {
            self.setup.reporter.emit(Event::ForUser {
                id: None,
                text: message.text(),
            });
        }
        let mut messages = self.files.prompt(&for_model);
        let last = messages
            .last()
            .with_context(|| format!("the prompt {name} has no messages."))?;
        // Some models refuse a history that ends with their own words.
        if last.role == Role::Assistant {
            messages.push(Message::from_text(Role::User, "Go on."));
        }
        let local_data = Source::of_server(&server.spec);
        Ok(Input {
            question: typed.into(),
            messages,
            local_data: local_data.into_iter().collect(),
            records: Call::by_user(server.name(), Some(name), recorded_arguments, &result.0).into(),
        })
    }

    /// Piped input as the question. It is data, so nothing that it mentions is attached.
    pub fn piped_question(&self, bytes: &[u8]) -> Result<Input> {
        let text = files::decode(bytes, "standard input")?
            .reporting(|damage| self.setup.reporter.warn(damage));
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
        let expanded = self.setup.config.folders.expand_tilde(name);
        let path = Path::new(&expanded);
        let looks_like_path = name.starts_with(['.', '/', '~'])
            || name.contains("://")
            || path.extension().is_some()
            || path.parent().is_some_and(Path::is_dir);
        if path.is_dir() {
            self.setup.reporter.warn(format!(
                "@{name} is a folder, and only files can be attached."
            ));
        } else if looks_like_path {
            self.setup.reporter.warn(format!(
                "@{name} names no file or resource, so nothing is attached for it."
            ));
        }
    }

    /// Adds piped input to the last message.
    pub fn attach_piped(&self, input: &mut Input, bytes: &[u8]) -> Result<()> {
        const NAME: &str = "standard input";
        let parts = self.attachment(NAME, self.content_of(bytes, NAME)?);
        match input.messages.last_mut() {
            Some(message) if message.role == Role::User => message.parts.extend(parts),
            _ => input.messages.push(Message::new(Role::User, parts)),
        }
        input.local_data.push(Source::PipedInput);
        Ok(())
    }

    /// What a mention names, if anything. The punctuation of the sentence around it is not part of it.
    fn resolve<'t>(&self, mention: &'t str, catalog: &Catalog) -> Option<&'t str> {
        let is_file =
            |name: &str| Path::new(&self.setup.config.folders.expand_tilde(name)).is_file();
        let is_listed = |name: &str| {
            catalog
                .resources()
                .any(|(_, resource)| resource.uri == name)
        };
        let mut name = mention;
        while !is_file(name) && !is_listed(name) {
            match without_last_punctuation(name) {
                Some(shorter) => name = shorter,
                None => return catalog.has_resource(name).then_some(name),
            }
        }
        Some(name)
    }

    async fn read(
        &self,
        name: &str,
        catalog: &Catalog,
        records: &mut Vec<Record>,
    ) -> Result<Vec<Part>> {
        let config = self.setup.config;
        if !catalog.has_resource(name) {
            let bytes = files::read_bytes(
                Path::new(&config.folders.expand_tilde(name)),
                MAX_ATTACHMENT,
            )?;
            return self.content_of(&bytes, name);
        }
        let server = catalog.reader_of(name, None)?;
        let allowed = config.options.policy.check(server.name(), None);
        allowed.with_context(|| format!("cannot attach {name}"))?;
        let result = server
            .read(name)
            .await
            .with_context(|| format!("cannot attach {name}"))?;
        server.subscribe(name);
        records.extend(Call::by_user(
            server.name(),
            None,
            serde_json::json!({"uri": name}),
            &result.0,
        ));
        Ok(self.files.resource(&result))
    }

    fn content_of(&self, bytes: &[u8], name: &str) -> Result<Vec<Part>> {
        let Some(image) = Image::from_bytes(bytes) else {
            let text =
                files::decode(bytes, name).context("only text and images can be attached")?;
            return Ok(vec![Part::Text(
                text.reporting(|damage| self.setup.reporter.warn(damage)),
            )]);
        };
        if bytes.len() > MAX_IMAGE {
            bail!(
                "{name} is larger than the limit for an image, {}.",
                byte_size(MAX_IMAGE)
            );
        }
        Ok(vec![
            Part::Text(format!(
                "[{}, {}]",
                image.media_type,
                byte_size(bytes.len())
            )),
            Part::Image(image),
        ])
    }

    /// The content marked as attached, with its images after its text.
    fn attachment(&self, name: &str, content: Vec<Part>) -> Vec<Part> {
        let text = text_of(&content);
        let images: Vec<Image> = Message::new(Role::User, content)
            .images()
            .cloned()
            .collect();
        let bytes = if images.is_empty() {
            text.len()
        } else {
            images.iter().map(Image::byte_length).sum()
        };
        self.setup.reporter.emit(Event::Attached {
            name: name.into(),
            bytes,
        });
        let marked = format!(
            "\n{}",
            quoted(&format!("Attached, {name}"), "attachment", &text)
        );
        [Part::Text(marked)]
            .into_iter()
            .chain(images.into_iter().map(Part::Image))
            .collect()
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
    let starts_word = |at: usize| {
        text[..at]
            .chars()
            .next_back()
            .is_none_or(|before| before.is_whitespace() || before == '(')
    };
    let mentions = text
        .match_indices('@')
        .filter(move |(at, _)| starts_word(*at))
        .filter_map(|(at, _)| {
            let rest = prefix(&text[at + 1..], MAX_MENTION);
            match rest.chars().next()? {
                quote @ ('"' | '\'') => Some(rest[1..].split_once(quote)?.0),
                _ => rest.split(char::is_whitespace).next(),
            }
        });
    mentions.filter(|mention| !mention.is_empty())
}
