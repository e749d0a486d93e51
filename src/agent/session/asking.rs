//! Questions to the user, one at a time.

use tokio::sync::oneshot;

use super::Session;
use crate::protocol::{Event, Pick, Question};

#[derive(Default)]
pub struct Answer {
    pub allow: bool,
    pub choice: Option<char>,
    pub note: Option<String>,
    pub option: Option<usize>,
}

impl Session {
    /// `None` if the turn was interrupted first.
    pub async fn ask(&self, question: Question) -> Option<Answer> {
        let _alone = self.asking.lock().await;
        if self.stop().is_cancelled() {
            return None;
        }
        let (reply, answer) = oneshot::channel();
        self.open_question.replace(Some(reply));
        self.questions_asked.update(|count| count + 1);
        self.log
            .show(Event::Question(Question { id: self.questions_asked.get(), ..question }))
            .await;
        self.stop().run_until_cancelled(answer).await?.ok()
    }

    /// Asks which of these, and gives its place.
    pub async fn pick(&self, title: &str, options: Vec<Pick>) -> Option<usize> {
        self.pick_to("", title, options).await
    }

    /// The same, where `verb` says what becomes of the one that is picked.
    pub async fn pick_to(&self, verb: &str, title: &str, options: Vec<Pick>) -> Option<usize> {
        let count = options.len();
        let question =
            Question { title: title.to_owned(), options, yes: verb.into(), ..Question::default() };
        self.ask(question).await?.option.filter(|at| *at < count)
    }

    pub(super) fn answer(&self, question: u64, answer: Answer) {
        if let Some(waiting) =
            self.open_question.borrow_mut().take_if(|_| question == self.questions_asked.get())
        {
            let _ = waiting.send(answer);
        }
    }
}
