//! The calls on which Backstay's mediator rules: a change to a floor or a pin, and a new git index.

use std::io;

use nix::errno::Errno;

use super::Recorder;
use crate::fs::event::{Answer, Asker, FsAction, FsEvent};
use crate::git::index as git_index;
use crate::sandbox::jail::path_calls::Attempt;
use crate::sandbox::jail::target::Target;
use crate::sandbox::jail::wire::{BlockedWrite, Zone};

/// The programs that check files out.
const GITS: [&str; 2] = ["git", "jj"];
/// A commit takes one of these before it moves a ref: with loose refs, and with a reftable.
const HEAD_LOCKS: [&str; 2] = ["HEAD.lock", "tables.list.lock"];

impl Recorder {
    /// Asks Backstay about a change to a floor or a pin. `None` for any other change.
    pub fn mediate(&mut self, attempt: &Attempt, pid: u32) -> io::Result<Option<Answer>> {
        let is_mediated = |target: &Target| self.zone(&target.path) == Zone::Mediated;
        let is_held = |target: &Target| {
            target.kind.is_some()
                && (self.pins.contains(target.path.as_os_str()) || is_mediated(target))
        };
        let (target, act) = match attempt {
            Attempt::Open { file, creates, is_exclusive, .. } if is_mediated(file) => {
                match file.kind {
                    Some(libc::S_IFREG) if !is_exclusive => (file, FsAction::Write),
                    _ if *creates => (file, FsAction::Create),
                    _ => return Ok(None),
                }
            }
            Attempt::Make(new, _) | Attempt::Link { to: new, .. }
                if new.kind.is_none() && is_mediated(new) =>
            {
                (new, FsAction::Create)
            }
            Attempt::Mode { file, .. } if file.kind.is_some() && is_mediated(file) => {
                (file, FsAction::Mode)
            }
            Attempt::Remove(old) if is_held(old) => (old, FsAction::Remove),
            Attempt::Rename { from, to, flags }
                if (*flags == 0 || (*flags == libc::RENAME_NOREPLACE && to.kind.is_none()))
                    && (is_held(from) || (from.kind.is_some() && is_mediated(to))) =>
            {
                (from, FsAction::Move(to.path.clone()))
            }
            _ => return Ok(None),
        };
        let blamed = match &act {
            FsAction::Move(to) if !is_held(target) => to.clone(),
            _ => target.path.clone(),
        };
        let is_move = matches!(act, FsAction::Move(_));
        let touch =
            FsEvent { asker: Some(self.asker(pid)), ..FsEvent::held(target.path.clone(), act) };
        let answer = self.send(&touch)?;
        // Without mounts, nothing would keep a changed path from leading `init` to a mask.
        let may_only_read =
            !self.refuses && matches!(attempt, Attempt::Open { is_update: true, .. });
        match answer {
            Answer::NotMediated => return Ok(None),
            Answer::Fails(Errno::EROFS) if may_only_read && touch.act == FsAction::Write => {
                self.note(BlockedWrite {
                    path: blamed.into(),
                    is_exclusive: false,
                    was_readable: true,
                });
                return Ok(Some(Answer::ReadOnly));
            }
            Answer::Fails(Errno::EROFS) => self.note_block(blamed, false),
            Answer::Done if is_move => self.unheld.forget_all(),
            _ => {}
        }
        Ok(Some(answer))
    }

    /// Has Backstay look at the new index of a program that may have taken a mask for an empty file.
    pub fn check_staging(&mut self, attempt: &Attempt, pid: u32) -> io::Result<Option<Answer>> {
        let Some(shield) = &self.git_shield else { return Ok(None) };
        let lock = match attempt {
            // Libgit2 installs a file by a link where it can.
            Attempt::Rename { from, .. } | Attempt::Link { from: Some(from), .. }
                if git_index::is_lock(&from.path) =>
            {
                &from.path
            }
            Attempt::Open { file, is_exclusive: true, .. }
                if HEAD_LOCKS.iter().any(|name| file.path.ends_with(name)) =>
            {
                &file.path
            }
            _ => return Ok(None),
        };
        let variables = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        if self.zone(lock) != Zone::Recorded
            || (self.asker(pid) == Asker::Git
                && memchr::memmem::find(&variables, shield.as_bytes()).is_some())
        {
            return Ok(None);
        }
        let touch = FsEvent {
            asker: Some(Asker::BlindToMasks),
            ..FsEvent::held(lock.clone(), FsAction::Write)
        };
        Ok(Some(self.send(&touch)?).filter(|answer| *answer != Answer::NotMediated))
    }

    fn asker(&self, pid: u32) -> Asker {
        let is_git = std::fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|program| {
            GITS.iter().any(|name| program.ends_with(name))
                && !matches!(self.zone(&program), Zone::Recorded | Zone::Private)
        });
        // An octopus merge writes each file from this shell script.
        let is_gits_script = || {
            let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            memchr::memmem::find(&words, b"/git-core/git-merge-one-file\0").is_some()
        };
        if is_git || is_gits_script() { Asker::Git } else { Asker::Other }
    }
}
