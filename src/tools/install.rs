//! Whether a lone install runs and reads only what the user left there, and which mirrors are theirs.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::facts::Machine;
use super::programs::Finder;
use crate::fs::files;
use crate::policy::effects::Run;
use crate::policy::host::Host;
use crate::policy::install::{self, Install, Installer};
use crate::policy::plan::Backing;
use crate::policy::predict::Facts;
use crate::policy::tables;
use crate::sandbox::{View, registries};

/// The kernel stamps files by a clock that lags by up to one tick.
const TICK: Duration = Duration::from_millis(11);
const MAX_LISTS: usize = 100;
const MAX_SEARCHED: usize = 200_000;
/// What a local Python package is built from.
const BUILD_FILES: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];

/// How things stood before the conversation first changed any. It is kept for a resume.
///
/// No command can set a file's ctime, so that tells a change whatever made it. The user's own
/// edits since then count too, which only costs a review.
pub struct Outset {
    time: Duration,
    /// The inputs that were there, since to remove a config is to change it.
    inputs: Vec<PathBuf>,
}

impl Outset {
    pub fn recall_or_note(view: &View) -> Option<Self> {
        // Not in the conversation's own folder, which expires sooner than the conversation.
        let folder = view.site.dirs.data.join("outsets");
        let file = folder.join(view.scratch.parent()?.file_name()?);
        if file.symlink_metadata().is_err() {
            let names = install::installers().iter().flat_map(|installer| installer.inputs.iter());
            let inputs = names
                .flat_map(|name| view.site.folder.ancestors().map(move |above| above.join(name)));
            let mut note =
                SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos().to_string().into_bytes();
            for input in inputs.filter(|path| path.symlink_metadata().is_ok()) {
                note.extend([b"\0", input.as_os_str().as_bytes()].concat());
            }
            fs::create_dir_all(folder).and_then(|()| fs::write(&file, note)).ok()?;
            std::thread::sleep(TICK);
        }
        let note = files::read_small(&file)?;
        let mut fields = note.split(|byte| *byte == 0);
        let time = Duration::from_nanos(str::from_utf8(fields.next()?).ok()?.parse().ok()?);
        Some(Self {
            time,
            inputs: fields.map(|path| std::ffi::OsStr::from_bytes(path).into()).collect(),
        })
    }

    fn precedes(&self, file: &Metadata) -> bool {
        let (seconds, nanos) = (file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        // Some file systems keep whole seconds.
        Duration::new(seconds, if nanos == 0 { 999_999_999 } else { nanos }) > self.time
    }
}

pub struct Check<'a> {
    pub machine: &'a Machine<'a>,
    pub finder: &'a Finder<'a>,
    pub outset: &'a Outset,
}

impl Check<'_> {
    /// The user's mirrors, if the conversation has had no hand in the install.
    pub fn mirrors(&self, install: &Install, program: &Run) -> Option<Vec<Host>> {
        let (installer, machine) = (install.installer, self.machine);
        let helpers: Vec<Run> =
            installer.helpers.iter().map(|name| Run { name: name.into(), path: None }).collect();
        let is_local = |package: &String| {
            machine.resolve(package.as_ref()).and_then(|path| machine.is_folder(&path))
        };
        let is_folder_package = |package: &String| {
            is_local(package).is_some() && self.is_changed(&Path::new(package).join("package.json"))
        };
        let is_shaped =
            machine.shell.changed().any(|name| installer.reads_variable(&name.to_string_lossy()))
                || self.finder.find(program).path.is_none()
                || helpers.iter().chain([program]).any(|run| self.is_untrusted(run))
                || install.packages.iter().any(is_folder_package)
                || self.inputs(install)?.iter().any(|input| self.is_changed(input));
        let is_users = |path: &Path| !machine.places.is_in_root(path);
        (!is_shaped).then(|| {
            Vec::from_iter(registries::configured(installer, &machine.view.site, is_users))
        })
    }

    fn is_untrusted(&self, run: &Run) -> bool {
        let program = self.finder.find(run);
        let Some(path) = program.path else { return false };
        // A toolchain in a cache is the user's own, until the cache's layer holds another.
        let is_as_left = self.machine.places.is_in_cache(&path)
            && !self.finder.is_steered(run)
            && !self.is_changed(&path);
        (program.untrusted && !is_as_left)
            || (path.ends_with("rustup") && self.toolchains_changed())
    }

    /// Rustup's stand-ins start whichever toolchain its folder holds.
    fn toolchains_changed(&self) -> bool {
        let home = self.machine.view.plan.environment.paths("RUSTUP_HOME").pop();
        let all = home.unwrap_or_else(|| "~/.rustup".into()).join("toolchains");
        let names =
            self.machine.resolve(&all).map(|all| self.machine.names_in(&all)).unwrap_or_default();
        names.iter().any(|name| {
            ["bin/cargo", "bin/rustc", "lib"]
                .iter()
                .any(|part| self.is_changed(&all.join(name).join(part)))
        })
    }

    fn metadata(&self, path: &Path) -> Option<Metadata> {
        match self.machine.view.plan.at(path).1.backing {
            Backing::Empty | Backing::Content { .. } => path.symlink_metadata().ok(),
            _ => self.machine.open(path).map(|handle| handle.metadata),
        }
    }

    fn is_changed(&self, path: &Path) -> bool {
        let Some(real) = self.machine.resolve(path) else { return true };
        let is_new =
            |path: &Path| self.metadata(path).is_some_and(|found| self.outset.precedes(&found));
        let own = path
            .parent()
            .and_then(|folder| Some(self.machine.resolve(folder)?.join(path.file_name()?)));
        // A new environment links to the user's own interpreter, which is checked itself.
        let is_link_to_system = path.parent().is_some_and(|it| it.ends_with(".venv/bin"))
            && !self.machine.places.holds(&real);
        let is_gone = own
            .as_ref()
            .is_some_and(|own| self.outset.inputs.contains(own) && self.metadata(own).is_none());
        is_gone || is_new(&real) || (!is_link_to_system && own.is_some_and(|own| is_new(&own)))
    }

    fn text(&self, path: &Path) -> String {
        let bytes = self.machine.resolve(path).and_then(|path| self.machine.view.read_small(&path));
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    /// Every file that it may read. `None` if they are too many to tell.
    fn inputs(&self, install: &Install) -> Option<BTreeSet<PathBuf>> {
        let (installer, machine) = (install.installer, self.machine);
        let (site, folder) = (&machine.view.site, machine.resolve(".".as_ref())?);
        let mut inputs = BTreeSet::new();
        for config in installer.configs.iter() {
            inputs.extend(tables::expand(config, &site.dirs, &machine.view.plan.environment));
        }
        let mut outermost = None;
        for above in folder.ancestors() {
            for input in installer.inputs.iter().map(|name| above.join(name)) {
                let is_manifest = !input.to_string_lossy().contains("lock")
                    && !input.starts_with(above.join(".venv"));
                let text = if is_manifest && machine.places.holds(above) {
                    self.text(&input)
                } else {
                    String::new()
                };
                outermost = installer
                    .spreads
                    .iter()
                    .any(|word| text.contains(word))
                    .then_some(above)
                    .or(outermost);
                // As Yarn's own program and plugins.
                inputs.extend(machine.names_in(&input).into_iter().map(|name| input.join(name)));
                inputs.insert(input);
            }
        }
        if let Some(top) = outermost {
            inputs.extend(self.members(installer, top)?);
        }
        for manifest in inputs.clone().iter().filter(|input| input.ends_with("package.json")) {
            let named = install::script_words(&self.text(manifest))
                .into_iter()
                .map(|word| manifest.with_file_name(word));
            inputs.extend(named.filter(|path| {
                machine.resolve(path).is_some_and(|it| machine.is_folder(&it) == Some(false))
            }));
        }
        let mut lists: Vec<PathBuf> =
            install.lists.iter().map(|list| folder.join(site.dirs.expand(list))).collect();
        for _ in 0..MAX_LISTS {
            let Some(list) = lists.pop() else { return Some(inputs) };
            let (named, list) = (list.clone(), machine.resolve(&list)?);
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

    /// Ignore files are not heeded, since a command can write them.
    fn members(&self, installer: &Installer, top: &Path) -> Option<Vec<PathBuf>> {
        let (mut members, mut pending, mut seen) = (Vec::new(), vec![top.to_owned()], 0);
        while let Some(folder) = pending.pop() {
            let entries =
                self.machine.open(&folder).and_then(|held| held.entries().ok()).unwrap_or_default();
            seen += entries.len();
            if seen > MAX_SEARCHED {
                return None;
            }
            for (name, kind) in entries {
                let text = name.to_string_lossy();
                if installer.members.has(&text) {
                    members.push(folder.join(&name));
                } else if kind.is_dir()
                    && !["node_modules", "target", ".git", ".venv"].contains(&&*text)
                {
                    pending.push(folder.join(&name));
                }
            }
        }
        Some(members)
    }
}
