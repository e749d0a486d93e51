//! Remembers which leads are the user's. One that appeared while a command ran opens nothing, in this
//! conversation or a later one.
//!
//! `leads/` in the data folder holds an empty file for each verdict, named by a digest of the lead. It also
//! holds a locked file for each write root in which some Backstay runs commands. Another Backstay takes no
//! new lead there for the user's. If that lock is free, its owner was killed before it had judged what its
//! commands left, and every new lead there is refused.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::dependencies::Lead;
use crate::diagnostics::OrLog;
use crate::fs::folders;

const BUSY: &str = "busy";

/// Who made a lead.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Users,
    Commands,
}

pub struct Verdicts {
    folder: PathBuf,
    /// Nothing is written before the first real command, so a rehearsal leaves no trace.
    unsaved: BTreeMap<String, Verdict>,
    /// Our own file for each write root, and its lock.
    busy: BTreeMap<PathBuf, (PathBuf, File)>,
    /// What killed instances left, to be removed once the verdicts that follow from it are saved.
    stale: Vec<PathBuf>,
}

/// The other instances that run, or ran, commands in a write root.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Others {
    None,
    Running,
    Killed,
}

impl Verdicts {
    pub fn new(data: &Path) -> Self {
        Self {
            folder: data.join("leads"),
            unsaved: BTreeMap::new(),
            busy: BTreeMap::new(),
            stale: Vec::new(),
        }
    }

    pub fn of(&self, lead: &Lead) -> Option<Verdict> {
        let key = key(lead);
        let is_saved = |verdict: &Verdict| self.file(&key, *verdict).exists();
        [Verdict::Commands, Verdict::Users]
            .into_iter()
            .find(is_saved)
            .or(self.unsaved.get(&key).copied())
    }

    pub fn give(&mut self, lead: &Lead, verdict: Verdict) {
        self.unsaved.insert(key(lead), verdict);
    }

    fn file(&self, key: &str, verdict: Verdict) -> PathBuf {
        self.folder
            .join(format!("{}-{key}", if verdict == Verdict::Users { "users" } else { "commands" }))
    }

    /// For each write root in which another instance is or was at work. `covered` are the roots whose leads
    /// the caller is about to judge.
    pub fn others(&mut self, covered: &[&Path]) -> Vec<(PathBuf, Others)> {
        let mut found = Vec::new();
        for path in folders::list(&self.folder.join(BUSY))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
        {
            if self.busy.values().any(|(own, _)| *own == path) || self.stale.contains(&path) {
                continue;
            }
            let opened = fs::read(&path).and_then(|root| Ok((root, File::open(&path)?)));
            let Some((root, file)) = opened.or_log() else {
                continue;
            };
            let root: PathBuf =
                <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(root).into();
            let is_killed = file.try_lock_shared().is_ok();
            if is_killed
                && root.is_absolute()
                && (covered.iter().any(|it| root.starts_with(it)) || !root.exists())
            {
                self.stale.push(path);
            }
            found.extend(
                root.is_absolute()
                    .then_some((root, if is_killed { Others::Killed } else { Others::Running })),
            );
        }
        found
    }

    /// Must come before a command can write in these roots.
    pub fn begin<'a>(&mut self, roots: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        for root in roots {
            if !self.busy.contains_key(root) {
                fs::create_dir_all(self.folder.join(BUSY))?;
                let path = self.folder.join(BUSY).join(format!("{:016x}", fastrand::u64(..)));
                let mut file = File::create_new(&path)?;
                file.lock()?;
                io::Write::write_all(&mut file, root.as_os_str().as_encoded_bytes())?;
                self.busy.insert(root.to_owned(), (path, file));
            }
        }
        self.save()
    }

    pub fn save(&mut self) -> io::Result<()> {
        if self.busy.is_empty() {
            return Ok(());
        }
        for (key, verdict) in &self.unsaved {
            File::create(self.file(key, *verdict))?;
        }
        self.unsaved.clear();
        for path in self.stale.drain(..) {
            fs::remove_file(path).or_log();
        }
        Ok(())
    }

    pub fn has_begun(&self) -> bool {
        !self.busy.is_empty()
    }

    /// For when every lead has been judged, and no command runs. After a failure, the next start takes it for a kill.
    pub fn end(&mut self) {
        if self.save().or_warn().is_some() {
            for (path, _) in self.busy.values() {
                fs::remove_file(path).or_warn();
            }
        }
    }
}

fn key(lead: &Lead) -> String {
    let [source, target] =
        [&lead.source, &lead.target].map(|path| path.as_os_str().as_encoded_bytes());
    blake3::hash(&[source, b"\0", target].concat()).to_hex()[..32].to_owned()
}
