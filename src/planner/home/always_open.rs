//! What opens for every command with no question: toolchains, tool caches and tools' settings.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::fs::Stamp;
use crate::fs::files::{self, Identity};
use crate::fs::folders;
use crate::planner::index::Search;
use crate::planner::survey::{Survey, Surveyed};
use crate::policy::closure::Closure;
use crate::policy::home_tables::{self, HOME};
use crate::policy::redact::values::may_hold_one;
use crate::policy::tables::{TABLES, locate};
use crate::policy::{git_config, redact};
use crate::secrets::scrub;
use crate::workspace::{Workspace, repository};

/// Only this many entries of a folder are looked at, so that a crowded one does not slow each start.
const MAX_LISTED: usize = 2000;

/// A larger program is not one that somebody wrote a token into.
const MAX_SCRIPT: u64 = 32 << 10;

/// The settings of git that name a file or folder which git reads, and which holds no login.
const GIT_PATHS: [&str; 8] = [
    "http.sslcainfo",
    "core.excludesfile",
    "core.attributesfile",
    "core.hookspath",
    "init.templatedir",
    "commit.template",
    "gpg.allowedsignersfile",
    "blame.ignorerevsfile",
];

#[derive(Default)]
pub struct AlwaysOpen {
    /// Every look at the disk must go through it, or a change would pass unseen.
    pub survey: Survey,
    /// Free of links, and each with how it is searched for masks.
    pub opened: BTreeMap<PathBuf, Search>,
    pub settings: BTreeMap<PathBuf, SettingsFile>,
    /// The links on the way to all these.
    pub links: Vec<PathBuf>,
}

/// A tool's config, or a script of the user's, of which commands get a copy.
pub struct SettingsFile {
    pub identity: Identity,
    pub shown: Arc<[u8]>,
    pub is_redacted: bool,
    pub is_executable: bool,
}

/// Gathers an `AlwaysOpen`. `closure` has nothing open yet.
pub struct Finder<'a> {
    pub workspace: &'a Workspace,
    closure: &'a Closure,
    pub found: AlwaysOpen,
}

impl AlwaysOpen {
    pub fn find(workspace: &Workspace, closure: &Closure, global: &repository::Config) -> Self {
        let mut finder = Finder { workspace, closure, found: Self::default() };
        finder.add_toolchains();
        finder.add_caches();
        for (path, _) in locate(&HOME.settings, &workspace.dirs, &workspace.variables) {
            finder.add_settings(&path);
        }
        finder.add_inherited();
        finder.add_configs(global);
        finder.found
    }
}

impl Finder<'_> {
    /// Where `path` leads, if something is there. The links on the way are shown from now on.
    pub fn follow(&mut self, path: &Path) -> Option<(PathBuf, Surveyed)> {
        let (real, entry, links) = self.found.survey.locate(path)?;
        // A link that a command can replace would let it choose what opens.
        let is_steered = links.iter().any(|link| self.workspace.could_write(link));
        let is_there = matches!(entry, Surveyed::Folder(_) | Surveyed::File(_));
        (is_there && !is_steered).then(|| {
            self.found.links.extend(links);
            (real, entry)
        })
    }

    /// Whether `real` may open with nobody asked.
    pub fn can_open(&self, real: &Path) -> bool {
        let dirs = &self.workspace.dirs;
        let is_shared = [&dirs.xdg_config, &dirs.xdg_data, &dirs.xdg_state]
            .iter()
            .any(|it| it.starts_with(real));
        self.closure.top_of(real).is_some_and(|(top, _)| top != real)
            && !(is_shared
                || home_tables::is_personal(real, &dirs.home)
                || self.closure.holds_home(real, &dirs.home)
                || self.workspace.could_write(real))
    }

    pub fn open(&mut self, real: PathBuf, search: Search) {
        if self.can_open(&real) {
            self.found.opened.entry(real).or_insert(search);
        }
    }

    /// The entries of a folder for which `wanted` holds.
    pub fn list(&mut self, folder: &Path, wanted: fn(&std::fs::DirEntry) -> bool) -> Vec<PathBuf> {
        self.found.survey.about(folder, |folder| folder.metadata().ok().as_ref().map(Stamp::of));
        let entries = folders::list(folder).into_iter().flatten().flatten().take(MAX_LISTED);
        entries.filter(wanted).map(|entry| entry.path()).collect()
    }

    fn read(&mut self, file: &Path) -> Option<Vec<u8>> {
        self.found.survey.about(file, files::read_small)
    }

    /// Shows the user's own scripts in a folder of programs less what has a credential's shape. Their code stays.
    pub fn add_scripts(&mut self, folder: &Path) {
        let is_small = |entry: &std::fs::DirEntry| {
            entry.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_SCRIPT)
        };
        for script in self
            .list(folder, is_small)
            .into_iter()
            .filter(|_| self.closure.top_of(folder).is_some())
        {
            let Some(text) =
                files::read_small(&script).and_then(|bytes| String::from_utf8(bytes).ok())
            else {
                continue;
            };
            self.found
                .survey
                .about(&script, |script| script.metadata().ok().as_ref().map(Stamp::of));
            let shown = if may_hold_one(&text) { scrub::without_shapes(&text) } else { continue };
            if let Some(identity) = files::identity(&script).filter(|_| shown != text) {
                let file = SettingsFile {
                    identity,
                    shown: shown.into_bytes().into(),
                    is_redacted: true,
                    is_executable: true,
                };
                self.found.settings.insert(script, file);
            }
        }
    }

    /// Tool caches are readable also where they get no layer.
    fn add_caches(&mut self) {
        for (path, entry) in self.workspace.caches() {
            let Some((real, Surveyed::Folder(_))) = self.follow(&path) else { continue };
            // Before modules, Go kept people's own projects in there.
            if entry.is_some_and(|entry| entry.keep.iter().any(|name| name == "src")) {
                let sources = self.follow(&real.join("src"));
                sources.into_iter().for_each(|(sources, _)| self.open(sources, Search::Opened));
            }
            let is_shared = entry.is_some_and(|entry| entry.name == "xdg");
            self.open(real, if is_shared { Search::SharedCache } else { Search::Cache });
        }
    }

    fn add_settings(&mut self, path: &Path) {
        match self.follow(path) {
            Some((real, Surveyed::File(identity))) if self.can_open(&real) => {
                let Some(bytes) = self.read(&real) else { return };
                let is_executable = real.metadata().is_ok_and(|it| it.mode() & 0o100 != 0);
                let text = String::from_utf8_lossy(&bytes);
                let is_xml = text.trim_start_matches('\u{feff}').starts_with('<');
                let shown = if is_xml {
                    redact::without_tokens(&text)
                } else {
                    redact::without_secret_values(&text)
                };
                let is_redacted = shown != text;
                let shown = if is_redacted { shown.into_bytes() } else { bytes.clone() };
                self.found.settings.insert(
                    real,
                    SettingsFile { identity, shown: shown.into(), is_redacted, is_executable },
                );
            }
            Some((real, Surveyed::Folder(_))) if self.can_open(&real) => {
                // A skill is prose, and a dotfile manager leaves links.
                let is_settings = |entry: &std::fs::DirEntry| {
                    entry.path().extension().is_none_or(|it| it != "md")
                };
                if self.found.opened.insert(real.clone(), Search::Settings).is_some() {
                    return;
                }
                for entry in self.list(&real, is_settings) {
                    if !(path.ends_with("skills") && entry.is_dir()) {
                        self.add_settings(&entry);
                    } else if entry.is_symlink() && entry.join("SKILL.md").is_file() {
                        self.follow(&entry)
                            .into_iter()
                            .for_each(|(skill, _)| self.open(skill, Search::Settings));
                    }
                }
            }
            _ => {}
        }
    }

    fn add_lock_file(&mut self, path: &Path) {
        let Some((real, Surveyed::File(_))) = self.follow(path) else { return };
        self.found.survey.about(&real, |file| file.metadata().ok().as_ref().map(Stamp::of));
        // `ssh://git@host` is no login.
        let has_login = |text: &[u8]| scrub::user_infos(text).any(|it| &text[it] != b"git@");
        if files::read_small(&real).is_some_and(|text| !has_login(&text)) {
            self.open(real, Search::Top);
        }
    }

    /// What tools look for in the folders above the project.
    fn add_inherited(&mut self) {
        let workspace = self.workspace;
        let is_wanted = |entry: &std::fs::DirEntry| {
            let name = entry.file_name();
            home_tables::is_inherited(name.as_ref())
                || home_tables::is_lock_file(name.as_ref())
                || ["node_modules", ".cargo", ".npmrc"].iter().any(|it| name == *it)
        };
        let above = workspace
            .project
            .path
            .ancestors()
            .skip(1)
            .filter(|folder| *folder != workspace.dirs.home);
        for folder in above.chain([workspace.dirs.home.as_path()]) {
            if self.closure.top_of(folder).is_none() {
                continue;
            }
            for path in self.list(folder, is_wanted) {
                if path.file_name().is_some_and(|it| home_tables::is_lock_file(it.as_ref())) {
                    self.add_lock_file(&path);
                } else if path.ends_with("node_modules") {
                    self.follow(&path)
                        .into_iter()
                        .for_each(|(real, _)| self.open(real, Search::Top));
                } else if path.ends_with(".cargo") {
                    self.add_settings(&path.join("config.toml"));
                } else {
                    self.add_settings(&path);
                }
            }
        }
    }

    /// The configs of git and of package managers, and the files and folders that they name.
    fn add_configs(&mut self, global: &repository::Config) {
        let workspace = self.workspace;
        let configs = locate(&TABLES.redacted, &workspace.dirs, &workspace.variables)
            .into_iter()
            .map(|(path, _)| path);
        for path in configs.chain(global.files.iter().cloned()) {
            let Some((real, Surveyed::File(_))) = self.follow(&path) else { continue };
            self.add_settings(&real);
            let text = self.read(&real).unwrap_or_default();
            if global.files.contains(&path) {
                let named = git_config::settings(&text)
                    .into_iter()
                    .filter(|(key, _)| GIT_PATHS.contains(&key.as_str()));
                named.for_each(|(_, value)| {
                    self.add_settings(&workspace.dirs.expand(std::ffi::OsString::from_vec(value)))
                });
            } else {
                let text = String::from_utf8_lossy(&text)
                    .replace("${HOME}", "~")
                    .replace("${user.home}", "~");
                for word in
                    super::words::paths_in(&text).filter(|word| word.starts_with(['/', '~']))
                {
                    self.add_place(&workspace.dirs.expand(word));
                }
            }
        }
    }
}
