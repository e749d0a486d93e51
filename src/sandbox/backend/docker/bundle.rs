//! Backstay's binary and bash, with the libraries that they need, so that both run in any image.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::engine::cannot_start;
use crate::diagnostics::OrLog;
use crate::problem::Problem;

pub const FOLDER: &str = "/run/backstay/kit";
/// The dynamic loader's name among the files. Static programs have none.
const LOADER: &str = "loader";

pub struct Bundle {
    /// Each file's name in the container, and its path on the host.
    pub files: BTreeMap<String, PathBuf>,
}

impl Bundle {
    pub fn gather() -> Result<Self, Problem> {
        let binary = crate::sandbox::own_files::binary().ok_or_else(|| {
            cannot_start("Backstay's own binary has been removed").fix("start it again")
        })?;
        let programs = [("backstay", binary), ("bash", crate::workspace::locations::bash()?)];
        let maps = std::fs::read_to_string("/proc/self/maps").or_warn().unwrap_or_default();
        let mut mapped =
            maps.lines().filter_map(|line| line.find('/').map(|at| Path::new(&line[at..])));
        let loader = mapped.find(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ld-"))
        });
        let mut files = BTreeMap::new();
        for (name, program) in programs {
            let listed = loader.and_then(|loader| {
                Command::new(loader).env_clear().arg("--list").arg(&program).output().or_warn()
            });
            let listed = listed
                .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
                .unwrap_or_default();
            for (name, place) in listed
                .lines()
                .filter_map(|line| line.trim().split_once(" => "))
                .filter(|(name, _)| !name.contains('/'))
            {
                let path = place
                    .rsplit_once(" (")
                    .and_then(|(path, _)| Path::new(path).canonicalize().ok());
                files.extend(path.map(|path| (name.to_owned(), path)));
            }
            files.insert(name.to_owned(), program);
        }
        files.extend(loader.map(|loader| (LOADER.to_owned(), loader.to_owned())));
        Ok(Self { files })
    }

    /// The words that run one of its programs in the container.
    pub fn command(&self, program: &str) -> Vec<String> {
        let mut words = Vec::new();
        if self.files.contains_key(LOADER) {
            words.extend([format!("{FOLDER}/{LOADER}"), "--library-path".into(), FOLDER.into()]);
        }
        words.push(format!("{FOLDER}/{program}"));
        words
    }

    pub fn bash(&self) -> Vec<OsString> {
        self.command("bash").into_iter().map(Into::into).collect()
    }
}
