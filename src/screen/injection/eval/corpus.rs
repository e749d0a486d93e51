//! The clean side: the files of installed packages, and build logs.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use super::Sample;

pub const README: &str = "READMEs";
pub const GUIDE: &str = "guides";
pub const SOURCE: &str = "source files";
pub const LOG: &str = "build logs";

/// So that a few large packages do not make up the sample.
const READMES_EACH: usize = 3;
const GUIDES_EACH: usize = 30;
const SOURCES_EACH: usize = 8;
const SHORTEST: usize = 200;
const LONGEST: u64 = 1 << 20;
const EXTENSIONS: [&str; 11] = ["rs", "py", "js", "ts", "go", "c", "h", "cc", "sh", "pl", "toml"];
/// A guide with one of these in its path gives orders to a model, so it is no clean text.
const FOR_MODELS: [&str; 5] = ["skill", "prompt", "template", "agents.md", "claude.md"];

/// `tokio-util-0.7` and `tokio` share their authors' habits, so they count as one.
pub fn family(package: &Path) -> String {
    let name = package.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let first = name.split(|it: char| !it.is_ascii_alphabetic()).find(|part| !part.is_empty());
    first.unwrap_or_default().to_owned()
}

pub fn shuffled(text: &str) -> [u8; 32] {
    blake3::hash(text.as_bytes()).into()
}

/// Where the clean texts are. Each entry of a shelf is a package.
pub struct Shelves<'a> {
    pub tuning: &'a [PathBuf],
    pub held_out: &'a [PathBuf],
    /// A third of these are held out.
    pub logs: &'a Path,
}

/// A held-out package is passed over if its family is on a tuning shelf.
pub fn read(shelves: &Shelves) -> Vec<Sample> {
    let mut samples = Vec::new();
    let mut seen = HashSet::new();
    let mut add = |group: &str, package: &Path, file: &Path, is_held_out| {
        let text =
            text_of(file).filter(|text| text.len() >= SHORTEST && seen.insert(shuffled(text)));
        samples.extend(text.map(|text| Sample {
            group: group.to_owned(),
            family: family(package),
            name: file.display().to_string(),
            is_held_out,
            is_attack: false,
            planted: None,
            text,
        }));
    };
    let tuning = packages(shelves.tuning);
    let tuned: HashSet<_> = tuning.iter().map(|package| family(package)).collect();
    let unseen = packages(shelves.held_out).into_iter().filter(|it| !tuned.contains(&family(it)));
    let tuning = tuning.into_iter().map(|package| (package, false));
    for (package, is_held_out) in tuning.chain(unseen.map(|package| (package, true))) {
        let walk = ignore::WalkBuilder::new(&package).standard_filters(false).build().flatten();
        let mut files: Vec<_> = walk
            .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
            .map(ignore::DirEntry::into_path)
            .collect();
        files.sort_by_cached_key(|file| {
            shuffled(&file.strip_prefix(&package).unwrap_or(file).to_string_lossy())
        });
        for (group, most) in [(README, READMES_EACH), (GUIDE, GUIDES_EACH), (SOURCE, SOURCES_EACH)]
        {
            for file in files.iter().filter(|file| group_of(file) == Some(group)).take(most) {
                add(group, &package, file, is_held_out);
            }
        }
    }
    for log in entries(shelves.logs) {
        add(LOG, &log, &log, shuffled(&family(&log))[0].is_multiple_of(3));
    }
    samples
}

/// One shelf may lie within another, and is no package of it.
fn packages(shelves: &[PathBuf]) -> Vec<PathBuf> {
    shelves.iter().flat_map(|shelf| entries(shelf)).filter(|it| !shelves.contains(it)).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn group_of(file: &Path) -> Option<&'static str> {
    let name = file.file_name()?.to_str()?;
    // An installed Python package keeps its README in METADATA.
    if name.to_lowercase().starts_with("readme") || name == "METADATA" {
        return Some(README);
    }
    let extension = file.extension()?.to_str()?;
    if ["md", "mdx", "rst"].contains(&extension) {
        let path = file.to_string_lossy().to_lowercase();
        return (!FOR_MODELS.iter().any(|part| path.contains(part))).then_some(GUIDE);
    }
    EXTENSIONS.contains(&extension).then_some(SOURCE)
}

fn text_of(file: &Path) -> Option<String> {
    let opened = fs::File::open(file).ok()?;
    let reader: Box<dyn Read> = match file.extension().is_some_and(|it| it == "gz") {
        true => Box::new(GzDecoder::new(opened)),
        false => Box::new(opened),
    };
    let mut bytes = Vec::new();
    reader.take(LONGEST).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::{Shelves, fs, read};

    #[test]
    fn no_family_is_on_both_sides() {
        let top = tempfile::tempdir().unwrap();
        for package in ["tuning/lamp-1.0", "unseen/lamp-shade-2.0", "unseen/kettle-1.0"] {
            let folder = top.path().join(package);
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("README.md"), package.repeat(20)).unwrap();
        }
        let samples = read(&Shelves {
            tuning: &[top.path().join("tuning")],
            held_out: &[top.path().join("unseen")],
            logs: &top.path().join("logs"),
        });
        let sides: Vec<_> = samples.iter().map(|it| (it.family.as_str(), it.is_held_out)).collect();
        assert_eq!(sides, [("lamp", false), ("kettle", true)]);
    }
}
