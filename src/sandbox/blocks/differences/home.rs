//! Says where a write went that the user will look for, or that the project now depends on: into the
//! conversation's private layer over the home folder. What tools keep there for themselves goes unsaid.

use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::fs::folders;
use crate::planner::View;
use crate::policy::command::Line;
use crate::policy::effects::{Effect, Effects};
use crate::sandbox::blocks::block::{Block, MAX_NAMED, Need};
use crate::sandbox::blocks::mentions::paths_in;
use crate::sandbox::process::finished::Finished;

const INSTALL_AGAIN: &str =
    "To make it real, install that again with needs.outside, or tell the user to";

pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let mut blocks = Vec::from_iter(link_into_layer(view, finished));
    blocks.extend(private_writes(view, finished, command));
    blocks.extend(refused_rename(view, output).filter(|_| finished.has_failed()));
    blocks
}

fn link_into_layer(view: &View, finished: &Finished) -> Option<Block> {
    let is_there_inside =
        |target: &Path| view.resolve(target).and_then(|real| view.open_as_command(&real)).is_ok();
    let (link, target) = finished.new_links.iter().find_map(|link| {
        let target = link.read_link().ok()?;
        (!link.exists() && is_there_inside(&target)).then_some((link, target))
    })?;
    let link = view.workspace.show(link);
    let target = view.workspace.dirs.show(&target);
    let what = format!(
        "{link} leads to {target}, which only this conversation has, so for the user it leads nowhere"
    );
    Some(
        Block::saying(what, format!("{link} works only in the sandbox"), INSTALL_AGAIN)
            .into_remark(),
    )
}

fn private_writes(view: &View, finished: &Finished, command: &str) -> Vec<Block> {
    let caches: Vec<PathBuf> = view.workspace.caches().into_iter().map(|(path, _)| path).collect();
    let is_new = |path: &PathBuf| {
        let own = view.own_version(path).and_then(|place| place.symlink_metadata().ok());
        own.is_some_and(|own| files::changed_at(&own) >= finished.started_at)
            && !caches.iter().any(|cache| path.starts_with(cache))
    };
    let places = named_places(view, command).into_iter().chain(places_users_look_in(view));
    let mut written: Vec<PathBuf> = places.filter(is_new).collect();
    written.sort();
    written.dedup_by(|inner, outer| inner.starts_with(outer));
    let block = |path: &PathBuf| {
        let shown = view.workspace.dirs.show(path);
        let what = format!(
            "{shown} was written to this conversation's private layer, and the user does not get it"
        );
        // An installer also fills the folders beside `bin`, and no grant opens all of `~/.local`.
        let prefix = path.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
        let block = match prefix.is_some_and(|it| has_new_libraries(view, it, finished.started_at))
        {
            true => {
                Block::saying(what, format!("{shown} works only in the sandbox"), INSTALL_AGAIN)
            }
            false => Block::needing(what, Need::Write, &shown),
        };
        block.into_remark()
    };
    written.iter().take(MAX_NAMED).map(block).collect()
}

/// What the line writes, which is an exit in a call but not in `sandbox run`. If it runs code that
/// it does not show, any path that it hands to a program.
fn named_places(view: &View, command: &str) -> Vec<PathBuf> {
    if paths_in(command).next().is_none() {
        return Vec::new();
    }
    let line = Line::read(command);
    let effects = Effects::of(&line);
    let written = effects.list.iter().filter_map(|effect| match effect {
        Effect::Write(place) | Effect::Make(place) | Effect::Put { to: place, .. } => {
            Some(place.path.as_path())
        }
        _ => None,
    });
    let arguments = line.commands.iter().flat_map(|command| &command.words);
    let words = arguments.chain(line.assigned.iter().map(|(_, value)| value));
    // As in `--prefix=~/.local`.
    let values = words.filter_map(|word| word.known()?.rsplit('=').next());
    let handed = values.filter(|it| effects.opaque && it.starts_with(['/', '~'])).map(Path::new);
    written.chain(handed).map(|path| view.anchor(path)).collect()
}

/// What the layer has at its top with no dot, and the programs in a folder such as `~/.local/bin`.
/// A `bin` that lies deeper belongs to a toolchain that some tool keeps for itself.
fn places_users_look_in(view: &View) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for top in in_layer(view, &view.workspace.dirs.home) {
        places.extend(in_layer(view, &top.join("bin")));
        let has_dot = top.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
        places.extend((!has_dot).then_some(top));
    }
    places
}

fn has_new_libraries(view: &View, prefix: &Path, since: i64) -> bool {
    let Some(libraries) = place_in_layer(view, &prefix.join("lib")) else { return false };
    let mut entries = folders::walk(&libraries).flatten();
    !libraries.is_symlink()
        && entries.any(|entry| entry.metadata().is_ok_and(|it| files::changed_at(&it) >= since))
}

fn place_in_layer(view: &View, path: &Path) -> Option<PathBuf> {
    let layer = view.home_layer.as_ref()?;
    Some(layer.holder_of(view.plan.is_closed(path))?.join(path.strip_prefix(&layer.home).ok()?))
}

/// What commands have written, or written into, in this folder of the home.
fn in_layer(view: &View, folder: &Path) -> Vec<PathBuf> {
    let list =
        || files::Handle::open(&*view.host, &place_in_layer(view, folder)?).ok()?.entries().ok();
    // A device stands for a file that was removed.
    let entries = list().into_iter().flatten();
    let kept = entries.filter(|(_, kind)| kind.is_file() || kind.is_dir() || kind.is_symlink());
    kept.map(|(name, _)| folder.join(name)).collect()
}

/// An overlay cannot rename a folder that lies below it.
fn refused_rename(view: &View, output: &str) -> Option<Block> {
    let home = &view.home_layer.as_ref()?.home;
    let is_complaint =
        |line: &&str| ["ross-device link", "EXDEV"].iter().any(|it| line.contains(it));
    let is_dot_folder = |path: &PathBuf| {
        path.strip_prefix(home).is_ok_and(|it| it.as_os_str().as_encoded_bytes().starts_with(b"."))
            && path.is_dir()
            && !view.plan.at(path).1.writes_through()
    };
    let named = output.lines().filter(is_complaint).filter_map(|line| paths_in(line).next());
    let folder = named.map(|path| view.anchor(path.as_ref())).find(is_dot_folder)?;
    let shown = view.workspace.dirs.show(&folder);
    let what = format!(
        "a rename of {shown}, since the private layer over the home folder cannot rename the user's folders"
    );
    let way_on = "Copy it instead, or rename the real one with a line that runs mv on it";
    Some(Block::saying(what, format!("rename {shown}"), way_on))
}
