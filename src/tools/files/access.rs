//! Finds the exits that a file tool's paths need, and runs the tool once they are allowed.

use std::path::Path;

use super::change::Change;
use super::fence::Fence;
use super::request::File;
use super::target::Target;
use super::{find, read};
use crate::config::Gate;
use crate::planner::{Scope, View};
use crate::policy::assessment::Assessment;
use crate::policy::exit::Exit;
use crate::policy::region::{Access, Backing};
use crate::protocol::ExitKind;
use crate::sandbox::Sandbox;
use crate::tools::context::{self, Context};
use crate::tools::gates;
use crate::tools::outcome::{Failure, Outcome};
use crate::tools::toolbox::Toolbox;

const UNQUOTED: &str =
    "nothing was changed: the change does not fit, and a tool rule keeps you from reading the file";

pub fn scope(request: &File, context: &Context) -> Scope {
    let workspace = &context.workspace;
    context.scope(context::named_paths(request.paths().into_iter(), &workspace.folder, workspace))
}

fn locate<'a>(
    sandbox: &Sandbox,
    request: &'a File,
    context: &Context,
) -> Result<(View, Vec<Target<'a>>), Failure> {
    let is_unfit = |path: &&str| path.contains('\0') || (path.is_empty() && request.writes());
    if request.paths().iter().any(is_unfit) {
        return Err(Failure::error("path is empty, or holds a NUL"));
    }
    let view = sandbox.view_since(Some(context.began), scope(request, context))?;
    let target = |written: &'a str| {
        let name = Path::new(written);
        let path = view.resolve(name).map_err(|it| format!("cannot resolve {written}: {it}"))?;
        let is_link = |(folder, name): (&Path, _)| {
            view.resolve(folder).is_ok_and(|folder| folder.join(name) != path)
        };
        if request.removes(written) && name.parent().zip(name.file_name()).is_some_and(is_link) {
            return Err(format!("{written} is a link; delete or move it with a command"));
        }
        Ok(Target { written, path })
    };
    let targets = request.paths().into_iter().map(target).collect::<Result<_, _>>()?;
    Ok((view, targets))
}

/// The exits that the call needs under this view.
fn exits_for(request: &File, view: &View, targets: &[Target]) -> Result<Vec<Exit>, Failure> {
    let mut exits = Vec::new();
    for Target { written, path } in targets {
        let gated = Fence::new(request, written, view)?.exit(path);
        let is_barred = gated.as_ref().is_some_and(|exit| exit.barred.is_some());
        let mut own = if is_barred { None } else { exit_for(request, view, path)? };
        if let Some(exit) = own.as_mut().filter(|it| it.kind == ExitKind::Write)
            && request.removes(written)
        {
            exit.kind = ExitKind::AboveRoot;
        }
        for exit in own.into_iter().chain(gated) {
            if !exits.contains(&exit) {
                exits.push(exit);
            }
        }
    }
    Ok(exits)
}

fn exit_for(request: &File, view: &View, path: &Path) -> Result<Option<Exit>, Failure> {
    let home = &view.workspace.dirs.home;
    let closed = match request.writes() {
        true => Exit::to_write(&view.plan, path, home),
        // A search of a whole home covers what is open in it.
        false => Exit::to_open(&view.plan, path, home).filter(|exit| {
            view.is_closed_off(path) && (exit.barred.is_none() || matches!(request, File::Read(_)))
        }),
    };
    let closed = closed
        .filter(|_| view.plan.is_closed(path))
        .map(|exit| crate::planner::closed_credentials::heed_credential(exit, view));
    let is_new_mask = |exit: &Exit| exit.kind == ExitKind::MaskedRead && path.exists();
    if let Some(exit) = Exit::to_read(&view.plan, path)
        .filter(|exit| match request.writes() {
            true => exit.kind == ExitKind::MaskedRead,
            false => view.plan.at(path).1.shows_nothing(),
        })
        .or(closed.clone().filter(is_new_mask))
    {
        let way_on = match view.plan.at(path).1.is_redacted_mask() {
            true => {
                "a file tool would lose its secret values; edit it in place by shell, with needs.write"
            }
            false => {
                "file tools never touch a masked file; if the task needs it, call shell with needs.read or needs.write"
            }
        };
        return Ok(Some(if exit.barred.is_some() { exit } else { exit.barred_until(way_on) }));
    }
    if !request.writes() {
        return Ok(closed);
    }
    let exit = Exit::to_write(&view.plan, path, &view.workspace.dirs.home);
    if exit.as_ref().is_some_and(|exit| exit.barred.is_some()) {
        return Ok(exit);
    }
    let shown = view.workspace.show(path);
    if matches!(request, File::Write(_)) && view.plan.at(path).1.is_redacted_floor() {
        return Err(Failure::Refused(format!(
            "refused: you see {shown} less its credentials, and to write it whole would lose them. Use edit_file"
        )));
    }
    // In a write root, a file with a mask's name that is not masked is new, or hides nothing.
    let is_ordinary = view.plan.at(path).1.access == Access::Write
        && view.plan.indexed.iter().any(|root| path.starts_with(root))
            | (view.plan.at(path).1.backing != Backing::Host)
        && !view.workspace.settings.files.refuse_all_credentials;
    let mut names = path.iter().rev().map(Path::new).enumerate();
    let never = names.find_map(|(depth, name)| match name == Path::new(".git") {
        true => Some("part of git's own data; use git commands instead"),
        false if is_ordinary => None,
        false => view.plan.names.credential(name, depth > 0),
    });
    match never {
        Some(why) => Err(Failure::Refused(format!(
            "refused: file tools never write {shown}, which is {why}"
        ))),
        None => Ok(exit),
    }
}

/// Whether the call can have its files just as they are: with no exit that it lacks, and no value hidden.
/// A credential's name counts too, since a file that is not saved yet has no mask.
pub fn is_unhidden(sandbox: &Sandbox, request: &File, context: &Context) -> Result<bool, Failure> {
    let (view, targets) = locate(sandbox, request, context)?;
    let hides_values = |Target { path, .. }: &Target| {
        let region = view.plan.at(path).1;
        region.is_redacted_mask()
            || region.is_redacted_floor()
            || view.plan.names.has_credential_name(path)
    };
    let exits = exits_for(request, &view, &targets)?;
    Ok(exits.iter().all(|exit| context.granted.contains(exit)) && !targets.iter().any(hides_values))
}

/// The rules' strictest answer to a read of these.
fn reading(view: &View, targets: &[Target]) -> Result<Gate, Failure> {
    let gating = gates::gating("read_file", &view.workspace)?;
    Ok(targets.iter().map(|it| gating.of_path(&it.path, false).0).max().unwrap_or(Gate::Allow))
}

pub fn assess(sandbox: &Sandbox, request: &File, context: &Context) -> Result<Assessment, Failure> {
    let (mut view, targets) = locate(sandbox, request, context)?;
    let exits = exits_for(request, &view, &targets)?;
    if !request.writes() || exits.iter().any(|exit| exit.barred.is_some()) {
        return Ok(Assessment { exits, ..Assessment::default() });
    }
    let is_closed = targets.iter().any(|target| view.plan.is_closed(&target.path));
    let is_unread = is_closed || reading(&view, &targets)? != Gate::Allow;
    // The question shows the change that a grant would let it make.
    view.plan.closure = Default::default();
    let diffs = match Change::of(request, &view, &targets) {
        // The error quotes the file, which would be a read that nobody approved.
        Err(_) if is_unread => Vec::new(),
        // An edit that cannot work is not worth a question.
        change => change?.diffs(),
    };
    Ok(Assessment { exits, diffs, ..Assessment::default() })
}

pub fn run(toolbox: &Toolbox, request: &File, context: &Context) -> Result<Outcome, Failure> {
    let (view, targets) = locate(&toolbox.sandbox, request, context)?;
    // The files may have changed while the user was deciding.
    if exits_for(request, &view, &targets)?.iter().any(|exit| !context.granted.contains(exit)) {
        return Err(Failure::Refused(format!(
            "refused: {} now leads somewhere else; call again",
            request.paths().join(" or ")
        )));
    }
    let Target { written, path } = targets.first().ok_or("it names no file".to_owned())?;
    let fence = Fence::new(request, written, &view)?;
    let stop = &context.stop;
    let outcome = match request {
        File::Read(read) => {
            let note = |bytes: &[u8], is_whole| {
                toolbox.versions.read(&context.seen, &view, path, bytes, is_whole)
            };
            read::page(read, &view, path, stop, &note)?
        }
        File::Search(search) => find::search(search, &view, &fence, path, stop)?,
        File::List(list) => find::list(list, &view, &fence, path, stop)?,
        File::Write(_) | File::Edit(_) | File::Patch(_) => {
            let may_quote = match reading(&view, &targets)? {
                Gate::Allow => true,
                Gate::Approve => context.granted.iter().any(|exit| exit.kind == ExitKind::Gated),
                Gate::Block => false,
            };
            let change = match Change::of(request, &view, &targets) {
                Err(Failure::Error(_)) if !may_quote => return Err(UNQUOTED.to_owned().into()),
                change => change?,
            };
            change.check_unseen(toolbox, context, may_quote)?;
            let edited = change.make(toolbox, context)?;
            edited
                .iter()
                .filter(|_| view.overlays.is_none())
                .for_each(|path| toolbox.sandbox.note_written(path));
            let seen = change.seen(context);
            Outcome {
                diffs: change.diffs(),
                edited,
                seen,
                ..Outcome::ok(change.report.join("\n"), "")
            }
        }
    };
    let folder = if path.is_dir() { Some(path.as_path()) } else { path.parent() };
    let left_out = view.is_closed_off(path).then(|| {
        format!("most of {written} is closed, and was left out; name a folder in it to open that")
    });
    Ok(Outcome { folder: folder.map(Path::to_owned), remarks: Vec::from_iter(left_out), ..outcome })
}
