//! Backstay's end of a command's journal: it hands each touch to undo, and answers those that wait.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub use super::launcher::touch::{Act, Touch, coarse_now};
use super::launcher::touch::{GO_ON, REFUSE};
use super::launcher::wire::{Journal, Zone};
use super::{Doorman, Site, shows_own};
use crate::policy::exit::{Exit, ExitKind, Grant};
use crate::policy::plan::{Access, Plan, Presence};

/// Whoever keeps the journal.
pub trait Witness: Send + Sync {
    /// Returns once all that a held call can destroy is kept.
    fn see(&self, touch: &Touch) -> Result<(), Loss>;
    /// Called while the command changes nothing.
    fn rest(&self);
    /// A command runs that has no journal.
    fn lose_sight(&self);
}

/// What cannot be kept.
pub struct Loss {
    /// A file, or the folder that the snapshot left out.
    pub path: std::path::PathBuf,
    pub why: &'static str,
}

/// `Err` says why not.
type Answer = Result<(), String>;

pub(super) struct Tap {
    stream: Option<UnixStream>,
    received: Vec<u8>,
    listener: Option<Listener>,
    /// One decision covers a whole folder, for the rest of the command.
    decided: HashMap<String, Answer>,
    asking: Option<(String, Instant, BoxFuture<'static, Answer>)>,
    waited: Duration,
}

pub(super) struct Listener {
    pub witness: Arc<dyn Witness>,
    /// Without one, a loss is refused.
    pub doorman: Option<Doorman>,
    pub site: Arc<Site>,
}

pub(super) fn order(plan: &Plan, is_job: bool) -> Journal {
    let regions = plan.regions().filter(|(_, region)| region.presence != Presence::Absent);
    let zones = regions.map(|(path, region)| {
        let zone = match region.access {
            _ if region.writes_through() => Zone::Recorded,
            Access::Write => Zone::Private,
            _ if shows_own(path) => Zone::Private,
            _ => Zone::Closed,
        };
        (path.into(), zone)
    });
    let own = ["/dev/pts", "/sys"].map(|path| (path.into(), Zone::Private));
    Journal { zones: zones.chain(own).collect(), holds_all: is_job, refuses: false }
}

impl Tap {
    pub fn new(stream: Option<OwnedFd>) -> Self {
        let stream =
            stream.map(UnixStream::from).filter(|stream| stream.set_nonblocking(true).is_ok());
        Self {
            stream,
            received: Vec::new(),
            listener: None,
            decided: HashMap::new(),
            asking: None,
            waited: Duration::ZERO,
        }
    }

    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    pub fn listen(&mut self, listener: Listener) {
        if !self.is_open() {
            listener.witness.lose_sight();
        }
        self.listener = Some(listener);
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.stream.as_ref().map(AsFd::as_fd)
    }

    /// The time that decisions have taken, which is not the command's.
    pub fn waited(&self) -> Duration {
        self.waited + self.asking.as_ref().map_or(Duration::ZERO, |(_, since, _)| since.elapsed())
    }

    /// Deals with what has come, and says whether anything had.
    pub fn serve(&mut self) -> bool {
        if let Some(answer) = self.asking.as_mut().and_then(|(_, _, asking)| asking.now_or_never())
        {
            self.waited = self.waited();
            self.answer(answer.is_ok());
            self.decided.extend(self.asking.take().map(|(what, ..)| (what, answer)));
        }
        let mut buffer = [0; 16 << 10];
        let count = match self.stream.as_mut().map(|stream| stream.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => count,
            ended => {
                self.stream.take_if(|_| matches!(ended, Some(Ok(0))));
                self.listener.iter().for_each(|listener| listener.witness.rest());
                return false;
            }
        };
        let mut received = std::mem::take(&mut self.received);
        received.extend(&buffer[..count]);
        let mut rest = received.as_slice();
        while let Some(touch) = Touch::decode(&mut rest) {
            match self.listener.as_ref().map_or(Ok(()), |listener| listener.witness.see(&touch)) {
                _ if !touch.is_held => {}
                Ok(()) => self.answer(true),
                Err(loss) => self.raise(loss),
            }
        }
        self.received = rest.to_vec();
        true
    }

    fn raise(&mut self, loss: Loss) {
        let Some(Listener { doorman, site, .. }) = &self.listener else { return };
        let what =
            format!("{}{}", site.show(&loss.path), if loss.path.is_dir() { "/" } else { "" });
        if let (false, Some(doorman)) = (self.decided.contains_key(&what), doorman.clone()) {
            let exit = Exit {
                reason: Some(loss.why),
                ..Exit::new(ExitKind::Destructive, Grant::Loss(what.clone()))
            };
            self.asking = Some((
                what,
                Instant::now(),
                async move { doorman.knock(exit, None, false).await }.boxed(),
            ));
            return;
        }
        let refusal = || Err(format!("{}, and nobody is there to allow its loss", loss.why));
        let is_allowed = self.decided.entry(what).or_insert_with(refusal).is_ok();
        self.answer(is_allowed);
    }

    fn answer(&mut self, goes_on: bool) {
        // Without an answer the sandbox ends, and that is reported.
        self.stream
            .take_if(|stream| stream.write_all(&[if goes_on { GO_ON } else { REFUSE }]).is_err());
    }

    /// Unblocks the sandbox when its command is being ended.
    pub fn stop_asking(&mut self) {
        if self.asking.take().is_some() {
            self.answer(false);
        }
    }

    /// Takes in the last entries, and gives each loss that was refused, with the reason.
    pub fn finish(mut self) -> Vec<(String, String)> {
        while self.serve() {}
        self.decided.into_iter().filter_map(|(what, answer)| Some((what, answer.err()?))).collect()
    }
}
