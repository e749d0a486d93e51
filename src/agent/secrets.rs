//! What a turn does about stored secrets.

use super::session::Session;
use crate::diagnostics::OrLog;
use crate::secrets::stored;

/// Before anything of the turn is stored, so that it can be scrubbed. Gives the warning, if one is due.
pub async fn load(session: &Session) -> Option<String> {
    let dirs = session.workspace().dirs.clone();
    let loading = tokio::task::spawn_blocking(move || stored::load(&dirs).trouble.clone());
    let trouble = session.stop().run_until_cancelled(loading).await?.or_warn()??;
    Some(format!("some secrets can be neither used nor scrubbed: {trouble}"))
}
