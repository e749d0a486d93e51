//! What a server's config opens for it, set against the disk and the user's variables.

use std::path::{Path, PathBuf};

use crate::config::references;
use crate::fs::files;
use crate::planner::View;
use crate::policy::command::Handles;
use crate::policy::env_file::names::looks_secret;
use crate::policy::environment::Variables;
use crate::policy::exit::Exit;
use crate::policy::reason::Reason;
use crate::policy::why::Why;
use crate::protocol::ExitKind;
use crate::secrets::scrub;
use crate::tools::outcome::Failure;
use crate::workspace::{Registration, Workspace};

/// Fills in `${NAME}` and `${NAME:-default}`, and has the secrets among them scrubbed from now on.
pub struct Filler {
    variables: Variables,
    /// What editors and Claude Code define, such as `workspaceFolder`.
    places: [(&'static str, PathBuf); 3],
    pub has_secret: bool,
}

impl Filler {
    pub fn new(workspace: &Workspace) -> Self {
        let project = workspace.inside(&workspace.project.path);
        let places = [
            ("workspaceFolder", project.clone()),
            ("CLAUDE_PROJECT_DIR", project),
            ("userHome", workspace.dirs.home.clone()),
        ];
        Self { variables: workspace.variables.outside(), places, has_secret: false }
    }

    pub fn fill(&mut self, text: &str) -> Result<String, Failure> {
        if Handles::are_in(text) {
            return Err(Failure::error(
                "a server gets no stored secret; pass a variable of yours as ${NAME}",
            ));
        }
        let variable = |name: &str| {
            let place = self.places.iter().find(|it| it.0 == name).map(|it| it.1.as_os_str());
            Some(place.or(self.variables.get(name))?.to_str()?.to_owned())
        };
        references::fill(text, variable, |name, value| {
            self.has_secret |= hide_if_secret(name, value)
        })
        .map_err(|unset| unset.to_string().into())
    }

    /// For the value of a variable or a header, whose own name can show that it is a secret.
    pub fn fill_named(&mut self, name: &str, text: &str) -> Result<String, Failure> {
        let value = self.fill(text)?;
        let name = if name.eq_ignore_ascii_case("authorization") { "TOKEN" } else { name };
        self.has_secret |= hide_if_secret(
            &name.replace('-', "_"),
            value.strip_prefix("Bearer ").unwrap_or(&value),
        );
        Ok(value)
    }
}

/// Has the value scrubbed if it is a secret, and tells whether it is.
fn hide_if_secret(name: &str, value: &str) -> bool {
    let is_secret = looks_secret(name) && !value.starts_with('/') && !value.is_empty();
    if is_secret {
        scrub::learn(name, value);
    }
    is_secret
}

/// The folder of `cwd`, on the host.
pub fn working_folder(written: &str, workspace: &Workspace) -> Result<PathBuf, Failure> {
    let named = workspace.project.path.join(workspace.on_host(&workspace.dirs.expand(written)));
    let folder = files::resolve(Path::new("/"), &named, |_| None).ok().filter(|it| it.is_dir());
    folder.ok_or_else(|| format!("its `cwd`, {written}, is no folder").into())
}

/// Why a server may not write a folder that its config names.
#[derive(Debug, thiserror::Error)]
enum Unwritable {
    #[error(transparent)]
    Unresolved(#[from] std::io::Error),
    #[error("it is no folder, or a link leads to it; name a real one")]
    NoRealFolder,
    #[error("this folder is not a project; `backstay project add` makes it one")]
    NoProject,
    #[error("the policy does not allow it")]
    Policy,
    #[error("{0}")]
    Barred(Why),
    #[error("{0}")]
    ProtectedAs(Reason),
    #[error("it is protected")]
    Protected,
}

/// The folders of `write`. None may be or lie in what the sandbox protects.
pub fn folders(written: &[String], view: &View) -> Result<Vec<PathBuf>, Failure> {
    let workspace = &view.workspace;
    let folder = |entry: &String| {
        let named = workspace.project.path.join(workspace.dirs.expand(entry));
        let path = files::resolve(Path::new("/"), &named, |_| None)?;
        // A command could point a link at any other folder.
        if !path.is_dir() || path.canonicalize().ok().as_ref() != Some(&path) {
            return Err(Unwritable::NoRealFolder);
        }
        if workspace.registration == Registration::Unregistered
            && path.starts_with(&workspace.project.path)
        {
            return Err(Unwritable::NoProject);
        }
        match Exit::to_write(&view.plan, &path, &workspace.dirs.home) {
            None => Ok(path),
            Some(_) if workspace.policy.is_some() => Err(Unwritable::Policy),
            Some(exit) if exit.kind == ExitKind::Write && exit.barred.is_none() => Ok(path),
            Some(exit) => Err(match (exit.barred, exit.reason) {
                (Some(why), _) => Unwritable::Barred(why),
                (None, Some(reason)) => Unwritable::ProtectedAs(reason),
                (None, None) => Unwritable::Protected,
            }),
        }
    };
    let each = written.iter();
    each.map(|entry| folder(entry).map_err(|why| format!("it cannot write {entry}: {why}").into()))
        .collect()
}
