//! Names the closed paths that a command was after. The kernel tells nobody of a failed read, so this goes
//! by the paths in the command's line and in its complaints.
//!
//! If a program fails without naming a path, its own folder is named, such as `~/.config/PROGRAM`.
//! `sandbox run` does not read its command's output, so it gives the text of the command's scripts
//! instead.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::planner::View;
use crate::policy::command::Line;
use crate::policy::names;
use crate::sandbox::blocks::block::{Block, MAX_NAMED, Need};
use crate::sandbox::process::finished::Finished;
use crate::workspace::packages::package_around;

const DENIED: [&str; 3] = ["ermission denied", "EACCES", "PermissionDenied"];

pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let block = |path: &PathBuf| {
        let shown = view.workspace.dirs.show(path);
        if path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket()) {
            let what = format!("a connection to {shown}, which is the host's");
            return Block::needing(what, Need::Sockets, &shown);
        }
        let why = view.plan.closed(path).unwrap_or_default();
        Block::needing(
            format!("{shown} is closed ({why}), so commands cannot read it"),
            Need::Read,
            &shown,
        )
    };
    closed_paths_met(view, finished, command, output).iter().map(block).collect()
}

/// The first few, each as wide as a program is likely to need it.
pub fn closed_paths_met(
    view: &View,
    finished: &Finished,
    command: &str,
    output: &str,
) -> Vec<PathBuf> {
    let denials: Vec<&str> =
        output.lines().filter(|line| DENIED.iter().any(|it| line.contains(it))).take(50).collect();
    let names_home = ["~/", "$HOME/", "../"].iter().any(|start| command.contains(start));
    if !(finished.has_failed()
        || !denials.is_empty()
        || (names_home && output.contains("No such file")))
    {
        return Vec::new();
    }
    let line = Line::read(command);
    // A write is named as a write.
    let is_written = |path: &PathBuf| {
        finished.blocked_writes.iter().flatten().any(|it| Path::new(&it.path).starts_with(path))
    };
    let typed = closed_in(view, &line, command);
    let mut met = closed_in(view, &line, &denials.join("\n"));
    if finished.has_failed() && met.is_empty() {
        met = closed_in(view, &line, output);
    }
    // A program needs all of a package, and would otherwise be granted one file after another.
    let widened =
        met.iter().map(|path| match package_around(path).filter(|_| !typed.contains(path)) {
            Some(package)
                if view.is_closed_off(package)
                    && !view.workspace.project.path.starts_with(package) =>
            {
                package.to_owned()
            }
            _ => path.clone(),
        });
    let state = line
        .commands
        .iter()
        .filter(|_| finished.has_failed())
        .flat_map(|it| state_of(view, it.name()));
    let mut paths: Vec<PathBuf> =
        widened.chain(typed.iter().cloned()).chain(state).filter(|it| !is_written(it)).collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths.truncate(MAX_NAMED);
    paths
}

/// The closed paths that a text names. For one that is not there, it is the closed folder that hid that.
fn closed_in(view: &View, line: &Line, text: &str) -> Vec<PathBuf> {
    let words = text.split(|c: char| c.is_whitespace() || "'\"`‘’:,;=()<>|[]".contains(c));
    let words = words.filter(|word| word.contains('/') && word.len() < names::MAX_PATH).take(200);
    let mut folders: Vec<&Path> =
        line.commands.iter().filter_map(|it| it.folders.likely.as_deref()).take(8).collect();
    folders.push(".".as_ref());
    folders.dedup();
    let spelled = words.flat_map(|word| {
        let word = word.strip_suffix('.').filter(|it| !it.ends_with(['.', '/'])).unwrap_or(word);
        folders.iter().map(move |folder| {
            if word.starts_with(['~', '$']) { word.into() } else { folder.join(word) }
        })
    });
    let resolved = spelled
        .filter_map(|path| view.resolve(&path).ok())
        .filter(|path| view.plan.is_closed(path));
    let nearest = |path: PathBuf| {
        let there = path.ancestors().find(|above| above.exists())?;
        // A program's missing file in a dot folder is missing outside too.
        let is_at_issue = there == path
            || !crate::policy::closure::has_dot(&path, view.plan.closure.around(&path)?);
        let is_way = view.workspace.project.path.starts_with(there);
        (is_at_issue
            && !is_way
            && view.is_closed_off(there)
            && !view.plan.at(there).1.access.is_hidden())
        .then(|| there.to_owned())
    };
    resolved.filter_map(nearest).collect()
}

/// The user's own folder of settings for a program, which it did not find and seldom names.
fn state_of(view: &View, program: &str) -> Vec<PathBuf> {
    let dirs = &view.workspace.dirs;
    let places = [
        dirs.home.join(format!(".{program}")),
        dirs.home.join(format!(".{program}rc")),
        dirs.xdg_config.join(program),
    ];
    let is_name = program.len() > 1
        && program.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let is_unread =
        |path: &PathBuf| view.is_closed_off(path) && !view.plan.at(path).1.access.is_protected();
    places
        .into_iter()
        .filter_map(|path| view.resolve(&path).ok())
        .filter(|path| is_name && is_unread(path))
        .collect()
}
