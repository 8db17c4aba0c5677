//! When to send the same request again after a failure that may pass.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::{ModelError, Remedy};
use crate::protocol::Hint;

const RETRIES: usize = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const LOADING_POLL: Duration = Duration::from_secs(2);

/// The retries that one request has left.
pub struct Retries {
    backoff: ExponentialBackoff,
    /// How much longer a server may take to load its model.
    loading_time: Duration,
    latest: Option<ModelError>,
}

impl Retries {
    pub fn new(loading_time: Duration) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(FIRST_WAIT)
            .with_max_times(RETRIES)
            .build();
        Self {
            backoff,
            loading_time,
            latest: None,
        }
    }

    /// `error` as a fault of the request, if it is a 5xx that blames the request for the second time.
    pub fn confirmed(&self, error: &ModelError) -> Option<ModelError> {
        error.repeating(self.latest.as_ref()?)
    }

    /// The wait before the next try, or `None` to give up. A wait that is too long becomes the error's hint.
    pub fn wait_after(&mut self, error: &mut ModelError) -> Option<Duration> {
        self.latest = Some(error.clone());
        match error.kind {
            Remedy::Transient { wait: Some(wait) } if wait > LONGEST_WAIT => {
                let advice = format!(
                    "It asks for a wait of {} s. Try again then.",
                    wait.as_secs()
                );
                error.hint = Some(Hint::Advice(advice).into());
                None
            }
            Remedy::Transient { wait } => self.backoff.next().map(|usual| wait.unwrap_or(usual)),
            Remedy::Loading => {
                self.loading_time = self.loading_time.checked_sub(LOADING_POLL)?;
                Some(LOADING_POLL)
            }
            _ => None,
        }
    }
}
