//! The narrowest grant for each read, write and delete.
//!
//! A write opens the file, or for `mkdir -p` the first missing folder. A delete above a write root
//! opens that one name. Writes to the project, `/tmp`, `$SCRATCH` and caches are no exits, nor is a
//! socket that lies where commands can write.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use super::Predictor;
use crate::policy::closure::has_dot;
use crate::policy::command::{Command, Form, Line, Word};
use crate::policy::effects::Place;
use crate::policy::exit::{Exit, Grant};
use crate::policy::region::{Access, Presence};
use crate::protocol::{ExitKind, Host};

/// More files than this are asked for by their folder.
const MAX_NAMED: usize = 12;

fn is_glob(name: &std::ffi::OsStr) -> bool {
    name.as_encoded_bytes().iter().any(|byte| b"*?[{".contains(byte))
}

/// The folder above a pattern's first wildcard.
fn fixed_part(place: &Place) -> PathBuf {
    place.path.iter().take_while(|name| place.form == Form::Plain || !is_glob(name)).collect()
}

impl Predictor<'_> {
    /// What a pattern matches now, unless that is nothing or too much.
    pub(super) fn matches(&self, pattern: &Path) -> Option<Vec<PathBuf>> {
        let mut paths = vec![PathBuf::new()];
        for part in pattern {
            if !is_glob(part) {
                paths.iter_mut().for_each(|path| path.push(part));
                continue;
            }
            let text = part.to_str().filter(|text| text.len() < 200)?;
            let mut glob = None;
            let mut found = Vec::new();
            for folder in &paths {
                // As in the shell, a wildcard does not match a leading dot.
                let mut names = self.facts.names_in(&self.facts.resolve(folder)?);
                names.retain(|name| {
                    text.starts_with('.') || !name.as_encoded_bytes().starts_with(b".")
                });
                if glob.is_none() && !names.is_empty() {
                    glob = Some(GlobBuilder::new(text).build().ok()?.compile_matcher());
                }
                names.retain(|name| glob.as_ref().is_some_and(|glob| glob.is_match(name)));
                names.sort();
                found.extend(names.into_iter().map(|name| folder.join(name)));
            }
            if found.is_empty() || found.len() > MAX_NAMED {
                return None;
            }
            paths = found;
        }
        Some(paths)
    }

    /// The exit for reading a file that is really hidden.
    pub(super) fn hidden(&self, path: &Path) -> Option<Exit> {
        let region = self.plan.at(path).1;
        let is_there = region.access == Access::Secret || region.presence != Presence::Absent;
        Exit::to_read(self.plan, path).filter(|_| is_there)
    }

    /// Like `hidden`, for a read in the sandbox, where a mask that shows the rest of its text needs
    /// no exit.
    fn unreadable(&self, path: &Path) -> Option<Exit> {
        self.hidden(path).filter(|_| self.plan.at(path).1.shows_nothing())
    }

    /// The exit for reading a closed path that is there, and of which the conversation has no version of its own.
    pub(super) fn closed(&self, path: &Path) -> Option<Exit> {
        let exit = Exit::to_open(self.plan, path, self.home)?;
        self.facts.is_closed_off(path).then_some(exit)
    }

    pub(super) fn read(&mut self, place: &Place) {
        let Some(fixed) = self.facts.resolve(&fixed_part(place)) else { return };
        let mut exits: Vec<Exit> = self.unreadable(&fixed).into_iter().collect();
        if place.form == Form::Plain && self.device(&fixed, false) {
            return;
        }
        // `grep x *` is not after the one masked file among the rest.
        let may_hide = || {
            self.plan
                .within(&fixed)
                .any(|(_, it)| it.access.is_hidden() && it.presence != Presence::Absent)
        };
        if exits.is_empty() && place.form == Form::Glob && may_hide() {
            let each = self.matches(&place.path).into_iter().flatten();
            exits = each
                .map(|path| self.unreadable(&self.facts.resolve(&path)?))
                .collect::<Option<_>>()
                .unwrap_or_default();
        }
        if exits.is_empty() {
            // To open a whole dot folder would hide what the conversation has written there itself.
            let is_state = self.plan.closure.around(&fixed).is_some_and(|top| has_dot(&fixed, top));
            let paths = match place.form {
                Form::Plain => vec![fixed],
                _ if is_state => self
                    .matches(&place.path)
                    .into_iter()
                    .flatten()
                    .filter_map(|it| self.facts.resolve(&it))
                    .collect(),
                _ => vec![fixed],
            };
            // A home folder can be listed, and shows what is open in it.
            exits.extend(
                paths
                    .iter()
                    .filter_map(|path| self.closed(path))
                    .filter(|exit| exit.barred.is_none()),
            );
        }
        exits.into_iter().for_each(|exit| self.add(exit));
    }

    /// Adds the exit for a path in `/dev`, and says whether it was one.
    fn device(&mut self, path: &Path, writes: bool) -> bool {
        if !path.starts_with("/dev") || path == Path::new("/dev") || self.is_writable(path) {
            return false;
        }
        let names: Vec<_> = path.iter().skip(2).map(|name| name.to_string_lossy()).collect();
        match names.as_slice() {
            [kind, name, port] if ["tcp", "udp"].contains(&&**kind) => {
                let host =
                    Host::parse(&format!("{name}:{port}"), 0).filter(|host| !self.is_own(host));
                if let Some(host) = host {
                    if writes {
                        self.upload(
                            format!("its output to {host}"),
                            vec!["send".into(), "upload".into()],
                        );
                    }
                    self.add(Exit::to_reach(host, self.is_offline));
                }
            }
            _ => self.add(Exit::new(ExitKind::Device, Grant::Device(path.to_owned()))),
        }
        true
    }

    /// A socket in a folder that commands can write may well be the sandbox's own, and is no exit.
    pub(super) fn socket(&mut self, place: &Place) {
        let path = self.facts.resolve(&place.path).filter(|_| place.form == Form::Plain);
        if let Some(path) = path.filter(|path| !self.is_writable(path)) {
            let agent = self.facts.variable("SSH_AUTH_SOCK");
            let agent = agent.and_then(|agent| self.facts.resolve(agent.as_ref()));
            let exit = Exit::to_connect(self.plan, &path, agent.as_deref());
            // The line may only be trying whether a server is up.
            if exit.kind != ExitKind::Socket || self.facts.is_folder(&path).is_some() {
                self.add(exit);
            }
        }
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.plan.at(path).1.access == Access::Write || self.facts.is_free(path)
    }

    pub(super) fn to_write(&self, path: &Path) -> Option<Exit> {
        let region = self.plan.at(path).1;
        let is_new_mask = region.access == Access::Mask && region.presence == Presence::Absent;
        let is_free = !region.access.is_protected()
            && region.access != Access::Write
            && self.facts.is_free(path);
        let exit = Exit::to_write(self.plan, path, self.home).filter(|_| !is_free)?;
        (!(is_new_mask && self.plan.above(path).access == Access::Write)).then_some(exit)
    }

    /// The name itself, if it is a link. One that leads to a protected path is as protected.
    fn entry(&self, path: &Path) -> Option<PathBuf> {
        let is_followed =
            path.as_os_str().as_encoded_bytes().ends_with(b"/") || path == Path::new("~");
        let own = path.parent().zip(path.file_name()).filter(|_| !is_followed);
        let own = own.and_then(|(folder, name)| Some(self.facts.resolve(folder)?.join(name)));
        own.filter(|own| !self.plan.links().contains(own)).or_else(|| self.facts.resolve(path))
    }

    /// The files that a place stands for; or else, with `false`, the folder that holds them.
    fn spread(&self, place: &Place) -> (Vec<PathBuf>, bool) {
        let folder = fixed_part(place);
        match place.form {
            Form::Plain => (vec![place.path.clone()], true),
            _ if self.facts.resolve(&folder).is_none_or(|folder| self.is_writable(&folder)) => {
                (Vec::new(), false)
            }
            Form::Glob => self
                .matches(&place.path)
                .map_or_else(|| (vec![folder], false), |paths| (paths, true)),
            _ => (vec![folder], false),
        }
    }

    fn write_to(&mut self, path: Option<PathBuf>) {
        if let Some(exit) =
            path.filter(|path| !self.device(path, true)).and_then(|path| self.to_write(&path))
        {
            self.add(exit);
        }
    }

    pub(super) fn write(&mut self, place: &Place) {
        for path in self.spread(place).0 {
            self.write_to(self.facts.resolve(&path));
        }
    }

    pub(super) fn make(&mut self, place: &Place) {
        let Some(path) = self.facts.resolve(&fixed_part(place)) else { return };
        let is_there = place.form == Form::Plain && self.facts.is_folder(&path).is_some();
        let Some(own) = self.to_write(&path).filter(|_| !is_there) else { return };
        // The first missing folder, unless more could be planted in it than the line makes.
        let missing = path.ancestors().take_while(|folder| self.facts.is_folder(folder).is_none());
        let alike = |exit: &Exit| {
            (exit.kind, exit.barred, exit.reason) == (own.kind, own.barred, own.reason)
        };
        let widest = missing.map_while(|folder| self.to_write(folder).filter(alike)).last();
        self.add(widest.unwrap_or(own));
    }

    pub(super) fn remove(&mut self, place: &Place) {
        let (paths, is_exact) = self.spread(place);
        for path in paths {
            let path = if is_exact { self.entry(&path) } else { self.facts.resolve(&path) };
            let Some(path) = path else { continue };
            let is_folder = self.facts.is_folder(&path);
            let is_inside = self.plan.enforced_at(&path).1.access == Access::Write;
            self.remove_own_repository(&path);
            let Some(mut exit) = self.to_write(&path).filter(|_| !is_inside || is_folder.is_some())
            else {
                continue;
            };
            if exit.kind == ExitKind::Write {
                exit.kind = ExitKind::AboveRoot;
            }
            let holds_root =
                self.plan.within(&path).any(|(_, region)| region.access == Access::Write);
            exit.takes_folder = is_exact
                && is_folder == Some(true)
                && !holds_root
                && !self.plan.above(&path).writes_through();
            self.add(exit);
        }
    }

    /// A nested repository goes with no exit. The project's own would lose its history and keep its floors.
    fn remove_own_repository(&mut self, path: &Path) {
        let plan = self.plan;
        if !path.ends_with(".git") || !plan.write_roots().any(|root| Some(root) == path.parent()) {
            return;
        }
        for (floor, region) in plan.within(path) {
            if region.access == Access::Floor && region.presence != Presence::Absent {
                let called = vec![".git".to_owned(), "history".to_owned()];
                self.to_write(floor)
                    .into_iter()
                    .for_each(|exit| self.add(Exit { called: called.clone(), ..exit }));
            }
        }
    }

    /// Whether the line seems to copy to a mask only if that is missing, as `[ -f .env ] || cp .env.example .env`
    /// does. Where that is wrong, the kernel refuses the write, and the result names its exit.
    pub(super) fn spares_mask(&self, to: &Place, line: &Line) -> bool {
        let is_mask = self
            .facts
            .resolve(&to.path)
            .is_some_and(|path| self.hidden(&path).is_some_and(|exit| exit.barred.is_none()));
        let is_it = |text: &str| Path::new(text).file_name() == to.path.file_name();
        let spares = |command: &Command| {
            let has =
                |words: &[&str]| command.words.iter().any(|word| words.contains(&&*word.text));
            command.words.iter().any(|word| is_it(&word.text))
                && match command.name() {
                    "test" => has(&["-f", "-e"]),
                    "cp" => has(&["-n", "--no-clobber"]),
                    _ => false,
                }
        };
        is_mask && (line.tested.iter().any(|name| is_it(name)) || line.commands.iter().any(spares))
    }

    pub(super) fn put(
        &mut self,
        to: &Place,
        names: &[Word],
        is_folder: Option<bool>,
        follows_link: bool,
    ) {
        let Some(target) = self.facts.resolve(&to.path).filter(|_| to.form == Form::Plain) else {
            return self.write(to);
        };
        let file = |it: &Self, path: &Path| {
            if follows_link { it.facts.resolve(path) } else { it.entry(path) }
        };
        if !is_folder
            .unwrap_or_else(|| self.facts.is_folder(&target) == Some(true) || target == self.home)
        {
            return self.write_to(file(self, &to.path));
        }
        if names.len() > MAX_NAMED || names.iter().any(|name| name.form != Form::Plain) {
            return self.write_to(Some(target));
        }
        for name in names {
            self.write_to(file(self, &target.join(&name.text)));
        }
    }
}
