//! Running the host's work while showing its events, asking its questions and listening for Ctrl-C.

use std::ffi::OsStr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::hints::{with_hint, worded};
use super::input::completion::Completions;
use super::input::editor::{Editor, LineKind, Typed};
use super::input::typing::{Typing, Wish};
use super::questions::{Asker, Desktop, approval, respond};
use super::screen::BOLD;
use super::view::View;
use super::{Screen, Stream, exit};
use crate::config::{Config, Form, Mode};
use crate::host::Inbox;
use crate::platform::{self, Interrupts, Terminal};
use crate::protocol::{
    Attendance, Cancelled, Event, ListLength, News, Problem, Question, Reporter, Responder, Update,
};
use crate::text::foreign;

/// Deltas that arrive within this are painted together.
const FRAME: Duration = Duration::from_millis(16);
const SPINNER_STEP: Duration = Duration::from_millis(100);
/// After work that took longer, the user may have turned to something else.
const LONG_WORK: Duration = Duration::from_secs(15);
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";

type Work<'a, T> = LocalBoxFuture<'a, Result<T>>;

/// The front end of one run.
pub struct Console {
    pub screen: Screen,
    pub reporter: Reporter,
    pub(super) editor: Editor,
    interrupts: Interrupts,
    view: View,
    /// The form in which events are written.
    events: Form,
    updates: UnboundedReceiver<Update>,
    /// Set while a wait may be skipped with Enter.
    skip: Option<Responder<()>>,
    /// Set in a chat at a terminal that can show it.
    typing: Option<Typing>,
    /// The lines that were entered during such a wait with no `typing`, which the prompt takes next.
    entered_ahead: Vec<String>,
    desktop: Desktop,
    /// Whether any answer so far has been incomplete.
    pub(super) has_fallen_short: bool,
}

impl Console {
    /// Must come before the editor's first read, which saves the signal handler that it finds and puts it back.
    pub fn new(config: &Config) -> Result<Self> {
        let screen = Screen::new(&config.variables, config.secrets.clone());
        exit::install(
            screen.terminal.clone(),
            if screen.is_rich(Stream::Err) {
                BRACKETED_PASTE_OFF
            } else {
                ""
            },
        )?;
        let attendance = if screen.terminal.is_some() {
            Attendance::Attended
        } else {
            Attendance::Unattended
        };
        let (reporter, updates) = Reporter::channel(attendance);
        let has_desktop = platform::has_desktop(|name| config.variables.real(name).is_some());
        Ok(Self {
            editor: Editor::new(config, &screen),
            interrupts: Interrupts::listen()?,
            view: View::new(&config.options, &screen),
            events: if config.options.mode == Mode::OneAnswer {
                config.options.output.form
            } else {
                Form::Text
            },
            desktop: if has_desktop {
                Desktop::Present
            } else {
                Desktop::Absent
            },
            screen,
            reporter,
            updates,
            skip: None,
            typing: None,
            entered_ahead: Vec::new(),
            has_fallen_short: false,
        })
    }

    /// From now on the user can type while the host works. Lines that are messages go to `inbox`.
    pub(super) fn allow_typing(&mut self, inbox: Inbox, is_message: fn(&str) -> bool) {
        self.typing = self
            .owned_terminal()
            .map(|terminal| Typing::new(terminal, inbox, is_message));
    }

    /// Polls `work` to its end. Ctrl-C or Esc drops it, and gives the error [`Cancelled`].
    pub fn drive<'a, T: 'a>(
        &'a mut self,
        work: impl Future<Output = Result<T>> + 'a,
    ) -> impl Future<Output = Result<T>> {
        // Boxed at once: a caller's future would otherwise hold all of the host's, and overflow the stack.
        self.drive_and_restore(Box::pin(work))
    }

    async fn drive_and_restore<T>(&mut self, work: Work<'_, T>) -> Result<T> {
        let began = Instant::now();
        let outcome = self.drive_muted(work).await;
        self.catch_up();
        match (&mut self.typing, &outcome) {
            (Some(typing), Ok(_)) => typing.pass_on(),
            (Some(typing), Err(_)) => {
                for command in typing.hold_back() {
                    self.screen.hint(&format!("Not run: {command}"));
                }
            }
            (None, _) => {}
        }
        let is_cancelled = outcome.as_ref().is_err_and(|error| error.is::<Cancelled>());
        if began.elapsed() > LONG_WORK && !is_cancelled {
            self.ring();
        }
        if let Some(terminal) = self.owned_terminal() {
            terminal.restore();
        }
        outcome
    }

    /// As [`Self::drive`], for work that cannot fail.
    pub fn wait_for<'a, T: 'a>(
        &'a mut self,
        work: impl Future<Output = T> + 'a,
    ) -> impl Future<Output = Result<T>> {
        self.drive(work.map(Ok))
    }

    async fn drive_muted<T>(&mut self, mut work: Work<'_, T>) -> Result<T> {
        let mut painted = Instant::now();
        let mut next_paint = painted + SPINNER_STEP;
        self.mute_echo();
        loop {
            self.skip.take_if(|skip| skip.is_closed());
            let keys = self
                .screen
                .terminal
                .clone()
                .filter(|_| self.skip.is_some() && self.typing.is_none());
            tokio::select! {
                biased;
                () = self.interrupts.next() => return Err(Cancelled.into()),
                () = sleep_until(next_paint) => {
                    self.paint();
                    painted = Instant::now();
                    next_paint = painted + SPINNER_STEP;
                }
                Some(wish) = async { Some(self.typing.as_mut()?.next().await) } => {
                    self.obey(wish)?;
                    self.paint();
                }
                Some(update) = self.updates.recv() => match update.news {
                    News::Event(event) => {
                        self.show(event);
                        next_paint = painted + FRAME;
                    }
                    News::Question(question) => {
                        // The work goes on meanwhile: other calls run, and it may end without the answer.
                        let ended = tokio::select! {
                            answered = self.answer(question) => answered.err().map(Err),
                            outcome = &mut work => Some(outcome),
                        };
                        if let Some(outcome) = ended {
                            return outcome;
                        }
                        self.mute_echo();
                    }
                },
                outcome = &mut work => return outcome,
                Some(line) = async { keys.as_ref()?.read_line().await } => self.take_line_during_wait(line),
            }
        }
    }

    /// With stdout in a pipe, the terminal's modes may belong to a pager.
    fn owned_terminal(&self) -> Option<Arc<Terminal>> {
        self.screen
            .terminal
            .clone()
            .filter(|_| self.screen.is_rich(Stream::Out))
    }

    fn restore_terminal(&self) {
        if let Some(terminal) = &self.screen.terminal {
            terminal.restore();
        }
    }

    fn mute_echo(&mut self) {
        if let Some(typing) = &mut self.typing {
            typing.listen();
        } else if let Some(terminal) = self.owned_terminal() {
            terminal.mute_echo();
        }
    }

    fn paint(&mut self) {
        let layout = self.screen.layout(Stream::Out);
        let typed = self.typing.as_ref().map(|typing| typing.rows(layout));
        self.view.paint(&mut self.screen, typed.unwrap_or_default());
    }

    fn ring(&mut self) {
        if self.screen.is_rich(Stream::Err) {
            self.screen.write(Stream::Err, b"\x07");
        }
    }

    fn obey(&mut self, wish: Wish) -> Result<()> {
        if let Some(skip) = self.skip.take_if(|_| wish == Wish::Skip) {
            let _ = skip.send(());
        }
        ensure!(wish != Wish::Cancel, Cancelled);
        Ok(())
    }

    async fn let_typing_pause(&mut self) -> Result<()> {
        while let Some(typing) = &mut self.typing
            && let Some(end) = typing.busy_until()
        {
            tokio::select! {
                () = self.interrupts.next() => return Err(Cancelled.into()),
                () = sleep_until(end) => {}
                wish = typing.next() => self.obey(wish)?,
            }
            self.paint();
        }
        Ok(())
    }

    fn take_line_during_wait(&mut self, line: String) {
        match self.skip.take_if(|_| line.is_empty()) {
            Some(skip) => drop(skip.send(())),
            None => self.entered_ahead.push(line),
        }
    }

    fn show(&mut self, mut event: Event) {
        if let Event::Notice { text, hint } | Event::Warning { text, hint } = &mut event {
            *text = with_hint(text, hint.as_ref());
        }
        self.has_fallen_short |=
            matches!(&event, Event::Answer(answer) if answer.incomplete.is_some());
        if self.events == Form::Json {
            write_event(&event, &mut self.screen);
        }
        // Beside a JSON stream, a person still needs to see the warnings and the wait.
        if self.events == Form::Text
            || matches!(event, Event::Warning { .. } | Event::Status { .. })
        {
            self.view.show(event, &mut self.screen);
        }
    }

    async fn answer(&mut self, question: Question) -> Result<()> {
        if let Question::Skip { reply } = question {
            self.skip = Some(reply);
            return Ok(());
        }
        self.let_typing_pause().await?;
        self.view.pause(&mut self.screen);
        self.ring();
        match question {
            Question::Approve { request, reply } => {
                for message in self.typing.iter().flat_map(Typing::queued) {
                    self.screen.warn(&format!(
                        "The model asked for this before it got your message: {message}"
                    ));
                }
                self.converse(async |asker| respond(reply, approval::ask(asker, &request)).await)
                    .await?;
            }
            Question::Run { command, reply } => drop(reply.send(self.hand_over(&command).await)),
            Question::Choose { choice, reply }
                if choice.length == ListLength::Long && self.screen.is_rich(Stream::Err) =>
            {
                self.restore_terminal();
                if let Some(index) = self.editor.pick(&choice.prompt, &choice.labels).await? {
                    let _ = reply.send(index);
                }
            }
            question => {
                self.converse(async |asker| asker.answer(question).await)
                    .await?;
            }
        }
        Ok(())
    }

    /// Shows the events that are waiting. A question that is still waiting has lost its occasion.
    pub fn catch_up(&mut self) {
        while let Ok(update) = self.updates.try_recv() {
            if let News::Event(event) = update.news {
                self.show(event);
            }
        }
        self.view.finish(&mut self.screen);
    }

    /// Asks the user something of the front end's own. `None` where there is no terminal, or no answer.
    pub(super) async fn ask<T>(
        &mut self,
        dialogue: impl AsyncFnOnce(&mut Asker) -> Option<T>,
    ) -> Result<Option<T>> {
        self.catch_up();
        self.converse(dialogue).await
    }

    async fn converse<T>(
        &mut self,
        dialogue: impl AsyncFnOnce(&mut Asker) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(mut asker) = Asker::new(&mut self.screen, self.desktop) else {
            return Ok(None);
        };
        let answer = tokio::select! {
            answer = dialogue(&mut asker) => Some(answer),
            () = self.interrupts.next() => None,
        };
        if let Some(typing) = &mut self.typing {
            typing.keep(asker.draft.take());
        }
        answer
            .filter(|_| !asker.is_cancelled)
            .ok_or(Cancelled.into())
    }

    /// Reads a message at the `You:` prompt, which starts with `unsent` and with what was typed meanwhile.
    pub(super) async fn read_message(
        &mut self,
        mut unsent: String,
        conversation: &str,
        completions: Completions<'_>,
    ) -> Result<Typed> {
        const PROMPT: &str = "You: ";
        self.catch_up();
        let ahead = (!self.entered_ahead.is_empty()).then(|| self.entered_ahead.remove(0));
        if let Some(line) = ahead.or_else(|| self.typing.as_mut()?.take_line()) {
            self.screen.show(Stream::Out, BOLD, PROMPT, &line);
            return Ok(Typed::Line(line));
        }
        unsent.extend(self.typing.as_mut().map(Typing::take_draft));
        let conversation = conversation.into();
        let kind = LineKind::Message { conversation };
        let suggest = async |typed: &str, effort| completions.suggest(typed, effort).await;
        let mut reading = pin!(self.editor.read(PROMPT, &unsent, kind, suggest));
        loop {
            tokio::select! {
                line = &mut reading => return line,
                // A dumb terminal raises the signal and clears the line by itself. It must not cancel the next turn.
                () = self.interrupts.next() => {}
            }
        }
    }

    /// Waits for `input` with nothing to show meanwhile. Ctrl-C gives the error [`Cancelled`].
    pub(super) async fn idle<T>(&mut self, input: impl Future<Output = T>) -> Result<T> {
        self.catch_up();
        tokio::select! {
            input = input => Ok(input),
            () = self.interrupts.next() => Err(Cancelled.into()),
        }
    }

    /// Lends the terminal to another program, such as an editor. Ctrl-C is then that program's to handle.
    pub(super) async fn hand_over(&mut self, words: &[impl AsRef<OsStr>]) -> Result<()> {
        self.catch_up();
        self.restore_terminal();
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let name = program.as_ref().display();
        let path = which::which(program).with_context(|| format!("cannot run {name}"))?;
        let mut command = tokio::process::Command::new(path);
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

    /// Shows an error, which is also the last event of a JSON stream.
    pub fn report(&mut self, error: &anyhow::Error) {
        let message = worded(Problem::of(error));
        self.reporter.emit(Event::Error { message });
        self.catch_up();
        if error.is::<Cancelled>() {
            self.screen.hint("Cancelled.")
        } else {
            self.screen.error(Problem::of(error))
        }
    }
}

/// Writes an event to stdout. A status only fills a wait, and is left out.
fn write_event(event: &Event, screen: &mut Screen) {
    if matches!(event, Event::Status { .. }) {
        return;
    }
    let mut line = serde_json::to_string(event).expect("events have only string keys");
    // What the model and the tools said is the output that was asked for, and stays exact.
    if matches!(
        event,
        Event::Notice { .. } | Event::Warning { .. } | Event::Error { .. } | Event::Frame { .. }
    ) {
        line = screen.secrets.mask_json(line);
    }
    screen.write(Stream::Out, (foreign::escape(&line) + "\n").as_bytes());
}
