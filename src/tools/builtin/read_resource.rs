//! `read_resource`, by which a model reads the servers' resources.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::list_within;
use crate::json::Lenient;
use crate::mcp::{Resource, Server};
use crate::protocol::ToolSpec;
use crate::text::{first_line, shorten};
use crate::tools::{Builtin, Effect, Situation, Tool, Toolset};

pub const READ_RESOURCE: &str = "read_resource";
/// The most bytes of the list of resources.
const MAX_LIST: usize = 4_000;

pub struct ReadResource;

impl Builtin for ReadResource {
    fn name(&self) -> &'static str {
        READ_RESOURCE
    }

    fn is_of_use(&self, _: Situation, tools: &Toolset) -> bool {
        let mut offers = tools.permitted_offers();
        offers.any(|(_, offer)| !offer.resources.is_empty())
    }
}

impl Tool for ReadResource {
    fn spec(&self, tools: &Toolset) -> ToolSpec {
        let mut resources: Vec<_> = tools.catalog.resources().collect();
        resources.retain(|(server, _)| !tools.options.policy.denies_server(server.name()));
        // A template stands for many resources, so templates come first in case the list is cut.
        resources.sort_by_key(|(_, resource)| !resource.is_template);
        let line = |(server, resource): &(&Arc<Server>, &Resource)| {
            let about = match &*resource.description {
                "" => shorten(&resource.name, 100),
                description => shorten(first_line(description), 100),
            };
            format!("\n- {} ({}): {about}", resource.uri, server.name())
        };
        let list = list_within(resources.iter().map(line), MAX_LIST);
        let properties = json!({
            "uri": {"type": "string", "description": "With any {variable} filled in"},
            "server": {"type": "string", "description": "Only where several have it"},
        });
        self.described(
            &format!("Read a resource by its URI:{list}"),
            properties,
            &["uri"],
        )
    }

    fn effect(&self, arguments: &Value, tools: &Toolset) -> Result<Effect> {
        let (uri, named) = (arguments["uri"].text(), arguments["server"].nonempty());
        let server = tools.catalog.reader_of(uri, named);
        let server = server.map_err(|error| anyhow!("{error} You can name one as `server`."))?;
        Ok(Effect::ReadsResource(server.clone(), uri.into()))
    }
}
