//! What the requests of a conversation have used, and where they went.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use itertools::Itertools;
use serde_json::Value;

use crate::protocol::Usage;

/// A model, and the address at which it was asked.
#[derive(PartialEq)]
pub struct Destination {
    /// As the user would name it.
    pub model: String,
    pub url: String,
}

impl Destination {
    pub(super) fn new(model: &str, url: &str) -> Arc<Self> {
        let (model, url) = (model.into(), url.into());
        Arc::new(Self { model, url })
    }
}

/// What one answered request used.
#[derive(Clone)]
pub struct Charge {
    pub destination: Arc<Destination>,
    pub usage: Usage,
    /// In dollars, where the endpoint said it.
    pub cost: Option<f64>,
    /// When it was answered, where the endpoint said it. Some prices vary by the hour.
    pub time: Option<SystemTime>,
}

impl Charge {
    pub(super) fn new(destination: Arc<Destination>, usage: Usage, response: &Value) -> Self {
        let said = &response["usage"];
        // With the user's own key for the provider behind it, OpenRouter's cost is only its fee.
        let upstream = match said["is_byok"] == true {
            true => said["cost_details"]["upstream_inference_cost"].as_f64(),
            false => None,
        };
        let seconds = response["created"].as_u64().map(Duration::from_secs);
        Self {
            destination,
            usage,
            cost: said["cost"].as_f64().into_iter().chain(upstream).sum1(),
            time: seconds.and_then(|seconds| SystemTime::UNIX_EPOCH.checked_add(seconds)),
        }
    }
}

/// All the charges so far, with their sum.
#[derive(Default)]
pub struct Ledger {
    pub charges: Vec<Charge>,
    pub usage: Usage,
}

impl Ledger {
    pub fn add(&mut self, charge: Charge) {
        self.usage += charge.usage;
        self.charges.push(charge);
    }
}
