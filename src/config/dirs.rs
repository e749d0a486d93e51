//! Where the user's home is, and Backstay's own folders under the XDG base directories.
//! `Dirs::show` and `Dirs::expand` convert between a real path and its spelling with `~`.

use std::path::{Path, PathBuf};

use crate::problem::Problem;

#[derive(Debug, Clone)]
pub struct Dirs {
    /// With its links resolved.
    pub home: PathBuf,
    pub xdg_config: PathBuf,
    pub xdg_data: PathBuf,
    pub xdg_cache: PathBuf,
    pub xdg_state: PathBuf,
    /// Our config folder.
    pub config: PathBuf,
    /// Our data folder.
    pub data: PathBuf,
}

impl Dirs {
    pub fn from_env() -> Result<Self, Problem> {
        let home = std::env::home_dir().filter(|home| home.is_absolute()).ok_or_else(|| {
            Problem::usage("the home folder is unknown").fix("set HOME to an absolute path")
        })?;
        let home = home.canonicalize().unwrap_or(home);
        // The XDG specification says to ignore a relative value.
        Ok(Self::with(home, |name| {
            std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
        }))
    }

    /// The usual places under `home`.
    pub fn under(home: &Path) -> Self {
        Self::with(home.to_owned(), |_| None)
    }

    fn with(home: PathBuf, variable: impl Fn(&str) -> Option<PathBuf>) -> Self {
        let base = |name, default| variable(name).unwrap_or_else(|| home.join(default));
        let xdg_config = base("XDG_CONFIG_HOME", ".config");
        let xdg_data = base("XDG_DATA_HOME", ".local/share");
        Self {
            config: xdg_config.join("backstay"),
            data: xdg_data.join("backstay"),
            xdg_cache: base("XDG_CACHE_HOME", ".cache"),
            xdg_state: base("XDG_STATE_HOME", ".local/state"),
            xdg_config,
            xdg_data,
            home,
        }
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn profiles(&self) -> PathBuf {
        self.config.join("profiles")
    }

    /// Expands a leading `~`.
    pub fn expand(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("~").map_or_else(|_| path.to_owned(), |rest| self.home.join(rest))
    }

    /// A path as a user would write it.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.home) {
            Ok(rest) if rest.as_os_str().is_empty() => "~".to_owned(),
            Ok(rest) if self.home != Path::new("/") => format!("~/{}", rest.display()),
            _ => path.display().to_string(),
        }
    }
}
