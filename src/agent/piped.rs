//! The text that is piped into `exec`, as far as the model has yet to get it. `context::piped_input` attaches it.

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::mpsc::error::TryRecvError;

use crate::problem::Problem;
use crate::secrets::scrub::Scrubber;

/// Some more of the text, or why there will be none.
pub type Piece = Result<String, Problem>;

pub struct Piped {
    arrived: String,
    /// It closes at the input's end.
    later: UnboundedReceiver<Piece>,
    is_open: bool,
    /// One for all the parts, since a secret can lie across two.
    scrubber: Scrubber,
}

impl Piped {
    pub fn new(arrived: String, later: UnboundedReceiver<Piece>) -> Self {
        Self { arrived, later, is_open: true, scrubber: Scrubber::of_output() }
    }

    /// Whether more can come.
    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    /// What has come since the last time, scrubbed of the secrets that are known by now.
    pub(super) fn take(&mut self) -> Result<String, Problem> {
        loop {
            match self.later.try_recv() {
                Ok(piece) => self.arrived += &piece?,
                Err(cause) => {
                    self.is_open = cause == TryRecvError::Empty;
                    break;
                }
            }
        }
        let arrived = std::mem::take(&mut self.arrived);
        let scrubbed = if self.is_open {
            [self.scrubber.pass(arrived.as_bytes()), self.scrubber.pause()].concat()
        } else {
            self.scrubber.finish(arrived.as_bytes())
        };
        Ok(String::from_utf8_lossy(&scrubbed).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_lies_across_two_parts_is_scrubbed() {
        crate::secrets::scrub::learn("PIPED", "made-up-across-parts-4711");
        let (sender, later) = tokio::sync::mpsc::unbounded_channel();
        let mut piped = Piped::new("one made-up-across".into(), later);
        assert_eq!(piped.take().unwrap(), "one ");
        sender.send(Ok("-parts-4711 two".into())).unwrap();
        drop(sender);
        assert_eq!(piped.take().unwrap(), "[scrubbed: PIPED] two");
        assert!(!piped.is_open());
    }
}
