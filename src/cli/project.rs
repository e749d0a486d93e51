//! `backstay project`: the folders that commands can write.

use std::path::PathBuf;

use super::app::App;
use super::print;
use crate::policy::environment::Variables;
use crate::problem::Problem;
use crate::store::Store;
use crate::workspace::current::{describe_project, real_folder};
use crate::workspace::worktree::worktree_of;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Register a folder; the current one if none is given
    Add {
        /// The project's top folder
        dir: Option<PathBuf>,
    },
    /// List the registered folders
    List,
    /// Make a folder read-only again; the current one if none is given
    Remove {
        /// A folder that `backstay project list` shows
        dir: Option<PathBuf>,
    },
}

pub fn run(app: &App, action: Action) -> Result<(), Problem> {
    let dirs = &app.dirs;
    match action {
        Action::Add { dir } => {
            let project = describe_project(
                &real_folder(&app.path(dir)?)?,
                dirs,
                &Variables(std::env::vars_os().collect()),
            )?;
            Store::open(&dirs.data)?.add_project(&project)?;
            let git_dirs: String = project
                .git_dirs
                .iter()
                .map(|dir| format!(", with its git folder {}", dirs.show(dir)))
                .collect();
            print::out(format!("registered {}{git_dirs}", dirs.show(&project.path)));
            let around = worktree_of(&project.path)
                .filter(|top| *top != project.path && !dirs.home.starts_with(top));
            if let Some(top) = around.map(|top| dirs.show(top)) {
                print::err(format!(
                    "it is a part of the repository {top}, so git must ask before each change; register {top} instead to avoid that"
                ));
            }
        }
        Action::List => {
            let projects = Store::peek(&dirs.data)?.projects()?;
            if projects.is_empty() {
                print::err(
                    "no project is registered; `backstay project add` registers the current folder",
                );
            }
            for project in projects {
                print::out(project.path.to_string_lossy());
            }
        }
        Action::Remove { dir } => {
            // The folder itself may be gone by now.
            let given = app.path(dir)?;
            let path = crate::fs::files::locate(&given).map_or(given, |(real, _)| real);
            if !Store::peek(&dirs.data)?.remove_project(&path)? {
                return Err(Problem::failed(format!(
                    "{} is not a registered project",
                    dirs.show(&path)
                ))
                .fix("`backstay project list` shows those that are"));
            }
            print::out(format!(
                "{} is no longer a project; its files and conversations are untouched",
                dirs.show(&path)
            ));
        }
    }
    Ok(())
}
