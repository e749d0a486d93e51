//! Jobs end with their conversation, so the user is asked before they leave one that has any.

use std::time::Instant;

use super::{App, Effect, Leaving};
use crate::protocol::{Command, Confirm};
use crate::text::counted;
use crate::tui::dialog::Dialog;
use crate::tui::input::{Handled, Input};
use crate::tui::keys::Action;

impl App {
    /// Such as `3 jobs`.
    pub(super) fn running_jobs(&self) -> Option<String> {
        let count = self.status.as_ref().map_or(0, |status| status.running_jobs);
        (count > 0).then(|| counted(count, "job"))
    }

    pub(super) fn leave(&mut self, effect: Effect) {
        match self.running_jobs() {
            Some(_) => self.leaving = Some(Leaving { dialog: None, effect }),
            None => self.effects.push_back(effect),
        }
    }

    pub(super) fn open_leaving(&mut self, now: Instant) {
        let jobs = self.running_jobs().unwrap_or_default();
        if let Some(leaving) = &mut self.leaving {
            let question = || Confirm {
                title: format!("Leave, and stop {jobs}?"),
                action: "Jobs end with their conversation. /jobs lists them.".into(),
                yes: "leave".into(),
                no: "stay".into(),
                ..Confirm::default()
            };
            leaving.dialog.get_or_insert_with(|| Dialog::new(0, question(), now, None));
        }
    }

    pub(super) fn leaving_layer(&mut self, input: &Input, now: Instant) -> Handled {
        let Some(dialog) = self.leaving.as_mut().and_then(|it| it.dialog.as_mut()) else {
            return Handled::Passed;
        };
        dialog.handle(input, now);
        let leaves = match (dialog.answer(), input.action()) {
            (Some(answer), _) => matches!(answer, Command::Answer { allow: true, .. }),
            (None, Some(Action::DeleteOrQuit)) => true,
            (None, Some(Action::Cancel)) => false,
            (None, _) => return Handled::Consumed,
        };
        self.effects.extend(self.leaving.take().filter(|_| leaves).map(|it| it.effect));
        Handled::Consumed
    }
}
