//! Running the core's work while showing its events, asking its questions and listening for Ctrl-C.

use std::ffi::OsStr;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::ask::Asker;
use super::screen::{self, Screen, Stream};
use super::view::View;
use crate::config::Settings;
use crate::event::{Event, Reporter, Update};
use crate::platform::{self, Interrupts};

/// Deltas that arrive within this are painted together.
const FRAME: Duration = Duration::from_millis(16);
const SPINNER_STEP: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Interrupted;

impl std::fmt::Display for Interrupted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cancelled")
    }
}

impl std::error::Error for Interrupted {}

pub struct Console {
    pub screen: Screen,
    pub reporter: Reporter,
    pub interrupts: Interrupts,
    view: View,
    updates: UnboundedReceiver<Update>,
    has_desktop: bool,
}

impl Console {
    /// Must come before the editor's first read, which saves the signal handler that it finds and puts it back.
    pub fn new(settings: &Settings, is_ask: bool) -> Result<Self> {
        let mut screen = Screen::new(&settings.variables);
        screen.secrets = settings.secrets.clone();
        let (terminal, is_rich) = (screen.terminal.clone(), screen.is_rich(Stream::Err));
        let release = move || screen::release(terminal.as_deref(), is_rich);
        let (termination, on_panic, report_panic) =
            (platform::termination()?, release.clone(), std::panic::take_hook());
        tokio::spawn(async move {
            let status = termination.await;
            release();
            std::process::exit(status);
        });
        std::panic::set_hook(Box::new(move |panic| {
            on_panic();
            report_panic(panic);
        }));

        let (reporter, updates) = Reporter::channel(screen.terminal.is_some());
        Ok(Self {
            view: View::new(&settings.options, is_ask, &screen),
            interrupts: Interrupts::listen()?,
            has_desktop: platform::has_desktop(|name| settings.variables.real(name).is_some()),
            screen,
            reporter,
            updates,
        })
    }

    /// Ctrl-C drops `work`, and gives the error [`Interrupted`].
    pub async fn drive<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        // With stdout in a pipe, the terminal's modes may belong to a pager.
        let terminal = self.screen.terminal.clone().filter(|_| self.screen.is_rich(Stream::Out));
        terminal.iter().for_each(|terminal| terminal.mute_echo());
        let mut work = pin!(work);
        let (mut painted, mut is_stale) = (Instant::now(), false);
        let outcome = loop {
            tokio::select! {
                biased;
                () = self.interrupts.next() => break Err(Interrupted.into()),
                () = sleep_until(painted + if is_stale { FRAME } else { SPINNER_STEP }) => {
                    self.view.paint(&mut self.screen);
                    (painted, is_stale) = (Instant::now(), false);
                }
                Some(update) = self.updates.recv() => match update {
                    Update::Event(event) => {
                        self.view.show(event, &mut self.screen);
                        is_stale = true;
                    }
                    Update::Question(question) => {
                        self.view.pause(&mut self.screen);
                        let Some(mut asker) = Asker::new(&mut self.screen, self.has_desktop) else { continue };
                        let ended = tokio::select! {
                            () = asker.answer(question) => None,
                            () = self.interrupts.next() => Some(Err(Interrupted.into())),
                            outcome = &mut work => Some(outcome),
                        };
                        asker.end_line();
                        terminal.iter().for_each(|terminal| terminal.mute_echo());
                        if let Some(outcome) = ended {
                            break outcome;
                        }
                    }
                },
                outcome = &mut work => break outcome,
            }
        };
        self.catch_up();
        terminal.iter().for_each(|terminal| terminal.restore());
        outcome
    }

    /// Shows the events that are waiting. A question that is still waiting has lost its occasion.
    pub fn catch_up(&mut self) {
        while let Ok(update) = self.updates.try_recv() {
            if let Update::Event(event) = update {
                self.view.show(event, &mut self.screen);
            }
        }
        self.view.finish(&mut self.screen);
    }

    /// Asks the user something of our own. `None` where there is no terminal.
    pub async fn ask<T>(&mut self, dialogue: impl AsyncFnOnce(&mut Asker) -> Option<T>) -> Result<Option<T>> {
        self.catch_up();
        let Some(mut asker) = Asker::new(&mut self.screen, self.has_desktop) else { return Ok(None) };
        let outcome = tokio::select! {
            answer = dialogue(&mut asker) => Ok(answer),
            () = self.interrupts.next() => Err(Interrupted.into()),
        };
        asker.end_line();
        outcome
    }

    pub async fn confirm(&mut self, question: &str) -> Result<bool> {
        Ok(self.ask(async |asker| asker.confirm(question).await).await? == Some(true))
    }

    /// Lends the terminal to another program, such as an editor. Ctrl-C is then that program's to handle.
    pub async fn hand_over(&mut self, words: &[impl AsRef<OsStr>]) -> Result<()> {
        self.catch_up();
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let name = program.as_ref().display();
        let mut command = tokio::process::Command::new(
            which::which(program).with_context(|| format!("cannot run {name}"))?,
        );
        let mut running = pin!(command.args(arguments).status());
        let status = loop {
            tokio::select! {
                biased;
                () = self.interrupts.next() => {}
                status = &mut running => break status.with_context(|| format!("cannot run {name}"))?,
            }
        };
        ensure!(status.success(), "{name} failed ({status})");
        Ok(())
    }

    pub fn report(&mut self, error: &anyhow::Error) {
        self.reporter.emit(Event::Error { message: format!("{error:#}") });
        self.catch_up();
        if error.is::<Interrupted>() { self.screen.hint("Cancelled.") } else { self.screen.error(error) }
    }
}
