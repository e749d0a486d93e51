//! Which names within a write root are masks, floors or other people's code. The built-in globs
//! come from `assets/paths.toml`; `Names` adds the user's `sandbox.mask` and `sandbox.unmask`.

use std::path::Path;
use std::sync::LazyLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::reason::Reason;
use super::tables::{Group, TABLES};
use crate::config::{Dirs, SandboxSettings};

/// Compiled at the first search, and so not while the user waits for the prompt.
static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(|| {
    let each = |groups: &'static [Group]| {
        groups.iter().map(|it| (Globs::of(std::slice::from_ref(it)), it.reason.as_str())).collect()
    };
    BuiltIn {
        masks: each(&TABLES.project_masks),
        floors: each(&TABLES.project_floors),
        samples: Globs::of(&TABLES.samples),
        vendored: Globs::of(&TABLES.vendored),
    }
});

struct BuiltIn {
    masks: Vec<(Globs, &'static str)>,
    floors: Vec<(Globs, &'static str)>,
    samples: Globs,
    vendored: Globs,
}

pub struct Names {
    spares_samples: bool,
    user_masks: Globs,
    unmasked: Globs,
    unmasked_paths: Globs,
}

impl Names {
    pub fn new(settings: &SandboxSettings, dirs: &Dirs) -> Result<Self, ignore::Error> {
        let unmasked_paths = settings.unmask.iter().filter(|entry| is_path(entry));
        Ok(Self {
            spares_samples: true,
            user_masks: Globs::new(settings.mask.iter().filter(|entry| !is_path(entry)))?,
            unmasked: Globs::new(settings.unmask.iter().filter(|entry| !is_path(entry)))?,
            unmasked_paths: Globs::new(
                unmasked_paths.map(|entry| dirs.expand(entry).to_string_lossy().into_owned()),
            )?,
        })
    }

    /// Masks samples too.
    pub fn without_samples(self) -> Self {
        Self { spares_samples: false, ..self }
    }

    /// Why `path`, which lies in `root`, is masked by its name.
    pub fn mask(&self, root: &Path, path: &Path, is_dir: bool) -> Option<Reason> {
        let relative = path.strip_prefix(root).ok()?;
        let reason = if self.user_masks.matches(relative, is_dir) {
            Reason::UserMask
        } else {
            self.credential(relative.file_name()?.as_ref(), is_dir)
                .filter(|_| !BUILT_IN.vendored.covers(relative, is_dir))?
                .into()
        };
        (!self.is_unmasked(root, path, is_dir)).then_some(reason)
    }

    /// Whether `sandbox.unmask` covers `path`, which lies in `root`.
    pub fn is_unmasked(&self, root: &Path, path: &Path, is_dir: bool) -> bool {
        let covers = |globs: &Globs, start: &Path| {
            path.strip_prefix(start).is_ok_and(|relative| globs.covers(relative, is_dir))
        };
        covers(&self.unmasked, root) || covers(&self.unmasked_paths, "/".as_ref())
    }

    /// Why a file of this name is taken for a credential, wherever it lies.
    pub fn credential(&self, name: &Path, is_dir: bool) -> Option<&'static str> {
        let (_, reason) = BUILT_IN.masks.iter().find(|(globs, _)| {
            // A folder called `.env` is a virtualenv: only patterns for folders alone match one.
            globs.matches(name, is_dir) && !(is_dir && globs.matches(name, false))
        })?;
        (!(self.spares_samples && BUILT_IN.samples.matches(name, is_dir))).then_some(reason)
    }

    /// Whether a file is taken for a credential by its own name, or by its folder's.
    pub fn has_credential_name(&self, path: &Path) -> bool {
        path.iter()
            .rev()
            .take(3)
            .enumerate()
            .any(|(depth, name)| self.credential(name.as_ref(), depth > 0).is_some())
    }

    /// Why a file of this name is a floor.
    pub fn floor(&self, name: &Path, is_dir: bool) -> Option<&'static str> {
        BUILT_IN
            .floors
            .iter()
            .find(|(globs, _)| globs.matches(name, is_dir))
            .map(|(_, reason)| *reason)
    }

    pub fn is_vendored(&self, folder_name: &Path) -> bool {
        BUILT_IN.vendored.matches(folder_name, true)
    }
}

/// The kernel takes no longer path.
pub const MAX_PATH: usize = 4096;
/// To resolve a path costs more with each name than with the one before.
pub const MAX_NAMES: usize = 256;

pub fn is_too_deep(path: &str) -> bool {
    path.matches('/').count() > MAX_NAMES
}

/// Whether an entry of `sandbox.mask` or `sandbox.unmask` is a path and not a glob within write roots.
pub fn is_path(entry: &str) -> bool {
    entry.starts_with('/') || entry == "~" || entry.starts_with("~/")
}

/// Whether the user is likely to run this file, or something that it configures.
pub fn runs_later(path: &Path, is_executable: bool) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&TABLES.runs_later));
    is_executable || NAMES.matches(path.strip_prefix("/").unwrap_or(path), false)
}

/// Whether a program does without a write to this path, so that its block is not worth a word.
pub fn is_noise(path: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&TABLES.noise));
    NAMES.covers(path.strip_prefix("/").unwrap_or(path), true)
}

pub fn is_archive(path: &Path) -> bool {
    const ENDINGS: [&str; 12] =
        ["tar", "tgz", "gz", "bz2", "xz", "zst", "zip", "7z", "cpio", "whl", "jar", "war"];
    path.extension().is_some_and(|ending| ENDINGS.iter().any(|known| ending == *known))
}

/// Whether a tool keeps a cache at this path of the project `root`.
pub fn is_project_cache(path: &Path, root: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&TABLES.project_caches));
    path.strip_prefix(root).is_ok_and(|inside| NAMES.covers(inside, true))
}

/// Whether a hook manager writes this folder anew at each install.
pub fn is_generated_hooks(path: &Path) -> bool {
    static NAMES: LazyLock<Globs> = LazyLock::new(|| Globs::of(&TABLES.generated_hooks));
    NAMES.covers(path.strip_prefix("/").unwrap_or(path), true)
}

pub fn is_sample(name: &Path) -> bool {
    BUILT_IN.samples.matches(name, false)
}

pub(super) struct Globs(Gitignore);

impl Globs {
    pub(super) fn of(groups: &[Group]) -> Self {
        Self::new(groups.iter().flat_map(|group| &group.paths)).expect("the built-in globs compile")
    }

    fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns {
            // A leading slash would make it a path, so `./` ties a pattern to its root.
            let pattern = pattern.as_ref();
            builder
                .add_line(None, if pattern.starts_with("./") { &pattern[1..] } else { pattern })?;
        }
        builder.build().map(Self)
    }

    pub(super) fn matches(&self, relative: &Path, is_dir: bool) -> bool {
        self.0.matched(relative, is_dir).is_ignore()
    }

    fn covers(&self, relative: &Path, is_dir: bool) -> bool {
        self.0.matched_path_or_any_parents(relative, is_dir).is_ignore()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_decide_what_is_masked() {
        let settings = SandboxSettings {
            mask: vec!["config/prod.yml".into(), "private/".into()],
            unmask: vec!["fixtures".into(), "~/app/public.pem".into()],
            ..Default::default()
        };
        let names = Names::new(&settings, &Dirs::under(Path::new("/home/u"))).unwrap();
        let root = Path::new("/home/u/app");
        let masked = |path: &str| names.mask(root, &root.join(path), path.ends_with('/')).is_some();
        for path in [
            ".env",
            "a/b/.env.local",
            "prod.env",
            "a/.ssh/",
            "tls.key",
            "config/prod.yml",
            "private/",
        ] {
            assert!(masked(path), "{path}");
        }
        for path in [
            ".env.example",
            ".env/",
            "env.rs",
            "node_modules/x/test.pem",
            "a/config/prod.yml",
            "fixtures/a/test.key",
            "public.pem",
            "id_rsa.pub",
        ] {
            assert!(!masked(path), "{path}");
        }
    }
}
