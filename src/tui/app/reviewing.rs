//! The review screen as a layer.

use super::App;
use crate::protocol::Review;
use crate::tui::input::{Handled, Input};
use crate::tui::review::{Outcome, ReviewScreen};

impl App {
    /// A list that follows a change opens no screen that the user has closed.
    pub(super) fn show_review(&mut self, review: Review) {
        match (&mut self.review, review.follows.is_some()) {
            (Some(screen), true) => screen.renew(review),
            (None, true) => {}
            (_, false) => self.review = Some(ReviewScreen::new(review)),
        }
        self.follow_review();
    }

    pub(super) fn review_layer(&mut self, input: &Input) -> Handled {
        let handled = self.review.as_mut().map_or(Handled::Passed, |screen| screen.handle(input));
        self.follow_review();
        handled
    }

    pub(super) fn follow_review(&mut self) {
        let outcomes = self.review.as_mut().map(|screen| std::mem::take(&mut screen.outcomes));
        for outcome in outcomes.unwrap_or_default() {
            match outcome {
                Outcome::Send(command) => self.send(command),
                Outcome::Comment(text) => self.add_to_draft(&text),
                Outcome::Close => self.review = None,
            }
        }
    }

    pub(super) fn add_to_draft(&mut self, text: &str) {
        let draft = self.composer.field.text().trim_end();
        let whole = if draft.is_empty() { text.to_owned() } else { format!("{draft}\n{text}") };
        self.composer.set_message(&whole);
    }
}
