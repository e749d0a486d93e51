//! What every connection of one command shares. Each protocol's file adds its own methods.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::bound::binding::Binding;
use super::gate::Gate;
use super::upstream::Upstream;
use super::{bound, internet, lending};

pub struct Routes {
    pub password: String,
    pub gate: Gate,
    pub upstream: Upstream,
    pub internet: Box<dyn internet::Internet>,
    pub lender: Arc<dyn lending::Lender>,
    pub bindings: Vec<Binding>,
    pub tokens: Mutex<bound::Tokens>,
    pub closing: CancellationToken,
}

impl Routes {
    /// Hashes compare in constant time.
    pub(super) fn is_password(&self, given: &[u8]) -> bool {
        blake3::hash(given) == blake3::hash(self.password.as_bytes())
    }
}
