//! Time limits that count only the time for which this process runs.
//!
//! The system's clock goes on while a process is stopped, and on some systems while the computer sleeps. A
//! plain timeout then fires on waking, before the answer that is waiting has been read.

use std::pin::pin;
use std::time::Duration;

use tokio::time::Instant;

const TICK: Duration = Duration::from_millis(250);
/// A tick that ends later than this has been slept through.
const MAX_LATENESS: Duration = Duration::from_millis(100);

/// An allowance of time, which several pieces of work can share.
pub struct Countdown {
    left: Duration,
}

impl Countdown {
    pub fn new(limit: Duration) -> Self {
        Self { left: limit }
    }

    /// `None` if the time runs out first.
    pub async fn run<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        while !self.left.is_zero() {
            let tick = self.left.min(TICK);
            let began = Instant::now();
            let outcome = tokio::time::timeout(tick, &mut work).await;
            let spent = began.elapsed();
            if spent < tick + MAX_LATENESS {
                self.left = self.left.saturating_sub(spent);
            }
            if let Ok(output) = outcome {
                return Some(output);
            }
        }
        None
    }
}

/// `None` if `limit` runs out first.
pub fn timeout<T>(
    limit: Duration,
    work: impl Future<Output = T>,
) -> impl Future<Output = Option<T>> {
    // Unboxed, each layer would have room for the work again, which overflows the stack of a debug build.
    let work = Box::pin(work);
    async move { Countdown::new(limit).run(work).await }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn time_that_was_slept_through_is_not_counted() {
        let mut countdown = Countdown::new(TICK);
        let stopped = async { std::thread::sleep(TICK + MAX_LATENESS) };
        assert!(countdown.run(stopped).await.is_some());
        assert_eq!(countdown.left, TICK);
        assert!(countdown.run(std::future::pending::<()>()).await.is_none());
    }
}
