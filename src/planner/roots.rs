//! The folders that a call works in: the project, its git folders, the other projects that it
//! names, and `sandbox.write_roots`. They are the first layer of a plan, and what `index` must have
//! searched.

use std::path::{Path, PathBuf};

use super::index::Search;
use super::scope::Scope;
use super::{Planner, Root};
use crate::config::WriteProjects;
use crate::policy::closure::Closure;
use crate::policy::exit::Grant;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Region};
use crate::problem::Problem;
use crate::store::Project;
use crate::workspace::Registration;

impl Planner {
    pub(super) fn roots(&self, scope: &Scope) -> Result<Vec<Root>, Problem> {
        let workspace = &self.workspace;
        let settings = &self.workspace.settings.sandbox;
        let root = |reason| {
            if scope.read_only {
                Region::new(Access::Read, Reason::ReadOnlyMode)
            } else {
                Region::new(Access::Write, reason)
            }
        };
        let with_git = |project: &Project, reason| {
            let git_dirs = project
                .git_dirs
                .iter()
                .map(|dir| (dir.clone(), root("it is a project's git folder")));
            git_dirs
                .chain([(project.path.clone(), root(reason))])
                .filter(|(path, _)| is_real_folder(path))
                .collect::<Vec<_>>()
        };
        if !is_real_folder(&workspace.project.path) {
            return Err(Problem::failed(format!(
                "{} has been moved or removed",
                workspace.dirs.show(&workspace.project.path)
            ))
            .fix("put it back, or start Backstay in its new place"));
        }
        let mut roots = match workspace.registration {
            Registration::Registered => with_git(&workspace.project, "it is in the project"),
            Registration::Unregistered => vec![(
                workspace.project.path.clone(),
                Region::new(
                    Access::Read,
                    "the folder is not registered; `backstay project add` does that",
                ),
            )],
            Registration::Home => Vec::new(),
        };
        for project in &workspace.other_projects {
            let wanted = match settings.write_projects {
                WriteProjects::All => true,
                WriteProjects::Named => scope.named.iter().any(|path| {
                    path.starts_with(&project.path) && !path.starts_with(&workspace.project.path)
                }),
                WriteProjects::None => false,
            };
            if wanted
                && workspace.registration == Registration::Registered
                && !workspace.is_sibling(&project.path)
            {
                roots.extend(with_git(project, "it is in another registered project"));
            }
        }
        roots.extend(
            workspace
                .configured_roots()?
                .into_iter()
                .map(|path| (path, root("sandbox.write_roots names it"))),
        );
        roots.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(roots)
    }

    /// Brings the index up to date. The folders around the project and the other projects that are not closed
    /// are searched only at their top.
    pub(super) fn refresh(
        &mut self,
        roots: &[Root],
        scope: &Scope,
        closure: &Closure,
    ) -> Result<(), Problem> {
        if !self.recent.take_search() {
            self.index.refresh();
        }
        self.cover(roots, scope)?;
        let workspace = &self.workspace;
        let around =
            workspace.project.path.ancestors().filter(|folder| folder.components().count() > 2);
        let others = workspace.other_projects.iter().map(|project| project.path.as_path());
        for folder in around.chain(others).chain([workspace.dirs.home.as_path()]) {
            let is_project = workspace.other_projects.iter().any(|project| project.path == folder);
            let is_wanted = is_project || closure.top_of(folder).is_none();
            let is_new = is_wanted && self.index.cover(folder, Search::Top);
            if is_new && is_project {
                self.moved_masks.recall(folder, &self.index.names)?;
            }
        }
        Ok(())
    }

    /// Has the index search the folders that the call can write.
    pub(super) fn cover(&mut self, roots: &[Root], scope: &Scope) -> Result<(), Problem> {
        let workspace = &self.workspace;
        let is_git_dir = |path: &PathBuf| {
            workspace
                .other_projects
                .iter()
                .chain([&workspace.project])
                .any(|project| project.git_dirs.contains(path))
        };
        let own = roots
            .iter()
            .map(|(path, _)| (path, Search::Project))
            .filter(|(path, _)| !is_git_dir(path));
        let granted = scope.granted_folders().map(|path| {
            (path, if workspace.could_write(path) { Search::Project } else { Search::Granted })
        });
        for (root, search) in own.chain(granted) {
            if self.index.cover(root, search) {
                self.moved_masks.recall(root, &self.index.names)?;
            }
        }
        Ok(())
    }
}

impl Scope {
    pub(super) fn granted_folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.grants.iter().filter_map(|grant| match grant {
            Grant::Write(path) if is_real_folder(path) => Some(path),
            _ => None,
        })
    }
}

fn is_real_folder(path: &Path) -> bool {
    path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
}
