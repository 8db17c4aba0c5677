//! The tokens and the money that a conversation has used, by model.

use std::time::SystemTime;

use genai_prices::{PriceRequest, UsageKey};

use crate::config::ModelName;
use crate::conversation::{Charge, Destination, History};
use crate::protocol::Usage;
use crate::text::count;

/// Models that the list of prices lacks, each with an earlier one whose list prices are the same.
const SAME_PRICES: [(&str, &str); 3] = [
    ("claude-sonnet-5-6", "claude-sonnet-5-5"),
    ("claude-opus-5-6", "claude-opus-5-5"),
    ("gpt-6.2-sol", "gpt-6.1-sol"),
];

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

/// What a request cost, if that is reported or can be estimated.
pub fn dollars(charge: &Charge) -> Option<f64> {
    charge.cost.or_else(|| estimate(charge))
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
fn estimate(charge: &Charge) -> Option<f64> {
    let (Destination { model, url }, usage) = (&*charge.destination, charge.usage);
    let ModelName::Served(_, name) = ModelName::parse(model) else {
        return None;
    };
    if usage == Usage::default() {
        return None;
    }
    let tokens = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
        (UsageKey::CACHE_READ_TOKENS, usage.cached_tokens as f64),
        (
            UsageKey::CACHE_WRITE_TOKENS,
            usage.cache_write_tokens as f64,
        ),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
    ]);
    let price = |name: &str| {
        let request = PriceRequest::new(name, &tokens).with_provider_api_url(url);
        let request = request.with_timestamp(charge.time.unwrap_or_else(SystemTime::now));
        Some(genai_prices::calculate(&request).ok()?.total_price)
    };
    price(&name).or_else(|| price(SAME_PRICES.iter().find(|(new, _)| *new == name)?.1))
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
                ..Usage::default()
            },
            cost: None,
            time: None,
        };
        assert_eq!(
            estimate(&at("https://api.openai.com/v1/responses")),
            Some(0.25)
        );
        assert_eq!(estimate(&at("http://127.0.0.1:8080/v1/responses")), None);
    }
}
