//! Sets the user's tool rules and the command policy against the paths that a call names. They can hold a
//! call although it stays in the sandbox.

use std::path::{Path, PathBuf};

use serde_json::Value;
use url::Url;

use super::gates::{by_both_names, gating};
use super::outcome::Failure;
use super::toolbox::Toolbox;
use crate::config::Gate;
use crate::planner::{Scope, View};
use crate::policy::command::Line;
use crate::policy::effects::{Effect, Effects};
use crate::policy::exit::Exit;
use crate::policy::gating::{Gating, Ruling};
use crate::policy::hazards;
use crate::policy::names::{MAX_PATH, is_too_deep};
use crate::policy::why::Why;
use crate::workspace::Workspace;

/// A line with more is asked about, where paths matter.
const MAX_PATHS: usize = 2000;

/// The exit of a call whose arguments no rule can name.
pub fn of_tool(tool: &str, workspace: &Workspace) -> Result<Option<Exit>, Failure> {
    let gating = gating(tool, workspace)?;
    Ok(gating.exit(gating.of_tool(), None))
}

/// The tools whose work this one can do, and whose limits so bind it too.
pub fn done_by(tool: &str) -> &'static [&'static str] {
    if tool == "apply_patch" { &["write_file", "edit_file"] } else { &[] }
}

/// For a line that starts in `folder`.
pub fn of_line(
    line: &Line,
    needs: &[&String],
    workspace: &Workspace,
    folder: &Path,
    toolbox: &Toolbox,
) -> Result<Vec<Exit>, Failure> {
    let gating = gating("shell", workspace)?;
    let mut ruling = gating.of_line(line);
    let mut subject = None;
    if Gating::heeds_paths(&workspace.settings) {
        let named = named_paths(line, needs);
        (ruling, subject) =
            with_mentions(ruling, &gating, &named, &*toolbox.view(Scope::default())?, folder);
    }
    let hazards = hazards::find(line, &workspace.settings.commands.ask);
    Ok(gating.exit(ruling, subject).into_iter().chain(hazards).collect())
}

/// For a server's tool. Any string among its arguments may be a path, or a `file:` URL.
pub fn of_mcp(
    tool: &str,
    arguments: &serde_json::Map<String, Value>,
    workspace: &Workspace,
    toolbox: &Toolbox,
) -> Result<Option<Exit>, Failure> {
    let gating = gating(tool, workspace)?;
    if !Gating::heeds_paths(&workspace.settings) {
        return Ok(gating.exit(gating.of_tool(), None));
    }
    let mut values = Vec::from_iter(arguments.values());
    let mut named = Vec::new();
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
    let view = toolbox.view(Scope::default())?;
    let (ruling, subject) =
        with_mentions(gating.of_tool(), &gating, &named, &view, &workspace.project.path);
    Ok(gating.exit(ruling, subject))
}

/// The strictest of `ruling` and those for the paths, with the path that made it so.
fn with_mentions(
    mut ruling: Ruling,
    gating: &Gating,
    named: &[PathBuf],
    view: &View,
    folder: &Path,
) -> (Ruling, Option<String>) {
    let mut subject = None;
    if named.len() > MAX_PATHS {
        ruling = ruling.and(Ruling(Gate::Approve, Why::Stated("it names too many paths to check")));
    }
    for path in named.iter().take(MAX_PATHS) {
        if is_too_deep(&path.to_string_lossy()) {
            ruling =
                ruling.and(Ruling(Gate::Approve, Why::Stated("it names a path too deep to check")));
            continue;
        }
        let is_anchored = path.to_string_lossy().starts_with(['~', '$']);
        let path = if is_anchored { path.clone() } else { folder.join(path) };
        let (found, real) =
            by_both_names(&path, view, |path, is_dir| gating.of_mention(path, is_dir));
        if found.0 > ruling.0 {
            (ruling, subject) = (found, Some(view.workspace.show(&real)));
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
