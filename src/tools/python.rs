//! The `run_python` tool: each call in a sandbox of its own, stricter than the shell's.

use std::time::Duration;

use super::output::Capture;
use super::request::Python;
use super::writable::Writable;
use super::{Context, Failure, Outcome, Toolbox, process};
use crate::config::Size;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;
use crate::sandbox::capabilities::WritableFolders;
use crate::sandbox::{
    self, Invocation, Launch, OWN_FOLDER, Role, Sandbox, Scope, Site, backend, report,
};

pub const SPEC: &str = include_str!("../../assets/python-tool.json");

/// The conversation's site, under the stricter settings that a call has.
fn strict(site: &Site) -> Result<Site, Problem> {
    let settings = site.settings.for_python()?;
    Ok(Site { capabilities: backend::capabilities(&settings), settings, ..site.clone() })
}

/// Why it cannot run, if it cannot. A missing image is pulled by the first call.
pub fn check(site: &Site) -> Result<(), Problem> {
    if !site.settings.tools.has("run_python") {
        return Err(Problem::failed("tools.enabled leaves run_python out"));
    }
    let site = strict(site)?;
    if site.capabilities.image.is_none() {
        return interpreter().and_then(|_| Sandbox::passing(site)?.probe());
    }
    let requirements = backend::choose(&site.settings).requirements(&site);
    requirements.into_iter().try_for_each(|check| check.result.map(drop))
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
    let python = &site.settings.python;
    if !site.capabilities.confines && context.read_only {
        return Err(Failure::Refused(
            "refused: without a sandbox, nothing keeps code from writing in this mode".into(),
        ));
    }
    let mut shown = None;
    backend::choose(&site.settings).fetch(&site, &context.stop, &mut |progress| {
        if shown.replace(progress.percent / 10) != Some(progress.percent / 10) {
            (context.live)(format!("{}\n", progress.line));
        }
    })?;
    let program = if site.capabilities.image.is_some() { "python3".into() } else { interpreter()? };
    if context.stop.is_cancelled() {
        return Ok(Outcome::interrupted());
    }
    let max_size = python.max_writable_size.as_ref().and_then(Size::bytes);
    let folders = WritableFolders { names: python.writable.clone(), max_size };
    let writable = Writable::open(&folders, &site, toolbox, context)?;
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
    let scope = Scope { read_only: context.read_only, ..Scope::default() };
    let (process, view) =
        sandbox.launch(Launch::new(scope, invocation, Role::Alone).adjusting(adjust))?;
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
            .map(|_| {
                format!("/tmp is full, at its limit of {} MB", site.settings.sandbox.limits.tmp_mb)
            })
            .take(1),
    );
    Ok(process::outcome(output, notes, finished, &site))
}
