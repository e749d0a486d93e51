//! The file tools. They run on the host, and see and change only what a command could.

mod edit;
mod encoding;
mod fence;
mod find;
mod names;
mod read;
mod walk;

use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding::Text;
use fence::Fence;

use super::request::File;
use super::{Context, Failure, Outcome, Prepared, Toolbox, gates, shell};
use crate::config::Gate;
use crate::policy::exit::{Exit, ExitKind};
use crate::sandbox::{Node, Sandbox, Scope, View, writer};
use crate::text::counted;
use crate::undo::FileDiff;

/// An edit holds the whole file in memory, a few times over.
const MAX_EDITED: u64 = 32 << 20;

pub fn scope(request: &File, context: &Context) -> Scope {
    context.scope(shell::named_paths(
        [request.path()].into_iter(),
        &context.site.folder,
        &context.site,
    ))
}

fn locate(
    sandbox: &Sandbox,
    request: &File,
    context: &Context,
) -> Result<(View, PathBuf), Failure> {
    let written = request.path();
    if written.contains('\0') || (written.is_empty() && request.writes()) {
        return Err("path is empty, or holds a NUL".to_owned().into());
    }
    let view = sandbox.view(scope(request, context))?;
    let path = view
        .resolve(written.as_ref())
        .map_err(|error| format!("cannot resolve {written}: {error}"))?;
    Ok((view, path))
}

/// The exits that the call needs under this view.
fn exits_for(
    request: &File,
    view: &View,
    fence: &Fence,
    path: &Path,
) -> Result<Vec<Exit>, Failure> {
    Ok(match fence.exit(path) {
        Some(exit) if exit.barred.is_some() => vec![exit],
        gated => exit_for(request, view, path)?.into_iter().chain(gated).collect(),
    })
}

fn exit_for(request: &File, view: &View, path: &Path) -> Result<Option<Exit>, Failure> {
    if let Some(exit) = Exit::to_read(&view.plan, path)
        .filter(|exit| !request.writes() || exit.kind == ExitKind::MaskedRead)
    {
        return Ok(Some(exit.barred(
            "file tools never touch a masked file; only shell with needs.read can ask for one",
        )));
    }
    if !request.writes() {
        return Ok(None);
    }
    let exit = Exit::to_write(&view.plan, path, &view.site.dirs.home);
    if exit.as_ref().is_some_and(|exit| exit.barred.is_some()) {
        return Ok(exit);
    }
    let shown = view.site.show(path);
    let mut names = path.iter().rev().map(Path::new).enumerate();
    let never = names.find_map(|(depth, name)| match name == Path::new(".git") {
        true => Some("part of git's own data; use git commands instead"),
        false => view.plan.names.credential(name, depth > 0),
    });
    match never {
        Some(why) => Err(Failure::Refused(format!(
            "refused: file tools never write {shown}, which is {why}"
        ))),
        None => Ok(exit),
    }
}

pub fn prepare(sandbox: &Sandbox, request: &File, context: &Context) -> Result<Prepared, Failure> {
    let (view, path) = locate(sandbox, request, context)?;
    let exits = exits_for(request, &view, &Fence::new(request, &view)?, &path)?;
    let is_possible = exits.iter().all(|exit| exit.barred.is_none());
    let diff = match (request.writes() && is_possible).then(|| change(request, &view, &path)) {
        // The error quotes the file, which would be a read that nobody approved.
        Some(Err(_))
            if gates::gating("read_file", &view.site)?.of_path(&path, false).0 != Gate::Allow =>
        {
            None
        }
        // An edit that cannot work is not worth a question.
        change => change.transpose()?.map(|change| change.diff),
    };
    Ok(Prepared { exits, diff, ..Prepared::default() })
}

pub fn run(toolbox: &Toolbox, request: &File, context: &Context) -> Result<Outcome, Failure> {
    let (view, path) = locate(&toolbox.sandbox, request, context)?;
    // The files may have changed while the user was deciding.
    let fence = Fence::new(request, &view)?;
    if exits_for(request, &view, &fence, &path)?.iter().any(|exit| !context.granted.contains(exit))
    {
        return Err(Failure::Refused(format!(
            "refused: {} now leads somewhere else; call again",
            request.path()
        )));
    }
    let outcome = match request {
        File::Read(read) => read::page(read, &view, &path, &context.stop),
        File::Search(search) => find::search(search, (&view, &fence), &path, &context.stop),
        File::List(list) => find::list(list, (&view, &fence), &path, &context.stop),
        File::Write(_) | File::Edit(_) => {
            let Change { bytes, diff, report } = change(request, &view, &path)?;
            if view.rehearsal.is_none() {
                toolbox.oversight.announce(&path, &view.site)?;
            }
            let written = view.make_parent(&path).and_then(|(folder, name)| {
                writer::replace(&folder, name, &mut Cursor::new(bytes), None)
            });
            written.map_err(|error| format!("cannot write {}: {error}", diff.path))?;
            Ok(Outcome { diffs: vec![diff], ..Outcome::ok(report, "") })
        }
    };
    let folder = if path.is_dir() { Some(path.as_path()) } else { path.parent() };
    Ok(Outcome { folder: folder.map(Path::to_owned), ..outcome? })
}

struct Change {
    bytes: Vec<u8>,
    diff: FileDiff,
    /// For the model, once it is made.
    report: String,
}

fn change(request: &File, view: &View, path: &Path) -> Result<Change, Failure> {
    let shown = view.site.show(path);
    let existing = match open(view, path) {
        Err(error)
            if error.kind() == io::ErrorKind::NotFound && matches!(request, File::Write(_)) =>
        {
            None
        }
        opened => {
            let mut bytes = Vec::new();
            opened
                .and_then(|file| file.take(MAX_EDITED + 1).read_to_end(&mut bytes))
                .map_err(|error| unreadable(&shown, &error))?;
            if bytes.len() as u64 > MAX_EDITED {
                return Err(format!(
                    "{shown} is over {} MB; change it with a command",
                    MAX_EDITED >> 20
                )
                .into());
            }
            Some(
                Text::decode(&bytes)
                    .ok_or_else(|| format!("{shown} is a binary file; change it with a command"))?,
            )
        }
    };
    let is_new = existing.is_none();
    let before = existing.unwrap_or_default();
    super::marks::check_change(request, &before.text)?;
    let (after, report) = match request {
        File::Edit(request) => {
            let (after, note) = edit::apply(&before.text, request)
                .map_err(|why| format!("{shown} was not changed: {why}"))?;
            (after, format!("edited {shown}{note}"))
        }
        File::Write(request) => {
            let uses_crlf = before.text.contains('\n')
                && before.text.matches("\r\n").count() == before.text.matches('\n').count();
            let converts = uses_crlf && !request.content.contains('\r');
            let content = if converts {
                request.content.replace('\n', "\r\n")
            } else {
                request.content.clone()
            };
            let (verb, note) = (
                if is_new { "created" } else { "replaced" },
                if converts { ", keeping its CRLF endings" } else { "" },
            );
            let report =
                format!("{verb} {shown} ({}){note}", counted(content.lines().count(), "line"));
            (content, report)
        }
        _ => return Err("this tool changes nothing".to_owned().into()),
    };
    let bytes = before.encode(&after).map_err(|why| format!("{shown} was not changed: {why}"))?;
    let plain = |text: &str| encoding::shown(text).replace("\r\n", "\n");
    Ok(Change {
        bytes,
        diff: FileDiff::between(shown, &plain(&before.text), &plain(&after)),
        report,
    })
}

fn open(view: &View, path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(match view.open(path)? {
        Node::File(handle) => Box::new(handle.reader()?),
        Node::Content(bytes) => Box::new(Cursor::new(bytes)),
    })
}

fn unreadable(shown: &str, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => {
            format!(
                "{shown} does not exist (a relative path starts at the working folder, whatever the shell's cd); list_files can find a file by its name"
            )
        }
        _ => format!("cannot read {shown}: {error}"),
    }
}
