//! What comes up while a call runs: an exit, whose connection or system call waits for the answer, and a
//! question of the call's own.

use std::cell::RefCell;
use std::pin::pin;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::UnboundedReceiver;

use super::judging::Decider;
use super::{foresight, words};
use crate::call::client::Client;
use crate::call::context::Requests;
use crate::call::record::Recorded;
use crate::net::ExitRequest;
use crate::policy::assessment::ExitBatch;
use crate::policy::exit::Exit;
use crate::policy::route::{Basis, Route};
use crate::policy::why::Denial;
use crate::protocol::{Ask, Event, TerminalPrompt};
use crate::tools::{Failure, Prompt, Question};

/// The state of one call's live exits.
#[derive(Default)]
struct Live {
    one_at_a_time: tokio::sync::Mutex<()>,
    /// For the model.
    remarks: RefCell<Vec<String>>,
    /// The exits that were allowed after their client had given up.
    late: RefCell<Vec<Exit>>,
}

impl<C: Client> Decider<'_, C> {
    /// Answers requests until `running` has ended and each open exit is decided.
    pub async fn attend(
        &self,
        requests: Requests,
        running: impl Future<Output = Result<Recorded, Failure>>,
    ) -> Result<Recorded, Failure> {
        let Requests { mut exits, questions } = requests;
        let live = Live::default();
        let mut open = FuturesUnordered::new();
        let recorded = {
            let mut running = pin!(running);
            let mut handing_over = pin!(self.hand_over(questions));
            loop {
                tokio::select! {
                    biased;
                    Some(exit_request) = exits.recv() => open.push(self.answer(exit_request, &live)),
                    Some(()) = open.next() => {}
                    recorded = &mut running => break recorded,
                    never = &mut handing_over => match never {},
                }
            }
        };
        open.count().await;
        let mut recorded = recorded?;
        let outcome = &mut recorded.outcome;
        if !outcome.wanted.is_empty() {
            foresight::withhold(self, &ExitBatch::before_call(outcome.wanted.clone())).await;
            outcome
                .remarks
                .push("this is a rehearsal, which grants no exit, so do not ask for these".into());
        }
        outcome.remarks.extend(live.remarks.take());
        // The command may have tried again by itself.
        let is_unused = |exit: &Exit| self.runner.memory.state.borrow().is_owed_retry(exit);
        outcome.remarks.extend(live.late.take().into_iter().filter(is_unused).map(|exit| {
            let phrase = words::phrase(&exit, &self.client.conditions().workspace);
            format!("{phrase} was allowed after the command had given up; that covers one more try")
        }));
        Ok(recorded)
    }

    async fn answer(&self, exit_request: ExitRequest, live: &Live) {
        let ExitRequest { exit, leads_from, is_by_pass, answer } = exit_request;
        let conditions = self.client.conditions();
        let batch = ExitBatch { exits: vec![exit.clone()], is_live: true, leads_from, is_by_pass };
        let routing = self.route(&batch);
        // What the pass does not allow comes again as an ordinary exit.
        if is_by_pass
            && (conditions.is_rehearsal || routing.exits != [Route::Allowed(Basis::Install)])
        {
            return;
        }
        let decided = if conditions.is_rehearsal || routing.open.is_none() {
            self.decide(&batch).await
        } else {
            let _alone = live.one_at_a_time.lock().await;
            if answer.is_closed() {
                return;
            }
            let decided = self.decide(&batch).await;
            self.client.show(words::activity("running", &self.assessed.call)).await;
            decided
        };
        let phrase = words::phrase(&exit, &conditions.workspace);
        let remark = |remark: String| live.remarks.borrow_mut().push(remark);
        if let Some(note) = decided.as_ref().ok().and_then(|consent| consent.note.as_ref()) {
            remark(format!("the user allowed {phrase}, and added: {note}"));
        }
        // Nothing may happen that the store does not know of.
        let judged = decided.and_then(|consent| {
            self.client.check_stored().map(|()| consent.judge).map_err(Denial::from)
        });
        if answer.send(judged.clone().map(drop)).is_ok() || is_by_pass {
            return;
        }
        match judged {
            Ok(judge) => {
                self.runner.memory.state.borrow_mut().owe_retry(&exit, judge);
                live.late.borrow_mut().push(exit);
            }
            Err(why) => remark(format!("the command gave up waiting for {phrase}; then {why}")),
        }
    }

    /// Puts what the running call asks before the user.
    async fn hand_over(
        &self,
        mut questions: UnboundedReceiver<Question>,
    ) -> std::convert::Infallible {
        let call = &self.assessed.call;
        while let Some(question) = questions.recv().await {
            let Prompt { text, echoes, line } = match question {
                Question::Terminal(prompt) => prompt,
                Question::Dialog(ask, reply) => {
                    self.client.show(Event::Activity("waiting for your answer".into())).await;
                    drop(self.client.ask(*ask).await.map(|answer| reply.send(answer)));
                    self.client.show(words::activity("running", call)).await;
                    continue;
                }
            };
            let prompt =
                TerminalPrompt { call: call.id.clone(), command: call.title.clone(), text, echoes };
            if let Some(answer) =
                self.client.ask(Ask::Terminal(prompt)).await.filter(|answer| answer.allow)
            {
                // It fails only when the command has gone.
                let _ = line.send(answer.note.unwrap_or_default());
            }
        }
        std::future::pending().await
    }
}
