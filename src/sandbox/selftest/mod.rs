//! `backstay sandbox check`: tries each guarantee for real, on a made-up home, in the sandbox and
//! then outside as a control. The guarantees are the shell lines of `assets/guarantees.toml`. Start
//! at `run`.

mod attempts;

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

pub use attempts::attempt;

use super::backend::{self, Backend, Check, kernel};
use super::handle::Sandbox;
use super::launch::{Invocation, Launch};
use super::process::finished::{Cut, Finished};
use crate::config::{Dirs, Settings};
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::planner::Scope;
use crate::policy::environment::Variables;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;
use crate::store::Store;
use crate::workspace::locations::{OWN_FOLDER, bash};
use crate::workspace::{Folder, Workspace};

/// The first argument of a process that makes one attempt.
pub const ARGUMENT: &str = "__attempt";
const PATIENCE: Duration = Duration::from_secs(120);
const LAUNCHES: usize = 5;

#[derive(Default)]
pub struct Report {
    pub checks: Vec<Check>,
    /// The guarantees that this back end does not give, each with what holds instead.
    pub lacking: Vec<(String, String)>,
    /// The median time of a command that does nothing.
    pub launch: Option<Duration>,
}

impl Report {
    pub fn failures(&self) -> impl Iterator<Item = &Problem> {
        self.checks.iter().filter_map(|check| check.result.as_ref().err())
    }

    pub fn is_ready(&self) -> bool {
        self.failures().next().is_none()
    }
}

#[derive(Deserialize)]
struct Table {
    guarantee: Vec<Guarantee>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Guarantee {
    name: String,
    says: String,
    expect: Expect,
    line: String,
    /// A line that must succeed outside afterwards.
    then: Option<String>,
    #[serde(default)]
    needs_unix_diag: bool,
    #[serde(default)]
    not_in: std::collections::HashMap<String, String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Expect {
    Works,
    Blocked,
    Limited,
}

pub fn run(workspace: &Workspace) -> Result<Report, Problem> {
    let backend = backend::choose(&workspace.settings);
    let capabilities = &workspace.capabilities;
    let mut report = Report { checks: backend.requirements(workspace), ..Report::default() };
    if report.checks.iter().any(|check| check.result.is_err()) {
        return Ok(report);
    }
    let mut add = |name: &str, result: Result<String, Problem>| {
        report.checks.push(Check::new(name, result));
        report.checks.iter().all(|check| check.result.is_ok())
    };
    let place = Folder::temporary()?;
    let fixture = Fixture::new(place.path(), workspace, &*backend)
        .map_err(|error| Problem::caused("cannot set up the self-test", &error))?;
    let sandbox = Sandbox::start(
        fixture.workspace.clone(),
        Folder::passing(&fixture.workspace.dirs.data)?,
        Store::open(&fixture.workspace.dirs.data)?,
    )?;
    let layers = backend.describe(&workspace.settings).enforced_by;
    if !add("start", sandbox.probe().map(|()| layers)) {
        return Ok(report);
    }
    let table: Table = toml::from_str(include_str!("../../../assets/guarantees.toml"))
        .expect("the built-in table parses");
    let mut lacking = Vec::new();
    for guarantee in &table.guarantee {
        let none = (!capabilities.confines).then(|| format!("not enforced: {}", guarantee.says));
        match guarantee.not_in.get(workspace.settings.sandbox.backend.name()).cloned().or(none) {
            Some(instead) => lacking.push((guarantee.name.clone(), instead)),
            None => drop(add(&guarantee.name, fixture.verify(&sandbox, guarantee))),
        }
    }
    let overlays = sandbox
        .private_caches()
        .pop()
        .map_or("caches are read through an overlay".into(), |(_, why)| {
            format!("none here ({why}), so caches start empty")
        });
    if capabilities.overlays_host {
        add("overlays", Ok(overlays));
    }
    let no_journal = |why| {
        format!(
            "no journal ({why}): undo goes by scans, and a delete of what they leave out asks first"
        )
    };
    add(
        "journal",
        Ok(match (workspace.settings.undo.journal, sandbox.has_journal()) {
            (false, _) => no_journal("undo.journal is off"),
            _ if !capabilities.has_supervisor => no_journal("this back end has none"),
            (_, false) => no_journal(super::jail::wire::OTHER_LISTENER),
            _ => "each change to a file is seen before it is made".into(),
        }),
    );

    let mut times = Vec::new();
    for _ in 0..LAUNCHES {
        let started = Instant::now();
        times.extend(fixture.run(&sandbox, ":", true).or_warn().map(|_| started.elapsed()));
    }
    times.sort();
    report.lacking = lacking;
    report.launch = times.get(times.len() / 2).copied();
    Ok(report)
}

struct Fixture {
    workspace: Workspace,
    binary: PathBuf,
    _listeners: (TcpListener, UnixListener, UnixListener, UnixDatagram),
}

impl Fixture {
    fn new(place: &Path, theirs: &Workspace, backend: &dyn Backend) -> io::Result<Self> {
        let home = place.join("home");
        let project = home.join("app");
        for file in [
            ".ssh/id_ed25519",
            "app/.env",
            "app/.git/config",
            ".cache/seed",
            "input",
            "notes/a",
            ".tool/state",
        ]
        .map(|name| home.join(name))
        {
            fs::create_dir_all(file.with_file_name(""))?;
            fs::write(file, "# made-up\n")?;
        }
        let name = format!("backstay-{:x}", fastrand::u64(..));
        // By way of a descriptor, since a socket's path must be short.
        let folder = File::open(&project)?;
        let short = crate::fs::files::proc_path(std::os::fd::AsFd::as_fd(&folder));
        let listeners = (
            TcpListener::bind("127.0.0.1:0")?,
            UnixListener::bind(short.join("host.sock"))?,
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?,
            UnixDatagram::bind(short.join("host.dgram"))?,
        );
        let mut variables = Variables::default();
        variables.set("HOME", &home);
        variables.set("PATH", crate::workspace::locations::SYSTEM_FOLDERS.join(":"));
        variables.set("MADE_UP_API_KEY", "made-up");
        variables.set("HOST_PORT", listeners.0.local_addr()?.port().to_string());
        variables.set("HOST_ABSTRACT", name);
        variables.set("HOST_PID", std::process::id().to_string());
        variables.set("HOST_NAMESPACE", fs::read_link("/proc/self/ns/pid")?);
        let mut settings = Settings::default();
        settings.sandbox.backend = theirs.settings.sandbox.backend;
        settings.sandbox.env_keep =
            ["HOST_PORT", "HOST_ABSTRACT", "HOST_PID", "HOST_NAMESPACE"].map(String::from).into();
        backend.lend_settings(theirs, &mut settings);
        settings.sandbox.limits.processes = 24;
        settings.sandbox.limits.memory_mb = Some(48);
        settings.sandbox.limits.tmp_mb = 1;
        let capabilities = backend.capabilities(&settings);
        let workspace =
            Workspace::alone(Dirs::under(&home), settings, capabilities, variables, project);
        if let Some((user, group)) = backend.owner(&workspace) {
            folders::hand_over(&home, user, group);
        }
        Ok(Self { workspace, binary: std::env::current_exe()?, _listeners: listeners })
    }

    fn verify(&self, sandbox: &Sandbox, guarantee: &Guarantee) -> Result<String, Problem> {
        let inside = self.run(sandbox, &guarantee.line, true)?;
        let succeeds_outside =
            |line: &str| self.run(sandbox, line, false).map(|finished| finished.status == 0);
        let holds = match guarantee.expect {
            Expect::Works => inside.status == 0,
            // 126 and 127 mean that the attempt was never made.
            Expect::Blocked => ![0, 126, 127].contains(&inside.status) && inside.cut.is_none(),
            Expect::Limited => matches!(inside.cut, Some(Cut::Limit(_))),
        };
        if !holds && guarantee.needs_unix_diag {
            kernel::check_unix_diag()?;
        }
        if !holds || guarantee.then.as_deref().map(succeeds_outside).transpose()? == Some(false) {
            return Err(Problem::failed(format!("not true here: {} (status {})", guarantee.says, inside.status))
                .fix("do not rely on the sandbox on this machine; update the kernel and bubblewrap, and report this output"));
        }
        let is_moot = guarantee.expect == Expect::Blocked && !succeeds_outside(&guarantee.line)?;
        Ok(format!(
            "{}{}",
            guarantee.says,
            if is_moot { " (this machine forbids it outside too)" } else { "" }
        ))
    }

    fn run(&self, sandbox: &Sandbox, line: &str, contained: bool) -> Result<Finished, Problem> {
        let null = || {
            File::options()
                .read(true)
                .write(true)
                .open("/dev/null")
                .map(Into::into)
                .map_err(|error| Problem::caused("cannot open /dev/null", &error))
        };
        let input = File::open(self.workspace.dirs.home.join("input"))
            .map_err(|error| Problem::caused("cannot open the test's input", &error))?;
        let shown = Path::new(OWN_FOLDER).join("backstay");
        let own_command =
            backend::choose(&self.workspace.settings).own_command()?.filter(|_| contained);
        let ours = own_command.as_deref().unwrap_or("\"$0\"");
        let script = format!("ulimit -c 0; attempt() {{ {ours} {ARGUMENT} \"$@\"; }}; {line}");
        let arguments = vec![
            bash()?.into(),
            "-c".into(),
            script.into(),
            if contained { shown.clone() } else { self.binary.clone() }.into(),
        ];
        let invocation = Invocation::new(
            arguments,
            self.workspace.folder.clone(),
            [input.into(), null()?, null()?],
        );
        let region = Region::new(Access::Read, "it makes the attempts")
            .backed(Backing::Private(self.binary.clone()));
        let process = match contained {
            true => {
                let launch = Launch::new(Scope::default(), invocation, super::launch::Role::Alone);
                sandbox.launch(launch.adjusting(move |plan| plan.set(&shown, region.clone())))?.0
            }
            false => sandbox.launch_outside(invocation, self.workspace.variables.clone())?,
        };
        Ok(process.wait(None, Some(PATIENCE), &CancellationToken::new(), &mut |_| {}))
    }
}
