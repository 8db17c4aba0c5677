//! Where all goes that one request to a server brings about: progress, forms, and requests for the model.
//!
//! A modern server returns its questions in the result, so their request is known. A legacy one sends them by
//! themselves, and they may then belong to any request that is open.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::protocol::{Event, Reporter};
use crate::text::{Excerpt, shorten};

/// Made for each request, by the executor.
pub struct RequestScope {
    pub call_id: String,
    /// What its progress is shown as.
    pub name: String,
    pub reporter: Reporter,
    /// None where no model may be asked.
    pub sampling: Option<mpsc::Sender<SamplingRequest>>,
    pub prepared_answers: FormAnswers,
    pub given_answers: FormAnswers,
    /// Whether progress has been reported since this was last cleared.
    pub has_progressed: AtomicBool,
    pub progress_messages: Mutex<Option<Excerpt>>,
    /// Each request that was sent for it, and each reply.
    pub frames: Mutex<Vec<String>>,
}

/// Results of `elicitation/create`, in order.
pub type FormAnswers = Arc<Mutex<VecDeque<Value>>>;

/// One `sampling/createMessage`. MCP has deprecated it.
pub struct SamplingRequest {
    pub server: String,
    pub params: Value,
    /// Takes the result, or the reason for refusing.
    pub reply: oneshot::Sender<Result<Value>>,
}

impl RequestScope {
    pub fn new(call_id: &str, name: &str, reporter: &Reporter) -> Self {
        Self {
            call_id: call_id.into(),
            name: name.into(),
            reporter: reporter.clone(),
            sampling: None,
            prepared_answers: FormAnswers::default(),
            given_answers: FormAnswers::default(),
            has_progressed: AtomicBool::new(false),
            progress_messages: Mutex::default(),
            frames: Mutex::default(),
        }
    }

    pub fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        const MAX_KEPT: usize = 12_000;
        self.has_progressed.store(true, Relaxed);
        if let Some(message) = message {
            let mut kept = self.progress_messages.lock();
            let kept = kept.get_or_insert_with(|| Excerpt::new(MAX_KEPT));
            kept.push(format!("{}\n", message.trim_end_matches('\n')).as_bytes());
        }
        let last_line = message.and_then(|all| all.trim_end().rsplit(['\n', '\r']).next());
        self.reporter.emit(Event::Progress {
            id: self.call_id.clone(),
            tool: self.name.clone(),
            progress,
            total,
            message: last_line.map(|line| shorten(line, 200).into()),
        });
    }

    pub fn take_progress_messages(&self) -> Option<String> {
        self.progress_messages
            .lock()
            .take()
            .map(|all| all.to_string())
    }
}

/// Hands a server's request for a reply to the oldest of its open requests that may ask a model.
pub async fn sample(server: &str, params: &Value, scopes: &[Arc<RequestScope>]) -> Result<Value> {
    let (reply, result) = oneshot::channel();
    let request = SamplingRequest {
        server: server.into(),
        params: params.clone(),
        reply,
    };
    if let Some(desk) = scopes.iter().find_map(|scope| scope.sampling.as_ref())
        && desk.send(request).await.is_ok()
        && let Ok(result) = result.await
    {
        return result;
    }
    bail!(
        "it asked for the model, which a server can use only during a call that the model has made"
    )
}
