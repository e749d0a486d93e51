//! Finds the custom agent that a task names, and that agent's model.

use std::sync::Arc;

use crate::agent::extensions;
use crate::agent::session::Session;
use crate::diagnostics::OrLog;
use crate::model::{self, LIST_WAIT, Model};
use crate::problem::Problem;
use crate::tools::knowledge::Agent;
use crate::tools::peers::patterns::GENERAL_AGENT;

/// Claude Code's short names, each of which stands for the newest model of a family.
const FAMILIES: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

pub async fn find(session: &Session, name: Option<&str>) -> Result<Option<Arc<Agent>>, Problem> {
    let found = session.extensions.found.borrow().clone();
    let Some(name) = name.map(str::trim).filter(|name| !["", GENERAL_AGENT].contains(name)) else {
        return Ok(None);
    };
    let agent = found.shelf.agents.get(name).ok_or_else(|| {
        let names: Vec<&str> = found.shelf.agents.keys().map(String::as_str).collect();
        Problem::failed(format!("there is no agent called {name}")).fix(match names.is_empty() {
            true => "leave `agent` out".to_owned(),
            false => format!("leave `agent` out, or name one of: {}", names.join(", ")),
        })
    })?;
    extensions::require_hooks(session, &format!("the agent {name}"), Some(&agent.file)).await?;
    Ok(Some(agent.clone()))
}

/// `None` for the conversation's. It is always on the conversation's server, so no file can send the work elsewhere.
pub async fn model(session: &Session, agent: &Agent) -> Option<Arc<dyn Model>> {
    let wanted = agent.model.as_deref()?;
    let endpoint = session.models.borrow().endpoint.clone()?;
    let is_family = FAMILIES.contains(&wanted);
    if endpoint.model == wanted || (is_family && endpoint.model.contains(wanted)) {
        return None;
    }
    let listed = session.stop().run_until_cancelled(endpoint.models(LIST_WAIT)).await?;
    let listed = listed.or_log().unwrap_or_default();
    // Providers list their newest models first.
    let fits = |id: &&str| if is_family { id.contains(wanted) } else { *id == wanted };
    // Such files are mostly written for Claude, whatever this user's provider is.
    let is_foreign =
        is_family || (wanted.starts_with("claude") && !endpoint.model.contains("claude"));
    let name =
        listed.iter().map(|it| it.id.as_str()).find(fits).or((!is_foreign).then_some(wanted));
    let Some(name) = name else {
        let current = &endpoint.model;
        session.warn_once(format!("the agent {} wants the model {wanted}, which this provider does not list, so it gets {current}", agent.name)).await;
        return None;
    };
    let mut endpoint = endpoint.with_model(name);
    endpoint.learn(&listed);
    Some(model::connect(endpoint, &session.models.borrow().settings))
}
