//! From what the user typed to the messages that open a turn.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::json;

use super::Agent;
use super::system::quoted;
use crate::event::Event;
use crate::files::{self, MIB};
use crate::mcp::Server;
use crate::mcp::catalog::Catalog;
use crate::mcp::content::MAX_IMAGE;
use crate::message::{Image, Message, Part, Role, text_of};
use crate::text::byte_size;

pub const MAX_ATTACHMENT: usize = 8 * MIB;

pub struct Input {
    /// As typed, for the trace and the list of conversations.
    pub question: String,
    pub messages: Vec<Message>,
}

impl Agent {
    /// The user's own message, with what its `@` mentions name.
    pub async fn question(&self, text: &str) -> Result<Input> {
        let catalog = self.hub.catalog();
        let mut parts = vec![Part::Text(text.into())];
        let mut attached = Vec::new();
        for mention in mentions(text) {
            let Some(name) = self.resolve(mention, &catalog).filter(|name| !attached.contains(name)) else {
                continue;
            };
            let content = match catalog.resource_server(name) {
                Some(server) => {
                    let result = server.read(name).await.with_context(|| format!("cannot attach {name}"))?;
                    self.shelf().resource(&result)
                }
                None => content_of(
                    &files::read_bytes(Path::new(&self.settings.folders.expand_tilde(name)), MAX_ATTACHMENT)?,
                    name,
                )?,
            };
            parts.extend(self.attachment(name, content));
            attached.push(name);
        }
        Ok(Input { question: text.into(), messages: vec![Message::new(Role::User, parts)] })
    }

    /// What a mention names, if anything. The punctuation of the sentence around it is not part of it.
    fn resolve<'t>(&self, mention: &'t str, catalog: &Catalog) -> Option<&'t str> {
        let is_file = |name: &str| Path::new(&self.settings.folders.expand_tilde(name)).is_file();
        let is_listed = |name: &str| catalog.resources().any(|(_, resource)| resource.uri == name);
        let mut name = mention;
        while !is_file(name) && !is_listed(name) {
            let closes_its_own =
                name.ends_with(')') && name.matches('(').count() >= name.matches(')').count();
            match name
                .strip_suffix(['.', ',', ';', ':', '!', '?', ')', '"', '\''])
                .filter(|_| !closes_its_own)
            {
                Some(shorter) => name = shorter,
                None => return catalog.resource_server(name).map(|_| name),
            }
        }
        Some(name)
    }

    /// Adds piped input to the last message.
    pub fn attach_piped(&self, input: &mut Input, bytes: &[u8]) -> Result<()> {
        let parts = self.attachment("standard input", content_of(bytes, "standard input")?);
        match input.messages.last_mut() {
            Some(message) if message.role == Role::User => message.parts.extend(parts),
            _ => input.messages.push(Message::new(Role::User, parts)),
        }
        Ok(())
    }

    fn attachment(&self, name: &str, mut content: Vec<Part>) -> Vec<Part> {
        let text = text_of(&content);
        content.retain(|part| matches!(part, Part::Image(_)));
        let images: usize = content
            .iter()
            .map(|part| if let Part::Image(image) = part { image.base64.len() * 3 / 4 } else { 0 })
            .sum();
        self.reporter
            .emit(Event::Attached { name: name.into(), bytes: if images > 0 { images } else { text.len() } });
        content.insert(0, Part::Text(quoted(&format!("Attached, {name}"), "attachment", &text)[1..].into()));
        content
    }

    /// The messages of a server's prompt. Mentions in them are left alone.
    pub async fn prompt(
        &self,
        server: &Arc<Server>,
        name: &str,
        arguments: Vec<(String, String)>,
        typed: &str,
    ) -> Result<Input> {
        let arguments: serde_json::Value = arguments.into_iter().collect();
        let result = server.request("prompts/get", json!({"name": name, "arguments": arguments})).await;
        let mut messages = self.shelf().prompt(&result.with_context(|| format!("the prompt {name} failed"))?);
        match messages.last() {
            None => bail!("the prompt {name} has no messages."),
            // Some models refuse a history that ends with their own words.
            Some(last) if last.role == Role::Assistant => {
                messages.push(Message::from_text(Role::User, "Go on."))
            }
            Some(_) => {}
        }
        Ok(Input { question: typed.into(), messages })
    }
}

fn content_of(bytes: &[u8], name: &str) -> Result<Vec<Part>> {
    match Image::from_bytes(bytes) {
        Some(_) if bytes.len() > MAX_IMAGE => {
            bail!("{name} is larger than the limit for an image, {}.", byte_size(MAX_IMAGE))
        }
        Some(image) => Ok(vec![
            Part::Text(format!("[{}, {}]", image.media_type, byte_size(bytes.len()))),
            Part::Image(image),
        ]),
        None => {
            Ok(vec![Part::Text(files::decode(bytes, name).context("only text and images can be attached")?)])
        }
    }
}

/// What follows each `@` that starts a word. Quotes hold a name with spaces together.
fn mentions(text: &str) -> impl Iterator<Item = &str> {
    let starts_word = |at: usize| {
        text[..at].chars().next_back().is_none_or(|before| before.is_whitespace() || before == '(')
    };
    let mentions = text.match_indices('@').filter(move |(at, _)| starts_word(*at)).filter_map(|(at, _)| {
        let rest = crate::text::prefix(&text[at + 1..], 4096);
        match rest.chars().next()? {
            quote @ ('"' | '\'') => Some(rest[1..].split_once(quote)?.0),
            _ => rest.split(char::is_whitespace).next(),
        }
    });
    mentions.filter(|mention| !mention.is_empty())
}
