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
use crate::text::shorten;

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
        }
    }

    pub fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) {
        self.has_progressed.store(true, Relaxed);
        self.reporter.emit(Event::Progress {
            id: self.call_id.clone(),
            tool: self.name.clone(),
            progress,
            total,
            message: message.map(|message| shorten(message, 200).into()),
        });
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
