//! For `make eval-injection`. It runs at the top of the checkout.

use std::path::PathBuf;

use super::print;
use crate::problem::Problem;
use crate::screen::injection::eval::{Part, Shelves, fit, samples};

#[derive(clap::Args)]
pub struct Args {
    /// The public data: a `source`, `label` and `text` on each line
    #[arg(long)]
    public: PathBuf,
    /// A folder of build logs
    #[arg(long)]
    logs: PathBuf,
    /// List the tuning part's mistakes, and leave the held-out part unscored
    #[arg(long)]
    tuning: bool,
    /// Only fit the vocabulary and the wording weights to the tuning part
    #[arg(long)]
    fit: bool,
    /// A folder whose entries are packages that are kept out of tuning
    #[arg(long)]
    held_out: Vec<PathBuf>,
    /// Folders whose entries are packages to tune on
    shelves: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Result<(), Problem> {
    let shelves = Shelves { tuning: &args.shelves, held_out: &args.held_out, logs: &args.logs };
    let read = |is_held_out| samples(&args.public, &shelves, is_held_out);
    let tuning = read(false)?;
    if args.fit {
        write("vocabulary.txt", &fit::vocabulary(&tuning))?;
        return write("wording.txt", &fit::wording(&tuning)?);
    }
    let tuning = Part::scored(tuning);
    let threshold = tuning.threshold();
    write("threshold.txt", &format!("{threshold:.2}\n"))?;
    print::out(format!("\nThe tuning part\n{}\n", tuning.report(threshold)));
    print::out(match args.tuning {
        true => tuning.mistakes(threshold),
        false => format!("The held-out part\n{}", Part::scored(read(true)?).report(threshold)),
    });
    Ok(())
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
