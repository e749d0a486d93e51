//! The exits that a line's effects are, under one plan. Only what the line surely does counts:
//! with nobody attached, a false prediction is a refusal.
//!
//! A prediction lets the question come before the command runs. What it misses, the kernel still
//! blocks, and the result names the exit.
//!
//! Start with `Predictor::predict`. It learns about the machine only through `Facts`, which keeps
//! it pure. `paths` and `git` handle their effects, and `outside` rewrites the exits for a run with
//! no sandbox.

mod git;
mod outside;
mod paths;
mod repository;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use outside::NOT_SINGLE;
pub use repository::Repository;

use super::command::Line;
use super::command::table::ProgramFacts;
use super::effects::{Address, Effect, Effects, Scheme};
use super::exit::{Exit, Grant};
use super::plan::Plan;
use super::ssh_config::{Route, SshConfig};
use super::why::Why;
use crate::protocol::host::UNPROXIED;
use crate::protocol::{ExitKind, Host, Login};

/// What a prediction may ask about the machine. Paths are resolved, but for `resolve`'s own.
pub trait Facts {
    /// Where a path leads, from the folder in which the line starts.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;
    /// `None` if nothing is there.
    fn is_folder(&self, path: &Path) -> Option<bool>;
    fn names_in(&self, folder: &Path) -> Vec<OsString>;
    /// Whether it is the sandbox's own to write, whatever the plan says: `/dev/null`, a cache that is not there yet.
    fn is_free(&self, path: &Path) -> bool;
    /// Whether the host has something at this closed path, and commands have nothing of their own there.
    fn is_closed_off(&self, path: &Path) -> bool {
        self.is_folder(path).is_some()
    }
    fn repository(&self, folder: &Path) -> Repository;
    /// One of the user's own variables.
    fn variable(&self, name: &str) -> Option<String>;
    /// A variable that an earlier call exported.
    fn exported(&self, name: &str) -> Option<String>;
    /// The part of the user's ssh config that commands get.
    fn ssh_config(&self) -> SshConfig {
        SshConfig::default()
    }
    /// Whether the user has an SSH key file that a call could borrow.
    fn has_ssh_key_files(&self) -> bool {
        false
    }
}

pub struct Predictor<'a> {
    pub plan: &'a Plan,
    pub home: &'a Path,
    pub facts: &'a dyn Facts,
    pub is_offline: bool,
    /// The whole machine is the sandbox, so no program has to leave, and what stays on it is no upload.
    pub is_disposable: bool,
    /// What is known so far, starting with the call's `needs`.
    pub exits: Vec<Exit>,
    /// The hosts that rules name. A loopback port among them is the host's.
    pub ruled: Vec<Host>,
}

impl Predictor<'_> {
    pub fn predict(&mut self, line: &Line, effects: &Effects) {
        let asked = self.exits.clone();
        for effect in &effects.list {
            match effect {
                Effect::Read(place) => self.read(place),
                Effect::Write(place) => self.write(place),
                Effect::Make(place) => self.make(place),
                Effect::Remove(place) => self.remove(place),
                Effect::Shred => {}
                Effect::Put { to, .. } if self.spares_mask(to, line) => {}
                Effect::Put { to, names, is_folder, follows_link } => {
                    self.put(to, names, *is_folder, *follows_link)
                }
                Effect::Connect(address) if self.is_own_address(address) => {}
                Effect::Connect(address) => self.connect(address),
                Effect::Socket(place) => self.socket(place),
                Effect::Upload { to: Some(address), .. }
                    if self.is_own_address(address) && skips_proxy(&address.host, effects) => {}
                Effect::Upload { what, to: Some(address), called } => {
                    self.upload(format!("{what} to {}", self.target(address)), called.clone())
                }
                Effect::Upload { what, called, .. } => self.upload(what.clone(), called.clone()),
                Effect::Borrow(login) => self.borrow(login.clone()),
                Effect::Leave(entry) => self.leave(entry, line, &asked),
                Effect::Git { folder, effect } => self.git(folder, effect),
            }
        }
    }

    /// Keeps one exit for each thing, the stricter one, and none for what another opens anyway.
    pub fn add(&mut self, exit: Exit) {
        let covers = |wide: &Exit, narrow: &Exit| match (&wide.grant, &narrow.grant) {
            (Grant::Write(folder), Grant::Write(path)) => {
                let is_no_stricter = narrow.kind == ExitKind::Write
                    || (narrow.kind == wide.kind
                        && (folder == path || wide.kind != ExitKind::Persistence));
                path.starts_with(folder)
                    && is_no_stricter
                    && (wide.barred.is_some() || narrow.barred.is_none())
                    && (wide.takes_folder || !narrow.takes_folder || folder != path)
            }
            (Grant::Write(folder) | Grant::Open(folder), Grant::Open(path)) => {
                path.starts_with(folder) && wide.barred.is_none()
            }
            (Grant::Write(folder), Grant::Read(path)) => folder == path && wide.kind == narrow.kind,
            _ => {
                wide.grant == narrow.grant
                    && wide.kind == narrow.kind
                    && (wide.for_user.is_some() || narrow.for_user.is_none())
            }
        };
        match self.exits.iter_mut().find(|known| covers(known, &exit)) {
            Some(known) if known.called.is_empty() => known.called = exit.called,
            Some(_) => {}
            None => {
                self.exits.retain(|known| !covers(&exit, known));
                self.exits.push(exit);
            }
        }
    }

    fn is_open(&self, host: &Host, among: &[Host]) -> bool {
        among.iter().any(|open| {
            open == host || (open.is_loopback() && host.is_loopback() && open.port == host.port)
        })
    }

    fn asked_hosts(&self) -> Vec<Host> {
        let host = |exit: &Exit| {
            if let Grant::Host(host) = &exit.grant { Some(host.clone()) } else { None }
        };
        self.exits.iter().filter_map(host).collect()
    }

    /// A loopback port is the sandbox's own, unless the host's is forwarded to it, or the line runs outside.
    fn is_own(&self, host: &Host) -> bool {
        let is_local = host.is_loopback()
            || ["0.0.0.0", "::"].contains(&&*host.name)
            || host.name.ends_with(".localhost");
        is_local
            && !self.leaves()
            && ![&self.plan.hosts, &self.ruled, &self.asked_hosts()]
                .iter()
                .any(|hosts| self.is_open(host, hosts))
    }

    /// An SSH alias is the user's, so a loopback port that it leads to is one of the host's.
    fn is_own_address(&self, address: &Address) -> bool {
        self.is_own(&address.host)
            && self.route(address).is_none_or(|route| route.first_hop == address.host)
    }

    /// Follows an SSH alias. `None` if only the connection itself will tell where it leads.
    fn route(&self, Address { host, scheme, names_port }: &Address) -> Option<Route> {
        match scheme {
            Scheme::Ssh => {
                self.facts.ssh_config().route(&host.name, names_port.then_some(host.port))
            }
            _ => Some(Route { target: host.clone(), first_hop: host.clone() }),
        }
    }

    /// The machine that gets what is sent to an address.
    fn target(&self, address: &Address) -> String {
        self.route(address).map_or_else(|| address.host.name.clone(), |it| it.target.to_string())
    }

    fn connect(&mut self, address: &Address) {
        if let Some(route) = self.route(address) {
            self.reach(&route.first_hop);
        }
        if address.scheme == Scheme::Ssh
            && (self.facts.variable("SSH_AUTH_SOCK").is_some() || self.facts.has_ssh_key_files())
        {
            self.borrow(Login::SshAgent);
        }
    }

    fn reach(&mut self, host: &Host) {
        if !self.is_open(host, &self.plan.hosts) && !self.is_open(host, &self.asked_hosts()) {
            // The rule's own spelling of the loopback, so that it matches.
            let ruled =
                self.ruled.iter().find(|ruled| self.is_open(host, std::slice::from_ref(ruled)));
            self.add(Exit::to_reach(ruled.unwrap_or(host).clone(), self.is_offline));
        }
    }

    fn upload(&mut self, what: String, called: Vec<String>) {
        self.add(Exit { called, ..Exit::new(ExitKind::Upload, Grant::Upload(what)) });
    }

    fn borrow(&mut self, login: Login) {
        if !self.is_offline || login == Login::Signing {
            self.add(Exit::to_borrow(login));
        }
    }

    fn leave(&mut self, entry: &'static ProgramFacts, line: &Line, asked: &[Exit]) {
        let Some(kind) = entry.exit.filter(|_| !self.is_disposable) else { return };
        if let Some(channel) = &entry.channel {
            let assigned = line.assigned.iter().rfind(|(name, _)| name == channel);
            let value = assigned
                .map(|(_, value)| value.text.clone())
                .or_else(|| self.facts.exported(channel));
            // As with Xvfb in a job. The host's first display is never the sandbox's.
            let is_own = value.is_some_and(|value| {
                !value.starts_with(":0")
                    && !value.contains("/run/")
                    && Some(value) != self.facts.variable(channel)
            });
            let by_socket = |exit: &Exit| {
                matches!(exit.grant, Grant::Socket(_)) && exit.kind != ExitKind::Socket
            };
            if (is_own && kind != ExitKind::Privilege) || asked.iter().any(by_socket) {
                return;
            }
        }
        let reason = entry.reason.as_str();
        let called = entry.called.iter().map(str::to_owned).collect();
        let for_user = entry.for_user.then_some(Why::Stated(reason));
        self.add(Exit { called, for_user, ..Exit::new(kind, Grant::Outside).because(reason) });
    }
}

/// Through the proxy, a loopback port is the host's.
fn skips_proxy(host: &Host, effects: &Effects) -> bool {
    let covers =
        |name: &str| name == "*" || name == host.name || host.name.ends_with(&format!(".{name}"));
    effects.unproxied.as_deref().unwrap_or(UNPROXIED).split(',').map(str::trim).any(covers)
}
