//! The tokens of each request that a conversation has made. They are kept apart, since a price can
//! depend on the length of one prompt.

use std::collections::BTreeMap;

use crate::protocol::{Event, Purpose, Usage};

#[derive(Default)]
pub struct Spending(BTreeMap<(String, Purpose), Vec<Usage>>);

impl Spending {
    /// Takes in the request that an event stands for, if it stands for one.
    pub fn count(&mut self, event: &Event) {
        let (model, purpose, usage) = match event {
            Event::Reply { reply } => (reply.model(), Purpose::Step, reply.usage),
            Event::Spent { model, usage, purpose } => (model.as_str(), *purpose, *usage),
            _ => return,
        };
        if usage != Usage::default() {
            self.0.entry((model.to_owned(), purpose)).or_default().push(usage);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each model and purpose, with its requests.
    pub fn groups(&self) -> impl Iterator<Item = (&str, Purpose, &[Usage])> {
        self.0.iter().map(|((model, purpose), requests)| (model.as_str(), *purpose, &requests[..]))
    }
}
