//! What Backstay and its launchers say to each other. Paths are `OsString`s, since serde takes a
//! `PathBuf` only if it is UTF-8.

use std::ffi::OsString;
use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::fs::files::Identity;
use crate::policy::file::net::Network;
use crate::policy::install::Watch;
use crate::problem::{Cause, Problem};

/// What Backstay tells a launcher to do.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Hold,
    /// This and the next two come with the holder's user, network and mount namespaces.
    Prepare(Vec<Volume>),
    /// The sandbox's first process takes the next order.
    Enter(EntryOrder),
    /// Also comes with the mount namespace of the running sandbox.
    Protect {
        work: OsString,
        mounts: Vec<Mount>,
        refreshed: Option<OsString>,
    },
    /// Comes with the holder's namespaces too.
    PortRelay,
    /// Comes with the command's three standard streams.
    Run(Box<Program>),
    /// The first half of `Run`: all is confined and watched, and then waits for `Cue`.
    StandBy(Box<Confinement>),
    /// Comes just before `Cue`, which then fails as stale if a mount has moved or fallen away meanwhile.
    CheckMounts,
    /// The second half, which comes with the streams.
    Cue(Exec),
    /// Sends SIGINT to the running command. `init` reports once all of it has ended, or at a hang-up.
    Interrupt,
    /// The running command goes on as a job, so its journal must hold every call.
    BecomeJob,
}

/// A mount in the holder, which lasts for the conversation.
#[derive(Serialize, Deserialize)]
pub enum Volume {
    Memory {
        at: OsString,
        megabytes: u64,
        holds_programs: bool,
    },
    /// Replaces any overlay that is there.
    Overlay {
        at: OsString,
        lower: OsString,
        layer: OsString,
    },
    /// The overlay that is there, whose lower folder has changed.
    Refreshed {
        at: OsString,
    },
}

/// The tree that a launcher mounts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct EntryOrder {
    /// An empty folder to build the tree on.
    pub work: OsString,
    /// The overlays, each with the write root that it stands in for.
    pub swaps: Vec<(OsString, OsString)>,
    /// An overlay whose lower folder the user may have changed since a command last looked.
    pub refreshed: Option<OsString>,
    pub pins: Vec<OsString>,
    pub mounts: Vec<Mount>,
    /// The parts of the sandbox's own `/proc` that become read-only.
    pub machine_settings: Vec<OsString>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub at: OsString,
    pub source: Source,
    pub writable: bool,
    pub target: Target,
}

/// What a mount shows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Source {
    Path(OsString),
    /// A path from which no program runs.
    Data(OsString),
    Device(OsString),
    /// An empty file or folder, whichever the target is.
    Empty,
    Content {
        bytes: Vec<u8>,
        executable: bool,
    },
    Overlay {
        lower: OsString,
        layer: OsString,
    },
    /// Like `Overlay`, or the folder itself, read-only, where the kernel refuses an overlay.
    OverlayIfPossible {
        lower: OsString,
        layer: OsString,
    },
    Terminals,
    /// An empty file or folder with this mode. In a folder of ours that ends up read-only, it needs no mount.
    Stub {
        is_dir: bool,
        mode: u32,
        is_mounted: bool,
    },
    /// Not a mount: a link, in a folder of ours.
    Link(OsString),
}

/// What must be at a mount's path beforehand.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Existing,
    /// It must be this very file, or the plan is stale.
    Same(Identity),
    IfExists,
    /// Made if missing. Only ever within a folder of ours, so that no file appears among the user's.
    Create,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub exec: Exec,
    /// `None` runs it with the user's full rights.
    pub confinement: Option<Confinement>,
    pub guest: Option<Guest>,
}

/// What a program starts with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Exec {
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub folder: OsString,
    pub terminal: Option<TerminalOrder>,
}

/// A pty that `init` makes in the sandbox, as the command's controlling terminal.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TerminalOrder {
    pub rows: u16,
    pub columns: u16,
    /// For each standard stream, whether the terminal takes its place.
    pub replaces: [bool; 3],
}

/// For a command that we do not confine, and whose tree still ends with it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub proxy: Option<Proxy>,
    /// Runs bash where the image has none.
    pub spare_bash: Vec<OsString>,
    /// Set where the whole machine is the sandbox. The command's own tree is held to these, and what it
    /// leaves behind when it ends by itself runs on.
    pub on_open_machine: Option<TreeLimits>,
}

/// The most processes and threads, and bytes of memory, that a command and its descendants may have.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TreeLimits {
    pub processes: u64,
    pub memory: u64,
}

/// What `init` enforces on a command besides the mounts.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    pub writable: Vec<OsString>,
    /// Folders in which only the conversation can have made a socket.
    pub private: Vec<OsString>,
    /// The private folders below which some of the host's files show, and so share their Landlock
    /// rule.
    pub shared: Vec<OsString>,
    pub sockets: Vec<OsString>,
    pub processes: u64,
    pub memory: u64,
    pub niceness: i32,
    pub journal: Option<Journal>,
    /// The masks whose opening is reported.
    pub masks: Vec<OsString>,
    /// Set when there is no namespace, and so no mount does a part of the work.
    pub unshared: Option<Unshared>,
    pub proxy: Option<Proxy>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Proxy {
    pub password: String,
    /// Without a network, the proxy only lends logins.
    pub has_network: bool,
    /// The `host:port`s that a plain connection reaches.
    pub forwards: Vec<String>,
    /// A plain connection also reaches whatever this policy admits.
    pub policy: Option<Network>,
    pub install: Option<WatchedInstall>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WatchedInstall {
    pub watch: Watch,
    /// With it the supervisor opens and ends the install's pass. It is in no command's environment.
    pub key: String,
}

/// What Landlock must allow where no mount hides anything.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Unshared {
    pub readable: Vec<OsString>,
    pub listable: Vec<OsString>,
    /// `None` lets whatever is readable run.
    pub executable: Option<Vec<OsString>>,
    pub devices: Vec<OsString>,
}

/// All that the recorder knows of the plan.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    /// The deepest above a path decides. Where there is none, it is closed.
    pub zones: Vec<(OsString, Zone)>,
    /// The folders and links above floors, which only Backstay can move or remove for a command.
    pub pins: Vec<OsString>,
    pub kept_worktrees: Vec<crate::policy::kept_worktree::KeptWorktree>,
    /// Where there are masks: the config file, named in git's variables, that has git pass over them.
    pub git_shield: Option<String>,
    /// A job outlasts the snapshot that it began under, so each of its calls waits.
    pub holds_all: bool,
    /// Where no mount keeps a floor, a change to what is closed is refused here. That stops a
    /// mistake, and not a command that races its own system calls.
    pub refuses: bool,
}

/// What the recorder does with a change at or below a path.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Zone {
    Recorded,
    Private,
    /// The mounts refuse a write.
    Closed,
    /// Closed, but Backstay is asked first, and may carry the change out.
    Mediated,
    /// The mounts would let a write into a private layer, where it would pass for a real one.
    Refused,
    /// The home folder's private layer. A file at its top with no dot is the user's, and is refused.
    Home,
    /// A throw-away layer over a read-only project, which takes only tools' caches.
    Caches,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BlockedWrite {
    pub path: OsString,
    /// Whether it had to be a new file, as a lock or a temporary one must.
    pub is_exclusive: bool,
    /// The program got the file to read, and may never have tried to write it.
    pub was_readable: bool,
}

/// A launcher's answer to an `Order`.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// From `init`, it comes with our end of its terminal, its mount namespace and the proxy's listener.
    Ready,
    /// Like `Ready`, and last comes the journal's stream.
    Recording,
    /// For each volume, why it could not be mounted.
    Prepared(Vec<Option<String>>),
    Failed(Failure),
    Finished(Ending),
}

/// How a command ended, as `init` saw it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    /// As a shell reports it: 128 and the signal, for one that was killed.
    pub status: i32,
    pub limit: Option<Limit>,
    /// Whether processes were still running when the command ended.
    pub left_running: bool,
    /// Whether the process that reports is the last of its sandbox.
    pub is_last: bool,
    pub blocked_sockets: Vec<String>,
    pub blocked_writes: Vec<BlockedWrite>,
    pub opened_masks: Vec<OsString>,
    /// The links that it made in a write root, and that lead out of it.
    pub new_links: Vec<OsString>,
    pub wanted_namespace: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Limit {
    Processes,
    Memory,
}

/// Why a launcher could not carry out its order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub message: String,
    pub kind: FailureKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FailureKind {
    /// Files or mounts changed during the launch, so another may succeed.
    Stale,
    NoWorkingFolder,
    /// The kernel allows one seccomp listener, and a container around us has it.
    OtherListener,
    Other,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { message: message.into(), kind }
    }

    pub fn stale(message: &str) -> Self {
        Self::new(FailureKind::Stale, message)
    }

    /// This failure, with `what` in front of the message.
    pub fn within(self, what: &str) -> Self {
        Self::new(self.kind, format!("{what}: {}", self.message))
    }
}

impl From<Failure> for Problem {
    fn from(failure: Failure) -> Self {
        let cause =
            (failure.kind == FailureKind::NoWorkingFolder).then_some(Cause::NoWorkingFolder);
        Self { cause, ..Self::failed(failure.message) }
    }
}

pub const OTHER_LISTENER: &str = "another seccomp listener is installed";

/// Names the step that an error came from.
pub trait Step<T> {
    fn step(self, step: impl Display) -> Result<T, Failure>;
}

impl<T, E: Display> Step<T> for Result<T, E> {
    fn step(self, step: impl Display) -> Result<T, Failure> {
        self.map_err(|error| Failure::new(FailureKind::Other, format!("cannot {step}: {error}")))
    }
}

pub const MIN_LANDLOCK_ABI: i32 = 2;

/// These variables hold the proxy's address and password. Yarn 2 and later read only their own.
pub const PROXY_VARIABLES: [&str; 7] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "YARN_HTTPS_PROXY",
    "ALL_PROXY",
    "http_proxy",
    "https_proxy",
    "all_proxy",
];
