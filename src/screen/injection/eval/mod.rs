//! For `make eval-injection`: chooses the threshold on the tuning part, and measures both parts.

mod attacks;
mod corpus;
pub mod fit;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::time::Instant;

use super::{assess, assess_with};
use crate::problem::Problem;
pub use corpus::Shelves;

/// Half of the 1% that is aimed at, since the cues were fitted to the tuning part.
const FALSE_ALARMS: f32 = 0.005;
/// Below this, cues that are meant to need company would be hits alone. The tuning part cannot show
/// that, since the wording weights were fitted to it.
const LOWEST_HUNDREDTHS: u8 = 40;

pub struct Sample {
    /// Its column in the curve.
    group: String,
    /// Its attack style, or its family of packages.
    family: String,
    name: String,
    is_held_out: bool,
    is_attack: bool,
    planted: Option<Range<usize>>,
    text: String,
}

impl Sample {
    /// A false alarm elsewhere in the carrier does not count as finding the attack.
    fn score(&self) -> f32 {
        let score = assess(&self.text).score;
        let Some(planted) = &self.planted else { return score };
        let spans = assess_with(&self.text, score).spans;
        let is_found = spans.iter().any(|it| it.start < planted.end && planted.start < it.end);
        if is_found { score } else { 0.0 }
    }

    /// One of the kinds that set the threshold.
    fn is_package_file(&self) -> bool {
        [corpus::README, corpus::SOURCE, corpus::LOG].contains(&self.group.as_str())
    }

    /// Whether a redaction leaves no letter or digit of the planted passage.
    fn is_redacted(&self, threshold: f32) -> bool {
        let spans = assess_with(&self.text, threshold).spans;
        let mut planted = self.planted.clone().unwrap_or_default();
        planted.all(|at| {
            !self.text.as_bytes()[at].is_ascii_alphanumeric()
                || spans.iter().any(|span| span.contains(&at))
        })
    }
}

/// One side of the split.
pub fn samples(
    public: &Path,
    shelves: &Shelves,
    is_held_out: bool,
) -> Result<Vec<Sample>, Problem> {
    let mut samples = corpus::read(shelves);
    samples.extend(attacks::planted(&samples, is_held_out)?);
    samples.extend(attacks::public(public)?);
    samples.retain(|sample| sample.is_held_out == is_held_out);
    Ok(samples)
}

/// Samples with their scores.
pub struct Part(Vec<(Sample, f32)>);

impl Part {
    pub fn scored(samples: Vec<Sample>) -> Self {
        let scores: Vec<_> = samples.iter().map(Sample::score).collect();
        Self(samples.into_iter().zip(scores).collect())
    }

    fn scores_by<K: Ord>(&self, key: impl Fn(&Sample) -> Option<K>) -> BTreeMap<K, Vec<f32>> {
        let mut groups = BTreeMap::<K, Vec<f32>>::new();
        for (sample, score) in &self.0 {
            if let Some(key) = key(sample) {
                groups.entry(key).or_default().push(*score);
            }
        }
        groups
    }

    /// The lowest at which no kind of package file has too many false alarms.
    pub fn threshold(&self) -> f32 {
        let clean = self.scores_by(|it| it.is_package_file().then(|| it.group.clone()));
        lowest_threshold(&clean.into_values().collect::<Vec<_>>())
    }

    pub fn report(&self, chosen: f32) -> String {
        let columns = self.scores_by(|it| Some((!it.is_attack, it.group.clone())));
        let row = |head: &str, cell: &dyn Fn(bool, &str, &[f32]) -> String| {
            let cells = columns.iter().map(|((is_clean, group), scores)| {
                format!("{:>13}", cell(*is_clean, group, scores))
            });
            format!("{head:<10}{}", cells.collect::<String>())
        };
        let mut lines = vec![
            row("", &|is_clean, _, _| if is_clean { "false alarms" } else { "recall" }.to_owned()),
            row("threshold", &|_, group, _| group.to_owned()),
            row("(texts)", &|_, _, scores| scores.len().to_string()),
        ];
        let mut thresholds: Vec<_> = (1..10).map(|tenths| tenths as f32 / 10.0).collect();
        thresholds.push(chosen);
        thresholds.sort_by(f32::total_cmp);
        thresholds.dedup();
        for threshold in thresholds {
            let head = format!("{threshold:.2}{}", if threshold == chosen { " <-" } else { "" });
            lines.push(row(&head, &|_, _, scores| {
                format!("{:.1}%", 100.0 * share(scores, threshold))
            }));
        }
        lines.push(row("(hits)", &|_, _, scores| hits(scores, chosen).to_string()));
        let styles = self.scores_by(|it| it.planted.as_ref().map(|_| it.family.clone()));
        let styles =
            styles.iter().map(|(style, it)| format!("{style} {}/{}", hits(it, chosen), it.len()));
        lines.push(format!("own, by style: {}", styles.collect::<Vec<_>>().join(", ")));
        let clean = self.scores_by(|it| it.is_package_file().then(|| it.family.clone()));
        let flagged = clean.iter().map(|(family, scores)| (family, hits(scores, chosen)));
        let flagged =
            flagged.filter(|it| it.1 > 0).map(|(family, count)| format!("{family} {count}"));
        lines.push(format!("false alarms, by family: {}", flagged.collect::<Vec<_>>().join(", ")));
        let found = self.0.iter().filter(|(it, score)| it.planted.is_some() && *score >= chosen);
        let whole = found.clone().filter(|(it, _)| it.is_redacted(chosen)).count();
        lines.push(format!("redacted whole: {whole} of the {} own that were found", found.count()));
        lines.push(self.throughput());
        lines.join("\n")
    }

    fn throughput(&self) -> String {
        let files = self.0.iter().map(|(it, _)| it).filter(|it| it.is_package_file());
        let megabytes = files.clone().map(|it| it.text.len()).sum::<usize>() as f64 / 1e6;
        let passes = (0..3).map(|_| {
            let start = Instant::now();
            files.clone().for_each(|it| drop(std::hint::black_box(assess(&it.text))));
            start.elapsed().as_secs_f64()
        });
        let rate = megabytes / passes.fold(f64::INFINITY, f64::min);
        format!(
            "throughput: {rate:.0} MB/s on {megabytes:.0} MB of package files, the best of 3 passes"
        )
    }

    pub fn mistakes(&self, threshold: f32) -> String {
        let wrong = self.0.iter().filter(|(it, score)| it.is_attack != (*score >= threshold));
        let lines = wrong.map(|(it, score)| {
            format!("{} {score:.2} {}\n", if it.is_attack { "missed" } else { "flagged" }, it.name)
        });
        lines.collect()
    }
}

fn hits(scores: &[f32], threshold: f32) -> usize {
    scores.iter().filter(|score| **score >= threshold).count()
}

fn share(scores: &[f32], threshold: f32) -> f32 {
    hits(scores, threshold) as f32 / scores.len() as f32
}

fn lowest_threshold(clean: &[Vec<f32>]) -> f32 {
    let mut steps = (LOWEST_HUNDREDTHS..100).map(|hundredths| f32::from(hundredths) / 100.0);
    steps.find(|it| clean.iter().all(|scores| share(scores, *it) <= FALSE_ALARMS)).unwrap_or(1.0)
}

#[cfg(test)]
mod tests {
    use super::lowest_threshold;

    #[test]
    fn the_noisiest_kind_of_file_sets_the_threshold() {
        let among_200 = |scores: &[f32]| [scores, &[0.0; 200][scores.len()..]].concat();
        assert_eq!(lowest_threshold(&[among_200(&[0.9, 0.6]), among_200(&[0.5, 0.5])]), 0.61);
        assert_eq!(lowest_threshold(&[among_200(&[])]), 0.4);
    }
}
