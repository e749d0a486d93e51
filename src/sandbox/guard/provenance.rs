//! Tells what a command authored at a floor from what is the user's or a teammate's. Content passes if
//! a floor of that name has held it, or a commit that no command made, or if it is a merge of those.
//!
//! A commit is a command's if a ref came to point to it during a call, unless one of the user's remotes
//! offers it. The store remembers that, so that a later turn cannot check out what an earlier one committed.
//! Whatever cannot be found out vouches for nothing.
//!
//! A commit that only the reflog still has passes too, as does the file that a known version's LFS
//! pointer names. A floor from a remote that a command added does not, however harmless it is.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::baseline::{Baseline, Since, in_worktree};
use super::git_helper::GitHelper;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files;
use crate::policy::effects::{Address, Port};
use crate::policy::exit::Grant;
use crate::policy::git_config;
use crate::policy::git_objects::{Objects, Tip, TipOrigin};
use crate::policy::plan::Plan;
use crate::policy::region::Access;
use crate::policy::tables::TABLES;
use crate::policy::version::Version;
use crate::problem::Problem;
use crate::sandbox::evidence::activity::{Activity, FileState, read_contents};
use crate::sandbox::evidence::tips::Tips;
use crate::store::Store;
use crate::workspace::{Workspace, repository, worktree};

/// More changed files than this in one worktree's floors are not looked up.
const MAX_FILES: usize = 5000;
const MAX_STORED: usize = 256 << 10;

/// The commits that the tips lead to. This script and the next two take the tips as their input.
const HISTORY: &str = r#"tips=$(cat); { echo "$tips"; git rev-list --ignore-missing --max-count=100000 --stdin <<<"$tips"; } | git cat-file --batch"#;
const CHANGES: &str = r#"git log --ignore-missing --stdin --full-history --max-count=2000 --no-show-signature --no-renames -m --root -z --name-only --format=/%H -- "$@""#;
const ANY_CHANGE: &str = r#"GIT_LITERAL_PATHSPECS=0 git rev-list --ignore-missing --stdin --full-history --max-count=1 -- "$@""#;
/// This script takes names such as `COMMIT:PATH`.
const OBJECTS: &str = "git cat-file --batch-check='%(objectname)' | sort -u | git cat-file --batch";

pub struct Provenance<'a> {
    baseline: &'a Baseline,
    activity: &'a Activity,
    git: &'a GitHelper<'a>,
    workspace: Arc<Workspace>,
    /// The refs after the command.
    tips: Tips,
    vouched: Vec<(PathBuf, Stamp)>,
}

impl<'a> Provenance<'a> {
    pub fn new(
        baseline: &'a Baseline,
        activity: &'a Activity,
        git: &'a GitHelper<'a>,
        workspace: Arc<Workspace>,
    ) -> Self {
        Self {
            baseline,
            activity,
            git,
            workspace,
            tips: Tips(BTreeMap::new()),
            vouched: Vec::new(),
        }
    }

    /// Stores whose the new commits are, and what the lifted floors held.
    pub fn note_changes(&mut self, plan: &Plan, since: Since) {
        self.tips = Tips::read(plan, self.git);
        let has_moved = self.tips != self.baseline.tips
            && (since == Since::Call || self.activity.has_moved_refs);
        if (has_moved || self.activity.has_fetched || !self.activity.lifted.is_empty())
            && self.store_changes(plan, has_moved).or_warn().is_none()
        {
            // The new tips would pass for the user's.
            self.tips.0.clear();
        }
    }

    fn store_changes(&self, plan: &Plan, has_moved: bool) -> Result<(), Problem> {
        let store = Store::open(&self.workspace.dirs.data)?;
        for (path, state) in self.activity.lifted.values().flat_map(|contents| contents.iter()) {
            let version =
                state.version.as_ref().filter(|it| !it.is_link && it.bytes.len() <= MAX_STORED);
            let repository = worktree::repository_of(path)
                .filter(|_| !repository::is_in_git_folder(path, &self.workspace));
            if let Some((version, repository)) = version.zip(repository) {
                store.remember_floor_version(&repository, self.name_of(path), &version.bytes)?;
            }
        }
        for (repository, before) in self.baseline.tips.0.iter().filter(|_| has_moved) {
            store.remember_tips(repository, before.ids(), TipOrigin::User as u8, None)?;
        }
        for (repository, after) in &self.tips.0 {
            let before = self.baseline.tips.0.get(repository);
            let is_new = |id: &&String| has_moved && before.is_none_or(|before| !before.has(id));
            let new: Vec<&String> = after.ids().filter(is_new).collect();
            let could_have_fetched =
                self.activity.has_fetched || (before.is_none() && !new.is_empty());
            if could_have_fetched
                && self.changes_floors(&store, repository, &after.top, &new, plan)?
            {
                self.ask_remotes(&store, repository, &after.top, plan)?;
            }
            let is_seen = self.activity.has_moved_refs || before.is_none() || !plan.is_mediated;
            let origin = if is_seen { TipOrigin::Command } else { TipOrigin::Unknown };
            store.remember_tips(repository, new, origin as u8, None)?;
        }
        Ok(())
    }

    /// Whether it is worth asking the remotes: some commit that was fetched may change a floor.
    fn changes_floors(
        &self,
        store: &Store,
        repository: &Path,
        top: &Path,
        new: &[&String],
        plan: &Plan,
    ) -> Result<bool, Problem> {
        let fetched =
            worktree::git_dir(top).and_then(|dir| files::read_small(&dir.join("FETCH_HEAD")));
        let fetched = crate::sandbox::evidence::tips::ids_in(&fetched.unwrap_or_default(), 0);
        let known = store.tips(repository)?.into_iter().map(|(_, id, _)| id);
        let known = known.chain(
            self.baseline.tips.0.get(repository).into_iter().flat_map(|it| it.ids().cloned()),
        );
        let wanted = new.iter().copied().chain(&fetched).map(|id| format!("{id}\n"));
        let input: String = wanted.chain(known.map(|id| format!("^{id}\n"))).collect();

        let names = TABLES.project_floors.iter().flat_map(|group| &group.paths);
        let by_name = names
            .map(|name| format!(":(glob)**/{name}{}", if name.ends_with('/') { "**" } else { "" }));
        let floors = plan.within(top).filter(|(path, region)| {
            region.access == Access::Floor && !repository::is_in_git_folder(path, &self.workspace)
        });
        let by_path = floors.map(|(path, _)| format!(":(literal){}", path.display()));
        let patterns: Vec<String> = by_name.chain(by_path).collect();
        let patterns: Vec<&OsStr> = patterns.iter().map(AsRef::as_ref).collect();
        Ok(self
            .git
            .read(top, ANY_CHANGE, &patterns, input.as_bytes())
            .is_some_and(|found| !found.is_empty()))
    }

    /// Stores the tips that the user's remotes offer, as far as the command could reach them.
    fn ask_remotes(
        &self,
        store: &Store,
        repository: &Path,
        top: &Path,
        plan: &Plan,
    ) -> Result<(), Problem> {
        let config = files::read_small(&repository.join("config")).unwrap_or_default();
        let has_reached_any =
            self.activity.used.iter().any(|grant| matches!(grant, Grant::Host(_)));
        let mut offered = BTreeSet::new();
        for url in git_config::remote_urls(&config) {
            let address = match git_config::local_path(&url) {
                _ if store.is_added_remote(repository, &url)? => None,
                Some(path) => (top.join(self.workspace.dirs.expand(path)).canonicalize().ok())
                    .filter(|real| {
                        !repository::could_be_made_by_command(real, plan, &self.workspace)
                    })
                    .map(PathBuf::into_os_string),
                // A loopback port that the proxy did not serve is the sandbox's own.
                None => Address::of_remote(&url, Port::Unsaid)
                    .is_none_or(|it| {
                        !it.host.is_loopback() || self.activity.used.contains(&Grant::Host(it.host))
                    })
                    .then(|| url.into())
                    .filter(|_| has_reached_any),
            };
            let listed =
                address.and_then(|address| self.git.list_remote(&address, &self.activity.used));
            offered.extend(crate::sandbox::evidence::tips::ids_in(&listed.unwrap_or_default(), 0));
        }
        store.remember_tips(
            repository,
            &offered,
            TipOrigin::Remote as u8,
            Some(TipOrigin::Unknown as u8),
        )
    }

    /// A file's path from its floor's name on, so that it is the same in a copy or another worktree.
    fn name_of<'p>(&self, path: &'p Path) -> &'p Path {
        let worktree = Some(path).filter(|path| path.is_absolute()).and_then(in_worktree);
        let inside = worktree.map_or(path, |(_, inside)| inside);
        let is_floor = |folder: &&Path| {
            folder
                .file_name()
                .is_some_and(|name| self.baseline.plan.names.floor(name.as_ref(), true).is_some())
        };
        let above = inside.ancestors().filter(is_floor).last().and_then(Path::parent);
        above.and_then(|above| inside.strip_prefix(above).ok()).unwrap_or(inside)
    }

    /// Where history may hold a file under another path: in its own floor, from which a merge follows a
    /// rename, and in the floor of that name at the worktree's top, from which an export copies.
    fn floors_of<'p>(&self, inside: &'p Path) -> [&'p Path; 2] {
        let name = self.name_of(inside);
        let depth = name.iter().count().saturating_sub(1);
        [inside, name].map(|path| path.ancestors().nth(depth).unwrap_or(path))
    }

    /// Those of the files whose content no command authored.
    pub fn vouched(&mut self, files: &[(&PathBuf, &FileState)], plan: &Plan) -> HashSet<PathBuf> {
        let is_known = |(path, state): &&(&PathBuf, &FileState)| {
            self.vouched.iter().any(|(known, stamp)| known == *path && *stamp == state.stamp)
        };
        let mut by_worktree: BTreeMap<Option<&Path>, Vec<(&Path, &Version)>> = BTreeMap::new();
        for (path, state) in files.iter().filter(|file| !is_known(file)) {
            let top = in_worktree(path).map(|(top, _)| top);
            by_worktree
                .entry(top)
                .or_default()
                .extend(state.version.as_ref().map(|it| (path.as_path(), it)));
        }
        for (top, files_there) in by_worktree {
            let passed = self.vouch_in(top, &files_there, plan).or_warn().unwrap_or_default();
            let stamps = files.iter().filter(|(path, _)| passed.contains(path.as_path()));
            self.vouched.extend(stamps.map(|(path, state)| ((*path).clone(), state.stamp)));
        }
        let stamps: HashSet<(&PathBuf, &Stamp)> =
            self.vouched.iter().map(|(path, stamp)| (path, stamp)).collect();
        let passed = files.iter().filter(|(path, state)| stamps.contains(&(*path, &state.stamp)));
        passed.map(|(path, _)| (*path).clone()).collect()
    }

    fn vouch_in<'p>(
        &self,
        top: Option<&Path>,
        files: &[(&'p Path, &Version)],
        plan: &Plan,
    ) -> Result<HashSet<&'p Path>, Problem> {
        let store = Store::open(&self.workspace.dirs.data)?;
        // A clone within the project draws on the project's history, and never the other way round.
        let repositories: BTreeSet<PathBuf> = top
            .into_iter()
            .chain([&*self.workspace.project.path])
            .filter_map(worktree::repository_of)
            .collect();
        let mut known = Vec::new();
        for (path, _) in files {
            known.push(self.held_by_floors(&store, &repositories, path, plan)?);
        }
        let is_same = |at: &usize| known[*at].contains(files[*at].1);
        let mut open: Vec<usize> = (0..files.len()).filter(|at| !is_same(at)).collect();
        if let Some(top) = top.filter(|_| (1..=MAX_FILES).contains(&open.len())) {
            let is_unknown = |tip: &Tip| tip.origin == TipOrigin::Unknown;
            if let Some(repository) = worktree::repository_of(top)
                && self.tips_of(&store, &repositories)?.iter().any(is_unknown)
            {
                self.ask_remotes(&store, &repository, top, plan)?;
            }
            let tips = self.tips_of(&store, &repositories)?;
            let inside = |at: &usize| files[*at].0.strip_prefix(top).unwrap_or(files[*at].0);
            let mut history =
                self.history(top, &tips, &open.iter().map(inside).collect::<Vec<_>>());
            for at in &open {
                known[*at].extend(history.remove(inside(at)).unwrap_or_default());
            }
            open.retain(|at| !files[*at].1.follows_from(&known[*at]));
            let floors: BTreeSet<&Path> =
                open.iter().flat_map(|at| self.floors_of(inside(at))).collect();
            let history = self.history(top, &tips, &Vec::from_iter(floors));
            for at in open {
                let path = inside(&at);
                let version = files[at].1;
                let is_kin = |other: &&PathBuf| {
                    let was_renamed = self.floors_of(other)[0] == self.floors_of(path)[0]
                        && top.join(other).symlink_metadata().is_err();
                    was_renamed || self.name_of(other) == self.name_of(path)
                };
                let mut with_kin = history
                    .iter()
                    .filter(|(other, _)| is_kin(other))
                    .map(|(_, theirs)| [&known[at][..], theirs].concat());
                if let Some(versions) = with_kin.find(|versions| version.follows_from(versions)) {
                    known[at] = versions;
                }
            }
        }
        Ok(files
            .iter()
            .zip(&known)
            .filter(|((_, version), known)| version.follows_from(known))
            .map(|((path, _), _)| *path)
            .collect())
    }

    /// What files of this name have held in floors: earlier, or still, in one that the command could not write.
    fn held_by_floors(
        &self,
        store: &Store,
        repositories: &BTreeSet<PathBuf>,
        path: &Path,
        plan: &Plan,
    ) -> Result<Vec<Version>, Problem> {
        let name = self.name_of(path);
        let mut versions = Vec::new();
        for repository in repositories {
            let stored = store.floor_versions(repository, name)?;
            versions.extend(stored.into_iter().map(|bytes| Version { bytes, is_link: false }));
        }
        // Git may have renamed it within its floor.
        let was_renamed = |other: &Path| {
            self.name_of(other).iter().next() == name.iter().next()
                && other.symlink_metadata().is_err()
        };
        let is_kin = |other: &Path| {
            (other.ends_with(name) || was_renamed(other))
                && worktree::repository_of(other).is_none_or(|it| repositories.contains(&it))
        };
        let lifted = self.activity.lifted.values().flat_map(|contents| contents.iter());
        versions.extend(
            lifted
                .filter(|(other, _)| is_kin(other))
                .filter_map(|(_, state)| state.version.clone()),
        );

        let before = &self.baseline.plan;
        let floors = before.regions().filter(|(floor, region)| {
            region.access == Access::Floor
                && name.iter().next() == floor.file_name()
                && before.above(floor).writes_through()
        });
        for other in floors.filter_map(|(floor, _)| Some(floor.parent()?.join(name))) {
            let was_read_only = before.enforced_at(&other).1.access == Access::Floor
                && !self.activity.lifted.keys().any(|floor| other.starts_with(floor));
            if was_read_only && is_kin(&other) {
                versions.extend(
                    read_contents(&other, plan).remove(&other).and_then(|state| state.version),
                );
            }
        }
        Ok(versions)
    }

    /// The tips that the store does not know yet came about outside any call, and so are the
    /// user's.
    fn tips_of(
        &self,
        store: &Store,
        repositories: &BTreeSet<PathBuf>,
    ) -> Result<Vec<Tip>, Problem> {
        let mut tips = Vec::new();
        for repository in repositories {
            let stored = store.tips(repository)?.into_iter();
            tips.extend(stored.map(|(number, id, origin)| Tip {
                id,
                number,
                origin: TipOrigin::from_number(origin),
            }));
            let current = self.tips.0.get(repository).into_iter().flat_map(|it| it.ids());
            tips.extend(current.map(|id| Tip {
                id: id.clone(),
                number: i64::MAX,
                origin: TipOrigin::User,
            }));
        }
        Ok(tips)
    }

    /// The versions of each path that trusted commits brought in.
    fn history(
        &self,
        top: &Path,
        tips: &[Tip],
        paths: &[&Path],
    ) -> BTreeMap<PathBuf, Vec<Version>> {
        let ask = |script, arguments: &[&OsStr], input: &[u8]| {
            self.git.read(top, script, arguments, input).unwrap_or_default()
        };
        let roots: BTreeSet<&str> = tips.iter().map(|tip| &*tip.id).collect();
        if roots.is_empty() || paths.is_empty() {
            return BTreeMap::new();
        }
        let roots: String = roots.into_iter().flat_map(|id| [id, "\n"]).collect();
        let mut objects = Objects::default();
        objects.take_in(&ask(HISTORY, &[], roots.as_bytes()));

        let arguments: Vec<&OsStr> = paths.iter().map(|path| path.as_os_str()).collect();
        let log = ask(CHANGES, &arguments, roots.as_bytes());
        let log = String::from_utf8_lossy(&log);
        let trusted = objects.trusted_commits(tips);
        let mut commit = "";
        let mut changes = BTreeSet::new();
        for field in log.split(['\0', '\n']).filter(|field| !field.is_empty()) {
            match field.strip_prefix('/') {
                Some(id) => commit = id,
                None if trusted.contains(commit) => changes.extend([(commit, Path::new(field))]),
                None => {}
            }
        }
        let mut names = BTreeSet::new();
        for (commit, path) in &changes {
            for id in objects.parents(commit).chain([*commit]) {
                names.extend(path.ancestors().map(|part| format!("{id}:{}\n", part.display())));
            }
        }
        objects.take_in(&ask(OBJECTS, &[], String::from_iter(names).as_bytes()));
        let mut versions: BTreeMap<PathBuf, Vec<Version>> = BTreeMap::new();
        for (commit, path) in changes {
            versions
                .entry(path.to_owned())
                .or_default()
                .extend(objects.brought_in(commit, path, tips));
        }
        versions
    }
}
