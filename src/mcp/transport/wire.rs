//! What is remembered of all that passes between us and one server, across its connections: its frames,
//! its stderr and its faults. Notifications take effect here, in the order in which they arrived, and so
//! before the reply that follows them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use serde_json::Value;

use super::logging::LogMessage;
use crate::config::Detail;
use crate::json::Lenient;
use crate::mcp::Diagnostic;
use crate::mcp::diagnostic::HangUp;
use crate::mcp::forms::Forms;
use crate::protocol::{Event, Hint, Problem, Reporter};
use crate::text::{Tail, shorten};

/// A server that has more faults than this has shown enough.
const MAX_DIAGNOSTICS: usize = 1_000;

/// All that has passed between us and one server.
pub struct Wire {
    pub server: String,
    pub reporter: Reporter,
    pub stderr: Tail,
    pub frames: Tail,
    /// What it has printed on stdout that is not JSON-RPC.
    pub stray: Tail,
    pub forms: Forms,
    /// The latest HTTP response that asked for a login, in words.
    pub refusal: Mutex<Option<String>>,
    pub lists_changed: AtomicBool,
    /// The resources that the user has attached, and so should hear of a change to.
    pub attached: Mutex<HashSet<String>>,
    detail: Detail,
    /// The ids of the running calls that have made progress since they were last looked at.
    progressed: Mutex<HashSet<String>>,
    /// By progress token.
    watched: Mutex<HashMap<String, Watched>>,
    diagnostics: Mutex<Vec<Diagnostic>>,
    hang_up: Mutex<Option<HangUp>>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Sent,
    Received,
}

/// What a request's progress is shown as.
#[derive(Clone)]
pub struct Watched {
    /// The call that made the request, if one did.
    pub call_id: Option<String>,
    pub name: String,
}

impl Wire {
    pub fn new(server: &str, reporter: Reporter, detail: Detail) -> Arc<Self> {
        Arc::new(Self {
            server: server.into(),
            reporter,
            stderr: Tail::default(),
            frames: Tail::default(),
            stray: Tail::default(),
            forms: Forms::default(),
            refusal: Mutex::default(),
            lists_changed: AtomicBool::new(false),
            attached: Mutex::default(),
            detail,
            progressed: Mutex::default(),
            watched: Mutex::default(),
            diagnostics: Mutex::default(),
            hang_up: Mutex::default(),
        })
    }

    pub fn log(&self, direction: Direction, frame: &str) {
        let arrow = match direction {
            Direction::Sent => '→',
            Direction::Received => '←',
        };
        let lead = format!("{} {arrow}", jiff::Timestamp::now().strftime("%T%.3f"));
        self.frames
            .push(&format!("{lead} {}", shorten(frame, 10_000)));
        if self.detail == Detail::Frames {
            self.reporter.emit(Event::Frame {
                server: self.server.clone(),
                text: format!("{lead} {frame}"),
            });
        }
    }

    /// Acts on a notification.
    pub fn observe(&self, method: &str, frame: &str) {
        let params = || serde_json::from_str::<Value>(frame).unwrap_or_default()["params"].take();
        match method {
            "notifications/progress" => self.report_progress(&params()),
            "notifications/message" => self.report_log_message(&LogMessage::read(&params())),
            "notifications/resources/updated" => self.report_update(params()["uri"].text()),
            _ if method.ends_with("/list_changed") => self.lists_changed.store(true, Relaxed),
            _ => {}
        }
    }

    fn report_log_message(&self, message: &LogMessage) {
        self.stderr.push(&message.text);
        let line = format!("{}: {}", self.server, message.text);
        if message.is_serious {
            self.reporter.warn(line);
        } else if self.detail >= Detail::WholeResults {
            self.reporter.notice(line);
        }
    }

    /// It is said once, until the resource is attached again.
    fn report_update(&self, uri: &str) {
        if self.attached.lock().remove(uri) {
            self.reporter.notice(format!(
                "{uri} has changed since you attached it. @{uri} attaches it again."
            ));
        }
    }

    fn report_progress(&self, params: &Value) {
        let Some(watched) = self
            .watched
            .lock()
            .get(&params["progressToken"].to_string())
            .cloned()
        else {
            return;
        };
        self.progressed.lock().extend(watched.call_id.clone());
        self.reporter.emit(Event::Progress {
            id: watched.call_id,
            tool: watched.name,
            progress: params["progress"].as_f64().unwrap_or_default(),
            total: params["total"].as_f64(),
            message: params["message"]
                .nonempty()
                .map(|message| shorten(message, 200).into()),
        });
    }

    /// Whether a call has made progress since this was last asked.
    pub fn take_progress(&self, call_id: &str) -> bool {
        self.progressed.lock().remove(call_id)
    }

    pub fn watch_progress(&self, token: &str, watched: Watched) {
        self.watched.lock().insert(token.into(), watched);
    }

    pub fn unwatch_progress(&self, token: &str) {
        if let Some(id) = self
            .watched
            .lock()
            .remove(token)
            .and_then(|watched| watched.call_id)
        {
            self.progressed.lock().remove(&id);
        }
    }

    /// Keeps a fault, and tells the user the first time. Stray output is common, and goes to the log instead.
    pub fn note(&self, diagnostic: Diagnostic) {
        let mut known = self.diagnostics.lock();
        let is_new = known.len() < MAX_DIAGNOSTICS && !known.contains(&diagnostic);
        match &diagnostic {
            Diagnostic::StrayOutput(text) => {
                self.stray.push(text);
                self.stderr.push(&diagnostic.to_string());
            }
            Diagnostic::RefreshFailed(_) | Diagnostic::MalformedResult { .. } => {
                self.warn(&diagnostic)
            }
            _ if is_new => self.warn(&diagnostic),
            _ => {}
        }
        if is_new {
            known.push(diagnostic);
        }
    }

    fn warn(&self, diagnostic: &Diagnostic) {
        let mut problem = Problem::from(format!("Server {}: {diagnostic}", self.server));
        problem.hint = (*diagnostic == Diagnostic::WantsRoots).then_some(Hint::GiveRoots);
        self.reporter.warn(problem);
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.diagnostics.lock().clone()
    }

    /// Forgets the faults so far, for a server that starts afresh.
    pub fn forget_diagnostics(&self) {
        self.diagnostics.lock().clear();
    }

    pub fn set_hang_up(&self, cause: Option<HangUp>) {
        *self.hang_up.lock() = cause;
    }

    pub fn hang_up(&self) -> Option<HangUp> {
        *self.hang_up.lock()
    }
}
