//! The keys that mean more at our prompt than rustyline gives them. All of this runs on the editor's thread.
//!
//! A terminal that does not bracket a paste sends its line breaks as Enter. So Enter does not end the line at
//! once: it makes the next read return even if no key is waiting. If a key then comes, that Enter was a line
//! break. If none does, rustyline reports the end of input, and [`Bindings::take_ending`] has the line.
//!
//! rustyline also draws the whole message again for each new row. So a long paste is gathered, and inserted at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, KeyCode, KeyEvent, Modifiers, Movement,
};
use tokio::runtime::Handle;

use super::picker::Picker;
use crate::platform::Terminal;

/// Nobody types faster than this.
const BURST: Duration = Duration::from_millis(30);
/// Drawing a long message holds up the next key of a paste.
const PAUSE_IN_PASTE: Duration = Duration::from_millis(500);
/// With this many bytes waiting to be read, the keys are a paste.
const LONG_PASTE: u64 = 512;

/// The handler of every key. Clones share their state.
#[derive(Clone)]
pub struct Bindings {
    state: Arc<Mutex<KeyState>>,
    terminal: Option<Arc<Terminal>>,
    runtime: Handle,
}

/// What the keys so far have led to.
#[derive(Default)]
pub struct KeyState {
    /// The list that is being picked from, if any.
    pub picker: Option<Picker>,
    pub ending: Option<LineEnd>,
    latest: Option<(KeyEvent, Instant)>,
    /// Whether the present burst of keys is long, or has had a line break in it.
    is_pasting: bool,
    /// The part of a long paste that is not in the line yet.
    gathered: Option<String>,
}

/// How a line has ended, where rustyline does not know.
pub enum LineEnd {
    Entered(String),
    /// The user wants to go on in their own editor.
    ToEditor,
}

impl Bindings {
    pub fn new(terminal: Option<Arc<Terminal>>) -> Self {
        Self {
            state: Arc::default(),
            terminal,
            runtime: Handle::current(),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, KeyState> {
        self.state.lock()
    }

    pub fn take_ending(&self) -> Option<LineEnd> {
        let mut state = self.state();
        state.gathered = None;
        state.ending.take()
    }

    /// Holds an Enter back until it is known whether a key follows it.
    fn hold_enter(&self, state: &mut KeyState, line: String, command: Cmd) -> Option<Cmd> {
        self.terminal
            .as_ref()
            .filter(|terminal| terminal.stop_waiting_for_keys())?;
        state.ending = Some(LineEnd::Entered(line));
        Some(command)
    }

    fn unread_bytes(&self) -> u64 {
        self.terminal
            .as_ref()
            .map_or(0, |terminal| terminal.unread_bytes())
    }

    /// Takes a key of a long paste, which goes into the line when no more input waits.
    fn gather(
        &self,
        state: &mut KeyState,
        key: KeyEvent,
        previous: Option<KeyEvent>,
        context: &EventContext,
    ) -> Option<Cmd> {
        let mut text = state.gathered.take().unwrap_or_default();
        state.is_pasting = true;
        if key == LINE_FEED && previous == Some(ENTER) {
            // The two are one line break, which this key now stands for.
            text.pop();
        }
        let is_line_break = matches!(key, ENTER | LINE_FEED);
        text.extend(text_of(key));
        if self.unread_bytes() > 0 {
            text.extend(is_line_break.then_some('\n'));
            state.gathered = Some(text);
            return Some(Cmd::Noop);
        }
        if !is_line_break {
            return Some(Cmd::Insert(1, text));
        }
        let (before, after) = context.line().split_at(context.pos());
        self.hold_enter(
            state,
            format!("{before}{text}{after}"),
            Cmd::Insert(1, text),
        )
    }

    /// A key has followed an Enter at once.
    fn go_on_pasting(
        &self,
        state: &mut KeyState,
        key: KeyEvent,
        previous: Option<KeyEvent>,
        line: &str,
    ) -> Option<Cmd> {
        self.terminal.as_ref()?.wait_for_keys();
        state.is_pasting = true;
        match (key, text_of(key)) {
            (LINE_FEED, _) if previous == Some(ENTER) => {
                self.hold_enter(state, line.into(), Cmd::Noop)
            }
            (LINE_FEED | ENTER, _) => self.hold_enter(state, line.into(), Cmd::Newline),
            (_, Some(character)) => Some(Cmd::Insert(1, format!("\n{character}"))),
            (_, None) => Some(Cmd::AcceptLine),
        }
    }
}

const ENTER: KeyEvent = KeyEvent(KeyCode::Enter, Modifiers::NONE);
const LINE_FEED: KeyEvent = KeyEvent(KeyCode::Char('J'), Modifiers::CTRL);
const CTRL_C: KeyEvent = KeyEvent(KeyCode::Char('C'), Modifiers::CTRL);
const CTRL_Z: KeyEvent = KeyEvent(KeyCode::Char('Z'), Modifiers::CTRL);

impl ConditionalEventHandler for Bindings {
    fn handle(
        &self,
        event: &Event,
        _: rustyline::RepeatCount,
        _: bool,
        context: &EventContext,
    ) -> Option<Cmd> {
        let mut state = self.state();
        let key = *event.get(0)?;
        let line = context.line();
        if event.get(1).is_some() {
            state.ending = Some(LineEnd::ToEditor);
            return Some(Cmd::AcceptLine);
        }
        let previous = state.latest.replace((key, Instant::now()));
        let pause = previous.map_or(Duration::MAX, |(_, time)| time.elapsed());
        state.is_pasting &= pause < PAUSE_IN_PASTE;
        let is_burst = state.is_pasting || pause < BURST;
        let previous = previous.map(|(key, _)| key);
        if state.ending.take().is_some() {
            return self.go_on_pasting(&mut state, key, previous, line);
        }
        let starts_long_paste = || text_of(key).is_some() && self.unread_bytes() >= LONG_PASTE;
        if state.gathered.is_some() || (state.picker.is_none() && starts_long_paste()) {
            return self.gather(&mut state, key, previous, context);
        }
        match (key, &mut state.picker) {
            // Ctrl-C clears a line that has text, and interrupts only on an empty one.
            (CTRL_C, _) => (!line.is_empty()).then_some(Cmd::Kill(Movement::WholeBuffer)),
            (CTRL_Z, _) => {
                self.runtime.block_on(self.terminal.as_ref()?.suspend());
                Some(Cmd::Repaint)
            }
            (_, Some(picker)) => move_in(picker, key, line),
            (LINE_FEED | ENTER, None) if is_burst || context.pos() == line.len() => {
                self.hold_enter(&mut state, line.into(), Cmd::Repaint)
            }
            (KeyEvent(KeyCode::Tab, _), None) => {
                state.is_pasting.then(|| Cmd::Insert(1, "\t".into()))
            }
            _ => None,
        }
    }
}

/// The sequence that opens the user's own editor, as in bash.
pub fn to_editor() -> Event {
    Event::KeySeq(vec![KeyEvent::ctrl('X'), KeyEvent::ctrl('E')])
}

fn text_of(key: KeyEvent) -> Option<char> {
    match key {
        KeyEvent(KeyCode::Char(character), Modifiers::NONE) => Some(character),
        KeyEvent(KeyCode::Tab, Modifiers::NONE) => Some('\t'),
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
