//! Stores each event, and only then shows it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use tokio::sync::mpsc;

use super::context::history::History;
use super::spending::Spending;
use crate::problem::Problem;
use crate::protocol::{Event, Level, Purpose, Usage};
use crate::store::Store;

pub struct Log {
    pub store: Store,
    pub conversation: String,
    project: PathBuf,
    pub history: RefCell<History>,
    /// Since this process opened the conversation.
    pub spent_here: RefCell<Spending>,
    pub events: mpsc::Sender<Event>,
    /// A conversation is stored from its first turn on, so a mere start leaves nothing behind.
    begun: Cell<bool>,
    /// A dry run stores nothing.
    pub is_dry: bool,
    /// Why an event could not be stored. Nothing may run that the store does not know of.
    failure: RefCell<Option<Problem>>,
}

pub fn read_events(store: &Store, conversation: &str) -> Result<Vec<Event>, Problem> {
    let events: Result<Vec<Event>, _> =
        store.events(conversation, |body| serde_json::from_str(body).map(migrated))?;
    events.map_err(|error| {
        Problem::failed(format!(
            "conversation {conversation} holds an event that this Backstay cannot read: {error}"
        ))
        .fix("update Backstay, or start a new conversation")
    })
}

/// Format 1 has no `foreseen` and no `job`. There, only such an event's summary starts with these words.
fn migrated(mut event: Event) -> Event {
    match &mut event {
        Event::Exit(exit) => {
            exit.foreseen |= !exit.allowed && exit.summary.starts_with("would need ")
        }
        Event::Result(result) if result.job.is_none() => {
            result.job = result.summary.strip_prefix("job ").and_then(|id| id.parse().ok())
        }
        _ => {}
    }
    event
}

impl Log {
    pub fn new(
        store: Store,
        conversation: String,
        project: PathBuf,
        events: mpsc::Sender<Event>,
    ) -> Self {
        Self {
            store,
            conversation,
            project,
            history: RefCell::default(),
            spent_here: RefCell::default(),
            events,
            begun: Cell::new(false),
            is_dry: false,
            failure: RefCell::default(),
        }
    }

    /// Shows a problem that belongs to no turn.
    pub async fn complain(&self, Problem { message, fix, .. }: Problem) {
        self.show(Event::Error { message, fix }).await;
    }

    /// For what is not stored.
    pub async fn show(&self, event: Event) {
        let _ = self.events.send(event).await;
    }

    pub async fn record(&self, event: Event) {
        let event = super::scrubbing::event(event);
        self.spent_here.borrow_mut().count(&event);
        match self.store_event(&event) {
            Ok(()) => self.history.borrow_mut().apply(&event),
            Err(problem) => *self.failure.borrow_mut() = Some(problem),
        }
        self.show(event).await;
    }

    fn store_event(&self, event: &Event) -> Result<(), Problem> {
        if self.is_dry {
            return Ok(());
        }
        if !self.begun.get() {
            self.store.add_conversation(&self.conversation, &self.project)?;
            self.begun.set(true);
        }
        self.store.append_event(&self.conversation, event)
    }

    pub async fn notice(&self, level: Level, text: impl Into<String>) {
        self.record(Event::Notice { level, text: text.into() }).await;
    }

    pub async fn spend(&self, model: &str, usage: Usage, purpose: Purpose) {
        if usage != Usage::default() {
            self.record(Event::Spent { model: model.to_owned(), usage, purpose }).await;
        }
    }

    /// Fails if an event went unstored since `recover`.
    pub fn check(&self) -> Result<(), Problem> {
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }

    pub fn recover(&self) {
        self.failure.take();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// One line for each kind of event, as a release has stored it. Add lines, and change none.
    const STORED: &str = include_str!("stored-events.jsonl");

    #[test]
    fn each_kind_of_stored_event_is_read_and_written_under_its_old_name() {
        let mut kinds = Vec::new();
        for line in STORED.lines() {
            let event = serde_json::from_str::<Event>(line)
                .unwrap_or_else(|error| panic!("{line}: {error}"));
            let stored: Value = serde_json::from_str(line).unwrap();
            let written = serde_json::to_value(event).unwrap();
            for (field, value) in stored.as_object().unwrap() {
                assert_eq!(&written[field], value, "{line}");
            }
            kinds.push(format!("`{}`", stored["type"].as_str().unwrap()));
        }
        // The error for an unknown kind lists all that there are.
        let error = serde_json::from_str::<Event>(r#"{"type":"?"}"#).unwrap_err().to_string();
        assert!(error.contains(&format!("one of {} at ", kinds.join(", "))), "{error}");
    }
}
