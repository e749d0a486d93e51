//! `/verify`: shows that the last turn's new tests fail without its other changes. A test that passes
//! either way proves nothing of them.
//!
//! It is a rehearsal with no model, in which the test command runs up to three times:
//!
//! 1. with all the changes, which must pass, or a failure afterwards would prove nothing;
//! 2. with only the changes to tests, which must fail;
//! 3. with none, if the second run has not named a new test, to see whether the old ones failed anyway.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use nix::unistd::{UnlinkatFlags, unlinkat};
use serde_json::json;

use super::receipt::within;
use crate::agent::commands::changes;
use crate::agent::rehearsing;
use crate::agent::session::Session;
use crate::call::Pending;
use crate::fs::files::Handle;
use crate::fs::{Content, replace};
use crate::planner::{Scope, View};
use crate::policy::checks::files;
use crate::problem::Problem;
use crate::protocol::{CallStatus, ToolCall};
use crate::text::{counted, listed};
use crate::tools::{self, Toolbox};
use crate::undo::Rewrite;
use crate::workspace::Workspace;

/// A line with one of these and a test's name says that the test failed.
const FAILED: [&str; 7] = ["FAIL", "ERROR", "not ok", "✕", "✖", "×", "●"];

/// A file, with what it is to hold. `None` removes it.
struct Earlier {
    path: PathBuf,
    bytes: Option<Vec<u8>>,
    mode: Option<u32>,
}

/// The turn's changes, taken apart.
#[derive(Default)]
struct Parts {
    /// What takes back all but the tests, and what then takes back those.
    without_code: Vec<Earlier>,
    without_tests: Vec<Earlier>,
    new_tests: BTreeSet<String>,
    /// The names of the new test files, without their extensions.
    new_files: Vec<String>,
}

/// Gives the verdict. `command` takes the place of the one that the turn tested with.
pub async fn run(session: &Session, command: &str) -> Result<String, Problem> {
    let workspace = session.workspace();
    let rewrites = changes::rewrites(session, Some(1)).await?;
    let place = workspace.clone();
    let parts = session.with_tools(move |tools| take_apart(&rewrites, tools, &place)).await??;
    let line = line_to_run(session, command)?;
    rehearsing::open(session).await?;
    let verdict = compare(session, &line, parts).await;
    rehearsing::discard(session).await?;
    // These ran on the copy, and say nothing of the real files.
    session.record.take();
    verdict
}

fn line_to_run(session: &Session, command: &str) -> Result<String, Problem> {
    let workspace = session.workspace();
    let last = session.log.history.borrow().last_test.clone();
    let (folder, command) = match last {
        _ if !command.is_empty() => (workspace.folder.clone(), command.to_owned()),
        Some(test) if test.command.replace("$SCRATCH", "").contains(['$', '`']) => {
            let why = format!("`{}` depends on the rest of its line", test.command);
            return Err(Problem::failed(why).fix("name the command: /verify COMMAND"));
        }
        Some(test) => (workspace.project.path.join(test.folder), test.command),
        None => {
            return Err(Problem::failed("no test has run in this conversation")
                .fix("name the command: /verify COMMAND"));
        }
    };
    if crate::sync::lock(&session.runner.tools.shell).folder(&workspace) == folder {
        return Ok(command);
    }
    let folder = workspace.inside(&folder).display().to_string();
    Ok(format!("cd {} && {command}", shlex::try_quote(&folder).unwrap_or_default()))
}

fn take_apart(
    rewrites: &[Rewrite],
    tools: &Toolbox,
    workspace: &Workspace,
) -> Result<Parts, Problem> {
    let mut parts = Parts::default();
    let mut old_tests = BTreeSet::new();
    for rewrite in rewrites.iter().filter(|it| it.path.starts_with(&workspace.project.path)) {
        let unheld = || {
            Problem::failed(format!(
                "cannot verify, since {} was a link, masked or over 1 MB",
                workspace.show(&rewrite.path)
            ))
        };
        let bytes =
            rewrite.before.map(|it| tools.undo.bytes_of(it).ok_or_else(unheld)).transpose()?;
        let earlier = |bytes| Earlier {
            path: rewrite.path.clone(),
            bytes,
            mode: rewrite.before.map(|it| it.mode()),
        };
        let name = within(&rewrite.path, workspace);
        let [old, new] =
            [rewrite.before, rewrite.after].map(|it| tools.undo.text_of(it).unwrap_or_default());
        let (old_code, tests_before) = files::split(name, &old);
        let (new_code, tests_after) = files::split(name, &new);
        old_tests.extend(files::test_names(tests_before).map(str::to_owned));
        parts.new_tests.extend(files::test_names(tests_after).map(str::to_owned));
        if !files::is_test(name) && (tests_before == tests_after || rewrite.after.is_none()) {
            parts.without_code.push(earlier(bytes));
            continue;
        }
        if old_code != new_code {
            parts.without_code.push(earlier(Some([old_code, tests_after].concat().into_bytes())));
        }
        let stem = name.file_stem().filter(|_| rewrite.before.is_none() && files::is_test(name));
        parts.new_files.extend(stem.map(|it| it.to_string_lossy().into_owned()));
        parts.without_tests.push(earlier(bytes));
    }
    parts.new_tests.retain(|name| !old_tests.contains(name));
    match (parts.without_tests.is_empty(), parts.without_code.is_empty()) {
        (true, true) => Err(Problem::failed("no turn's changes stand in this conversation")),
        (true, false) => Err(Problem::failed("the last turn that changed files changed no test")
            .fix("ask for a test of its change")),
        (false, true) => Err(Problem::failed(
            "the last turn that changed files changed only tests, so there is nothing to leave out",
        )),
        (false, false) => Ok(parts),
    }
}

async fn compare(session: &Session, line: &str, parts: Parts) -> Result<String, Problem> {
    let Parts { without_code, without_tests, new_tests, new_files } = parts;
    if run_tests(session, line, "with the whole change").await?.is_some() {
        return Err(Problem::failed(
            "the tests fail on the throw-away copy even with the whole change",
        )
        .fix("see their output above; the copy has no network and no job, and /verify COMMAND runs another command"));
    }
    let workspace = session.workspace();
    let left_out = listed(&Vec::from_iter(without_code.iter().map(|it| workspace.show(&it.path))));
    put_back(session, without_code).await?;
    let Some(output) = run_tests(session, line, "with only its tests").await? else {
        return Ok(format!(
            "**Not verified:** the tests pass without the change to {left_out} too, so they do not prove it."
        ));
    };
    let has_failed = |name: &String| {
        let is_in_word = |it: char| it.is_alphanumeric() || it == '_';
        let names = |line: &str| {
            line.match_indices(name).any(|(at, _)| !line[at + name.len()..].starts_with(is_in_word))
        };
        output.lines().any(|line| names(line) && FAILED.iter().any(|word| line.contains(word)))
    };
    let (failed, others): (Vec<String>, Vec<String>) = new_tests.into_iter().partition(has_failed);
    if !failed.is_empty() {
        let quoted =
            |names: &[String]| listed(&Vec::from_iter(names.iter().map(|it| format!("`{it}`"))));
        let rest = (!others.is_empty()).then(|| format!(" Not seen to fail: {}.", quoted(&others)));
        return Ok(format!(
            "**Verified:** {} failed without the change to {left_out}, and passed with it: {}.{}",
            counted(failed.len(), "new test"),
            quoted(&failed),
            rest.unwrap_or_default()
        ));
    }
    if let Some(file) = new_files.iter().find(|name| has_failed(name)) {
        return Ok(format!(
            "**Verified:** the new `{file}` fails as a whole without the change to {left_out}, and passes with it."
        ));
    }
    put_back(session, without_tests).await?;
    Ok(match run_tests(session, line, "with none of it").await? {
        None => format!(
            "**Verified:** the changed tests fail without the change to {left_out}, and pass with it. The tests from before the turn passed without it."
        ),
        Some(_) => format!(
            "**Not verified:** the tests fail without the change to {left_out}, but so do those from before the turn, and the output names no new one. `/verify COMMAND` can run the new tests alone."
        ),
    })
}

/// Gives the output if they failed.
async fn run_tests(session: &Session, line: &str, how: &str) -> Result<Option<String>, Problem> {
    let arguments = json!({"command": line});
    let mut pending = Pending::new(
        &ToolCall::fresh_id(),
        "shell",
        arguments.clone(),
        tools::parse("shell", &arguments),
    );
    pending.call.title = format!("{line}  # {how}");
    let ended = session.call(&pending, None).await;
    match ended.filter(|it| {
        matches!(it.result.status, CallStatus::Ok | CallStatus::Failed | CallStatus::TimedOut)
    }) {
        Some(ended) => Ok(ended.has_failed.then_some(ended.result.output)),
        None => Err(Problem::failed("the tests did not run")),
    }
}

async fn put_back(session: &Session, files: Vec<Earlier>) -> Result<(), Problem> {
    let written = session.with_tools(move |tools| {
        let view = tools.sandbox.view(Scope::default())?;
        // With no layer over it, this would be the user's own file.
        let is_covered =
            |path: &Path| view.overlays.as_ref().is_some_and(|it| it.place(path).is_some());
        files.iter().try_for_each(|file| {
            let written = if is_covered(&file.path) {
                write(&view, file)
            } else {
                Err(io::ErrorKind::ReadOnlyFilesystem.into())
            };
            written.map_err(|error| {
                Problem::caused(
                    format!("cannot put back {} on the copy", view.workspace.show(&file.path)),
                    &error,
                )
            })
        })
    });
    written.await?
}

fn write(view: &View, Earlier { path, bytes, mode }: &Earlier) -> io::Result<()> {
    let (folder, name) = view.make_parent(path)?;
    let old = Handle::open(&folder, name.as_ref()).ok();
    let Some(bytes) = bytes else {
        return Ok(old.map_or(Ok(()), |_| unlinkat(&folder, name, UnlinkatFlags::NoRemoveDir))?);
    };
    replace(&folder, name, Content::bytes(bytes).mode(*mode), None)?;
    // Python takes a file for unchanged if its size and its second are.
    let next_second =
        old.and_then(|it| it.metadata.modified().ok()).map(|time| time + Duration::from_secs(1));
    let time = next_second.unwrap_or(SystemTime::UNIX_EPOCH).max(SystemTime::now());
    Handle::open(&folder, name.as_ref())?.reader()?.set_modified(time)
}
