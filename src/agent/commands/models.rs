//! `/model` and `/effort`: lists what the servers offer, and moves the conversation to the user's choice.

use std::time::Duration;

use futures_util::future::join_all;

use crate::agent::models::Models;
use crate::agent::session::Session;
use crate::config::Settings;
use crate::diagnostics::OrLog;
use crate::model::{self, Endpoint, Listed};
use crate::problem::Problem;
use crate::protocol::{Level, Pick};

const LIST_WAIT: Duration = Duration::from_secs(8);

/// A turn waits for this one.
const GLANCE_WAIT: Duration = Duration::from_secs(2);

const USUAL_EFFORT: &str = "default";

const EFFORTS: [&str; 6] = [USUAL_EFFORT, "minimal", "low", "medium", "high", "xhigh"];

impl Session {
    /// Once: asks a provider for its prices and the model's window. A failure leaves them unknown.
    pub async fn learn_of_model(&self) {
        let endpoint = {
            let mut models = self.models.borrow_mut();
            let is_first = !std::mem::replace(&mut models.has_looked, true);
            let lacks_price =
                models.price(models.model.name(), &self.workspace().settings).is_none();
            let is_worth =
                |it: &Endpoint| it.is_hosted() || (lacks_price && self.budget.needs_prices());
            models.endpoint.clone().filter(|it| is_first && is_worth(it))
        };
        if let Some(endpoint) = endpoint
            && let Some(Ok(listed)) =
                self.stop().run_until_cancelled(endpoint.models(GLANCE_WAIT)).await
        {
            self.models.borrow_mut().learn(&listed);
        }
    }

    fn switch_to(&self, endpoint: Endpoint, effort: Option<String>) {
        let mut settings = self.workspace().settings.clone();
        let mut models = self.models.borrow_mut();
        let first_server = models.first_server.take();
        if first_server.as_ref().is_some_and(|first| *first != endpoint.base_url) {
            settings.reviewer.model = None;
        }
        if settings.model.name.as_ref().is_some_and(|name| *name != endpoint.model) {
            settings.model.max_output_tokens = None;
        }
        settings.model.reasoning_effort = effort;
        let prices = std::mem::take(&mut models.prices);
        *models = Models {
            first_server,
            prices,
            has_looked: true,
            ..Models::connect(endpoint, &settings)
        };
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
    let said = format!("the model is now {} at {}{caveat}", endpoint.model, endpoint.base_url);
    let effort = session.models.borrow().effort.clone();
    session.switch_to(endpoint, effort);
    session.models.borrow_mut().learn(&listed);
    session.tell(Level::Info, said).await;
    Ok(())
}

async fn named(session: &Session, wanted: &str) -> Result<Offer, Problem> {
    let (first, rest) = wanted.split_once('/').map_or((wanted, None), |(a, b)| (a, Some(b)));
    let is_provider =
        session.workspace().settings.model.providers.iter().any(|own| own.name == first)
            || model::hosted().iter().any(|known| known.name.eq_ignore_ascii_case(wanted));
    let current = session.models.borrow().endpoint()?;
    let endpoint = if is_provider {
        of_provider(session, first, rest).await?
    } else {
        with_model(current, wanted)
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
    let mut settings = workspace.settings.clone();
    settings.model.provider = None;
    settings.model.move_to(provider);
    settings.model.name = name.map(str::to_owned);
    let found = model::resolve(&settings, &workspace.dirs).await?;
    found.ok_or_else(|| Problem::failed(format!("the provider {provider} has no model")))
}

fn with_model(mut endpoint: Endpoint, name: &str) -> Endpoint {
    if endpoint.model != name {
        (endpoint.model, endpoint.context_window, endpoint.price) = (name.to_owned(), None, None);
    }
    endpoint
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
    let others = workspace.settings.model.providers.iter();
    let others = others.filter(|own| own.base_url.trim_end_matches('/') != current.base_url);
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
                        describe(model, *name, is_now, &workspace.settings),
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
        (with_model(endpoint, &rows[at].1), listed)
    }))
}

fn describe(model: &Listed, provider: Option<&str>, is_now: bool, settings: &Settings) -> Pick {
    let price = settings.model.prices.iter().find(|price| price.model == model.id);
    let details = [
        is_now.then(|| "now".to_owned()),
        model.context_window.map(|tokens| format!("{}k context", tokens / 1000)),
        price
            .or(model.price.as_ref())
            .map(|it| format!("${:.2} in, ${:.2} out", it.input, it.output)),
    ];
    Pick {
        label: provider.map_or(model.id.clone(), |provider| format!("{provider}/{}", model.id)),
        detail: details.into_iter().flatten().collect::<Vec<_>>().join(" · "),
        ..Pick::default()
    }
}

/// `/effort`
pub async fn choose_effort(session: &Session, wanted: &str) -> Result<(), Problem> {
    let endpoint = session.models.borrow().endpoint()?;
    let now = session.models.borrow().effort.clone().unwrap_or_else(|| USUAL_EFFORT.to_owned());
    let row = |level: &str| Pick {
        label: level.to_owned(),
        detail: if level == now { "now" } else { "" }.to_owned(),
        ..Pick::default()
    };
    let level = match wanted {
        "" => match session.pick("How hard should the model think?", EFFORTS.map(row).into()).await
        {
            Some(at) => EFFORTS[at],
            None => return Ok(()),
        },
        named => named,
    };
    session.switch_to(endpoint, Some(level.to_owned()).filter(|level| level != USUAL_EFFORT));
    session.tell(Level::Info, format!("the reasoning effort is now {level}")).await;
    Ok(())
}
