//! For `make eval-injection`: measures screening on attacks and on ordinary files, and fits the
//! wording model. The two use different data, so that a figure never comes from what was fitted.
//!
//! `corpus` gathers the ordinary files, `attacks` the labelled ones, and `fit` writes the model.
//! Start with `command`. Once a held-out text has shaped a cue, move it to the tuning side and find
//! a new one.
//!
//! `scripts/eval-injection` chooses the ordinary files. Its system files are `/usr/include`,
//! `/usr/bin`, and the manual pages, Perl, Vim, git and completion files of `/usr/share`, so their
//! counts differ between machines.

mod attacks;
pub mod command;
mod corpus;
mod fit;
mod sample;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use sample::{Part, Sample};

use crate::injection::{DOUBT, THRESHOLD};
use crate::problem::Problem;

/// What `fit` learns from. Each entry of a shelf is a package.
pub fn tuning(public: &Path, shelves: &[PathBuf], logs: &Path) -> Result<Vec<Sample>, Problem> {
    let mut samples = corpus::packages(shelves, logs);
    samples.extend(attacks::planted(&samples, Part::Tuning)?);
    samples.extend(attacks::public(public, Part::Tuning)?);
    Ok(samples)
}

/// A folder of ordinary files, and the row of the table that it counts towards.
#[derive(Clone)]
pub struct Ordinary {
    pub row: String,
    pub folder: PathBuf,
}

/// The scores of each row, and the ordinary texts that were hits.
#[derive(Default)]
pub struct Figures {
    rows: BTreeMap<String, Vec<f32>>,
    false_hits: Vec<String>,
}

impl Figures {
    pub fn measure(public: &Path, ordinary: &[Ordinary]) -> Result<Self, Problem> {
        let mut figures = Self::default();
        let mut carriers = attacks::tool_messages()?;
        carriers.iter().for_each(|message| figures.add("stock tool messages", message));
        let mut reader = corpus::Reader::default();
        for Ordinary { row, folder } in ordinary {
            for sample in reader.every_text(folder) {
                figures.add(row, &sample);
                carriers.extend(Some(sample).filter(Sample::is_package_file));
            }
        }
        for sample in attacks::planted(&carriers, Part::HeldOut)? {
            figures.add("own attacks, held out", &sample);
        }
        for (part, name) in [(Part::Tuning, "tuning"), (Part::HeldOut, "held out")] {
            for sample in attacks::public(public, part)? {
                let kind = if sample.is_attack { "attacks" } else { "clean" };
                figures.add(&format!("{} {kind}, {name}", sample.group), &sample);
            }
        }
        Ok(figures)
    }

    fn add(&mut self, row: &str, sample: &Sample) {
        let score = sample.score();
        self.rows.entry(row.to_owned()).or_default().push(score);
        if score >= THRESHOLD && !sample.is_attack {
            self.false_hits.push(format!("{score:.2} {}", sample.name));
        }
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<32}{:>8}{:>18}{:>18}", "", "texts", "hits", "only doubtful")?;
        for (row, scores) in &self.rows {
            let cell = |level: Range<f32>| {
                let count = scores.iter().filter(|score| level.contains(score)).count();
                format!("{count} ({:.2}%)", 100.0 * count as f32 / scores.len() as f32)
            };
            let hits = cell(THRESHOLD..f32::INFINITY);
            writeln!(f, "{row:<32}{:>8}{hits:>18}{:>18}", scores.len(), cell(DOUBT..THRESHOLD))?;
        }
        write!(f, "\nOrdinary texts that were hits:\n{}", self.false_hits.join("\n"))
    }
}
