//! Closes the home folders, and opens what a command needs in them.
//!
//! Each opening is searched for masks before any plan has it: a folder by the index, and a single file here.

mod closed;
mod dependencies;
mod leads;
mod standing;
mod toolchains;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use closed::closes_anything;
use dependencies::Reader;
pub use dependencies::package_around;
use leads::Leads;
use standing::Standing;

use crate::config::Backend;
use crate::fs::files;
use crate::policy::closure::{Closure, Mark};
use crate::policy::exit::Grant;
use crate::policy::names::Names;
use crate::policy::plan::{Access, Backing, Plan, Region};
use crate::policy::reason::Reason;
use crate::problem::Problem;
use crate::sandbox::index::{Contents, Index, Search};
use crate::sandbox::{Scope, Site, git, is_temporary};

/// A folder with more entries than this is not searched, and so does not open, unless `sandbox.read_roots` names it.
pub const MAX_ENTRIES: usize = 200_000;
/// Each mask costs every call a mount.
const MAX_MASKS: usize = 1000;
/// Other registered projects open at the start while they have fewer entries than this in all. A larger one
/// opens when a call names it.
const PROJECTS_AT_START: usize = 10_000;

pub struct Home {
    known: Option<Known>,
    leads: Leads,
    /// What earlier calls could write, and the other projects that are searched. To read these again needs no exit.
    seen: BTreeSet<PathBuf>,
    project_entries_left: usize,
}

/// What holds for as long as the site does, and the disk is as the survey saw it.
struct Known {
    site: Arc<Site>,
    global: git::Config,
    /// With nothing open.
    closure: Closure,
    standing: Standing,
}

/// What is open to one call.
#[derive(Default)]
pub struct Openings {
    paths: BTreeMap<PathBuf, Opening>,
    links: Vec<PathBuf>,
}

struct Opening {
    /// The user or an exit named it, so it shows also in a container and in the private `/tmp`.
    is_named: bool,
    /// Why all of it is masked.
    mask: Option<Reason>,
}

impl Home {
    pub fn new(site: &Site) -> Self {
        Self {
            known: None,
            leads: Leads::new(&site.dirs.data),
            seen: BTreeSet::new(),
            project_entries_left: PROJECTS_AT_START,
        }
    }

    /// With nothing open yet.
    pub fn closure(&mut self, site: &Arc<Site>, global: &git::Config) -> &Closure {
        self.known.take_if(|known| {
            !(Arc::ptr_eq(&known.site, site)
                && known.global == *global
                && known.standing.survey.holds())
        });
        let known = self.known.get_or_insert_with(|| {
            let closure =
                if closes_anything(site) { closed::closure(site) } else { Closure::default() };
            let is_wanted = closes_anything(site) && !site.settings.sandbox.is_for_python;
            let standing = if is_wanted {
                Standing::find(site, &closure, global)
            } else {
                Standing::default()
            };
            Known { site: site.clone(), global: global.clone(), closure, standing }
        });
        &known.closure
    }

    /// `was_busy` says that a call may have written in a write root since the last time.
    pub fn judge_leads(&mut self, index: &mut Index, was_busy: bool) {
        let Some(Known { site, .. }) = &self.known else { return };
        // What a command leaves with no sandbox counts in a later conversation that has one.
        let unused;
        let closure = match &self.known {
            Some(known) if closes_anything(site) => &known.closure,
            _ => {
                unused = closed::closure(site);
                &unused
            }
        };
        self.leads.update(index, &Reader { site, closure }, was_busy);
    }

    /// Whether it is a file of settings that commands see less its credentials.
    pub fn redacts(&self, path: &Path) -> bool {
        self.known
            .as_ref()
            .and_then(|known| known.standing.settings.get(path))
            .is_some_and(|file| file.is_redacted)
    }

    /// Must come before a call can write in the index's write roots.
    pub fn begin_writing(&mut self, index: &Index) -> Result<(), Problem> {
        self.leads.verdicts.begin(index.writable_roots()).map_err(|error| {
            Problem::caused("cannot keep a record in Backstay's data folder", &error)
                .fix("check that its disk has room")
        })
    }

    /// For when no command runs any more.
    pub fn end(&mut self, index: &mut Index, was_busy: bool) {
        if self.leads.verdicts.has_begun() {
            index.refresh();
            self.judge_leads(index, was_busy);
            self.leads.verdicts.end();
        }
    }

    /// Finds what opens for this call, and has the index search it.
    pub fn openings(&mut self, scope: &Scope, index: &mut Index) -> Result<Openings, Problem> {
        let mut opener = Opener { index, found: Openings::default() };
        let Some(Known { site, closure, standing, .. }) = &self.known else {
            return Ok(opener.found);
        };
        if site.policy.is_some() || site.settings.sandbox.is_for_python {
            return Ok(opener.found);
        }
        let home = &site.dirs.home;
        // A toolchain has been searched as one, and a traceback that names its `token.py` must not mask that.
        let is_standing = |path: &Path| {
            path.ancestors().any(|above| standing.opened.contains_key(above))
                || standing.settings.contains_key(path)
        };
        let is_shut = |path: &Path| match closure.top_of(path) {
            Some(_) => !(closure.holds_home(path, home) || is_standing(path)),
            None => is_temporary(path) && !home.starts_with(path),
        };
        for (path, search) in &standing.opened {
            opener.add(path, *search, MAX_ENTRIES, home);
        }
        opener.found.links.extend(standing.links.iter().cloned());
        let tops: Vec<PathBuf> = [site.project.path.clone()]
            .into_iter()
            .chain(git::repository_of(&site.project.path))
            .collect();
        for lead in self.leads.of_project(&tops) {
            if !is_standing(&lead.target) {
                opener.add(&lead.target, lead.search, MAX_ENTRIES, home);
            }
            opener.found.links.extend(lead.links.iter().cloned());
        }
        for project in site.other_projects.iter().filter(|it| closure.top_of(&it.path).is_some()) {
            let is_named = scope.named.iter().any(|path| path.starts_with(&project.path));
            let limit = if is_named { MAX_ENTRIES } else { self.project_entries_left };
            if !self.seen.contains(&project.path) {
                let read = opener.index.cover_up_to(&project.path, Search::Opened, limit);
                let spent = read.as_ref().map_or(limit, |read| read.unwrap_or(0));
                self.project_entries_left = self.project_entries_left.saturating_sub(spent);
                self.seen.extend(
                    read.is_ok()
                        .then(|| project.git_dirs.iter().chain([&project.path]).cloned())
                        .into_iter()
                        .flatten(),
                );
            }
        }
        for path in self.seen.iter().map(PathBuf::as_path).chain(site.repository_around()) {
            if closure.top_of(path).is_some() && !is_standing(path) {
                opener.add(path, Search::Opened, usize::MAX, home);
            }
        }
        for root in site.read_roots()? {
            opener.add_named(&root, usize::MAX, site, is_shut);
        }
        for path in &site.opened {
            opener.add_named(path, MAX_ENTRIES, site, is_shut);
        }
        // A line that writes `/tmp/out` means the private one, and a container has its own home.
        for path in scope.opened.iter().filter(|_| site.settings.sandbox.backend != Backend::Docker)
        {
            opener.add_named(path, MAX_ENTRIES, site, |path| {
                is_shut(path) && closure.top_of(path).is_some()
            });
        }
        for grant in &scope.grants {
            match grant {
                Grant::Open(path) | Grant::Read(path)
                    if is_shut(path) && !site.could_write(path) =>
                {
                    let is_searched = opener.add_named(path, MAX_ENTRIES, site, is_shut);
                    let masks =
                        opener.index.masks().keys().filter(|mask| mask.starts_with(path)).count();
                    if !is_searched || masks > MAX_MASKS {
                        let shown = site.dirs.show(path);
                        let why = format!(
                            "it has over {MAX_ENTRIES} entries to search for credentials, or over {MAX_MASKS} to mask"
                        );
                        return Err(Problem::failed(format!("{shown} cannot be opened: {why}"))
                            .fix("name a narrower folder"));
                    }
                }
                Grant::Write(path) if closure.top_of(path).is_some() && !site.could_write(path) => {
                    opener.found.links.extend(
                        scope
                            .named
                            .iter()
                            .filter_map(|it| files::locate(it))
                            .filter(|it| it.0.starts_with(path))
                            .flat_map(|it| it.1),
                    );
                    self.seen.insert(path.clone());
                }
                _ => {}
            }
        }
        Ok(opener.found)
    }

    /// Adds the closure to a plan that has its secrets and floors, and has yet to get its masks.
    pub fn close(&self, plan: &mut Plan, openings: Openings) {
        let Some(Known { closure, standing, .. }) = &self.known else { return };
        plan.closure = closure.clone();
        for (path, opening) in openings.paths {
            let (start, region) = plan.at(&path);
            // As `known_hosts` does, which lies in a folder with a mask's name.
            if start == path && region.access == Access::Read {
                continue;
            }
            plan.closure.open(&path);
            let region = plan.at(&path).1;
            let is_in_temporary = is_temporary(&path)
                && matches!(region.backing, Backing::Private(_))
                && !plan.at(&path).0.starts_with(&path);
            let is_plain = region.access == Access::Read && region.backing == Backing::Host;
            if opening.is_named
                && (is_plain || (is_in_temporary && closure.top_of(&path).is_none()))
            {
                plan.set(&path, Region::new(Access::Read, Reason::Opened));
            }
            if let Some(reason) = opening.mask.filter(|_| !standing.settings.contains_key(&path)) {
                let identity = files::identity(&path);
                plan.protect(path, Region::new(Access::Mask, reason).found(identity));
            }
        }
        for (path, file) in &standing.settings {
            let region = plan.at(path).1;
            if file.is_redacted && region.backing == Backing::Host {
                let reason =
                    if region.access == Access::Floor { region.reason } else { Reason::ToolConfig };
                let floor = Region { own: region.own, ..Region::new(Access::Floor, reason) };
                plan.set(path, floor.showing(file.shown.clone()).found(Some(file.identity)));
            }
            if plan.closure.top_of(path).is_some() {
                plan.closure.mark(path, Mark::Snapshot(file.shown.clone()));
            }
        }
        let links: BTreeSet<PathBuf> =
            openings.links.into_iter().chain(plan.links().iter().cloned()).collect();
        let closed_links = links.into_iter().filter(|link| plan.is_closed(link));
        plan.closure.links =
            closed_links.filter_map(|link| Some((link.clone(), link.read_link().ok()?))).collect();
    }
}

struct Opener<'a> {
    index: &'a mut Index,
    found: Openings,
}

impl Opener<'_> {
    /// `path` is free of links. False if it is too large to search.
    fn add(&mut self, path: &Path, search: Search, limit: usize, home: &Path) -> bool {
        // What a command has put a link in the place of would open something else.
        let Ok(held) =
            files::open_root().and_then(|root| files::Handle::open(root, path)?.without_link())
        else {
            return true;
        };
        let is_dir = held.metadata.is_dir();
        let mask = why_masked(
            path,
            is_dir,
            search,
            &self.index.names.clone(),
            &mut self.index.contents,
            home,
        );
        let is_searched =
            !is_dir || mask.is_some() || self.index.cover_up_to(path, search, limit).is_ok();
        if is_searched && (is_dir || held.metadata.is_file()) {
            self.found.paths.entry(path.to_owned()).or_insert(Opening { is_named: false, mask });
        }
        is_searched
    }

    fn add_named(
        &mut self,
        named: &Path,
        limit: usize,
        site: &Site,
        is_shut: impl Fn(&Path) -> bool,
    ) -> bool {
        // Anyone can put a link in a temporary folder, and a command can in a write root.
        let is_steered = |link: &PathBuf| {
            site.could_write(link) || (is_temporary(link) && !link.starts_with(&site.dirs.home))
        };
        let found = files::locate(named)
            .filter(|(real, links)| !(links.iter().any(is_steered) || site.could_write(real)));
        let Some((real, links)) = found else { return true };
        self.found.links.extend(links);
        // In a container, nothing of the host shows unless it is named.
        let is_wanted = is_shut(&real)
            || (limit == usize::MAX && site.settings.sandbox.backend == Backend::Docker);
        let is_installed =
            real.iter().any(|part| part == "node_modules") || real.join("pyvenv.cfg").is_file();
        let search = if is_installed { Search::Toolchain } else { Search::Opened };
        let is_searched = !is_wanted || self.add(&real, search, limit, &site.dirs.home);
        self.found.paths.entry(real).and_modify(|opening| opening.is_named = true);
        is_searched
    }
}

/// Why a path that is about to open must be masked whole: for its name, its folder's, or what is in it.
fn why_masked(
    path: &Path,
    is_dir: bool,
    search: Search,
    names: &Names,
    contents: &mut Contents,
    home: &Path,
) -> Option<Reason> {
    let mut parts =
        path.iter().rev().take_while(|_| search >= Search::Opened || !is_dir).enumerate();
    // A package manager's config may name the company's certificates.
    let is_public = || {
        let text =
            String::from_utf8_lossy(&files::read_small(path).unwrap_or_default()).into_owned();
        search < Search::Opened
            && text.contains("BEGIN CERTIFICATE")
            && !text.contains("PRIVATE KEY")
    };
    let by_name = parts
        .find_map(|(depth, name)| names.credential(name.as_ref(), is_dir || depth > 0))
        .filter(|_| !is_public());
    let in_git = || {
        let is_config = path.iter().any(|part| part == ".git") && path.ends_with("config");
        is_config
            && crate::policy::redact::git::hide(&files::read_small(path).unwrap_or_default())
                .is_some()
    };
    let by_content = || {
        !is_dir
            && (in_git()
                || search.scrutiny(path, home).is_some_and(|it| contents.is_credential(path, it)))
    };
    let reason =
        by_name.map(Reason::from).or_else(|| { by_content }().then_some(Reason::Content))?;
    (!names.is_unmasked(path.parent()?, path, is_dir)).then_some(reason)
}

/// The same for a closed path that an exit names, which no search has seen.
pub fn closed_credential(path: &Path, names: &Names, site: &Site) -> Option<Reason> {
    let is_dir = path.symlink_metadata().ok()?.is_dir();
    why_masked(path, is_dir, Search::Opened, names, &mut Contents::default(), &site.dirs.home)
}

/// The words of a config or a manifest that may be paths.
fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`=:,;()[]{}<>#".contains(c));
    // A URL leaves `//host/…`, and `file:///a` leaves `///a`.
    words
        .map(|word| if word.starts_with("///") { &word[2..] } else { word })
        .filter(|word| word.contains('/') && !word.starts_with("//"))
        .take(2000)
}
