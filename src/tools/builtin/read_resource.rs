//! `read_resource`, by which a model reads the servers' resources.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::{Builtin, Materials};
use crate::conversation::History;
use crate::json::Lenient;
use crate::llm::ToolSpec;
use crate::mcp::{Catalog, Resource, Server};
use crate::protocol::ToolCall;
use crate::text::{first_line, shorten};
use crate::tools::{CallError, Effect, Outcome, Output, Situation, Tool};

pub const READ_RESOURCE: &str = "read_resource";
/// The most bytes of the description, which lists the resources.
const MAX_LIST: usize = 4_000;

pub struct ReadResource {
    catalog: Arc<Catalog>,
    /// The servers that `--deny` covers. Their resources are not listed.
    denied: Vec<String>,
}

impl ReadResource {
    pub fn new(surroundings: &Materials) -> Self {
        let servers = surroundings
            .catalog
            .offers
            .iter()
            .map(|(server, _)| server.name());
        let denied = servers
            .filter(|server| surroundings.config.options.policy.denies_server(server))
            .map(String::from)
            .collect();
        Self {
            catalog: surroundings.catalog.clone(),
            denied,
        }
    }

    fn resources(&self) -> impl Iterator<Item = (&Arc<Server>, &Resource)> {
        self.catalog
            .resources()
            .filter(|(server, _)| !self.denied.iter().any(|denied| denied == server.name()))
    }

    fn description(&self) -> String {
        // A template stands for many resources, so templates come first in case the list is cut.
        let mut resources: Vec<_> = self.resources().collect();
        resources.sort_by_key(|(_, resource)| !resource.is_template);
        let mut list = String::from("Read a resource by its URI:");
        for (listed, (server, resource)) in resources.iter().enumerate() {
            let about = if resource.description.is_empty() {
                &resource.name
            } else {
                first_line(&resource.description)
            };
            let line = format!(
                "\n- {} ({}): {}",
                resource.uri,
                server.name(),
                shorten(about, 100)
            );
            if list.len() + line.len() > MAX_LIST {
                return format!("{list}\n- and {} more", resources.len() - listed);
            }
            list += &line;
        }
        list
    }

    fn server_for(&self, arguments: &Value) -> Result<Arc<Server>, String> {
        let server = self
            .catalog
            .reader_of(arguments["uri"].text(), arguments["server"].nonempty());
        server.cloned().map_err(|error| error.to_string())
    }
}

impl Builtin for ReadResource {
    fn name(&self) -> &'static str {
        READ_RESOURCE
    }

    fn is_of_use(&self, _: Situation) -> bool {
        self.resources().next().is_some()
    }
}

impl Tool for ReadResource {
    fn spec(&self) -> ToolSpec {
        let properties = json!({
            "uri": {"type": "string", "description": "With any {variable} filled in"},
            "server": {"type": "string", "description": "Only where several have it"},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["uri"]});
        ToolSpec {
            name: READ_RESOURCE.into(),
            description: self.description(),
            schema,
        }
    }

    fn effect(&self, arguments: &Value) -> Result<Effect, String> {
        Ok(Effect::ReadsResource {
            server: self.server_for(arguments)?,
            uri: arguments["uri"].text().into(),
        })
    }

    fn call(&self, call: &ToolCall, _: &History) -> LocalBoxFuture<'static, Outcome> {
        let server = self.server_for(&call.arguments);
        let uri = call.arguments["uri"].text().to_owned();
        async move {
            let server = server.map_err(CallError::Impossible)?;
            let result = server.read(&uri).await;
            result
                .map(Output::Resource)
                .map_err(|failure| CallError::failed(&server, failure))
        }
        .boxed_local()
    }
}
