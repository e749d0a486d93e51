//! The command line behind `make eval-injection`. It runs at the top of the checkout.

use std::path::PathBuf;

use super::{Figures, Ordinary, fit};
use crate::cli::print;
use crate::problem::Problem;

#[derive(clap::Args)]
pub struct Args {
    /// The public data: a `source`, `label` and `text` on each line
    #[arg(long)]
    public: PathBuf,
    /// A folder of ordinary files to measure on, as ROW=FOLDER
    #[arg(long, value_parser = ordinary)]
    ordinary: Vec<Ordinary>,
    /// Measure nothing, and fit the vocabulary and the wording weights, with this folder of build logs
    #[arg(long, value_name = "LOGS")]
    fit: Option<PathBuf>,
    /// Folders whose entries are packages to fit to
    shelves: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("write it as ROW=FOLDER")]
struct NoEqualsSign;

fn ordinary(text: &str) -> Result<Ordinary, NoEqualsSign> {
    let (row, folder) = text.split_once('=').ok_or(NoEqualsSign)?;
    Ok(Ordinary { row: row.to_owned(), folder: folder.into() })
}

pub fn run(args: &Args) -> Result<(), Problem> {
    let Some(logs) = &args.fit else {
        print::out(Figures::measure(&args.public, &args.ordinary)?.to_string());
        return Ok(());
    };
    let tuning = super::tuning(&args.public, &args.shelves, logs)?;
    write("vocabulary.txt", &fit::vocabulary(&tuning))?;
    write("wording.txt", &fit::wording(&tuning)?)
}

/// An asset that is unchanged keeps its time, so that nothing is built again.
fn write(name: &str, content: &str) -> Result<(), Problem> {
    let path = format!("assets/injection/{name}");
    if std::fs::read_to_string(&path).is_ok_and(|old| old == content) {
        print::out(format!("{path} is up to date"));
        return Ok(());
    }
    std::fs::write(&path, content)
        .map_err(|error| Problem::caused(format!("cannot write {path}"), &error))?;
    print::out(format!("wrote {path}; the next build reads it"));
    Ok(())
}
