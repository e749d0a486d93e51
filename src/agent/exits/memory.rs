//! What a turn remembers of its exits, so that trying again wins nothing.

use std::cell::RefCell;

use serde_json::Value;

use super::{Docket, Matter};
use crate::policy::exit::{Exit, Grant};
use crate::protocol::{ExitKind, Judge};
use crate::review::{Ruling, Verdict};

const REFUSALS_IN_A_ROW: u32 = 3;
const REFUSALS_IN_A_TURN: u32 = 10;

#[derive(Default)]
pub struct Memory {
    pub(super) state: RefCell<State>,
    /// The last refusal that the user can override, with its grounds. It outlasts its turn.
    pub(super) refused: RefCell<Option<(Docket, String)>>,
}

#[derive(Default)]
pub(super) struct State {
    verdicts: Vec<(Vec<Key>, Verdict)>,
    overridden: Vec<Key>,
    denied: Vec<Grant>,
    /// Allowed after their client had given up.
    retries: Vec<(Grant, Judge)>,
    in_a_row: u32,
    in_the_turn: u32,
}

#[derive(Clone, PartialEq)]
struct Key {
    kind: ExitKind,
    grant: Grant,
    /// For the kinds where what is done matters, and not only what is opened.
    action: Option<Value>,
}

impl Key {
    fn of(exit: &Exit, matter: &Matter) -> Self {
        let is_capability = matches!(
            exit.kind,
            ExitKind::Write | ExitKind::Host | ExitKind::Socket | ExitKind::Device
        );
        Self {
            kind: exit.kind,
            grant: exit.grant.clone(),
            action: (!is_capability).then(|| matter.action()),
        }
    }

    /// Rewording a command does not make its exit a new one. Every run outside has the same grant, though.
    fn is_like(&self, other: &Self) -> bool {
        self == other
            || (self.grant == other.grant
                && self.kind == other.kind
                && self.grant != Grant::Outside)
    }
}

fn keys(docket: &Docket) -> Vec<Key> {
    docket.exits.iter().map(|exit| Key::of(exit, &docket.matter)).collect()
}

impl Memory {
    pub fn end_turn(&self) {
        self.state.take();
    }
}

impl State {
    /// A refusal stands for whatever includes all that was refused, and an allow for any part of what was allowed.
    pub fn verdict(&self, docket: &Docket) -> Option<Verdict> {
        let wanted = keys(docket);
        let with =
            |ruling| self.verdicts.iter().filter(move |(_, verdict)| verdict.ruling() == ruling);
        let repeats = |(known, _): &&(Vec<Key>, Verdict)| {
            known.iter().all(|key| wanted.iter().any(|new| new.is_like(key)))
        };
        let allowed = || {
            let allows =
                wanted.iter().map(|key| with(Ruling::Allow).find(|(known, _)| known.contains(key)));
            allows.collect::<Option<Vec<_>>>()?.pop()
        };
        let found = with(Ruling::Refuse)
            .find(repeats)
            .or_else(|| with(Ruling::Unsure).find(repeats))
            .or_else(allowed);
        found.map(|(_, verdict)| verdict.clone())
    }

    pub fn keep(&mut self, docket: &Docket, verdict: &Verdict) {
        self.verdicts.push((keys(docket), verdict.clone()));
        match verdict.ruling() {
            Ruling::Allow => self.in_a_row = 0,
            Ruling::Refuse => {
                (self.in_a_row, self.in_the_turn) = (self.in_a_row + 1, self.in_the_turn + 1)
            }
            Ruling::Unsure => {}
        }
    }

    pub fn is_paused(&self) -> bool {
        self.in_a_row >= REFUSALS_IN_A_ROW || self.in_the_turn >= REFUSALS_IN_A_TURN
    }

    pub fn override_for(&mut self, docket: &Docket) {
        self.overridden.extend(keys(docket));
    }

    pub fn is_overridden(&self, exit: &Exit, matter: &Matter) -> bool {
        self.overridden.contains(&Key::of(exit, matter))
    }

    pub fn deny(&mut self, exits: &[Exit]) {
        self.denied.extend(exits.iter().map(|exit| exit.grant.clone()));
    }

    pub fn was_denied(&self, exit: &Exit) -> bool {
        self.denied.contains(&exit.grant)
    }

    pub fn owe_retry(&mut self, exit: &Exit, judge: Judge) {
        self.retries.push((exit.grant.clone(), judge));
    }

    pub fn is_owed_retry(&self, exit: &Exit) -> bool {
        self.retries.iter().any(|(grant, _)| *grant == exit.grant)
    }

    pub fn take_retry(&mut self, exit: &Exit) -> Option<Judge> {
        let at = self.retries.iter().position(|(grant, _)| *grant == exit.grant)?;
        Some(self.retries.remove(at).1)
    }
}
