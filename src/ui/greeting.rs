//! The line that a chat opens with.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use tokio::time::timeout;

use super::input::input_history;
use crate::config::{ServerSource, ServerSpec};
use crate::host::Chat;
use crate::text::count;

/// Long enough for the bundled servers, and too short to be noticed. No other server is waited for.
const WAIT_FOR_BUNDLED: Duration = Duration::from_millis(25);

/// Says the version, the model, the servers and the files in use. Slow servers' tools are counted later.
pub async fn greet(chat: &mut Chat) -> Result<()> {
    let enabled = chat.enabled_servers();
    let are_quick = enabled.iter().all(ServerSpec::is_bundled);
    let patience = WAIT_FOR_BUNDLED * u32::from(are_quick);
    let is_settled = timeout(patience, chat.host.settle_unknown()).await.is_ok();
    let config = chat.config();
    let mut servers = count(enabled.len(), "server");
    if let ServerSource::ConfigFile = config.options.servers {
        let files = config.server_files()?;
        servers += &match &*files.iter().map(|(path, _)| path.display()).join(" and ") {
            "" => " (shipped)".into(),
            files => format!(" from {files}"),
        };
    }
    let model = chat.model_label().unwrap_or("no model").into();
    let version = format!("hobnob {}", env!("CARGO_PKG_VERSION"));
    let mut facts = vec![version, model, servers];
    facts.extend(is_settled.then(|| count(chat.tool_count(), "tool")));
    let prompt = config.prompt_files();
    let template = prompt.template.as_ref().map(|(path, _)| path);
    let template = chat.agent_file().or(template.map(PathBuf::as_path));
    let files = template
        .into_iter()
        .chain(prompt.rules.iter().map(|(path, _)| path.as_path()));
    let files = files.chain(config.variables.files());
    facts.extend(files.map(|path| path.display().to_string()));
    facts.push("/help".into());
    chat.host.reporter.notice(facts.join(" · "));
    let has_files = enabled.iter().any(|spec| spec.name == "files");
    if !has_files
        && !input_history::exists(&config)
        && matches!(config.options.servers, ServerSource::ConfigFile)
    {
        chat.host.reporter.notice("/add files lets the model read and edit this folder, and /add shell lets it run commands.");
    }
    if !is_settled {
        chat.count_tools_when_ready();
    }
    Ok(())
}
