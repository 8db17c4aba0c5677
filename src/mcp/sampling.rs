//! Sampling: a server's request for a reply from the model. MCP has deprecated it.
//!
//! This layer knows no model. It hands each request to whoever is at the desk, which is the running turn.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::transport::wire::Wire;

/// Where servers leave their requests. Clones are the same desk.
#[derive(Clone, Default)]
pub struct SamplingDesk(Arc<Mutex<Option<mpsc::Sender<SamplingRequest>>>>);

/// One `sampling/createMessage`.
pub struct SamplingRequest {
    pub server: String,
    pub params: Value,
    /// Takes the result, or the reason for refusing.
    pub reply: oneshot::Sender<Result<Value, String>>,
}

impl SamplingDesk {
    /// Requests come here until the receiver is dropped.
    pub fn open(&self) -> mpsc::Receiver<SamplingRequest> {
        let (requests, receiver) = mpsc::channel(1);
        *self.0.lock() = Some(requests);
        receiver
    }

    pub(super) async fn ask(&self, wire: &Wire, params: &Value) -> Result<Value, String> {
        let (reply, result) = oneshot::channel();
        let request = SamplingRequest {
            server: wire.server.clone(),
            params: params.clone(),
            reply,
        };
        let desk = self.0.lock().clone();
        if let Some(desk) = desk
            && desk.send(request).await.is_ok()
            && let Ok(result) = result.await
        {
            return result;
        }
        Err("it asked for the model, which a server can use only during a call that the model has made".into())
    }
}
