//! A front end's connection to a conversation.

use tokio::sync::mpsc;

use super::command::Command;
use super::event::Event;

/// A front end's side of a conversation. Dropping `commands` ends the core, which then closes `events`.
pub struct Handle {
    pub commands: mpsc::UnboundedSender<Command>,
    pub events: mpsc::Receiver<Event>,
}
