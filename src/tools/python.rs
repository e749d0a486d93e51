//! The `run_python` tool: each call in a sandbox of its own, stricter than the shell's.

use std::time::Duration;

use super::output::Capture;
use super::request::Python;
use super::writable::Writable;
use super::{Context, Failure, Outcome, Toolbox, process};
use crate::config::{Backend, DockerMode, EnvMode, NetworkMode, PythonBackend, WriteProjects};
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;
use crate::sandbox::docker::{self, Engine};
use crate::sandbox::{self, Invocation, OWN_FOLDER, Role, Sandbox, Scope, Site, report};

pub const SPEC: &str = include_str!("../../assets/python-tool.json");
const TMP_MB: u64 = 64;

/// The conversation's site, with the settings that a call runs under.
fn strict(site: &Site) -> Result<Site, Problem> {
    let mut site = site.clone();
    let settings = &mut site.settings;
    settings.sandbox.backend = match settings.python.backend {
        PythonBackend::Docker => Backend::Docker,
        PythonBackend::Bwrap => Backend::Bwrap,
        PythonBackend::Local if settings.python.allow_unsandboxed => Backend::Local,
        PythonBackend::Local => {
            return Err(Problem::failed("run_python does not run on the host").fix(
                "set python.backend to docker or bwrap, or set python.allow_unsandboxed = true",
            ));
        }
        PythonBackend::Off => return Err(Problem::failed("run_python is switched off")),
    };
    let (sandbox, theirs) = (&mut settings.sandbox, std::mem::take(&mut settings.docker));
    (sandbox.is_for_python, sandbox.env, sandbox.write_projects) =
        (true, EnvMode::Clean, WriteProjects::None);
    (sandbox.caches, sandbox.write_roots, sandbox.read_roots, sandbox.env_keep) =
        Default::default();
    (sandbox.limits.tmp_mb, sandbox.limits.memory_mb, sandbox.limits.processes) =
        (TMP_MB, Some(theirs.memory_mb), theirs.processes);
    settings.network.mode = NetworkMode::None;
    // What loosens the shell's container does not loosen this one.
    let docker = &mut settings.docker;
    (docker.image, docker.mode) = (settings.python.image.clone(), DockerMode::Run);
    (docker.host, docker.user, docker.workspace) = (theirs.host, theirs.user, theirs.workspace);
    (docker.memory_mb, docker.cpus, docker.processes) =
        (theirs.memory_mb, theirs.cpus, theirs.processes);
    Ok(site)
}

/// Why it cannot run, if it cannot. A missing image is pulled by the first call.
pub fn check(site: &Site) -> Result<(), Problem> {
    if !site.settings.tools.has("run_python") {
        return Err(Problem::failed("tools.enabled leaves run_python out"));
    }
    let site = strict(site)?;
    match site.settings.sandbox.backend {
        Backend::Docker => Engine::find(&site).map(drop),
        _ => interpreter().and_then(|_| Sandbox::passing(site)?.probe()),
    }
}

fn interpreter() -> Result<std::path::PathBuf, Problem> {
    sandbox::system_program("python3").ok_or_else(|| {
        Problem::failed("python3 is not installed in a system folder")
            .fix("install your distribution's package")
    })
}

pub(super) fn run(
    toolbox: &Toolbox,
    request: &Python,
    context: &Context,
) -> Result<Outcome, Failure> {
    if context.is_rehearsal {
        // Its sandbox is its own, and would show the real files.
        let limit = "run_python does not run in a rehearsal; use python3 in process";
        let view = toolbox.sandbox.view(Scope::default())?;
        view.rehearsal.iter().for_each(|rehearsal| rehearsal.note_limit(limit.into()));
        return Err(Failure::Refused(format!("refused: {limit}")));
    }
    let site = strict(&context.site)?;
    let (backend, python) = (site.settings.sandbox.backend, &site.settings.python);
    if backend == Backend::Local && context.read_only {
        return Err(Failure::Refused(
            "refused: without a sandbox, nothing keeps code from writing in this mode".into(),
        ));
    }
    let mut shown = None;
    let program = match backend {
        Backend::Docker => {
            Engine::find(&site)?.pull(&python.image, &context.stop, &mut |progress| {
                if shown.replace(progress.percent() / 10) != Some(progress.percent() / 10) {
                    (context.live)(format!("{progress}\n"));
                }
            })?;
            "python3".into()
        }
        _ => interpreter()?,
    };
    if context.stop.is_cancelled() {
        return Ok(Outcome::interrupted());
    }
    let owner = (backend == Backend::Docker).then(|| docker::user(&site));
    let writable = Writable::open(
        &python.writable,
        python.max_writable_size.as_ref(),
        owner,
        toolbox,
        context,
    )?;
    let (file, code) = (format!("{OWN_FOLDER}/code.py"), request.code.clone());
    let (reader, streams) = process::streams(None)?;
    let invocation = Invocation {
        arguments: vec![program.into(), "-B".into(), (&file).into()],
        folder: site.folder.clone(),
        streams,
    };
    let (restriction, place) = (writable.clone(), site.clone());
    let adjust = move |plan: &mut Plan| {
        restriction.restrict(plan, &place);
        let private = plan.regions().filter(|(path, region)| {
            matches!(region.backing, Backing::Private(_))
                && region.access == Access::Write
                && !sandbox::TEMPORARY.iter().any(|own| *path == *own)
        });
        for path in private.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
            plan.remove(&path);
        }
        plan.environment.0.remove(std::ffi::OsStr::new("SCRATCH"));
        plan.environment.set_unattended();
        plan.environment.set("PYTHONPATH", place.inside(&place.folder));
        plan.set(&file, Region::new(Access::Read, "it holds the code").showing(code.as_bytes()));
    };
    let sandbox = Sandbox::passing(site.clone())?;
    let (process, view) = sandbox.launch(
        Scope { read_only: context.read_only, ..Scope::default() },
        invocation,
        Role::Alone,
        adjust,
    )?;
    let process = process.recorded(
        toolbox.oversight.undo.journal.clone(),
        Some(context.doorman.clone()),
        view.site.clone(),
    );
    let mut capture =
        Capture::new(&toolbox.sandbox.view(Scope::default())?.scratch, &*context.live);
    let limit = Duration::from_secs(site.settings.sandbox.limits.timeout_s);
    let process = process.killed_by(&context.kill);
    let finished =
        process.wait(Some(reader), Some(limit), &context.stop, &mut |bytes| capture.push(bytes));
    let (output, mut notes) = (capture.text(), writable.tidy(toolbox, &site));
    if output.contains("Read-only file system") {
        let folders = python
            .writable
            .iter()
            .filter(|_| !context.read_only)
            .map(String::as_str)
            .chain(["/tmp"]);
        notes.push(format!(
            "blocked by the sandbox: run_python can write only {}",
            folders.collect::<Vec<_>>().join(", ")
        ));
    }
    notes.extend(
        report::full_folders(&view)
            .into_iter()
            .map(|_| format!("/tmp is full, at its limit of {TMP_MB} MB"))
            .take(1),
    );
    Ok(process::outcome(output, notes, finished, &site))
}
