//! The keys that mean more at our prompt than rustyline gives them. All of this runs on the editor's thread.
//!
//! A terminal that does not bracket a paste sends its line breaks as Enter. So Enter does not end the line at
//! once: it makes the next read return even if no key is waiting. If a key then comes, that Enter was a line
//! break. If none does, rustyline reports the end of input, and [`KeyState::take_ending`] has the line.
//!
//! rustyline also draws the whole message again for each new row. So a long paste is gathered, and inserted at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use rustyline::{
    Cmd, ConditionalEventHandler, Event, EventContext, KeyCode, KeyEvent, Modifiers, Movement,
    RepeatCount,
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
pub struct Bindings(Arc<Mutex<KeyState>>);

/// What the keys so far have led to.
#[derive(Default)]
pub struct KeyState {
    /// With the runtime on which it is suspended.
    terminal: Option<(Arc<Terminal>, Handle)>,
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
    pub fn take_ending(&mut self) -> Option<LineEnd> {
        self.gathered = None;
        self.ending.take()
    }

    fn terminal(&self) -> Option<&Terminal> {
        Some(&self.terminal.as_ref()?.0)
    }

    fn press(&mut self, key: KeyEvent, context: &EventContext) -> Option<Cmd> {
        let line = context.line();
        let previous = self.latest.replace((key, Instant::now()));
        let pause = previous.map_or(Duration::MAX, |(_, time)| time.elapsed());
        self.is_pasting &= pause < PAUSE_IN_PASTE;
        let is_burst = self.is_pasting || pause < BURST;
        // A carriage return and a line feed are one line break.
        let ends_pair = key == LINE_FEED && matches!(previous, Some((ENTER, _)));
        if self.ending.take().is_some() {
            // This key has followed an Enter at once.
            self.terminal()?.wait_for_keys();
            self.is_pasting = true;
            return match (key, text_of(key)) {
                _ if ends_pair => self.hold_enter(line.into(), Cmd::Noop),
                (LINE_FEED | ENTER, _) => self.hold_enter(line.into(), Cmd::Newline),
                (_, Some(character)) => Some(Cmd::Insert(1, format!("\n{character}"))),
                (_, None) => Some(Cmd::AcceptLine),
            };
        }
        let starts_long_paste = || text_of(key).is_some() && self.unread_bytes() >= LONG_PASTE;
        if self.gathered.is_some() || (self.picker.is_none() && starts_long_paste()) {
            let mut text = self.gathered.take().unwrap_or_default();
            if ends_pair {
                text.pop();
            }
            return self.gather(text, key, context);
        }
        match (key, &mut self.picker) {
            // Ctrl-C clears a line that has text, and interrupts only on an empty one.
            (CTRL_C, _) => (!line.is_empty()).then_some(Cmd::Kill(Movement::WholeBuffer)),
            (CTRL_Z, _) => {
                let (terminal, runtime) = self.terminal.as_ref()?;
                runtime.block_on(terminal.suspend());
                Some(Cmd::Repaint)
            }
            (_, Some(picker)) => move_in(picker, key, line),
            (LINE_FEED | ENTER, None) if is_burst || context.pos() == line.len() => {
                self.hold_enter(line.into(), Cmd::Repaint)
            }
            (KeyEvent(KeyCode::Tab, _), None) if self.is_pasting => {
                Some(Cmd::Insert(1, "\t".into()))
            }
            _ => None,
        }
    }

    /// Holds an Enter back until it is known whether a key follows it.
    fn hold_enter(&mut self, line: String, command: Cmd) -> Option<Cmd> {
        if !self.terminal()?.stop_waiting_for_keys() {
            return None;
        }
        self.ending = Some(LineEnd::Entered(line));
        Some(command)
    }

    fn unread_bytes(&self) -> u64 {
        self.terminal().map_or(0, Terminal::unread_bytes)
    }

    /// Adds a key to the `text` of a long paste, which goes into the line when no more input waits.
    fn gather(&mut self, mut text: String, key: KeyEvent, context: &EventContext) -> Option<Cmd> {
        self.is_pasting = true;
        let is_line_break = matches!(key, ENTER | LINE_FEED);
        text.extend(text_of(key));
        if self.unread_bytes() > 0 {
            text.extend(is_line_break.then_some('\n'));
            self.gathered = Some(text);
            return Some(Cmd::Noop);
        }
        if !is_line_break {
            return Some(Cmd::Insert(1, text));
        }
        let (before, after) = context.line().split_at(context.pos());
        self.hold_enter(format!("{before}{text}{after}"), Cmd::Insert(1, text))
    }
}

const ENTER: KeyEvent = KeyEvent(KeyCode::Enter, Modifiers::NONE);
const LINE_FEED: KeyEvent = KeyEvent(KeyCode::Char('J'), Modifiers::CTRL);
const CTRL_C: KeyEvent = KeyEvent(KeyCode::Char('C'), Modifiers::CTRL);
const CTRL_Z: KeyEvent = KeyEvent(KeyCode::Char('Z'), Modifiers::CTRL);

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
