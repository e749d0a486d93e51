//! Private layers that a launch puts over what its plan keeps closed or read-only, so that tools can keep
//! their state: one in the home folder's place for the conversation, and one over a read-only project for the call.
//!
//! They are no part of the plan that is judged. So a line that writes a path in the home folder is still a
//! `write` exit, and the file tools never write to a layer.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::diagnostics::OrLog;
use crate::fs::files::{self, Handle};
use crate::fs::folders;
use crate::policy::closure::is_in_dot_entry;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::policy::tables::{TABLES, locate};
use crate::workspace::{Registration, Workspace};

/// Of one folder's entries, this many are looked at for a twin.
const MAX_TWINS: usize = 300;

/// What takes the writes of a conversation's commands in the home folder.
#[derive(Clone)]
pub struct HomeLayer {
    pub home: PathBuf,
    /// The folder that commands find as their home. It holds what they write where the real one is closed.
    pub own: PathBuf,
    /// For the dot folders that are opened, where the kernel allows one.
    pub overlay: Option<HomeOverlay>,
}

/// An overlay on the real home folder, mounted in the conversation's namespace. Commands get only parts of it.
#[derive(Clone)]
pub struct HomeOverlay {
    pub mount_point: PathBuf,
    /// Holds what commands have written.
    pub upper: PathBuf,
}

impl HomeLayer {
    /// Puts it in the place of the empty folder that hides the home. `is_in_use` says whether a running
    /// job or server has something mounted at or below a path, which it would lose with the mount point.
    pub fn cover(
        &self,
        plan: &mut Plan,
        workspace: &Workspace,
        is_in_use: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let (start, region) = plan.at(&self.home);
        if start != self.home
            || region.reason != Reason::Closed
            || workspace.registration == Registration::Home
        {
            return Ok(());
        }
        plan.set(
            &self.home,
            Region::new(Access::Write, Reason::HomeLayer)
                .backed(Backing::Private(self.own.clone())),
        );
        let own_state: HashSet<OsString> =
            locate(&TABLES.own_state, &workspace.dirs, &workspace.variables)
                .into_iter()
                .map(|(path, _)| path.components().collect::<PathBuf>().into())
                .collect();
        let own = Handle::at(&self.own)?;
        let mut entries = own.entries()?;
        if entries.is_empty() {
            self.copy_folder_names(&own, workspace);
            entries = own.entries()?;
        }
        let names: HashSet<OsString> = entries.into_iter().map(|(name, _)| name).collect();
        let inner =
            plan.within(&self.home).skip(1).map(|(path, region)| (path.to_owned(), region.clone()));
        let inner: Vec<(PathBuf, Region)> = inner.collect();
        self.drop_unused_mount_points(&own, &inner, is_in_use)?;
        for (path, region) in inner {
            let inside = path.strip_prefix(&self.home).unwrap_or(&path);
            // Most of the regions are like this, and they need nothing done.
            let is_nowhere = region.presence == Presence::Absent
                && !matches!(region.backing, Backing::Stub { .. })
                && !own_state.contains(path.as_os_str())
                && (inside.iter().next().is_some_and(|top| !names.contains(top))
                    || Handle::open(&own, inside).is_err());
            if is_nowhere {
                continue;
            }
            let above = plan.above(&path);
            let is_in_layer = above.reason == Reason::HomeLayer;
            if own_state.contains(path.as_os_str()) && is_in_layer {
                plan.remove(&path);
                continue;
            } else if own_state.contains(path.as_os_str())
                && above.access == Access::Write
                && !above.writes_through()
            {
                self.stand_in(plan, &path, &region)?;
            }
            // To remove a folder with mount points in it would take their mounts from the running commands.
            let holds_mounts =
                || plan.within(&path).any(|(_, below)| below.presence != Presence::Absent);
            if !is_in_layer || (region.presence == Presence::Absent && holds_mounts()) {
                continue;
            }
            // A running job's mount point must stay, so here the stub is mounted over it.
            if matches!(region.backing, Backing::Stub { mode: 0, .. })
                && Handle::open(&own, inside).is_ok_and(|it| it.metadata.mode() & 0o777 != 0)
                && is_in_use(&path)
            {
                continue;
            }
            make_way(&own, inside, &path, &region)?;
            let overlay = self
                .overlay
                .as_ref()
                .filter(|_| region.access == Access::Read && region.backing == Backing::Host);
            if let Backing::Stub { mode: 0, .. } = region.backing {
                // It needs no mount, since the journal refuses a change to what is absent.
                plan.set(path, Region::new(Access::Read, Reason::Closed).found(None));
            } else if let Some(overlay) = overlay.filter(|_| is_in_dot_entry(&path, &self.home))
                && region.reason == Reason::Opened
            {
                let layer =
                    Region::new(Access::Write, "it is opened, and the writes stay in the sandbox");
                plan.set(&path, layer.backed(Backing::Private(overlay.mount_point.join(inside))));
            }
        }
        // The stubs of what the user has since removed.
        for name in names {
            let path = self.home.join(&name);
            if plan.at(&path).0 != path
                && Handle::open(&own, name.as_ref()).is_ok_and(|it| it.metadata.mode() & 0o777 == 0)
            {
                remove(&own, name.as_ref());
            }
        }
        Ok(())
    }

    /// A file that was open to an earlier call must not stay behind as an empty one. The list outlasts Backstay, as the layer does.
    fn drop_unused_mount_points(
        &self,
        own: &Handle,
        inner: &[(PathBuf, Region)],
        is_in_use: &dyn Fn(&Path) -> bool,
    ) -> io::Result<()> {
        let mounted = inner.iter().filter(|(_, region)| region.presence != Presence::Absent);
        let now: Vec<&[u8]> = mounted
            .filter_map(|(path, _)| {
                Some(path.strip_prefix(&self.home).ok()?.as_os_str().as_bytes())
            })
            .collect();
        let list = self.own.with_extension("mounts");
        let before = fs::read(&list).unwrap_or_default();
        if before == now.join(&0) {
            return Ok(());
        }
        let mut kept = now.clone();
        for unused in before.split(|byte| *byte == 0).filter(|path| !now.contains(path)) {
            let inside = Path::new(OsStr::from_bytes(unused));
            let is_ours = |it: Handle| {
                it.metadata.is_file() && it.metadata.len() == 0 && it.metadata.mode() & 0o200 == 0
            };
            if !Handle::open(own, inside).is_ok_and(is_ours) {
                continue;
            } else if is_in_use(&self.home.join(inside)) {
                kept.push(unused);
            } else {
                remove(own, inside);
            }
        }
        fs::write(list, kept.join(&0))
    }

    /// Makes an empty twin of each folder in which a program keeps its state, since it counts on finding that.
    fn copy_folder_names(&self, own: &Handle, workspace: &Workspace) {
        let dirs = &workspace.dirs;
        for folder in [
            &self.home,
            &self.home.join(".local"),
            &dirs.xdg_config,
            &dirs.xdg_data,
            &dirs.xdg_state,
        ] {
            let entries = folders::list(folder).into_iter().flatten().flatten().take(MAX_TWINS);
            for path in entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path())
            {
                let inside = path
                    .strip_prefix(&self.home)
                    .ok()
                    .filter(|_| is_in_dot_entry(&path, &self.home));
                // Without its twin, a program makes the folder as it would in a new home.
                if let Some(inside) = inside {
                    files::make_folders(own, inside).or_log();
                }
            }
        }
    }

    /// Gives a program a folder of its own in the place of a secret one that lies in a cache.
    fn stand_in(&self, plan: &mut Plan, path: &Path, secret: &Region) -> io::Result<()> {
        if secret.presence == Presence::Absent {
            plan.remove(path);
            return Ok(());
        }
        let folder =
            self.own.with_file_name("stand-ins").join(path.file_name().unwrap_or_default());
        fs::create_dir_all(&folder)?;
        plan.set(
            path,
            Region::new(Access::Write, "it stands in for a secret folder")
                .backed(Backing::Private(folder)),
        );
        Ok(())
    }

    /// The folder that holds what commands write at this path of the home.
    pub fn holder_of(&self, is_closed: bool) -> Option<&Path> {
        if is_closed {
            Some(&self.own)
        } else {
            self.overlay.as_ref().map(|overlay| overlay.upper.as_path())
        }
    }

    /// Where the conversation's own version of a path lies, if a command has written one.
    pub fn own_version(&self, path: &Path, is_closed: bool) -> Option<PathBuf> {
        let inside = path.strip_prefix(&self.home).ok()?;
        let place = self.holder_of(is_closed)?.join(inside);
        let held = Handle::at(&place).ok()?;
        // A stub or a mount point is ours, and not a command's.
        let is_written = held.metadata.is_file() && held.metadata.mode() & 0o200 != 0;
        (is_written || (path.symlink_metadata().is_err() && held.metadata.mode() & 0o777 != 0))
            .then_some(place)
    }
}

/// Drops what commands left in the layer where `region` is to go, or where they must leave nothing, and makes a stub.
fn make_way(own: &Handle, inside: &Path, path: &Path, region: &Region) -> io::Result<()> {
    let mut steps = Vec::from_iter(inside.ancestors());
    while let Some(step) = steps.pop() {
        let Ok(found) = Handle::open(own, step) else { break };
        let is_dir = found.metadata.is_dir();
        let fits = match &region.backing {
            _ if step != inside => is_dir || region.presence == Presence::Absent,
            _ if region.presence == Presence::Absent => false,
            Backing::Link(text) => found.link_target()?.as_ref() == Some(text),
            Backing::Stub { is_dir: wanted, mode: 0 } => {
                is_dir == *wanted && found.metadata.mode() & 0o777 == 0
            }
            _ => !found.metadata.is_symlink() && is_dir == path.is_dir(),
        };
        if !fits {
            remove(own, step);
            break;
        } else if step == inside {
            return Ok(());
        }
    }
    let place = files::proc_path(own.as_fd()).join(inside);
    let made = match region.backing {
        Backing::Stub { is_dir: true, mode: 0 } => fs::DirBuilder::new().mode(0o000).create(place),
        Backing::Stub { is_dir: false, mode: 0 } => {
            fs::File::options().write(true).create_new(true).mode(0o000).open(place).map(drop)
        }
        _ => Ok(()),
    };
    // A running job may have got there first.
    made.or_else(
        |error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) },
    )
}

fn remove(own: &Handle, inside: &Path) {
    let Ok(folder) = Handle::open(own, inside.parent().unwrap_or(inside)) else { return };
    let at = files::proc_path(folder.as_fd()).join(inside.file_name().unwrap_or_default());
    fs::remove_file(&at)
        .or_else(|_| fs::remove_dir(&at))
        .or_else(|_| fs::remove_dir_all(&at))
        .or_log();
}

/// Lets tools write their caches in the folders that only the mode keeps read-only. The journal refuses any other write.
pub fn cover_read_only_roots(plan: &mut Plan) {
    let roots = plan.regions().filter(|(path, region)| {
        region.reason == Reason::ReadOnlyMode && plan.indexed.iter().any(|root| root == path)
    });
    for root in roots.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
        plan.set(root, Region::new(Access::Write, Reason::CacheLayer).backed(Backing::Transient));
    }
}
