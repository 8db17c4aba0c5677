//! Tasks: a call that the server goes on with after it has answered, and that we poll until it ends.
//!
//! `toolTimeout` applies to each poll, and not to the task. So a task runs for as long as its server says
//! that it is working.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::failure::RpcError;
use super::{Failure, RequestScope, Server, ToolResult};
use crate::json::{Lenient, RawJson};

const USUAL_INTERVAL: Duration = Duration::from_millis(500);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
const LONGEST_INTERVAL: Duration = Duration::from_secs(300);
/// How many polls in a row may fail.
const MAX_LOST_POLLS: usize = 10;

/// A task that is being followed. Dropping it before its end cancels it.
pub struct Task {
    server: Arc<Server>,
    id: String,
    scope: Arc<RequestScope>,
    has_ended: bool,
    /// The keys of the questions that have been answered, since a later poll may repeat one.
    answered: HashSet<String>,
}

/// The result of `tasks/get`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Poll<'a> {
    status: Value,
    status_message: Value,
    poll_interval_ms: Value,
    input_requests: Value,
    error: Value,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
}

impl Task {
    pub fn new(server: Arc<Server>, id: String, scope: Arc<RequestScope>) -> Self {
        // A legacy server may ask its questions between two polls.
        server.wire.open(&format!("task {id}"), &scope);
        Self {
            server,
            id,
            scope,
            has_ended: false,
            answered: HashSet::new(),
        }
    }

    /// Polls until it ends. Its status is shown as the progress of its call.
    pub async fn follow(mut self) -> Result<ToolResult, Failure> {
        loop {
            // A task that cannot be reached may still end well, so it is not cancelled.
            let answer = self.get().await.inspect_err(|_| self.has_ended = true)?;
            let poll: Poll = serde_json::from_str(answer.text()).unwrap_or_default();
            let message = poll.status_message.nonempty().unwrap_or(poll.status.text());
            if let Some(outcome) = poll.outcome(message) {
                self.has_ended = true;
                return outcome;
            }
            self.scope.report_progress(0.0, None, Some(message));
            self.answer_questions(&poll.input_requests).await?;
            let stated = poll.poll_interval_ms.as_u64();
            let interval = stated.map_or(USUAL_INTERVAL, Duration::from_millis);
            tokio::time::sleep(interval.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL)).await;
        }
    }

    /// A poll changes nothing, so one that fails is sent again. The task may have acted in any case.
    async fn get(&self) -> Result<RawJson, Failure> {
        const UNKNOWN_TASK: [i64; 2] = [RpcError::INVALID_PARAMS, RpcError::METHOD_NOT_FOUND];
        let params = json!({"taskId": self.id});
        let mut lost = 0;
        loop {
            let failure = match self.server.request("tasks/get", &params, &self.scope).await {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            if lost == MAX_LOST_POLLS || UNKNOWN_TASK.map(Some).contains(&failure.code()) {
                let cause = format!("its task cannot be followed: {failure}");
                return Err(Failure::Lost(cause));
            }
            lost += 1;
            tokio::time::sleep(USUAL_INTERVAL).await;
        }
    }

    async fn answer_questions(&mut self, requests: &Value) -> Result<(), Failure> {
        let mut new: Vec<_> = requests.entries().collect();
        new.retain(|(key, _)| self.answered.insert(key.to_string()));
        if new.is_empty() {
            return Ok(());
        }
        let responses = self.server.handler().answer_all(new, &self.scope).await?;
        let params = json!({"taskId": self.id, "inputResponses": responses});
        let update = self.server.request("tasks/update", &params, &self.scope);
        update.await.map(drop).map_err(|failure| {
            Failure::Lost(format!("its task did not take the answers: {failure}"))
        })
    }
}

impl Poll<'_> {
    /// `None` while the task goes on.
    fn outcome(&self, message: &str) -> Option<Result<ToolResult, Failure>> {
        Some(match (self.status.text(), self.result) {
            ("working" | "input_required", _) => return None,
            ("completed", Some(result)) => Ok(ToolResult(RawJson::from_raw(result))),
            ("failed", _) if !self.error.is_null() => {
                Err(Failure::Refused(RpcError::read(&self.error)))
            }
            (status, _) => Err(Failure::Unfinished(format!(
                "its task has the status \"{status}\", and no result ({message})"
            ))),
        })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.server.wire.close(&format!("task {}", self.id));
        if !self.has_ended {
            self.server
                .send_unheeded("tasks/cancel", json!({"taskId": self.id}));
        }
    }
}
