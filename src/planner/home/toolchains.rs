//! Finds the toolchains in closed folders: where `PATH` and the usual variables lead, and where version
//! managers keep theirs.
//!
//! A program is seldom alone. With `~/.local/bin` on `PATH`, the link `~/.local/bin/ruff` opens the environment
//! `~/.local/share/uv/tools/ruff`, whose link `bin/python` opens the interpreter's own folder in turn.

use std::path::Path;

use super::always_open::Finder;
use crate::planner::index::Search;
use crate::planner::survey::Surveyed;
use crate::policy::home_tables::HOME;
use crate::policy::tables::locate;
use crate::workspace::packages::{has_toolchain_parts, toolchain_around};

/// The distribution's own folders hold thousands of programs, and no link into a home.
const DISTRIBUTIONS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

impl Finder<'_> {
    pub fn add_toolchains(&mut self) {
        let workspace = self.workspace;
        for (path, _) in locate(&HOME.toolchains, &workspace.dirs, &workspace.variables) {
            self.add_place(&path);
        }
        // Any tool's own variable, as `MAVEN_HOME` is. One that names a folder of logins has no programs in it.
        let names = workspace.variables.0.keys().filter_map(|name| name.to_str());
        for name in names.filter(|name| {
            ["_HOME", "_ROOT", "_PREFIX", "_SDK", "_INSTALL"].iter().any(|it| name.ends_with(it))
        }) {
            for place in workspace.variables.paths(name) {
                if !name.starts_with("XDG_") && self.follow(&place.join("bin")).is_some() {
                    self.add_place(&place);
                }
            }
        }
        for folder in workspace.variables.paths("PATH") {
            let Some((real, Surveyed::Folder(_))) = self.follow(&folder) else { continue };
            if !(DISTRIBUTIONS.map(Path::new).contains(&real.as_path())
                || workspace.could_write(&real))
            {
                add_programs(self, &real);
                add_links_in(self, &real);
                // A toolchain's own scripts hold no token of the user's.
                if toolchain_around(&real).is_none_or(|top| !self.can_open(top))
                    && !real.ends_with("shims")
                {
                    self.add_scripts(&real);
                }
            }
        }
    }

    /// Opens the toolchain at `path`.
    pub fn add_place(&mut self, path: &Path) {
        let Some((real, entry)) = self.follow(path) else { return };
        let is_new = self.can_open(&real) && !self.found.opened.contains_key(&real);
        self.open(real.clone(), Search::Toolchain);
        // An environment's interpreter is a link to the one that made it.
        if is_new
            && matches!(entry, Surveyed::Folder(_))
            && self.follow(&real.join("pyvenv.cfg")).is_some()
        {
            add_links_in(self, &real.join("bin"));
        }
    }
}

fn add_links_in(finder: &mut Finder, folder: &Path) {
    for link in finder.list(folder, |entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
        // Not through the survey, which would look at each of them again for every plan.
        let is_open =
            |real: &Path| real.ancestors().any(|above| finder.found.opened.contains_key(above));
        let target = link.canonicalize().ok().filter(|real| finder.can_open(real));
        let is_direct = link.read_link().is_ok_and(|text| text.is_relative());
        if target.is_some_and(|real| !(is_open(&real) && is_direct))
            && let Some((program, _)) = finder.follow(&link)
        {
            // A program that was downloaded lies among files that are no part of it.
            let is_its_own = |folder: &&Path| {
                folder.ends_with("bin")
                    || toolchain_around(folder).is_some()
                    || has_toolchain_parts(folder)
            };
            match program.parent().filter(|folder| finder.can_open(folder)).filter(is_its_own) {
                Some(folder) => add_programs(finder, folder),
                None => finder.open(program, Search::Toolchain),
            }
        }
    }
}

/// Opens a folder of programs, with the toolchain that it is a part of.
fn add_programs(finder: &mut Finder, folder: &Path) {
    let top = toolchain_around(folder).filter(|top| finder.can_open(top)).unwrap_or(folder);
    finder.add_place(top);
    // `~/.local` and a home hold much else, so only the libraries come along.
    if folder.ends_with("bin") && top == folder {
        for name in ["lib", "lib64", "libexec"] {
            finder.add_place(&folder.with_file_name(name));
        }
    }
}
