//! What one call can read, write and reach. The sandbox, the file tools, `sandbox explain` and the
//! approval dialog all read this one value.
//!
//! A plan is a map from paths to regions, and the deepest region above a path decides:
//!
//! ```text
//! /                    Read     the default
//! ~/app                Write    a write root
//! ~/app/.env           Mask     commands do not get its content
//! ~/app/.git/hooks     Floor    read-only, since hooks run later
//! ```
//!
//! `planner` builds it from the disk. Start with `Plan::at`.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::closure::Closure;
use super::environment::Variables;
use super::kept_worktree::KeptWorktree;
use super::names::Names;
use super::path_map::PathMap;
use super::reason::Reason;
use super::region::{Access, Backing, Presence, Region};
use crate::fs::files::Identity;
use crate::protocol::Host;

#[derive(Clone)]
pub struct Plan {
    /// Paths are absolute and free of links. The deepest region above a path decides.
    regions: PathMap<Region>,
    /// The files of the masked regions, gathered when they are first asked about.
    masked_files: OnceLock<Arc<HashSet<Identity>>>,
    /// Links on the way to a floor or secret. Replacing one would free the path.
    links: BTreeSet<PathBuf>,
    pub closure: Closure,
    pub names: Arc<Names>,
    /// The folders in which names make masks and floors.
    pub indexed: Vec<PathBuf>,
    /// The top of each worktree whose repository commands can write.
    pub repositories: Vec<PathBuf>,
    pub kept_worktrees: Vec<KeptWorktree>,
    /// What the call has been allowed to do that opens nothing, in the words of its exit.
    pub consents: Vec<String>,
    /// Files and folders with a mask's name that hide nothing: git holds their content, or a command wrote it.
    pub exempt: BTreeSet<PathBuf>,
    /// Tracked masks, which git is let to think that it has replaced.
    pub spared: BTreeSet<PathBuf>,
    /// The key files that the command tells ssh to use, which are lent along with the usual ones.
    pub named_ssh_keys: Vec<PathBuf>,
    /// Each mask that was copied from another, and its original. A copy opens along with its
    /// original.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Whether Backstay hears of a change to a floor as it is tried, and so can let git's through.
    pub is_mediated: bool,
    /// Whether a launch may put private layers over the home folder and a read-only project.
    pub takes_layers: bool,
    /// Folders that a service copies to other machines, with the reason.
    pub synced: Vec<(PathBuf, &'static str)>,
    /// Granted folders that may themselves be removed or renamed.
    pub removable: Vec<PathBuf>,
    pub hosts: Vec<Host>,
    pub sockets: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    pub environment: Variables,
    /// Set under a policy file: the only places of the host from which programs run.
    pub executable: Option<Vec<PathBuf>>,
    /// The write roots are copy-on-write layers.
    pub is_overlaid: bool,
    /// Those layers are thrown away, and nothing opens.
    pub is_rehearsal: bool,
}

static READ_ONLY: Region = Region {
    access: Access::Read,
    backing: Backing::Host,
    reason: Reason::Stated("it lies outside every write root"),
    presence: Presence::Made,
    own: false,
};

impl Plan {
    /// Everything readable, nothing writable, nothing to reach.
    pub fn new(names: Arc<Names>, environment: Variables) -> Self {
        Self {
            regions: PathMap::new(),
            masked_files: OnceLock::new(),
            links: BTreeSet::new(),
            closure: Closure::default(),
            names,
            indexed: Vec::new(),
            repositories: Vec::new(),
            exempt: BTreeSet::new(),
            spared: BTreeSet::new(),
            kept_worktrees: Vec::new(),
            consents: Vec::new(),
            named_ssh_keys: Vec::new(),
            copies: Vec::new(),
            is_mediated: false,
            takes_layers: true,
            synced: Vec::new(),
            removable: Vec::new(),
            hosts: Vec::new(),
            sockets: Vec::new(),
            devices: Vec::new(),
            is_overlaid: false,
            is_rehearsal: false,
            environment,
            executable: None,
        }
    }

    /// Sets a region whatever lies above it. Only for paths that our own code chose.
    pub fn set(&mut self, path: impl Into<PathBuf>, region: Region) {
        self.regions_mut().insert(path.into(), region);
    }

    pub fn remove(&mut self, path: &Path) {
        self.regions_mut().remove(path);
    }

    fn regions_mut(&mut self) -> &mut PathMap<Region> {
        self.masked_files.take();
        &mut self.regions
    }

    /// Adds a floor or a mask. It only ever tightens, so its path may come from untrusted files.
    pub fn protect(&mut self, path: PathBuf, region: Region) {
        let (start, above) = self.at(&path);
        let tightens = match region.access {
            Access::Secret if above.access == Access::Mask => true,
            _ if above.backing == Backing::Empty => false,
            // A floor shows the host's file, so it cannot lie where something else is shown.
            Access::Floor => {
                above.backing == Backing::Host
                    && !above.own
                    && !(start == path && above.access == Access::Floor)
            }
            Access::Mask => above.access != Access::Redacted,
            _ => true,
        };
        if !(tightens || region.own) || path.parent().is_none() {
            return;
        }
        if region.access.is_hidden() {
            // Secrets below a mask stay, for the call in which a grant lifts the mask.
            let stays =
                |kept: &Region| region.access == Access::Mask && kept.access == Access::Secret;
            let covered = self.within(&path).filter(|(_, kept)| !stays(kept));
            for below in covered.map(|(below, _)| below.to_owned()).collect::<Vec<_>>() {
                self.remove(&below);
            }
        }
        self.set(path, region);
    }

    /// Whether the two say the same of every path.
    pub fn has_paths_of(&self, other: &Self) -> bool {
        self.regions == other.regions && self.links == other.links && self.synced == other.synced
    }

    pub fn take_paths_of(&mut self, other: &Self) {
        *self.regions_mut() = other.regions.clone();
        self.links = other.links.clone();
        self.synced = other.synced.clone();
    }

    pub fn pin_links(&mut self, links: impl IntoIterator<Item = PathBuf>) {
        self.links.extend(links);
    }

    pub fn links(&self) -> &BTreeSet<PathBuf> {
        &self.links
    }

    /// The region that decides for `path`, and where it starts.
    pub fn at<'a>(&'a self, path: &Path) -> (&'a Path, &'a Region) {
        self.find(path, |_| true)
    }

    /// Like `at`, but as the kernel enforces it: a floor or mask that does not exist stops nothing.
    pub fn enforced_at<'a>(&'a self, path: &Path) -> (&'a Path, &'a Region) {
        self.find(path, |region| region.presence != Presence::Absent)
    }

    /// The enforced region around the folder that holds `path`.
    pub fn above(&self, path: &Path) -> &Region {
        path.parent().map_or(&READ_ONLY, |parent| self.enforced_at(parent).1)
    }

    pub(super) fn find<'a>(
        &'a self,
        path: &Path,
        counts: impl Fn(&Region) -> bool,
    ) -> (&'a Path, &'a Region) {
        self.regions.deepest(path, counts).unwrap_or((Path::new("/"), &READ_ONLY))
    }

    /// Every region, each after those above it.
    pub fn regions(&self) -> impl Iterator<Item = (&Path, &Region)> {
        self.regions.iter()
    }

    /// The regions at and below `path`.
    pub fn within<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = (&'a Path, &'a Region)> {
        self.regions.within(path)
    }

    pub fn may_execute(&self, path: &Path) -> bool {
        self.executable.as_ref().is_none_or(|all| all.iter().any(|start| path.starts_with(start)))
    }

    pub fn write_roots(&self) -> impl Iterator<Item = &Path> {
        self.regions().filter(|(_, region)| region.writes_through()).map(|(path, _)| path)
    }

    /// The folders and links that must keep their names, or a protected path would come free.
    pub fn pins(&self) -> BTreeSet<&Path> {
        let fixed =
            self.regions().filter(|(_, region)| matches!(region.presence, Presence::Fixed(_)));
        let parents = fixed.filter_map(|(path, _)| path.parent());
        parents
            .chain(self.links.iter().map(PathBuf::as_path))
            .flat_map(Path::ancestors)
            .filter(|path| {
                self.above(path).writes_real_files() && self.enforced_at(path).0 != *path
            })
            .collect()
    }

    /// The outermost floor around `path`, if it lies in a write root and can be lifted for git.
    pub fn liftable(&self, path: &Path) -> Option<&Path> {
        let (start, region) = self.enforced_at(path);
        let is_liftable = self.is_mediated
            && region.access == Access::Floor
            && !region.own
            && matches!(region.presence, Presence::Fixed(_))
            && matches!(region.reason, Reason::GitControl | Reason::ToolConfig | Reason::Stated(_));
        match is_liftable {
            true if self.above(start).writes_through() => Some(start),
            true => self.liftable(start.parent()?),
            false => None,
        }
    }

    /// Whether this is a repository's config, of which Backstay installs new versions for git.
    pub fn is_git_config(&self, path: &Path) -> bool {
        super::git_config::has_config_name(path)
            && self.liftable(path) == Some(path)
            && self.at(path).1.reason == Reason::GitControl
    }

    /// Whether this very file is masked under some name.
    pub fn hides(&self, identity: Identity) -> bool {
        let gather = || {
            let masks = (self.regions().map(|(_, region)| region))
                .filter(|region| region.access.is_hidden() || region.access == Access::Redacted);
            Arc::new(masks.filter_map(|region| region.presence.identity()).collect())
        };
        self.masked_files.get_or_init(gather).contains(&identity)
    }

    /// Whether undo must not copy this file of `root`. Its name counts too, since it may be newer than the plan.
    pub fn keeps_from_snapshots(
        &self,
        root: &Path,
        path: &Path,
        is_dir: bool,
        identity: Identity,
    ) -> bool {
        let region = self.at(path).1;
        let root = if root == path { root.parent().unwrap_or(root) } else { root };
        let is_hidden = region.access.is_hidden() && region.reason != Reason::Unsearchable;
        is_hidden
            || region.own
            || region.access == Access::Redacted
            || (!is_dir && self.hides(identity))
            || (self.names.mask(root, path, is_dir).is_some() && !self.is_exempt(path))
    }

    fn is_exempt(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.exempt.contains(above))
    }

    /// What its name alone says of a path outside every write root, where nothing is indexed.
    pub fn protection_by_name(&self, path: &Path) -> Option<(Access, &'static str)> {
        let names: Vec<&Path> = path.iter().map(Path::new).collect();
        let ours = names.iter().enumerate().take_while(|(_, name)| !self.names.is_vendored(name));
        ours.into_iter().find_map(|(depth, name)| {
            let below = names.get(depth + 1);
            let is_control = below.is_some_and(|below| {
                ["config", "hooks", "modules", "worktrees"].map(Path::new).contains(below)
            });
            // A bare repository as a whole is an ordinary write, since a push needs it.
            let is_bare = name.extension().is_some_and(|ending| ending == "git");
            let is_git =
                if *name == ".git" { is_control || below.is_none() } else { is_bare && is_control };
            let floor = is_git.then_some(Reason::GitControl.text());
            let floor = floor.or_else(|| self.names.floor(name, true));
            let mask = || {
                self.names.credential(name, below.is_some()).map(|reason| (Access::Mask, reason))
            };
            floor.map(|reason| (Access::Floor, reason)).or_else(mask)
        })
    }

    /// Why `path` would be a floor if it existed.
    pub fn floor_by_name(&self, path: &Path) -> Option<&'static str> {
        let root = self.indexed.iter().find(|root| path.starts_with(root))?;
        let names: Vec<&Path> = path.strip_prefix(root).ok()?.iter().map(Path::new).collect();
        let ours = names.iter().enumerate().take_while(|(_, name)| !self.names.is_vendored(name));
        ours.into_iter().find_map(|(depth, name)| self.names.floor(name, depth + 1 < names.len()))
    }

    /// Why commands do not get the host's file at `path`, if it lies in a closed folder and nothing opens it.
    /// A region that is there to be read or written opens its path, as a write root does.
    pub fn closed(&self, path: &Path) -> Option<&'static str> {
        let (top, reason) = self.closure.top_of(path)?;
        let (start, region) = self.find(path, |region| !region.access.is_protected());
        let is_opened = start.starts_with(top) && (start != top || region.access == Access::Write);
        (!is_opened).then_some(reason)
    }

    pub fn is_closed(&self, path: &Path) -> bool {
        self.closed(path).is_some()
    }

    /// Whether the folder that holds `path` is closed, so that commands find none of the host's around it.
    pub fn is_in_closed(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| self.is_closed(folder))
    }

    /// Whether `path` is open, or something below it is.
    pub fn leads_to_open(&self, path: &Path) -> bool {
        let mut below = self
            .closure
            .marks()
            .map(|(marked, _)| marked)
            .chain(self.within(path).map(|(start, _)| start));
        !self.is_closed(path)
            || below.any(|below| below.starts_with(path) && !self.is_closed(below))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::config::Dirs;
    use crate::config::SandboxSettings;

    const FILE: Option<Identity> = Some(Identity { device: 1, inode: 1, born: 0 });

    /// A project at `/h/app` with an env file, an editor's folder and a git config.
    pub fn sample() -> Plan {
        let names = Names::new(&SandboxSettings::default(), &Dirs::under(Path::new("/h"))).unwrap();
        let mut plan = Plan::new(Arc::new(names), Variables::default());
        plan.indexed.push("/h/app".into());
        plan.set("/h/app", Region::new(Access::Write, "project"));
        plan.protect("/h/.ssh".into(), Region::new(Access::Secret, "keys").found(FILE));
        plan.protect("/h/.bashrc".into(), Region::new(Access::Floor, "rc").found(FILE));
        plan.protect(
            "/h/.config/backstay".into(),
            Region { own: true, ..Region::new(Access::Floor, "ours") },
        );
        plan.protect("/h/app/.env".into(), Region::new(Access::Mask, "env").found(FILE));
        plan.protect("/h/app/a/b/.vscode".into(), Region::new(Access::Floor, "editor").found(FILE));
        plan.protect("/h/app/.git/config".into(), Region::new(Access::Floor, "git").found(FILE));
        plan
    }

    #[test]
    fn a_floor_named_by_an_untrusted_file_opens_no_mask() {
        let mut plan = sample();
        for path in ["/h/.ssh/id_rsa", "/h/.ssh", "/h/app/.env"] {
            plan.protect(path.into(), Region::new(Access::Floor, "included").found(FILE));
            assert!(plan.at(Path::new(path)).1.access.is_hidden(), "{path}");
        }
    }

    #[test]
    fn folders_between_a_root_and_its_floors_are_pinned() {
        let plan = sample();
        let pins: Vec<_> = plan.pins().into_iter().collect();
        assert_eq!(pins, ["/h/app/.git", "/h/app/a", "/h/app/a/b"].map(Path::new));
    }
}
