//! Has Backstay put a private copy in the place of a file with hard links, before a call changes it.
//!
//! A program that hides its calls' arguments has every shared file copied at its first write. A
//! change through another process's descriptor, or to a file whose name is gone, fails with
//! `EPERM`.

use std::io;

use nix::errno::Errno;

use super::Recorder;
use crate::fs::event::{Answer, FsAction, FsEvent};
use crate::sandbox::jail::path_calls::Attempt;
use crate::sandbox::jail::target::Route;
use crate::sandbox::jail::wire::Zone;

impl Recorder {
    /// `GoOn` once the call can change no file that has a name outside the write roots.
    pub fn unshare(&mut self, attempt: &Attempt) -> io::Result<Answer> {
        let file = match attempt {
            Attempt::Open { file, is_exclusive: false, .. }
            | Attempt::Mode { file, .. }
            | Attempt::Attributes { file, .. }
            | Attempt::Times(file) => file,
            Attempt::Hidden => return self.send(&FsEvent::held("/".into(), FsAction::UnshareAll)),
            _ => return Ok(Answer::GoOn),
        };
        let is_open = || matches!(self.zone(&file.path), Zone::Recorded | Zone::Mediated);
        let Some(route) = file.linked.filter(|_| is_open()) else { return Ok(Answer::GoOn) };
        let refusal = Answer::Fails(Errno::EPERM);
        if file.kind.is_none() {
            // With its name gone, nothing tells where the file's other names are.
            return Ok(refusal);
        }
        Ok(match (self.send(&FsEvent::held(file.path.clone(), FsAction::Unshare))?, route) {
            (Answer::Done, Route::Name) => Answer::GoOn,
            (Answer::Done, Route::Descriptor(descriptor)) => {
                descriptor.point_at(&file.path).map_or(refusal, |()| Answer::GoOn)
            }
            (Answer::Done, Route::Fixed) => refusal,
            (answer, _) => answer,
        })
    }
}
