//! Finds source files by a word in them, with a bounded search. It is how a server that checks only open
//! files comes to see a caller that a change has broken.

use std::path::{Path, PathBuf};

use crate::tools::gates::Readable;

const MAX_LOOKED_AT: usize = 20_000;
const MAX_READ: usize = 3000;
const MAX_IMPORTERS: usize = 12;
const IMPORTING: [&str; 4] = ["import", "from", "require", "include"];
/// A file of one of these names is also imported by the name of its folder.
const INDEXES: [&str; 2] = ["__init__", "index"];

/// The readable files below `root` that git does not ignore, with their texts.
pub fn sources<'a>(
    root: &Path,
    readable: &'a Readable,
    is_wanted: impl Fn(&Path) -> bool + 'a,
) -> impl Iterator<Item = (PathBuf, String)> + 'a {
    let mut walk = ignore::WalkBuilder::new(root);
    walk.require_git(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|it| it.file_name() != "node_modules");
    let paths = walk.build().flatten().take(MAX_LOOKED_AT).map(ignore::DirEntry::into_path);
    let wanted = paths.filter(move |path| is_wanted(path)).take(MAX_READ);
    wanted.filter_map(|path| Some((path.clone(), readable.text(&path)?)))
}

/// The first of `sources` that seem to import one of these files.
pub fn of(
    files: &[&Path],
    sources: impl Iterator<Item = (PathBuf, String)>,
) -> Vec<(PathBuf, String)> {
    let names_of = |file: &&'_ Path| {
        let is_index = file.file_stem().is_some_and(|stem| INDEXES.iter().any(|it| stem == *it));
        let folder = file.parent().and_then(Path::file_name).filter(|_| is_index);
        [file.file_stem(), folder].map(|name| Some(name?.to_str()?.to_owned()))
    };
    let names: Vec<String> = files.iter().flat_map(names_of).flatten().collect();
    let imports = |line: &str| {
        names.iter().any(|name| find_word(line, name).is_some())
            && IMPORTING.iter().any(|word| line.contains(word))
    };
    let others = sources.filter(|(path, _)| !files.contains(&path.as_path()));
    others.filter(|(_, text)| text.lines().any(imports)).take(MAX_IMPORTERS).collect()
}

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Where the text has it as a whole word.
pub fn find_word(text: &str, word: &str) -> Option<usize> {
    let is_whole = |at: &usize| {
        !text[..*at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word)
    };
    text.match_indices(word).map(|(at, _)| at).find(is_whole)
}
