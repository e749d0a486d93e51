//! Tool caches, which commands read through an overlay so that the user's builds never see their writes.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::config::CacheMode;
use crate::diagnostics::OrLog;
use crate::fs::folders;
use crate::planner::layers::{HomeLayer, HomeOverlay};
use crate::policy::plan::Plan;
use crate::policy::region::{Access, Backing, Region};
use crate::policy::tables::CacheEntry;
use crate::sandbox::jail::wire::Volume;
use crate::workspace::locations::OWN_FOLDER;
use crate::workspace::{Folder, Workspace};

pub struct Caches {
    mode: CacheMode,
    layers: PathBuf,
    mount_points: PathBuf,
    present: Vec<Cache>,
    /// The caches that do not exist yet. Their tools are pointed at private folders, since nothing
    /// can be mounted on a missing path.
    missing: Vec<(PathBuf, &'static CacheEntry)>,
    /// The home folder, if it is to have a private layer.
    home: Option<Cache>,
}

struct Cache {
    path: PathBuf,
    /// Names its layer, also after the settings have changed.
    key: String,
    entry: Option<&'static CacheEntry>,
    /// Why it has no overlay.
    failure: Option<String>,
}

const REASON: &str = "it is a tool cache, and the writes stay in the sandbox";

const OWN_HOME: &str = "own-home";

impl Caches {
    pub fn find(workspace: &Workspace, folder: &Folder) -> Self {
        let settings = &workspace.settings.sandbox;
        let wanted = if settings.cache_mode == CacheMode::Readonly {
            Vec::new()
        } else {
            workspace.caches()
        };
        let mut present = Vec::<Cache>::new();
        let mut missing = Vec::new();
        for (path, entry) in wanted {
            match path
                .canonicalize()
                .ok()
                .filter(|path| path.is_dir() && !workspace.dirs.home.starts_with(path))
            {
                Some(path) if present.iter().any(|known| path.starts_with(&known.path)) => {}
                Some(path) => {
                    let inode = path.metadata().map_or(0, |metadata| metadata.ino());
                    let key = format!("{}-{inode}", entry.map_or("custom", |entry| &entry.name));
                    present.push(Cache { path, key, entry, failure: None });
                }
                None => missing.extend(entry.map(|entry| (path, entry))),
            }
        }
        let has_layer = settings.cache_mode == CacheMode::Conversation
            && settings.caches.iter().any(|name| name == "default")
            && !settings.is_for_python;
        let home = workspace
            .dirs
            .home
            .canonicalize()
            .ok()
            .filter(|home| has_layer && home.parent().is_some());
        let caches = Self {
            home: home.map(|path| Cache { path, key: "home".into(), entry: None, failure: None }),
            mode: settings.cache_mode,
            layers: folder.layers(),
            mount_points: folder.live(),
            present,
            missing,
        };
        caches.drop_if_rebooted();
        caches
    }

    /// Layers are never flushed to disk, so those from before a crash cannot be trusted.
    fn drop_if_rebooted(&self) {
        let boot = fs::read("/proc/sys/kernel/random/boot_id").or_warn().unwrap_or_default();
        let marker = self.layers.with_extension("boot");
        if fs::read(&marker).ok().as_ref() != Some(&boot) {
            self.drop_layers();
            fs::write(marker, boot).or_warn();
        }
    }

    pub fn drop_layers(&self) {
        folders::remove_tree(&self.layers);
    }

    pub fn volumes(&self) -> io::Result<Vec<Volume>> {
        fs::create_dir_all(self.layers.join("private"))?;
        fs::create_dir_all(self.layers.join(OWN_HOME))?;
        let volume = |cache: &Cache| {
            let layer = self.layers.join(&cache.key);
            let at = self.mount_points.join(&cache.key);
            // The kernel leaves a mark here that would refuse the next mount.
            folders::remove_tree(&layer.join("work"));
            fs::create_dir_all(&at)?;
            Ok(Volume::Overlay {
                at: at.into(),
                lower: cache.path.clone().into(),
                layer: layer.into(),
            })
        };
        self.present.iter().chain(&self.home).map(volume).collect()
    }

    pub fn mounted(&mut self, failures: Vec<Option<String>>) {
        for (cache, failure) in self.present.iter_mut().chain(&mut self.home).zip(failures) {
            cache.failure = failure;
        }
    }

    pub fn home_layer(&self) -> Option<HomeLayer> {
        let home = self.home.as_ref()?;
        // The kernel puts no overlay on a folder with mounts in it.
        let overlay = home.failure.is_none().then(|| HomeOverlay {
            mount_point: self.mount_points.join(&home.key),
            upper: self.layers.join(&home.key).join("upper"),
        });
        Some(HomeLayer { home: home.path.clone(), own: self.layers.join(OWN_HOME), overlay })
    }

    /// The caches that have no overlay, and why.
    pub fn failures(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.present
            .iter()
            .filter_map(|cache| Some((cache.path.as_path(), cache.failure.as_deref()?)))
    }

    /// Adds the caches that lie in no write root. `call` is a folder that ends with the call.
    pub fn add_to(&self, plan: &mut Plan, roots: &[&Path], call: &Path) -> io::Result<()> {
        let lasting = self.mode == CacheMode::Conversation;
        let private = if lasting { &self.layers } else { call }.join("private");
        let writable =
            |folder: PathBuf| fs::create_dir_all(&folder).map(|()| Backing::Private(folder));
        for cache in self
            .present
            .iter()
            .filter(|cache| !roots.iter().any(|root| cache.path.starts_with(root)))
        {
            let backing = match &cache.failure {
                None if lasting => Backing::Private(self.mount_points.join(&cache.key)),
                None => Backing::Transient,
                Some(_) if cache.entry.is_some_and(|entry| entry.installed) => continue,
                Some(_) => writable(private.with_file_name(format!("private-{}", cache.key)))?,
            };
            let reason = cache.entry.map_or(REASON, |entry| &entry.reason);
            plan.set(&cache.path, Region::new(Access::Write, reason).backed(backing));
            for kept in
                cache.entry.iter().flat_map(|entry| &entry.keep).map(|name| cache.path.join(name))
            {
                if kept.symlink_metadata().is_ok_and(|metadata| !metadata.is_symlink()) {
                    plan.set(
                        kept,
                        Region::new(
                            Access::Floor,
                            "a tool cache's programs and config stay read-only",
                        ),
                    );
                }
            }
        }
        // Under the home folder's layer, a tool makes its cache in the usual place.
        let home = self.home_layer().map(|layer| layer.home);
        let is_unlayered =
            |(path, _): &&(PathBuf, _)| home.as_ref().is_none_or(|home| !path.starts_with(home));
        let missing: Vec<&CacheEntry> =
            self.missing.iter().filter(is_unlayered).map(|(_, entry)| *entry).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let inside = Path::new(OWN_FOLDER).join("caches");
        plan.set(&inside, Region::new(Access::Write, REASON).backed(writable(private)?));
        for entry in missing {
            let folder = inside.join(&entry.name);
            if let Some(variable) = &entry.variable {
                plan.environment.set(variable, folder);
            } else if let Some((variable, option)) = &entry.option {
                let mut options = OsString::from(format!("{option}{} ", folder.display()));
                options.push(plan.environment.get(variable).unwrap_or_default());
                plan.environment.set(variable, options);
            }
        }
        Ok(())
    }

    /// The disk space that the layers take, in bytes.
    pub fn size(&self) -> u64 {
        folders::walk(&self.layers)
            .flatten()
            .filter_map(|entry| entry.metadata().ok())
            .map(|metadata| metadata.blocks() * 512)
            .sum()
    }
}
