//! The keys that mean more at our prompt than rustyline gives them. All of this runs on the editor's thread.
//!
//! A terminal that does not bracket a paste sends its line breaks as Enter. So Enter does not end the line at once.
//! It starts a [`Paste`], and makes the next read return even if no key is waiting. Each key that does come is gathered,
//! and nothing is drawn, since rustyline would draw the whole message for each new row. When the keys run out,
//! rustyline reports the end of input, and the editor takes the paste from [`KeyState::ending`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, KeyCode, KeyEvent, Modifiers, Movement,
    RepeatCount,
};
use tokio::runtime::Handle;

use super::completion::can_complete;
use super::picker::Picker;
use crate::platform::Terminal;

/// Nobody types faster than this.
const BURST: Duration = Duration::from_millis(30);
/// With this many bytes waiting to be read, the keys are a paste.
const LONG_PASTE: u64 = 512;
/// A paste may come in parts, with pauses of up to this between them.
const PAUSE_IN_PASTE: Duration = Duration::from_millis(100);

/// The handler of every key. Clones share their state.
#[derive(Clone)]
pub struct Bindings(Arc<Mutex<KeyState>>);

/// What the keys so far have led to.
#[derive(Default)]
pub struct KeyState {
    /// With the runtime on which it is suspended.
    terminal: Option<(Arc<Terminal>, Handle)>,
    /// The list that is being picked from, if any.
    pub picker: Option<Picker>,
    pub ending: Option<LineEnd>,
    /// At any other question, Tab can complete any text.
    pub is_at_prompt: bool,
    latest: Option<(KeyEvent, Instant)>,
    /// What has come since an escape sequence that rustyline does not know, while that may be the rest of it.
    rest_of_sequence: Option<String>,
}

/// How a line is ending, where rustyline does not know.
pub enum LineEnd {
    Gathering(Paste),
    /// The user wants to go on in their own editor.
    ToEditor,
}

/// Keys that came together, and the line on each side of the cursor.
pub struct Paste {
    pub before: String,
    pub text: String,
    pub after: String,
}

impl Paste {
    pub fn is_only_enter(&self) -> bool {
        self.text == "\n"
    }

    /// The whole line, if the last key was Enter.
    pub fn entered(&self) -> Option<String> {
        let text = self.text.strip_suffix('\n')?;
        Some(format!("{}{text}{}", self.before, self.after))
    }
}

impl Bindings {
    pub fn new(terminal: Option<Arc<Terminal>>) -> Self {
        let bindings = Self(Arc::default());
        bindings.state().terminal = terminal.map(|terminal| (terminal, Handle::current()));
        bindings
    }

    pub fn state(&self) -> MutexGuard<'_, KeyState> {
        self.0.lock()
    }
}

impl ConditionalEventHandler for Bindings {
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, at: &EventContext) -> Option<Cmd> {
        let mut state = self.state();
        if event.get(1).is_some() {
            state.ending = Some(LineEnd::ToEditor);
            return Some(Cmd::AcceptLine);
        }
        state.press(*event.get(0)?, at)
    }
}

impl KeyState {
    /// Whether nothing should be drawn after the line any more.
    pub fn is_line_over(&self) -> bool {
        self.ending.is_some()
    }

    fn terminal(&self) -> Option<&Terminal> {
        Some(&self.terminal.as_ref()?.0)
    }

    fn press(&mut self, key: KeyEvent, context: &EventContext) -> Option<Cmd> {
        let line = context.line();
        let previous = self.latest.replace((key, Instant::now()));
        let is_burst = previous.is_some_and(|(_, time)| time.elapsed() < BURST);
        if let Some(LineEnd::Gathering(paste)) = self.ending.take() {
            // A carriage return and a line feed are one line break.
            let ends_pair = key == LINE_FEED && matches!(previous, Some((ENTER, _)));
            return self.gather(paste, key, ends_pair);
        }
        if let Some(rest) = self.rest_of_sequence.take().filter(|_| is_burst)
            && let Some(command) = self.go_on_with_sequence(rest, key)
        {
            return Some(command);
        }
        let is_long_paste = self
            .terminal()
            .is_some_and(|terminal| terminal.unread_bytes() >= LONG_PASTE);
        match (key, &mut self.picker) {
            // Ctrl-C clears a line that has text, and interrupts only on an empty one.
            (CTRL_C, _) => (!line.is_empty()).then_some(Cmd::Kill(Movement::WholeBuffer)),
            (CTRL_Z, _) => {
                let (terminal, runtime) = self.terminal.as_ref()?;
                runtime.block_on(terminal.suspend());
                Some(Cmd::Repaint)
            }
            (_, Some(picker)) => move_in(picker, key, line),
            // rustyline knows neither form of Shift-Enter, and does not say which sequence it has read.
            (KeyEvent(KeyCode::UnknownEscSeq, _), None) => {
                self.rest_of_sequence = Some(String::new());
                Some(Cmd::Newline)
            }
            (LINE_FEED | ENTER, None) if is_burst || context.pos() == line.len() => {
                self.start_paste('\n', Duration::ZERO, context)
            }
            (TAB, None)
                if self.is_at_prompt
                    && is_burst
                    && !can_complete(&line[..context.pos()])
                    && !is_long_paste =>
            {
                Some(Cmd::Insert(1, "\t".into()))
            }
            _ if is_long_paste => self.start_paste(text_of(key)?, PAUSE_IN_PASTE, context),
            _ => None,
        }
    }

    /// rustyline stops reading `ESC [27;2;13~` at its second semicolon. The `13` that follows means Enter.
    fn go_on_with_sequence(&mut self, mut rest: String, key: KeyEvent) -> Option<Cmd> {
        match text_of(key)? {
            digit @ '0'..='9' => {
                rest.push(digit);
                self.rest_of_sequence = Some(rest);
                Some(Cmd::Insert(1, digit.into()))
            }
            // Undoing, unlike deleting, leaves what Ctrl-Y brings back.
            '~' if rest == "13" => Some(Cmd::Undo(2)),
            '~' if !rest.is_empty() => Some(Cmd::Undo(RepeatCount::try_from(rest.len() + 1).ok()?)),
            _ => None,
        }
    }

    fn start_paste(
        &mut self,
        first: char,
        patience: Duration,
        context: &EventContext,
    ) -> Option<Cmd> {
        if !self.terminal()?.wait_for_keys_at_most(patience) {
            return None;
        }
        let (before, after) = context.line().split_at(context.pos());
        let (before, text, after) = (before.into(), first.into(), after.into());
        self.ending = Some(LineEnd::Gathering(Paste {
            before,
            text,
            after,
        }));
        // This takes the hint away.
        Some(Cmd::Repaint)
    }

    fn gather(&mut self, mut paste: Paste, key: KeyEvent, ends_pair: bool) -> Option<Cmd> {
        let terminal = self.terminal()?;
        match text_of(key) {
            _ if ends_pair => {}
            Some(character) => {
                if paste.is_only_enter() {
                    terminal.wait_for_keys_at_most(PAUSE_IN_PASTE);
                }
                paste.text.push(character);
            }
            None if paste.is_only_enter() => return Some(Cmd::AcceptLine),
            None if key == CTRL_C => return Some(Cmd::Interrupt),
            // A terminal's codes in pasted text are not part of the message.
            None => {}
        }
        self.ending = Some(LineEnd::Gathering(paste));
        Some(Cmd::Noop)
    }
}

const ENTER: KeyEvent = KeyEvent(KeyCode::Enter, Modifiers::NONE);
const TAB: KeyEvent = KeyEvent(KeyCode::Tab, Modifiers::NONE);
const LINE_FEED: KeyEvent = KeyEvent(KeyCode::Char('J'), Modifiers::CTRL);
const CTRL_C: KeyEvent = KeyEvent(KeyCode::Char('C'), Modifiers::CTRL);
const CTRL_Z: KeyEvent = KeyEvent(KeyCode::Char('Z'), Modifiers::CTRL);

fn text_of(key: KeyEvent) -> Option<char> {
    match key {
        KeyEvent(KeyCode::Char(character), Modifiers::NONE) => Some(character),
        TAB => Some('\t'),
        ENTER | LINE_FEED => Some('\n'),
        _ => None,
    }
}

fn move_in(picker: &mut Picker, key: KeyEvent, typed: &str) -> Option<Cmd> {
    picker.narrow(typed);
    match key.0 {
        KeyCode::Esc => return Some(Cmd::Interrupt),
        KeyCode::Up => picker.move_by(-1),
        KeyCode::Down => picker.move_by(1),
        KeyCode::Enter if picker.choice().is_none() => {}
        _ => return None,
    }
    Some(Cmd::Repaint)
}
