//! The `shell` tool.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::output::Capture;
use super::process::{bash, outcome, streams};
use super::request::Shell;
use super::secrets::Given;
use super::shell_state::{MAX_VALUE, ShellState};
use super::writable::Writable;
use super::{Context, Failure, Outcome, Toolbox, shell_outside, shell_script};
use crate::fs::files;
use crate::policy::command::Line;
use crate::policy::exit::Grant;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Region};
use crate::protocol::ExitKind;
use crate::sandbox::{
    self, COMMAND_VARIABLE, CuedShell, Invocation, Launch, Node, OWN_FOLDER, Role, Scope, Site,
    View, blocks, report, traffic,
};
use crate::sync::lock;

/// Where the words of a command lead, for those that look like paths.
pub fn named_paths<'a>(
    words: impl Iterator<Item = &'a str>,
    folder: &Path,
    site: &Site,
) -> Vec<PathBuf> {
    if site.other_projects.is_empty() {
        return Vec::new();
    }
    let words =
        words.map(|word| word.rsplit('=').next().unwrap_or(word)).filter(|word| word.contains('/'));
    let paths =
        words.take(200).map(|word| folder.join(site.dirs.expand(word))).chain([folder.to_owned()]);
    // Links are not followed: one that a command planted must not open another project.
    paths.filter_map(|path| files::resolve(Path::new("/"), &path, |_| None).ok()).collect()
}

pub fn scope(request: &Shell, folder: &Path, context: &Context) -> Scope {
    let words = request.line.words.iter().chain(&request.needs.write).map(String::as_str);
    let scope = context.scope(named_paths(words, folder, &context.site));
    // The user wrote a hook's line, though not the names of the files that it is given.
    let own_line = request.is_hook.then(|| Line::read(&request.command));
    let words = own_line.iter().flat_map(|line| &line.words).map(String::as_str);
    Scope { opened: context.site.programs_named(words), ..scope }
}

fn set_variables(plan: &mut Plan, state: &ShellState, site: &Site) {
    plan.environment.set_unattended();
    for (name, root) in site.aliases() {
        plan.environment.set(&name, site.inside(&root));
    }
    state.apply(&mut plan.environment);
}

/// The shell of the next plain call.
pub fn cued(state: ShellState, site: Arc<Site>) -> Result<CuedShell, Failure> {
    let (output, streams) = streams(None)?;
    let arguments = bash(&[&shell_script::on_cue(), "bash"])?;
    Ok(CuedShell {
        invocation: Invocation { arguments, folder: state.folder(&site), streams },
        output,
        adjust: Box::new(move |plan| set_variables(plan, &state, &site)),
    })
}

pub fn run(toolbox: &Toolbox, request: &Shell, context: &Context) -> Result<Outcome, Failure> {
    let site = &context.site;
    let limits = site.settings.sandbox.limits;
    let asked =
        request.timeout_s.filter(|seconds| *seconds > 0.0).map(|seconds| seconds.ceil() as u64);
    let limit = Duration::from_secs(
        asked.map_or(limits.timeout_s, |seconds| seconds.min(limits.max_timeout_s)),
    );
    if context.granted.iter().any(|exit| exit.grant == Grant::Outside) {
        return shell_outside::run(toolbox, request, context, limit);
    }

    if !site.capabilities.confines && context.read_only && !request.line.is_plainly_read_only() {
        return Err(Failure::Refused("refused: with no sandbox to keep the project read-only, only plainly read-only commands run in this mode".into()));
    }

    static CALLS: AtomicU64 = AtomicU64::new(0);
    let command_file = format!("{OWN_FOLDER}/command");
    let state_file = format!("{OWN_FOLDER}/shell/{}", CALLS.fetch_add(1, Ordering::Relaxed));
    let mut state = if request.is_hook { Default::default() } else { lock(&toolbox.shell).clone() };
    let secrets = Given::to(context)?;
    if secrets.needs_fresh_shell {
        state.forget_variables();
    }
    let trust = secrets.has_bound.then(|| sandbox::Trust::of(site)).transpose();
    let trust = trust.map_err(|error| error.to_string())?;
    let folder = state.folder(site);
    let feed = request.is_background().then(|| toolbox.jobs.make_input()).transpose()?;
    let (input, feed) = feed.unzip();
    let (reader, streams) = streams(input)?;
    // Any variable may hold a secret by the end, and so may the folder's name.
    let dump = if request.is_background() || request.is_hook || !secrets.is_empty() {
        "/dev/null"
    } else {
        &state_file
    };
    let invocation = Invocation {
        arguments: bash(&[&shell_script::at_once(), "bash", &command_file, dump])?,
        folder: folder.clone(),
        streams,
    };
    let (command, removable) = (request.handles.script.clone(), context.removable());
    let cue = shell_script::cue(dump, &command).filter(|_| dump == state_file);
    let writable = site.capabilities.writable.as_ref();
    if writable.is_some_and(|folders| folders.max_size.is_some()) && request.is_background() {
        return Err("with docker.max_writable_size there are no jobs, since what one writes could not be trimmed".to_owned().into());
    }
    let writable =
        writable.map(|folders| Writable::open(folders, site, toolbox, context)).transpose()?;
    let (restriction, place) = (writable.clone(), site.clone());
    let adjust = move |plan: &mut Plan| {
        restriction.iter().for_each(|writable| writable.restrict(plan, &place));
        set_variables(plan, &state, &place);
        plan.environment.0.extend(secrets.variables.0.clone());
        trust.iter().for_each(|trust| trust.apply(plan));
        plan.removable.clone_from(&removable);
        if command.len() <= MAX_VALUE && !command.contains('\0') {
            plan.environment.set(COMMAND_VARIABLE, &command);
        } else {
            plan.environment.0.remove(OsStr::new(COMMAND_VARIABLE));
            let region = Region::new(Access::Read, "it holds the command");
            plan.set(&command_file, region.showing(command.as_bytes()));
        }
    };
    let mut doorman = context.doorman.clone();
    doorman.install_pass = context.install.as_ref().map(|install| install.pass.clone());
    let role = if request.is_background() { Role::Job } else { Role::Call(doorman) };
    let launch = Launch::new(scope(request, &folder, context), invocation, role).adjusting(adjust);
    let launched = toolbox.sandbox.launch(Launch { cue, ..launch });
    let (process, view) = launched.map_err(|problem| {
        // To run it somewhere else instead could do harm.
        if folder == site.folder || !problem.is(crate::problem::Cause::NoWorkingFolder) {
            return Failure::from(problem);
        }
        lock(&toolbox.shell).forget_folder();
        format!(
            "not run: the shell's folder {} is gone. The next call starts in {}",
            site.show(&folder),
            site.dirs.show(&site.folder)
        )
        .into()
    })?;
    let judge = feed.is_none().then(|| context.doorman.clone());
    let limits = || view.rehearsal.iter().flat_map(|rehearsal| rehearsal.limits());
    let known_limits = limits().count();
    let process = match view.rehearsal.clone() {
        Some(rehearsal) => process.recorded(rehearsal, None, site.clone()),
        None => process.recorded(toolbox.oversight.undo.journal.clone(), judge, site.clone()),
    };
    if let Some(feed) = feed {
        let limit = asked.map(Duration::from_secs);
        // It may reach them at any time from now on.
        let reach = Some(report::reach(&view.plan, site, &view.plan.hosts));
        let mut started = toolbox.jobs.start(
            &request.command,
            (process, view),
            (reader, feed),
            limit,
            context,
        )?;
        started.remarks.extend(toolbox.publish(request, context));
        return Ok(Outcome { reach, ..started });
    }

    let mut capture = Capture::new(&view.scratch, &*context.live);
    let process = process.killed_by(&context.kill);
    let finished =
        process.wait(Some(reader), Some(limit), &context.stop, &mut |bytes| capture.push(bytes));
    let output = capture.text();
    if let Some(install) = context.install.as_ref().filter(|_| !context.is_rehearsal) {
        toolbox.installs.note_made(install);
    }
    let blocks = blocks::find(&view, &finished, &request.command, &output);
    let carried = if request.is_hook {
        Vec::new()
    } else {
        carry_over(toolbox, &view, state_file.as_ref(), context, &folder)
    };
    let left_folder =
        (lock(&toolbox.shell).folder(site) != site.folder).then(|| site.dirs.show(&site.folder));
    let next = blocks::NextCall {
        left_folder: left_folder.as_deref(),
        is_read_only: context.read_only,
        is_rehearsal: context.is_rehearsal,
    };
    let mut notes: Vec<String> = blocks.iter().map(|block| block.advice(next)).collect();
    let hosts = finished.traffic.troubles.iter().filter_map(|trouble| trouble.brief());
    let blocked = blocks
        .into_iter()
        .filter(|block| !block.is_remark)
        .map(|block| block.brief)
        .chain(hosts)
        .collect();
    // These tell the model what to do, and would be taken for an injection.
    let mut remarks = traffic::notes(site, &finished, &output);
    remarks.extend(toolbox.publish(request, context));
    notes.extend(report::full_folders(&view));
    notes.extend(writable.iter().flat_map(|writable| writable.tidy(toolbox, site)));
    notes.extend(limits().skip(known_limits));
    let wanted = if context.is_rehearsal {
        sandbox::rehearsal::wanted(&view, &finished)
    } else {
        Vec::new()
    };
    if finished.left_running {
        notes.push(
            "processes that were still running ended with the call; to keep one, use background"
                .into(),
        );
    }
    notes.extend(carried);
    let reach = Some(report::reach(&view.plan, site, &finished.traffic.reached));
    let folder = Some(lock(&toolbox.shell).folder(site));
    Ok(Outcome {
        reach,
        blocked,
        wanted,
        folder,
        remarks,
        ..outcome(output, notes, finished, site)
    })
}

/// Keeps the shell's folder and variables for the next call, and says what the model should know of that.
fn carry_over(
    toolbox: &Toolbox,
    view: &View,
    file: &Path,
    context: &Context,
    before: &Path,
) -> Vec<String> {
    let dump = view.read_small(file).unwrap_or_default();
    if let (Some(Ok(Node::File(folder))), Some(name)) =
        (file.parent().map(|folder| view.open(folder)), file.file_name())
    {
        let _ = nix::unistd::unlinkat(folder, name, nix::unistd::UnlinkatFlags::NoRemoveDir);
    }
    let mut state = lock(&toolbox.shell);
    let has_read_mask = context
        .granted
        .iter()
        .any(|exit| exit.kind == ExitKind::MaskedRead && !context.lasting.contains(&exit.grant));
    if has_read_mask {
        // It may have put the contents in any variable, and the next call must not read them.
        let mut next = state.clone();
        let is_changed = !next.take_in(&dump, &view.plan.environment).is_empty()
            || next.folder(&context.site) != before
            || next.changed().ne(state.changed());
        let note =
            "this call could read a masked file, so its folder and variables do not carry over";
        return Vec::from_iter(is_changed.then(|| note.to_owned()));
    }
    let withheld = state.take_in(&dump, &view.plan.environment);
    let now = state.folder(&context.site);
    let moved =
        (now != before).then(|| format!("the shell is now in {}", context.site.dirs.show(&now)));
    let held = (!withheld.is_empty()).then(|| {
        format!(
            "not carried over, as too large or like a secret: {}",
            withheld[..withheld.len().min(10)].join(", ")
        )
    });
    moved.into_iter().chain(held).collect()
}
