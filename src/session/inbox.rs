//! How a running turn is reached from outside.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::protocol::Cancelled;

/// Takes what the user says while a turn runs. Clones reach the same agent.
#[derive(Clone, Default)]
pub struct Inbox(Arc<Queue>);

#[derive(Default)]
struct Queue {
    steering: Mutex<Vec<String>>,
    cancellation: Notify,
}

impl Inbox {
    /// Queues a message, which the model gets at the turn's next step.
    pub fn steer(&self, text: impl Into<String>) {
        self.steering().push(text.into());
    }

    /// Ends the operation that is running, if one is.
    pub fn cancel(&self) {
        self.0.cancellation.notify_waiters();
    }

    /// Removes and returns the queued messages. Those that are left when a turn ends can start the next.
    pub fn take_steering(&self) -> Vec<String> {
        std::mem::take(&mut self.steering())
    }

    /// The queued messages, oldest first.
    pub fn queued(&self) -> Vec<String> {
        self.steering().clone()
    }

    /// Removes the oldest message, once it is in the history. Until then a cancellation leaves it queued.
    pub(super) fn mark_delivered(&self) {
        let mut steering = self.steering();
        if !steering.is_empty() {
            steering.remove(0);
        }
    }

    /// Runs `work` unless it is cancelled first.
    pub async fn until_cancelled<T>(
        &self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            () = self.0.cancellation.notified() => Err(Cancelled.into()),
            outcome = work => outcome,
        }
    }

    fn steering(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.steering.lock()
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
