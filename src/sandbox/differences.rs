//! Names what a command found otherwise than it would have outside, where no write was refused: a mask
//! that it read, a variable that it lacked, the private `/tmp` and home layer, a refused namespace.
//! A command that succeeded hears only of what has changed its result.

use std::path::{Path, PathBuf};

use super::blocks::{Block, MAX_NAMED, mentions};
use super::{Finished, View};
use crate::fs::files;
use crate::policy::command::Line;
use crate::policy::effects::{Effect, Effects};
use crate::policy::names;
use crate::policy::plan::{Access, Presence, Region};

const COPIERS: [&str; 9] = ["cp", "mv", "tar", "zip", "7z", "rsync", "cpio", "install", "scp"];
/// They report a file's size or a folder's names, and need not open it.
const LOOKERS: [&str; 8] = ["ls", "stat", "test", "[", "du", "wc", "file", "find"];

pub fn find(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let mut found = masks(view, finished, command, output);
    found.extend(finished.seen.spared.iter().map(|path| {
        let shown = view.site.show(path);
        let what = format!("git left the masked file {shown} as it is, with the user's changes");
        Block::needing(what, "write", &shown).into_remark()
    }));
    found.extend(finished.seen.kept_from_commit.iter().map(|path| {
        let shown = view.site.show(path);
        let what = format!("staging the masked file {shown}, which would be committed as empty");
        let way_on = "Leave that file out, or use git itself with this shell's variables, which passes over it";
        Block::saying(what, format!("commit {shown}"), way_on)
    }));
    found.extend(variables(view, finished, command, output));
    found.extend(private_places(view, finished, command));
    if finished.has_failed() {
        found.extend(temporary_files(view, [command, output]));
        found.extend(finished.wanted_namespace.then(namespace));
        found.extend((output.contains("ERR_ACCESS_DENIED") && output.contains("fetch.cjs")).then(|| {
            let what = "Node's permission model refuses the script in NODE_OPTIONS that leads fetch to the proxy";
            Block::saying(what.into(), "the proxy's script".into(), "Run it with `env -u NODE_OPTIONS`")
        }));
    }
    found
}

fn masks(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    let line = std::cell::LazyCell::new(|| Line::read(command));
    let runs = |names: &[&str]| line.commands.iter().any(|it| names.contains(&it.name()));
    let made = &finished.seen.archives_and_envs;
    let is_hidden = |(_, region): &(&Path, &Region)| {
        region.access.is_hidden() && region.presence != Presence::Absent
    };
    let mut blocks = Vec::new();
    for (path, region) in view.plan.regions().filter(is_hidden) {
        let is_opened = finished.opened_masks.iter().any(|opened| opened == path);
        let shown = view.site.show(path);
        let forms = [shown.clone(), view.site.dirs.show(path), path.to_string_lossy().into_owned()];
        let is_in = |text: &str| forms.iter().any(|form| mentions(text, form));
        let is_named = is_in(command) && !names_opening(view, path, command);
        let is_empty_twin = |new: &PathBuf| {
            new.file_name() == path.file_name() && new.metadata().is_ok_and(|it| it.len() == 0)
        };
        let is_copied = (is_opened
            && (made.iter().any(|new| names::is_archive(new)) || runs(&COPIERS)))
            || (region.access == Access::Mask
                && (is_opened || runs(&COPIERS))
                && made.iter().any(is_empty_twin));
        // A program that reads no settings goes on with its defaults, and seems to succeed.
        let took_settings =
            || is_opened && is_env_file(path) && (command.is_empty() || Effects::of(&line).opaque);
        let matters = is_copied
            || (is_named
                && (is_opened
                    || finished.has_failed()
                    || finished.blocked_writes.is_none()
                    || runs(&LOOKERS)))
            || (finished.has_failed()
                && (is_opened || (!region.own && path.is_dir() && is_in(output))))
            || took_settings()
            || is_emptied_in_patch(output, &shown);
        let mut named_apart = finished.seen.spared.iter().chain(&finished.seen.kept_from_commit);
        if !matters || named_apart.any(|named| named == path) {
            continue;
        }
        let effect = if is_copied {
            "so its copy is empty too"
        } else {
            "which says nothing about its contents"
        };
        let what = format!("{shown} is masked ({}); it reads as empty, {effect}", region.reason);
        blocks.push(match region.access == Access::Mask && !region.own {
            true => Block::needing(what, "read", &shown),
            false => Block::closed(what, format!("read {shown}")),
        });
    }
    // Those that can be opened come first.
    blocks.sort_by_key(|block| !block.opens());
    blocks.truncate(MAX_NAMED);
    blocks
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
        command.contains(&view.site.show(path)) || command.contains(&*path.to_string_lossy())
    })
}

fn variables(view: &View, finished: &Finished, command: &str, output: &str) -> Vec<Block> {
    if !(finished.has_failed() || command.contains('$')) {
        return Vec::new();
    }
    let passed = view.site.variables.contained(&view.site.settings.sandbox);
    let withheld = view
        .site
        .variables
        .withheld_from(&passed)
        .filter(|name| view.plan.environment.get(name).is_none());
    let is_wanted = |name: &String| {
        let is_expanded = [format!("${name}"), format!("${{{name}")]
            .iter()
            .any(|form| mentions_variable(command, form));
        is_expanded
            || (finished.has_failed()
                && [command, output].iter().any(|text| mentions_variable(text, name)))
    };
    let block = |name: String| {
        let way_on = format!(
            "Only the user can let it in, with sandbox.env_keep = [{name:?}] in the config or by `backstay secret set {name}`"
        );
        Block::saying(
            format!("the variable {name}, which the user has set and commands do not get"),
            format!("variable {name}"),
            &way_on,
        )
    };
    withheld.filter(is_wanted).take(MAX_NAMED).map(block).collect()
}

fn mentions_variable(text: &str, name: &str) -> bool {
    let is_part = |character: char| character.is_alphanumeric() || character == '_';
    text.match_indices(name).any(|(at, _)| {
        let after = &text[at + name.len()..];
        // The line may set it itself.
        (name.starts_with('$') || !text[..at].ends_with(is_part))
            && !after.starts_with(is_part)
            && !after.starts_with('=')
    })
}

/// The paths in a text, as far as spaces and punctuation part them.
fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "'\"`‘’:,;=()<>|".contains(c));
    words.filter(|word| word.starts_with(['/', '~', '$']) && word.len() < names::MAX_PATH).take(200)
}

fn temporary_files(view: &View, texts: [&str; 2]) -> Vec<Block> {
    let mut paths: Vec<&str> = texts
        .into_iter()
        .flat_map(paths_in)
        .filter(|path| view.hides_temporary(path.as_ref()))
        .collect();
    paths.sort_unstable();
    paths.dedup();
    let block = |path: &str| {
        Block::needing(
            format!("the user's {path}, since the sandbox has temporary folders of its own"),
            "read",
            path,
        )
    };
    paths.into_iter().take(MAX_NAMED).map(block).collect()
}

/// Says where a write went that the user will look for, or that the project now depends on.
fn private_places(view: &View, finished: &Finished, command: &str) -> Vec<Block> {
    let site = &view.site;
    let mut blocks = Vec::new();
    for link in &finished.new_links {
        let Ok(target) = link.read_link() else { continue };
        let is_there_inside =
            || view.resolve(&target).and_then(|real| view.open_as_command(&real)).is_ok();
        if !link.exists() && is_there_inside() && blocks.is_empty() {
            let (link, target) = (site.show(link), site.dirs.show(&target));
            let what = format!(
                "{link} leads to {target}, which only this conversation has, so for the user it leads nowhere"
            );
            let way_on =
                "To make it real, install that again with needs.outside, or tell the user to";
            blocks.push(
                Block::saying(what, format!("{link} works only in the sandbox"), way_on)
                    .into_remark(),
            );
        }
    }
    let caches: Vec<PathBuf> = site.caches().into_iter().map(|(path, _)| path).collect();
    // In a call such a write is an exit, so this is for `sandbox run`.
    let effects = paths_in(command).next().map(|_| Effects::of(&Line::read(command)).list);
    let named = effects.into_iter().flatten().filter_map(|effect| match effect {
        Effect::Write(place) | Effect::Make(place) | Effect::Put { to: place, .. } => {
            Some(view.anchor(&place.path))
        }
        _ => None,
    });
    let is_new = |path: &PathBuf| {
        let own = view.own_version(path).and_then(|place| place.symlink_metadata().ok());
        own.is_some_and(|own| files::changed_at(&own) >= finished.started_at)
            && !caches.iter().any(|cache| path.starts_with(cache))
    };
    let mut written: Vec<PathBuf> =
        named.chain(view.private_home_folders()).filter(is_new).collect();
    written.sort();
    written.dedup_by(|inner, outer| inner.starts_with(outer));
    blocks.extend(written.iter().take(MAX_NAMED).map(|path| {
        let shown = site.dirs.show(path);
        Block::needing(format!("{shown} was written to this conversation's private layer, and the user does not get it"), "write", &shown).into_remark()
    }));
    blocks
}

fn namespace() -> Block {
    let way_on = "It is contained already, so switch its own sandbox off (Chromium: --no-sandbox); if it has no such switch, call shell again with needs.outside";
    Block::saying(
        "a user namespace, which the program wanted for a sandbox of its own".into(),
        "a user namespace".into(),
        way_on,
    )
}
