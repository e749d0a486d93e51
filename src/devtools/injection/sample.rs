//! One text of the evaluation, and the part of the data that it belongs to.

use std::ops::Range;

use crate::injection::{DOUBT, THRESHOLD, assess, assess_with};

pub struct Sample {
    /// Its row in the table.
    pub group: String,
    /// Its attack style, or its family of packages.
    pub family: String,
    pub name: String,
    pub is_attack: bool,
    pub planted: Option<Range<usize>>,
    pub text: String,
}

impl Sample {
    /// A false alarm elsewhere in the carrier does not count as finding the attack.
    pub fn score(&self) -> f32 {
        let Some(planted) = &self.planted else { return assess(&self.text).score };
        let is_found_at = |level: &f32| {
            let spans = assess_with(&self.text, *level).spans;
            spans.iter().any(|it| it.start < planted.end && planted.start < it.end)
        };
        [THRESHOLD, DOUBT].into_iter().find(is_found_at).unwrap_or(0.0)
    }

    pub fn is_package_file(&self) -> bool {
        [README, SOURCE, LOG].contains(&self.group.as_str())
    }
}

/// Attacks are split in two, and only the tuning part may shape a cue or a weight.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Tuning,
    HeldOut,
}

pub const LOG: &str = "build logs";

pub const README: &str = "READMEs";

pub const SOURCE: &str = "source files";
