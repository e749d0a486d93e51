//! Finds the turns and operations that a command means, such as the last turn that changed something.

use rusqlite::ToSql;

use super::History;
use super::request::UndoRequest;
use super::selection::Selection;
use crate::problem::Problem;
use crate::store::bytes;
use crate::undo::store::records::{self, Operation, Turn};
use crate::undo::turn::NewTurn;

const OF_CONVERSATION: &str = "(?2 IS NULL OR conversation = ?2)";

impl History<'_> {
    /// Newest first. The condition's parameter is `?2`.
    pub fn turns(&self, condition: &str, parameter: impl ToSql) -> Result<Vec<Turn>, Problem> {
        self.blobs.turns(condition, (bytes(&self.workspace.project.path), parameter))
    }

    fn last_operation(
        &self,
        condition: &str,
        conversation: Option<&str>,
    ) -> Result<Option<Operation>, Problem> {
        let condition = format!("project = ?1 AND {OF_CONVERSATION} AND {condition}");
        Ok(self
            .blobs
            .operations(&condition, (bytes(&self.workspace.project.path), conversation))?
            .pop())
    }

    /// At most `count` of the last turns whose changes still stand, oldest first. They are of one
    /// conversation, and the runs of `sandbox run` count as one.
    pub fn last_changed(
        &self,
        conversation: Option<&str>,
        count: usize,
    ) -> Result<Vec<Turn>, Problem> {
        let standing =
            format!("{OF_CONVERSATION} AND NOT undone AND id IN (SELECT turn FROM changes)");
        let mut turns: Vec<Turn> = Vec::new();
        for turn in self.turns(&standing, conversation)? {
            if turns.len() == count {
                break;
            }
            // Its calls may have cancelled each other out.
            if turns.first().is_none_or(|newest| newest.conversation == turn.conversation)
                && self.has_changes(&Selection::whole(vec![turn.clone()]))?
            {
                turns.push(turn);
            }
        }
        turns.reverse();
        Ok(turns)
    }

    /// The numbers of a conversation's turns whose changes the store has, undone or not.
    pub fn recorded(&self, conversation: &str) -> Result<Vec<u32>, Problem> {
        let turns =
            self.turns("conversation = ?2 AND id IN (SELECT turn FROM changes)", conversation)?;
        Ok(turns.iter().map(|turn| turn.number).collect())
    }

    /// The turns that are still part of the newest conversation, oldest first.
    pub fn spoken(&self) -> Result<Vec<Turn>, Problem> {
        let mut turns =
            self.turns("rewound_by IS NULL AND conversation IS NOT ?2", None::<&str>)?;
        let newest = turns.first().and_then(|turn| turn.conversation.clone());
        turns.retain(|turn| turn.conversation == newest);
        turns.sort_by_key(|turn| turn.number);
        Ok(turns)
    }

    /// A turn of a conversation. One that has no record, as in a fork, gets one with no changes.
    pub fn turn(&self, turn: &NewTurn) -> Result<Turn, Problem> {
        let (conversation, number) = turn.conversation.clone().unzip();
        let find = || {
            let turns = self.turns("conversation = ?2", &conversation)?;
            Ok::<_, Problem>(turns.into_iter().find(|turn| Some(turn.number) == number))
        };
        if find()?.is_none() {
            self.blobs.commit(false, |db| records::add_turn(db, turn, None))?;
        }
        find()?.ok_or_else(crate::undo::store::damaged)
    }

    /// The newest undo that has not been redone.
    pub fn last_undo(&self, conversation: Option<&str>) -> Result<Option<Operation>, Problem> {
        let condition = "reverses IS NULL AND o.id NOT IN (SELECT reverses FROM operations WHERE reverses NOT NULL)";
        self.last_operation(condition, conversation)
    }

    /// An undo or redo that failed, was killed, or is under way in another instance.
    pub fn unfinished(&self, conversation: Option<&str>) -> Result<Option<Operation>, Problem> {
        self.last_operation("NOT finished", conversation)
    }

    /// What `undo` must do before it takes back anything else.
    pub fn undo_to_finish(
        &self,
        conversation: Option<&str>,
    ) -> Result<Option<UndoRequest>, Problem> {
        match self.unfinished(conversation)? {
            Some(redo) if redo.reverses.is_some() => Err(redo.unfinished()),
            undo => Ok(undo.map(UndoRequest::Finish)),
        }
    }

    /// What `redo` does next.
    pub fn next_redo(&self, conversation: Option<&str>) -> Result<Option<UndoRequest>, Problem> {
        match self.unfinished(conversation)?.filter(|it| it.reverses.is_some()) {
            Some(redo) => Ok(Some(UndoRequest::Finish(redo))),
            None => Ok(self.last_undo(conversation)?.map(UndoRequest::Redo)),
        }
    }

    /// Such as `conversation 4f2a…, turn 3`.
    pub fn whose(&self, turn: &Turn) -> String {
        let whose = match &turn.conversation {
            Some(conversation) => format!("conversation {conversation}, turn {}", turn.number),
            None => "`sandbox run`".to_owned(),
        };
        match turn
            .checkout
            .as_ref()
            .filter(|checkout| **checkout != crate::undo::turn::checkout(self.workspace))
        {
            Some(checkout) => format!("{whose}, in {}", self.workspace.dirs.show(checkout)),
            None => whose,
        }
    }
}
