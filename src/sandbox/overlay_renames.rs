//! An overlay refuses to rename a folder that the real files have a part in. The journal holds each
//! rename before it runs, so the folder is first made the layer's own.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::path::Path;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::renameat;
use nix::sys::stat::{Mode, mkdirat};
use nix::unistd::{UnlinkatFlags, unlinkat};

use crate::diagnostics::OrLog;
use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::{self, Handle};
use crate::fs::observer::{FsObserver, Loss};
use crate::planner::Overlays;

const MAX_DEPTH: usize = 200;

impl FsObserver for Overlays {
    fn see(&self, touch: &FsEvent) -> Result<(), Loss> {
        self.touch(&touch.path);
        if let (FsAction::Move(_), true) = (&touch.act, touch.is_held)
            && let Err(why) = self.free(&touch.path)
        {
            self.note_limit(format!(
                "{} cannot rename the folder {}, since {why}; that is no failure of the command",
                self.used_for,
                touch.path.display()
            ));
        }
        Ok(())
    }

    fn rest(&self) {}

    fn lose_sight(&self) {
        self.note_limit(format!("with no journal, {} cannot rename a folder (\"Invalid cross-device link\" is no failure of the command), and lists no blocked writes", self.used_for));
    }
}

impl Overlays {
    fn free(&self, path: &Path) -> io::Result<()> {
        let Some(place) = self.place(path) else { return Ok(()) };
        let Some((parent, name)) = place.parent().zip(place.file_name()) else { return Ok(()) };
        if !Handle::open(&*self.holder, &place).is_ok_and(|held| held.metadata.is_dir()) {
            return Ok(());
        }
        // Out here no mask covers anything, so moving one would copy its bytes to an open path.
        if self.state().fixed.iter().any(|fixed| fixed.starts_with(path)) {
            return Err(io::Error::other("it holds a mask or a floor"));
        }
        if self.layers().iter().any(|layer| layer.root == path) {
            return Ok(());
        }
        lift(&Handle::open(&*self.holder, parent)?, name, 0)
    }
}

/// Afterwards the folder has its old name and entries, whether or not this worked.
fn lift(parent: &Handle, name: &OsStr, depth: usize) -> io::Result<()> {
    let aside = format!(".backstay-{:016x}", fastrand::u64(..));
    match renameat(parent, name, parent, aside.as_str()) {
        Ok(()) => return Ok(renameat(parent, aside.as_str(), parent, name)?),
        Err(Errno::EXDEV) if depth < MAX_DEPTH => {}
        Err(error) => return Err(error.into()),
    }
    let old = Handle::open(parent, name.as_ref())?.without_link()?;
    let entries = old.entries()?;
    mkdirat(parent, aside.as_str(), Mode::S_IRWXU)?;
    let new = Handle::open(parent, aside.as_ref())?.without_link()?;
    let moved = || -> io::Result<()> {
        for (entry, kind) in &entries {
            if kind.is_dir() {
                lift(&old, entry, depth + 1)?;
            }
            renameat(&old, entry.as_os_str(), &new, entry.as_os_str())?;
        }
        fs::set_permissions(files::proc_path(new.as_fd()), old.metadata.permissions())?;
        Ok(renameat(parent, aside.as_str(), parent, name)?)
    };
    moved().inspect_err(|_| {
        for (entry, _) in &entries {
            renameat(&new, entry.as_os_str(), &old, entry.as_os_str()).or_warn();
        }
        unlinkat(parent, aside.as_str(), UnlinkatFlags::RemoveDir).or_warn();
    })
}
