//! Finds a wrapped program's folders on the disk, and makes them ready.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::placeholders::{Placeholders, make_file};
use super::scripts;
use crate::config::{Assistant, NeededFiles, is_anchored, peer_settings};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::fs::folders;
use crate::planner::protections::matches_of;
use crate::policy::tables;
use crate::problem::Problem;
use crate::store::project_key;
use crate::workspace::Workspace;
use crate::workspace::wrapped::Wrapped;

pub struct State {
    pub paths: Wrapped,
    /// Its files of settings, as far as they can be read.
    pub settings: Vec<Value>,
    /// Where the user's links among its hooks, skills and scripts lead. These open as a path on the line does.
    pub linked: Vec<PathBuf>,
    /// Backstay's folder for this program in this project.
    pub own: PathBuf,
    pub placeholders: Placeholders,
}

/// Where `moved_by` has put its first folder.
pub fn moved_folder(assistant: &Assistant, workspace: &Workspace) -> Option<PathBuf> {
    workspace.variables.paths(assistant.moved_by.as_ref()?).into_iter().next()
}

pub fn expand(entry: &str, workspace: &Workspace) -> Option<PathBuf> {
    tables::expand(entry, &workspace.dirs, &workspace.variables).into_iter().next()
}

pub fn prepare(assistant: &Assistant, workspace: &Workspace) -> Result<State, Problem> {
    let own = workspace
        .dirs
        .data
        .join("wrapped/private")
        .join(&assistant.name)
        .join(project_key(&workspace.project.path));
    let mut paths = Wrapped::default();
    let own = make_folder(&own, &mut Vec::new())?;
    let shared = workspace.dirs.data.join("wrapped");
    let mut placeholders = Placeholders::open(&shared).map_err(|error| unmade(&shared, &error))?;
    let mut moved = moved_folder(assistant, workspace);
    for entry in &assistant.state {
        let Some(folder) = moved.take().or_else(|| expand(entry, workspace)) else { continue };
        let folder = make_folder(&folder, &mut paths.links)?;
        let dirs = &workspace.dirs;
        let kept_out = [&dirs.home, &dirs.config, &dirs.data, &workspace.project.path];
        if kept_out
            .iter()
            .any(|it| files::locate(it).is_some_and(|(real, _)| real.starts_with(&folder)))
        {
            return Err(Problem::usage(format!("{} cannot keep its state in {}, which holds the home folder, the project or Backstay's own files", assistant.name, dirs.show(&folder)))
                .fix("give it a folder of its own"));
        }
        paths.state.push(folder);
    }
    let first = paths.state.first().cloned().unwrap_or_default();
    let place = |entry: &String| match is_anchored(entry) {
        true => expand(entry, workspace),
        false => Some(first.join(entry).components().collect()),
    };
    let mut matched = Vec::new();
    for (entry, path) in assistant.floors.iter().filter_map(|entry| Some((entry, place(entry)?))) {
        if entry.contains('*') {
            matched.extend(matches_of(&path));
        } else {
            placeholders
                .make(&path, entry.ends_with('/'))
                .map_err(|error| unmade(&path, &error))?;
            paths.floors.push(path);
        }
    }
    for path in assistant.barred.iter().filter_map(place) {
        placeholders.bar(&path).map_err(|error| unmade(&path, &error))?;
        if path.exists() { &mut paths.floors } else { &mut paths.links }.push(path);
    }
    for (entry, path) in assistant.private.iter().filter_map(|entry| Some((entry, place(entry)?))) {
        let stand_in =
            make_folder(&own.join(entry.replace(['/', '$', '~'], "_")), &mut Vec::new())?;
        paths.private.push((make_folder(&path, &mut paths.links)?, stand_in));
    }
    make_needed(&assistant.needs, workspace);
    let files = assistant.settings.iter().filter_map(place).flat_map(|it| matches_of(&it));
    let settings = Vec::from_iter(files.filter_map(|file| peer_settings::parse(&file).or_log()?));
    let linked = scripts::protect(&mut paths, matched, &settings);
    Ok(State { paths, settings, linked, own, placeholders })
}

fn make_needed(needs: &NeededFiles, workspace: &Workspace) {
    for entry in &needs.files {
        let files = match is_anchored(entry) {
            true => Vec::from_iter(expand(entry, workspace)),
            // A project's link could lead anywhere.
            false => workspace
                .folders_up_from(&workspace.folder)
                .map(|it| it.join(entry))
                .filter(|it| !it.parent().is_some_and(Path::is_symlink))
                .collect(),
        };
        for file in files.iter().filter(|it| it.parent().is_some_and(Path::is_dir)) {
            make_file(file, &needs.text).or_log();
        }
    }
}

fn unmade(path: &Path, error: &io::Error) -> Problem {
    Problem::unwritable(
        format!("cannot make {}", path.display()),
        error,
        "check that you can write the folder around it",
    )
}

/// Gives its real path, and adds the links on the way there to `links`.
fn make_folder(path: &Path, links: &mut Vec<PathBuf>) -> Result<PathBuf, Problem> {
    files::create_private_folder(path).map_err(|error| unmade(path, &error))?;
    let (real, way) =
        files::locate(path).ok_or_else(|| unmade(path, &io::ErrorKind::NotFound.into()))?;
    links.extend(way);
    Ok(real)
}

/// Removes the links that have appeared in the state since `since`, and that lead out of it. Outside the
/// sandbox, the program would write through one. Gives their paths.
pub fn remove_new_links(paths: &Wrapped, since: i64) -> Vec<PathBuf> {
    let is_in =
        |places: &[PathBuf], path: &Path| places.iter().any(|place| path.starts_with(place));
    let private = Vec::from_iter(paths.private.iter().map(|(real, _)| real.clone()));
    // The program cannot have written these, so a link in them is the user's.
    let is_open = |path: &Path| {
        !paths.links.iter().any(|it| it == path)
            && is_in(&paths.state, path)
            && !is_in(&paths.floors, path)
            && !is_in(&private, path)
    };
    let entries = paths.state.iter().flat_map(|folder| folders::walk(folder)).flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let new = links.filter(|link| link.metadata().is_ok_and(|it| files::changed_at(&it) >= since));
    let leads_out = |link: &PathBuf| {
        is_open(link) && files::locate(link).is_none_or(|(real, _)| !is_open(&real))
    };
    new.map(|link| link.path())
        .filter(leads_out)
        .filter(|link| fs::remove_file(link).or_warn().is_some())
        .collect()
}
