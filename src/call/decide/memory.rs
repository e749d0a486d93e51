//! What a turn remembers of its exits, so that trying again wins nothing.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::Value;

use crate::call::assess::assessed::Assessed;
use crate::policy::assessment::ExitBatch;
use crate::policy::exit::{Exit, Grant};
use crate::policy::route::TurnAnswers;
use crate::protocol::{ExitKind, ExitRecord, Judge};
use crate::review::{Ruling, Verdict};

const REFUSALS_IN_A_ROW: u32 = 3;
const REFUSALS_IN_A_TURN: u32 = 10;

#[derive(Default)]
pub struct Memory {
    pub(super) state: RefCell<State>,
    /// The last refusal that the user can override. It outlasts its turn.
    pub(super) refused: RefCell<Option<Refused>>,
    /// Held from a question about exits until its answer is recorded, since that may settle the next.
    pub(super) asking: tokio::sync::Mutex<()>,
    /// The exits that the running rehearsal would have needed.
    pub withheld: RefCell<Vec<ExitRecord>>,
}

pub struct Refused {
    pub assessed: Rc<Assessed>,
    pub batch: ExitBatch,
    pub grounds: String,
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
    fn of(exit: &Exit, assessed: &Assessed) -> Self {
        let is_capability = matches!(
            exit.kind,
            ExitKind::Write | ExitKind::Host | ExitKind::Socket | ExitKind::Device
        );
        Self {
            kind: exit.kind,
            grant: exit.grant.clone(),
            action: (!is_capability).then(|| assessed.action()),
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

fn keys(exits: &[Exit], assessed: &Assessed) -> Vec<Key> {
    exits.iter().map(|exit| Key::of(exit, assessed)).collect()
}

impl Memory {
    pub fn end_turn(&self) {
        self.state.take();
    }
}

impl State {
    /// A refusal stands for whatever includes all that was refused, and an allow for any part of what was allowed.
    pub fn verdict(&self, exits: &[Exit], assessed: &Assessed) -> Option<Verdict> {
        let wanted = keys(exits, assessed);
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

    pub fn keep(&mut self, exits: &[Exit], assessed: &Assessed, verdict: &Verdict) {
        self.verdicts.push((keys(exits, assessed), verdict.clone()));
        match verdict.ruling() {
            Ruling::Allow => self.in_a_row = 0,
            Ruling::Refuse => {
                self.in_a_row += 1;
                self.in_the_turn += 1;
            }
            Ruling::Unsure => {}
        }
    }

    pub fn is_paused(&self) -> bool {
        self.in_a_row >= REFUSALS_IN_A_ROW || self.in_the_turn >= REFUSALS_IN_A_TURN
    }

    pub fn override_for(&mut self, exits: &[Exit], assessed: &Assessed) {
        self.overridden.extend(keys(exits, assessed));
    }

    /// For `route`.
    pub fn answers(&self, exits: &[Exit], assessed: &Assessed) -> TurnAnswers {
        let overridden =
            keys(exits, assessed).into_iter().filter(|key| self.overridden.contains(key));
        TurnAnswers {
            overridden: overridden.map(|key| (key.kind, key.grant)).collect(),
            late: self.retries.clone(),
            denied: self.denied.clone(),
            reviewer_is_paused: self.is_paused(),
        }
    }

    pub fn deny(&mut self, exits: &[Exit]) {
        self.denied.extend(exits.iter().map(|exit| exit.grant.clone()));
    }

    pub fn owe_retry(&mut self, exit: &Exit, judge: Judge) {
        self.retries.push((exit.grant.clone(), judge));
    }

    pub fn is_owed_retry(&self, exit: &Exit) -> bool {
        self.retries.iter().any(|(grant, _)| *grant == exit.grant)
    }

    pub fn use_retry(&mut self, exit: &Exit) {
        if let Some(at) = self.retries.iter().position(|(grant, _)| *grant == exit.grant) {
            self.retries.remove(at);
        }
    }
}
