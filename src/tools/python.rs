//! The `run_python` tool: each call in a sandbox of its own, stricter than the shell's.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::context::Context;
use super::outcome::{Failure, Outcome};
use super::tool::{Request, Tool, Traits};
use super::toolbox::Toolbox;
use super::writable::Writable;
use super::{arguments, marks, process, tool_rules};
use crate::config::Size;
use crate::planner::Scope;
use crate::policy::assessment::Assessment;
use crate::policy::command::Handles;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::problem::Problem;
use crate::protocol::notes::BLOCKED;
use crate::sandbox::blocks::{self, report};
use crate::sandbox::{Invocation, Launch, Role, Sandbox, backend};
use crate::secrets::stored::HANDLE;
use crate::workspace::Workspace;
use crate::workspace::capabilities::WritableFolders;
use crate::workspace::locations::{self, OWN_FOLDER};

/// The conversation's workspace, under the stricter settings that a call has.
fn strict(workspace: &Workspace) -> Result<Workspace, Problem> {
    let settings = workspace.settings.for_python()?;
    Ok(Workspace { capabilities: backend::capabilities(&settings), settings, ..workspace.clone() })
}

/// Why it cannot run, if it cannot. A missing image is pulled by the first call.
pub fn check(workspace: &Workspace) -> Result<(), Problem> {
    if !workspace.settings.tools.has("run_python") {
        return Err(Problem::failed("tools.enabled leaves run_python out"));
    }
    let workspace = strict(workspace)?;
    if workspace.capabilities.image.is_none() {
        return interpreter().and_then(|_| Sandbox::passing(workspace)?.probe());
    }
    let requirements = backend::choose(&workspace.settings).requirements(&workspace);
    requirements.into_iter().try_for_each(|check| check.result.map(drop))
}

fn interpreter() -> Result<std::path::PathBuf, Problem> {
    locations::system_program("python3").ok_or_else(|| {
        Problem::failed("python3 is not installed in a system folder")
            .fix("install your distribution's package")
    })
}

pub fn parse(name: &str, arguments: &Value) -> Result<Request, Failure> {
    Ok(Arc::new(arguments::read::<Python>(name, arguments)?))
}

impl Tool for Python {
    fn name(&self) -> &str {
        "run_python"
    }

    fn title(&self) -> String {
        format!("python\n{}", self.code)
    }

    fn traits(&self) -> Traits {
        Traits::default()
    }

    fn assess(&self, _: &Toolbox, context: &Context) -> Result<Assessment, Failure> {
        marks::check_code("the code", &self.code)?;
        if Handles::are_in(&self.code) {
            return Err(format!("not run: run_python has no network, and gets no secret; {HANDLE}NAME works only in shell").into());
        }
        let is_on_host =
            strict(&context.workspace).is_ok_and(|workspace| !workspace.capabilities.confines);
        let found = Assessment::of_exits(tool_rules::of_tool(self.name(), &context.workspace)?);
        Ok(Assessment { is_unchecked: is_on_host, acts_unseen: is_on_host, ..found })
    }

    fn run(&self, toolbox: &Toolbox, context: &Context) -> Result<Outcome, Failure> {
        run(toolbox, self, context)
    }
}

fn run(toolbox: &Toolbox, request: &Python, context: &Context) -> Result<Outcome, Failure> {
    if context.is_rehearsal {
        // Its sandbox is its own, and would show the real files.
        let limit = "run_python does not run in a rehearsal; use python3 in process";
        let view = toolbox.sandbox.view(Scope::default())?;
        view.overlays.iter().for_each(|rehearsal| rehearsal.note_limit(limit.into()));
        return Err(Failure::Refused(format!("refused: {limit}")));
    }
    let workspace = strict(&context.workspace)?;
    let python = &workspace.settings.python;
    if !workspace.capabilities.confines && context.read_only {
        return Err(Failure::Refused(
            "refused: without a sandbox, nothing keeps code from writing in this mode".into(),
        ));
    }
    let mut shown = None;
    backend::choose(&workspace.settings).fetch(&workspace, &context.stop, &mut |progress| {
        if shown.replace(progress.percent / 10) != Some(progress.percent / 10) {
            (context.live)(format!("{}\n", progress.line));
        }
    })?;
    let program =
        if workspace.capabilities.image.is_some() { "python3".into() } else { interpreter()? };
    if context.stop.is_cancelled() {
        return Err(Failure::Interrupted);
    }
    let max_size = python.max_writable_size.as_ref().and_then(Size::bytes);
    let folders = WritableFolders { names: python.writable.clone(), max_size };
    let writable = Writable::open(&folders, &workspace, toolbox, context)?;
    let file = format!("{OWN_FOLDER}/code.py");
    let code = request.code.clone();
    let (reader, streams) = process::streams(None)?;
    let invocation = Invocation::new(
        vec![program.into(), "-B".into(), (&file).into()],
        workspace.folder.clone(),
        streams,
    );
    let restriction = writable.clone();
    let place = workspace.clone();
    let adjust = move |plan: &mut Plan| {
        restriction.restrict(plan, &place);
        let private = plan.regions().filter(|(path, region)| {
            matches!(region.backing, Backing::Private(_))
                && region.access == Access::Write
                && !locations::TEMPORARY.iter().any(|own| *path == *own)
        });
        for path in private.map(|(path, _)| path.to_owned()).collect::<Vec<_>>() {
            plan.remove(&path);
        }
        plan.environment.0.remove(std::ffi::OsStr::new("SCRATCH"));
        plan.environment.set_unattended();
        plan.environment.set("PYTHONPATH", place.inside(&place.folder));
        plan.set(&file, Region::new(Access::Read, "it holds the code").showing(code.as_bytes()));
    };
    let sandbox = Sandbox::passing(workspace.clone())?;
    let scope = Scope { read_only: context.read_only, ..Scope::default() };
    let launch = Launch::new(scope, invocation, Role::Alone).adjusting(adjust);
    let (process, view) =
        process::start(&sandbox, &toolbox.undo, launch, Some(context.exit_requests.clone()))?;
    let scratch = toolbox.sandbox.view(Scope::default())?.scratch;
    let limit = Duration::from_secs(workspace.settings.sandbox.limits.timeout_s);
    let (output, finished) = process::collect(process, reader, limit, &scratch, context);
    let mut notes = writable.tidy(toolbox, &workspace);
    if blocks::has_refused_write(&finished, &output) {
        let folders = python
            .writable
            .iter()
            .filter(|_| !context.read_only)
            .map(String::as_str)
            .chain(["/tmp"]);
        notes.push(format!(
            "{BLOCKED}run_python can write only {}",
            folders.collect::<Vec<_>>().join(", ")
        ));
    }
    notes.extend(
        report::full_folders(&view)
            .into_iter()
            .map(|_| {
                format!(
                    "/tmp is full, at its limit of {} MB",
                    workspace.settings.sandbox.limits.tmp_mb
                )
            })
            .take(1),
    );
    Ok(process::outcome(output, notes, finished, &workspace))
}

#[derive(Deserialize)]
pub struct Python {
    pub code: String,
}
