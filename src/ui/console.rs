//! Running the host's work while showing its events, asking its questions and listening for Ctrl-C.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::mem;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::hints::{with_hint, worded};
use super::input::completion::Completions;
use super::input::editor::{Editor, Typed};
use super::input::external;
use super::input::typing::{MessageTest, Typing, Wish};
use super::questions::Asker;
use super::questions::approval::{self, ApprovalReply};
use super::screen::{ACCENT, BOLD};
use super::view::View;
use super::{Screen, Stream, commands, exit};
use crate::config::{Config, Form, Mode};
use crate::host::{Inbox, Onlooker};
use crate::platform::{Interrupts, Terminal};
use crate::protocol::{
    Approval, ApprovalRequest, Attendance, Cancelled, Event, HelperName, ListLength, News, Problem,
    Question, Reporter, Responder, Shortfall, ToolCall, Update,
};
use crate::text::foreign::{one_line, pretty_json};
use crate::text::shorten;

/// Deltas that arrive within this are painted together.
const FRAME: Duration = Duration::from_millis(16);
const SPINNER_STEP: Duration = Duration::from_millis(100);
/// After work that took longer, the user may have turned to something else.
const LONG_WORK: Duration = Duration::from_secs(15);
const BRACKETED_PASTE_OFF: &str = "\x1b[?2004l";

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
    /// Set during a turn.
    onlooker: Option<Onlooker>,
    /// Without `typing`, the lines that were entered while a wait could be skipped. The prompt takes them next.
    entered_ahead: VecDeque<String>,
    /// The waiting calls that an approval has listed.
    listed_calls: Vec<ToolCall>,
    /// What the user made of a call's arguments, so that a slip in it can be mended.
    last_edit: Option<(ToolCall, String)>,
    /// `$VISUAL` or `$EDITOR`.
    pub(super) own_editor: Option<String>,
    /// Why the latest incomplete answer was so.
    pub shortfall: Option<Shortfall>,
}

impl Console {
    /// Must come before the editor's first read, which saves the signal handler that it finds and puts it back.
    pub fn new(config: &Config) -> Result<Self> {
        let screen = Screen::new(&config.variables, config.secrets.clone());
        let is_rich = screen.is_rich(Stream::Err);
        let farewell = if is_rich { BRACKETED_PASTE_OFF } else { "" };
        exit::install(&screen, farewell)?;
        let attendance = match screen.terminal {
            Some(_) => Attendance::Attended,
            None => Attendance::Unattended,
        };
        let (reporter, updates) = Reporter::channel(attendance);
        Ok(Self {
            editor: Editor::new(config, &screen),
            interrupts: Interrupts::listen()?,
            view: View::new(&config.options, &screen),
            events: match config.options.mode {
                Mode::OneAnswer => config.options.output.form,
                Mode::Chat => Form::Text,
            },
            screen,
            reporter,
            updates,
            skip: None,
            typing: None,
            onlooker: None,
            entered_ahead: VecDeque::new(),
            listed_calls: Vec::new(),
            last_edit: None,
            own_editor: ["VISUAL", "EDITOR"]
                .iter()
                .find_map(|name| config.variables.real(name))
                .map(String::from),
            shortfall: None,
        })
    }

    /// From now on the user can type while the host works. Lines that are messages go to `inbox`.
    pub(super) fn allow_typing(&mut self, inbox: Inbox, is_message: MessageTest) {
        let terminal = self.owned_terminal();
        self.typing = terminal.map(|terminal| Typing::new(terminal, inbox, is_message));
    }

    /// A line that starts with one of these is no message.
    pub(super) fn know_prompts(&mut self, names: Vec<String>) {
        if let Some(typing) = &mut self.typing {
            typing.prompts = names;
        }
    }

    /// Polls `work` to its end. Ctrl-C or Esc drops it, and gives the error [`Cancelled`].
    pub fn drive<'a, T: 'a>(
        &'a mut self,
        work: impl Future<Output = Result<T>> + 'a,
    ) -> impl Future<Output = Result<T>> {
        // Both are boxed at once: a caller's future would otherwise hold all of them, and overflow the stack.
        Box::pin(self.drive_and_restore(Box::pin(work)))
    }

    /// As [`Self::drive`], with a status line, Tab and the commands that only look, all by way of the `onlooker`.
    pub fn drive_turn<'a, T: 'a>(
        &'a mut self,
        onlooker: Onlooker,
        work: impl Future<Output = Result<T>> + 'a,
    ) -> impl Future<Output = Result<T>> {
        self.onlooker = Some(onlooker);
        self.view.begin_turn();
        self.drive(work)
    }

    async fn drive_and_restore<T>(&mut self, work: LocalBoxFuture<'_, Result<T>>) -> Result<T> {
        let began = Instant::now();
        let outcome = self.drive_muted(work).await;
        self.catch_up();
        self.listed_calls.clear();
        self.onlooker = None;
        if let Some(typing) = &mut self.typing {
            if outcome.is_ok() {
                typing.pass_on();
            } else {
                for command in typing.hold_back() {
                    self.screen.hint(&format!("Not run: {command}"));
                }
            }
        }
        if began.elapsed() > LONG_WORK && !is_cancelled(&outcome) {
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

    async fn drive_muted<T>(&mut self, mut work: LocalBoxFuture<'_, Result<T>>) -> Result<T> {
        let mut painted = Instant::now();
        let mut next_paint = painted + SPINNER_STEP;
        self.mute_echo();
        loop {
            self.skip.take_if(|skip| skip.is_closed());
            let terminal = self.screen.terminal.clone();
            let reads_lines = self.skip.is_some() && self.typing.is_none();
            tokio::select! {
                biased;
                () = self.interrupts.next() => return Err(Cancelled.into()),
                () = sleep_until(next_paint) => {
                    self.paint();
                    painted = Instant::now();
                    next_paint = painted + SPINNER_STEP;
                }
                Some(wish) = async { Some(self.typing.as_mut()?.next().await) } => {
                    self.obey(wish).await?;
                    self.paint();
                }
                Some(update) = self.updates.recv() => match update.news {
                    News::Event(event) => {
                        self.show(event, update.speaker.helper);
                        next_paint = painted + FRAME;
                    }
                    News::Question(question) => {
                        // The work goes on meanwhile: other calls run, and it may end without the answer.
                        tokio::select! {
                            answered = self.answer(question, update.speaker.helper) => answered?,
                            outcome = &mut work => return outcome,
                        }
                        self.mute_echo();
                    }
                },
                outcome = &mut work => return outcome,
                Some(line) = async { terminal?.read_line().await }, if reads_lines => {
                    if line.is_empty() {
                        self.obey(Wish::Skip).await?;
                    } else {
                        self.entered_ahead.push_back(line);
                    }
                }
            }
        }
    }

    /// With stdout in a pipe, the terminal's modes may belong to a pager.
    fn owned_terminal(&self) -> Option<Arc<Terminal>> {
        let terminal = self.screen.terminal.clone()?;
        self.screen.is_rich(Stream::Out).then_some(terminal)
    }

    fn mute_echo(&mut self) {
        if let Some(typing) = &mut self.typing {
            typing.listen();
        } else if let Some(terminal) = self.owned_terminal() {
            terminal.mute_echo();
        }
    }

    fn paint(&mut self) {
        if self.screen.take_suspension() {
            self.mute_echo();
        }
        let layout = self.screen.layout(Stream::Out);
        let typed = self.typing.as_ref().map(|typing| typing.rows(layout));
        let onlooker = self
            .onlooker
            .as_mut()
            .filter(|_| self.screen.is_rich(Stream::Err));
        let gauge = onlooker.map(Onlooker::gauge).unwrap_or_default();
        self.view
            .paint(&mut self.screen, gauge, typed.unwrap_or_default());
    }

    fn ring(&mut self) {
        if self.screen.is_rich(Stream::Err) {
            self.screen.write(Stream::Err, b"\x07");
        }
    }

    async fn obey(&mut self, wish: Wish) -> Result<()> {
        ensure!(wish != Wish::Cancel, Cancelled);
        if let Some(skip) = self.skip.take_if(|_| wish == Wish::Skip) {
            let _ = skip.send(());
        }
        let chat = self.onlooker.as_ref().map(|onlooker| &onlooker.chat);
        let Some(typing) = &mut self.typing else {
            return Ok(());
        };
        match (wish, chat) {
            (Wish::Command(line), Some(chat))
                if commands::answer_at_once(&mut self.screen, chat, &line) => {}
            (Wish::Command(line), _) => typing.queue(line),
            (Wish::Complete, Some(chat)) => {
                Box::pin(typing.complete(&Completions::new(chat))).await
            }
            (_, Some(chat)) if typing.wants_menu() => {
                Box::pin(typing.show_menu(&Completions::new(chat))).await
            }
            _ => {}
        }
        Ok(())
    }

    async fn let_typing_pause(&mut self) -> Result<()> {
        while let Some(typing) = &mut self.typing
            && let Some(end) = typing.busy_until()
        {
            tokio::select! {
                () = self.interrupts.next() => return Err(Cancelled.into()),
                () = sleep_until(end) => {}
                wish = typing.next() => self.obey(wish).await?,
            }
            self.paint();
        }
        Ok(())
    }

    fn show(&mut self, mut event: Event, helper: Option<HelperName>) {
        if let Event::Notice { text, hint } | Event::Warning { text, hint } = &mut event {
            *text = with_hint(text, hint.as_ref());
        }
        if let (Event::Answer(answer), None) = (&event, &helper) {
            self.shortfall = answer.incomplete.or(self.shortfall);
        }
        if self.events == Form::Json {
            write_event(&event, helper.as_ref(), &mut self.screen);
            // Beside a JSON stream, a person still needs to see the warnings and the wait.
            if !matches!(event, Event::Warning { .. } | Event::Status { .. }) {
                return;
            }
        }
        match helper {
            Some(helper) => self.view.show_helpers(event, &helper, &mut self.screen),
            None => self.view.show(event, &mut self.screen),
        }
    }

    async fn answer(&mut self, question: Question, helper: Option<HelperName>) -> Result<()> {
        if let Question::Skip { reply } = question {
            self.skip = Some(reply);
            return Ok(());
        }
        self.let_typing_pause().await?;
        self.view.pause(&mut self.screen);
        self.ring();
        if let Some(HelperName { label, task, .. }) = helper {
            let task = one_line(&shorten(&task, 200));
            let heading = format!("{label} asks. Its task: {task}");
            self.screen.show(Stream::Err, ACCENT, "", &heading);
        }
        if let (Question::Approve { .. }, Some(typing)) = (&question, &self.typing) {
            for message in typing.inbox.queued() {
                let warning =
                    format!("The model asked for this before it got your message: {message}");
                self.screen.warn(&warning);
            }
        }
        match question {
            Question::Approve { request, mut reply } => tokio::select! {
                biased;
                () = reply.closed() => {}
                approval = self.approve(&request) => {
                    if let Some(approval) = approval? {
                        let _ = reply.send(approval);
                    }
                }
            },
            Question::Run { command, reply } => drop(reply.send(self.hand_over(&command).await)),
            Question::Choose { choice, reply }
                if choice.length == ListLength::Long && self.screen.is_rich(Stream::Err) =>
            {
                self.screen.restore_terminal();
                if let Some(index) = self
                    .editor
                    .pick(&mut self.screen, &choice.prompt, &choice.labels)
                    .await?
                {
                    let _ = reply.send(index);
                }
            }
            question => _ = self.ask(async |asker| asker.answer(question).await).await?,
        }
        Ok(())
    }

    async fn approve(&mut self, request: &ApprovalRequest) -> Result<Option<Approval>> {
        loop {
            let mut listed = mem::take(&mut self.listed_calls);
            let reply = self
                .ask(async |asker| approval::ask(asker, request, &mut listed).await)
                .await;
            self.listed_calls = listed;
            match reply? {
                None => return Ok(None),
                Some(ApprovalReply::Given(approval)) => return Ok(Some(approval)),
                Some(ApprovalReply::Edit) => match self.edit_arguments(&request.call).await {
                    Ok(arguments) => return Ok(Some(Approval::Edited(arguments))),
                    Err(error) => self
                        .screen
                        .warn(&format!("Your edit is not used: {error:#}")),
                },
            }
        }
    }

    async fn edit_arguments(&mut self, call: &ToolCall) -> Result<Map<String, Value>> {
        let earlier = self.last_edit.take().filter(|(edited, _)| edited == call);
        let start = earlier.map_or_else(|| pretty_json(&call.arguments), |(_, text)| text);
        let text = external::edit_text(self, &start, ".json").await?;
        let arguments = serde_json::from_str(&text);
        self.last_edit = Some((call.clone(), text));
        let arguments: Map<String, Value> = arguments.context("it is not one JSON object")?;
        ensure!(
            Some(&arguments) != call.arguments.as_object(),
            "it changes nothing."
        );
        Ok(arguments)
    }

    /// Shows the events that are waiting. A question that is still waiting has lost its occasion.
    pub fn catch_up(&mut self) {
        while let Ok(update) = self.updates.try_recv() {
            if let News::Event(event) = update.news {
                self.show(event, update.speaker.helper);
            }
        }
        self.view.finish(&mut self.screen);
    }

    /// Holds a dialogue with the user. `None` where there is no terminal, or no answer.
    pub(super) async fn ask<T>(
        &mut self,
        dialogue: impl AsyncFnOnce(&mut Asker) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(mut asker) = Asker::new(&mut self.screen) else {
            return Ok(None);
        };
        let dialogue = Box::pin(dialogue(&mut asker));
        let answer = unless_interrupted(&mut self.interrupts, dialogue).await;
        if let Some(typing) = &mut self.typing {
            typing.keep(&asker.unsent());
        }
        ensure!(!asker.is_cancelled, Cancelled);
        answer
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
        let ahead = self.entered_ahead.pop_front();
        if let Some(line) = ahead.or_else(|| self.typing.as_mut()?.take_line()) {
            self.screen.show(Stream::Out, BOLD, PROMPT, &line);
            return Ok(Typed::Line(line));
        }
        unsent.extend(self.typing.as_mut().map(Typing::take_draft));
        let suggest = async |typed: &str, effort| completions.suggest(typed, effort).await;
        let conversation = Some(conversation);
        let reading = self
            .editor
            .read(&mut self.screen, PROMPT, &unsent, conversation, suggest);
        // A dumb terminal raises the signal and clears the line by itself. It must not cancel the next turn.
        despite_interrupts(&mut self.interrupts, reading).await
    }

    /// Waits for `input` with nothing to show meanwhile. Ctrl-C gives the error [`Cancelled`].
    pub(super) async fn idle<T>(&mut self, input: impl Future<Output = T>) -> Result<T> {
        self.catch_up();
        unless_interrupted(&mut self.interrupts, input).await
    }

    /// Lends the terminal to another program, such as an editor. Ctrl-C is then that program's to handle.
    pub(super) async fn hand_over(&mut self, words: &[impl AsRef<OsStr>]) -> Result<()> {
        self.view.pause(&mut self.screen);
        self.screen.restore_terminal();
        let (program, arguments) = words.split_first().context("the command is empty")?;
        let name = program.as_ref().display();
        let path = which::which(program).with_context(|| format!("cannot run {name}"))?;
        let mut command = tokio::process::Command::new(path);
        let status =
            despite_interrupts(&mut self.interrupts, command.args(arguments).status()).await;
        let status = status.with_context(|| format!("cannot run {name}"))?;
        ensure!(status.success(), "{name} failed ({status})");
        Ok(())
    }

    /// Shows the error that ends the run, which is also the last event of a JSON stream.
    pub fn report_last(&mut self, error: &anyhow::Error, conversation: Option<String>) {
        let message = worded(Problem::of(error));
        self.reporter.emit(Event::Error {
            message,
            conversation,
        });
        self.report(error);
    }

    pub fn report(&mut self, error: &anyhow::Error) {
        self.catch_up();
        if error.is::<Cancelled>() {
            self.screen.hint("Cancelled.")
        } else {
            self.screen.error(Problem::of(error))
        }
    }
}

pub fn is_cancelled<T>(outcome: &Result<T>) -> bool {
    outcome.as_ref().is_err_and(|error| error.is::<Cancelled>())
}

async fn unless_interrupted<T>(keys: &mut Interrupts, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        output = work => Ok(output),
        () = keys.next() => Err(Cancelled.into()),
    }
}

/// Swallows each Ctrl-C that comes before `work` ends.
async fn despite_interrupts<T>(keys: &mut Interrupts, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    loop {
        tokio::select! {
            biased;
            () = keys.next() => {}
            output = &mut work => return output,
        }
    }
}

/// Writes an event to stdout. A status only fills a wait, and is left out.
///
/// A helper's event stands inside one of its own type, so that no reader takes its text for the answer.
fn write_event(event: &Event, helper: Option<&HelperName>, screen: &mut Screen) {
    let line = match helper {
        Some(helper) => json!({"type": "helper", "id": helper.call_id, "event": event}).to_string(),
        None => serde_json::to_string(event).expect("events have only string keys"),
    };
    match event {
        Event::Status { .. } => {}
        _ if event.is_diagnostic() => screen.json_text(&screen.secrets.mask_json(line)),
        _ => screen.json_text(&line),
    }
}
