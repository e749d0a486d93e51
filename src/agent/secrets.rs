//! What a turn does about stored secrets.

use super::session::Session;
use crate::secrets::stored::{self, HANDLE, Secret};
use crate::workspace::Site;

/// Before anything of the turn is stored, so that it can be scrubbed. Gives the warning, if one is due.
pub async fn load(session: &Session) -> Option<String> {
    let dirs = session.site().dirs.clone();
    let loading = tokio::task::spawn_blocking(move || stored::load(&dirs).trouble.clone());
    let trouble = session.stop().run_until_cancelled(loading).await?.ok()??;
    Some(format!("some secrets can be neither used nor scrubbed: {trouble}"))
}

/// What the model is told of them.
pub fn context(site: &Site) -> Option<String> {
    let (settings, known) = (&site.settings.secrets, stored::loaded());
    let describe = |secret: &Secret| {
        let (name, hosts) = (secret.name(), secret.hosts(settings));
        let commands: Vec<String> =
            settings.of(name).flat_map(|it| &it.commands).map(|it| format!("`{it}`")).collect();
        let mut line = format!("\n- {HANDLE}{name}");
        if !hosts.is_empty() {
            line += &format!("; works only in HTTP request headers to {}", hosts.join(", "));
        }
        if !commands.is_empty() {
            line += &format!(
                "; needs no consent in a lone {}, with no pipe or redirection",
                commands.join(" or ")
            );
        }
        line
    };
    (settings.enabled && !known.list.is_empty()).then(|| {
        format!(
            "Secrets: write one in a shell command, as in TOKEN={HANDLE}NAME program. You never see a value, a use may need consent, and such a call's cd and exports do not last.{}",
            known.list.iter().map(describe).collect::<String>()
        )
    })
}
