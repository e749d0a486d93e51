//! Gathers the facts about the disk from which a call's `Plan` follows.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::folder::Folder;
use super::holder::Holder;
use super::index::{Depth, Found, Index};
use super::ledger::{Ledger, Masked};
use super::tracked::{self, Tracked, Tracking};
use super::view::View;
use super::{OWN_FOLDER, Scope, Site, Standing, files, git, process, protections};
use crate::config::{Backend, NetworkMode, WriteProjects};
use crate::policy::exit::Grant;
use crate::policy::host::Host;
use crate::policy::names::{Names, USER_MASK};
use crate::policy::plan::{Access, Backing, Plan, Presence, Region};
use crate::policy::tables::{self, TABLES};
use crate::problem::Problem;
use crate::store::{Project, Store};

pub struct Planner {
    pub site: Arc<Site>,
    pub folder: Folder,
    pub index: Index,
    ledger: Ledger,
    tracked: Tracked,
}

/// A folder that commands work in, and how.
type Root = (PathBuf, Region);

impl Planner {
    pub fn new(site: Site, folder: Folder, store: Store) -> Result<Self, Problem> {
        Ok(Self {
            index: index_for(&site)?,
            site: Arc::new(site),
            folder,
            ledger: Ledger::new(store),
            tracked: Tracked::default(),
        })
    }

    pub fn move_to(&mut self, site: Site) -> Result<(), Problem> {
        let (old, new) = (&self.site.settings.sandbox, &site.settings.sandbox);
        if site.policy.is_some() && old.backend != new.backend {
            return Err(Problem::usage("the back end cannot change under a policy file")
                .fix("put sandbox.backend back, or start Backstay again"));
        }
        if (&old.mask, &old.unmask) != (&new.mask, &new.unmask)
            || self.site.settings.blanks_all() != site.settings.blanks_all()
        {
            self.index = index_for(&site)?;
            self.ledger.reset();
        }
        self.site = Arc::new(site);
        Ok(())
    }

    /// The system's part of a plan: no project, and so no walk.
    pub fn bare(&self, holder: Option<&Holder>) -> Result<View, Problem> {
        let site = &self.site;
        let mut plan =
            Plan::new(self.index.names.clone(), site.variables.contained(&site.settings.sandbox));
        for (path, reason) in [
            ("/proc", "commands see only their own processes"),
            ("/dev", "commands see only a few harmless devices"),
            ("/run", "it holds the host's sockets and runtime secrets"),
        ] {
            plan.set(path, Region::new(Access::Read, reason).backed(Backing::Empty));
        }
        let temporary = match site.settings.sandbox.backend {
            Backend::Docker => vec![(Path::new("/tmp"), self.folder.temporary_files())],
            Backend::Local => vec![(Path::new("/tmp"), "/tmp".into())],
            _ => holder.map(|holder| holder.temporary.clone()).unwrap_or_default(),
        };
        for (path, stand_in) in &temporary {
            let region =
                Region::new(Access::Write, "it is the conversation's private temporary folder");
            plan.set(path, region.backed(Backing::Private(stand_in.clone())));
        }
        let shell = Region::new(Access::Write, "the shell keeps its state there");
        plan.set(
            Path::new(OWN_FOLDER).join("shell"),
            shell.backed(Backing::Private(self.folder.shell())),
        );
        let host =
            Arc::new(files::open_root().map_err(|error| Problem::caused("cannot open /", &error))?);
        let holder = holder.map_or_else(|| host.clone(), |holder| holder.root.clone());
        Ok(View {
            plan,
            site: site.clone(),
            scratch: self.folder.scratch(),
            host,
            holder,
            rehearsal: None,
        })
    }

    /// `call` names a folder for what ends with the call.
    pub fn view(
        &mut self,
        scope: &Scope,
        holder: Option<&Holder>,
        call: &Path,
    ) -> Result<View, Problem> {
        let site = self.site.clone();
        let mut roots = self.roots(scope)?;
        let places = site.policy.as_ref().map(|policy| policy.places(&site, scope.read_only));
        if let Some(places) = &places {
            let is_searched = |(path, region): &Root| {
                *path == site.folder || (region.writes_through() && path.is_dir())
            };
            roots = places.clone().into_iter().filter(is_searched).collect();
        }
        self.refresh(&roots, scope)?;
        roots = places.map_or(roots, Vec::from_iter);
        let mut view = self.bare(holder)?;
        let plan = &mut view.plan;
        plan.indexed = self.index.whole_roots().map(Path::to_owned).collect();
        let paths: Vec<&Path> = roots.iter().map(|(path, _)| path.as_path()).collect();
        show_surroundings(plan, paths.iter().copied().chain([site.dirs.home.as_path()]));
        if let (Some(holder), None) = (holder, &site.policy) {
            holder
                .caches
                .add_to(plan, &paths, call)
                .map_err(|error| Problem::caused("cannot make the private caches", &error))?;
        }
        for (path, region) in &roots {
            // A root within another needs no mount, and one would stand in the way of renames.
            if path.parent().is_some()
                && !(region.writes_through() && plan.at(path).1.writes_through())
            {
                plan.set(path, region.clone());
            }
        }
        let global = git::Config::global(&site);
        protections::add(plan, &site, &self.index, &global);
        for folder in self.ledger.locked.iter().filter(|folder| super::index::is_locked(folder)) {
            protections::add_locked(plan, folder);
        }
        self.open_up(plan);
        let untracked =
            self.add_masks(&mut view, holder.filter(|_| !site.settings.blanks_all()))?;
        tracked::ignore_untracked(&mut view, &untracked, &global);
        match &site.policy {
            Some(policy) => policy
                .close(&mut view.plan, &site)
                .map_err(|error| Problem::caused("cannot list /", &error))?,
            None => add_grants(&mut view.plan, &site, &scope.grants)?,
        }
        Ok(view)
    }

    fn roots(&self, scope: &Scope) -> Result<Vec<Root>, Problem> {
        let (site, settings) = (&self.site, &self.site.settings.sandbox);
        let root = |reason| {
            if scope.read_only {
                Region::new(Access::Read, "this mode keeps it read-only")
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
        if !is_real_folder(&site.project.path) {
            return Err(Problem::failed(format!(
                "{} has been moved or removed",
                site.dirs.show(&site.project.path)
            ))
            .fix("put it back, or start Backstay in its new place"));
        }
        let mut roots = match site.standing {
            Standing::Registered => with_git(&site.project, "it is in the project"),
            Standing::Unregistered => vec![(
                site.project.path.clone(),
                Region::new(
                    Access::Read,
                    "the folder is not registered; `backstay project add` does that",
                ),
            )],
            Standing::Home => Vec::new(),
        };
        for project in &site.other_projects {
            let wanted = match settings.write_projects {
                WriteProjects::All => true,
                WriteProjects::Named => scope.named.iter().any(|path| {
                    path.starts_with(&project.path) && !path.starts_with(&site.project.path)
                }),
                WriteProjects::None => false,
            };
            if wanted && site.standing == Standing::Registered {
                roots.extend(with_git(project, "it is in another registered project"));
            }
        }
        roots.extend(
            site.configured_roots()?
                .into_iter()
                .map(|path| (path, root("sandbox.write_roots names it"))),
        );
        roots.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(roots)
    }

    /// Brings the index up to date. Folders around the project and other projects are searched only at their top.
    fn refresh(&mut self, roots: &[Root], scope: &Scope) -> Result<(), Problem> {
        self.index.refresh();
        let site = &self.site;
        let is_git_dir = |path: &PathBuf| {
            site.other_projects
                .iter()
                .chain([&site.project])
                .any(|project| project.git_dirs.contains(path))
        };
        let granted = scope.grants.iter().filter_map(|grant| match grant {
            Grant::Write(path) if is_real_folder(path) => Some(path),
            _ => None,
        });
        for root in
            roots.iter().map(|(path, _)| path).filter(|path| !is_git_dir(path)).chain(granted)
        {
            if self.index.cover(root, Depth::Whole) {
                self.ledger.recall(root, &self.index.names)?;
            }
        }
        let around = site.project.path.ancestors().filter(|folder| folder.components().count() > 2);
        let others = site.other_projects.iter().map(|project| project.path.as_path());
        for folder in around.chain(others).chain([site.dirs.home.as_path()]) {
            if self.index.cover(folder, Depth::Top)
                && site.other_projects.iter().any(|project| project.path == folder)
            {
                self.ledger.recall(folder, &self.index.names)?;
            }
        }
        Ok(())
    }

    /// Adds what shows through hidden folders, and the variables that go with it.
    fn open_up(&self, plan: &mut Plan) {
        let site = &self.site;
        for (path, reason) in tables::locate(&TABLES.openings, &site.dirs, &site.variables) {
            let Some(at) = path
                .parent()
                .and_then(files::locate)
                .zip(path.file_name())
                .map(|((folder, _), name)| folder.join(name))
            else {
                continue;
            };
            let Ok(real) = path.canonicalize() else { continue };
            // A link there must not bring a masked file into view.
            let is_same_file = real == at || (real.file_name() == at.file_name() && real.is_file());
            if plan.at(&at).1.backing == Backing::Empty
                && (is_same_file || plan.at(&real).1.backing == Backing::Host)
            {
                let backing = if real == at { Backing::Host } else { Backing::Private(real) };
                plan.set(at, Region::new(Access::Read, reason).backed(backing));
            }
        }
        let scratch = self.folder.scratch();
        plan.set(
            &scratch,
            Region::new(Access::Write, "it is the conversation's scratch folder")
                .backed(Backing::Private(scratch.clone())),
        );
        if site.settings.sandbox.backend == Backend::Landlock {
            let own_tmp = self.folder.temporary_files();
            plan.set(
                &own_tmp,
                Region::new(Access::Write, "it is the conversation's $TMPDIR")
                    .backed(Backing::Private(own_tmp.clone())),
            );
        }
        let environment = &mut plan.environment;
        environment.set("SCRATCH", scratch);
        environment.set("BACKSTAY_CONTAINED", "1");
        for name in ["TMPDIR", "TMP", "TEMP"] {
            if environment.get(name).is_some() {
                environment.set(name, "/tmp");
            }
        }
        // Its cache lies on another mount than the project, where hard links cannot reach.
        environment.0.entry("UV_LINK_MODE".into()).or_insert_with(|| "copy".into());
    }

    /// Adds the masks that go by name, and returns those that git does not track.
    fn add_masks(
        &mut self,
        view: &mut View,
        holder: Option<&Holder>,
    ) -> Result<Vec<PathBuf>, Problem> {
        let mut masks = self.ledger.current();
        for (origin, found) in self.index.found() {
            let Found::Mask { root, reason } = found else { continue };
            let Some((path, _)) = files::locate(origin)
                .filter(|(path, _)| path == origin || may_mask_target(path, &view.plan))
            else {
                continue;
            };
            if let Some(identity) = files::identity(&path) {
                masks.insert(
                    path,
                    Masked { root: root.clone(), origin: origin.to_owned(), identity, reason },
                );
            }
        }
        let region = |masked: &Masked| Region {
            presence: Presence::Followed(masked.identity),
            ..Region::new(Access::Mask, masked.reason)
        };
        masks.retain(|path, masked| {
            let region = view.plan.at(path).1;
            // The user's `.npmrc` has a mask's name, but was read and holds no token.
            let is_clean = region.reason == protections::TOOL_CONFIG && masked.reason != USER_MASK;
            !is_clean && !matches!(region.access, Access::Secret | Access::Redacted | Access::Mask)
        });
        if let Some(holder) = holder {
            let capture = |arguments, input: &[u8]| {
                let mut plan = view.plan.clone();
                masks.iter().for_each(|(path, masked)| plan.protect(path.clone(), region(masked)));
                process::capture(plan, &self.site, holder, &self.folder, arguments, input)
                    .ok()
                    .flatten()
                    .map(|(output, _)| output)
            };
            self.tracked.review(masks.keys(), &capture);
        }
        let tracking = |path: &Path| self.tracked.files.get(path).filter(|_| holder.is_some());
        view.plan.exempt = masks
            .extract_if(.., |path, _| matches!(tracking(path), Some(Tracking::Held)))
            .map(|(path, _)| path)
            .collect();
        let mut untracked = Vec::new();
        for (path, masked) in &masks {
            let backing = match tracking(path) {
                Some(Tracking::Differs(backing)) => backing.clone(),
                _ => Backing::Empty,
            };
            untracked.extend((backing == Backing::Empty).then(|| path.clone()));
            view.plan.protect(path.clone(), region(masked).backed(backing));
        }
        // Where nothing is writable, nothing can be moved.
        let held = self.ledger.current();
        let movable: BTreeMap<_, _> = masks
            .into_iter()
            .filter(|(path, masked)| {
                held.contains_key(path) || view.plan.indexed.contains(&masked.root)
            })
            .collect();
        // A rehearsal moves no real file, and leaves no record.
        if holder.is_none_or(|holder| holder.rehearsal.is_none()) {
            self.ledger.keep(movable)?;
        }
        Ok(untracked)
    }
}

fn index_for(site: &Site) -> Result<Index, Problem> {
    let names = Names::new(&site.settings.sandbox, &site.dirs).map_err(|error| {
        Problem::usage(format!("sandbox.mask or sandbox.unmask holds a bad glob: {error}"))
            .fix("correct it in the config")
    })?;
    Ok(Index::new(Arc::new(if site.settings.blanks_all() {
        names.without_samples()
    } else {
        names
    })))
}

fn is_real_folder(path: &Path) -> bool {
    path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
}

/// A link called `cert.pem` may lead to the system's certificates, and one called `.ssh` to anywhere.
fn may_mask_target(target: &Path, plan: &Plan) -> bool {
    let is_system =
        ["/usr", "/etc/ssl", "/etc/pki", "/nix/store"].iter().any(|top| target.starts_with(top));
    !is_system
        && plan.at(target).1.backing == Backing::Host
        && !plan.within(target).any(|(_, region)| !region.access.is_protected())
}

/// A project or home under `/tmp` would vanish behind the private one, so its top folder shows through.
fn show_surroundings<'a>(plan: &mut Plan, places: impl Iterator<Item = &'a Path>) {
    for place in places {
        let (start, region) = plan.at(place);
        if let (Backing::Private(_), Some(top)) =
            (&region.backing, place.ancestors().find(|folder| folder.parent() == Some(start)))
            && top.is_dir()
        {
            plan.set(top, Region::new(Access::Read, "it lies outside every write root"));
        }
    }
}

fn add_grants(plan: &mut Plan, site: &Site, grants: &[Grant]) -> Result<(), Problem> {
    const GRANTED: &str = "it is granted for this call";
    if site.settings.network.mode == NetworkMode::Proxy {
        plan.hosts =
            site.settings.network.allow.iter().filter_map(|host| Host::parse(host, 443)).collect();
    }
    let expect = |path: &Path, what: &str, test: fn(&std::fs::FileType) -> bool| {
        let found = path.symlink_metadata().and_then(|metadata| {
            if test(&metadata.file_type()) {
                Ok(())
            } else {
                Err(io::Error::other(format!("it is not a {what}")))
            }
        });
        found.map_err(|error| Problem::caused(format!("cannot open {}", path.display()), &error))
    };
    for grant in grants {
        match grant {
            // Lifting a floor needs no mount, so the file can be replaced by a rename.
            Grant::Write(path) if plan.above(path).writes_through() => {
                plan.remove(path);
                if !plan.at(path).1.writes_through() {
                    plan.set(path, Region::new(Access::Write, GRANTED));
                }
            }
            Grant::Write(path) => plan.set(path, Region::new(Access::Write, GRANTED)),
            Grant::Read(path) if plan.at(path).1.access == Access::Mask => {
                plan.set(path, Region::new(Access::Floor, GRANTED))
            }
            Grant::Host(host) => plan.hosts.push(host.clone()),
            Grant::Socket(path) => {
                expect(path, "socket", FileTypeExt::is_socket)?;
                plan.set(path, Region::new(Access::Read, GRANTED));
                plan.sockets.push(path.clone());
            }
            Grant::Device(path) => {
                expect(path, "device", |kind| {
                    kind.is_char_device() || kind.is_block_device() || kind.is_dir()
                })?;
                plan.devices.push(path.clone());
            }
            Grant::Read(_)
            | Grant::Loss(_)
            | Grant::Upload(_)
            | Grant::Login(_)
            | Grant::Consent(_)
            | Grant::Secret(_)
            | Grant::Outside => {}
        }
    }
    plan.hosts.sort();
    plan.hosts.dedup();
    Ok(())
}
