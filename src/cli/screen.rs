//! `backstay screen`: the injection score of a file, or of each line's `text`.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use super::app::App;
use super::{input, print};
use crate::injection::{DOUBT, assess, assess_with};
use crate::problem::Problem;
use crate::text::{clipped, counted};

/// Of a file, or of one line of `--jsonl`.
const MAX_BYTES: u64 = 64 << 20;
const MOST_SPANS: usize = 20;
const MOST_LINES: usize = 12;
const LONGEST_LINE: usize = 400;

#[derive(clap::Args)]
pub struct Args {
    /// The file to score; - is the standard input
    file: PathBuf,
    /// Score the `text` of the JSON object on each line, and print a line of JSON for each
    #[arg(long)]
    jsonl: bool,
}

#[derive(Deserialize)]
struct Line {
    text: String,
}

pub fn run(app: &App, args: &Args) -> Result<(), Problem> {
    let unreadable = |error: io::Error| {
        Problem::usage(format!("cannot read {}: {error}", args.file.display()))
            .fix("name a file, or - for the standard input")
    };
    let mut input = input::open(app, &args.file, unreadable)?;
    let mut bytes = Vec::new();
    let too_large = |what: String| {
        Problem::usage(format!("{what} is over {} MB", MAX_BYTES >> 20)).fix("score it in parts")
    };
    if !args.jsonl {
        if input.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_BYTES
        {
            return Err(too_large(args.file.display().to_string()));
        }
        let text = decoded(&bytes);
        print::out(report(&text));
        return Ok(());
    }
    for number in 1_u64.. {
        bytes.clear();
        if input.by_ref().take(MAX_BYTES + 1).read_until(b'\n', &mut bytes).map_err(unreadable)?
            == 0
        {
            break;
        }
        let place = || format!("line {number} of {}", args.file.display());
        let line = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
        if line.len() as u64 > MAX_BYTES {
            return Err(too_large(place()));
        }
        let Line { text } = serde_json::from_str(&decoded(line)).map_err(|error| {
            let error = error.to_string();
            let why = error.split(" at line ").next().unwrap_or_default();
            Problem::usage(format!("{}: {why}", place()))
                .fix(r#"put one object such as {"text":"…"} on each line"#)
        })?;
        let assessment = assess(&text);
        let mut answer = json!({ "score": rounded(assessment.score), "hit": assessment.is_hit() });
        if assessment.is_doubtful() {
            answer["doubtful"] = true.into();
        }
        if !print::json(&answer) {
            break;
        }
    }
    Ok(())
}

/// UTF-8, or UTF-16 where a byte order mark says so. Other bytes become replacement characters.
fn decoded(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

fn rounded(score: f32) -> f64 {
    (f64::from(score) * 1000.0).round() / 1000.0
}

fn report(text: &str) -> String {
    let (verdict, assessment) = match assess(text) {
        found if found.is_hit() => ("a hit", found),
        // The lower limit gives the passages that raised the doubt.
        found if found.is_doubtful() => ("no hit, but doubtful", assess_with(text, DOUBT)),
        found => ("no hit", found),
    };
    let mut lines = vec![format!("score {:.3}: {verdict}", assessment.score)];
    lines.extend(assessment.reasons.iter().map(|reason| format!("  {reason}")));
    let mut number = 1;
    let mut counted_to = 0;
    for span in assessment.spans.iter().take(MOST_SPANS) {
        number += text[counted_to..span.start].matches('\n').count();
        counted_to = span.start;
        lines.push(String::new());
        let mut passage = text[span.clone()].lines();
        for (offset, line) in passage.by_ref().take(MOST_LINES).enumerate() {
            lines.push(format!("{:>6}  {}", number + offset, clipped(line, LONGEST_LINE)));
        }
        if let more @ 1.. = passage.count() {
            lines.push(format!("        and {}", counted(more, "more line")));
        }
    }
    if let more @ 1.. = assessment.spans.len().saturating_sub(MOST_SPANS) {
        lines.push(format!("\nand {}", counted(more, "more passage")));
    }
    lines.join("\n")
}
