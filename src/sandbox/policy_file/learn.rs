//! Writes the policy that a run's writes and hosts would need.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use crate::fs::event::{FsAction, FsEvent};
use crate::fs::files::Handle;
use crate::fs::observer::{FsObserver, Loss};
use crate::fs::{Content, replace};
use crate::net::Why;
use crate::planner::View;
use crate::policy::exit::Grant;
use crate::policy::file::Rights;
use crate::policy::region::Access;
use crate::problem::Problem;
use crate::sandbox::process::finished::Finished;
use crate::sync::lock;
use crate::workspace::Workspace;
use crate::workspace::policy_file::Rule;

pub struct Learner {
    /// Held from before the run, so that the command cannot lead the file elsewhere.
    folder: Handle,
    name: OsString,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    /// Files that were written in place, and folders whose names changed.
    needed: BTreeSet<PathBuf>,
    made: BTreeSet<PathBuf>,
}

struct Beside(Arc<Mutex<Seen>>, Arc<dyn FsObserver>);

impl FsObserver for Beside {
    fn see(&self, touch: &FsEvent) -> Result<(), Loss> {
        let mut seen = lock(&self.0);
        // What the run made is not there for the next one to name.
        if !touch.path.ancestors().any(|above| seen.made.contains(above)) {
            let in_place = matches!(touch.act, FsAction::Write | FsAction::Mode);
            let path = touch.path.parent().filter(|_| !in_place).unwrap_or(&touch.path);
            seen.needed.insert(path.to_owned());
            seen.made.extend(matches!(touch.act, FsAction::Create).then(|| touch.path.clone()));
        }
        drop(seen);
        self.1.see(touch)
    }

    fn rest(&self) {
        self.1.rest();
    }

    fn lose_sight(&self) {
        self.1.lose_sight();
    }
}

impl Learner {
    pub fn new(file: &Path) -> Result<Self, Problem> {
        let open = || {
            let name = file.file_name().filter(|_| !file.is_dir());
            let name = name.ok_or(std::io::ErrorKind::IsADirectory)?.to_owned();
            let folder = Handle::at(&file.with_file_name("").canonicalize()?)?;
            std::io::Result::Ok(Self { folder, name, seen: Arc::default() })
        };
        open().map_err(|error| {
            Problem::usage(format!("--learn cannot write {}: {error}", file.display()))
                .fix("name a file in a folder that exists")
        })
    }

    /// Hears of each change, and passes it on.
    pub fn beside(&self, observer: Arc<dyn FsObserver>) -> Arc<dyn FsObserver> {
        Arc::new(Beside(self.seen.clone(), observer))
    }

    /// Writes the file, and gives what the user should be told.
    pub fn finish(&self, view: &View, finished: &Finished) -> Result<Vec<String>, Problem> {
        let workspace = &view.workspace;
        let blocked = finished.blocked_writes.as_ref().ok_or_else(|| {
            Problem::failed("nothing was learnt, since the command ran without a journal")
                .fix("use the bwrap or landlock back end, with undo.journal on")
        })?;
        let mut needed = lock(&self.seen).needed.clone();
        let mut notes = Vec::new();
        for path in blocked.iter().map(|write| Path::new(&write.path)) {
            let folder = path.ancestors().skip(1).find(|above| above.is_dir());
            let folder = folder.filter(|folder| !workspace.dirs.home.starts_with(folder));
            let is_open = view.plan.at(path).1.access == Access::Read
                && !["/dev", "/proc", "/sys"].iter().any(|top| path.starts_with(top));
            match folder.or(path.is_file().then_some(path)).filter(|_| is_open) {
                Some(path) => drop(needed.insert(path.to_owned())),
                None => notes
                    .push(format!("left out of the policy: a write to {}", workspace.show(path))),
            }
        }
        let mut allow = Vec::new();
        let mut deny = Vec::new();
        let mut hosts = BTreeSet::new();
        let mut denied_hosts = Vec::new();
        if let Some(policy) = &workspace.policy {
            let entries = |rules: &[Rule]| {
                rules.iter().map(|it| entry(&it.path, it.rights, workspace)).collect()
            };
            (allow, deny) = (entries(&policy.allow), entries(&policy.deny));
            hosts.extend(policy.network.allow.iter().map(quoted));
            denied_hosts.extend(policy.network.deny.iter().map(quoted));
            needed.retain(|path| !policy.rights_at(path).write);
        }
        let outermost =
            needed.iter().filter(|path| !path.ancestors().skip(1).any(|it| needed.contains(it)));
        allow.extend(outermost.map(|path| entry(path, Rights::ALL, workspace)));
        let wanted =
            finished.traffic.troubles.iter().filter_map(|it| match (&it.wanted, &it.why) {
                (Grant::Host(host), Why::Refused(_) | Why::Unjudged | Why::Failed(_)) => Some(host),
                _ => None,
            });
        let is_new = |host: &&_| {
            workspace
                .policy
                .as_ref()
                .is_none_or(|it| !it.network.denies(host) && it.network.admit(host).is_err())
        };
        hosts.extend(finished.traffic.reached.iter().chain(wanted).filter(is_new).map(quoted));

        let list = |entries: Vec<String>| match entries.is_empty() {
            true => " []".to_owned(),
            false => entries.iter().flat_map(|entry| ["\n    - ", entry]).collect(),
        };
        let [allow, deny, hosts, denied_hosts] =
            [allow, deny, Vec::from_iter(hosts), denied_hosts].map(list);
        let text = format!(
            "api_version: \"assay/v1\"\nfs:\n  allow:{allow}\n  deny:{deny}\nnet:\n  allow:{hosts}\n  deny:{denied_hosts}\n"
        );
        let name = self.name.display();
        replace(&self.folder, &self.name, Content::bytes(text.as_bytes()).edit(), None)
            .map_err(|error| Problem::caused(format!("cannot write {name}"), &error))?;
        notes.push(format!(
            "wrote {name}; the command chose what is in it, so read it before you use it"
        ));
        Ok(notes)
    }
}

/// A JSON string is a YAML one too.
fn quoted(text: impl ToString) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

fn entry(path: &Path, rights: Rights, workspace: &Workspace) -> String {
    let starts = [("${CWD}", workspace.folder.as_path()), ("${HOME}", &workspace.dirs.home)];
    let within =
        starts.into_iter().find_map(|(name, start)| Some((name, path.strip_prefix(start).ok()?)));
    let (start, rest) = within.unwrap_or(("", path.strip_prefix("/").unwrap_or(path)));
    let rest = globset::escape(&rest.to_string_lossy());
    let path = quoted(if rest.is_empty() && !start.is_empty() {
        start.to_owned()
    } else {
        format!("{start}/{rest}")
    });
    match rights {
        Rights::ALL => path,
        _ => format!("{{ path: {path}, access: [{}] }}", rights.words().join(", ")),
    }
}
