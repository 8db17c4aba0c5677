//! The tokens and the money that a conversation has used, by model.

use genai_prices::{PriceRequest, UsageKey};

use crate::config::ModelName;
use crate::conversation::{Charge, History};
use crate::protocol::Usage;
use crate::text::count;

/// All the requests to one model.
pub struct Spending {
    model: String,
    requests: usize,
    usage: Usage,
    cost: Cost,
}

/// In dollars.
#[derive(Clone, Copy)]
enum Cost {
    Reported(f64),
    Estimated(f64),
    Unknown,
}

/// In the order in which the models were first used.
pub fn by_model(history: &History) -> Vec<Spending> {
    let mut all: Vec<Spending> = Vec::new();
    for charge in history.charges() {
        let model = &charge.destination.model;
        let cost = cost_of(charge);
        match all.iter_mut().find(|spending| spending.model == *model) {
            Some(spending) => {
                spending.requests += 1;
                spending.usage += charge.usage;
                spending.cost = spending.cost.plus(cost);
            }
            None => all.push(Spending {
                model: model.clone(),
                requests: 1,
                usage: charge.usage,
                cost,
            }),
        }
    }
    all
}

fn cost_of(charge: &Charge) -> Cost {
    let estimated = || estimate(charge).map(Cost::Estimated);
    charge
        .cost
        .map(Cost::Reported)
        .or_else(estimated)
        .unwrap_or(Cost::Unknown)
}

/// Each request is priced alone, since a long one may have a higher rate. The address decides whose prices
/// apply, so a model of the same name on this computer has none.
fn estimate(
    Charge {
        destination, usage, ..
    }: &Charge,
) -> Option<f64> {
    if *usage == Usage::default() {
        return None;
    }
    let ModelName::Served(_, name) = ModelName::parse(&destination.model) else {
        return None;
    };
    let tokens = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens as f64),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
    ]);
    let request = PriceRequest::new(&name, &tokens).with_provider_api_url(&destination.url);
    genai_prices::calculate(&request)
        .ok()
        .map(|price| price.total_price)
}

impl Cost {
    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (Self::Reported(a), Self::Reported(b)) => Self::Reported(a + b),
            (Self::Reported(a) | Self::Estimated(a), Self::Reported(b) | Self::Estimated(b)) => {
                Self::Estimated(a + b)
            }
        }
    }
}

impl std::fmt::Display for Spending {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}: {}, {}; ",
            self.model,
            count(self.requests, "request"),
            self.usage
        )?;
        match self.cost {
            Cost::Reported(dollars) => write!(f, "${dollars:.4}"),
            Cost::Estimated(dollars) => {
                write!(f, "about ${dollars:.4}, estimated from list prices")
            }
            Cost::Unknown => f.write_str("cost unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conversation::history::Destination;

    #[test]
    fn a_list_price_applies_only_at_its_providers_address() {
        let at = |url: &str| Charge {
            destination: Destination {
                model: "openai:gpt-4o".into(),
                url: url.into(),
            }
            .into(),
            usage: Usage {
                input_tokens: 100_000,
                cached_tokens: 0,
                output_tokens: 0,
            },
            cost: None,
        };
        assert_eq!(
            estimate(&at("https://api.openai.com/v1/responses")),
            Some(0.25)
        );
        assert_eq!(estimate(&at("http://127.0.0.1:8080/v1/responses")), None);
    }
}
