//! `backstay wrap` as a client of the path of a call: it stores the run's events for `history`, and has the
//! console ask the user. There is no reviewer, since the user's words go to another program.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;

use super::console::DialogRequest;
use crate::call::{Answers, Client, Conditions};
use crate::cli::app::App;
use crate::cli::print;
use crate::problem::Problem;
use crate::protocol::{Answer, Ask, Call, Event};
use crate::store::Store;
use crate::workspace::Workspace;

pub struct WrapClient<'a> {
    pub app: &'a App,
    pub conditions: RefCell<Conditions>,
    pub store: Store,
    pub conversation: String,
    /// `None` with no terminal.
    pub dialogs: Option<mpsc::Sender<DialogRequest>>,
    /// What cannot be printed while the program has the screen.
    pub notices: RefCell<Vec<String>>,
    pub has_begun: Cell<bool>,
    pub failure: RefCell<Option<Problem>>,
}

impl WrapClient<'_> {
    pub fn workspace(&self) -> Arc<Workspace> {
        self.conditions.borrow().workspace.clone()
    }

    fn store(&self, event: &Event) -> Result<(), Problem> {
        if !self.has_begun.get() {
            self.store.add_conversation(&self.conversation, &self.workspace().project.path)?;
            self.has_begun.set(true);
        }
        self.store.append_event(&self.conversation, event)
    }
}

impl Client for WrapClient<'_> {
    fn conditions(&self) -> Conditions {
        self.conditions.borrow().clone()
    }

    fn answers(&self) -> Answers {
        Answers::default()
    }

    async fn record(&self, event: Event) {
        match &event {
            // Those of the one long call.
            Event::Call(_) | Event::Result(_) => return,
            Event::Permitted { permit } => {
                self.conditions.borrow_mut().permits.push(permit.clone())
            }
            Event::Notice { text, .. } if self.dialogs.is_some() => {
                self.notices.borrow_mut().push(text.clone())
            }
            Event::Notice { text, .. } => print::notes([text.clone()]),
            _ => {}
        }
        self.failure.replace(self.store(&event).err());
    }

    fn check_stored(&self) -> Result<(), Problem> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    fn output_sink(&self, _: &Call) -> Arc<dyn Fn(String) + Send + Sync> {
        Arc::new(drop)
    }

    async fn ask(&self, ask: Ask) -> Option<Answer> {
        let (Ask::Permission { dialog, .. } | Ask::Confirm(dialog)) = ask else { return None };
        let (reply, answer) = oneshot::channel();
        self.dialogs.as_ref()?.send((dialog, reply)).ok()?;
        answer.await.ok()
    }

    async fn refresh(&self) -> Result<(), Problem> {
        let mut workspace = Workspace::clone(&self.workspace());
        workspace.settings.sandbox.allow =
            crate::config::load(&self.app.dirs, &self.app.flags)?.sandbox.allow;
        self.conditions.borrow_mut().workspace = Arc::new(workspace);
        Ok(())
    }
}
