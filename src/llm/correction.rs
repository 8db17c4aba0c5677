//! Asking again after a reply that cannot be used.
//!
//! The reply itself is not sent back, since a model builds on a result that it has made up. It gets advice, which
//! holds for the next request alone and does not enter the history.

use std::sync::Arc;

use super::model::{Model, Step};
use super::refusal::{Error, Kind};
use super::reply::{Correction, Reading, Reply, TextCall};
use super::wire::{Delta, Request, Retry};
use crate::message::{Message, Role};

const MAX_CORRECTIONS: usize = 3;
/// The whole reply by which a model says that the call in its last reply was only an example.
pub const EXAMPLE: &str = "EXAMPLE";

impl Model {
    /// Sends a request until it gives a usable reply, or until nothing more can be tried.
    pub async fn complete(
        &self,
        request: Request<'_>,
        mut observe: impl FnMut(Step),
    ) -> Result<Reply, Error> {
        let mut correction = match self.read(request, &mut observe).await? {
            Reading::Usable(reply) => return Ok(reply),
            Reading::Unusable(correction) => correction,
        };
        let mut meant_to_call = false;
        for _ in 0..MAX_CORRECTIONS {
            observe(Step::Again {
                warning: format!("Asking again, because {}", correction.cause),
            });
            meant_to_call |= correction.doubted.is_some();
            correction = match self.read_again(request, &correction, &mut observe).await? {
                Reading::Unusable(next) => next,
                Reading::Usable(reply) => {
                    let (mut reply, shown) = match correction.doubted {
                        Some(doubted) if is_example(&reply) => {
                            meant_to_call = false;
                            (doubted.reply, doubted.shown_bytes)
                        }
                        _ => (reply, 0),
                    };
                    if meant_to_call && reply.calls.is_empty() {
                        reply.text_call = Some(TextCall::NotMade);
                    }
                    if shown < reply.text.len() {
                        observe(Step::Delta(Delta::Text(reply.text[shown..].into())));
                    }
                    return Ok(reply);
                }
            };
        }
        Err(Error::fatal(format!(
            "{} No tool ran for this reply.",
            correction.cause
        )))
    }

    /// The reply's text is not shown as it comes, since it may only be the word for an example.
    async fn read_again(
        &self,
        request: Request<'_>,
        correction: &Correction,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, Error> {
        let advice = Arc::new(Message::from_text(Role::User, &correction.advice));
        let messages = [request.messages, &[advice]].concat();
        let mut observe = |step: Step| match step {
            Step::Delta(Delta::Text(_) | Delta::Retract(_)) => {}
            step => observe(step),
        };
        let asking = |retry| Request {
            messages: &messages,
            retry,
            ..request
        };
        let enforced = correction.enforced_tool.as_deref().map(Retry::MustCall);
        let mut reading = match self
            .read(asking(enforced.or(Some(Retry::Free))), &mut observe)
            .await
        {
            Err(error) if enforced.is_some() && error.kind == Kind::Refused => {
                self.read(asking(Some(Retry::Free)), &mut observe).await?
            }
            reading => reading?,
        };
        if let Reading::Unusable(Correction {
            doubted: Some(doubted),
            ..
        }) = &mut reading
        {
            doubted.shown_bytes = 0;
        }
        Ok(reading)
    }

    async fn read(
        &self,
        request: Request<'_>,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, Error> {
        match self.send(request, observe).await {
            Err(error) if error.kind == Kind::BadCall => {
                Ok(Reading::Unusable(Correction::refused_call(&error)))
            }
            outcome => outcome,
        }
    }
}

fn is_example(reply: &Reply) -> bool {
    let word = reply.text.trim_matches(|c: char| !c.is_alphabetic());
    reply.calls.is_empty() && word.eq_ignore_ascii_case(EXAMPLE)
}
