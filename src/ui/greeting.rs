//! The line that a chat opens with.

use std::time::Duration;

use anyhow::Result;

use crate::config::ServerSource;
use crate::host::Host;
use crate::text::count;

/// Long enough for the bundled servers, and too short to be noticed. No other server is waited for.
const WAIT_FOR_BUNDLED: Duration = Duration::from_millis(25);

/// Says the version, the model, the servers and the files in use. Slow servers' tools are counted later.
pub async fn greet(host: &mut Host) -> Result<()> {
    let all = host.servers().hub().servers();
    let are_quick = all
        .iter()
        .all(|server| server.spec.is_bundled() || server.spec.definition.disabled);
    let patience = if are_quick {
        WAIT_FOR_BUNDLED
    } else {
        Duration::ZERO
    };
    let is_settled = tokio::time::timeout(patience, host.servers_mut().settle())
        .await
        .is_ok();
    let config = host.config();
    let hub = host.servers().hub();
    let enabled = hub
        .servers()
        .iter()
        .filter(|server| !server.spec.definition.disabled)
        .count();
    let mut servers = count(enabled, "server");
    if let ServerSource::ConfigFile = config.options.servers {
        let files: Vec<String> = config
            .server_files()?
            .iter()
            .map(|(path, _)| path.display().to_string())
            .collect();
        servers += &if files.is_empty() {
            " (shipped)".into()
        } else {
            format!(" from {}", files.join(" and "))
        };
    }
    let mut facts = vec![
        format!("hobnob {}", env!("CARGO_PKG_VERSION")),
        host.model()
            .map_or("no model", |model| model.label())
            .into(),
        servers,
    ];
    facts.extend(is_settled.then(|| count(hub.catalog().tools.len(), "tool")));
    let prompt = config.prompt_files();
    let prompt_files = prompt
        .template
        .iter()
        .map(|(path, _)| path)
        .chain(&prompt.rules);
    let files = prompt_files
        .map(|path| path.as_path())
        .chain(config.variables.files());
    facts.extend(files.map(|path| path.display().to_string()));
    facts.push("/help".into());
    host.servers().reporter().notice(facts.join(" · "));
    if !is_settled {
        host.servers_mut().count_tools_when_ready();
    }
    Ok(())
}
