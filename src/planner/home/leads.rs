//! Keeps the list of a project's leads that open something: those that the user made. A *lead* is a link, or a
//! path in a manifest, that leads out of the project into a closed folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::dependencies::{Lead, Reader};
use super::path_sources::{self, Unwatched};
use super::verdicts::{Others, Verdict, Verdicts};
use crate::diagnostics::OrLog;
use crate::planner::index::{Index, Search};
use crate::workspace::packages;

/// A dependency's own path dependencies are followed this far.
const MAX_DEPTH: usize = 4;

pub struct Leads {
    pub verdicts: Verdicts,
    unwatched: Unwatched,
    /// The user's, by the link or manifest that they come from.
    by_source: BTreeMap<PathBuf, Vec<Lead>>,
    /// Sources with a lead that another running Backstay has yet to judge.
    undecided: BTreeSet<PathBuf>,
    has_looked: bool,
}

impl Leads {
    pub fn new(data: &Path) -> Self {
        Self {
            verdicts: Verdicts::new(data),
            unwatched: Unwatched::default(),
            by_source: BTreeMap::new(),
            undecided: BTreeSet::new(),
            has_looked: false,
        }
    }

    /// Judges what is new in the index. `was_busy` says that a call may have written since the last time.
    pub fn update(
        &mut self,
        index: &mut Index,
        reader: &Reader,
        outside: &[PathBuf],
        was_busy: bool,
    ) {
        let mut sources = std::mem::take(&mut index.new_leads);
        // The index finds an environment of any name, and does not watch its packages.
        let environments =
            Vec::from_iter(sources.extract_if(.., |it| it.ends_with("site-packages")));
        let roots: Vec<&Path> = index.writable_roots().collect();
        let unwatched = roots.iter().flat_map(|root| path_sources::within(root));
        sources.extend(
            self.unwatched.changed(unwatched.chain(environments).chain(outside.iter().cloned())),
        );
        sources.append(&mut self.undecided);
        self.by_source
            .retain(|source, _| source.symlink_metadata().is_ok() && !sources.contains(source));
        let found: Vec<(PathBuf, BTreeSet<Lead>)> = sources
            .into_iter()
            .map(|source| (source.clone(), reader.leads_of(&source)))
            .filter(|it| !it.1.is_empty())
            .collect();
        // The first look also clears away what a killed Backstay left.
        if found.is_empty() && std::mem::replace(&mut self.has_looked, true) {
            return;
        }
        let others = self.verdicts.others(&roots);
        for (source, leads) in found {
            let near = others
                .iter()
                .filter(|(root, _)| source.starts_with(root))
                .map(|(_, others)| *others);
            let others = near
                .fold(Others::None, |worst, others| if others > worst { others } else { worst });
            let mut users = Vec::new();
            for lead in leads {
                let verdict = self.verdicts.of(&lead).or(match others {
                    _ if was_busy => Some(Verdict::Commands),
                    Others::Killed => Some(Verdict::Commands),
                    Others::Running => None,
                    Others::None => Some(Verdict::Users),
                });
                match verdict {
                    Some(verdict) => self.verdicts.give(&lead, verdict),
                    None => drop(self.undecided.insert(source.clone())),
                }
                if verdict == Some(Verdict::Users) {
                    self.follow(lead, reader, &mut users, 0);
                }
            }
            self.by_source.insert(source, users);
        }
        // After a failure they stay unsaved, and the next launch reports it.
        self.verdicts.save().or_warn();
    }

    fn follow(&self, lead: Lead, reader: &Reader, users: &mut Vec<Lead>, depth: usize) {
        if users.iter().any(|known| known.target == lead.target) {
            return;
        }
        let manifests = packages::path_sources_in(&lead.target)
            .filter(|_| lead.search == Search::Opened && depth < MAX_DEPTH);
        let further: Vec<Lead> =
            manifests.flat_map(|manifest| reader.leads_of(&manifest)).collect();
        users.push(lead);
        for lead in
            further.into_iter().filter(|lead| self.verdicts.of(lead) != Some(Verdict::Commands))
        {
            self.follow(lead, reader, users, depth + 1);
        }
    }

    /// The user's leads whose link or manifest lies in one of these folders.
    pub fn within<'a>(&'a self, tops: &'a [PathBuf]) -> impl Iterator<Item = &'a Lead> {
        let own = self
            .by_source
            .iter()
            .filter(|(source, _)| tops.iter().any(|top| source.starts_with(top)));
        own.flat_map(|(_, leads)| leads)
    }
}
