//! The client of a subcommand that has no conversation and asks nobody, such as `sandbox run`.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::client::{Answers, Client, Conditions};
use crate::protocol::{Call, Event};
use crate::workspace::Workspace;

pub struct Unattended {
    pub conditions: Conditions,
    /// What stands for the user's messages, such as the line that they typed.
    pub said: Vec<String>,
    /// Hears each event that would be stored.
    pub listener: Box<dyn Fn(Event)>,
}

impl Unattended {
    pub fn new(workspace: Workspace, is_contained: bool) -> Self {
        let conditions = Conditions {
            is_cautious: false,
            mode: workspace.mode_in_force(workspace.settings.permissions.mode, is_contained),
            workspace: Arc::new(workspace),
            is_contained,
            is_rehearsal: false,
            is_attached: false,
            turn: 0,
            seen: Arc::default(),
            permits: Vec::new(),
            path_aliases: Default::default(),
            stop: CancellationToken::new(),
            kill: CancellationToken::new(),
        };
        Self { conditions, said: Vec::new(), listener: Box::new(drop) }
    }

    /// One in a sandbox, whose notices go to `tell`.
    pub fn with_notices(workspace: Workspace, tell: impl Fn(String) + 'static) -> Self {
        let listener = Box::new(move |event| {
            if let Event::Notice { text, .. } = event {
                tell(text);
            }
        });
        Self { listener, ..Self::new(workspace, true) }
    }
}

impl Client for Unattended {
    fn conditions(&self) -> Conditions {
        self.conditions.clone()
    }

    fn answers(&self) -> Answers {
        Answers { said: self.said.clone(), ..Answers::default() }
    }

    async fn record(&self, event: Event) {
        (self.listener)(event);
    }

    fn output_sink(&self, _: &Call) -> Arc<dyn Fn(String) + Send + Sync> {
        Arc::new(drop)
    }
}
