//! `/model` and `/effort`: lists what the servers offer, and moves the conversation to the user's choice.

use std::time::Duration;

use futures_util::future::join_all;

use crate::agent::session::Session;
use crate::config::Settings;
use crate::diagnostics::OrLog;
use crate::model::{self, EFFORTS, Endpoint, Facts, LIST_WAIT, Listed};
use crate::problem::Problem;
use crate::protocol::{Event, Level, ModelChoices, Pick, USUAL_EFFORT};
use crate::text::tokens;

/// A turn waits for the list, and the catalogue has this model anyway.
const GLANCE_WAIT: Duration = Duration::from_secs(2);

/// Below this many tokens, our instructions and one file fill a window.
const SMALL_WINDOW: u64 = 8000;

impl Session {
    /// Asks the server what it knows of the model, unless it has told all. A failure leaves that unknown.
    pub async fn learn_of_model(&self) {
        let asking =
            self.models.borrow().endpoint.as_ref().filter(|it| it.has_questions()).cloned();
        let Some(mut endpoint) = asking else { return };
        self.log.show(Event::Activity("connecting to the model".into())).await;
        let wait = if endpoint.facts().price.is_some() { GLANCE_WAIT } else { LIST_WAIT };
        let Some(listed) = self.stop().run_until_cancelled(endpoint.ask(wait)).await else {
            return;
        };
        let user_can_enlarge =
            endpoint.is_nearby() && self.workspace().settings.model.context_window.is_none();
        if let Some(window) =
            endpoint.facts().window.filter(|it| *it < SMALL_WINDOW && user_can_enlarge)
        {
            let warning = format!(
                "the server gives {} a window of only {window} tokens, so the conversation is compacted very often. Start it with a larger one (Ollama: OLLAMA_CONTEXT_LENGTH=32768; llama.cpp: --ctx-size 32768)",
                endpoint.model
            );
            self.log.notice(Level::Warning, warning).await;
        }
        self.models.borrow_mut().learn(endpoint, &listed);
        self.show_status().await;
    }

    fn switch_to(&self, endpoint: Endpoint, effort: Option<String>) {
        self.models.borrow_mut().switch_to(endpoint, effort, &self.workspace().settings);
    }
}

/// A server, and the models that it lists.
type Offer = (Endpoint, Vec<Listed>);

/// `/model`. `wanted` is a model, a provider, `PROVIDER/MODEL`, or empty.
pub async fn choose(session: &Session, wanted: &str) -> Result<(), Problem> {
    let finding = async {
        if wanted.is_empty() { pick(session).await } else { named(session, wanted).await.map(Some) }
    };
    let Some(found) = session.stop().run_until_cancelled(finding).await else { return Ok(()) };
    let Some((mut endpoint, listed)) = found? else { return Ok(()) };
    endpoint.learn(&listed);
    let is_unlisted = !listed.is_empty() && !listed.iter().any(|it| it.id == endpoint.model);
    let caveat = if is_unlisted { ", although the server does not list it" } else { "" };
    let said = format!("the model is now {} at {}{caveat}", endpoint.model, endpoint.base_url());
    let effort = session.models.borrow().settings.reasoning_effort.clone();
    session.switch_to(endpoint.clone(), effort);
    session.models.borrow_mut().learn(endpoint, &listed);
    session.tell(Level::Info, said).await;
    Ok(())
}

async fn named(session: &Session, wanted: &str) -> Result<Offer, Problem> {
    let (first, rest) = wanted.split_once('/').map_or((wanted, None), |(a, b)| (a, Some(b)));
    let is_provider = session.workspace().settings.model.own_provider(first).is_some()
        || model::provider_named(wanted).is_some()
        || first.eq_ignore_ascii_case(model::chatgpt::NAME);
    let current = session.models.borrow().endpoint()?;
    let endpoint = if is_provider {
        of_provider(session, first, rest).await?
    } else {
        current.with_model(wanted)
    };
    let listed = endpoint.models(LIST_WAIT).await.or_log().unwrap_or_default();
    Ok((endpoint, listed))
}

async fn of_provider(
    session: &Session,
    provider: &str,
    name: Option<&str>,
) -> Result<Endpoint, Problem> {
    let workspace = session.workspace();
    let mut settings = workspace.settings.model.clone();
    settings.provider = None;
    settings.move_to(provider);
    settings.name = name.map(str::to_owned);
    let found = model::resolve(&settings, &workspace).await?;
    found.ok_or_else(|| Problem::failed(format!("the provider {provider} has no model")))
}

/// From the current server and each of the user's own.
async fn pick(session: &Session) -> Result<Option<Offer>, Problem> {
    let workspace = session.workspace();
    let current = session.models.borrow().endpoint()?;
    let offer = async |provider: Option<&str>| {
        let endpoint = match provider {
            Some(name) => of_provider(session, name, None).await?,
            None => current.clone(),
        };
        let listed = endpoint.models(LIST_WAIT).await?;
        Ok::<Offer, Problem>((endpoint, listed))
    };
    // One slow key command must not keep the others' models from the user.
    let offer = async |provider: Option<&str>| {
        let late = |_| {
            let name = provider.unwrap_or(current.base_url());
            Problem::failed(format!("{name} did not list its models in {} s", LIST_WAIT.as_secs()))
        };
        tokio::time::timeout(LIST_WAIT, offer(provider)).await.map_err(late)?
    };
    let others = workspace.settings.model.providers.iter();
    let others = others.filter(|own| own.base_url.trim_end_matches('/') != current.base_url());
    let names: Vec<Option<&str>> =
        [None].into_iter().chain(others.map(|own| Some(&*own.name))).collect();
    let mut offers = Vec::new();
    let mut rows = Vec::new();
    for (name, offered) in names.iter().zip(join_all(names.iter().copied().map(offer)).await) {
        match offered {
            Ok(offered) => {
                let row = |model: &Listed| {
                    let is_now = name.is_none() && model.id == current.model;
                    (
                        offers.len(),
                        model.id.clone(),
                        describe(&offered.0, model, *name, is_now, &workspace.settings),
                    )
                };
                rows.extend(offered.1.iter().map(row));
                offers.push(offered);
            }
            Err(problem) => session.tell(Level::Warning, problem.to_string()).await,
        }
    }
    if rows.is_empty() {
        return Err(Problem::failed("no server lists a model").fix("name one: /model NAME"));
    }
    let picked = session.pick("Which model?", rows.iter().map(|row| row.2.clone()).collect()).await;
    Ok(picked.map(|at| {
        let (endpoint, listed) = offers.swap_remove(rows[at].0);
        (endpoint.with_model(&rows[at].1), listed)
    }))
}

fn describe(
    server: &Endpoint,
    model: &Listed,
    provider: Option<&str>,
    is_now: bool,
    settings: &Settings,
) -> Pick {
    let mut endpoint = server.clone().with_model(&model.id);
    endpoint.learn(std::slice::from_ref(model));
    let facts = endpoint.facts();
    let price = endpoint.price(&settings.model);
    let details = [
        is_now.then(|| "now".to_owned()),
        facts.window.map(|window| format!("{} context", tokens(window))),
        price.map(|it| format!("${:.2} in, ${:.2} out", it.input, it.output)),
    ];
    Pick {
        label: provider.map_or(model.id.clone(), |provider| format!("{provider}/{}", model.id)),
        detail: details.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        ..Pick::default()
    }
}

/// Asks only the server in use, since another's key could take a command that asks the user.
pub async fn list(session: &Session) {
    let mut choices = ModelChoices::default();
    let endpoint = session.models.borrow().endpoint.clone();
    if let Some(mut endpoint) = endpoint {
        let listing = tokio::time::timeout(LIST_WAIT, endpoint.models(LIST_WAIT)).await;
        let listed = listing.or_log().and_then(OrLog::or_log).unwrap_or_default();
        let settings = &session.workspace().settings;
        choices.models =
            listed.iter().map(|model| describe(&endpoint, model, None, false, settings)).collect();
        endpoint.learn(&listed);
        let facts = endpoint.facts();
        if facts.reasons() != Some(false) {
            choices.efforts = effort_levels(&facts);
        }
    }
    session.log.show(Event::Models(choices)).await;
}

/// `/effort`
pub async fn choose_effort(session: &Session, wanted: &str) -> Result<(), Problem> {
    session.learn_of_model().await;
    let endpoint = session.models.borrow().endpoint()?;
    let facts = endpoint.facts();
    let model = endpoint.model.clone();
    if facts.reasons() == Some(false) && wanted != USUAL_EFFORT {
        return Err(Problem::failed(format!("{model} takes no effort level"))
            .fix("choose a model that reasons, with /model"));
    }
    let wanted = match wanted {
        "" => match pick_effort(session, &facts).await {
            Some(level) => level,
            None => return Ok(()),
        },
        named => named.to_owned(),
    };
    let level = facts.effort(&wanted).unwrap_or(USUAL_EFFORT);
    session.switch_to(endpoint, Some(level.to_owned()).filter(|level| level != USUAL_EFFORT));
    let mut said = format!("the reasoning effort is now {level}");
    if !level.eq_ignore_ascii_case(&wanted) {
        said += &format!(", since {model} does not take {wanted}");
    }
    let is_unheard_of =
        |levels: &&Vec<String>| level != USUAL_EFFORT && !levels.iter().any(|it| it == level);
    if let Some(levels) = facts.efforts.as_ref().filter(is_unheard_of) {
        said += &format!(", although {model} is known to take only {}", levels.join(", "));
    }
    session.tell(Level::Info, said).await;
    Ok(())
}

/// The levels that the model takes, or all that there are if that is unknown.
fn effort_levels(facts: &Facts) -> Vec<String> {
    let mut levels = facts.efforts.clone().unwrap_or_else(|| EFFORTS.map(str::to_owned).into());
    levels.insert(0, USUAL_EFFORT.to_owned());
    levels
}

async fn pick_effort(session: &Session, facts: &Facts) -> Option<String> {
    let now = session.models.borrow().effort().unwrap_or(USUAL_EFFORT).to_owned();
    let mut levels = effort_levels(facts);
    // The picker opens on its first row, where enter must change nothing.
    levels.sort_by_key(|level| *level != now);
    let row = |level: &String| Pick {
        label: level.clone(),
        detail: if *level == now { "now" } else { "" }.to_owned(),
        ..Pick::default()
    };
    let at =
        session.pick("How hard should the model think?", levels.iter().map(row).collect()).await?;
    Some(levels.swap_remove(at))
}
