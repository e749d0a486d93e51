//! The models that a conversation talks to, and their prices.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::spending::Spending;
use crate::config::{Cost, ModelSettings, Price, Settings};
use crate::model::{self, Endpoint, Facts, Listed, Model};
use crate::problem::Problem;
use crate::protocol::Usage;
use crate::review::Reviewer;

pub struct Models {
    pub(super) model: Arc<dyn Model>,
    pub(super) reviewer: Reviewer,
    /// What `model` was connected with. Its effort is the one in force.
    pub(super) settings: ModelSettings,
    pub(super) facts: Facts,
    /// `None` for a scripted model.
    pub(super) endpoint: Option<Endpoint>,
    /// The server before any `/model`, whose model `reviewer.model` names.
    first_server: Option<String>,
    /// As servers have listed them, and of each model that has been in use.
    prices: BTreeMap<String, Price>,
}

impl Models {
    pub fn connect(endpoint: Endpoint, settings: &Settings) -> Self {
        endpoint.hide_key();
        let reviewer = Reviewer::connect(endpoint.clone(), settings);
        let facts = endpoint.facts();
        Self {
            settings: settings.model.clone(),
            prices: facts
                .price
                .iter()
                .map(|price| (endpoint.model.clone(), price.clone()))
                .collect(),
            facts,
            endpoint: Some(endpoint.clone()),
            first_server: Some(endpoint.base_url().to_owned()),
            ..Self::fixed(model::connect(endpoint, &settings.model), reviewer)
        }
    }

    pub fn fixed(model: Arc<dyn Model>, reviewer: Reviewer) -> Self {
        Self {
            model,
            reviewer,
            settings: ModelSettings::default(),
            facts: Facts::default(),
            endpoint: None,
            first_server: None,
            prices: BTreeMap::new(),
        }
    }

    /// Moves to another model, or to another effort. `settings` are the user's as they are now.
    pub(super) fn switch_to(
        &mut self,
        endpoint: Endpoint,
        effort: Option<String>,
        settings: &Settings,
    ) {
        let mut settings = settings.clone();
        if self.first_server.as_deref().is_some_and(|first| first != endpoint.base_url()) {
            settings.reviewer.model = None;
        }
        settings.model.reasoning_effort = effort;
        self.prices.remove(&endpoint.model);
        let mut next = Self::connect(endpoint, &settings);
        next.first_server = self.first_server.take();
        next.prices.append(&mut self.prices);
        *self = next;
    }

    /// Takes in the endpoint in use, now that its server has told more, and that server's list.
    pub(super) fn learn(&mut self, endpoint: Endpoint, listed: &[Listed]) {
        let priced = listed.iter().filter_map(|it| Some((it.id.clone(), it.facts.price.clone()?)));
        self.prices.extend(priced);
        let facts = endpoint.facts();
        if facts != self.facts {
            if facts.price.is_none() {
                self.prices.remove(&endpoint.model);
            }
            self.model = model::connect(endpoint.clone(), &self.settings);
            self.facts = facts;
        }
        self.endpoint = Some(endpoint);
    }

    /// The effort in force: the user's choice, fitted to the levels that the model takes.
    pub(super) fn effort(&self) -> Option<&str> {
        self.facts.effort(self.settings.reasoning_effort.as_deref()?)
    }

    pub(super) fn price(&self, model: &str, settings: &Settings) -> Option<Price> {
        let known = settings.model.price_of(model).or(self.prices.get(model)).cloned();
        known.or_else(|| self.endpoint.as_ref()?.list_price(model))
    }

    /// `None` if the model's price is unknown.
    pub(super) fn cost(
        &self,
        model: &str,
        requests: &[Usage],
        settings: &Settings,
    ) -> Option<Cost> {
        let price = self.price(model, settings);
        requests
            .iter()
            .filter(|usage| !usage.on_plan)
            .map(|usage| Some(price.as_ref()?.of(*usage)))
            .sum()
    }

    /// In dollars; `None` if any price is unknown.
    pub(super) fn total(&self, spent: &Spending, settings: &Settings) -> Option<f64> {
        let costs = spent.groups().map(|(model, _, requests)| self.cost(model, requests, settings));
        Some(costs.sum::<Option<Cost>>()?.total())
    }

    pub(super) fn is_on_plan(&self) -> bool {
        self.endpoint.as_ref().is_some_and(Endpoint::is_on_plan)
    }

    pub fn endpoint(&self) -> Result<Endpoint, Problem> {
        self.endpoint.clone().ok_or_else(|| Problem::failed("the tour has only its scripted model"))
    }
}
