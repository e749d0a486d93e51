//! The files that an installer reads, and whether a command has had a hand in them.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::call::assess::machine::Machine;
use crate::fs::{ctime, files};
use crate::net::Steering;
use crate::policy::install::{self, Install, Installer};
use crate::policy::predict::Facts;
use crate::policy::region::Backing;
use crate::policy::tables;

const MAX_LISTS: usize = 100;
const MAX_SEARCHED: usize = 200_000;
/// `View::read_small` gives no more.
const MAX_TEXT: u64 = 1 << 20;
/// What a local package is built from.
const BUILD_FILES: [&str; 4] = ["pyproject.toml", "setup.py", "setup.cfg", "package.json"];
const NO_MEMBERS: [&str; 4] = ["node_modules", "target", ".git", ".venv"];

pub struct Files<'a> {
    pub machine: &'a Machine<'a>,
    pub baseline_time: Duration,
}

impl Files<'_> {
    /// `None` if an input has the installer load code, or if they are too many to tell.
    pub fn steering(&self, install: &Install, environments: &[PathBuf]) -> Option<Steering> {
        let installer = install.installer;
        let view = self.machine.view;
        let configs = installer.configs.iter();
        let mut configs =
            configs.flat_map(|it| tables::expand(it, &view.workspace.dirs, &view.plan.environment));
        let mut variables = view.plan.environment.0.keys().map(|name| name.to_string_lossy());
        if configs.any(|it| self.is_changed(&it) || installer.runs_code_unseen(&self.text(&it)))
            || variables.any(|it| installer.reads_variable(&it) && installer.runs_code_unseen(&it))
        {
            return None;
        }
        let mut steering = Steering::Nobody;
        let mut inputs: BTreeSet<PathBuf> =
            environments.iter().map(|environment| environment.join("pip.conf")).collect();
        for folder in &install.folders {
            let folder = self.machine.resolve(folder)?;
            let in_each =
                |above: &Path| install::shim_configs().any(|it| self.is_changed(&above.join(it)));
            if folder.ancestors().any(in_each) {
                return None;
            }
            inputs.extend(self.inputs(install, &folder)?);
            for manifest in self.installed(installer, &folder)? {
                steering = steering.max(self.steering_by(&manifest));
            }
        }
        for input in inputs {
            let real = self.machine.resolve(&input)?;
            let Some(found) = self.machine.metadata(&real) else {
                // A command's new dot file lies only in the home folder's layer.
                view.own_version(&real).is_none().then_some(())?;
                continue;
            };
            let name = input.file_name()?.to_string_lossy();
            let text = self.text(&input);
            let is_loader =
                |word: &str| name.contains(word) || (text.contains(word) && !name.contains("lock"));
            // A `.env` may be a virtual environment, which sets nothing.
            if found.is_dir() && installer.variable_files.has(&name) {
                continue;
            }
            let has_settings = installer.settings.has(&name) || installer.variable_files.has(&name);
            if found.is_dir()
                || installer.loads.iter().any(is_loader)
                || installer.is_taken_over_by(&name, &text)
                // We have not read all of it, or it is a pipe.
                || (has_settings && (found.len() >= MAX_TEXT || !found.is_file()))
            {
                return None;
            }
            // What we have not read could name a host.
            let is_whole =
                found.is_file() && found.len() == text.len() as u64 && found.len() < MAX_TEXT;
            if !(is_whole && install::names_no_host(&name, &text))
                || (has_settings && !text.trim().is_empty())
                || view.own_version(&real).is_some()
            {
                steering = steering.max(self.steering_by(&input));
            }
        }
        let is_cache_changed = self.caches(installer).iter().any(|cache| self.is_changed(cache));
        Some(if is_cache_changed { Steering::Command } else { steering })
    }

    fn steering_by(&self, input: &Path) -> Steering {
        if self.is_changed(input) { Steering::Command } else { Steering::Project }
    }

    /// A write below one of these gives it a new ctime, since the overlay copies the folders above the file.
    pub fn caches(&self, installer: &Installer) -> Vec<PathBuf> {
        let view = self.machine.view;
        let caches = installer.caches.iter();
        let mut found = Vec::new();
        for cache in
            caches.flat_map(|it| tables::expand(it, &view.workspace.dirs, &view.plan.environment))
        {
            let Some(start) = cache.file_name().and_then(|it| it.to_str()?.strip_suffix('*'))
            else {
                found.push(cache);
                continue;
            };
            let Some(folder) = cache.parent().and_then(|it| self.machine.resolve(it)) else {
                continue;
            };
            // A cache that the user never had lies only in the home folder's layer.
            let layer = view.own_version(&folder).and_then(|it| it.read_dir().ok());
            let in_layer = layer.into_iter().flatten().flatten().map(|entry| entry.file_name());
            let names = self.machine.names_in(&folder).into_iter().chain(in_layer);
            let names = names.filter(|name| name.to_string_lossy().starts_with(start));
            found.extend(names.map(|name| folder.join(name)));
        }
        found
    }

    /// Whether it is missing, or was made on this machine and not touched by a command since.
    /// `made` is when a call of this conversation made it.
    pub fn is_environment_as_made(&self, environment: &Path, made: Option<Duration>) -> bool {
        // The maker writes the path into a script, and an old one does not quote it.
        let Some(path) =
            environment.to_str().filter(|it| !it.contains(['"', '\'', '$', '`', '\\']))
        else {
            return false;
        };
        if self.machine.view.own_version(environment).is_some() {
            return false;
        }
        let Some(top) = self.machine.metadata(environment) else { return true };
        let since = made.unwrap_or(self.baseline_time);
        let is_old = |found: &Metadata| !ctime::is_after(found, since);
        // One that came with the project was made at another path. In the home folder's layer, a
        // change shows only to the supervisor, which looks at the programs that nobody vouches for.
        self.machine.places.holds(environment)
            && self.text(&environment.join("bin/activate")).contains(path)
            && is_old(&top)
            && self.below(environment, &[]).is_some_and(|all| {
                all.iter().all(|path| self.machine.metadata(path).as_ref().is_some_and(is_old))
            })
    }

    pub fn is_changed(&self, path: &Path) -> bool {
        let Some(real) = self.machine.resolve(path) else { return true };
        let is_new = |path: &Path| {
            self.machine.view.own_version(path).is_some()
                || self
                    .machine
                    .metadata(path)
                    .is_some_and(|found| ctime::is_after(&found, self.baseline_time))
        };
        let link = path
            .parent()
            .and_then(|folder| Some(self.machine.resolve(folder)?.join(path.file_name()?)));
        is_new(&real) || link.is_some_and(|link| is_new(&link))
    }

    /// For a masked file of the project it is the real text, which an installer gets under Landlock.
    fn text(&self, path: &Path) -> String {
        let view = self.machine.view;
        let bytes =
            self.machine.resolve(path).and_then(|real| match view.plan.at(&real).1.backing {
                Backing::Empty | Backing::Content { .. } if self.machine.places.holds(&real) => {
                    files::read_small(&real)
                }
                _ => view.read_small(&real),
            });
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    /// Every file of the project that it may read.
    fn inputs(&self, install: &Install, folder: &Path) -> Option<BTreeSet<PathBuf>> {
        let installer = install.installer;
        let machine = self.machine;
        let mut inputs = BTreeSet::new();
        let mut outermost = None;
        // What lies above the write roots is the user's config, or as good as that.
        for above in folder.ancestors() {
            let names = installer.inputs.iter().chain(installer.variable_files.iter());
            for input in names.map(|name| above.join(name)) {
                if !machine.places.holds(above) && !self.is_changed(&input) {
                    continue;
                }
                let is_manifest = !input.file_name()?.to_string_lossy().contains("lock");
                let text = if is_manifest { self.text(&input) } else { String::new() };
                if installer.spreads.iter().any(|word| text.contains(word)) {
                    outermost = Some(above);
                }
                inputs.insert(input);
            }
        }
        if let Some(top) = outermost {
            inputs.extend(self.members(installer, top, &NO_MEMBERS)?);
        }
        for package in &install.packages {
            inputs.extend(BUILD_FILES.map(|name| folder.join(package).join(name)));
        }
        let named = install.lists.iter().map(|list| machine.view.workspace.dirs.expand(list));
        let mut lists: Vec<PathBuf> = named.map(|list| folder.join(list)).collect();
        for _ in 0..MAX_LISTS {
            let Some(list) = lists.pop() else { return Some(inputs) };
            let named = list.clone();
            let list = machine.resolve(&list)?;
            match machine.is_folder(&list) {
                Some(true) => {
                    inputs.extend(BUILD_FILES.map(|name| list.join(name)));
                    continue;
                }
                // Such as /dev/stdin, which is no file to check.
                _ if machine.view.plan.at(&list).1.backing == Backing::Empty => return None,
                // A local package counts from the shell's folder, and another list from this one.
                _ => lists.extend(
                    install::included(&self.text(&list))
                        .iter()
                        .flat_map(|it| BTreeSet::from([list.with_file_name(it), folder.join(it)])),
                ),
            }
            inputs.insert(named);
        }
        None
    }

    /// The manifests of the packages that are there already.
    fn installed(&self, installer: &Installer, folder: &Path) -> Option<Vec<PathBuf>> {
        let mut manifests = Vec::new();
        for above in folder.ancestors().filter(|above| self.machine.places.holds(above)) {
            for name in installer.installed.iter() {
                let top = self.machine.resolve(&above.join(name))?;
                manifests.extend(self.members(installer, &top, &[])?);
            }
        }
        Some(manifests)
    }

    fn members(&self, installer: &Installer, top: &Path, skipped: &[&str]) -> Option<Vec<PathBuf>> {
        let mut members = self.below(top, skipped)?;
        members.retain(|path| {
            path.file_name().is_some_and(|name| installer.members.has(&name.to_string_lossy()))
        });
        Some(members)
    }

    /// Ignore files are not heeded, since a command can write them.
    fn below(&self, top: &Path, skipped: &[&str]) -> Option<Vec<PathBuf>> {
        let mut found = Vec::new();
        let mut pending = vec![top.to_owned()];
        while let Some(folder) = pending.pop() {
            let entries = self.machine.open(&folder).and_then(|held| held.entries().ok());
            for (name, kind) in entries.unwrap_or_default() {
                if kind.is_dir() && !skipped.iter().any(|it| name == *it) {
                    pending.push(folder.join(&name));
                }
                found.push(folder.join(name));
            }
            if found.len() > MAX_SEARCHED {
                return None;
            }
        }
        Some(found)
    }
}
