//! Turns a plan into Landlock's rules, where nothing can be mounted. Landlock
//! only allows, so a secret is hidden by allowing all that lies beside the way to it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::config::CacheMode;
use crate::diagnostics::OrLog;
use crate::fs::Stamp;
use crate::fs::files;
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Presence, Region};
use crate::policy::tables::{self, TABLES};
use crate::problem::Problem;
use crate::sandbox::jail::wire::Unshared;
use crate::workspace::{Folder, Workspace, locations};

/// A config that holds tokens cannot be read, so these tools are pointed at a copy without them.
const REDIRECTED: [(&str, &str); 4] = [
    (".gitconfig", "GIT_CONFIG_GLOBAL"),
    ("git/config", "GIT_CONFIG_GLOBAL"),
    (".npmrc", "NPM_CONFIG_USERCONFIG"),
    ("pip.conf", "PIP_CONFIG_FILE"),
];

/// An empty file that stands for a granted name, since a rule needs something to hold on to.
pub struct Placeholder(PathBuf, Stamp);

impl Drop for Placeholder {
    fn drop(&mut self) {
        if self.0.symlink_metadata().is_ok_and(|found| Stamp::of(&found) == self.1) {
            fs::remove_file(&self.0).or_log();
        }
    }
}

/// Points tools at private folders, where the other back end would mount one over theirs.
pub fn redirect(plan: &mut Plan, workspace: &Workspace, folder: &Folder) -> io::Result<()> {
    for name in ["TMPDIR", "TMP", "TEMP"] {
        plan.environment.set(name, folder.temporary_files());
    }
    let settings = &workspace.settings.sandbox;
    let is_wanted = settings.cache_mode != CacheMode::Readonly
        && settings.caches.iter().any(|name| name == "default");
    let caches = if settings.cache_mode == CacheMode::Call {
        folder.temporary_files()
    } else {
        folder.layers()
    }
    .join("private");
    fs::create_dir_all(&caches)?;
    plan.set(
        &caches,
        Region::new(Access::Write, "it holds the conversation's tool caches")
            .backed(Backing::Private(caches.clone())),
    );
    for cache in TABLES.caches.iter().filter(|cache| is_wanted && !cache.installed) {
        let Some(variable) = &cache.variable else { continue };
        let theirs = workspace
            .variables
            .paths(variable)
            .into_iter()
            .chain(tables::expand(&cache.path, &workspace.dirs, &workspace.variables))
            .next();
        let private = files::make_folders(files::open_root()?, &caches.join(&cache.name))?;
        for kept in
            theirs.iter().flat_map(|theirs| cache.keep.iter().map(move |name| theirs.join(name)))
        {
            if let (true, Some(name)) =
                (kept.exists() && plan.at(&kept).1.backing == Backing::Host, kept.file_name())
            {
                nix::unistd::symlinkat(&kept, &private, name).or_warn();
            }
        }
        plan.environment.set(variable, caches.join(&cache.name));
    }
    let redacted = plan.regions().filter(|(_, region)| region.access == Access::Redacted);
    let copies = redacted.filter_map(|(path, region)| {
        let (_, variable) = REDIRECTED.iter().find(|(name, _)| path.ends_with(name))?;
        let Backing::Content { bytes, .. } = &region.backing else { return None };
        Some((*variable, bytes.clone()))
    });
    for (variable, bytes) in copies.collect::<Vec<_>>() {
        fs::write(folder.given().join(variable), bytes)?;
        plan.environment.set(variable, folder.given().join(variable));
    }
    Ok(())
}

/// The plan with each private folder at its real place, and a placeholder for each granted name that is missing.
pub fn in_place(
    plan: &Plan,
    workspace: &Workspace,
    folder: &Folder,
) -> Result<(Plan, Vec<Placeholder>), Problem> {
    let mut placed = plan.clone();
    let mut placeholders = Vec::new();
    for (path, region) in plan.regions() {
        match &region.backing {
            Backing::Private(real) if real != path => {
                placed.remove(path);
                placed.set(real, region.clone());
            }
            Backing::Host if region.writes_through() && !path.exists() => {
                let made = files::open_root()
                    .and_then(|root| files::make_parent(root, path).map(drop))
                    .and_then(|()| {
                        let file = File::create_new(path)?;
                        // So that any write shows in the stamp, however soon it comes.
                        file.set_modified(std::time::SystemTime::UNIX_EPOCH)?;
                        file.metadata()
                    });
                let made = made.map_err(|error| {
                    Problem::caused(
                        format!("cannot open {} for writing", workspace.show(path)),
                        &error,
                    )
                })?;
                placeholders.push(Placeholder(path.to_owned(), Stamp::of(&made)));
            }
            _ if (region.own || region.access == Access::Secret)
                && region.presence != Presence::Absent
                && plan.above(path).writes_through()
                && !(path.is_file() && region.access == Access::Floor) =>
            {
                return Err(Problem::failed(format!(
                    "the landlock sandbox cannot protect {} within a write root",
                    workspace.dirs.show(path)
                ))
                .fix("name a narrower folder, or use --sandbox bwrap"));
            }
            _ => {}
        }
    }
    placed.set(folder.given(), Region::new(Access::Read, "it holds the command"));
    placed.set("/proc", Region::new(Access::Read, "programs look at themselves there"));
    if workspace.policy.is_none() {
        placed.set(
            "/dev/shm",
            Region::new(Access::Write, "programs share memory there")
                .backed(Backing::Private("/dev/shm".into())),
        );
    }
    Ok((placed, placeholders))
}

pub fn rules(plan: &Plan) -> Unshared {
    let is_hidden =
        |region: &Region| !matches!(region.backing, Backing::Host | Backing::Private(_));
    let hidden = plan.regions().filter(|(_, region)| is_hidden(region));
    let ways: BTreeSet<&Path> = hidden.flat_map(|(path, _)| path.ancestors().skip(1)).collect();
    let beside = ways
        .iter()
        .filter(|way| !is_hidden(plan.at(way).1))
        .flat_map(|way| fs::read_dir(way).into_iter().flatten().flatten());
    // A link needs no rule: where it leads decides.
    let beside = beside
        .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()))
        .map(|entry| entry.path());
    let openings = plan
        .regions()
        .filter(|(path, region)| !is_hidden(region) && is_hidden(plan.above(path)))
        .map(|(path, _)| path.to_owned());
    let readable = beside
        .chain(openings)
        .filter(|path| !ways.contains(path.as_path()) && !is_hidden(plan.at(path).1));
    let devices =
        locations::DEVICES.iter().map(OsString::from).chain(plan.devices.iter().map(Into::into));
    let shown = |wanted: &dyn Fn(&Region) -> bool| -> Vec<OsString> {
        plan.regions().filter(|(_, region)| wanted(region)).map(|(path, _)| path.into()).collect()
    };
    // Only a policy keeps a command from the root.
    let is_open = plan.may_execute(Path::new("/"));
    let private = shown(&|region| matches!(region.backing, Backing::Private(_)));
    Unshared {
        readable: readable.map(Into::into).collect(),
        listable: if is_open { vec!["/".into()] } else { shown(&|region| !is_hidden(region)) },
        executable: (plan.executable.as_ref())
            .map(|places| places.iter().map(Into::into).chain(private).collect()),
        devices: devices.collect(),
    }
}
