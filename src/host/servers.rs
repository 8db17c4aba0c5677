//! The servers of one run: starting them with the user's consent, waiting for them, and calling them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use serde_json::{Map, Value};
use tokio::time::sleep;

use super::environment::untrusted;
use super::output::OutputWatch;
use super::{Environment, Snapshot};
use crate::config::{Config, Consent, Pattern, Saving, ServerSpec, ToolNames};
use crate::conversation::Conversation;
use crate::json::prepare_first_check;
use crate::mcp::{Catalog, CatalogTool, FileStore, Hub, Server, ServerState};
use crate::net;
use crate::protocol::{Hint, Problem, Question, Reporter};
use crate::session::Setup;
use crate::text::{count, suggestion};
use crate::tools::{
    Caller, Effect, Executor, Gate, Outcome, Permission, READ_RESOURCE, SAMPLING, Toolset, builtin,
};

/// A shorter wait is not worth a word.
const NOTICEABLE: Duration = Duration::from_millis(300);
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

/// The servers, with all that can be done with them and no model.
pub struct Servers {
    environment: Environment,
    hub: Hub,
    /// The servers that the user has chosen not to wait for.
    skipped: Vec<Arc<Server>>,
    has_checked_patterns: bool,
    owes_tool_count: bool,
    /// The watched files as the running servers saw them.
    code: Snapshot,
}

impl Servers {
    /// None is started yet.
    pub fn new(environment: Environment) -> Self {
        let reporter = environment.reporter.clone();
        let hub = Hub::new(
            &environment.config(),
            reporter,
            environment.supervisor.clone(),
            builtin::NAMES,
        );
        Self {
            code: Snapshot::of(&environment.config().options.watched),
            environment,
            hub,
            skipped: Vec::new(),
            has_checked_patterns: false,
            owes_tool_count: false,
        }
    }

    pub fn config(&self) -> Arc<Config> {
        self.environment.config()
    }

    pub fn reporter(&self) -> &Reporter {
        &self.environment.reporter
    }

    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// What the agent needs for one operation.
    pub(super) fn setup<'a>(&'a self, config: &'a Config) -> Setup<'a> {
        Setup {
            config,
            hub: &self.hub,
            reporter: self.reporter(),
            stop_at: None,
        }
    }

    /// Starts the configured servers in the background. One that is running as configured keeps running.
    pub async fn start(&mut self) -> Result<()> {
        self.start_without(&[]).await
    }

    /// As [`Self::start`], with no question about what the user has just `declined`.
    pub(super) async fn start_without(&mut self, declined: &[Consent]) -> Result<()> {
        let config = self.config();
        let mut specs = config.servers()?;
        let wanted = config.trust().missing(consents_to_start(&specs))?;
        let missing = if wanted.iter().all(|consent| declined.contains(consent)) {
            wanted.clone()
        } else {
            self.environment.ask_consent(&wanted).await?
        };
        let lacks_consent = |spec: &ServerSpec| {
            spec.consents
                .iter()
                .any(|consent| missing.contains(consent))
        };
        // The user's own server costs only itself. The folder's own entries stop the run.
        if !self.reporter().is_attended()
            && specs
                .iter()
                .any(|spec| spec.is_folders && lacks_consent(spec))
        {
            return Err(untrusted(&missing));
        }
        if missing.len() < wanted.len() {
            // Trusting the folder changes where the user's other servers start too.
            specs = config.servers()?;
        }
        for spec in specs.iter_mut().filter(|spec| lacks_consent(spec)) {
            let cause = if spec.is_folders {
                "it is"
            } else if spec
                .consents
                .contains(&Consent::for_folder(&config.folders.working))
            {
                "it needs this folder, which is"
            } else {
                "it takes a value from this folder's files, which is"
            };
            spec.launch = Err(Hint::Trust.after(format!("{cause} not trusted.")));
        }
        let moved = specs.iter().filter(|spec| spec.starts_privately());
        let moved: Vec<&str> = moved.map(|spec| spec.name.as_str()).collect();
        if !moved.is_empty() {
            self.reporter().warn(Hint::Trust.after(format!("These start in a private folder, where a relative path does not find your files: {}.", moved.join(", "))));
        }
        self.hub.apply(specs);
        // Their processes start now, and so load while we do other work, such as reading the system's certificates.
        tokio::task::yield_now().await;
        prepare_first_check();
        Ok(())
    }

    /// Waits for the servers, and then brings each up to date: a login is offered, and a failure is reported.
    pub async fn wait(&mut self) {
        self.settle().await;
        let catalog = self.hub.refresh().await;
        if std::mem::take(&mut self.owes_tool_count) {
            self.reporter().notice(format!(
                "The servers offer {}.",
                count(catalog.tools.len(), "tool")
            ));
        }
        if !std::mem::replace(&mut self.has_checked_patterns, true) {
            self.warn_of_idle_patterns();
        }
    }

    /// Has the next wait end by saying how many tools there are.
    pub fn count_tools_when_ready(&mut self) {
        self.owes_tool_count = true;
    }

    /// As [`Self::wait`], but a server's trouble is brought up only if the others lack what is needed.
    pub async fn wait_for(&mut self, has_what_is_needed: impl Fn(&Catalog) -> bool) {
        self.settle().await;
        for server in self
            .hub
            .servers()
            .iter()
            .filter(|server| server.problem().is_none())
        {
            server.refresh().await;
        }
        if !has_what_is_needed(&self.hub.catalog()) {
            self.wait().await;
        }
    }

    /// Waits until each server is ready or has failed. A user may skip the wait, and a server that was
    /// skipped joins in when it is ready.
    pub async fn settle(&mut self) {
        self.restart_if_code_changed();
        self.skipped.retain(|server| server.is_starting());
        let mut awaited = self.hub.servers();
        awaited.iter().for_each(|server| server.retry_stale_lists());
        awaited.retain(|server| {
            server.is_starting() && !self.skipped.iter().any(|other| Arc::ptr_eq(other, server))
        });
        let reporter = &self.environment.reporter;
        let skip = async {
            sleep(NOTICEABLE).await;
            reporter.ask(|reply| Question::Skip { reply }).await
        };
        tokio::select! {
            biased;
            _ = join_all(awaited.iter().map(|server| server.started())) => {}
            Some(()) = skip => self.skipped.extend(awaited.iter().cloned()),
            () = narrate_wait(&awaited, reporter) => {}
        }
    }

    fn restart_if_code_changed(&mut self) {
        let code = Snapshot::of(&self.config().options.watched);
        if std::mem::replace(&mut self.code, code) == self.code {
            return;
        }
        for server in self.hub.servers() {
            if server.spec.is_stdio() && !matches!(server.state(), ServerState::Off) {
                self.reporter().notice(format!(
                    "Restarting {}, because a watched file has changed.",
                    server.name()
                ));
                server.restart();
            }
        }
    }

    /// Begins to follow what the servers print.
    pub fn watch_output(&self) -> OutputWatch {
        OutputWatch::begin(self.hub.servers())
    }

    /// The server for a request that names none.
    pub fn only_server(&self) -> Result<Arc<Server>> {
        let mut on = self.hub.servers();
        on.retain(|server| {
            !matches!(server.state(), ServerState::Off)
                && !self.config().options.policy.denies_server(server.name())
        });
        match &on[..] {
            [only] => Ok(only.clone()),
            _ => bail!(Hint::ChooseServer.after(Problem::misuse(format!(
                "there are {}.",
                count(on.len(), "server")
            )))),
        }
    }

    /// A pattern that matches nothing is probably mistyped, and a mistyped denial denies nothing.
    fn warn_of_idle_patterns(&self) {
        let config = self.config();
        let policy = &config.options.policy;
        if policy.allow.is_empty() && policy.deny.is_empty() {
            return;
        }
        let tools = Toolset::new(self.hub.catalog(), &config, None);
        let servers = self.hub.servers();
        let readers = servers.iter().flat_map(|server| {
            [READ_RESOURCE, SAMPLING].map(|name| ToolNames {
                server: Some(server.name()),
                ..ToolNames::of_host(name)
            })
        });
        let names: Vec<ToolNames> = tools.names().chain(readers).collect();
        let warn = |option: &str, pattern: &Pattern, hint: String| {
            self.reporter()
                .warn(format!("{option} {} matches no tool.{hint}", pattern.text));
        };
        let near =
            |pattern: &Pattern| suggestion(&pattern.text, names.iter().map(|name| name.offered));
        for pattern in policy
            .allow
            .iter()
            .filter(|pattern| !names.iter().any(|name| pattern.allows(*name)))
        {
            let is_server = servers.iter().any(|server| server.name() == pattern.text);
            let hint = if is_server {
                format!(" '{}:*' allows all of that server's.", pattern.text)
            } else {
                near(pattern)
            };
            warn("--allow", pattern, hint);
        }
        for pattern in policy
            .deny
            .iter()
            .filter(|pattern| !names.iter().any(|name| pattern.denies(*name)))
        {
            warn("--deny", pattern, near(pattern));
        }
    }

    /// Reads `.env` and the config again. Where either is now wrong, everything stays as it was.
    /// The server `restarted` starts afresh even if its entry is unchanged.
    pub async fn reload(&mut self, restarted: Option<&str>) -> Result<()> {
        let earlier_config = self.config();
        self.environment.reload();
        let before = restarted.and_then(|name| self.hub.server(name).ok());
        if let Err(error) = self.start().await {
            self.environment.set_config(earlier_config);
            return Err(error);
        }
        if let Some(name) = restarted {
            let server = self.hub.server(name)?;
            if before.is_some_and(|before| Arc::ptr_eq(&before, &server)) {
                return self.turn_on(name).await;
            }
        }
        self.wait().await;
        Ok(())
    }

    /// Starts a server, or starts it again.
    pub async fn turn_on(&mut self, name: &str) -> Result<()> {
        let server = self.hub.server(name)?;
        self.environment
            .require_consent(&server.spec.consents)
            .await?;
        if server.spec.launch.is_err() {
            // It may have been refused for want of the consent that has just been given.
            self.start().await?;
        }
        self.hub.server(name)?.restart();
        self.wait().await;
        Ok(())
    }

    pub fn turn_off(&self, name: &str) -> Result<()> {
        self.hub.server(name)?.stop();
        Ok(())
    }

    /// Logs in to a remote server, which is named as in the config or by its URL.
    pub async fn login(&self, name: &str) -> Result<()> {
        let server = self.remote_server(name)?;
        self.environment
            .require_consent(&server.spec.consents)
            .await?;
        server.login().await?;
        server.close().await;
        if let Ok(running) = self.hub.server(name) {
            running.start();
        }
        Ok(())
    }

    /// Returns whether there was a login to forget.
    pub async fn logout(&self, name: &str) -> Result<bool> {
        self.remote_server(name)?.logout().await
    }

    fn remote_server(&self, name: &str) -> Result<Arc<Server>> {
        let specs = self.config().servers()?;
        let hint = suggestion(name, specs.iter().map(|spec| &spec.name));
        let by_url = || {
            net::parse_url(name)
                .ok()
                .map(|url| ServerSpec::at(url, Default::default()))
        };
        let spec = specs
            .into_iter()
            .find(|spec| spec.name == name)
            .or_else(by_url);
        Ok(self
            .hub
            .detached(spec.with_context(|| format!("there is no server named {name}.{hint}"))?))
    }

    /// What would hold for a model's call of this tool in a new conversation.
    pub fn permission(&self, tool: &CatalogTool) -> Permission {
        let gate = Gate {
            config: &self.config(),
            reporter: self.reporter(),
            caller: Caller::Model,
        };
        let conversation = Conversation::unlogged(gate.config, gate.reporter);
        gate.permission(&tool.name, &Effect::CallsTool(tool.clone()), &conversation)
    }

    /// Reads a resource for the user, from the one server that `--server` names, or from the one that has it.
    pub async fn read(&self, uri: &str, conversation: &mut Conversation) -> Outcome {
        let server = match &self.config().options.only_servers[..] {
            [only] => Some(("server".to_owned(), only.as_str().into())),
            _ => None,
        };
        let arguments = [("uri".to_owned(), uri.into())]
            .into_iter()
            .chain(server)
            .collect();
        self.execute(Caller::User, READ_RESOURCE, arguments, conversation)
            .await
    }

    /// Says which skills, rules and prompts are not used, and why.
    pub fn report_unused_files(&self) {
        let config = self.config();
        for warning in &config.local_skills().warnings {
            self.reporter().warn(warning.clone());
        }
        let files = config.files_awaiting_trust();
        if !files.is_empty() {
            self.reporter().warn(Hint::Trust.after(format!(
                "These are not used until you trust the folder: {}.",
                files.join(", ")
            )));
        }
    }

    /// Makes one call through the executor.
    pub async fn execute(
        &self,
        caller: Caller,
        name: &str,
        arguments: Map<String, Value>,
        conversation: &mut Conversation,
    ) -> Outcome {
        let config = self.config();
        let tools = Toolset::of_servers(self.hub.catalog(), &config);
        let executor = Executor {
            gate: Gate {
                config: &config,
                reporter: self.reporter(),
                caller,
            },
            tools: &tools,
        };
        executor.run_one(name, arguments, conversation).await
    }

    /// Where the binary content of results goes that belong to no conversation.
    pub fn file_store(&self) -> FileStore {
        let config = self.config();
        FileStore((config.options.saving == Saving::On).then(|| config.folders.cache.join("files")))
    }

    /// Ends the sessions at remote servers. Children are ended by the watcher.
    pub async fn close(&self) {
        self.hub.close().await;
    }
}

/// What the servers that would start need.
pub(super) fn consents_to_start(specs: &[ServerSpec]) -> impl Iterator<Item = &Consent> {
    let starting = specs
        .iter()
        .filter(|spec| !spec.definition.disabled && spec.launch.is_ok());
    starting.flat_map(|spec| &spec.consents)
}

/// Says who is being waited for, with the latest line of their stderr. It never ends.
async fn narrate_wait(awaited: &[Arc<Server>], reporter: &Reporter) {
    let starting = || awaited.iter().filter(|server| server.is_starting());
    let waiting_for = || {
        format!(
            "Waiting for {}",
            starting()
                .map(|server| server.name())
                .collect::<Vec<_>>()
                .join(", ")
        )
    };
    sleep(NOTICEABLE).await;
    let way_out = if reporter.is_attended() {
        " Enter skips the wait."
    } else {
        ""
    };
    reporter.notice(format!("{} to start.{way_out}", waiting_for()));
    loop {
        match starting().find_map(|server| server.wire.stderr.last(1).pop()) {
            Some(line) => reporter.detailed_status(waiting_for(), line),
            None => reporter.status(waiting_for()),
        }
        sleep(STATUS_INTERVAL).await;
    }
}
