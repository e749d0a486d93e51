//! `init`'s side of the journal. It tells Backstay of each change to a write root before it is made,
//! and notes the writes that the sandbox is about to block. It refuses a call only if Backstay
//! does, or where no mount would; any other goes on to the kernel, where the mounts and Landlock decide.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use super::path_calls::{Attempt, Target};
use super::touch::{Act, GO_ON, Touch, coarse_now};
use super::wire::{BlockedWrite, Journal, Zone};
use crate::policy::names;

const MAX_UNSENT: usize = 32 << 10;
const MAX_REMEMBERED: usize = 200_000;
const MAX_BLOCKED: usize = 32;

pub struct Recorder {
    stream: UnixStream,
    /// Paths are keys by their bytes, which hash much quicker than their parts.
    zones: HashMap<OsString, Zone>,
    holds_all: bool,
    refuses: bool,
    unsent: Vec<u8>,
    /// Nothing needs keeping of what this command made, so those calls do not wait.
    made: HashSet<OsString>,
    /// Nor does a new name in a folder that Backstay has heard of.
    announced: HashSet<OsString>,
    last_made: OsString,
    pub blocked: Vec<BlockedWrite>,
}

impl Recorder {
    pub fn new(journal: &Journal, stream: UnixStream) -> Self {
        Self {
            stream,
            zones: journal.zones.iter().map(|(path, zone)| (path.into(), *zone)).collect(),
            holds_all: journal.holds_all,
            refuses: journal.refuses,
            unsent: Vec::new(),
            made: HashSet::new(),
            announced: HashSet::new(),
            last_made: OsString::new(),
            blocked: Vec::new(),
        }
    }

    /// Whether the call may go on. An error means that nothing records any more.
    pub fn see(&mut self, attempt: Attempt) -> io::Result<bool> {
        let (mut touches, mut is_exclusive) = (Vec::new(), false);
        let is_there = |target: &Target| target.kind.is_some();
        match attempt {
            Attempt::Open { file, creates, is_exclusive: exclusive } => {
                is_exclusive = exclusive;
                match file.kind {
                    Some(libc::S_IFREG) if !exclusive => touches.push((file.path, Act::Write)),
                    None if creates || file.path.starts_with("/dev") => {
                        touches.push((file.path, Act::Create))
                    }
                    _ => {}
                }
            }
            Attempt::Make(new) if !is_there(&new) => touches.push((new.path, Act::Create)),
            Attempt::Remove(old) if is_there(&old) => touches.push((old.path, Act::Remove)),
            // It is still making the file, as an archiver does.
            Attempt::Mode { file, is_open: true } if self.last_made == file.path.as_os_str() => {}
            Attempt::Mode { file, .. } if is_there(&file) => touches.push((file.path, Act::Mode)),
            Attempt::Link { from, to } if !is_there(&to) => {
                let from =
                    from.filter(|from| is_there(from) && self.zone(&from.path) == Zone::Recorded);
                let is_old =
                    from.as_ref().is_some_and(|from| !self.made.contains(from.path.as_os_str()));
                let new = to.path.clone();
                let goes_on = self.tell(
                    from.map(|from| (from.path, Act::Link))
                        .into_iter()
                        .chain([(to.path, Act::Create)]),
                    false,
                )?;
                if is_old {
                    self.made.remove(new.as_os_str());
                }
                return Ok(goes_on);
            }
            Attempt::Rename { from, to, flags } if is_there(&from) && from.path != to.path => {
                return self.rename(from, to, flags);
            }
            _ => {}
        }
        self.tell(touches, is_exclusive)
    }

    /// With no mounts between them, a rename or a link could take a file out of its root's record, or
    /// bring in a folder of files that nobody heard of. Programs copy instead, as they do between mounts.
    pub fn crosses_roots(&self, attempt: &Attempt) -> bool {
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
            (Zone::Recorded, Zone::Private) => true,
            (Zone::Private, Zone::Recorded) => swaps || from.kind == Some(libc::S_IFDIR),
            _ => false,
        }
    }

    fn rename(&mut self, from: Target, to: Target, flags: u32) -> io::Result<bool> {
        let (exchanges, spares) =
            (flags & libc::RENAME_EXCHANGE != 0, flags & libc::RENAME_NOREPLACE != 0);
        let replaced = match to.kind {
            Some(_) if spares => return Ok(true),
            Some(_) if exchanges => Act::Move(from.path.clone()),
            Some(_) => Act::Remove,
            None => Act::Create,
        };
        let is_ours = self.made.contains(from.path.as_os_str()) && !exchanges;
        let moves_folder = [from.kind, to.kind].contains(&Some(libc::S_IFDIR));
        if moves_folder {
            // What was known by path now lies elsewhere, and only Backstay follows that.
            self.made.clear();
            self.announced.clear();
        }
        let goes_on = self.tell(
            [(to.path.clone(), replaced), (from.path.clone(), Act::Move(to.path.clone()))],
            false,
        )?;
        if !is_ours || moves_folder {
            self.made.remove(to.path.as_os_str());
            self.made.remove(from.path.as_os_str());
        }
        Ok(goes_on)
    }

    fn tell(
        &mut self,
        touches: impl IntoIterator<Item = (PathBuf, Act)>,
        is_exclusive: bool,
    ) -> io::Result<bool> {
        for (path, act) in touches {
            match self.zone(&path) {
                Zone::Recorded if !self.record(path.clone(), act)? => return Ok(false),
                Zone::Closed => {
                    self.note_block(path, is_exclusive);
                    return Ok(!self.refuses);
                }
                _ => {}
            }
        }
        Ok(true)
    }

    fn record(&mut self, path: PathBuf, act: Act) -> io::Result<bool> {
        if self.made.len() + self.announced.len() > MAX_REMEMBERED {
            self.made.clear();
            self.announced.clear();
        }
        self.last_made.clear();
        let is_known = match (&act, path.parent()) {
            _ if self.holds_all => false,
            (Act::Create, Some(folder)) => {
                self.made.insert(path.clone().into());
                self.last_made.push(&path);
                self.made.contains(folder.as_os_str()) || !self.announced.insert(folder.into())
            }
            _ => self.made.contains(path.as_os_str()),
        };
        Touch { path, act, at: coarse_now(), is_held: !is_known }.encode(&mut self.unsent);
        if !is_known || self.unsent.len() > MAX_UNSENT {
            self.flush()?;
        }
        let mut answer = [GO_ON];
        if !is_known {
            self.stream.read_exact(&mut answer)?;
        }
        Ok(answer == [GO_ON])
    }

    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(&self.unsent)?;
        self.unsent.clear();
        self.last_made.clear();
        Ok(())
    }

    fn zone(&self, path: &Path) -> Zone {
        path.ancestors()
            .find_map(|start| self.zones.get(start.as_os_str()).copied())
            .unwrap_or(Zone::Closed)
    }

    fn note_block(&mut self, path: PathBuf, is_exclusive: bool) {
        if self.blocked.len() < MAX_BLOCKED
            && !names::is_noise(&path)
            && !self.blocked.iter().any(|known| known.path == path)
        {
            self.blocked.push(BlockedWrite { path: path.into(), is_exclusive });
        }
    }
}
