//! Reading the user's lines with rustyline.
//!
//! It runs on an ordinary thread, which starts with the first read: one that is blocked there does not hold
//! up the exit.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use anyhow::{Context, Result};
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::{
    Behavior, Cmd, ColorMode, CompletionType, ConditionalEventHandler, EventContext, EventHandler,
    KeyCode, KeyEvent, Modifiers, Movement,
};
use tokio::sync::oneshot;

use super::picker::Picker;
use super::screen::{BOLD, DIM, Layout};
use crate::config::Config;
use crate::config::options::Saving;
use crate::config::secrets::{MASK, Secrets, Unfilled};
use crate::error::Cancelled;

/// What Tab and the grey hint offer for the text before the cursor.
pub trait Suggest: Send {
    /// Where the replaced text starts, and what could replace it.
    fn complete(&self, typed: &str) -> (usize, Vec<String>);

    /// Called on each key, so it must not wait for anything.
    fn hint(&self, _typed: &str) -> Option<Hint> {
        None
    }
}

pub enum Hint {
    /// The right arrow accepts it.
    Completion(String),
    Usage(String),
}

struct Request {
    prompt: String,
    suggest: Box<dyn Suggest>,
    kind: LineKind,
    reply: oneshot::Sender<rustyline::Result<String>>,
}

/// Whether a line belongs in the input history.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LineKind {
    Message,
    Value,
}

/// The line editor.
pub struct Editor {
    requests: mpsc::Sender<Request>,
    /// What the thread needs, until it is started.
    unstarted: Option<Worker>,
    picking: Picking,
}

/// The editor's thread.
struct Worker {
    requests: mpsc::Receiver<Request>,
    history: InputHistory,
    layout: Layout,
    picking: Picking,
}

/// The file of earlier input, in which secrets are stored as references.
struct InputHistory {
    /// None if nothing is saved.
    file: Option<PathBuf>,
    secrets: Secrets,
    stored: FileHistory,
}

/// The list that is being picked from, if any. The editor's key bindings and its hint share it.
#[derive(Clone, Default)]
struct Picking(Arc<Mutex<Option<Picker>>>);

impl Picking {
    fn picker(&self) -> MutexGuard<'_, Option<Picker>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Suggest for Picking {
    fn complete(&self, typed: &str) -> (usize, Vec<String>) {
        (typed.len(), Vec::new())
    }
}

impl ConditionalEventHandler for Picking {
    fn handle(
        &self,
        event: &rustyline::Event,
        _: rustyline::RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        let mut picker = self.picker();
        let picker = picker.as_mut()?;
        picker.narrow(context.line());
        match event.get(0)?.0 {
            KeyCode::Up => picker.move_by(-1),
            KeyCode::Down => picker.move_by(1),
            _ if picker.choice().is_some() => return None,
            _ => {}
        }
        Some(Cmd::Repaint)
    }
}

impl Editor {
    pub fn new(config: &Config, layout: Layout) -> Self {
        let (requests, receiver) = mpsc::channel();
        let history = InputHistory {
            file: (config.options.saving == Saving::On)
                .then(|| config.folders.data.join("input_history")),
            secrets: config.secrets.clone(),
            stored: FileHistory::with_config(&editor_config()),
        };
        let picking = Picking::default();
        let worker = Worker {
            requests: receiver,
            history,
            layout,
            picking: picking.clone(),
        };
        Self {
            requests,
            unstarted: Some(worker),
            picking,
        }
    }

    /// Reads a line that the up arrow brings back later.
    pub async fn read_message(
        &mut self,
        prompt: &str,
        suggest: impl Suggest + 'static,
    ) -> Result<Option<String>> {
        self.read(prompt, Box::new(suggest), LineKind::Message)
            .await
    }

    pub async fn read_value(
        &mut self,
        prompt: &str,
        suggest: impl Suggest + 'static,
    ) -> Result<Option<String>> {
        self.read(prompt, Box::new(suggest), LineKind::Value).await
    }

    /// The index of the label that the user picks. `None` on Ctrl-D.
    pub async fn pick(&mut self, prompt: &str, labels: &[String]) -> Result<Option<usize>> {
        *self.picking.picker() = Some(Picker::new(labels));
        let typed = self
            .read_value(&format!("{prompt} "), self.picking.clone())
            .await;
        let picker = self.picking.picker().take();
        let Some((typed, mut picker)) = typed?.zip(picker) else {
            return Ok(None);
        };
        picker.narrow(&typed);
        Ok(picker.choice())
    }

    /// `None` on Ctrl-D, and the error [`Cancelled`] for Ctrl-C on an empty line.
    async fn read(
        &mut self,
        prompt: &str,
        suggest: Box<dyn Suggest>,
        kind: LineKind,
    ) -> Result<Option<String>> {
        if let Some(worker) = self.unstarted.take() {
            std::thread::spawn(|| worker.serve());
        }
        let (reply, line) = oneshot::channel();
        let _ = self.requests.send(Request {
            prompt: prompt.into(),
            suggest,
            kind,
            reply,
        });
        match line.await.context("cannot read from the terminal")? {
            Ok(line) => Ok(Some(line)),
            Err(ReadlineError::Eof) => Ok(None),
            Err(ReadlineError::Interrupted) => Err(Cancelled.into()),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Ok(Some(String::new()))
            }
            Err(error) => Err(error).context("cannot read from the terminal"),
        }
    }
}

fn editor_config() -> rustyline::Config {
    const HISTORY_LINES: usize = 2_000;
    let builder = rustyline::Config::builder()
        .behavior(Behavior::PreferTerm)
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        // rustyline shows no hints with colour off, so the helper leaves the colour out by itself.
        .color_mode(ColorMode::Forced);
    builder
        .max_history_size(HISTORY_LINES)
        .expect("the size is not zero")
        .build()
}

impl Worker {
    fn serve(mut self) -> rustyline::Result<()> {
        let mut editor = rustyline::Editor::<Helper, FileHistory>::with_config(editor_config())?;
        editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        editor.bind_sequence(
            KeyEvent::ctrl('C'),
            EventHandler::Conditional(Box::new(ClearLine)),
        );
        for key in [KeyCode::Up, KeyCode::Down, KeyCode::Enter] {
            let handler = EventHandler::Conditional(Box::new(self.picking.clone()));
            editor.bind_sequence(KeyEvent(key, Modifiers::NONE), handler);
        }
        for line in self.history.load() {
            editor.add_history_entry(line)?;
        }
        for Request {
            prompt,
            suggest,
            kind,
            reply,
        } in self.requests
        {
            editor.set_helper(Some(Helper {
                suggest,
                layout: self.layout,
                picking: self.picking.clone(),
            }));
            let outcome = editor.readline(&prompt);
            if let Ok(line) = &outcome
                && kind == LineKind::Message
                && !line.trim().is_empty()
            {
                editor.add_history_entry(line)?;
                self.history.save(line);
            }
            let _ = reply.send(outcome);
        }
        Ok(())
    }
}

/// The history is a convenience, so no failure to read or write it is an error.
impl InputHistory {
    /// The lines as they were typed. One whose secret is not known now is left out, so that its placeholder
    /// cannot be sent by mistake.
    fn load(&mut self) -> Vec<String> {
        if let Some(file) = &self.file {
            let _ = self.stored.load(file);
        }
        let as_typed = |stored: &String| {
            let mut unfilled = Unfilled::default();
            let line = self
                .secrets
                .reveal(stored, &mut unfilled)
                .unwrap_or_else(|| stored.clone());
            (unfilled.iter().next().is_none() && !line.contains(MASK)).then_some(line)
        };
        self.stored.iter().filter_map(as_typed).collect()
    }

    fn save(&mut self, line: &str) {
        let Some(file) = &self.file else { return };
        if file
            .parent()
            .is_some_and(|folder| crate::platform::create_private_folder(folder).is_ok())
        {
            let _ = self
                .stored
                .add(self.secrets.conceal(line).as_deref().unwrap_or(line));
            let _ = self.stored.append(file);
        }
    }
}

/// Ctrl-C clears a line that has text, and interrupts only on an empty one.
struct ClearLine;

impl ConditionalEventHandler for ClearLine {
    fn handle(
        &self,
        _: &rustyline::Event,
        _: rustyline::RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        (!context.line().is_empty()).then_some(Cmd::Kill(Movement::WholeBuffer))
    }
}

struct Helper {
    suggest: Box<dyn Suggest>,
    layout: Layout,
    picking: Picking,
}

impl rustyline::Helper for Helper {}
impl rustyline::validate::Validator for Helper {}

fn is_printable(text: &str) -> bool {
    crate::foreign::escape(text) == text && !text.contains(['\n', '\t'])
}

impl rustyline::completion::Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let (start, mut candidates) = self.suggest.complete(&line[..cursor]);
        candidates.retain(|candidate| is_printable(candidate));
        Ok((start, candidates))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = Hint;

    fn hint(&self, line: &str, cursor: usize, _: &rustyline::Context) -> Option<Hint> {
        use rustyline::hint::Hint as _;
        if let Some(picker) = self.picking.picker().as_mut() {
            picker.narrow(line);
            return Some(Hint::Usage(picker.render(self.layout)));
        }
        // Without colour, a hint could not be told from what was typed.
        (self.layout.has_colour && cursor == line.len())
            .then(|| self.suggest.hint(line))?
            .filter(|hint| is_printable(hint.display()))
    }
}

impl rustyline::hint::Hint for Hint {
    fn display(&self) -> &str {
        let (Self::Completion(text) | Self::Usage(text)) = self;
        text
    }

    fn completion(&self) -> Option<&str> {
        if let Self::Completion(text) = self {
            Some(text)
        } else {
            None
        }
    }
}

impl rustyline::highlight::Highlighter for Helper {
    fn highlight_prompt<'b, 's: 'b, 'p: 'b>(&'s self, prompt: &'p str, _: bool) -> Cow<'b, str> {
        self.layout.style(BOLD, prompt).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        self.layout.style(DIM, hint).into()
    }
}
