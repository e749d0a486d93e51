//! Questions to the user, one at a time.

use std::cell::{Cell, RefCell};

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::protocol::{Answer, Ask, Event, Question};

#[derive(Default)]
pub struct Questions {
    /// Calls that run side by side take turns.
    asking: tokio::sync::Mutex<()>,
    last_id: Cell<u64>,
    open: RefCell<Option<oneshot::Sender<Answer>>>,
}

/// Tells the front end if the wait for this question is given up, as when an MCP server stops waiting.
struct OpenQuestion<'a> {
    /// `None` once the wait has ended by itself.
    id: Option<u64>,
    events: &'a mpsc::Sender<Event>,
}

impl Drop for OpenQuestion<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.events.try_send(Event::QuestionDropped(id)).ok();
        }
    }
}

impl Questions {
    /// `None` if the turn was interrupted first.
    pub async fn ask(
        &self,
        ask: Ask,
        events: &mpsc::Sender<Event>,
        stop: CancellationToken,
    ) -> Option<Answer> {
        let _alone = self.asking.lock().await;
        if stop.is_cancelled() {
            return None;
        }
        let (reply, answer) = oneshot::channel();
        self.open.replace(Some(reply));
        self.last_id.update(|id| id + 1);
        // A front end that has gone also cancels `stop`.
        let _ = events.send(Event::Question(Question { id: self.last_id.get(), ask })).await;
        let mut open = OpenQuestion { id: Some(self.last_id.get()), events };
        let answer = stop.run_until_cancelled(answer).await;
        open.id = None;
        answer?.ok()
    }

    /// An answer to a question that is no longer open is dropped.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(waiting) = self.open.borrow_mut().take_if(|_| id == self.last_id.get()) {
            let _ = waiting.send(answer);
        }
    }
}
