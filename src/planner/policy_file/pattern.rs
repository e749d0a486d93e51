//! From an entry's text to the paths that it stands for: variables first, then globs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::workspace::Workspace;

/// Each match costs a mount.
pub const MAX_PATHS: usize = 1000;
const MAX_SEARCHED: usize = 500_000;
const WILD: [char; 4] = ['*', '?', '[', '{'];

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{0} names another user's home; write its path out")]
    OtherUsersHome(String),
    #[error("{0} needs braces, as in ${{HOME}}")]
    BareVariable(String),
    #[error("a ${{ is never closed")]
    UnclosedVariable,
    #[error("${{{0}}} is none of HOME, CWD, TMPDIR and USER")]
    UnknownVariable(String),
    #[error("${{USER}} has no value")]
    NoUser,
    #[error("${{{0}}} is not UTF-8")]
    ValueNotText(String),
    #[error(transparent)]
    Glob(#[from] globset::Error),
    #[error("{0} searches more than {MAX_SEARCHED} names or matches more than {MAX_PATHS}")]
    TooWide(String),
}

/// The paths, and whether a glob found them.
pub fn expand(entry: &str, workspace: &Workspace) -> Result<(Vec<PathBuf>, bool), PatternError> {
    // A rule holds for all that lies beneath its path anyway.
    let entry = entry.strip_suffix("/**").map_or(entry.to_owned(), |folder| format!("{folder}/"));
    let entry = match entry.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{HOME}}{rest}"),
        Some(_) => return Err(PatternError::OtherUsersHome(entry)),
        None => entry,
    };
    let mut base = workspace.folder.clone();
    let mut wild = Vec::new();
    if entry.starts_with('/') {
        base = "/".into();
    }
    for (index, part) in entry.split('/').enumerate().filter(|(_, part)| !part.is_empty()) {
        if wild.is_empty() && !substitute(part, workspace, |_| String::new())?.contains(WILD) {
            let part = substitute(part, workspace, str::to_owned)?;
            base.push(if index == 0 { &part } else { part.trim_start_matches('/') });
        } else {
            // A variable's value is a name, whatever characters it holds.
            wild.push(substitute(part, workspace, globset::escape)?);
        }
    }
    if wild.is_empty() {
        return Ok((vec![base], false));
    }
    let depth = if wild.iter().any(|part| part.contains("**")) { usize::MAX } else { wild.len() };
    Ok((search(&base, &wild.join("/"), depth)?, true))
}

fn substitute(
    text: &str,
    workspace: &Workspace,
    quote: fn(&str) -> String,
) -> Result<String, PatternError> {
    if ["$HOME", "$CWD", "$TMPDIR", "$USER"].iter().any(|bare| text.starts_with(bare)) {
        return Err(PatternError::BareVariable(text.to_owned()));
    }
    let mut parts = text.split("${");
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}').ok_or(PatternError::UnclosedVariable)?;
        let user = || nix::unistd::User::from_uid(nix::unistd::geteuid()).ok().flatten();
        let value: PathBuf = match name {
            "HOME" => workspace.dirs.home.clone(),
            "CWD" => workspace.folder.clone(),
            "TMPDIR" => workspace.variables.paths("TMPDIR").pop().unwrap_or_else(|| "/tmp".into()),
            "USER" => {
                (workspace.variables.get("USER").filter(|name| !name.is_empty()).map(Into::into))
                    .or_else(|| Some(user()?.name.into()))
                    .ok_or(PatternError::NoUser)?
            }
            _ => return Err(PatternError::UnknownVariable(name.to_owned())),
        };
        result +=
            &quote(value.to_str().ok_or_else(|| PatternError::ValueNotText(name.to_owned()))?);
        result += rest;
    }
    Ok(result)
}

/// The search enters no link, and no folder that matches.
fn search(base: &Path, glob: &str, depth: usize) -> Result<Vec<PathBuf>, PatternError> {
    let built = globset::GlobBuilder::new(glob).literal_separator(true).build()?;
    let set = globset::GlobSet::new([built])?;
    let mut found = Vec::new();
    let mut pending = vec![(PathBuf::new(), 1)];
    let mut searched = 0;
    while let Some((folder, level)) = pending.pop() {
        for entry in fs::read_dir(base.join(&folder)).into_iter().flatten().flatten() {
            let name = folder.join(entry.file_name());
            if set.is_match(&name) {
                found.push(base.join(name));
            } else if level < depth && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push((name, level + 1));
            }
            searched += 1;
            if searched > MAX_SEARCHED || found.len() > MAX_PATHS {
                return Err(PatternError::TooWide(glob.to_owned()));
            }
        }
    }
    found.sort();
    Ok(found)
}
