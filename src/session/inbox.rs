//! How a running turn is reached from outside.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::Notify;

use crate::protocol::Cancelled;

/// Takes what the user says while a turn runs. Clones reach the same session.
#[derive(Clone, Default)]
pub struct Inbox {
    steering: Rc<RefCell<Vec<String>>>,
    cancellation: Rc<Notify>,
    /// The cancellations of the sessions that this one descends from.
    inherited: Vec<Rc<Notify>>,
    /// For a helper, the messages that wait for its parent.
    parents_steering: Rc<RefCell<Vec<String>>>,
}

impl Inbox {
    /// One that is cancelled with this one, and can be cancelled alone.
    pub(super) fn child(&self) -> Self {
        let mut child = Self::default();
        child.inherited.extend(self.cancellations().cloned());
        child
    }

    /// As [`Self::child`], for a helper.
    pub(super) fn for_helper(&self) -> Self {
        Self {
            parents_steering: self.steering.clone(),
            ..self.child()
        }
    }

    /// Whether the user has said something that a helper's parent has to hear first.
    pub(super) fn has_news_for_parent(&self) -> bool {
        !self.parents_steering.borrow().is_empty()
    }

    /// Whether a message waits, for this session or for its parent.
    pub(super) fn has_news(&self) -> bool {
        !self.steering.borrow().is_empty() || self.has_news_for_parent()
    }

    fn cancellations(&self) -> impl Iterator<Item = &Rc<Notify>> {
        self.inherited.iter().chain([&self.cancellation])
    }

    /// Queues a message, which the model gets at the turn's next step.
    pub fn steer(&self, text: impl Into<String>) {
        self.steering.borrow_mut().push(text.into());
    }

    /// Ends the operation that is running, if one is.
    pub fn cancel(&self) {
        self.cancellation.notify_waiters();
    }

    /// Removes and returns the queued messages. Those that are left when a turn ends can start the next.
    pub fn take_steering(&self) -> Vec<String> {
        self.steering.take()
    }

    /// The queued messages, oldest first.
    pub fn queued(&self) -> Vec<String> {
        self.steering.borrow().clone()
    }

    /// Removes and returns the latest message, unless it has been delivered.
    pub fn take_latest(&self) -> Option<String> {
        self.steering.borrow_mut().pop()
    }

    /// Removes the oldest message if it is still `text`, which may have been taken back while its attachments were read.
    pub(super) fn deliver(&self, text: &str) -> bool {
        let mut steering = self.steering.borrow_mut();
        let is_still_there = steering.first().is_some_and(|oldest| oldest == text);
        if is_still_there {
            steering.remove(0);
        }
        is_still_there
    }

    /// Runs `work` unless it is cancelled first.
    pub fn until_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        // Boxed at once, since a turn's future is large enough to overflow a small stack when it is moved.
        let work = Box::pin(work);
        let orders = self.cancellations().map(|order| Box::pin(order.notified()));
        async {
            tokio::select! {
                biased;
                _ = futures::future::select_all(orders) => Err(Cancelled.into()),
                outcome = work => outcome,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::protocol::Cancelled;

    #[test]
    fn cancelling_ends_only_the_work_that_is_running() {
        let inbox = Inbox::default();
        let mut running = Box::pin(inbox.until_cancelled::<()>(std::future::pending()));
        assert!((&mut running).now_or_never().is_none());
        inbox.cancel();
        assert!(
            running
                .now_or_never()
                .unwrap()
                .unwrap_err()
                .is::<Cancelled>()
        );
        assert!(
            inbox
                .until_cancelled(async { Ok(()) })
                .now_or_never()
                .unwrap()
                .is_ok()
        );
    }
}
