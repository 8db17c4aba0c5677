//! Reading the user's lines with rustyline.
//!
//! It runs on an ordinary thread, which starts with the first read: one that is blocked there does not hold
//! up the exit.

use std::borrow::Cow;
use std::io;
use std::sync::mpsc;

use anyhow::{Context, Result, bail};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{
    Behavior, Cmd, ColorMode, CompletionType, Event, EventHandler, KeyCode, KeyEvent, Modifiers,
};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::bindings::{Bindings, LineEnd};
use super::input_history::InputHistory;
use super::picker::Picker;
use crate::config::Config;
use crate::host::Effort;
use crate::protocol::Cancelled;
use crate::text::foreign;
use crate::ui::screen::{BOLD, DIM, Layout};
use crate::ui::{Screen, Stream};

/// What Tab and the grey hint offer for the text before the cursor.
#[derive(Default)]
pub struct Suggestions {
    /// Where the text starts that a candidate would replace.
    pub start: usize,
    pub candidates: Vec<String>,
    /// How the command that has been typed is used.
    pub usage: Option<String>,
}

/// The editor's thread waits for these, which the main one works out.
type Wanted = (String, Effort, oneshot::Sender<Suggestions>);

pub enum GreyHint {
    /// The right arrow accepts it.
    Completion(String),
    Usage(String),
}

/// How the user left a line.
pub enum Typed {
    Line(String),
    /// They want to go on with this text in their own editor.
    Unfinished(String),
    /// Ctrl-D.
    End,
}

struct LineRequest {
    prompt: String,
    /// What the line starts with.
    draft: String,
    conversation: Option<String>,
    helper: Helper,
    reply: oneshot::Sender<rustyline::Result<Typed>>,
}

/// The line editor.
pub struct Editor {
    requests: mpsc::Sender<LineRequest>,
    /// What the thread needs, until it is started.
    unstarted: Option<(mpsc::Receiver<LineRequest>, InputHistory)>,
    layout: Layout,
    bindings: Bindings,
}

impl Editor {
    pub fn new(config: &Config, screen: &Screen) -> Self {
        let (requests, receiver) = mpsc::channel();
        Self {
            requests,
            unstarted: Some((receiver, InputHistory::new(config, &editor_config()))),
            layout: screen.layout(Stream::Err),
            bindings: Bindings::new(screen.terminal.clone()),
        }
    }

    /// The index of the label that the user picks. `None` on Ctrl-D.
    pub async fn pick(&mut self, prompt: &str, labels: &[String]) -> Result<Option<usize>> {
        self.bindings.state().picker = Some(Picker::new(labels));
        let nothing = async |_: &str, _| Suggestions::default();
        let typed = self.read(&format!("{prompt} "), "", None, nothing).await;
        let picker = self.bindings.state().picker.take();
        let (Typed::Line(typed) | Typed::Unfinished(typed), Some(mut picker)) = (typed?, picker)
        else {
            return Ok(None);
        };
        picker.narrow(&typed);
        Ok(picker.choice())
    }

    /// Reads a line that starts as `draft`. Ctrl-C on an empty line gives the error [`Cancelled`].
    ///
    /// Only a line that is typed in a `conversation` goes into the input history.
    pub async fn read(
        &mut self,
        prompt: &str,
        draft: &str,
        conversation: Option<&str>,
        suggest: impl AsyncFn(&str, Effort) -> Suggestions,
    ) -> Result<Typed> {
        if let Some((requests, history)) = self.unstarted.take() {
            let bindings = self.bindings.clone();
            std::thread::spawn(|| serve(requests, history, bindings));
        }
        let (reply, mut line) = oneshot::channel();
        let (wanted, mut wishes) = tokio::sync::mpsc::unbounded_channel();
        let _ = self.requests.send(LineRequest {
            prompt: prompt.into(),
            draft: draft.into(),
            conversation: conversation.map(String::from),
            helper: Helper {
                wanted,
                layout: self.layout,
                bindings: self.bindings.clone(),
            },
            reply,
        });
        let line = loop {
            tokio::select! {
                line = &mut line => break line,
                Some((typed, effort, reply)) = wishes.recv() => drop(reply.send(Box::pin(suggest(&typed, effort)).await)),
            }
        };
        match line.context("cannot read from the terminal")? {
            Ok(typed) => Ok(typed),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(ReadlineError::Interrupted) => bail!(Cancelled),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Ok(Typed::Line(String::new()))
            }
            Err(error) => Err(error).context("cannot read from the terminal"),
        }
    }
}

fn editor_config() -> rustyline::Config {
    const HISTORY_LINES: usize = 2_000;
    let builder = rustyline::Config::builder()
        .behavior(Behavior::PreferTerm)
        // Without this, Esc alone would wait for another key.
        .keyseq_timeout(Some(200))
        .completion_type(CompletionType::List)
        .completion_show_all_if_ambiguous(true)
        // rustyline shows no hints with colour off, so the helper leaves the colour out by itself.
        .color_mode(ColorMode::Forced);
    builder
        .max_history_size(HISTORY_LINES)
        .expect("the size is not zero")
        .build()
}

/// The editor's thread.
fn serve(
    requests: mpsc::Receiver<LineRequest>,
    mut history: InputHistory,
    bindings: Bindings,
) -> rustyline::Result<()> {
    let mut editor = rustyline::Editor::<Helper, FileHistory>::with_config(editor_config())?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    // This sequence opens the user's own editor, as in bash.
    let to_editor = Event::KeySeq(vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')]);
    for keys in [Event::Any, to_editor] {
        editor.bind_sequence(keys, EventHandler::Conditional(Box::new(bindings.clone())));
    }
    for line in history.load() {
        editor.add_history_entry(line)?;
    }
    for request in requests {
        editor.set_helper(Some(request.helper));
        let read = editor.readline_with_initial(&request.prompt, (&request.draft, ""));
        let outcome = match (read, bindings.state().take_ending()) {
            (Ok(line), Some(LineEnd::ToEditor)) => Ok(Typed::Unfinished(line)),
            (Err(ReadlineError::Eof), Some(LineEnd::Entered(line))) => Ok(Typed::Line(line)),
            (read, _) => read.map(Typed::Line),
        };
        if let (Ok(Typed::Line(line)), Some(conversation)) = (&outcome, &request.conversation)
            && !line.trim().is_empty()
        {
            editor.add_history_entry(line)?;
            history.save(line, conversation);
        }
        let _ = request.reply.send(outcome);
    }
    Ok(())
}

struct Helper {
    wanted: UnboundedSender<Wanted>,
    layout: Layout,
    bindings: Bindings,
}

impl Helper {
    fn suggestions(&self, typed: &str, effort: Effort) -> Suggestions {
        let (reply, suggestions) = oneshot::channel();
        let _ = self.wanted.send((typed.into(), effort, reply));
        let mut suggestions = suggestions.blocking_recv().unwrap_or_default();
        suggestions.candidates.retain(|one| is_printable(one));
        suggestions
    }
}

impl rustyline::Helper for Helper {}
impl rustyline::validate::Validator for Helper {}

fn is_printable(text: &str) -> bool {
    foreign::escape(text) == text && !text.contains(['\n', '\t'])
}

impl rustyline::completion::Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let found = self.suggestions(&line[..cursor], Effort::Full);
        Ok((found.start, found.candidates))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = GreyHint;

    fn hint(&self, line: &str, cursor: usize, _: &rustyline::Context) -> Option<GreyHint> {
        let mut state = self.bindings.state();
        if state.ending.is_some() {
            return None;
        }
        if let Some(picker) = &mut state.picker {
            picker.narrow(line);
            return Some(GreyHint::Usage(picker.render(self.layout)));
        }
        // Without colour, a hint could not be told from what was typed.
        if !self.layout.has_colour || cursor < line.len() {
            return None;
        }
        let found = self.suggestions(line, Effort::Instant);
        let word = &line[found.start..];
        if let [only] = &found.candidates[..]
            && let Some(rest) = only.strip_prefix(word)
            && !word.is_empty()
            && !rest.trim().is_empty()
        {
            return Some(GreyHint::Completion(rest.into()));
        }
        let usage = found.usage.filter(|usage| is_printable(usage))?;
        let gap = if line.ends_with(' ') { "" } else { " " };
        Some(GreyHint::Usage(format!("{gap}{usage}")))
    }
}

impl rustyline::hint::Hint for GreyHint {
    fn display(&self) -> &str {
        let (Self::Completion(text) | Self::Usage(text)) = self;
        text
    }

    fn completion(&self) -> Option<&str> {
        matches!(self, Self::Completion(_)).then(|| self.display())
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
