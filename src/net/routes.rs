//! The state that every connection of one command shares. `route` and `bound` add the methods that
//! work on it.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::bound::binding::Binding;
use super::bound::tokens::Tokens;
use super::gate::Gate;
use super::upstream::Upstream;
use super::{internet, lending};

pub(super) struct Routes {
    pub password: String,
    pub gate: Gate,
    pub upstream: Upstream,
    pub internet: Box<dyn internet::Internet>,
    pub lender: Arc<dyn lending::Lender>,
    pub bindings: Vec<Binding>,
    pub tokens: Mutex<Tokens>,
    pub closing: CancellationToken,
}

impl Routes {
    /// Compares hashes, since their comparison takes constant time.
    pub(super) fn is_password(&self, given: &[u8]) -> bool {
        blake3::hash(given) == blake3::hash(self.password.as_bytes())
    }
}
