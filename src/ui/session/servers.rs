//! Starting, trusting, awaiting and inspecting servers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use tokio::time::sleep;

use super::Session;
use crate::config::server::ServerSpec;
use crate::config::trust::Consent;
use crate::foreign;
use crate::mcp::{Server, State};
use crate::text::suggestion;
use crate::ui::screen::{BOLD, PLAIN, Screen, Stream};

/// A shorter wait is not worth a word.
const NOTICEABLE: Duration = Duration::from_millis(300);

/// Escaped rather than cleaned, and a line each, so that an entry can neither hide nor fake anything.
pub fn describe(screen: &mut Screen, stream: Stream, consents: &[Consent]) {
    for (index, line) in consents.iter().flat_map(|consent| consent.description.iter().enumerate()) {
        let line = foreign::escape(line).replace('\n', "\\n");
        screen.queue(stream, [format!("{}{line}", if index == 0 { "  " } else { "      " })]);
    }
    screen.paint(Vec::new());
}

impl Session {
    /// Asks for those of `consents` that are not yet given. Returns the ones that the user refused.
    pub(super) async fn obtain<'a>(
        &mut self,
        consents: impl IntoIterator<Item = &'a Consent>,
    ) -> Result<Vec<Consent>> {
        let settings = self.settings();
        let missing = settings.untrusted(consents)?;
        if missing.is_empty() {
            return Ok(missing);
        }
        self.console.catch_up();
        let is_attended = self.console.reporter.attended;
        self.console.screen.show(
            Stream::Err,
            if is_attended { BOLD } else { PLAIN },
            "",
            "This folder's files ask for this:",
        );
        describe(&mut self.console.screen, Stream::Err, &missing);
        if !is_attended {
            bail!("this folder is not trusted. If you trust the above, run `hobnob trust` here.");
        }
        if !self.console.confirm("Do you trust them?").await? {
            return Ok(missing);
        }
        settings.trust(&missing)?;
        Ok(Vec::new())
    }

    pub(super) async fn require(&mut self, consent: Option<&Consent>) -> Result<()> {
        if !self.obtain(consent).await?.is_empty() {
            bail!("that is not trusted. `hobnob trust` accepts it.");
        }
        Ok(())
    }

    pub async fn start_servers(&mut self) -> Result<()> {
        let mut specs = self.agent.settings.servers()?;
        let would_start = |spec: &&ServerSpec| !spec.definition.disabled && spec.launch.is_ok();
        let refused =
            self.obtain(specs.iter().filter(would_start).filter_map(|spec| spec.consent.as_ref())).await?;
        for spec in specs
            .iter_mut()
            .filter(|spec| spec.consent.as_ref().is_some_and(|consent| refused.contains(consent)))
        {
            spec.launch = Err("it is not trusted. `hobnob trust` accepts it.".into());
        }
        self.agent.hub.apply(specs);
        Ok(())
    }

    /// At a terminal, Enter skips the wait. A server that was skipped joins in when it is ready.
    pub async fn wait_for_servers(&mut self) -> Result<()> {
        let Self { console, agent, skipped, typed_ahead, .. } = self;
        let (reporter, terminal) = (console.reporter.clone(), console.screen.terminal.clone());
        let is_starting = |server: &Arc<Server>| matches!(server.state(), State::Starting);
        skipped.retain(is_starting);
        let mut awaited = agent.hub.servers();
        awaited
            .retain(|server| is_starting(server) && !skipped.iter().any(|other| Arc::ptr_eq(other, server)));
        let starting = || awaited.iter().filter(|server| is_starting(server));
        let waiting_for = || {
            format!("Waiting for {}", starting().map(|server| server.name()).collect::<Vec<_>>().join(", "))
        };

        let narrate = async {
            sleep(NOTICEABLE).await;
            reporter.notice(format!(
                "{} to start.{}",
                waiting_for(),
                if reporter.attended { " Enter skips the wait." } else { "" }
            ));
            loop {
                let latest = starting().find_map(|server| server.wire.stderr.last(1).pop());
                reporter.status(waiting_for() + &latest.map(|line| format!(": {line}")).unwrap_or_default());
                sleep(Duration::from_millis(100)).await;
            }
        };
        let skip = async {
            sleep(NOTICEABLE).await;
            loop {
                match terminal.as_ref()?.read_line().await? {
                    line if line.is_empty() => return Some(()),
                    line => typed_ahead.push_back(line),
                }
            }
        };
        let wait = async {
            tokio::select! {
                biased;
                _ = join_all(awaited.iter().map(|server| server.started())) => {}
                Some(()) = skip => skipped.extend(starting().cloned()),
                () = narrate => {}
            }
            agent.hub.refresh().await;
            Ok(())
        };
        console.drive(wait).await
    }

    /// Reads `.env` and the config again. Where either is now wrong, everything stays as it was.
    pub(super) async fn reload(&mut self, name: Option<&str>) -> Result<()> {
        self.reload_settings()?;
        let before = name.and_then(|name| self.agent.hub.server(name).ok());
        self.start_servers().await?;
        if let Some(name) = name {
            let server = self.agent.hub.server(name)?;
            if before.is_some_and(|before| Arc::ptr_eq(&before, &server)) {
                self.switch_server(name, true).await?;
                return Ok(());
            }
        }
        self.wait_for_servers().await?;
        self.list(super::List::Servers).await
    }

    pub(super) fn reload_settings(&mut self) -> Result<()> {
        self.agent.settings = self.agent.settings.reload()?.into();
        Ok(())
    }

    pub(super) async fn switch_server(&mut self, name: &str, is_on: bool) -> Result<()> {
        let server = self.agent.hub.server(name)?;
        if is_on {
            self.require(server.spec.consent.as_ref()).await?;
            server.restart();
            self.wait_for_servers().await?;
        } else {
            server.stop();
        }
        let mut rows = crate::ui::lists::servers(&self.agent.hub);
        rows.retain(|row| row.name == name);
        crate::ui::lists::print(&mut self.console.screen, rows, "servers", false);
        Ok(())
    }

    pub(super) async fn logs(&mut self, name: &str, frames: bool) -> Result<()> {
        let server = self.agent.hub.server(name)?;
        if !self.is_at_prompt {
            self.wait_for_servers().await?;
        }
        let lines = if frames { server.wire.frames.last(usize::MAX) } else { server.wire.stderr.last(200) };
        if lines.is_empty() {
            self.console
                .screen
                .hint(&format!("{name} has printed nothing. `/logs {name} --frames` shows its messages."));
        } else {
            let text = self.agent.settings.secrets.mask(&lines.join("\n")).into_owned();
            self.console.screen.print(&if frames { foreign::escape(&text) } else { text });
        }
        Ok(())
    }

    /// By its name in the config, or by URL.
    fn remote_server(&self, name: &str) -> Result<Arc<Server>> {
        let mut specs = self.agent.settings.servers()?;
        let hint = suggestion(name, specs.iter().map(|spec| &spec.name));
        specs.retain(|spec| spec.name == name);
        let by_url = || crate::http::parse_url(name).ok().map(|url| ServerSpec::at(url, Default::default()));
        Ok(self.agent.hub.detached(
            specs.pop().or_else(by_url).with_context(|| format!("there is no server named {name}.{hint}"))?,
        ))
    }

    pub async fn login(&mut self, name: &str) -> Result<()> {
        let server = self.remote_server(name)?;
        self.require(server.spec.consent.as_ref()).await?;
        self.console.drive(server.login()).await?;
        server.close().await;
        self.console.screen.say(&format!("Logged in to {name}."));
        self.agent.hub.server(name).iter().for_each(Server::start);
        Ok(())
    }

    pub async fn logout(&mut self, name: &str) -> Result<()> {
        let had_login = self.remote_server(name)?.logout().await?;
        self.console.screen.say(&if had_login {
            format!("Logged out of {name}.")
        } else {
            format!("There was no login to {name}.")
        });
        Ok(())
    }
}
