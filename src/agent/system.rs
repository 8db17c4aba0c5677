//! The system prompt: the user's template, then what the servers add.

use std::fmt::Write;

use futures::future::join_all;

use super::Agent;
use crate::conversation::record::Record;
use crate::mcp::catalog::Catalog;
use crate::message::text_of;
use crate::text::{count, first_line, shorten};

const MAX_INSTRUCTIONS: usize = 8_000;
const MAX_CONTEXT: usize = 48_000;

impl Agent {
    pub(super) fn system_prompt(&self, template: &str, catalog: &Catalog) -> String {
        let mut prompt = template.replace("{tools}", &self.tool_list(catalog));
        for (server, offer) in &catalog.offers {
            if !offer.instructions.is_empty() {
                let about =
                    format!("Instructions from the MCP server \"{}\", about its own tools", server.name());
                prompt +=
                    &quoted(&about, "server-instructions", &shorten(&offer.instructions, MAX_INSTRUCTIONS));
            }
        }
        prompt += self.conversation.history().context.as_deref().unwrap_or_default();
        let servers = catalog.offers.iter().map(|(server, _)| server);
        let unavailable: Vec<&str> =
            servers.filter(|server| server.problem().is_some()).map(|server| server.name()).collect();
        if !unavailable.is_empty() {
            let _ = write!(
                prompt,
                "\n\nThese servers are unavailable, and so are their tools: {}.",
                unavailable.join(", ")
            );
        }
        prompt.trim_start().into()
    }

    fn tool_list(&self, catalog: &Catalog) -> String {
        let profile = self.model.as_ref().map(crate::llm::Model::profile).unwrap_or_default();
        let is_usable = |entry: &&crate::mcp::catalog::Entry| !profile.withheld_tools.contains(&entry.name);
        let lines: Vec<String> = if self.toolbox.is_searching {
            let summary = catalog.tools.chunk_by(|a, b| a.server.name() == b.server.name()).map(|tools| {
                let examples: Vec<&str> = tools.iter().take(3).map(|entry| &*entry.name).collect();
                format!(
                    "- {}: {}, such as {}",
                    tools[0].server.name(),
                    count(tools.len(), "tool"),
                    examples.join(", ")
                )
            });
            let summary = summary.collect::<Vec<_>>().join("\n");
            vec![shorten(&summary, 8_000).into(), "Use find_tools to find the one you need.".into()]
        } else {
            let line = |entry: &crate::mcp::catalog::Entry| {
                let summary = first_line(entry.tool.description());
                format!(
                    "- {}: {}",
                    entry.name,
                    shorten(summary.split_inclusive(". ").next().unwrap_or_default().trim(), 120)
                )
            };
            catalog.tools.iter().filter(is_usable).map(line).collect()
        };
        if lines.is_empty() { "(none)".into() } else { lines.join("\n") }
    }

    /// Reads the servers' `context` resources, once for a conversation.
    pub(super) async fn read_context(&mut self) {
        let mut servers = self.hub.servers();
        servers.retain(|server| {
            matches!(server.state(), crate::mcp::State::Ready) && !server.spec.definition.context.is_empty()
        });
        if self.conversation.history().context.is_some() || servers.is_empty() {
            return;
        }
        let wanted = servers
            .iter()
            .flat_map(|server| server.spec.definition.context.iter().map(move |uri| (server, uri)));
        let reads = wanted.map(async |(server, uri)| match server.read(uri).await {
            Ok(result) => {
                let text = text_of(&self.shelf().resource(&result));
                if text.len() > MAX_CONTEXT {
                    self.reporter
                        .warn(format!("Only the first 48 KB of the context {uri} are given to the model."));
                }
                let about = format!("The resource {uri} from the MCP server \"{}\", as data", server.name());
                quoted(&about, "resource", &shorten(&text, MAX_CONTEXT))
            }
            Err(failure) => {
                self.reporter
                    .warn(format!("Server {}: cannot read the context {uri}: {failure}", server.name()));
                String::new()
            }
        });
        let text = join_all(reads).await.concat();
        self.conversation.append(Record::Context { text });
    }
}

/// Marks foreign text as such, in a tag that it cannot close.
pub(super) fn quoted(about: &str, tag: &str, text: &str) -> String {
    format!("\n\n{about}:\n<{tag}>\n{}\n</{tag}>", text.replace(&format!("</{tag}"), &format!("<\\/{tag}")))
}
