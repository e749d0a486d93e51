//! Picks the time that a restored file gets, so that a build does the right thing.
//!
//! A source must look newer than what was built from the undone version, and stale output must
//! still look stale. What git ignores can be either, such as `config.h` and `main.o`:
//!
//! | Restored | Its time |
//! |---|---|
//! | a file that git does not ignore | now |
//! | an ignored file that was deleted, or is compiled | its old one |
//! | an ignored header | when the undo began, which is just before any source's |
//! | any other ignored file | likewise, if something that stays was written after the undone version; else its old one |

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::fs::Stamp;
use crate::fs::files;
use crate::fs::folders;
use crate::undo::disk::Disk;
use crate::undo::entry::{Change, Class, Entry};

/// A build may lie outside the project, where nothing shows that it has used one of these.
const HEADERS: [&str; 6] = ["h", "hh", "hpp", "hxx", "inc", "inl"];
/// How objects and programs, Java's classes and archives, and WebAssembly begin.
const COMPILED: [&[u8]; 4] = [b"\x7fELF", b"\xca\xfe\xba\xbe", b"PK\x03\x04", b"\0asm"];

pub struct Times<'a> {
    disk: &'a Disk<'a>,
    steps: &'a [Change],
    began: SystemTime,
    /// The latest time of change among the project's files that have no step.
    newest: OnceCell<i64>,
}

impl<'a> Times<'a> {
    pub fn new(disk: &'a Disk<'a>, steps: &'a [Change]) -> Self {
        Self { disk, steps, began: SystemTime::now(), newest: OnceCell::new() }
    }

    pub fn of(&self, step: &Change, wanted: &Entry) -> SystemTime {
        if wanted.class != Class::Ignored || wanted.stamp.modified <= 0 {
            // The kernel's own clock is coarse, and could give the time of a build that has just ended.
            return SystemTime::now();
        }
        let may_be_built_from = |undone: Entry| {
            let is_header =
                step.path.extension().is_some_and(|it| HEADERS.iter().any(|h| it == *h));
            let is_elsewhere = !step.path.starts_with(self.disk.project);
            let is_compiled =
                files::read_start(&step.path, 4).is_ok_and(|it| COMPILED.contains(&&it[..]));
            !is_compiled && (is_header || is_elsewhere || self.newest() >= undone.stamp.modified)
        };
        match step.before.filter(|undone| !undone.is_dir()).is_some_and(may_be_built_from) {
            true => self.began,
            false => {
                SystemTime::UNIX_EPOCH + Duration::from_nanos(wanted.stamp.modified.cast_unsigned())
            }
        }
    }

    fn newest(&self) -> i64 {
        *self.newest.get_or_init(|| {
            let changing: HashSet<&Path> =
                self.steps.iter().map(|step| step.path.as_path()).collect();
            let stays =
                |path: &Path| !changing.contains(path) && !path.iter().any(|it| it == ".git");
            let entries = folders::walk(self.disk.project).flatten().filter(|it| stays(&it.path()));
            let found = entries.filter_map(|entry| entry.metadata().ok());
            found.filter(|it| it.is_file()).map(|it| Stamp::of(&it).modified).max().unwrap_or(0)
        })
    }
}
