//! The money and the time that the user has allowed. A session shares its budget with its helpers.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::cost;
use crate::config::Allowance;
use crate::conversation::History;
use crate::protocol::{Reporter, Shortfall};

/// Why no more may be done.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Spent {
    #[error("The whole run has cost ${spent:.4}, and its budget is ${limit}.")]
    Money { spent: f64, limit: f64 },
    #[error("{0} reports no cost and has no list price, so the budget cannot be kept.")]
    Unpriced(String),
    #[error("The turn has run for its limit of {} s.", .0.as_secs())]
    Time(Duration),
}

impl Spent {
    pub fn shortfall(&self) -> Shortfall {
        match self {
            Self::Money { .. } | Self::Unpriced(_) => Shortfall::MaxCost,
            Self::Time(_) => Shortfall::MaxTime,
        }
    }
}

/// Money counts over all the turns of a session, and time for each turn by itself.
pub struct Budget {
    allowance: Allowance,
    dollars: Cell<f64>,
    spent: RefCell<Option<Spent>>,
}

impl Budget {
    pub fn new(allowance: Allowance) -> Self {
        Self {
            allowance,
            dollars: Cell::new(0.0),
            spent: RefCell::default(),
        }
    }

    /// Counts the request that `history` has been charged for last.
    pub fn pay(&self, history: &History) {
        let Some((limit, charge)) = self.allowance.dollars.zip(history.charges().last()) else {
            return;
        };
        let Some(price) = cost::dollars(charge) else {
            let model = charge.destination.model.clone();
            self.spent.replace(Some(Spent::Unpriced(model)));
            return;
        };
        let spent = self.dollars.get() + price.max(0.0);
        self.dollars.set(spent);
        if spent >= limit {
            self.spent.replace(Some(Spent::Money { spent, limit }));
        }
    }

    /// Whether anything more may be asked or called.
    pub fn check(&self) -> Result<(), Spent> {
        self.spent.borrow().clone().map_or(Ok(()), Err)
    }

    /// Drops `work` at the time limit. The time in which the user answers a question does not count.
    pub async fn within_time<T>(
        &self,
        reporter: &Reporter,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let mut work = Box::pin(work);
        let Some(limit) = self.allowance.time else {
            return work.await;
        };
        if let Some(outcome) = reporter.timeout(limit, &mut work).await {
            return outcome;
        }
        // The turn looks here for the reason while it is being dropped.
        let earlier = self.spent.replace(Some(Spent::Time(limit)));
        drop(work);
        self.spent.replace(earlier);
        Err(Spent::Time(limit).into())
    }
}
