//! Asking a server what a call would do, before anybody decides on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;

use super::{CallError, Effect, Executor};
use crate::config::{Launch, Ruling, ToolNames};
use crate::mcp::inspection::{Caution, INSPECT, Inspection, Withheld};
use crate::mcp::{CatalogTool, Failure, RequestScope, Server};
use crate::protocol::ToolCall;

impl Executor {
    /// An empty one where the server has no such thing for the tool.
    pub(super) async fn inspect(
        &self,
        call: &ToolCall,
        effect: &Effect,
    ) -> Result<Inspection, CallError> {
        let is_inspected = |tool: &&CatalogTool| {
            let inspectable = tool.server.inspectable();
            inspectable.is_some_and(|all| all.tools.contains(&tool.definition.name))
        };
        let Some(tool) = effect.tool().filter(is_inspected) else {
            return Ok(Inspection::default());
        };
        let params = json!({"name": tool.definition.name, "arguments": call.arguments});
        let scope = Arc::new(RequestScope::new(&call.id, &call.name, &self.reporter));
        let not_sent =
            |cause: String| CallError::failed(&tool.server, Failure::NotSent(cause.into()));
        let answer = Box::pin(tool.server.request(INSPECT, &params, &scope)).await;
        let answer = answer.map_err(|failure| not_sent(failure.to_string()))?;
        let mut inspection: Inspection =
            serde_json::from_str(answer.text()).map_err(|error| not_sent(error.to_string()))?;
        if let (None, Some(file)) = (inspection.caution, &inspection.file) {
            inspection.caution = self.own_caution(file, effect);
        }
        Ok(inspection)
    }

    /// None for a server that has no use for it.
    pub(super) fn withheld_from(&self, server: &Server) -> Option<Withheld> {
        server.inspectable()?;
        let reader = self.tools.catalog.tool_of(server.name(), "read_file");
        let reader = reader.map_or(
            ToolNames::of_server(server.name(), "read_file"),
            CatalogTool::names,
        );
        let mut denials = self.tools.options.policy.rules();
        denials.retain(|rule| rule.ruling == Ruling::Deny && rule.pattern.may_deny(reader));
        let conditions = denials.iter().flat_map(|rule| &rule.pattern.conditions);
        let paths = conditions.filter(|condition| condition.name == "path");
        let working = &self.tools.config.folders.working;
        let mut key_files = self.tools.config.key_files();
        key_files.retain(|path| path.to_str().is_some());
        Some(Withheld {
            key_files,
            denied_paths: paths.map(|condition| condition.glob().into()).collect(),
            users_folder: working.to_str().map(PathBuf::from),
        })
    }

    /// The server goes by a file's name. Only we know the files that this run takes its keys and its orders from.
    fn own_caution(&self, file: &Path, effect: &Effect) -> Option<Caution> {
        let config = &self.tools.config;
        let is_it = |other: &Path| same_file::is_same_file(file, other).unwrap_or(false);
        let has_keys = config.key_files().iter().any(|path| is_it(path));
        if effect.is_read_only() {
            return has_keys.then_some(Caution::ReadsKeys);
        }
        let rules = config.system_template().map(|template| template.rules);
        let mut orders = Vec::from_iter(rules.into_iter().flatten().map(|(path, _)| path));
        orders.extend(config.prompt_files().template.map(|(path, _)| path));
        for server in self.tools.catalog.servers() {
            if let Ok(Launch::Stdio(program)) = &server.spec.launch {
                orders.extend(program.named_files());
            }
        }
        (has_keys || orders.iter().any(|path| is_it(path))).then_some(Caution::Steers)
    }
}
