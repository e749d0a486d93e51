//! Shapes a plan by a policy. Its paths go in first, masks and floors are laid over them as in any
//! plan, and only then is all else taken away. So an allow cannot open what a mask hides.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::fs::files;
use crate::planner::protections;
use crate::planner::survey::Survey;
use crate::policy::plan::Plan;
use crate::policy::reason::Reason;
use crate::policy::region::{Access, Backing, Region};
use crate::policy::tables::{TABLES, locate};
use crate::workspace::Workspace;
use crate::workspace::locations::OWN_FOLDER;
use crate::workspace::policy_file::Policy;

const ABSENT: &str = "the policy does not allow it";

impl Policy {
    /// Each path that is there for commands.
    pub fn places(&self, workspace: &Workspace, read_only: bool) -> BTreeMap<PathBuf, Region> {
        let system = system(workspace).into_iter().filter(|(path, real, _)| path == real);
        let allowed = self.allow.iter().map(|rule| (rule.path.clone(), "the policy allows it"));
        let all = (system.map(|(path, _, reason)| (path, reason)))
            .chain([(
                workspace.folder.clone(),
                "it is the working folder, which a policy only lets commands read",
            )])
            // One that has become a link since the policy was read is left out.
            .chain(allowed.filter(|(path, _)| path.canonicalize().is_ok_and(|real| real == *path)));
        all.map(|(path, reason)| {
            let region = match (self.rights_at(&path).write, read_only) {
                (true, false) => Region::new(Access::Write, "the policy allows it"),
                (true, true) => Region::new(Access::Read, "this mode keeps it read-only"),
                (false, _) => Region::new(Access::Read, reason),
            };
            (path, region)
        })
        .collect()
    }

    /// The last step of a plan that holds the `places`.
    pub fn close(&self, plan: &mut Plan, workspace: &Workspace) -> io::Result<()> {
        let places = self.places(workspace, false);
        let is_own = |path: &Path, region: &Region| {
            (region.access == Access::Write && region.backing != Backing::Host)
                || (region.access == Access::Read && region.backing == Backing::Empty)
                || path.starts_with(OWN_FOLDER)
        };
        let own = plan.regions().filter(|(path, region)| is_own(path, region));
        let own: Vec<_> = own.map(|(path, region)| (path.to_owned(), region.clone())).collect();
        self.tighten(plan, workspace, places.keys());

        let absent = || Region::new(Access::Read, ABSENT).backed(Backing::Empty);
        let is_shown = |path: &Path| path.ancestors().any(|above| places.contains_key(above));
        let before = plan.clone();
        for (path, region) in before.regions().filter(|(path, _)| !is_shown(path)) {
            if matches!(before.above(path).backing, Backing::Private(_))
                && region.backing == Backing::Host
            {
                // The folder through which the host's files show in the private /tmp.
                plan.set(path, absent());
            } else if region.access.is_hidden() {
                // It stays known, so that a hard link to it is found out.
                plan.set(path, region.clone().backed(Backing::Empty));
            } else {
                plan.remove(path);
            }
        }
        // The root itself stays, since the mounts that pin folders hang from it.
        for entry in fs::read_dir("/")? {
            let path = entry?.path();
            if !path.is_symlink() && !is_shown(&path) && plan.at(&path).0 != path {
                plan.set(path, absent());
            }
        }
        for (path, region) in own {
            plan.set(path, region);
        }
        for (link, real, reason) in system(workspace) {
            let is_denied = self
                .deny
                .iter()
                .any(|rule| real.starts_with(&rule.path) || rule.path.starts_with(&real));
            if plan.at(&link).1.backing == Backing::Empty
                && !plan.at(&link).1.access.is_hidden()
                && !before.at(&real).1.access.is_hidden()
                && !is_denied
            {
                plan.set(link, Region::new(Access::Read, reason).backed(Backing::Private(real)));
            }
        }
        let runs =
            self.allow.iter().filter(|rule| rule.rights.execute).map(|rule| rule.path.clone());
        let system = system(workspace).into_iter().map(|(_, real, _)| real);
        plan.executable = Some(runs.chain(system).chain([workspace.folder.clone()]).collect());
        for path in places.keys() {
            // Within a folder from which nothing runs, this takes a mount of its own.
            let (start, region) = plan.at(path);
            if region.backing == Backing::Host && plan.may_execute(path) && !plan.may_execute(start)
            {
                plan.set(path, Region::new(region.access, region.reason));
            }
        }
        plan.environment.set("TMPDIR", "/tmp");
        // Git stops at a config that it can see and cannot open, which is how Landlock hides one.
        let configs =
            [workspace.dirs.home.join(".gitconfig"), workspace.dirs.xdg_config.join("git/config")];
        if configs.iter().all(|config| plan.at(config).1.backing == Backing::Empty) {
            plan.environment.0.entry("GIT_CONFIG_GLOBAL".into()).or_insert("/dev/null".into());
        }
        if plan.at(Path::new("/etc/gitconfig")).1.backing == Backing::Empty {
            plan.environment.set("GIT_CONFIG_NOSYSTEM", "1");
        }
        Ok(())
    }

    /// Adds the denies, and lets each floor and mask outrank the allows beneath it.
    fn tighten<'a>(
        &self,
        plan: &mut Plan,
        workspace: &Workspace,
        places: impl Iterator<Item = &'a PathBuf>,
    ) {
        for rule in &self.deny {
            let access = if rule.rights.read { Access::Secret } else { Access::Floor };
            let openings = plan.within(&rule.path).filter(|(_, region)| !region.access.is_hidden());
            let openings: Vec<PathBuf> = openings.map(|(path, _)| path.to_owned()).collect();
            protections::protect(
                plan,
                &mut Survey::default(),
                &rule.path,
                Region::new(access, Reason::PolicyDenies),
            );
            plan.pin_links(rule.links.iter().cloned());
            for path in openings.iter().filter(|_| rule.rights.read) {
                if plan.at(path).0 == path && !plan.at(path).1.access.is_hidden() {
                    plan.remove(path);
                }
            }
        }
        for path in places {
            // Names are searched in the working folder, and not above an allow that lies elsewhere.
            let by_name = plan.protection_by_name(path).filter(|_| {
                !path.starts_with(&workspace.folder)
                    && self.allow.iter().any(|rule| rule.path == *path)
            });
            let floor = path
                .ancestors()
                .map(|above| plan.at(above).1)
                .find(|it| it.access == Access::Floor);
            match by_name.or(floor.map(|region| (Access::Floor, region.reason.text()))) {
                Some((access, reason))
                    if access.is_hidden() || plan.at(path).1.writes_through() =>
                {
                    plan.protect(
                        path.clone(),
                        Region::new(access, reason).found(files::identity(path)),
                    );
                }
                _ => {}
            }
        }
        plan.pin_links(self.links.iter().cloned());
        for file in &self.files {
            if plan.at(file).1.writes_through() {
                protections::protect(
                    plan,
                    &mut Survey::default(),
                    file,
                    Region::new(Access::Floor, "it is the policy in force"),
                );
            }
        }
    }
}

/// The system's runtime files that exist: each path, where it leads, and why it is needed.
fn system(workspace: &Workspace) -> Vec<(PathBuf, PathBuf, &'static str)> {
    let listed = locate(&TABLES.runtime, &workspace.dirs, &workspace.variables).into_iter();
    listed.filter_map(|(path, why)| Some((path.clone(), path.canonicalize().ok()?, why))).collect()
}
