//! The secrets and floors that go by path: Backstay's own files, the tables of `assets/paths.toml`,
//! the folders on `PATH`, and whatever makes git run a program. The floors that `index` found by
//! name join them here. A path is protected whether or not it exists, so that the guard can tell
//! when it appears.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index::{Found, Index};
use super::survey::{Survey, Surveyed};
use crate::config::GitMode;
use crate::diagnostics::OrLog;
use crate::fs::files::{self, Identity};
use crate::fs::folders::is_locked;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Region};
use crate::policy::tables::{TABLES, locate};
use crate::policy::{names, redact};
use crate::workspace::{Workspace, repository};

/// A folder of secrets with more entries than this is a profile, and not a place for links to keys.
const MAX_LINKED: usize = 200;

/// A call with a grant is assessed without it, so plans of several scopes take turns.
const MAX_KNOWN: usize = 4;

/// The secrets and floors of the last plans, the newest first. Working them out costs several times as
/// much as looking at each path again.
#[derive(Default)]
pub(super) struct Protections(Vec<Known>);

struct Known {
    workspace: Arc<Workspace>,
    found: Vec<(PathBuf, Found)>,
    granted: Vec<PathBuf>,
    global: repository::Config,
    /// Every look at the disk must go through it, or a change would pass unseen.
    survey: Survey,
    before: Plan,
    after: Plan,
}

impl Protections {
    /// `granted` are the folders that the plan is about to open for writing.
    pub(super) fn add(
        &mut self,
        plan: &mut Plan,
        workspace: &Arc<Workspace>,
        index: &Index,
        global: &repository::Config,
        granted: &[PathBuf],
    ) {
        if files::locate(&workspace.dirs.config)
            .is_some_and(|(config, _)| plan.at(&config).1.writes_through())
        {
            // Only what exists can be made read-only.
            fs::create_dir_all(&workspace.dirs.config).or_warn();
        }
        self.0.retain(|known| {
            Arc::ptr_eq(&known.workspace, workspace)
                && known.global == *global
                && known.found.iter().map(|(path, it)| (path.as_path(), it)).eq(index.found())
        });
        let fits = |known: &Known| known.granted == granted && known.before.has_paths_of(plan);
        let fitting = self.0.iter().position(fits).map(|at| self.0.remove(at));
        if let Some(known) = fitting.filter(|known| known.survey.holds()) {
            plan.take_paths_of(&known.after);
            return self.0.insert(0, known);
        }
        let before = plan.clone();
        let mut survey = Survey::default();
        add_own(plan, &mut survey, workspace);
        add_secrets(plan, &mut survey, workspace, global);
        add_floors(plan, &mut survey, workspace, index, global, granted);
        let found = index.found().map(|(path, it)| (path.to_owned(), it.clone())).collect();
        let workspace = workspace.clone();
        let global = global.clone();
        let after = plan.clone();
        let granted = granted.to_vec();
        self.0.insert(0, Known { workspace, found, granted, global, survey, before, after });
        self.0.truncate(MAX_KNOWN);
    }
}

fn add_own(plan: &mut Plan, survey: &mut Survey, workspace: &Workspace) {
    let own = |access, reason| Region { own: true, ..Region::new(access, reason) };
    for config in [workspace.dirs.config.clone(), workspace.dirs.config_file()] {
        // A file that is no link is covered by its folder.
        if config == workspace.dirs.config || survey.about(&config, Path::is_symlink) {
            protect(plan, survey, &config, own(Access::Floor, "it is Backstay's config"));
        }
    }
    if let Some(binary) = survey.note(|| std::env::current_exe().ok()) {
        protect(plan, survey, &binary, own(Access::Floor, "it is Backstay's binary"));
    }
    protect(plan, survey, &workspace.dirs.data, own(Access::Secret, "it is Backstay's own state"));
}

/// Dotfile managers leave links in a folder of secrets, and the files elsewhere.
fn links_to_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().take(MAX_LINKED);
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let is_users = |target: PathBuf| target.is_file() && !target.starts_with("/usr");
    links.map(|link| link.path()).filter(|link| link.canonicalize().is_ok_and(is_users)).collect()
}

fn add_secrets(
    plan: &mut Plan,
    survey: &mut Survey,
    workspace: &Workspace,
    global: &repository::Config,
) {
    let table = |groups| locate(groups, &workspace.dirs, &workspace.variables);
    for (path, reason) in table(&TABLES.secrets) {
        if matches!(survey.locate(&path), Some((_, Surveyed::Folder(_), _))) {
            for link in survey.about(&path, links_to_files) {
                protect(plan, survey, &link, Region::new(Access::Secret, reason));
            }
        }
        protect(plan, survey, &path, Region::new(Access::Secret, reason));
    }
    for entry in workspace.settings.sandbox.mask.iter().filter(|entry| names::is_path(entry)) {
        for path in survey.about(&workspace.dirs.expand(entry), matches_of) {
            protect(plan, survey, &path, Region::new(Access::Mask, Reason::UserMask));
        }
    }
    let included =
        global.files.iter().map(|file| (file.clone(), "git's config, shown without its tokens"));
    for (path, reason) in table(&TABLES.redacted).into_iter().chain(included) {
        let is_absent = matches!(survey.locate(&path), Some((_, Surveyed::Absent, _)));
        let bytes = (!is_absent).then(|| survey.about(&path, files::read_small)).flatten();
        let config = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
        // Git's only names a key, and in lower case it does not look like one.
        let is_gits = global.files.contains(&path);
        let config = if is_gits { config.replace("signingKey", "signingkey") } else { config };
        let shown = redact::without_secret_values(&redact::without_tokens(&config));
        let region = if shown == config {
            Region::new(Access::Floor, Reason::ToolConfig)
        } else {
            Region::new(Access::Redacted, reason).showing(shown.into_bytes())
        };
        protect(plan, survey, &path, region);
    }

    for (path, reason) in table(&TABLES.synced) {
        let named = path.to_string_lossy();
        let real = survey
            .locate(named.trim_end_matches('*').as_ref())
            .filter(|(_, _, links)| !links.is_empty());
        plan.synced.extend(real.map(|(real, ..)| (real, reason)));
        plan.synced.push((path, reason));
    }
}

fn add_floors(
    plan: &mut Plan,
    survey: &mut Survey,
    workspace: &Arc<Workspace>,
    index: &Index,
    global: &repository::Config,
    granted: &[PathBuf],
) {
    let listed = locate(&TABLES.floors, &workspace.dirs, &workspace.variables).into_iter();
    let mut floors: Vec<(PathBuf, Reason)> = listed.map(|(path, why)| (path, why.into())).collect();
    // A project's own tools lie in a vendored folder or a virtualenv, and installing must go on working.
    let mut is_projects_own = |folder: &Path| {
        survey.about(&folder.with_file_name("pyvenv.cfg"), Path::exists)
            || folder.ends_with("node_modules/.bin")
            || folder == workspace.project.path
    };
    let programs =
        workspace.variables.paths("PATH").into_iter().filter(|folder| !is_projects_own(folder));
    floors.extend(programs.map(|folder| (folder, "it is on your PATH".into())));
    floors.extend(global.files.iter().map(|file| (file.clone(), Reason::GitControl)));
    let locks_git = workspace.settings.sandbox.git == GitMode::Readonly;
    for (path, found) in index.found() {
        match (found, path.parent()) {
            (Found::Floor(reason), _) => floors.push((path.to_owned(), (*reason).into())),
            (Found::Locked, _) => add_locked(plan, path, survey.about(path, files::identity)),
            (Found::Repository, Some(top))
                if plan.at(path).1.writes_through()
                    || granted.iter().any(|folder| path.starts_with(folder))
                    || plan.within(top).any(|(_, region)| region.writes_through()) =>
            {
                floors.extend(locks_git.then(|| (path.to_owned(), Reason::GitLocked)));
                // Git enters each submodule that the index names, also where our search does not look.
                let unsearched =
                    survey.about(top, repository::submodules).into_iter().filter(|sub| {
                        !index.found().any(|(known, _)| {
                            known.parent() == Some(sub) && known.ends_with(".git")
                        })
                    });
                for top in unsearched.chain([top.to_owned()]) {
                    let link = Some(top.join(".git"));
                    plan.pin_links(link.filter(|link| survey.about(link, Path::is_symlink)));
                    let global = global.clone();
                    let workspace = workspace.clone();
                    let found = survey.note(move || repository::floors(&top, &global, &workspace));
                    floors.extend(found.into_iter().map(|floor| (floor, Reason::GitControl)));
                }
            }
            // The user's next push runs its hooks.
            (Found::BareRepository, _)
                if plan.at(path).1.writes_through()
                    || granted.iter().any(|folder| path.starts_with(folder)) =>
            {
                let dir = path.to_owned();
                let global = global.clone();
                let workspace = workspace.clone();
                let found = survey
                    .note(move || repository::floors_of_git_dir(&dir, &dir, &global, &workspace));
                floors.extend(found.into_iter().map(|floor| (floor, Reason::GitControl)));
            }
            _ => {}
        }
    }
    if locks_git {
        let projects = workspace.other_projects.iter().chain([&workspace.project]);
        floors.extend(
            projects
                .flat_map(|project| &project.git_dirs)
                .map(|dir| (dir.clone(), Reason::GitLocked)),
        );
    }
    for (path, reason) in floors {
        protect(plan, survey, &path, Region::new(Access::Floor, reason));
    }
}

pub(super) fn add_locked(plan: &mut Plan, folder: &Path, identity: Option<Identity>) {
    plan.protect(
        folder.to_owned(),
        Region::new(Access::Mask, Reason::Unsearchable).found(identity),
    );
}

/// Protects what `path` leads to, and the links that lead there.
pub(super) fn protect(plan: &mut Plan, survey: &mut Survey, path: &Path, region: Region) {
    let Some((target, entry, links)) = survey.locate(path) else { return };
    plan.pin_links(links);
    match entry {
        Surveyed::Folder(identity) | Surveyed::File(identity) => {
            plan.protect(target, region.found(Some(identity)))
        }
        // A command must not free a path by closing its folder for a while.
        Surveyed::Denied => {
            if let Some(folder) = target.ancestors().find(|folder| {
                plan.at(folder).1.writes_through() && survey.about(folder, is_locked)
            }) {
                plan.protect(
                    folder.to_owned(),
                    Region::new(
                        if region.access == Access::Floor { Access::Floor } else { Access::Mask },
                        region.reason,
                    )
                    .found(survey.about(folder, files::identity)),
                );
            }
        }
        Surveyed::Absent | Surveyed::Link(_) => plan.protect(target, region.found(None)),
    }
}

/// The paths that an absolute pattern stands for. A wildcard matches within one name.
pub fn matches_of(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let glob = part
            .to_str()
            .filter(|part| part.contains(['*', '?', '[']))
            .and_then(|part| globset::Glob::new(part).ok());
        let glob = glob.map(|glob| glob.compile_matcher());
        paths = paths
            .iter()
            .flat_map(|folder| {
                let entries = glob.iter().flat_map(|glob| {
                    fs::read_dir(folder)
                        .into_iter()
                        .flatten()
                        .flatten()
                        .filter(|entry| glob.is_match(entry.file_name()))
                });
                entries.map(|entry| entry.path()).chain([folder.join(part)]).collect::<Vec<_>>()
            })
            .collect();
    }
    paths
}

/// Masks every repository's `.git` for commands alone: undo and the guard must still see it.
pub fn blank_git(plan: &mut Plan) {
    let floors = plan.regions().filter(|(_, region)| region.access == Access::Floor);
    let found =
        floors.filter_map(|(path, _)| path.ancestors().find(|above| above.ends_with(".git")));
    for git in found.map(Path::to_owned).collect::<std::collections::BTreeSet<_>>() {
        if let Some(identity) = files::identity(&git).filter(|_| !git.is_symlink()) {
            plan.protect(
                git,
                Region::new(
                    Access::Mask,
                    "git's data holds every credential that was ever committed",
                )
                .found(Some(identity)),
            );
        }
    }
}
