//! Reading the user's lines with rustyline.
//!
//! It runs on an ordinary thread, which starts with the first read: one that is blocked there does not hold
//! up the exit.

use std::borrow::Cow;
use std::io;
use std::sync::mpsc;

use anyhow::{Context, Result, bail};
use rustyline::completion::Pair;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{
    Behavior, Cmd, ColorMode, CompletionType, Event, EventHandler, KeyCode, KeyEvent, Modifiers,
};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::bindings::{Bindings, LineEnd, Paste};
use super::input_history::InputHistory;
use super::picker::Picker;
use super::suggestions::{Suggestions, is_printable};
use crate::config::Config;
use crate::host::Effort;
use crate::protocol::Cancelled;
use crate::text::foreign;
use crate::ui::screen::{BOLD, DIM, Layout};
use crate::ui::{Screen, Stream};

/// The editor's thread waits for these, which the main one works out.
type Wanted = (String, Effort, oneshot::Sender<Suggestions>);

/// A longer line is a paste, and looking through it at each key would slow the typing.
const LONGEST_HINTED: usize = 8_000;

/// What stands after the line, and beneath it.
struct GreyHint {
    text: String,
    /// The start of the text, if the right arrow accepts it.
    completion: Option<String>,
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
    /// What the line starts with, before and after the cursor.
    draft: (String, String),
    conversation: Option<String>,
    helper: Helper,
    reply: oneshot::Sender<rustyline::Result<Pause>>,
}

/// Why the editor has stopped reading.
enum Pause {
    Done(Typed),
    /// It has not drawn the paste.
    Pasted(Paste),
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
    pub async fn pick(
        &mut self,
        screen: &mut Screen,
        prompt: &str,
        labels: &[String],
    ) -> Result<Option<usize>> {
        self.bindings.state().picker = Some(Picker::new(labels));
        let nothing = async |_: &str, _| Suggestions::default();
        let typed = self
            .read(screen, &format!("{prompt} "), "", None, nothing)
            .await;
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
        screen: &mut Screen,
        prompt: &str,
        draft: &str,
        conversation: Option<&str>,
        suggest: impl AsyncFn(&str, Effort) -> Suggestions,
    ) -> Result<Typed> {
        let mut draft = (draft.to_owned(), String::new());
        loop {
            let paste = match self
                .read_until_pause(prompt, draft, conversation, &suggest)
                .await?
            {
                Pause::Done(typed) => return Ok(typed),
                Pause::Pasted(paste) => paste,
            };
            screen.erase_written(&format!("{prompt}{}", paste.before));
            if let Some(line) = paste.entered() {
                let shown = format!(
                    "{}{}\n",
                    self.layout.style(BOLD, prompt),
                    foreign::clean(&line)
                );
                screen.write(Stream::Err, shown.as_bytes());
                return Ok(Typed::Line(line));
            }
            draft = (paste.before + &paste.text, paste.after);
        }
    }

    async fn read_until_pause(
        &mut self,
        prompt: &str,
        draft: (String, String),
        conversation: Option<&str>,
        suggest: &impl AsyncFn(&str, Effort) -> Suggestions,
    ) -> Result<Pause> {
        if let Some((requests, history)) = self.unstarted.take() {
            let bindings = self.bindings.clone();
            std::thread::spawn(|| serve(requests, history, bindings));
        }
        let (reply, mut line) = oneshot::channel();
        let (wanted, mut wishes) = tokio::sync::mpsc::unbounded_channel();
        let _ = self.requests.send(LineRequest {
            prompt: prompt.into(),
            draft,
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
            Ok(pause) => Ok(pause),
            Err(ReadlineError::Eof) => Ok(Pause::Done(Typed::End)),
            Err(ReadlineError::Interrupted) => bail!(Cancelled),
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => {
                Ok(Pause::Done(Typed::Line(String::new())))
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
        bindings.state().is_at_prompt = request.conversation.is_some();
        let (before, after) = &request.draft;
        let read = editor.readline_with_initial(&request.prompt, (before, after));
        let outcome = match (read, bindings.state().ending.take()) {
            (Ok(line), Some(LineEnd::ToEditor)) => Ok(Pause::Done(Typed::Unfinished(line))),
            // Bytes that are not text end the read, and must not take the paste so far with them.
            (Err(_), Some(LineEnd::Gathering(paste))) => Ok(match paste.entered() {
                Some(line) if paste.is_only_enter() => Pause::Done(Typed::Line(line)),
                _ => Pause::Pasted(paste),
            }),
            (read, _) => read.map(|line| Pause::Done(Typed::Line(line))),
        };
        let entered = match &outcome {
            Ok(Pause::Done(Typed::Line(line))) => Some(line.clone()),
            Ok(Pause::Pasted(paste)) => paste.entered(),
            _ => None,
        };
        if let (Some(line), Some(conversation)) = (entered, &request.conversation)
            && !line.trim().is_empty()
        {
            history.save(&line, conversation);
            editor.add_history_entry(line)?;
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

impl rustyline::completion::Completer for Helper {
    type Candidate = Pair;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context,
    ) -> rustyline::Result<(usize, Vec<Pair>)> {
        let found = self.suggestions(&line[..cursor], Effort::Full);
        // rustyline would put in what the candidates start with, even where that loses what was typed.
        let replacement = found.completed(&line[found.start..cursor]);
        let pair = |display| Pair {
            display,
            replacement: replacement.clone(),
        };
        Ok((
            found.start,
            found.candidates.into_iter().map(pair).collect(),
        ))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = GreyHint;

    fn hint(&self, line: &str, cursor: usize, _: &rustyline::Context) -> Option<GreyHint> {
        let (mut state, layout) = (self.bindings.state(), self.layout.as_now());
        if state.is_line_over() {
            return None;
        }
        if let Some(picker) = &mut state.picker {
            picker.narrow(line);
            return Some(GreyHint {
                text: picker.render(layout),
                completion: None,
            });
        }
        if cursor < line.len() || line.len() > LONGEST_HINTED {
            return None;
        }
        let found = self.suggestions(line, Effort::Instant);
        let word = &line[found.start..];
        // Without colour, a hint in the line could not be told from what was typed.
        let rest = match &found.candidates[..] {
            [only] if layout.has_colour && !word.is_empty() => only.strip_prefix(word),
            _ => None,
        };
        let completion = rest
            .filter(|rest| !rest.trim().is_empty())
            .map(String::from);
        let mut text = completion.clone().unwrap_or_default();
        if !found.menu.is_empty() {
            text.extend(found.rows(layout).iter().flat_map(|row| ["\n", row]));
        } else if let Some(usage) = found.usage.filter(|usage| is_printable(usage))
            && layout.has_colour
            && completion.is_none()
        {
            let gap = if line.ends_with(' ') { "" } else { " " };
            text = format!("{gap}{usage}");
        }
        (!text.is_empty()).then_some(GreyHint { text, completion })
    }
}

impl rustyline::hint::Hint for GreyHint {
    fn display(&self) -> &str {
        &self.text
    }

    fn completion(&self) -> Option<&str> {
        self.completion.as_deref()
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
