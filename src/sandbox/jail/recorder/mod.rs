//! `init`'s side of the journal. It tells Backstay of each change to a write root before it is made,
//! and notes the writes that the sandbox is about to block. It refuses a call only if Backstay
//! does, or where no mount would; any other goes on to the kernel, where the mounts and Landlock decide.
//! A change to a floor that git may make goes to Backstay's mediator instead.
//!
//! Start at `Recorder::see`. It hears of opens for writing, removals, renames, links, and changes
//! of mode, owner, attributes or times; of times only for the sake of hard links. It is a part of
//! `init`, so if it dies the sandbox ends, and the call fails.

mod floors;
mod shared;
mod unheld;

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use nix::errno::Errno;

use unheld::Unheld;

use super::kept_worktrees;
use super::path_calls::{Attempt, New};
use super::target::Target;
use super::wire::{BlockedWrite, Journal, Zone};
use crate::fs::Stamp;
use crate::fs::ctime::coarse_now;
use crate::fs::event::{Answer, FsAction, FsEvent};
use crate::policy::kept_worktree::KeptWorktree;
use crate::policy::names;

/// Small, so that Backstay works on them meanwhile, and the next call that waits finds few before it.
const MAX_UNSENT: usize = 2 << 10;
/// Backstay must hear of a touch before it takes the file for finished, or a save after it would pass for the command's.
const MAX_UNSENT_NS: i64 = 10_000_000;
const MAX_BLOCKED: usize = 32;
const MAX_LINKS: usize = 64;

pub struct Recorder {
    stream: UnixStream,
    /// Paths are keys by their bytes, which hash much quicker than their parts.
    zones: HashMap<OsString, Zone>,
    pins: HashSet<OsString>,
    kept_worktrees: Vec<KeptWorktree>,
    git_shield: Option<String>,
    pub holds_all: bool,
    refuses: bool,
    unsent: Vec<u8>,
    unsent_since: i64,
    unheld: Unheld,
    last_made: OsString,
    /// The last touch, if it was a write that did not wait.
    last_write: Option<FsEvent>,
    pub blocked: Vec<BlockedWrite>,
    pub new_links: Vec<OsString>,
}

impl Recorder {
    pub fn new(journal: &Journal, stream: UnixStream) -> Self {
        Self {
            stream,
            zones: journal.zones.iter().map(|(path, zone)| (path.into(), *zone)).collect(),
            pins: journal.pins.iter().cloned().collect(),
            new_links: Vec::new(),
            kept_worktrees: journal.kept_worktrees.clone(),
            git_shield: journal.git_shield.clone(),
            holds_all: journal.holds_all,
            refuses: journal.refuses,
            unsent: Vec::new(),
            unsent_since: 0,
            unheld: Unheld::default(),
            last_made: OsString::new(),
            last_write: None,
            blocked: Vec::new(),
        }
    }

    /// The answer to a call of the process `pid`. An error means that nothing records any more.
    pub fn see(&mut self, attempt: Attempt, pid: u32) -> io::Result<Answer> {
        if matches!(attempt, Attempt::Rerooted) {
            // As on an older kernel, where programs resolve the path themselves.
            return Ok(Answer::Fails(Errno::ENOSYS));
        }
        if let Some(obstacle) = kept_worktrees::obstacle(&self.kept_worktrees, &attempt, pid) {
            if !kept_worktrees::only_looks(pid) {
                self.note_block(obstacle.to_owned(), false);
            }
            return Ok(Answer::Fails(Errno::EROFS));
        }
        if self.sets_same_mode(&attempt) {
            return Ok(Answer::Done);
        }
        match self.mediate(&attempt, pid)? {
            Some(Answer::GoOn) => return self.unshare(&attempt),
            Some(answer) => return Ok(answer),
            None => {}
        }
        if let Some(refusal) = self.check_staging(&attempt, pid)? {
            return Ok(refusal);
        }
        if self.crosses_roots(&attempt) {
            return Ok(Answer::Fails(Errno::EXDEV));
        }
        if let Some((target, is_exclusive)) = self.stray_file(&attempt) {
            self.note_block(target.path.clone(), is_exclusive);
            return Ok(Answer::Fails(Errno::EROFS));
        }
        match self.unshare(&attempt)? {
            Answer::GoOn => self.see_ordinary(attempt),
            refusal => Ok(refusal),
        }
    }

    /// A `chmod` of a read-only file that would change nothing. npm does so to the programs of a
    /// package beside the project, and stops if it fails.
    fn sets_same_mode(&self, attempt: &Attempt) -> bool {
        let Attempt::Mode { file, mode, .. } = attempt else { return false };
        self.zone(&file.path) == Zone::Closed
            && file
                .path
                .metadata()
                .is_ok_and(|now| now.is_file() && (now.mode() ^ mode) & 0o7777 == 0)
    }

    /// A write to a file such as `~/report.txt`, which no tool keeps its state in.
    fn stray_file<'a>(&self, attempt: &'a Attempt) -> Option<(&'a Target, bool)> {
        let (target, is_exclusive) = match attempt {
            Attempt::Open { file, creates: true, is_exclusive, .. } => (file, *is_exclusive),
            Attempt::Make(new, New::Link(_) | New::Special) | Attempt::Link { to: new, .. } => {
                (new, false)
            }
            Attempt::Rename { from, to, .. } if from.kind != Some(libc::S_IFDIR) => (to, false),
            _ => return None,
        };
        let is_at_top = self.zones.get(target.path.parent()?.as_os_str()) == Some(&Zone::Home);
        let has_dot = target.path.file_name()?.as_encoded_bytes().starts_with(b".");
        (is_at_top && !has_dot && self.zone(&target.path) == Zone::Home)
            .then_some((target, is_exclusive))
    }

    fn see_ordinary(&mut self, attempt: Attempt) -> io::Result<Answer> {
        let mut touches = Vec::new();
        let mut is_exclusive = false;
        let mut found = None;
        let is_there = |target: &Target| target.kind.is_some();
        match attempt {
            Attempt::Open { file, creates, is_exclusive: exclusive, .. } => {
                is_exclusive = exclusive;
                found = file.stamp;
                match file.kind {
                    Some(libc::S_IFREG) if !exclusive => touches.push((file.path, FsAction::Write)),
                    None if creates || file.path.starts_with("/dev") => {
                        touches.push((file.path, FsAction::Create))
                    }
                    _ => {}
                }
            }
            Attempt::Make(new, kind) if !is_there(&new) => {
                if matches!(&kind, New::Link(to) if to.is_absolute() && self.zone(&PathBuf::from_iter(to)) != Zone::Recorded)
                    && self.zone(&new.path) == Zone::Recorded
                    && self.new_links.len() < MAX_LINKS
                {
                    self.new_links.push(new.path.clone().into());
                }
                touches.push((new.path, FsAction::Create))
            }
            Attempt::Remove(old) if is_there(&old) => {
                found = old.stamp;
                touches.push((old.path, FsAction::Remove))
            }
            // It is still making the file, as an archiver does.
            Attempt::Mode { file, is_open: true, .. }
            | Attempt::Attributes { file, is_open: true }
                if self.last_made == file.path.as_os_str() => {}
            Attempt::Mode { file, .. } if is_there(&file) => {
                touches.push((file.path, FsAction::Mode))
            }
            // Where it is bound to fail, as when an archiver sets an owner, it is no block worth naming.
            Attempt::Attributes { file, .. }
                if is_there(&file) && self.zone(&file.path) == Zone::Recorded =>
            {
                touches.push((file.path, FsAction::Mode))
            }
            Attempt::Link { from, to } if !is_there(&to) => {
                let from =
                    from.filter(|from| is_there(from) && self.zone(&from.path) == Zone::Recorded);
                let is_old = from.as_ref().is_some_and(|from| !self.unheld.has_made(&from.path));
                let new = to.path.clone();
                let answer = self.tell(
                    from.map(|from| (from.path, FsAction::Link))
                        .into_iter()
                        .chain([(to.path, FsAction::Create)]),
                    None,
                    false,
                )?;
                if is_old {
                    self.unheld.forget(&new);
                }
                return Ok(answer);
            }
            Attempt::Rename { from, to, flags } if is_there(&from) && from.path != to.path => {
                return self.rename(from, to, flags);
            }
            _ => {}
        }
        self.tell(touches, found, is_exclusive)
    }

    /// With no mounts between them, a rename or a link could take a file out of its root's record, or
    /// bring in a folder of files that nobody heard of. Programs copy instead, as they do between mounts.
    fn crosses_roots(&self, attempt: &Attempt) -> bool {
        let (from, to, swaps) = match attempt {
            Attempt::Rename { from, to, flags } => (from, to, flags & libc::RENAME_EXCHANGE != 0),
            Attempt::Link { from: Some(from), to } => (from, to, false),
            _ => return false,
        };
        let is_start = |above: &&Path| self.zones.get(above.as_os_str()) == Some(&Zone::Recorded);
        let roots = [from, to].map(|end| end.path.ancestors().filter(is_start).last());
        match (self.zone(&from.path), self.zone(&to.path)) {
            _ if from.kind.is_none() => false,
            (Zone::Recorded, Zone::Recorded) => roots[0] != roots[1],
            (Zone::Recorded, Zone::Private | Zone::Home) => true,
            (Zone::Private | Zone::Home, Zone::Recorded) => {
                swaps || from.kind == Some(libc::S_IFDIR)
            }
            _ => false,
        }
    }

    fn rename(&mut self, from: Target, to: Target, flags: u32) -> io::Result<Answer> {
        let exchanges = flags & libc::RENAME_EXCHANGE != 0;
        let spares = flags & libc::RENAME_NOREPLACE != 0;
        let replaced = match to.kind {
            Some(_) if spares => return Ok(Answer::GoOn),
            Some(_) if exchanges => FsAction::Move(from.path.clone()),
            Some(_) => FsAction::Remove,
            None => FsAction::Create,
        };
        let is_ours = self.unheld.has_made(&from.path) && !exchanges;
        let moves_folder = [from.kind, to.kind].contains(&Some(libc::S_IFDIR));
        if moves_folder {
            // What was known by path now lies elsewhere, and only Backstay follows that.
            self.unheld.forget_all();
        }
        let answer = self.tell(
            [(to.path.clone(), replaced), (from.path.clone(), FsAction::Move(to.path.clone()))],
            None,
            false,
        )?;
        if !is_ours || moves_folder {
            self.unheld.forget(&to.path);
            self.unheld.forget(&from.path);
        }
        Ok(answer)
    }

    fn tell(
        &mut self,
        touches: impl IntoIterator<Item = (PathBuf, FsAction)>,
        found: Option<Stamp>,
        is_exclusive: bool,
    ) -> io::Result<Answer> {
        for (path, act) in touches {
            let answer = match self.zone(&path) {
                Zone::Recorded => match self.record(path, act, found)? {
                    Answer::GoOn => continue,
                    refusal => return Ok(refusal),
                },
                Zone::Private | Zone::Home => continue,
                Zone::Caches if names::is_project_cache(&path, self.start_of(&path)) => continue,
                Zone::Closed | Zone::Mediated if self.refuses => Answer::Fails(Errno::EPERM),
                Zone::Closed => Answer::GoOn,
                Zone::Mediated | Zone::Refused | Zone::Caches => Answer::Fails(Errno::EROFS),
            };
            self.note_block(path, is_exclusive);
            return Ok(answer);
        }
        Ok(Answer::GoOn)
    }

    fn record(&mut self, path: PathBuf, act: FsAction, found: Option<Stamp>) -> io::Result<Answer> {
        let mut touch = FsEvent { found, ..FsEvent::held(path, act) };
        touch.is_held = self.holds_all || !self.unheld.includes(&touch);
        self.last_made.clear();
        if touch.act == FsAction::Create && !self.holds_all {
            self.last_made.push(&touch.path);
        }
        // A loop makes the same touch many times within a tick of the clock.
        if !touch.is_held && self.last_write.as_ref().is_some_and(|last| is_same(last, &touch)) {
            return Ok(Answer::GoOn);
        }
        let answer = self.send(&touch)?;
        let answer = self.unheld.hear(&touch, answer);
        self.last_write = Some(touch).filter(|it| !it.is_held && it.act == FsAction::Write);
        Ok(answer)
    }

    /// Waits for the answer if the touch is held. Otherwise it may only be queued.
    fn send(&mut self, touch: &FsEvent) -> io::Result<Answer> {
        if !self.has_unsent() {
            self.unsent_since = touch.at;
        }
        touch.encode(&mut self.unsent)?;
        if touch.is_held || self.unsent.len() > MAX_UNSENT {
            self.flush()?;
        }
        let mut answer = Answer::GoOn.encode();
        if touch.is_held {
            self.stream.read_exact(answer.as_flattened_mut())?;
        }
        Ok(Answer::decode(answer))
    }

    /// Where the zone of `path` starts.
    fn start_of<'a>(&self, path: &'a Path) -> &'a Path {
        path.ancestors().find(|start| self.zones.contains_key(start.as_os_str())).unwrap_or(path)
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// For a command that is never quiet.
    pub fn flush_if_old(&mut self) -> io::Result<()> {
        let is_old = self.has_unsent() && coarse_now() - self.unsent_since >= MAX_UNSENT_NS;
        if is_old { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.unsent)?;
        self.unsent.clear();
        self.last_made.clear();
        Ok(())
    }

    fn zone(&self, path: &Path) -> Zone {
        // A target's path is plain, and to cut its bytes is much quicker than to parse them.
        let bytes = path.as_os_str().as_bytes();
        let ends = [bytes.len()].into_iter().chain(memchr::memrchr_iter(b'/', bytes));
        let mut starts = ends.map(|end| OsStr::from_bytes(&bytes[..end.max(1).min(bytes.len())]));
        starts.find_map(|start| self.zones.get(start).copied()).unwrap_or(Zone::Closed)
    }

    fn note_block(&mut self, path: PathBuf, is_exclusive: bool) {
        self.note(BlockedWrite { path: path.into(), is_exclusive, was_readable: false });
    }

    fn note(&mut self, write: BlockedWrite) {
        if let Some(known) = self.blocked.iter_mut().find(|known| known.path == write.path) {
            known.was_readable &= write.was_readable;
        } else if self.blocked.len() < MAX_BLOCKED && !names::is_noise(write.path.as_ref()) {
            self.blocked.push(write);
        }
    }
}

fn is_same(one: &FsEvent, other: &FsEvent) -> bool {
    (one.at, &one.act, one.path.as_os_str()) == (other.at, &other.act, other.path.as_os_str())
}
