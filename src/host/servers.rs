//! The servers of one run: starting them with the user's consent, waiting for them, and restarting them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::future::join_all;
use itertools::{Itertools, chain};
use tokio::time::sleep;

use super::consent::untrusted;
use super::{Host, Snapshot};
use crate::config::{Consent, ServerSpec};
use crate::mcp::{Catalog, Server, ServerState};
use crate::net;
use crate::protocol::{Hint, Question, Reporter};
use crate::text::suggestion;

/// A shorter wait is not worth a word.
const NOTICEABLE: Duration = Duration::from_millis(300);
const STATUS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ServerLog {
    Stderr,
    Frames,
}

impl Host {
    /// Starts the configured servers in the background. One that is running as configured keeps running.
    pub async fn start(&self) -> Result<()> {
        self.start_without(&[]).await
    }

    /// As [`Self::start`], with no question about what the user has just `declined`.
    pub(super) async fn start_without(&self, declined: &[Consent]) -> Result<()> {
        let config = self.config();
        let mut specs = config.servers()?;
        let wanted = config.trust().missing(consents_to_start(&specs))?;
        let missing = if wanted.iter().all(|consent| declined.contains(consent)) {
            wanted.clone()
        } else {
            self.ask_consent(&wanted).await?
        };
        let is_missing = |consent: &Consent| missing.contains(consent);
        let lacks_consent = |spec: &ServerSpec| spec.consents.iter().any(is_missing);
        // The user's own server costs only itself. The folder's own entries stop the run.
        let stops_run = |spec: &ServerSpec| spec.is_folders && lacks_consent(spec);
        if !self.reporter.is_attended() && specs.iter().any(stops_run) {
            return Err(untrusted(&missing));
        }
        if missing.len() < wanted.len() {
            // Trusting the folder changes where the user's other servers start too.
            specs = config.servers()?;
        }
        let for_folder = Consent::for_folder(&config.folders.working);
        for spec in specs.iter_mut().filter(|spec| lacks_consent(spec)) {
            let cause = if spec.is_folders {
                "it is"
            } else if spec.consents.contains(&for_folder) {
                "it needs this folder, which is"
            } else {
                "it takes a value from this folder's files, which is"
            };
            spec.launch = Err(Hint::Trust.after(format!("{cause} not trusted.")));
        }
        let moved = specs.iter().filter(|spec| spec.starts_privately());
        let moved = moved.map(|spec| &spec.name).join(", ");
        if !moved.is_empty() {
            let cause = format!(
                "These start in a private folder, where a relative path does not find your files: {moved}."
            );
            self.reporter.warn(Hint::Trust.after(cause));
        }
        self.hub.apply(specs);
        if self.hub.has_unknown() {
            // Their processes start now, and so load while we do other work, such as reading the system's certificates.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Waits for the servers, and then brings each up to date: a login is offered, and a failure is reported.
    pub async fn wait(&self) {
        self.settle().await;
        Box::pin(self.hub.refresh()).await;
    }

    /// As [`Self::wait`], but not for a server whose offer is remembered.
    pub(super) async fn wait_for_unknown(&self) {
        self.settle_unknown().await;
        Box::pin(self.hub.refresh()).await;
    }

    /// Waits for the server that `find` gives. Another's trouble is brought up only if there is none.
    pub(super) async fn wait_for(
        &self,
        find: impl Fn(&Catalog) -> Option<Arc<Server>>,
    ) -> Arc<Catalog> {
        self.settle_unknown().await;
        if let Some(needed) = find(&self.hub.catalog()) {
            self.settle_those(|server| Arc::ptr_eq(server, &needed))
                .await;
        }
        for server in self.hub.servers() {
            if server.problem().is_none() {
                Box::pin(server.refresh()).await;
            }
        }
        if find(&self.hub.catalog()).is_none_or(|server| server.is_remembered()) {
            self.wait().await;
        }
        self.hub.catalog()
    }

    /// Waits until each server is ready or has failed. A user may skip the wait, and a server that was
    /// skipped joins in when it is ready.
    pub async fn settle(&self) {
        self.settle_those(|_| true).await;
    }

    /// As [`Self::settle`], but not for a server whose offer is remembered.
    pub async fn settle_unknown(&self) {
        self.settle_those(|server| !server.is_remembered()).await;
    }

    async fn settle_those(&self, is_needed: impl Fn(&Arc<Server>) -> bool) {
        self.restart_if_code_changed();
        let mut awaited = self.hub.servers();
        for server in &awaited {
            server.retry_stale_lists();
        }
        let mut skipped = self.skipped.take();
        skipped.retain(|server| server.is_starting());
        let is_skipped = |server| skipped.iter().any(|other| Arc::ptr_eq(other, server));
        awaited = awaited
            .iter()
            .filter(|server| server.is_starting() && is_needed(server) && !is_skipped(server))
            .cloned()
            .collect();
        self.skipped.replace(skipped);
        let reporter = &self.reporter;
        let skip = async {
            sleep(NOTICEABLE).await;
            reporter.ask(|reply| Question::Skip { reply }).await
        };
        tokio::select! {
            biased;
            _ = join_all(awaited.iter().map(|server| server.started())) => {}
            Some(()) = skip => self.skipped.borrow_mut().extend(awaited.iter().cloned()),
            () = narrate_wait(&awaited, reporter) => {}
        }
    }

    fn restart_if_code_changed(&self) {
        let code = Snapshot::of(&self.config().options.watched);
        if self.code.replace(code) == *self.code.borrow() {
            return;
        }
        self.config.count_reload();
        for server in self.hub.servers() {
            if server.spec.is_stdio() && !matches!(server.state(), ServerState::Off) {
                self.reporter.notice(format!(
                    "Restarting {}, because a watched file has changed.",
                    server.name()
                ));
                server.restart();
            }
        }
    }

    /// Reads `.env` and the config again. Where either is now wrong, everything stays as it was.
    /// The server `restarted` starts afresh even if its entry is unchanged.
    pub async fn reload(&self, restarted: Option<&str>) -> Result<()> {
        let earlier_config = self.config();
        self.config.count_reload();
        self.reread_variables();
        let before = restarted.and_then(|name| self.hub.server(name).ok());
        if let Err(error) = self.start().await {
            self.config.set(earlier_config);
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
    pub async fn turn_on(&self, name: &str) -> Result<()> {
        let server = self.hub.server(name)?;
        self.require_consent(&server.spec.consents).await?;
        if server.spec.launch.is_err() {
            // It may have been refused for want of the consent that has just been given.
            self.start().await?;
        }
        self.config.count_reload();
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
        self.require_consent(&server.spec.consents).await?;
        Box::pin(server.login()).await?;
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
        let near = suggestion(name, specs.iter().map(|spec| &spec.name));
        let spec = match (
            specs.into_iter().find(|spec| spec.name == name),
            net::parse_url(name),
        ) {
            (Some(spec), _) => spec,
            (None, Ok(url)) => ServerSpec::at(url, Default::default()),
            (None, Err(_)) => bail!("there is no server named {name}.{near}"),
        };
        Ok(self.hub.detached(spec))
    }

    /// The end of what a server has logged.
    pub fn log_of(&self, name: &str, log: ServerLog) -> Result<Vec<String>> {
        const STDERR_LINES: usize = 200;
        let wire = &self.hub.server(name)?.wire;
        Ok(match log {
            ServerLog::Stderr => wire.stderr.last(STDERR_LINES),
            ServerLog::Frames => wire.frames.last(usize::MAX),
        })
    }

    /// Says which skills, agents, rules and prompts are not used, and why.
    pub fn report_unused_files(&self) {
        let config = self.config();
        for warning in chain(&config.local_skills().warnings, &config.agents().warnings) {
            self.reporter.warn(warning.clone());
        }
        let files = config.files_awaiting_trust();
        if !files.is_empty() {
            self.reporter.warn(Hint::Trust.after(format!(
                "These are not used until you trust the folder: {}.",
                files.join(", ")
            )));
        }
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
    let names = || starting().map(|server| server.name()).join(", ");
    sleep(NOTICEABLE).await;
    let way_out = if reporter.is_attended() {
        " Enter skips the wait."
    } else {
        ""
    };
    reporter.notice(format!("Waiting for {} to start.{way_out}", names()));
    loop {
        let line = starting().find_map(|server| server.wire.stderr.last(1).pop());
        reporter.detailed_status(format!("Waiting for {}", names()), line.unwrap_or_default());
        sleep(STATUS_INTERVAL).await;
    }
}
