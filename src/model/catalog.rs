//! The catalogue of hosted models that Backstay ships, `assets/models.tsv`.
//!
//! A row has these columns, of which an empty one is unknown:
//!
//! | Column | Holds |
//! |---|---|
//! | provider, model | the provider's name in lower case, and its name for the model |
//! | window, output | the most tokens of a prompt, and of an answer |
//! | images | `yes` or `no` |
//! | efforts | the levels, with commas, or `-` for none |
//! | thinking | Claude's `adaptive` or `budget` |
//! | protocol | as in `model.api` |
//! | prices | for each tier, `ABOVE:input/output/cache read/cache write`, in dollars for a million tokens |
//!
//! A gateway or a cloud sells a maker's model under a longer name. It gets the maker's row, and so
//! the list price.

use clap::ValueEnum;

use super::facts::{Facts, Thinking};
use super::providers::{self, Provider};
use crate::config::{Api, Price, Tier};

const TABLE: &str = include_str!("../../assets/models.tsv");

/// What the catalogue knows of this model, as this provider sells it.
pub fn facts(seller: Option<&Provider>, model: &str) -> Facts {
    let plain = plain_name(model);
    let maker = || providers::hosted().iter().find(|maker| maker.makes(&plain));
    let sold = seller.and_then(|seller| find(seller, model, &plain));
    let made = || maker().and_then(|maker| find(maker, model, &plain));
    // Bedrock's rows hold only what a profile costs that keeps to one region.
    let sold = sold.filter(|_| !model.starts_with("global."));
    let mut facts = sold.unwrap_or_default().or(made().unwrap_or_default());
    facts.price.iter_mut().for_each(|price| model.clone_into(&mut price.model));
    facts
}

fn find(provider: &Provider, model: &str, plain: &str) -> Option<Facts> {
    let start = format!("{}\t", provider.name.to_lowercase());
    let rows = || TABLE.lines().filter_map(|line| line.strip_prefix(&start)?.split_once('\t'));
    let exact = rows().find(|(name, _)| *name == model);
    read(exact.or_else(|| rows().find(|(name, _)| plain_name(name) == plain))?.1)
}

/// The columns after the model's name.
fn read(row: &str) -> Option<Facts> {
    let columns: Vec<&str> = row.split('\t').collect();
    let [window, output, images, efforts, thinking, protocol, prices] = columns[..] else {
        return None;
    };
    let levels = efforts.split(',').filter(|level| *level != "-").map(str::to_owned);
    let mut tiers = prices.split(' ').filter_map(tier);
    Some(Facts {
        window: window.parse().ok(),
        max_output: output.parse().ok(),
        images: (!images.is_empty()).then_some(images == "yes"),
        max_images: None,
        efforts: (!efforts.is_empty()).then(|| levels.collect()),
        thinking: match thinking {
            "adaptive" => Some(Thinking::Adaptive),
            "budget" => Some(Thinking::Budget),
            _ => None,
        },
        api: Api::from_str(protocol, false).ok(),
        price: tiers.next().map(|base| Price::new("", base, tiers.collect())),
    })
}

fn tier(text: &str) -> Option<Tier> {
    let (above, rates) = text.split_once(':')?;
    let mut rates = rates.split('/').map(|rate| rate.parse().ok());
    Some(Tier {
        above: above.parse().ok()?,
        input: rates.next()??,
        output: rates.next()??,
        cache_read: rates.next()?,
        cache_write: rates.next()?,
    })
}

/// A model's name as its maker has it, without a seller's prefix, a date or a revision:
/// `eu.anthropic.claude-haiku-4-5-20251001-v1:0` gives `claude-haiku-4-5`.
pub fn plain_name(model: &str) -> String {
    let model = model.to_lowercase();
    let mut name = model.rsplit('/').next().unwrap_or_default();
    for maker in ["anthropic.", "openai."] {
        name = name.split_once(maker).map_or(name, |(_, name)| name);
    }
    name = name.split('@').next().unwrap_or_default();
    name = name.trim_end_matches("-v1:0").trim_end_matches("-v1");
    let is_date = |text: &str| text.replace('-', "").parse::<u32>().is_ok_and(|it| it > 20_000_000);
    name = name
        .rsplit_once("-20")
        .filter(|(_, rest)| is_date(&format!("20{rest}")))
        .map_or(name, |(name, _)| name);
    if name.starts_with("claude-") { name.replace('.', "-") } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_whole() {
        let rows: Vec<_> = TABLE.lines().filter(|line| !line.starts_with('#')).collect();
        assert!(rows.len() > 100);
        for row in rows {
            let columns: Vec<&str> = row.splitn(3, '\t').collect();
            assert!(providers::named(columns[0]).is_some(), "{row}");
            let tiers = read(columns[2]).expect(row).price.map_or(0, |price| {
                price.check().unwrap();
                price.tiers.len() + 1
            });
            assert_eq!(tiers, columns[2].matches(':').count(), "{row}");
        }
    }

    #[test]
    fn each_providers_default_is_known() {
        for provider in providers::all() {
            let known = facts(Some(provider), &provider.model);
            let numbers = known.window.is_some() && known.max_output.is_some();
            let ways = known.efforts.is_some() && known.images.is_some();
            assert!(numbers && ways && known.price.is_some(), "{}: {known:?}", provider.name);
        }
    }

    #[test]
    fn a_sellers_name_finds_the_makers_row_and_a_local_copy_none() {
        let window = |model| facts(None, model).window;
        for (sold, made) in [
            ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", "claude-haiku-4-5"),
            ("claude-opus-4-5@20251101", "claude-opus-4-5"),
            ("anthropic/claude-sonnet-5.6", "claude-sonnet-5-6"),
            ("gpt-5.5-2026-04-23", "gpt-5.5"),
            ("models/gemini-4-neon", "gemini-4-neon"),
        ] {
            assert_eq!(plain_name(sold), made);
            assert!(window(sold).is_some() && window(sold) == window(made), "{sold}");
        }
        for local in ["gpt-oss:20b", "openai/gpt-oss-20b", "deepseek-r1", "codestral", "qwen3"] {
            assert_eq!(facts(None, local), Facts::default(), "{local}");
        }
    }

    #[test]
    fn a_profile_that_keeps_to_a_region_costs_more() {
        let input = |model| facts(providers::named("bedrock"), model).price.unwrap().input;
        assert!(
            input("eu.anthropic.claude-sonnet-5-6") > input("global.anthropic.claude-sonnet-5-6")
        );
    }
}
