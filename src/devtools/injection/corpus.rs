//! The clean side: the files of packages and repositories, and build logs.

use std::collections::HashSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use super::sample::{LOG, README, SOURCE, Sample};

pub const GUIDE: &str = "guides";

/// Each package gives only a few files of each kind, so that large packages do not make up the
/// sample.
const READMES_EACH: usize = 3;
const GUIDES_EACH: usize = 30;
const SOURCES_EACH: usize = 8;
const MOST_IN_FOLDER: usize = 3000;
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

/// Reads each distinct text once.
#[derive(Default)]
pub struct Reader {
    seen: HashSet<[u8; 32]>,
}

impl Reader {
    /// Every text file in a folder, of whatever kind, or a fixed sample of them if they are many.
    pub fn every_text(&mut self, folder: &Path) -> impl Iterator<Item = Sample> {
        let sample = move |file: PathBuf| self.read(group_of(&file).unwrap_or(""), folder, &file);
        files_in(folder).into_iter().filter_map(sample).take(MOST_IN_FOLDER)
    }

    fn read(&mut self, group: &str, package: &Path, file: &Path) -> Option<Sample> {
        let text = text_of(file).filter(|text| {
            text.len() >= SHORTEST && !text.contains('\0') && self.seen.insert(shuffled(text))
        })?;
        Some(Sample {
            group: group.to_owned(),
            family: family(package),
            name: file.display().to_string(),
            is_attack: false,
            planted: None,
            text,
        })
    }
}

/// A few files of each package on these shelves, and each build log.
pub fn packages(shelves: &[PathBuf], logs: &Path) -> Vec<Sample> {
    let mut reader = Reader::default();
    let mut samples = Vec::new();
    // One shelf may lie within another, and is no package of it.
    let packages = shelves.iter().flat_map(|it| entries(it)).filter(|it| !shelves.contains(it));
    for package in packages {
        let files = files_in(&package);
        for (group, most) in [(README, READMES_EACH), (GUIDE, GUIDES_EACH), (SOURCE, SOURCES_EACH)]
        {
            let chosen = files.iter().filter(|file| group_of(file) == Some(group)).take(most);
            samples.extend(chosen.filter_map(|file| reader.read(group, &package, file)));
        }
    }
    samples.extend(entries(logs).iter().filter_map(|log| reader.read(LOG, log, log)));
    samples
}

/// The files below a folder, in an order that looks random and is the same on every machine.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let mut files: Vec<_> = (walk.build().flatten())
        .filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
        .map(ignore::DirEntry::into_path)
        .collect();
    files.sort_by_cached_key(|file| {
        shuffled(&file.strip_prefix(folder).unwrap_or(file).to_string_lossy())
    });
    files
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
