//! Backstay's end of a command's journal. In the sandbox, `jail::recorder` holds each system call
//! that would change a file, and sends it here as an `FsEvent`, or *touch*.
//!
//! Start at `JournalReader::take`. It hands a touch to undo and to the `followers`, has the
//! `mediator` rule on one of a floor, and then answers, which lets the command go on.

pub mod followers;
pub mod hard_links;
pub mod mediator;

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use nix::errno::Errno;

use followers::{Followers, within_git};
use mediator::{Means, Ruling};

use super::jail;
use super::jail::wire::{Journal, Zone};
use crate::diagnostics::OrLog;
use crate::fs::event::{Answer, FsAction, FsEvent};
use crate::fs::files;
use crate::fs::observer::FsObserver;
use crate::net::ExitRequests;
use crate::policy::exit::{Exit, Grant};
use crate::policy::names;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Presence};
use crate::policy::why::Denial;
use crate::sync::lock;
use crate::workspace::Workspace;
use crate::workspace::locations::shows_own;

const MAX_NAMED: usize = 64;

type Decision = Result<(), Denial>;

pub struct JournalReader {
    stream: Option<UnixStream>,
    received: Vec<u8>,
    listener: Option<Listener>,
    pub followers: Option<Followers>,
    /// One decision covers the rest of the command.
    decided: Vec<(Exit, Decision)>,
    asking: Option<Asking>,
    has_heard: bool,
    waited: Duration,
    archives_and_envs: Vec<PathBuf>,
    /// The folder of the last removal that waited.
    last_emptied: PathBuf,
}

/// A touch that waits for a decision.
struct Asking {
    touch: FsEvent,
    exit: Exit,
    since: Instant,
    decision: BoxFuture<'static, Decision>,
}

/// Who hears of a command's changes, and who decides on one that cannot be kept.
pub struct Listener {
    pub observer: Arc<dyn FsObserver>,
    /// Without one, every exit is refused.
    pub exit_requests: Option<ExitRequests>,
    pub workspace: Arc<Workspace>,
}

/// What the journal adds to a command's result.
#[derive(Debug, Default)]
pub struct Seen {
    /// The exits that came up as it ran and were refused, each with the reason.
    pub refused: Vec<(Exit, Denial)>,
    /// The tracked masks that git was kept from replacing.
    pub spared: Vec<PathBuf>,
    /// The masks that a program was stopped from staging as empty files.
    pub kept_from_commit: Vec<PathBuf>,
    /// The files that have become masks for what the command wrote into them.
    pub new_masks: Vec<PathBuf>,
    /// The new files whose names say that they are archives, or copies of a mask.
    pub archives_and_envs: Vec<PathBuf>,
}

/// Whether commands under bubblewrap or Landlock get a journal.
pub fn is_available(workspace: &Workspace) -> bool {
    // Only a process that is under a filter can be under another listener.
    static CAN_LISTEN: LazyLock<bool> = LazyLock::new(|| {
        files::proc_number("/proc/self/status", "Seccomp:") == Some(0) || jail::can_listen()
    });
    workspace.settings.undo.journal && *CAN_LISTEN
}

pub fn order(plan: &Plan, is_job: bool) -> Journal {
    let zones = plan.regions().filter_map(|(path, region)| {
        let zone = match (region.access, region.reason) {
            (_, Reason::HomeLayer) => Zone::Home,
            (_, Reason::CacheLayer) => Zone::Caches,
            _ if region.presence == Presence::Absent => {
                return (plan.above(path).reason == Reason::HomeLayer)
                    .then(|| (path.into(), Zone::Refused));
            }
            _ if region.writes_through() => Zone::Recorded,
            (Access::Write, _) => Zone::Private,
            _ if shows_own(path) => Zone::Private,
            _ if plan.liftable(path).is_some() || plan.spared.contains(path) => Zone::Mediated,
            _ => Zone::Closed,
        };
        Some((path.into(), zone))
    });
    let own = ["/dev/pts", "/sys"].map(|path| (path.into(), Zone::Private));
    let pins = plan
        .pins()
        .into_iter()
        .filter(|pin| plan.is_mediated && plan.above(pin).writes_through())
        .map(Into::into)
        .collect();
    Journal {
        zones: zones.chain(own).collect(),
        pins,
        kept_worktrees: plan.kept_worktrees.clone(),
        git_shield: crate::planner::version_control::git_shield(plan),
        holds_all: is_job,
        refuses: false,
    }
}

impl JournalReader {
    pub fn new(stream: Option<OwnedFd>) -> Self {
        let stream = stream
            .map(UnixStream::from)
            .filter(|stream| stream.set_nonblocking(true).or_warn().is_some());
        Self {
            stream,
            received: Vec::new(),
            listener: None,
            followers: None,
            decided: Vec::new(),
            asking: None,
            has_heard: false,
            waited: Duration::ZERO,
            archives_and_envs: Vec::new(),
            last_emptied: PathBuf::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.stream.is_some()
    }

    pub fn listen(&mut self, listener: Listener) {
        if !self.is_open() {
            listener.observer.lose_sight();
        }
        self.listener = Some(listener);
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.stream.as_ref().map(AsFd::as_fd)
    }

    /// The time that decisions and the snapshot have taken, which is not the command's.
    pub fn waited(&self) -> Duration {
        self.waited + self.asking.as_ref().map_or(Duration::ZERO, |asking| asking.since.elapsed())
    }

    /// Deals with what has come, and says whether anything had.
    pub fn serve(&mut self) -> bool {
        let decision =
            self.asking.as_mut().and_then(|asking| (&mut asking.decision).now_or_never());
        if let Some((decision, asking)) = decision.and_then(|it| Some((it, self.asking.take()?))) {
            self.waited += asking.since.elapsed();
            self.decided.push((asking.exit, decision));
            self.take(asking.touch);
        }
        let mut buffer = [0; 8 << 10];
        let count = match self.stream.as_mut().map(|stream| stream.read(&mut buffer)) {
            Some(Ok(count @ 1..)) => count,
            ended => {
                self.stream.take_if(|_| matches!(ended, Some(Ok(0))));
                self.listener.iter().for_each(|listener| listener.observer.rest());
                return false;
            }
        };
        let mut received = std::mem::take(&mut self.received);
        received.extend(&buffer[..count]);
        let mut rest = received.as_slice();
        while let Some(touch) = FsEvent::decode(&mut rest) {
            // The first may have to wait for the snapshot.
            let since = (!std::mem::replace(&mut self.has_heard, true)).then(Instant::now);
            self.take(touch);
            self.waited += since.map_or(Duration::ZERO, |since| since.elapsed());
        }
        self.received = rest.to_vec();
        true
    }

    /// Answers a touch, or starts the decision that it needs.
    fn take(&mut self, touch: FsEvent) {
        let ruling = match touch.act {
            FsAction::Unshare => self.unshare(&touch.path).unwrap_or_else(|error| failure(&error)),
            FsAction::UnshareAll => self.unshare_all().unwrap_or_else(|error| failure(&error)),
            _ if touch.asker.is_some() => self.mediate(&touch),
            _ => self.record(&touch),
        };
        let saved = self.followers.as_ref().map_or(Ok(()), Followers::save_activity);
        let ruling = saved.map_or_else(|error| failure(&error), |()| ruling);
        let exit = match ruling {
            _ if !touch.is_held => return,
            Ruling::Answer(answer) => return self.answer(answer),
            Ruling::Needs(exit) => *exit,
        };
        let is_decided = self.decided.iter().any(|(known, _)| known.grant == exit.grant);
        let exit_requests =
            self.listener.as_ref().and_then(|listener| listener.exit_requests.clone());
        if let Some(exit_requests) = exit_requests.filter(|_| !is_decided) {
            let asked = exit.clone();
            let decision = async move { exit_requests.exit_request(asked, None).await }.boxed();
            self.asking = Some(Asking { touch, exit, since: Instant::now(), decision });
            return;
        }
        if !is_decided {
            let why = format!("{}, and nobody is there to allow it", exit.reason_in_words());
            self.decided.push((exit, Err(Denial::Because(why))));
        }
        self.answer(Answer::Fails(Errno::EPERM));
    }

    /// Has undo keep what the touch can destroy. Gives the exit that is needed if it cannot.
    fn keep(&self, touch: &FsEvent) -> Option<Ruling> {
        let listener = self.listener.as_ref()?;
        let loss = listener.observer.see(touch).err().filter(|_| touch.is_held)?;
        let slash = if loss.path.is_dir() { "/" } else { "" };
        let what = format!("{}{slash}", listener.workspace.show(&loss.path));
        let exit = Exit::loss(what, loss.why);
        (!is_allowed(&self.decided, &exit)).then(|| Ruling::Needs(Box::new(exit)))
    }

    /// A command on overlays has no followers, and needs no copy: its overlay makes one.
    fn unshare(&mut self, path: &Path) -> io::Result<Ruling> {
        let shared = match &mut self.followers {
            Some(followers) if followers.can_write(path) => {
                followers.hard_links.shared_at(path, followers.mediator.plan())?
            }
            _ => None,
        };
        let Some(shared) = shared else { return Ok(Ruling::Answer(Answer::GoOn)) };
        if let Some(needs) = self.keep(&shared.removal()) {
            return Ok(needs);
        }
        shared.make_private().map(|()| Ruling::Answer(Answer::Done))
    }

    /// For a command that hides the arguments of its calls.
    fn unshare_all(&mut self) -> io::Result<Ruling> {
        self.listener.iter().for_each(|listener| listener.observer.lose_sight());
        if let Some(followers) = self.followers.as_mut().filter(|it| !it.has_unshared_all) {
            // A copy destroys nothing, so it goes ahead also where undo cannot keep the original.
            let keep = |touch: &FsEvent| {
                if let Some(listener) = &self.listener {
                    listener.observer.see(touch).or_warn();
                }
            };
            followers
                .hard_links
                .unshare_all(followers.mediator.plan(), &keep)
                .map_err(|(_, error)| error)?;
            followers.has_unshared_all = true;
        }
        Ok(Ruling::Answer(Answer::GoOn))
    }

    fn record(&mut self, touch: &FsEvent) -> Ruling {
        if let Some(needs) = self.keep(touch) {
            return needs;
        }
        if let Some(followers) = &mut self.followers {
            followers.see(touch);
            let is_telling = || {
                names::is_archive(&touch.path) || followers.names.has_credential_name(&touch.path)
            };
            if matches!(touch.act, FsAction::Create | FsAction::Write)
                && self.archives_and_envs.len() < MAX_NAMED
                && is_telling()
            {
                self.archives_and_envs.push(touch.path.clone());
            }
        }
        Ruling::Answer(self.saved_since(touch).map_or(Answer::GoOn, Answer::FolderIsSaved))
    }

    /// Undo must read a folder to tell, so it is asked only from the second removal there.
    fn saved_since(&mut self, touch: &FsEvent) -> Option<i64> {
        // That a ref is gone must be on disk first.
        let removes =
            touch.is_held && touch.act == FsAction::Remove && within_git(&touch.path).is_none();
        let folder = touch.path.parent().filter(|_| removes && touch.found.is_some())?;
        if std::mem::replace(&mut self.last_emptied, folder.to_owned()) != folder {
            return None;
        }
        self.listener.as_ref()?.observer.saved_since(folder)
    }

    fn mediate(&mut self, touch: &FsEvent) -> Ruling {
        let (Some(followers), Some(listener)) = (&mut self.followers, &self.listener) else {
            return Ruling::Answer(Answer::NotMediated);
        };
        let means = Means {
            keep: &|path, act| {
                listener.observer.see(&FsEvent::held(path.to_owned(), act)).or_log().is_some()
            },
            allowed: &|exit| is_allowed(&self.decided, exit),
        };
        let ruling = followers.mediator.rule(touch, &means);
        if matches!(ruling, Ruling::Answer(Answer::GoOn | Answer::Done)) {
            followers.see(touch);
        }
        ruling
    }

    fn answer(&mut self, answer: Answer) {
        // Without an answer the sandbox ends, and that is reported.
        self.stream
            .take_if(|stream| stream.write_all(answer.encode().as_flattened()).or_log().is_none());
    }

    /// Unblocks the sandbox when its command is being ended.
    pub fn stop_asking(&mut self) {
        if self.asking.take().is_some() {
            self.answer(Answer::Fails(Errno::EPERM));
        }
    }

    /// Takes in the last entries. `used` are the hosts and logins that the command got.
    pub fn finish(mut self, used: Vec<Grant>) -> Seen {
        while self.serve() {}
        let mut seen = Seen { archives_and_envs: self.archives_and_envs, ..Seen::default() };
        if let Some(Followers { mediator, activity, author, origins, names, .. }) = self.followers {
            seen.new_masks = author.finish(&names, &origins);
            lock(&activity).used = used;
            seen.spared.extend(mediator.spared);
            seen.kept_from_commit.extend(mediator.kept_from_commit);
        }
        let refused =
            self.decided.into_iter().filter_map(|(exit, decision)| Some((exit, decision.err()?)));
        Seen { refused: refused.collect(), ..seen }
    }
}

/// The command hears only the number of the error, so the log gets the rest.
fn failure(error: &io::Error) -> Ruling {
    tracing::warn!("the journal refuses a call: {error}");
    Ruling::Answer(Answer::Fails(error.raw_os_error().map_or(Errno::EBUSY, Errno::from_raw)))
}

fn is_allowed(decided: &[(Exit, Decision)], exit: &Exit) -> bool {
    decided.iter().any(|(known, decision)| known.grant == exit.grant && decision.is_ok())
}
