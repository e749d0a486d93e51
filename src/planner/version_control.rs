//! Keeps version control from recording a mask as an empty file.
//!
//! Git ignores an untracked mask, and reads a tracked one through a filter that gives what the index
//! has. So `git status` shows it as modified, as outside, and no commit takes the change. Jujutsu and
//! Mercurial ignore untracked masks too. A tool that tracks a mask, and that cannot be told to pass
//! over it, finds its own state read-only, and so stops before it has changed anything.
//!
//! Git learns the untracked masks' paths when a call starts. So it stops at one whose folder has
//! moved in the same call, and passes over it in the next.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::tracked::Tracking;
use super::view::View;
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::fs::folders;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Region};
use crate::workspace::locations::OWN_FOLDER;
use crate::workspace::{repository, worktree};

pub const FILTER: &str = "backstay-mask";
/// The name of the file that holds all of our settings for git.
const SHIELD: &str = "config";
/// The filter goes by a file's name, and tells a mask from its namesakes by its being a read-only mount.
/// It fails for an untracked mask that has moved since the call began, and `differences` then says why.
/// It is a file of its own, since git quotes the command of a filter that has failed.
const CLEAN: &str = r#"if [ -f "$1" ] && [ ! -w "$1" ] && { [ ! -s "$1" ] || grep -qF -- "/${1##*/} ro," /proc/self/mountinfo; }
then exec git cat-file blob ":0:$1" 2>/dev/null
else exec cat
fi
"#;

/// Each tool's folder, and the files in it that name the tracked paths.
const OTHER_TOOLS: [(&str, &[&str]); 5] = [
    (".jj", &["working_copy/tree_state"]),
    (".hg", &["dirstate"]),
    (".sl", &["treestate"]),
    (".svn", &["wc.db"]),
    (".bzr", &["checkout/dirstate"]),
];

type Masks = [(PathBuf, Option<Tracking>)];

/// `open` are the masks that a grant opens. Programs read those, and git still passes over them, since
/// whatever is committed can be read by every later command.
pub(super) fn shield(view: &mut View, masks: &Masks, open: &Masks, global: &repository::Config) {
    shield_from_git(view, &[masks, open].concat(), global);
    for (folder, lists) in OTHER_TOOLS {
        let mut tops: BTreeMap<&Path, Vec<&Path>> = BTreeMap::new();
        for (mask, _) in masks.iter().filter(|(mask, _)| view.plan.above(mask).writes_through()) {
            let top = mask.ancestors().skip(1).find(|above| above.join(folder).is_dir());
            if let Some((top, inside)) =
                top.and_then(|top| Some((top, mask.strip_prefix(top).ok()?)))
            {
                tops.entry(top).or_default().push(inside);
            }
        }
        for (top, masks) in &tops {
            let state = top.join(folder);
            if lists.iter().any(|list| names_any(&state.join(list), masks)) {
                lock_state(view, state);
            }
        }
        match folder {
            ".jj" => tell_jujutsu(view, tops.values().flatten().copied()),
            ".hg" => tell_mercurial(view, tops.values().flatten().copied()),
            _ => {}
        }
    }
}

fn shield_from_git(view: &mut View, masks: &Masks, global: &repository::Config) {
    let workspace = view.workspace.clone();
    let mut worktrees: BTreeMap<&Path, (Vec<u8>, Vec<u8>)> = BTreeMap::new();
    for (path, tracking) in masks {
        // The project may become a repository within the call.
        let top = worktree::worktree_of(path).unwrap_or(&workspace.project.path);
        let Ok(inside) = path.strip_prefix(top) else { continue };
        let (ignored, filtered) = worktrees.entry(top).or_default();
        // By its name alone, since its folder may move within the call.
        let name = pattern(inside.file_name().unwrap_or_default().as_ref());
        filtered
            .extend([b"**/", name.as_slice(), format!(" filter={FILTER}\n").as_bytes()].concat());
        match tracking {
            Some(Tracking::HasOwnFilter) => {
                worktree::git_dir(top).into_iter().for_each(|dir| lock_state(view, dir))
            }
            Some(_) => view.plan.spared.extend(view.plan.is_mediated.then(|| path.clone())),
            None => ignored.extend([b"/", pattern(inside).as_slice(), b"\n"].concat()),
        }
    }
    let mut includes = Vec::new();
    for (number, (top, (ignored, filtered))) in worktrees.iter().enumerate() {
        let git_dir = worktree::git_dir(top).unwrap_or_else(|| top.join(".git"));
        let theirs = global.with_repository(&git_dir, &workspace);
        let mut config = String::from("[core]\n");
        for (key, own, usual, ours) in [
            ("excludesFile", theirs.excludes, "ignore", ignored),
            ("attributesFile", theirs.attributes, "attributes", filtered),
        ] {
            let own = own.unwrap_or_else(|| workspace.dirs.xdg_config.join("git").join(usual));
            let own = view.read_small(&top.join(own)).unwrap_or_default();
            let file =
                show(view, &format!("{number}.{usual}"), [own.as_slice(), b"\n", ours].concat());
            config += &format!("{key} = {file}\n");
        }
        let config = show(view, &format!("{number}.config"), config.into());
        let condition = [b"[includeIf \"gitdir:", pattern(&git_dir).as_slice(), b"\"]\n"].concat();
        includes.extend([condition, format!("path = {config}\n").into()].concat());
    }
    if !includes.is_empty() {
        let clean = show(view, "mask-filter", CLEAN.into());
        includes.extend(
            format!(
                "[filter \"{FILTER}\"]\nclean = sh {clean} %f\nsmudge = cat\nrequired = true\n"
            )
            .bytes(),
        );
        let file = show(view, SHIELD, includes);
        view.plan.environment.set_git("include.path", file);
    }
}

/// The path by which git's variables name our settings, if this plan has masks to pass over.
pub fn git_shield(plan: &Plan) -> Option<String> {
    Some(shown_at(SHIELD)).filter(|path| plan.at(path.as_ref()).0 == Path::new(path))
}

fn shown_at(name: &str) -> String {
    format!("{OWN_FOLDER}/git/{name}")
}

/// Each of these formats holds a path's bytes as they are. `list` may be a folder, or have a suffix.
fn names_any(list: &Path, masks: &[&Path]) -> bool {
    let beside = list
        .parent()
        .into_iter()
        .flat_map(folders::list)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let own = beside.filter(|path| path.with_extension("") == list.with_extension(""));
    let mut lists = own.chain(folders::walk(list).flatten().map(|entry| entry.path()));
    lists.any(|list| {
        let bytes = files::read_up_to(&list, 1 << 30).unwrap_or_default();
        masks.iter().any(|mask| {
            let name = mask.as_os_str().as_encoded_bytes();
            // `.env.example` and `web/.env` are other files.
            memchr::memmem::find_iter(&bytes, name).any(|at| {
                !bytes[..at].ends_with(b"/")
                    && !matches!(bytes.get(at + name.len()), Some(b'.' | b'-' | b'r'))
            })
        })
    })
}

fn lock_state(view: &mut View, state: PathBuf) {
    let identity = files::identity(&state);
    view.plan.protect(state, Region::new(Access::Floor, Reason::WouldRecordMask).found(identity));
}

fn tell_jujutsu<'a>(view: &mut View, masks: impl Iterator<Item = &'a Path>) {
    let quoted = masks.map(|mask| format!(" ~ root:{:?}", mask.to_string_lossy()));
    let Some(exceptions) = Some(quoted.collect::<String>()).filter(|all| !all.is_empty()) else {
        return;
    };
    let dirs = &view.workspace.dirs;
    let usual = vec![
        dirs.home.join(".jjconfig.toml"),
        dirs.xdg_config.join("jj/config.toml"),
        dirs.xdg_config.join("jj/conf.d"),
    ];
    let theirs = configs(view, "JJ_CONFIG", usual);
    let chosen = theirs.iter().rev().find_map(|file| {
        let config: toml::Table = toml::from_slice(&files::read_small(file)?).ok()?;
        Some(config.get("snapshot")?.get("auto-track")?.as_str()?.to_owned())
    });
    let tracked =
        toml::Value::from(format!("({}){exceptions}", chosen.as_deref().unwrap_or("all()")));
    let ours = show(view, "jj.toml", format!("[snapshot]\nauto-track = {tracked}\n").into());
    set_configs(view, "JJ_CONFIG", theirs, ours);
}

fn tell_mercurial<'a>(view: &mut View, masks: impl Iterator<Item = &'a Path>) {
    let ignored: Vec<u8> =
        masks.flat_map(|mask| [b"rootglob:", pattern(mask).as_slice(), b"\n"].concat()).collect();
    if ignored.is_empty() {
        return;
    }
    let dirs = &view.workspace.dirs;
    let usual = vec![
        "/etc/mercurial/hgrc".into(),
        "/etc/mercurial/hgrc.d".into(),
        dirs.home.join(".hgrc"),
        dirs.xdg_config.join("hg/hgrc"),
    ];
    let theirs = configs(view, "HGRCPATH", usual);
    let list = show(view, "hg.ignore", ignored);
    let ours = show(view, "hg.rc", format!("[ui]\nignore.backstay = {list}\n").into());
    set_configs(view, "HGRCPATH", theirs, ours);
}

/// The config files that a tool would read. Setting its variable takes the place of the usual ones.
fn configs(view: &View, variable: &str, mut usual: Vec<PathBuf>) -> Vec<PathBuf> {
    usual.retain(|path| path.exists());
    let environment = &view.plan.environment;
    if environment.get(variable).is_some() { environment.paths(variable) } else { usual }
}

fn set_configs(view: &mut View, variable: &str, theirs: Vec<PathBuf>, ours: String) {
    let all = std::env::join_paths(theirs.into_iter().chain([ours.into()]));
    view.plan.environment.0.extend(all.or_warn().map(|all| (OsString::from(variable), all)));
}

/// Gives the file's path in the sandbox.
fn show(view: &mut View, name: &str, bytes: Vec<u8>) -> String {
    let path = shown_at(name);
    let region = Region::new(Access::Read, "it has version control pass over the masked files");
    view.plan.set(&path, region.showing(bytes));
    path
}

/// A glob for a path. A byte that would need an escape becomes a wildcard.
fn pattern(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes
        .map(
            |byte| if byte.is_ascii_control() || b"\\\"*[# ".contains(byte) { b'?' } else { *byte },
        )
        .collect()
}
