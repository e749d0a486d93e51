//! The one model loop: ask the model, run the calls of its answer, and go on until it is done. A turn and a
//! task differ only in the history that they keep, which is what `Dialogue` stands for.

use super::batch;
use super::progress::Progress;
use super::session::Session;
use crate::problem::Problem;
use crate::protocol::{CallResult, Reply};

pub trait Dialogue {
    /// The id of the `task` call within which the calls are made.
    fn task(&self) -> Option<&str>;

    /// Brings the history up to date, and asks the model.
    async fn next_reply(&mut self, progress: &mut Progress) -> Result<Reply, Problem>;

    /// Adds the reply to the history.
    async fn hear(&mut self, reply: Reply, progress: &mut Progress) -> Result<Next, Problem>;

    /// Adds the results of the reply's calls to the history.
    fn take_results(&mut self, results: Vec<CallResult>);
}

#[derive(PartialEq)]
pub enum Next {
    GoOn,
    Done,
}

/// It also ends, with `Ok`, when the user interrupts.
pub async fn run(
    session: &Session,
    dialogue: &mut impl Dialogue,
    progress: &mut Progress,
) -> Result<(), Problem> {
    while !session.stop().is_cancelled() {
        // Boxed, since the rare questions to a server would make every step's future larger.
        Box::pin(session.learn_of_model()).await;
        session.budget.take_step(&session.models.borrow(), &session.log, &session.workspace())?;
        let mut next = Some(dialogue.next_reply(progress).await?);
        while let Some(reply) = next {
            let calls: Vec<_> = reply.calls().cloned().collect();
            if dialogue.hear(reply, progress).await? == Next::Done {
                return Ok(());
            }
            let results = batch::run(session, &calls, dialogue.task(), progress).await?;
            dialogue.take_results(results);
            // A skill that it has just loaded can bring calls of its own.
            let inline = session.with_inline_calls(dialogue.task(), std::mem::take);
            next = (!inline.is_empty()).then(|| Reply::of_calls(&inline));
        }
        session.log.check()?;
        session.show_status().await;
    }
    Ok(())
}
