//! Asking again after a reply that cannot be used.
//!
//! The reply itself is not sent back, since a model builds on a result that it has made up. It gets advice, which
//! holds for the next request alone and does not enter the history.

use std::sync::Arc;

use super::reply::{Correction, Reading};
use super::wire::Retry;
use super::{Model, ModelError, Remedy, Reply, Request, Step, TextCall, WantedCall};
use crate::protocol::{Message, Role};

const MAX_CORRECTIONS: usize = 3;

impl Model {
    /// Sends a request until it gives a usable reply, or until nothing more can be tried.
    pub async fn complete(
        &self,
        request: Request<'_>,
        mut observe: impl FnMut(Step),
    ) -> Result<Reply, ModelError> {
        let mut correction = match self.read(request, &mut observe).await? {
            Ok(reply) => return Ok(reply),
            Err(correction) => correction,
        };
        let mut meant_to_call = false;
        for _ in 0..MAX_CORRECTIONS {
            observe(Step::Again {
                warning: format!("Asking again, because {}", correction.cause),
            });
            meant_to_call |= correction.is_about_call;
            correction = match self.read_again(request, &correction, &mut observe).await? {
                Err(next) => next,
                Ok(mut reply) => {
                    if meant_to_call && reply.calls.is_empty() {
                        reply.text_call.get_or_insert(TextCall::NotMade);
                    }
                    return Ok(reply);
                }
            };
        }
        Err(ModelError::fatal(format!(
            "{} No tool ran for this reply.",
            correction.cause
        )))
    }

    async fn read_again(
        &self,
        request: Request<'_>,
        correction: &Correction,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, ModelError> {
        let advice = Arc::new(Message::from_text(Role::User, &correction.advice));
        let messages = [request.messages, &[advice]].concat();
        let asking = |retry| Request {
            messages: &messages,
            retry: Some(retry),
            ..request
        };
        if let Some(tool) = &correction.enforced_tool {
            let outcome = self.read(asking(Retry::MustCall(tool)), observe).await;
            // The APIs can demand a call, but not all can say of which tool.
            let only_reads = |call: &WantedCall| {
                request
                    .turn
                    .is_some_and(|turn| (turn.only_reads)(&call.name))
            };
            match &outcome {
                Ok(Ok(reply)) if !reply.calls.iter().all(only_reads) => {}
                Err(error) if error.kind == Remedy::Refused => {}
                _ => return outcome,
            }
        }
        self.read(asking(Retry::Free), observe).await
    }

    async fn read(
        &self,
        request: Request<'_>,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, ModelError> {
        match self.send(request, observe).await {
            Err(error) if error.kind == Remedy::BadCall => {
                Ok(Err(Correction::refused_call(&error)))
            }
            outcome => outcome,
        }
    }
}
