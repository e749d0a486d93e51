//! What the core's events do to the screen.

use std::time::Instant;

use super::pending::Purpose;
use super::{App, Effect, Turn};
use crate::protocol::{Ask, Event, Outcome, PickList, Question};
use crate::tui::dialog::Dialog;
use crate::tui::picker::Picker;

impl App {
    pub fn event(&mut self, event: Event, now: Instant) {
        self.task_rows.follow(&event);
        match event {
            Event::Status(mut status) => {
                if self.status.is_none() {
                    self.abandon_turn();
                }
                self.composer.add_earlier(std::mem::take(&mut status.earlier_prompts));
                self.composer.menu.learn_commands(&status.commands);
                self.status = Some(status);
            }
            Event::Files(found) => self.composer.menu.learn_files(found),
            Event::Activity(activity) => {
                if let Some(turn) = &mut self.turn {
                    turn.activity = activity;
                }
            }
            Event::Question(question) => self.ask(question, now),
            Event::QuestionDropped(id) => {
                self.dialog.take_if(|dialog| dialog.id == id);
                self.picker.take_if(
                    |(purpose, _)| matches!(purpose, Purpose::Question(own) if *own == id),
                );
            }
            Event::Busy(activity) => {
                self.turn =
                    activity.map(|activity| Turn { started: now, activity, stopping: false });
                if self.core_is_picking() {
                    self.close_picker();
                }
            }
            Event::Review(review) => self.show_review(*review),
            Event::ReviewCounted { review, first, counted } => {
                if let Some(screen) = &mut self.review {
                    screen.learn_counts(review, first, counted);
                }
                self.follow_review();
            }
            Event::ReviewOpened { review, file, diff, spans } => {
                if let Some(screen) = &mut self.review {
                    screen.learn_diff(review, file, &diff, spans);
                }
                self.follow_review();
            }
            Event::Mention(text) => self.composer.insert_word(&text),
            Event::Draft(text) => self.add_to_draft(&text),
            Event::Error { .. } => {
                // The review screen would hide the error.
                self.review = None;
                self.transcript.apply(event);
            }
            Event::Switch(switch) => self.effects.push_back(Effect::Switch(switch)),
            Event::Steered { .. } => {
                let heard = self.queued.iter().position(|waiting| waiting.steers);
                heard.filter(|_| self.status.is_some()).map(|at| self.queued.remove(at));
                self.transcript.apply(event);
            }
            Event::Result(_) => {
                self.handover = None;
                self.transcript.apply(event);
            }
            Event::TurnStarted { .. } => {
                self.review = None;
                self.abandon_turn();
                if self.status.is_some() {
                    // What came too late to steer its turn starts the next.
                    self.queued.remove(self.queued.iter().position(|it| it.steers).unwrap_or(0));
                    self.queued.iter_mut().for_each(|waiting| waiting.steers = false);
                }
                self.turn =
                    Some(Turn { started: now, activity: "thinking".into(), stopping: false });
                self.transcript.apply(event);
            }
            Event::TurnFinished { outcome, changed, mut tally } => {
                if self.status.is_none() {
                    // A stored turn's jobs have ended, and its ports with them.
                    tally.serving.clear();
                    tally.listening.clear();
                }
                self.turn = None;
                self.dialog = None;
                match outcome {
                    _ if !self.queued.is_empty() => {}
                    Outcome::Done => self.call_user("the turn has ended"),
                    Outcome::Failed => self.call_user("the turn failed"),
                    Outcome::Interrupted => {}
                }
                self.transcript.apply(Event::TurnFinished { outcome, changed, tally });
            }
            other => self.transcript.apply(other),
        }
    }

    fn ask(&mut self, Question { id, ask }: Question, now: Instant) {
        self.call_user("a question waits");
        match ask {
            Ask::Terminal(prompt) => self.handover = Some((id, prompt)),
            Ask::Permission { dialog, .. } | Ask::Confirm(dialog) => {
                self.close_layers();
                self.dialog = Some(Dialog::new(id, dialog, now, self.last_typed));
            }
            Ask::Pick(PickList { title, verb, options }) => {
                self.close_layers();
                let mut picker = Picker::new(title, options);
                picker.verb = verb;
                self.open_picker(Purpose::Question(id), picker);
            }
        }
    }

    /// Makes way for a question.
    fn close_layers(&mut self) {
        self.help = None;
        self.leaving = None;
        self.review = None;
        self.close_picker();
        self.stop_reading();
    }

    /// Notifies a user whose terminal is out of focus, but not while stored events are replayed,
    /// which is before the first status.
    fn call_user(&mut self, why: &str) {
        if let Some(status) = self.status.as_ref().filter(|_| self.is_out_of_focus) {
            self.effects.push_back(Effect::Notify(format!("{why} in {}", status.project)));
        }
    }

    /// Closes a stored turn that a kill left open.
    fn abandon_turn(&mut self) {
        if self.turn.take().is_some() {
            self.transcript.abandon_turn();
        }
    }
}
