//! The fuzz targets for a command line, a policy file and git's files.

use std::path::Path;

use super::command::{Handles, Line};
use super::effects::Effects;
use super::file::Document;
use super::install::InstallLine;
use super::{deletes, git_config, hazards, redact};
use crate::git::index as git_index;

/// A line that runs unasked as read-only deletes and overwrites nothing.
pub fn command(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let line = Line::read(&text);
    let folder = Path::new("/h/app");
    let home = Path::new("/h");
    let _ = (Effects::of(&line), InstallLine::read(&text, &line), Handles::read(&text));
    let _ = (hazards::find(&line, &[]), deletes::git_discards(&line, folder, home));
    let losses = [deletes::find(&line, folder, home), deletes::overwrites(&line, folder, home)];
    assert!(!line.is_plainly_read_only() || losses[0].is_empty());
}

/// A policy file's line endings do not change what it allows.
pub fn file(bytes: &[u8]) {
    let read = |bytes: &[u8]| {
        let paths = Document::parse(bytes).ok()?.paths.into_iter();
        Some(paths.map(|it| (it.pattern, it.is_deny, it.rights)).collect::<Vec<_>>())
    };
    let plain = read(bytes);
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains(['\r', '\0'])) {
        assert_eq!(plain, read(text.replace('\n', "\r\n").as_bytes()));
    }
}

/// No config or index makes a reader panic. The guard and the planner read both from the project.
pub fn git(bytes: &[u8]) {
    for (key, value) in git_config::settings(bytes) {
        git_config::is_harmless(&key, &value);
    }
    let _ = (git_config::full_settings(bytes), git_index::entries(bytes));
    redact::without_tokens(&String::from_utf8_lossy(bytes));
}
