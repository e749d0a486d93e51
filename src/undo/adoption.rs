//! Closes the turns of processes that ended before they had recorded their last call.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::LazyPlan;
use super::entry::Change;
use super::journal::{Allowance, Remarks, RootJournal};
use super::recorder::{Recorder, journal_name};
use super::snapshot::compare::Snapshot;
use super::store::records::{self, Turn};
use crate::fs::folders;
use crate::problem::Problem;
use crate::store::bytes;
use crate::workspace::Workspace;

impl Recorder {
    /// Gives a notice for each turn that it found changes of.
    pub fn adopt_orphans(
        &mut self,
        workspace: &Workspace,
        plan: LazyPlan,
        stop: &CancellationToken,
    ) -> Result<Vec<String>, Problem> {
        let mut notices = Vec::new();
        for turn in self.blobs.turns("owner NOT NULL", [bytes(&workspace.project.path)])? {
            if !turn.owner.as_ref().is_some_and(|owner| self.blobs.is_alive(owner))
                && self.adopt(&turn, plan, stop)?
            {
                notices.push(format!("Backstay was stopped during a call of “{}”; all that has changed since counts as that turn's, so read its diff before you undo it", turn.title));
            }
        }
        Ok(notices)
    }

    /// Gives the turn whatever has changed since its last call began. Two instances may do so at
    /// once, and only the first to finish counts.
    fn adopt(
        &mut self,
        turn: &Turn,
        plan: LazyPlan,
        stop: &CancellationToken,
    ) -> Result<bool, Problem> {
        let _using = self.blobs.in_use()?;
        let kept = self.blobs.kept_folder(turn.owner.as_deref().unwrap_or_default());
        let bases = self.blobs.exposed_bases(turn.id)?;
        let began = "SELECT (at + 1) * 1000000000 FROM turns WHERE id = ?";
        let since = self.blobs.query(|db| db.query_row(began, [turn.id], |row| row.get(0)))?;
        let plan = (!bases.is_empty()).then(plan).transpose()?.map(Arc::new);
        let mut changes: Vec<Change> = Vec::new();
        for ((root, old), plan) in bases.iter().zip(plan.iter().cycle()) {
            let new = self.scan(root, *old, None, false, plan, stop)?;
            let [before, after] =
                [*old, new].map(|entry| Snapshot { blobs: &self.blobs, root, entry });
            let name = journal_name(root, *old);
            let folders = std::fs::read_dir(&kept).into_iter().flatten().flatten();
            let folders = folders.map(|entry| entry.file_name());
            let newest = folders.filter(|folder| folder.to_string_lossy().starts_with(&name)).max();
            let mut root_journal = RootJournal::recover(
                before,
                plan.clone(),
                kept.join(newest.unwrap_or(name.into())),
            )?;
            let allowance = &mut Allowance::default();
            let remarks = &mut Remarks::default();
            changes.extend(root_journal.changes(before, after, since, allowance, remarks)?);
        }
        let is_first = self.blobs.commit(true, |db| {
            let mut is_open = db.prepare("SELECT 1 FROM turns WHERE id = ? AND owner = ?")?;
            let is_first = is_open.exists((turn.id, &turn.owner))?;
            if is_first {
                records::add_changes(db, turn.id, &changes)?;
                records::close_turn(db, turn.id, None)?;
            }
            Ok(is_first)
        })?;
        if !bases.is_empty() {
            folders::remove_tree(&kept);
        }
        Ok(is_first && !changes.is_empty())
    }
}
