//! Decides whose the files at the suspected floors are, and so which of them go to quarantine.
//!
//! A file stays if it is as it was before its floor was lifted, if the user made or allowed it, or
//! if the user's history vouches for its content. A new floor in which nothing stays goes whole.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::baseline::Baseline;
use super::offence::{Offence, Planted};
use super::quarantine;
use super::suspects::{Suspect, harmful_setting};
use crate::diagnostics::OrLog;
use crate::fs::files;
use crate::planner::View;
use crate::sandbox::evidence::activity::{Activity, Contents, FileState, read_contents};

/// Gives those of the files whose content no command authored.
type Vouch<'a> = &'a mut dyn FnMut(&[(&PathBuf, &FileState)]) -> HashSet<PathBuf>;

impl Baseline {
    /// The git configs that a grant opened, and that have gained a setting which may run a program.
    pub(super) fn harmful_configs(&self, view: &View) -> impl Iterator<Item = Planted> {
        self.configs.iter().filter_map(|(path, before)| {
            let earlier = before.get(path).cloned();
            let old = earlier.as_ref().and_then(|it| it.version.as_ref());
            let reason = harmful_setting(view, path, old.map_or(&[], |old| &old.bytes))?;
            Some(Planted { path: path.clone(), reason: Offence::AtFloor(reason), earlier })
        })
    }

    /// Of the suspects, what is neither as it was nor from the user's own history. Also gives all that it read.
    pub(super) fn examine(
        &self,
        suspects: Vec<Suspect>,
        view: &View,
        activity: &Activity,
        vouch: Vouch,
        has_jobs: bool,
        is_users: &dyn Fn(&Path) -> bool,
    ) -> (Vec<Planted>, Contents) {
        let earlier =
            |path: &Path| activity.lifted.values().find_map(|contents| contents.get(path));
        // A command that races its own system calls can hide from the journal, so after an
        // injection hit the journal's word does not count.
        let trusts_journal = |path: &Path| {
            !view.workspace.tainted && !activity.lifted.keys().any(|floor| path.starts_with(floor))
        };
        let is_accepted = |path: &Path| {
            activity.accepted.iter().any(|floor| path.starts_with(floor))
                || (trusts_journal(path) && is_users(path))
                || self.killed.as_ref().is_some_and(|killed| killed.rules_out(path, &self.plan))
        };
        let found: Vec<(Suspect, Contents)> = suspects
            .into_iter()
            .map(|suspect| {
                let mut contents = read_contents(&suspect.path, &view.plan);
                let changed = contents.iter().filter(|(path, state)| {
                    !is_accepted(path) && earlier(path).is_none_or(|earlier| !state.is_as(earlier))
                });
                if suspect.could_be_checked_out
                    && changed.filter(|(path, state)| cut_subjects(path, state)).count() > 0
                {
                    contents = read_contents(&suspect.path, &view.plan);
                }
                (suspect, contents)
            })
            .collect();
        let is_changed = |(path, state): &(&PathBuf, &FileState)| {
            !is_accepted(path) && earlier(path).is_none_or(|earlier| !state.is_as(earlier))
        };
        let from_git = found.iter().filter(|(suspect, _)| suspect.could_be_checked_out);
        let candidates = from_git.flat_map(|(_, contents)| contents.iter().filter(is_changed));
        // Through another name or an open descriptor, it could be changed after it has passed.
        let is_settled = |(path, state): &(&PathBuf, &FileState)| {
            let is_plain = state
                .version
                .as_ref()
                .is_some_and(|it| *it == it.without_harmful_subjects(is_prose(path)));
            is_plain && !state.has_other_names && !(has_jobs && is_being_written(path))
        };
        let vouched = vouch(&candidates.filter(is_settled).collect::<Vec<_>>());

        let mut planted = Vec::<Planted>::new();
        let mut seen = BTreeSet::new();
        let mut has_planted_first = false;
        for (Suspect { path, reason, comes_second, .. }, contents) in &found {
            if *comes_second && has_planted_first {
                break;
            }
            let authored =
                contents.iter().filter(is_changed).filter(|(path, _)| !vouched.contains(*path));
            let authored: Vec<&PathBuf> = authored.map(|(path, _)| path).collect();
            let is_new = !activity.lifted.keys().any(|floor| path.starts_with(floor));
            let goes_whole = is_new && authored.len() == contents.len() && !is_accepted(path);
            for path in if goes_whole { vec![path] } else { authored } {
                if !path.ancestors().any(|above| seen.contains(above)) {
                    seen.insert(path.clone());
                    has_planted_first |= !comes_second;
                    planted.push(Planted {
                        path: path.clone(),
                        reason: Offence::AtFloor(reason.clone()),
                        earlier: earlier(path).cloned(),
                    });
                }
            }
        }
        (planted, found.into_iter().flat_map(|(_, contents)| contents).collect())
    }
}

fn is_prose(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["md", "mdc", "txt"].iter().any(|known| ending == *known))
}

/// Takes a commit's subject, which a command may have chosen, out of a conflict's marks. Says whether it did.
fn cut_subjects(path: &Path, state: &FileState) -> bool {
    let Some(version) = state.version.as_ref().filter(|it| !it.is_link && !state.has_other_names)
    else {
        return false;
    };
    let plain = version.without_harmful_subjects(is_prose(path));
    plain != *version
        && quarantine::put_back(path, &FileState { version: Some(plain), ..state.clone() })
            .or_warn()
            .is_some()
}

fn is_being_written(path: &Path) -> bool {
    let held = files::Handle::at(path);
    held.and_then(|held| held.reader()).is_ok_and(|file| crate::fs::lease::has_writer(&file))
}
