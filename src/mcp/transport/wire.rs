//! What is remembered of all that passes between us and one server, across its connections: its frames,
//! its stderr and its faults. Notifications take effect here, in the order in which they arrived, and so
//! before the reply that follows them.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::Value;
use serde_json::value::RawValue;

use super::frame::{NonFinite, repair};
use crate::config::{Detail, Strictness};
use crate::json::{self, Lenient};
use crate::mcp::diagnostic::{HangUp, RefusedFrame};
use crate::mcp::{Diagnostic, RequestScope};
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
    /// The latest HTTP response that asked for a login, in words.
    pub refusal: Mutex<Option<String>>,
    pub lists_changed: AtomicBool,
    /// The resources that the user has attached, and so should hear of a change to.
    pub attached: Mutex<HashSet<String>>,
    detail: Detail,
    pub strictness: Strictness,
    /// Why an official client would have refused some frames, until that has been reported.
    refused_frames: Mutex<Vec<RefusedFrame>>,
    /// The requests that have no reply yet, oldest first, each with its progress token.
    open: Mutex<Vec<(String, Arc<RequestScope>)>>,
    pub diagnostics: Mutex<Vec<Diagnostic>>,
    pub hang_up: Mutex<Option<HangUp>>,
}

impl Wire {
    pub fn new(
        server: &str,
        reporter: Reporter,
        detail: Detail,
        strictness: Strictness,
    ) -> Arc<Self> {
        Arc::new(Self {
            server: server.into(),
            reporter,
            stderr: Tail::default(),
            frames: Tail::default(),
            stray: Tail::default(),
            refusal: Mutex::default(),
            lists_changed: AtomicBool::new(false),
            attached: Mutex::default(),
            detail,
            strictness,
            refused_frames: Mutex::default(),
            open: Mutex::default(),
            diagnostics: Mutex::default(),
            hang_up: Mutex::default(),
        })
    }

    pub fn log_sent(&self, frame: &str) {
        self.log('→', frame);
    }

    pub fn log_received(&self, frame: &str) {
        self.log('←', frame);
    }

    fn log(&self, arrow: char, frame: &str) {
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
            "notifications/message" => self.report_log_message(&params()),
            "notifications/resources/updated" => self.report_update(params()["uri"].text()),
            _ if method.ends_with("/list_changed") => self.lists_changed.store(true, Relaxed),
            _ => {}
        }
    }

    /// MCP has deprecated log messages.
    fn report_log_message(&self, params: &Value) {
        let (level, data) = (params["level"].text(), &params["data"]);
        let words = match data["msg"].as_str() {
            // FastMCP wraps each message in an object.
            Some(words) if data["extra"].is_null() => words.to_owned(),
            _ => data.to_plain(),
        };
        // With this indent, no later line can pass for one of our own.
        let words = words.replace('\n', "\n  ");
        let text = match params["logger"].nonempty() {
            Some(logger) => format!("[{level} {logger}] {words}"),
            None => format!("[{level}] {words}"),
        };
        let text = shorten(&text, 2_000);
        self.stderr.push(&text);
        let line = format!("{}: {text}", self.server);
        if ["warning", "error", "critical", "alert", "emergency"].contains(&level) {
            self.reporter.warn(line);
        } else if self.detail >= Detail::WholeResults {
            self.reporter.notice(line);
        }
    }

    /// The user hears of a change once, until the resource is attached again.
    fn report_update(&self, uri: &str) {
        if self.attached.lock().remove(uri) {
            self.reporter.notice(format!(
                "{uri} has changed since you attached it. @{uri} attaches it again."
            ));
        }
    }

    fn report_progress(&self, params: &Value) {
        let token = params["progressToken"].to_string();
        if let Some((_, scope)) = self.open.lock().iter().find(|(open, _)| *open == token) {
            let progress = params["progress"].as_f64().unwrap_or_default();
            let total = params["total"].as_f64();
            scope.report_progress(progress, total, params["message"].nonempty());
        }
    }

    pub fn open(&self, token: &str, scope: &Arc<RequestScope>) {
        self.open.lock().push((token.into(), scope.clone()));
    }

    pub fn close(&self, token: &str) {
        self.open.lock().retain(|(open, _)| open != token);
    }

    pub fn open_scopes(&self) -> Vec<Arc<RequestScope>> {
        let open = self.open.lock();
        let scopes = open.iter().map(|(_, scope)| scope.clone());
        scopes.unique_by(Arc::as_ptr).collect()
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
            _ if let (Strictness::Strict, Some(refusal)) =
                (self.strictness, diagnostic.as_refusal()) =>
            {
                let mut refused = self.refused_frames.lock();
                if refused.len() < MAX_DIAGNOSTICS && !refused.contains(&refusal) {
                    refused.push(refusal);
                }
            }
            _ if is_new => self.warn(&diagnostic),
            _ => {}
        }
        if is_new {
            known.push(diagnostic);
        }
    }

    /// Why an official client would have refused frames, since this was last asked.
    pub fn take_refused_frames(&self) -> Vec<RefusedFrame> {
        std::mem::take(&mut self.refused_frames.lock())
    }

    fn warn(&self, diagnostic: &Diagnostic) {
        let mut problem = Problem::from(format!("Server {}: {diagnostic}", self.server));
        problem.hint = (*diagnostic == Diagnostic::WantsRoots).then_some(Hint::GiveRoots);
        self.reporter.warn(problem);
    }
}

/// A call's frame for the log, which has its arguments and its result already. If those are long, `…` stands for them.
///
/// They are left out whole, since a cut could leave a part of a secret that is no longer known for one.
pub fn without_bulk(frame: &str) -> String {
    const LONG: usize = 500;
    let frame = &*with_plain_escapes(frame.trim_end());
    let field = |json, name: &str| {
        Some(
            serde_json::from_str::<HashMap<&str, &RawValue>>(json)
                .ok()?
                .get(name)?
                .get(),
        )
    };
    let bulk = || field(frame, "result").or_else(|| field(field(frame, "params")?, "arguments"));
    match (frame.len() > LONG).then(bulk).flatten() {
        Some(bulk) if bulk.len() > LONG => {
            let start = bulk.as_ptr().addr() - frame.as_ptr().addr();
            format!("{}…{}", &frame[..start], &frame[start + bulk.len()..])
        }
        _ => frame.into(),
    }
}

/// A frame with its strings spelled as ours are, so that a secret in them is known however the server has escaped it.
pub fn with_plain_escapes(frame: &str) -> Cow<'_, str> {
    if !frame.contains("\\u") && !frame.contains("\\/") {
        return frame.into();
    }
    // A string with half an emoji cannot be read until it is repaired.
    let repaired = repair(frame, NonFinite::Word);
    let respelled = json::map_keys_and_strings(&repaired, |text| Some(text.into()));
    respelled.unwrap_or(repaired).into()
}

#[cfg(test)]
mod tests {
    use super::{with_plain_escapes, without_bulk};

    #[test]
    fn half_an_emoji_keeps_no_escape_beside_it() {
        let respelled = with_plain_escapes(r#"["\ud83c a\u002Bb"]"#);
        assert_eq!(respelled, "[\"\u{fffd} a+b\"]");
    }

    #[test]
    fn a_long_result_is_left_out_whatever_its_escapes() {
        for filling in ["x", "é", r"\u00e9", r"\/", r"\ud83c"] {
            let frame = format!(
                r#"{{"id":"\u0041","result":["{}"],"n":1}}"#,
                filling.repeat(600)
            );
            assert_eq!(without_bulk(&frame), r#"{"id":"A","result":…,"n":1}"#);
        }
    }
}
