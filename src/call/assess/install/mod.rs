//! Settles what a line that installs packages reaches with no question: the index in the user's config,
//! and the terms of the installer's own pass, which `net::install_pass` explains.
//!
//! The pass needs all of these:
//!
//! - The line names packages, has only listed options, and has no variable or expansion.
//! - The installer, and what it starts, lie outside the project and are unchanged.
//! - A virtual environment was made on this machine and is unchanged, or is as `python -m venv` or `uv
//!   venv` left it in a line that did nothing else. For `python -m`, no module in its folder would
//!   replace one of Python's.
//! - The user's configs and variables are unchanged, and have neither pnpm's `shell-emulator` nor a
//!   security scanner for Bun.
//! - The project's settings, masked or not, have neither of those, no key that leads elsewhere (`yarn-
//!   path`, `--cwd`, `globalconfig`), no escape, and no file that brings code (`.pnp.js`,
//!   `.corepack.env`). For Bun, `.env` has no variable that Bun or git reads.
//!
//! The pass covers only the index while a job runs, or once installed packages, the cache, or a
//! manifest or lock file with a URL have changed. A command could have put what it read into a URL.

mod baseline;
mod inputs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use inputs::Files;

use super::machine::Machine;
use crate::diagnostics::OrLog;
use crate::net::{InstallPass, SeenIndex, Steering, Terms};
use crate::planner::Scope;
use crate::policy::install::{self, Install, InstallLine, Installer, Watch};
use crate::policy::predict::Facts;
use crate::policy::tables;
use crate::protocol::Host;
use crate::sandbox::Sandbox;
use crate::sync::lock;
use crate::workspace::registries;

/// What a conversation remembers of its installs.
#[derive(Default)]
pub struct Installs {
    baseline_time: OnceLock<Option<Duration>>,
    /// By the installer's name.
    indexes: Mutex<BTreeMap<&'static str, SeenIndex>>,
    /// When each virtual environment was made, by a call in which nothing else ran.
    environments: Mutex<BTreeMap<PathBuf, Duration>>,
}

#[derive(Clone)]
pub struct Allowance {
    /// The index that the user's config names, which all of the line may reach.
    pub mirrors: Vec<Host>,
    pub pass: Arc<InstallPass>,
    /// The virtual environments that the line only makes.
    made: Vec<PathBuf>,
}

impl Installs {
    /// It must be asked for before the conversation's first change.
    pub fn baseline_time(&self, sandbox: &Sandbox) -> Option<Duration> {
        *self
            .baseline_time
            .get_or_init(|| baseline::recall_or_note(&sandbox.view(Scope::default()).or_log()?))
    }

    /// Takes this moment for the baseline, and stores nothing.
    pub fn begin_unsaved(&self) {
        self.baseline_time.get_or_init(|| std::time::SystemTime::UNIX_EPOCH.elapsed().ok());
    }

    pub fn allowance(
        &self,
        line: &InstallLine,
        machine: &Machine,
        baseline_time: Duration,
        has_jobs: bool,
    ) -> Option<Allowance> {
        let is_users = |path: &Path| !machine.places.is_in_root(path);
        let configured = |install: &Install| {
            registries::configured(install.installer, &machine.view.workspace, is_users)
        };
        let mut mirrors: Vec<Host> = line.installs.iter().flat_map(configured).collect();
        mirrors.sort();
        mirrors.dedup();

        let files = Files { machine, baseline_time };
        let mut terms = Terms { watch: self.watch(line, &files), ..Terms::default() };
        if let Some(first) = line.installs.first() {
            let installer = first.installer;
            terms.index = lock(&self.indexes).entry(installer.name()).or_default().clone();
            terms.index_hosts = if mirrors.is_empty() { installer.index_hosts } else { 0 };
            match terms.watch.as_ref().and_then(|watch| files.steering(first, &watch.vouched)) {
                // A job can rewrite an input after we have read it.
                Some(steering) if !has_jobs => terms.steering = steering,
                Some(_) => terms.steering = Steering::Command,
                None => terms.watch = None,
            }
        }
        let only_makes = line.installs.is_empty() && !has_jobs;
        let vouched = terms.watch.iter().flat_map(|watch| &watch.vouched);
        let is_made = |path: &&PathBuf| {
            only_makes && line.made.iter().any(|it| machine.resolve(it).as_ref() == Some(path))
        };
        let made = vouched.filter(is_made).cloned().collect();
        Some(Allowance { mirrors, made, pass: Arc::new(InstallPass::new(terms).ok()?) })
    }

    /// For when the call has ended.
    pub fn note_made(&self, allowance: &Allowance) {
        if allowance.pass.saw_only_set_up()
            && !allowance.made.is_empty()
            && let Some(time) = baseline::mark()
        {
            lock(&self.environments).extend(allowance.made.iter().map(|it| (it.clone(), time)));
        }
    }

    /// `None` if the line could run a command's code in a way that the supervisor does not see.
    fn watch(&self, line: &InstallLine, files: &Files) -> Option<Watch> {
        let machine = files.machine;
        let workspace = &machine.view.workspace;
        let installer =
            line.installs.first().map_or(install::for_environments(), |it| it.installer);
        let is_read = |name: &str| {
            installer.reads_variable(name)
                || (!line.made.is_empty() && install::for_environments().reads_variable(name))
        };
        let is_shadowed = |folder: &PathBuf| {
            let Some(folder) = machine.resolve(folder) else { return true };
            machine.names_in(&folder).iter().any(|name| {
                let is_package = || {
                    let inside =
                        machine.resolve(&folder.join(name)).map(|it| machine.names_in(&it));
                    inside.iter().flatten().any(|it| it.to_string_lossy().starts_with("__init__."))
                };
                install::shadows_python_module(&name.to_string_lossy(), is_package)
            })
        };
        if !line.is_plain
            || machine.shell.changed().any(|name| is_read(&name.to_string_lossy()))
            || line.module_folders.iter().any(is_shadowed)
        {
            return None;
        }
        let mut vouched = environments(line, installer, machine);
        vouched.retain(|environment| {
            let made = lock(&self.environments).get(environment).copied();
            files.is_environment_as_made(environment, made)
        });
        let is_vouched = |it: &PathBuf| machine.resolve(it).is_some_and(|it| vouched.contains(&it));
        line.activated.iter().all(is_vouched).then_some(())?;
        vouched.extend(files.caches(installer).into_iter().filter(|it| !files.is_changed(it)));
        let environment = &machine.view.plan.environment;
        let libraries = installer.libraries.iter();
        let home = &workspace.dirs.home;
        let shared = [home.clone(), home.join(".local"), home.join(".cargo"), home.join(".bun")];
        let mut roots: Vec<PathBuf> = workspace.project_folders().collect();
        roots.extend(workspace.configured_roots().ok()?);
        Some(Watch {
            installs: line.installs.iter().map(|install| install.arguments.clone()).collect(),
            baseline_time: files.baseline_time,
            roots,
            vouched,
            shared_prefixes: shared.into_iter().chain(environment.paths("CARGO_HOME")).collect(),
            libraries: libraries
                .flat_map(|it| tables::expand(it, &workspace.dirs, environment))
                .collect(),
            runs_in_target: installer.runs_in_target,
        })
    }
}

/// The virtual environments whose programs the line may run.
fn environments(line: &InstallLine, installer: &Installer, machine: &Machine) -> Vec<PathBuf> {
    let mut named: Vec<PathBuf> = line.made.iter().chain(&line.activated).cloned().collect();
    if let Some(install) = line.installs.first().filter(|_| installer.uses_python) {
        let active = machine.exported("VIRTUAL_ENV").or_else(|| machine.variable("VIRTUAL_ENV"));
        named.extend(active.map(PathBuf::from));
        for folder in install.folders.iter().filter_map(|folder| machine.resolve(folder)) {
            let program = install.program.path_from(Some(&folder));
            let program = program.filter(|_| install.program.text.contains("bin/"));
            named.extend(program.and_then(|it| it.ancestors().nth(2).map(Path::to_owned)));
            let in_project = folder.ancestors().filter(|above| machine.places.is_in_root(above));
            named.extend(in_project.map(|above| above.join(".venv")));
        }
    }
    let mut found: Vec<PathBuf> = named.iter().filter_map(|it| machine.resolve(it)).collect();
    found.sort();
    found.dedup();
    found
}
