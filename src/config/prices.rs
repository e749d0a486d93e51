//! What a model's tokens cost.

use serde::{Deserialize, Serialize};

use super::check::Flaw;
use crate::protocol::Usage;

/// One `[[model.prices]]`, in dollars for a million tokens.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub model: String,
    pub input: f64,
    pub output: f64,
    /// `cache_read` and `cache_write` default to `input`.
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
}

/// The prices of a whole request whose prompt has more than `above` tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    pub above: u64,
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

/// Dollars, by the kind of token.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Cost {
    pub fresh: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    pub output: f64,
}

impl Price {
    pub const SHAPE: &str = "a price has a model, and dollars for a million tokens of input and output; it may have cache_read, cache_write, and tiers that each have those and `above`";

    /// `base` holds for the smallest prompts.
    pub fn new(model: &str, base: Tier, tiers: Vec<Tier>) -> Self {
        let Tier { input, output, cache_read, cache_write, .. } = base;
        Self { model: model.to_owned(), input, output, cache_read, cache_write, tiers }
    }

    fn base(&self) -> Tier {
        let Self { input, output, cache_read, cache_write, .. } = *self;
        Tier { above: 0, input, output, cache_read, cache_write }
    }

    pub fn check(&self) -> Result<(), Flaw> {
        let is_sound = |tier: &Tier| {
            let all = [Some(tier.input), Some(tier.output), tier.cache_read, tier.cache_write];
            all.into_iter().flatten().all(|dollars| (0.0..1e9).contains(&dollars))
        };
        if is_sound(&self.base()) && self.tiers.iter().all(is_sound) {
            return Ok(());
        }
        Err(Flaw::new("a price is out of range", "use a number from 0 up"))
    }

    /// What one request costs. A sum of requests would land in too high a tier.
    pub fn of(&self, usage: Usage) -> Cost {
        let reached = self.tiers.iter().filter(|tier| usage.input > tier.above);
        let tier = reached.max_by_key(|tier| tier.above).copied().unwrap_or(self.base());
        let dollars = |tokens: u64, rate: f64| tokens as f64 * rate / 1e6;
        Cost {
            fresh: dollars(usage.fresh(), tier.input),
            cache_read: dollars(usage.cached, tier.cache_read.unwrap_or(tier.input)),
            cache_write: dollars(usage.cache_written, tier.cache_write.unwrap_or(tier.input)),
            output: dollars(usage.output, tier.output),
        }
    }
}

impl Cost {
    pub fn total(self) -> f64 {
        self.fresh + self.cache_read + self.cache_write + self.output
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, more| Self {
            fresh: sum.fresh + more.fresh,
            cache_read: sum.cache_read + more.cache_read,
            cache_write: sum.cache_write + more.cache_write,
            output: sum.output + more.output,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_prompt_prices_its_whole_request_at_the_highest_tier_reached() {
        let tier = |above, input| Tier { above, input, output: 10.0 * input, ..Tier::default() };
        let price =
            Price::new("any", tier(0, 1.0), vec![tier(2_000_000, 4.0), tier(1_000_000, 2.0)]);
        let total =
            |input| price.of(Usage { input, output: 1_000_000, ..Usage::default() }).total();
        assert_eq!([1_000_000, 1_500_000, 3_000_000].map(total), [11.0, 23.0, 52.0]);
    }
}
