//! What holds a call although it stays in the sandbox: tool rules, the command policy, and an injection hit.

use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use super::request::{Mcp, Request, Shell};
use super::{Failure, Prepared};
use crate::config::{Gate, PythonBackend, names_tool};
use crate::fs::files;
use crate::policy::command::Line;
use crate::policy::effects::{Effect, Effects};
use crate::policy::exit::{Exit, Grant};
use crate::policy::gating::{Gating, Ruling};
use crate::policy::hazards;
use crate::policy::names::{MAX_PATH, is_too_deep};
use crate::policy::route::WARY;
use crate::sandbox::{Sandbox, Scope, Site, View};

/// A line with more is asked about, where paths matter.
const MAX_PATHS: usize = 2000;

pub fn gating<'a>(tool: &'a str, site: &'a Site) -> Result<Gating<'a>, String> {
    Gating::new(tool, &site.settings, &site.project.path, &site.dirs.home)
}

/// The tools whose work this one can do, and whose limits so bind it too.
pub fn done_by(tool: &str) -> &'static [&'static str] {
    if tool == "apply_patch" { &["write_file", "edit_file"] } else { &[] }
}

/// The rules' answer for a path, both as it is written and as it resolves.
pub fn by_both_names(
    written: &Path,
    view: &View,
    judge: impl Fn(&Path, bool) -> Ruling,
) -> (Ruling, PathBuf) {
    let anchored = view.anchor(written);
    let literal = files::resolve(&view.site.folder, &anchored, |_| None).unwrap_or(anchored);
    let real = view.resolve(written).unwrap_or_else(|_| literal.clone());
    let is_dir = real.is_dir();
    (judge(&real, is_dir).and(judge(&literal, is_dir)), real)
}

/// For a line that starts in `folder`. `view` is only called for if some rule names paths.
pub fn of_line<V: std::borrow::Borrow<View>>(
    line: &Line,
    needs: &[&String],
    (site, folder): (&Site, &Path),
    view: impl FnOnce() -> Result<V, Failure>,
) -> Result<Vec<Exit>, Failure> {
    let gating = gating("shell", site)?;
    let (mut ruling, mut subject) = (gating.of_line(line), None);
    if Gating::heeds_paths(&site.settings) {
        let named = named_paths(line, needs);
        (ruling, subject) = with_mentions(ruling, &gating, &named, (view()?.borrow(), folder));
    }
    let hazards = hazards::find(line, &site.settings.commands.ask);
    Ok(gating.exit(ruling, subject).into_iter().chain(hazards).collect())
}

/// For a server's tool. Any string among its arguments may be a path, or a `file:` URL.
pub fn of_mcp(call: &Mcp, site: &Site, sandbox: &Sandbox) -> Result<Option<Exit>, Failure> {
    let gating = gating(&call.tool, site)?;
    if !Gating::heeds_paths(&site.settings) {
        return Ok(gating.exit(gating.of_tool(), None));
    }
    let (mut values, mut named) = (Vec::from_iter(call.arguments.values()), Vec::new());
    while let Some(value) = values.pop() {
        match value {
            Value::Array(items) => values.extend(items),
            Value::Object(fields) => values.extend(fields.values()),
            Value::String(text) if (1..MAX_PATH).contains(&text.len()) && !text.contains('\n') => {
                let url = Url::parse(text).ok().filter(|url| url.scheme() == "file");
                named.push(url.and_then(|it| it.to_file_path().ok()).unwrap_or(text.into()));
            }
            _ => {}
        }
    }
    let place = (&sandbox.view(Scope::default())?, site.project.path.as_path());
    let (ruling, subject) = with_mentions(gating.of_tool(), &gating, &named, place);
    Ok(gating.exit(ruling, subject))
}

/// The strictest of `ruling` and those for the paths, with the path that made it so.
fn with_mentions(
    mut ruling: Ruling,
    gating: &Gating,
    named: &[PathBuf],
    (view, folder): (&View, &Path),
) -> (Ruling, Option<String>) {
    let mut subject = None;
    if named.len() > MAX_PATHS {
        ruling = ruling.and(Ruling(Gate::Approve, "it names too many paths to check"));
    }
    for path in named.iter().take(MAX_PATHS) {
        if is_too_deep(&path.to_string_lossy()) {
            ruling = ruling.and(Ruling(Gate::Approve, "it names a path too deep to check"));
            continue;
        }
        let is_anchored = path.to_string_lossy().starts_with(['~', '$']);
        let path = if is_anchored { path.clone() } else { folder.join(path) };
        let (found, real) =
            by_both_names(&path, view, |path, is_dir| gating.of_mention(path, is_dir));
        if found.0 > ruling.0 {
            (ruling, subject) = (found, Some(view.site.show(&real)));
        }
    }
    (ruling, subject)
}

/// Any word may be a path, since an unknown program may take it for one.
fn named_paths(line: &Line, needs: &[&String]) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = needs.iter().map(PathBuf::from).collect();
    for command in &line.commands {
        let words = command.words.iter().chain(&command.reads).chain(&command.writes);
        for word in words.filter(|word| word.known().is_some_and(|it| !it.contains('\n'))) {
            paths.extend(is_too_deep(&word.text).then(|| PathBuf::from(&word.text)));
            let value = word.part(word.text.rsplit(['=', '@']).next().unwrap_or_default());
            for folder in &command.folders.possible {
                paths
                    .extend([word, &value].iter().filter_map(|it| it.path_from(folder.as_deref())));
            }
        }
    }
    paths.extend(Effects::of(line).list.into_iter().filter_map(|effect| match effect {
        Effect::Read(place) | Effect::Write(place) => Some(place.path),
        _ => None,
    }));
    paths.sort();
    paths.dedup();
    paths
}

pub fn needed_paths(shell: &Shell) -> Vec<&String> {
    shell.needs.read.iter().chain(&shell.needs.write).collect()
}

/// Adds what follows from where the call runs, and from an injection hit.
pub fn add_cautions(
    request: &Request,
    prepared: &mut Prepared,
    site: &Site,
) -> Result<(), Failure> {
    let settings = &site.settings;
    let is_local = !site.capabilities.confines;
    let is_on_host = match request {
        Request::Shell(_) => is_local || prepared.leaves(),
        Request::Job(_) => is_local && !request.is_read_only(),
        Request::Python(_) => settings.python.backend == PythonBackend::Local,
        _ => false,
    };
    prepared.is_unchecked =
        is_on_host && (prepared.opaque || !matches!(request, Request::Shell(_)));
    if prepared.is_unchecked && settings.commands.ask_unreadable {
        prepared.exits.push(unreadable());
    }
    let is_listed = settings.screen.approve_tools.iter().any(|tool| {
        names_tool(tool, request.tool()) || done_by(request.tool()).contains(&tool.as_str())
    });
    // A job keeps the hosts that it started with.
    let feeds_job = matches!(request, Request::Job(_))
        && !request.is_read_only()
        && !site.ruled_hosts().is_empty();
    // A server keeps its grants too, and a hook may run what the model wrote.
    let acts_unseen =
        matches!(request, Request::Mcp(_)) || (is_local && matches!(request, Request::Hook(_)));
    let is_asked = prepared.exits.iter().any(|exit| matches!(exit.grant, Grant::Consent(_)));
    if site.is_wary
        && (is_listed || is_on_host || feeds_job || acts_unseen)
        && !is_asked
        && !prepared.leaves()
    {
        let gating = gating(request.tool(), site)?;
        prepared.exits.extend(gating.exit(Ruling(Gate::Approve, WARY), None));
    }
    Ok(())
}

pub fn unreadable() -> Exit {
    let what = "code on the host that the command policy cannot read";
    hazards::exit(what.into(), "commands.ask_unreadable is set")
}
