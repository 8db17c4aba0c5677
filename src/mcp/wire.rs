//! Everything that passes between us and one server goes by here: it is logged, and its notifications take
//! effect in the order in which they arrived, before the reply that follows them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::json;

use crate::event::{Event, Reporter};
use crate::tail::Tail;
use crate::text::{Lenient, shorten};

pub struct Wire {
    pub server: String,
    pub reporter: Reporter,
    pub stderr: Tail,
    pub frames: Tail,
    pub lists_changed: AtomicBool,
    shows_frames: bool,
    /// Progress tokens, with the name of what they belong to.
    watched: Mutex<HashMap<String, String>>,
    /// Why we hung up, where we did.
    fault: Mutex<Option<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Wire {
    pub fn new(server: &str, reporter: Reporter, shows_frames: bool) -> Arc<Self> {
        Arc::new(Self {
            server: server.into(),
            reporter,
            stderr: Tail::default(),
            frames: Tail::default(),
            lists_changed: AtomicBool::new(false),
            shows_frames,
            watched: Mutex::default(),
            fault: Mutex::default(),
        })
    }

    pub fn log(&self, arrow: char, frame: &str) {
        self.frames.push(&format!("{arrow} {}", shorten(frame, 10_000)));
        if self.shows_frames {
            self.reporter
                .emit(Event::Frame { server: self.server.clone(), text: format!("{arrow} {frame}") });
        }
    }

    pub fn observe(&self, message: &ServerJsonRpcMessage) {
        let JsonRpcMessage::Notification(notification) = message else { return };
        let notification = json!(notification);
        let (method, params) = (notification["method"].text(), &notification["params"]);
        if method.ends_with("/list_changed") {
            self.lists_changed.store(true, Relaxed);
        } else if method == "notifications/progress"
            && let Some(tool) = lock(&self.watched).get(&params["progressToken"].to_string())
        {
            self.reporter.emit(Event::Progress {
                tool: tool.clone(),
                progress: params["progress"].as_f64().unwrap_or_default(),
                total: params["total"].as_f64(),
                message: params["message"].nonempty().map(|message| shorten(message, 200).into()),
            });
        }
    }

    pub fn watch_progress(&self, token: &str, name: &str) {
        lock(&self.watched).insert(token.into(), name.into());
    }

    pub fn unwatch_progress(&self, token: &str) {
        lock(&self.watched).remove(token);
    }

    pub fn set_fault(&self, fault: Option<String>) {
        *lock(&self.fault) = fault;
    }

    pub fn fault(&self) -> Option<String> {
        lock(&self.fault).clone()
    }
}

/// Puts one of rmcp's own transports on the wire.
pub struct Tapped<T>(pub T, pub Arc<Wire>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tapped<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.1.log('→', &json!(message).to_string());
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.0.receive().await?;
        self.1.log('←', &json!(message).to_string());
        self.1.observe(&message);
        Some(message)
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}
