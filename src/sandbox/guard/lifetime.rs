//! When a killed Backstay was alive, and so which changes its commands can have made.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use crate::fs::ctime::coarse_now;
use crate::fs::files;
use crate::policy::git_config;
use crate::policy::plan::Plan;
use crate::sandbox::evidence::record::END;

/// Commands end with Backstay, but not in the same instant.
const DYING_NS: i64 = 500_000_000;

/// When the commands of a killed Backstay ran, by the clock that file times come from.
pub struct Lifetime {
    began_at: i64,
    ended_at: i64,
}

impl Lifetime {
    /// Returns once the commands are surely gone. If the timekeeper died too, they may have run
    /// until now, or until the machine last started.
    pub fn of(folder: &Path, began_at: i64) -> std::io::Result<Self> {
        let end = File::options().create(true).append(true).open(folder.join(END))?.metadata()?;
        let booted_at =
            files::proc_number("/proc/stat", "btime").unwrap_or(0) as i64 * 1_000_000_000;
        let latest = if booted_at > began_at { booted_at } else { i64::MAX };
        let died_at = (end.mtime() * 1_000_000_000 + end.mtime_nsec()).min(latest);
        let ended_at = died_at.max(began_at) + DYING_NS;
        let to_wait = (ended_at - coarse_now()).clamp(0, DYING_NS);
        std::thread::sleep(Duration::from_nanos(to_wait.cast_unsigned()));
        Ok(Self { began_at, ended_at })
    }

    /// Whether times show that no command put this at `path`. A command can set neither a ctime nor
    /// a time of birth. What it made stays its own through a later `chmod` or append.
    pub fn rules_out(&self, path: &Path, plan: &Plan) -> bool {
        let was_born_within = |path: &Path| {
            let born = files::identity(path).map(|file| file.born.cast_signed());
            born.is_some_and(|born| (self.began_at..=self.ended_at).contains(&born))
        };
        let changed_at =
            |path: &Path| path.symlink_metadata().ok().map(|it| files::changed_at(&it));
        // Git makes its config anew for each change, and carries the other settings over.
        let is_new_config =
            git_config::has_config_name(path) && path.parent().is_some_and(was_born_within);
        let is_later =
            changed_at(path) > Some(self.ended_at) && !was_born_within(path) && !is_new_config;
        let root = plan.enforced_at(path).0;
        let is_earlier = |step: &Path| changed_at(step).is_some_and(|at| at < self.began_at);
        // The rename of a folder above it would show in that folder's ctime alone.
        is_later
            || (is_earlier(path)
                && path.ancestors().take_while(|step| *step != root).all(is_earlier))
    }
}
