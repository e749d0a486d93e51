//! Moves a planted file to `quarantine/` in the data folder, where it waits for the user's word,
//! and puts back what it replaced. Nothing is deleted, so the user can release it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::baseline::{Baseline, in_worktree};
use super::git_helper::GitHelper;
use super::offence::{Offence, Planted};
use super::suspects::harmless_part;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::fs::{Content, replace};
use crate::planner::{Scope, View};
use crate::policy::git_config;
use crate::problem::Problem;
use crate::sandbox::evidence::activity::FileState;
use crate::sandbox::evidence::stored::Line;
use crate::sandbox::grants::copy;
use crate::sandbox::handle::Sandbox;
use crate::workspace::{Workspace, repository};

const MAX_EXCERPT: usize = 2000;

/// A planted path that the guard has moved, or has failed to.
#[derive(Debug, Clone)]
pub struct Quarantined {
    pub path: PathBuf,
    pub reason: Offence,
    /// Where it is now; or why it could not be moved.
    pub kept_at: Result<PathBuf, Arc<io::Error>>,
    /// The file's start, or a folder's names.
    pub excerpt: String,
    /// The tracked paths, each ended by a NUL, that git was told to pass over, so that it sees no change.
    passed_over: Vec<u8>,
}

/// Moves a planted file away, and puts back what was there before.
pub fn take(
    Planted { path, reason, earlier }: Planted,
    baseline: &Baseline,
    view: &View,
    git: &GitHelper,
) -> Quarantined {
    const UNCHANGED: &str =
        r#"comm -z23 <(git ls-files -z -- "$1" | sort -z) <(git ls-files -zm -- "$1" | sort -z)"#;
    let is_checked_out =
        reason != Offence::LostValues && !repository::is_in_git_folder(&path, &view.workspace);
    let worktree = in_worktree(&path).filter(|_| is_checked_out);
    let unchanged =
        worktree.and_then(|(top, inside)| git.read(top, UNCHANGED, &[inside.as_os_str()], b""));
    let is_new_config = earlier.is_none()
        && git_config::has_config_name(&path)
        && path.with_file_name("HEAD").is_file();
    let rest = is_new_config.then(|| harmless_part(view, &path)).flatten();
    let mut item = move_away(path.clone(), reason, baseline, view);
    if let Some(rest) = rest.filter(|_| item.kept_at.is_ok()) {
        // Without it the repository only lacks its settings, so a failure loses nothing.
        write(&path, Content::bytes(&rest)).or_warn();
    }
    if let (Ok(_), Some(earlier)) = (&item.kept_at, earlier) {
        item.kept_at = put_back(&path, &earlier).map_err(Arc::new).and(item.kept_at);
    }
    // Otherwise the next `git commit -a` would take back what a commit has just brought.
    if let Some(((top, _), unchanged)) = worktree.zip(unchanged).filter(|(_, it)| !it.is_empty())
        && git.write(top, "git update-index -z --skip-worktree --stdin", &unchanged).is_some()
    {
        item.passed_over = unchanged;
    }
    item
}

pub fn put_back(path: &Path, earlier: &FileState) -> io::Result<()> {
    let version = earlier
        .version
        .as_ref()
        .ok_or_else(|| io::Error::other("what it held was too large to keep; undo has it"))?;
    let content = match version.is_link {
        true => Content::link_to(std::ffi::OsStr::from_bytes(&version.bytes).as_ref()),
        false => Content::bytes(&version.bytes).mode(earlier.mode),
    };
    write(path, content)
}

fn write(path: &Path, content: Content) -> io::Result<()> {
    let (folder, name) = files::make_parent(files::open_root()?, path)?;
    Ok(replace(&folder, name, content, None)?)
}

/// Finishes a move that a kill may have cut short. `None` if it had not begun, or was taken back.
pub fn resume(
    path: &Path,
    reason: Offence,
    kept: &Path,
    earlier: Option<FileState>,
    view: &View,
) -> Option<Quarantined> {
    kept.symlink_metadata().ok()?;
    let missing = earlier.filter(|_| path.symlink_metadata().is_err());
    let restored = missing.map_or(Ok(()), |earlier| put_back(path, &earlier));
    Some(Quarantined {
        path: path.to_owned(),
        reason,
        kept_at: restored.map(|()| kept.to_owned()).map_err(Arc::new),
        excerpt: excerpt(kept, view),
        passed_over: Vec::new(),
    })
}

fn excerpt(path: &Path, view: &View) -> String {
    match path.symlink_metadata() {
        Ok(found) if found.is_symlink() => fs::read_link(path)
            .map(|target| format!("a link to {}", target.display()))
            .unwrap_or_default(),
        Ok(found) if found.is_dir() => folders::walk(path)
            .flatten()
            .take(20)
            .map(|entry| format!("{}\n", view.workspace.show(&entry.path())))
            .collect(),
        _ => String::from_utf8_lossy(
            &view.read_small(path).or_else(|| files::read_small(path)).unwrap_or_default(),
        )
        .chars()
        .take(MAX_EXCERPT)
        .collect(),
    }
}

fn move_away(path: PathBuf, reason: Offence, baseline: &Baseline, view: &View) -> Quarantined {
    let excerpt = excerpt(&path, view);
    let moved = || -> io::Result<PathBuf> {
        let folder = view
            .workspace
            .dirs
            .data
            .canonicalize()?
            .join(format!("quarantine/{:012x}", fastrand::u64(..) >> 16));
        fs::create_dir_all(&folder)?;
        fs::write(
            folder.join("origin.txt"),
            [path.as_os_str().as_encoded_bytes(), b"\n"].concat(),
        )?;
        let kept = folder.join(path.file_name().unwrap_or_default());
        baseline.note(&Line::Taking {
            path: (&path).into(),
            reason: reason.to_string(),
            replaced_mask: reason == Offence::LostValues,
            kept_at: (&kept).into(),
        });
        relocate(&path, &kept).map(|()| kept)
    };
    Quarantined {
        kept_at: moved().map_err(Arc::new),
        path,
        reason,
        excerpt,
        passed_over: Vec::new(),
    }
}

impl Quarantined {
    /// Whether it took the place of a mask, and not of a floor. Undo must not copy what is at its path.
    pub fn replaced_mask(&self) -> bool {
        self.reason == Offence::LostValues
    }

    /// One sentence, for the user and the model alike.
    pub fn describe(&self, workspace: &Workspace) -> String {
        let path = workspace.show(&self.path);
        let reason = &self.reason;
        match &self.kept_at {
            Ok(kept) => {
                let tracked = if self.passed_over.is_empty() {
                    ""
                } else {
                    ", and git passes over it until `git update-index --no-skip-worktree`"
                };
                format!(
                    "{path} was moved to quarantine, since {reason}{tracked}; it is now {}",
                    workspace.dirs.show(kept)
                )
            }
            Err(why) => format!(
                "{path} was planted, and {reason}; it could not be moved to quarantine ({why}), so look at it before you open the project"
            ),
        }
    }

    /// Puts it back, since the user wants it.
    pub fn release(&self, sandbox: &Sandbox) -> Result<(), Problem> {
        let kept = self.kept_at.as_ref().map_err(|error| Problem::failed(error.to_string()))?;
        relocate(kept, &self.path).map_err(|error| {
            Problem::caused(format!("cannot move {} back", kept.display()), &error)
        })?;
        if let Some((top, _)) = in_worktree(&self.path).filter(|_| !self.passed_over.is_empty()) {
            let scope = Scope { named: vec![self.path.clone()], ..Scope::default() };
            GitHelper::new(sandbox, &scope).write(
                top,
                "git update-index -z --no-skip-worktree --stdin",
                &self.passed_over,
            );
        }
        kept.parent().into_iter().for_each(folders::remove_tree);
        Ok(())
    }
}

/// Moves a file or a tree, through no link, also to another disk, and out of a read-only folder.
fn relocate(from: &Path, to: &Path) -> io::Result<()> {
    use std::os::fd::AsFd;
    use std::os::unix::fs::PermissionsExt;

    let root = files::open_root()?;
    let (source, old) = files::make_parent(&root, from)?;
    let (target, new) = files::make_parent(&root, to)?;
    let item = Handle::open(&source, old.as_ref())?;
    for folder in [&source, &item].into_iter().filter(|held| {
        held.metadata.is_dir() && held.metadata.permissions().mode() & 0o700 != 0o700
    }) {
        fs::set_permissions(
            files::proc_path(folder.as_fd()),
            fs::Permissions::from_mode(folder.metadata.permissions().mode() | 0o700),
        )?;
    }
    match nix::fcntl::renameat(&source, old, &target, new) {
        Err(nix::errno::Errno::EXDEV) => {
            // Under another name it is harmless, whatever becomes of the copy.
            let mut aside = old.to_owned();
            aside.push(format!(".quarantined-{:x}", fastrand::u32(..)));
            nix::fcntl::renameat(&source, old, &source, aside.as_os_str())?;
            copy::copy_tree(&item, &target, new.as_ref(), 0)?;
            let aside = files::proc_path(source.as_fd()).join(aside);
            if item.metadata.is_dir() { fs::remove_dir_all(aside) } else { fs::remove_file(aside) }
        }
        other => Ok(other?),
    }
}
