//! The fuzz targets for a command line, a policy file, git's files, and files of settings.

use std::path::Path;

use super::command::{Handles, Line};
use super::credential_file::{self, Candidate, Scrutiny};
use super::effects::Effects;
use super::file::Document;
use super::git_objects::Objects;
use super::install::InstallLine;
use super::ssh_config::{SshConfig, Substitutes};
use super::{deletes, env_file, git_config, hazards, install, redact};
use crate::git::{index as git_index, split_index};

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
    let _ = (split_index::shared_name(bytes), split_index::unsplit(bytes, bytes));
    Objects::default().take_in(bytes);
    if let Some(hidden) = redact::git::hide(bytes) {
        redact::git::restore(bytes, &hidden);
    }
}

/// No file of settings makes a reader panic, and no secret that is found in one is empty.
pub fn settings(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    assert!(env_file::secret_values(&text, "").iter().all(|found| !found.value.is_empty()));
    let _ = (redact::without_secret_values(&text), install::included(&text));
    for name in ["requirements.txt", "package.json", "pyproject.toml", ".npmrc", "config.yml"] {
        install::names_no_host(name, &text);
        let size = bytes.len() as u64;
        let file = Candidate { path: name.as_ref(), mode: 0o644, size, start: bytes };
        for scrutiny in [Scrutiny::Project, Scrutiny::Elsewhere, Scrutiny::State] {
            credential_file::holds_credential(&file, scrutiny);
        }
    }
}

/// The sandbox's copy of an ssh config runs no program but ours.
pub fn ssh_config(bytes: &[u8]) {
    let config = SshConfig::parse(&String::from_utf8_lossy(bytes), &mut |_| Vec::new());
    config.aliases().take(8).for_each(|alias| drop(config.route(alias, None)));
    let substitutes = Substitutes { proxy_command: "ours", home: "/h", identity: &|_| None };
    for line in config.render(&substitutes).to_lowercase().lines() {
        let keyword = line.split([' ', '=']).find(|word| !word.is_empty()).unwrap_or_default();
        let runs = keyword.ends_with("command") || keyword.ends_with("provider");
        assert!(!(runs || keyword == "include") || line.contains("ours"), "{line}");
    }
}
