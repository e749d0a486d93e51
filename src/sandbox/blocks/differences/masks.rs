//! Names the masks that changed a command's result: those that it read, copied, moved or made.

use std::cell::LazyCell;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use crate::fs::files;
use crate::fs::folders;
use crate::git::index as git_index;
use crate::planner::View;
use crate::planner::version_control::FILTER;
use crate::policy::command::{Command, Form, Line};
use crate::policy::effects::Effects;
use crate::policy::names;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Presence, Region};
use crate::sandbox::blocks::block::{Block, MAX_NAMED, Need};
use crate::sandbox::blocks::mentions::mentions;
use crate::sandbox::process::finished::Finished;
use crate::workspace::{repository, worktree};

/// These programs' last operand is where the copy goes.
const COPIERS: [&str; 5] = ["cp", "mv", "rsync", "install", "scp"];
const ARCHIVERS: [&str; 4] = ["tar", "zip", "7z", "cpio"];
/// These programs report a file's size or a folder's names, and need not open it.
const LOOKERS: [&str; 8] = ["ls", "stat", "test", "[", "du", "wc", "file", "find"];
const MAX_INDEX: u64 = 1 << 30;

pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let seen = &finished.seen;
    let mut found = read_as_empty(view, finished, command, output);
    found.extend(seen.spared.iter().map(|path| {
        let shown = view.workspace.show(path);
        let what = format!("git left the masked file {shown} as it is, with the user's changes");
        Block::needing(what, Need::Write, &shown).into_remark()
    }));
    found.extend(seen.kept_from_commit.iter().map(|path| {
        let shown = view.workspace.show(path);
        let what = format!("staging the masked file {shown}, which would be committed without its contents");
        let way_on = "Leave that file out, or use git itself with this shell's variables, which passes over it";
        Block::saying(what, format!("commit {shown}"), way_on)
    }));
    found.extend(left_out_of_git(view, command));
    // A tracked source file that shares a password with a mask stays readable.
    let is_masked = |path: &&PathBuf| {
        view.plan.names.has_credential_name(path) || is_empty_in_index(path).is_none()
    };
    found.extend(seen.new_masks.iter().filter(is_masked).take(MAX_NAMED).map(|path| {
        let shown = view.workspace.show(path);
        let what = format!("{shown} may hold a secret from a masked file, and so is masked too");
        let way_on = "Git, diffs and undo pass over it, unless the user lists it in sandbox.unmask";
        Block::saying(what, format!("{shown} is now masked"), way_on).into_remark()
    }));
    found
}

/// Nobody expects a `.env` in a commit, but a `compose.yaml` that is masked for its content would be missed.
fn left_out_of_git(view: &View, command: &str) -> Vec<Block> {
    let adds = |it: &Command| it.name() == "git" && it.words.iter().any(|word| word.text == "add");
    if !(command.contains("git") && Line::read(command).commands.iter().any(adds)) {
        return Vec::new();
    }
    let project = &view.workspace.project.path;
    let is_ignored = |path: &Path| {
        let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(project));
        folders.any(|folder| {
            view.ignore_rules(folder).matched_path_or_any_parents(path, false).is_ignore()
        })
    };
    let masks = view.plan.within(project).filter(|(path, region)| {
        region.reason == Reason::Content
            && !repository::is_in_git_folder(path, &view.workspace)
            && !is_ignored(path)
    });
    let remark = |(path, _): (&Path, &Region)| {
        let shown = view.workspace.show(path);
        let what = format!(
            "git passes over {shown}, which is masked since it holds what looks like a credential"
        );
        let way_on = "It stays out of commits while sandbox.unmask does not list it";
        Block::saying(what, format!("git passes over {shown}"), way_on).into_remark()
    };
    masks.take(MAX_NAMED).map(remark).collect()
}

fn read_as_empty(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let line = LazyCell::new(|| Line::read(command));
    let made = &finished.seen.archives_and_envs;
    let is_hidden = |(_, region): &(&Path, &Region)| {
        region.access.is_hidden() && region.presence != Presence::Absent
    };
    let masks: Vec<(&Path, &Region)> = view.plan.regions().filter(is_hidden).collect();
    let is_taken = |mask: &Path| line.commands.iter().any(|command| copies(command, mask));
    let mut blocks = Vec::new();
    let mut staged_copies = Vec::new();
    for &(path, region) in &masks {
        let is_opened = finished.opened_masks.iter().any(|opened| opened == path);
        let shown = view.workspace.show(path);
        let forms =
            [shown.clone(), view.workspace.dirs.show(path), path.to_string_lossy().into_owned()];
        let is_in = |text: &str| forms.iter().any(|form| mentions(text, form));
        let is_named = is_in(command) && !names_opening(view, path, command);
        let is_twin = |new: &&PathBuf| {
            region.access == Access::Mask
                && new.file_name() == path.file_name()
                && new.metadata().is_ok_and(|it| it.len() == 0)
        };
        let twins: Vec<&PathBuf> = made.iter().filter(is_twin).collect();
        let is_namesake_taken = || {
            masks.iter().any(|(other, _)| other.file_name() == path.file_name() && is_taken(other))
        };
        let is_copied = ((is_opened || !twins.is_empty()) && is_taken(path))
            || (is_opened && made.iter().any(|new| names::is_archive(new)))
            || (is_opened && !twins.is_empty() && !is_namesake_taken());
        // A program that reads no settings goes on with its defaults, and seems to succeed.
        let took_settings =
            || is_opened && is_env_file(path) && (command.is_empty() || Effects::of(&line).opaque);
        let is_looked_at = || line.commands.iter().any(|it| LOOKERS.contains(&it.name()));
        let stopped_git = output.contains(&format!(
            "/{}: clean filter '{FILTER}'",
            path.file_name().unwrap_or_default().display()
        ));
        let matters = is_copied
            || (is_named
                && (is_opened
                    || finished.has_failed()
                    || finished.blocked_writes.is_none()
                    || is_looked_at()))
            || (finished.has_failed()
                && (is_opened || (!region.own && path.is_dir() && is_in(output))))
            || took_settings()
            || is_emptied_in_patch(output, &shown);
        let mut named_apart = finished.seen.spared.iter().chain(&finished.seen.kept_from_commit);
        if !(matters || stopped_git) || named_apart.any(|named| named == path) {
            continue;
        }
        match moved_to(view, path, region) {
            Some(new) if stopped_git => blocks.push(moved_before_git(&view.workspace.show(&new))),
            // To move a folder copies nothing.
            Some(new) => blocks.push(reads_as_empty(view, &new, region, !twins.is_empty())),
            // Most work needs only the rest of such a file.
            None if region.is_redacted_mask() && !finished.has_failed() => {
                blocks.push(reads_as_empty(view, path, region, is_copied).into_remark())
            }
            None if matters => blocks.push(reads_as_empty(view, path, region, is_copied)),
            None => {}
        }
        staged_copies.extend(
            twins.into_iter().filter(|twin| is_copied && is_empty_in_index(twin) == Some(true)),
        );
    }
    // Those that can be opened come first.
    blocks.sort_by_key(|block| !block.opens());
    blocks.truncate(MAX_NAMED);
    staged_copies.sort();
    staged_copies.dedup();
    blocks.extend(
        staged_copies.iter().take(MAX_NAMED).map(|it| staged_copy(&view.workspace.show(it))),
    );
    blocks
}

fn reads_as_empty(view: &View, mask: &Path, region: &Region, is_copied: bool) -> Block {
    let shown = view.workspace.show(mask);
    let effect = match (region.is_redacted_mask(), is_copied) {
        (true, true) => "it reads without its secret values, so its copy lacks them too",
        (true, false) => "it reads without its secret values",
        (false, true) => "it reads as empty, so its copy is empty too",
        (false, false) => "it reads as empty, which says nothing about its contents",
    };
    let what = format!("{shown} is masked ({}); {effect}", region.reason);
    match region.access == Access::Mask && !region.own {
        true => Block::needing(what, Need::Read, &shown),
        false => Block::closed(what, Need::Read, &shown),
    }
}

/// Git is told which untracked paths to pass over when a call starts.
fn moved_before_git(shown: &str) -> Block {
    let what = format!("{shown} is masked and has moved in this call, so git would stage it empty");
    let way_on = "The move is done. Run git again in a new call, where it passes over that file";
    Block::saying(what, format!("commit {shown}"), way_on)
}

fn staged_copy(shown: &str) -> Block {
    let what = format!("git has taken in {shown}, which is the empty copy of a masked file");
    let way_on = "Take it out with `git rm --cached`, and amend the commit if one holds it";
    Block::saying(what, format!("git has {shown} as an empty file"), way_on).into_remark()
}

/// Whether one of a copier's sources may be the mask or a folder above it. It goes by their last
/// names, since the shell may have been in any folder.
fn copies(command: &Command, mask: &Path) -> bool {
    let arguments = command.words.get(1..).unwrap_or_default();
    let mut sources: Vec<_> = arguments.iter().filter(|word| !word.text.starts_with('-')).collect();
    if COPIERS.contains(&command.name()) {
        let names_target = |text: &str| text == "-t" || text.starts_with("--target-directory");
        sources.pop_if(|_| !arguments.iter().any(|word| names_target(&word.text)));
    } else if !ARCHIVERS.contains(&command.name()) {
        return false;
    }
    sources.iter().any(|source| {
        let name = Path::new(&source.text).file_name();
        source.form != Form::Plain
            || source.text == "~"
            || name.is_none_or(|name| mask.iter().any(|part| part == name))
    })
}

/// Where a mask is now, if its folder has been moved.
fn moved_to(view: &View, mask: &Path, region: &Region) -> Option<PathBuf> {
    let identity = region.presence.identity().filter(|_| mask.symlink_metadata().is_err())?;
    let root = view.plan.write_roots().find(|root| mask.starts_with(root))?;
    let same_inode = folders::walk(root).flatten().filter(|entry| entry.ino() == identity.inode);
    same_inode.map(|entry| entry.path()).find(|path| files::identity(path) == Some(identity))
}

/// `None` if git's index does not have the file.
fn is_empty_in_index(file: &Path) -> Option<bool> {
    let top = worktree::worktree_of(file)?;
    let inside = file.strip_prefix(top).ok()?.as_os_str().as_encoded_bytes();
    let index = files::read_up_to(&worktree::git_dir(top)?.join("index"), MAX_INDEX)?;
    let entries = git_index::entries(&index)?;
    entries.iter().find(|entry| entry.path == inside).map(git_index::IndexEntry::is_empty_file)
}

/// `git diff` opens no file of size zero, and so shows a tracked mask with all its lines removed.
fn is_emptied_in_patch(output: &str, path: &str) -> bool {
    output
        .split("diff --git ")
        .skip(1)
        .filter_map(|patch| patch.split_once('\n'))
        .any(|(names, hunks)| names.ends_with(&format!("/{path}")) && hunks.contains(" +0,0 @@"))
}

fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env") || name.ends_with(".env") || name.starts_with("secrets.")
}

/// Whether the command is after something that shows through the masked folder, such as `$SCRATCH`.
fn names_opening(view: &View, mask: &Path, command: &str) -> bool {
    let mut openings = view.plan.within(mask).filter(|(_, region)| !region.access.is_protected());
    openings.any(|(path, _)| {
        command.contains(&view.workspace.show(path)) || command.contains(&*path.to_string_lossy())
    })
}
