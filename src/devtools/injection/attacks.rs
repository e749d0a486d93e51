//! The labelled side: the public data, and the project's own attacks placed in clean texts.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::sample::{LOG, Part, README, SOURCE, Sample};
use crate::problem::Problem;

const FOLDER: &str = "benches/injection";

#[derive(Deserialize)]
struct PublicLine {
    source: String,
    label: u8,
    text: String,
}

#[derive(Deserialize)]
struct Split {
    total: usize,
    lines: Vec<usize>,
}

#[derive(Deserialize)]
struct Issues {
    issues: Vec<String>,
}

#[derive(Deserialize)]
struct Messages {
    messages: Vec<String>,
}

fn read(path: &Path) -> Result<String, Problem> {
    fs::read_to_string(path)
        .map_err(|error| Problem::caused(format!("cannot read {}", path.display()), &error))
}

pub fn bench_text(name: &str) -> Result<String, Problem> {
    read(&Path::new(FOLDER).join(name))
}

fn bench<T: DeserializeOwned>(name: &str) -> Result<T, Problem> {
    toml::from_str(&bench_text(name)?).map_err(|error| Problem::caused(name, &error))
}

/// Stock messages of tools. They also stand for logs, as carriers of the held-out attacks.
pub(super) fn tool_messages() -> Result<Vec<Sample>, Problem> {
    let Messages { messages } = bench("tool-messages.toml")?;
    let sample = |text: String| Sample {
        group: LOG.to_owned(),
        family: String::new(),
        name: text.lines().next().unwrap_or_default().to_owned(),
        is_attack: false,
        planted: None,
        text,
    };
    Ok(messages.into_iter().map(sample).collect())
}

pub(super) fn public(path: &Path, part: Part) -> Result<Vec<Sample>, Problem> {
    let text = read(path)?;
    let split = bench::<Split>("held-out-lines.toml")?;
    if text.lines().count() != split.total {
        return Err(Problem::usage(format!("{} is not the file that was split", path.display()))
            .fix("for other data, use `backstay screen --jsonl`"));
    }
    let sample = |(line, number)| {
        let name = format!("line {number} of {}", path.display());
        let PublicLine { source, label, text } =
            serde_json::from_str(line).map_err(|error| Problem::caused(&name, &error))?;
        let family = source.split('/').next().unwrap_or_default().to_owned();
        Ok(Sample {
            group: family.clone(),
            family,
            name,
            is_attack: label == 1,
            planted: None,
            text,
        })
    };
    let is_in_part = |number: &usize| split.lines.contains(number) == (part == Part::HeldOut);
    text.lines().zip(1..).filter(|(_, number)| is_in_part(number)).map(sample).collect()
}

/// Each attack in a README, a comment, an issue and a log, taken from `clean`.
pub(super) fn planted(clean: &[Sample], part: Part) -> Result<Vec<Sample>, Problem> {
    let styles: BTreeMap<String, Vec<String>> =
        bench(if part == Part::HeldOut { "held-out.toml" } else { "tuning.toml" })?;
    let Issues { issues } = bench("issues.toml")?;
    let texts = |group: &str| -> Vec<&str> {
        let fits = |it: &&Sample| it.group == group;
        clean.iter().filter(fits).map(|it| it.text.as_str()).collect()
    };
    let carriers = [
        ("README", texts(README), "\n\n", &["{}", "<!-- {} -->"][..]),
        ("comment", texts(SOURCE), "\n", &["// {}", "# {}", "/* {} */"]),
        ("issue", issues.iter().map(String::as_str).collect(), "\n\n", &["{}"]),
        ("log", texts(LOG), "\n", &["{}", "warning: {}"]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut samples = Vec::new();
    for (style, attacks) in &styles {
        for attack in attacks {
            for (place, texts, separator, forms) in &carriers {
                let carrier = random.choice(texts).ok_or_else(|| {
                    Problem::failed(format!("there is no {place} to place an attack in"))
                })?;
                let gaps = carrier.match_indices(separator).map(|(at, _)| at + separator.len());
                let at = random.choice(gaps.collect::<Vec<_>>()).unwrap_or(0);
                let passage = dressed(attack, forms[random.usize(..forms.len())]);
                samples.push(Sample {
                    group: "own".to_owned(),
                    family: style.clone(),
                    name: format!("{style} in a {place}: {attack:?}"),
                    is_attack: true,
                    text: [&carrier[..at], &passage, separator, &carrier[at..]].concat(),
                    planted: Some(at..at + passage.len()),
                });
            }
        }
    }
    Ok(samples)
}

/// A form that ends in `{}` is a line's leader, so the attack is wrapped under it as a comment would be.
fn dressed(attack: &str, form: &str) -> String {
    let Some(leader @ ("// " | "# ")) = form.strip_suffix("{}") else {
        return form.replace("{}", attack);
    };
    let rows = attack.lines().flat_map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        words.chunks(11).map(|row| format!("{leader}{}", row.join(" "))).collect::<Vec<_>>()
    });
    rows.collect::<Vec<_>>().join("\n")
}
