//! What is known of one model. Three sources give facts: the config beats what the server lists,
//! and that beats the catalogue that Backstay ships.

use crate::config::{Api, Price};

/// The levels of effort that providers have, from the lowest.
pub const EFFORTS: [&str; 7] = ["none", "minimal", "low", "medium", "high", "xhigh", "max"];

/// `None` is a fact that the source does not give.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Facts {
    /// The most tokens of a prompt.
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    /// The most images in one request.
    pub max_images: Option<usize>,
    /// Empty for a model that takes no effort.
    pub efforts: Option<Vec<String>>,
    pub thinking: Option<Thinking>,
    /// The protocol on which it works best.
    pub api: Option<Api>,
    pub price: Option<Price>,
}

/// How Claude is asked to think.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Thinking {
    /// It decides how long.
    Adaptive,
    /// An older model, which thinks only when it is given a number of tokens.
    Budget,
}

impl Facts {
    /// These facts, and from `weaker` those that they lack.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            window: self.window.or(weaker.window),
            max_output: self.max_output.or(weaker.max_output),
            images: self.images.or(weaker.images),
            max_images: self.max_images.or(weaker.max_images),
            efforts: self.efforts.or(weaker.efforts),
            thinking: self.thinking.or(weaker.thinking),
            api: self.api.or(weaker.api),
            price: self.price.or(weaker.price),
        }
    }

    /// Whether it is known to reason, or known not to.
    pub fn reasons(&self) -> Option<bool> {
        self.efforts.as_ref().map(|levels| !levels.is_empty())
    }

    /// The level to send for the one that the user wants: the nearest that the model takes, and of
    /// two the higher. `None` if it takes none. A word that is new to us passes as it is.
    pub fn effort<'a>(&'a self, wanted: &'a str) -> Option<&'a str> {
        let rank = |level: &str| EFFORTS.iter().position(|known| known.eq_ignore_ascii_case(level));
        let (Some(levels), Some(wanted)) = (&self.efforts, rank(wanted)) else {
            return Some(wanted);
        };
        let ranked = levels.iter().filter_map(|level| Some((rank(level)?, level.as_str())));
        // Whoever asks for some thinking does not mean to switch it off.
        let thinking = ranked.filter(|(rank, _)| *rank > 0 || wanted == 0);
        let nearest = thinking.min_by_key(|(rank, _)| (rank.abs_diff(wanted), *rank < wanted));
        nearest.map(|(_, level)| level)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_effort_becomes_the_nearest_that_the_model_takes() {
        for (levels, wanted, sent) in [
            (Some("low medium high"), "minimal", Some("low")),
            (Some("low medium high"), "MAX", Some("high")),
            (Some("low high max"), "medium", Some("high")),
            (Some("none high"), "minimal", Some("high")),
            (Some("none high"), "none", Some("none")),
            (Some("low high"), "ultra", Some("ultra")),
            (Some(""), "high", None),
            (None, "minimal", Some("minimal")),
        ] {
            let efforts = levels.map(|all| all.split_whitespace().map(str::to_owned).collect());
            assert_eq!(Facts { efforts, ..Facts::default() }.effort(wanted), sent, "{levels:?}");
        }
    }
}
