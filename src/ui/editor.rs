//! Reading the user's lines, from rustyline or from a pipe.
//!
//! Each runs on an ordinary thread: a read that is blocked there does not hold up the exit.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};

use anyhow::{Context, Result, bail};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{
    Behavior, Cmd, ColorMode, CompletionType, ConditionalEventHandler, Config, EventContext, EventHandler,
    KeyCode, KeyEvent, Modifiers, Movement,
};
use tokio::sync::oneshot;

use super::console::Interrupted;
use super::picker::Picker;
use super::screen::{BOLD, DIM, Layout};
use crate::agent::input::MAX_ATTACHMENT;
use crate::config::secrets::Secrets;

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
    is_remembered: bool,
    reply: oneshot::Sender<rustyline::Result<String>>,
}

pub struct Editor {
    requests: mpsc::Sender<Request>,
    picking: Picking,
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
    pub fn start(history_file: Option<PathBuf>, secrets: Secrets, layout: Layout) -> Result<Self> {
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .completion_type(CompletionType::List)
            .completion_show_all_if_ambiguous(true)
            // rustyline shows no hints with colour off, so the helper leaves the colour out by itself.
            .color_mode(ColorMode::Forced)
            .max_history_size(2000)?
            .build();
        let (requests, receiver) = mpsc::channel::<Request>();
        let picking = Picking::default();
        let shared = picking.clone();
        std::thread::spawn(move || -> rustyline::Result<()> {
            let mut editor = rustyline::Editor::<Helper, FileHistory>::with_config(config)?;
            editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
            editor.bind_sequence(KeyEvent::ctrl('C'), EventHandler::Conditional(Box::new(ClearLine)));
            for key in [KeyCode::Up, KeyCode::Down, KeyCode::Enter] {
                editor.bind_sequence(
                    KeyEvent(key, Modifiers::NONE),
                    EventHandler::Conditional(Box::new(shared.clone())),
                );
            }
            history_file.iter().for_each(|file| drop(editor.load_history(file)));
            for Request { prompt, suggest, is_remembered, reply } in receiver {
                editor.set_helper(Some(Helper { suggest, layout, picking: shared.clone() }));
                let line = editor.readline(&prompt);
                if let Some(line) = line.as_ref().ok().filter(|line| is_remembered && !line.trim().is_empty())
                {
                    editor.add_history_entry(secrets.mask(line))?;
                    let file = history_file.iter().filter(|file| {
                        file.parent()
                            .is_some_and(|folder| crate::platform::create_private_folder(folder).is_ok())
                    });
                    file.for_each(|file| drop(editor.append_history(file)));
                }
                let _ = reply.send(line);
            }
            Ok(())
        });
        Ok(Self { requests, picking })
    }

    /// The index of the label that the user picks. `None` on Ctrl-D.
    pub async fn pick(&self, prompt: &str, labels: &[String]) -> Result<Option<usize>> {
        *self.picking.picker() = Some(Picker::new(labels));
        let typed = self.read(&format!("{prompt} "), self.picking.clone(), false).await;
        let picker = self.picking.picker().take();
        Ok(typed?.zip(picker).and_then(|(typed, mut picker)| {
            picker.narrow(&typed);
            picker.choice()
        }))
    }

    /// `None` on Ctrl-D, and the error [`Interrupted`] for Ctrl-C on an empty line.
    pub async fn read(
        &self,
        prompt: &str,
        suggest: impl Suggest + 'static,
        is_remembered: bool,
    ) -> Result<Option<String>> {
        let (reply, line) = oneshot::channel();
        let _ = self.requests.send(Request {
            prompt: prompt.into(),
            suggest: Box::new(suggest),
            is_remembered,
            reply,
        });
        match line.await.context("cannot read from the terminal")? {
            Ok(line) => Ok(Some(line)),
            Err(ReadlineError::Eof) => Ok(None),
            Err(ReadlineError::Interrupted) => Err(Interrupted.into()),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Ok(Some(String::new()))
            }
            Err(error) => Err(error).context("cannot read from the terminal"),
        }
    }
}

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
        if let Self::Completion(text) = self { Some(text) } else { None }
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

pub fn piped_lines() -> tokio::sync::mpsc::Receiver<Result<String>> {
    let (lines, receiver) = tokio::sync::mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(io::stdin());
        let mut stdin = io::BufReader::new(&mut stdin);
        while let Some(line) = read_line(&mut stdin).transpose() {
            let is_fatal = line.is_err();
            if lines.blocking_send(line).is_err() || is_fatal {
                break;
            }
        }
    });
    receiver
}

fn read_line(input: &mut impl BufRead) -> Result<Option<String>> {
    let mut line = Vec::new();
    match input
        .take(MAX_ATTACHMENT as u64 + 1)
        .read_until(b'\n', &mut line)
        .context("cannot read standard input")?
    {
        0 => Ok(None),
        length if length > MAX_ATTACHMENT => {
            bail!("a line of standard input is longer than the limit of 8 MiB")
        }
        _ => String::from_utf8(line).map(Some).ok().context("standard input is not UTF-8 text"),
    }
}
