//! The names that the user could be typing.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use super::{Chat, Shortcut};
use crate::config::PROVIDERS;
use crate::conversation::store;
use crate::mcp::catalog::uri_template::open_variable;
use crate::mcp::{Catalog, Server};
use crate::tools::{COMPLETE, Effect};

/// How many saved conversations are offered.
const RECENT: usize = 30;
const PATIENCE: Duration = Duration::from_secs(2);

/// A kind of thing that has a name.
#[derive(Clone, Copy)]
pub enum Named {
    Server,
    Tool,
    Resource,
    Model,
    Conversation,
}

/// Tab may wait for a server or a large folder, and the hint that follows each key may not.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Effort {
    Instant,
    /// Anything but a wait for a server or a model, which would hold up a turn that is running.
    Local,
    Full,
}

impl Chat {
    /// The names of one kind. Some of them may not start with what has been `typed`.
    pub async fn names(&self, kind: Named, typed: &str, effort: Effort) -> Vec<String> {
        let catalog = self.host.hub.catalog();
        match kind {
            Named::Server => catalog.servers().map(|one| one.name().into()).collect(),
            Named::Tool => catalog.tools.iter().map(|tool| tool.name.clone()).collect(),
            Named::Resource => self.uris(typed, &catalog, effort).await,
            Named::Model => self.model_names(effort).await,
            Named::Conversation if effort == Effort::Instant => Vec::new(),
            Named::Conversation => {
                let all = store::list(&self.config().folders.conversations());
                all.into_iter().take(RECENT).map(|saved| saved.id).collect()
            }
        }
    }

    async fn model_names(&self, effort: Effort) -> Vec<String> {
        let mut names = vec!["local:".to_owned()];
        for provider in PROVIDERS {
            let model = provider.default_model.unwrap_or_default();
            names.push(format!("{}:{model}", provider.name));
        }
        if effort == Effort::Full
            && let Ok(Ok(listed)) = timeout(PATIENCE, self.models()).await
        {
            names.extend(listed.into_iter().map(|(name, _)| name));
        }
        names
    }

    async fn uris(&self, typed: &str, catalog: &Catalog, effort: Effort) -> Vec<String> {
        let mut uris = Vec::new();
        for (server, resource) in catalog.resources() {
            match open_variable(&resource.uri, typed).filter(|_| resource.is_template) {
                Some(open) if effort == Effort::Full => {
                    let value = percent_decode_str(open.value).decode_utf8_lossy();
                    let reference = json!({"type": "ref/resource", "uri": resource.uri});
                    let values =
                        self.complete(server, reference, (&open.name, &value), &open.earlier);
                    let head = &typed[..typed.len() - open.value.len()];
                    for value in values.await {
                        uris.push(head.to_owned() + &open.escape(&value));
                    }
                }
                Some(_) => {}
                None => uris.extend(resource.uri.split('{').next().map(String::from)),
            }
        }
        uris
    }

    /// What a prompt's server suggests for an argument, which is a name and the start of a value.
    pub async fn values(
        &self,
        shortcut: &Shortcut,
        argument: (&str, &str),
        known: &Map<String, Value>,
    ) -> Vec<String> {
        let Shortcut::Served(served) = shortcut else {
            return Vec::new();
        };
        let reference = json!({"type": "ref/prompt", "name": served.prompt.name});
        self.complete(&served.server, reference, argument, known)
            .await
    }

    async fn complete(
        &self,
        server: &Arc<Server>,
        reference: Value,
        (name, value): (&str, &str),
        known: &Map<String, Value>,
    ) -> Vec<String> {
        let params = Map::from_iter([
            ("ref".into(), reference),
            ("argument".into(), json!({"name": name, "value": value})),
            ("context".into(), json!({"arguments": known})),
        ]);
        let effect = Effect::Requests(server.clone(), COMPLETE.into());
        let executor = self.session.holding_executor();
        if server.completes()
            && let Ok(Ok(output)) = timeout(PATIENCE, executor.request(effect, params)).await
        {
            let values = output.raw().to_value()["completion"]["values"].take();
            return serde_json::from_value(values).unwrap_or_default();
        }
        Vec::new()
    }
}
